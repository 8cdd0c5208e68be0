"""Numerical tests of an energy: that its local problem has a solution, and that it depends on y - f alone."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise

import mpmath
from mpmath import inf, mpf
from sympy import Abs, Add, Expr, Function, Heaviside, Piecewise, Pow, log, sign

from quenched.expressions.kinks import find_kinks, find_poles, unsolved_switches
from quenched.expressions.polynomials import quadratic
from quenched.expressions.probing import DIGITS, NoValueError, value_at
from quenched.expressions.symbols import f, y

_EXACT = (Abs, Heaviside, Piecewise, sign)
_NO_SOLUTION = (
    "so it is unbounded below: the integral of exp(-h) against a Gaussian diverges, and h plus a quadratic has no "
    "minimum. h is an energy, minus the log-likelihood: check its sign and its parameters."
)


def witnesses(names: Iterable[str]) -> list[dict[str, float]]:
    """Generic positive values for symbols: below 1 and above it, rising and falling with the name."""
    names = sorted(names)
    rising = [round(0.11 + 0.37 * ((index + 1) / (len(names) + 0.3)) ** 1.3, 6) for index in range(len(names))]
    choices = [[factor * value for value in order] for factor in (1, 9.7) for order in (rising, rising[::-1])]
    return [dict(zip(names, choice, strict=True)) for choice in dict.fromkeys(map(tuple, choices))]


@lru_cache(maxsize=512)
def find_defect(energy: Expr, values: tuple[tuple[str, float], ...], estimator: str) -> str | None:
    """Why the local problem has no solution at these values of all symbols but f, as the rest of a sentence."""
    try:
        with mpmath.workdps(DIGITS):
            defect = _defect(energy, dict(values), estimator)
    except NoValueError:
        return None
    used = {symbol.name for symbol in energy.free_symbols}
    where = ", ".join(f"{name} = {value:g}" for name, value in values if name in used)
    return defect and defect.format(where=f" (with {where})" if where else "")


def _defect(energy: Expr, values: dict[str, float], estimator: str) -> str | None:
    fragile = _may_cancel(energy)

    def h(point: mpf) -> mpf:
        height = value_at(energy, {**values, "f": point})
        return inf if fragile and abs(point) > 5 and (height == -inf or mpmath.isnan(height)) else height

    if _has_zero_width(energy, values):
        return None
    kinks = sorted({k for k in (value_at(kink, values) for kink in find_kinks(energy, f)) if mpmath.isfinite(k)})
    edges = kinks or [mpf(0)]
    points = [(a + b) / 2 for a, b in pairwise(edges) if b - a > mpf(10) ** -40]
    points += [edge + side * step for step in (0.37, 4.3, 61) for edge, side in ((edges[0], -1), (edges[-1], 1))]
    heights = [h(point) for point in points]
    for point, height in zip(points, heights, strict=True):
        if mpmath.isnan(height):
            return (
                f"is not a real number at f = {float(point):.3g}{{where}}. The field f takes every real value: use "
                "a link such as exp(f), add a constraint such as -log(Heaviside(f)), or end a Piecewise with True."
            )
        if height == -inf:
            return f"is minus infinity at f = {float(point):.3g}{{where}}, {_NO_SOLUTION}"
    if all(height == inf for height in heights) and not fragile and not unsolved_switches(energy, f):
        return "is infinite for every f{where}: its constraints leave no range. Check their signs and parameters."
    if _falls_too_fast(h, -1) or _falls_too_fast(h, 1):
        return f"falls as fast as -f**2 or faster for large |f|{{where}}, {_NO_SOLUTION}"
    poles = (value_at(pole, values) for pole in find_poles(energy, f))
    for kink in (*kinks, *filter(mpmath.isfinite, poles)):
        # exp(-h) ~ |f - kink|^-order can be integrated for an order below 1, but h has no minimum for any above 0.
        if max(_pole_order(h, kink, -1), _pole_order(h, kink, 1)) > (1 - 1e-6 if estimator == "bayes" else 1e-4):
            reason = "its integral diverges" if estimator == "bayes" else "it is unbounded below and has no minimum"
            return f"falls to minus infinity at f = {float(kink):.3g}{{where}}, so {reason}. Smooth it there."
    return None


def _has_zero_width(energy: Expr, values: dict[str, float]) -> bool:
    """Whether h is a parabola of infinite curvature, as at zero noise. Its closed form is then the limit."""
    terms = quadratic(energy, f)
    return terms is not None and terms[2] != 0 and value_at(1 / terms[2], values) == 0


def _may_cancel(energy: Expr) -> bool:
    """Whether h holds something like log(1 - Phi(f)). Far out that rounds to log(0), which proves nothing."""
    inside = [node.args[0] for node in energy.atoms(log, Pow) if isinstance(node, log) or not node.exp.is_positive]
    sums = [part for argument in inside for part in argument.atoms(Add)]
    return any(call.has(f) and not isinstance(call, _EXACT) for part in sums for call in part.atoms(Function))


def _falls_too_fast(h: Callable[[mpf], mpf], side: int) -> bool:
    near, far = (h(side * mpf(10) ** power) / mpf(10) ** (2 * power) for power in (9, 18))
    return bool(near < 0 and far < 0.9 * near) or far == -inf


def _pole_order(h: Callable[[mpf], mpf], kink: mpf, side: int) -> mpf:
    near, nearer = (h(kink + side * (1 + abs(kink)) * mpf(10) ** -power) for power in (25, 35))
    order = (near - nearer) / mpmath.log(mpf(10) ** 10)
    return order if mpmath.isfinite(near) and not mpmath.isnan(order) else 0


def is_shift_invariant(energy: Expr) -> bool:
    """Whether h(f + t, y + t) = h(f, y): by substitution, or else at points over many scales."""
    if not energy.xreplace({f: f + y}).has(y):
        return True
    pairs = [(0.3, 0.31), (0.7, -0.2), (-1.9, 0.6), (2.3, 9.1), (-4.0, -47.0)]
    try:
        with mpmath.workdps(DIGITS):
            for values in witnesses(symbol.name for symbol in energy.free_symbols - {f, y})[::2]:
                for field, label in pairs:
                    shifted = [{**values, "f": mpf(field) + t, "y": mpf(label) + t} for t in (0, 1.25, -1e6, 1e6)]
                    first, *rest = (value_at(energy, point) for point in shifted)
                    if not all(first == other or mpmath.almosteq(first, other, 1e-30) for other in rest):
                        return False
    except NoValueError:
        return False
    return True
