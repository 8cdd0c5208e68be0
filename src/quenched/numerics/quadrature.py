"""Adaptive quadrature of many integrals at once, on panels held in flat arrays.

`refine` halves each panel that is judged rough. `integrate_panels` drives it for the integrals themselves, and
`settle_panels` for nodes that will serve many integrands like the one given.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre

from quenched.numerics.rules import gauss_rule, normal_rule, panel_nodes
from quenched.support.arrays import Array, Indices, Mask, Numbers, in_slices

_GRADING = 0.8  # the logarithm of the largest ratio between the widths of neighbouring panels
_MAX_HALVINGS = 70
_MAX_PANELS = 256  # for one integral at one depth
_PANELS_AT_ONCE = 2048
# For nodes that are kept: the most halvings, and the most panels at one depth for each that there was at first.
_DEEPEST, _MOST_GROWTH = 24, 40

# Maps nodes, and the integral that each of their last axis belongs to, to values with a first axis of functions.
Integrand = Callable[[Array, Indices], Array]


class Rule(NamedTuple):
    """Nodes, weights that sum to 1, and the rows that give the interpolant's two highest coefficients."""

    nodes: Array
    weights: Array
    highest: Array


class Intervals(NamedTuple):
    """Intervals, each with the index of the integral that it belongs to."""

    owner: Indices
    left: Array
    right: Array

    def select(self, which: Mask | slice) -> "Intervals":
        return Intervals(self.owner[which], self.left[which], self.right[which])

    def halved(self) -> "Intervals":
        """All the left halves, and then all the right halves."""
        middle = (self.left + self.right) / 2
        return joined([Intervals(self.owner, self.left, middle), Intervals(self.owner, middle, self.right)])

    def nodes(self, order: int) -> tuple[Indices, Array, Array]:
        """The owner, the position and the weight of every Gauss-Legendre node."""
        x, weights = panel_nodes(np.stack([self.left, self.right], axis=-1), order)
        return np.repeat(self.owner, order), x.ravel(), weights.ravel()


def joined(parts: Iterable[Intervals]) -> Intervals:
    return Intervals(*map(np.concatenate, zip(*parts, strict=True)))


def between_edges(edges: Array) -> Intervals:
    """The panels that are not empty, for one row of increasing `edges` for each integral."""
    owner, column = np.nonzero(np.diff(edges) > 0)
    return Intervals(owner, edges[owner, column], edges[owner, column + 1])


def refine(panels: Intervals, is_rough: Callable[[Intervals, int], Mask], rounds: int) -> Intervals:
    """Halve the panels that `is_rough(panels, depth)` picks, and judge the halves. Returns them as they settled."""
    settled = []
    for depth in range(rounds):
        if not len(panels.owner):
            break
        rough = is_rough(panels, depth)
        settled.append(panels.select(~rough))
        panels = panels.select(rough).halved()
    return joined([*settled, panels])


@cache
def hermite_rule(count: int) -> Rule:
    """Gauss-Hermite, for the standard normal."""
    nodes, weights = normal_rule(count)
    basis = hermite_e.hermevander(nodes, count - 1).T[-2:]
    return Rule(nodes, weights, basis * weights / np.sqrt(basis**2 @ weights)[:, None])


@cache
def panel_rule(count: int, closed: bool = True) -> Rule:
    """Gauss-Lobatto on (0, 1), or Gauss-Legendre if not `closed`.

    A closed rule cannot overlook a step between its last node and the edge. Its ends are moved just inside, so that
    they are on the right side of a kink that was made an edge.
    """
    if closed:
        # The roots are real, but NumPy 2.5 returns them with a complex type.
        inner = np.real(legendre.Legendre.basis(count - 1).deriv().roots())
        nodes = np.concatenate([[-1.0], inner, [1.0]]) * (1 - 1e-7)
    else:
        nodes = legendre.leggauss(count)[0]
    coefficients = np.linalg.inv(legendre.legvander(nodes, count - 1))
    return Rule((nodes + 1) / 2, coefficients[0], coefficients[-2:] / np.sqrt(2 * count - 2))


def panel_order(tolerance: float) -> int:
    """How many nodes a panel should have."""
    return int(np.clip(3 - 1.6 * np.log10(tolerance), 8, 24))


def apply_rule(rule: Rule, values: Array, floor: Numbers = 0.0) -> tuple[Array, Array, Array]:
    """The mean, the mean size and an error estimate, for values of shape (functions, nodes, integrals).

    A Gauss rule errs by the coefficient of twice its order, which is extrapolated from the last two that it can see.
    """
    size = rule.weights @ np.abs(values) + floor
    tail = np.abs(rule.highest @ values).sum(axis=1)
    return rule.weights @ values, size, tail * np.sqrt(np.fmin(tail / size, 1.0))


