"""Results that need two points: the scatter over training sets (J33, J43), and corrections to the theory (J51, J53).

The integrands are derived in `derivation.fluctuations`. This module only averages them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import sympy as sp
from scipy.sparse.linalg import LinearOperator, gmres
from sympy.codegen.cfunctions import log1p

from quenched.codegen import vectorise
from quenched.derivation.fluctuations import two_point_terms
from quenched.expressions.kinks import find_kinks
from quenched.expressions.losses import NAMED_LOSSES
from quenched.expressions.symbols import f, user_symbol, y
from quenched.numerics.rules import normal_pdf, panel_nodes
from quenched.sites.runtime.sites import Conjugates
from quenched.solvers.site import Site
from quenched.solvers.two_point import MatrixTwoPoint, Pairs, TwoPoint
from quenched.support.arrays import Array, Numbers, in_slices

_HERMITE_TERMS = 24
# Three equally likely points in the plane with zero mean and unit covariance.
_TRIANGLE = np.sqrt(2) * np.array([[np.cos(a), np.sin(a)] for a in 2 * np.pi * np.arange(3) / 3])


@dataclass(frozen=True)
class Fluctuations:
    """A solved problem whose test examples are drawn as its training examples are.

    R, V and the `noise` that V is made of are vectors over the sites of `two_point`.
    Row i of `labels` holds the labels that can occur at site i, and row i of `chances` their probabilities.
    Each method returns None where its result does not apply.
    """

    model: Site
    two_point: TwoPoint
    size: float
    R: Array
    V: Array
    noise: Array
    labels: Array
    chances: Array
    variables: Mapping[str, Array] = field(default_factory=dict)

    def test_error_std(self, loss: sp.Expr) -> float | None:
        """J33 for squared loss. Any other loss is expanded in Hermite polynomials of the prediction."""
        if not _is_squared(loss):
            return _root(self._mehler_variance(loss))
        covariance = _compiled(self.model.estimator, "test_error_covariance")
        bias = self._over_labels(self.R[:, None] - self.labels)

        def integrand(pairs: Pairs) -> Array:
            V1, V2, V12 = pairs.sandwich(self.noise)
            G1, G2, G12 = pairs.G
            return covariance(self.size, pairs.first(bias), 0, 0, V1, G1, pairs.second(bias), 0, 0, V2, G2, V12, G12)

        return _root(self.two_point.average(integrand))

    def train_error_std(self, loss: sp.Expr) -> float | None:
        """J43, for squared loss and an energy that is quadratic in f."""
        if not self._gaussian or not _is_squared(loss) or self.size < 1:
            return None
        if self._interpolates:
            return 0.0
        one, square, pair = (
            _compiled(self.model.estimator, name) for name in ("train_error", "train_error_square", "train_error_pair")
        )
        G, local = self.two_point.G[:, None], self._conjugates
        site = self.R[:, None] - self.labels, local.force, local.delta_Q_hat, self.V[:, None], G
        mean, power = (self._mean(term(self.size, *site, *site, 0, 0)) for term in (one, square))

        def connected(*arguments: Numbers) -> Array:
            return pair(*arguments) - pair(*arguments[:-2], 0, 0)

        covariance = self.two_point.average(lambda pairs: self._pair_average(connected, pairs))
        return _root(float(_train_variance(self.model.estimator)(self.size, mean, power, covariance)))

    def free_energy_correction(self) -> float | None:
        """F - F0 from J51, for an energy that is quadratic in f. It is J53 when every label is 0."""
        if not self._gaussian:
            return None
        if self._interpolates and np.ptp(self.labels, axis=1).any():
            # Two close examples with different labels have no finite mean energy.
            return None
        integrand = _compiled(self.model.estimator, "free_energy_correction")
        return _finite(self.two_point.average(lambda pairs: self._pair_average(integrand, pairs)))

    def posterior_variance_correction(self) -> float | None:
        """2 d(J53) / dU0, where U0 p(x) is added to the potential J25 and J47 is solved again."""
        if not self._gaussian or self.model.estimator == "map":
            return None
        shrinkage, G, tangent = self._shrinkage, self.two_point.G, _variance_tangent()
        # dA / dG = -A^2 for every quadratic L, so the change u of the potential obeys u = 1 + m A^2 [G^2 u].
        factor = self.size * (shrinkage / G) ** 2
        operator = LinearOperator((len(G),) * 2, lambda u: u - factor * self.two_point.squared(u), dtype=float)
        change, failed = gmres(operator, np.ones(len(G)), rtol=1e-9, restart=60, maxiter=5)

        def integrand(pairs: Pairs) -> Array:
            G1, G2, G12 = pairs.G
            A1, A2 = pairs.first(shrinkage) / G1, pairs.second(shrinkage) / G2
            return tangent(self.size, A1, A2, G1, G2, G12, *(-part for part in pairs.sandwich(change)))

        return None if failed else _finite(2 * self.two_point.average(integrand))

    @cached_property
    def _conjugates(self) -> Conjugates:
        variables = {name: values[:, None] for name, values in self.variables.items()}
        return self.model.conjugates(
            self.size, self.R[:, None], self.V[:, None], self.two_point.G[:, None], self.labels, **variables
        )

    @cached_property
    def _gaussian(self) -> bool:
        """Whether L is quadratic, with a curvature that is the same for all the labels of a site."""
        if not self.model.quadratic:
            return False
        curvature = np.broadcast_to(self._conjugates.delta_Q_hat, self.labels.shape)
        return bool(np.allclose(curvature, curvature[:, :1], rtol=1e-12, atol=0))

    @cached_property
    def _shrinkage(self) -> Array:
        """A G, which is 1 without noise. Interpolating it, rather than A, keeps that exact."""
        return self._over_labels(self._conjugates.delta_Q_hat) * self.two_point.G

    @property
    def _interpolates(self) -> bool:
        return bool(np.abs(1 - self._shrinkage).max() < 1e-13)

    @cached_property
    def _label_points(self) -> list[tuple[Array, Array]]:
        """Equally likely values of d = R - y and of d + G L' with the right means and covariances at each site.

        That is enough, since the integrands for two points have degree 2 in each.
        """
        d = self.R[:, None] - self.labels
        e = d + self.two_point.G[:, None] * self._conjugates.force
        mean_d, mean_e = self._over_labels(d), self._over_labels(e)
        if self.labels.shape[1] == 1:
            return [(mean_d, mean_e)]
        d, e = d - mean_d[:, None], e - mean_e[:, None]
        sd = np.sqrt(self._over_labels(d**2))
        unit = d / np.where(sd > 0, sd, 1)[:, None]
        along = self._over_labels(e * unit)
        across = np.sqrt(self._over_labels((e - along[:, None] * unit) ** 2))
        return [(mean_d + s * sd, mean_e + s * along + t * across) for s, t in _TRIANGLE]

    def _pair_average(self, integrand: Callable[..., Array], pairs: Pairs) -> Array:
        """Average an integrand in the symbols of `TwoPointTerms` over the labels at both points."""
        V, G = pairs.sandwich(self.noise), pairs.G
        ends = []
        for at, variance, response in zip((pairs.first, pairs.second), V, G, strict=False):
            curvature, points = at(self._shrinkage) / response, [(at(d), at(e)) for d, e in self._label_points]
            ends.append([(d, (e - d) / response, curvature, variance, response) for d, e in points])
        with np.errstate(all="ignore"):
            total = sum(integrand(self.size, *one, *two, V[2], G[2]) for one in ends[0] for two in ends[1])
        return np.asarray(total) / len(ends[0]) ** 2

    def _mehler_variance(self, loss: sp.Expr) -> float:
        """The covariance of two functions of unit normals with correlation r is the sum of a_k b_k r^k, from k = 1."""
        step = max(1, 4000 // self.labels.shape[1])
        parts = in_slices(len(self.R), step)
        *coefficients, remainder = np.hstack([self._hermite_coefficients(loss, part) for part in parts])

        def integrand(pairs: Pairs) -> Array:
            V1, V2, V12 = pairs.sandwich(self.noise)
            correlation = np.clip(V12 / np.sqrt(np.maximum(V1 * V2, 1e-300)), -1, 1)
            total = np.zeros_like(correlation)
            for term in coefficients[::-1]:
                total = correlation * (total + pairs.first(term) * pairs.second(term))
            return total

        # The series converges slowly only at r = 1. That matters for a table, where a row is paired with itself.
        own = self.two_point.weights**2 @ remainder if isinstance(self.two_point, MatrixTwoPoint) else 0.0
        return self.two_point.average(integrand) + float(own)

    def _hermite_coefficients(self, loss: sp.Expr, sites: slice) -> Array:
        """E[loss(R + sqrt(V) z, y) He_k(z)] / sqrt(k!) for k = 1, 2, ..., and last the variance that they leave out."""
        function, kinks = _compiled_loss(loss, tuple(self.variables))
        columns = [values[sites, None, None] for values in self.variables.values()]
        R, labels = self.R[sites, None, None], self.labels[sites, :, None]
        deviation = np.sqrt(self.V[sites, None, None])
        cuts = [np.broadcast_to(np.linspace(-8, 8, 11), (*labels.shape[:2], 11))]
        cuts += [
            np.clip(np.nan_to_num(kink(labels, *columns) - R) / np.maximum(deviation, 1e-150), -8, 8) for kink in kinks
        ]
        z, widths = panel_nodes(np.sort(np.concatenate(cuts, axis=-1), axis=-1), 10)
        weight = widths * normal_pdf(z)
        values = function(R + deviation * z, labels, *columns)
        centred = values - (weight * values).sum(axis=-1, keepdims=True)
        values = centred * weight * self.chances[sites, :, None]
        previous, current, found = np.ones_like(z), z, []
        for k in range(1, _HERMITE_TERMS + 1):
            found.append(np.einsum("ijk,ijk->i", values, current))
            previous, current = current, (z * current - math.sqrt(k) * previous) / math.sqrt(k + 1)
        return np.array([*found, np.einsum("ijk,ijk->i", values, centred) - np.square(found).sum(axis=0)])

    def _over_labels(self, values: Array) -> Array:
        return (self.chances * values).sum(axis=1)

    def _mean(self, values: Array) -> float:
        return float(self.two_point.weights @ self._over_labels(values))


def _is_squared(loss: sp.Expr) -> bool:
    return sp.expand(loss - NAMED_LOSSES["squared"]) == 0


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _root(variance: float) -> float | None:
    return math.sqrt(variance) if 0 <= variance < math.inf else None


def _keep_small_logarithms(expression: sp.Expr) -> sp.Expr:
    """J53 multiplies ln(1 - r^2) by m^2, where r^2 may be of order 1 / m^2."""
    return expression.replace(sp.log, lambda argument: log1p(argument - 1))


@cache
def _compiled(estimator: str, name: str) -> Callable[..., Array]:
    terms = two_point_terms(estimator)
    return vectorise(_keep_small_logarithms(getattr(terms, name)), list(terms.symbols))


@cache
def _train_variance(estimator: str) -> Callable[..., Array]:
    """J43 in terms of B - et^2, so that the two are never subtracted in floating point."""
    terms = two_point_terms(estimator)
    (mean, power, pair), connected = terms.averages, sp.Dummy("connected", real=True)
    variance = sp.expand(terms.train_error_variance.xreplace({pair: mean**2 + connected}))
    return vectorise(variance, [terms.symbols[0], mean, power, connected])


@cache
def _variance_tangent() -> Callable[..., Array]:
    """The change in J53's integrand when G changes at the two points and between them."""
    terms = two_point_terms("bayes")
    m, _, g, A, V, G, _, g2, A2, V2, G2, V12, G12 = terms.symbols
    integrand = terms.free_energy_correction.xreplace(dict.fromkeys((g, g2, V, V2, V12), sp.S.Zero))
    changes = sp.symbols("dG dG2 dG12", real=True, cls=sp.Dummy)
    slopes = [integrand.diff(own) - a**2 * integrand.diff(a) for own, a in ((G, A), (G2, A2))] + [integrand.diff(G12)]
    tangent = sum(slope * change for slope, change in zip(slopes, changes, strict=True))
    return vectorise(tangent, [m, A, A2, G, G2, G12, *changes])


@cache
def _compiled_loss(loss: sp.Expr, names: tuple[str, ...]) -> tuple[Callable[..., Array], list[Callable[..., Array]]]:
    row = [y, *map(user_symbol, names)]
    return vectorise(loss, [f, *row]), [vectorise(kink, row) for kink in find_kinks(loss, f)]
