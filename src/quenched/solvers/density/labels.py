"""Averages over the label at each input, [...]_{y|x}."""

import numpy as np

from quenched.distributions.labels.base import Channel
from quenched.numerics.rules import panel_nodes
from quenched.sites.runtime.sites import Conjugates
from quenched.solvers.site import Site
from quenched.support.arrays import Array


class SiteLabels:
    """The label distribution at given values of the teacher's field."""

    def __init__(self, model: Site, channel: Channel, teacher: Array, tolerance: float = 1e-8) -> None:
        self.model, self.channel, self.teacher = model, channel, teacher
        self.y, self.chances = channel.nodes(teacher, tolerance)
        self.mean = (self.y * self.chances).sum(axis=1)
        # Where h depends on y - f alone, Gaussian noise on y is the same as more variance of f, with no quadrature.
        folds = model.likelihood.depends_on_residual and model.lowering.averaged
        self.folded_noise = channel.additive_noise if folds else None

    def conjugates(self, size: float, R: Array, V: Array, G: Array) -> Conjugates:
        """The local equations at each site, averaged over its labels."""
        if self.folded_noise is not None:
            return self.model.conjugates(size, R, V + self.folded_noise, G, self.teacher)
        site, node = np.nonzero(self.chances > 1e-13)
        terms, chances = (
            self.model.conjugates(size, R[site], V[site], G[site], self.y[site, node]),
            self.chances[site, node],
        )
        return Conjugates(*(np.bincount(site, chances * term, len(R)).astype(float) for term in terms))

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
