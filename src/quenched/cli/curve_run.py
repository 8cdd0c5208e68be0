"""The work of `quenched curve`: choose sizes, solve, simulate, and report."""

import argparse
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from quenched.cli import questions
from quenched.cli.console import note, progress_bar
from quenched.cli.model import Learner, choose_model, read_model, repeat_command, require_tunable
from quenched.cli.options import number_text
from quenched.cli.sizes import default_sizes, given_sizes, keep_quick
from quenched.cli.study import Study, open_study
from quenched.cli.weights import weights_answer
from quenched.curves.curve import Curve
from quenched.curves.solving import learning_curve
from quenched.errors import InputError, QuenchedError, keeping_warnings
from quenched.simulation.result import Simulation
from quenched.simulation.run import simulate
from quenched.support.arrays import Array
from quenched.support.display import cell, plot_text, text_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

RELATIONS_REPEATS = 100


@dataclass
class _Results:
    """What has been found so far, in the solver's units, so that an interruption can show it."""

    curve: Curve | None = None
    simulation: Simulation | None = None
    answers: list[questions.Answer] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def run_curve(arguments: argparse.Namespace) -> int:
    study = open_study(arguments)
    sizes = given_sizes(study)
    given = read_model(study)
    require_tunable(study, given)
    asked = questions.read_questions(study)
    model = choose_model(study, given)
    if sizes is None:
        study = keep_quick(study, model)
        sizes = default_sizes(len(study.pool))
    command = repeat_command(study, model, sizes=number_text(sizes))
    results = _Results()
    try:
        with keeping_warnings():
            _work(study, model, sizes, asked, results)
    except KeyboardInterrupt as interruption:
        _report_part(study, model, command, results, getattr(interruption, "partial", None))
        raise
    _report(study, model, command, results)
    assert results.curve is not None
    failed = results.failures or not results.curve.converged.all()
    if failed:
        note("quenched: error: not everything could be computed. The warnings above say why.")
    return 1 if failed else 0


def _work(study: Study, model: Learner, sizes: list[float], asked: questions.Questions, results: _Results) -> None:
    arguments = study.arguments
    shared = {"sampling": arguments.sampling, "loss": study.loss, "intercept": arguments.intercept, **model.keywords}
    solver = {"tolerance": arguments.tolerance, "max_iterations": arguments.max_iterations, **study.solver_options}
    with progress_bar("solving", "size") as progress:
        options = {"on_failure": "record", "progress": progress, **shared, **solver}
        results.curve = curve = learning_curve(study.theory, study.pool, sizes, **options)
    if not curve.converged.any() and np.isnan(curve.residual).all() and not curve.iterations.any():
        raise InputError(curve.warnings[0])  # no function meets the constraints at any size
    with progress_bar("error bars", "size") as progress:
        for done, solution in enumerate(curve, 1):
            _ = solution.test_error_std, solution.train_error, solution.posterior_variance  # computed when first read
            _ = solution.nonzero_fraction
            progress(done, len(curve))

    repeats = arguments.simulate or (RELATIONS_REPEATS if asked.relations else None)
    if repeats:
        options = {"repeats": repeats, "seed": study.seed, "n_jobs": arguments.jobs, "on_failure": "record", **shared}
        variances = asked.relations or (study.theory.estimator == "bayes" and len(study.pool) <= 1000)
        try:
            with progress_bar("simulating", "fit") as progress:
                results.simulation = simulate(
                    study.theory, study.pool, sizes, variances=variances, progress=progress, **options
                )
        except QuenchedError as error:
            results.failures.append(f"The simulation failed: {error}")
        else:
            results.failures += [] if results.simulation.converged.all() else results.simulation.warnings
    for answer in questions.answer_all(study, asked, curve, results.simulation, shared | solver):
        results.answers.append(answer)
    if study.theory.prior is not None and curve.converged.any():
        largest = max((solution for solution in curve if solution.converged), key=lambda solution: solution.size)
        results.answers.append(weights_answer(study, largest.weights(), f"with {largest.size:g} training rows"))


def _report_part(
    study: Study, model: Learner, command: str, results: _Results, finished: Curve | Simulation | None
) -> None:
    """Show what was finished, computing nothing more. No file is written: a part must not replace a whole."""
    if isinstance(finished, Simulation):
        results.simulation = finished
    curve = finished if isinstance(finished, Curve) and results.curve is None else results.curve
    if curve is not None:
        results.curve = Curve([replace(solution, _source=None) for solution in curve], curve.settings)
        results.answers, study.arguments.output, study.arguments.plot = [], None, None
        results.failures.append("Interrupted: this is only what had been finished.")
        _report(study, model, command, results)


