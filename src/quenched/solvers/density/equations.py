"""J19, J22 and J24 on one grid, as an update for the fixed-point loop."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from quenched.distributions.density import Density
from quenched.solvers.density.grid import Grid, GridField
from quenched.solvers.density.labels import SiteLabels
from quenched.solvers.fields import Conjugates, Coordinates, Fields, find_fields, form_conjugates
from quenched.solvers.loop import Iteration
from quenched.solvers.site import Site
from quenched.support.arrays import Array


class Profile(NamedTuple):
    """The fields at the sites x of some grid."""

    x: Array
    fields: Fields

    def at(self, x: Array) -> Fields:
        """The same fields on other sites, closely enough to start from."""
        return Fields(*(np.interp(x, self.x, values) for values in self.fields))


@dataclass(frozen=True)
class GridPass:
    """One turn from the fields to their conjugates (J19) and back (J22, J24)."""

    fields: Fields
    conjugates: Conjugates
    field: GridField


@dataclass(frozen=True)
class GridSolution:
    """How the loop ended on one grid."""

    equations: "GridEquations"
    ended: Iteration[GridPass]
    converged: bool

    @property
    def last(self) -> GridPass:
        return self.ended.last

    @property
    def profile(self) -> Profile:
        return Profile(self.equations.grid.x, self.last.fields)

    @property
    def at_rounding(self) -> bool:
        """Whether G is so small, somewhere that matters, that the floor under it moves the results."""
        return self.equations.mean(1.0 * (100 * self.equations.floor > self.last.field.G)) > 1e-3


class GridEquations:
    """The equations for one size on one grid.

    With `homogeneous`, G(x, x), delta_Q_hat and Q_hat are replaced by their averages over x, as in J's Appendix D.2.
    """

    def __init__(self, model: Site, density: Density, grid: Grid, size: float, homogeneous: bool) -> None:
        self.model, self.density, self.grid, self.size, self.homogeneous = model, density, grid, size, homogeneous
        self.labels = SiteLabels(model, density.channel, density.teacher_at(grid.x))
        self.floor = grid.rounding * self.mean(grid.prior)

    def on(self, grid: Grid) -> "GridEquations":
        return GridEquations(self.model, self.density, grid, self.size, self.homogeneous)

    def cold_start(self) -> Profile:
        """The prior. A loss that is flat or linear in places has no curvature at V = 0, so V starts wide for those."""
        prior = self.smoothed(self.grid.prior)
        return Profile(self.grid.x, Fields(np.zeros_like(prior), prior * (not self.model.quadratic), prior))

    def solve(self, start: Profile, tolerance: float, max_iterations: int) -> GridSolution:
        fields = start.at(self.grid.x)
        fields = fields._replace(G=np.maximum(fields.G, self.floor))
        with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
            prior = _GridPrior(self, tolerance)
            ended = find_fields(self.conjugates, prior, fields, tolerance=tolerance, max_iterations=max_iterations)
        return GridSolution(self, ended, ended.converged)

    def mean(self, values: Array) -> float:
        """[values]_x."""
        return float(self.grid.weights @ values)

    def smoothed(self, values: Array) -> Array:
        return np.full(len(values), self.mean(values)) if self.homogeneous else values

    def conjugates(self, fields: Fields) -> Conjugates:
        """J19. Its `moments` stay those of each site, even where the conjugates are averaged over x."""
        local = self.labels.averages(*fields)
        smooth = local._replace(
            curvature=self.smoothed(local.curvature), slope_squared=self.smoothed(local.slope_squared)
        )
        return form_conjugates(smooth, fields.R, self.size)._replace(moments=local)

    def free_energy(self, last: GridPass) -> float:
        """J16 at n -> 0: the local terms, plus -ln Z0 - <H0> of the trial measure."""
        V, G = last.fields.V, last.field.G
        norm = last.field.norm(-last.conjugates.R_hat) - self.mean(last.conjugates.delta_Q_hat * V)
        thermal = (
            last.field.log_det - self.mean(last.conjugates.delta_Q_hat * G) if self.model.estimator == "bayes" else 0.0
        )
        return (norm + thermal) / 2 - self.size * self.mean(last.conjugates.moments.value)

    def replicon(self, last: GridPass) -> float:
        """1 minus the largest factor by which a pass multiplies a small difference between replicas."""
        factor = self.size * last.conjugates.moments.curvature_squared
        if self.homogeneous and np.isfinite(factor).all():
            return 1 - self.mean(last.field.squared(self.smoothed(factor)))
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


@dataclass(frozen=True)
class _GridPrior:
    """J22 and J24 on the grid of `equations`."""

    equations: GridEquations
    tolerance: float

    def respond(self, conjugates: Conjugates, fields: Fields) -> tuple[Fields, GridPass]:
        field = self.equations.grid.field(conjugates.delta_Q_hat)
        # V is a sum of positive terms, so only rounding or a grid that is about to be refined can make it negative.
        R, V = field.mean(-conjugates.R_hat), np.abs(field.squared(-conjugates.Q_hat))
        # Without noise G may go to 0. A smooth floor at the level of rounding keeps the iteration defined.
        image = Fields(R, V, self.equations.smoothed(np.hypot(field.G, self.equations.floor)))
        return image, GridPass(image, conjugates, field)

    def residual(self, state: Coordinates, image: Coordinates, last: GridPass) -> float:
        scale, change = self._scale(image, self.tolerance), Coordinates(*np.abs(np.subtract(image, state)))
        # The square root magnifies rounding where V is near 0, so there the change of V itself counts.
        total = np.abs(state.deviation) + image.deviation
        deviation = change.deviation * (total / (total + self.equations.mean(total) + 1e-150))
        return float(np.max([change.R / scale, deviation / scale, change.log_G]))

    def mixing_weights(self, image: Coordinates, last: GridPass) -> Coordinates:
        inverse = 1 / self._scale(image, 1e-9)
        return Coordinates(inverse, inverse, np.ones_like(inverse))

    def _scale(self, image: Coordinates, tolerance: float) -> Array:
        """What a change of the prediction is measured against: its scatter, unless that is lost in rounding."""
        grid, deviation = self.equations.grid, image.deviation
        strength = float(np.max(grid.prior / np.exp(image.log_G)))
        rounding = max(2e-14, 1e-3 * grid.rounding * strength**0.5) * np.abs(image.R).max()
        return deviation + self.equations.mean(deviation**2) ** 0.5 + rounding / tolerance + 1e-150
