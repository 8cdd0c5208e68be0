"""Deciding whether a paper's saddle-point equations follow from its free energy.

An equation may have been simplified with the others, so it need hold only at the stationary points. Those are found
from random starts, with the parameters free to move, which reaches solutions that exist in a small part of their range.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy
from scipy.special import expit
from sympy import Add, Eq, Expr

from quenched.errors import InputError
from quenched.expressions.kinks import switches
from quenched.support.arrays import Array, Mask
from quenched.support.checks import by_name, positive_number, real_number, whole_number
from quenched.systems.calculus import operators
from quenched.systems.compiling import CompiledFamily, Definition
from quenched.systems.newton import listed
from quenched.systems.reading import Reader
from quenched.systems.stationarity import collected
from quenched.verification.verdict import CHECKED, PROVED, REFUTED, UNDECIDED, Verdict

_STARTS, _ROUNDS, _STEPS = 12, 16, 30
_WANTED, _ENOUGH = 8, 4  # stationary points
_CLOUD = 500  # points among which rare cases are sought
_DIFFERENCE = 1e-5
_FAR = 7.0  # a coordinate beyond which a point counts as on its bound, or at infinity
# Distances from an equation's solutions, in those coordinates. Between the two there is no verdict.
_HOLDS, _FAILS = 1e-7, 1e-5

Sides = tuple[Expr, Expr]
Parameters = Mapping[str, float | tuple[float, float]]


def check_equations(
    definition: Definition,
    derived: Mapping[str, Eq],
    reader: Reader,
    equations: Mapping[str, object],
    parameters: Parameters | None,
    time_limit: float,
    seed: int,
) -> dict[str, Verdict]:
    """A verdict on each of `equations`. The search starts no further step after `time_limit` seconds."""
    deadline = time.monotonic() + positive_number(time_limit, "time_limit")
    claims = _claims(definition, reader, equations)
    ranges, rng = _ranges(definition, parameters), np.random.default_rng(whole_number(seed, "seed", minimum=0))
    verdicts, ours = {}, {name: derived[name].lhs - derived[name].rhs for name in claims}
    for name, (left, right) in claims.items():
        if ours[name] != 0 and not collected(left - right - ours[name], set(definition.ranges)):
            verdicts[name] = Verdict(PROVED, "it is the derived equation")
    if len(verdicts) < len(claims):
        space = _Space(definition, claims, ours, ranges)
        anywhere = space.draw(rng, 2 * _STARTS)
        verdicts = {name: found for name in claims if (found := _as_derived(space, name, anywhere))} | verdicts
        if len(verdicts) < len(claims):
            verdicts = _at_solutions(space, space.solutions(rng, deadline), verdicts)
    return {name: verdicts[name] for name in claims}


def _claims(definition: Definition, reader: Reader, equations: Mapping[str, object]) -> dict[str, Sides]:
    given = by_name(equations, "equations", "unknowns to their equations, as in {'q': 'tanh(beta*q)'}")
    unknowns, claims = {x.name: x for x in definition.ranges}, {}
    if not given:
        raise InputError(f"Give an equation for at least one of {', '.join(unknowns)}.")
    for key, equation in given.items():
        if (name := getattr(key, "name", key)) not in unknowns:
            raise InputError(f"{name!r} is not an unknown of this system. The unknowns are {', '.join(unknowns)}.")
        *left, right = (definition.read(part, f"the equation of {name}", reader) for part in _sides(equation))
        claims[name] = left[0] if left else unknowns[name], right
    return claims


def _sides(equation: object) -> Sequence[object]:
    """The two sides of an equation, or else the whole. In text its sign is = or ==, outside all brackets."""
    if not isinstance(equation, str):
        return equation.args if isinstance(equation, Eq) else [equation]
    for sign in re.finditer(r"(?<![<>!=])==?", equation):
        if (before := equation[: sign.start()]).count("(") == before.count(")"):
            return [before, equation[sign.end() :]]
    return [equation]


def _ranges(definition: Definition, parameters: Parameters | None) -> dict[str, tuple[float, float]]:
    ranges = {x.name: (0.0, np.inf) for x in definition.parameters}
    for key, value in by_name(parameters, "parameters", "names to numbers or ranges").items():
        if (name := getattr(key, "name", key)) not in ranges:
            raise InputError(f"parameters names {name!r}, but the parameters are: {', '.join(ranges) or 'none'}.")
        if not isinstance(value, tuple):
            ranges[name] = (real_number(value, name),) * 2
            continue
        ends = [float(end) if end in (np.inf, -np.inf) else real_number(end, name) for end in value]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"The range of {name} must be a lower and an upper end, not {value!r}.")
        ranges[name] = ends[0], ends[1]
    return ranges


class _Space:
    """The unknowns and the parameters together. A point is a column of coordinates, each over the whole line."""

    def __init__(
        self,
        definition: Definition,
        claims: Mapping[str, Sides],
        ours: Mapping[str, Expr],
        ranges: Mapping[str, tuple[float, float]],
    ) -> None:
        functions = definition.functions()
        for name, sides in claims.items():
            size = Add(*(sympy.Abs(term, evaluate=False) for side in sides for term in Add.make_args(side)))
            functions |= {f"claimed {name}": [*sides, size], f"derived {name}": [ours[name]]}
        known, cases = set(definition.symbols.values()), switches(side for sides in claims.values() for side in sides)
        functions["cases"] = [x for x in cases if x.free_symbols <= known and not any(operators(x))]
        self.has_cases = bool(functions["cases"])
        self.family, self.names, self.ranges = CompiledFamily(definition, functions), list(claims), ranges
        self.free = [*(name for name, (low, high) in ranges.items() if low < high), *self.family.unknowns]

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """`count` points of moderate size, and some more in each case of a Max, Abs or Piecewise that those neglect."""
        points = rng.normal(size=(len(self.free), count))
        if self.has_cases:
            cloud = rng.uniform(-_FAR, _FAR, (len(self.free), _CLOUD)) * np.linspace(0.3, 1, _CLOUD)
            met, far = (self.family.call("cases", self.state(part)) for part in (points, cloud))
            for near, wide in zip(np.vstack([met, -met]) > 0, np.vstack([far, -far]) > 0, strict=True):
                points = np.hstack([points, cloud[:, wide][:, : _WANTED * (near.sum() < _ENOUGH)]])
        return points

    def state(self, points: Array) -> dict[str, Array]:
        state = {name: np.full(points.shape[1:], low) for name, (low, _) in self.ranges.items()}
        with np.errstate(all="ignore"):
            for name, t in zip(self.free, points, strict=True):
                low, high = self.ranges.get(name) or self.family.bounds(name, state, {})
                beside = np.where(np.isinf(low), high - np.exp(-t), low + np.exp(t))
                value = np.where(np.isinf(high - low), beside, low + (high - low) * expit(t))
                state[name] = np.where(np.isinf(low) & np.isinf(high), np.sinh(t), np.where(low < high, value, np.nan))
        return state

    def linearised(self, function: str, points: Array) -> tuple[Array, Array]:
        """A function's results, of shape (points, results), and their derivatives along one more axis."""
        moves = _DIFFERENCE * np.hstack([np.zeros((len(points), 1)), np.eye(len(points))])
        state = self.state(points[:, :, None] + moves[:, None])
        found = self.family.residuals(state, {}) if function == "gradient" else self.family.call(function, state)
        found = np.where(np.isfinite(found), found, np.nan).swapaxes(0, 1)
        return found[:, :, 0], (found[:, :, 1:] - found[:, :, :1]) / _DIFFERENCE

    def solutions(self, rng: np.random.Generator, deadline: float) -> Array:
        """Stationary points that are isolated, inside the ranges, and have no unknown at 0."""
        found: list[Array] = []
        for _ in range(_ROUNDS):
            starts = self.draw(rng, _STARTS)
            found += self._descend(starts, deadline, 0)
            # Parameters that are free to move would leave their rare case.
            found += self._descend(starts[:, _STARTS:], deadline, len(self.free) - len(self.family.unknowns))
            # With no parameter free, many starts end at one point.
            found = [x for k, x in enumerate(found) if all(np.abs(x - other).max() > 1e-4 for other in found[:k])]
            if len(found) >= _WANTED:
                break
        return np.array(found).reshape(-1, len(self.free)).T

    def _descend(self, points: Array, deadline: float, held: int) -> Iterator[Array]:
        """The shortest steps that cancel the gradient to first order, with the first `held` coordinates fixed."""
        for _ in range(_STEPS):
            if not points.size or time.monotonic() > deadline:
                return
            gradient, jacobian = self.linearised("gradient", points)
            jacobian[:, :, :held] = 0
            scale = np.abs(jacobian).max(axis=2)
            alive = (scale > 0).all(axis=1)
            points, gradient, jacobian, scale = points[:, alive], gradient[alive], jacobian[alive], scale[alive]
            step = -np.einsum("pij,pj->ip", np.linalg.pinv(jacobian / scale[:, :, None]), gradient / scale)
            length = np.maximum(np.abs(step).max(axis=0), np.abs(gradient / scale).max(axis=1))
            points, done = points + step / np.maximum(length, 1), length < 1e-9
            inside = (np.abs(points) < _FAR).all(axis=0)
            ended = points[:, done & inside]
            yield from ended[:, self._is_generic(ended, jacobian[done & inside])].T
            points = points[:, ~done & inside]

    def _is_generic(self, points: Array, jacobian: Array) -> Mask:
        """A slip can vanish at a symmetric or a collapsed solution, and a paper may have divided by an unknown."""
        state, count = self.state(points), len(self.family.unknowns)
        sizes = np.linalg.svd(jacobian[:, :, -count:], compute_uv=False)
        apart = np.all([np.abs(state[name]) > 1e-4 for name in self.family.unknowns], axis=0)
        return apart & (sizes[:, -1] > 1e-5 * sizes[:, 0]) & np.isfinite(self.family.call("free_energy", state)[0])


