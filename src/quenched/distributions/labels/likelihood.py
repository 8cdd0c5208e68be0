"""Labels drawn from a normalised likelihood, p(y | f) = exp(-h(f, y))."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from sympy import Add, Expr, Min, Mul, factorial, gamma, log, loggamma

from quenched.codegen import vectorise
from quenched.derivation.likelihood import read_likelihood
from quenched.distributions.labels.base import Channel
from quenched.errors import InputError
from quenched.expressions import as_expression
from quenched.expressions.kinks import switches
from quenched.expressions.spelling import summands
from quenched.expressions.symbols import f, y
from quenched.numerics.roots import bisect, crossings, zeros_on_line
from quenched.numerics.rules import gauss_rule, merge_edges, panel_nodes, subdivide
from quenched.support.arrays import Array

_PROBES = np.array([-0.83, 0.21, 1.37])
_SUPPORTS = {
    "signs": "-1 and +1",
    "bits": "0 and 1",
    "counts": "the counts",
    "line": "the real line",
    "positive": "the positive numbers",
}
_DISTANCES = 2.0 ** np.arange(-40, 61)
_MOST_COUNTS = 20_000
_BLOCK = 512
_MOST_COMPONENTS = 24

_Energy = Callable[..., Array]


class LikelihoodChannel(Channel):
    """p(y | f) = exp(-h(f, y)), on the first set over which that sums to 1.

    The sets tried are {-1, +1}, {0, 1}, the real line, the positive numbers and the counts. Each component of a mixture
    is taken to have one main peak, from which the panels grow geometrically. On the positive numbers, u is ln y.
    """

    def __init__(self, source: Expr | str, parameters: Mapping[str, float]) -> None:
        likelihood = read_likelihood(source)
        super().__init__(likelihood.name or likelihood.energy, likelihood.check_parameters(parameters))
        values = {symbol: as_expression(self.parameters[name]) for name, symbol in likelihood.parameters.items()}
        self.energy = energy = likelihood.energy.xreplace(values)
        self._energy = vectorise(energy, [f, y])
        self._switches = [vectorise(switch, [f, y]) for switch in switches([energy])]
        parts = _components(energy)
        self._parts = [self._energy] if len(parts) == 1 else [vectorise(part, [f, y]) for part in parts]
        self._shifts = likelihood.depends_on_residual
        self._offsets: dict[float, Array] = {}
        totals = {}
        # A smooth density that is wide enough sums to 1 over the counts as well. Only a factorial tells the two apart.
        counted = any(call.has(y) for call in energy.atoms(gamma, loggamma, factorial))
        for support in sorted(_SUPPORTS, key=lambda name: name == "counts" and not counted):
            self.support, self.discrete, self.binary = support, support not in ("line", "positive"), support == "signs"
            totals[_SUPPORTS[support]] = total = self._worst_total()
            if abs(total - 1) < 1e-6:
                break
        else:
            found = ", ".join(f"{total:.7g} over {described}" for described, total in totals.items())
            raise InputError(
                f"exp(-h) with h = {energy} is not a distribution of y: it does not sum to 1, but to {found}. Add the "
                "normalising term to h, or give the labels as an expression in f and z. If h has several peaks, write "
                "it as -log of a sum with one term for each."
            )
        if not self.discrete:
            reaches = [self._outline(part, _PROBES, 1e-3)[2] for part in self._parts]
            self.finite_variance = bool(np.max(reaches) < _DISTANCES[-1])

    def _worst_total(self) -> float:
        if self.support == "counts":
            total = np.exp(self._log_probability(_PROBES[:, None], np.arange(float(_MOST_COUNTS)))).sum(axis=-1)
        elif self.discrete:
            total = self._outcomes(_PROBES, 1e-9)[1].sum(axis=-1)
        else:
            u, width = panel_nodes(self.edges(_PROBES, 1e-9), 16)
            with np.errstate(all="ignore"):
                total = (width * self.at(_PROBES[:, None], u)[1]).sum(axis=-1)
        return float(total[np.abs(total - 1).argmax()])

    def _label(self, u: Array) -> Array:
        return np.exp(np.clip(u, -700, 700)) if self.support == "positive" else u

    def _log_probability(self, field: Array, u: Array, part: _Energy | None = None) -> Array:
        with np.errstate(all="ignore"):
            value = -(part or self._energy)(field, self._label(u)) + (u if self.support == "positive" else 0)
        outside = np.isnan(value) | (np.abs(u) > 700 if self.support == "positive" else False)
        return np.where(outside, -np.inf, np.minimum(value, 300))

    def at(self, field: Array, u: Array) -> tuple[Array, Array]:
        density = np.exp(self._log_probability(field, u))
        return np.broadcast_to(self._label(u), density.shape), density

    def _peak(self, part: _Energy, field: Array) -> Array:
        """The most probable u, by zooming in from a grid that covers every scale near 0 and near the field."""
        steps = np.concatenate([-_DISTANCES[::-1], [0], _DISTANCES])
        grid = np.sort(np.concatenate([steps + 0 * field[..., None], steps + field[..., None]], axis=-1))
        if len(self._parts) > 1 and self._switches:
            # A component may be 0 but for a narrow range between two kinks.
            kinks = [crossings(partial(self._switch_at, switch), field, grid) for switch in self._switches]
            grid = subdivide(merge_edges(grid, np.concatenate(kinks, axis=-1)), 2)
        if self.support == "counts":
            grid = np.broadcast_to(np.concatenate([[0], _DISTANCES[40:]]), (*field.shape, 62))
        for _ in range(14):
            where = np.round(grid) if self.support == "counts" else grid
            best = self._log_probability(field[..., None], where, part).argmax(axis=-1)[..., None]
            peak = np.take_along_axis(grid, best, axis=-1)
            # Points of the grid may coincide, so the bracket is of the nearest that differ.
            gap = 1e-14 * np.abs(peak)
            low = np.where(grid < peak - gap, grid, grid[..., :1]).max(axis=-1, keepdims=True)
            high = np.where(grid > peak + gap, grid, grid[..., -1:]).min(axis=-1, keepdims=True)
            parts = np.linspace(0, 1, 9)
            grid = np.concatenate([low + (peak - low) * parts[:-1], peak + (high - peak) * parts], axis=-1)
        return np.round(peak[..., 0]) if self.support == "counts" else peak[..., 0]

    def _outline(self, part: _Energy, field: Array, tolerance: float) -> tuple[Array, Array, Array]:
        """The peak and, for each side, its width and the distance past which the first two moments are negligible."""
        peak = self._peak(part, field)[..., None, None]
        distances = _DISTANCES[40:] if self.support == "counts" else _DISTANCES
        u = peak + np.array([[-1.0], [1.0]]) * distances
        value = self._log_probability(field[..., None, None], u, part)
        if self.support == "counts":
            value = np.where(u < 0, -np.inf, value)
        high = value > self._log_probability(field[..., None, None], peak, part) - 0.5
        width = np.where(high, distances, distances[0]).max(axis=-1)
        spread = np.maximum(distances / width.max(axis=-1)[..., None, None], 1)
        matters = value + np.log(distances * spread**2) > np.log(tolerance)
        return peak[..., 0, 0], width, 2 * np.where(matters, distances, distances[0]).max(axis=-1)

    def edges(self, field: Array, tolerance: float) -> Array:
        if not (self._shifts and self.support == "line"):
            return self._edges(field, tolerance)
        if tolerance not in self._offsets:
            self._offsets[tolerance] = np.unique(self._edges(np.zeros(()), tolerance))
        return field[..., None] + self._offsets[tolerance]

    def _edges(self, field: Array, tolerance: float) -> Array:
        edges = np.sort(np.concatenate([_graded(*self._outline(part, field, tolerance)) for part in self._parts], -1))
        for switch in self._switches:
            kinks = crossings(partial(self._switch_at, switch), field, subdivide(edges, 4))
            edges = merge_edges(edges, kinks)
        return edges

    def _switch_at(self, switch: Callable[..., Array], field: Array, u: Array) -> Array:
        return switch(field, self._label(u))

    def _outcomes(self, field: Array, tolerance: float, most: int = 256) -> tuple[Array, Array]:
        if self.support != "counts":
            labels, weight = self.at(field[..., None], np.array([-1.0 if self.binary else 0.0, 1.0]))
            return labels.copy(), weight
        found = [self._counts(part, field, tolerance, most) for part in self._parts]
        labels, weight = (np.concatenate(arrays, axis=-1) for arrays in zip(*found, strict=True))
        total = weight.sum(axis=-1, keepdims=True)
        rounding = 1e-13 * labels.max(axis=-1, keepdims=True)
        if np.any(np.abs(total - 1) > max(30 * tolerance, 1e-4) + rounding):
            raise InputError(
                f"The counts under h = {self.energy} sum to {total.flat[np.abs(total - 1).argmax()]:.4g} at one of the"
                " teacher's fields. Normalise h, or write it as -log of a sum with one positive term for each peak."
            )
        return labels, weight / total

    def _counts(self, part: _Energy, field: Array, tolerance: float, most: int) -> tuple[Array, Array]:
        peak, _, reach = self._outline(part, field, tolerance)
        first = np.maximum(peak - reach[..., 0], 0)
        spans = peak + reach[..., 1] - first + 1
        # Counts spread over thousands have a smooth distribution, which every k-th count integrates as well as all do.
        stride = np.ceil(spans / np.where(first > 0, most, _MOST_COUNTS))
        if np.any((first == 0) & (stride > 1)):
            raise InputError(f"The counts spread over more than {_MOST_COUNTS} values. Use a weaker teacher.")
        count = int(np.ceil(spans / stride).max(initial=1))
        labels = first[..., None] + stride[..., None] * np.arange(float(count))
        return labels, stride[..., None] * np.exp(self._log_probability(field[..., None], labels, part))

    def _sample(self, field: Array, rng: np.random.Generator) -> Array:
        flat, chance = field.ravel(), rng.uniform(size=field.size)
        labels = np.empty(field.size)
        # Like fields share a block, so that one wide distribution does not widen the nodes of all.
        for block in np.array_split(np.argsort(flat), field.size // _BLOCK + 1):
            if block.size:
                labels[block] = self._quantile(flat[block], chance[block])
        return labels.reshape(field.shape)

    def _quantile(self, field: Array, chance: Array) -> Array:
        rows = np.arange(len(field))
        if self.discrete:
            labels, weight = self._outcomes(field, 1e-10, _MOST_COUNTS)
            return labels[rows, (weight.cumsum(axis=-1)[:, :-1] <= chance[:, None]).sum(axis=-1)]
        edges = self.edges(field, 1e-10)
        masses = self._mass(field[:, None], edges[:, :-1], edges[:, 1:])
        below = masses.cumsum(axis=-1) - masses
        panel = (below <= chance[:, None]).sum(axis=-1) - 1
        start, rest = edges[rows, panel], chance - below[rows, panel]
        low, high = bisect(lambda u: self._mass(field, start, u) < rest, start, edges[rows, panel + 1], 36)
        return self._label((low + high) / 2)

    def _mass(self, field: Array, low: Array, high: Array) -> Array:
        nodes, weights = gauss_rule(8)
        return self.at(field[..., None], low[..., None] + (high - low)[..., None] * nodes)[1] @ weights * (high - low)

    def _breakpoints(self) -> list[float]:
        if self.support not in ("signs", "bits"):
            return []
        low = -1.0 if self.binary else 0.0
        functions: list[Callable[..., Array]] = [lambda s: self.at(s, np.ones(()))[1] - 0.5]
        functions += [lambda s, g=switch, c=label: g(s, c) for switch in self._switches for label in (low, 1.0)]
        return [round(root, 12) + 0.0 for function in functions for root in zeros_on_line(function)]

    def __repr__(self) -> str:
        return f"Channel({self._with_parameters(f'h = {self.source}')})"


def _components(energy: Expr) -> list[Expr]:
    """The energies whose exp(-h) add up to that of a mixture. Those of a `Min` of wells bound it likewise."""
    for term in Add.make_args(energy):
        factor, call = term.as_independent(f, y, as_Add=False)
        pieces = []
        if isinstance(call, log) and factor == -1 and call.has(y):
            sums = [part for part in Mul.make_args(call.args[0]) if part.is_Add and part.has(y)]
            pieces = [call.args[0] / sums[0] * piece for piece in summands(sums[0], y)] if sums else []
            pieces = [] if any(piece.could_extract_minus_sign() for piece in pieces) else [-log(p) for p in pieces]
        elif isinstance(call, Min) and factor.is_positive and all(well.has(y) for well in call.args):
            pieces = [factor * well for well in call.args]
        if 1 < len(pieces) <= _MOST_COMPONENTS:
            return [energy - term + piece for piece in pieces]
    return [energy]


def _graded(peak: Array, width: Array, reach: Array) -> Array:
    """Edges that widen on each side of the peak, from that side's width to its reach."""
    ratio = np.maximum(reach / width, 1)
    count = int(np.ceil(np.log(ratio.max(initial=2)) / np.log(2.5))) + 1
    steps = width[..., None] * ratio[..., None] ** np.linspace(0, 1, count)
    return peak[..., None] + np.concatenate([-steps[..., 0, ::-1], 0 * width[..., :1], steps[..., 1, :]], axis=-1)
