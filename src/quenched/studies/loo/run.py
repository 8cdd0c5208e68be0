"""Checking the arguments of `leave_one_out`, choosing its method and scoring its predictions."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from sympy import Expr

from quenched.derivation.given import TheoryLike, as_derivation
from quenched.distributions.pool import Pool, require_pool
from quenched.errors import InputError
from quenched.expressions.losses import loss_expression, loss_name
from quenched.kernels import as_kernel
from quenched.kernels.adapters import KernelLike
from quenched.simulation.energy import Energy
from quenched.simulation.sources import loss_function
from quenched.simulation.training import require_trainable
from quenched.studies.loo.cavities import dense_cavities, low_rank_cavities
from quenched.studies.loo.result import LeaveOneOut
from quenched.support.checks import one_of, positive_number, true_or_false
from quenched.support.memory import available_memory, readable_bytes
from quenched.support.warning import warn

METHODS = ("auto", "dense", "low_rank")
# Beyond this many rows a dense fit takes minutes, whatever the memory.
MOST_DENSE_ROWS = 10_000


def leave_one_out(
    theory: TheoryLike,
    pool: Pool,
    *,
    kernel: KernelLike | None = None,
    parameters: Mapping[str, float] | None = None,
    estimator: str | None = None,
    loss: str | Expr | None = None,
    intercept: bool = False,
    method: str = "auto",
    max_memory: float | None = None,
) -> LeaveOneOut:
    """Estimate the error of training on all rows but one, from a single fit to all of them.

    This is exact for a quadratic h (J59). For any other it is the cavity approximation; for a support vector machine
    that assumes the other support vectors stay the same (B.17). `method="low_rank"` never forms the Gram matrix, and is
    approximate for every h. `"auto"` chooses it above 10,000 rows, or where the dense fit would need more than
    `max_memory` bytes.
    """
    require_pool(pool)
    intercept = true_or_false(intercept, "intercept")
    theory, kernel = as_derivation(theory, estimator), as_kernel(kernel)
    energy = Energy(theory.likelihood, theory.likelihood.check_parameters(parameters))
    score = loss_function(loss_expression(loss, pool.binary))
    require_trainable(energy, theory.estimator, pool.y, pool.values_of(theory.likelihood.variables))
    method = _choose_method(method, len(pool), max_memory)
    if method == "dense":
        cavities = dense_cavities(theory, energy, pool, kernel, intercept)
    else:
        cavities = low_rank_cavities(theory, energy, pool, kernel, intercept, max_memory)
    losses = score(cavities.mean, pool.y)
    if not np.isfinite(losses).all():
        row = np.flatnonzero(~np.isfinite(losses))[0]
        raise InputError(
            f"The loss is not finite at row {pool.rows[row]}, where f = {cavities.mean[row]:g}. Choose another loss."
        )
    settings = {
        "likelihood": theory.likelihood.describe(),
        "estimator": theory.estimator,
        "parameters": dict(energy.parameters),
        "kernel": repr(kernel),
        "loss": loss_name(loss, pool.binary),
        "intercept": intercept,
    }
    warn(cavities.warnings)
    return LeaveOneOut(
        error=float(losses.mean()),
        standard_error=float(losses.std(ddof=1) / math.sqrt(len(losses))),
        train_error=float(score(cavities.fitted, pool.y).mean()),
        free_energy=cavities.free_energy,
        rows=pool.rows,
        labels=pool.y.copy(),
        predictions=cavities.mean,
        variances=cavities.variance,
        losses=losses,
        fitted=cavities.fitted,
        method=method,
        settings=settings,
        warnings=cavities.warnings,
    )


def _choose_method(method: str, rows: int, max_memory: float | None) -> str:
    one_of(method, "method", METHODS)
    limit = available_memory() if max_memory is None else positive_number(max_memory, "max_memory")
    needed = 6 * 8 * rows**2
    if method == "dense" and needed > limit:
        raise InputError(
            f"A dense fit to {rows} rows needs {readable_bytes(needed)}, and the limit is {readable_bytes(limit)}. "
            'Use method="low_rank", or fewer rows.'
        )
    if method == "auto":
        return "dense" if needed <= limit and rows <= MOST_DENSE_ROWS else "low_rank"
    return method
