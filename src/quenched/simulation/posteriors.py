"""A Gaussian prior on one training set, conditioned on a Gaussian factor at each row.

Every trainer ends in this form. Row i contributes exp(push_i f_i - (f_i - target_i)^2 / (2 s_i)). Its variance s_i is
infinite for a row that does not constrain f, zero for one that pins it, and may be negative under a heavy tail.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, blas, eigh, lapack, pinvh

from quenched.simulation.priors import EPSILON, FeaturePrior, Predictor, Prior
from quenched.support.arrays import Array, Mask


def condition(prior: Prior, variances: Array) -> Posterior:
    """Raises `LinAlgError` where the result is not a proper Gaussian."""
    if isinstance(prior, FeaturePrior):
        pinned, unknowns = variances == 0, prior.features.shape[1] + prior.intercept
        if np.isfinite(variances).sum() > unknowns and (pinned.all() or not pinned.any()):
            return WeightPosterior(prior, variances)
    return RowPosterior(prior, variances)


class RowPosterior:
    """The posterior through C = K + diag(s) on the rows of finite s (B.10, B.11, B.15).

    It holds C^-1 = W' J W, where J is +1 for each row of s >= 0 and -1 for the others. Where pinned rows make C
    singular, C^-1 is the pseudo-inverse, which is the limit s -> 0.
    """

    def __init__(self, prior: Prior, variances: Array) -> None:
        self.prior = prior
        self.site_variances = variances
        finite = np.isfinite(variances)
        positive = np.flatnonzero(finite & (variances >= 0))
        self.rows = np.concatenate([positive, np.flatnonzero(finite & (variances < 0))])
        self.signs = np.where(np.arange(len(self.rows)) < len(positive), 1.0, -1.0)
        self.whole = len(positive) == len(variances)
        self.basis: Array | None = None
        self.log_det = self._factorise(len(positive))
        self.intercept_precision = math.inf
        if prior.intercept:
            self._add_intercept()

    @property
    def singular(self) -> bool:
        return self.basis is not None

    def _matrix(self) -> Array:
        matrix = self.prior.gram.copy() if self.whole else self.prior.block(self.rows, self.rows)
        matrix.flat[:: len(matrix) + 1] += self.site_variances[self.rows]
        return matrix

    def _factorise(self, positives: int) -> float:
        pinned = self.site_variances[self.rows] == 0
        try:
            self.factor = _signed_cholesky(self._matrix(), positives)
        except LinAlgError:
            if not pinned.any() or positives < len(self.rows):
                raise
            return self._decompose()
        pivots = self.factor.diagonal() ** 2
        # Rounding can leave a pivot that should be 0 at many times machine precision.
        if (pinned & (pivots < math.sqrt(EPSILON) * self.prior.diagonal[self.rows])).any():
            return self._decompose()
        return float(np.log(pivots).sum())

    def _decompose(self) -> float:
        values, vectors = eigh(self._matrix(), overwrite_a=True, check_finite=False)
        if values[0] < -math.sqrt(EPSILON) * abs(values[-1]):
            raise LinAlgError("the kernel is not positive semi-definite")
        kept = values > len(values) * EPSILON * values[-1]
        if kept.all():
            self.factor = _signed_cholesky(self._matrix(), len(values))
            return float(np.log(values).sum())
        self.basis = vectors[:, kept]
        self.signs = np.ones(kept.sum())
        self.whitener = (self.basis / np.sqrt(values[kept])).T
        return math.nan

    def _add_intercept(self) -> None:
        """Sets the weights that estimate the intercept from the targets, and the precision of that estimate."""
        ones = np.ones(len(self.rows))
        if self.basis is not None:
            outside = ones - self.basis @ (ones @ self.basis)
            if outside.sum() > math.sqrt(EPSILON) * len(ones):
                self.intercept_weights = outside / outside.sum()
                return
        solved = self._solve(ones)
        self.intercept_precision = float(solved.sum())
        if not self.intercept_precision > 0:
            raise LinAlgError("no row fixes the intercept")
        self.intercept_weights = solved / self.intercept_precision
        self.log_det += math.log(self.intercept_precision / (2 * math.pi))

    @cached_property
    def whitener(self) -> Array:
        return _invert_lower(self.factor)

    def _solve(self, vector: Array) -> Array:
        if self.singular or not len(vector):
            return (self.whitener @ vector) @ self.whitener
        half = blas.dtrsv(self.factor, vector, lower=1)
        return blas.dtrsv(self.factor, self.signs * half, lower=1, trans=1, overwrite_x=1)

    def mean(self, targets: Array, push: Array) -> Predictor:
        wanted = targets[self.rows]
        if push.any():
            wanted = wanted - self.prior.predictor(push).field[self.rows]
        intercept = 0.0
        if self.prior.intercept:
            intercept = float(self.intercept_weights @ wanted + push.sum() / self.intercept_precision)
        alpha = push.copy()
        alpha[self.rows] += self._solve(wanted - intercept)
        return self.prior.predictor(alpha, intercept)

    def variances(self, cross: Array, diagonal: Array) -> Array:
        """Variances at new points, from their prior covariances `cross` with the training rows, and their own."""
        return self._reduce(cross if self.whole else cross[self.rows], diagonal, 1.0)

    def weight_variances(self) -> tuple[Array, float]:
        """The variance of each feature's weight, and of the intercept."""
        assert isinstance(self.prior, FeaturePrior)
        features = self.prior.features[self.rows]
        return self._reduce(features, np.ones(features.shape[1]), 0.0), 1 / self.intercept_precision

    def _reduce(self, cross: Array, diagonal: Array, offset: float) -> Array:
        """`offset` is the intercept's coefficient in the quantities whose variances are wanted."""
        if self.singular or not cross.size:
            whitened = self.whitener @ cross
        else:
            whitened = blas.dtrmm(1.0, self.whitener, cross.T, side=1, lower=1, trans_a=1).T
        result = diagonal - self.signs @ np.square(whitened, out=whitened)
        if math.isfinite(self.intercept_precision):
            estimated = self.intercept_precision * self.intercept_weights @ cross
            result = result + (offset - estimated) ** 2 / self.intercept_precision
        return result

    def marginals(self) -> tuple[Array, Array]:
        """At each training row, the variance of f, and its variance without that row's own factor (B.16)."""
        s, diagonal = self.site_variances, self.prior.diagonal
        precision = np.zeros(len(s))
        precision[self.rows] = self.signs @ self.whitener**2
        if math.isfinite(self.intercept_precision):
            precision[self.rows] -= self.intercept_weights**2 * self.intercept_precision
        # 1 / precision - s cancels where s is large, and the direct form cancels where s is small.
        weak = np.flatnonzero(np.abs(s) > 1e3 * diagonal)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            cavity = 1 / precision - s
            marginal = s - s * s * precision
            if len(weak):
                marginal[weak] = self._reduce(self.prior.block(self.rows, weak), diagonal[weak], 1.0)
                cavity[weak] = marginal[weak] / (1 - marginal[weak] / s[weak])
        return marginal, cavity


