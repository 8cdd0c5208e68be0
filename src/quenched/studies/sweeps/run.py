"""Running a sweep, in short chains of warm starts."""

from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

from numpy.typing import ArrayLike
from sympy import Expr

from quenched.curves.solution import Solution
from quenched.curves.solving import solve
from quenched.derivation.given import TheoryLike, as_derivation
from quenched.distributions.base import Distribution, require_distribution
from quenched.errors import InputError
from quenched.expressions.losses import loss_name
from quenched.kernels import as_kernel
from quenched.kernels.adapters import KernelLike
from quenched.studies.grids import Outcome, Trial, find_targets, read_axes, run_grid
from quenched.studies.sweeps.result import QUANTITIES, Sweep
from quenched.support.arrays import Array
from quenched.support.checks import by_name, parameter_values
from quenched.support.parallel import Progress
from quenched.support.results import (
    Record,
)
from quenched.support.warning import warn

_CHAIN = 5
Average: TypeAlias = str | Expr | Mapping[str, object]


def sweep(
    theory: TheoryLike,
    data: Distribution,
    grid: Mapping[str, ArrayLike],
    *,
    size: float | None = None,
    kernel: KernelLike | None = None,
    parameters: Mapping[str, float] | None = None,
    estimator: str | None = None,
    averages: Mapping[str, Average] | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Sweep:
    """Solve at every combination of the values in `grid`, such as {"ridge": [0.01, 0.1, 1]}.

    A name is "size", or a parameter of the likelihood, the kernel or the data. Where two of those share it, write
    "likelihood.noise", "kernel.NAME" or "data.noise". Warm starts run along the first name. `averages` names further
    observables, as in {"log_loss": "log(1 + exp(-y*f))"}; a dict in place of an expression holds the arguments of
    `Solution.average`. Other options are those of `solve`.

    A point that fails gets NaN and a warning. Ctrl-C raises `Interrupted`, whose `partial` holds the points done.
    """
    for name in options.keys() & {"init", "on_failure"}:
        raise InputError(f"A sweep makes its own warm starts and records its failures. Leave out {name}=.")
    require_distribution(data)
    theory, axes = as_derivation(theory, estimator), read_axes(grid)
    kernel = None if kernel is None else as_kernel(kernel)
    owners: dict[str, Iterable[str]] = {
        "size": ["size"],
        "likelihood": theory.likelihood.parameters,
        "kernel": {} if kernel is None else kernel.parameters,
        "data": [name for name, value in data.parameters.items() if _is_number(value)],
    }
    trial = Trial(theory, data, kernel, parameter_values(parameters), size, find_targets(axes, owners, "size"))
    if (size is None) != (("size", "size") in trial.targets.values()):
        raise InputError("Give the number of examples once: as size=, or as 'size' in the grid.")
    settings = {"likelihood": theory.likelihood.describe(), "estimator": theory.estimator, "size": size}
    summarise = partial(Sweep, settings=settings | {"loss": loss_name(options.get("loss"), data.binary)})
    measure = partial(_measure, _read_averages(averages, axes), options)
    result = run_grid(measure, trial, axes, summarise, chain=_CHAIN, n_jobs=n_jobs, progress=progress)
    warn(result.warnings)
    return result


def _measure(
    averages: Mapping[str, Record], options: Record, trial: Trial[Distribution], previous: Solution | None
) -> tuple[Outcome, Solution]:
    assert trial.size is not None
    solution = solve(
        trial.theory, trial.data, trial.size, kernel=trial.kernel, parameters=trial.parameters, init=previous, **options
    )
    # Only numbers are kept, since a solution on a Pool holds on to a kernel matrix.
    numbers = {name: getattr(solution, name) for name in QUANTITIES}
    numbers |= {name: solution.average(**arguments) for name, arguments in averages.items()}
    return Outcome(numbers, tuple(solution.warnings)), solution


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _read_averages(averages: Mapping[str, Average] | None, axes: Mapping[str, Array]) -> dict[str, Record]:
    read = {}
    for name, given in by_name(averages, "averages", "names to expressions, as in {'size_of_f': 'Abs(f)'}").items():
        if name in QUANTITIES or name in axes or name == "converged":
            raise InputError(f"The result already has a column {name!r}. Give that average another name.")
        read[name] = dict(given) if isinstance(given, Mapping) else {"expression": given}
        if "expression" not in read[name] or read[name].keys() - {"expression", "on", "weights"}:
            raise InputError(f"The average {name!r} takes an 'expression', and optionally 'on' and 'weights'.")
    return read
