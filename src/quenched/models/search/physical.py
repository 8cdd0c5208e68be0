"""The physical solution: the greatest free energy over overlaps and breakpoints, and the least over m and q_d."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from quenched.errors import ConvergenceError
from quenched.models.search.ascent import Ascent, Collapse, Found
from quenched.models.search.equations import CLOSED, Report, SpinEquations, Staircase
from quenched.models.search.starts import (
    inner_starts,
    near_starts,
    peak_starts,
    symmetric_starts,
    top_starts,
    with_overlap,
)
from quenched.support.arrays import Array

# A replicon or an entropy below 0 by more than this is not rounding.
NEGLIGIBLE = 1e-7
_UNRESOLVED = 1e-4  # a replicon so near 0 that the step which it asks for may be too small to find
_TIE = 1e-11
_MOST_RELEASES = 4
_PUSH = 0.03


class StateSearch:
    """At one value of the parameters. It adds a step at a time, with m and q_d held, and then lets those go."""

    def __init__(self, equations: SpinEquations, parameters: Mapping[str, float]) -> None:
        self.equations, self.parameters = equations, parameters
        self.failures: list[ConvergenceError] = []
        self.strays: list[ConvergenceError] = []  # of the starts that led to no well, and so may hide the lowest
        self._outer = equations.magnetised or equations.diagonal is None

    def best(self, starts: Iterable[Staircase] | None = None) -> Found:
        """The lowest of the states that these symmetric trials lead to, or else all the usual ones."""
        wells: list[Found] = []
        for start in symmetric_starts(self.equations) if starts is None else starts:
            # The overlap relaxes first, or its own errors could push m and q_d into another well.
            relaxed = self.first(self._widened(start), held=True) if self._outer else None
            earlier = len(self.failures)
            found = self.first([*([self._let_go(relaxed.trial)] if relaxed else []), *self._widened(start)], held=False)
            if found is None:
                self.strays += self.failures[earlier:]
            else:
                wells.append(found)
        if not wells:
            raise ConvergenceError(self._cause("the equations are undefined at each start"))
        best = None
        # More steps only raise a free energy, so a well that is too high already need not be searched.
        wells.sort(key=lambda found: -found.trial.m)
        wells = [well for k, well in enumerate(wells) if not any(self._same(well, other) for other in wells[:k])]
        for well in sorted(wells, key=lambda found: found.free_energy):
            if best is None or well.free_energy < best.free_energy - 1e-9:
                found = self._broken(well)
                best = found if best is None or found.free_energy < best.free_energy - 1e-9 else best
        assert best is not None
        return best

    def beside(self, start: Staircase) -> Found:
        """The solution that these very overlaps lead to, with any further steps that it needs."""
        if (found := self.first([start], held=False)) is None:
            raise ConvergenceError(self._cause("the steps of init merge, or the equations are undefined there"))
        return self._broken(found, start.steps + 1)

    def first(self, starts: Iterable[Staircase], *, held: bool, known: Iterable[Found] = ()) -> Found | None:
        """The solution from the first of these that has one."""
        for start in starts:
            if (ascent := self._defined(start, held)) is None:
                continue
            try:
                ascent.check(found := ascent.climb(list(known)))
            except Collapse:
                continue
            except ConvergenceError as error:
                self.failures.append(error)
                continue
            return found
        return None

    def _widened(self, start: Staircase) -> Iterator[Staircase]:
        yield start
        yield from (with_overlap(self.equations, start, share) for share in (0.99, 0.01))

    def _defined(self, start: Staircase, held: bool) -> Ascent | None:
        """From the start, or from it with a weaker response: a Gaussian integral diverges past some strength."""
        for attempt in range(8):
            weaker = replace(start, chi=start.chi / 4**attempt, breakpoints=start.breakpoints / 4**attempt)
            for trial in [weaker, replace(start, shift=start.shift - 4**attempt)][: 1 + self.equations.multiplier]:
                if (ascent := Ascent(self.equations, self.parameters, self.equations.fitted(trial), held)).is_defined():
                    return ascent
        return None

    def _same(self, a: Found, b: Found) -> bool:
        """Whether they are one state, or mirror images."""
        one, two = (np.array([abs(x.trial.m), x.trial.diagonal, x.trial.chi, x.free_energy]) for x in (a, b))
        return bool(np.allclose(one, two, rtol=0, atol=1e-7))

    def _broken(self, well: Found, fewest: int = 0) -> Found:
        """The greatest free energy in this well of m and q_d, among it and the solutions of at least `fewest` steps."""
        found, steps, falls = well, fewest, [0] * (self.equations.breaking + 1)
        while steps <= self.equations.breaking:
            if falls[steps] == _MOST_RELEASES or (higher := self.higher(found, steps)) is None:
                steps += 1
                continue
            before, found = found, self._released(higher)
            if found.trial.steps == steps and (steps or self._same(before, found) or not self._outer):
                steps += 1
            else:  # Steps that were lost as m and q_d moved are sought again, from the lowest.
                falls[steps] += 1
                steps = min(steps, found.trial.steps + 1)
        self._refuse_unphysical(found)
        return found

    def higher(self, found: Found, steps: int) -> Found | None:
        """The best solution of so many steps that is above this one, at its m and q_d. It has one fewer, or none."""
        equations, trial, others = self.equations, found.trial, list[Found]()

        def look(starts: Iterable[Staircase]) -> None:
            if (other := self.first(starts, held=True, known=others if steps else [found])) is not None:
                others.append(other)

        if steps == 0:
            for share in (0.995, 0.005):
                look([with_overlap(equations, trial, share)])
        elif trial.steps == steps - 1:
            replicons = self._replicons(trial, equations.described(trial, self.parameters))
            look(near_starts(equations, trial, replicons + NEGLIGIBLE))
            # A continuous solution of three steps has already moved its overlaps into any gap that would take one.
            # With no start from above, a ground state's first step is also sought from an overlap near 0.
            between = bool(others) and (steps > 1 or not equations.frozen)
            gaps = [] if others and steps > 2 else list(inner_starts(equations, trial, between))
            for start in (*top_starts(equations, trial, bool(others)), *gaps):
                look([start])
            if not others or steps < 3:
                known = [overlap for other in others for overlap in equations.overlaps(other.trial)]
                for start in peak_starts(equations, trial, self.parameters, known):
                    look([start])
        best = max(others, key=lambda other: other.free_energy, default=None)
        margin = -_TIE if steps else 1e-9
        return best if best and best.free_energy > found.free_energy + margin * (1 + abs(found.free_energy)) else None

    def _released(self, found: Found) -> Found:
        """The solution next to a held one, which may have fewer steps."""
        if not self._outer:
            return found
        trial = self._let_go(found.trial)
        if (free := self.first([trial, with_overlap(self.equations, trial, 0.5)], held=False)) is None:
            raise ConvergenceError(f"a broken state exists at a fixed m and q_d, but {self._cause()}")
        return free

    def _let_go(self, trial: Staircase) -> Staircase:
        """By symmetry, m = 0 solves its equation even where it is a maximum. There it gets a push."""
        trial = trial if self.equations.multiplier else replace(trial, shift=0.0)
        if self.equations.magnetised and abs(float(trial.m)) < CLOSED:
            stable = Ascent(self.equations, self.parameters, trial, held=False).attraction() > 0
            return trial if stable else replace(trial, m=_PUSH * np.sqrt(trial.diagonal))
        return trial

    def _refuse_unphysical(self, found: Found) -> None:
        """A state that needs one more step, and may take it, must not pass for one that has collapsed."""
        if found.trial.steps < self.equations.breaking:
            report = self.equations.described(found.trial, self.parameters)
            unstable = self._replicons(found.trial, report).min() < -_UNRESOLVED
            if unstable or (self.equations.spins and report.entropy < -_UNRESOLVED):
                fault = "is unstable" if unstable else "has a negative entropy"
                steps = found.trial.steps
                raise ConvergenceError(
                    f"the solution at breaking={steps} {fault}, but with one step more {self._cause()}"
                )

    def _replicons(self, trial: Staircase, report: Report) -> Array:
        """Spins that flip at a threshold ask for a step as wide as their response squared, which may be too slight."""
        own = self.equations
        flipping = own.frozen and own.spins and not trial.steps
        slight = flipping and trial.chi**2 * report.conjugates[-1] < 10 * CLOSED * own.unit
        return np.zeros(1) if slight else report.replicons

    def _cause(self, otherwise: str = "every start falls back onto it") -> str:
        """The commonest failure."""
        causes = [str(failure) for failure in self.failures]
        return max(causes, key=causes.count, default=otherwise)


def rounded(equations: SpinEquations, trial: Staircase) -> Staircase:
    """With 0 for what only its floor, or rounding, keeps from being 0."""
    least = CLOSED * equations.unit / 100
    m = 0.0 if abs(float(trial.m)) < least / np.sqrt(equations.unit) else float(trial.m)
    gaps = np.append(trial.gaps[0] * (trial.gaps[0] > least), trial.gaps[1:])
    return equations.fitted(replace(trial, gaps=gaps, m=m)) if gaps.any() or not equations.frozen else trial
