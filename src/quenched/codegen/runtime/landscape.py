"""The shape of an energy h(f, y) in f, surveyed once for each distinct label."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from quenched.arrays import Array
from quenched.codegen.runtime.averaging import Features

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
    def periodic(self) -> bool:
        """Whether h has wells without end, which no list of landmarks covers."""


def stack_values(values: list[Any], shape: tuple[int, ...]) -> Array:
    """What a generated function returned, as one array of shape (len(values), *shape)."""
    stacked = np.empty((len(values), *shape))
    for index, value in enumerate(values):
        stacked[index] = value
    return stacked


def compact_rows(values: Array) -> Array:
    """Each column sorted, with infinities as NaN, and without the rows that are then all NaN."""
    values = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0)
    return values[~np.isnan(values).all(axis=1)]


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
        hidden = self._hidden_kinks()
        self.trusted = self._trusted_range()
        if len(hidden):
            self._survey(np.vstack([kinks, hidden]))

    def energy(self, f: Array, column: Array) -> Array:
        """h at f, whose last axis goes with `column`."""
        return np.fmin(self.formulas.energy(f, *self.labels[:, column], *self.parameters)[0], np.full(f.shape, np.inf))

    def derivatives(self, f: Array, column: Array) -> Array:
        """h, h' and h'' at f, stacked."""
        values = stack_values(self.formulas.derivatives(f, *self.labels[:, column], *self.parameters), f.shape)
        if np.isnan(values[2].sum()):
            # Where a finite h has levelled off, the chain rule can multiply an underflow by an overflow.
            values[np.isnan(values) & np.isfinite(values[0])] = 0
        return values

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

    def _hidden_kinks(self) -> Array:
        """The kinks that could not be solved for, and the ends of the range where h is real, by bisection."""

        def signs(f: Array, column: Array) -> Array:
            arguments = (f, *self.labels[:, column], *self.parameters)
            tests = [value > 0 for value in self.formulas.switches(*arguments)]
            if self.undefined.any():
                tests.append(np.isnan(self.formulas.energy(*arguments)[0]))
            return stack_values(tests, f.shape)

        at_probes = signs(self.probes, self.columns)
        test, row, column = np.nonzero((at_probes[:, 1:] != at_probes[:, :-1]) & np.isnan(self.between))
        left, right, each = self.probes[row, column], self.probes[row + 1, column], np.arange(len(row))
        for _ in range(70 if len(row) else 0):
            middle = (left + right) / 2
            same = signs(middle, column)[test, each] == at_probes[test, row, column]
            left, right = np.where(same, middle, left), np.where(same, right, middle)
        return pad_by_owner(right, column, len(self.columns))

    def _trusted_range(self) -> Array | None:
        """Bounds on f, short of where rounding makes a finite h infinite, as in ln(1 - tanh(f)^2). None if it never does.

        A true wall is at a kink or a switch, and an overflow is too high for any minimum to be near it.
        """
        row, column = np.nonzero((self.finite[1:] != self.finite[:-1]) & np.isnan(self.between))
        inner = row + self.finite[row + 1, column]
        inside, outside = self.probes[inner, column], self.probes[2 * row + 1 - inner, column]
        for _ in range(24 if len(row) else 0):
            middle = (inside + outside) / 2
            finite = self.energy(middle, column) < np.inf
            inside, outside = np.where(finite, middle, inside), np.where(finite, outside, middle)
        false = self.energy(inside, column) < 1e30
        switches = (self.formulas.switches(f, *self.labels[:, column], *self.parameters) for f in (inside, outside))
        for before, after in zip(*switches, strict=True):
            false &= (before > 0) == (after > 0)
        if not false.any():
            return None
        bounds = np.array([[-np.inf], [np.inf]]).repeat(len(self.columns), axis=1)
        # The digits are lost some way before the wall. A bowl's floor can be flat, so measure from its nearer end.
        floor = self.values[:, column] <= self.lowest[column] + 1
        distance = np.where(floor, np.abs(self.probes[:, column] - inside), np.inf).min(axis=0)
        rising = outside > inside
        np.minimum.at(bounds[1], column[false & rising], (inside - 0.3 * distance)[false & rising])
        np.maximum.at(bounds[0], column[false & ~rising], (inside + 0.3 * distance)[false & ~rising])
        return bounds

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


def pad_by_owner(values: Array, owner: Array, count: int) -> Array:
    """Values that belong to owners 0, ..., count - 1 as one column for each owner, filled up with NaN."""
    order = np.argsort(owner, kind="stable")
    sizes = np.bincount(owner, minlength=count)
    padded = np.full((sizes.max(initial=0), count), np.nan)
    padded[np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner[order]], owner[order]] = values[order]
    return padded
