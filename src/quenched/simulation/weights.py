"""Training a linear model whose weights have any prior: a convex one under map, and any under bayes."""

from __future__ import annotations

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from quenched.errors import ConvergenceError, InfeasibleError, InputError
from quenched.simulation.energy import Energy, RowEnergies, nudge
from quenched.simulation.posteriors import Fit, WeightSpread, weight_curvature
from quenched.simulation.priors import FeaturePrior, Predictor
from quenched.simulation.propagation import propagate
from quenched.simulation.proximal import ProximalMap, Tangent, require_convex
from quenched.simulation.tilted import Moments, tilted_moments
from quenched.support.arrays import Array

_TOLERANCE, _NARROWEST = 1e-9, 1e-6
_ROUNDS, _STEPS = 60, 60


def require_trainable_prior(energy: Energy, estimator: str) -> None:
    if estimator == "map" and energy.likelihood.prior is not None:
        try:
            require_convex(_of_weights(energy, 1))
        except InputError:
            raise InputError(
                f"The prior {energy.likelihood.prior} is not convex, so training could stop at a minimum that is only "
                'local. Use estimator="bayes", or a convex prior.'
            ) from None


def train_weights(
    inputs: FeaturePrior, energies: RowEnergies, energy: Energy, estimator: str, near: Predictor | None = None
) -> Fit:
    """Raises `ConvergenceError` or `InfeasibleError` if it fails. Of `inputs`, the Gaussian prior is unused.

    Under map the search can start from a predictor `near` the answer, with its force on each of these rows.
    """
    count, width = inputs.features.shape
    design = np.column_stack([inputs.features - _centre(inputs), np.ones((count, int(inputs.intercept)))])
    try:
        with np.errstate(all="ignore"):
            if estimator == "map":
                return _WeightMinimiser(inputs, design, energies, _of_weights(energy, width)).run(near)
            return _propagated(inputs, design, energies, _WeightTilt(energy, width))
    except LinAlgError as error:
        raise ConvergenceError(f"The fit broke down: {error}. Check that the prior holds every weight.") from None


def is_linear_programme(energies: RowEnergies, energy: Energy) -> bool:
    """Whether h and the prior are both piecewise linear."""
    return all(
        part.formulas.piecewise_quadratic and not part.derivatives(part.pieces[1])[1][part.pieces[2]].any()
        for part in (energies, _of_weights(energy, 1))
    )


def overshoot(energy: Energy, weights: Array, steps: Array) -> Array:
    """How far each row of `steps` would take each weight past the next kink of the prior."""
    edges, own = _of_weights(energy, len(weights)).pieces[0], weights[:, None]
    low, high = np.where(edges < own, edges, -np.inf).max(axis=1), np.where(edges > own, edges, np.inf).min(axis=1)
    return np.abs(weights + steps - np.clip(weights + steps, low, high))


def _of_weights(energy: Energy, count: int) -> RowEnergies:
    return Energy(energy.likelihood._of_weight, energy.parameters).at(np.zeros(count))


def _centre(inputs: FeaturePrior) -> Array:
    """An intercept takes up the columns' means, which would otherwise make them all but collinear with it."""
    return inputs.features.sum(axis=0) / max(len(inputs.features), 1) * inputs.intercept


def _predictor(inputs: FeaturePrior, solved: Array, force: Array) -> Predictor:
    weights, intercept = np.split(solved, [inputs.features.shape[1]])
    level = float(intercept.sum() - _centre(inputs) @ weights)
    return Predictor(force, inputs.features @ weights + level, level, weights)