class WeightPosterior:
    """The same posterior through the weights' precision matrix, for more rows than features.

    With every row pinned this is least squares, the limit s -> 0, and nothing fluctuates.
    """

    def __init__(self, prior: FeaturePrior, variances: Array) -> None:
        self.prior = prior
        self.singular = not variances.any()
        self.precisions = np.ones(len(variances)) if self.singular else 1 / variances
        count, dimension = prior.features.shape
        self.design = np.column_stack([prior.features, np.ones(count)]) if prior.intercept else prior.features
        matrix = np.zeros((self.design.shape[1],) * 2)
        for sign in (1.0, -1.0):
            rows = np.flatnonzero(sign * self.precisions > 0)
            scaled = self.design[rows] * np.sqrt(sign * self.precisions[rows, None])
            matrix += sign * (scaled.T @ scaled)
        matrix[range(dimension), range(dimension)] += not self.singular
        self.factor = _signed_cholesky(matrix, len(matrix))
        self.log_det = math.nan
        if not self.singular:
            sites = np.log(np.abs(variances[np.isfinite(variances)])).sum()
            self.log_det = 2 * np.log(self.factor.diagonal()).sum() + sites - prior.intercept * math.log(2 * math.pi)

    def mean(self, targets: Array, push: Array) -> Predictor:
        solved, alpha = np.zeros(len(self.factor)), push + self.precisions * targets
        dimension = self.prior.features.shape[1]
        # The second pass corrects the rounding of the first, which forming the precision matrix has squared.
        for _ in range(2):
            gradient = alpha @ self.design
            if not self.singular:
                gradient[:dimension] -= solved[:dimension]
            solved = solved + lapack.dpotrs(self.factor, gradient, lower=1)[0]
            field = self.design @ solved
            alpha = push + self.precisions * (targets - field)
        return Predictor(alpha, field, float(solved[dimension:].sum()), solved[:dimension])

    def weight_variances(self) -> tuple[Array, float]:
        variances = (_invert_lower(self.factor) ** 2).sum(axis=0) * (not self.singular)
        dimension = self.prior.features.shape[1]
        return variances[:dimension], float(variances[dimension:].sum())

    def marginals(self) -> tuple[Array, Array]:
        whitened = blas.dtrmm(1.0, _invert_lower(self.factor), self.design.T, lower=1)
        marginal = np.einsum("ij,ij->j", whitened, whitened) * (not self.singular)
        with np.errstate(divide="ignore"):
            return marginal, marginal / (1 - marginal * self.precisions)


