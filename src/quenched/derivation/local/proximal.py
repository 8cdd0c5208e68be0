"""The proximal map of a convex piecewise-quadratic h, and the Gaussian averages of its envelope.

The minimiser f of h(f) + (f - w)^2 / (2 G) satisfies w = f + G h'(f). On a piece that is linear in f. At a kink h'
sweeps an interval, so a whole range of w maps to the kink. A constraint is a kink at which h' is infinite.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from sympy import Add, Expr, S, oo

from quenched.derivation.local.quadratics import Jet, envelope, vertex
from quenched.derivation.potential import L1, L2, MOMENT_INTEGRANDS, L
from quenched.expressions.polynomials import quadratic, tidy
from quenched.expressions.symbols import G, R, V, f, w
from quenched.replicas.averages import average_piece
from quenched.replicas.pieces import Piece, as_piecewise
from quenched.replicas.signs import NotClosedError, Signs


@dataclass(frozen=True)
class Region:
    """A range of w on which the envelope is one quadratic. `active` is false where h exerts no force."""

    low: Expr
    high: Expr
    proximal: Expr
    potential: Jet
    anchor: Expr
    active: bool = True


@dataclass(frozen=True)
class _Parabola:
    """h = c + b f + a f^2 / 2 between `low` and `high`."""

    low: Expr
    high: Expr
    c: Expr
    b: Expr
    a: Expr

    def height(self, point: Expr) -> Expr:
        return tidy(self.c + self.b * point + self.a * point**2 / 2)

    def gradient(self, point: Expr) -> Expr:
        return tidy(self.b + self.a * point)

    def preimage(self, point: Expr) -> Expr:
        """The w that the proximal map takes to `point`."""
        return point if point.is_infinite else point + G * self.gradient(point)


def find_regions(pieces: list[Piece], signs: Signs) -> list[Region] | None:
    """The regions from left to right, or None if h is not convex."""
    parabolas = [_parabola(piece) for piece in pieces if piece.expression != oo]
    if not parabolas:
        raise NotClosedError
    if not _is_convex(parabolas, signs):
        return None
    regions = []
    reached = -oo
    for parabola in parabolas:
        start, end = parabola.preimage(parabola.low), parabola.preimage(parabola.high)
        if start != -oo and (reached == -oo or tidy(start - reached) != 0):
            regions.append(_pinned(reached, start, parabola.low, parabola))
        regions.append(_free(start, end, parabola, signs))
        reached = end
    if reached != oo:
        regions.append(_pinned(reached, oo, parabolas[-1].high, parabolas[-1]))
    return regions


def _parabola(piece: Piece) -> _Parabola:
    terms = quadratic(piece.expression, f)
    if terms is None:
        raise NotClosedError
    return _Parabola(piece.low, piece.high, *terms)


def _is_convex(parabolas: list[_Parabola], signs: Signs) -> bool:
    """Each piece curves upwards, and neighbours meet without a gap, a jump or a fall in slope."""
    return all(signs.at_least_zero(parabola.a) for parabola in parabolas) and all(
        left.high == right.low
        and signs.sign(left.height(left.high) - right.height(left.high)) == 0
        and signs.at_least_zero(right.gradient(left.high) - left.gradient(left.high))
        for left, right in pairwise(parabolas)
    )


def _pinned(low: Expr, high: Expr, kink: Expr, parabola: _Parabola) -> Region:
    potential = Jet(-parabola.height(kink) - (kink - w) ** 2 / (2 * G), (kink - w) / G, -1 / G)
    return Region(low, high, kink, potential, kink)


def _free(low: Expr, high: Expr, parabola: _Parabola, signs: Signs) -> Region:
    c, b, a = parabola.c, parabola.b, parabola.a
    anchors = [vertex(b, a), parabola.low, parabola.high, R]
    anchor = next(point for point in anchors if point is not None and not point.is_infinite)
    proximal = w - G * b if a == 0 else tidy((w - G * b) / (1 + a * G))
    return Region(low, high, proximal, envelope(c, b, a), anchor, bool(signs.sign(a) or signs.sign(b)))


def proximal_forms(regions: list[Region]) -> dict[str, Expr]:
    """The proximal map, L and its derivatives in w; their averages; and the chance that L' is not 0 (J68)."""

    def in_w(part: Callable[[Region], Expr]) -> Expr:
        return as_piecewise([Piece(region.low, region.high, part(region)) for region in regions], w)

    def average(parts: list[Expr]) -> Expr:
        pairs = zip(regions, parts, strict=True)
        return Add(*(average_piece(Piece(r.low, r.high, part), w, R, V, r.anchor) for r, part in pairs if part != 0))

    jets = [{L: r.potential.value, L1: r.potential.slope, L2: r.potential.curvature} for r in regions]
    return {
        "proximal": in_w(lambda region: region.proximal),
        "L": in_w(lambda region: region.potential.value),
        "L'": in_w(lambda region: region.potential.slope),
        "L''": in_w(lambda region: region.potential.curvature),
        "support": average([S(int(region.active)) for region in regions]),
        **{name: average([part.xreplace(jet) for jet in jets]) for name, part in MOMENT_INTEGRANDS.items()},
    }