def _as_derived(space: _Space, name: str, points: Array) -> Verdict | None:
    """A verdict if left less right side is that of the derived equation, away from the solutions too."""
    state = space.state(points)
    (left, right, size), (ours,) = (space.family.call(f"{kind} {name}", state) for kind in ("claimed", "derived"))
    known = np.isfinite(ours) & (np.abs(ours) > 1e-8)
    with np.errstate(all="ignore"):
        same = np.abs(left - right - ours)[known] <= np.minimum(1e-9 * size, 1e-6 * np.abs(ours))[known]
    if len(same) < _WANTED or not same.all():
        return None
    return Verdict(CHECKED, f"it agrees with the derived equation at {len(same)} random points, to 9 digits")


class _Residuals(NamedTuple):
    """An equation at each stationary point. `normal` is its unit gradient."""

    left: Array
    right: Array
    normal: Array
    holds: Mask
    fails: Mask


def _trial(space: _Space, name: str, points: Array) -> _Residuals:
    values, slopes = space.linearised(f"claimed {name}", points)
    (left, right, size), normal = values.T, slopes[:, 0] - slopes[:, 1]
    miss, steepness = np.abs(left - right), np.linalg.norm(normal, axis=1)
    holds = (miss < _HOLDS * steepness) & (steepness > 1e-4 * size + 1e-8)
    fails = miss > np.maximum(_FAILS * steepness, 1e-7 * size + 1e-9)
    return _Residuals(left, right, normal / np.maximum(steepness, 1e-300)[:, None], holds, fails)


