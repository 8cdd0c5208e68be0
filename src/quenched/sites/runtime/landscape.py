"""The shape of an energy h(f, y) in f, surveyed once for each distinct label."""

from functools import cached_property

import numpy as np

from quenched.sites.runtime.averaging import Features
from quenched.sites.runtime.bisection import hidden_kinks, hidden_landmarks, trusted_range
from quenched.sites.runtime.probes import EnergyFormulas, ProbedEnergy
from quenched.support.arrays import Array, Indices


class Landscape(ProbedEnergy):
    """The probes of h, with the kinks and landmarks that only a search finds, and what they say about its shape."""

    def __init__(self, formulas: EnergyFormulas, labels: Array, parameters: tuple[float, ...]) -> None:
        super().__init__(formulas, labels, parameters)
        kinks = hidden_kinks(self)
        self.trusted = trusted_range(self)
        centres, widths = hidden_landmarks(self)
        if len(kinks) or len(centres):
            self.centres, self.widths = np.vstack([self.centres, centres]), np.vstack([self.widths, widths])
            self._survey(np.vstack([self.solved_kinks, kinks]))

    @cached_property
    def concavity(self) -> Array:
        """The largest -h'' found: 0 for a convex h, and infinite at a jump, a concave kink or a gap in the support."""
        inside = self.finite[1:] & self.finite[:-1]
        size = np.abs(self.slopes[1:]) + np.abs(self.slopes[:-1])
        step, is_kink = np.diff(self.probes, axis=0), ~np.isnan(self.between)
        noise = 1e-9 * (size + np.abs(self.bends[1:]) * (np.abs(self.probes[1:]) + self.unit))
        fall = np.where(inside, -np.diff(self.slopes, axis=0) - noise - 1e-12, 0.0)
        jump = np.abs(np.diff(self.values, axis=0)) > 8 * size * step + 1e-9 * (1 + np.abs(self.values[1:]))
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
