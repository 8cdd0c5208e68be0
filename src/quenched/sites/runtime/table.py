"""The Bayesian local problem on a table of evenly spaced nodes, which all the fields w of a site share.

The trapezoid rule converges geometrically where the integrand is smooth, and h is evaluated once for each node of the
table, not once for each pair of a node and a field. Every result is checked, and `tilted` redoes those that fail.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from quenched.sites.runtime.landscape import Landscape
from quenched.sites.runtime.proximal import has_one_well, lowest_minimum
from quenched.sites.runtime.tilted import potential_on_panels
from quenched.support.arrays import Array, Indices, Mask

_MAX_TABLE = 300
_PAIRS_AT_ONCE = 100_000
_PROBE = 0.8  # the frequency at which smoothness is measured, as a fraction of the highest that the table holds


class _Window(NamedTuple):
    """For each site: the table's middle as an offset from its first field, half its length, and its node count."""

    middle: Array
    half: Array
    nodes: Array
    gentle: Mask  # h is nearly quadratic over sqrt(G)
    simple: Mask  # the tilted distribution is log-concave


def bayes_potential(landscape: Landscape, w: Array, G: Array, column: Indices, tolerance: float) -> Array:
    """L, L' and -L'' of shape (3, fields, sites), for fields w of shape (fields, sites) that increase along axis 0."""
    result, pending = np.empty((3, *w.shape)), np.ones(w.shape, dtype=bool)
    layout = _lay_out(landscape, w, G, column, tolerance)
    # Fields that are far apart gain nothing from sharing.
    apart = w[-1] - w[0] > 8 * len(w) * np.sqrt(G)
    sites = np.flatnonzero((layout.nodes <= _MAX_TABLE) & ~apart)
    for _ in range(2):
        for group in _groups(layout.nodes[sites], len(w)):
            some = sites[group]
            part = _Window._make(array[some] for array in layout)
            result[:, :, some], accurate = _sum_table(landscape, w[:, some], G[some], column[some], part, tolerance)
            pending[:, some] = ~accurate
        sites = sites[pending[:, sites].any(axis=0) & (layout.nodes[sites] <= _MAX_TABLE / 2)]
        layout = layout._replace(nodes=2 * layout.nodes)
    if len(w) > 1 and pending.any():
        row, site = np.nonzero(pending & (w[-1] - w[0] > 4 * np.sqrt(G)))
        if len(row):
            result[:, row, site] = bayes_potential(landscape, w[None, row, site], G[site], column[site], tolerance)[
                :, 0
            ]
            pending[row, site] = False
    if pending.any():
        row, site = np.nonzero(pending)
        result[:, row, site] = potential_on_panels(landscape, w[row, site], G[site], column[site], tolerance)
    return result


def _lay_out(landscape: Landscape, w: Array, G: Array, column: Indices, tolerance: float) -> _Window:
    """A window that holds every field's tilted distribution, and a spacing that resolves it and the landmarks."""
    ends, root = w[[0, -1]] if len(w) > 1 else w, np.sqrt(G)
    value, slope, bend = landscape.derivatives(ends, column)
    simple = has_one_well(landscape, G, column)
    shift = -G * slope / (1 + G * np.maximum(bend, 0))
    end, site = np.nonzero(simple & ~((np.abs(shift) < 1.5 * root) & (G * bend < 1) & (value < np.inf)))
    if len(site):
        mode = lowest_minimum(landscape, ends[end, site], G[site], column[site], 1e-2)
        shift[end, site], bend[end, site] = G[site] * mode.slope, mode.curvature / (1 - G[site] * mode.curvature)
    shift[:, ~simple] = 0
    widths, centres = landscape.widths[:, column], landscape.centres[:, column]
    lower, upper = shift[0], ends[-1] - ends[0] + shift[-1]
    distance = np.abs(centres - ends[0] - (lower + upper) / 2) - (upper - lower) / 2
    bend = np.abs(bend).max(axis=0)
    width = np.fmin.reduce(np.maximum(widths, simple * (distance / 2 - 4 * root)), axis=0, initial=np.inf)
    gentle = (0.12 * width**2 > G) & (G * bend < 0.3)
    digits = np.where(gentle, 1.5, 6.0) - math.log(tolerance)
    depth = np.fmax(value.max(axis=0) - landscape.lowest[column], 0)
    reach = np.sqrt(2 * G * np.where(simple, digits / (1 - G * landscape.concavity[column]), digits + depth + 2))
    middle, half = (lower + upper) / 2, (upper - lower) / 2 + reach + 0.3 * root
    frequency = np.sqrt(0.8 * digits * (1 / G + bend) / _PROBE**2 + (digits / (2 * width)) ** 2)
    count = 2 * half * frequency / math.pi + 1
    count[~(count > 1)] = np.inf  # where rounding has spoilt h''
    count[(np.abs(landscape.kinks[:, column] - ends[0] - middle) <= half).any(axis=0)] = np.inf
    return _Window(middle, half, count, gentle, simple)


