"""The minimum over f of h(f) + (f - w)^2 / (2 G): -L(w) at zero temperature, and else the integrand's mode."""

from typing import NamedTuple

import numpy as np

from quenched.numerics.roots import ROUNDING, bracketed_newton
from quenched.sites.runtime.landscape import Landscape
from quenched.support.arrays import Array, Indices, Mask, pad_by_owner


class LocalMinimum(NamedTuple):
    """A minimiser f, with L, L' and -L'' as they are if it is the lowest."""

    point: Array
    value: Array
    slope: Array
    curvature: Array


def lowest_minimum(landscape: Landscape, w: Array, G: Array, column: Indices, tolerance: float) -> LocalMinimum:
    """The global minimum, for flat arrays."""
    minima = all_minima(landscape, w, G, column, tolerance)
    return LocalMinimum(*pick_lowest(landscape, minima, column))


def pick_lowest(landscape: Landscape, minima: Array, column: Indices) -> Array:
    """The lowest of the candidates that `all_minima` gives. It is NaN where h is lost to rounding."""
    if minima.shape[1] == 1:
        best = minima[:, 0]
    else:
        best = minima[:, np.fmax(minima[1], -np.inf).argmax(axis=0), np.arange(minima.shape[2])]
    if landscape.trusted is None:
        return best
    lower, upper = landscape.trusted[:, column]
    return np.where((best[0] >= lower) & (best[0] <= upper), best, np.nan)


def has_one_well(landscape: Landscape, G: Array, column: Indices) -> Mask:
    """Where h(f) + (f - w)^2 / (2 G) is convex, with a margin for what the probes may have missed."""
    return G * landscape.concavity[column] < 0.5


def all_minima(landscape: Landscape, w: Array, G: Array, column: Indices, tolerance: float) -> Array:
    """Candidates that include every local minimum: the fields of `LocalMinimum`, of shape (4, candidates, points)."""
    simple = has_one_well(landscape, G, column)
    if simple.all():
        return _refine(landscape, w, G, column, _search(landscape, w, G, column), tolerance)[:, None]
    images = landscape.probes[:, column] + G * landscape.slopes[:, column] <= w
    rises = np.vstack([~images[:1], images[:-1] & ~images[1:], images[-1:]])
    rises[1:-1] &= landscape.finite[1:, column] & landscape.finite[:-1, column] | np.isinf(
        landscape.slopes[1:, column] - landscape.slopes[:-1, column]
    )
    rises[1:-1] |= ~np.isnan(landscape.between[:, column])
    interval, owner = np.nonzero(rises)
    found = _refine(landscape, w[owner], G[owner], column[owner], interval, tolerance)
    if landscape.formulas.periodic:
        more, others = _periodic_minima(landscape, w, G, column, tolerance)
        found, owner = np.hstack([found, more]), np.concatenate([owner, others])
    minima = np.array([pad_by_owner(row, owner, len(w)) for row in found])
    minima[:, :, owner[np.isnan(found[0])]] = np.nan  # a search that ran away: there is no minimum
    return minima


def _search(landscape: Landscape, w: Array, G: Array, column: Indices) -> Indices:
    """How many probes have f + G h'(f) <= w, by binary search."""
    count, columns = landscape.probes.shape
    below = np.zeros(len(w), dtype=np.intp)
    for bit in reversed(range(count.bit_length())):
        trial = np.minimum(below + (1 << bit), count)
        flat = (trial - 1) * columns + column
        below = np.where(landscape.probes.take(flat) + G * landscape.slopes.take(flat) <= w, trial, below)
    return below


def _refine(landscape: Landscape, w: Array, G: Array, column: Indices, interval: Indices, tolerance: float) -> Array:
    """The minimum between probes `interval` - 1 and `interval`."""
    count, columns = landscape.probes.shape
    left, right = np.maximum(interval - 1, 0) * columns + column, np.minimum(interval, count - 1) * columns + column
    lower, upper = landscape.probes.take(left), landscape.probes.take(right)
    low, high = lower + G * landscape.slopes.take(left), upper + G * landscape.slopes.take(right)
    start = np.where(left == right, w + lower - low, lower + (w - low) / (high - low) * (upper - lower))
    start = np.where(np.isfinite(start), start, lower)
    lower, upper = np.where(interval == 0, -np.inf, lower), np.where(interval == count, np.inf, upper)
    start = np.clip(start, lower, upper)
    if not len(landscape.kinks):
        return _free_minimum(landscape, w, G, column, start, lower, upper, tolerance)
    kink = np.where(left == right, np.nan, landscape.between.take(left, mode="clip"))
    height = np.minimum(landscape.values.take(left), landscape.values.take(right))
    height = np.minimum(height, landscape.energy(kink, column))
    # A w between the two probes is within rounding of the kink. That distance over a tiny G is no force that h exerts.
    forces, pull = -landscape.slopes.take([left, right]), (kink - w) / G
    pull = np.where((lower <= w) & (w <= upper), np.fmin(np.fmax(pull, np.fmin(*forces)), np.fmax(*forces)), pull)
    result = np.array([kink, -height - G * pull**2 / 2, pull, 1 / G])
    free = np.flatnonzero(np.isnan(kink))
    result[:, free] = _free_minimum(
        landscape, w[free], G[free], column[free], start[free], lower[free], upper[free], tolerance
    )
    return result


def _free_minimum(
    landscape: Landscape,
    w: Array,
    G: Array,
    column: Indices,
    start: Array,
    lower: Array,
    upper: Array,
    tolerance: float,
) -> Array:
    def stationarity(f: Array, index: Indices) -> tuple[Array, ...]:
        field, response = w[index], G[index]
        value, slope, bend = landscape.derivatives(f, column[index])
        noise = ROUNDING * (np.abs(f) + np.abs(field))
        return f - field + response * slope, 1 + response * bend, noise, value, slope, bend

    f, value, slope, bend = bracketed_newton(stationarity, start, lower, upper, tolerance)
    # One more Newton step costs nothing, and is accurate whether G h'' is tiny or huge.
    force = (bend * (f - w) - slope) / (1 + G * bend)
    step = np.where(G * bend > 1, -(force + slope) / bend, w - f + G * force)
    value = value + step * (slope + step * bend / 2) + G * force**2 / 2
    return np.array([f + step, -value, force, bend / (1 + G * bend)])


def _periodic_minima(
    landscape: Landscape, w: Array, G: Array, column: Indices, tolerance: float
) -> tuple[Array, Indices]:
    """The minima within a few periods of w, which fixed probes need not separate."""
    width = np.fmin.reduce(landscape.widths[:, column], axis=0, initial=1.0)
    probes = w + width * np.linspace(-12, 12, 97)[:, None]
    images = probes + G * landscape.derivatives(probes, column)[1] <= w
    row, owner = np.nonzero(images[:-1] & ~images[1:])
    lower, upper = probes[row, owner], probes[row + 1, owner]
    found = _free_minimum(landscape, w[owner], G[owner], column[owner], (lower + upper) / 2, lower, upper, tolerance)
    return found, owner
