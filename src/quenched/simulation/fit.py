"""What training on one sample gives."""

from __future__ import annotations

from dataclasses import dataclass

from quenched.simulation.posteriors import Posterior
from quenched.simulation.priors import Predictor, Prior
from quenched.support.arrays import Array, Mask


@dataclass
class Fit:
    """The trained function, and the Gaussian that describes its fluctuations (under map, its response, J65).

    `free_energy` is -ln Z, or under map the minimum itself (J70). `supports` marks the rows with a non-zero
    coefficient, under map. `posterior` is None where nothing holds the intercept, so that the variance is infinite.
    `restricted` says that expectation propagation converged only with every site variance kept positive.
    """

    prior: Prior
    predictor: Predictor
    site_variances: Array
    free_energy: float
    supports: Mask | None = None
    posterior: Posterior | None = None
    restricted: bool = False
