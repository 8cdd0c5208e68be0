"""The fixed point of the equations on a table. It needs only NumPy and SciPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quenched.errors import ConvergenceError, InputError
from quenched.solvers.loop import Iteration, iterate
from quenched.solvers.pool.dense import DenseField
from quenched.solvers.pool.matching import (
    Draw,
    Fields,
    GaussianField,
    Pass,
    feedback,
    force_variance,
    take_pass,
    total_free_energy,
)
from quenched.support.arrays import Array
from quenched.support.checks import finite_array, positive_number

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


def find_fields(
    moments: Callable[[Array, Array, Array], Any],
    factorise: Callable[[Array], GaussianField],
    draw: Draw,
    prior: Array,
    start: Fields,
    *,
    tolerance: float,
    max_iterations: int,
    damping: float = 1.0,
    quadratic: bool = False,
) -> Iteration:
    """Iterate `take_pass` on (R, sqrt V, ln G). The result's `output` is the last `Pass`.

    The residual is the largest of three root mean squares over the rows: the change of ln G, and the changes of R and
    V relative to the typical error plus the row's own V. Two short cuts apply when h is `quadratic`, so that V obeys a
    linear equation and the moments are cheap: see `take_pass` and `_overall_growth`.
    """

    def update(state: Array) -> tuple[Array, Pass | None]:
        with np.errstate(all="ignore"):
            fields = Fields(state[0], state[1] ** 2, np.exp(state[2]))
            if not np.isfinite(fields).all():
                return np.full_like(state, np.nan), None
            try:
                result = take_pass(fields, moments(*fields), factorise, draw, prior, moments if quadratic else None)
            except ConvergenceError as error:
                raise FloatingPointError(str(error)) from error
            R, V, G = result.fields
            return _packed(Fields(R, V * _overall_growth(fields.V, result, draw) if quadratic else V, G)), result

    return iterate(
        update,
        _packed(start),
        tolerance=tolerance,
        max_iterations=max_iterations,
        residual=_relative_change,
        limit=_limit_extrapolation,
        weights=lambda image, last: np.array([[1.0], [1.0], [_error_unit(last)]]),
        damping=damping,
    )


def _packed(fields: Fields) -> Array:
    return np.array([fields.R, np.sqrt(fields.V), np.log(fields.G)])


def _overall_growth(before: Array, last: Pass, draw: Draw) -> float:
    """The factor by which V would go on changing if it kept its shape: the sum of the series for its slowest mode."""
    total = force_variance(last.moments, before, draw).sum()
    old, new = (total - feedback(last.moments, V, draw).sum() for V in (before, last.fields.V))
    return old / new if 0.1 * total < new and 0.5 * new < old < 2 * new else 1.0


def _error_unit(last: Pass) -> float:
    """How far a prediction typically is from what its label asks for, or the size of a prediction if that is less."""
    R, V, G = last.fields
    size = (R @ R + V.sum()) / len(R)
    stiffness = last.moments.curvature @ last.moments.curvature
    misfit = last.moments.slope_squared.sum() / stiffness if stiffness > 0 else size
    # The first floor is the rounding of R. The second serves where R and V vanish, as for targets that are all zero.
    return float(np.sqrt(max(min(size, misfit), 1e-16 * size, 1e-40 * G.mean())))


def _relative_change(state: Array, image: Array, last: Pass) -> float:
    with np.errstate(all="ignore"):
        R, V, G = last.fields
        scale = _error_unit(last) ** 2 + V
        change = np.array([(R - state[0]) / np.sqrt(scale), (V - state[1] ** 2) / scale, np.log(G) - state[2]])
        return float(np.sqrt(np.einsum("ij,ij->i", change, change).max() / state.shape[1]))


def _limit_extrapolation(proposal: Array, plain: Array) -> Array:
    """Stay within a factor of 2 in sqrt V, and of e in G, of the plain step."""
    proposal[1] = np.minimum(np.maximum(proposal[1], plain[1] / 2), 2 * plain[1])
    proposal[2] = np.minimum(np.maximum(proposal[2], plain[2] - 1), plain[2] + 1)
    return proposal


@dataclass(frozen=True)
class GramSolution:
    """The fields at each row, the total free energy -[ln Z], and how the iteration ended."""

    R: Array
    V: Array
    G: Array
    free_energy: float
    residual: float
    iterations: int


def solve_gram(
    moments: Callable[[Array, Array, Array], Any],
    K: Any,
    y: Any,
    size: float,
    *,
    zero_temperature: bool = False,
    sampling: str = "holdout",
    tolerance: float = POOL_TOLERANCE,
    max_iterations: int = POOL_ITERATIONS,
) -> GramSolution:
    """Solve for training sets of `size` rows, drawn from a table with the Gram matrix K and the labels y."""
    K, rows, size = finite_array(K, "K"), np.size(y), positive_number(size, "size")
    if K.shape != (rows, rows) or np.abs(K - K.T).max() > 1e-6 * np.abs(K).max():
        raise InputError(
            f"K must be a symmetric {rows} x {rows} matrix, one row for each label. Its shape is {K.shape}."
        )
    if sampling not in ("holdout", "population"):
        raise InputError(f"sampling must be 'holdout' or 'population', not {sampling!r}.")
    holdout = sampling == "holdout"
    if holdout and size > rows - 1:
        raise InputError(f"Size {size:g} leaves no row to test on: the largest size is {rows - 1}.")
    prior = prior_scale(np.diagonal(K))
    check_positive_semidefinite(K)
    draw = Draw(size / (rows - holdout), holdout)
    result = find_fields(
        moments,
        lambda s: DenseField(K, s),
        draw,
        prior,
        prior_fields(prior),
        tolerance=positive_number(tolerance, "tolerance"),
        max_iterations=max_iterations,
    )
    if not result.converged:
        raise ConvergenceError(
            f"No solution at size {size:g}: the residual is {result.residual:.2g} after {result.iterations} passes."
        )
    R, V, G = result.output.fields
    free_energy = total_free_energy(result.output, moments(R, V, G).value, draw, zero_temperature)
    return GramSolution(R, V, G, free_energy, result.residual, result.iterations)
