"""The fixed point of those passes. `solvers/loop.py` and `solvers/fields.py` have the same steps for any data."""

from typing import TYPE_CHECKING

import numpy as np

from quenched.errors import ConvergenceError
from quenched.solvers.fields import has_run_away
from quenched.solvers.loop import anderson_shift
from quenched.solvers.standalone.table import TableEquations, TablePass
from quenched.support.arrays import Array

if TYPE_CHECKING:
    from quenched.solvers.standalone.generated import LINEAR, PLAIN


def find_solution(table: TableEquations, tolerance: float, most: int) -> tuple[TablePass, int]:
    """The pass at which the fields stand still, and the count of passes. Some V at the start smooths any kinks of h."""
    state, passes, cause = np.array([0 * table.prior, np.sqrt(0.1 * table.prior), np.log(table.prior)]), 0, ""
    for goal in (tolerance, tolerance / 300):  # where fields run away, a finer residual may see a solution farther out
        state, last, passes = mix_passes(table, state, goal, passes, most)
        if not PLAIN and last is not None and last.residual <= goal and table.blunts and table.sharpness < 0.05:
            table.blunts = False
            state, last, passes = mix_passes(table, state, goal, passes, most)
        if not PLAIN and last is not None and last.residual > goal and (table.sharpness < 0 or last.negative):
            cause = cause or (
                "The equations make V negative, or take more from the variance G than there is. "
                + ("Use sampling='population', or a smaller size." if table.holdout else "Check their signs.")
            )
        if last is None or last.residual > goal:
            cause = cause or f"The residual is {last.residual if last else np.inf:.2g} after {passes} passes."
            break
        if LINEAR:
            # The residual is relative, so a V that grows without end passes it too, and so does a far larger one.
            grown = last.fields[1].sum() > 100 * table.prior.sum()
            farther = mix_passes(table, state * [[1], [2], [1]], goal, 0, 1)[1] if grown else None
            ran_away = farther is not None and farther.residual <= 2 * goal
        else:
            ran_away = has_run_away(table.take_pass, lambda _, __, probe: probe.residual, goal, state, 0.0, table.prior)
        if not ran_away:
            return last, passes
        cause = "The fields grow without bound. Try a larger size, more noise, or a loss that grows faster."
    raise ConvergenceError(f"No solution at size {table.m:g}. {cause}")


def mix_passes(
    table: TableEquations, state: Array, tolerance: float, passes: int, most: int
) -> tuple[Array, TablePass | None, int]:
    """Iterate with Anderson mixing. The step is halved after 15 passes without progress."""
    states, steps = list[Array](), list[Array]()
    last, damping, previous, record, waited = None, 1.0, np.inf, np.inf, 0
    while passes < most:
        passes += 1
        try:
            image, last = table.take_pass(state)
        except (ArithmeticError, np.linalg.LinAlgError):  # the equations are not defined here, so step back
            if not states or np.array_equal(state, states[-1]):
                break
            state, states, steps = states[-1] + (state - states[-1]) / 4, states[-1:], steps[-1:]
            continue
        if (size := last.residual) <= tolerance:
            return image, last, passes
        record, waited = (size, 0) if size < 0.9 * record else (record, waited + 1)
        if waited == 15:
            damping, record, waited, previous = damping / 2 if damping > 1 / 64 else 1.0, size, 0, 0.0
        if size > 2 * previous:
            states, steps = [], []
        states, steps, previous = [*states[-6:], state], [*steps[-6:], image - state], size
        state, weights = state + damping * steps[-1], np.array([[1], [1], [last.unit]])
        mixed = state - anderson_shift(states, steps, damping, weights) if len(states) > 1 else state
        # Mixing is drawn to unstable fixed points too, and shows it by heading against the plain step.
        if np.vdot(weights**2 * (mixed - states[-1]), steps[-1]) > 0:
            deviation, log_G = np.clip(mixed[1:], [state[1] / 2, state[2] - 1], [2 * state[1], state[2] + 1])
            state = np.array([mixed[0], deviation, log_G])
    return state, last, passes
