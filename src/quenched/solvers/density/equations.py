"""The compiled equations on one grid, as an update for the fixed-point loop."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from quenched.distributions.density import Density
from quenched.sites.runtime.sites import Conjugates, Loads
from quenched.solvers.density.grid import Grid, GridField
from quenched.solvers.density.labels import SiteLabels
from quenched.solvers.fields import Coordinates, Fields, Local, find_fields, for_each_field, negative_share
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
    """One turn from the fields to their conjugates and back. `field` is the inverse in the equation for G."""

    fields: Fields
    conjugates: Conjugates
    loads: Loads
    field: GridField
    negative: bool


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
            ended = find_fields(
                self.local, prior, fields, variance=self.grid.prior, tolerance=tolerance, max_iterations=max_iterations
            )
        return GridSolution(self, ended, ended.converged)

    def mean(self, values: Array) -> float:
        """[values]_x."""
        return float(self.grid.weights @ values)

    def smoothed(self, values: Array) -> Array:
        return np.full(len(values), self.mean(values)) if self.homogeneous else values

    def local(self, fields: Fields) -> Local:
        conjugates = self.labels.conjugates(self.size, *fields)
        if self.homogeneous:
            stiffness = self.smoothed(conjugates.delta_Q_hat)
            # The force stays that of each site.
            R_hat = conjugates.R_hat + fields.R * (conjugates.delta_Q_hat - stiffness)
            conjugates = conjugates._replace(delta_Q_hat=stiffness, Q_hat=self.smoothed(conjugates.Q_hat), R_hat=R_hat)
        return Local(conjugates, self.model.loads(self.size, fields.R, conjugates))

    def free_energy(self, last: GridPass) -> float:
        """J16 at n -> 0: the local free energy, plus -ln Z0 - <H0> of the trial measure."""
        potential, field = self.size * last.loads.potentials[0], last.field
        norm = field.norm(self.size * last.loads.source) - self.mean(potential * last.fields.V)
        thermal = field.log_det - self.mean(potential * field.G) if self.model.estimator == "bayes" else 0.0
        return (norm + thermal) / 2 + self.size * self.mean(last.conjugates.free_energy)

    def replicon(self, last: GridPass) -> float:
        """1 minus the largest factor by which a pass multiplies a small difference between replicas."""
        factor = self.size * last.conjugates.replicon
        if self.homogeneous and np.isfinite(factor).all():
            return 1 - self.mean(last.field.squared(self.smoothed(factor)))
        return 1 - last.field.largest_eigenvalue(factor)

    def spread(self, last: GridPass) -> float:
        """It needs each site's own potential, which `homogeneous` has averaged away."""
        loads = last.loads
        if self.homogeneous:
            loads = self.model.loads(self.size, last.fields.R, self.labels.conjugates(self.size, *last.fields))
        return last.field.spread(self.size, loads.potentials[0])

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
    """The primitives of the order-parameter equations, on the grid of `equations`."""

    equations: GridEquations
    tolerance: float

    def respond(self, local: Local, fields: Fields) -> tuple[Fields, GridPass]:
        size, loads = self.equations.size, local.loads
        for_G, for_R, for_V = for_each_field([self.equations.grid.field(size * U) for U in loads.potentials])
        R, V = for_R.mean(size * loads.source), for_V.squared(size * loads.noise)
        # Without noise G may go to 0. A smooth floor at the level of rounding keeps the iteration defined.
        G = loads.scale * self.equations.smoothed(np.hypot(for_G.G, self.equations.floor))
        # V is a sum of positive terms, so only rounding or a grid that is about to be refined can make it negative.
        image = Fields(R, np.abs(V), G)
        return image, GridPass(image, *local, for_G, negative_share(V, loads.noise) > 0)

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
