"""A compass search for the positive numbers that have the least score."""

import math
import warnings
from collections.abc import Callable, Mapping
from itertools import combinations, product

from quenched.errors import QuenchedError
from quenched.support.parallel import Progress

MAX_FITS = 80
_STRIDES = (4, 2, 1)


def search(
    score: Callable[[dict[str, float]], float],
    centres: Mapping[str, float],
    progress: Progress,
    *,
    rugged: bool = False,
    octaves: float = 0.0,
) -> tuple[dict[str, float], list[str]]:
    """The values with the least score, to three digits, and the names of those that ended at the edge of their range.

    Each name moves on a geometric lattice round its centre: by factors of 2^(1/4) for a length scale, and of 2^(1/2)
    otherwise. A trial that fails counts as infinitely bad; if every one does, the first failure is raised. A `rugged`
    score is first scanned along each name, by factors of 4, from above until it is well past its least. `octaves`
    widens the range on both sides.
    """
    names = list(centres)
    per_octave = [4 if name.endswith("length_scale") else 2 for name in names]
    extra = 4 * round(octaves / 2)
    reach, most = 32 + extra, MAX_FITS + extra * len(names) // 2
    scores: dict[tuple[int, ...], float] = {}
    failures: list[QuenchedError] = []

    def values_at(point: tuple[int, ...]) -> dict[str, float]:
        moves = zip(names, point, per_octave, strict=True)
        return {name: rounded(centres[name] * 2 ** (step / steps)) for name, step, steps in moves}

    def score_at(point: tuple[int, ...]) -> float:
        if point not in scores:
            if len(scores) >= most or max(map(abs, point)) > reach:
                return math.inf
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # they concern values that may never be chosen
                    value = score(values_at(point))
            except QuenchedError as error:
                failures.append(error)
                value = math.inf
            scores[point] = value if math.isfinite(value) else math.inf
            progress(len(scores), max(len(scores) + 1, 15 * len(names)))
        return scores[point]

    best = (0,) * len(names)
    for axis in range(len(names) * rugged):
        tried: list[tuple[int, ...]] = []
        for step in range(20 + extra, -13 - extra, -4):
            tried.append(_moved(best, axis, step))
            if score_at(tried[-1]) > 1.15 * abs(min(map(score_at, tried))):
                break
        best = min(tried, key=lambda point: (score_at(point), abs(point[axis])))
    if math.isinf(score_at(best)):
        starts = [_moved(best, axis, step) for step in (-4, 4, -12) for axis in range(len(names))]
        best = min(starts, key=score_at)
        if math.isinf(score_at(best)):
            raise failures[0] if failures else QuenchedError("no values that were tried gave a finite error.")
    for stride in _STRIDES:
        best = _descend(score_at, best, stride)
    return values_at(best), [name for name, step in zip(names, best, strict=True) if abs(step) == reach]


def _descend(score: Callable[[tuple[int, ...]], float], point: tuple[int, ...], stride: int) -> tuple[int, ...]:
    """Hooke and Jeeves: step along each axis, then repeat the whole move, which follows a slanting valley."""

    def better(trial: tuple[int, ...], than: tuple[int, ...]) -> bool:
        return score(trial) < score(than) - 2e-4 * abs(score(than))

    while True:
        start = point
        for axis in range(len(point)):
            trials = [_moved(point, axis, step) for step in (-stride, stride)]
            point = next((trial for trial in trials if better(trial, point)), point)
        if point == start and stride > 1:  # on the floor of a narrow valley, only a diagonal step goes down
            pairs = product(combinations(range(len(point)), 2), (-stride, stride), (-stride, stride))
            trials = [_moved(_moved(start, a, first), b, second) for (a, b), first, second in pairs]
            point = next((trial for trial in trials if better(trial, start)), start)
        if point == start:
            return point
        move = [new - old for new, old in zip(point, start, strict=True)]
        while better(further := tuple(a + b for a, b in zip(point, move, strict=True)), point):
            point = further


def _moved(point: tuple[int, ...], axis: int, step: int) -> tuple[int, ...]:
    return (*point[:axis], point[axis] + step, *point[axis + 1 :])


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
