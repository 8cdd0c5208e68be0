"""The shape of an energy h(f, y) in f, surveyed once for each distinct label."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from quenched.numerics.stacking import compact_rows, stack_values
from quenched.sites.runtime.averaging import Features
from quenched.sites.runtime.bisection import hidden_kinks, hidden_landmarks, trusted_range
from quenched.support.arrays import Array

# A generated function. Its last arguments are y, the row variables and the parameters, and it returns a list.
Generated = Callable[..., list[Any]]

_OUTWARDS = np.array([1 / 256, 1 / 32, 1 / 8, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 16, 64, 512, 2.0**14])
_AROUND_ORIGIN = np.concatenate([-_OUTWARDS, [0], _OUTWARDS])
_AROUND_FEATURE = np.array([-64, -16, -6, -3, -1.7, -1, -0.6, -0.25, 0, 0.25, 0.6, 1, 1.7, 3, 6, 16, 64])


class EnergyFormulas(Protocol):
    """What is generated from h."""

    @property
    def energy(self) -> Generated:
        """f -> [h]."""

    @property
    def derivatives(self) -> Generated:
        """f -> [h, h', h''], between the kinks."""

    @property
    def kinks(self) -> Generated:
        """-> values of f that include the kinks, and the edges of constraints. A NaN is none."""

    @property
    def switches(self) -> Generated:
        """f -> values whose changes of sign are further kinks."""

    @property
    def landmarks(self) -> Generated:
        """-> [centre, width, centre, width, ...] of the places where h bends."""

    @property
    def residuals(self) -> Generated:
        """f -> values whose changes of sign are further places where h may bend."""

    @property
    def periodic(self) -> bool:
        """Whether h has wells without end, which no list of landmarks covers."""


class Landscape:
    """Kinks, landmarks and probes of h. Every array has a last axis with one column for each column of `labels`.

    `labels` holds y and the row variables in its rows. The probes are sorted values of f at which h' is tabulated: they
    bracket every minimum, and include both sides of each kink. Where h is not real it counts as infinite.
    """

    def __init__(self, formulas: EnergyFormulas, labels: Array, parameters: tuple[Any, ...]) -> None:
        self.formulas, self.labels, self.parameters = formulas, labels, parameters
        self.columns = np.arange(labels.shape[1])
        self.unit = np.abs(labels[0]) + (labels[0] == 0) * 1e-3
        marks = stack_values(formulas.landmarks(*labels, *parameters), self.columns.shape)
        known = np.isfinite(marks[::2]) & (marks[1::2] > 0)
        self.centres = np.where(known, marks[::2], np.nan)
        bend = np.abs(self.derivatives(self.centres, self.columns)[2])
        self.widths = np.where(
            known, np.fmin(marks[1::2], np.where(bend < np.inf, 1.5 / np.sqrt(bend), np.inf)), np.nan
        )
        kinks = stack_values(formulas.kinks(*labels, *parameters), self.columns.shape)
        self._survey(kinks)
        hidden = hidden_kinks(self)
        self.trusted = trusted_range(self)
        centres, widths = hidden_landmarks(self)
        if len(hidden) or len(centres):
            self.centres, self.widths = np.vstack([self.centres, centres]), np.vstack([self.widths, widths])
            self._survey(np.vstack([kinks, hidden]))

    def energy(self, f: Array, column: Array) -> Array:
        """h at f, whose last axis goes with `column`."""
        return np.fmin(self.formulas.energy(f, *self.labels[:, column], *self.parameters)[0], np.full(f.shape, np.inf))

    def derivatives(self, f: Array, column: Array) -> Array:
        """h, h' and h'' at f, stacked."""
        values = stack_values(self.formulas.derivatives(f, *self.labels[:, column], *self.parameters), f.shape)
        if np.isnan(values[2].sum()):
            # Where a term of h has levelled off, the chain rule can multiply an underflow by an overflow.
            lost = np.isnan(values[1:]).any(axis=0) & np.isfinite(values[0])
            if lost.any():
                found = self._differences(f[lost], np.broadcast_to(column, f.shape)[lost], values[0][lost])
                values[1:, lost] = np.where(np.isnan(values[1:, lost]), found, values[1:, lost])
        return values

    def _differences(self, f: Array, column: Array, value: Array) -> Array:
        """h' and h'' from values of h, in a tail where it is nearly straight. They are 0 elsewhere, as at a kink."""
        step = 1e-3 * np.abs(f)
        before, after = self.energy(np.array([f - step, f + step]), column) - value
        straight = np.abs(after + before) < 1e-2 * np.abs(after - before)
        return np.where(straight, [(after - before) / (2 * step), (after + before) / step**2], 0.0)

    def margin(self, f: Array, column: Array) -> Array:
        """A step that takes f clear of the rounding in a kink's position."""
        return 2.0**-48 * (np.abs(f) + self.unit[column])

    def _survey(self, kinks: Array) -> None:
        kinks = compact_rows(kinks)
        kinks[1:][np.diff(kinks, axis=0) < 4 * self.margin(kinks[1:], self.columns)] = np.nan
        self.kinks = compact_rows(kinks)
        margins = self.margin(self.kinks, self.columns)
        self.sides = np.vstack([self.kinks - margins, self.kinks + margins])
        marks = zip(self.centres, self.widths, strict=True)
        groups = [np.broadcast_to(_AROUND_ORIGIN[:, None], (len(_AROUND_ORIGIN), len(self.columns))), self.sides]
        groups += [centre + width * _AROUND_FEATURE[:, None] for centre, width in marks]
        groups += [centre + self.unit * _AROUND_FEATURE[4:-4, None] / 4 for centre in (*self.kinks, self.labels[0])]
        probes = np.nan_to_num(np.vstack(groups), nan=0.0, posinf=0.0, neginf=0.0)
        for kink, margin in zip(self.kinks, margins, strict=True):
            probes = np.where(np.abs(probes - kink) < margin / 2, kink + margin, probes)
        self.probes = np.sort(probes, axis=0)
        self.values, self.slopes, self.bends = self.derivatives(self.probes, self.columns)
        self.undefined = np.isnan(self.values)
        self.finite = self.values < np.inf
        self.values[~self.finite] = np.inf
        self.lowest = self.values.min(axis=0)
        # Outside its support, h is a wall that pushes inwards.
        self.slopes[~self.finite] = np.nan
        self.slopes[~np.logical_or.accumulate(self.finite, axis=0)] = -np.inf
        self.slopes[~np.logical_or.accumulate(self.finite[::-1], axis=0)[::-1]] = np.inf
        self.between = np.full(self.probes[1:].shape, np.nan)  # the kink between a probe and the next, if any
        for kink in self.kinks:
            self.between = np.where((self.probes[:-1] < kink) & (kink < self.probes[1:]), kink, self.between)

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

    def features(self, G: Array, column: Array, smoothed: bool) -> Features:
        """The images in w = f + G h'(f) of the kinks and landmarks. The Bayesian integral smooths them over sqrt(G)."""
        points, widths, slope, bend = self._feature_points[:, :, column]
        widths = np.where(widths > 0, widths * (1 + G * bend), widths)
        return Features(points + G * slope, np.sqrt(widths**2 + 2.25 * G) if smoothed else widths)
