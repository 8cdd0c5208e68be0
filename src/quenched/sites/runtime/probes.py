"""An energy h(f, y), tabulated in f around the kinks and landmarks that its expression gives."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from quenched.support.arrays import Array, Indices, compact_rows, stack_values

# A generated function. Its last arguments are y, the row variables and the parameters, and it returns a list.
Generated = Callable[..., list[Array]]

_OUTWARDS = np.array([1 / 256, 1 / 32, 1 / 8, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 16, 64, 512, 2.0**14])
_AROUND_ORIGIN = np.concatenate([-_OUTWARDS, [0], _OUTWARDS])
_AROUND_FEATURE = np.array([-64, -16, -6, -3, -1.7, -1, -0.6, -0.25, 0, 0.25, 0.6, 1, 1.7, 3, 6, 16, 64])


class EnergyFormulas(Protocol):
    """What is generated from h."""

    constant: Generated  # -> [the terms of h that are free of f]. All that follows is of h without them
    energy: Generated  # f -> [h]
    derivatives: Generated  # f -> [h, h', h''], between the kinks
    kinks: Generated  # -> values of f that include the kinks, and the edges of constraints. A NaN is none
    switches: Generated  # f -> values whose changes of sign are further kinks
    landmarks: Generated  # -> [centre, width, centre, width, ...] of the places where h bends
    residuals: Generated | None  # f -> values whose changes of sign are further places where h may bend, if any
    periodic: bool  # whether h has wells without end, which no list of landmarks covers


class ProbedEnergy:
    """Kinks, landmarks and probes of h. Every array has a last axis with one column for each column of `labels`.

    `labels` holds y and the row variables in its rows. The probes are sorted values of f at which h' is tabulated: they
    bracket every minimum, and include both sides of each kink. Where h is not real it counts as infinite.
    """

    def __init__(self, formulas: EnergyFormulas, labels: Array, parameters: tuple[float, ...]) -> None:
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
        self.solved_kinks = stack_values(formulas.kinks(*labels, *parameters), self.columns.shape)
        self._survey(self.solved_kinks)

    def energy(self, f: Array, column: Indices) -> Array:
        """h at f, whose last axis goes with `column`."""
        return np.fmin(self.formulas.energy(f, *self.labels[:, column], *self.parameters)[0], np.full(f.shape, np.inf))

    def derivatives(self, f: Array, column: Indices) -> Array:
        """h, h' and h'' at f, stacked."""
        values = stack_values(self.formulas.derivatives(f, *self.labels[:, column], *self.parameters), f.shape)
        if np.isnan(values[2].sum()):
            # Where a term of h has levelled off, the chain rule can multiply an underflow by an overflow.
            lost = np.isnan(values[1:]).any(axis=0) & np.isfinite(values[0])
            if lost.any():
                found = self._differences(f[lost], np.broadcast_to(column, f.shape)[lost], values[0][lost])
                values[1:, lost] = np.where(np.isnan(values[1:, lost]), found, values[1:, lost])
        return values

    def _differences(self, f: Array, column: Indices, value: Array) -> Array:
        """h' and h'' from values of h, in a tail where it is nearly straight. They are 0 elsewhere, as at a kink."""
        step = 1e-3 * np.abs(f)
        before, after = self.energy(np.array([f - step, f + step]), column) - value
        straight = np.abs(after + before) < 1e-2 * np.abs(after - before)
        return np.where(straight, [(after - before) / (2 * step), (after + before) / step**2], 0.0)

    def margin(self, f: Array, column: Indices) -> Array:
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
