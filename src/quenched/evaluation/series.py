"""Infinite series in mpmath, which left to itself sums 1 + 2 + 4 + ... to -1."""

from contextlib import suppress
from itertools import pairwise

from mpmath import mp

from quenched.evaluation.arithmetic import Ledger
from quenched.evaluation.failures import Divergent, Unresolved
from quenched.numerics.precise import Function, Number

_MOST_TERMS = 1500
_FARTHEST_HUMP = 2**15


def series(term: Function, start: int, ledger: Ledger) -> Number:
    """The sum of term(k) from k = start to infinity."""
    if (past := _past_the_humps(term, start)) > start:
        head = [term(mp.mpf(k)) for k in range(start, past)]
        return ledger.settle(mp.fsum(head) + _falling(term, past, ledger), mp.mag(max(map(abs, head)) or 1))
    return _falling(term, start, ledger)


def _past_the_humps(term: Function, start: int) -> int:
    """Where the terms have stopped rising, which they may do long after they have become negligible."""
    past, lowest = start, mp.inf
    with suppress(Unresolved):
        for step in (2**j for j in range(3, 23)):
            size = max(abs(term(mp.mpf(start + step + i))) for i in range(3))
            past, lowest = (start + 2 * step, size) if size > 4 * lowest else (past, min(lowest, size))
    if past - start > _FARTHEST_HUMP:
        raise Unresolved("the terms of a sum rise again too far out")
    return past


def _falling(term: Function, start: int, ledger: Ledger) -> Number:
    terms: list[Number] = []
    peak, quiet = mp.zero, 0
    for k in range(start, start + _MOST_TERMS):
        terms.append(term(mp.mpf(k)))
        peak = max(peak, abs(terms[-1]))
        quiet = quiet + 1 if abs(terms[-1]) <= peak * mp.eps else 0
        if quiet == 12 and _stays_below(term, k, peak * mp.eps):
            return ledger.settle(mp.fsum(terms), mp.mag(peak)) if peak else mp.zero
        if len(terms) == 40 and not _stays_below(term, start + _MOST_TERMS - 20, peak * mp.eps):
            break
    return ledger.settle(mp.fsum(terms) + accelerated(term, start + len(terms)), mp.mag(peak or 1))


def _stays_below(term: Function, k: int, bound: Number) -> bool:
    return all(abs(term(mp.mpf(k + 2**j + j % 2))) * 2**j <= 1000 * bound for j in range(0, 24, 3))


def _require_decay(term: Function, start: int) -> None:
    """The terms must fall faster than 1/k, or at least fall if they alternate."""
    near, far = ([term(mp.mpf(abs(start) + 2**j + i)) for i in range(4)] for j in (40, 60))
    if not any(far):
        return
    rate = mp.log(max(map(abs, near)) / max(map(abs, far)), 2) / 20
    alternates = all(abs(a + b) < abs(a) / 10**6 for a, b in pairwise(far))
    if rate < 1e-3:
        raise Divergent("a sum or an integral diverges")
    if rate < 1.001 and not alternates:
        raise Unresolved("a sum or an integral converges too slowly, or not at all")


def accelerated(term: Function, start: int) -> Number:
    """The sum of a slowly converging series, by extrapolation."""
    _require_decay(term, start)
    scale = max(abs(term(mp.mpf(start + i))) for i in range(3)) or mp.one
    for method in ("levin", "richardson+shanks", "euler-maclaurin"):
        try:
            with mp.workdps(mp.dps):
                options = {"method": method, "strict": True, "maxterms": 4 * mp.dps, "levin_variant": "u"}
                return scale * mp.nsum(lambda k: term(k + start) / scale, [0, mp.inf], **options)
        except (mp.NoConvergence, ValueError, ZeroDivisionError):
            continue
    raise Unresolved("a series does not converge numerically")
