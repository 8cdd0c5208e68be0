"""Rows with the same inputs. Without noise they are one example, and with different labels they cannot be fitted."""

from dataclasses import dataclass

import numpy as np

from quenched.kernels import Kernel, Precomputed
from quenched.support.arrays import Array, Indices


@dataclass(frozen=True)
class Groups:
    """Row i belongs to group `index[i]`, which starts at row `first[index[i]]` and has `counts[index[i]]` rows."""

    first: Indices
    index: Indices
    counts: Indices

    @property
    def repeats(self) -> int:
        """How many rows repeat an earlier one."""
        return len(self.index) - len(self.first)

    def conflict(self, lower: Array, upper: Array, *, strict: bool = False) -> tuple[int, int] | None:
        """Two rows of one group whose intervals have no common point, or with `strict` no common interior."""
        ceiling = np.full(len(self.first), np.inf)
        np.minimum.at(ceiling, self.index, upper)
        apart = lower >= ceiling[self.index] if strict else lower > ceiling[self.index]
        apart &= self.counts[self.index] > 1
        if not apart.any():
            return None
        row = int(apart.argmax())
        others = np.flatnonzero((self.index == self.index[row]) & (np.arange(len(lower)) != row))
        other = int(others[upper[others].argmin()])
        return min(row, other), max(row, other)


def group_rows(kernel: Kernel, inputs: Array) -> Groups:
    """Group the rows by their inputs, or for a Gram matrix by their distance under it."""
    if isinstance(kernel, Precomputed):
        own = np.diagonal(kernel.gram)
        keys = np.array([(own + own[i] - 2 * row <= 1e-13 * own[i]).argmax() for i, row in enumerate(kernel.gram)])
    else:
        # Adding 0 turns -0.0 into 0.0, so that equal rows have equal bytes.
        keys = np.ascontiguousarray(inputs + 0.0).view(f"V{inputs.itemsize * inputs.shape[1]}").ravel()
    _, first, index, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return Groups(first, index, counts)
