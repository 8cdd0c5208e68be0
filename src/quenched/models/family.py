"""A model's solutions of one number of steps, in the form that continuation takes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from quenched.codegen import vectorise
from quenched.errors import InputError
from quenched.expressions import as_expression
from quenched.models.search.ascent import Ascent
from quenched.models.search.equations import FLOOR, SpinEquations, Staircase
from quenched.models.search.physical import rounded
from quenched.support.arrays import Array, Numbers
from quenched.systems.point import Point, solve_point
from quenched.systems.seam import Columns, Family, Measure, Values

# The slope of F in a breakpoint goes as the cube of its gap. For a step narrower than this, it is too noisy to follow.
NARROWEST = 1e-2
MERGING = "the narrowest step"


class Stepped(Family):
    """The unknowns are m, q_d, the overlaps, chi, the breakpoints and the sphere's multiplier, as far as they apply."""

    def __init__(self, equations: SpinEquations, steps: int) -> None:
        self.equations, self.steps = equations, steps
        self._overlaps = [f"q_{level}" for level in range(steps + 1 - equations.frozen)]
        self._breakpoints = [f"{'y' if equations.frozen else 'x'}_{level}" for level in range(1, steps + 1)]

    @property
    def unknowns(self) -> list[str]:
        own = self.equations
        outer = ["q_d"] * (own.diagonal is None) + ["m"] * own.magnetised
        return [*outer, *self._overlaps, *["chi"] * own.frozen, *self._breakpoints, *["multiplier"] * own.multiplier]

    def bounds(self, name: str, earlier: Columns, parameters: Values) -> tuple[Numbers, Numbers]:
        own = self.equations
        if name in self._overlaps:
            before = self._overlaps[: self._overlaps.index(name)]
            return earlier[before[-1]] if before else own.base(earlier.get("m", 0.0)), own.diagonal or earlier["q_d"]
        if name in self._breakpoints:
            before = self._breakpoints[: self._breakpoints.index(name)]
            return earlier[before[-1]] if before else 0.0, np.inf if own.frozen else 1.0
        reach = 1.0 if own.diagonal else np.inf
        return {
            "m": (min(own.spins, default=-reach), max(own.spins, default=reach)),
            "q_d": (min((value**2 for value in own.spins), default=0.0), own.unit if own.spins else np.inf),
            "chi": (0.0, np.inf),
        }.get(name, (-np.inf, np.inf))

    def trial(self, unknowns: Mapping[str, Numbers]) -> Staircase:
        own, zero = self.equations, 0 * next(iter(unknowns.values()))
        m, diagonal = unknowns.get("m", zero), unknowns.get("q_d", zero + (own.diagonal or 0))
        rises = np.diff([own.base(m), *(unknowns[name] for name in self._overlaps), diagonal], axis=0)
        gaps, chi = (rises, unknowns["chi"]) if own.frozen else (rises[:-1], rises[-1])
        breakpoints = np.reshape([unknowns[name] for name in self._breakpoints], (self.steps, *np.shape(zero)))
        return Staircase(gaps, chi, breakpoints, m, diagonal, unknowns.get("multiplier", 0.0))

    def point(self, trial: Staircase, parameters: Values) -> Point:
        """The solution beside a trial."""
        trial = rounded(self.equations, trial)
        named = {"m": trial.m, "q_d": trial.diagonal, "chi": trial.chi, "multiplier": trial.shift}
        named |= dict(zip(self._overlaps, self.equations.overlaps(trial), strict=False))
        named |= dict(zip(self._breakpoints, trial.breakpoints, strict=True))
        start: dict[str, Array] = {}
        for name in self.unknowns:
            start[name] = np.clip(named[name], *self.bounds(name, start, parameters))
        return solve_point(self, parameters, {name: float(value) for name, value in start.items()})

    def residuals(self, unknowns: Columns, parameters: Values) -> Array:
        own, trial = self.equations, self.trial(unknowns)
        wanted = own.balance(trial, parameters)
        # Divided by a gap, an equation loses the solution in which that gap is closed.
        gaps = [wanted.gaps[0] - trial.gaps[0], *(wanted.gaps[1:] / trial.gaps[1:] - 1)]
        if own.frozen and own.conjugated:
            gaps[-1] = wanted.chi - trial.chi
        square = [wanted.diagonal - trial.diagonal]
        outer = square * (own.diagonal is None) + [wanted.pull] * own.magnetised
        rows = np.array([*outer, *gaps, *(wanted.slopes / trial.gaps[1:] ** 3), *square * own.multiplier])
        # The least q_0 is a bound that a solution can reach, even if at these parameters an integral diverges there.
        return np.where(np.isnan(rows) & (trial.gaps[0] == 0) & (trial.gaps[1:] > 0).all(axis=0), 1.0, rows)

    def value(self, unknowns: Values, parameters: Values) -> float:
        return float(self.equations.balance(self.trial(unknowns), parameters).free_energy)

    def quantities(self, unknowns: Values, parameters: Values) -> Values:
        own, trial = self.equations, self.trial(unknowns)
        report = own.described(trial, parameters)
        found = {
            f"q_{level}": report.overlaps[-1] for level in range(len(self._overlaps), own.breaking + 1 - own.frozen)
        }
        found |= {"free_energy": self.value(unknowns, parameters), "energy": report.energy}
        found |= {} if own.frozen else {"entropy": report.entropy}
        found |= {"magnetisation": report.magnetisation} | ({} if own.diagonal else {"self_overlap": trial.diagonal})
        return found | {"replicon": report.replicons.min()} | ({"steps": self.steps} if own.breaking else {})

    def measure(self, text: str) -> Measure:
        formula = as_expression(text, "the quantity")
        symbols = sorted(formula.free_symbols, key=str)
        function = vectorise(formula, symbols)

        def read(unknowns: Values, parameters: Values) -> float:
            known = {**parameters, **unknowns, "self_overlap": float(self.trial(unknowns).diagonal)}
            if not all(x.name in known for x in symbols):
                known |= self.quantities(unknowns, parameters)
            if strangers := [x.name for x in symbols if x.name not in known]:
                raise InputError(f"The quantity holds {strangers[0]!r}, but the names are: {', '.join(known)}.")
            return float(function(*(known[x.name] for x in symbols)))

        return read

    def stability(self, unknowns: Values, parameters: Values) -> float:
        """The replicon, or the rate at which m and q_d return after a push, if that is less."""
        own, trial = self.equations, self.trial(unknowns)
        replicon = float(own.described(trial, parameters).replicons.min())
        if replicon < 0 or not (own.magnetised or own.diagonal is None):
            return max(replicon, -1e6)
        return min(replicon, Ascent(own, parameters, self.opened(trial), held=False).attraction())

    def opened(self, trial: Staircase) -> Staircase:
        """The same, with no gap of exactly 0."""
        least = FLOOR * self.equations.unit
        diagonal = max(float(trial.diagonal), least)
        return replace(trial, gaps=np.maximum(trial.gaps, least), chi=max(float(trial.chi), least), diagonal=diagonal)

    def margins(self, unknowns: Values, parameters: Values) -> Values:
        return {MERGING: float(self.trial(unknowns).widths().min() - NARROWEST)} if self.steps else {}
