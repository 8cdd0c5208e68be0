"""What a back end is: a grid of sites that can be refined, and the Gaussian field on it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from quenched.distributions.density import Density
from quenched.kernels import Kernel
from quenched.numerics.panels import Panels, lagrange_basis
from quenched.numerics.rules import gauss_rule
from quenched.solvers.two_point import TwoPoint
from quenched.support.arrays import Array, Indices, Mask

_PARTNER_ORDER = 6
_BLOCK = 50_000


class GridField(TwoPoint):
    """The inverse G = (K^-1 + p U)^-1, for a potential U: its diagonal, and what it does to a function."""

    log_det: float  # ln det(1 + K p U)

    @abstractmethod
    def mean(self, source: Array) -> Array:
        """[G(x, x') source(x')]_{x'}."""

    @abstractmethod
    def norm(self, source: Array) -> float:
        """R K^-1 R, the squared norm of that mean."""


class Grid(ABC):
    """Sites x with probabilities `weights`, and a way to invert K^-1 + p U on them."""

    x: Array
    weights: Array
    edges: Array  # of pieces on which a Gauss rule resolves the fields
    prior: Array  # K(x, x)
    rounding: float  # the smallest G / K that the back end can tell from 0

    @property
    def accuracy(self) -> float:
        """The discretisation error that the back end can reach cheaply."""
        return 1e-7

    def release(self) -> None:  # noqa: B027
        """Drop large arrays that can be computed again."""

    @abstractmethod
    def field(self, potential: Array) -> GridField:
        """Raises ArithmeticError or LinAlgError where K^-1 + p U is not positive."""

    @abstractmethod
    def doubled(self) -> Self | None:
        """The grid with half the spacing, or None if that is past the limit on its size."""

    @abstractmethod
    def interpolate(self, values: Array, x: Array) -> Array:
        """Values at the sites, carried to any x in the interval."""

    def adapted(self, profiles: Sequence[Array], tolerance: float) -> Self | None:
        """A grid that is finer where the profiles are rough, or None if there is no call or no room for one."""
        return None


class PanelGrid(Grid):
    """A grid of Gauss panels, which are halved where needed."""

    def __init__(self, density: Density, kernel: Kernel, panels: Panels, most_sites: int) -> None:
        self.density, self.kernel, self.panels, self.most_sites = density, kernel, panels, most_sites
        self.x, self.weights, self.edges = panels.nodes, density.weights(panels), panels.edges
        self.prior = kernel.diagonal(self.x)

    def doubled(self) -> Self | None:
        return self._split(np.ones(len(self.panels), dtype=bool), self.most_sites)

    def adapted(self, profiles: Sequence[Array], tolerance: float) -> Self | None:
        errors, masses = np.zeros(len(self.panels)), self.panels.by_panel(self.weights).sum(axis=1)
        for profile in profiles:
            values = profile * self.weights / self.panels.lengths
            shares = self.panels.integrals(np.abs(values))
            if shares.sum() > 0:
                missed = self.panels.roughness(values) * self.panels.widths
                # A Gauss rule has twice the order of interpolation at its nodes. Count on most of that.
                missed *= (missed / (shares + missed + 1e-300)) ** 0.75
                # Each panel's mass is exact, so a rough pdf does no harm where the profile is flat.
                bound = masses * np.ptp(self.panels.by_panel(profile), axis=1)
                errors = np.maximum(errors, np.minimum(missed, bound) / shares.sum())
        if errors.sum() < tolerance:
            return None
        # Room is left for one doubling, since that is how the error is measured.
        return self._split(errors > max(tolerance / len(errors), errors.max() / 1000), self.most_sites // 2)

    def interpolate(self, values: Array, x: Array) -> Array:
        panel, position = self.panels.locate(x)
        return (self.panels.by_panel(values)[panel] * lagrange_basis(self.panels.order, position)).sum(axis=1)

    def _split(self, chosen: Mask, most_sites: int) -> Self | None:
        finer = self.panels.split(chosen)
        if len(finer) == len(self.panels) or len(finer.nodes) > most_sites:
            return None
        return type(self)(self.density, self.kernel, finer, self.most_sites)

    def partners(self, nearest: Array, farthest: Array) -> Iterator["Partners"]:
        """For each site x, a rule for x' in (x, farthest) that closes in on x down to the distance `nearest`.

        G(x, x') may be far narrower than a panel, and at zero noise J53 has a logarithmic singularity at x' = x.
        """
        edges, (nodes, weights) = self.panels.edges, gauss_rule(_PARTNER_ORDER)
        steps = 3.0 ** np.arange(int(np.log(np.max((farthest - self.x) / nearest).clip(1)) / np.log(3)) + 1)
        occupied = np.flatnonzero(self.weights)
        for sites in np.array_split(occupied, 1 + len(occupied) * (len(edges) + len(steps)) // _BLOCK):
            x, end = self.x[sites, None], farthest[sites, None]
            within = edges[(edges > x.min()) & (edges < end.max())]
            cuts = np.hstack([x, end, x + nearest[sites, None] * steps, np.tile(within, (len(x), 1))])
            cuts = np.sort(np.clip(cuts, x, end), axis=1)
            row, piece = np.nonzero(np.diff(cuts, axis=1) > 0)
            start, width = cuts[row, piece, None], np.diff(cuts, axis=1)[row, piece, None]
            other, site = (start + width * nodes).ravel(), np.repeat(sites[row], _PARTNER_ORDER)
            panel, position = self.panels.locate(other)
            pdf = np.nan_to_num(self.density.pdf_at(other), posinf=0)
            weight = 2 * self.weights[site] * (width * weights).ravel() * pdf
            yield Partners(self.panels, site, panel, position, lagrange_basis(self.panels.order, position), weight)


@dataclass(frozen=True)
class Partners:
    """Pairs x < x', where x is a site and x' lies anywhere in a panel."""

    panels: Panels
    site: Indices
    panel: Indices
    position: Array
    basis: Array
    weight: Array

    def first(self, values: Array) -> Array:
        return values[self.site]

    def second(self, values: Array) -> Array:
        return np.einsum("pk,pk->p", self.panels.by_panel(values)[self.panel], self.basis)
