"""The curve of solutions as one parameter varies: its coordinates, its tangent, and the way back onto it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from quenched.errors import ConvergenceError, InputError
from quenched.numerics.flows import max_norm
from quenched.support.arrays import Array
from quenched.support.checks import finite_array
from quenched.systems.chart import Chart, differentiate
from quenched.systems.newton import NOISE, TOLERANCE, linear_solver
from quenched.systems.point import Point

# The parameter's coordinate runs from 0 to this, which weighs it against the unknowns'.
LENGTH = 4.0
Span = tuple[float, float]


def checked_name(name: object, parameters: Collection[str]) -> str:
    """That of one of the `parameters`, given as text or as a symbol."""
    name = getattr(name, "name", name)
    if not isinstance(name, str) or name not in parameters:
        raise InputError(f"Cannot follow {name!r}: the parameters are: {', '.join(parameters) or 'none'}.")
    return name


def checked_span(span: object, parameter: str) -> Span:
    """Two different numbers."""
    ends = finite_array(span, f"The span of {parameter}")
    if ends.shape != (2,) or ends[0] == ends[1]:
        raise InputError(f"The span of {parameter} must be two different numbers, as in (3, 0.5), not {span!r}.")
    return float(ends[0]), float(ends[1])


@dataclass(frozen=True, eq=False)
class Node:
    """A solution, at coordinates `y`. `mark` is "fold", "bifurcation" or empty. A singular one has no `jacobian`."""

    y: Array
    tangent: Array
    point: Point
    jacobian: Array | None = None
    mark: str = ""

    def orientation(self) -> tuple[float, float]:
        """The sign and the logarithm of a determinant that passes through 0 where two branches meet."""
        assert self.jacobian is not None
        sign, logarithm = np.linalg.slogdet(np.vstack([self.jacobian, self.tangent]))
        return float(sign), float(logarithm)

    def reversed(self) -> "Node":
        return replace(self, tangent=-self.tangent)


class Track:
    """Coordinates y: the chart's, and last the parameter's, which is logarithmic over a span of decades."""

    def __init__(self, start: Point, parameter: str, span: Span, steps: int) -> None:
        self.family, self.fixed, self.parameter, self.span = start.family, start.parameters, parameter, span
        self.chart = Chart(start.family, start.parameters, start.unknowns)
        self.stride = LENGTH / steps
        self.logarithmic = span[0] * span[1] > 0 and not 1 / 30 < span[1] / span[0] < 30
        self.low, self.high = np.append(self.chart.low, 0.0), np.append(self.chart.high, LENGTH)
        self.start = np.append(self.chart.start, self.place(start.parameters[parameter]))
        self.along = np.eye(len(self.start))[-1]

    def value(self, v: float) -> float:
        """The parameter at its coordinate."""
        (first, last), share = self.span, float(v) / LENGTH
        if self.logarithmic:
            return last if share == 1 else first * (last / first) ** share
        return (1 - share) * first + share * last

    def place(self, value: float) -> float:
        """The inverse of `value`."""
        first, last = self.span
        if self.logarithmic:
            return LENGTH * float(np.log(value / first) / np.log(last / first))
        return LENGTH * (value - first) / (last - first)

    def shown(self, value: float) -> str:
        """The parameter's value for a message, in which rounding about 0 is 0."""
        return "0" if not self.logarithmic and abs(value) < 1e-11 * abs(self.span[1] - self.span[0]) else f"{value:.8g}"

    def parameters(self, v: float) -> dict[str, float]:
        return self.fixed | {self.parameter: self.value(v)}

    def point(self, y: Array) -> Point:
        parameters = self.parameters(y[-1])
        return Point(self.family, self.chart.values(y[:-1], parameters), parameters)

    def residuals(self, y: Array) -> Array:
        return self.chart.residuals(y[:-1, None], self.parameters(y[-1]))[:, 0]

    def linearise(self, y: Array) -> tuple[Array, Array]:
        """The residuals, and their derivatives by every coordinate."""

        def moved(places: Array) -> Array:
            return np.column_stack([self.residuals(np.append(y[:-1], v)) for v in places[0]])

        value, jacobian = self.chart.linearise(y[:-1], self.parameters(y[-1]))
        if not np.isnan(jacobian).any():
            slope = differentiate(moved, y[-1:], self.low[-1:], self.high[-1:], np.ones(1), value)[1]
            jacobian = np.hstack([jacobian, slope])
        if np.isnan(jacobian).any():
            raise ConvergenceError("the equations are undefined beyond it")
        return value, jacobian

    def correct(self, guess: Array, normal: Array, reach: float = 1.0) -> Array:
        """The solution within `reach` of `guess`, in the plane through it that has this normal."""
        y = guess = np.append(self.chart.settled(guess[:-1]), np.clip(guess[-1], 0, LENGTH))
        last, fresh = np.inf, True
        for count in range(16):
            if fresh:
                residuals, jacobian = self.linearise(y)
                solve = linear_solver(np.vstack([jacobian, normal]))
            else:
                residuals = self.residuals(y)
            step, left = solve(np.append(residuals, normal @ (y - guess)))
            error = max(max_norm(step / np.append(self.chart.slack(y[:-1]), 1)), left)
            y = (y + step).clip(self.low, self.high)
            if error < TOLERANCE or (count > 1 and error**2 < TOLERANCE * last / 10) or last / 2 < error < NOISE:
                return np.append(self.chart.settled(y[:-1]), guess[-1] if normal is self.along else y[-1])
            if not (error < last and max_norm(y - guess) <= reach):
                break
            fresh, last = error > max(last / 10, NOISE), error
        if max(error, last) < 100 * NOISE:
            raise ConvergenceError(f"the equations are too noisy or too nearly singular to solve to {NOISE:g}")
        raise ConvergenceError(
            "the equations are undefined beyond it" if np.isnan(error) else "Newton's method finds no solution nearby"
        )

    def node(self, y: Array, heading: Array) -> Node:
        """The solution at y, with its tangent on the side of `heading`."""
        jacobian = self.linearise(y)[1]
        tangent = -linear_solver(np.vstack([jacobian, heading]))(self.along)[0]
        if not tangent.any():
            raise ConvergenceError("it has no direction there")
        return Node(y, tangent / np.linalg.norm(tangent), self.point(y), jacobian)

    def between(self, a: Node, b: Node, share: float) -> Array:
        """The solution a share of the way from one node to the next."""
        if share in (0, 1):
            return b.y if share else a.y
        chord = b.y - a.y
        try:
            return self.correct(hermite(a, b, share), chord / np.linalg.norm(chord))
        except ConvergenceError:
            where = f"{self.parameter} = {self.shown(self.value(a.y[-1]))}"
            raise ConvergenceError(f"the solutions are not smooth enough to search near {where}") from None


def hermite(a: Node, b: Node, share: float) -> Array:
    """The cubic through two nodes, along their tangents."""
    chord, rest = b.y - a.y, 1 - share
    first, second = (np.linalg.norm(chord) * node.tangent - chord for node in (a, b))
    return a.y + share * chord + share * rest * (rest * first - share * second)
