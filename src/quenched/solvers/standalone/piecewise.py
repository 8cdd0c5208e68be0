"""The averages of L for any piecewise quadratic h at zero temperature, convex or not, as truncated normal moments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from quenched.expressions.numeric import normal_moment
from quenched.numerics.rules import normal_pdf
from quenched.support.arrays import Array, Numbers, stack_values

if TYPE_CHECKING:
    from quenched.solvers.standalone.generated import constant, derivatives, energy, kinks


def piecewise_moments(R: Array, V: Array, G: Array, row: Sequence[Numbers]) -> Array:
    """The five `LocalMoments`. L is the highest of the `local_minima`, and so is quadratic between `edges` in w."""
    minima = local_minima(np.maximum(G, 1e-100), row)
    centre, value, slope, curvature, low, high = minima
    # Two of them cross where a x^2 + b x + c = 0, with x measured from the first one's centre.
    i, j = np.triu_indices(len(centre), 1)
    shift = centre[i] - centre[j]
    a, b = (curvature[j] - curvature[i]) / 2, slope[i] - slope[j] + curvature[j] * shift
    c = value[i] - value[j] - shift * (slope[j] - curvature[j] * shift / 2)
    q = -(b + np.copysign(np.sqrt(b**2 - 4 * a * c), b)) / 2
    edges = np.vstack([low, high, centre[i] + q / a, centre[i] + c / q])
    edges = np.sort(np.where(np.isfinite(edges), edges, centre[0]), axis=0)
    left, right, w = _intervals(edges)
    x = w[:, None] - centre
    heights = np.where(
        (low <= left[:, None]) & (right[:, None] <= high), value + x * (slope - curvature * x / 2), np.nan
    )
    best = np.fmax(heights, -np.inf).argmax(axis=1)
    centre, value, slope, curvature = (np.take_along_axis(part, best, axis=0) for part in minima[:4])
    none = (left < right) & np.isnan(heights).all(axis=1)
    value, slope, curvature = (np.where(left < right, part, 0.0) for part in (value, slope, curvature))
    mass, first, second = (normal_moment(k, R - centre, V, left - centre, right - centre) for k in range(3))
    # Where L' jumps, L'' holds a delta function.
    at_left, at_right = (
        np.where(np.isfinite(end), (slope - curvature * (end - centre)) * normal_pdf((end - R) / np.sqrt(V)), 0.0)
        for end in (left, right)
    )
    jumps = np.where(V > 1e-16 * R**2 + 1e-150, (at_right - at_left) / np.sqrt(V), 0.0)
    parts = [
        value * mass + slope * first - curvature * second / 2,
        slope * mass - curvature * first,
        curvature * mass + jumps,
        slope**2 * mass - 2 * slope * curvature * first + curvature**2 * second,
        curvature**2 * mass,
    ]
    moments = np.where(none, np.nan, parts).sum(axis=1)
    moments[0] -= constant(*row)[0]
    return moments


def local_minima(G: Array, row: Sequence[Numbers]) -> Array:
    """What L is if the minimiser f lies on a given piece of h, or at a given kink.

    Each is value + slope x - curvature x^2 / 2, with x = w - centre. It holds from low to high in w = f + G h'(f).
    """
    points = stack_values([0.0, *kinks(*row)], G.shape)
    points = np.sort(np.where(np.isfinite(points), points, 0.0), axis=0)
    left, right, inner = _intervals(points)
    h, pull, bend = stack_values(derivatives(inner, *row), inner.shape)
    h = np.where((left < right) & (h < np.inf), h, np.inf)
    ends = np.array([left, right])
    x = np.where(np.isfinite(ends), ends - inner, 0.0)
    heights = np.where(h < np.inf, h + x * (pull + bend * x / 2), np.inf)
    images = ends + G * (pull + bend * x)
    stiffness = np.where((h < np.inf) & (1 + G * bend > 0), 1 + G * bend, np.nan)
    pieces = [inner, G * pull**2 / (2 * stiffness) - h, -pull / stiffness, bend / stiffness, *(images + 0 * stiffness)]
    # A kink holds the minimiser for any w on a side where h jumps up. Equal kinks share the pieces next to them all.
    before, after = (points[:, None] > points).sum(axis=1), (points[:, None] >= points).sum(axis=1)
    below, low = (np.take_along_axis(part[1], before, axis=0) for part in (heights, images))
    above, high = (np.take_along_axis(part[0], after, axis=0) for part in (heights, images))
    least = np.fmin(np.minimum(below, above), energy(points, *row)[0])
    level = least + 1e-11 * (1 + np.abs(least))
    low, high = np.where(below > level, -np.inf, low), np.where(above > level, np.inf, high)
    held = [points, -least, 0 * points, 1 / G + 0 * points, low + 0 * least, high + 0 * least]
    return np.concatenate([pieces, held], axis=1)


def _intervals(edges: Array) -> tuple[Array, Array, Array]:
    """The ends of the intervals that sorted edges cut the line into, and a point inside each."""
    far, margin = np.full_like(edges[:1], np.inf), 1 + np.abs(edges)
    inner = np.vstack([edges[0] - margin[0], (edges[:-1] + edges[1:]) / 2, edges[-1] + margin[-1]])
    return np.vstack([-far, edges]), np.vstack([edges, far]), inner
