"""What every kind of data has."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Self

from quenched.errors import InputError


class Distribution(ABC):
    """Where examples come from."""

    #: A size is alpha = m / d, and the free energy is per dimension.
    per_dimension = False
    #: Its inputs are columns, each of which a linear model with any prior can weight.
    _has_weights = False

    @property
    @abstractmethod
    def binary(self) -> bool:
        """Whether every label is -1 or +1."""


class Parametric(Distribution):
    """Data that follow a formula, whose parameters a sweep can vary."""

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, object]:
        """What `replace` can change."""

    @abstractmethod
    def replace(self, **changes: float) -> Self:
        """The same with other values for some of its `parameters`."""


def require_distribution(data: object) -> None:
    if not isinstance(data, Distribution):
        raise InputError(
            f"data must be a Pool, a Density or a Spectrum, or with a prior Independent or Mixture, not "
            f"{type(data).__name__}. Use qn.Pool(X, y)."
        )


def require_fresh(data: Distribution, sampling: str | None, variables: Collection[str]) -> None:
    """Refuse what only the rows of a table can give, for data whose every example is drawn afresh."""
    kind = type(data).__name__
    if sampling not in (None, "population"):
        raise InputError(f"sampling={sampling!r} applies only to a Pool. A {kind} draws fresh examples: leave it out.")
    if variables:
        raise InputError(
            f"A {kind} has no rows to supply the row variable {', '.join(variables)}: only a Pool has. "
            "Use one, or write h in terms of f and y alone."
        )


def require_no_kernel(kernel: object) -> None:
    if kernel is not None:
        raise InputError("A Spectrum is its own kernel: it already holds the eigenvalues. Leave out kernel=.")
