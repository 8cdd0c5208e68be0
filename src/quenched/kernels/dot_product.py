"""Kernels of finite rank, built from x.x' / d for d inputs (J section 1.2)."""

from dataclasses import dataclass, field

from quenched.kernels.base import Kernel
from quenched.support.arrays import Array
from quenched.support.checks import positive_number, whole_number


@dataclass(frozen=True, repr=False)
class Polynomial(Kernel):
    """(x.x' / d + offset)^degree."""

    degree: int
    offset: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store("degree", whole_number(self.degree, "degree"))
        self._store("offset", positive_number(self.offset, "offset", allow_zero=True))

    def evaluate(self, X: Array, Y: Array) -> Array:
        return (X @ Y.T / X.shape[1] + self.offset) ** self.degree


@dataclass(frozen=True, repr=False)
class Linear(Kernel):
    """x.x' / d + offset."""

    offset: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store("offset", positive_number(self.offset, "offset", allow_zero=True))

    def evaluate(self, X: Array, Y: Array) -> Array:
        return X @ Y.T / X.shape[1] + self.offset
