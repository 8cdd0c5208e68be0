"""The local terms from their definition, in mpmath. This is the yardstick for the compiled terms.

It uses h as written and the positions of its kinks: no rewriting, no symbolic derivative, no closed form and none of
the compiled quadrature. Floating point only decides where the nodes go.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any

import mpmath
import numpy as np
from mpmath import mpf
from mpmath.calculus.quadrature import GaussLegendre
from sympy import Add

from quenched.codegen.compiler import Compiled, vectorise
from quenched.derivation.likelihood import Likelihood
from quenched.errors import InputError
from quenched.expressions.symbols import f, y
from quenched.support.arrays import Array

_DIGITS = 40
_TARGET = 1e-13
_REACH = 9  # in z
_NEGLIGIBLE = 42.0  # in the logarithm of a weight
_MAX_DEPTH = 45


def reference_terms(
    likelihood: Likelihood, estimator: str, values: Mapping[str, float], R: float, V: float, G: float
) -> tuple[float, float, float, float]:
    """free_energy, delta_Q_hat, Q_hat and R_hat for m = 1. `values` holds y, the row variables and the parameters."""
    with mpmath.workdps(_DIGITS):
        energy = _Energy(likelihood, values)
        average = _bayes_moments if estimator == "bayes" else _map_moments
        value, slope, curvature, slope_squared = average(energy, mpf(R), mpmath.sqrt(V), mpf(G))
        return -float(value), float(curvature), -float(slope_squared), float(-slope - R * curvature)


@lru_cache(maxsize=16)
def _compiled(likelihood: Likelihood) -> tuple[list[Compiled], ...]:
    """h, its kinks, its switches, and the sums inside it."""
    symbols = [f, y, *likelihood.variables.values(), *likelihood.parameters.values()]
    sums = [node for node in likelihood.energy.atoms(Add) if node.has(f) and node != likelihood.energy]
    groups = [likelihood.energy], likelihood.kinks, likelihood.switches, sums
    return tuple([vectorise(x, symbols, backend="mpmath") for x in group] for group in groups)


class _Energy:
    """h at one label, and infinite where it is not real."""

    def __init__(self, likelihood: Likelihood, values: Mapping[str, float]) -> None:
        self.arguments = [mpf(values[name]) for name in ("y", *likelihood.variables, *likelihood.parameters)]
        (self.function,), kinks, self.switches, self.sums = _compiled(likelihood)
        self.kinks = [kink for kink in (self.real(function, 0) for function in kinks) if kink != mpmath.inf]

    def real(self, function: Compiled, point: Any) -> Any:
        try:
            value = function(point, *self.arguments)
        except (ArithmeticError, ValueError, TypeError):
            return mpmath.inf
        return mpmath.re(value) if mpmath.im(value) == 0 and mpmath.isfinite(value) else mpmath.inf

    def __call__(self, point: Any) -> Any:
        return self.real(self.function, point)

    def grid(self, centre: Any, half: Any, step: Any) -> list[Any]:
        """Points about `step` apart, closer near y, 0 and the zeros of the sums in h, that include the kinks."""
        points = mpmath.linspace(centre - half, centre + half, min(int(2 * half / step), 2000) + 2)
        anchors = {self.arguments[0], mpf(0), *self._zeros(points[::4])}
        points += [anchor + side * step / 8**k for anchor in anchors for side in (-1, 0, 1) for k in (1, 2, 3)]
        points = sorted(set(points))
        tests: list[Callable[[Any], bool]] = [partial(self._is_positive, switch) for switch in self.switches]
        for test in [*tests, lambda x: self(x) == mpmath.inf]:
            for left, right in _changes(test, points):
                if test in tests or not any(left <= k <= right for k in self.kinks):
                    self.kinks.append(_bisect(test, left, right))
        return sorted({point for point in points + self.kinks if abs(point - centre) <= half * 1.001})

    def _zeros(self, points: list[Any]) -> Iterator[Any]:
        """Where a sum in h changes sign, unless that is at a point which the grid has anyway."""
        for function in self.sums:
            for left, right in _changes(test := partial(self._is_positive, function), points):
                zero = _bisect(test, left, right)
                if all(abs(zero - known) > 1e-9 for known in (self.arguments[0], 0, *self.kinks)):
                    yield zero

    def _is_positive(self, function: Compiled, point: Any) -> bool:
        return bool(self.real(function, point) > 0)


def _changes(test: Callable[[Any], bool], points: list[Any]) -> list[tuple[Any, Any]]:
    """The neighbouring points between which the test changes."""
    pairs = pairwise(zip(points, map(test, points), strict=True))
    return [(left, right) for (left, at_left), (right, at_right) in pairs if at_left != at_right]


def _bisect(test: Callable[[Any], bool], left: Any, right: Any, steps: int = 110) -> Any:
    at_left = test(left)
    for _ in range(steps):
        middle = (left + right) / 2
        left, right = (middle, right) if test(middle) == at_left else (left, middle)
    return left


@cache
def _legendre() -> list[tuple[Any, Any]]:
    return GaussLegendre(mpmath.mp).calc_nodes(3, 4 * _DIGITS)  # 12 nodes


def _nodes(left: Any, right: Any) -> list[tuple[Any, Any]]:
    half = (right - left) / 2
    return [(left + half * (1 + x), half * weight) for x, weight in _legendre()]


def _refined(
    function: Callable[[Any], list[Any]], left: Any, right: Any, allowed: list[Any], depth: int = 0
) -> Iterator[tuple[Any, Any]]:
    """Nodes and weights on which each of the function's values integrates to within its `allowed` error."""

    def integrals(nodes: list[tuple[Any, Any]]) -> list[Any]:
        weights = [weight for _, weight in nodes]
        return [mpmath.fdot(weights, column) for column in zip(*(function(x) for x, _ in nodes), strict=True)]

    middle, whole = (left + right) / 2, _nodes(left, right)
    pairs = zip(integrals(whole), integrals(_nodes(left, middle) + _nodes(middle, right)), allowed, strict=True)
    if depth == _MAX_DEPTH or all(abs(coarse - fine) <= error for coarse, fine, error in pairs):
        yield from whole
    else:
        yield from _refined(function, left, middle, allowed, depth + 1)
        yield from _refined(function, middle, right, allowed, depth + 1)


