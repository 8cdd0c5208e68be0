"""The equations of a spectrum as Newton's method and continuation take them: residuals in named unknowns.

The overlap and two conjugates fix the rest. They map exactly onto the solver's coordinates, in which nothing cancels.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quenched.errors import InputError
from quenched.solvers.problem import FixedPoint
from quenched.solvers.spectrum.equations import SpectrumEquations
from quenched.solvers.spectrum.prior import ModePrior, Unknowns, named
from quenched.solvers.spectrum.problem import SpectrumProblem, SpectrumState
from quenched.solvers.spectrum.quadrature import Nodes
from quenched.support.arrays import Array
from quenched.systems.newton import listed
from quenched.systems.seam import Columns, Values

_DIFFERENCE = 1e-4
# The drift of the student up to which its nodes serve, and how many sets of them are kept.
_KEPT, _MOST_KEPT = 0.06, 60


class Scale(NamedTuple):
    """A factor on the eigenvalues, which stands for no ridge. Conjugates that vanish with the ridge have a `unit`."""

    amplitude: float = 1.0
    unit: float = 1.0


def scaled_state(problem: SpectrumProblem, point: FixedPoint) -> tuple[Scale, Unknowns]:
    """The state of a solution. A ridgeless one gets a prior so broad that it is negligible close to a threshold too."""
    assert isinstance(point.state, SpectrumState)
    state, amplitude = point.state.unknowns, point.state.amplitude
    if not problem.spectrum.ridgeless:
        return Scale(), state
    for broader in (amplitude * np.logspace(3, 18, 6)).tolist():
        if (result := problem.search(point.size, broader, state)[1]).converged:
            state, amplitude = named(result.image), broader
    return Scale(amplitude, 1 / amplitude if problem.modes(amplitude).confines(state) else 1.0), state


class NamedEquations:
    """One problem, at any size and in any state."""

    def __init__(self, problem: SpectrumProblem, scale: Scale) -> None:
        self.problem, self.scale, self.prior = problem, scale, problem.prior(scale.amplitude)
        self.largest = self.prior.largest * scale.unit
        self.unknowns = [*self._aligned(), "response_hat", "norm_hat", *["intercept"] * problem.settings.intercept]
        self._placed: list[tuple[Unknowns, Nodes | None]] = []

    def _aligned(self) -> list[str]:
        """The unknown that says how far the student follows the teacher, if there is one."""
        return ["overlap"] * (self._reach(1.0, 1.0) > 0)

    def bounds(self, name: str) -> tuple[float, float]:
        """K^-1 + response_hat is positive, and norm_hat is a mean square."""
        return {"response_hat": -1 / self.largest, "norm_hat": 0.0}.get(name, -math.inf), math.inf

    def state(self, size: float, values: Values) -> Unknowns:
        """The solver's coordinates."""
        largest, overlap = self.largest, values.get("overlap", 0.0)
        if not (largest * values["response_hat"] > 1e-12 - 1 and values["norm_hat"] > 0):
            raise FloatingPointError("these conjugates give no student")
        depth = math.log1p(largest * values["response_hat"])
        gain = overlap / self._reach(size, depth) if overlap else 0.0
        log_noise = math.log(largest * math.sqrt(values["norm_hat"])) - depth
        return Unknowns(depth, gain, log_noise, values.get("intercept", 0.0) + self._at_pivot(overlap))

    def values(self, size: float, state: Unknowns) -> dict[str, float]:
        """The inverse of `state`."""
        largest, overlap = self.largest, state.gain * self._reach(size, state.depth)
        found = {
            "overlap": overlap,
            "response_hat": math.expm1(state.depth) / largest,
            "norm_hat": (math.exp(state.log_noise + state.depth) / largest) ** 2,
            "intercept": state.level - self._at_pivot(overlap),
        }
        return {name: found[name] for name in self.unknowns}

    def residuals(self, size: float, columns: Columns) -> Array:
        """The rate of each unknown as the solver's coordinates flow, with a column for each state."""
        equations = self._equations(size)
        rows = np.transpose([columns[name] for name in self.unknowns]).tolist()
        states = [self.state(size, dict(zip(self.unknowns, row, strict=True))) for row in rows]
        whole = [equations.complete(state) for state in states]
        changes = equations.changes(whole, self._nodes(equations, whole[0]))
        if not equations.gain_is_free:
            tied = [(full.gain - state.gain) for full, state in zip(whole, states, strict=True)]
            changes[:, Unknowns._fields.index("gain")] = tied
        rates = [self._rates(size, state, named(change)) for state, change in zip(states, changes, strict=True)]
        return np.array([[rate[name] for rate in rates] for name in self.unknowns])

    def point(self, size: float, values: Values, *, with_sites: bool) -> FixedPoint:
        """What is read off a solution. Without its sites it has only its numbers, and costs less."""
        equations = self._equations(size)
        state = equations.complete(self.state(size, values))
        point = self.problem.read_off(equations, state, self._nodes(equations, state), with_sites=with_sites)
        units = {"overlap_hat": self.scale.unit, "response_hat": self.scale.unit, "norm_hat": self.scale.unit**2}
        return replace(point, numbers={name: value / units.get(name, 1) for name, value in point.numbers.items()})

    def guess(self, size: float, given: Values) -> FixedPoint:
        """A start, from any of the order parameters and their conjugates. The others are as Bayes would have them."""
        rho = self.problem.teacher_power or 1.0
        overlap = given.get("overlap", rho / 2)
        gap = rho * min(max(abs(1 - abs(overlap) / rho), 1e-6), 1.0)
        values = {"overlap": overlap, "norm": overlap**2 / rho + gap * max(abs(overlap) / rho, 1e-3), "response": gap}
        values |= {"response_hat": 1.0, "norm_hat": 1.0, "overlap_hat": 1.0, **given}
        self.problem.soften(size)
        with np.errstate(all="ignore"):
            sides = self.problem.right_sides(size, values)
        values |= {"response_hat": max(sides["response_hat"], 0.0), "norm_hat": sides["norm_hat"] or 1e-30}
        values |= {"overlap_hat": sides["overlap_hat"], **given}
        try:
            state = self.state(size, {name: values.get(name, 0.0) for name in self.unknowns})
        except FloatingPointError:
            raise InputError(f"No student has the values of init, {listed(given)}.") from None
        return FixedPoint(size, False, math.inf, 0, state=SpectrumState(state, 1.0))

    def _equations(self, size: float) -> SpectrumEquations:
        self.problem.soften(size)
        return self.problem.equations(size, self.scale.amplitude)

    def _rates(self, size: float, state: Unknowns, change: Unknowns) -> dict[str, float]:
        """The derivative of `values` along a change of the state."""
        depth, step = state.depth, _DIFFERENCE * min(1.0, abs(state.depth) + 1e-9)
        slope = (self._reach(size, depth + step) - self._reach(size, depth - step)) / (2 * step)
        overlap = self._reach(size, depth) * change.gain + state.gain * slope * change.depth
        scale = math.exp(depth) / self.largest
        return {
            "overlap": overlap,
            "response_hat": scale * change.depth,
            "norm_hat": 2 * (scale * math.exp(state.log_noise)) ** 2 * (change.log_noise + change.depth),
            "intercept": change.level - self._at_pivot(overlap),
        }

    def _reach(self, size: float, depth: float) -> float:
        """The overlap over the gain."""
        assert isinstance(self.prior, ModePrior)
        return float(self.prior.power @ self.prior.modes(size, Unknowns(depth, 1.0, 0.0, 0.0)).share)

    def _at_pivot(self, overlap: float) -> float:
        return overlap * self.prior.pivot / (self.prior.rho or 1.0)

    def _nodes(self, equations: SpectrumEquations, state: Unknowns) -> Nodes | None:
        """Nodes are kept, so that the residuals are smooth nearby.

        The last ones used serve twice as far, or Newton's method could go back and forth between two sets.
        """
        for age, (then, _) in enumerate(self._placed):
            if abs(then.depth - state.depth) < 1 and equations.drift(state, then) < _KEPT * (1 if age else 2):
                self._placed.insert(0, self._placed.pop(age))
                break
        else:
            self._placed = [(state, equations.nodes(state, self.problem.tolerance)), *self._placed[:_MOST_KEPT]]
        return self._placed[0][1]


