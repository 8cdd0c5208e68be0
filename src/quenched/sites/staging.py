"""Expressions that hold averages, as plain functions: each average becomes a call, and its integrand a function."""

from collections.abc import Sequence
from typing import NamedTuple

from sympy import Basic, Dummy, Expr, Integer, Symbol, Tuple, ordered

from quenched.codegen.compiler import compile_bare
from quenched.codegen.functions import Component, Supplied
from quenched.codegen.landmarks import find_features
from quenched.derivation.potential import Moment, Potential
from quenched.errors import InputError
from quenched.replicas import GaussianAverage
from quenched.sites.runtime.integrator import LocalMoments, LocalPotential
from quenched.sites.runtime.nested import Nested

# The first argument of a staged function: a `Supplier`.
SUPPLIER = Dummy("supplier")


class Recipe(NamedTuple):
    """A function to generate: what it returns, its leading arguments with their names, and its results."""

    summary: str
    arguments: dict[Symbol, str]
    results: Sequence[Basic]


class _AverageCall(Supplied):
    method = "average"


class _MomentsCall(Supplied):
    method, components = "moments", LocalMoments._fields


class _PointwiseCall(Supplied):
    method, components = "pointwise", LocalPotential._fields


class Staged:
    """`results` with calls in place of averages. The k-th pair of `nested` is what the k-th average needs.

    `row` is y and the row variables, on which a site's own averages depend.
    """

    def __init__(self, expressions: Sequence[Expr], row: Sequence[Symbol] = ()) -> None:
        self.nested: list[tuple[Recipe, Recipe]] = []
        self._row, self._done = row, dict[Basic, Basic]()
        self.results = [self._stage(expression) for expression in expressions]

    def compile_nested(self) -> list[Nested]:
        return [Nested(*(compile_bare(part.results, list(part.arguments)) for part in pair)) for pair in self.nested]

    def _stage(self, node: Basic) -> Basic:
        if node not in self._done:
            self._done[node] = self._call(node) if node.has(Moment, Potential, GaussianAverage) else node
        return self._done[node]

    def _call(self, node: Basic) -> Basic:
        parts = [self._stage(part) for part in node.args]
        if isinstance(node, Moment):
            return Component(_MomentsCall(SUPPLIER, *parts[1:], *self._row), parts[0])
        if isinstance(node, Potential):
            if parts[0] > 2:
                raise InputError(f"The equations hold {node}, but a site has only L and its first two derivatives.")
            # A site gives -L''.
            return Component(_PointwiseCall(SUPPLIER, *parts[1:], *self._row), parts[0]) * (-1 if parts[0] == 2 else 1)
        if not isinstance(node, GaussianAverage):
            return node.func(*parts)
        integrand, variable, mean, variance = parts
        captured = list(ordered(integrand.free_symbols - {SUPPLIER, variable}))
        names = {symbol: f"c{index}" for index, symbol in enumerate(captured)}
        marks = [x for mark in find_features(integrand, variable) if not Tuple(*mark).has(SUPPLIER) for x in mark]
        self.nested.append(
            (
                Recipe(
                    "The integrand of a Gaussian average over x.",
                    {SUPPLIER: "site", variable: "x"} | names,
                    [integrand],
                ),
                Recipe("The centre and the width of each place where it bends.", names, marks),
            )
        )
        return _AverageCall(SUPPLIER, Integer(len(self.nested) - 1), mean, variance, *captured)
