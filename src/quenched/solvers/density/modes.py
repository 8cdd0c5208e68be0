"""Sums over all the Fourier modes of a periodic kernel, at a cost that does not depend on how many matter."""

from collections.abc import Callable
from functools import cache

import numpy as np

from quenched.numerics.rules import gauss_rule
from quenched.support.arrays import Array

_LAST_MODE = 2.0**52


@cache
def tail_rule(head: int) -> tuple[Array, Array]:
    """Modes and weights for a sum over k > head of a function that is smooth along even k and along odd k.

    The sum is cut into blocks that grow geometrically, and interpolation at 8 whole k sums each.
    """
    nodes = gauss_rule(8)[0]
    edges = 2 * np.round(head / 2 * 2 ** np.arange(0, np.log2(_LAST_MODE / head), 0.25))
    terms = np.diff(edges)[:, None] / 2
    steps = np.floor(terms * nodes)
    # The mean of u^j over the midpoints u of n equal cells of [-1, 1], by the Euler-Maclaurin formula.
    j, h = np.arange(8), 2 / terms
    means = 1 / (j + 1) - h**2 * j / 24 + 7 * h**4 * j * (j - 1) * (j - 2) / 5760
    means = (means - (j == 6) * 31 * h**6 / 1344) * (j % 2 == 0)
    powers = ((2 * steps + 1) / terms - 1)[:, None, :] ** j[:, None]
    weights = (terms * np.linalg.solve(powers, means[..., None])[..., 0]).ravel()
    odd = (edges[:-1, None] + 1 + 2 * steps).ravel()
    return np.concatenate([odd, odd + 1]), np.concatenate([weights, weights])


def mode_rule(eigenvalues: Callable[[Array], Array], head: int = 1024) -> tuple[Array, Array]:
    """Eigenvalues and their multiplicities, for sums over all modes of functions that vanish with the eigenvalue."""
    tail, weights = tail_rule(head)
    values = eigenvalues(np.concatenate([np.arange(head + 1), tail]))
    counts = np.concatenate([[1.0], np.full(head, 2.0), 2 * weights])
    return values[values > 0], counts[values > 0]


def cosine_sum(coefficients: Callable[[Array], Array], distances: Array) -> Array:
    """The sum over all k of c(|k|) cos(2 pi k d), for 0 < d < 1/2.

    Along each parity c is taken as piecewise linear between knots, which are every mode at first and then 0.3% apart.
    Summing by parts twice leaves one Fejer kernel for each knot.
    """
    steps = np.unique(np.round(np.exp(np.arange(0, np.log(_LAST_MODE / 2), 0.003))))
    near = np.minimum(distances, 0.5 - distances)
    total = np.zeros_like(distances)
    for knots, sign in ((np.append(0, 2 * steps), 1), (2 * steps - 1, np.where(distances > 0.25, -1, 1))):
        slopes = np.diff(coefficients(knots)) / np.diff(knots)
        bends = np.diff(slopes, prepend=0.0, append=0.0)
        fejer = np.sin(np.pi * near[:, None] * knots[bends != 0]) ** 2 @ bends[bends != 0]
        total += sign * 2 * fejer / np.sin(2 * np.pi * near) ** 2
    return total
