"""One pass of the equations on a table: from the fields to Gaussian sites, and back. It needs only NumPy.

Each row enters as a Gaussian site of variance s. With P = (K + diag s)^-1, row i has the cavity response
c_i = 1 / P_ii - s_i, and feels row j through the coupling C_ij = -P_ij / (P_ii P_jj), with C_ii = 0. Written in these
terms, nothing divides by a site's precision, which may be zero or negative, and K is never inverted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from quenched.support.arrays import Array

# Guards at the level of rounding, relative to K(x, x): the weakest site, the sharpest site and the smallest response.
WEAKEST_SITE = 1e-30
SHARPEST_SITE = 1e-12
SMALLEST_RESPONSE = 1e-16


class Fields(NamedTuple):
    """At each row: the mean and the variance of the prediction over training sets, and the posterior variance."""

    R: Array
    V: Array
    G: Array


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

    def coupling_rows(self, rows: Array) -> Array:
        """Those rows of C."""

    def intercept(self, drive: Array) -> float:
        """The mean of the unpenalised constant, where the field has one, for the drive that gives r = C drive."""


@dataclass(frozen=True)
class Draw:
    """How training sets are drawn. `rate` is how often a row is trained on: m / (N - 1) for holdout, else m / N."""

    rate: Array | float
    holdout: bool


@dataclass(frozen=True)
class Pass:
    """What one pass computed: `fields` are its result, from the local `moments`."""

    fields: Fields
    moments: Any
    field: GaussianField
    site_variance: Array
    drive: Array


def force_variance(moments: Any, V: Array, draw: Draw) -> Array:
    """The variance over training sets of the force that a row exerts, less the part that is linear in its field."""
    if not draw.holdout:
        return draw.rate * moments.slope_squared
    linear = moments.slope**2 + V * moments.curvature**2
    # Bessel's inequality makes the excess non-negative, and it is exactly 0 for a quadratic h.
    excess = moments.slope_squared - linear
    return draw.rate * ((1 - draw.rate) * linear + np.where(excess > 1e-13 * linear, excess, 0.0))


def feedback(moments: Any, V: Array, draw: Draw) -> Array:
    """The part of `force_variance` that is V itself, fed back."""
    return draw.rate * (1 - draw.rate if draw.holdout else 1) * moments.curvature**2 * V


def site_variances(moments: Any, G: Array, draw: Draw, prior: Array) -> tuple[Array, Array]:
    """The stiffness a = rate A of each row, and the variance s of the Gaussian site that matches it."""
    stiffness = draw.rate * moments.curvature
    stiffness = np.where(np.abs(stiffness) * prior < WEAKEST_SITE, WEAKEST_SITE / prior, stiffness)
    variance = 1 / stiffness - G if draw.holdout else 1 / stiffness
    return stiffness, np.where(stiffness > 0, np.maximum(variance, SHARPEST_SITE * prior), variance)


def take_pass(
    fields: Fields,
    moments: Any,
    factorise: Callable[[Array], GaussianField],
    draw: Draw,
    prior: Array,
    refresh: Callable[[Array, Array, Array], Any] | None = None,
) -> Pass:
    """Match a site to each row's local moments (J19), and find the fields that these sites produce (J22, J24).

    With `refresh`, V is computed from moments taken again at the new R and G, which saves about one pass a solve.
    """
    stiffness, variance = site_variances(moments, fields.G, draw, prior)
    field = factorise(variance)
    c = np.maximum(field.response, SMALLEST_RESPONSE * prior)
    drive = (fields.R + draw.rate * moments.slope / stiffness) / (c + variance)
    r = field.couple(drive)
    # Population sampling works with the marginal fields, in which a row also feels its own site.
    kept, own = (1.0, 0.0) if draw.holdout else (variance / (c + variance), c)
    R, G = kept * r + own * drive, kept * c
    if refresh is not None:
        moments = refresh(R, fields.V, G)
        stiffness = site_variances(moments, G, draw, prior)[0]
    noise = force_variance(moments, fields.V, draw) / (stiffness * (c + variance)) ** 2
    V = kept**2 * np.maximum(field.couple_squared(noise), 0.0) + own**2 * noise
    return Pass(Fields(R, V, G), moments, field, variance, drive)


def total_free_energy(last: Pass, local_value: Array, draw: Draw, zero_temperature: bool) -> float:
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
