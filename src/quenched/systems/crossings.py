"""Where two parts of a branch have one value at one parameter: a first-order transition."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
from scipy.optimize import brentq

from quenched.systems.point import Point
from quenched.systems.segment import Segment


def find_crossings(segments: Sequence[Segment]) -> list[tuple[Point, Point]]:
    """The two solutions at each crossing."""
    parts = [replace(segment, nodes=nodes) for segment in segments for nodes in segment.monotonic_parts()]
    return [pair for one, other in combinations(parts, 2) for pair in _crossings(one, other)]


def _crossings(*parts: Segment) -> Iterator[tuple[Point, Point]]:
    """Interpolation says where to look. It errs where the parts nearly touch, so each sign is then solved for."""
    tables = [np.transpose(sorted((part.parameter(node), node.point.value) for node in part.nodes)) for part in parts]
    tables = [table[:, np.isfinite(table[1])] for table in tables]
    grid = np.unique(np.concatenate([table[0] for table in tables]))
    for places, _ in tables:
        grid = grid[(grid >= places.min(initial=np.inf)) & (grid <= places.max(initial=-np.inf))]
    if len(grid) < 2:
        return
    grid = np.union1d(grid, np.linspace(grid[0], grid[-1], 5))

    def difference(value: float) -> float:
        one, other = (part.at(value)[0].value for part in parts)
        return one - other

    changes = np.flatnonzero(np.diff(np.interp(grid, *tables[0]) > np.interp(grid, *tables[1])))
    chosen = {0, 1, len(grid) // 2, len(grid) - 2, len(grid) - 1, *changes, *(changes + 1)}
    rounding = 1e-11 * max(np.median(np.abs(table[1])) + np.ptp(table[1]) for table in tables)
    solved = [(value, difference(value)) for value in grid[sorted(chosen)].tolist()]
    for (low, before), (high, after) in pairwise(pair for pair in solved if abs(pair[1]) > rounding):
        if before * after < 0:
            value = brentq(difference, low, high, xtol=1e-12 * (high - low))
            yield parts[0].at(value)[0], parts[1].at(value)[0]
