"""A `Density` as a problem for the front door: solve on finer and finer grids, until the results stand still."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from quenched.arrays import Array
from quenched.distributions.density import Density
from quenched.errors import InfeasibleError, InputError
from quenched.kernels import Precomputed, as_kernel
from quenched.solvers.density.choice import first_grid
from quenched.solvers.density.equations import Equations, Fields, GridSolution, Pass
from quenched.solvers.density.grid import Grid
from quenched.solvers.density.labels import Labels
from quenched.solvers.fluctuations import Fluctuations
from quenched.solvers.problem import FixedPoint, Problem, Settings, Sites

_METHODS = ("auto", "dense", "low_rank", "homogeneous")
_WORRYING_ERROR = 1e-3


@dataclass(frozen=True)
class _State:
    grid: Grid
    fields: Fields
    delta_Q_hat: Array
    Q_hat: Array
    two_point_results: bool


class DensityProblem(Problem):
    """J19, J22 and J24 for inputs on an interval."""

    def __init__(self, model: Any, density: Density, kernel: Any, settings: Settings) -> None:
        self.model = model.with_tolerance(min(1e-7, settings.tolerance or 1))
        self.density, self.kernel = density, as_kernel(kernel)
        self.settings = replace(settings, sampling="population", max_iterations=settings.max_iterations or 500)
        _check_settings(settings)
        if isinstance(self.kernel, Precomputed):
            raise InputError("A Gram matrix serves only the rows of a Pool. A Density needs a kernel function.")
        if names := ", ".join(model.likelihood.variables):
            raise InputError(f"The likelihood has row-wise variables ({names}), which only a Pool can supply.")
        x = density.quadrature(64)[0]
        self.kernel(np.concatenate([x[:: len(x) // 8], density.interval]))
        model.likelihood.check_labels(density.channel.typical_labels(density.teacher_at(x)), model.parameters)

    def solve(self, size: float, history: Sequence[FixedPoint]) -> FixedPoint:
        known = [point.state.fields for point in history if isinstance(point.state, _State)]
        solved = self._first_solution(size, known[-1] if known else None)
        iterations, errors = solved.iterations, list[float]()
        while solved.converged and (step := self._next_grid(solved, errors)):
            coarse, solved = solved, self._run(solved.equations.on(step[0]), solved.last.fields)
            iterations += solved.iterations
            if solved.converged and step[1]:
                errors.append(self._difference(coarse, solved))
        if not self.model.quadratic and solved.last is not None and _at_rounding(solved.equations, solved.last):
            raise InfeasibleError(
                f"At size {size:g} the response has fallen to the level of rounding: no function that {self.kernel!r} "
                "allows fits these labels. Use a likelihood that tolerates errors, such as hinge with a finite C."
            )
        if not solved.converged:
            return FixedPoint(size, False, solved.residual, iterations, failure=self._failure(solved))
        return self._fixed_point(solved, iterations, errors[-1] if errors else np.inf)

    def _next_grid(self, solved: GridSolution, errors: list[float]) -> tuple[Grid, bool] | None:
        """A finer grid, and whether it is a doubling, which measures the error. None when there is no more to gain."""
        equations, last, grid = solved.equations, solved.last, solved.equations.grid
        target, rounded = self._target(grid), _at_rounding(equations, last)
        if errors and (
            errors[-1] <= target or rounded or (len(errors) > 2 and _WORRYING_ERROR > errors[-1] > errors[-3] / 2)
        ):
            return None
        profiles = [profile + rounding / target for profile, rounding in equations.errors(last.fields)]
        if self._finite_energy:
            profiles.append(np.hypot(last.local.value, 1))
        if not self.model.quadratic:
            profiles.append(last.delta_Q_hat * last.fields.G + 1e-9)
        # Each doubling that fell short shows that the estimate from roughness was too hopeful.
        if not rounded and (finer := grid.adapted(profiles, target / 10 ** len(errors))):
            return finer, False
        return (finer, True) if (finer := grid.doubled()) else None

    def _difference(self, coarse: GridSolution, fine: GridSolution) -> float:
        """The largest relative change of the averaged results, beyond rounding."""
        old, new = coarse.equations, fine.equations
        changes = [
            max(abs(new.mean(after) - old.mean(before)) - rounding, 0) / (new.mean(after) + 1e-300)
            for (before, _), (after, rounding) in zip(
                old.errors(coarse.last.fields), new.errors(fine.last.fields), strict=True
            )
        ]
        if self._finite_energy:
            # The free energy is a sum of m terms of either sign, and may pass through 0.
            before, after = old.free_energy(coarse.last), new.free_energy(fine.last)
            changes.append(abs(after - before) / (abs(after) + new.size * new.mean(np.abs(fine.last.local.value)) + 1))
        return max(changes)

    @cached_property
    def _finite_energy(self) -> bool:
        """False where the prior pins f at an end, as Wiener's does at 0, to a value that the likelihood forbids."""
        low, high = self.density.interval
        near = np.array([low + 1e-12 * (high - low)])
        if self.kernel.diagonal([low])[0] > 0 or self.density.pdf_at(near)[0] * (high - low) < 1e-3:
            return True
        labels, zero = Labels(self.model, self.density.channel, self.density.teacher_at(near)), np.zeros(1)
        wide, narrow = (labels.averages(zero, zero, zero + G).value[0] for G in (1e-14, 1e-16))
        return bool(abs(narrow) < 50 * (abs(wide) + 1))

    def _target(self, grid: Grid) -> float:
        """The discretisation error to aim for."""
        return self.settings.tolerance or max(grid.accuracy, 1e-7 if self.model.quadratic else 1e-4)

    def _run(self, equations: Equations, start: Fields) -> GridSolution:
        asked = self.settings.tolerance or np.inf
        tolerance = min(asked, max(self._target(equations.grid) / 100, 1e-9))
        solved = equations.solve(start, tolerance, self.settings.max_iterations or 500)
        if not solved.converged and solved.last is not None and self.model.quadratic:
            # As G nears the level of rounding, the residual cannot fall as far.
            reachable = min(1e-3, 1e-2 * np.max(equations.floor / solved.last.fields.G))
            allowed = self.settings.tolerance is None or _at_rounding(equations, solved.last)
            return replace(solved, converged=bool(allowed and solved.residual < reachable))
        return solved

    def _first_solution(self, size: float, known: Fields | None) -> GridSolution:
        """From the nearest known point; else from the prior; else by way of smaller sizes."""
        grid = first_grid(self.model, self.density, self.kernel, self.settings, size)
        equations = Equations(self.model, self.density, grid, size, self.settings.method == "homogeneous")
        if known is not None and (solved := self._run(equations, known)).converged:
            return solved
        solved = self._run(equations, equations.cold_start())
        if solved.converged or size < 2:
            return solved
        fields = equations.cold_start()
        for smaller in np.geomspace(1, size, 2 + int(np.log(size))):
            step = self._run(Equations(self.model, self.density, grid, smaller, equations.homogeneous), fields)
            if not step.converged:
                return solved
            fields = step.last.fields
        return step

    def _failure(self, solved: GridSolution) -> str:
        if solved.last is None:
            return "The local terms are not finite, or K^-1 + U is not positive, at the start. Rescale the teacher."
        return "Raise max_iterations or tolerance, or allow for more noise in h."

    def _fixed_point(self, solved: GridSolution, iterations: int, error: float) -> FixedPoint:
        equations, last = solved.equations, solved.last
        grid, size, fields = equations.grid, equations.size, last.fields
        error = max(error, self._label_error(equations, last))
        warnings = []
        if rounded := _at_rounding(equations, last):
            warnings.append(
                f"The posterior variance has fallen to the level of rounding, {grid.rounding:g} of "
                "the prior's, and was held there, as by that much noise. Read it as an upper limit, or add some noise."
            )
        if error > (0.03 if rounded else self.settings.tolerance or _WORRYING_ERROR):
            warnings.append(
                f"The discretisation error is about {error:.1g}, and {len(grid.x)} grid points could not make it "
                "smaller. The kernel, the teacher or the labels are too rough for this many examples."
            )
        if not self._finite_energy:
            warnings.append(
                f"The free energy is infinite, and is left out: the prior pins f to 0 at x = {self.density.interval[0]:g}, "
                "where the likelihood forbids that value. The other results hold."
            )
        kept = grid.weights > 0
        shown = {"R": fields.R, "V": fields.V, "G": fields.G, "points": grid.x}
        shown |= {"delta_Q_hat": last.delta_Q_hat, "Q_hat": last.Q_hat, "R_hat": last.R_hat}
        consistent = not rounded and (not equations.homogeneous or np.ptp(last.field.G) == 0)
        point = FixedPoint(
            size,
            True,
            solved.residual,
            iterations,
            sites=_sites(equations, fields),
            free_energy=equations.free_energy(last) if self._finite_energy else None,
            fields={name: values[kept] for name, values in shown.items()} | {"discretisation_error": error},
            replicon=1 - last.field.largest_eigenvalue(size * last.local.curvature_squared),
            spread=last.field.spread(size, last.local.curvature),
            warnings=tuple(warnings),
            state=_State(grid, fields, last.delta_Q_hat, last.Q_hat, consistent),
        )
        grid.release()
        return point

    def _label_error(self, equations: Equations, last: Pass) -> float:
        """How much the conjugate fields move when the labels of a continuous channel are given more nodes."""
        if equations.labels.folded or self.density.channel.discrete:
            return 0.0
        finer = Labels(self.model, self.density.channel, equations.labels.teacher, 1e-12)
        both = [labels.averages(last.fields.R, last.fields.V, last.fields.G) for labels in (equations.labels, finer)]
        coarse, fine = (np.array([equations.mean(a.curvature), equations.mean(a.slope_squared)]) for a in both)
        return float(np.max(np.abs(coarse - fine) / (np.abs(fine) + 1e-300)))

    def _fluctuations(self, point: FixedPoint) -> Fluctuations:
        state = point.state
        labels = Labels(self.model, self.density.channel, self.density.teacher_at(state.grid.x))
        R, V, field = state.fields.R, state.fields.V, state.grid.field(state.delta_Q_hat)
        state.grid.release()
        return Fluctuations(self.model, field, point.size, R, V, state.Q_hat, *labels.nodes_near(R, V))

    def test_error_std(self, point: FixedPoint, loss: Any) -> float | None:
        return self._fluctuations(point).test_error_std(loss)

    def train_error_std(self, point: FixedPoint, loss: Any) -> float | None:
        return self._fluctuations(point).train_error_std(loss) if point.state.two_point_results else None

    def free_energy_correction(self, point: FixedPoint) -> float | None:
        return (
            self._fluctuations(point).free_energy_correction()
            if point.state.two_point_results and self._finite_energy
            else None
        )

    def posterior_variance_correction(self, point: FixedPoint) -> float | None:
        return self._fluctuations(point).posterior_variance_correction() if point.state.two_point_results else None


def _check_settings(settings: Settings) -> None:
    if settings.sampling not in (None, "population"):
        raise InputError(
            f"sampling={settings.sampling!r} applies only to a Pool. A Density draws fresh examples: leave it out."
        )
    if settings.method not in _METHODS:
        raise InputError(f"For a Density, method must be one of {', '.join(_METHODS)}, not {settings.method!r}.")
    if settings.intercept:
        raise InputError(
            "intercept=True serves a Pool or a Spectrum. For a Density, add a large constant to the kernel."
        )


def _at_rounding(equations: Equations, last: Pass) -> bool:
    return equations.mean(100 * equations.floor > last.field.G) > 1e-3


def _sites(equations: Equations, fields: Fields) -> Sites:
    y, chances = equations.labels.nodes_near(fields.R, fields.V)
    weight = equations.grid.weights[:, None] * chances
    site, node = np.nonzero(weight > 0)
    values = {"x": fields.x[site], "teacher": equations.labels.teacher[site]}
    return Sites(weight[site, node], fields.R[site], fields.V[site], fields.G[site], y[site, node], values)
