"""Solving on finer and finer grids, until the results stand still."""

from dataclasses import dataclass, replace

import numpy as np

from quenched.distributions.density import Density
from quenched.kernels import Kernel
from quenched.solvers.density.choice import first_grid
from quenched.solvers.density.equations import GridEquations, GridSolution, Profile
from quenched.solvers.density.grid import Grid
from quenched.solvers.problem import Settings
from quenched.solvers.site import Site
from quenched.support.arrays import Array

WORRYING_ERROR = 1e-3
_MOST_SETBACKS = 4


@dataclass
class Refinement:
    """The work at one size. `errors` holds the relative change of the results at each doubling of the grid."""

    model: Site
    density: Density
    kernel: Kernel
    settings: Settings
    finite_energy: bool

    def __post_init__(self) -> None:
        self.iterations, self.errors = 0, list[float]()

    def solve(self, size: float, known: Profile | None) -> GridSolution:
        """Start from the known fields; else from the prior; else by way of smaller sizes. Then refine."""
        equations = self._equations(size)
        solved = self._run(equations, known or equations.cold_start())
        if known and not solved.converged:
            solved = self._run(equations, equations.cold_start())
        if not solved.converged:
            solved = self._by_smaller_sizes(size) or solved
        while solved.converged and (step := self._next_grid(solved)):
            coarse, solved = solved, self._run(solved.equations.on(step[0]), solved.profile)
            if solved.converged and step[1]:
                self.errors.append(self._difference(coarse, solved))
        return solved

    def _equations(self, size: float, doublings: int = 0) -> GridEquations:
        grid = first_grid(self.model, self.density, self.kernel, self.settings, size)
        for _ in range(doublings):
            finer = grid.doubled()
            grid = finer if finer and finer.doubled() else grid
        return GridEquations(self.model, self.density, grid, size, self.settings.method == "homogeneous")

    def _target(self, grid: Grid) -> float:
        """The discretisation error to aim for."""
        return self.settings.tolerance or max(grid.accuracy, 1e-7 if self.model.quadratic else 1e-4)

    def _run(self, equations: GridEquations, start: Profile, *, rough: bool = False) -> GridSolution:
        asked, passes = self.settings.tolerance, self.settings.max_iterations or 500
        tolerance = min(asked or 1, max(self._target(equations.grid) / 100, 1e-9))
        if rough:
            tolerance, passes = max(tolerance, 1e-3), min(passes, 80)
        solved = equations.solve(start, tolerance, passes)
        self.iterations += solved.ended.iterations
        if not solved.converged and solved.ended.output is not None:
            # As G nears the level of rounding, the residual cannot fall as far.
            reachable = min(1e-3, 1e-2 * np.max(equations.floor / solved.last.fields.G))
            return replace(
                solved, converged=bool(solved.ended.residual < reachable and (not asked or solved.at_rounding))
            )
        return solved

    def _by_smaller_sizes(self, size: float) -> GridSolution | None:
        """Climb from one example. After a setback take shorter steps, on a finer grid.

        A loss with kinks has its curvature in narrow zones of x, and a grid that misses them has no stable solution.
        """
        reached, fields, setbacks = min(1.0, size / 2), self._equations(1.0).cold_start(), 0
        while setbacks < _MOST_SETBACKS:
            trial = min(size, reached * 3 ** (1 / (1 + setbacks)))
            solved = self._run(self._equations(trial, setbacks), fields, rough=True)
            if solved.converged and trial == size:
                solved = self._run(solved.equations, solved.profile)
                if solved.converged:
                    return solved
            if solved.converged:
                reached, fields = trial, solved.profile
            else:
                setbacks += 1
        return None

    def _next_grid(self, solved: GridSolution) -> tuple[Grid, bool] | None:
        """A finer grid, and whether it is a doubling, which measures the error. None when there is no more to gain."""
        grid, errors = solved.equations.grid, self.errors
        target = self._target(grid)
        stalled = len(errors) > 2 and errors[-3] / 2 < errors[-1] < WORRYING_ERROR
        if errors and (errors[-1] <= target or stalled or solved.at_rounding):
            return None
        # Each doubling that fell short shows that the estimate from roughness was too hopeful.
        if not solved.at_rounding and (finer := grid.adapted(self._profiles(solved), target / 10 ** len(errors))):
            return finer, False
        return (finer, True) if (finer := grid.doubled()) else None

    def _profiles(self, solved: GridSolution) -> list[Array]:
        last, target = solved.last, self._target(solved.equations.grid)
        profiles = [profile + rounding / target for profile, rounding in solved.equations.errors(last.fields)]
        if self.finite_energy:
            profiles.append(np.hypot(last.conjugates.free_energy, 1))
        if not self.model.quadratic:
            profiles.append(solved.equations.size * last.conjugates.delta_Q_hat * last.fields.G + 1e-9)
        return profiles

    def _difference(self, coarse: GridSolution, fine: GridSolution) -> float:
        """The largest relative change of the averaged results, beyond rounding."""
        old, new = coarse.equations, fine.equations
        pairs = zip(old.errors(coarse.last.fields), new.errors(fine.last.fields), strict=True)
        changes = [
            max(abs(new.mean(after) - old.mean(before)) - rounding, 0) / (new.mean(after) + 1e-300)
            for (before, _), (after, rounding) in pairs
        ]
        if self.finite_energy:
            # The free energy is a sum of m terms of either sign, and may pass through 0.
            first, second = old.free_energy(coarse.last), new.free_energy(fine.last)
            scale = abs(second) + new.size * new.mean(np.abs(fine.last.conjugates.free_energy)) + 1
            changes.append(abs(second - first) / scale)
        return max(changes)
