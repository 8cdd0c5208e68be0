"""Names for arrays, by what they hold; and ways to stack, pad and cut them."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.floating]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]
# An array, or a number that broadcasts with one.
Numbers = Array | float


def in_slices(count: int, step: int) -> Iterator[slice]:
    """Consecutive parts of an axis, to bound the memory of work along it."""
    return (slice(start, start + step) for start in range(0, count, step))


def stack_values(values: Sequence[ArrayLike], shape: tuple[int, ...]) -> Array:
    """What a generated function returned, as one array of shape (len(values), *shape)."""
    stacked = np.empty((len(values), *shape))
    for index, value in enumerate(values):
        stacked[index] = value
    return stacked


def compact_rows(values: Array) -> Array:
    """Each column sorted, with infinities as NaN, and without the rows that are then all NaN."""
    values = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0)
    return values[~np.isnan(values).all(axis=1)]


def pad_by_owner(values: Array, owner: Indices, count: int) -> Array:
    """Values that belong to owners 0, ..., count - 1 as one column for each owner, filled up with NaN."""
    order = np.argsort(owner, kind="stable")
    sizes = np.bincount(owner, minlength=count)
    padded = np.full((sizes.max(initial=0), count), np.nan)
    padded[np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner[order]], owner[order]] = values[order]
    return padded
