"""All that a solver may ask of the likelihood."""

from collections.abc import Mapping
from typing import Protocol, Self

from numpy.typing import ArrayLike
from sympy import Expr

from quenched.derivation.equations import Derivation
from quenched.derivation.likelihood import Likelihood
from quenched.derivation.lowering import Lowering
from quenched.sites.runtime.integrator import LocalPotential
from quenched.sites.runtime.sites import Conjugates, Loads
from quenched.support.arrays import Array


class Site(Protocol):
    """The derived local problem of one example, at given parameters. Arguments broadcast; row variables go by name."""

    derivation: Derivation
    likelihood: Likelihood
    estimator: str
    parameters: dict[str, float]
    tolerance: float

    @property
    def quadratic(self) -> bool:
        """Whether L'' is constant in w, and no replaced equation has spoilt the linearity that this gives."""

    @property
    def lowering(self) -> Lowering:
        """What is known of the equations' form."""

    @property
    def convex(self) -> bool | None:
        """Whether h is convex in f, or None if that depends on the label."""

    def conjugates(
        self, size: float, R: ArrayLike, V: ArrayLike, G: ArrayLike, y: ArrayLike, /, **variables: ArrayLike
    ) -> Conjugates:
        """The compiled local equations (J19), each over the size."""

    def loads(self, size: float, R: Array, conjugates: Conjugates) -> Loads:
        """The compiled order-parameter equations (J22, J24), as far as they are local."""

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