def graded_panels(centres: Array, scales: Array, lower: Array, upper: Array) -> Intervals:
    """Panels from `lower` to `upper`, with an edge at each centre, that widen geometrically away from the centres.

    `centres` and `scales` have shape (features, integrals). A NaN is no feature, and an infinite scale is only an edge.
    """
    edges = np.sort(np.vstack([lower, np.fmax(np.minimum(centres, upper), lower), upper]), axis=0)
    local = np.broadcast_to(upper - lower, edges.shape)
    for centre, scale in zip(centres, scales, strict=True):
        local = np.fmin(local, scale + np.abs(edges - centre))
    row, owner = np.nonzero(edges[1:] > edges[:-1])
    left, right = edges[row, owner], edges[row + 1, owner]
    left_scale, right_scale = local[row, owner], local[row + 1, owner]
    peak = (left_scale + right_scale + right - left) / 2
    rise = np.log(peak / left_scale)
    total = rise + np.log(peak / right_scale)
    counts = np.fmin(np.fmax(np.ceil(total / _GRADING), 1), _MAX_PANELS).astype(int)
    gap = np.repeat(np.arange(len(counts)), counts)
    step = np.arange(len(gap)) - (np.cumsum(counts) - counts)[gap]

    def edge(step: Indices) -> Array:
        fraction = step / counts[gap]
        t, rest = fraction * total[gap], (1 - fraction) * total[gap]
        from_left = (step == 0) | ((t < rise[gap]) & (fraction < 1))
        return np.where(
            from_left, left[gap] + left_scale[gap] * np.expm1(t), right[gap] - right_scale[gap] * np.expm1(rest)
        )

    return Intervals(owner[gap], edge(step), edge(step + 1))


def integrate_panels(
    function: Integrand, panels: Intervals, rule: Rule, tolerance: Array, floor: Array, resolution: Array
) -> Array:
    """Halve panels until each errs by less than `tolerance` times (the integral of the size + `floor`).

    `function(x, owner)` maps nodes of shape (nodes, panels) to values of shape (functions, nodes, panels). `floor` and
    the result have shape (functions, integrals). A panel narrower than `resolution` is at the limit of rounding. An
    integral that does not settle, as at a pole, is NaN.
    """
    total, settled = np.zeros(floor.shape), np.array(floor, dtype=float)
    count = len(tolerance)

    def is_rough(panels: Intervals, depth: int) -> Mask:
        owner, left, right = panels
        value, size, error = _evaluate_panels(function, panels, rule)
        scale = (settled + _sum_by_owner(size, owner, count))[:, owner]
        rough = (error > 0.3 * tolerance[owner] * scale).any(axis=0)
        narrow = right - left <= resolution[owner]
        spent = narrow | (np.bincount(owner[rough & ~narrow], minlength=count)[owner] > _MAX_PANELS / 2)
        spent |= depth == _MAX_HALVINGS
        # Rounding noise in the integrand also uses up the panels, but it leaves only a small error.
        noise = np.maximum(tolerance[owner], np.where(narrow, 1e-5, 1e-8))
        value[:, rough & spent & (error > noise * scale).any(axis=0)] = np.nan
        rough &= ~spent
        total[:] += _sum_by_owner(value[:, ~rough], owner[~rough], count)
        settled[:] += _sum_by_owner(size[:, ~rough], owner[~rough], count)
        return rough

    refine(panels, is_rough, _MAX_HALVINGS + 1)
    return total


def settle_panels(function: Integrand, panels: Intervals, order: int, tolerance: float) -> Intervals:
    """Halve each panel until its integral agrees with that over its halves, to `tolerance` of the total of all.

    That measures the error of the Gauss rule itself, so it leaves fewer panels than `apply_rule`'s cautious estimate.
    `function` takes flat arrays.
    """
    nodes, weights = gauss_rule(order)
    most, whole, settled = _MOST_GROWTH * len(panels.owner), np.empty(0), np.zeros(1)

    def is_rough(panels: Intervals, depth: int) -> Mask:
        nonlocal whole, settled
        count = len(panels.owner)
        if count >= most:  # panels that keep multiplying are chasing the noise of the integrand
            return np.zeros(count, dtype=bool)
        # At first the panels go with their halves in one call, whose overhead can exceed its work.
        owner, left, right = panels.halved() if depth else joined([panels, panels.halved()])
        values = function((left[:, None] + np.outer(right - left, nodes)).ravel(), np.repeat(owner, order))
        values = values.reshape(len(values), -1, order) * (right - left)[:, None]
        sums, sizes = values @ weights, np.abs(values[:, -2 * count :]) @ weights
        halves, whole = sums[:, -2 * count :], whole if depth else sums[:, :count]
        error = np.abs(halves[:, :count] + halves[:, count:] - whole)
        rough = np.any(error > tolerance * (settled + sizes.sum(axis=1))[:, None] + 1e-290, axis=0)
        again = np.tile(rough, 2)
        whole, settled = halves[:, again], settled + sizes[:, ~again].sum(axis=1)
        return rough

    return refine(panels, is_rough, _DEEPEST)


def _evaluate_panels(function: Integrand, panels: Intervals, rule: Rule) -> Array:
    parts = []
    for part in in_slices(len(panels.owner), _PANELS_AT_ONCE):
        owner, left, right = panels.select(part)
        values = function(left + (right - left) * rule.nodes[:, None], owner)
        parts.append(np.array(apply_rule(rule, values)) * (right - left))
    return np.concatenate(parts, axis=-1)


def _sum_by_owner(values: Array, owner: Indices, count: int) -> Array:
    return np.array([np.bincount(owner, row, minlength=count) for row in values])