def _survey(energy: _Energy, R: Any, spread: Any, G: Any, step: Any) -> tuple[list[Any], Array, Array]:
    """A grid that holds every tilted distribution, fields w, and h + (f - w)^2 / (2 G) with one column for each w."""
    fields = float(R) + float(spread) * np.linspace(-_REACH, _REACH, 181)
    for widening in (1, 4, 16, 64):
        grid = energy.grid(R, (_REACH * spread + 16 * mpmath.sqrt(G)) * widening, step)
        nudge = mpf(10) ** -20
        heights = [float(min(energy(x - nudge), energy(x + nudge)) if x in energy.kinks else energy(x)) for x in grid]
        total = np.array(heights)[:, None] + (np.array(grid, dtype=float)[:, None] - fields) ** 2 / (2 * float(G))
        if (total[[0, -1]] > total.min(axis=0) + _NEGLIGIBLE).all():
            return grid, fields, total
    raise InputError(
        f"The audit finds no finite local problem at R = {float(R):g}, G = {float(G):g}. Choose other points."
    )


def _bayes_moments(energy: _Energy, R: Any, spread: Any, G: Any) -> list[Any]:
    grid, fields, total = _survey(energy, R, spread, G, 2 * mpmath.sqrt(G))
    lowest, likelihood = total.min(axis=0), cache(lambda x: mpmath.exp(-energy(x)))

    def weighted(w: float, x: Any) -> list[Any]:
        return [likelihood(x) * mpmath.exp(-((x - w) ** 2) / (2 * G))]

    table: list[tuple[Any, Any]] = []
    for index, (left, right) in enumerate(pairwise(grid)):
        # Each panel is refined for the field w to which it matters most.
        excess = total[index : index + 2].min(axis=0) - lowest + 0.4 * np.linspace(-_REACH, _REACH, len(fields)) ** 2
        w, height = fields[excess.argmin()], lowest[excess.argmin()]
        if (total[index : index + 2].min(axis=0) - lowest).min() < _NEGLIGIBLE:
            allowed = _TARGET / 100 * mpmath.sqrt(G) * mpmath.exp(-height)
            table += _refined(partial(weighted, w), left, right, [allowed])
    offsets = [x - R for x, _ in table]
    squares = [u * u for u in offsets]
    weights = [weight * likelihood(x) * mpmath.npdf(x, R, mpmath.sqrt(G)) for x, weight in table]

    def trapezoid(first: Any, step: Any, count: int) -> list[Any]:
        """Sums over z = first, first + step, ... Each step multiplies every node's weight by a fixed factor."""
        current = [weight * mpmath.exp(u * spread * first / G) for u, weight in zip(offsets, weights, strict=True)]
        factors, sums = [mpmath.exp(u * spread * step / G) for u in offsets], [mpf(0)] * 4
        for z in (first + step * index for index in range(count)):
            mass = mpmath.fsum(current)
            mean, square = mpmath.fdot(current, offsets) / mass, mpmath.fdot(current, squares) / mass
            slope = (mean - spread * z) / G
            terms = mpmath.log(mass) - (spread * z) ** 2 / (2 * G), slope, (1 - (square - mean**2) / G) / G, slope**2
            sums = [old + mpmath.npdf(z) * term * step for old, term in zip(sums, terms, strict=True)]
            current = [weight * factor for weight, factor in zip(current, factors, strict=True)]
        return sums

    count = 24
    result = trapezoid(mpf(-_REACH), mpf(2 * _REACH) / count, count + 1)
    while count < 3000:
        step = mpf(2 * _REACH) / count
        between = trapezoid(step / 2 - _REACH, step, count)
        # Halving the step squares the error.
        settled = all(abs(a - b) <= 1e-8 * (abs(a) + 1e-3) for a, b in zip(result, between, strict=True))
        result, count = [(a + b) / 2 for a, b in zip(result, between, strict=True)], 2 * count
        if settled:
            break
    return result