def _groups(counts: Array, fields: int) -> list[Indices]:
    """Indices of sites that need about as many nodes as one another, in batches that fit the processor's cache."""
    order, groups = np.argsort(counts), list[Indices]()
    while len(order):
        top = counts[order[-1]]
        size = max(len(order) - np.searchsorted(counts[order], 0.7 * top), 40_000 / (top * fields))
        size = max(1, int(min(size, _PAIRS_AT_ONCE / (top * fields))))
        groups.append(order[-size:])
        order = order[:-size]
    return groups


@cache
def _table_rows(count: int) -> tuple[Array, Array]:
    """Positions in (-1, 1), and the rows that take a weight to its sum, two moments and a Fourier coefficient."""
    x, phase = np.linspace(-1, 1, count), _PROBE * math.pi * np.arange(count)
    return x[:, None], np.array([np.ones(count), x, x * x, np.cos(phase), np.sin(phase)])


def _weights(energy: Array, x: Array, tilt: Array, tolerance: float) -> tuple[Array, Array]:
    """exp(x tilt - energy) of shape (nodes, fields, sites), relative to its largest exponent, and that exponent."""
    lowest = energy.min(axis=0)
    # Single precision has a much faster exp, and serves a loose tolerance while the exponents stay moderate.
    kind = np.float32 if tolerance >= 5e-4 and np.abs(tilt).max() < 100 else np.float64
    weight = x.astype(kind)[:, None] * tilt.astype(kind)
    weight -= (energy - lowest).astype(kind)[:, None]
    peak = weight.max(axis=0)
    weight -= peak
    return np.exp(weight, out=weight), peak - lowest


def _sum_table(
    landscape: Landscape, w: Array, G: Array, column: Indices, layout: _Window, tolerance: float
) -> tuple[Array, Mask]:
    count = math.ceil(layout.nodes.max())
    x, rows = _table_rows(count)
    offset, away = x * layout.half, w - w[0] - layout.middle
    f = w[0] + layout.middle + offset
    gentle = layout.gentle.any()
    value, *derivatives = landscape.derivatives(f, column) if gentle else [landscape.energy(f, column)]
    weight, peak = _weights(value + offset**2 / (2 * G), x, layout.half * away / G, tolerance)
    sums = rows.astype(weight.dtype) @ weight.reshape(count, -1)
    mass, first, second, cosine, sine = sums.astype(float).reshape(5, *w.shape)
    first, second = first / mass, second / mass
    spacing = 2 * layout.half / (count - 1)
    potential = peak - away**2 / (2 * G) + np.log(mass * (spacing / np.sqrt(2 * math.pi * G)))
    slope = (first * layout.half - away) / G
    curvature = (1 - (second - first**2) * (layout.half**2 / G)) / G
    if gentle:
        # The moments of f would cancel here. Integration by parts gives L' = -<h'> and -L'' = <h''> - Var h'.
        central = derivatives[0][count // 2]
        excess = derivatives[0] - central
        mean, rest = (
            np.einsum("ijn,cin->cjn", weight, np.array([excess, derivatives[1] - excess**2], weight.dtype)) / mass
        )
        slope = np.where(layout.gentle, -central - mean, slope)
        curvature = np.where(layout.gentle, rest + mean**2, curvature)
    limit = tolerance * np.where(layout.gentle, 1.0, 0.02)
    # The rule's error is the Fourier coefficient at twice the highest frequency, and they fall at least geometrically.
    accurate = cosine**2 + sine**2 <= limit**_PROBE * mass**2
    accurate &= weight[0] + weight[-1] <= limit * mass * (spacing / np.sqrt(G))
    if not layout.simple.all():
        outside = -landscape.lowest[column] - np.maximum(layout.half - np.abs(away), 0) ** 2 / (2 * G)
        accurate &= layout.simple | (outside - potential < np.log(limit))
    return np.array([potential, slope, curvature]), accurate & np.isfinite(curvature)
