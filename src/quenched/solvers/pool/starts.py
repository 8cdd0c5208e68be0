"""Where to start a solve, given the solutions at other sizes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quenched.solvers.fields import Fields
from quenched.solvers.problem import FixedPoint
from quenched.support.arrays import Array


class PoolState(NamedTuple):
    """A solution on a table, and the rank that it needed: None for the dense field."""

    fields: Fields
    rank: int | None


def warm_start(size: float, history: Sequence[FixedPoint], sites: int) -> Fields | None:
    """Extrapolate R, ln V and ln G in ln m: along a parabola if the last sizes are about evenly spaced, else a line."""
    usable = [(p.size, p.state.fields) for p in history[-3:] if isinstance(p.state, PoolState)]
    usable = [(solved, fields) for solved, fields in usable if len(fields.R) == sites]
    if not usable:
        return None
    steps, newest = np.diff(np.log([*(solved for solved, _ in usable), size])), usable[-1][1]
    if len(usable) == 1 or steps[-2] == 0:
        return newest
    if len(usable) == 3 and steps.max() < 1.3 * steps.min() and steps.max() < 0.8:
        bend = steps[2] * (steps[2] + steps[1]) / (steps[1] + steps[0])
        weights = [-bend / steps[0], (steps[2] + bend) / steps[1]]
    else:
        usable, weights = usable[-2:], [float(np.clip(steps[-1] / steps[-2], -1.0, 1.5))]
    R, V, G = np.array([fields for _, fields in usable]).transpose(1, 0, 2)

    def geometric(values: Array) -> Array:
        ratios = np.divide(values[1:], values[:-1], out=np.ones_like(values[1:]), where=values[:-1] > 0)
        return values[-1] * np.exp(np.dot(weights, np.log(np.clip(ratios, 0.25, 2.0))))

    return Fields(newest.R + np.dot(weights, np.diff(R, axis=0)), geometric(V), geometric(G))
