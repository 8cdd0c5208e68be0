"""Newton's method for a few equations, from a rough start and within the ranges of the unknowns."""

from collections.abc import Callable

import numpy as np

from quenched.errors import ConvergenceError
from quenched.numerics.flows import implicit_step, max_norm
from quenched.support.arrays import Array
from quenched.systems.chart import Chart
from quenched.systems.seam import Equations, Values

TOLERANCE = 1e-11
# Steps that have stopped shrinking below this length are the noise of the residuals.
NOISE = 1e-7
_MAX_STEPS = 120
_RADIUS = 2.0


def find_root(equations: Equations, parameters: Values, start: Values) -> dict[str, float]:
    """The unknowns at which the residuals vanish. One that `start` leaves out starts in the middle of its range.

    Damped Newton steps come first, unless the equations are a flow. Where they fail, as they do at a least residual
    that is not 0, the residuals are followed as a flow, in each direction.
    """
    chart = Chart(equations, parameters, start)
    if np.isnan(chart.residuals(chart.start[:, None], parameters)).any():
        raise ConvergenceError(
            f"The equations are undefined at the start, {listed(chart.values(chart.start, parameters))}. "
            "Start elsewhere, and check the parameters and the ranges."
        )
    failures = []
    for direction in (1, 0) if equations.flows else (0, 1, -1):
        try:
            near = _flow(chart, parameters, direction) if direction else chart.start
            return chart.values(_newton(chart, parameters, near), parameters)
        except ConvergenceError as error:
            failures.append(str(error))
    where = f" at {listed(parameters)}" if parameters else ""
    causes = ", and on a second try ".join(dict.fromkeys(failures[:2]))
    raise ConvergenceError(f"No solution was found{where}: {causes}. There may be none, or try another start.")


def idle_unknowns(equations: Equations, parameters: Values, root: Values) -> list[str]:
    """Those that change no residual, although they are free to move near the solution `root`."""
    chart = Chart(equations, parameters, root)
    idle = ~chart.linearise(chart.start, parameters)[1].any(axis=0)
    idle &= np.abs(np.diag(chart.stretch(chart.start, parameters))) > NOISE
    return [chart.names[row] for row in np.flatnonzero(idle)]


def listed(values: Values) -> str:
    """Such as "q = 0.5, m = 1"."""
    return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())


def linear_solver(jacobian: Array) -> Callable[[Array], tuple[Array, float]]:
    """From residuals to Newton's step, and to what the step leaves of them where the Jacobian is singular."""
    rows = np.abs(jacobian).max(axis=1) + 1e-150
    scaled = jacobian / rows[:, None]
    inverse = np.linalg.pinv(scaled, rcond=1e-14)

    def solve(residuals: Array) -> tuple[Array, float]:
        with np.errstate(all="ignore"):
            step = -inverse @ (residuals / rows)
            return step, max_norm(scaled @ step + residuals / rows)

    return solve


def _newton(chart: Chart, parameters: Values, u: Array) -> Array:
    """A step is shortened until the next, with the same Jacobian, would be shorter: the residuals need no units."""
    last = np.inf
    for _ in range(_MAX_STEPS):
        residuals, jacobian = chart.linearise(u, parameters)
        if np.isnan(jacobian).any():
            raise ConvergenceError(_cause(chart, parameters, u, u - chart.start, "the equations are undefined"))
        # Residuals that have underflowed, far out, are no solution.
        lost = ~jacobian.any(axis=0) & (np.abs(u) > np.abs(chart.start) + _RADIUS)
        for row in np.flatnonzero(lost & ~chart.finite[np.arange(len(u)), (u > 0).astype(int)]).tolist():
            raise ConvergenceError(f"{chart.names[row]} runs to {chart.end_of(row, u[row] > 0, u, parameters)}")
        solve = linear_solver(jacobian)
        step, left = solve(residuals)
        error = max(max_norm(step / chart.slack(u)), left)
        if error < TOLERANCE or last / 1.2 < error < NOISE:
            return chart.settled(u + step)
        last, share = error, _RADIUS / max(max_norm(step), _RADIUS)
        for _ in range(12):
            trial = (u + share * step).clip(chart.low, chart.high)
            after = solve(chart.residuals(trial[:, None], parameters)[:, 0])[0]
            if np.linalg.norm(after) < np.linalg.norm(step) * (1 - share / 100):
                break
            share /= 3
        else:
            if error < NOISE:
                return chart.settled(u)
            raise ConvergenceError(_cause(chart, parameters, u, step, "the residuals stop falling"))
        u = trial
    raise ConvergenceError(_cause(chart, parameters, u, step, f"{_MAX_STEPS} steps end"))


def _flow(chart: Chart, parameters: Values, direction: int) -> Array:
    """Follow the residuals, or their negatives, until Newton's method can take over."""
    u, radius = chart.start, 0.5
    residuals, jacobian = chart.linearise(u, parameters)
    for _ in range(_MAX_STEPS):
        if np.isnan(jacobian).any():
            break
        paces = direction * (np.abs(jacobian).max(axis=1) + 0.1 * np.abs(residuals) + 1e-150)
        step, shift = implicit_step(jacobian / paces[:, None], residuals / paces, radius)
        step = (u + step).clip(chart.low, chart.high) - u
        if max_norm(step) < 1e-5:
            break
        after, slopes = chart.linearise(u + step, parameters)
        solve = linear_solver(shift * np.eye(len(u)) - jacobian / paces[:, None])
        miss = max_norm(solve((after - residuals - jacobian @ step) / paces)[0]) / max_norm(step)
        if miss <= 1 and not np.isnan(slopes).any():
            u, residuals, jacobian = u + step, after, slopes
            radius = min(2 * radius, _RADIUS) if miss < 0.5 else max_norm(step)
        else:
            radius = max_norm(step) / 3
    return u


def _cause(chart: Chart, parameters: Values, u: Array, step: Array, otherwise: str) -> str:
    """An unknown that is leaving its range, or else `otherwise` and the place."""
    beyond = np.where(step > 0, u - np.minimum(chart.high - 1e-3, 18), np.maximum(chart.low + 1e-3, -18) - u)
    row = int(np.argmax(np.where(np.abs(step) > NOISE, beyond, -1)))
    if beyond[row] > 0 and abs(step[row]) > NOISE:
        return f"{chart.names[row]} runs to {chart.end_of(row, step[row] > 0, u, parameters)}"
    return f"{otherwise} near {listed(chart.values(u, parameters))}"
