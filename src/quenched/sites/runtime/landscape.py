"""The shape of an energy h(f, y) in f, surveyed once for each distinct label.

What cannot be solved for in the expression of h is found by bisection between the probes.
"""

import copy
from collections.abc import Callable
from functools import cached_property

import numpy as np

from quenched.numerics.roots import bisect
from quenched.sites.runtime.averaging import Features
from quenched.sites.runtime.probes import EnergyFormulas, Generated, ProbedEnergy
from quenched.support.arrays import Array, Indices, Mask, pad_by_owner, stack_values

_HALVINGS = 70
_OVERFLOWING = 1e30


class Landscape(ProbedEnergy):
    """The probes of h, with the kinks and landmarks that only a search finds, and what they say about its shape."""

    def __init__(self, formulas: EnergyFormulas, labels: Array, parameters: tuple[float, ...]) -> None:
        super().__init__(formulas, labels, parameters)
        self._first: ProbedEnergy = copy.copy(self)
        kinks = hidden_kinks(self)
        if formulas.residuals:
            centres, widths = hidden_landmarks(self, formulas.residuals)
            self.centres, self.widths = np.vstack([self.centres, centres]), np.vstack([self.widths, widths])
        if len(kinks) or len(self.centres) > len(self._first.centres):
            self._survey(np.vstack([self.solved_kinks, kinks]))

    @cached_property
    def trusted(self) -> Array | None:
        return trusted_range(self._first)

    @cached_property
    def concavity(self) -> Array:
        """The largest -h'' found: 0 for a convex h, and infinite at a jump, a concave kink or a gap in the support."""
        inside = self.finite[1:] & self.finite[:-1]
        size = np.abs(self.slopes[1:]) + np.abs(self.slopes[:-1])
        step, is_kink = np.diff(self.probes, axis=0), ~np.isnan(self.between)
        noise = 1e-9 * (size + np.abs(self.bends[1:]) * (np.abs(self.probes[1:]) + self.unit))
        fall = np.where(inside, -np.diff(self.slopes, axis=0) - noise - 1e-12, 0.0)
        low = np.minimum.reduce([self.values[1:], self.energy(self.between, self.columns), self.values[:-1]])
        jump = np.maximum(self.values[1:], self.values[:-1]) - low > 8 * size * step + 1e-9 * (1 + np.abs(low))
        broken = (is_kink & inside & (jump | (fall > 0))).any(axis=0)
        broken |= (~self.finite & np.isnan(self.slopes)).any(axis=0)
        at_probes = np.where(self.finite, -self.bends - 1e-12 * (1 + self.slopes**2), 0.0)
        largest = np.fmax.reduce(np.vstack([fall / step, at_probes]), axis=0, initial=0.0)
        return np.where(broken, np.inf, largest)

    @cached_property
    def support(self) -> tuple[Array, Array]:
        """Bounds on the f at which h is finite. An overflow is no bound."""
        rises, falls = ~self.finite[:-1] & self.finite[1:], self.finite[:-1] & ~self.finite[1:]
        lower = np.fmax.reduce(np.where(rises & (self.slopes[:-1] == -np.inf), self.between, np.nan), initial=-np.inf)
        upper = np.fmin.reduce(np.where(falls & (self.slopes[1:] == np.inf), self.between, np.nan), initial=np.inf)
        return lower, upper

    @cached_property
    def _feature_points(self) -> Array:
        points = np.vstack([self.sides, *(self.centres + offset * self.widths for offset in (-3, 0, 3))])
        widths = np.vstack([0 * self.sides, *[self.widths] * 3])
        value, slope, bend = self.derivatives(points, self.columns)
        points[~(value < np.inf)] = np.nan
        # A well that is not convex acts on fields near it, wherever its slope would send them.
        wells = (self.concavity > 0) & (widths > 0)
        return np.array([points, widths, np.where(wells, 0.0, slope), np.where(wells, 0.0, np.fmax(bend, 0.0))])

    def features(self, G: Array, column: Indices, smoothed: bool) -> Features:
        """The images in w = f + G h'(f) of the kinks and landmarks. The Bayesian integral smooths them over sqrt(G)."""
        points, widths, slope, bend = self._feature_points[:, :, column]
        widths = np.where(widths > 0, widths * (1 + G * bend), widths)
        return Features(points + G * slope, np.sqrt(widths**2 + 2.25 * G) if smoothed else widths)


