"""The Gaussian field of a linear model with a flat prior, and a site on each of N rows and d weights.

With the rows of X and the unit vectors stacked, its covariance is (rows' diag(u) rows)^-1, where u = 1 / s.
The dual form stacks X' and the unit vectors, with s for u, and inverts an N x N matrix instead.
"""

import math

import numpy as np
from scipy.linalg import lapack

from quenched.support.arrays import Array, Indices, Mask


class _Stack:
    """Q = B (B' diag(a) B)^-1 B', where B is a dense block on top of the identity.

    `rest` is 1 - a Q_ii. On the identity it is summed from the dense block, so that a huge `a` there costs no digits.
    With `balanced`, the inverse is taken among the vectors whose entries sum to 0.
    """

    def __init__(self, dense: Array, a: Array, *, balanced: bool = False) -> None:
        self.dense, self.count = dense, len(dense)
        shared = (dense.T * a[: self.count]) @ dense
        whole = shared + np.diag(a[self.count :])
        scale = 1 / np.sqrt(whole.diagonal())
        factor, failed = lapack.dpotrf(whole * scale * scale[:, None], lower=1)
        if failed or not np.isfinite(factor).all():
            raise np.linalg.LinAlgError("the sites do not fix the weights")
        self.log_det = 2 * float(np.log(factor.diagonal() / scale).sum())
        lower = lapack.dpotri(factor, lower=1)[0]
        self.inverse = (lower + np.tril(lower, -1).T) * scale * scale[:, None]
        self.leverage = np.zeros(len(whole))
        if balanced:
            pull = self.inverse.sum(axis=0)
            self.leverage, self.log_det = pull / pull.sum(), self.log_det + math.log(pull.sum())
            self.inverse -= np.outer(pull, self.leverage)
        self.cross = dense @ self.inverse
        self.own = np.einsum("ij,ij->i", self.cross, dense)
        self.diagonal = np.concatenate([self.own, self.inverse.diagonal()])
        explained = np.einsum("ij,ij->i", shared, self.inverse) + self.leverage
        self.rest = np.concatenate([1 - a[: self.count] * self.own, explained])
        np.fill_diagonal(self.inverse, 0.0)

    def apply(self, x: Array) -> Array:
        """The product with Q, less its diagonal."""
        top, bottom = x[: self.count], x[self.count :]
        pulled = top @ self.cross
        return np.concatenate(
            [self.dense @ pulled + self.cross @ bottom - self.own * top, pulled + self.inverse @ bottom]
        )

    def apply_squared(self, x: Array) -> Array:
        """The same with each entry of Q squared."""
        top, bottom = x[: self.count], x[self.count :]
        spread = (self.cross.T * top) @ self.cross
        among = np.einsum("ij,ij->i", self.dense @ spread, self.dense) - self.own**2 * top
        return np.concatenate([among + self.cross**2 @ bottom, spread.diagonal() + self.inverse**2 @ bottom])


class WeightField:
    """A `GaussianField` whose sites are the rows of `X` and then its columns' weights, with the variances `s`.

    `intercept` adds a constant with a flat prior: a last weight of precision 0, or in the dual form a constraint.
    """

    def __init__(self, X: Array, intercept: bool, s: Array, stiff: Mask | None = None) -> None:
        rows, columns = X.shape
        self._dual = columns > rows and bool((s > 0).all())
        self._shift, self._extra = rows * self._dual, np.zeros(int(intercept and not self._dual))
        if self._dual:
            stack = _Stack(-X.T, np.roll(s, -rows), balanced=intercept)
            self._divisor, response = stack.diagonal, stack.rest / stack.diagonal
        else:
            stack = _Stack(np.column_stack([X, np.ones(rows)]) if intercept else X, np.append(1 / s, self._extra))
            self._divisor, response = stack.rest, stack.diagonal / stack.rest
        if not (self._divisor > 0).all():
            raise np.linalg.LinAlgError("a cavity has no finite variance")
        self._stack, self._count = stack, len(s)
        self.response = self._unstacked(response)
        self.log_det = (
            stack.log_det + float(np.log(self._divisor).sum()) - (columns + intercept) * math.log(2 * math.pi)
        )

    def _stacked(self, x: Array) -> Array:
        return np.concatenate([x[self._shift :], x[: self._shift], self._extra])

    def _unstacked(self, x: Array) -> Array:
        cut = self._count - self._shift
        return np.concatenate([x[cut : self._count], x[:cut]])

    def couple(self, x: Array) -> Array:
        """C x."""
        found = self._unstacked(self._stack.apply(self._stacked(x) / self._divisor) / self._divisor)
        return -found if self._dual else found

    def couple_squared(self, x: Array) -> Array:
        """The product of x with the matrix of C_ij^2."""
        square = self._divisor**2
        return self._unstacked(self._stack.apply_squared(self._stacked(x) / square) / square)

    def coupling_rows(self, rows: Indices) -> Array:
        """Those rows of C."""
        return np.array([self.couple(1.0 * (np.arange(self._count) == row)) for row in rows])

    def intercept(self, drive: Array) -> float:
        """The mean of the constant."""
        stack, x = self._stack, self._stacked(drive) / self._divisor
        if self._dual:
            return float(stack.leverage @ (x[: stack.count] @ stack.dense + x[stack.count :]))
        return float(stack.apply(x)[-1])
