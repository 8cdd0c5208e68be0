"""Piecewise Gauss-Legendre rules, and where to cut them."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from itertools import combinations

import numpy as np
import sympy
from scipy.special import ndtri
from sympy import Expr
from sympy.core.relational import Relational

from quenched.support.arrays import Array


@cache
def legendre(order: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def panel_nodes(edges: Array, order: int) -> tuple[Array, Array]:
    """Nodes and weights of the panels between consecutive `edges`, along the last axis."""
    nodes, weights = legendre(order)
    widths = np.diff(edges)[..., None]
    shape = (*edges.shape[:-1], widths.shape[-2] * order)
    return (edges[..., :-1, None] + widths * nodes).reshape(shape), (widths * weights).reshape(shape)


def order_for(tolerance: float) -> int:
    """Nodes a panel, for an integrand that is smooth on the scale of the panel."""
    return int(np.clip(math.ceil(2 - 0.7 * math.log10(tolerance)), 4, 12))


def normal_density(z: Array) -> Array:
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def normal_edges(tolerance: float) -> Array:
    """Panels for a standard normal, far enough out that low moments lose less than `tolerance`."""
    reach = max(-float(ndtri(1e-3 * tolerance)), 5.0)
    return np.array([-reach, -4, -2, 0, 2, 4, reach])


def merge_edges(edges: Array, cuts: Array) -> Array:
    """`edges` with `cuts` added along the last axis. A cut that is NaN or out of range gives an empty panel."""
    edges = np.broadcast_to(edges, (*cuts.shape[:-1], edges.shape[-1]))
    low, high = edges[..., :1], edges[..., -1:]
    return np.sort(np.concatenate([edges, np.clip(np.where(np.isnan(cuts), high, cuts), low, high)], axis=-1))


def switches(expressions: Iterable[Expr]) -> list[Expr]:
    """Expressions that change sign wherever one of `expressions` has a kink or a jump."""
    found: set[Expr] = set()
    for expression in expressions:
        for node in sympy.preorder_traversal(expression):
            if isinstance(node, (sympy.Abs, sympy.sign, sympy.Heaviside)):
                found.add(node.args[0])
            elif isinstance(node, (sympy.Max, sympy.Min)):
                found.update(first - second for first, second in combinations(node.args, 2))
            elif isinstance(node, (sympy.floor, sympy.ceiling)):
                found.add(sympy.sin(sympy.pi * node.args[0]))
            elif isinstance(node, Relational):
                found.add(node.lhs - node.rhs)
    return sorted(found, key=sympy.default_sort_key)


def crossings(function: Callable[[Array, Array], Array], field: Array, grid: Array) -> Array:
    """For each field, the u between the ends of `grid` at which function(field, u) changes sign, padded with NaN."""
    fields = np.reshape(field, (-1, 1))
    grid = np.broadcast_to(grid, (*np.shape(field), grid.shape[-1])).reshape(len(fields), -1)
    with np.errstate(all="ignore"):
        above = np.broadcast_to(function(fields, grid), grid.shape) > 0
        changes = above[:, 1:] != above[:, :-1]
        row, column = np.nonzero(changes)
        low, high, side = grid[row, column], grid[row, column + 1], above[row, column]
        for _ in range(52 if row.size else 0):
            middle = (low + high) / 2
            same = (function(fields[row, 0], middle) > 0) == side
            low, high = np.where(same, middle, low), np.where(same, high, middle)
    roots = np.full((len(fields), changes.sum(axis=1).max(initial=0)), np.nan)
    roots[row, changes.cumsum(axis=1)[row, column] - 1] = (low + high) / 2
    return roots.reshape(*np.shape(field), roots.shape[-1])


def zeros_on_line(function: Callable[[Array], Array]) -> list[float]:
    """Where a function of one variable changes sign, from 1e-6 to 1e6 either side of 0."""
    grid = 1e-4 * np.sinh(np.linspace(-24, 24, 2401))
    roots = crossings(lambda _, x: function(x), np.zeros(()), grid)
    return [float(f"{root:.14g}") if abs(root) > 1e-18 else 0.0 for root in roots]


def subdivide(edges: Array, parts: int) -> Array:
    """Each panel cut into equal parts."""
    inner = edges[..., :-1, None] + np.diff(edges)[..., None] * np.arange(parts) / parts
    return np.concatenate([inner.reshape(*edges.shape[:-1], -1), edges[..., -1:]], axis=-1)
