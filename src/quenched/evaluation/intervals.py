"""Bounds on an expression over a box, by interval arithmetic, and the search for a point where it is positive."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import TypeAlias

import sympy
from mpmath import libmp, mp
from sympy import Basic, Expr, Symbol

from quenched.evaluation import arithmetic
from quenched.evaluation.arithmetic import real
from quenched.evaluation.failures import NoValue
from quenched.evaluation.features import breaks, slope
from quenched.evaluation.nodes import Values, evaluate
from quenched.evaluation.operators import is_costly
from quenched.expressions.polynomials import tidy
from quenched.numerics.precise import Number

Span: TypeAlias = tuple[Number, Number]
Box: TypeAlias = Mapping[Symbol, Span]

_LINE: Span = (-mp.inf, mp.inf)
# Functions that are monotone on each side of 0, or of their turn: the range on which they are, and their limits at
# minus and plus infinity.
_MONOTONE: dict[str, tuple[Span, Span]] = {
    **dict.fromkeys(("sinh", "asinh", "erfi", "floor", "ceiling"), (_LINE, _LINE)),
    **dict.fromkeys(("tanh", "erf"), (_LINE, (-1, 1))),
    **dict.fromkeys(("Abs", "cosh"), (_LINE, (mp.inf, mp.inf))),
    **dict.fromkeys(("sech", "NormalPdf"), (_LINE, (0, 0))),
    **dict.fromkeys(("asin", "acos", "atanh"), ((-1, 1), _LINE)),
    **dict.fromkeys(("log", "LambertW"), ((0, mp.inf), _LINE)),
    **dict.fromkeys(("gamma", "loggamma"), ((0, mp.inf), _LINE)),
    "factorial": ((-1, mp.inf), _LINE),
    "acosh": ((1, mp.inf), _LINE),
    "atan": (_LINE, (-mp.pi / 2 - 1e-15, mp.pi / 2 + 1e-15)),
    "exp": (_LINE, (0, mp.inf)),
    "erfc": (_LINE, (2, 0)),
    "Phi": (_LINE, (0, 1)),
    "LogPhi": (_LINE, (-mp.inf, 0)),
    "InverseMills": (_LINE, (mp.inf, 0)),
}
_TURNS = {"gamma": 1.4616321449683623, "loggamma": 1.4616321449683623, "factorial": 0.4616321449683623}
_FARTHEST = 2**40  # in binary digits


def enclose(node: Basic, box: Box) -> Span:
    """Bounds that hold inside the box. They are infinite where nothing is known."""
    if all(box[symbol][0] == box[symbol][1] for symbol in node.free_symbols) and not is_costly(node):
        with suppress(NoValue):
            value = real(evaluate(node, {symbol: box[symbol][0] for symbol in node.free_symbols}))
            return value, value
        return _LINE
    if node.is_Symbol:
        return box[node]
    if isinstance(node, sympy.Piecewise):
        return _hull([end for branch, _ in node.args for end in enclose(branch, box)])
    if not isinstance(node, (sympy.Add, sympy.Mul, sympy.Pow, sympy.Function, sympy.Max, sympy.Min)):
        return _LINE
    if not all(isinstance(argument, Expr) for argument in node.args):
        return _LINE
    parts = [enclose(argument, box) for argument in node.args]
    if node.is_Add or node.is_Mul:
        return reduce(lambda a, b: _outward("add" if node.is_Add else "mul", a, b), parts)
    if isinstance(node, (sympy.Max, sympy.Min)):
        low, high = map(max if node.func is sympy.Max else min, zip(*parts, strict=True))
        return low, high
    return _power(*parts) if node.is_Pow else _function(node, parts[0])


def _outward(operation: str, *spans: Span) -> Span:
    raw = [tuple(mp.mpf(end)._mpf_ for end in span) for span in spans]
    low, high = map(mp.make_mpf, getattr(libmp, f"mpi_{operation}")(*raw, mp.prec))
    return low, high


def _hull(ends: Sequence[Number]) -> Span:
    return _LINE if any(map(mp.isnan, ends)) else (min(ends), max(ends))


def _power(base: Span, exponent: Span) -> Span:
    p = exponent[0]
    if p == exponent[1] and mp.isint(p) and abs(p) < 10**6:
        if p < 0:
            return _outward("div", (1, 1), _power(base, (-p, -p)))
        return _hull([end ** int(p) for end in (*base, *[mp.zero] * (base[0] < 0 < base[1]))])
    if base[0] < 0:
        return _LINE
    return _monotone(sympy.exp, _outward("mul", exponent, _monotone(sympy.log, base)))


def _function(node: Expr, span: Span) -> Span:
    if isinstance(node, (sympy.sign, sympy.Heaviside)):  # the value on an edge of the box is left out
        below = mp.mpf(-1 if node.func is sympy.sign else 0)
        return mp.one if span[0] >= 0 < span[1] else below, below if span[0] < 0 >= span[1] else mp.one
    if isinstance(node, (sympy.sin, sympy.cos)):
        return _outward(type(node).__name__, span) if max(map(abs, span)) < 2**mp.prec else (-mp.one, mp.one)
    return _monotone(node.func, span) if type(node).__name__ in _MONOTONE and len(node.args) == 1 else _LINE


def _monotone(kind: sympy.FunctionClass, span: Span) -> Span:
    (first, last), limits = _MONOTONE[kind.__name__]
    if span[0] < first or span[1] > last:
        return _LINE
    function = {sympy.floor: mp.floor, sympy.ceiling: mp.ceil}.get(kind) or arithmetic.implementation(kind)
    found, turn = [], mp.mpf(_TURNS.get(kind.__name__, 0))
    for x in (*span, *[turn] * (span[0] < turn < span[1])):
        if mp.isinf(x) or (x and mp.mag(x) > 1000 and kind is not sympy.log):
            found.append(mp.mpf(limits[int(x > 0)]))
            x = mp.ldexp(mp.sign(x), 1000)  # the value lies between this one's and the limit
        found.append(mp.inf if turn and x == first else function(x))
    return _hull(found)


@lru_cache(maxsize=2000)
def has_bounds(g: Expr) -> bool:
    """Whether `enclose` has a rule for every function in g."""
    known = {*_MONOTONE, "sign", "Heaviside", "sin", "cos", "Piecewise"}
    return not is_costly(g) and all(type(f).__name__ in known or f.is_number for f in g.atoms(sympy.Function))


def never_positive(g: Expr, box: Box, depth: int) -> bool:
    """Whether g <= 0 on the box. Where its slope has one sign, by the same test to `depth`, one face decides."""
    if enclose(g, box)[1] <= 0:
        return True
    if not depth or any(low < 0 < high for low, high in (enclose(part, box) for part in breaks(g))):
        return False
    for symbol in sorted(g.free_symbols, key=str):
        if box[symbol][0] == box[symbol][1] or not has_bounds(rate := _tidy_slope(g, symbol)):
            continue
        for end, direction in zip(box[symbol], (1, -1), strict=True):
            if (mp.isfinite(end) or g.free_symbols == {symbol}) and never_positive(direction * rate, box, depth - 1):
                if mp.isinf(end):
                    return bool(_at_infinity(g, symbol, -direction) <= 0)
                return never_positive(g, {**box, symbol: (end, end)}, depth)
    return False


@lru_cache(maxsize=2000)
def _tidy_slope(g: Expr, symbol: Symbol) -> Expr:
    """The form of the slope that names the symbol least often, since each mention widens the bounds."""
    rate = slope(g, symbol)
    forms = (rate, tidy(rate), rate.replace(sympy.sinh, lambda x: sympy.tanh(x) * sympy.cosh(x)))
    return min(forms, key=lambda form: form.count(symbol))


@lru_cache(maxsize=200)
def _at_infinity(g: Expr, symbol: Symbol, direction: int) -> Number:
    with suppress(NoValue), mp.workdps(30):
        return real(evaluate(sympy.Limit(g, symbol, direction * sympy.oo), {}))
    return mp.inf


@dataclass(frozen=True)
class Search:
    """A point where the expression is positive, or else whether there is surely none."""

    witness: Values | None = None
    excluded: bool = False


def search(g: Expr, box: Box, limits: Sequence[Expr] = (), whole: Collection[Symbol] = (), budget: int = 300) -> Search:
    """Halve the box until g is positive at a centre, or is bounded by 0 everywhere. Each of `limits` must be >= 0."""
    used = set().union(*(part.free_symbols for part in (g, *limits)))
    moving = sorted((symbol for symbol in used if box[symbol][0] < box[symbol][1]), key=str)
    pending, complete, depth = deque([(box, 0)]), True, max(4 - len(moving), 1) if has_bounds(g) else 0
    for _ in range(budget):
        if not pending:
            break
        part, level = pending.popleft()
        if any(enclose(limit, part)[1] < 0 for limit in limits) or never_positive(g, part, depth):
            continue
        centre = {symbol: middle(*span) for symbol, span in part.items()}
        centre |= {symbol: mp.floor(centre[symbol]) for symbol in whole if symbol in centre}
        with suppress(NoValue):
            if real(evaluate(g, centre)) > 0 and all(real(evaluate(limit, centre)) > 0 for limit in limits):
                return Search(centre)
        wide = [symbol for symbol in moving if _can_halve(*part[symbol])]
        if wide:
            symbol = wide[level % len(wide)]
            pending += ((half, level + 1) for half in _halves(part, symbol, centre[symbol], symbol in whole))
        else:
            complete = False
    return Search(excluded=complete and not pending)


def _can_halve(low: Number, high: Number) -> bool:
    x = middle(low, high)
    return low < x < high and (not x or (abs(mp.mag(x)) < _FARTHEST and high - low > mp.ldexp(abs(x), 50 - mp.prec)))


def _halves(box: Box, symbol: Symbol, cut: Number, whole: bool) -> Iterator[Box]:
    low, high = box[symbol]
    yield {**box, symbol: (low, cut)}
    yield {**box, symbol: (cut + whole, high)}


def middle(low: Number, high: Number) -> Number:
    """A point that halves the range in its orders of magnitude, and squares its way towards 0 or infinity."""
    if low == high:
        return low
    if low < 0:
        return mp.zero if high > 0 else -middle(-high, -low)
    if mp.isinf(high):
        return max(2 * low, low**2, mp.one)
    if not low:
        return min(high / 2, high**2, mp.one)
    return mp.sqrt(low * high) if high > 4 * low else (low + high) / 2
