"""Where the iteration starts: from a given state, from cold, or by climbing from a small size."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from quenched.errors import ConvergenceError
from quenched.solvers.loop import Iteration
from quenched.solvers.spectrum.equations import SpectrumEquations
from quenched.solvers.spectrum.newton import Linearisation, find_fixed_point
from quenched.solvers.spectrum.prior import Unknowns, named

_ATTEMPT = 50
_RUNG = 15
_RUNG_TOLERANCE = 0.05
_EVOLVED = 40


class SpectrumSearch:
    """Tries each route to the fixed point in turn, within one budget of passes."""

    def __init__(self, equations: SpectrumEquations, tolerance: float, max_iterations: int) -> None:
        self.equations, self.tolerance, self.budget = equations, tolerance, max_iterations
        self.spent = 0

    def run(self, start: Unknowns | None) -> Iteration[Linearisation]:
        equations = self.equations
        routes: list[Callable[[], Iteration[Linearisation]]] = [lambda: self.attempt(equations.start()), self._climb]
        # Far past the rank, a cold start overshoots: the response collapses long before the student is aligned.
        if equations.size > 8 * equations.prior.rank and not (equations.one_site or equations.model.quadratic):
            routes.reverse()
        if not equations.prior.gaussian:
            routes.insert(1, lambda: self.attempt(self._evolved()))
        if start is not None:
            routes.insert(0, lambda: self.attempt(start, passes=2 * _RUNG))
        results = []
        for route in routes:
            results.append(route())
            if results[-1].converged:
                break
        best = min(results, key=lambda result: (not result.converged, result.residual))
        return replace(best, iterations=self.spent)

    def attempt(self, start: Unknowns, size: float | None = None, passes: int = _ATTEMPT) -> Iteration[Linearisation]:
        """Iterate at the size asked for, or roughly at a smaller `size`."""
        equations = self.equations if size is None else self.equations.at(size)
        nudge = 0.01 * equations.units(start).gain
        if equations.gain_is_free and abs(start.gain) < 0.1 * nudge:
            # Where symmetry makes zero overlap a fixed point, a start exactly on it would never leave.
            start = start._replace(gain=start.gain + nudge)
        tolerance = self.tolerance if size is None else _RUNG_TOLERANCE
        result = find_fixed_point(equations, start, tolerance, min(passes, self.budget - self.spent))
        self.spent += result.iterations
        return result

    def _evolved(self) -> Unknowns:
        """The start after damped passes in the conjugates themselves.

        A strong prior holds a weight at 0 until its drive passes a threshold. Newton's steps, which pace each
        unknown by itself, can let every drive fall below that.
        """
        equations, state = self.equations, self.equations.start()
        with np.errstate(all="ignore"), suppress(ArithmeticError, ConvergenceError):
            for done in range(min(_EVOLVED, self.budget - self.spent - 1)):
                self.spent, share = self.spent + 1, 0.5 / (1 + done / 10)
                change = named(equations.changes([state], equations.nodes(state, _RUNG_TOLERANCE))[0])
                step = share * float(np.clip(change.depth, -2, 2))
                old, new = math.exp(-step) / 2, math.exp(change.depth - step) / 2
                gain = old * state.gain + new * (state.gain + change.gain)
                log_noise = state.log_noise + math.log(old + new * math.exp(change.log_noise))
                level = state.level + share * equations.units(state).level * math.tanh(change.level)
                if not math.isfinite(step + gain + log_noise + level):
                    break
                state = equations.complete(Unknowns(state.depth + step, gain, log_noise, level))
        return state

    def _climb(self) -> Iteration[Linearisation]:
        """Follow the solution up from a size at which the prior still dominates, in strides that adapt."""
        target, prior = self.equations.size, self.equations.prior
        size, stride = min(target / 4, prior.breadth), math.log(4)
        rungs: list[tuple[float, Unknowns]] = []
        failed: Iteration[Linearisation] = Iteration(np.zeros(4), np.zeros(4), None, math.inf, 0, False)
        while self.spent < self.budget and stride > 1e-4 and size > 1e-9 * target:
            start = _extrapolate(rungs, size) if rungs else self.equations.at(size).start()
            if size == target:
                result = self.attempt(start, passes=2 * _RUNG)
                if result.converged:
                    return result
                failed = result
            else:
                result = self.attempt(start, size, _RUNG if rungs else _ATTEMPT)
            if result.converged:
                stride *= 2 if len(rungs) > 1 and result.iterations < 4 else 1
                rungs.append((size, named(result.image)))
            elif rungs:
                stride = math.log(size / rungs[-1][0]) / 2
            size = min(target, rungs[-1][0] * math.exp(stride)) if rungs else size / 16
        return failed


def _extrapolate(rungs: list[tuple[float, Unknowns]], size: float) -> Unknowns:
    """Continue the last two solutions as powers of the size."""
    if len(rungs) < 2:
        return rungs[-1][1]
    (first, old), (second, new) = rungs[-2:]
    ahead = math.log(size / second) / math.log(second / first)

    def line(before: float, now: float) -> float:
        return now + ahead * (now - before)

    def power(before: float, now: float) -> float:
        if not before * now > 0:
            return line(before, now)
        return float(now * np.clip(now / before, first / second, (second / first) ** 1.2) ** ahead)

    # The depth and the noise are logarithms already.
    depth, log_noise = line(old.depth, new.depth), line(old.log_noise, new.log_noise)
    return Unknowns(depth, power(old.gain, new.gain), log_noise, power(old.level, new.level))
