"""J19, J22 and J24 on one grid, as an update for the fixed-point loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from quenched.distributions.density import Density
from quenched.solvers.density.grid import Field, Grid
from quenched.solvers.density.labels import Labels, LocalAverages
from quenched.solvers.loop import iterate
from quenched.support.arrays import Array


@dataclass(frozen=True)
class Fields:
    """The order parameters at the sites x."""

    x: Array
    R: Array
    V: Array
    G: Array

    def at(self, x: Array) -> "Fields":
        """The same fields on other sites, closely enough to start from."""
        R, V, G = (np.interp(x, self.x, values) for values in (self.R, self.V, self.G))
        return Fields(x, R, V, G)


@dataclass(frozen=True)
class Pass:
    """One turn from the fields to their conjugates (J19) and back (J22, J24)."""

    fields: Fields
    local: LocalAverages
    delta_Q_hat: Array
    Q_hat: Array
    R_hat: Array
    field: Field


@dataclass(frozen=True)
class GridSolution:
    """How the loop ended on one grid. `last` is None if no pass could be completed."""

    equations: "Equations"
    last: Any
    converged: bool
    residual: float
    iterations: int

    @property
    def at_rounding(self) -> bool:
        """Whether G is so small, somewhere that matters, that the floor under it moves the results."""
        return self.last is not None and self.equations.mean(100 * self.equations.floor > self.last.field.G) > 1e-3


class Equations:
    """The equations for one size on one grid.

    With `homogeneous`, G(x, x), delta_Q_hat and Q_hat are replaced by their averages over x, as in J's Appendix D.2.
    """

    def __init__(self, model: Any, density: Density, grid: Grid, size: float, homogeneous: bool) -> None:
        self.model, self.density, self.grid, self.size, self.homogeneous = model, density, grid, size, homogeneous
        self.labels = Labels(model, density.channel, density.teacher_at(grid.x))
        self.floor = grid.rounding * self.mean(grid.prior)

    def on(self, grid: Grid) -> "Equations":
        return Equations(self.model, self.density, grid, self.size, self.homogeneous)

    def cold_start(self) -> Fields:
        """The prior. A loss that is flat or linear in places has no curvature at V = 0, so V starts wide for those."""
        prior = self._smoothed(self.grid.prior)
        return Fields(self.grid.x, np.zeros_like(prior), prior * (not self.model.quadratic), prior)

    def solve(self, start: Fields, tolerance: float, max_iterations: int) -> GridSolution:
        def residual(state: Array, image: Array, output: Any) -> float:
            return self._residual(state, image, tolerance)

        start = start.at(self.grid.x)
        state = np.stack([start.R, np.sqrt(start.V), np.log(np.maximum(start.G, self.floor))])
        with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
            ended = iterate(
                self._update,
                state,
                tolerance=tolerance,
                max_iterations=max_iterations,
                residual=residual,
                limit=_limit,
                weights=self._mixing_weights,
            )
        return GridSolution(self, ended.output, ended.converged, ended.residual, ended.iterations)

    def mean(self, values: Array) -> float:
        """[values]_x."""
        return float(self.grid.weights @ values)

    def _smoothed(self, values: Array) -> Array:
        return np.full(len(values), self.mean(values)) if self.homogeneous else values

    def _update(self, state: Array) -> tuple[Array, Pass]:
        R, V, G = state[0], state[1] ** 2, np.exp(state[2])
        local = self.labels.averages(R, V, G)
        delta_Q_hat = self.size * self._smoothed(local.curvature)
        Q_hat = -self.size * self._smoothed(local.slope_squared)
        R_hat = -self.size * local.slope - R * delta_Q_hat
        field = self.grid.field(delta_Q_hat)
        # V is a sum of positive terms, so only rounding or a grid that is about to be refined can make it negative.
        R, V = field.mean(-R_hat), np.abs(field.squared(-Q_hat))
        # Without noise G may go to 0. A smooth floor at the level of rounding keeps the iteration defined.
        G = self._smoothed(np.hypot(field.G, self.floor))
        image = np.stack([R, np.sqrt(V), np.log(G)])
        return image, Pass(Fields(self.grid.x, R, V, G), local, delta_Q_hat, Q_hat, R_hat, field)

    def _scale(self, image: Array, tolerance: float) -> Array:
        """What a change of the prediction is measured against: its scatter, unless that is lost in rounding."""
        rounding = max(2e-14, 1e-3 * self.grid.rounding * self._strength(image) ** 0.5) * np.abs(image[0]).max()
        return image[1] + self.mean(image[1] ** 2) ** 0.5 + rounding / tolerance + 1e-150

    def _strength(self, image: Array) -> float:
        return float(np.max(self.grid.prior / np.exp(image[2])))

    def _residual(self, state: Array, image: Array, tolerance: float) -> float:
        scale, change = self._scale(image, tolerance), np.abs(image - state)
        # The square root magnifies rounding where V is near 0, so there the change of V itself counts.
        total = np.abs(state[1]) + image[1]
        change[1] *= total / (total + self.mean(total) + 1e-150)
        return float(np.max([change[0] / scale, change[1] / scale, change[2]]))

    def _mixing_weights(self, image: Array, output: Any) -> Array:
        inverse = 1 / self._scale(image, 1e-9)
        return np.stack([inverse, inverse, np.ones_like(inverse)])

    def free_energy(self, last: Pass) -> float:
        """J16 at n -> 0: the local terms, plus -ln Z0 - <H0> of the trial measure."""
        V, G = last.fields.V, last.field.G
        norm = last.field.norm(-last.R_hat) - self.mean(last.delta_Q_hat * V)
        thermal = last.field.log_det - self.mean(last.delta_Q_hat * G) if self.model.estimator == "bayes" else 0.0
        return (norm + thermal) / 2 - self.size * self.mean(last.local.value)

    def replicon(self, last: Pass) -> float:
        """1 minus the largest factor by which a pass multiplies a small difference between replicas."""
        factor = self.size * last.local.curvature_squared
        if self.homogeneous and np.isfinite(factor).all():
            return 1 - self.mean(last.field.squared(self._smoothed(factor)))
        return 1 - last.field.largest_eigenvalue(factor)

    def errors(self, fields: Fields) -> list[tuple[Array, float]]:
        """Profiles whose averages must be accurate, each with the level below which it is only rounding."""
        R, V = fields.R, fields.V
        rounding = max(1e-20, 10 * self.grid.rounding) * self.mean(R**2)
        profiles = [(fields.G, self.floor), (V, rounding), ((R - self.labels.mean) ** 2 + V, rounding)]
        if self.density.binary:
            wrong = ndtr(-self.labels.y * (R / np.sqrt(V + 1e-300))[:, None])
            profiles.append(((wrong * self.labels.chances).sum(axis=1), 1e-14))
        return profiles


def _limit(proposal: Array, plain: Array) -> Array:
    """Keep an extrapolation within a factor of 2 in sqrt(V), and of e in G."""
    deviation = np.clip(proposal[1], plain[1] / 2, plain[1] * 2)
    return np.stack([proposal[0], deviation, np.clip(proposal[2], plain[2] - 1, plain[2] + 1)])