Posterior = RowPosterior | WeightPosterior


def _signed_cholesky(matrix: Array, positives: int) -> Array:
    """L with matrix = L J L', where J holds `positives` entries of +1 and then -1. Overwrites the matrix."""
    if not matrix.size:
        return matrix
    if positives == len(matrix):
        factor, info = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
        if info or not np.isfinite(factor.diagonal()).all():
            raise LinAlgError("the covariance is not positive definite")
        return factor
    head, tail = slice(positives), slice(positives, None)
    factor = np.zeros(matrix.shape, order="F")
    if positives:
        factor[head, head] = _signed_cholesky(matrix[head, head].copy(), positives)
        factor[tail, head] = blas.dtrsm(1.0, factor[head, head], matrix[head, tail], lower=1).T
    remainder = factor[tail, head] @ factor[tail, head].T - matrix[tail, tail]
    factor[tail, tail] = _signed_cholesky(remainder, len(remainder))
    return factor


def _invert_lower(factor: Array) -> Array:
    return lapack.dtrtri(factor, lower=1)[0] if factor.size else factor


def weight_curvature(design: Array, precision: Array) -> Array:
    """The precision matrix of the weights, from a precision at each row and then at each weight."""
    return (design.T * precision[: len(design)]) @ design + np.diag(precision[len(design) :])


@dataclass
class WeightSpread:
    """The Gaussian that describes weights with a prior of their own, and the chance of each of not being 0.

    `design` has the inputs less their `centre`, and a column of ones for an intercept, which counts as the last weight.
    """

    design: Array
    precision: Array
    nonzero: Array
    centre: Array

    @cached_property
    def covariance(self) -> Array:
        """Under map it is the response, and is 0 along a direction that nothing fixes."""
        matrix = weight_curvature(self.design, self.precision)
        scale = 1 / np.sqrt(np.abs(matrix.diagonal()) + 1e-300)
        return pinvh(matrix * scale * scale[:, None], rtol=1e-13) * scale * scale[:, None]

    def variances(self, inputs: Array) -> Array:
        """Those of f at these inputs."""
        rows = np.column_stack([inputs - self.centre, np.ones((len(inputs), self.design.shape[1] - inputs.shape[1]))])
        return np.einsum("ij,ij->i", rows @ self.covariance, rows)


@dataclass
class Fit:
    """The trained function, and the Gaussian that describes its fluctuations (under map, its response, J65).

    `free_energy` is -ln Z, or under map the minimum itself (J70). `supports` marks the rows with a non-zero
    coefficient, under map. `posterior` is None where nothing holds the intercept, so that the variance is infinite.
    `restricted` says that expectation propagation converged only with every site variance kept positive.
    Where the weights have a prior of their own, `weights` takes the place of `posterior`.
    """

    prior: Prior
    predictor: Predictor
    site_variances: Array
    free_energy: float
    supports: Mask | None = None
    posterior: Posterior | None = None
    restricted: bool = False
    weights: WeightSpread | None = None