def _map_moments(energy: _Energy, R: Any, spread: Any, G: Any) -> list[Any]:
    if spread == 0:  # E[L''] comes from a spread too small to matter
        spread = mpf(10) ** -9
    grid, fields, total = _survey(energy, R, spread, G, min(mpmath.sqrt(G), 1) / 8)
    points, nudge = np.array(grid, dtype=float), mpf(10) ** -16
    heights = total[:, 0] - (points - fields[0]) ** 2 / (2 * float(G))

    @cache
    def side(index: int, direction: int) -> tuple[Any, Any, Any]:
        """A point just beside a grid point, with h and h' there."""
        x = grid[index] + 2 * direction * nudge
        return x, energy(grid[index] + direction * nudge**2), derivative(x)

    def derivative(x: Any) -> Any:
        return (energy(x + nudge) - energy(x - nudge)) / (2 * nudge)

    def minimum(w: Any) -> tuple[Any, Any]:
        """The lowest value of h + (f - w)^2 / (2 G), and where it is."""
        rough = heights + (points - float(w)) ** 2 / (2 * float(G))
        found = []
        for index in 1 + np.flatnonzero(
            (rough[1:-1] <= rough[:-2]) & (rough[1:-1] <= rough[2:]) & (rough[1:-1] < np.inf)
        ):
            found.append((min(side(index, -1)[1], side(index, 1)[1]) + (grid[index] - w) ** 2 / (2 * G), grid[index]))
            for start in range(max(int(index) - 2, 0), min(int(index) + 2, len(grid) - 1)):
                (left, _, low), (right, _, high) = side(start, 1), side(start + 1, -1)
                if left + G * low < w < right + G * high:
                    x = _root(
                        lambda x: x + G * derivative(x) - w, left, right, left + G * low - w, right + G * high - w
                    )
                    found.append((energy(x) + (x - w) ** 2 / (2 * G), x))
        return min(found)

    @cache
    def terms(z: Any) -> list[Any]:
        w = R + spread * z
        height, x = minimum(w)
        slope, density = (x - w) / G, mpmath.npdf(z)
        return [-height * density, slope * density, z * (central - slope) / spread * density, slope**2 * density]

    def is_beyond(divide: Any, w: Any) -> bool:
        return bool(minimum(w)[1] > divide)

    central = (minimum(R)[1] - R) / G
    sides = [side(index, direction) for index, x in enumerate(grid) if x in energy.kinks for direction in (-1, 1)]
    breaks = [x + G * slope for x, _, slope in sides if mpmath.isfinite(slope)]
    for (before, left), (after, right) in pairwise(zip(total.argmin(axis=0), fields, strict=True)):
        ridge = (heights + (points - (left + right) / 2) ** 2 / (2 * float(G)))[before : after + 1]
        if after > before + 1 and 0 < ridge.argmax() < len(ridge) - 1:  # the minimiser jumps over a barrier
            divide, width = grid[before + ridge.argmax()], right - left
            breaks.append(_bisect(partial(is_beyond, divide), mpf(left - width), mpf(right + width), 50))
    edges = {*mpmath.linspace(-_REACH, _REACH, 9), *((w - R) / spread for w in breaks if abs(w - R) < _REACH * spread)}
    allowed = [
        _TARGET * (1e-3 + max(map(abs, column))) for column in zip(*map(terms, map(mpf, (-1, 0, 1))), strict=True)
    ]
    nodes = [node for left, right in pairwise(sorted(edges)) for node in _refined(terms, left, right, allowed)]
    return [mpmath.fsum(weight * terms(z)[row] for z, weight in nodes) for row in range(4)]


def _root(function: Callable[[Any], Any], left: Any, right: Any, low: Any, high: Any) -> Any:
    """The secant method, held inside a bracket by bisection."""
    last, before = (left, low), (right, high)
    for _ in range(200):
        x = last[0] - last[1] * (last[0] - before[0]) / (last[1] - before[1]) if last[1] != before[1] else left
        x = x if left < x < right else (left + right) / 2
        before, last = last, (x, function(x))
        left, right = (x, right) if last[1] < 0 else (left, x)
        if abs(last[1]) < 1e-21 or right - left < 1e-21:
            break
    return last[0]
