import warnings

import numpy as np
import pytest

import quenched as qn


@pytest.fixture(autouse=True)
def allow_the_spread_warning():
    """One dimension with little noise is where the theory warns. Any other warning is still an error."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*changes a lot between training sets", qn.TheoryWarning)
        yield


@pytest.fixture(scope="session")
def figure_one():
    """J's figure 1: a periodic RBF kernel, and a teacher drawn from it."""
    kernel, modes = qn.kernels.PeriodicRBF(0.1), np.arange(16)
    deviations = np.sqrt(np.where(modes == 0, 1, 2) * kernel.fourier_eigenvalues(modes))
    cosines, sines = deviations * np.random.default_rng(0).standard_normal((2, 16))

    def teacher(x):
        phases = 2 * np.pi * np.outer(x, modes)
        return np.cos(phases) @ cosines + np.sin(phases) @ sines

    return {"data": qn.Density(1, (0, 1), teacher=teacher, noise=0.01), "kernel": kernel, "parameters": {"noise": 0.01}}
