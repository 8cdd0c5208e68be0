"""Scoring each point of the grid, and choosing among them."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from quenched.curves.solving import solve
from quenched.distributions.pool import Pool
from quenched.errors import InputError, Interrupted, QuenchedError, TheoryWarning
from quenched.expressions.losses import loss_expression, loss_name
from quenched.kernels import Kernel, as_kernel
from quenched.simulation.energy import Energy
from quenched.simulation.normalisation import is_normalised
from quenched.studies.grids import describe_point, fixed_parameters, read_grid
from quenched.studies.loo.run import evaluate, require_pool
from quenched.studies.selection.result import CRITERIA, Selection
from quenched.support.arrays import Array
from quenched.support.checks import positive_number
from quenched.support.parallel import run_tasks
from quenched.theory import as_theory


@dataclass(frozen=True)
class _Search:
    """All that the points share. `targets` gives the owner and the own name of each name of the grid."""

    theory: Any
    pool: Pool
    kernel: Kernel
    parameters: dict[str, float]
    targets: dict[str, tuple[str, str]]
    criterion: str
    size: float | None
    options: dict[str, Any]

    def model_at(self, point: Mapping[str, float]) -> tuple[Kernel, dict[str, float]]:
        changes: dict[str, dict[str, float]] = {"likelihood": {}, "kernel": {}}
        for key, (owner, name) in self.targets.items():
            changes[owner][name] = point[key]
        kernel = self.kernel.replace(**changes["kernel"]) if changes["kernel"] else self.kernel
        return kernel, self.parameters | changes["likelihood"]


class _Outcome(NamedTuple):
    score: float = math.nan
    standard_error: float = math.nan
    warnings: tuple[str, ...] = ()
    error: QuenchedError | None = None


def select(
    theory: Any,
    pool: Pool,
    grid: Mapping[str, Any],
    *,
    kernel: Any = None,
    parameters: Mapping[str, float] | None = None,
    criterion: str = "loo",
    size: float | None = None,
    estimator: str | None = None,
    loss: Any = None,
    intercept: bool = False,
    method: str = "auto",
    max_memory: float | None = None,
    n_jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Selection:
    """Try every combination of the values in `grid`, such as {"length_scale": [1, 2, 4], "noise": [0.01, 0.1]}.

    A name is a parameter of the likelihood or of the kernel; write "kernel.NAME" where both have it. `kernel` and
    `parameters` give whatever the grid does not. The criterion is "loo" (J's figure 5), "free_energy" (-ln Z of the
    whole table), or "error": the held-out error that the theory predicts for training on `size` rows.

    A point that fails gets NaN and a warning. Ctrl-C raises `Interrupted`, whose `partial` holds the points done.
    """
    require_pool(pool)
    theory, kernel = as_theory(theory, estimator), as_kernel(kernel)
    owners = {"likelihood": theory.likelihood.parameters, "kernel": kernel.parameters}
    axes, targets = read_grid(grid, owners, preferred="likelihood")
    axes = {key: np.unique(values) for key, values in axes.items()}
    size = _check_criterion(criterion, size, pool)
    loss_expression(loss, pool.binary)
    options = {"loss": loss, "intercept": intercept, "method": method, "max_memory": max_memory}
    search = _Search(theory, pool, kernel, fixed_parameters(parameters), targets, criterion, size, options)
    points = [dict(zip(axes, map(float, values), strict=True)) for values in itertools.product(*axes.values())]
    for point in points:  # a value out of range is the caller's mistake, and not a failed point
        theory.likelihood.check_parameters(search.model_at(point)[1])
    try:
        outcomes = run_tasks(_score, search, points, n_jobs=n_jobs, progress=progress)
    except Interrupted as interruption:
        done = interruption.partial
        found = any(outcome.error is None for outcome in done)
        raise Interrupted(_summarise(search, axes, points, done) if found else None) from None
    selection = _summarise(search, axes, points, outcomes)
    for message in selection.warnings:
        warnings.warn(message, TheoryWarning, stacklevel=2)
    return selection


def _check_criterion(criterion: str, size: float | None, pool: Pool) -> float | None:
    if criterion not in CRITERIA:
        raise InputError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}.")
    if (size is None) == (criterion == "error"):
        raise InputError(
            'criterion="error" needs the number of training rows, as size=. The others use the whole table.'
        )
    if size is None:
        return None
    size = positive_number(size, "size")
    pool.check_sizes(np.array([size]), "holdout")
    return size


def _score(search: _Search, point: dict[str, float]) -> _Outcome:
    kernel, parameters = search.model_at(point)
    try:
        if search.size is not None:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", TheoryWarning)
                solution = solve(
                    search.theory, search.pool, search.size, kernel=kernel, parameters=parameters, **search.options
                )
            return _Outcome(solution.test_error, warnings=tuple(solution.warnings))
        result = evaluate(search.theory, search.pool, kernel, parameters, None, **search.options)
    except QuenchedError as error:
        return _Outcome(error=error.with_traceback(None))
    if search.criterion == "loo":
        return _Outcome(result.error, result.standard_error, tuple(result.warnings))
    if result.free_energy is None:
        return _Outcome(error=InputError("The free energy is not finite."))
    return _Outcome(result.free_energy, warnings=tuple(result.warnings))


def _summarise(
    search: _Search, axes: dict[str, Array], points: list[dict[str, float]], outcomes: list[_Outcome]
) -> Selection:
    failed = [(point, outcome.error) for point, outcome in zip(points, outcomes, strict=False) if outcome.error]
    failures = [f"At {describe_point(point)}: {error}" for point, error in failed]
    if len(failed) == len(outcomes):
        raise type(failed[0][1])(f"Every point of the grid failed. {failures[0]}")
    shape = [len(values) for values in axes.values()]
    padded = outcomes + [_Outcome()] * (len(points) - len(outcomes))
    scores, errors = np.array([outcome[:2] for outcome in padded]).T.reshape(2, *shape)
    chosen = _best_index(scores)
    best = points[chosen]
    kernel, parameters = search.model_at(best)
    on_edge = [name for name, values in axes.items() if len(values) > 2 and best[name] in (values[0], values[-1])]
    notes = [
        f"The best {name}, {best[name]:g}, is on the edge of the grid. A better one may lie beyond it."
        for name in on_edge
    ]
    if failures:
        notes.append(f"{len(failures)} of {len(points)} points failed, and have no score. {failures[0]}")
    notes += _incomparable(search, axes, points) if search.criterion == "free_energy" else []
    notes += [f"At the best point: {message}" for message in outcomes[chosen].warnings]
    settings = {
        "likelihood": search.theory.likelihood.describe(),
        "estimator": search.theory.estimator,
        "loss": loss_name(search.options["loss"], search.pool.binary),
        "intercept": bool(search.options["intercept"]),
        "size": search.size,
    }
    return Selection(
        search.criterion,
        axes,
        scores,
        errors if search.criterion == "loo" else None,
        best,
        outcomes[chosen].score,
        kernel,
        parameters,
        on_edge,
        failures,
        settings,
        notes,
    )


def _best_index(scores: Array) -> int:
    """A zero-one error often ties. Of the tied points, take the one whose neighbours on the grid score best."""

    def surroundings(index: int) -> float:
        place = np.unravel_index(index, scores.shape)
        return float(np.nanmean(scores[tuple(slice(max(i - 1, 0), i + 2) for i in place)]))

    return min(np.flatnonzero(scores == np.nanmin(scores)).tolist(), key=surroundings)


def _incomparable(search: _Search, axes: dict[str, Array], points: list[dict[str, float]]) -> list[str]:
    """-ln Z is the evidence for a model only under bayes, and for a likelihood's own parameters only if normalised."""
    if search.theory.estimator == "map":
        return [
            "Under map the free energy is the minimum of the training objective, not an evidence. It favours a weak "
            'loss and a broad prior, however badly they predict. Use criterion="loo".'
        ]
    varied = [name for name, values in axes.items() if len(values) > 1 and search.targets[name][0] == "likelihood"]
    settings = {tuple(search.model_at(point)[1].items()) for point in points} if varied else set()
    likelihood, pool = search.theory.likelihood, search.pool
    if all(is_normalised(Energy(likelihood, dict(values)), pool.y, pool.variables) for values in settings):
        return []
    return [
        f"exp(-h) is not normalised over y, so free energies at different {', '.join(varied)} cannot be compared. "
        'Add the logarithm of the normaliser to h, or use criterion="loo".'
    ]
