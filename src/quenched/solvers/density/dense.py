"""The back end for any kernel: Nystrom's method on Gauss panels, in a basis of the kernel's numerical rank."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, lapack, qr, solve_triangular

from quenched.errors import InputError
from quenched.numerics.rules import gauss_rule
from quenched.solvers.density.grid import GridField, PanelGrid, Partners
from quenched.solvers.two_point import MatrixTwoPoint, Pairs, Triple
from quenched.support.arrays import Array

_PIVOT = 5e-14


class DenseGrid(PanelGrid):
    """Holds features with K + diag(shift) = features features'."""

    rounding = 1e-12

    @cached_property
    def basis(self) -> tuple[Array, Array]:
        """The features and the shift."""
        name, gram = f"The kernel {self.kernel!r}", self.kernel(self.x)
        if self.prior.min() <= 0:
            where = self.x[np.argmin(self.prior)]
            raise InputError(f"{name} needs K(x, x) > 0 inside the interval, but fails that at x = {where:g}.")
        shift = self.kink
        features, missed = _factorise(gram + np.diag(shift), self.prior)
        if missed > 1e-10 and shift.any():
            # A kernel with a null space, such as the periodic Wiener, cannot take a negative shift.
            shift = np.zeros_like(shift)
            features, missed = _factorise(gram, self.prior)
        if missed > 1e-5:
            raise InputError(f"{name} is not positive semi-definite on {self.density.interval}.")
        return features, shift

    @property
    def accuracy(self) -> float:
        return 1e-4 if 2 * self.basis[0].shape[1] > len(self.x) >= 256 else 1e-7

    def release(self) -> None:
        if self.basis[0].size > 100_000:
            del self.basis

    @cached_property
    def kink(self) -> Array:
        """What the Gauss rule misses of K(x, x') across its kink at x' = x, as an addition to the diagonal.

        It is 0 for a smooth kernel. For a rough one it raises the order of the method, as Numerov's does.
        """
        order, (nodes, weights) = self.panels.order, gauss_rule(self.panels.order)
        shift = np.empty(len(self.x))
        for index, ends in enumerate(zip(self.panels.edges, self.panels.edges[1:], strict=False)):
            own = slice(index * order, (index + 1) * order)
            x, lengths = self.x[own], self.panels.lengths[own]
            reach = (np.array(ends) - x[:, None])[:, :, None]
            values = self.kernel(x, (x[:, None, None] + reach * nodes).ravel()).reshape(order, order, 2, order)
            split = np.einsum("iisk,isk->i", values, np.abs(reach) * weights)
            shift[own] = (split - self.kernel(x) @ lengths) / lengths
        return shift if np.abs(shift / self.prior).max() > 1e-11 else np.zeros_like(shift)

    def field(self, potential: Array) -> "NystromField":
        return NystromField(self, self.weights * potential)


def _factorise(gram: Array, diagonal: Array) -> tuple[Array, float]:
    """Pivoted Cholesky features, and the largest relative error of their product."""
    scale = np.sqrt(diagonal)
    correlation = gram / scale / scale[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(correlation, tol=_PIVOT, lower=True)
    features = np.tril(factor[:, :rank])[np.argsort(pivots)]
    rest = pivots[rank:] - 1
    missed = np.abs(correlation[np.ix_(rest, rest)] - features[rest] @ features[rest].T).max(initial=0.0)
    return features * scale[:, None], float(missed)


class NystromField(GridField):
    """G + diag(shift) = root root', where root = features (1 + features' U features)^(-1/2)."""

    def __init__(self, grid: DenseGrid, potential: Array) -> None:
        self.grid, self.weights = grid, grid.weights
        features, self.shift = grid.basis
        self._sandwiches: dict[bytes, Array] = {}
        identity = np.eye(features.shape[1])
        if potential.min() >= 0 and potential @ grid.prior > (1e5 if len(identity) < 256 else 1e8):
            # Forming the product would lose as many digits as the potential is strong.
            stacked = np.vstack([np.sqrt(potential)[:, None] * features, identity])
            factor = qr(stacked, mode="r", check_finite=False)[0][: len(identity)]
        else:
            factor = cholesky(identity + (features.T * potential) @ features, check_finite=False)
        self.factor = factor
        self.root = solve_triangular(factor, features.T, trans="T", check_finite=False).T
        self.G = np.einsum("ik,ik->i", self.root, self.root) - self.shift
        self.log_det = float(2 * np.log(np.abs(factor.diagonal())).sum() - potential @ self.shift)

    @cached_property
    def matrix(self) -> Array:
        return self.root @ self.root.T

    def mean(self, source: Array) -> Array:
        return self.root @ (self.root.T @ (self.weights * source))

    def norm(self, source: Array) -> float:
        coefficients = solve_triangular(self.factor, self.root.T @ (self.weights * source), check_finite=False)
        return float(coefficients @ coefficients)

    def squared(self, values: Array) -> Array:
        if 8 * self.root.shape[1] < len(self.G):
            return np.einsum("ik,ik->i", self.root @ self._inner(values), self.root)
        return np.einsum("ij,ij,j->i", self.matrix, self.matrix, self.weights * values)

    def _inner(self, values: Array) -> Array:
        return (self.root.T * (self.weights * values)) @ self.root

    def pairs(self) -> Iterator[Pairs]:
        if (self.grid.kink < 0).all():
            # At a kink the shifted diagonal is what makes a plain double sum accurate.
            plain = MatrixTwoPoint(self.weights, self.matrix + np.diag(self.grid.kink - self.shift))
            plain.G = self.G
            yield from plain.pairs()
            return
        panels = self.grid.panels
        nearest = 1e-3 * np.repeat(panels.widths, panels.order)
        yield from map(self._pairs, self.grid.partners(nearest, np.full(len(nearest), panels.edges[-1])))

    def _pairs(self, partners: Partners) -> Pairs:
        panels = self.grid.panels

        def at_pairs(matrix: Array) -> Triple:
            # Interpolating both arguments of one matrix keeps the correlation below 1, however close the points.
            blocks = matrix.reshape(len(panels), panels.order, len(panels), panels.order)
            own = np.einsum("aiaj->aij", blocks)
            second = sum(
                partners.basis[:, i] * np.einsum("pj,pj->p", own[partners.panel, i], partners.basis)
                for i in range(panels.order)
            )
            rows = matrix.reshape(len(matrix), len(panels), panels.order)[partners.site, partners.panel]
            return partners.first(matrix.diagonal()), np.asarray(second), np.einsum("pj,pj->p", rows, partners.basis)

        def sandwich(values: Array) -> Triple:
            if (key := values.tobytes()) not in self._sandwiches:
                self._sandwiches[key] = self.root @ self._inner(values) @ self.root.T
            return at_pairs(self._sandwiches[key])

        return Pairs(partners.weight, at_pairs(self.matrix), partners.first, partners.second, sandwich)
