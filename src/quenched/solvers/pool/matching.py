"""One pass of the equations on a table: from the fields to Gaussian sites, and back. It needs only NumPy.

Each row enters as a Gaussian site of variance s. With P = (K + diag s)^-1, row i has the cavity response
c_i = 1 / P_ii - s_i, and feels row j through the coupling C_ij = -P_ij / (P_ii P_jj), with C_ii = 0. Written in these
terms, nothing divides by a site's precision, which may be zero or negative, and K is never inverted. The conjugates are
those of one example, which a `Draw` weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from quenched.solvers.fields import Conjugates, Fields
from quenched.support.arrays import Array, Indices, Numbers

# Guards at the level of rounding, relative to K(x, x): the weakest site, the sharpest site and the smallest response.
WEAKEST_SITE = 1e-30
SHARPEST_SITE = 1e-12
SMALLEST_RESPONSE = 1e-16


class GaussianField(Protocol):
    """The prior together with one Gaussian site a row."""

    response: Array
    """The cavity response c."""
    log_det: float
    """ln |det(K + diag s)| + sum of ln |P_ii|."""

    def couple(self, x: Array) -> Array:
        """C x, for a vector or a matrix."""

    def couple_squared(self, x: Array) -> Array:
        """The product of x with the matrix of C_ij^2."""

    def coupling_rows(self, rows: Indices) -> Array:
        """Those rows of C."""

    def intercept(self, drive: Array) -> float:
        """The mean of the unpenalised constant, where the field has one, for the drive that gives r = C drive."""


@dataclass(frozen=True)
class Draw:
    """How training sets are drawn. `rate` is how often a row is trained on: m / (N - 1) for holdout, else m / N."""

    rate: Numbers
    holdout: bool


@dataclass(frozen=True)
class PoolPass:
    """What one pass computed: `fields` are its result, from these `conjugates`."""

    fields: Fields
    conjugates: Conjugates
    field: GaussianField
    site_variance: Array
    drive: Array


def force_variance(conjugates: Conjugates, V: Array, draw: Draw) -> Array:
    """The variance over training sets of the force that a row exerts, less the part that is linear in its field."""
    if not draw.holdout:
        return draw.rate * -conjugates.Q_hat
    linear = conjugates.force**2 + V * conjugates.delta_Q_hat**2
    # Bessel's inequality makes the excess non-negative, and it is exactly 0 for a quadratic h.
    excess = -conjugates.Q_hat - linear
    return draw.rate * ((1 - draw.rate) * linear + np.where(excess > 1e-13 * linear, excess, 0.0))


def feedback(conjugates: Conjugates, V: Array, draw: Draw) -> Array:
    """The part of `force_variance` that is V itself, fed back."""
    return draw.rate * (1 - draw.rate if draw.holdout else 1) * conjugates.delta_Q_hat**2 * V


def site_variances(conjugates: Conjugates, G: Array, draw: Draw, prior: Array) -> tuple[Array, Array]:
    """The stiffness a = rate A of each row, and the variance s of the Gaussian site that matches it."""
    stiffness = draw.rate * conjugates.delta_Q_hat
    stiffness = np.where(np.abs(stiffness) * prior < WEAKEST_SITE, WEAKEST_SITE / prior, stiffness)
    variance = 1 / stiffness - G if draw.holdout else 1 / stiffness
    return stiffness, np.where(stiffness > 0, np.maximum(variance, SHARPEST_SITE * prior), variance)


def take_pass(
    fields: Fields,
    conjugates: Conjugates,
    factorise: Callable[[Array], GaussianField],
    draw: Draw,
    prior: Array,
    refresh: Callable[[Fields], Conjugates] | None = None,
) -> PoolPass:
    """Match a site to each row's conjugates (J19), and find the fields that these sites produce (J22, J24).

    With `refresh`, V is computed from conjugates taken again at the new R and G, which saves about one pass a solve.
    """
    stiffness, variance = site_variances(conjugates, fields.G, draw, prior)
    field = factorise(variance)
    c = np.maximum(field.response, SMALLEST_RESPONSE * prior)
    drive = (fields.R + draw.rate * conjugates.force / stiffness) / (c + variance)
    r = field.couple(drive)
    # Population sampling works with the marginal fields, in which a row also feels its own site.
    kept, own = (1.0, 0.0) if draw.holdout else (variance / (c + variance), c)
    R, G = kept * r + own * drive, kept * c
    if refresh is not None:
        conjugates = refresh(Fields(R, fields.V, G))
        stiffness = site_variances(conjugates, G, draw, prior)[0]
    noise = force_variance(conjugates, fields.V, draw) / (stiffness * (c + variance)) ** 2
    V = kept**2 * np.maximum(field.couple_squared(noise), 0.0) + own**2 * noise
    return PoolPass(Fields(R, V, G), conjugates, field, variance, drive)


def total_free_energy(last: PoolPass, local_value: Array, draw: Draw, zero_temperature: bool) -> float:
    """-[ln Z]: the Gaussian part plus the sites, less their overlap. `local_value` is E[L] at `last.fields`.

    It is stationary in the sites, so its error is of second order in the residual.
    """
    R, V, G = last.fields
    s = last.site_variance
    precision = 1 / (G + s) if draw.holdout else 1 / s
    force = last.drive - precision * R if draw.holdout else last.drive / (1 - G / s) - precision * R
    entropy = last.field.log_det - (0.0 if draw.holdout else np.sum(np.log1p(-G / s) + G / s))
    energy = 0.5 * (force @ R - precision @ V) - np.sum(draw.rate * local_value)
    return float(energy if zero_temperature else energy + 0.5 * entropy)
