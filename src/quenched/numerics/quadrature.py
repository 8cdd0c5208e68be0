"""Adaptive quadrature of many integrals at once, on panels held in flat arrays."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e, legendre

from quenched.support.arrays import Array

_GRADING = 0.8  # the logarithm of the largest ratio between the widths of neighbouring panels
_MAX_HALVINGS = 70
_MAX_PANELS = 256  # for one integral at one depth
_PANELS_AT_ONCE = 2048


class Rule(NamedTuple):
    """Nodes, weights that sum to 1, and the rows that give the interpolant's two highest coefficients."""

    nodes: Array
    weights: Array
    highest: Array


class Panels(NamedTuple):
    """Intervals, each with the index of the integral that it belongs to."""

    owner: Array
    left: Array
    right: Array

    def select(self, which: Array | slice) -> "Panels":
        return Panels(self.owner[which], self.left[which], self.right[which])


@cache
def hermite_rule(count: int) -> Rule:
    """Gauss-Hermite, for the standard normal."""
    nodes, weights = hermite_e.hermegauss(count)
    weights = weights / weights.sum()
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


def apply_rule(rule: Rule, values: Array, floor: Array | float = 0.0) -> tuple[Array, Array, Array]:
    """The mean, the mean size and an error estimate, for values of shape (functions, nodes, integrals).

    A Gauss rule errs by the coefficient of twice its order, which is extrapolated from the last two that it can see.
    """
    size = rule.weights @ np.abs(values) + floor
    tail = np.abs(rule.highest @ values).sum(axis=1)
    return rule.weights @ values, size, tail * np.sqrt(np.fmin(tail / size, 1.0))


def graded_panels(centres: Array, scales: Array, lower: Array, upper: Array) -> Panels:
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

    def edge(step: Array) -> Array:
        fraction = step / counts[gap]
        t, rest = fraction * total[gap], (1 - fraction) * total[gap]
        from_left = (step == 0) | ((t < rise[gap]) & (fraction < 1))
        return np.where(
            from_left, left[gap] + left_scale[gap] * np.expm1(t), right[gap] - right_scale[gap] * np.expm1(rest)
        )

    return Panels(owner[gap], edge(step), edge(step + 1))


def integrate_panels(
    function: Callable[[Array, Array], Array],
    panels: Panels,
    rule: Rule,
    tolerance: Array,
    floor: Array,
    resolution: Array,
) -> Array:
    """Halve panels until each errs by less than `tolerance` times (the integral of the size + `floor`).

    `function(x, owner)` maps nodes of shape (nodes, panels) to values of shape (functions, nodes, panels). `floor` and
    the result have shape (functions, integrals). A panel narrower than `resolution` is at the limit of rounding, and is
    kept. An integral that does not settle is NaN.
    """
    total, settled = np.zeros(floor.shape), np.array(floor, dtype=float)
    count = len(tolerance)
    for depth in range(_MAX_HALVINGS + 1):
        owner, left, right = panels
        if not len(owner):
            break
        value, size, error = _evaluate_panels(function, panels, rule)
        scale = (settled + _sum_by_owner(size, owner, count))[:, owner]
        rough = (error > 0.3 * tolerance[owner] * scale).any(axis=0) & (right - left > resolution[owner])
        spent = (np.bincount(owner[rough], minlength=count)[owner] > _MAX_PANELS / 2) | (depth == _MAX_HALVINGS)
        # Rounding noise in the integrand also uses up the panels, but it leaves only a small error.
        value[:, rough & spent & (error > np.maximum(tolerance[owner], 1e-8) * scale).any(axis=0)] = np.nan
        rough &= ~spent
        total += _sum_by_owner(value[:, ~rough], owner[~rough], count)
        settled += _sum_by_owner(size[:, ~rough], owner[~rough], count)
        owner, left, right = panels.select(rough)
        middle = (left + right) / 2
        panels = Panels(np.concatenate([owner, owner]), np.concatenate([left, middle]), np.concatenate([middle, right]))
    return total


def _evaluate_panels(function: Callable[[Array, Array], Array], panels: Panels, rule: Rule) -> Array:
    parts = []
    for start in range(0, len(panels.owner), _PANELS_AT_ONCE):
        owner, left, right = panels.select(slice(start, start + _PANELS_AT_ONCE))
        values = function(left + (right - left) * rule.nodes[:, None], owner)
        parts.append(np.array(apply_rule(rule, values)) * (right - left))
    return np.concatenate(parts, axis=-1)


def _sum_by_owner(values: Array, owner: Array, count: int) -> Array:
    return np.array([np.bincount(owner, row, minlength=count) for row in values])
