"""Pseudo-arclength continuation: from one solution to a segment of them, through its turning points."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev
from scipy.optimize import brentq

from quenched.errors import ConvergenceError, InputError, Interrupted
from quenched.numerics.flows import max_norm
from quenched.support.parallel import Progress
from quenched.systems.limits import Runaway
from quenched.systems.newton import NOISE
from quenched.systems.point import Point
from quenched.systems.segment import Ending, Segment, inner_node, locate
from quenched.systems.track import LENGTH, Node, Span, Track, checked_span

_MAX_NODES = 2000
# The longest step in an unknown's coordinate, and the most that the tangent may turn.
_REACH, _TURN = 0.8, 0.3
_SHORTEST = 1e-7
# Where the parameter moves less than this in a unit of arc, an unknown may be running away.
_FLAT = 2e-4


def trace(start: Point, parameter: str, span: Span, *, steps: int = 40, progress: Progress | None = None) -> Segment:
    """The solutions from `start`, setting out towards the second end of `span`, until they end or leave the span.

    The span takes at least `steps` steps.
    `progress` is called with the hundredths of the span that are done. Ctrl-C raises `Interrupted` with the segment.
    """
    span = checked_span(span, parameter)
    if not min(span) <= (at := start.parameters[parameter]) <= max(span):
        raise InputError(f"The start, at {parameter} = {at:g}, is outside the span from {span[0]:g} to {span[1]:g}.")
    track = Track(start, parameter, span, steps)
    try:
        first = replace(track.node(track.start, track.along), point=start)
    except ConvergenceError as error:
        raise ConvergenceError(f"No branch sets out from {parameter} = {at:g}: {error}.") from None
    beginning = Ending("start", at, f"it starts at {parameter} = {at:.8g}")
    segment = _Tracer(track, [first], beginning, progress).run()
    stuck = segment.ending.kind != "margin" and all(max_norm(node.y - first.y) < 1e-2 for node in segment.nodes)
    # On a bifurcation the tangent is arbitrary, and may lead nowhere.
    if stuck and segment.nodes[-1].y[-1] < first.y[-1] + 1e-6 < LENGTH and (nodes := _step_off(track, first)):
        return _Tracer(track, nodes, beginning, progress).run()
    return segment


def onward(segment: Segment, *, progress: Progress | None = None) -> Segment | None:
    """The branch that a segment meets at its end, from there towards the far end of the span, if there is one."""
    track, last = segment.track, segment.nodes[-1]
    if segment.ending.kind not in ("bound", "bifurcation") or last.y[-1] >= LENGTH or len(segment.nodes) < 2:
        return None
    ending = segment.ending
    backwards = ending.kind == "bound" and last.tangent[-1] < 0
    for direction in (-1, 1) if backwards else (1,):
        if not (nodes := _step_off(track, last, direction)):
            continue
        junction, first = nodes
        leaves = ending.kind == "bound" and abs((first.y - last.y)[track.chart.names.index(ending.name)]) > 1e-6
        # To leave the bound in the direction that it had is to touch it. The other direction is the way it came.
        if (leaves and backwards == (direction < 0)) or (not leaves and direction > 0):
            return _Tracer(
                track, [replace(junction, mark="" if leaves else "bifurcation"), first], ending, progress
            ).run()
    return None


def _step_off(track: Track, singular: Node, direction: int = 1) -> list[Node]:
    """A singular node, facing a solution a little along the span, or back, and that solution. Or else nothing."""
    try:
        y = track.correct(
            np.append(singular.y[:-1], np.clip(singular.y[-1] + 1e-3 * direction, 0, LENGTH)), track.along, 3.0
        )
        chord = y - singular.y
        return [Node(singular.y, chord / np.linalg.norm(chord), singular.point), track.node(y, direction * track.along)]
    except ConvergenceError:
        return []


class _Tracer:
    def __init__(self, track: Track, nodes: list[Node], beginning: Ending, progress: Progress | None) -> None:
        self.track, self.nodes, self.beginning, self.progress = track, nodes, beginning, progress
        self.step, self.next_try, self.wait = 0.02, 0, 2

    def run(self) -> Segment:
        try:
            ending = self._outside()
            while ending is None:
                ending = self._advance()
                if self.progress is not None:
                    self.progress(int(100 * max(node.y[-1] for node in self.nodes) / LENGTH), 100)
        except KeyboardInterrupt:
            ending = self._ending("interrupted", "it was interrupted at {}")
            raise Interrupted(Segment(self.track, self.nodes, self.beginning, ending)) from None
        return Segment(self.track, self.nodes, self.beginning, ending)

    def _ending(self, kind: str, words: str, name: str = "") -> Ending:
        """An ending at the last node, which `words` has a place for."""
        at = self.nodes[-1].point.parameters[self.track.parameter]
        return Ending(kind, at, words.replace("{}", f"{self.track.parameter} = {self.track.shown(at)}", 1), name)

    def _outside(self) -> Ending | None:
        """Whether the start is already an end."""
        last = self.nodes[-1]
        for name, margin in last.point._margins.items():
            if margin < -1e-7:
                return self._ending("margin", f"{name} is below 0 at {{}}", name)
        return self._ending("complete", "it reaches {}") if last.y[-1] >= LENGTH else None

    def _advance(self) -> Ending | None:
        a = self.nodes[-1]
        self.step = min(self.step, 1 / max(abs(a.tangent[-1]) / self.track.stride, max_norm(a.tangent[:-1]) / _REACH))
        if self._is_running_out() and (ending := self._limit(1e-8)):
            return ending
        try:
            b, turn = self._next(a)
            # So slight a turn, so near a bound, may be noise.
            slight = a.tangent[-1] * b.tangent[-1] < 0 and max(abs(a.tangent[-1]), abs(b.tangent[-1])) < 1e-2
            if slight and Runaway(self.track, self.nodes).gap(a.y) < 1e-2 and (ending := self._limit(1e-5)):
                return ending
            new, ending_words = self._events(a, b)
        except ConvergenceError as error:
            self.step /= 3
            return self._stall(str(error)) if self.step < _SHORTEST else None
        self.nodes += new
        self.step *= min(2.0, 0.6 * _TURN / max(turn, 1e-9))
        if ending_words is not None:
            return self._ending(*ending_words)
        if b.y[-1] >= LENGTH:
            return self._ending("complete", "it reaches {}")
        if b.y[-1] <= 0 and b.tangent[-1] < 0:
            return self._ending("returned", "it turns back, and leaves the span at {}")
        if len(self.nodes) > 10 and self._passes_start(a, b):
            self.nodes[-1] = self.nodes[0]
            return self._ending("returned", "it closes on itself at {}")
        if len(self.nodes) > 60 and max_norm(b.y - self.nodes[-60].y) < 1e-4:
            return self._stall("its steps have shrunk to nothing")
        return self._stall(f"it has taken {_MAX_NODES} steps") if len(self.nodes) > _MAX_NODES else None

    def _passes_start(self, a: Node, b: Node) -> bool:
        first = self.nodes[0]
        before, after, chord = (np.linalg.norm(one.y - two.y) for one, two in ((a, first), (first, b), (a, b)))
        return bool(before + after < 1.005 * chord and first.tangent @ a.tangent > 0.9)

    def _next(self, a: Node) -> tuple[Node, float]:
        """The next node and the angle that the tangent turns by. A step that may have missed something fails."""
        track, guess, normal = self.track, a.y + self.step * a.tangent, a.tangent
        if not 0 <= guess[-1] <= LENGTH - 1e-9:
            end = 0.0 if guess[-1] < 0 else LENGTH
            guess, normal = np.append((a.y + (end - a.y[-1]) / a.tangent[-1] * a.tangent)[:-1], end), track.along
        b = track.node(track.correct(guess, normal, _TURN * self.step + 1e-5), a.tangent)
        chord = b.y - a.y
        length, turn = float(np.linalg.norm(chord)), float(np.linalg.norm(b.tangent - a.tangent))
        if turn > _TURN or not length or a.tangent @ chord < 0.9 * length - 1e-5:
            raise ConvergenceError("it has a corner there")
        # The slope of the parameter along the cubic between the nodes. Two folds would leave no trace at the ends.
        first, last, share = a.tangent[-1], b.tangent[-1], np.linspace(0, 1, 21)
        slopes = first + (last - first) * share + (6 * chord[-1] / length - 3 * (first + last)) * share * (1 - share)
        if first * last > 1e-14 and length > 1e-3 and (slopes / first).min() < 0.1 * min(1, last / first):
            raise ConvergenceError("it has a cusp there")
        return b, turn

    def _events(self, a: Node, b: Node) -> tuple[list[Node], tuple[str, ...] | None]:
        """The nodes after `a` up to `b` or to an end between them, and the arguments of that ending."""
        track, nodes = self.track, [a, b]
        ending: tuple[str, ...] | None = None
        turns = a.tangent[-1] * b.tangent[-1] < 0
        if a.orientation()[0] * b.orientation()[0] < 0 and not (_is_degenerate(a) or _is_degenerate(b)):
            nodes.insert(1, _bifurcation(track, a, b))
            if turns:
                if abs(nodes[1].tangent[-1]) > 1e-4:
                    raise ConvergenceError("it has a fold beside a bifurcation")
                nodes, ending = nodes[:2], ("bifurcation", "it meets another branch at {}")
        elif turns:
            share = brentq(lambda share: inner_node(track, a, b, share).tangent[-1], 0, 1, xtol=1e-8)
            nodes = [a, replace(inner_node(track, a, b, share), mark="fold"), b]
        for name in a.point._margins:
            if found := self._sign_change(nodes, lambda point, name=name: point._margins[name], falling=True):  # type: ignore[misc]
                nodes, ending = [*nodes[: found[0]], found[1]], ("margin", f"{name} reaches 0 at {{}}", name)
        if len(nodes) == 2 and (found := self._sign_change(nodes, lambda point: point._stability or 0.0)):
            nodes.insert(*found)
        return nodes[1:], ending

    def _sign_change(
        self, nodes: list[Node], read: Callable[[Point], float], *, falling: bool = False
    ) -> tuple[int, Node] | None:
        for index, (a, b) in enumerate(pairwise(nodes), 1):
            before, after = read(a.point), read(b.point)
            if falling and before <= 0 and after < -1e-7:
                if self.step > 1e-4:  # It may rise first.
                    raise ConvergenceError("it starts on a margin")
                return index, b
            if before * after < 0 and (after < 0 if falling else min(abs(before), abs(after)) > 1e-9):
                return index, locate(self.track, a, b, lambda y: read(self.track.point(y)))
        return None

    def _is_running_out(self) -> bool:
        """Whether to look for the end: the parameter has all but stopped, or the next step would pass a bound."""
        last = self.nodes[-1]
        if len(self.nodes) < self.next_try or abs(last.tangent[-1]) > 0.5:
            return False
        runaway = Runaway(self.track, self.nodes)
        flat = all(abs(node.tangent[-1]) < _FLAT for node in self.nodes[-2:]) and runaway.gap(last.y) < 1e-2
        return flat or runaway.gap(last.y + self.step * last.tangent) <= 0

    def _limit(self, tolerance: float) -> Ending | None:
        self.next_try, self.wait = len(self.nodes) + self.wait, self.wait + self.wait // 2
        runaway = Runaway(self.track, self.nodes)
        if (found := runaway.end(tolerance)) is None:
            return None
        ending, node = found
        # Where the parameter has all but stopped, the noise in the tangent makes folds that the samples do not show.
        v = self.track.place(ending.at)
        for index, old in enumerate(self.nodes[1:], 1):
            if old.mark and abs(old.y[-1] - v) < 1e-3 and runaway.gap(old.y) < runaway.steady:
                del self.nodes[index:]
                break
        self.nodes += [] if node is None else [node]
        return ending

    def _stall(self, cause: str) -> Ending:
        runaway = Runaway(self.track, self.nodes)
        gap, name = runaway.gap(self.nodes[-1].y), runaway.name
        if gap < 0.05 and (ending := self._limit(1e-3)):
            return ending
        if gap < 1e-9 and runaway.closed:
            return self._ending("bound", f"{name} reaches {runaway.goal} at {{}}", name)
        if self.nodes[-1].y[-1] > LENGTH - 1e-8:  # The span ends on a singular point.
            return self._ending("complete", "it reaches {}")
        if gap < 1e-7:
            cause = f"{name} runs to {runaway.goal}, and can be followed no further"
        return self._ending("stalled", f"the branch stops early, at {{}}: {cause}")


def _is_degenerate(node: Node) -> bool:
    """Whether the equations leave an unknown free, so that the orientation is noise."""
    assert node.jacobian is not None
    scaled = node.jacobian / (np.abs(node.jacobian).max(axis=1, keepdims=True) + 1e-150)
    return bool(np.linalg.svd(scaled, compute_uv=False)[-1] < 1e-10)


def _bifurcation(track: Track, a: Node, b: Node) -> Node:
    """Where the orientation changes. Newton's method fails there, so it is interpolated from either side.

    The orientation also changes when a step jumps to a branch that passes close by. Then nothing smooth joins the two.
    """
    places = chebyshev.chebpts2(10)
    nodes = [a, *(inner_node(track, a, b, (1 + x) / 2) for x in places[1:-1]), b]
    chord = b.y - a.y
    places = np.array([2 * (node.y - a.y) @ chord / (chord @ chord) - 1 for node in nodes])
    signs, logarithms = np.transpose([node.orientation() for node in nodes])
    path = chebyshev.chebfit(places, [node.y for node in nodes], 9)
    if np.abs(path[-2:]).max() > 1e-7 * max(1, 10 * np.linalg.norm(chord)):
        raise ConvergenceError("another branch passes too close to tell them apart")
    determinant = chebyshev.chebfit(places, signs * np.exp(logarithms - logarithms.max()), 9)
    if chebyshev.chebval(-1, determinant) * chebyshev.chebval(1, determinant) >= 0:
        root = -1.0 if logarithms[0] < logarithms[-1] else 1.0
    else:
        root = brentq(chebyshev.chebval, -1, 1, args=(determinant,))
    y, tangent = (np.asarray(chebyshev.chebval(root, series)) for series in (path, chebyshev.chebder(path)))
    y = np.append(track.chart.settled(y[:-1]), y[-1])
    # A step over a subcritical pitchfork can hold both its folds too. The parameter then overshoots on the way.
    approach = np.sign(a.tangent[-1]) * (chebyshev.chebval(np.linspace(-1, root, 50), path[:, -1]) - y[-1])
    if approach.max() > NOISE / 10:
        raise ConvergenceError("it has a fold beside a bifurcation")
    return Node(y, tangent / np.linalg.norm(tangent), track.point(y), mark="bifurcation")
