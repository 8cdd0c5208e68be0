"""Expressions that hold averages and minima, as plain functions.

Each such node becomes a call of the supplier, and its integrand or its energy becomes functions of their own.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import ClassVar, cast

from sympy import Abs, Basic, Dummy, Expr, Integer, Rational, Symbol, Tuple, ordered

from quenched.codegen.compiler import compile_bare
from quenched.codegen.functions import Component, Supplied, piece_by_piece
from quenched.codegen.landmarks import find_features
from quenched.derivation.potential import Moment, Potential
from quenched.errors import InputError
from quenched.evaluation.operators import Minimisation
from quenched.expressions.kinks import find_kinks
from quenched.replicas import GaussianAverage, Minimiser, Minimum
from quenched.replicas.cascade import Recursive
from quenched.sites.cascades import stage_recursive
from quenched.sites.energies import ENERGY_RECIPES, EnergyRecipes, Recipe, Susceptibility, proximal_form
from quenched.sites.runtime.integrator import LocalMoments, LocalPotential
from quenched.sites.runtime.nested import Nested, Supplier
from quenched.sites.runtime.probes import EnergyFormulas

# The first argument of a staged function: a `Supplier`.
SUPPLIER = Dummy("supplier")
_BESIDE = Rational(1, 2**44)  # a step from a kink to either side of it


class _AverageCall(Supplied):
    method = "average"


class _MomentsCall(Supplied):
    method, components = "moments", LocalMoments._fields


class _PointwiseCall(Supplied):
    method, components = "pointwise", LocalPotential._fields


class _MinimumCall(Supplied):
    method = "minimise"


class Staged:
    """`results` with calls in place of averages and minima. A call gives its number in `nested` or in `energies`.

    `row` is y and the row variables, on which a site's own averages depend.
    """

    def __init__(self, expressions: Sequence[Expr], row: Sequence[Symbol] = ()) -> None:
        self.nested: list[tuple[Recipe, Recipe]] = []
        self.energies: list[dict[str, Recipe | None]] = []
        self.periodic: list[bool] = []
        self._row, self._done = row, dict[Basic, Basic]()
        self._numbers: dict[tuple[Expr, Symbol], int] = {}
        self._edges: dict[Basic, list[Expr]] = {}  # what changes sign where a call has a kink
        self.results = [self._stage(expression) for expression in expressions]

    def compile_nested(self) -> list[Nested]:
        return [Nested(*(compile_bare(part.results, list(part.arguments)) for part in pair)) for pair in self.nested]

    def supplier(self, tolerance: float) -> Supplier:
        """The first argument of a function of `results`, with all that it needs compiled."""
        energies = []
        for recipes, periodic in zip(self.energies, self.periodic, strict=True):
            functions = {name: x and compile_bare(x.results, list(x.arguments)) for name, x in recipes.items()}
            energies.append(cast(EnergyFormulas, SimpleNamespace(**functions, periodic=periodic)))
        return Supplier(self.compile_nested(), tolerance, energies)

    def energy(self, h: Expr, x: Symbol) -> tuple[Integer, list[Expr]]:
        """The number of h, a function of x, and the staged values that `Supplier.landscape` takes after that number."""
        h = self._stage(h)
        calls = {call: Dummy(real=True) for call in ordered(h.atoms(Supplied, Component)) if x not in call.free_symbols}
        f = Dummy("f", real=True)
        if (plain := h.xreplace(calls | {x: f})).has(SUPPLIER):
            raise InputError(f"Cannot minimise or sum over {x.name}: its energy holds an average or a minimum in it.")
        captured = list(ordered(plain.free_symbols - {f}))
        if (h, x) not in self._numbers:
            self._numbers[h, x] = len(self.energies)
            row = {Dummy(): "zero"} | {symbol: f"c{index}" for index, symbol in enumerate(captured)}
            made = EnergyRecipes(plain, f, captured)
            found = {name: made.recipe(name) for name in ENERGY_RECIPES}
            self.energies.append({key: r and r._replace(arguments=r.arguments | row) for key, r in found.items()})
            self.periodic.append(made.periodic)
        values = {mask: call for call, mask in calls.items()}
        return Integer(self._numbers[h, x]), [values.get(symbol, symbol) for symbol in captured]

    def _stage(self, node: Basic) -> Basic:
        if node not in self._done:
            self._done[node] = self._call(node) if node.has(Recursive, *self._RULES) else node
        return self._done[node]

    def _call(self, node: Basic) -> Basic:
        if isinstance(node, Recursive):
            return stage_recursive(node, SUPPLIER, self._stage, self.energy)
        parts = [self._stage(part) for part in node.args]
        rule = next((rule for kind, rule in self._RULES.items() if isinstance(node, kind)), None)
        return node.func(*parts) if rule is None else rule(self, node, *parts)

    def _moment(self, node: Expr, which: Expr, *fields: Expr) -> Expr:
        return Component(_MomentsCall(SUPPLIER, *fields, *self._row), which)

    def _potential(self, node: Expr, order: Expr, *fields: Expr) -> Expr:
        if order > 2:
            raise InputError(f"The equations hold {node}, but a site has only L and its first two derivatives.")
        # A site gives -L''.
        return Component(_PointwiseCall(SUPPLIER, *fields, *self._row), order) * (-1 if order == 2 else 1)

    def _average(self, node: Expr, integrand: Expr, variable: Symbol, mean: Expr, variance: Expr) -> Expr:
        captured = list(ordered(integrand.free_symbols - {SUPPLIER, variable}))
        names = {symbol: f"c{index}" for index, symbol in enumerate(captured)}
        features = find_features(integrand, variable)
        for edge in (edge for call, edges in self._edges.items() if integrand.has(call) for edge in edges):
            features += [(kink, Integer(0)) for kink in find_kinks(Abs(edge, evaluate=False), variable)]
        marks = [x for mark in dict.fromkeys(features) if not Tuple(*mark).has(SUPPLIER) for x in mark]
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

    def _minimum(self, node: Expr, cost: Expr, x: Symbol) -> Expr:
        h, w, G, constant = proximal_form(cost, x)
        place, least, response = self._minimise(h, x, w, G)
        return {Minimiser: place, Minimum: constant + least, Susceptibility: response}[node.func]

    def _proximal(self, node: Minimisation, h: Expr, x: Symbol, w: Expr, G: Expr) -> Expr:
        return self._minimise(h, x, w, G)[0 if node._gives_place else 1]

    def _minimise(self, h: Expr, x: Symbol, w: Expr, G: Expr) -> list[Expr]:
        index, captured = self.energy(h, x)
        call = _MinimumCall(SUPPLIER, index, w, G, *captured)
        # The minimiser rests on a kink k while w is between the two values of k + G h'(k).
        slope = piece_by_piece(h).diff(x) if not h.has(SUPPLIER) else Integer(0)
        sides = [(kink, kink + side * _BESIDE) for kink in find_kinks(h, x) for side in (-1, 1)]
        self._edges[call] = [kink + G * slope.xreplace({x: beside}) - w for kink, beside in sides]
        return [Component(call, part) for part in range(3)]

    # A rule is given the node and its staged arguments.
    _RULES: ClassVar[dict[type, Callable[..., Expr]]] = {
        Moment: _moment,
        Potential: _potential,
        GaussianAverage: _average,
        Minimum: _minimum,
        Minimiser: _minimum,
        Susceptibility: _minimum,
        Minimisation: _proximal,
    }
