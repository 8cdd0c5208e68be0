"""The checks, the solve and the result of an exported solver, which has no SymPy to ask."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from quenched.errors import ConvergenceError, InputError
from quenched.sites.runtime.averaging import Features, average_over_z
from quenched.sites.runtime.probes import Generated
from quenched.sites.runtime.sites import SiteModel
from quenched.solvers.fields import RUNAWAY, Fields, Local
from quenched.solvers.pool.dense import DenseField
from quenched.solvers.pool.matching import total_free_energy
from quenched.solvers.pool.passes import (
    check_positive_semidefinite,
    find_pool_fields,
    negative_warning,
    pool_draw,
    prior_fields,
    prior_scale,
    why_impossible,
)
from quenched.support.arrays import Array, Indices, stack_values
from quenched.support.checks import finite_array, one_of, positive_number


@dataclass(frozen=True)
class Prediction:
    """The theory at one size.

    R and V are the mean and the variance over training sets of the prediction at each row, and G is the posterior
    variance there, or the response under "map". `test_error` is zero-one for labels of -1 and +1, and else the
    squared error of the label that h predicts. `free_energy` is None where the equations do not come from it.
    """

    size: float
    test_error: float
    free_energy: float | None
    R: Array
    V: Array
    G: Array
    residual: float
    iterations: int


class StandaloneModel(SiteModel):
    """The model of an exported module. `ranges` gives (low, high, whether low is allowed) for each parameter."""

    def __init__(
        self,
        formulas: SimpleNamespace,
        labels: str,
        ranges: Mapping[str, tuple[float, float, bool]],
        parameters: Mapping[str, float] | None,
        tolerance: float,
    ) -> None:
        given = {} if parameters is None else parameters
        if not isinstance(given, Mapping) or set(given) != set(ranges):
            raise InputError(f"parameters must be a dict with exactly the keys {list(ranges)}, not {parameters!r}.")
        for name, (low, high, closed) in ranges.items():
            value = finite_array(given[name], name)
            if value.ndim or not (low < value < high or (closed and value == low)):
                raise InputError(f"The parameter {name} must be one number between {low:g} and {high:g}, not {value}.")
        super().__init__(formulas, tuple(given[name] for name in ranges), tolerance)
        self.domain = labels
        with np.errstate(all="ignore"):
            if not all(formulas.assumptions(*self.values)):
                if formulas.needs_assumptions:
                    raise InputError("These parameters break what the closed forms in the replaced equations assume.")
                self.formulas = SimpleNamespace(
                    **vars(formulas) | dict.fromkeys(("averages", "potential", "admissible"))
                )

    def check_labels(self, y: Array, variables: Mapping[str, Array]) -> None:
        if self.domain == "binary" and (np.abs(y) != 1).any():
            raise InputError("This likelihood is for classification, and needs labels of -1 and +1.")
        if self.domain == "counts" and ((y < 0) | (y % 1 != 0)).any():
            raise InputError("This likelihood needs counts: whole numbers of at least 0.")
        # Farther out a small coefficient shows. There only a fall that is faster than -f^2 counts.
        for distance, growth in ((1e5, 3.9), (1e25, 4.1), (1e70, 4.1)):
            far = distance * np.array([[-1], [1], [-2], [2]]) * (1 + np.abs(y))
            with np.errstate(all="ignore"):
                heights = stack_values(self.formulas.energy(far, y, *variables.values(), *self.values), far.shape)[0]
            falls = (heights[:2] < -1) & (heights[2:] <= growth * heights[:2])
            if (falls & (np.isfinite(heights[2:]) | (distance == 1e5))).any():
                raise InputError(
                    "h falls like -f**2 or faster, so the local problem diverges. Check the parameters' signs."
                )

    def squared_error(
        self, prediction: Generated, R: Array, V: Array, y: Array, variables: Mapping[str, ArrayLike]
    ) -> float:
        """The mean over the rows of (y - prediction(f))^2, where f is Normal(R, V)."""
        labels = self.flatten((), y, variables)[2]

        def loss(z: Array, site: Indices) -> Array:
            predicted = prediction(R[site] + np.sqrt(V[site]) * z, *labels[:, site], *self.values)
            return (stack_values(predicted, z.shape) - y[site]) ** 2

        none = np.empty((0, len(y)))
        with np.errstate(all="ignore"):
            error = float(average_over_z(loss, R, V, Features(none, none), 1e-7, np.zeros((1, len(y)))).mean())
        if not np.isfinite(error):
            raise InputError("The label that h predicts has no finite mean square, so there is no squared error.")
        return error


def solve_gram(
    model: SiteModel,
    variables: Mapping[str, ArrayLike],
    error: Callable[[Array, Array], float],
    K: ArrayLike,
    y: ArrayLike,
    size: float,
    *,
    held_out_rule: Generated,
    replaced: tuple[str, ...],
    plain: bool,
    variational: bool,
    sampling: str,
    tolerance: float,
    max_iterations: int,
) -> Prediction:
    """Solve for training sets of `size` rows, drawn from a table with the Gram matrix K and the labels y."""
    K, rows, size = finite_array(K, "K"), np.size(y), positive_number(size, "size")
    if K.shape != (rows, rows) or np.abs(K - K.T).max() > 1e-6 * np.abs(K).max():
        raise InputError(
            f"K must be a symmetric {rows} x {rows} matrix, one row for each label. Its shape is {K.shape}."
        )
    holdout = one_of(sampling, "sampling", ("holdout", "population")) == "holdout"
    if holdout and size > rows - 1:
        raise InputError(f"Size {size:g} leaves no row to test on: the largest size is {rows - 1}.")
    prior = prior_scale(np.diagonal(K))
    check_positive_semidefinite(K)
    draw = pool_draw(size, rows, held_out_rule if holdout else None, replaced, plain)

    def local(fields: Fields) -> Local:
        conjugates = model.conjugates(size, *fields, y, **variables)
        return Local(conjugates, model.loads(size, fields.R, conjugates))

    result = find_pool_fields(
        local,
        lambda s, stiff: DenseField(K, s, stiff=stiff),
        draw,
        prior,
        prior_fields(prior),
        tolerance=positive_number(tolerance, "tolerance"),
        max_iterations=max_iterations,
    )
    if (cause := why_impossible(result.output, draw, result.converged)) or not result.converged:
        cause = cause or RUNAWAY * result.ran_away
        cause = cause or f"The residual is {result.residual:.2g} after {result.iterations} passes."
        raise ConvergenceError(f"No solution at size {size:g}. {cause}")
    if held := negative_warning(result.last):
        warnings.warn(held, stacklevel=3)
    (R, V, G), free_energy = result.last.fields, None
    if variational:
        cold = model.formulas.estimator == "map"
        free_energy = total_free_energy(result.last, local(result.last.fields).conjugates.free_energy, draw, cold)
    return Prediction(size, error(R, V), free_energy, R, V, G, result.residual, result.iterations)
