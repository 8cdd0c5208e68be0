"""Random features as Gaussian ones with the same covariances, which is exact as their number grows."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from sympy import Expr

from quenched.codegen.compiler import compile_bare
from quenched.errors import InputError
from quenched.expressions import as_expression
from quenched.expressions.symbols import user_symbol
from quenched.numerics.rules import panel_nodes
from quenched.replicas import GaussianAverage
from quenched.sites.staging import SUPPLIER, Staged
from quenched.support.arrays import Array

u = user_symbol("u")


@dataclass(frozen=True)
class RandomFeatures:
    """activation(F x / sqrt(D)) for D standard normal inputs, and a standard normal F with `width` D rows."""

    activation: Expr
    width: float
    ridge: float

    @cached_property
    def moments(self) -> tuple[float, float, float]:
        """The activation acts as k0 + k1 u + k z, with z an independent normal. These are k0, k1 and k^2."""
        return _moments(self.activation)

    def levels(self) -> tuple[Array, Array, Array]:
        """The variance of each level's features, its share of them, and the teacher's coefficient there.

        The eigenvalues x of F F' / D follow the law of Marchenko and Pastur. A feature of variance k1^2 x + k^2 has
        the covariance k1 sqrt(x) with one direction of the inputs.
        """
        width, (_, slope, rest) = self.width, self.moments
        # In the angle the law is smooth, but near a width of 1 it changes quickly at its lower edge.
        angle, weight = panel_nodes(np.append(0.0, math.pi * 2.0 ** np.arange(-24, 1)), 10)
        x = (1 - math.sqrt(width)) ** 2 + 4 * math.sqrt(width) * np.sin(angle / 2) ** 2
        share = weight * np.sin(angle) ** 2 / x
        share *= min(1.0, 1 / width) / share.sum()
        if width > 1 and rest:
            x, share = np.append(x, 0.0), np.append(share, 1 - 1 / width)
        variances = slope**2 * x + rest
        return variances, share, np.sqrt(width * slope**2 * x / variances)


def read_activation(source: str | Expr) -> Expr:
    activation = as_expression(source, "the activation")
    if activation.free_symbols != {u}:
        raise InputError(f"The activation must be an expression in u alone, such as tanh(u), not {activation}.")
    return activation


@lru_cache(maxsize=32)
def _moments(activation: Expr) -> tuple[float, float, float]:
    staged = Staged([GaussianAverage(integrand, u) for integrand in (activation, u * activation, activation**2)])
    with np.errstate(all="ignore"):
        mean, slope, square = map(float, compile_bare(staged.results, [SUPPLIER])(staged.supplier(1e-12)))
    if not math.isfinite(mean + slope + square):
        raise InputError(
            f"The activation {activation} must be real, with a finite mean square for a standard normal u."
        )
    # What is left of an odd, an even or a linear activation is the error of the quadrature.
    rest, small = square - mean**2 - slope**2, 1e-10
    mean, slope = (x if abs(x) > small * math.sqrt(square) else 0.0 for x in (mean, slope))
    if not (slope or rest > small * square):
        raise InputError(f"The activation {activation} is constant, so its features say nothing.")
    return mean, slope, rest if rest > small * square else 0.0
