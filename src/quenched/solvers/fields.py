"""The two halves of a pass on a table or a density, and the loop between them. It needs only NumPy.

The sites turn fields into their conjugates (J19), and the prior's side turns those back into fields (J22, J24).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from quenched.sites.runtime.sites import LocalMoments
from quenched.solvers.loop import Iteration, Output, iterate
from quenched.support.arrays import Array


class Fields(NamedTuple):
    """At each site: the mean and the variance of the prediction over training sets, and the posterior variance."""

    R: Array
    V: Array
    G: Array

    def coordinates(self) -> "Coordinates":
        return Coordinates(self.R, np.sqrt(self.V), np.log(self.G))


class Coordinates(NamedTuple):
    """The state that the loop mixes. Any values of it are valid fields."""

    R: Array
    deviation: Array
    log_G: Array

    def fields(self) -> Fields:
        return Fields(self.R, self.deviation**2, np.exp(self.log_G))


class Conjugates(NamedTuple):
    """The conjugates at each site, and the moments that they come from.

    `force` is -(R_hat + R delta_Q_hat), kept apart because that sum cancels where the noise is small.
    """

    delta_Q_hat: Array
    Q_hat: Array
    R_hat: Array
    force: Array
    moments: LocalMoments


def form_conjugates(moments: LocalMoments, R: Array, size: float = 1.0) -> Conjugates:
    """J19, for `size` examples."""
    delta_Q_hat, force = size * moments.curvature, size * moments.slope
    return Conjugates(delta_Q_hat, -size * moments.slope_squared, -force - R * delta_Q_hat, force, moments)


class PriorSide(Protocol[Output]):
    """The Gaussian half of the equations for one kind of data, at one size."""

    def respond(self, conjugates: Conjugates, fields: Fields) -> tuple[Fields, Output]:
        """The next fields, from the conjugates of `fields`; and whatever else is worth keeping of the pass."""

    def residual(self, state: Coordinates, image: Coordinates, last: Output) -> float:
        """How far a pass moved the fields, relative to what matters in them."""

    def mixing_weights(self, image: Coordinates, last: Output) -> Coordinates:
        """Factors that put the coordinates on one scale."""


def find_fields(
    conjugates: Callable[[Fields], Conjugates],
    prior: PriorSide[Output],
    start: Fields,
    *,
    tolerance: float,
    max_iterations: int,
    damping: float = 1.0,
) -> Iteration[Output]:
    """Alternate the two halves until the fields stand still."""

    def update(state: Array) -> tuple[Array, Output]:
        fields = Coordinates(*state).fields()
        if not np.isfinite(fields).all():
            raise FloatingPointError("the fields are not finite")
        image, last = prior.respond(conjugates(fields), fields)
        return np.array(image.coordinates()), last

    return iterate(
        update,
        np.array(start.coordinates()),
        tolerance=tolerance,
        max_iterations=max_iterations,
        residual=lambda state, image, last: prior.residual(Coordinates(*state), Coordinates(*image), last),
        limit=lambda proposal, plain: np.array(_held_near(Coordinates(*proposal), Coordinates(*plain))),
        weights=lambda image, last: np.array(prior.mixing_weights(Coordinates(*image), last)),
        damping=damping,
    )


def _held_near(proposal: Coordinates, plain: Coordinates) -> Coordinates:
    """Keep an extrapolation within a factor of 2 in sqrt(V), and of e in G, of the plain step."""
    deviation = np.minimum(np.maximum(proposal.deviation, plain.deviation / 2), 2 * plain.deviation)
    return Coordinates(proposal.R, deviation, np.minimum(np.maximum(proposal.log_G, plain.log_G - 1), plain.log_G + 1))
