"""The two halves of a pass on a table or a density, and the loop between them. It needs only NumPy.

The sites turn fields into their conjugates (J19), and the prior's side turns those back into fields (J22, J24).
Both are compiled from the derived equations: a back end has only the primitives that `Loads` names.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from quenched.sites.runtime.sites import Conjugates, Loads
from quenched.solvers.loop import Iteration, Output, iterate
from quenched.support.arrays import Array

NEGATIVE_VARIANCE = "The equations make V, which is a variance, negative. Check the signs of Q_hat and of V's equation."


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


class Local(NamedTuple):
    """The compiled equations at each site: the conjugates, and what the order-parameter equations make of them."""

    conjugates: Conjugates
    loads: Loads


def for_each_field(inverses: list[Output]) -> list[Output]:
    """The inverse that G, R and V each use, from one for each of `Loads.potentials`."""
    return inverses * (3 // len(inverses))


def negative_share(variance: Array, noise: Array) -> float:
    """The part of V, by size, that is below 0 by more than rounding. Derived equations keep the noise above 0."""
    if noise.min() >= 0 or variance.min() >= -1e-6 * np.abs(variance).max():
        return 0.0
    return float(np.maximum(-variance, 0).sum() / np.abs(variance).sum())


class PriorSide(Protocol[Output]):
    """The Gaussian half of the equations for one kind of data, at one size."""

    def respond(self, local: Local, fields: Fields) -> tuple[Fields, Output]:
        """The next fields, from the equations at `fields`; and whatever else is worth keeping of the pass."""

    def residual(self, state: Coordinates, image: Coordinates, last: Output) -> float:
        """How far a pass moved the fields, relative to what matters in them."""

    def mixing_weights(self, image: Coordinates, last: Output) -> Coordinates:
        """Factors that put the coordinates on one scale."""


def find_fields(
    local: Callable[[Fields], Local],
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
        image, last = prior.respond(local(fields), fields)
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
