"""Where to start a solve, given the solutions at other sizes."""

from collections.abc import Sequence

import numpy as np

from quenched.solvers.pool.matching import Fields
from quenched.solvers.problem import FixedPoint


def warm_start(size: float, history: Sequence[FixedPoint], sites: int) -> Fields | None:
    """Extrapolate R, ln V and ln G in ln m from the last two solutions, or else take the last as it is."""
    usable = [point for point in history[-2:] if isinstance(point.state, Fields) and len(point.state.R) == sites]
    if not usable:
        return None
    older, newer = usable[0], usable[-1]
    if older.size == newer.size:
        return newer.state
    reach = np.clip(np.log(size / newer.size) / np.log(newer.size / older.size), -1.0, 1.5)

    def geometric(name: str) -> np.ndarray:
        before, after = getattr(older.state, name), getattr(newer.state, name)
        ratio = np.divide(after, before, out=np.ones_like(after), where=before > 0)
        return after * np.clip(ratio, 0.25, 2.0) ** reach

    return Fields(newer.state.R + reach * (newer.state.R - older.state.R), geometric("V"), geometric("G"))
