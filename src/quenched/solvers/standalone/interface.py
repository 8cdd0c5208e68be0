"""The two functions to call."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from quenched.errors import ConvergenceError, InputError
from quenched.sites.runtime.sites import LocalTerms
from quenched.solvers.standalone.iteration import find_solution
from quenched.solvers.standalone.local import LocalEquations, number_between
from quenched.solvers.standalone.table import TableEquations
from quenched.support.arrays import Array
from quenched.support.checks import finite_array

if TYPE_CHECKING:
    from quenched.solvers.standalone.generated import POPULATION_ONLY, VARIATIONAL


def local_terms(
    R: ArrayLike,
    V: ArrayLike,
    G: ArrayLike,
    y: ArrayLike,
    parameters: Mapping[str, float] | None = None,
    *,
    variables: Mapping[str, ArrayLike] | None = None,
    **more: ArrayLike,
) -> LocalTerms:
    """The `equations` for m = 1. The arguments broadcast. Row variables go by keyword, or in `variables`."""
    R, V, G = finite_array(R, "R"), finite_array(V, "V"), finite_array(G, "G")
    if (V < 0).any() or (G < 0).any():
        raise InputError(f"{'V' if (V < 0).any() else 'G'} is a variance and cannot be negative.")
    return LocalEquations(y, dict(**(variables or {}), **more), parameters, 1e-9).finite_terms(1.0, R, V, G)


def solve(
    K: ArrayLike,
    y: ArrayLike,
    size: float,
    parameters: Mapping[str, float] | None = None,
    *,
    variables: Mapping[str, ArrayLike] | None = None,
    sampling: str = "holdout",
    tolerance: float = 3e-3,
    max_iterations: int = 400,
) -> "Prediction":
    """The `Prediction` for training on `size` random rows of a table with the Gram matrix K and the labels y.

    "holdout" draws without replacement and tests on the other rows. "population" draws with replacement and tests on
    all rows. `variables` maps the names of row variables to arrays. A solve that fails raises ConvergenceError.
    """
    size, tolerance = number_between(size, "size"), number_between(tolerance, "tolerance")
    local = LocalEquations(y, variables or {}, parameters, min(max(tolerance / 3, 1e-12), 1e-3))
    shape = local.finite_terms(1.0, 0.0, 1.0, 1.0).R_hat.shape
    if len(shape) != 1 or shape[0] < 2 or shape != np.shape(y):
        raise InputError(f"y must be a vector of at least two labels, as any row variable is, not of shape {shape}.")
    if sampling not in ("holdout", "population"):
        raise InputError(f"sampling must be 'holdout' or 'population', not {sampling!r}.")
    if POPULATION_ONLY and sampling == "holdout":
        raise InputError("The replaced order parameters describe no held-out rows. They need sampling='population'.")
    table = TableEquations(local, finite_array(K, "K"), shape[0], size, sampling == "holdout")
    with np.errstate(all="ignore"):
        last, passes = find_solution(table, tolerance, max_iterations)
        (R, V, G), free_energy = last.fields, None
        if last.negative > (0.05 if table.holdout else 0):  # the matching can tip a few outlying rows below 0
            advice = "Use sampling='population', or a smaller size." if table.holdout else "Check the sign of Q_hat."
            raise ConvergenceError(f"No solution at size {size:g}. The equations make V negative. {advice}")
        if last.negative:
            warnings.warn(f"V is negative by {last.negative:.2%} of its total, and was held at 0 there.", stacklevel=2)
        if VARIATIONAL:
            free_energy = float(last.gaussian + table.p * local.finite_terms(size, R, V, G).free_energy.sum() / size)
        return Prediction(float(size), local.test_error(R, V), free_energy, R, V, G, last.residual, passes)


@dataclass(frozen=True)
class Prediction:
    """The theory at one size, with the fields R, V and G at each row."""

    size: float
    test_error: float  # zero-one for labels of -1 and +1, and else the squared error of the label that h predicts
    free_energy: float | None  # -[ln Z], or None where the equations do not come from it
    R: Array
    V: Array
    G: Array
    residual: float
    iterations: int
