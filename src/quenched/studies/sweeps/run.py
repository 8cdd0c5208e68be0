"""Running a sweep, in short chains of warm starts."""

import itertools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from quenched.curves.solving import solve
from quenched.errors import InputError, Interrupted, QuenchedError, TheoryWarning
from quenched.expressions.losses import loss_name
from quenched.kernels import as_kernel
from quenched.studies.grids import fixed_parameters, read_grid
from quenched.studies.sweeps.result import QUANTITIES, Outcome, Sweep
from quenched.support.arrays import Array
from quenched.support.checks import positive_number
from quenched.support.parallel import run_tasks
from quenched.theory import as_theory

# Chains have a fixed length, so that where each solve starts does not depend on the number of workers.
_CHAIN = 5


def sweep(
    theory: Any,
    data: Any,
    grid: Mapping[str, Any],
    *,
    size: float | None = None,
    kernel: Any = None,
    parameters: Mapping[str, float] | None = None,
    estimator: str | None = None,
    averages: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    **options: Any,
) -> Sweep:
    """Solve at every combination of the values in `grid`, such as {"ridge": [0.01, 0.1, 1]}.

    A name is "size", or a parameter of the likelihood, the kernel or the data. Where two of those share it, write
    "likelihood.noise", "kernel.NAME" or "data.noise". Warm starts run along the first name. `averages` names further
    observables, as in {"log_loss": "log(1 + exp(-y*f))"}; a dict in place of an expression holds the arguments of
    `Solution.average`. Other options are those of `solve`.

    A point that fails gets NaN and a warning. Ctrl-C raises `Interrupted`, whose `partial` holds the points done.
    """
    theory, parameters = as_theory(theory, estimator), fixed_parameters(parameters)
    for name in options.keys() & {"init", "on_failure"}:
        raise InputError(f"A sweep makes its own warm starts and records its failures. Leave out {name}=.")
    kernel = None if kernel is None else as_kernel(kernel)
    owners = {
        "size": ["size"],
        "likelihood": theory.parameters,
        "kernel": {} if kernel is None else kernel.parameters,
        "data": [name for name, value in getattr(data, "parameters", {}).items() if _is_number(value)],
    }
    axes, named = read_grid(grid, owners, preferred="size")
    targets = list(named.values())
    if (size is None) != (("size", "size") in targets):
        raise InputError("Give the number of examples once: as size=, or as 'size' in the grid.")
    plan = _Plan(theory, data, kernel, parameters, size, targets, _read_averages(averages, axes), options)
    shape = tuple(len(values) for values in axes.values())
    # A value out of range is the caller's mistake, and not a failed point.
    for axis, values in enumerate(axes.values()):
        for value in values:
            plan.setting([value if k == axis else other[0] for k, other in enumerate(axes.values())])

    chains = [
        [((i, *rest), [values[j] for values, j in zip(axes.values(), (i, *rest), strict=True)]) for i in run]
        for rest in itertools.product(*map(range, shape[1:]))
        for run in (range(start, min(start + _CHAIN, shape[0])) for start in range(0, shape[0], _CHAIN))
    ]
    total = int(np.prod(shape))
    ends = np.cumsum([len(chain) for chain in chains])
    reported = 0

    def report(done: int) -> None:
        nonlocal reported
        if progress is not None and done > reported:
            reported = done
            progress(done, total)

    def collect(results: list[dict[tuple[int, ...], Outcome]]) -> Sweep:
        outcomes = {index: outcome for result in [plan.journal.done, *results] for index, outcome in result.items()}
        settings = {"likelihood": theory.likelihood.describe(), "estimator": theory.estimator, "size": size}
        return Sweep(
            axes, outcomes, settings | {"loss": loss_name(options.get("loss"), getattr(data, "binary", False))}
        )

    plan.journal.report = report
    try:
        results = run_tasks(_run_chain, plan, chains, n_jobs=n_jobs, progress=lambda k, _: report(int(ends[k - 1])))
    except Interrupted as interruption:
        partial = collect(interruption.partial or [])
        raise Interrupted(partial if partial.converged.any() else None) from None
    result = collect(results)
    if not result.converged.any():
        error = next(iter(results[0].values())).error
        assert error is not None
        raise type(error)(f"Every point of the sweep failed. {result.failures[0]}")
    for message in result.warnings:
        warnings.warn(message, TheoryWarning, stacklevel=2)
    return result


class _Journal:
    """Each point as it is finished, when chains run in this process. A worker gets an empty journal of its own."""

    def __init__(self) -> None:
        self.done: dict[tuple[int, ...], Outcome] = {}
        self.report: Callable[[int], None] = lambda done: None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Journal, ()


@dataclass(frozen=True)
class _Plan:
    """All that the points share. `targets` gives the owner and the own name of each axis."""

    theory: Any
    data: Any
    kernel: Any
    parameters: dict[str, float]
    size: float | None
    targets: list[tuple[str, str]]
    averages: dict[str, dict[str, Any]]
    options: dict[str, Any]
    journal: _Journal = field(default_factory=_Journal)

    def setting(self, values: list[float]) -> dict[str, Any]:
        """The arguments of `solve` that change from point to point."""
        changes: dict[str, dict[str, float]] = {"likelihood": {}, "kernel": {}, "data": {}, "size": {}}
        for (owner, name), value in zip(self.targets, values, strict=True):
            changes[owner][name] = float(value)
        return {
            "data": self.data.replace(**changes["data"]) if changes["data"] else self.data,
            "size": positive_number(changes["size"].get("size", self.size), "size"),
            "kernel": self.kernel.replace(**changes["kernel"]) if changes["kernel"] else self.kernel,
            "parameters": self.theory.likelihood.check_parameters(self.parameters | changes["likelihood"]),
        }


def _run_chain(plan: _Plan, chain: list[tuple[tuple[int, ...], list[float]]]) -> dict[tuple[int, ...], Outcome]:
    outcomes, previous = {}, None
    for index, values in chain:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", TheoryWarning)
                previous = solution = solve(plan.theory, **plan.setting(values), init=previous, **plan.options)
                # Only numbers are kept, since a solution on a Pool holds on to a kernel matrix.
                numbers = {name: getattr(solution, name) for name in QUANTITIES}
                numbers |= {name: _average(solution, **arguments) for name, arguments in plan.averages.items()}
            outcomes[index] = Outcome(numbers, tuple(solution.warnings))
        except QuenchedError as error:
            outcomes[index] = Outcome({}, error=error.with_traceback(None))
        plan.journal.done[index] = outcomes[index]
        plan.journal.report(len(plan.journal.done))
    return outcomes


def _average(solution: Any, expression: Any, **options: Any) -> float:
    return float(solution.average(expression, **options))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _read_averages(averages: Any, axes: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    if averages is not None and not isinstance(averages, Mapping):
        raise InputError(f"averages must map names to expressions, as in {{'size_of_f': 'Abs(f)'}}, not {averages!r}.")
    read = {}
    for name, given in (averages or {}).items():
        if name in QUANTITIES or name in axes or name == "converged":
            raise InputError(f"The result already has a column {name!r}. Give that average another name.")
        read[name] = dict(given) if isinstance(given, Mapping) else {"expression": given}
        if "expression" not in read[name] or read[name].keys() - {"expression", "on", "weights"}:
            raise InputError(f"The average {name!r} takes an 'expression', and optionally 'on' and 'weights'.")
    return read
