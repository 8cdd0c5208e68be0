"""One pass of the equations on a table: from the fields to a Gaussian site for each row, and back."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotri

from quenched.errors import InputError
from quenched.solvers.standalone.local import LocalEquations
from quenched.support.arrays import Array, Mask

if TYPE_CHECKING:
    from quenched.solvers.standalone.generated import (
        BAYES,
        INTEGRATES,
        PLAIN,
        POPULATION_ONLY,
        held_out_site,
        order_parameters,
    )


class TablePass(NamedTuple):
    """What one pass computed."""

    fields: Array  # R, V and G
    negative: float  # the share of V that came out below 0, and is held at 0
    gaussian: float  # the free energy, less the local terms
    unit: float = 1.0  # the typical error of a prediction
    residual: float = np.inf


class TableEquations:
    """The equations for m of the N rows of K. A `state` is R, sqrt(V) and ln G, so that any values of it are valid."""

    def __init__(self, local: LocalEquations, K: Array, N: int, m: float, holdout: bool) -> None:
        if K.shape != (N, N) or np.abs(K - K.T).max() > 1e-6 * np.abs(K).max():
            raise InputError(f"K must be a symmetric {N} x {N} matrix, one row for each label. Its shape is {K.shape}.")
        if holdout and m > N - 1:
            raise InputError(f"Size {m:g} leaves no row to test on: the largest size is {N - 1}.")
        own, lowest = np.diagonal(K), np.linalg.eigvalsh(K)[0]
        if own.min() < 0 or lowest <= -1e-7 * own.sum() / np.sqrt(N):  # more than single-precision rounding explains
            raise InputError(f"The kernel is 0, or not positive semi-definite: it has the eigenvalue {lowest:.3g}.")
        self.local, self.K, self.prior = local, (K + K.T) / 2, np.where(own > 0, own, own.mean())
        self.m, self.holdout, self.p = m, holdout, m / (N - holdout)  # p is how often a row is trained on
        if not PLAIN:
            self.blunts, self.sharpness = True, np.inf

    def take_pass(self, state: Array) -> tuple[Array, TablePass]:
        """The next state, and how far it is: in ln G, or in R and V against the typical error."""
        fields = np.array([state[0], state[1] ** 2, np.exp(state[2])])
        if INTEGRATES and not np.isfinite(fields).all():
            raise FloatingPointError("the fields are not finite")
        _, delta_Q_hat, Q_hat, R_hat = self.local.terms(self.m, *fields)
        scale, potentials, b, t = order_parameters(self.m, delta_Q_hat, Q_hat, R_hat, *self.local.values)
        if POPULATION_ONLY and not 0 < scale < np.inf:
            raise InputError(f"G is a variance, but its equation multiplies a covariance by {scale:g}.")
        found = [self.respond(fields, U / self.m, b / self.m, t / self.m) for U in potentials]
        for_G, for_R, for_V = found * (3 // len(found))
        R, V, G = for_R.fields[0], for_V.fields[1], scale * for_G.fields[2]
        size, stiffness, power = np.mean(R**2 + V), delta_Q_hat @ delta_Q_hat, -self.m * Q_hat.sum()
        misfit = power / stiffness if stiffness > 0 and power > 0 else size
        square = max(min(size, misfit), 1e-16 * size, 1e-40 * G.mean())  # of the typical error
        change = [(R - fields[0]) / np.sqrt(square + V), (V - fields[1]) / (square + V), np.log(G) - state[2]]
        residual = float(np.sqrt(np.mean(np.square(change), axis=1).max()))
        if not np.isfinite(residual):
            raise FloatingPointError("the next fields are not finite")
        last = TablePass(np.array([R, V, G]), for_V.negative, for_G.gaussian, np.sqrt(square), residual)
        return np.array([R, np.sqrt(V), np.log(G)]), last

    def respond(self, fields: Array, U: Array, b: Array, t: Array) -> TablePass:
        """I(U) p b, I(U) p t I(U) and I(U). Each row becomes a site that pulls f to a target, with the variance s."""
        (R, V, G), p, prior, accuracy = fields, self.p, self.prior, self.local.accuracy
        A = np.where(np.abs(p * U) * prior < 1e-30, 1e-30 / (p * prior), U)  # this and the other guards are rounding
        if self.holdout:
            g = b - R * U
            linear = g**2 + V * A**2
            excess, rounding = t - linear, 1e-13 * (linear + np.abs(g * R * A))
            excess *= (excess > rounding) | (excess < -rounding - accuracy * (linear + linear.mean()))
            s, target, noise = held_out_site(p, A, g, excess, R, V, G)
        else:
            s, target, noise = 1 / (p * A), b / A, p * t
        if not PLAIN:
            # On the way, a site may take more from its row's variance than there is. It is blunted at first.
            self.sharpness = np.min(s * p * A, where=A > 0, initial=np.inf)
            s = np.where((A > 0) & self.blunts, np.maximum(s, 0.05 / (p * A)), s)
        s = np.where((A > 0) & (s < 1e-12 * prior) & (s >= -1e-12 * prior - accuracy * G), 1e-12 * prior, s)
        C, c, log_det = cavities(self.K, s, A > 0)
        c = np.maximum(c, 1e-16 * prior)
        # Holdout leaves a row's own site out of its fields. Population sampling puts it back.
        coupling = C if self.holdout else (s / (c + s))[:, None] * C + np.diag(c)
        drive, G = target / (c + s), c if self.holdout else c * s / (c + s)
        R, V = coupling @ drive, coupling**2 @ (noise / (p * A * (c + s)) ** 2)
        negative = -V[V < 0].sum() / np.abs(V).sum() if V.min() < -1e-6 * np.abs(V).max() else 0.0
        V, precision = np.maximum(V, 0), 1 / (G + s) if self.holdout else 1 / s
        gaussian = (drive / (1 if self.holdout else 1 - G / s) @ R - precision @ (R**2 + V)) / 2
        if BAYES:
            gaussian += (log_det - (0 if self.holdout else np.sum(np.log1p(-G / s) + G / s))) / 2
        return TablePass(np.array([R, V, G]), negative, float(gaussian))


def cavities(K: Array, s: Array, stiff: Mask) -> tuple[Array, Array, float]:
    """With P = (K + diag s)^-1: C_ij = -P_ij / (P_ii P_jj), c_i = 1 / P_ii - s_i, and ln |product of P_ii / det P|."""
    own, unit = np.diagonal(K), 1 / np.sqrt(np.diagonal(K) + np.abs(s))  # on a unit diagonal, all sites keep digits
    scaled = (K + np.diag(s)) * np.outer(unit, unit)
    plus = np.linalg.cholesky(scaled[stiff][:, stiff])  # the posterior is proper just when `plus` and `minus` exist
    lower = np.tril(dpotri(plus, lower=1)[0] if stiff.all() else np.linalg.inv(scaled))
    inverse = lower + np.tril(lower, -1).T
    minus = np.linalg.cholesky(-inverse[~stiff][:, ~stiff])
    width = 1 / (unit**2 * np.diagonal(inverse))
    C = (np.diag(np.diagonal(inverse)) - inverse) * np.outer(unit * width, unit * width)
    c = np.where(np.abs(s) > own, own - (C * K) @ (1 / width), width - s)  # the same, where that difference cancels
    if (c < -1.5e-8 * own).any():
        raise np.linalg.LinAlgError("a cavity variance is negative")
    log_det = 2 * np.log(np.diagonal(plus)).sum() - 2 * np.log(np.diagonal(minus)).sum()
    return C, c, log_det + np.log(np.abs(np.diagonal(inverse))).sum()
