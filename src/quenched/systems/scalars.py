"""Equations in finitely many scalar unknowns, and their compiled form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr, Symbol, Tuple, ordered

from quenched.codegen.compiler import compile_bare
from quenched.codegen.functions import Supplied
from quenched.sites.runtime.sites import TIGHT_TOLERANCE
from quenched.sites.staging import SUPPLIER, Staged
from quenched.support.arrays import Array


class WeightedSum(Supplied):
    """WeightedSum(SUPPLIER, weight, term): a sum over nodes that the caller lays along the last axis. See `over`."""

    method = "total"


def over(weight: Symbol, term: Expr) -> Expr:
    """The sum of `term` over nodes, such as a kernel's modes or a rule for the labels. The weight names the nodes."""
    return WeightedSum(SUPPLIER, weight, term)


@dataclass(frozen=True)
class ScalarSystem:
    """Each unknown with its right side, which may hold sums `over` nodes and `GaussianAverage`s, nested to any depth.

    Every other free symbol is a constant, or a quantity at the nodes.
    """

    right_sides: Mapping[Symbol, Expr]

    @property
    def symbols(self) -> list[Symbol]:
        """All that the right sides need a value for."""
        return list(ordered(Tuple(*self.right_sides.values()).free_symbols - {SUPPLIER}))

    def summand(self, unknown: Symbol) -> Expr:
        """The term at one node, of a right side that is a multiple of one sum."""
        factor, total = self.right_sides[unknown].as_independent(WeightedSum, as_Add=False)
        return factor * total.args[2]

    def compile(self, symbols: Sequence[Symbol] | None = None, tolerance: float = TIGHT_TOLERANCE) -> "CompiledSystem":
        """The right sides as one function of `symbols`, by default of all of them. Nothing in it is symbolic."""
        return CompiledSystem(self, self.symbols if symbols is None else symbols, tolerance)


class CompiledSystem:
    """Called with a value for each of `symbols`, it gives the right sides in order. The values broadcast."""

    def __init__(self, system: ScalarSystem, symbols: Sequence[Symbol], tolerance: float) -> None:
        staged = Staged(list(system.right_sides.values()))
        self.unknowns, self.symbols = list(system.right_sides), list(symbols)
        self._function = compile_bare(staged.results, [SUPPLIER, *symbols])
        self._supplier = staged.supplier(tolerance)

    def __call__(self, *values: ArrayLike) -> list[Array]:
        with np.errstate(all="ignore"):
            return self._function(self._supplier, *values)

    def at(self, values: Mapping[Symbol, ArrayLike]) -> dict[Symbol, Array]:
        """The same, by symbol."""
        return dict(zip(self.unknowns, self(*(np.asarray(values[x], float) for x in self.symbols)), strict=True))
