"""Quadrature in mpmath, which left to itself measures its error on an absolute scale and never refuses."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, pairwise

from mpmath import mp

from quenched.evaluation.arithmetic import Ledger
from quenched.evaluation.failures import NoValue, Undefined, Unresolved
from quenched.evaluation.series import accelerated
from quenched.numerics.precise import Function, Number, subdivide

_MOST_HALVINGS = 7


def integrate(function: Function, edges: list[Number], frequency: Number, width: Function, ledger: Ledger) -> Number:
    """The integral over consecutive `edges`. `frequency` is that of an oscillating tail, or 0.

    `width` gives the least distance over which the integrand may change beside an edge.
    """
    if len(edges) == 2 and mp.isinf(edges[0]) and mp.isinf(edges[1]):
        edges = [edges[0], mp.zero, edges[1]]
    parts, pieces = [], []
    for a, b in pairwise(edges):
        if mp.isfinite(a) and mp.isfinite(b):
            pieces.append((a, b))
            continue
        start, direction = (a, 1) if mp.isfinite(a) else (b, -1)
        end = _end_of_tail(function, start, direction)
        if end is None and frequency:
            parts.append(_oscillating(function, start, direction, frequency))
            continue
        middle = start + direction * max(1, abs(start))
        cuts = [start, middle, direction * mp.inf] if end is None else [start, end]
        pieces += pairwise(sorted(cuts))
    pieces = [piece for a, b in pieces for piece in _by_scale(function, a, b, width, edges)]
    for a, b in list(pieces):
        if not (a and b) and (part := _from_singular_zero(function, a + b, ledger)) is not None:
            parts.append(part)
            pieces.remove((a, b))
    scale = max([_size(function, a, b) for a, b in pieces] + [abs(part) for part in parts]) or mp.one
    parts += _adaptive(function, pieces, scale, ledger)
    mass = max(mp.fsum(parts, absolute=True), scale / 1000) if any(parts) else 0
    return ledger.settle(mp.fsum(parts), mp.mag(mass)) if mass else mp.zero


def _by_scale(
    function: Function, a: Number, b: Number, width: Function, edges: list[Number]
) -> Iterable[tuple[Number, Number]]:
    """A piece, cut at each scale between a narrow feature at an end and the distance at which that has died out."""
    cuts = {a, b}
    for end, inward in ((a, 1), (b, -1)):
        step = inward * 8 * width(end) if end in edges and mp.isfinite(b - a) else 0
        while step and abs(step) < (b - a) / 256:
            cuts.add(end + step)
            if _is_cubic(function, end, step):
                break
            step *= 64
    return pairwise(sorted(cuts))


def _is_cubic(function: Function, end: Number, step: Number) -> bool:
    with suppress(NoValue):
        terms = [weight * function(end + k * step) for k, weight in enumerate((1, -4, 6, -4, 1), 1)]
        return bool(abs(mp.fsum(terms)) <= 1000 * mp.eps * mp.fsum([*terms, function(end + step / 8)], absolute=True))
    return False


def over_the_line(function: Function, marks: list[Number], ledger: Ledger) -> Number | None:
    """The integral over all real numbers by the trapezoid rule, or None where that does not reach every digit.

    On a Gaussian average of an entire function it takes a tenth of the nodes of tanh-sinh. The nodes must also
    interpolate the integrand at, between and beside its landmarks. That shows a narrow peak between two nodes, and a
    fast wave that every grid has met in step.
    """
    marks = marks or [mp.zero]
    low, high = _end_of_tail(function, marks[0], -1), _end_of_tail(function, marks[-1], 1)
    if low is None or high is None:
        return None
    step, most = (high - low) / 32, 20 * mp.dps
    values = [function(low + k * step) for k in range(33)]
    peak = max(map(abs, values))
    if not peak or not mp.isfinite(peak):
        return None
    alive = [k for k, x in enumerate(values) if abs(x) > peak * mp.eps or marks[0] <= low + k * step <= marks[-1]]
    first = max(alive[0] - 1, 0)
    low, values = low + first * step, values[first : alive[-1] + 2]
    while True:
        between = [function(low + (k + 0.5) * step) for k in range(len(values) - 1)]
        change = abs(mp.fsum(values) - mp.fsum(between))
        values, step = [*chain(*zip(values, between, strict=False)), values[-1]], step / 2
        mass = mp.fsum(values, absolute=True)
        if change < 1000 * mp.eps * mass:
            break
        # Halving the step doubles the digits, so it is soon clear that the budget will not do.
        if not mp.isfinite(mass) or (len(values) > most / 8 and mp.log10(mass / change) * most < mp.dps * len(values)):
            return None
    probes = [*marks, *((a + b) / 2 for a, b in pairwise(marks)), low + step * values.index(max(values, key=abs))]
    for x in (*probes, *(probe + step / mp.e for probe in probes)):
        place = (x - low) / step
        interpolated = _interpolate(values, place)
        if not abs(function(x) - interpolated) < 10**4 * mp.eps * mass:
            return None
    return ledger.settle(step * mp.fsum(values), mp.mag(step * mass))


def _interpolate(values: list[Number], place: Number) -> Number:
    """The sum of values[k] sinc(place - k), with the one sine that the terms share taken out."""
    if mp.isint(place):
        return values[int(place)] if 0 <= place < len(values) else mp.zero
    return mp.sinpi(place) / mp.pi * mp.fsum((-1) ** k * value / (place - k) for k, value in enumerate(values))


def _from_singular_zero(function: Function, end: Number, ledger: Ledger) -> Number | None:
    """The integral between 0 and `end` if the integrand blows up like x^-a at 0, where x = end exp(-u) tames it."""

    def stretched(u: Number) -> Number:
        x = end * mp.exp(-u)
        return function(x) * abs(x)

    with suppress(NoValue):
        singular = abs(function(end / 10**40)) > 10 * abs(function(end / 10**20)) > abs(function(end / 3))
        if singular and (last := _end_of_tail(stretched, mp.zero, 1)) is not None:
            pieces = list(pairwise([mp.zero, last / 64, last / 8, last]))
            return mp.fsum(_adaptive(stretched, pieces, max(_size(stretched, *ends) for ends in pieces), ledger))
    return None


def _end_of_tail(function: Function, start: Number, direction: int) -> Number | None:
    """Where a fast-decaying tail has become negligible, or None for a slow one."""
    peak, end, quiet = mp.zero, None, 0
    for k in range(-60, 70):
        if k < -4 and k % 4:
            continue
        step = mp.ldexp(mp.mpf("1.0123"), k)
        try:
            size = abs(function(start + direction * step)) * step
        except NoValue:
            if quiet:
                return end
            continue
        peak = max(peak, size)
        if size > peak * mp.eps or (not peak and k < 8):
            end, quiet = None, 0
        else:
            end, quiet = (start + direction * step if end is None else end), quiet + 1
        if quiet > 6 and k > 8:
            return end
    return None


def _size(function: Function, a: Number, b: Number) -> Number:
    """A rough magnitude of the integral of |function|, from points that crowd towards both ends."""
    if mp.isinf(a) or mp.isinf(b):
        return mp.zero
    sizes = [mp.zero]
    for share in (0.487, 0.21, 0.03, 1e-3, 1e-5, 1e-7, 1e-10, 1e-14):
        for x in (a + (b - a) * share, b - (b - a) * share):
            sizes.append(abs(_near_ends(function, a, b)(x)) * (b - a) * share)
    return max(sizes)


def _near_ends(function: Function, a: Number, b: Number) -> Function:
    """The integrand, with 0 at nodes that rounding has merged with a singular end."""
    reach = mp.ldexp(1, -mp.prec // 2)

    def value(x: Number) -> Number:
        try:
            result = function(x)
            if mp.isfinite(result):
                return result
            raise Undefined("an integrand is infinite")
        except Undefined:
            if any(mp.isfinite(end) and abs(x - end) <= reach * max(abs(end), 1) for end in (a, b)):
                return mp.zero
            raise

    return value


def _adaptive(function: Function, pieces: list[tuple[Number, Number]], scale: Number, ledger: Ledger) -> list[Number]:
    """Tanh-sinh quadrature of each piece, which is halved while its error is large."""
    degree = 5 + mp.dps.bit_length() // 2 + (mp.dps > 100)

    def rule(a: Number, b: Number, halvings: int) -> Number | None:
        integrand = _near_ends(function, a, b)
        value, error = mp.quad(lambda x: integrand(x) / scale, [a, b], error=True, maxdegree=degree)
        # A singular end costs half the digits whatever is done, and the caller then asks for more.
        if error < mp.mpf(10) ** (-0.42 * mp.dps):
            ledger.error = max(ledger.error, error)
            return value * scale
        if halvings == _MOST_HALVINGS or not mp.isfinite(b - a):
            raise Unresolved("an integral does not converge numerically, and may diverge")
        return None

    return list(subdivide(rule, pieces))


def _oscillating(function: Function, start: Number, direction: int, frequency: Number) -> Number:
    """A slowly decaying wave, as the series of its half periods."""
    step, digits = direction * mp.pi / frequency, mp.dps

    def half_period(k: Number) -> Number:
        with mp.workdps(2 * digits if k < 10**6 else digits):
            ends = sorted([start + k * step, start + (k + 1) * step])
            return mp.quad(_near_ends(function, *ends), ends, method="tanh-sinh" if k < 2 else "gauss-legendre")

    return accelerated(half_period, 0)