def _report(study: Study, model: Learner, command: str, results: _Results) -> None:
    assert results.curve is not None
    arguments = study.arguments
    curve, simulation = study.rescale(results.curve), results.simulation and study.rescale(results.simulation)
    messages = list(curve.warnings)
    if simulation:
        # The advice to simulate has been taken.
        messages = [message.removesuffix(" Check it with qn.simulate, or --simulate.") for message in messages]
        disagreements = curve.compare(simulation)
        messages += [*simulation.warnings, *disagreements]
    messages += [*results.failures, *(message for answer in results.answers for message in answer.warnings)]

    held_out = "all rows" if arguments.sampling == "population" else "held-out rows"
    text = [f"Learning curve for {study.subject}: {study.error_name} on {held_out}.", model.describe(study), ""]
    text += _table(study, curve, simulation)
    if baseline := study.baseline():
        text.append(f"Always predicting {baseline[0]} gives {cell(baseline[1])}.")
    if simulation and not disagreements and curve.converged.all() and not results.failures:
        text.append(f"The simulation ({simulation.repeats} training sets a size) agrees, to within its own error.")
    for answer in results.answers:
        text += ["", *answer.text] if answer.text else []

    stored = arguments.json or str(arguments.output).lower().endswith(".json")
    content = (curve.to_dict() if stored else {}) | {"warnings": list(dict.fromkeys(messages))}
    if stored and simulation:
        content["warnings"] = list(dict.fromkeys([*curve.warnings, *messages[len(curve.warnings) :]]))
        content["simulation"] = simulation.to_dict()
    content |= {answer.name: answer.content for answer in results.answers}
    study.deliver(text, content, command, partial(_frame, curve, simulation), partial(_plot, study, curve, simulation))


def _table(study: Study, curve: Curve, simulation: Simulation | None) -> list[str]:
    columns = {"rows": curve.sizes, "test error": curve.test_error, "s.d.": curve.test_error_std}
    if study.loss_name == "squared":
        columns["root"] = np.sqrt(np.maximum(curve.test_error, 0))
    if simulation:
        columns["simulated"], columns["s.e."] = (
            _at(curve, simulation, name) for name in ("test_error", "test_error_se")
        )
    columns |= {"train error": curve.train_error, "posterior variance": curve.posterior_variance}
    if curve.support_fraction is not None and (curve.support_fraction < 0.999).any():
        columns["support vectors"] = curve.support_fraction
    columns["nonzero"] = curve.nonzero_fraction
    shown = {name: values.tolist() for name, values in columns.items() if values is not None}
    marks = ["failed" if not solution.converged else "doubtful" if solution.warnings else "" for solution in curve]
    if any(marks):
        shown["theory"] = marks
    legend = {
        "s.d.": "the spread of the test error over training sets",
        "root": "its square root, in the target's units",
        "s.e.": "the standard error of the simulated mean",
        "support vectors": "their share of the training rows",
        "nonzero": "the share of the weights that are not 0",
    }
    table = text_table(list(shown), zip(*shown.values(), strict=True))
    return [*map(str.rstrip, table.split("\n")), "", *(f"{name}: {legend[name]}." for name in shown if name in legend)]


def _at(curve: Curve, simulation: Simulation, name: str) -> Array:
    """A simulated quantity at the curve's sizes, of which an interrupted simulation has only some."""
    measured = dict(zip(simulation.sizes, getattr(simulation, name), strict=True))
    return np.array([measured.get(size, np.nan) for size in curve.sizes])


def _frame(curve: Curve, simulation: Simulation | None) -> "pd.DataFrame":
    frame = curve.to_frame()
    if simulation:
        for name in ("test_error", "test_error_se", "test_error_std", "train_error", "train_error_se"):
            frame[f"simulated_{name}"] = _at(curve, simulation, name)
    return frame.assign(warnings=[" ".join(solution.warnings) for solution in curve])


def _plot(study: Study, curve: Curve, simulation: Simulation | None, ax: "Axes") -> None:
    curve.plot(ax, simulation=simulation)
    ax.set(title=plot_text(f"Learning curve for {study.subject}"), ylabel=plot_text(study.error_name))
