"""Leave-one-out predictions from one fit, by the cavity formulas (J56, J57, B.16, B.17)."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from quenched.arrays import Array, positive_number
from quenched.display import html_table, html_text, printable, text_table
from quenched.distributions.pool import Pool
from quenched.errors import ConvergenceError, InputError, TheoryWarning
from quenched.expressions.losses import loss_expression, loss_name
from quenched.kernels import Kernel, as_kernel
from quenched.measurements import FORMAT_VERSION, json_list
from quenched.memory import available_memory, readable_bytes
from quenched.simulation.energy import Energy
from quenched.simulation.fit import Fit
from quenched.simulation.gaussian import Prior
from quenched.simulation.propagation import RESTRICTED
from quenched.simulation.sources import loss_function
from quenched.simulation.tilted import Moments
from quenched.simulation.training import require_trainable, train
from quenched.solving import solve
from quenched.theory import as_theory

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["LeaveOneOut", "leave_one_out"]

METHODS = ("auto", "dense", "low_rank")
# Beyond this many rows a dense fit takes minutes, whatever the memory.
MOST_DENSE_ROWS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut:
    """For each row, what the model predicts when trained on all the others, and the mean loss of that.

    `variances` are the posterior variances of those predictions (under map, the responses). `fitted` are the
    predictions of the one fit to all rows, and `free_energy` is its -ln Z. `standard_error` treats the rows' losses as
    independent, which they are only roughly.
    """

    error: float
    standard_error: float
    train_error: float
    free_energy: float | None
    rows: Array
    labels: Array
    predictions: Array
    variances: Array
    losses: Array
    fitted: Array
    method: str
    settings: dict[str, Any]
    warnings: list[str]

    def to_frame(self) -> pd.DataFrame:
        """One row for each row of the pool."""
        import pandas as pd

        columns = (self.labels, self.predictions, self.variances, self.losses, self.fitted)
        names = ("y", "prediction", "variance", "loss", "fitted")
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index=pd.Index(self.rows, name="row"))

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. The error is called `loo_error`."""
        return {
            "format_version": FORMAT_VERSION,
            "loo_error": self.error,
            **{name: getattr(self, name) for name in ("standard_error", "train_error", "free_energy", "method")},
            **{name: json_list(getattr(self, name)) for name in ("rows", "predictions", "variances", "losses")},
            "settings": dict(self.settings),
            "warnings": list(self.warnings),
        }

    def rescaled(self, factor: float) -> LeaveOneOut:
        """The same, with the errors and losses multiplied by `factor`. The predictions keep their units."""
        factor = positive_number(factor, "factor")
        names = ("error", "standard_error", "train_error", "losses")
        return replace(self, **{name: getattr(self, name) * factor for name in names})

    def _table(self) -> tuple[list[str], list[list[Any]]]:
        headers = ["rows", "leave-one-out error", "s.e.", "train error", "free energy"]
        return headers, [[len(self.labels), self.error, self.standard_error, self.train_error, self.free_energy]]

    def _title(self) -> str:
        approximate = ", with a low-rank kernel" if self.method == "low_rank" else ""
        return "Leave-one-out for {likelihood} ({estimator}), {loss} loss".format(**self.settings) + approximate

    def __repr__(self) -> str:
        notes = [f"warning: {message}" for message in self.warnings]
        return "\n".join([printable(self._title()), text_table(*self._table()), *notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>Warning: {html_text(message)}</p>" for message in self.warnings)
        return f"<p>{html_text(self._title())}</p>{html_table(*self._table())}{notes}"


@dataclass(frozen=True)
class _Cavities:
    """Each row's cavity mean and variance, the fit's own mean, and its free energy."""

    mean: Array
    variance: Array
    fitted: Array
    free_energy: float | None
    warnings: list[str]


def leave_one_out(
    theory: Any,
    pool: Pool,
    *,
    kernel: Any = None,
    parameters: Mapping[str, float] | None = None,
    estimator: str | None = None,
    loss: Any = None,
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
    result = evaluate(theory, pool, kernel, parameters, estimator, loss, intercept, method, max_memory)
    for message in result.warnings:
        warnings.warn(message, TheoryWarning, stacklevel=2)
    return result


def evaluate(
    theory: Any,
    pool: Pool,
    kernel: Any,
    parameters: Mapping[str, float] | None,
    estimator: str | None,
    loss: Any,
    intercept: bool,
    method: str,
    max_memory: float | None,
) -> LeaveOneOut:
    """`leave_one_out`, with its warnings kept in the result and not raised."""
    require_pool(pool)
    if not isinstance(intercept, (bool, np.bool_)):
        raise InputError(f"intercept must be True or False, not {intercept!r}.")
    theory, kernel = as_theory(theory, estimator), as_kernel(kernel)
    energy = Energy(theory.likelihood, theory.likelihood.check_parameters(parameters))
    score = loss_function(loss_expression(loss, pool.binary))
    require_trainable(energy, theory.estimator, pool.y, pool.values_of(theory.likelihood.variables))
    method = choose_method(method, len(pool), max_memory)
    if method == "dense":
        cavities = _dense(theory, energy, pool, kernel, intercept)
    else:
        cavities = _low_rank(theory, energy, pool, kernel, intercept, max_memory)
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
        "intercept": bool(intercept),
    }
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


def require_pool(pool: Any) -> None:
    if not isinstance(pool, Pool):
        raise InputError(f"This needs a table of examples, Pool(X, y), not {type(pool).__name__}.")


def choose_method(method: str, rows: int, max_memory: float | None) -> str:
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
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


def _dense(theory: Any, energy: Energy, pool: Pool, kernel: Kernel, intercept: bool) -> _Cavities:
    """J56: at a row whose cavity is (w, c), the fit has the mean w + c L'(w), with L the derived local potential."""
    model, variables = theory.compile(energy.parameters), pool.values_of(theory.likelihood.variables)

    def tilt(w: Array, c: Array, guess: Moments | None) -> Moments:
        local = model.pointwise(w, c, pool.y, **variables)
        return Moments(local.value, w + c * local.slope, c - c * c * local.curvature)

    prior = Prior(pool.gram(kernel), intercept=intercept)
    fit = train(prior, energy.at(pool.y, variables), theory.estimator, names=pool.rows, tilt=tilt, tolerance=1e-5)
    response, notes = _cavity_response(fit)
    fitted, slope = fit.predictor.field, fit.predictor.alpha
    # Expectation propagation has solved for the derived slope already. The other trainers know only h.
    if theory.estimator == "map" or energy.formulas.quadratic:
        slope = model.pointwise(fitted - response * slope, response, pool.y, **variables).slope
    mean = fitted - response * slope
    if not intercept:
        _redo_isolated_rows(mean, response, fit)
    free_energy = float(fit.free_energy) if math.isfinite(fit.free_energy) else None
    return _Cavities(mean, response, fitted, free_energy, notes)


def _redo_isolated_rows(mean: Array, response: Array, fit: Fit) -> None:
    """Far from all other rows J56 cancels to rounding, and loses the sign. There it is the others' sum in B.4."""
    prior = fit.prior
    for row in np.flatnonzero(prior.diagonal - response < 1e-12 * prior.diagonal):
        mean[row] = np.delete(prior.gram[row], row) @ np.delete(fit.predictor.alpha, row)


def _cavity_response(fit: Fit) -> tuple[Array, list[str]]:
    """gamma_i of J57 and B.16: the response of f_i to a field at row i, with that row's own energy taken away."""
    if math.isinf(fit.predictor.intercept):
        raise InputError("These labels send the intercept to infinity, as one class alone does. Add the other class.")
    if fit.posterior is not None and fit.posterior.singular:
        raise InputError(
            "Without noise, the Gram matrix of this table is singular: it has repeated rows, or more rows than the "
            "kernel has rank. Give a noise above 0."
        )
    notes = [f"On this table, {RESTRICTED}"] if fit.restricted else []
    response = None if fit.posterior is None else fit.posterior.marginals()[1]
    if fit.prior.intercept and (response is None or np.isfinite(fit.site_variances).sum() < 2):
        response = Prior(fit.prior.gram).condition(fit.site_variances).marginals()[1]
        notes.append("Fewer than two rows hold the intercept in place, so the estimate takes it as fixed.")
    if response is None or not np.isfinite(response).all() or response.min() < -1e-6 * fit.prior.scale:
        raise ConvergenceError("Rounding has swamped the cavity variances. Regularise more strongly.")
    # A row with an exact twin has a response of 0 up to rounding, and the local terms divide by it.
    return np.maximum(response, 1e-15 * fit.prior.scale), notes


def _low_rank(
    theory: Any, energy: Energy, pool: Pool, kernel: Kernel, intercept: bool, max_memory: float | None
) -> _Cavities:
    """At size N - 1 every other row is trained on for certain, and the holdout equations are the cavity equations."""
    options = {"kernel": kernel, "parameters": energy.parameters, "intercept": intercept, "max_memory": max_memory}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TheoryWarning)
        solution = solve(theory, pool, len(pool) - 1, method="low_rank", **options)
    variables = pool.values_of(theory.likelihood.variables)
    slope = theory.compile(energy.parameters).pointwise(solution.R, solution.G, pool.y, **variables).slope
    fitted = solution.R + solution.G * slope
    return _Cavities(solution.R, solution.G, fitted, solution.free_energy, list(solution.warnings))
