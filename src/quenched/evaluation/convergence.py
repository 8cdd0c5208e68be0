"""Whether a sum or an integral converges, read from its rate of decay beyond every constant in it.

No numerical method can tell: a divergent part may be too small to move any digit until long after the method stops.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import sympy
from mpmath import mp
from sympy import Expr, Symbol

from quenched.evaluation.arithmetic import Ledger
from quenched.evaluation.failures import Divergent, NoValue, Unresolved
from quenched.evaluation.features import STAIRS
from quenched.evaluation.landmarks import all_landmarks
from quenched.evaluation.nodes import Values, evaluate, evaluator, span
from quenched.evaluation.operators import few_steps, is_costly, unnested
from quenched.numerics.precise import Number

WAVES = (sympy.sin, sympy.cos, sympy.sinc)
_OSCILLATING = (*WAVES, sympy.tan, sympy.besselj, sympy.bessely, *STAIRS)
_PHASES = 12  # points in a period. Their sum cancels a wave of 2, 3, 4, 6 or 12 steps
_STEP = mp.mpf(1.5)  # the ratio of the logarithms of successive distances
_FARTHEST, _FAR = 10**30, 1200  # digits of the distance, for powers and logarithms alone and for anything else


@dataclass(frozen=True)
class _Tail:
    """`body` as `variable` goes to infinity in `direction`, or with an `end` as it nears that from `direction`."""

    body: Expr
    variable: Symbol
    values: Values
    direction: int
    summed: bool = False
    end: Callable[[], Number] | None = None

    def at(self, x: Number, ledger: Ledger) -> Number:
        return evaluator(self.body)({**self.values, self.variable: x}, ledger)

    def terms(self, distance: Number, ledger: Ledger) -> list[Number]:
        """Those of an equivalent series, over one period if it has one."""
        if self.end is not None:
            return [self.at(self.end() + self.direction / distance, ledger) / distance**2]
        rate = frequency(self.body, self.variable, self.values)
        if not (_oscillates(self.body, self.variable) and (self.summed or rate)):
            return [self.at(self.direction * mp.nint(distance), ledger)]
        stride = 1 if self.summed else 2 * mp.pi / rate / _PHASES
        start = mp.nint(distance / stride / _PHASES) * _PHASES
        return [self.at(self.direction * stride * (start + k), ledger) for k in range(_PHASES)]


@lru_cache(maxsize=2000)
def _oscillates(body: Expr, variable: Symbol) -> bool:
    turning = [p for p in body.atoms(sympy.Pow, sympy.exp) if p.exp.has(variable)]
    if any(p.has(sympy.I) or (p.is_Pow and not p.base.is_positive) for p in turning):
        return True
    return any(wave.has(variable) for wave in body.atoms(*_OSCILLATING))


def frequency(body: Expr, variable: Symbol, values: Values) -> Number:
    """The lowest frequency of the waves in `body`, or 0."""
    rates = [wave.args[0].diff(variable) for wave in body.atoms(*WAVES)]
    steady = [rate for rate in rates if rate != 0 and rate.free_symbols <= values.keys() - {variable}]
    return min((abs(evaluate(rate, values)) for rate in steady), default=mp.zero)


def require_sum(body: Expr, variable: Symbol, values: Values, direction: int) -> None:
    """Raise unless the sum converges towards infinity in `direction`."""
    if not is_costly(body := _typical(body)):
        _require(_Tail(body, variable, values, direction, summed=True))


def require_integral(body: Expr, variable: Symbol, values: Values, edges: list[Number]) -> None:
    """Raise unless the integral converges at each of `edges`, which are its ends and its landmarks."""
    body = _typical(body)
    if is_costly(body):
        return
    for a, b in pairwise(edges):
        for x, inward in ((a, 1), (b, -1)):
            if mp.isinf(x):
                _require(_Tail(body, variable, values, -inward))
            elif _is_singular(body, {**values, variable: x}):
                _require(_Tail(body, variable, values, inward, end=_again(body, variable, values, x)))


@lru_cache(maxsize=500)
def _typical(body: Expr) -> Expr:
    """`body` with each inner integral or long sum as one of its terms, unless waves may cancel in that."""

    def stand_in(node: Expr) -> Expr:
        term, variable, low, high = unnested(node)
        term = _typical(term)
        if steps := few_steps(node):
            return sympy.Add(*(term.subs(variable, k) for k in steps))
        if isinstance(node, sympy.Sum):
            return node if low.is_infinite or _oscillates(term, variable) else term.subs(variable, low)
        spiked = term.has(sympy.DiracDelta, sympy.Derivative)
        if spiked or low.free_symbols or high.free_symbols or _oscillates(term, variable):
            return node
        return term.subs(variable, somewhere(low, high))

    return body.replace(lambda node: isinstance(node, (sympy.Integral, sympy.Sum)), stand_in)


def somewhere(low: Expr, high: Expr) -> Expr:
    """A point of a range that is special in no way."""
    if low.is_infinite:
        return (0 if high.is_infinite else high) + sympy.sign(low) * sympy.Rational(5, 7)
    return low + sympy.sign(high) * sympy.Rational(5, 7) if high.is_infinite else (3 * low + 4 * high) / 7


def _is_singular(body: Expr, values: Values) -> bool:
    ledger = Ledger()
    with suppress(NoValue):
        return not mp.isfinite(evaluator(body)(values, ledger)) or (ledger.on_kink and body.has(sympy.Piecewise))
    return True


def _again(body: Expr, variable: Symbol, values: Values, x: Number) -> Callable[[], Number]:
    """A landmark at whatever precision is then current."""
    reach = mp.ldexp(abs(x), 42 - mp.prec)
    found: dict[int, Number] = {}

    def end() -> Number:
        if x and mp.prec not in found:
            near = all_landmarks(body, variable, values, x - reach, x + reach)
            singular = [other for other in near if _is_singular(body, {**values, variable: other})]
            found[mp.prec] = min(singular or near, key=lambda other: abs(other - x), default=x)
        return found.get(mp.prec, x)

    return end


def _require(tail: _Tail) -> None:
    for part in _parts(tail):
        converges = next((outcome for outcome in _outcomes(part) if outcome is not None), True)
        if converges:
            continue
        if part.body.has(*_OSCILLATING):
            raise Unresolved("a sum or an integral oscillates, and may diverge")
        raise Divergent("a sum or an integral diverges")


def _parts(tail: _Tail) -> list[_Tail]:
    """Terms of one sign cannot cancel, so each must converge. One that is out of range then hides no other."""
    parts = [replace(tail, body=term) for term in sympy.Add.make_args(tail.body)]
    if len(parts) == 1 or _oscillates(tail.body, tail.variable):
        return [tail]
    signs = set()
    for part in parts:
        with suppress(NoValue):
            signs.add(mp.sign(part.terms(mp.mpf(10) ** (mp.dps // 2), Ledger())[0]))
    return parts if len(signs - {0}) < 2 else [tail]


def _outcomes(tail: _Tail) -> Iterator[bool | None]:
    """Whether it converges, by the farthest evidence first. None is no evidence."""
    moving = (part for part in sympy.preorder_traversal(tail.body) if part.args and part.has(tail.variable))
    plain = all(isinstance(part, (sympy.Add, sympy.Mul, sympy.Pow, sympy.log, sympy.Abs)) for part in moving)
    if plain and not _oscillates(tail.body, tail.variable) and not (tail.end and tail.end()):
        with mp.workdps(mp.dps + 40):
            yield _read(tail, _FARTHEST, exact=True)
    far = min(mp.dps // 2 + 2 * span(tail.body, tail.values), _FAR)
    digits = int(far * _STEP**2)
    with mp.workdps(mp.dps + digits):
        quick = _read(tail, far, exact=True)
    if quick:
        yield quick
    with mp.workdps(mp.dps + 5 * digits):
        yield _read(tail, far, exact=False)


def _read(tail: _Tail, digits: int, exact: bool) -> bool | None:
    """A total cancellation spoils the evidence if `exact`, and otherwise only where the terms depend on it."""
    distances, ledger = [mp.mpf(10) ** (digits * _STEP**k) for k in range(3)], Ledger()
    try:
        periods = [tail.terms(distance, ledger) for distance in distances]
        if ledger.cancelled and exact:
            return None
        sizes = [max(map(abs, period)) for period in periods]
        means = [abs(ledger.settle(mp.fsum(p), mp.mag(size or 1))) for p, size in zip(periods, sizes, strict=True)]
        if _falls(sizes, 0.3) and _falls([mean * x for mean, x in zip(means, distances, strict=True)], 1.5):
            return True
        noisy = max(map(abs, tail.terms(distances[-1], Ledger(dither=True))))
    except NoValue:
        return None
    return False if mp.almosteq(noisy, sizes[-1], 1e-3, 0) else None


def _falls(sizes: list[Number], power: float) -> bool:
    """Whether sizes at three distances fall as a power of the distance, or faster than its logarithm to `power`."""
    if not sizes[-1]:
        return True
    if not all(size and mp.isfinite(size) for size in sizes):
        return False
    first, second = (mp.log(a / b) for a, b in pairwise(sizes))
    return bool(
        second > power * mp.log(_STEP) or (second > mp.sqrt(mp.eps) and abs(second - _STEP * first) < second / 10**6)
    )
