"""Many roots at once, each inside a bracket. The tests may jump, so nothing here interpolates between values."""

from collections.abc import Callable

import numpy as np

from quenched.support.arrays import Array, Indices, Mask, pad_by_owner

ROUNDING = 4 * np.finfo(float).eps
_MAX_NEWTON_STEPS = 200


def bisect(is_before: Callable[[Array], Mask], low: Array, high: Array, halvings: int = 52) -> tuple[Array, Array]:
    """Narrow brackets that have `is_before` true at `low` and false at `high`."""
    for _ in range(halvings if low.size else 0):
        middle = (low + high) / 2
        before = is_before(middle)
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return low, high


def crossings(function: Callable[[Array, Array], Array], field: Array, grid: Array) -> Array:
    """For each field, the u between the ends of `grid` at which function(field, u) changes sign, padded with NaN."""
    fields = np.reshape(field, (-1, 1))
    grid = np.broadcast_to(grid, (*np.shape(field), grid.shape[-1])).reshape(len(fields), -1)
    with np.errstate(all="ignore"):
        above = np.broadcast_to(function(fields, grid), grid.shape) > 0
        row, column = np.nonzero(above[:, 1:] != above[:, :-1])
        own, side = fields[row, 0], above[row, column]
        low, high = bisect(lambda u: (function(own, u) > 0) == side, grid[row, column], grid[row, column + 1])
    roots = pad_by_owner((low + high) / 2, row, len(fields)).T
    return roots.reshape(*np.shape(field), roots.shape[-1])


def level_crossings(function: Callable[[Array], Array], level: float, grid: Array) -> Array:
    """The points between the sorted probes `grid` at which a function of one variable passes through `level`."""
    return crossings(lambda _, x: function(x) - level, np.zeros(()), grid)


def zeros_on_line(function: Callable[[Array], Array]) -> list[float]:
    """Where a function of one variable changes sign, from 1e-6 to 1e6 either side of 0."""
    roots = level_crossings(function, 0.0, 1e-4 * np.sinh(np.linspace(-24, 24, 2401)))
    return [float(f"{root:.14g}") if abs(root) > 1e-18 else 0.0 for root in roots]


def bracketed_newton(
    function: Callable[[Array, Indices], tuple[Array, ...]], start: Array, lower: Array, upper: Array, tolerance: float
) -> Array:
    """Roots of increasing functions, by Newton's method, bisecting when a step leaves the bracket or gains too little.

    `function(x, index)` returns the residual, its derivative, the rounding error of the residual, and anything else.
    The result stacks x and those other values. A bracket may be infinite. Where no root is reached it is NaN.
    """
    x, first_lower, first_upper = start, lower, upper
    index: Indices = np.arange(len(start))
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
        done |= upper - lower <= ROUNDING * np.abs(x) + 1e-300
        if done.any():
            found, left = np.flatnonzero(done), np.flatnonzero(~done)
            for row, values in zip(result, (x, *rest), strict=True):
                row[index[found]] = values[found]
            index, below = index[left], below[left]
            x, lower, upper, first_lower, first_upper, last_step, step = (
                array[left] for array in (x, lower, upper, first_lower, first_upper, last_step, step)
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
