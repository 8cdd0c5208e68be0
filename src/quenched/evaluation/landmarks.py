"""Finding the zeros and turning points of an expression's features, along one variable."""

from contextlib import suppress
from itertools import pairwise

import sympy
from mpmath import mp
from sympy import Basic, Expr, Symbol

from quenched.evaluation import intervals
from quenched.evaluation.arithmetic import real
from quenched.evaluation.failures import NoValue
from quenched.evaluation.features import breaks, coefficients, features, kinks, slope
from quenched.evaluation.nodes import Values, evaluate
from quenched.numerics.precise import Function, Number, sign_change

_MOST_ZEROS = 200
_MOST_BOXES = 80
_MOST_SEARCHES = 12


class _Pole(Exception):
    """A sign change through infinity. It is the zero of a divisor, which is found as a feature of its own."""


def landmarks(
    g: Expr, variable: Symbol, values: Values, low: Number, high: Number, sharp: bool = False
) -> list[Number]:
    """The zeros and turning points of g along `variable`, strictly between `low` and `high`, in order.

    Those of a `sharp` one, which marks a break, are also sought by interval arithmetic.
    """
    terms = coefficients(g, variable)
    if terms is None:
        return _scan(g, variable, values, low, high, sharp)
    try:
        zeros, turns = _polynomial([real(evaluate(term, values)) for term in terms])
    except NoValue:
        return []
    return sorted({x for x in (*zeros, *turns) if low < x < high})


def all_landmarks(node: Basic, variable: Symbol, values: Values, low: Number, high: Number) -> list[Number]:
    """Those of every feature of `node`, without near repeats."""
    moving = [g for g in features(node) if g.has(variable)]
    found = sorted(x for g in moving for x in landmarks(g, variable, values, low, high, g in breaks(node)))
    close = mp.ldexp(1, 40 - mp.prec)
    return found[:1] + [b for a, b in pairwise(found) if b - a > close * abs(b)]


def unlocated_kinks(node: Basic, variable: Symbol, values: Values, edges: list[Number]) -> list[Expr]:
    """The kinks of `node` that interval arithmetic cannot confine to the `edges`."""
    return [
        g
        for g in kinks(node)
        if g.has(variable)
        and coefficients(g, variable) is None
        and not all(_other_sign(g, variable, values, a, b).excluded for a, b in pairwise(edges))
    ]


def _other_sign(g: Expr, variable: Symbol, values: Values, a: Number, b: Number) -> intervals.Search:
    """Look between two landmarks, which are known only to rounding, for the sign that g lacks midway."""
    a, b = (x + side * mp.ldexp(abs(x), 45 - mp.prec) if mp.isfinite(x) else x for x, side in ((a, 1), (b, -1)))
    if a >= b:
        return intervals.Search(excluded=True)
    try:
        sign = mp.sign(real(evaluate(g, {**values, variable: intervals.middle(a, b)})))
    except NoValue:
        return intervals.Search()
    box = {symbol: (x, x) for symbol, x in values.items()} | {variable: (a, b)}
    found = intervals.search(-g if sign > 0 else g, box, budget=_MOST_BOXES)
    return intervals.search(-g, box, budget=_MOST_BOXES) if found.excluded and not sign else found


def turning_point(g: Expr, variables: list[Symbol], values: Values) -> dict[Symbol, Number] | None:
    """An isolated point near `values` where a small polynomial g is stationary in all its variables at once."""
    variables = [variable for variable in variables if g.has(variable)]
    if not 1 < len(variables) < 6 or sympy.count_ops(g) > 60 or not g.is_polynomial(*variables):
        return None
    gradient = [slope(g, variable) for variable in variables]
    point = {variable: values[variable] for variable in variables}
    with suppress(NoValue, ZeroDivisionError, TypeError):  # mpmath raises either of the last two if it is singular
        for _ in range(30):
            here = {**values, **point}
            hessian = mp.matrix([[real(evaluate(slope(part, v), here)) for v in variables] for part in gradient])
            step = mp.lu_solve(hessian, [real(evaluate(part, here)) for part in gradient])
            point = {variable: point[variable] - change for variable, change in zip(variables, step, strict=True)}
            if mp.norm(step) < mp.sqrt(mp.eps):
                return point
    return None


def _polynomial(terms: list[Number]) -> tuple[list[Number], list[Number]]:
    """Real zeros and turning points. Between two turning points there is at most one zero."""
    while terms and not terms[0]:
        terms = terms[1:]
    degree = len(terms) - 1
    if degree < 2:
        return ([-terms[1] / terms[0]] if degree == 1 else []), []
    turns, bends = _polynomial([c * (degree - i) for i, c in enumerate(terms[:-1])])
    bound = 1 + max(abs(c / terms[0]) for c in terms)
    zeros = crossings(lambda x: mp.polyval(terms, x), sorted({-bound, *turns, *bends, bound}))
    return zeros, turns


