"""The evaluation of integrals: the ordinary part by quadrature, and each spike by itself."""

from collections.abc import Sequence
from contextlib import suppress

import sympy
from mpmath import mp
from sympy import Expr, Symbol

from quenched.evaluation import arithmetic, convergence, quadrature, spikes
from quenched.evaluation.arithmetic import Ledger, real
from quenched.evaluation.failures import NoValue, Unresolved
from quenched.evaluation.features import features, kinks, slope
from quenched.evaluation.landmarks import all_landmarks, landmarks, unlocated_kinks
from quenched.evaluation.nodes import Evaluator, Values, along, depth_kept, evaluate, evaluator, rule
from quenched.evaluation.operators import unnested
from quenched.numerics.precise import Function, Number


def edges_of(body: Expr, variable: Symbol, values: Values, ends: Sequence[Number]) -> list[Number]:
    """The ends in order, and the landmarks between them."""
    low, high = sorted(ends)
    return [low, *all_landmarks(body, variable, values, low, high), high]


@rule
def _integral(node: sympy.Integral) -> Evaluator:
    body, variable, *ends = unnested(node)
    body = spikes.exposed(body)
    regular, spiked = spikes.without_deltas(body), bool(spikes.positions(body, variable))
    smooth = not any(g.has(variable) for g in kinks(regular))

    def value(values: Values, ledger: Ledger) -> Number:
        a, b = (real(evaluator(end)(values, ledger)) for end in ends)
        if a == b:
            return mp.zero
        edges = edges_of(body, variable, values, (a, b))
        for g in unlocated_kinks(body, variable, values, edges):
            # Quadrature does not converge across a kink that it was not told of, but it steps over a spike or a window.
            if spiked or not landmarks(g, variable, values, edges[0], edges[-1], sharp=True):
                raise Unresolved("the kinks of an integrand cannot all be located")
        convergence.require_integral(regular, variable, values, edges)
        with depth_kept(ledger):
            integrand = along(regular, variable, values, ledger)
            total = None if regular != 0 else mp.zero
            if total is None and smooth and mp.isinf(edges[0]) and mp.isinf(edges[-1]):
                with suppress(NoValue):
                    total = quadrature.over_the_line(integrand, edges[1:-1], ledger)
            if total is None:
                rate = convergence.frequency(body, variable, values)
                total = quadrature.integrate(
                    integrand, edges, rate, lambda x: _width(body, variable, {**values, variable: x}), ledger
                )
            _note_ends(node, integrand, edges, total, ledger)
            if not smooth:
                _note_kinks(body, variable, values, edges, total, ledger)
            if spiked:
                parts = [total, *spikes.masses(body, variable, values, edges, ledger)]
                total = arithmetic.add(
                    parts, [(hash(node), "mass", k > 0) for k in range(len(parts))], [0] * len(parts), ledger
                )
        return total if a < b else -total

    return value


def _width(body: Expr, variable: Symbol, values: Values) -> Number:
    """The distance from a point over which the first argument changes by 1, or by its own size if that is less."""
    widths = [mp.inf]
    for g in features(body):
        with suppress(NoValue):
            change, rate = min(abs(evaluate(g, values)) or 1, 1), slope(g, variable)
            for order, derivative in enumerate((rate, slope(rate, variable)), 1):
                if g not in kinks(body) and (size := abs(evaluate(derivative, values))) and mp.isfinite(size):
                    widths.append(mp.root(change / size, order))
    return max(min(widths), mp.ldexp(abs(values[variable]), 40 - mp.prec))


def _note_ends(node: Expr, integrand: Function, edges: list[Number], total: Number, ledger: Ledger) -> None:
    """Where the integrand has died away, the position of an end is a small term like any other."""
    for index, end in enumerate((edges[0], edges[-1])):
        with suppress(NoValue):
            if total and end and mp.isfinite(end) and mp.isfinite(last := integrand(end)) and last:
                ledger.note((hash(node), index), arithmetic.digits(max(mp.mag(total / (last * end)), 0)))


def _note_kinks(
    body: Expr, variable: Symbol, values: Values, edges: list[Number], total: Number, ledger: Ledger
) -> None:
    """So is the branch that begins at a kink."""
    integrand, sizes = along(body, variable, values, Ledger()), {}
    for before, x, after in zip(edges, edges[1:], edges[2:], strict=False):
        steps = [min(gap, max(abs(x), 1)) / 10 * side for gap, side in ((x - before, -1), (after - x, 1))]
        with suppress(NoValue):
            found = [abs(integrand(x + step) * step) for step in steps]
            sizes[x] = min((size for size in found if size and mp.isfinite(size)), default=mp.zero)
    largest = max([abs(total), *sizes.values()])
    for g in kinks(body):
        if g.has(variable):
            own = landmarks(g, variable, values, edges[0], edges[-1], sharp=True)
            crossed = [
                x for x in own if not Ledger().settle(evaluate(g, {**values, variable: x}), max(mp.mag(x), 0) + 40)
            ]
            if size := max((sizes.get(x, 0) for x in crossed), default=0):
                ledger.note((hash(g), "kink"), arithmetic.digits(mp.mag(largest / size)))
