"""The kernel and the likelihood's parameters: those that were given, and the choice of the rest."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sympy import Heaviside

from quenched import kernels
from quenched.cli.console import note, progress_bar
from quenched.cli.options import AUTO, KERNELS, assignments, command_line, number, number_text
from quenched.cli.study import Study, keeping_warnings, say
from quenched.derivation.catalogue import catalogue
from quenched.distributions.pool import Pool
from quenched.errors import InputError
from quenched.studies import tuning
from quenched.studies.loo import LeaveOneOut, leave_one_out

KERNEL = "kernel."
_KERNEL_PARAMETERS = {
    "rbf": ("length_scale", "amplitude"),
    "matern": ("length_scale", "nu", "amplitude"),
    "polynomial": ("degree", "offset", "amplitude"),
    "linear": ("offset", "amplitude"),
}
# Where a search starts, for a standardised target. These affect only how long it takes.
_STARTS = {"noise": 0.125, "scale": 0.25, "epsilon": 0.125, "delta": 0.5, "nu": 4.0}


@dataclass(frozen=True)
class Model:
    """Values by name, with "kernel." before a kernel's. None stands for one that is still to be chosen."""

    family: str
    values: dict[str, Any]

    @property
    def free(self) -> list[str]:
        return [name for name, value in self.values.items() if value is None]

    @property
    def parameters(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if not name.startswith(KERNEL)}

    @property
    def kernel(self) -> kernels.Kernel:
        own = {name.removeprefix(KERNEL): value for name, value in self.values.items() if name.startswith(KERNEL)}
        if float(own.get("degree", 0.5)).is_integer():
            own["degree"] = int(own["degree"])
        return getattr(kernels, KERNELS[self.family])(**own)

    @property
    def keywords(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "parameters": self.parameters}

    def at(self, values: Mapping[str, Any]) -> "Model":
        return replace(self, values={**self.values, **values})

    def full_name(self, name: str, flag: str) -> str:
        """A name as typed: the likelihood's if it has one so called, else the kernel's."""
        own = name.removeprefix(KERNEL).replace("-", "_")
        if name in self.parameters:
            return name
        if own in _KERNEL_PARAMETERS[self.family]:
            return KERNEL + own
        known = ", ".join([*self.parameters, *_KERNEL_PARAMETERS[self.family]])
        raise InputError(f"{flag}: the model has no parameter {name!r}. It has {known}.")

    def short_name(self, name: str) -> str:
        return name if name.removeprefix(KERNEL) in self.parameters else name.removeprefix(KERNEL)

    def options(self) -> dict[str, Any]:
        """As the parser would hold them."""
        own = {name.removeprefix(KERNEL): number_text(v) for name, v in self.values.items() if name.startswith(KERNEL)}
        return {
            "set": [f"{name}={number_text(value)}" for name, value in self.parameters.items()],
            "kernel": self.family,
            "length_scale": own.pop("length_scale", None),
            "amplitude": own.pop("amplitude", None),
            "kernel_set": [f"{name}={value}" for name, value in own.items()],
        }

    def describe(self, study: Study) -> str:
        values = "".join(f", {name} = {value:g}" for name, value in self.parameters.items())
        intercept = ", with an intercept" * study.arguments.intercept
        return f"Model: {study.likelihood} ({study.theory.estimator}){values}; {self.kernel!r}{intercept}."


def read_model(study: Study) -> Model:
    """What the options fix. The length scale, the offset and the likelihood's parameters are free unless given."""
    arguments, likelihood = study.arguments, study.theory.likelihood
    family = arguments.kernel or "rbf"
    given = assignments(arguments.set, "--set")
    for name in given:
        if name not in likelihood.parameters:
            known = f"It has {', '.join(likelihood.parameters)}." if likelihood.parameters else "It has none."
            kernel = " For the kernel, see --length-scale, --amplitude and --kernel-set."
            raise InputError(f"--set: {likelihood.describe()} has no parameter {name!r}. {known}{kernel}")
    values = {name: _value(given.get(name, AUTO), f"--set {name}") for name in likelihood.parameters}

    flags = {"length_scale": arguments.length_scale, "amplitude": arguments.amplitude}
    named = [f"{name}={text}" for name, text in flags.items() if text is not None]
    of_kernel = assignments([*named, *arguments.kernel_set], "a kernel option")
    allowed = _KERNEL_PARAMETERS[family]
    if unknown := [name for name in of_kernel if name not in allowed]:
        raise InputError(f"the {family} kernel has no {unknown[0]}. It has {', '.join(allowed)}.")
    if family == "polynomial" and of_kernel.get("degree", AUTO) == AUTO:
        raise InputError("the polynomial kernel needs its degree, such as --kernel-set degree=2.")
    shape = "length_scale" if "length_scale" in allowed else "offset"
    if shape not in of_kernel and not values and not likelihood.energy.has(Heaviside):
        # With no parameter in the likelihood, only the amplitude can say how noisy the labels are.
        # Under a hard constraint it changes no decision.
        of_kernel.setdefault("amplitude", AUTO)
    for name, text in {shape: AUTO, **of_kernel}.items():
        flag = "--" + name.replace("_", "-") if name in flags else f"--kernel-set {name}"
        values[KERNEL + name] = _value(text, flag, several=name == "length_scale")
    return Model(family, values)


