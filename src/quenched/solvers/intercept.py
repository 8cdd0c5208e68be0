"""Where an intercept starts. No prior holds it, so from a poor start its iteration can run away."""

from collections.abc import Callable

import numpy as np

from quenched.errors import ConvergenceError, InfeasibleError
from quenched.numerics.roots import bisect

_DOUBLINGS = 50


def balancing_level(mean_force: Callable[[float], float], start: float, unit: float, described: str) -> float:
    """The constant prediction at which the examples' forces balance, or `start` if that is within `unit` of it."""
    try:
        side = float(np.sign(mean_force(start)))
    except ConvergenceError:  # the solve says why
        return start

    def pull(distance: float) -> float:
        try:
            return side * mean_force(start + side * unit * distance)
        except ConvergenceError:  # h has overflowed
            return -np.inf

    if side == 0 or pull(1) <= 0:
        return start
    for doublings in range(1, _DOUBLINGS):
        if pull(2.0**doublings) < 0:
            ends = np.array(2.0 ** (doublings - 1)), np.array(2.0**doublings)
            low, _ = bisect(lambda distance: np.array(pull(float(distance)) > 0), *ends, doublings + 1)
            return start + side * unit * float(low)
    raise InfeasibleError(
        f"No intercept is best for {described} on these labels: the energy goes on falling as the intercept "
        f"{'rises' if side > 0 else 'falls'}, as it does for one class alone. Check h and the labels, or leave out the "
        "intercept."
    )
