"""The back end for Markov priors, df = -theta f dx + sqrt(q) dW: Wiener, and Matern with nu = 1/2.

K^-1 is a second derivative, tridiagonal on any grid (J24). Eliminating from the left and from the right becomes, as the
spacing goes to 0, a pair of Riccati equations for the precision that the data on each side give to f(x):

    1 / G(x, x) = 1 / K(x, x) + a(x) + b(x)
     a' = U - 2 (q / K - theta) a - q a^2,   a(low) = 0
    -b' = U - 2 theta b - q b^2,             b(high) = 0

A difference scheme needs a spacing far below the range of G, which is 1 / (2 m) without noise. These equations are
smooth wherever U is, so an L-stable scheme on Gauss panels needs a fine spacing only near ends and jumps.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from quenched.distributions.density import Density
from quenched.kernels import Kernel, Matern, Wiener
from quenched.numerics.panels import Panels, lagrange_basis, to_legendre
from quenched.numerics.rules import gauss_rule
from quenched.solvers.density.grid import GridField, PanelGrid, Partners
from quenched.solvers.two_point import Pairs, Triple
from quenched.support.arrays import Array, Indices


def markov_coefficients(kernel: Kernel) -> tuple[float, float] | None:
    """(theta, q), or None if the kernel is not known to be Markov."""
    if type(kernel) is Wiener:
        return 0.0, kernel.amplitude
    if type(kernel) is Matern and kernel.nu == 0.5 and isinstance(kernel.length_scale, float):
        return 1 / kernel.length_scale, 2 * kernel.amplitude / kernel.length_scale
    return None


class MarkovGrid(PanelGrid):
    """Panels on which the two Riccati equations are integrated."""

    rounding = 1e-30

    def __init__(self, density: Density, kernel: Kernel, panels: Panels, most_sites: int) -> None:
        super().__init__(density, kernel, panels, most_sites)
        self.drift, self.diffusion = markov_coefficients(kernel) or (np.nan, np.nan)
        self.pdf = self.weights / panels.lengths

    def field(self, potential: Array) -> "MarkovField":
        return MarkovField(self, self.pdf * potential)


class MarkovField(GridField):
    """G(x, x') = G(x, x) exp(-integral from x to x' of a rate), with one rate for each direction."""

    def __init__(self, grid: MarkovGrid, potential: Array) -> None:
        self.grid, self.weights, self.potential = grid, grid.weights, potential
        theta, q, widths = grid.drift, grid.diffusion, grid.panels.widths
        prior_rate = q / grid.prior - theta
        a = _riccati(widths, potential, prior_rate, q)
        b = _riccati(widths[::-1], potential[::-1], np.full_like(a, theta), q)[::-1]
        self.rates = prior_rate + q * a, theta + q * b
        self.G = 1 / (1 / grid.prior + a + b)
        if self.G.min() <= 0:
            raise ArithmeticError("K^-1 + U is not positive")
        last = grid.panels.edges[-1:]
        at_end = grid.kernel.diagonal(last)[0] * (_upwind(grid.panels.order)[2] @ grid.panels.by_panel(a)[-1])
        self.log_det = float(q * grid.panels.lengths @ a + np.log1p(at_end))

    def mean(self, source: Array) -> Array:
        return self.G * sum(self._sides(source, 1))

    def norm(self, source: Array) -> float:
        R = self.mean(source)
        return float(self.grid.panels.lengths @ (R * (self.grid.pdf * source - self.potential * R)))

    def squared(self, values: Array) -> Array:
        return self.G**2 * sum(self._sides(values, 2))

    def _sides(self, values: Array, power: int) -> tuple[Array, Array]:
        """[(G(x, x') / G(x, x))^power values(x')], over x' below x and over x' above it."""
        widths, source = self.grid.panels.widths, self.grid.pdf * values
        below = _relax(widths, power * self.rates[0], source)
        return below, _relax(widths[::-1], power * self.rates[1][::-1], source[::-1])[::-1]

    def pairs(self) -> Iterator[Pairs]:
        grid, panels = self.grid, self.grid.panels
        # The two rates sum to q / G, so the correlation of f(x) and f(x') is exp(-integral of q / (2 G)).
        rate = grid.diffusion / (2 * self.G)
        depth = np.maximum.accumulate(_antiderivative(panels, rate, *panels.locate(grid.x)))
        farthest = np.interp(depth + 25, depth, grid.x, right=panels.edges[-1])
        nearest = 1e-3 * np.minimum(1 / rate, panels.edges[-1] - grid.x)
        return (self._pairs(partners, rate) for partners in grid.partners(nearest, farthest))

    def _pairs(self, partners: Partners, rate: Array) -> Pairs:
        grid, panels = self.grid, self.grid.panels

        def between(values: Array) -> Array:
            start = partners.first(_antiderivative(panels, values, *panels.locate(grid.x)))
            return _antiderivative(panels, values, partners.panel, partners.position) - start

        G1, G2 = partners.first(self.G), np.exp(partners.second(np.log(self.G)))
        # Rounding in x can make two very close points coincide.
        G12 = np.sqrt(G1 * G2) * np.exp(-np.maximum(between(rate), 1e-12))

        def sandwich(values: Array) -> Triple:
            below, above = (self.G * side for side in self._sides(values, 2))
            inside = between(self.G * grid.pdf * values)
            own = below + above
            cross = partners.first(below) + inside + partners.second(above)
            return G1 * partners.first(own), G2 * partners.second(own), G12 * cross

        return Pairs(partners.weight, (G1, G2, G12), partners.first, partners.second, sandwich)


def _antiderivative(panels: Panels, values: Array, panel: Indices, position: Array) -> Array:
    """The integral of `values` from the low end to a position in a panel."""
    series = legendre.legint(panels.by_panel(values) @ to_legendre(panels.order).T, lbnd=-1, axis=1)
    inside = np.einsum("pk,pk->p", series[panel], legendre.legvander(2 * position - 1, panels.order))
    before = np.concatenate([[0.0], np.cumsum(panels.integrals(values))])
    return before[panel] + inside * panels.widths[panel] / 2


def _riccati(widths: Array, potential: Array, rate: Array, q: float) -> Array:
    """Solve a' = potential - 2 rate a - q a^2 from a = 0 by Newton's method, starting where a' = 0."""
    positive = potential.min() >= 0
    a = np.abs(potential) / (np.sqrt(rate**2 + q * np.abs(potential)) + rate + 1 / widths.sum())
    for _ in range(80):
        # Where a cannot be negative, a |a| for a^2 makes the discrete problem monotone, so solvable on any panels.
        size = np.abs(a) if positive else a
        a, previous = _relax(widths, 2 * (rate + q * size), potential + q * a * size), a
        if (np.abs(a - previous) <= 1e-7 * (np.abs(a) + (rate + 1 / widths.sum()) / q)).all():
            return np.abs(a) if positive else a
    raise ArithmeticError("K^-1 + U is not positive")


@cache
def _upwind(order: int) -> tuple[Array, Array, Array]:
    """d/dx on [0, 1] with the inflow imposed weakly (discontinuous Galerkin), the inflow's load, and the outflow."""
    nodes, weights = gauss_rule(order)
    slopes = 2 * legendre.legvander(2 * nodes - 1, order - 2) @ legendre.legder(to_legendre(order))
    inflow, outflow = lagrange_basis(order, np.array([0.0, 1.0]))
    return slopes + np.outer(inflow / weights, inflow), inflow / weights, outflow


def _relax(widths: Array, rate: Array, source: Array) -> Array:
    """Solve u' = source - rate u from u = 0, across panels of the given widths."""
    order = len(rate) // len(widths)
    derivative, load, outflow = _upwind(order)
    rate, source = (widths[:, None] * values.reshape(-1, order) for values in (rate, source))
    loads = np.stack([source, np.broadcast_to(load, source.shape)], axis=-1)
    solutions = np.linalg.solve(derivative + rate[:, :, None] * np.eye(order), loads)
    inflows = [0.0]
    for added, kept in (outflow @ solutions)[:-1].tolist():
        inflows.append(added + kept * inflows[-1])
    return (solutions[..., 0] + np.array(inflows)[:, None] * solutions[..., 1]).ravel()
