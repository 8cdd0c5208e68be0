"""G(x, x) under a potential that is constant over the interval, for many values of that constant at once (J27)."""

import numpy as np

from quenched.distributions.density import Density
from quenched.kernels import Kernel
from quenched.numerics.panels import lagrange_basis
from quenched.solvers.density.choice import MOST_DENSE_SITES, is_one_period
from quenched.solvers.density.dense import DenseGrid
from quenched.solvers.density.markov import markov_coefficients
from quenched.solvers.density.modes import mode_rule
from quenched.support.arrays import Array


def variance_at_constant_potential(kernel: Kernel, uniform: Density, x: Array, potential: Array) -> tuple[Array, float]:
    """G(x[i], x[i]) when the potential is potential[i] everywhere, and an estimate of the relative error."""
    if is_one_period(kernel, uniform):
        eigenvalues, counts = mode_rule(kernel.fourier_eigenvalues)
        return np.array([counts @ (eigenvalues / (1 + U * eigenvalues)) for U in potential]), 0.0
    if coefficients := markov_coefficients(kernel):
        return _markov(*coefficients, kernel.diagonal(uniform.interval)[0], uniform.interval, x, potential), 0.0
    grid = DenseGrid(uniform, kernel, uniform.panels(8, 1e-8), MOST_DENSE_SITES)
    variance, error = _by_eigenpairs(grid, x, potential), np.inf
    while error > grid.accuracy and (finer := grid.doubled()):
        grid, coarse, variance = finer, variance, _by_eigenpairs(finer, x, potential)
        error = float(np.max(np.abs(variance - coarse) / (np.abs(variance) + np.abs(variance).mean()), initial=0.0))
    return variance, error


def _markov(theta: float, q: float, start: float, interval: tuple[float, float], x: Array, U: Array) -> Array:
    """The Riccati equations of the Markov back end have constant coefficients, so hyperbolic tangents solve them."""
    rate = np.sqrt(theta**2 + q * U + 1e-200)
    left, right = np.tanh(rate * (x - interval[0])) / rate, np.tanh(rate * (interval[1] - x)) / rate
    filtered = (start + (q - theta * start) * left) / (1 + (theta + U * start) * left)
    return filtered / (1 + filtered * U * right / (1 + theta * right))


def _by_eigenpairs(grid: DenseGrid, x: Array, potential: Array) -> Array:
    panels, (features, shift) = grid.panels, grid.basis
    _, singular, rotation = np.linalg.svd(features * np.sqrt(panels.lengths)[:, None], full_matrices=False)
    power = (features @ rotation.T) ** 2  # lambda_k phi_k^2 at the sites
    panel, position = panels.locate(x)
    basis = lagrange_basis(panels.order, position)
    variance = np.empty(len(x))
    for own in np.unique(panel):
        chosen = panel == own
        gains = 1 / (1 + potential[chosen, None] * singular**2)
        at_sites = gains @ panels.by_panel(power)[own].T - panels.by_panel(shift)[own]
        variance[chosen] = (at_sites * basis[chosen]).sum(axis=1)
    return variance
