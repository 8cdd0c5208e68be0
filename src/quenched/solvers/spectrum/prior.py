"""The prior's side of the equations (J22, J24), which is diagonal in the kernel's eigenfunctions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quenched.distributions.spectrum import Spectrum
from quenched.support.arrays import Array


class Unknowns(NamedTuple):
    """The conjugates, in coordinates in which any values are a valid Gaussian. G_1 is the largest response."""

    depth: float  # ln(lambda_1 / G_1)
    gain: float  # overlap_hat G_1
    log_noise: float  # ln(sqrt(norm_hat) G_1)
    level: float  # the student's mean where the teacher's field is the pivot: at 0, the intercept


def named(vector: Array) -> Unknowns:
    """What Newton's method holds as a vector."""
    return Unknowns(*vector.tolist())


@dataclass(frozen=True)
class Student:
    """Given the teacher's field s, the cavity field is Normal(slope s + intercept, V), with the response G.

    `variance` is the part of V that changes with the training set (J21). The rest comes from the modes that the student
    shrinks by different amounts. `unlearned` is the share of the teacher's power that shrinkage takes away, and
    `lag` is what the slope falls short of the best learned mode's.
    """

    slope: float
    intercept: float
    V: float
    G: float
    variance: float
    unlearned: float
    lag: float = 0.0

    def mean(self, field: Array) -> Array:
        return self.slope * field + self.intercept


class ModePrior:
    """Mode k has the response G_k = lambda_k / (1 + lambda_k response_hat).

    Its coefficient has mean overlap_hat teacher_k G_k and variance norm_hat G_k^2.
    """

    def __init__(self, spectrum: Spectrum, amplitude: float = 1.0, pivot: float = 0.0) -> None:
        self.pivot = pivot
        spanned = spectrum.eigenvalues > 0
        power = spectrum.degeneracies * spectrum.teacher**2
        self.largest = amplitude * float(spectrum.eigenvalues.max())
        self.ratios = spectrum.eigenvalues[spanned] / spectrum.eigenvalues.max()
        self.counts, self.power = spectrum.degeneracies[spanned], power[spanned]
        if np.all(self.ratios == 1):
            self.ratios, self.counts, self.power = (
                np.ones(1),
                self.counts.sum(keepdims=True),
                self.power.sum(keepdims=True),
            )
        self.outside = spectrum.outside + float(power[~spanned].sum())
        self.rho = spectrum.teacher_power

    def shrinkage(self, depth: float) -> Array:
        """lambda_k / G_k, at depth = ln(lambda_1 / G_1)."""
        return 1 - self.ratios + self.ratios * math.exp(depth)

    def student(self, state: Unknowns) -> Student:
        depth, gain, log_noise, level = state
        kept = 1 / self.shrinkage(depth)
        relative = self.ratios * math.exp(depth) * kept
        lost = (1 - self.ratios) * kept  # 1 - relative, without the cancellation
        rho = self.rho or 1.0
        mean, mean_lost = float(self.power @ relative) / rho, float(self.power @ lost + self.outside) / rho
        deviation = lost - mean_lost if mean > 0.5 else relative - mean
        variance = math.exp(2 * log_noise) * float(self.counts @ relative**2)
        return Student(
            slope=gain * mean,
            intercept=level - gain * mean * self.pivot,
            V=variance + gain**2 * (float(self.power @ deviation**2) + self.outside * mean**2),
            G=self.largest * math.exp(-depth) * float(self.counts @ relative),
            variance=variance,
            unlearned=float(self.power @ kept + self.outside) / rho,
            lag=gain * mean_lost,
        )

    def responses(self, depth: float) -> Array:
        """G_k."""
        return self.largest * self.ratios / self.shrinkage(depth)

    def free_energy(self, state: Unknowns, estimator: str) -> float:
        """What the prior adds to -m E[L] at a fixed point.

        It is sum_k [(overlap_hat teacher_k)^2 / lambda_k - response_hat norm_hat] G_k^2 / 2. At finite temperature,
        sum_k [ln(1 + lambda_k response_hat) - response_hat G_k] / 2 is added.
        """
        depth, gain, log_noise, _ = state
        shrinkage, stiffness = self.shrinkage(depth), math.expm1(depth)
        boost = math.exp(depth) / shrinkage
        signal = gain**2 * (self.power @ (self.ratios * boost**2))
        noise = stiffness * math.exp(2 * log_noise) * (self.counts @ (self.ratios * boost) ** 2)
        total = (signal - noise) / self.largest
        if estimator == "bayes":
            total += self.counts @ (np.log1p(self.ratios * stiffness) - self.ratios * stiffness / shrinkage)
        return float(total) / 2
