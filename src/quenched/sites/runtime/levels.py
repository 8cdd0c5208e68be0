"""One level of Parisi's recursion, on a table of phi, phi' and phi'' at the nodes of Gauss panels.

A table has the shape (3, columns, nodes). The columns are so much alike that the first one places the quadrature.
"""

import numpy as np

from quenched.numerics.panels import Panels, lagrange_basis
from quenched.numerics.rules import gauss_rule
from quenched.support.arrays import Array, Indices

REACH = 7.5  # standard deviations, beyond which a normal weight is dropped
_PIECE = 5.0  # and those that one Gauss rule spans
_MOST_PIECES = 100_000


class Level:
    """ln E[exp(x phi(t + sqrt(v) z))] / x at each target t, and the reweighted normal law behind it.

    The panels are cut into pieces that resolve that law, and a target sums over the pieces in its own window. With
    `stein`, phi'' has delta functions, so its average is taken from phi' by parts.
    """

    def __init__(self, grid: Panels, table: Array, targets: Array, x: Array, v: Array, stein: bool) -> None:
        self._grid, order, x, v = grid, grid.order, x[:, None], v[:, None]
        gentle = x[0, 0] * np.sqrt(v[0, 0]) * np.abs(table[1, 0]).max() < 1
        sharpness = np.sqrt(1 / v[0, 0] + x[0, 0] * np.abs(grid.by_panel(table[2, 0])).max(axis=1))
        window = _window(grid.nodes, table[1, 0], targets, x[0, 0], v[0, 0], gentle)
        offset, lengths = self._lay_out(np.ceil(grid.widths * sharpness / _PIECE), window, targets)
        at_pieces = table.reshape(-1, len(grid), order)[:, self._panel].transpose(1, 0, 2) @ self._basis.swapaxes(1, 2)
        value, slope, bend = at_pieces.transpose(1, 0, 2).take(self._piece, axis=1).reshape(3, len(x), -1)

        weigh = self._gently if gentle else self._steeply
        weights, smoothed, self.gain = weigh(value, offset**2 * (-0.5 / v), lengths, x, v)
        self._weights, mean_slope = weights, self._sum(weights * slope)
        slope -= self._spread(mean_slope)
        moved = weights * slope
        self.variance = self._sum(moved * slope)
        self.mean_bend = self._sum(moved * offset) / v - x * self.variance if stein else self._sum(weights * bend)
        self.table = np.array([smoothed, mean_slope, self.mean_bend + x * self.variance])

    def _steeply(self, value: Array, normal: Array, lengths: Array, x: Array, v: Array) -> tuple[Array, Array, Array]:
        """The weights, the new phi, and what the weighted mean of the old phi exceeds that by."""
        exponent = x * value + normal
        peak = np.maximum.reduceat(exponent, self._starts, axis=1)
        weights = np.exp(exponent - self._spread(peak), out=exponent)
        weights *= lengths
        total = self._sum(weights)
        weights /= self._spread(total)
        smoothed = (peak + np.log(total / np.sqrt(2 * np.pi * v))) / x
        return weights, smoothed, self._sum(weights * value) - smoothed

    def _gently(self, value: Array, normal: Array, lengths: Array, x: Array, v: Array) -> tuple[Array, Array, Array]:
        """The same, as small changes to the plain average. Near a transition, the breakpoints rest on their digits."""
        weights = np.exp(normal, out=normal)
        weights *= lengths
        total = self._sum(weights)
        plain = self._sum(weights * value) / total
        value -= self._spread(plain)
        extra = weights * np.expm1(x * value)
        excess = self._sum(extra)
        weights += extra
        weights /= self._spread(total + excess)
        rise = np.where(x == 0, 0, np.log1p(excess / total) / x)
        return weights, plain + rise, self._sum(weights * value) - rise

    def forward(self, mass: Array) -> Array:
        """From the weights of the targets to those of the nodes, by which a tabulated function is averaged."""
        order, pieces, columns = self._grid.order, len(self._panel), len(mass)
        slots = (self._piece[:, None] * order + np.arange(order)).ravel()
        flowing = [np.bincount(slots, row, pieces * order) for row in self._weights * self._spread(mass)]
        shares = np.reshape(flowing, (columns, pieces, order)).transpose(1, 0, 2) @ self._basis
        panels, firsts = np.unique(self._panel, return_index=True)
        result = np.zeros((len(self._grid), columns, order))
        result[panels] = np.add.reduceat(shares, firsts)
        return result.transpose(1, 0, 2).reshape(columns, -1)

    def _lay_out(self, parts: Array, window: Array, targets: Array) -> tuple[Array, Array]:
        """For each target in turn, the offsets from it of the nodes in its window, and their lengths."""
        grid, (nodes, lengths) = self._grid, gauss_rule(self._grid.order)
        before = np.cumsum(parts) - parts
        panel, place = grid.locate(window)
        first, last = before[panel] + np.clip(np.floor(place * parts[panel]), 0, parts[panel] - 1)
        if not (last - first + 1).sum() < _MOST_PIECES:
            raise FloatingPointError("a level of the recursion cannot be resolved")
        counts = (last - first + 1).astype(np.intp)
        starts = np.cumsum(counts) - counts
        used, self._piece = np.unique(np.repeat(first - starts, counts) + np.arange(counts.sum()), return_inverse=True)
        self._panel: Indices = np.searchsorted(before, used, side="right") - 1
        self._starts, self._counts = starts * grid.order, counts * grid.order
        index, parts = used - before[self._panel], parts[self._panel]
        self._basis = lagrange_basis(grid.order, (index[:, None] + nodes) / parts[:, None])
        # Neighbours share an edge to the last bit, so a narrow normal density is integrated without a seam.
        shares = np.array([index, index + 1]) / parts
        left, right = (grid.edges[self._panel] * (1 - shares) + grid.edges[self._panel + 1] * shares)[:, self._piece]
        width = (right - left)[:, None]
        return ((left - np.repeat(targets, counts))[:, None] + width * nodes).ravel(), (width * lengths).ravel()

    def _sum(self, terms: Array) -> Array:
        return np.add.reduceat(terms, self._starts, axis=1)

    def _spread(self, values: Array) -> Array:
        return np.repeat(values, self._counts, axis=1)


def _window(nodes: Array, slope: Array, targets: Array, x: float, v: float, gentle: bool) -> Array:
    """The ends of the range that holds each target's law. Its modes are where u - x v phi'(u) is the target."""
    reach = REACH * np.sqrt(v)
    if gentle:
        reach += x * v * np.abs(slope).max()
        return np.array([targets - reach, targets + reach])
    image = nodes - x * v * slope
    ends = []
    for side, envelope in ((-1, np.maximum.accumulate(image)), (1, np.minimum.accumulate(image[::-1])[::-1])):
        mode, beyond = np.interp([targets, targets + side * reach], envelope, nodes)
        ends.append(mode + side * np.maximum(reach, side * (beyond - mode)))
    return np.array(ends)
