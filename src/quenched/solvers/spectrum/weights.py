"""The prior's side for weights with any prior: from the conjugates, through the site of a weight, to the student."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from quenched.distributions.separable import Separable
from quenched.errors import ConvergenceError
from quenched.sites.runtime.averaging import Features, average_over_z
from quenched.sites.runtime.sites import Conjugates
from quenched.sites.weights import WeightModel, WeightMoments
from quenched.solvers.spectrum.compiling import CompiledWeights
from quenched.solvers.spectrum.prior import Student, StudentSide, Unknowns
from quenched.support.arrays import Array, Indices

#: Where the teacher is recovered exactly, the equations run to a variance of 0. They stop at this share of its power.
LEAST_ERROR = 1e-14
_SIDES = np.array([-1.0, 1.0])[:, None, None]


class Cavity(NamedTuple):
    """Given the teacher's weight t, a weight's cavity field is Normal(gain t, V), with the response G."""

    gain: Array
    V: Array
    G: Array


class WeightSide(StudentSide):
    """The sums hold only two moments of the teacher's weight. So two nodes stand for each part of its law."""

    system: CompiledWeights
    gaussian, largest, amplitude, rank, breadth = False, 1.0, 1.0, 1.0, 1.0

    def __init__(self, data: Separable, site: WeightModel, system: CompiledWeights, pivot: float) -> None:
        self.site, self.system, self.pivot, self.classes, self.spread = (
            site,
            system,
            pivot,
            data._classes,
            data.variance,
        )
        self.chance, self.mean, self.variance = data._parts
        self.power = float(self.chance @ (self.mean**2 + self.variance))
        self.rho = self.power if data._classes is None else 1.0
        self.teacher = self.mean + _SIDES * np.sqrt(self.variance)
        self.floor = LEAST_ERROR * (self.power or 1.0)
        self._known: dict[Sequence[float], Student] = {}
        self._last: tuple[Unknowns, tuple[Cavity, WeightMoments, Conjugates]] | None = None

    def cavity(self, states: Sequence[Unknowns]) -> Cavity:
        """A row for each state."""
        depth, gain, log_noise, _ = np.array(states).T[:, :, None]
        return Cavity(*np.broadcast_arrays(*self.system.weight_cavity(np.exp(depth), gain, np.exp(log_noise))))

    def at_parts(self, cavity: Cavity) -> tuple[Array, Array, Array]:
        """The cavity's mean, variance and response in each part of the law, over the teacher's weights too."""
        gain, V, G = cavity
        return gain * self.mean, gain**2 * self.variance + V, G + 0 * self.mean

    def moments(self, cavity: Cavity) -> tuple[WeightMoments, Conjugates]:
        """Those of a weight at the two nodes of each part, along a first axis. The conjugates are a part's means."""
        site, (gain, V, G) = self.site, cavity
        fields = self.at_parts(cavity)
        local = site.at(*fields)
        if not site.lowering.averaged:
            return self._by_quadrature(cavity), local
        # By Stein's lemma, the mean slope of the force along the teacher's weight is -gain delta_Q_hat.
        force = local.force - _SIDES * np.sqrt(self.variance) * gain * local.delta_Q_hat
        return site.trained(local._replace(force=force), site.excess(local, fields[1]), V, G), local

    def _by_quadrature(self, cavity: Cavity) -> WeightMoments:
        def terms(z: Array, teacher: Array, R: Array, V: Array, G: Array) -> Array:
            local = self.site.at(R, V, G)
            pull, spread, response, square = self.site.trained(local, self.site.excess(local, V), V, G)
            return np.array([pull, z * pull, pull**2 + spread, response, square])

        pull, slope, square, G, G_squared = self.over_teacher(terms, cavity, 5, max(self.site.tolerance, 1e-10))
        return WeightMoments(pull + _SIDES * slope, square - pull**2 - slope**2, G, G_squared)

    def over_teacher(self, function: Callable[..., Array], cavity: Cavity, count: int, tolerance: float) -> Array:
        """The means of `count` functions of (z, teacher, R, V, G), for each state and each part of the law."""
        shape = (len(cavity.gain), len(self.mean))
        gain, V, G, mean, variance = (np.broadcast_to(x, shape).ravel() for x in (*cavity, self.mean, self.variance))

        def integrand(z: Array, part: Indices) -> Array:
            teacher = mean[part] + np.sqrt(variance[part]) * z
            return function(z, teacher, *np.broadcast_arrays(gain[part] * teacher, V[part], G[part]))

        with np.errstate(all="ignore"):
            centres, widths = self.site.features(G)
            features = Features(centres / gain, np.sqrt(widths**2 + V) / np.abs(gain))
            found = average_over_z(integrand, mean, variance, features, tolerance, np.full((count, len(G)), 1e-30))
        if np.isnan(found).any():
            raise ConvergenceError("The average over the teacher's weights does not settle.")
        return found.reshape(count, *shape)

    def student(self, size: float, state: Unknowns) -> Student:
        return self._known.get(state) or self.students(size, [state])[0]

    def students(self, size: float, states: Sequence[Unknowns]) -> list[Student]:
        cavity = self.cavity(states)
        try:
            moments, _ = self.moments(cavity)
        except ConvergenceError as error:
            raise FloatingPointError(str(error)) from error
        gain, power = cavity.gain[:, 0], self.power or 1.0
        lag = -self._mean(self.teacher * moments.pull) / power
        # norm - overlap^2 / rho, as a sum of squares.
        scatter = self._mean(moments.V + (moments.pull + lag[:, None] * self.teacher) ** 2)
        variance, response = self._mean(moments.V), self._mean(moments.G)
        least = self.floor if self.site.bayes else LEAST_ERROR * cavity.G[:, 0]
        ratio = gain - lag
        fields = self.system.cavity(self.power, ratio, np.abs(scatter) + self.floor, response + least, self.spread)
        if not (np.isfinite(fields).all() and scatter.min() > -self.floor):
            raise FloatingPointError("these conjugates give no student")
        rows = zip(states, *np.array([*fields, variance, ratio, scatter, lag]).tolist(), strict=True)
        found = [
            Student(
                slope, state.level - slope * self.pivot, V, G, variance, k * self.power, k * k * self.power + rest, lag
            )
            for state, slope, V, G, variance, k, rest, lag in rows
        ]
        self._known = dict(list(self._known.items())[-8:]) | dict(zip(states, found, strict=True))
        return found

    def _mean(self, values: Array) -> Array:
        """Over the law, of values at its nodes or for its parts."""
        return (values.mean(axis=0) if values.ndim == 3 else values) @ self.chance

    def start(self, size: float, field: float, level: float) -> Unknowns:
        """Weights of which little is known. Under map, the prior leaves free half as many as the data could fix."""
        V = 10 * (self.power or 1.0) * max(field**2 / (self.rho or 1.0) if self.classes is None else 1.0, 1.0) / size
        if self.site.bayes:
            return Unknowns(-math.log(V), 1.0, math.log(V) / 2, level)
        best = Unknowns(-math.log(V), 1.0, math.log(V / 30) / 2, level)
        for shifts in (np.arange(-30.0, 20.0, 2.0), np.arange(-2.0, 0.1, 0.125)):
            states = [best._replace(depth=best.depth + shift) for shift in shifts.tolist()]
            cavity = self.cavity(states)
            try:
                held = cavity.G[:, 0] * self._mean(self.site.at(*self.at_parts(cavity)).delta_Q_hat)
            except ConvergenceError:
                break
            if not (first := int(np.argmax(1 - held > min(size, 1) / 2))):
                break
            best = states[first]
        return best

    def _settled(self, state: Unknowns) -> tuple[Cavity, WeightMoments, Conjugates]:
        """Several numbers are read off one solution."""
        if self._last is None or self._last[0] != state:
            cavity = self.cavity([state])
            self._last = state, (cavity, *self.moments(cavity))
        return self._last[1]

    def weight_error(self, state: Unknowns) -> float:
        cavity, moments, _ = self._settled(state)
        return float(self._mean(moments.V + (moments.pull + (cavity.gain - 1) * self.teacher) ** 2)[0])

    def squared_response(self, size: float, state: Unknowns) -> float:
        return self.spread**2 * float(self._mean(self._settled(state)[1].G_squared)[0])

    def free_energy(self, state: Unknowns) -> float:
        """-ln Z0 - <H0> for a weight: its site's own term, less what that shares with the Gaussian of its cavity."""
        (_, V, G), moments, local = self._settled(state)
        terms = local.free_energy + G * local.Q_hat / 2 - V * moments.G / (2 * G**2)
        if self.site.bayes:
            terms = terms + self.site.log_mass - (moments.G / G + np.log(2 * math.pi * G)) / 2
        return float(self._mean(terms)[0])
