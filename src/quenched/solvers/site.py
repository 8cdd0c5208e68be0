"""All that a solver may ask of the likelihood."""

from collections.abc import Mapping
from typing import Protocol, Self

from numpy.typing import ArrayLike
from sympy import Expr

from quenched.derivation.likelihood import Likelihood
from quenched.sites.runtime.sites import LocalMoments, LocalPotential
from quenched.support.arrays import Array


class Site(Protocol):
    """The derived local problem of one example, at given parameters. Arguments broadcast; row variables go by name."""

    likelihood: Likelihood
    estimator: str
    parameters: dict[str, float]
    tolerance: float

    @property
    def quadratic(self) -> bool:
        """Whether L'' is constant in w."""

    @property
    def convex(self) -> bool | None:
        """Whether h is convex in f, or None if that depends on the label."""

    @property
    def closed_form(self) -> bool:
        """Whether the moments need no quadrature."""

    def moments(
        self, R: ArrayLike, V: ArrayLike, G: ArrayLike, y: ArrayLike, /, **variables: ArrayLike
    ) -> LocalMoments:
        """The averages of L and its derivatives over w = R + sqrt(V) z."""

    def pointwise(self, w: ArrayLike, G: ArrayLike, y: ArrayLike, /, **variables: ArrayLike) -> LocalPotential:
        """L and its derivatives at the field w."""

    def support(self, y: ArrayLike, /, **variables: ArrayLike) -> tuple[Array, Array]:
        """Bounds on the f at which h is finite."""

    def support_probability(
        self, R: ArrayLike, V: ArrayLike, G: ArrayLike, y: ArrayLike, /, **variables: ArrayLike
    ) -> Array | None:
        """Under "map", the chance that the example exerts a force (J68)."""

    def average(
        self, expression: str | Expr, R: Array, V: Array, G: Array, y: Array, values: Mapping[str, Array], *, on: str
    ) -> Array:
        """An observable's mean over training sets, `on` a "test" or a "train" example (J34, J44)."""

    def with_tolerance(self, tolerance: float | None) -> Self:
        """The same, to another accuracy."""

    def with_parameters(self, parameters: Mapping[str, float]) -> "Site":
        """The same, with some parameters changed."""
