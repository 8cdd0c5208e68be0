"""The zero-temperature local problem, -L(w) = min over f of h(f) + (f - w)^2 / (2 G), solved numerically."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quenched.numerics.stacking import pad_by_owner
from quenched.sites.runtime.landscape import Landscape
from quenched.support.arrays import Array

_MAX_NEWTON_STEPS = 200
_ROUNDING = 4 * np.finfo(float).eps


class Minimum(NamedTuple):
    """A minimiser f, with L, L' and -L'' as they are if it is the lowest."""

    point: Array
    value: Array
    slope: Array
    curvature: Array


def bracketed_newton(
    function: Callable[[Array, Array], tuple[Array, ...]], start: Array, lower: Array, upper: Array, tolerance: float
) -> Array:
    """Roots of increasing functions, by Newton's method, bisecting when a step leaves the bracket or gains too little.

    `function(x, index)` returns the residual, its derivative, the rounding error of the residual, and anything else.
    The result stacks x and those other values. A bracket may be infinite. Where no root is reached it is NaN.
    """
    x, first_lower, first_upper = start, lower, upper
    index: Array = np.arange(len(start))
    last_step: Array = np.full(len(start), np.inf)
    result: Array = np.empty(0)
    for iteration in range(_MAX_NEWTON_STEPS):
        residual, derivative, noise, *rest = function(x, index)
        if iteration == 0:
            result = np.full((1 + len(rest), len(start)), np.nan)
        below = residual < 0
        lower, upper = np.where(below, x, lower), np.where(below, upper, x)
        step = np.abs(residual / derivative)
        # The distance to the first bracket is the scale on which the function is known to be smooth.
        scale = np.minimum(np.minimum(x - first_lower, first_upper - x), 1 + np.abs(x))
        done = ((step <= tolerance * scale) & (derivative < np.inf)) | (np.abs(residual) < noise)
        done |= upper - lower <= _ROUNDING * np.abs(x) + 1e-300
        if done.any():
            found, left = np.flatnonzero(done), np.flatnonzero(~done)
            for row, values in zip(result, (x, *rest), strict=True):
                row[index[found]] = values[found]
            x, index, lower, upper, first_lower, first_upper, last_step, step, below = (
                array[left] for array in (x, index, lower, upper, first_lower, first_upper, last_step, step, below)
            )
        if not len(x):
            break
        proposal = np.where(below, x + step, x - step)
        unsafe = np.flatnonzero(~((proposal > lower) & (proposal < upper) & (step < 0.6 * last_step)))
        if len(unsafe):
            low, high = lower[unsafe], upper[unsafe]
            stride = 4 * (1 + np.abs(x[unsafe]))
            proposal[unsafe] = np.where(
                low == -np.inf, high - stride, np.where(high == np.inf, low + stride, (low + high) / 2)
            )
            step[unsafe] = np.inf
        x, last_step = proposal, step
    return result


def lowest_minimum(landscape: Landscape, w: Array, G: Array, column: Array, tolerance: float) -> Minimum:
    """The global minimum, for flat arrays."""
    minima = all_minima(landscape, w, G, column, tolerance)
    return Minimum(*pick_lowest(landscape, minima, column))


def pick_lowest(landscape: Landscape, minima: Array, column: Array) -> Array:
    """The lowest of the candidates that `all_minima` gives. It is NaN where h is lost to rounding."""
    if minima.shape[1] == 1:
        best = minima[:, 0]
    else:
        best = minima[:, np.fmax(minima[1], -np.inf).argmax(axis=0), np.arange(minima.shape[2])]
    if landscape.trusted is None:
        return best
    lower, upper = landscape.trusted[:, column]
    return np.where((best[0] >= lower) & (best[0] <= upper), best, np.nan)


def has_one_well(landscape: Landscape, G: Array, column: Array) -> Array:
    """Where h(f) + (f - w)^2 / (2 G) is convex, with a margin for what the probes may have missed."""
    return G * landscape.concavity[column] < 0.5


def all_minima(landscape: Landscape, w: Array, G: Array, column: Array, tolerance: float) -> Array:
    """Candidates that include every local minimum: the fields of `Minimum`, of shape (4, candidates, points)."""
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


def _search(landscape: Landscape, w: Array, G: Array, column: Array) -> Array:
    """How many probes have f + G h'(f) <= w, by binary search."""
    count, columns = landscape.probes.shape
    below = np.zeros(len(w), dtype=np.intp)
    for bit in reversed(range(count.bit_length())):
        trial = np.minimum(below + (1 << bit), count)
        flat = (trial - 1) * columns + column
        below = np.where(landscape.probes.take(flat) + G * landscape.slopes.take(flat) <= w, trial, below)
    return below


def _refine(landscape: Landscape, w: Array, G: Array, column: Array, interval: Array, tolerance: float) -> Array:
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
    result = np.array([kink, -height - (kink - w) ** 2 / (2 * G), (kink - w) / G, 1 / G])
    free = np.flatnonzero(np.isnan(kink))
    result[:, free] = _free_minimum(
        landscape, w[free], G[free], column[free], start[free], lower[free], upper[free], tolerance
    )
    return result


def _free_minimum(
    landscape: Landscape, w: Array, G: Array, column: Array, start: Array, lower: Array, upper: Array, tolerance: float
) -> Array:
    def stationarity(f: Array, index: Array) -> tuple[Array, ...]:
        field, response = w[index], G[index]
        value, slope, bend = landscape.derivatives(f, column[index])
        noise = _ROUNDING * (np.abs(f) + np.abs(field))
        return f - field + response * slope, 1 + response * bend, noise, value, slope, bend

    f, value, slope, bend = bracketed_newton(stationarity, start, lower, upper, tolerance)
    # One more Newton step costs nothing, and is accurate whether G h'' is tiny or huge.
    force = (bend * (f - w) - slope) / (1 + G * bend)
    step = np.where(G * bend > 1, -(force + slope) / bend, w - f + G * force)
    value = value + step * (slope + step * bend / 2) + G * force**2 / 2
    return np.array([f + step, -value, force, bend / (1 + G * bend)])


def _periodic_minima(landscape: Landscape, w: Array, G: Array, column: Array, tolerance: float) -> tuple[Array, Array]:
    """The minima within a few periods of w, which fixed probes need not separate."""
    width = np.fmin.reduce(landscape.widths[:, column], axis=0, initial=1.0)
    probes = w + width * np.linspace(-12, 12, 97)[:, None]
    images = probes + G * landscape.derivatives(probes, column)[1] <= w
    row, owner = np.nonzero(images[:-1] & ~images[1:])
    lower, upper = probes[row, owner], probes[row + 1, owner]
    found = _free_minimum(landscape, w[owner], G[owner], column[owner], (lower + upper) / 2, lower, upper, tolerance)
    return found, owner
