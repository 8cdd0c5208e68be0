"""The Bayesian posterior by expectation propagation.

Each exp(-h_i) is replaced by a Gaussian factor, chosen so that the mean and variance of f_i are those of the tilted
distribution: the true factor times the Gaussian that all the others leave (the cavity). Rows are updated together.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from quenched.errors import ConvergenceError
from quenched.simulation.posteriors import Fit, Posterior, condition
from quenched.simulation.priors import Predictor, Prior
from quenched.simulation.tilted import Moments
from quenched.support.arrays import Array

Tilt = Callable[[Array, Array, Moments | None], Moments]

RESTRICTED = (
    "expectation propagation converged only with every site variance kept positive. "
    "That approximation is coarser, and understates posterior variances."
)


class _Attempt(NamedTuple):
    longest_step: float
    sweeps: int
    restricted: bool = False
    memory: int = 5


# A heavy tail can make long steps oscillate. With conflicting outliers there may be no fixed point whose cavities are
# proper. The last resort then lets no factor widen the posterior, and matches only the mean where one would.
ATTEMPTS = (
    _Attempt(1.0, 80),
    _Attempt(0.4, 200),
    _Attempt(0.1, 400, memory=0),
    _Attempt(0.5, 200, restricted=True),
    _Attempt(0.1, 1500, restricted=True, memory=0),
)


@dataclass(frozen=True)
class _Approximation:
    """Factors exp(pull f - precision f^2 / 2), stacked as `sites`, and the Gaussian that they give."""

    sites: Array
    posterior: Posterior
    predictor: Predictor
    marginal: Array
    cavity: Array

    @property
    def cavity_mean(self) -> Array:
        return self.predictor.field - self.cavity * self.predictor.alpha


def propagate(prior: Prior, tilt: Tilt, tolerance: float = 1e-4) -> Fit:
    """`tilt(w, c, guess)` gives the tilted moments. `tolerance` is relative to each row's posterior deviation."""
    best = np.inf
    with np.errstate(all="ignore"):
        for attempt in ATTEMPTS:
            state, moments, residual = _iterate(prior, tilt, tolerance, attempt)
            if residual <= tolerance:
                return replace(_finish(prior, state, moments), restricted=attempt.restricted)
            best = min(best, residual)
    raise ConvergenceError(
        f"Expectation propagation did not converge (residual {best:.2g}). The posterior may have several modes, "
        "or no mass at all. A wider likelihood helps."
    )


def _condition(prior: Prior, sites: Array, near: Array, floor: float) -> _Approximation | None:
    """None where the posterior or a cavity is improper. `near` is a guess of the mean, which saves digits."""
    precision, pull = sites
    try:
        posterior = condition(prior, 1 / precision)
    except LinAlgError:
        return None
    marginal, cavity = posterior.marginals()
    if not (np.isfinite(cavity) & (cavity > -floor)).all():
        return None
    predictor = posterior.mean(near, pull - precision * near)
    return _Approximation(sites, posterior, predictor, np.maximum(marginal, floor), np.maximum(cavity, floor))


def _iterate(prior: Prior, tilt: Tilt, tolerance: float, attempt: _Attempt) -> tuple[_Approximation, Moments, float]:
    longest, sweeps, restricted, memory = attempt
    count = len(prior.diagonal)
    # A row whose prior variance is 0 has no width to integrate over. This one is below rounding in all the others.
    floor = 1e-16 * prior.scale
    sites = np.zeros((2, count))
    sites[0] = prior.intercept / (prior.scale * count)
    state = _condition(prior, sites, np.zeros(count), floor)
    if state is None:
        raise ConvergenceError(
            "The posterior is improper: the kernel is not positive, or too few rows fix the intercept."
        )
    moments, step, last = None, longest, np.inf
    history: list[tuple[Array, Array]] = []
    for _ in range(sweeps):
        moments = tilt(state.cavity_mean, state.cavity, moments)
        if restricted:
            moments = moments._replace(variance=np.minimum(moments.variance, state.cavity))
        field, marginal = state.predictor.field, state.marginal
        free = state.cavity > floor
        errors = free * np.array([(moments.mean - field) / np.sqrt(marginal), moments.variance / marginal - 1])
        residual = float(np.abs(errors).max())
        if not tolerance < residual < 1e8:
            break
        precision = free * (1 / moments.variance - 1 / state.cavity)
        pull = (moments.mean - state.cavity_mean) / state.cavity + precision * moments.mean
        change = np.array([precision, pull]) - state.sites
        size = float(np.linalg.norm(errors))
        if size > last:
            step, history = max(step / 2, longest / 4), history if size < 2 * last else []
        else:
            step = min(1.3 * step, longest)
        last = size
        history = [*history, (state.sites, change)][-1 - memory :] if residual < 0.5 else []
        following = None
        if len(history) > 1:
            following = _condition(prior, _extrapolate(history, state, step), moments.mean, floor)
        for shortening in 0.5 ** np.arange(12):
            following = following or _condition(prior, state.sites + shortening * step * change, moments.mean, floor)
        if following is None:
            break
        state = following
    assert moments is not None
    return state, moments, residual


def _extrapolate(history: list[tuple[Array, Array]], state: _Approximation, step: float) -> Array:
    """Anderson's mixing: the blend of past sites whose change is least, measured by its effect on each marginal."""
    sites, changes = (np.array(column) for column in zip(*history, strict=True))
    on_mean = (changes[:, 1] - changes[:, 0] * state.predictor.field) * np.sqrt(state.marginal)
    effects = np.hstack([on_mean, changes[:, 0] * state.marginal])
    blend = np.linalg.lstsq((effects[-1] - effects[:-1]).T, effects[-1], rcond=1e-8)[0]
    moved = sites + step * changes
    return moved[-1] - np.tensordot(blend, moved[-1] - moved[:-1], axes=1)


def _finish(prior: Prior, state: _Approximation, moments: Moments) -> Fit:
    """-ln Z is that of the Gaussian, with each factor's integral over its cavity replaced by the tilted one."""
    variances = 1 / state.sites[0]
    finite = np.isfinite(variances)
    predictor = state.predictor
    volume = state.posterior.log_det - np.log(np.abs(variances + state.cavity)[finite]).sum()
    energy = predictor.inner(predictor) - state.cavity @ predictor.alpha**2
    return Fit(prior, predictor, variances, (volume + energy) / 2 - moments.log_mass.sum(), posterior=state.posterior)
