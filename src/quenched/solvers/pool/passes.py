"""The fixed point of the equations on a table. It needs only NumPy and SciPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quenched.errors import ConvergenceError, InputError
from quenched.solvers.fields import Conjugates, Coordinates, Fields, find_fields
from quenched.solvers.loop import Iteration
from quenched.solvers.pool.matching import Draw, GaussianField, PoolPass, feedback, force_variance, take_pass
from quenched.support.arrays import Array

POOL_TOLERANCE = 3e-3
POOL_ITERATIONS = 400


def prior_scale(diagonal: Array) -> Array:
    """K(x, x) as the unit of each row's guards. A row where the prior vanishes borrows the table's mean."""
    if diagonal.min() < 0 or diagonal.max() == 0:
        raise InputError(f"The kernel is no covariance: K(x, x) ranges from {diagonal.min():g} to {diagonal.max():g}.")
    return np.where(diagonal > 0, diagonal, diagonal.mean())


def check_positive_semidefinite(K: Array) -> None:
    """Refuse a Gram matrix with an eigenvalue further below zero than single-precision rounding explains."""
    try:
        np.linalg.cholesky(K + 1e-7 * np.trace(K) / np.sqrt(len(K)) * np.eye(len(K)))
    except np.linalg.LinAlgError:
        lowest = np.linalg.eigvalsh(K)[0]
        raise InputError(f"The kernel is not positive semi-definite: it has the eigenvalue {lowest:.3g}.") from None


def prior_fields(prior: Array, quadratic: bool = False) -> Fields:
    """A cold start. Some variance smooths any kinks of h, on which the first pass could otherwise land."""
    return Fields(np.zeros_like(prior), (0.0 if quadratic else 0.1) * prior, prior)


def find_pool_fields(
    conjugates: Callable[[Fields], Conjugates],
    factorise: Callable[[Array], GaussianField],
    draw: Draw,
    prior: Array,
    start: Fields,
    *,
    tolerance: float,
    max_iterations: int,
    damping: float = 1.0,
    quadratic: bool = False,
) -> Iteration[PoolPass]:
    """Iterate `take_pass`.

    Two short cuts apply when h is `quadratic`, so that V obeys a linear equation and the conjugates are cheap: see
    `take_pass` and `_overall_growth`.
    """

    def where_finite(fields: Fields) -> Conjugates:
        try:
            return conjugates(fields)
        except ConvergenceError as error:  # the loop steps back from this one
            raise FloatingPointError(str(error)) from error

    side = _PoolPrior(factorise, draw, prior, where_finite if quadratic else None)
    with np.errstate(all="ignore"):
        return find_fields(
            where_finite, side, start, tolerance=tolerance, max_iterations=max_iterations, damping=damping
        )


@dataclass(frozen=True)
class _PoolPrior:
    """The `PriorSide` on a table. Only a quadratic h has `refresh`."""

    factorise: Callable[[Array], GaussianField]
    draw: Draw
    prior: Array
    refresh: Callable[[Fields], Conjugates] | None

    def respond(self, conjugates: Conjugates, fields: Fields) -> tuple[Fields, PoolPass]:
        last = take_pass(fields, conjugates, self.factorise, self.draw, self.prior, self.refresh)
        growth = 1.0 if self.refresh is None else _overall_growth(fields.V, last, self.draw)
        return last.fields._replace(V=last.fields.V * growth), last

    def residual(self, state: Coordinates, image: Coordinates, last: PoolPass) -> float:
        """The largest root mean square change: of ln G, or of R or V against the typical error and the row's own V."""
        R, V, G = last.fields
        scale = _error_unit(last) ** 2 + V
        change = np.array([(R - state.R) / np.sqrt(scale), (V - state.deviation**2) / scale, np.log(G) - state.log_G])
        return float(np.sqrt(np.einsum("ij,ij->i", change, change).max() / len(R)))

    def mixing_weights(self, image: Coordinates, last: PoolPass) -> Coordinates:
        return Coordinates(np.ones(1), np.ones(1), np.array([_error_unit(last)]))


def _overall_growth(before: Array, last: PoolPass, draw: Draw) -> float:
    """The factor by which V would go on changing if it kept its shape: the sum of the series for its slowest mode."""
    total = force_variance(last.conjugates, before, draw).sum()
    old, new = (total - feedback(last.conjugates, V, draw).sum() for V in (before, last.fields.V))
    return old / new if 0.1 * total < new and 0.5 * new < old < 2 * new else 1.0


def _error_unit(last: PoolPass) -> float:
    """How far a prediction typically is from what its label asks for, or the size of a prediction if that is less."""
    R, V, G = last.fields
    size = (R @ R + V.sum()) / len(R)
    stiffness = last.conjugates.delta_Q_hat @ last.conjugates.delta_Q_hat
    misfit = -last.conjugates.Q_hat.sum() / stiffness if stiffness > 0 else size
    # The first floor is the rounding of R. The second serves where R and V vanish, as for targets that are all zero.
    return float(np.sqrt(max(min(size, misfit), 1e-16 * size, 1e-40 * G.mean())))
