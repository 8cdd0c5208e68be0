"""Averages over the label at each input, [...]_{y|x}."""

import numpy as np

from quenched.distributions.labels.base import Channel
from quenched.numerics.quadrature import between_edges, integrate_panels, panel_rule
from quenched.numerics.rules import panel_nodes
from quenched.sites.runtime.sites import Conjugates
from quenched.solvers.site import Site
from quenched.support.arrays import Array, Indices


class SiteLabels:
    """The label distribution at given values of the teacher's field."""

    def __init__(self, model: Site, channel: Channel, teacher: Array, tolerance: float = 1e-8) -> None:
        self.model, self.channel, self.teacher = model, channel, teacher
        self.y, self.chances = channel.nodes(teacher, tolerance)
        self.mean = (self.y * self.chances).sum(axis=1)
        # Where h depends on y - f alone, Gaussian noise on y is the same as more variance of f, with no quadrature.
        folds = model.likelihood.depends_on_residual and model.lowering.folds
        self.folded_noise = channel.additive_noise if folds else None
        # Fixed nodes suit the averages of h, which are smooth in y. Replaced equations need not be.
        self.adaptive = not (channel.discrete or model.lowering.folds)
        self.tolerance = tolerance

    def conjugates(self, size: float, R: Array, V: Array, G: Array) -> Conjugates:
        """The local equations at each site, averaged over its labels."""
        if self.folded_noise is not None:
            return self.model.conjugates(size, R, V + self.folded_noise, G, self.teacher)
        if self.adaptive:
            return self._on_panels(size, R, V, G)
        site, node = np.nonzero(self.chances > 1e-13)
        terms = self.model.conjugates(size, R[site], V[site], G[site], self.y[site, node])
        chances = self.chances[site, node]
        return Conjugates(*(np.bincount(site, chances * term, len(R)).astype(float) for term in terms))

    def _on_panels(self, size: float, R: Array, V: Array, G: Array) -> Conjugates:
        def integrand(u: Array, site: Indices) -> Array:
            y, density = self.channel.at(self.teacher[site], u)
            return density * np.array([np.ones_like(y), *self.model.conjugates(size, R[site], V[site], G[site], y)])

        tolerance = max(self.tolerance, 10 * self.model.tolerance * (not self.model.lowering.closed_form))
        ones = np.ones(len(R))
        panels, rule = between_edges(self.channel.edges(self.teacher, tolerance) * ones[:, None]), panel_rule(10)
        with np.errstate(all="ignore"):
            mass, *terms = integrate_panels(
                integrand, panels, rule, tolerance * ones, np.zeros((7, len(R))), 1e-13 * ones
            )
        return Conjugates(*(term / mass for term in terms))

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