def hidden_kinks(landscape: ProbedEnergy) -> Array:
    """The zeros of the switches, and the ends of the range where h is real."""

    def tests(*arguments: Array) -> list[Mask]:
        found = [value > 0 for value in landscape.formulas.switches(*arguments)]
        return [*found, np.isnan(landscape.formulas.energy(*arguments)[0])] if landscape.undefined.any() else found

    _, right, column, _ = _crossings(landscape, tests)
    return pad_by_owner(right, column, len(landscape.columns))


def hidden_landmarks(landscape: ProbedEnergy, residuals: Generated) -> tuple[Array, Array]:
    """The centres and widths of the bends at the zeros of the residuals, where the probes are too far apart."""
    _, centres, column, gap = _crossings(landscape, lambda *at: [x > 0 for x in residuals(*at)])
    steps = gap * 2.0 ** np.arange(-40, 3)[:, None]
    middle = landscape.energy(centres, column)
    change = np.fmax(*(np.abs(landscape.energy(centres + side * steps, column) - middle) for side in (-1, 1)))
    level = np.minimum(change.max(axis=0) / 2, 1.0)
    widths = np.where(change > level, steps, np.inf).min(axis=0)
    narrow = (widths < gap / 2) & (level > 1e-9 * (1 + np.abs(middle)))
    centres, widths = (pad_by_owner(x[narrow], column[narrow], len(landscape.columns)) for x in (centres, widths))
    return centres, widths


def trusted_range(landscape: ProbedEnergy) -> Array | None:
    """Bounds on f, short of where rounding makes a finite h infinite, as in -ln(1 - tanh(f)^2). None if there are none.

    A true wall is at a kink or a switch, and an overflow is too high for any minimum to be near it.
    """
    formulas = landscape.formulas
    left, right, column, _ = _crossings(landscape, lambda *at: [formulas.energy(*at)[0] < np.inf], halvings=24)
    low, high = landscape.energy(left, column), landscape.energy(right, column)
    false = np.minimum(low, high) < _OVERFLOWING
    switches = (formulas.switches(f, *landscape.labels[:, column], *landscape.parameters) for f in (left, right))
    for before, after in zip(*switches, strict=True):
        false &= (before > 0) == (after > 0)
    if not false.any():
        return None
    wall, column, rising = left[false], column[false], (low < high)[false]
    # The digits are lost some way before the wall. A bowl's floor can be flat, so measure from its nearer end.
    floor = landscape.values[:, column] <= landscape.lowest[column] + 1
    margin = 0.3 * np.where(floor, np.abs(landscape.probes[:, column] - wall), np.inf).min(axis=0)
    bounds = np.array([[-np.inf], [np.inf]]).repeat(len(landscape.columns), axis=1)
    np.maximum.at(bounds[0], column[~rising], (wall + margin)[~rising])
    np.minimum.at(bounds[1], column[rising], (wall - margin)[rising])
    return bounds


def _crossings(
    landscape: ProbedEnergy, tests: Callable[..., list[Mask]], halvings: int = _HALVINGS
) -> tuple[Array, Array, Indices, Array]:
    """Brackets in which one of the `tests` changes away from a kink, their columns, and their widths at the start."""

    def signs(f: Array, column: Indices) -> Array:
        return stack_values(tests(f, *landscape.labels[:, column], *landscape.parameters), f.shape)

    at_probes = signs(landscape.probes, landscape.columns)
    test, row, column = np.nonzero((at_probes[:, 1:] != at_probes[:, :-1]) & np.isnan(landscape.between))
    left, right, each = landscape.probes[row, column], landscape.probes[row + 1, column], np.arange(len(row))
    gap = right - left
    side = at_probes[test, row, column]
    left, right = bisect(lambda f: signs(f, column)[test, each] == side, left, right, halvings)
    return left, right, column, gap
