"""The minimiser of sum_i h(f_i, y_i) + |f|^2 / 2, for any convex h, hard constraints included.

This is the method of multipliers. Each round replaces h(f_i) by its Moreau envelope of width gamma, taken at
f_i - gamma a_i, and minimises that by Newton's method. It then moves the multipliers a to the coefficients it found,
and narrows gamma. The fixed point is the exact minimiser at any gamma. A smooth h needs one round, at gamma = 0.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError

from quenched.errors import ConvergenceError, InfeasibleError
from quenched.simulation.energy import RowEnergies, nudge
from quenched.simulation.posteriors import Fit, condition
from quenched.simulation.priors import EPSILON, Predictor, Prior
from quenched.simulation.proximal import ProximalMap, Tangent
from quenched.support.arrays import Array

TOLERANCE = 1e-9
MAX_STEPS = 1000
# In units of the prior variance. Below the last, rounding in the Gram matrix would outweigh gamma.
FIRST_WIDTH, LAST_WIDTH = 1e-1, 1e-11


def minimise(prior: Prior, energies: RowEnergies) -> Fit:
    with np.errstate(all="ignore"):
        return _MultiplierMethod(prior, energies).run()


class _MultiplierMethod:
    def __init__(self, prior: Prior, energies: RowEnergies) -> None:
        self.prior = prior
        self.energies = energies
        self.proximal = ProximalMap(energies)
        self.multipliers: Array = np.zeros(len(energies))
        self.current = prior.predictor(self.multipliers)
        self.gamma = FIRST_WIDTH * prior.scale
        if not energies.kinks.size and np.isfinite(energies.derivatives(self.multipliers)).all():
            self.gamma = 0.0
        self.tangent = self.tangent_at(self.current.field)

    def tangent_at(self, field: Array) -> Tangent:
        return self.proximal(field - self.gamma * self.multipliers, self.gamma)

    def site_variances(self, tangent: Tangent) -> Array:
        # Rounding can leave h'' just below 0. A real loss of convexity was refused before training.
        return self.gamma + 1 / np.where(tangent.curvature > 0, tangent.curvature, 0.0)

    def run(self) -> Fit:
        model, steps_in_round = self.tangent, 0
        for _ in range(MAX_STEPS):
            self.step(model)
            steps_in_round += 1
            alpha, slope = self.current.alpha, self.tangent.slope
            rounding = 8 * EPSILON * (self.prior.scale * np.abs(alpha).sum() + np.abs(self.current.field).max())
            stiffness = 1 / np.minimum(self.site_variances(model), self.site_variances(self.tangent))
            mismatch = np.abs(alpha + slope)
            solved = bool((mismatch <= TOLERANCE * np.abs(alpha).max() + rounding * stiffness).all())
            if self.prior.intercept:
                solved &= abs(alpha.sum()) <= 1e-6 * np.abs(alpha).sum() + (rounding * stiffness).sum()
            violation = float(np.abs(self.tangent.point - self.current.field).max())
            if solved and violation <= TOLERANCE * np.abs(self.tangent.point).max() + rounding:
                return self.finish(violation)
            model = self.tangent
            if self.gamma and (solved or np.linalg.norm(mismatch) < 0.3 * np.linalg.norm(slope + self.multipliers)):
                self.next_round(violation, 100 if steps_in_round == 1 else 10)
                steps_in_round = 0
        raise ConvergenceError(f"The convex solver did not converge in {MAX_STEPS} steps. Is the minimum attained?")

    def next_round(self, violation: float, narrowing: float) -> None:
        self.multipliers = self.current.alpha
        # Farkas: where the constraints cannot be met, the multipliers grow without end in a direction that K ignores.
        if self.current.inner(self.current) < 100 * EPSILON * self.prior.scale * np.abs(self.multipliers).sum() ** 2:
            self.require_feasible(violation)
        self.gamma = max(self.gamma / narrowing, LAST_WIDTH * self.prior.scale)
        self.tangent = self.tangent_at(self.current.field)

    def require_feasible(self, violation: float) -> None:
        lower, upper = self.energies.support
        outside = np.maximum(lower - self.current.field, self.current.field - upper).max()
        if outside > max(violation / 2, 1e-6 * np.abs(self.tangent.point).max()):
            raise InfeasibleError(
                "No function that the kernel allows meets the hard constraints, within double precision. "
                "Use a more flexible kernel, or a soft loss such as hinge."
            )

    def step(self, model: Tangent) -> None:
        """Moves towards the minimiser of the quadratic `model` of h, as far as the objective falls."""
        variances = self.site_variances(model)
        targets: Array = model.point + self.gamma * self.multipliers
        push = np.where(np.isinf(model.curvature), 0.0, -model.slope / (1 + self.gamma * model.curvature))
        if self.prior.intercept and (1 / variances).sum() < 1e-6 / self.prior.scale:
            # Nothing holds the intercept, so tie every row loosely to where it is.
            variances, targets = np.full(len(push), 1e2 * self.prior.scale), self.current.field
        goal = condition(self.prior, variances).mean(targets, push)
        self.search(goal, goal.plus(-1.0, self.current))

    def search(self, goal: Predictor, direction: Predictor) -> None:
        """Finds where the objective's derivative along `direction` nearly vanishes. It rises, by convexity."""
        linear, quadratic = self.current.inner(direction), direction.inner(direction)
        start = linear + float(self.tangent.slope @ direction.field)
        noise = 1e-13 * (abs(linear) + np.abs(self.tangent.slope) @ np.abs(self.current.field))
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(60):
            tangent = self.tangent_at(self.current.field + length * direction.field)
            derivative = linear + length * quadratic + float(tangent.slope @ direction.field)
            if abs(derivative) <= -0.1 * start + noise or (length == 1 and derivative <= noise):
                break
            if start >= -noise:
                if start > noise:
                    return
                break
            low, high = (length, high) if derivative < 0 else (low, length)
            # With no curvature NumPy's quotient is infinite, and the bracket takes over.
            length -= float(derivative / (quadratic + direction.field**2 @ (1 / self.site_variances(tangent))))
            if not low + 0.02 * (high - low) < length < high - 0.02 * (high - low):
                length = low + (high - low) * (0.5 if low else 0.2)
        else:
            length, tangent = low, self.tangent_at(self.current.field + low * direction.field)
        self.current = goal if length == 1 else self.current.plus(length, direction)
        self.tangent = tangent

    def finish(self, violation: float) -> Fit:
        point, slope, _ = self.tangent
        if violation > 1e-4 * np.abs(point).max() + 1e-12:
            self.require_feasible(violation)
            raise ConvergenceError("The minimiser's norm is too large for double precision. Regularise more strongly.")
        lower, upper = self.energies.support
        energy = self.energies.value(np.clip(point, lower + nudge(point), upper - nudge(point))).sum()
        energy += self.energies.constants.sum()
        # A row on a kink is pinned (B.15). The least variance stands for 0, since repeated rows make K singular.
        variances = np.maximum(self.site_variances(self.tangent) - self.gamma, LAST_WIDTH * self.prior.scale)
        fit = Fit(self.prior, self.current, variances, energy + self.current.inner(self.current) / 2, slope != 0)
        with suppress(LinAlgError):
            fit.posterior = condition(self.prior, variances)
        return fit
