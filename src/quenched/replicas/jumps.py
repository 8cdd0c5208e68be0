"""Differentiating across jumps, each of which leaves a delta function. SymPy drops those of a Piecewise."""

from contextlib import suppress

import sympy
from mpmath import mp
from sympy import Abs, Basic, DiracDelta, Dummy, Expr, Heaviside, Max, Min, S, Symbol, sign

from quenched.evaluation.failures import NoValue
from quenched.evaluation.features import STAIRS, own_breaks, own_kinks
from quenched.evaluation.intervals import has_bounds
from quenched.evaluation.landmarks import landmarks
from quenched.evaluation.nodes import evaluate
from quenched.expressions.kinks import find_kinks, unsolved_switches
from quenched.expressions.polynomials import tidy

_STEPS = (sign, Heaviside)


def switches(expr: Expr, symbol: Symbol) -> list[Expr]:
    """The expressions that `symbol` moves, whose signs choose among the branches. Bound variables are left out."""
    nodes = (node for node in sympy.preorder_traversal(expr) if not isinstance(node, (DiracDelta, *STAIRS)))
    found: list[Expr] = []
    for g in (g for node in nodes for g in own_kinks(node)):
        if g.has(symbol) and g.free_symbols <= expr.free_symbols and not any(_orientation(g, h) for h in found):
            found.append(g)
    return found


def singular_points(expr: Expr, x: Symbol) -> tuple[Expr, ...]:
    """The poles and branch points. An expression may have no limit there."""
    nodes = [node for node in sympy.preorder_traversal(expr) if not own_kinks(node)]
    found = (g for node in nodes for g in own_breaks(node) if g.has(x) and g.free_symbols <= expr.free_symbols)
    return tuple(dict.fromkeys(point for g in dict.fromkeys(found) for point in _zeros(g, x)))


def _zeros(g: Expr, x: Symbol) -> list[Expr]:
    """Solved for where that is possible, and otherwise sought numerically if g has no parameter."""
    kink = Abs(g, evaluate=False)
    if not unsolved_switches(kink, x) or g.free_symbols != {x} or not has_bounds(g):
        return [point for point in find_kinks(kink, x) if point.is_real is not False and tidy(g.subs(x, point)) == 0]
    with mp.workdps(30), suppress(NoValue):
        near = landmarks(g, x, {}, mp.mpf(-30), mp.mpf(30))
        return [sympy.Float(point) for point in near if not evaluate(g, {x: point})]
    return []


def derivative(expr: Expr, symbol: Symbol, order: int = 1) -> Expr:
    """The slope between the switches, and at each switch a delta function times the jump."""
    if not switches(expr, symbol) and not expr.has(*STAIRS):
        return expr.diff(symbol, order)
    for _ in range(order):
        spikes = ((_beside(expr, g, 1) - _beside(expr, g, -1), g) for g in switches(expr, symbol))
        expr = _slope(expr, symbol) + sympy.Add(*(jump * DiracDelta(g) * _slope(g, symbol) for jump, g in spikes))
    return expr


def jumps_at(expr: Expr, g: Expr, x: Symbol) -> bool:
    """Whether `expr` may jump as x takes the switch g through 0."""
    if not expr.has(sympy.Piecewise, *_STEPS):
        return False
    jump = _beside(expr, g, 1) - _beside(expr, g, -1)
    if jump.has(S.NaN, S.Infinity, S.NegativeInfinity):
        return True
    return jump != 0 and not ((zeros := _zeros(g, x)) and all(tidy(jump.subs(x, zero)) == 0 for zero in zeros))


def taken(expr: Expr, *orders: sympy.Tuple) -> Expr:
    """A `Derivative` with its delta functions, or left as it is where it has a singular point or endless steps."""
    if expr.has(sympy.Derivative, *STAIRS) or any(singular_points(expr, symbol) for symbol, _ in orders):
        return sympy.Derivative(expr, *orders)
    for symbol, order in orders:
        expr = derivative(expr, symbol, order)
    return expr


def _slope(expr: Expr, symbol: Symbol) -> Expr:
    """The derivative with each step held where it is. The arguments of steps are taken to be real."""
    masks: dict[Expr, Dummy] = {}

    def masked(node: Expr) -> Expr:
        step = sign(node.args[0]) if isinstance(node, Abs) else node
        return masks.setdefault(step, Dummy(real=True)) * (node.args[0] if isinstance(node, Abs) else 1)

    def is_step(node: Basic) -> bool:
        free = node.free_symbols <= expr.free_symbols | set(masks.values())
        return isinstance(node, (Abs, *_STEPS, sympy.floor, sympy.ceiling)) and node.has(symbol) and free

    found = expr.replace(is_step, masked).diff(symbol)
    for step, mask in reversed(masks.items()):
        found = found.xreplace({mask: step})
    return found


def _orientation(g: Expr, other: Expr) -> int:
    """1 or -1 if the two are proportional, by a factor of that sign, and otherwise 0."""
    ratio = tidy(g / other) if other != 0 else S.Zero
    return 1 if ratio.is_positive else -1 if ratio.is_negative else 0


def _beside(expr: Expr, g: Expr, side: int) -> Expr:
    """`expr` as it is just to one side of g = 0."""

    def chosen(node: Basic) -> Basic:
        if isinstance(node, (Max, Min)):
            better = side if isinstance(node, Max) else -side
            return node.func(*(a for a in node.args if not any(_orientation(b - a, g) == better for b in node.args)))
        here = side * _orientation(own_kinks(node)[0], g)
        if not here:
            return node
        if isinstance(node, Abs):
            return here * node.args[0]
        return node.func(here, 0) if node.is_Relational else node.func(here)

    # From the outside in, so that a switch is still as it was written when it is compared with g.
    def walk(node: Basic) -> Basic:
        if isinstance(node, (Abs, Max, Min, sympy.Rel, *_STEPS)) and (choice := chosen(node)) != node:
            return walk(choice)
        parts = tuple(map(walk, node.args))
        return node if parts == node.args else node.func(*parts)

    return walk(expr)
