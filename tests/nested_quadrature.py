"""Parisi's recursion as one Gauss rule inside another, and leaves for it in closed form. It costs nodes^levels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp


class Plain(NamedTuple):
    """`at(h)` gives phi, phi', phi'' and the mean square of the variable. Panels end at the `cuts`."""

    at: Callable
    cuts: tuple = ()


def panels(edges, order):
    """Nodes and weights, for edges along the last axis."""
    t, w = np.polynomial.legendre.leggauss(order)
    half, shape = np.diff(edges)[..., None] / 2, (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + half * (1 + t)).reshape(shape), (half * w).reshape(shape)


def nested(leaf, mean, variances, breakpoints, *, reach=10, count=8, order=14):
    """The value, <variable^2>, and for each level the gain, <phi'^2>, <phi''> and <phi''^2>. Also <phi'>.

    Derivatives of an average come from those of the normal density, so none is passed from level to level.
    """
    h, rules = np.array(float(mean)), []
    for v in variances:
        cuts = np.clip((np.array(leaf.cuts) - h[..., None]) / np.sqrt(v), -reach, reach)
        even = np.broadcast_to(np.linspace(-reach, reach, count + 1), (*h.shape, count + 1))
        z, w = panels(np.sort(np.concatenate([even, cuts], axis=-1)), order)
        h = h[..., None] + np.sqrt(v) * z
        rules.append((z, w * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)))
    phi, slope, bend, square = leaf.at(h)
    levels = []
    for (z, w), v, x in reversed(list(zip(rules, variances, breakpoints, strict=True))):
        outer = logsumexp(x * phi, b=w, axis=-1) / x if x else (w * phi).sum(axis=-1)
        w = w * np.exp(np.where(w > 0, x * (phi - outer[..., None]), 0))
        # By parts, which counts the delta functions of phi''.
        mean_bend = slope * z / np.sqrt(v) - x * slope**2
        levels.insert(0, (w, [phi - outer[..., None], slope**2, mean_bend, bend**2, slope]))
        if x:
            first, second = (w * z).sum(axis=-1), (w * z**2).sum(axis=-1)
            phi, slope, bend = outer, first / (x * np.sqrt(v)), (second - first**2 - 1) / (x * v)
        else:
            phi = outer
    law, rows = np.array(1.0), []
    for w, terms in levels:
        law = law[..., None] * w
        rows.append([(law * term).sum() for term in terms])
    found = dict(zip(("gain", "square", "bend", "bend_squared", "slope"), np.transpose(rows), strict=True))
    return {"value": float(phi), "thermal": (law * square).sum(), **found}


def listed(spins, energy, frozen=False, cuts=()):
    s = np.array(spins, float)

    def at(h):
        exponents = h[..., None] * s - energy(s)
        if frozen:
            best = s[exponents.argmax(axis=-1)]
            return exponents.max(axis=-1), best, 0 * h, best**2
        phi = logsumexp(exponents, axis=-1)
        chances = np.exp(exponents - phi[..., None])
        return phi, chances @ s, chances @ s**2 - (chances @ s) ** 2, chances @ s**2

    return Plain(at, cuts)


def real_spin(energy, edges, order=14):
    s, w = panels(np.array(edges, float), order)
    return listed(s, lambda s: energy(s) - np.log(w))


def pattern(energy, edges, G, order=14):
    spin = real_spin(lambda f: energy(f) + f**2 / (2 * G), edges, order)

    def at(h):
        phi, mean, variance, square = spin.at(h / G)
        return phi - h**2 / (2 * G) - np.log(2 * np.pi * G) / 2, (mean - h) / G, variance / G**2 - 1 / G, square

    return Plain(at)


def wall(kappa, G, cuts=()):
    """The pattern's field must exceed kappa."""

    def at(h):
        t = (h - kappa) / np.sqrt(G)
        slope = np.exp(-(t**2) / 2 - log_ndtr(t)) / np.sqrt(2 * np.pi * G)
        return log_ndtr(t), slope, -slope * (slope + (h - kappa) / G), h**2 + G + G * slope * (h + kappa)

    return Plain(at, cuts)


def frozen_pattern(energy, G, candidates, cuts):
    """`candidates(h)` lists the points that may be the minimiser, each with its derivative by h."""

    def at(h):
        points, rates = (np.array(np.broadcast_arrays(h, *part)[1:]) for part in zip(*candidates(h), strict=True))
        costs = energy(points) + (points - h) ** 2 / (2 * G)
        f, rate = (np.take_along_axis(part, costs.argmin(axis=0)[None], 0)[0] for part in (points, rates))
        return -costs.min(axis=0), (f - h) / G, (rate - 1) / G, f**2

    return Plain(at, cuts)


def frozen_spin(energy, candidates, cuts):
    """The same for a real spin."""

    def at(h):
        points, rates = (np.array(np.broadcast_arrays(h, *part)[1:]) for part in zip(*candidates(h), strict=True))
        gains = h * points - energy(points)
        s, rate = (np.take_along_axis(part, gains.argmax(axis=0)[None], 0)[0] for part in (points, rates))
        return gains.max(axis=0), s, rate, s**2

    return Plain(at, cuts)
