"""A table's columns as the solver sees them: centred for an intercept, and merged where they are copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quenched.errors import InputError
from quenched.solvers.fields import Fields
from quenched.support.arrays import Array, Indices, Mask

#: The cavity of a weight that no row sees.
IDLE = (0.0, 0.0, 1e8)


@dataclass(frozen=True)
class Design:
    """The table's column j, less `means[j]`, is `sign[j]` times column `column[j]` of X, which has that many `copies`.

    A convex prior is least when copies share their weight equally, so that one weight can stand for their sum.
    `free` counts the directions that no row sees, and the `dependent` columns are those that have a part in one. With
    more columns than rows, all have. A column of zeros is left out of X, and its `column` is one past the last.
    """

    X: Array
    means: Array
    column: Indices
    sign: Array
    copies: Array
    norms: Array
    free: int
    dependent: Mask
    intercept: bool

    @classmethod
    def of(cls, inputs: Array, intercept: bool, signs: Sequence[int]) -> "Design":
        """A column is a copy if it is another times one of `signs`, to 9 digits."""
        means, sizes = inputs.mean(axis=0) * intercept, np.sqrt(np.mean(inputs**2, axis=0))
        X = inputs - means
        X[:, np.abs(X).max(axis=0) <= 1e-12 * sizes] = 0.0
        first, sign = np.arange(X.shape[1]), np.ones(X.shape[1])
        probe = np.random.default_rng(0).normal(size=len(X)) @ X
        order = np.argsort(np.abs(probe) if -1 in signs else probe, kind="stable")
        for before, j in zip(order, order[1:] if signs else (), strict=False):
            for factor in signs:
                if np.abs(X[:, j] - factor * X[:, before]).max() <= 1e-9 * np.abs(X[:, j]).max():
                    first[j], sign[j] = first[before], factor * sign[before]
        used = X.any(axis=0)
        if not used.any():
            raise InputError(f"Every input is {'constant' if intercept else 0}, so the weights have nothing to act on.")
        kept, copies = np.unique(first[used], return_counts=True)
        X, column = X[:, kept], np.where(used, np.searchsorted(kept, first), len(kept))
        norms = np.sqrt(np.mean(X**2, axis=0))
        # What single precision leaves of an exact dependence counts as one.
        _, lengths, directions = np.linalg.svd(X / norms, full_matrices=False)
        seen = directions[lengths > 1e-5 * np.sqrt(len(X))]
        dependent = np.sum(seen**2, axis=0) < 1 - 1e-6
        return cls(X, means, column, sign, copies.astype(float), norms, len(kept) - len(seen), dependent, intercept)

    @cached_property
    def usual(self) -> Array:
        """The value that most rows have in each column, if an intercept can take it up, and else 0."""
        return np.median(self.X, axis=0) * self.intercept

    @cached_property
    def marked(self) -> Mask:
        """The entries that differ from it, as those of a category's level do."""
        return np.abs(self.X - self.usual) > 1e-9 * self.norms

    @cached_property
    def marks(self) -> Indices:
        """How many entries of each column are `marked`."""
        return np.count_nonzero(self.marked, axis=0)

    def shared(self, cavity: Fields) -> Fields:
        """The cavity of one copy's weight, from that of their sum."""
        return Fields(cavity.R / self.copies, cavity.V / self.copies**2, cavity.G / self.copies)

    def for_each_column(self, values: Array, idle: float) -> Array:
        """From the columns of X to the table's own."""
        return np.append(values, idle)[self.column]