def _scan(g: Expr, variable: Symbol, values: Values, low: Number, high: Number, sharp: bool) -> list[Number]:
    def along(expression: Expr) -> Function:
        return lambda x: real(evaluate(expression, {**values, variable: x}))

    inner = all_landmarks(g, variable, values, low, high)
    narrow = high - low < mp.mpf(10) ** -20 * abs(high)  # a landmark that is being found again, to more digits
    grid = {*grid_over(low, high, 1 if narrow else 96 if g.has(sympy.sin, sympy.cos) else 12), *inner}
    if not narrow and not g.has(sympy.sin, sympy.cos, sympy.tan):
        grid |= {
            x for x in _far_grid(low, high) if _has_digits(along(g), x) and _has_digits(along(slope(g, variable)), x)
        }
    turns = crossings(along(slope(g, variable)), sorted(grid))
    zeros = crossings(along(g), sorted({*grid, *turns}))
    gaps = (
        list(pairwise(sorted({low, *inner, *zeros, high}))) if sharp and not narrow and intervals.has_bounds(g) else []
    )
    for _ in range(_MOST_SEARCHES if len(gaps) <= _MOST_SEARCHES else 0):
        if gaps and (witness := _other_sign(g, variable, values, *(gap := gaps.pop())).witness):
            points = [x for x in sorted({*grid, witness[variable], intervals.middle(*gap)}) if gap[0] < x < gap[1]]
            new = crossings(along(g), points)
            zeros += new
            gaps += pairwise([gap[0], *new, gap[1]]) if new else []
    return sorted({x for x in (*zeros, *turns) if low < x < high})


def _has_digits(function: Function, x: Number) -> bool:
    """So far out, a zero is what is left of a cancellation."""
    with suppress(NoValue):
        return bool(function(x))
    return False


def _far_grid(low: Number, high: Number) -> set[Number]:
    """Points whose distance from 0, from infinity or from an end is squared at each step."""
    steps = [mp.mpf(10) ** (side * 2**k) for k in range(4, 10) for side in (-1, 1)]
    centres = [x for x in {low, high, mp.zero} if mp.isfinite(x)]
    found = {x + side * step for x in centres for step in steps if step > 1e9 * mp.eps * abs(x) for side in (-1, 1)}
    return {x for x in found if low < x < high}


def grid_over(low: Number, high: Number, count: int) -> list[Number]:
    """Evenly spaced points on a finite range, and geometrically spaced ones towards an infinite end."""
    if mp.isfinite(low) and mp.isfinite(high):
        shares = [mp.mpf(10) ** -12, *(mp.mpf(i) / count for i in range(1, count)), 1 - mp.mpf(10) ** -12]
        return [low + (high - low) * share for share in shares]
    centre = low if mp.isfinite(low) else high if mp.isfinite(high) else mp.zero
    steps = [mp.mpf(10) ** k for k in (-12, -4, -1, 2, 4, 8)] + [mp.mpf(12) * i / count for i in range(1, count)]
    return sorted(x for step in steps for x in (centre - step, centre + step) if low < x < high)


def crossings(function: Function, grid: list[Number]) -> list[Number]:
    """The points where `function` changes sign between neighbours of the grid."""
    samples = []
    for x in grid:
        with suppress(NoValue):
            samples.append((x, function(x)))
    found = [b for (_, before), (b, at) in pairwise(samples) if before and not at]
    for (a, at_a), (b, at_b) in pairwise(samples):
        if at_a and at_b and (at_a < 0) != (at_b < 0) and len(found) < _MOST_ZEROS:
            with suppress(_Pole):
                found.append(_zero(function, a, at_a, b, at_b))
    return sorted(found)


def _zero(function: Function, a: Number, at_a: Number, b: Number, at_b: Number) -> Number:
    """The sign change in [a, b] to working precision, or a point on the way where the function has no value."""
    ceiling = 10**30 * max(abs(at_a), abs(at_b))

    def bounded(x: Number) -> Number:
        with suppress(NoValue):
            if abs(value := function(x)) > ceiling:
                raise _Pole
            return value
        return mp.zero

    while a * b > 0 and not 1 / 4 < a / b < 4:  # many orders of magnitude
        x = intervals.middle(a, b)
        if not (at_x := bounded(x)):
            return x
        a, at_a, b, at_b = (x, at_x, b, at_b) if (at_x < 0) == (at_a < 0) else (a, at_a, x, at_x)
    a, b = sign_change(bounded, a, at_a, b, at_b, mp.ldexp(min(b - a, 1), -2 * mp.prec))
    return mp.zero if a <= 0 <= b else (a + b) / 2
