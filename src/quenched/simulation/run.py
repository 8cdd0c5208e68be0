"""`simulate`: the learning curve measured by really training."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from quenched.distributions.density import Density
from quenched.distributions.pool import Pool
from quenched.distributions.spectrum import Spectrum
from quenched.errors import InputError, Interrupted, TheoryWarning
from quenched.expressions.losses import loss_expression, loss_name
from quenched.kernels import as_kernel
from quenched.simulation.energy import Energy
from quenched.simulation.experiment import Experiment, Tally, batches, run_batch
from quenched.simulation.features import SpectrumSource
from quenched.simulation.propagation import RESTRICTED
from quenched.simulation.result import Simulation, summarise
from quenched.simulation.sources import DensitySource, PoolSource, Source
from quenched.simulation.training import require_trainable
from quenched.support.arrays import Array
from quenched.support.checks import size_list, whole_number
from quenched.support.memory import available_memory, readable_bytes
from quenched.support.parallel import local_worker_count, stream_tasks
from quenched.theory import as_theory

__all__ = ["Simulation", "simulate"]

DEFAULT_DIMENSION = 300


def simulate(
    theory: Any,
    data: Pool | Density | Spectrum,
    sizes: Any,
    *,
    repeats: int = 100,
    seed: int | None = 0,
    kernel: Any = None,
    parameters: Mapping[str, float] | None = None,
    estimator: str | None = None,
    sampling: str | None = None,
    loss: Any = None,
    intercept: bool = False,
    variances: bool = True,
    dimension: int | None = None,
    on_failure: str = "raise",
    n_jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Simulation:
    """Train `repeats` times at each size, on training sets drawn from `data`, and measure what the theory predicts.

    The arguments that `learning_curve` also takes mean the same here. A fractional size is rounded up or down at
    random in each repeat, so that its mean is the size. `variances=False` skips the posterior variances, which are most
    of the work for a quadratic h. `dimension` is the number of features of `Spectrum.isotropic`, by default 300.

    A failed training raises `ConvergenceError` or `InfeasibleError`. With `on_failure="record"`, its size gets NaN and
    a warning instead. Ctrl-C raises `Interrupted`, whose `partial` holds the sizes that were finished.
    """
    sizes, repeats = size_list(sizes), whole_number(repeats, "repeats")
    seed = whole_number(np.random.SeedSequence().entropy if seed is None else seed, "seed", minimum=0)
    if on_failure not in ("raise", "record"):
        raise InputError(f"on_failure must be 'raise' or 'record', not {on_failure!r}.")
    for name, value in (("intercept", intercept), ("variances", variances)):
        if not isinstance(value, (bool, np.bool_)):
            raise InputError(f"{name} must be True or False, not {value!r}.")
    if not isinstance(data, (Pool, Density, Spectrum)):
        raise InputError(f"data must be a Pool, a Density or a Spectrum, not {type(data).__name__}. Try Pool(X, y).")
    theory = as_theory(theory, estimator)
    energy = Energy(theory.likelihood, theory.likelihood.check_parameters(parameters))
    options = {"loss": loss_expression(loss, data.binary), "intercept": bool(intercept), "variances": bool(variances)}
    source, described = _source(data, energy, sizes, repeats, kernel, sampling, dimension, options)
    require_trainable(energy, theory.estimator, *source.typical_rows())
    _require_memory(source, sizes.max(), local_worker_count(n_jobs))
    settings = {
        "likelihood": theory.likelihood.describe(),
        "estimator": theory.estimator,
        "parameters": dict(energy.parameters),
        "data": repr(data),
        **described,
        "loss": loss_name(loss, data.binary),
        "intercept": bool(intercept),
    }
    experiment = Experiment(source, energy, theory.estimator, seed, stop_at_failure=on_failure == "raise")
    simulation = _run(experiment, sizes, repeats, settings, n_jobs, progress)
    for message in simulation.warnings:
        if RESTRICTED in message or not simulation.converged.all():
            warnings.warn(message, TheoryWarning, stacklevel=2)
    return simulation


def _source(
    data: Pool | Density | Spectrum,
    energy: Energy,
    sizes: Array,
    repeats: int,
    kernel: Any,
    sampling: str | None,
    dimension: int | None,
    options: dict[str, Any],
) -> tuple[Source, dict[str, Any]]:
    """The source of training sets, and the settings that describe it."""
    isotropic = isinstance(data, Spectrum) and data.per_dimension
    if dimension is not None and not isotropic:
        raise InputError("dimension applies only to Spectrum.isotropic. Other data have a dimension of their own.")
    names = list(energy.likelihood.variables)
    if isinstance(data, Pool):
        kernel, sampling = as_kernel(kernel), data.check_sizes(sizes, sampling)
        source = PoolSource(data, kernel, names, sampling, repeats * sizes.sum(), **options)
        return source, {"kernel": repr(kernel), "sampling": sampling}
    if sampling not in (None, "population"):
        raise InputError(f"sampling={sampling!r} applies only to a Pool. A {type(data).__name__} draws fresh examples.")
    if names:
        raise InputError(f"The likelihood needs {names[0]} for each row, and only a Pool can supply that.")
    if isinstance(data, Density):
        kernel = as_kernel(kernel)
        return DensitySource(data, kernel, sizes.max(), **options), {"kernel": repr(kernel)}
    if kernel is not None:
        raise InputError("A Spectrum is its own kernel. Leave out kernel=.")
    dimension = whole_number(DEFAULT_DIMENSION if dimension is None else dimension, "dimension")
    described = {"dimension": dimension, "per_dimension": True} if isotropic else {}
    return SpectrumSource(data, dimension, **options), described


def _require_memory(source: Source, size: float, workers: int) -> None:
    count = math.ceil(size * source.examples_per_size)
    needed, available = 8 * source.working_entries(count) * workers, available_memory()
    if needed > available:
        raise InputError(
            f"Training on {count} examples{f' in each of {workers} workers' * (workers > 1)} needs about "
            f"{readable_bytes(needed)}, and {readable_bytes(available)} is free. "
            f"Simulate smaller sizes{', or lower n_jobs' * (workers > 1)}."
        )


def _run(
    experiment: Experiment,
    sizes: Array,
    repeats: int,
    settings: dict[str, Any],
    n_jobs: int | None,
    progress: Callable[[int, int], object] | None,
) -> Simulation:
    tallies = {float(size): Tally() for size in sizes}
    tasks = [batch for size in tallies for batch in batches(size, repeats)]

    def summary(finished: Any) -> Simulation:
        chosen = [tallies[size] for size in finished]
        return summarise(np.array(finished), chosen, experiment.source, experiment.seed, settings)

    try:
        with closing(stream_tasks(run_batch, experiment, tasks, n_jobs=n_jobs)) as results:
            for batch, tally in zip(tasks, results, strict=True):
                if tally.failures and experiment.stop_at_failure:
                    raise tally.failures[0]
                tallies[batch.size].add(tally)
                if progress is not None:
                    progress(sum(len(tally.values) for tally in tallies.values()), repeats * len(tallies))
    except KeyboardInterrupt:
        finished = [size for size in sizes if len(tallies[size].values) == repeats]
        raise Interrupted(summary(finished) if finished else None) from None
    return summary(sizes)
