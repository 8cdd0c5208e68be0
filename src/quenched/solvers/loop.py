"""The one fixed-point loop, with Anderson mixing. It needs only NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from quenched.support.arrays import Array, Numbers

_SMALLEST_DAMPING = 1 / 64

Output = TypeVar("Output")


@dataclass(frozen=True)
class Iteration(Generic[Output]):
    """How a loop ended. `image, output = update(state)`, and `residual` is their undamped distance."""

    state: Array
    image: Array
    output: Output | None
    residual: float
    iterations: int
    converged: bool
    ran_away: bool = False

    @property
    def last(self) -> Output:
        """The output, of a loop that is known to have completed a pass."""
        assert self.output is not None
        return self.output


def largest_change(state: Array, image: Array, output: object) -> float:
    """The default residual: the largest change of any component."""
    return float(np.max(np.abs(image - state), initial=0.0))


def iterate(
    update: Callable[[Array], tuple[Array, Output]],
    start: Array,
    *,
    tolerance: float,
    max_iterations: int = 500,
    residual: Callable[[Array, Array, Output], float] = largest_change,
    limit: Callable[[Array, Array], Array] | None = None,
    weights: Callable[[Array, Output], Array] | None = None,
    memory: int = 6,
    damping: float = 1.0,
    patience: int = 15,
) -> Iteration[Output]:
    """Find a state that `update` maps to itself.

    `update(state)` returns the next state and anything else worth keeping. It marks a state where it is not defined
    by a non-finite result, or by raising `ArithmeticError` or `LinAlgError`, and the loop then steps back.
    `residual(state, image, output)` is always taken on the undamped step. `limit(proposal, plain)` may pull an
    extrapolated state back towards the plain damped step. `weights(image, output)` puts the components on one scale
    for the mixing. The step is halved after `patience` passes without progress.

    Without convergence the best pass is returned, with `converged` false.
    """
    state = np.array(start, dtype=float)
    best: Iteration[Output] = Iteration(state, state, None, np.inf, 0, False)
    states: list[Array] = []
    steps: list[Array] = []
    previous, since_progress, benchmark, count = np.inf, 0, np.inf, 0
    full_step = damping
    for count in range(1, max_iterations + 1):
        try:
            image, output = update(state)
            size = residual(state, image, output) if np.isfinite(image).all() else np.inf
        except (ArithmeticError, np.linalg.LinAlgError):
            size = np.inf
        if not np.isfinite(size):
            if not states or np.array_equal(state, states[-1]):
                break
            state = states[-1] + 0.25 * (state - states[-1])
            del states[:-1], steps[:-1]
            continue
        if size <= tolerance:
            return Iteration(state, image, output, size, count, True)
        if size < best.residual:
            best = Iteration(state, image, output, size, count, False)

        since_progress += 1
        if size < 0.9 * benchmark:
            benchmark, since_progress = size, 0
        stalled = since_progress >= patience
        if stalled:
            # When even the smallest step stalls, the trouble is slowness and not overshoot: start again from full.
            damping = damping / 2 if damping > _SMALLEST_DAMPING else full_step
            benchmark, since_progress = size, 0
        if stalled or size > 2 * previous:
            states.clear()
            steps.clear()
        previous = size

        states.append(state)
        steps.append(image - state)
        del states[: -memory - 1], steps[: -memory - 1]
        state = plain = state + damping * steps[-1]
        if len(states) > 1:
            scale = 1.0 if weights is None else weights(image, output)
            proposal = plain - anderson_shift(states, steps, damping, scale)
            # Mixing is drawn to unstable fixed points too, and shows it by heading against the plain step.
            if np.vdot(scale * (proposal - states[-1]), scale * steps[-1]) > 0:
                state = proposal if limit is None else limit(proposal, plain)
    return Iteration(best.state, best.image, best.output, best.residual, count, False)


def anderson_shift(states: list[Array], steps: list[Array], damping: float, weights: Numbers) -> Array:
    """The combination of past moves that best cancels the latest step, in the least-squares sense."""
    moves = np.diff(states, axis=0).reshape(len(states) - 1, -1)
    changes = np.diff(steps, axis=0)
    design = (changes * weights).reshape(moves.shape)
    lengths = np.linalg.norm(design, axis=1)
    target = (steps[-1] * weights).ravel()
    # A change that is only rounding says nothing, and dividing by it would throw the state out of range.
    lengths[lengths <= 1e-9 * np.linalg.norm(target)] = np.inf
    mix = np.linalg.lstsq((design / lengths[:, None]).T, target, rcond=1e-8)[0] / lengths
    return (mix @ (moves + damping * changes.reshape(moves.shape))).reshape(states[-1].shape)
