"""Averages over the label at each input, [...]_{y|x}."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quenched.distributions.labels.base import Channel
from quenched.numerics.rules import panel_nodes
from quenched.support.arrays import Array

_MOMENTS = ("value", "slope", "curvature", "slope_squared", "curvature_squared")


@dataclass(frozen=True)
class LocalAverages:
    """E[L], E[L'], -E[L''], E[L'^2] and E[L''^2] at each site, averaged over its labels too."""

    value: Array
    slope: Array
    curvature: Array
    slope_squared: Array
    curvature_squared: Array


class Labels:
    """The label distribution at given values of the teacher's field."""

    def __init__(self, model: Any, channel: Channel, teacher: Array, tolerance: float = 1e-8) -> None:
        self.model, self.channel, self.teacher = model, channel, teacher
        self.y, self.chances = channel.nodes(teacher, tolerance)
        self.mean = (self.y * self.chances).sum(axis=1)
        # Where h depends on y - f alone, Gaussian noise on y is the same as more variance of f, with no quadrature.
        self.folded = channel.additive_noise is not None and model.likelihood.depends_on_residual

    def averages(self, R: Array, V: Array, G: Array) -> LocalAverages:
        """The local terms' moments for the fields at the sites."""
        if self.folded:
            moments = self.model.moments(R, V + self.channel.additive_noise, G, self.teacher)
            return LocalAverages(*(np.broadcast_to(getattr(moments, name), R.shape) for name in _MOMENTS))
        site, node = np.nonzero(self.chances > 1e-13)
        moments, chances = self.model.moments(R[site], V[site], G[site], self.y[site, node]), self.chances[site, node]
        return LocalAverages(*(np.bincount(site, chances * getattr(moments, name), len(R)) for name in _MOMENTS))

    def nodes_near(self, R: Array, V: Array) -> tuple[Array, Array]:
        """Labels and their chances, placed to average a loss that has a kink at y = f, where f is Normal(R, V)."""
        noise = self.channel.additive_noise
        if not noise:
            return self.y, self.chances
        centre, width = ((R - self.teacher) / noise**0.5)[:, None], np.sqrt(V / noise)[:, None]
        plain = np.broadcast_to([-7, -5, -3.3, -2, -1, 0, 1, 2, 3.3, 5, 7], (len(R), 11))
        edges = np.sort(np.clip(np.hstack([plain, centre + np.minimum(width, 1) * [-4, -1.5, 0, 1.5, 4]]), -7, 7))
        z, widths = panel_nodes(edges, 4)
        chances = widths * np.exp(-(z**2) / 2)
        # A tilt of a few parts in a million makes the first four moments exact, and so every squared error.
        powers = z[..., None] ** np.arange(5)
        gram = (powers * chances[..., None]).transpose(0, 2, 1) @ powers
        tilt = np.linalg.solve(gram, np.array([1.0, 0, 1, 0, 3]))
        return self.teacher[:, None] + noise**0.5 * z, chances * np.einsum("ijk,ik->ij", powers, tilt)
