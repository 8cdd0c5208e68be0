"""Piecewise polynomial description of functions on an interval: Gauss panels, and finding where they must end."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import chebyshev, legendre

from quenched.numerics.quadrature import Intervals, between_edges, refine
from quenched.numerics.rules import gauss_rule, panel_nodes
from quenched.support.arrays import Array, Indices, Mask

_PROBES = 14  # even, so that no probe sits on a midpoint, where a singularity is likely
_MOST_PANELS = 60_000


@cache
def to_legendre(order: int) -> Array:
    """The matrix that takes values at the Gauss nodes to Legendre coefficients."""
    return np.linalg.inv(legendre.legvander(2 * gauss_rule(order)[0] - 1, order - 1))


def lagrange_basis(order: int, t: Array) -> Array:
    """The polynomials that interpolate at the Gauss nodes, at t in [0, 1], along a new last axis."""
    nodes, weights = gauss_rule(order)
    # The barycentric formula. On a node, its own term outweighs the others beyond rounding.
    terms = np.subtract.outer(t, nodes)
    terms[terms == 0] = 1e-100
    np.divide((-1.0) ** np.arange(order) * np.sqrt(nodes * (1 - nodes) * weights), terms, out=terms)
    return terms / (terms @ np.ones(order))[..., None]


@dataclass(frozen=True, eq=False)
class Panels:
    """An interval cut at `edges`, with `order` Gauss nodes in each piece. Values are flat arrays over the nodes."""

    edges: Array
    order: int = 8

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    @cached_property
    def nodes(self) -> Array:
        return panel_nodes(self.edges, self.order)[0]

    @cached_property
    def lengths(self) -> Array:
        """The quadrature weight dx of each node."""
        return panel_nodes(self.edges, self.order)[1]

    def by_panel(self, values: Array) -> Array:
        return values.reshape(len(self), self.order, *values.shape[1:])

    def integrals(self, values: Array) -> Array:
        """The integral over each panel."""
        return self.by_panel(values * self.lengths).sum(axis=1)

    def roughness(self, values: Array) -> Array:
        """The size of the two highest Legendre coefficients in each panel: what interpolation there misses."""
        return np.abs(self.by_panel(values) @ to_legendre(self.order)[-2:].T).sum(axis=1)

    def locate(self, x: Array) -> tuple[Indices, Array]:
        """The panel of each x, and its position in [0, 1] there."""
        index = np.clip(np.searchsorted(self.edges, x, side="right") - 1, 0, len(self) - 1)
        return index, (x - self.edges[index]) / self.widths[index]

    def split(self, chosen: Mask) -> "Panels":
        """Halve the chosen panels, as far as floating point can tell their nodes apart."""
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        wide = self.widths > 2000 * np.finfo(float).eps * np.abs(middles)
        return Panels(np.union1d(self.edges, middles[chosen & wide]), self.order)

    def split_while(self, is_rough: Callable[["Panels"], Mask]) -> "Panels":
        """Split until none is rough, where that is judged on the whole interval at once."""
        panels = self
        while len(finer := panels.split(is_rough(panels))) > len(panels):
            panels = finer
        return panels

    def graded(self, points: Array, smallest: float) -> "Panels":
        """Split until each panel is no wider than twice its distance from the nearest point, or than `smallest`."""

        def is_wide(panels: Panels) -> Mask:
            distance = np.maximum(panels.edges[:-1, None] - points, points - panels.edges[1:, None])
            return panels.widths > np.maximum(2 * distance.min(axis=1, initial=np.inf), smallest)

        return self.split_while(is_wide)


@dataclass(frozen=True)
class Survey:
    """What bisection found out about a function."""

    edges: Array  # panels on which it is a polynomial, to rounding
    breaks: Array  # its jumps, kinks and singularities
    stuck: Mask  # for each panel, whether bisection stopped without resolving it


def survey(function: Callable[[Array], Array], low: float, high: float) -> Survey:
    """Bisect until the function is resolved. Bisection runs deep only towards a point where it is not smooth."""
    span = high - low
    probes = (1 - np.cos(np.linspace(0, np.pi, _PROBES))) / 2
    highest = np.linalg.inv(chebyshev.chebvander(2 * probes - 1, _PROBES - 1))[-3:].T
    scale, stuck = None, list[Mask]()

    def is_rough(panels: Intervals, _: int) -> Mask:
        nonlocal scale
        left, right, width = panels.left, panels.right, panels.right - panels.left
        values = _probe(function, left, right, probes)
        size = np.abs(values).max(axis=1)
        scale = float(np.abs(values).mean()) if scale is None else scale
        missed = np.abs(values @ highest).sum(axis=1)
        # Rounding of x itself makes a steep function look rough.
        blur = 30 * np.finfo(float).eps * np.maximum(np.abs(left), np.abs(right))
        slope = np.median(np.abs(np.diff(values, axis=1)) / np.diff(probes), axis=1) / width
        rough = missed > 1e-11 * np.maximum(size, scale) + blur * slope
        narrow = (width < 30 * blur) | (width * size < 1e-16 * span * scale) | (width < 1e-150 * span)
        if sum(map(len, stuck)) + 2 * len(left) > _MOST_PANELS:
            narrow[:] = True
        stuck.append(rough[~rough | narrow])
        return rough & ~narrow

    starts = refine(between_edges(np.linspace(low, high, 258)[None]), is_rough, _MOST_PANELS).left
    edges = np.append(np.sort(starts), high)
    return Survey(edges, _narrowest(edges), np.concatenate(stuck)[np.argsort(starts)])


def _probe(function: Callable[[Array], Array], left: Array, right: Array, probes: Array) -> Array:
    """Values across each panel. The ends are probed too, or a jump could hide between an end and the first node."""
    x = left[:, None] + (right - left)[:, None] * probes
    x[:, -1] = right
    values = np.array(function(x.ravel())).reshape(x.shape)
    for end, neighbour in ((0, 1), (-1, -2)):
        undefined = ~np.isfinite(values[:, end])
        values[undefined, end] = values[undefined, neighbour]
    return np.where(np.isfinite(values), values, 0.0)


def _narrowest(edges: Array) -> Array:
    """One point for each run of very narrow panels."""
    widths = np.diff(edges)
    narrow = np.flatnonzero(widths < 1e-7 * (edges[-1] - edges[0]))
    points = []
    for run in np.split(narrow, np.flatnonzero(np.diff(narrow) > 1) + 1) if len(narrow) else []:
        if run[0] == 0 or run[-1] == len(widths) - 1:
            points.append(edges[0] if run[0] == 0 else edges[-1])
        else:
            deepest = run[widths[run] < 1.5 * widths[run].min()]
            points.append(_roundest(edges[deepest[0]], edges[deepest[-1] + 1]))
    return np.array(points)


def _roundest(low: float, high: float) -> float:
    """The number in [low, high] with the fewest decimals, since that is where people put a break."""
    middle = (low + high) / 2
    return next((r for r in (round(middle, digits) for digits in range(17)) if low <= r <= high), middle)
