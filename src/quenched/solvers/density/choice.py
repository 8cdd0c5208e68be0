"""Which back end serves a problem, and its first grid."""

from typing import TypeGuard

import numpy as np
from scipy import fft

from quenched.distributions.density import Density
from quenched.errors import InputError
from quenched.kernels import Kernel
from quenched.solvers.density.dense import DenseGrid
from quenched.solvers.density.fourier import FourierGrid, PeriodicKernel
from quenched.solvers.density.grid import Grid
from quenched.solvers.density.labels import SiteLabels
from quenched.solvers.density.markov import MarkovGrid, markov_coefficients
from quenched.solvers.problem import Settings
from quenched.solvers.site import Site

MOST_DENSE_SITES = 2048
_MOST_SITES = 2**15
_DENSE_BYTES_PER_ENTRY = 64
_PROBES = 4096


def first_grid(model: Site, density: Density, kernel: Kernel, settings: Settings, size: float) -> Grid:
    """The fastest back end that applies, unless the general one was asked for."""
    general = settings.method in ("dense", "low_rank")
    homogeneous = settings.method == "homogeneous"
    if (
        not general
        and is_one_period(kernel, density)
        and (count := _fourier_sites(model, density, kernel, size, homogeneous))
    ):
        return FourierGrid(kernel, density.interval[0], count, _MOST_SITES)

    (low, high), panels = density.interval, density.panels(8, settings.tolerance or 1e-8)
    # m examples cannot resolve anything much finer than their spacing.
    spacing = (high - low) / (1 + size * (high - low) * density.pdf_at(panels.nodes).mean())
    if not general and markov_coefficients(kernel):
        corners = np.concatenate([[low, high], density.breaks])
        panels = panels.graded(corners, spacing / 2)
        grid: Grid = MarkovGrid(density, kernel, panels, _MOST_SITES)
        most = _MOST_SITES
    else:
        most = MOST_DENSE_SITES
        if settings.max_memory is not None:
            most = min(most, int((settings.max_memory / _DENSE_BYTES_PER_ENTRY) ** 0.5))
        if density.binary:
            # Errors and support vectors gather where the label changes.
            fine = panels.graded(density.breaks, 2 * spacing)
            panels = fine if 4 * len(fine.nodes) <= most else panels
        grid = DenseGrid(density, kernel, panels, most)
    if 2 * len(grid.x) > most:
        raise InputError(
            f"This pdf and teacher need {2 * len(grid.x)} grid points, but the limit is {most}. Smooth them, raise "
            "tolerance or max_memory, or draw inputs into a Pool and use sampling='population'."
        )
    return grid


def is_one_period(kernel: Kernel, density: Density) -> TypeGuard[PeriodicKernel]:
    """Whether the inputs are uniform on the kernel's circle, so that its eigenfunctions are the Fourier modes."""
    low, high = density.interval
    return hasattr(kernel, "fourier_eigenvalues") and density.uniform and abs(high - low - 1) < 1e-14


def _fourier_sites(model: Site, density: Density, kernel: PeriodicKernel, size: float, homogeneous: bool) -> int:
    """The number of sites that the Fourier back end starts with, or 0 where it does not serve."""
    teacher = density.teacher_at(density.interval[0] + (np.arange(_PROBES) + 0.5) / _PROBES)
    if np.ptp(teacher) == 0 and not len(density.breaks):
        return 32
    if not (model.quadratic or homogeneous):
        return 0
    labels = SiteLabels(model, density.channel, teacher)
    if not homogeneous:
        curvature = labels.conjugates(size, np.zeros(_PROBES), np.zeros(_PROBES), np.full(_PROBES, 0.7)).delta_Q_hat
        if np.ptp(curvature) > 1e-13 * np.abs(curvature).max():
            return 0
    amplitudes = np.abs(fft.rfft(labels.mean))
    highest = int(np.flatnonzero(amplitudes >= 1e-10 * amplitudes.max())[-1])
    if 8 * highest <= _PROBES:
        return max(64, 2 ** (4 * highest).bit_length())
    # Labels that jump, if only across the seam, are better served by panels, as long as the kernel has few modes.
    eigenvalues = kernel.fourier_eigenvalues(np.array([0, 128, 129]))
    return _PROBES // 2 if eigenvalues[1:].max() > 1e-14 * eigenvalues[0] else 0
