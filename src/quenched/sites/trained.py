"""What a site predicts once its example is in the training set (J45), as a function of the cavity field w."""

from collections.abc import Callable
from functools import cache

import numpy as np
from sympy import Dummy, factor_terms

from quenched.codegen.compiler import compile_bare
from quenched.derivation.potential import L1, L2, trained_cumulant
from quenched.expressions import symbols
from quenched.numerics.roots import bracketed_newton
from quenched.sites.runtime.averaging import Features
from quenched.sites.runtime.integrator import SMALLEST_G
from quenched.sites.runtime.probes import Generated
from quenched.sites.runtime.proximal import has_one_well
from quenched.sites.runtime.sites import SiteModel
from quenched.sites.runtime.tilted import Tilted
from quenched.support.arrays import Array, Indices, Numbers

_REACH = 9.0  # in z: a crossing that is farther out has no weight
_POINTS_AT_ONCE = 2048


@cache
def _cumulants() -> Generated:
    mean, slope, curvature = trained_cumulant(1), Dummy(real=True), Dummy(real=True)
    cumulants = (mean, trained_cumulant(2), mean.diff(symbols.w))
    results = [factor_terms(cumulant.xreplace({L1: slope, L2: -curvature})) for cumulant in cumulants]
    return compile_bare(results, [symbols.w, symbols.G, slope, curvature])


def after_training(w: Array, G: Array, slope: Array, curvature: Array) -> tuple[Array, Array, Array]:
    """From L' and -L'' at w: the prediction, its variance and its derivative by w, as the observables derive them."""
    prediction, variance, gain = _cumulants()(w, G, slope, curvature)
    # Both vanish where the example is fitted exactly, and rounding may take them below 0.
    return prediction, np.maximum(variance, 0), np.maximum(gain, 0)


class TrainedSites:
    """A batch of sites. Arrays of w have the shape (fields, columns), and `site` says which site each column is."""

    def __init__(self, model: SiteModel, R: Array, V: Array, G: Array, labels: Array) -> None:
        self.model, self.R, self.spread, self.G = model, R, np.sqrt(V), np.maximum(G, SMALLEST_G)
        self.landscape, self.column = model.landscape(labels)
        self.bayes, self.every = model.formulas.estimator == "bayes", np.arange(len(R))

    def features(self) -> Features:
        return self.landscape.features(self.G, self.column, self.bayes)

    def posterior(self, w: Array, site: Indices) -> tuple[Array, Array]:
        """The prediction w + G L', and its variance G + G^2 L''."""
        G = self.G[site]
        _, slope, curvature = self.model.potential(self.landscape, w, G, self.column[site])
        prediction, variance, _ = after_training(w, G, slope, curvature)
        return self.snapped(prediction, site, np.abs(w)), variance

    def snapped(self, prediction: Array, site: Indices, size: Numbers = 0.0) -> Array:
        """A minimiser that is pinned to a kink, put exactly on it."""
        for kink in () if self.bayes else self.landscape.kinks[:, self.column[site]]:
            near = np.abs(prediction - kink) <= self.landscape.margin(np.abs(kink) + size, self.column[site])
            prediction = np.where(near, kink, prediction)
        return prediction

    def levels(self, kinks: Array) -> Array:
        """The predictions at which an observable changes. A minimiser can rest on a kink, so both its sides count."""
        if self.bayes or not len(self.landscape.kinks):
            return kinks
        margin = 2 * self.landscape.margin(kinks, self.column)
        return np.sort(np.vstack([kinks - margin, kinks + margin]), axis=0)

    def fields_at(self, levels: Array) -> Array:
        """The w at which the prediction passes each level, of shape (levels, sites): infinite if it never does."""
        value, slope, _ = self.landscape.derivatives(levels, self.column)
        lower, upper = (bound[self.column] for bound in self.landscape.support)
        fields = np.where(levels <= lower, -np.inf, np.where(levels >= upper, np.inf, levels + self.G * slope))
        explicit = has_one_well(self.landscape, self.G, self.column) & (not self.bayes)
        row, site = np.nonzero(~explicit & (lower < levels) & (levels < upper) & (self.spread > 0))
        if len(row):
            guess = np.where(value < np.inf, fields, levels)[row, site]
            fields[row, site] = self._invert(levels[row, site], site, guess)
        return fields

    def _invert(self, level: Array, site: Indices, guess: Array) -> Array:
        R, spread, G = self.R[site], self.spread[site], self.G[site]

        def miss(z: Array, index: Indices) -> tuple[Array, ...]:
            prediction, variance = self.posterior((R[index] + spread[index] * z)[None], site[index])
            rate = spread[index] * variance[0] / G[index]
            residual = prediction[0] - level[index]
            # Out of reach and still on the wrong side is as good as a root.
            beyond = (np.abs(z) >= _REACH) & (z * residual < 0)
            # A minimiser on a kink has no rounding, and stays there over a whole range of fields.
            free = self.bayes | (prediction != self.landscape.kinks[:, self.column[site[index]]]).all(axis=0)
            noise = np.where(beyond, np.inf, free * np.maximum(rate * self.model.tolerance, 1e-15 * np.abs(R[index])))
            return (
                residual,
                rate,
                noise,
                np.where(
                    beyond, np.inf * z, z - np.where(np.abs(residual) < np.minimum(noise, rate), residual / rate, 0)
                ),
            )

        start, bound = np.clip(np.nan_to_num((guess - R) / spread), -_REACH, _REACH), np.full(len(R), 2 * _REACH)
        return R + spread * bracketed_newton(miss, start, -bound, bound, 0.0)[1]

    def posterior_mean(
        self, function: Callable[[Array, Indices], Array], w: Array, site: Indices, cuts: Array
    ) -> Array:
        """The average under J45 of `function(f, point)`, with kinks at `cuts`. Points count along `w.ravel()`."""
        fields, site = w.ravel(), np.tile(site, len(w))

        def average(points: Indices) -> Array:
            G, column = self.G[site[points]], self.column[site[points]]
            tilted = Tilted(self.landscape, fields[points], G, column, self.model.tolerance)
            return tilted.integrals(lambda f, _, owner: function(f, points[owner]), 1, cuts[:, points])[1]

        batches = np.array_split(np.arange(w.size), -(-w.size // _POINTS_AT_ONCE))
        return np.concatenate([average(points) for points in batches]).reshape(w.shape)
