"""Coordinates that keep each unknown in its range, and the derivatives of the residuals in them."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from quenched.errors import ConvergenceError, InputError
from quenched.support.arrays import Array
from quenched.systems.seam import Equations, Values

_FLOOR = 1e-4
_FAR = 100.0
_DIFFERENCE = 3e-5


class Chart:
    """A coordinate for each unknown: the logit of its place in its range, the log of its distance, or its arcsinh.

    So a singular bound is infinitely far. A bound on which the residuals are finite is *closed*: the range is widened
    a little there, which puts the bound at a finite coordinate, with a linear scale near it. `low` and `high` are the
    ends of the coordinates, and `start` is the state given, with an unknown that was left out at coordinate 0.
    """

    def __init__(self, equations: Equations, parameters: Values, start: Values) -> None:
        self.equations, self.names = equations, list(equations.unknowns)
        count = len(self.names)
        self.floors = np.zeros((count, 2))
        self.low, self.high = np.full(count, -_FAR), np.full(count, _FAR)
        inside = self.coordinates(start, parameters, check=True)
        given = self.values(inside, parameters) | dict(start)
        state = self.unknowns(inside.clip(-8, 8)[:, None], parameters)
        self.finite = np.array([np.isfinite(np.ravel(self._bounds(name, state, parameters))) for name in self.names])
        for row, side in zip(*np.nonzero(self.finite), strict=True):
            probe = inside.clip(-8, 8)
            probe[row] = (-_FAR, _FAR)[side]
            self.floors[row, side] = _FLOOR * np.isfinite(self.residuals(probe[:, None], parameters)).all()
        self.closed = self.floors > 0
        with np.errstate(divide="ignore"):
            reach = np.minimum(np.log1p(self.floors[:, ::-1]) - np.log(self.floors), _FAR)
        self.low, self.high = -reach[:, 0], reach[:, 1]
        self.start = self.coordinates(given, parameters)

    def _bounds(self, name: str, earlier: dict[str, Array], parameters: Values) -> list[Array]:
        return [np.array(end, dtype=float, ndmin=1) for end in self.equations.bounds(name, earlier, parameters)]

    def unknowns(self, u: Array, parameters: Values) -> dict[str, Array]:
        """The states whose coordinates are the columns of `u`."""
        found: dict[str, Array] = {}
        with np.errstate(all="ignore"):
            for name, x, (below, above), first, last in zip(
                self.names, u, self.floors, self.low, self.high, strict=True
            ):
                low, high = self._bounds(name, found, parameters)
                floor, ceiling = low[0] != -np.inf, high[0] != np.inf
                if floor and ceiling:
                    part = (high - low) * ((1 + below + above) * expit(-np.abs(x)) - np.where(x < 0, below, above))
                    value = np.where(x < 0, low + part, high - part)
                else:
                    value = (
                        low + (np.exp(x) - below) if floor else high - (np.exp(-x) - above) if ceiling else np.sinh(x)
                    )
                value = np.where(x <= first, low, np.maximum(value, low)) if floor else value
                value = np.where(x >= last, high, np.minimum(value, high)) if ceiling else value
                found[name] = np.where(low <= high, value, np.nan)
        return found

    def values(self, u: Array, parameters: Values) -> dict[str, float]:
        """One state."""
        return {name: float(column[0]) + 0.0 for name, column in self.unknowns(u[:, None], parameters).items()}

    def coordinates(self, values: Values, parameters: Values, *, check: bool = False) -> Array:
        """The inverse of `values`. A value out of its range is refused with `check`, and else put on its bound."""
        u = np.zeros(len(self.names))
        for row, name in enumerate(self.names):
            low, high = (end[0] for end in self._bounds(name, self.unknowns(u[:, None], parameters), parameters))
            if check and not low <= values.get(name, low) <= high:
                given = f"and cannot start at {values[name]:g}" if low <= high else "which is empty"
                raise InputError(f"{name} has the range from {low:g} to {high:g}, {given}.")
            if name not in values or low == high:
                continue
            x, width = values[name], high - low if np.isfinite(high - low) else 1.0
            with np.errstate(all="ignore"):
                logs = np.log(np.maximum([x - low, high - x], 0) / width + self.floors[row])
            if np.isinf([low, high]).all():
                u[row] = np.arcsinh(x)
            else:
                u[row] = (logs[0] if np.isfinite(low) else 0) - (logs[1] if np.isfinite(high) else 0)
            u[row] = self.low[row] if x <= low else self.high[row] if x >= high else u[row]
        return u.clip(self.low, self.high)

    def residuals(self, u: Array, parameters: Values) -> Array:
        """A column for each column of `u`, with NaN where they are undefined."""
        try:
            with np.errstate(all="ignore"):
                found = np.asarray(self.equations.residuals(self.unknowns(u, parameters), parameters), dtype=float)
        except (ArithmeticError, ConvergenceError):
            return np.full(u.shape, np.nan)
        return np.where(np.isfinite(found), found, np.nan)

    def slack(self, u: Array) -> Array:
        """How much longer a difference or an error may be in each coordinate: near a closed bound they are fine."""
        return 1 + 30 * (np.exp(self.low - u) + np.exp(u - self.high))

    def settled(self, u: Array) -> Array:
        """`u` within the chart, and on any bound that it misses by no more than rounding."""
        return np.where(u < self.low + 1e-9, self.low, np.where(u > self.high - 1e-9, self.high, u))

    def linearise(self, u: Array, parameters: Values) -> tuple[Array, Array]:
        """The residuals and their Jacobian."""
        return differentiate(lambda at: self.residuals(at, parameters), u, self.low, self.high, self.slack(u))

    def stretch(self, u: Array, parameters: Values) -> Array:
        """The Jacobian of the unknowns."""

        def unknowns(at: Array) -> Array:
            return np.array(list(self.unknowns(at, parameters).values()))

        return differentiate(unknowns, u, self.low, self.high, self.slack(u))[1]

    def end_of(self, row: int, rising: bool, u: Array, parameters: Values) -> str:
        """What an unknown meets as it rises or falls, in words."""
        end = self._bounds(self.names[row], self.unknowns(u[:, None], parameters), parameters)[int(rising)][0]
        return f"its bound {end:.6g}" if np.isfinite(end) else "infinity" if rising else "minus infinity"


def differentiate(
    function: Callable[[Array], Array], u: Array, low: Array, high: Array, slack: Array, value: Array | None = None
) -> tuple[Array, Array]:
    """A function of columns at `u`, unless that is given, and its Jacobian to second order, within low and high.

    Where one side is undefined the other serves, to first order.
    """
    step = _DIFFERENCE * slack * np.where(u + 2 * _DIFFERENCE * slack > high, -1, 1)
    edge = (u - step < low) | (u - step > high)
    moves = [np.zeros((len(u), int(value is None))), np.diag(step), np.diag(np.where(edge, 2 * step, -step))]
    found = function(u[:, None] + np.hstack(moves))
    value = found[:, 0] if value is None else value
    near, other = np.hsplit(found[:, -2 * len(u) :] - value[:, None], 2)
    with np.errstate(all="ignore"):
        change = np.where(edge, 2 * near - other / 2, (near - other) / 2)
        return value, np.where(np.isnan(other), near, np.where(np.isnan(near) & ~edge, -other, change)) / step
