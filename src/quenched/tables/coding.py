"""Inputs as the kernel sees them: one column for each level of a category, then zero mean and unit variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quenched.errors import InputError
from quenched.support.arrays import Array, Indices
from quenched.tables.columns import Column, level_key
from quenched.tables.raw import MAX_CELLS, quoted


@dataclass(frozen=True)
class Coding:
    """How one table's columns became inputs, kept so that further rows can be treated alike."""

    levels: dict[str, tuple[str, ...] | None]  # None for a column of numbers
    mean: Array
    scale: Array

    @classmethod
    def fit(cls, columns: Sequence[Column], rows: Indices) -> "Coding":
        levels = {
            column.name: tuple(map(column.label, np.unique(column.values[rows]))) if column.kind == "category" else None
            for column in columns
        }
        return cls(levels, *mean_and_scale(_expand(levels, columns, rows)))

    def apply(self, columns: Sequence[Column], rows: Indices) -> Array:
        inputs = _expand(self.levels, columns, rows)
        inputs -= self.mean
        inputs /= self.scale
        return inputs


def mean_and_scale(values: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of each column; 1 for the deviation of a constant one."""
    # Dividing by a power of two is exact, and keeps the squares of 1e200 and 1e-200 within range.
    size = np.ldexp(1.0, np.frexp(np.abs(values).max(axis=0))[1] - 1)
    reduced = values / size
    constant = np.all(values == values[0], axis=0)
    return np.where(constant, values[0], reduced.mean(axis=0) * size), np.where(constant, 1, reduced.std(axis=0) * size)


def _expand(levels: dict[str, tuple[str, ...] | None], columns: Sequence[Column], rows: Indices) -> Array:
    widths = {name: 1 if found is None else len(found) for name, found in levels.items()}
    if sum(widths.values()) * len(rows) > MAX_CELLS:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"{len(rows)} rows of {sum(widths.values())} inputs are too many to hold. Column {quoted(widest)} alone "
            f"gives {widths[widest]}: leave it out with --drop."
        )
    parts = []
    for (name, wanted), column in zip(levels.items(), columns, strict=True):
        values = column.values[rows]
        if wanted is None:
            if column.kind == "category":
                raise InputError(f"column {quoted(name)} holds numbers in the first table, but text in this one.")
            parts.append(values[:, None])
        else:
            positions = {level_key(level): position for position, level in enumerate(wanted)}
            exact = {level: position for position, level in enumerate(wanted)}
            distinct, codes = np.unique(values, return_inverse=True)
            labels = map(column.label, distinct)
            found = np.array([exact.get(label, positions.get(level_key(label), -1)) for label in labels])
            parts.append(found[codes][:, None] == np.arange(len(wanted)))
    return np.hstack(parts, dtype=float)
