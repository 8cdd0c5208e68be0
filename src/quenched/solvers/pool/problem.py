"""A likelihood and a kernel on a table, solved at any size."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from quenched.arrays import Array
from quenched.codegen.observables import average_at_sites
from quenched.distributions.pool import Pool
from quenched.errors import InfeasibleError
from quenched.kernels import Kernel
from quenched.solvers.loop import Iteration
from quenched.solvers.pool import diagnostics, feasibility
from quenched.solvers.pool.backends import Backends, Choice, Demand
from quenched.solvers.pool.matching import SHARPEST_SITE, Draw, Fields, Pass, take_pass, total_free_energy
from quenched.solvers.pool.passes import POOL_ITERATIONS, POOL_TOLERANCE, find_fields, prior_fields
from quenched.solvers.pool.rows import Rows
from quenched.solvers.pool.starts import warm_start
from quenched.solvers.problem import FixedPoint, Problem, Settings

# Past this chance of being trained on, holdout is nearly leave-one-out, which the dense field gives exactly.
_NEARLY_ALL = 0.9
# Diagnostics need no more accuracy than this, and the two-point matrices are formed only up to this many rows.
_DIAGNOSTIC_TOLERANCE = 0.04
_TWO_POINT_ROWS = 4000


class PoolProblem(Problem):
    """The equations on the rows of a `Pool`, for holdout or population sampling."""

    def __init__(self, model: Any, pool: Pool, kernel: Kernel, settings: Settings) -> None:
        self.tolerance = settings.tolerance or POOL_TOLERANCE
        self.max_iterations = settings.max_iterations or POOL_ITERATIONS
        sampling = pool.check_sizes(np.ones(1), settings.sampling)
        self.settings = replace(settings, sampling=sampling, tolerance=self.tolerance)
        self.model, self.pool = model.with_tolerance(min(self.tolerance / 3, 1e-3)), pool
        self.rows = Rows(self.model, pool, kernel, sampling == "holdout")
        self.backends = Backends(kernel, self.rows.inputs, self.settings)
        self._revisited: tuple[FixedPoint, Pass] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_features"} | {"_revisited": None}

    def prepare(self, sizes: Array) -> None:
        self.pool.check_sizes(sizes, self.settings.sampling)

    def solve(self, size: float, history: Sequence[FixedPoint]) -> FixedPoint:
        warnings = self._check_feasible(size)
        draw, prior = self.rows.draw(size), self.backends.prior
        start = warm_start(size, history, len(prior))
        result, choice = self._converge(draw, start or prior_fields(prior, self.model.quadratic), cold=start is None)
        if not result.converged and self.settings.max_iterations is None:
            result, choice = self._approach(size, result, choice)
        self._check_not_collapsed(size, result)
        if not result.converged:
            return FixedPoint(size, False, result.residual, result.iterations, failure=self._why_failed(result, draw))

        fields: Fields = result.output.fields
        last = replace(result.output, moments=self.rows.moments(*fields))
        free_energy = total_free_energy(last, last.moments.value, draw, self.model.estimator == "map")
        return FixedPoint(
            size,
            True,
            result.residual,
            result.iterations,
            sites=self.rows.test_sites(fields, size),
            # Without noise, a repeated label has infinite density.
            free_energy=free_energy if self.rows.merged is None else None,
            fields=self._shown_fields(size, last, choice),
            replicon=None if self.model.convex else diagnostics.replicon(last, draw),
            spread=diagnostics.spread(last, draw),
            warnings=tuple(filter(None, [*warnings, *self._warnings(last, draw, choice)])),
            state=fields,
        )

    def replicon(self, point: FixedPoint) -> float | None:
        if point.replicon is not None:
            return point.replicon
        return diagnostics.replicon(self._revisit(point), self.rows.draw(point.size))

    def test_error_std(self, point: FixedPoint, loss: Any) -> float | None:
        if not self.rows.holdout:
            return self._two_point(point, "test_error_std", loss)
        if self.rows.merged is not None:
            return None

        def expected_loss(fields: Fields, power: int) -> Array:
            return average_at_sites(self.model, loss**power, *fields, self.rows.y, self.rows.variables)

        return diagnostics.held_out_scatter(self._revisit(point), point.size, expected_loss)

    def train_error_std(self, point: FixedPoint, loss: Any) -> float | None:
        return self._two_point(point, "train_error_std", loss) if self.model.quadratic else None

    def free_energy_correction(self, point: FixedPoint) -> float | None:
        return self._two_point(point, "free_energy_correction") if self.model.quadratic else None

    def posterior_variance_correction(self, point: FixedPoint) -> float | None:
        return self._two_point(point, "posterior_variance_correction") if self.model.quadratic else None

    def _converge(self, draw: Draw, start: Fields, *, cold: bool, careful: bool = False) -> tuple[Iteration, Choice]:
        """Iterate at the rank that the start asks for, and again if the solution asks for more."""
        exact = careful or (draw.holdout and np.min(draw.rate) > _NEARLY_ALL)
        rounding = 0.0 if exact else self.tolerance / 3
        rank_tolerance = 1.5 * self.tolerance
        # A cold start says little about the rank, so climb to it: the early, cheap ranks do most of the iterating.
        most = 64 if cold else np.inf
        choice = self.backends.choose(self._demand(start, draw, cold=cold), rank_tolerance, exact=exact, most=most)
        passes = 0
        while True:
            result = find_fields(
                self.rows.moments,
                lambda s, chosen=choice: self.backends.field(chosen, s, rounding),  # type: ignore[misc]
                draw,
                self.backends.prior,
                start,
                tolerance=self.tolerance,
                max_iterations=self.max_iterations - passes,
                damping=0.5 if careful else 1.0,
                quadratic=self.model.quadratic and not careful,
            )
            passes += result.iterations
            result = replace(result, iterations=passes)
            if not result.converged or choice.blocks is None:
                return result, choice
            start = result.output.fields
            demand = self._demand(start, draw, result.output.moments)
            # A rank that only just misses is not worth another solve.
            needed = self.backends.choose(demand, 1.3 * rank_tolerance, least=choice.rank, most=3 * choice.rank)
            if needed.blocks == choice.blocks:
                return result, needed
            choice = self.backends.choose(demand, rank_tolerance, least=choice.rank + 1, most=3 * choice.rank)

    def _approach(self, size: float, failed: Iteration, choice: Choice) -> tuple[Iteration, Choice]:
        """Try again in double precision with a damped step, coming up from smaller sizes."""
        start, passes, result = prior_fields(self.backends.prior, self.model.quadratic), failed.iterations, failed
        for share in (0.2, 0.5, 0.8, 0.95, 1.0):
            result, choice = self._converge(self.rows.draw(share * size), start, cold=share == 0.2, careful=True)
            passes += result.iterations
            if not result.converged:
                return replace(result if share == 1 else failed, iterations=passes), choice
            start = result.output.fields
        return replace(result, iterations=passes), choice

    def _demand(self, fields: Fields, draw: Draw, moments: Any = None, *, cold: bool = False) -> Demand:
        moments = moments or self.rows.moments(*fields)
        A = np.abs(moments.curvature)
        sensitivity = None
        if self.pool.binary and not cold:
            sensitivity = draw.rate * moments.slope_squared / (fields.R**2 + fields.V + 1e-200)
        fit = float(np.mean(fields.G * A))
        return Demand(draw.rate * A, draw.rate * moments.slope, float(fields.G.mean()), fit, sensitivity)

    def _shown_fields(self, size: float, last: Pass, choice: Choice) -> dict[str, Any]:
        moments = last.moments
        shown = last.fields._asdict() | {
            "delta_Q_hat": size * moments.curvature,
            "Q_hat": -size * moments.slope_squared,
            "R_hat": -size * (moments.slope + last.fields.R * moments.curvature),
        }
        return {name: self.rows.for_each_row(values) for name, values in shown.items()} | {
            "points": self.pool.X,
            "rank": None if choice.blocks is None else choice.rank,
            "intercept": last.field.intercept(last.drive) if self.settings.intercept else None,
        }

    def _warnings(self, last: Pass, draw: Draw, choice: Choice) -> list[str | None]:
        found = [self.rows.repeat_warning(last.fields, last.moments)]
        if choice.capped:
            found.append(
                f"The memory cap stopped the low-rank kernel at rank {choice.rank}, where its error may be"
                f" {choice.error:.1%}, above the tolerance of {self.tolerance:.1%}. Raise max_memory."
            )
        if self.model.quadratic and diagnostics.amplification(last, draw) > 0.7:
            found.append(
                "Most of the prediction's variance is its own echo, as happens with little noise at a size near the"
                " kernel's rank. The predicted error can be far too low. Add noise, or check by simulation."
            )
        return found

    @cached_property
    def _features(self) -> Array | None:
        return feasibility.finite_features(self.backends) if self.rows.constrained else None

    def _check_feasible(self, size: float) -> list[str | None]:
        if self._features is None:
            return []
        strict = self.model.estimator == "bayes"
        failures = feasibility.infeasible_draws(self._features, self.rows.lower, self.rows.upper, size, strict)
        cause = (
            f"no function of this kernel, whose rank is {self._features.shape[1]}, meets the constraints of"
            f" {self.model.likelihood.describe()} in {failures} of {feasibility.TRIALS} sample training sets"
        )
        if 2 * failures > feasibility.TRIALS:
            raise InfeasibleError(
                f"At size {size:g} the rows are not separable: {cause}. Use a soft loss, such as hinge with a finite C,"
                " or a richer kernel."
            )
        return [f"The size is near the capacity: {cause}."] if failures else []

    def _check_not_collapsed(self, size: float, result: Iteration) -> None:
        """Without noise, the posterior variance falls to rounding once the rows fix the function."""
        if result.output is None or not self.model.quadratic:
            return
        last, floor = result.output, 10 * SHARPEST_SITE * self.backends.prior
        if np.mean((floor > last.fields.G) & (last.site_variance < floor)) > 0.5:
            raise InfeasibleError(
                f"At size {size:g} and with no noise, the training rows over-determine the function: the size is past"
                " the kernel's rank on this table, and the posterior variance is 0 to rounding. Add some noise."
            )

    def _why_failed(self, result: Iteration, draw: Draw) -> str:
        if result.output is None:
            return "The equations are not finite at the start. Check the scale of the labels and of the kernel."
        if not self.model.convex:
            return "h is not convex, and replica symmetry may be broken here. Try a smaller size or a wider likelihood."
        if self.rows.constrained:
            return "The hard constraints may be nearly impossible to meet at this size. Try a soft loss."
        return "Try more noise, a size further from the kernel's rank, a looser tolerance or more iterations."

    def _revisit(self, point: FixedPoint) -> Pass:
        """One more pass at a solution, since a result does not keep the matrices of its last."""
        if self._revisited is None or self._revisited[0] is not point:
            self._revisited = None
            draw, fields = self.rows.draw(point.size), point.state
            moments = self.rows.moments(*fields)
            rank = point.fields["rank"] or len(fields.R)
            # A lower rank than the solve's own will do, unless signs or the two-point matrices depend on it.
            least = 1 if self.rows.holdout and not self.pool.binary else rank
            demand = self._demand(fields, draw, moments)
            choice = self.backends.choose(
                demand, _DIAGNOSTIC_TOLERANCE, exact=least == len(fields.R), least=least, most=rank
            )
            rounding = 0.0 if np.min(draw.rate) > _NEARLY_ALL else self.tolerance / 3
            last = take_pass(
                fields, moments, lambda s: self.backends.field(choice, s, rounding), draw, self.backends.prior
            )
            self._revisited = point, replace(last, fields=fields)
        return self._revisited[1]

    def _two_point(self, point: FixedPoint, quantity: str, *arguments: Any) -> float | None:
        """J33, J43 and J51 describe independent draws, so they apply to population sampling alone."""
        rows = len(self.pool)
        if self.rows.holdout or rows > _TWO_POINT_ROWS:
            return None
        from quenched.solvers.fluctuations import Fluctuations
        from quenched.solvers.two_point import MatrixTwoPoint

        pairs = MatrixTwoPoint(np.full(rows, 1 / rows), diagnostics.marginal_covariance(self._revisit(point)))
        R, V, Q_hat = (point.fields[name] for name in ("R", "V", "Q_hat"))
        labels = self.rows.y[:, None]
        fluctuations = Fluctuations(
            self.model, pairs, point.size, R, V, Q_hat, labels, np.ones_like(labels), self.rows.variables
        )
        return getattr(fluctuations, quantity)(*arguments)