def _solved(design: Array, precision: Array, right: Array) -> Array:
    """Solves with the weights' curvature. Where they outnumber the rows, the stiffest are eliminated by Woodbury."""
    count, width = design.shape
    if width < 3 * count or not count:
        return cho_solve(cho_factor(weight_curvature(design, precision), check_finite=False), right, check_finite=False)
    rows, own = design * np.sqrt(precision[:count, None]), precision[count:]
    loose, stiff = np.split(np.argsort(own / np.sum(rows**2, axis=0)), [count + 1])
    A, B, yielding = rows[:, loose], rows[:, stiff], rows[:, stiff] / own[stiff]
    inner, step = cho_factor(np.eye(count) + yielding @ B.T, check_finite=False), np.zeros(width)
    through, pull = (cho_solve(inner, x, check_finite=False) for x in (A, yielding @ right[stiff]))
    outer = cho_factor(A.T @ through + np.diag(own[loose]), check_finite=False)
    step[loose] = cho_solve(outer, right[loose] - pull @ A, check_finite=False)
    step[stiff] = right[stiff] / own[stiff] - (through @ step[loose] + pull) @ yielding
    return step


class _WeightMinimiser:
    """The method of multipliers of `convex.py`, on the rows and the weights together.

    No Gaussian prior bounds a step here, so each round also ties the weights loosely to where it began.
    """

    def __init__(self, inputs: FeaturePrior, design: Array, energies: RowEnergies, prior: RowEnergies) -> None:
        self.inputs, self.design, self.energies, self.prior = inputs, design, energies, prior
        self.maps, self.count = (ProximalMap(energies), ProximalMap(prior)), len(design)
        self.norms = np.sum(design**2, axis=0)
        self.norms[: len(prior)] *= self.norms[: len(prior)] > 1e-24 * np.sum(inputs.features**2, axis=0)  # a constant
        self.norms = np.where(self.norms > 0, self.norms, self.norms.max() or 1.0)
        self.solved: Array = np.zeros(design.shape[1])
        self.multipliers: Array = np.zeros(self.count + len(prior))
        # How far a unit change at each site moves the rows' fields, in all.
        self.reach = np.concatenate([np.ones(self.count), np.sqrt(self.norms[: len(prior)])])
        # The widths are set by the curvature of h, if it has any, and shrink with `narrowing`.
        bend = np.nan_to_num(energies.derivatives(np.zeros(self.count))[1], posinf=0.0)
        self.unit, self.narrowing = 1 / (float(bend.mean()) if bend.size and bend.mean() > 1e-3 else 1.0), 1.0
        #: How much weaker the prior is than h. Its envelope widens by as much, and the ties loosen.
        self.slack = 1.0

    @property
    def widths(self) -> Array:
        own = [1.0, 10 * self.slack / np.median(self.norms)] * np.array(
            [not x.formulas.smooth for x in (self.energies, self.prior)]
        )
        return self.unit * self.narrowing * np.maximum(own, [1e-3, 1e-3 / np.median(self.norms)])

    def fields(self, solved: Array) -> Array:
        return np.concatenate([self.design @ solved, solved[: len(self.prior)]])

    def tangent(self, fields: Array) -> Tangent:
        pairs = zip(np.split(fields, [self.count]), np.split(self.multipliers, [self.count]), strict=True)
        parts = (at(w + gamma * a, gamma) for at, gamma, (w, a) in zip(self.maps, self.widths, pairs, strict=True))
        return Tangent(*map(np.concatenate, zip(*parts, strict=True)))

    def precision(self, tangent: Tangent) -> Array:
        """Of the rows, the weights and the intercept."""
        gamma = np.repeat(self.widths, [self.count, len(self.prior)])
        found = 1 / (gamma + 1 / np.where(tangent.curvature > 0, tangent.curvature, 0.0))
        return np.append(found, np.zeros(len(self.solved) - len(self.prior)))

    def run(self, near: Predictor | None) -> Fit:
        if near is not None:
            self.solved = np.append(np.asarray(near.weights), [near.field.mean()] * self.inputs.intercept)
            self.multipliers = np.append(-near.alpha, near.alpha @ self.design[:, : len(self.prior)])
        for done in range(_ROUNDS):
            anchor = self.solved
            tangent, steps = self.settle(anchor)
            fields = self.fields(self.solved)
            self.multipliers, size = tangent.slope, np.abs(fields[: self.count]).max(initial=0) + 1e-3 * self.unit**0.5
            violation = np.abs(self.reach * (tangent.point - fields)).max()
            # A weak prior goes on moving the weights, in directions that no row sees, after the fields have settled.
            moved = np.abs(self.reach * self.fields(self.solved - anchor))
            moved[self.count :] *= 1e-4
            if max(violation, moved.max()) <= _TOLERANCE * size and self.balanced(tangent):
                return self.finish(tangent)
            if not done and (pull := np.abs(tangent.slope / self.reach)[self.count :].max()):
                self.slack = max(np.abs(self.reach * fields)[self.count :].max() / (1e3 * self.unit * pull), 1.0)
            self.narrowing = max(self.narrowing / (10 if steps < 4 else 3 if steps < 8 else 1.5), _NARROWEST)
        if violation > 1e-5 * size and np.isfinite([*self.energies.support[0], *self.energies.support[1]]).any():
            raise InfeasibleError("No weights meet the hard constraints. Use a soft loss, such as hinge.")
        raise ConvergenceError(
            f"The convex solver did not converge in {_ROUNDS} rounds. Does the energy have a minimum?"
        )

    def balanced(self, tangent: Tangent) -> bool:
        """Whether the rows' forces meet the prior's. Among many kinks the steps can also stall short of that."""
        rows, own = np.split(tangent.slope, [self.count])
        excess, reach = rows @ self.design[:, : len(own)] + own, self.reach[self.count :]
        rounding = 1e-12 * np.abs(tangent.point[: self.count]).sum() / self.unit
        return bool(np.abs(excess / reach).max() <= 1e-2 * np.abs(tangent.slope / self.reach).max() + rounding)

    def settle(self, anchor: Array) -> tuple[Tangent, int]:
        """Newton's method on one round's objective, until the gradient is small beside the multipliers' change."""
        tie, tangent = (
            1e-3 * max(max(self.narrowing, 1e-5) / self.slack, 1e-8) / self.unit * self.norms,
            self.tangent(self.fields(anchor)),
        )
        for steps in range(_STEPS):
            gradient = tangent.slope[: self.count] @ self.design + tie * (self.solved - anchor)
            gradient[: len(self.prior)] += tangent.slope[self.count :]
            forces, change = (np.linalg.norm(x / self.reach) for x in (tangent.slope, tangent.slope - self.multipliers))
            if steps and np.linalg.norm(gradient / np.sqrt(self.norms)) <= 0.03 * change + 1e-13 * forces:
                break
            step = -_solved(self.design, self.precision(tangent) + np.append(np.zeros(self.count), tie), gradient)
            fall = float(-gradient @ step)
            if not fall > 1e-26 * float(np.abs(tangent.slope) @ np.abs(tangent.point)):
                break
            length, tangent = self.search(step, fall, tie * (self.solved - anchor) @ step, tie * step @ step)
            self.solved = self.solved + length * step
        return tangent, steps

    def search(self, step: Array, fall: float, linear: float, quadratic: float) -> tuple[float, Tangent]:
        """Where the objective's derivative along the step nearly vanishes. It rises, by convexity."""
        start, direction = self.fields(self.solved), self.fields(step)
        low, high, length = 0.0, 1.0, 1.0
        for _ in range(60):
            tangent = self.tangent(start + length * direction)
            derivative = linear + length * quadratic + float(tangent.slope @ direction)
            if abs(derivative) <= 0.1 * fall or (length == 1 and derivative < 0):
                break
            low, high = (length, high) if derivative < 0 else (low, length)
            guess = length - derivative / float(quadratic + direction**2 @ self.precision(tangent)[: len(direction)])
            length = guess if low < guess < high else low + (high - low) * (0.5 if low else 0.1)
        return length, tangent

    def finish(self, tangent: Tangent) -> Fit:
        (field, weights), total = np.split(tangent.point, [self.count]), 0.0
        for energies, point in ((self.energies, field), (self.prior, weights)):
            lower, upper = energies.support
            total += float(energies.value(np.clip(point, lower + nudge(point), upper - nudge(point))).sum())
            total += float(np.sum(energies.constants))
        self.narrowing = _NARROWEST  # so that the response is that of the energies, and not of their envelopes
        force, precision = -tangent.slope[: self.count], self.precision(tangent)
        # A weight on a kink has no response at all, and a large entry on the diagonal costs no digits.
        precision[self.count : len(tangent.point)] /= np.where(np.isinf(tangent.curvature[self.count :]), _NARROWEST, 1)
        predictor = _predictor(self.inputs, np.append(weights, self.solved[len(weights) :]), force)
        spread = WeightSpread(self.design, precision, 1.0 * (weights != 0), _centre(self.inputs))
        return Fit(self.inputs, predictor, 1 / precision[: self.count], float(total), force != 0, weights=spread)


