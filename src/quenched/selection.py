"""Model selection: a grid of kernel and likelihood parameters, scored by one of three criteria."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quenched import loo
from quenched.arrays import Array, finite_array, positive_number
from quenched.display import html_table, html_text, plot_text, printable, text_table
from quenched.distributions.pool import Pool
from quenched.errors import InputError, Interrupted, QuenchedError, TheoryWarning
from quenched.expressions.losses import loss_expression, loss_name
from quenched.kernels import Kernel, as_kernel
from quenched.measurements import FORMAT_VERSION, json_list
from quenched.parallel import run_tasks
from quenched.plots import CurveDisplay
from quenched.simulation.energy import Energy
from quenched.simulation.normalisation import is_normalised
from quenched.solving import solve
from quenched.theory import as_theory

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Selection", "select"]

CRITERIA = {"loo": "leave-one-out error", "free_energy": "free energy", "error": "predicted error"}
SHOWN_POINTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Scores on a grid, where lower is better. `scores` has one axis for each name of `grid`, and NaN where it failed.

    `kernel` and `parameters` hold the best point, ready for `learning_curve`. `on_edge` lists the names whose best
    value is the least or the greatest tried.
    """

    criterion: str
    grid: dict[str, Array]
    scores: Array
    standard_errors: Array | None
    best: dict[str, float]
    best_score: float
    kernel: Kernel
    parameters: dict[str, float]
    on_edge: list[str]
    failures: list[str]
    settings: dict[str, Any]
    warnings: list[str]

    def _columns(self) -> list[tuple[str, Array]]:
        axes = np.meshgrid(*self.grid.values(), indexing="ij")
        columns = [*zip(self.grid, axes, strict=True), ("score", self.scores), ("standard_error", self.standard_errors)]
        return [(name, column.ravel()) for name, column in columns if column is not None]

    def to_frame(self) -> pd.DataFrame:
        """One row for each point of the grid."""
        import pandas as pd

        names, columns = zip(*self._columns(), strict=True)
        return pd.DataFrame(np.column_stack(columns), columns=list(names))

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON: the score of a failed point is None."""
        plain = ("criterion", "best", "best_score", "parameters", "on_edge", "failures", "settings", "warnings")
        return {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in plain},
            "kernel": repr(self.kernel),
            "grid": {name: values.tolist() for name, values in self.grid.items()},
            "scores": json_list(self.scores),
            "standard_errors": json_list(self.standard_errors),
        }

    def rescaled(self, factor: float) -> Selection:
        """The same, with errors multiplied by `factor`. A free energy is not an error, and stays as it is."""
        factor = positive_number(factor, "factor")
        if self.criterion == "free_energy":
            return self
        errors = None if self.standard_errors is None else self.standard_errors * factor
        return replace(self, scores=self.scores * factor, standard_errors=errors, best_score=self.best_score * factor)

    def plot(self, ax: Any = None) -> CurveDisplay:
        """The score against the first name, with a line for each value of the second. The rest are at their best."""
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1] if ax is None else ax
        first, *others = sorted(self.grid, key=lambda name: len(self.grid[name]) == 1)
        for value in self.grid[others[0]] if others else [None]:
            point = self.best | ({others[0]: value} if others else {})
            line = tuple(slice(None) if name == first else list(self.grid[name]).index(point[name]) for name in point)
            label = plot_text(f"{others[0]} = {value:.3g}") if others else None
            (drawn,) = ax.plot(self.grid[first], self.scores[line], marker=".", label=label)
            if self.standard_errors is not None and point == self.best:
                band = self.scores[line] + np.outer([-1, 1], self.standard_errors[line])
                ax.fill_between(self.grid[first], *band, color=drawn.get_color(), alpha=0.2, linewidth=0)
        ax.plot(self.best[first], self.best_score, "k*", markersize=12, label="best")
        if self.grid[first][-1] >= 5 * self.grid[first][0] > 0:
            ax.set_xscale("log")
        ax.set(xlabel=plot_text(first), ylabel=plot_text(self._score_name()))
        ax.legend()
        return CurveDisplay(ax, ax.figure)

    def _score_name(self) -> str:
        size = f" at size {self.settings['size']:g}" if self.criterion == "error" else ""
        loss = f" ({self.settings['loss']})" if self.criterion != "free_energy" else ""
        return CRITERIA[self.criterion] + size + loss

    def _table(self) -> tuple[list[str], Array]:
        names, columns = zip(*self._columns(), strict=True)
        return list(names), np.column_stack(columns)[np.argsort(self.scores.ravel(), kind="stable")[:SHOWN_POINTS]]

    def _title(self) -> str:
        shown = f"; the best {SHOWN_POINTS} of {self.scores.size} points" * (self.scores.size > SHOWN_POINTS)
        return f"Best by {self._score_name()}: {_describe(self.best)}{shown}"

    def __repr__(self) -> str:
        notes = [f"warning: {message}" for message in self.warnings]
        return "\n".join([printable(self._title()), text_table(*self._table()), *notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>Warning: {html_text(message)}</p>" for message in self.warnings)
        return f"<p>{html_text(self._title())}</p>{html_table(*self._table())}{notes}"


@dataclass(frozen=True)
class _Search:
    """All that the points share. `of_kernel` maps a name of the grid to the kernel's own, where it is the kernel's."""

    theory: Any
    pool: Pool
    kernel: Kernel
    parameters: dict[str, float]
    of_kernel: dict[str, str]
    criterion: str
    size: float | None
    options: dict[str, Any]

    def model_at(self, point: Mapping[str, float]) -> tuple[Kernel, dict[str, float]]:
        changes = {self.of_kernel[name]: value for name, value in point.items() if name in self.of_kernel}
        others = {name: value for name, value in point.items() if name not in self.of_kernel}
        return self.kernel.replace(**changes) if changes else self.kernel, self.parameters | others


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
    loo.require_pool(pool)
    theory, kernel = as_theory(theory, estimator), as_kernel(kernel)
    axes, of_kernel = _read_grid(grid, theory.likelihood.parameters, kernel)
    if parameters is not None and not isinstance(parameters, Mapping):
        raise InputError(f"parameters must map names to numbers, as in {{'noise': 0.1}}, not {parameters!r}.")
    size = _check_criterion(criterion, size, pool)
    loss_expression(loss, pool.binary)
    options = {"loss": loss, "intercept": intercept, "method": method, "max_memory": max_memory}
    search = _Search(theory, pool, kernel, dict(parameters or {}), of_kernel, criterion, size, options)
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


def _read_grid(grid: Any, of_likelihood: Mapping[str, Any], kernel: Kernel) -> tuple[dict[str, Array], dict[str, str]]:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError(f"grid must map names to lists of values, as in {{'length_scale': [1, 2, 4]}}, not {grid!r}.")
    axes, of_kernel = {}, {}
    for key, given in grid.items():
        name, own = str(key), str(key).removeprefix("kernel.")
        if name not in of_likelihood:
            if own not in kernel.parameters:
                known = ", ".join([*of_likelihood, *kernel.parameters])
                raise InputError(f"Neither the likelihood nor the kernel has a parameter {name!r}. They have: {known}.")
            of_kernel[name] = own
        values = np.atleast_1d(finite_array(given, f"The grid of {name}"))
        if values.ndim != 1 or not values.size:
            raise InputError(f"The grid of {name} must be a list of at least one number, but has shape {values.shape}.")
        axes[name] = np.unique(values)
    return axes, of_kernel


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
        result = loo.evaluate(search.theory, search.pool, kernel, parameters, None, **search.options)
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
    failures = [f"At {_describe(point)}: {error}" for point, error in failed]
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
    varied = [name for name, values in axes.items() if len(values) > 1 and name not in search.of_kernel]
    settings = {tuple(search.model_at(point)[1].items()) for point in points} if varied else set()
    likelihood, pool = search.theory.likelihood, search.pool
    if all(is_normalised(Energy(likelihood, dict(values)), pool.y, pool.variables) for values in settings):
        return []
    return [
        f"exp(-h) is not normalised over y, so free energies at different {', '.join(varied)} cannot be compared. "
        'Add the logarithm of the normaliser to h, or use criterion="loo".'
    ]


def _describe(point: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in point.items())
