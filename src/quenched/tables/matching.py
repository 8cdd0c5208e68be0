"""How surely a row's numbers are the sum, mean or extreme of a block of other rows.

An ordinary row can match by chance, so a match is weighed. Its evidence is minus the logarithm of the chance that an
ordinary cell would come as close, added over the columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quenched.support.arrays import Array, Indices, Mask

SURE, DOUBTFUL, SLIGHT = np.log([10_000, 300, 20]).tolist()
_EXTREMES, _SUM = slice(0, 2), 2  # among the statistics
_DIGITS = 7  # single precision, and more than most spreadsheets show


@dataclass(frozen=True)
class Running:
    """The running figures of some rows, by column; or of one such block for each row that is judged."""

    count: Array
    total: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, values: Array) -> "Running":
        low, high = (extreme.reduce(values, initial=np.nan) for extreme in (np.fmin, np.fmax))
        return cls(np.sum(~np.isnan(values), axis=0), np.nansum(values, axis=0), low, high)

    @classmethod
    def above_each(cls, values: Array) -> "Running":
        above = np.vstack([np.full_like(values[:1], np.nan), values[:-1]])
        low, high = np.fmin.accumulate(above), np.fmax.accumulate(above)
        return cls(np.cumsum(~np.isnan(above), axis=0), np.nancumsum(above, axis=0), low, high)

    def __add__(self, other: "Running") -> "Running":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Running(self.count + other.count, self.total + other.total, low, high)


@dataclass(frozen=True)
class Match:
    """For each row that was judged."""

    evidence: Array  # -inf where most of its numbers match nothing
    whole: Mask  # all of its numbers match
    towers: Mask  # one of them is a sum that is larger than any of the block's numbers, and than the next row's


class Cells:
    """A table's numbers, NaN where there is none, and how common each is in its column.

    `marked` rows differ from the rest in something else, such as a label of their own or a gap.
    """

    def __init__(self, values: Array, marked: Mask) -> None:
        import pandas as pd

        self.values, self.marked = values, marked
        self.unit = _last_place(values)
        self.step = np.nan_to_num(np.nanquantile(self.unit, 0.25, axis=0))  # the column's own rounding
        self.unit = np.where(np.isnan(self.unit), self.step, self.unit)
        spread = [_commonness(column, step) for column, step in zip(values.T, self.step, strict=True)]
        self.twins, self.density = (np.column_stack(part) for part in zip(*spread, strict=True))
        copied = pd.DataFrame(values).duplicated().to_numpy()
        # A copy of the largest or the middle row may be just that. It says no more than that copies are rare.
        self.ceiling = np.where(copied, min(DOUBTFUL, -np.log(copied.mean())), np.inf)
        self.next = np.nan_to_num(np.abs(np.vstack([values[1:], np.zeros_like(values[:1])])))

    def __len__(self) -> int:
        return len(self.values)

    def match(self, rows: slice | Indices, block: Running, more: Sequence[Array] = ()) -> Match:
        """Each column may have its own statistic. `more` adds others, such as the median."""
        cells, unit = self.values[rows], self.unit[rows]
        statistics = np.broadcast_arrays(block.low, block.high, block.total, block.total / block.count, *more, cells)
        gap = np.where(block.count > 0, np.abs(cells - np.stack(statistics[:-1])), np.inf)
        rounding = unit / 2 + 1e-6 * np.abs(cells)
        # The terms may be rounded too, as they are shown. But small whole numbers are counts, and exact.
        span = np.maximum(block.high, cells) - np.minimum(block.low, cells)
        near = gap <= rounding + np.minimum(self.step / 2, 0.02 * span)
        near[_SUM] = gap[_SUM] <= rounding + np.minimum(self.step * np.sqrt(block.count), 0.02 * span)
        near[_EXTREMES] = gap[_EXTREMES] <= np.maximum(rounding, self.step / 2)
        present = np.sum(~np.isnan(cells), axis=1)
        whole = (near.any(axis=0).sum(axis=1) == present) & (present > 0)
        near[_EXTREMES] &= whole[:, None]  # every table has rows that repeat some of its extremes
        matched = near.any(axis=0).sum(axis=1)
        height = np.abs(cells) / np.maximum(np.maximum(-block.low, block.high), self.next[rows])
        towers = np.any(near[_SUM] & (height > 1), axis=1)
        most = (2 * matched > present) | ((2 * matched == present) & (towers | self.marked[rows]) & (present > 0))

        evidence = np.full(len(cells), -np.inf)
        if most.any():
            chosen = np.arange(*rows.indices(len(self)))[most] if isinstance(rows, slice) else rows[most]
            gap = np.where(near[:, most], gap[:, most], np.inf)
            evidence[most] = self._weigh(chosen, gap, span[most], height[most]) - SLIGHT * (present - matched)[most]
        return Match(evidence, whole, towers)

    def _weigh(self, rows: Indices, gap: Array, span: Array, height: Array) -> Array:
        """The chance of coming within `gap` is the larger of that in the whole column and that within the block."""
        window = np.maximum(2 * gap, np.minimum(self.unit[rows], self.step))
        window[_EXTREMES] = np.maximum(window[_EXTREMES], self.unit[rows])  # a round one is often a bound
        twins = np.stack([self.twins[rows]] * len(gap))
        twins[_EXTREMES] -= 1  # an extreme repeats a cell in any case
        in_block = window / (span + window) / np.fmax(height, 1)
        chance = np.maximum(np.maximum(twins / len(self), window * self.density[rows]), in_block)
        evidence = -np.log(np.clip(np.nan_to_num(chance, nan=1.0), 1e-9, 1))
        # Small whole numbers match in many columns at once, since columns are not independent. So do a grid's corners.
        evidence *= (evidence >= np.where(height > 1.5, SLIGHT / 2, SLIGHT)) & (self.values[rows] != 0)
        evidence[_EXTREMES] *= (twins[_EXTREMES] < 2) | self.marked[rows, None]
        # A row usually has one statistic throughout, and any other costs the choice.
        total = np.maximum(evidence, evidence.max(axis=0) - np.log(len(gap))).sum(axis=2).max(axis=0)
        near = np.isfinite(gap) | np.isnan(self.values[rows])
        total = np.where(np.all(near[_SUM], axis=1), total, np.minimum(total, self.ceiling[rows]))
        # The first row of a sorted table has the least value of each key, and a rare one in only a few columns.
        telling = (np.mean(evidence.max(axis=0) > 0, axis=1) > 0.5) | self.marked[rows]
        return np.where(np.all(np.any(near[_EXTREMES], axis=0), axis=1) & ~telling, np.minimum(total, DOUBTFUL), total)


def _last_place(values: Array) -> Array:
    """What each number may have been rounded to: 0.01 for 3.25, 1 for 120, and 1000 for 125000, as in 1.25E+05."""
    size = 10 ** np.floor(np.log10(np.where(values == 0, np.nan, np.abs(values))))
    unit = size * 10.0 ** (1 - _DIGITS)
    for digits in range(_DIGITS - 1, 0, -1):
        trial = size * 10.0 ** (1 - digits)
        unit = np.where(np.abs(values / trial - np.round(values / trial)) < 1e-8, trial, unit)
    return np.minimum(unit, np.maximum(1, size / 100))


def _commonness(column: Array, step: float) -> tuple[Array, Array]:
    """How many other cells have each one's value, and the density of the column about it."""
    ordered = np.sort(column[~np.isnan(column)])
    count, reach = len(ordered), int(np.sqrt(len(ordered)))
    first, past = np.searchsorted(ordered, column), np.searchsorted(ordered, column, side="right")
    low, high = np.clip(first - reach, 0, count - 1), np.clip(past - 1 + reach, 0, count - 1)
    density = (high - low) / count / (ordered[high] - ordered[low] + step)
    # Far beyond the others it falls as the square of the distance.
    width = ordered[-2] - ordered[1] + step
    beyond = np.maximum(0, np.maximum(column - ordered[-2], ordered[1] - column))
    return past - first - 1.0, density * width / (width + beyond)
