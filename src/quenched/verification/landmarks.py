"""Finding where an expression can change its character: kinks, poles, branch points and narrow peaks."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import combinations, dropwhile, pairwise

import sympy
from mpmath import mp
from sympy import Basic, Expr, Symbol

from quenched.expressions import polynomials
from quenched.numerics.precise import Function, Number, sign_change
from quenched.verification.arithmetic import real
from quenched.verification.evaluation import Values, evaluate
from quenched.verification.operators import OVER_RANGES, Minimisation, is_costly
from quenched.verification.verdict import NoValue

KINKED = (
    *(sympy.Abs, sympy.sign, sympy.Heaviside, sympy.DiracDelta, sympy.KroneckerDelta, sympy.Max, sympy.Min),
    *(sympy.Piecewise, sympy.floor, sympy.ceiling, sympy.Mod, sympy.frac, Minimisation),
)
_BRANCH_AT_ONE = (sympy.asin, sympy.acos, sympy.acosh, sympy.atanh)
_MOST_ZEROS = 200


class _Pole(Exception):
    """A sign change through infinity. It is the zero of a divisor, which is found as a feature of its own."""


@lru_cache(maxsize=2000)
def features(node: Basic) -> tuple[Expr, ...]:
    """Expressions in the free symbols whose zeros and turning points are the landmarks of `node`."""
    if not node.free_symbols:
        return ()
    found = [*_own_features(node), *(feature for argument in node.args for feature in features(argument))]
    if isinstance(node, OVER_RANGES):
        for variable, *ends in node.limits:  # the result has a kink where one of the integrand's crosses an end
            found += [g.subs(variable, end) for g in found if g.has(variable) for end in ends if end.is_finite]
    usable = (g for g in found if g.free_symbols and g.free_symbols <= node.free_symbols and not is_costly(g))
    return tuple(dict.fromkeys(g for g in usable if not g.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo)))


def _own_features(node: Basic) -> Iterable[Expr]:
    if isinstance(node, sympy.Rel):
        return [node.lhs - node.rhs]
    if isinstance(node, (sympy.Max, sympy.Min, sympy.KroneckerDelta)):
        return [a - b for a, b in combinations(node.args, 2)]
    if isinstance(node, (sympy.floor, sympy.ceiling, sympy.frac, sympy.Mod)):
        return [sympy.sin(sympy.pi * node.args[0] / (node.args[1] if len(node.args) > 1 else 1))]
    if isinstance(node, (sympy.tan, sympy.sec)):
        return [sympy.cos(node.args[0])]
    if isinstance(node, (sympy.cot, sympy.csc)):
        return [sympy.sin(node.args[0])]
    if isinstance(node, _BRANCH_AT_ONE):
        return [node.args[0] - 1, node.args[0] + 1]
    if isinstance(node, sympy.Pow):
        return [node.exp] if node.exp.is_Integer and node.exp > 0 else [node.base, node.exp]
    if isinstance(node, Minimisation):
        return list(_thresholds(*node.args))
    if isinstance(node, sympy.Function) and not isinstance(node, (sympy.sin, sympy.cos)):
        return [argument for argument in node.args if isinstance(argument, Expr)]
    return []


def _thresholds(h: Expr, f: Symbol, w: Expr, G: Expr) -> Iterator[Expr]:
    """A minimiser rests on a kink k of h while w - k lies between G h'(k-) and G h'(k+)."""
    for g in features(h):
        coefficients = _coefficients(g, f)
        if coefficients is not None and len(coefficients) == 2:
            kink = -coefficients[1] / coefficients[0]
            yield w - kink
            for step in (-1, 1):
                yield w - kink - G * slope(h, f).subs(f, kink + step * sympy.Rational(1, 10**500)).expand()


@lru_cache(maxsize=2000)
def slope(expression: Expr, variable: Symbol) -> Expr:
    """The derivative away from kinks."""
    return expression.diff(variable).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)


@lru_cache(maxsize=5000)
def _coefficients(g: Expr, variable: Symbol) -> tuple[Expr, ...] | None:
    """Those of a polynomial of low degree, highest first."""
    found = polynomials.coefficients(g, variable, 8)
    return None if found is None else tuple(dropwhile(lambda c: c == 0, reversed(found)))


def landmarks(g: Expr, variable: Symbol, values: Values, low: Number, high: Number) -> list[Number]:
    """The zeros and turning points of g along `variable`, strictly between `low` and `high`, in order."""
    coefficients = _coefficients(g, variable)
    if coefficients is None:
        return _scan(g, variable, values, low, high)
    try:
        zeros, turns = _polynomial([real(evaluate(coefficient, values)) for coefficient in coefficients])
    except NoValue:
        return []
    return sorted({x for x in (*zeros, *turns) if low < x < high})


def all_landmarks(node: Basic, variable: Symbol, values: Values, low: Number, high: Number) -> list[Number]:
    """Those of every feature of `node`, without near repeats."""
    found = sorted(x for g in features(node) if g.has(variable) for x in landmarks(g, variable, values, low, high))
    close = mp.ldexp(1, 40 - mp.prec)
    return found[:1] + [b for a, b in pairwise(found) if b - a > close * abs(b)]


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


def _polynomial(coefficients: list[Number]) -> tuple[list[Number], list[Number]]:
    """Real zeros and turning points. Between two turning points there is at most one zero."""
    while coefficients and not coefficients[0]:
        coefficients = coefficients[1:]
    degree = len(coefficients) - 1
    if degree < 2:
        return ([-coefficients[1] / coefficients[0]] if degree == 1 else []), []
    turns, bends = _polynomial([c * (degree - i) for i, c in enumerate(coefficients[:-1])])
    bound = 1 + max(abs(c / coefficients[0]) for c in coefficients)
    zeros = crossings(lambda x: mp.polyval(coefficients, x), sorted({-bound, *turns, *bends, bound}))
    return zeros, turns


def _scan(g: Expr, variable: Symbol, values: Values, low: Number, high: Number) -> list[Number]:
    def along(expression: Expr) -> Function:
        return lambda x: real(evaluate(expression, {**values, variable: x}))

    inner = all_landmarks(g, variable, values, low, high)
    narrow = high - low < mp.mpf(10) ** -20 * abs(high)  # a landmark that is being found again, to more digits
    grid = sorted({*grid_over(low, high, 1 if narrow else 96 if g.has(sympy.sin, sympy.cos) else 12), *inner})
    turns = crossings(along(slope(g, variable)), grid)
    return sorted({x for x in (*crossings(along(g), sorted({*grid, *turns})), *turns) if low < x < high})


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

    a, b = sign_change(bounded, a, at_a, b, at_b, mp.ldexp(min(b - a, 1), -2 * mp.prec))
    return mp.zero if a <= 0 <= b else (a + b) / 2
