"""Choosing the seeded points at which a claim is tested: across the domain, on its edges and at its kinks."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise, product
from typing import TypeAlias

import sympy
from mpmath import mp
from sympy import Expr, Symbol

from quenched.numerics.precise import Number
from quenched.verification.arithmetic import digits
from quenched.verification.domain import Axis, Domain
from quenched.verification.evaluation import evaluate
from quenched.verification.landmarks import KINKED, features, landmarks, turning_point
from quenched.verification.operators import is_costly
from quenched.verification.verdict import NoValue

# An exact number, or a function that finds a landmark again at the current precision.
Coordinate: TypeAlias = Expr | Callable[[], Number]
Place = Mapping[Symbol, Coordinate]
INTERIOR, KINK, EDGE = "interior", "kink", "edge"
_MOST_COMBINATIONS = 4096
_MOST_BOXES = 700


@dataclass(frozen=True, eq=False)
class Point:
    """A point of the domain. A side may fail to have a value at an `EDGE`, and both may at a `KINK`."""

    kind: str
    place: Place


def position(place: Place) -> dict[Symbol, Number]:
    """The coordinates at the current precision."""
    return {symbol: _value(coordinate) for symbol, coordinate in place.items()}


def nudged(point: Point, domain: Domain, direction: int) -> Point:
    """A point about 1e-20 away. Each continuous coordinate moves by its own amount, to leave a line like a = b."""
    place = dict(point.place)
    for index, (symbol, x) in enumerate(position(point.place).items()):
        if symbol.name not in domain.whole:
            step = direction * sympy.sqrt(sympy.prime(index + 1)) / 10**20
            place[symbol] = _rounded(x, mp.mpf(10) ** -30) + step
    return Point(point.kind, place)


def _value(coordinate: Coordinate) -> Number:
    return evaluate(coordinate, {}) if isinstance(coordinate, Expr) else coordinate()


def _fraction(x: Number) -> Fraction:
    mantissa, exponent = abs(x).man_exp
    return int(mp.sign(x)) * Fraction(int(mantissa)) * Fraction(2) ** int(exponent)


def _rounded(x: Number, resolution: Number) -> Expr:
    """A short decimal well within `resolution` of x."""
    unit = Fraction(10) ** (int(mp.floor(mp.log10(resolution))) - 3)
    return sympy.Rational(round(_fraction(x) / unit) * unit)


def constant_digits(expressions: Iterable[sympy.Basic]) -> int:
    """The most digits that a constant in the expressions spans: 1e-30 spans 30, and exp(-200) spans 87."""
    bits = [0]
    for node in {node for expression in expressions for node in expression.atoms(sympy.Rational, sympy.exp, sympy.Pow)}:
        if node.is_Rational:
            bits.append(max(abs(node.p), node.q).bit_length())
        elif not node.free_symbols and not is_costly(node):
            with suppress(NoValue):
                bits.append(abs(mp.mag(evaluate(node, {}) or 1)))
    return int(min(digits(max(bits)), 2000))


class Sampler:
    """The points for one claim. A costly claim gets fewer, and none at extreme magnitudes."""

    def __init__(self, domain: Domain, expressions: list[Expr], costly: bool, seed: int, extra: list[Expr]) -> None:
        """The landmarks are those of `expressions`, and the zeros and turning points of `extra`."""
        self.domain, self.axes, self.costly, self.rng = domain, domain.axes, costly, random.Random(seed)
        self.expressions, self.extra = expressions, extra
        ends = [end for axis in self.axes.values() for end in (axis.low, axis.high)]
        self.digits = 60 + 2 * min(constant_digits([*expressions, *domain.constraints, *ends]), 1000)
        self.continuous = [symbol for symbol, axis in self.axes.items() if not axis.choices]

    def __iter__(self) -> Iterator[Point]:
        """Each point is made only when it is needed, and the caller's precision holds in between."""
        source = self._generate()
        while True:
            with mp.workdps(self.digits):
                point = next(source, None)
            if point is None:
                return
            yield point

    def _generate(self) -> Iterator[Point]:
        seen: set[tuple[Number, ...]] = set()
        for kind, place in self._candidates():
            values = position(place)
            if tuple(values.values()) not in seen and self._inside(values):
                seen.add(tuple(values.values()))
                yield Point(EDGE if kind == KINK and self._on_edge(values) else kind, place)

    def _candidates(self) -> Iterator[tuple[str, Place]]:
        bases = []
        for place in self._interior():
            bases.append(place)
            yield INTERIOR, place
        if not bases or not self.continuous:
            return
        for place in self._kinks(bases):
            yield KINK, place
        for place in self._edges(bases):
            yield EDGE, place

    def _inside(self, values: Mapping[Symbol, Number]) -> bool:
        for symbol in self.continuous:
            axis, x = self.axes[symbol], values[symbol]
            low, high = _value(axis.low), _value(axis.high)
            if not low <= x <= high or (x == low and axis.open_low) or (x == high and axis.open_high):
                return False
        return self.domain.allows(values)

    def _on_edge(self, values: Mapping[Symbol, Number]) -> bool:
        bounds = [c.lhs - c.rhs for c in self.domain.constraints if isinstance(c, (sympy.Le, sympy.Ge))]
        return any(not evaluate(g, self.domain.complete(values)) for g in bounds)

    def _interior(self) -> Iterator[Place]:
        """Random points, which between them take every combination of the discrete values where that is affordable."""
        lists = {symbol: axis.choices for symbol, axis in self.axes.items() if axis.choices}
        if math.prod(map(len, lists.values())) <= (256 if self.costly else _MOST_COMBINATIONS):
            combinations = list(product(*lists.values()))
            self.rng.shuffle(combinations)
        else:
            longest = max(256, *map(len, lists.values()))
            columns = [self.rng.sample(list(c) * (longest // len(c) + 1), longest) for c in lists.values()]
            combinations = list(zip(*columns, strict=True))
            combinations += [(choice, *combinations[0][1:]) for choice in next(iter(lists.values()))]
        wanted = (6 if self.costly else 24) if self.continuous else 1
        for index in range(max(wanted, len(combinations))):
            fixed = dict(zip(lists, combinations[index % len(combinations)], strict=True))
            if (place := self._feasible(fixed, index)) is not None:
                yield place

    def _feasible(self, fixed: Place, index: int) -> Place | None:
        for attempt in range(60 if self.continuous else 1):
            place = {s: fixed[s] if s in fixed else self._draw(a, index + attempt) for s, a in self.axes.items()}
            if self._inside(position(place)):
                return place
            if attempt >= 30 and attempt % 3 == 0:  # a thin region: look between the constraints' own landmarks
                marks = [g for constraint in self.domain.constraints for g in self._usable(features(constraint))]
                for symbol in self.continuous:
                    for other in self._along(place, symbol, marks):
                        if self._inside(position(other)):
                            return other
        return None

    def _draw(self, axis: Axis, index: int) -> Expr:
        low, high, u = _value(axis.low), _value(axis.high), mp.mpf(self.rng.uniform(0.01, 0.99))
        reach = 0.6 if self.costly or index < 8 else 2
        step = mp.mpf(10) ** (reach * (2 * u - 1)) * (5 if axis.whole else 1)
        if mp.isfinite(low) and mp.isfinite(high):
            wide = low > 0 and high > 100 * low and index % 2
            x = low * (high / low) ** u if wide else low + (high - low) * u
        elif mp.isfinite(low) or mp.isfinite(high):
            x = low + step if mp.isfinite(low) else high - step
        else:
            x = step * self.rng.choice((-1, 1))
        # Eight digits, so that a random point is never a special one by accident.
        return sympy.Integer(int(mp.nint(x))) if axis.whole else _rounded(x, min(x - low, high - x, abs(x)) / 10**4)

    def _edges(self, bases: list[Place]) -> Iterator[Place]:
        ends: dict[Symbol, list[Expr]] = {}
        for symbol in self.continuous:
            axis = self.axes[symbol]
            ends[symbol] = [end for end in (axis.low, axis.high) if end.is_finite]
            nearby = [] if self.costly or axis.whole else self._extremes(axis)
            if axis.whole:
                start = axis.low if axis.low.is_finite else axis.high - 12 if axis.high.is_finite else sympy.S(-6)
                nearby = [start + k for k in range(13)]
            for x in (*ends[symbol], *nearby):
                for base in self.rng.sample(bases, min(len(bases), 1 if self.costly else 2)):
                    yield {**base, symbol: x}
        bounded = [symbol for symbol in ends if ends[symbol]]
        for corner in islice(product(*(ends[symbol] for symbol in bounded)), 0 if self.costly else 16):
            yield {**self.rng.choice(bases), **dict(zip(bounded, corner, strict=True))}

    def _extremes(self, axis: Axis) -> list[Expr]:
        step = sympy.Min(axis.high - axis.low, 1) / 10**9
        return [
            *([axis.low + step] if axis.low.is_finite else [sympy.Min(axis.high, 0) - 10**k for k in (3, 7)]),
            *([axis.high - step] if axis.high.is_finite else [sympy.Max(axis.low, 0) + 10**k for k in (3, 7)]),
        ]

    def _usable(self, found: Iterable[Expr]) -> list[Expr]:
        return list(dict.fromkeys(g.xreplace(self.domain.solved) for g in found))

    def _kinks(self, bases: list[Place]) -> Iterator[Place]:
        found = [g for node in (*self.expressions, *self.domain.constraints) for g in features(node)]
        marks = self._usable([*found, *self.extra])
        discrete = len(self.continuous) < len(self.axes)
        starts = bases[: (2 if discrete else 1) if self.costly else 8 if discrete else 3]
        for base in starts if len(self.axes) > 1 else bases[:1]:
            for symbol in self.continuous:
                yield from self._along(base, symbol, marks)
        if len(self.continuous) > 1 and not self.costly:
            yield from self._walks(bases, marks)
            yield from self._boxes(bases[0])

    def _walks(self, bases: list[Place], marks: list[Expr]) -> Iterator[Place]:
        """A peak that is narrow in several directions is reached by Newton's method, or one coordinate at a time."""
        for group in [[g] for g in marks if len(g.free_symbols) > 1] + [marks] * 3:
            place = self.rng.choice(bases)
            movable = [symbol for symbol in self.continuous if not self.axes[symbol].whole]
            if len(group) == 1 and (peak := turning_point(group[0], movable, position(place))):
                yield {**place, **{symbol: self._nearest_fraction(x) for symbol, x in peak.items()}}
            for symbol in self.continuous:
                options = [p for p in self._along(place, symbol, group, True) if self._inside(position(p))]
                if options:
                    yield from options[:8]
                    place = self.rng.choice(options)

    def _boxes(self, base: Place) -> Iterator[Place]:
        """Kinks in several symbols cut the domain into boxes. These are their corners, faces and insides."""
        kinks = [node for expression in self.expressions for node in expression.atoms(*KINKED)]
        marks = self._usable(g for node in sorted(kinks, key=sympy.default_sort_key) for g in features(node))
        columns = {symbol: [p[symbol] for p in self._along(base, symbol, marks)] for symbol in self.continuous}
        columns = {symbol: column for symbol, column in columns.items() if column}
        if math.prod(map(len, columns.values())) <= _MOST_BOXES:
            rows: Iterable[Iterable[Coordinate]] = product(*columns.values())
        else:
            rows = ([self.rng.choice(column) for column in columns.values()] for _ in range(_MOST_BOXES))
        for row in rows:
            yield {**base, **dict(zip(columns, row, strict=True))}

    def _along(self, base: Place, symbol: Symbol, marks: list[Expr], bare: bool = False) -> Iterator[Place]:
        """Moving one coordinate: each landmark, and unless `bare` a point in every gap that they leave."""
        axis, values = self.axes[symbol], position(base)
        low, high = _value(axis.low), _value(axis.high)
        found = {x: g for g in marks if g.has(symbol) for x in landmarks(g, symbol, values, low, high)}
        for x, g in found.items():
            if axis.whole:
                yield from ({**base, symbol: sympy.Integer(int(mp.nint(x)) + k)} for k in (0, -1, 1))
            else:
                yield {**base, symbol: self._landmark(x, g, symbol, base)}
        if bare or axis.whole or not found:
            return
        reach = 1 + max(map(abs, found))
        cuts = [max(low, -2 * reach) if mp.isinf(low) else low, *sorted(found), 2 * reach if mp.isinf(high) else high]
        for a, b in pairwise(cuts):
            if b - a > mp.ldexp(abs(a) + abs(b), 60 - mp.prec):
                yield {**base, symbol: _rounded(a + (b - a) * self.rng.uniform(0.3, 0.7), (b - a) / 1000)}

    def _nearest_fraction(self, x: Number) -> Expr:
        return sympy.Rational(_fraction(x).limit_denominator(10 ** (self.digits // 3)))

    def _landmark(self, x: Number, g: Expr, symbol: Symbol, base: Place) -> Coordinate:
        """The landmark as a fraction if it is one, else as a recipe: it must be hit exactly at every precision."""
        if abs(mp.mag(x) if x else 0) < 10_000:
            guess = self._nearest_fraction(x)
            if abs(_value(guess) - x) <= mp.ldexp(abs(x), 40 - mp.prec):
                return guess
        reach = (abs(x) or 1) * mp.mpf(10) ** (-self.digits // 2)
        cache = {mp.prec: x}

        def again() -> Number:
            if mp.prec not in cache:
                near = landmarks(g, symbol, position(base), x - reach, x + reach) if mp.dps > self.digits else []
                cache[mp.prec] = +min(near, key=lambda other: abs(other - x), default=x)
            return cache[mp.prec]

        return again