class WeightEquations(NamedEquations):
    """With a prior, the overlap is no simple function of the gain. So the unknowns are the three conjugates."""

    def _aligned(self) -> list[str]:
        return ["overlap_hat"] * self.problem.equations(1.0, 1.0).gain_is_free

    def bounds(self, name: str) -> tuple[float, float]:
        return 0.0 if name in ("response_hat", "norm_hat") else -math.inf, math.inf

    def state(self, size: float, values: Values) -> Unknowns:
        if not min(precision := values["response_hat"], values["norm_hat"]) > 0:
            raise FloatingPointError("these conjugates give no student")
        gain, noise = values.get("overlap_hat", 0.0) / precision, math.sqrt(values["norm_hat"]) / precision
        state = Unknowns(math.log(precision), gain, math.log(noise), values.get("intercept", 0.0))
        return state._replace(level=state.level + self._offset(size, state))

    def values(self, size: float, state: Unknowns) -> dict[str, float]:
        precision = math.exp(state.depth)
        found = {
            "overlap_hat": state.gain * precision,
            "response_hat": precision,
            "norm_hat": (math.exp(state.log_noise) * precision) ** 2,
            "intercept": state.level - self._offset(size, state),
        }
        return {name: found[name] for name in self.unknowns}

    def _rates(self, size: float, state: Unknowns, change: Unknowns) -> dict[str, float]:
        precision, step = math.exp(state.depth), _DIFFERENCE / max(1.0, *map(abs, change))
        moved = self._offset(size, named(np.add(state, np.multiply(step, change)))) - self._offset(size, state)
        return {
            "overlap_hat": precision * (change.gain + state.gain * change.depth),
            "response_hat": precision * change.depth,
            "norm_hat": 2 * (precision * math.exp(state.log_noise)) ** 2 * (change.log_noise + change.depth),
            "intercept": change.level - moved / step,
        }

    def _offset(self, size: float, state: Unknowns) -> float:
        """The level less the intercept."""
        return self.prior.pivot and self.prior.pivot * self.prior.student(size, state).slope


def named_equations(problem: SpectrumProblem, scale: Scale) -> NamedEquations:
    return (NamedEquations if problem.model.likelihood.prior is None else WeightEquations)(problem, scale)
