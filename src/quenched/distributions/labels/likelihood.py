"""Labels drawn from a normalised likelihood, p(y | f) = exp(-h(f, y))."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from sympy import Expr

from quenched.codegen import vectorise
from quenched.derivation.likelihood import read_likelihood
from quenched.distributions.labels.base import Channel
from quenched.errors import InputError
from quenched.expressions import as_expression
from quenched.expressions.kinks import switches
from quenched.expressions.symbols import f, y
from quenched.numerics.roots import bisect, crossings, zeros_on_line
from quenched.numerics.rules import gauss_rule, merge_edges, panel_nodes, subdivide
from quenched.support.arrays import Array, Indices

_PROBES = np.array([-0.83, 0.21, 1.37])
_SUPPORTS = ("signs", "bits", "counts", "line", "positive")
_DISTANCES = 2.0 ** np.arange(-40, 61)
_MOST_COUNTS = 20_000
_BLOCK = 512


class LikelihoodChannel(Channel):
    """p(y | f) = exp(-h(f, y)), on the first set over which that sums to 1.

    The sets tried are {-1, +1}, {0, 1}, the counts, the real line and the positive numbers. A continuous density is
    taken to have one main peak, from which the panels grow geometrically. On the positive numbers, u is ln y.
    """

    def __init__(self, source: Expr | str, parameters: Mapping[str, float]) -> None:
        likelihood = read_likelihood(source)
        super().__init__(likelihood.name or likelihood.energy, likelihood.check_parameters(parameters))
        values = {symbol: as_expression(self.parameters[name]) for name, symbol in likelihood.parameters.items()}
        self.energy = energy = likelihood.energy.xreplace(values)
        self._energy = vectorise(energy, [f, y])
        self._switches = [vectorise(switch, [f, y]) for switch in switches([energy])]
        self._shifts = likelihood.depends_on_residual
        self._offsets: dict[float, Array] = {}
        for support in _SUPPORTS:
            self.support, self.discrete, self.binary = support, support in _SUPPORTS[:3], support == "signs"
            if self._is_normalised():
                break
        else:
            raise InputError(
                f"exp(-h) with h = {energy} is not a distribution of y: it does not sum to 1 over -1 and +1, "
                "0 and 1, the counts, the real line or the positive numbers. Add the normalising term to h, or give "
                "the labels as an expression in f and z."
            )
        if not self.discrete:
            self.finite_variance = bool(np.all(self._outline(_PROBES, 1e-3)[2] < _DISTANCES[-1]))

    def _is_normalised(self) -> bool:
        if self.support == "counts":
            total = np.exp(self._log_probability(_PROBES[:, None], np.arange(float(_MOST_COUNTS)))).sum(axis=-1)
        elif self.discrete:
            total = self._outcomes(_PROBES, 1e-9)[1].sum(axis=-1)
        else:
            u, width = panel_nodes(self.edges(_PROBES, 1e-9), 16)
            with np.errstate(all="ignore"):
                total = (width * self.at(_PROBES[:, None], u)[1]).sum(axis=-1)
        return bool(np.all(np.abs(total - 1) < 1e-6))

    def _label(self, u: Array) -> Array:
        return np.exp(np.clip(u, -700, 700)) if self.support == "positive" else u

    def _log_probability(self, field: Array, u: Array) -> Array:
        with np.errstate(all="ignore"):
            value = -self._energy(field, self._label(u)) + (u if self.support == "positive" else 0)
        outside = np.isnan(value) | (np.abs(u) > 700 if self.support == "positive" else False)
        return np.where(outside, -np.inf, np.minimum(value, 300))

    def at(self, field: Array, u: Array) -> tuple[Array, Array]:
        density = np.exp(self._log_probability(field, u))
        return np.broadcast_to(self._label(u), density.shape), density

    def _peak(self, field: Array) -> Array:
        """The most probable u, by zooming in from a grid that covers every scale near 0 and near the field."""
        steps = np.concatenate([-_DISTANCES[::-1], [0], _DISTANCES])
        grid = np.sort(np.concatenate([steps + 0 * field[..., None], steps + field[..., None]], axis=-1))
        if self.support == "counts":
            grid = np.broadcast_to(np.concatenate([[0], _DISTANCES[40:]]), (*field.shape, 62))
        for _ in range(14):
            where = np.round(grid) if self.support == "counts" else grid
            best = self._log_probability(field[..., None], where).argmax(axis=-1)[..., None]
            low, peak, high = (np.take_along_axis(grid, best + k, axis=-1) for k in _neighbours(best, grid.shape[-1]))
            parts = np.linspace(0, 1, 9)
            grid = np.concatenate([low + (peak - low) * parts[:-1], peak + (high - peak) * parts], axis=-1)
        return np.round(peak[..., 0]) if self.support == "counts" else peak[..., 0]

    def _outline(self, field: Array, tolerance: float) -> tuple[Array, Array, Array]:
        """The peak and, for each side, its width and the distance past which the first two moments are negligible."""
        peak = self._peak(field)[..., None, None]
        distances = _DISTANCES[40:] if self.support == "counts" else _DISTANCES
        u = peak + np.array([[-1.0], [1.0]]) * distances
        value = self._log_probability(field[..., None, None], u)
        if self.support == "counts":
            value = np.where(u < 0, -np.inf, value)
        high = value > self._log_probability(field[..., None, None], peak) - 0.5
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
        peak, width, reach = self._outline(field, tolerance)
        ratio = np.maximum(reach / width, 1)
        count = int(np.ceil(np.log(ratio.max(initial=2)) / np.log(2.5))) + 1
        steps = width[..., None] * ratio[..., None] ** np.linspace(0, 1, count)
        edges = peak[..., None] + np.concatenate([-steps[..., 0, ::-1], 0 * width[..., :1], steps[..., 1, :]], axis=-1)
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
        peak, _, reach = self._outline(field, tolerance)
        first = np.maximum(peak - reach[..., 0], 0)
        spans = peak + reach[..., 1] - first + 1
        # Counts spread over thousands have a smooth distribution, which every k-th count integrates as well as all do.
        stride = np.ceil(spans / np.where(first > 0, most, _MOST_COUNTS))
        if np.any((first == 0) & (stride > 1)):
            raise InputError(f"The counts spread over more than {_MOST_COUNTS} values. Use a weaker teacher.")
        count = int(np.ceil(spans / stride).max(initial=1))
        labels, weight = self.at(field[..., None], first[..., None] + stride[..., None] * np.arange(count))
        return labels.copy(), weight / weight.sum(axis=-1, keepdims=True)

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


def _neighbours(index: Indices, length: int) -> tuple[Indices, Indices, Indices]:
    """Offsets to the entries before, at and after `index`, which stop at the ends."""
    return -(index > 0).astype(int), 0 * index, (index < length - 1).astype(int)
