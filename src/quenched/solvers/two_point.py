"""The two-point function G(x, x') of a solved problem, as the operations that its users need."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from quenched.support.arrays import Array, in_slices

Triple = tuple[Array, Array, Array]

_BLOCK = 100_000


@dataclass(frozen=True)
class Pairs:
    """A part of a quadrature rule for [...]_{x, x'}, valid for integrands that are symmetric in the two points.

    A triple holds a function's values at (x, x), (x', x') and (x, x'). All arrays broadcast together.
    """

    weight: Array
    G: Triple
    first: Callable[[Array], Array]  # from values at the sites to values at x
    second: Callable[[Array], Array]  # and at x'
    sandwich: Callable[[Array], Triple]  # from t at the sites to [G(., z) t(z) G(z, .)]_z, which is V for its noise


class TwoPoint(ABC):
    """G(x, x') over weighted sites."""

    weights: Array
    G: Array

    @abstractmethod
    def squared(self, values: Array) -> Array:
        """[G(x, x')^2 values(x')]_{x'} at each site."""

    @abstractmethod
    def pairs(self) -> Iterator[Pairs]:
        """The parts of the rule for a double average."""

    def average(self, integrand: Callable[[Pairs], Array]) -> float:
        """[integrand]_{x, x'}."""
        return float(sum(np.sum(pairs.weight * integrand(pairs)) for pairs in self.pairs()))

    def spread(self, size: float, curvature: Array) -> float:
        """The root mean square of spread(x), where spread(x)^2 = m [A(x')^2 G(x, x')^4]_{x'} / G(x, x)^2."""
        shrinkage = (curvature * self.G) ** 2

        def integrand(pairs: Pairs) -> Array:
            G1, G2, G12 = pairs.G
            correlation = (G12 / G1) * (G12 / G2)
            return correlation**2 * (pairs.first(shrinkage) + pairs.second(shrinkage)) / 2

        return float(np.sqrt(size * max(self.average(integrand), 0.0)))

    def largest_eigenvalue(self, factor: Array) -> float:
        """Of the operator G(x, x')^2 p(x') factor(x'). Replica symmetry needs it below 1 for factor = m E[L''^2]."""
        if not np.isfinite(factor).all():
            return np.inf
        # Acting on V / G rather than V keeps the components of like size.
        operator = LinearOperator(
            (len(factor),) * 2, lambda v: self.squared(factor * self.G * v.ravel()) / self.G, dtype=float
        )
        vector = np.ones(len(factor))
        image = operator @ vector
        if np.ptp(image) <= 1e-9 * image.max():
            return float(image.mean())
        try:
            return float(eigs(operator, 1, v0=image, tol=1e-4, maxiter=30, return_eigenvectors=False)[0].real)
        except ArpackNoConvergence:
            # The top of the spectrum is a dense band, so the growth rate of any positive vector is close to it.
            for _ in range(100):
                vector = image / image.max()
                image = operator @ vector
            return float(image.max())


class MatrixTwoPoint(TwoPoint):
    """G(x, x') as an N x N matrix over sites with probabilities `weights`."""

    def __init__(self, weights: Array, matrix: Array) -> None:
        self.weights, self.matrix, self.G = weights, matrix, matrix.diagonal().copy()

    def squared(self, values: Array) -> Array:
        return np.einsum("ij,ij,j->i", self.matrix, self.matrix, self.weights * values)

    def pairs(self) -> Iterator[Pairs]:
        step = max(1, _BLOCK // len(self.G))
        known: dict[bytes, Array] = {}

        def diagonal(values: Array) -> Array:
            if (key := values.tobytes()) not in known:
                known[key] = self.squared(values)
            return known[key]

        return (self._rows(rows, diagonal) for rows in in_slices(len(self.G), step))

    def _rows(self, rows: slice, diagonal: Callable[[Array], Array]) -> Pairs:
        def sandwich(values: Array) -> Triple:
            own = diagonal(values)
            return own[rows, None], own, (self.matrix[rows] * (self.weights * values)) @ self.matrix

        G = self.G[rows, None], self.G, self.matrix[rows]
        return Pairs(self.weights[rows, None] * self.weights, G, lambda v: v[rows, None], lambda v: v, sandwich)