def _at_solutions(space: _Space, points: Array, settled: Mapping[str, Verdict]) -> dict[str, Verdict]:
    verdicts, count = dict(settled), points.shape[1]
    least = _ENOUGH if len(space.free) > len(space.family.unknowns) else 1
    if count < least:
        reason = (
            f"it is not the derived equation, and the search found {count} stationary points to test it at: isolated, "
            "inside the ranges, and with no unknown at 0. Say in parameters= where there are some, or raise time_limit"
        )
        return dict.fromkeys(space.names, Verdict(UNDECIDED, reason)) | verdicts
    trials = {name: _trial(space, name, points) for name in space.names}
    for name, trial in trials.items():
        if name not in verdicts:
            others = [trials[other] for other, verdict in verdicts.items() if verdict]
            verdicts[name] = _judged(trial, others, space.state(points), least)
    return verdicts


def _judged(trial: _Residuals, others: Sequence[_Residuals], state: Mapping[str, Array], least: int) -> Verdict:
    holds, fails, count = trial.holds.sum(), trial.fails.sum(), len(trial.left)
    if fails >= least and not holds:
        worst = int(np.argmax(trial.fails))
        at = {name: float(values[worst]) for name, values in state.items()}
        left, right = float(trial.left[worst]), float(trial.right[worst])
        reason = f"the sides are {left:.9g} and {right:.9g} at the stationary point {listed(at)}"
        return Verdict(REFUTED, reason, {name: sympy.Float(x) for name, x in at.items()}, left, right, left - right)
    if fails or holds < max(least, count / 2):
        rest = ". At the others it is undefined, says nothing, or is too close to call" * int(holds + fails < count)
        return Verdict(UNDECIDED, f"of {count} stationary points it holds at {holds} and fails at {fails}{rest}")
    normals = np.nan_to_num(np.stack([one.normal for one in (*others, trial)], axis=1)[trial.holds])
    if np.linalg.svd(normals, compute_uv=False)[:, -1].max() < 1e-3:
        return Verdict(UNDECIDED, "it holds, but only repeats the other equations given, so one equation is missing")
    return Verdict(CHECKED, f"it holds at {holds} stationary point{'s' * int(holds > 1)}, to 7 digits")
