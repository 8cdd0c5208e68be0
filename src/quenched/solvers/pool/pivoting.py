"""A low-rank factor of the Gram matrix, grown on demand by randomly pivoted Cholesky."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from quenched.errors import InputError
from quenched.support.arrays import Array, Indices

# A remainder below this share of K(x, x) is rounding.
_EXHAUSTED = 1e-13


@dataclass(frozen=True)
class Block:
    """Some rows of L, and a sample of the remainder E = K - L'L as it stood before them.

    `left_out` is the sum over i != j of E_ij^2 for each sampled row j, and `weight @ x[sampled]` is an unbiased
    estimate of the mean of x over all rows. `share` is the part of the trace of E that these rows of L took.
    """

    rows: Array
    sampled: Indices
    weight: Array
    left_out: Array
    share: float


class PivotedCholesky:
    """K = L'L + E, with L held in blocks of rows. `gram_rows(indices)` gives rows of K, which is never formed.

    The pivots are seeded, so a factor of a given rank is the same however it was reached.
    """

    def __init__(self, gram_rows: Callable[[Indices], Array], diagonal: Array) -> None:
        self._gram_rows, self._prior = gram_rows, diagonal
        self._random = np.random.default_rng(0)
        self._remainder = diagonal.copy()
        self.blocks: list[Block] = []
        self.rank = 0

    @property
    def exhausted(self) -> bool:
        """Whether L'L is all of K, to rounding."""
        return not self._remainder.any()

    @property
    def next_block_size(self) -> int:
        """Blocks grow with the rank: small ones choose better pivots, and large ones run faster."""
        return min(max(16, 8 * (self.rank // 32)), max(64, self.rank // 16))

    def grow(self) -> None:
        """Add one block."""
        total = self._remainder.sum()
        drawn = np.searchsorted(np.cumsum(self._remainder), total * self._random.random(self.next_block_size))
        pivots, counts = np.unique(np.minimum(drawn, len(self._prior) - 1), return_counts=True)
        residual = self._gram_rows(pivots).T
        for block in self.blocks:
            residual = blas.dgemm(-1.0, block.rows.T, block.rows[:, pivots], 1.0, residual, overwrite_c=1)
        own = self._remainder[pivots]
        weight = counts * total / (own * counts.sum() * len(self._prior))
        diagonal = pivots, np.arange(len(pivots))
        residual[diagonal] = 0.0
        left_out = np.einsum("ij,ij->j", residual, residual)
        residual[diagonal] = own

        # Pivoting within the block drops candidates that the others nearly span, which would magnify rounding.
        core = residual[pivots] / np.sqrt(np.outer(own, own))
        factor, order, kept, _ = lapack.dpstrf(core, lower=1, tol=1e-3)
        chosen = order[:kept] - 1
        if kept == 0:
            self._remainder[pivots] = 0.0
            return
        triangle = np.sqrt(own[chosen, None]) * factor[:kept, :kept]
        rows = blas.dtrsm(1.0, triangle, residual[:, chosen], side=1, lower=1, trans_a=1, overwrite_b=1).T
        self._remainder -= np.einsum("ij,ij->j", rows, rows)
        if self._remainder.min() < -1e-4 * self._prior.max():
            row = self._remainder.argmin()
            raise InputError(
                f"The kernel is not positive semi-definite: row {row} has a negative conditional variance."
            )
        self._remainder[self._remainder < _EXHAUSTED * self._prior] = 0.0
        self._remainder[pivots[chosen]] = 0.0
        self.blocks.append(Block(rows, pivots, weight, left_out, 1 - self._remainder.sum() / total))
        self.rank += kept

    def grow_to(self, rank: int) -> None:
        """Grow until the rank is reached or nothing is left."""
        while self.rank < rank and not self.exhausted:
            self.grow()