class _WeightTilt:
    """The moments of each weight in a Gaussian cavity, and `nonzero`, its chance there of not being 0."""

    def __init__(self, energy: Energy, count: int) -> None:
        law = energy.likelihood._of_weight._law
        self.energies = _of_weights(energy, count) if law is None else None
        self.parts = None if law is None else law._numbers(energy.parameters)[:, :, None]
        self.nonzero = np.ones(count)

    def __call__(self, w: Array, c: Array, guess: Moments | None) -> Moments:
        if self.parts is None:
            assert self.energies is not None
            return tilted_moments(self.energies, w, c, guess)
        chance, mean, variance = self.parts
        logs = np.log(chance) - ((w - mean) ** 2 / (c + variance) + np.log(2 * np.pi * (c + variance))) / 2
        total = np.logaddexp.reduce(logs, axis=0)
        shares, means = np.exp(logs - total), (w * variance + mean * c) / (c + variance)
        estimate = np.sum(shares * means, axis=0)
        self.nonzero = np.sum(shares * ((mean != 0) | (variance > 0)), axis=0)
        return Moments(
            total, estimate, np.sum(shares * (c * variance / (c + variance) + (means - estimate) ** 2), axis=0)
        )


def _propagated(inputs: FeaturePrior, design: Array, energies: RowEnergies, prior: _WeightTilt) -> Fit:
    """Expectation propagation, with a row for each weight. Its Gaussian prior is divided out again at that row."""
    count, width = inputs.features.shape
    alone = prior(np.zeros(width), np.full(width, 1e6), None)
    unit = float(np.mean(alone.mean**2 + alone.variance)) or 1.0
    # An intercept has no row, and a prior that is all but flat.
    broad = 1e6 * (1 + np.mean(energies.labels**2) if count else 1.0)
    spreads = np.sqrt(np.append(np.full(width, unit), [broad] * inputs.intercept))

    def tilt(w: Array, c: Array, guess: Moments | None) -> Moments:
        guesses = [guess and Moments(*(x[part] for x in guess)) for part in (slice(count), slice(count, None))]
        bare = 1 / np.maximum(1 / c[count:] - 1 / unit, 1e-9 / unit)
        own = prior(w[count:] / c[count:] * bare, bare, guesses[1])
        # A weight that is all but certain would otherwise have no finite precision.
        own = own._replace(variance=np.maximum(own.variance, 1e-8 * unit))
        at_rows = tilted_moments(energies, w[:count], c[:count], guesses[0])
        return Moments(*map(np.concatenate, zip(at_rows, own, strict=True)))

    whole = propagate(FeaturePrior(np.vstack([design, np.eye(width, len(spreads))]) * spreads), tilt)
    predictor = _predictor(inputs, np.asarray(whole.predictor.weights) * spreads, whole.predictor.alpha[:count])
    precision = np.append(1 / whole.site_variances, np.zeros(int(inputs.intercept)))
    precision[count:] += 1 / spreads**2
    spread = WeightSpread(design, precision, prior.nonzero, _centre(inputs))
    return Fit(inputs, predictor, whole.site_variances[:count], np.nan, restricted=whole.restricted, weights=spread)
