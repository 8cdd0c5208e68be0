"""Where a branch ends as an unknown runs to a bound or to infinity.

The equations are singular there, so the end is extrapolated from solutions that each halve the gap that is left.
"""

from collections.abc import Sequence

import numpy as np

from quenched.errors import ConvergenceError
from quenched.support.arrays import Array
from quenched.systems.segment import Ending
from quenched.systems.track import LENGTH, Node, Track

_SAMPLES = 14


class Runaway:
    """The unknown that moves fastest at the last node, and the end of its range that it moves towards."""

    def __init__(self, track: Track, nodes: Sequence[Node]) -> None:
        self.track, self.nodes, last = track, nodes, nodes[-1]
        self.row = int(np.argmax(np.abs(last.tangent[:-1])))
        self.sign = 1 if last.tangent[self.row] > 0 else -1
        self.edge = (track.high if self.sign > 0 else track.low)[self.row]
        self.closed = bool(track.chart.closed[self.row, int(self.sign > 0)])
        self.beyond = np.exp(-self.sign * self.edge) if self.closed else 0.0
        self.steady = 0.0  # The gap within which `end` has seen the parameter move one way only.
        self.name = track.chart.names[self.row]
        self.goal = track.chart.end_of(self.row, self.sign > 0, last.y[:-1], last.point.parameters)

    def gap(self, y: Array) -> float:
        """About the distance to the bound, or the reciprocal of an unknown that grows."""
        return float(np.exp(-self.sign * y[self.row]) - self.beyond)

    def end(self, tolerance: float) -> tuple[Ending, Node | None] | None:
        """The ending, and the solution there if it is finite. None unless the parameter settles within the span."""
        track, samples = self.track, self._samples()
        if len(samples) < 5 or (limit := extrapolate(samples[:, -1])) is None:
            return None
        v, error = limit
        changes = np.abs(np.diff(samples[:, -1]))
        if changes[-1] > max(changes.max() / 2, 1e-10):  # It creeps, as 1 / log does, and no limit can be told.
            return None
        if error > tolerance or not -1e-8 < v < LENGTH + 1e-8:
            return None
        misses = samples[:, -1] - v
        clear = np.abs(misses[1:]) > max(5 * np.abs(misses[-2:]).max(), 1e-10)
        turns = np.flatnonzero(clear & (np.diff(samples[:, -1]) * misses[1:] > 0))
        self.steady = self.gap(samples[min(turns.max(initial=-2) + 3, len(samples) - 1)])
        folds = [self.gap(node.y) for node in self.nodes if node.mark == "fold"]
        if turns.size and not any(self.steady <= gap <= self.gap(samples[0]) for gap in folds):
            return None  # A fold comes first.
        v = 0.0 if v < 1e-8 else LENGTH if v > LENGTH - 1e-8 else v
        at, node = track.value(v), self._on_bound(samples, v)
        verb = "runs to" if node is None else "reaches"
        message = f"{self.name} {verb} {self.goal} at {track.parameter} = {track.shown(at)}"
        return Ending("bound" if node else "limit", at, message, self.name, abs(track.value(v + error) - at)), node

    def _samples(self) -> Array:
        known = [self.nodes[-1].y]
        for node in self.nodes[-2::-1]:
            if self.gap(node.y) < 0.9 * self.gap(known[0]):
                break
            if self.gap(node.y) > self.gap(known[0]):
                known.insert(0, node.y)
        if self.gap(known[-1]) <= 0:
            known.pop()
        found: list[Array] = []
        if not known:
            return np.array(found)
        depths = [-np.log(self.gap(y)) for y in known]
        first = max(depths[0], depths[-1] - 8, min(3.0, depths[-1]))
        for depth in first + np.log(2) * np.arange(_SAMPLES):
            if depth > depths[-1] and len(found) > 1:
                guess = 2 * found[-1] - found[-2]
                guess[-1] = found[-1][-1]
            else:
                guess = np.array([np.interp(depth, depths, column) for column in np.transpose(known)])
            guess[self.row] = -self.sign * np.log(np.exp(-depth) + self.beyond)
            if not self.track.low[self.row] <= guess[self.row] <= self.track.high[self.row]:
                break
            try:
                found.append(self.track.correct(guess, np.eye(len(guess))[self.row]))
            except ConvergenceError:
                break
        return np.array(found)

    def _on_bound(self, samples: Array, v: float) -> Node | None:
        track, chart = self.track, self.track.chart
        states = [track.point(y).unknowns for y in samples]
        limits = {name: extrapolate(np.array([state[name] for state in states])) for name in chart.names}
        values = {name: limit[0] for name, limit in limits.items() if limit is not None}
        if not self.closed or len(values) < len(limits):
            return None
        u = chart.coordinates(values, track.parameters(v))
        u[self.row] = self.edge
        # Others may arrive with it, to within the error of their extrapolation.
        for side, edge, sign in ((0, chart.low, -1), (1, chart.high, 1)):
            with np.errstate(over="ignore"):
                gaps = np.exp(-sign * np.array([u, samples[-1, :-1]])) - np.exp(-sign * edge)
            u = np.where(chart.finite[:, side] & (gaps[0] < 1e-3 * gaps[1]), edge, u)
        y = np.append(u, v)
        if np.isnan(track.residuals(y)).any():
            return None
        return Node(y, self.nodes[-1].tangent, track.point(y))


def extrapolate(sequence: Array) -> tuple[float, float] | None:
    """The limit of a sum of geometric sequences and its error, by Wynn's epsilon algorithm. None if it has none."""
    changes, noise = np.abs(np.diff(sequence)), 3e-7 * (1 + abs(sequence[0]))
    if changes[-1] > max(min(0.95 * changes[-2], changes.max() / 2), noise):
        return None
    best, error = sequence[-1], np.inf
    previous: Array = np.zeros(len(sequence) + 1)
    column = sequence
    with np.errstate(all="ignore"):
        while len(column) >= 3:
            steps = np.abs(np.diff(column))
            errors = np.nan_to_num(steps[1:] + steps[:-1], nan=np.inf, posinf=np.inf)
            if errors.min() < error:
                best, error = column[errors.argmin() + 2], errors.min()
            for _ in range(2):
                previous, column = column, previous[1 : len(column)] + 1 / np.diff(column)
    # The algorithm also removes a term that grows, which would hide a turn away just short of the bound.
    misses = sequence - best
    if abs(misses[-1]) > noise and not 0 < misses[-1] / misses[-2] < 1:
        return None
    return float(best), float(error)