def _value(text: str, flag: str, several: bool = False) -> Any:
    if several and "," in text:
        return tuple(number(part, flag) for part in text.split(","))
    return None if text.strip().lower() == AUTO else number(text, flag)


def require_tunable(study: Study, model: Model, searched: Collection[str] = ()) -> None:
    """Ask for a parameter whose range is unknown, or which sets the question, as a quantile's level does."""
    likelihood = study.theory.likelihood
    ranges = catalogue[likelihood.name].ranges if likelihood.name else {}
    asked = assignments(study.arguments.set, "--set")
    for name in model.free:
        if name.startswith(KERNEL) or name in searched:
            continue
        if name in ranges and math.isfinite(ranges[name].high):
            raise InputError(f"{likelihood.name} needs a value {ranges[name]}: --set {name}=VALUE.")
        if name not in ranges and name not in asked:
            raise InputError(
                f"the energy needs a value for {name}: give --set {name}=VALUE, or "
                f"--set {name}=auto to tune it among positive numbers."
            )


def choose_model(study: Study, model: Model) -> Model:
    """Tune what is free, and say so."""
    centres = {name: _STARTS.get(name, 1.0) for name in model.free}
    if KERNEL + "length_scale" in centres:
        centres[KERNEL + "length_scale"] = math.sqrt(study.table.X.shape[1])
    first = model.at(centres)
    compiled = study.theory.compile(first.parameters)
    first.kernel(study.table.X[:2])  # refuses a bad value before the long work
    if not centres:
        return model

    pool = tuning.sample(study.pool, tuning.QUADRATIC_ROWS if compiled.quadratic else tuning.OTHER_ROWS, study.seed)
    # The evidence is the smoother guide, but it misleads unless the likelihood is normalised and free to fit the noise.
    name = study.theory.likelihood.name
    normalised = name is not None and catalogue[name].estimator == study.theory.estimator == "bayes"
    evidence = normalised and study.arguments.loss is None and set(model.parameters) <= set(centres)

    values, at_edge = _tune(study, model, pool, centres, evidence)
    criterion = "marginal likelihood" if evidence else "leave-one-out error"
    rows = f"all {len(pool)} rows" if len(pool) == len(study.pool) else f"a sample of {len(pool)} distinct rows"
    chosen = ", ".join(f"{model.short_name(name)} = {value:g}" for name, value in values.items())
    say([f"Tuned by {criterion} on {rows}: {chosen}."])
    for name in at_edge:
        say([f"The search for {model.short_name(name)} stopped at the edge of its range."])
    return model.at(values)


def _tune(
    study: Study, model: Model, pool: Pool, centres: dict[str, float], evidence: bool
) -> tuple[dict[str, float], list[str]]:
    def fit(values: Mapping[str, float]) -> LeaveOneOut:
        options = {"loss": study.loss, "intercept": study.arguments.intercept, **model.at(values).keywords}
        return leave_one_out(study.theory, pool, **options)

    with keeping_warnings(), progress_bar("tuning", "fit") as progress:
        values, at_edge = tuning.search(lambda trial: _score(fit(trial), study, evidence), centres, progress)
        if evidence and _may_shrink(study, model) and np.mean((fit(values).predictions - pool.y) ** 2) > 0.8:
            # Little of the target's variance is signal. At amplitude 1 the kernel has to pose as noise, and loses it.
            weak = {name: value for name, value in centres.items() if name not in model.parameters}
            weak[KERNEL + "amplitude"] = 0.125
            noise = {name: centres[name] for name in model.parameters}
            noise, _ = tuning.search(lambda trial: _score(fit(trial | weak), study, evidence), noise, progress)
            values, at_edge = tuning.search(lambda trial: _score(fit(trial), study, evidence), noise | weak, progress)
    return values, at_edge


def _score(result: LeaveOneOut, study: Study, evidence: bool) -> float:
    if evidence:
        # The search ignores gains below a part in 5000, which this makes a tenth of a nat.
        return math.inf if result.free_energy is None else math.exp(min(result.free_energy / 500, 700))
    return tuning.smoothed_error(result.predictions, result.labels) if study.loss_name == "zero_one" else result.error


def _may_shrink(study: Study, model: Model) -> bool:
    """Whether the target has variance 1, and the user has fixed neither the length scale nor the amplitude."""
    open_kernel = KERNEL + "length_scale" in model.free and KERNEL + "amplitude" not in model.values
    return open_kernel and study.theory.likelihood.depends_on_residual


def repeat_command(study: Study, model: Model, **more: Any) -> str:
    """The command with every choice spelled out. It is also printed, if any choice was ours."""
    command = command_line(study.arguments, likelihood=study.likelihood, **model.options(), **more)
    loosened = "sizes" in more and study.arguments.sizes is None and study.arguments.tolerance is not None
    if study.arguments.likelihood is None or read_model(study).free or loosened:
        note(f"To repeat this run exactly:\n  {command}")
    return command
