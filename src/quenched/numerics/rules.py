"""Fixed Gauss rules, and the edges of the panels that they go on."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy.special import ndtri

from quenched.support.arrays import Array, Numbers

_THINNEST = 1e-9


@cache
def gauss_rule(order: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


@cache
def normal_rule(order: int) -> tuple[Array, Array]:
    """Gauss-Hermite nodes and weights for the standard normal."""
    nodes, weights = hermite_e.hermegauss(order)
    return nodes, weights / weights.sum()


def panel_nodes(edges: Array, order: int) -> tuple[Array, Array]:
    """Nodes and weights of the panels between consecutive `edges`, along the last axis."""
    nodes, weights = gauss_rule(order)
    widths = np.diff(edges)[..., None]
    shape = (*edges.shape[:-1], widths.shape[-2] * order)
    return (edges[..., :-1, None] + widths * nodes).reshape(shape), (widths * weights).reshape(shape)


def order_for(tolerance: float) -> int:
    """Nodes a panel, for an integrand that is smooth on the scale of the panel."""
    return int(np.clip(math.ceil(2 - 0.7 * math.log10(tolerance)), 4, 12))


def normal_pdf(x: Numbers) -> Array:
    """exp(-x^2 / 2) / sqrt(2 pi)."""
    return np.exp(-0.5 * np.square(np.minimum(np.abs(x), 1e3))) / np.sqrt(2 * np.pi)


def normal_edges(tolerance: float) -> Array:
    """Panels for a standard normal, far enough out that low moments lose less than `tolerance`."""
    reach = max(-float(ndtri(1e-3 * tolerance)), 5.0)
    return np.array([-reach, -4, -2, 0, 2, 4, reach])


def merge_edges(edges: Array, cuts: Array) -> Array:
    """`edges` with `cuts` added along the last axis. A cut that is NaN or out of range gives an empty panel."""
    edges = np.broadcast_to(edges, (*cuts.shape[:-1], edges.shape[-1]))
    low, high = edges[..., :1], edges[..., -1:]
    return np.sort(np.concatenate([edges, np.clip(np.where(np.isnan(cuts), high, cuts), low, high)], axis=-1))


def subdivide(edges: Array, parts: int) -> Array:
    """Each panel cut into equal parts."""
    inner = edges[..., :-1, None] + np.diff(edges)[..., None] * np.arange(parts) / parts
    return np.concatenate([inner.reshape(*edges.shape[:-1], -1), edges[..., -1:]], axis=-1)


def graded_edges(edges: Array, cuts: Array | Sequence[float], width: float) -> Array:
    """`edges`, and more at each cut and at distances from it that triple, starting from `width`."""
    width = min(max(width, _THINNEST), 1.2)
    distances = width * 3.0 ** np.arange(max(0, math.ceil(math.log(1.2 / width, 3))))
    added = np.add.outer(np.asarray(cuts), np.concatenate([-distances, [0], distances])).ravel()
    return np.unique(np.concatenate([edges, added[np.abs(added) < edges[-1]]]))
