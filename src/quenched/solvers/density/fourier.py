"""The back end for a periodic kernel and a constant potential U, where G has eigenvalues 1 / (1 / lambda + U)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy import fft

from quenched.numerics.panels import Panels
from quenched.solvers.density.grid import Grid, GridField
from quenched.solvers.density.modes import cosine_sum, tail_rule
from quenched.solvers.two_point import Pairs, Triple
from quenched.support.arrays import Array, Indices, in_slices

_BLOCK = 2**16


class PeriodicKernel(Protocol):
    """A kernel on a circle of length 1."""

    def diagonal(self, X: Array) -> Array: ...

    def fourier_eigenvalues(self, modes: Array | Indices, /) -> Array: ...


class FourierGrid(Grid):
    """Equally spaced sites. They need to resolve only the teacher, since sums over modes run to infinity."""

    rounding = 1e-24

    def __init__(self, kernel: PeriodicKernel, low: float, count: int, most_sites: int) -> None:
        self.kernel, self.low, self.most_sites = kernel, low, most_sites
        self.x, self.weights = low + (np.arange(count) + 0.5) / count, np.full(count, 1 / count)
        self.edges = low + np.linspace(0, 1, count // 4 + 1)
        self.prior = kernel.diagonal(self.x)
        # Modes up to `head` are summed one by one. A shift by a wavenumber of the grid reaches count / 2 further.
        self.head = max(1024, count)
        tail, weights = tail_rule(self.head)
        self.tail_counts = 2 * weights
        self.tail, self.next_to_tail = kernel.fourier_eigenvalues(tail), kernel.fourier_eigenvalues(tail + 1)
        self.eigenvalues = kernel.fourier_eigenvalues(np.arange(self.head + count // 2 + 1))
        negligible = 1e-16 * self.rounding * self.prior[0]
        self.has_tail = bool(self.tail.max() > negligible)
        if not self.has_tail:
            self.head = min(self.head, int(np.flatnonzero(self.eigenvalues > negligible)[-1]))
            self.eigenvalues = self.eigenvalues[: self.head + count // 2 + 1]

    def field(self, potential: Array) -> "FourierField":
        return FourierField(self, float(potential.mean()))

    def interpolate(self, values: Array, x: Array) -> Array:
        from scipy.interpolate import make_interp_spline

        return make_interp_spline(self.x, values, k=7)(x)

    def doubled(self) -> Self | None:
        count = 2 * len(self.x)
        return type(self)(self.kernel, self.low, count, self.most_sites) if count <= self.most_sites else None


class FourierField(GridField):
    """G(x, x') is the sum of g(k) exp(2 pi i k (x - x')), so every average over x' is a convolution."""

    def __init__(self, grid: FourierGrid, potential: float) -> None:
        if potential * grid.eigenvalues.max() <= -1:
            raise ArithmeticError("K^-1 + U is not positive")
        self.grid, self.weights, self.potential, self.count = grid, grid.weights, potential, len(grid.x)
        self.g = self._gain(grid.eigenvalues)
        self.G = np.full(self.count, self._total(self.g, self._gain(grid.tail)))
        self.log_det = self._total(np.log1p(potential * grid.eigenvalues), np.log1p(potential * grid.tail))

    def _gain(self, eigenvalues: Array) -> Array:
        return eigenvalues / (1 + self.potential * eigenvalues)

    def _gain_at(self, modes: Array) -> Array:
        return self._gain(self.grid.kernel.fourier_eigenvalues(modes))

    def _total(self, head: Array, tail: Array) -> float:
        return float(2 * head[: self.grid.head + 1].sum() - head[0] + self.grid.tail_counts @ tail)

    def _convolve(self, transform: Array, values: Array) -> Array:
        return fft.irfft(transform * fft.rfft(values), self.count)

    def mean(self, source: Array) -> Array:
        return self._convolve(self.g[: self.count // 2 + 1], source)

    def norm(self, source: Array) -> float:
        power = np.abs(fft.rfft(source) / self.count) ** 2
        power[1:-1] *= 2
        return float(power @ (self.g / (1 + self.potential * self.grid.eigenvalues))[: len(power)])

    def squared(self, values: Array) -> Array:
        return self._convolve(self._transform_of_square, values)

    @cached_property
    def _transform_of_square(self) -> Array:
        """The sum over k of g(k) g(k + q). In the tail only the parity of q matters."""
        tail = self._gain(self.grid.tail)
        same, other = (self.grid.tail_counts @ (tail * g) for g in (tail, self._gain(self.grid.next_to_tail)))
        return self._overlaps(np.zeros(1))[0].real + np.where(np.arange(self.count // 2 + 1) % 2, other, same)

    def _overlaps(self, distances: Array) -> Array:
        """The sum over the head of g(k) g(k + q) exp(-2 pi i k d), for each d and each wavenumber q of the grid."""
        head = self.grid.head
        k = np.arange(-head, head + 1)
        wide = np.concatenate([self.g[head:0:-1], self.g])
        length = fft.next_fast_len(len(wide))
        phased = fft.fft(self.g[np.abs(k)] * np.exp(2j * np.pi * distances[:, None] * k), length)
        return fft.ifft(phased.conj() * fft.fft(wide, length))[:, : self.count // 2 + 1]

    def pairs(self) -> Iterator[Pairs]:
        reach = min(0.5, self._transform_of_square[0] / self.G[0] ** 2)
        # Within a few ranges the panels follow the oscillation of G. Its kinks are at distances 0 and 1/2.
        even = np.minimum(0.5, np.linspace(0, 16 * reach, 25))
        half = Panels(np.unique(np.concatenate([even, np.linspace(0, 0.5, 9)])))
        half = half.graded(np.zeros(1), 1e-4 * reach)
        if self.grid.has_tail:
            half = Panels(np.union1d(half.edges[half.edges <= 0.25], 0.5 - half.edges[half.edges <= 0.25]))
            # Scaled by the same sum at distance 0, so that its small error cannot lift a correlation above 1.
            cross = cosine_sum(self._gain_at, half.nodes) * self.G[0] / cosine_sum(self._gain_at, np.array([1e-20]))
        else:
            cross = self._head_sum(self.g, half.nodes)
        step = max(1, _BLOCK // (self.count + self.grid.head))
        for part in in_slices(len(cross), step):
            yield self._at_distances(half.nodes[part], 2 * half.lengths[part], cross[part])

    def _head_sum(self, values: Array, distances: Array) -> Array:
        k = np.arange(self.grid.head + 1)
        return 2 * np.cos(2 * np.pi * distances[:, None] * k) @ values[k] - values[0]

    def _at_distances(self, distances: Array, weights: Array, cross: Array) -> Pairs:
        """The pairs (x, x + d), with one row for each distance d."""

        def second(values: Array) -> Array:
            if np.ptp(values) <= 1e-12 * np.abs(values).max():
                return values
            return self._convolve(np.exp(2j * np.pi * distances[:, None] * np.arange(self.count // 2 + 1)), values)

        def sandwich(values: Array) -> Triple:
            own, transform = self.squared(values), self._overlaps(distances)
            if self.grid.has_tail:
                tail = cosine_sum(lambda k: self._gain_at(k) ** 2, distances) - self._head_sum(self.g**2, distances)
                transform[:, ::2] += tail[:, None]
            return own, second(own), self._convolve(transform, values)

        G = self.G[:1], self.G[:1], cross[:, None]
        return Pairs(weights[:, None] * self.weights, G, lambda values: values, second, sandwich)
