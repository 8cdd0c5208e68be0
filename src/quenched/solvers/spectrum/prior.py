"""The prior's side of the system: from the conjugates, through the kernel's modes, to the student."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quenched.distributions.spectrum import Spectrum
from quenched.solvers.spectrum.compiling import CompiledExamples, CompiledSpectrum
from quenched.support.arrays import Array, stack_values

#: Keeps ln(norm_hat) finite where nothing moves the student, as when every label is 0.
LEAST_NOISE = 1e-60


class Unknowns(NamedTuple):
    """The conjugates, in coordinates of order 1. 1 / G_1 is response_hat plus 1 over the top eigenvalue.

    Weights with a prior of their own have a flat Gaussian one, so that G_1 is 1 / response_hat, and lambda_1 is 1.
    """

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
    shrinks by different amounts. `lag` is what overlap / rho falls short of the gain.
    """

    slope: float
    intercept: float
    V: float
    G: float
    variance: float
    overlap: float
    norm: float
    lag: float = 0.0

    def mean(self, field: Array) -> Array:
        return self.slope * field + self.intercept


class Modes(NamedTuple):
    """For each mode: its share of the teacher's coefficient, the gain less that, its variance and its response."""

    share: Array
    lag: Array
    variance: Array
    response: Array


class StudentSide(ABC):
    """From the conjugates to the student, for one kind of prior.

    `rho` is the variance of the teacher's field s. The student has `rank` unknowns, and the prior leaves about
    `breadth` of them free. `largest` is lambda_1, and has the factor `amplitude`.
    """

    system: CompiledExamples
    rho: float
    rank: float
    breadth: float
    largest: float
    amplitude: float
    pivot: float
    #: Whether G_1 holds the top eigenvalue of a Gaussian prior.
    gaussian = True
    #: The variance of an input's entries. And the values of s with their chances, where it is not Gaussian.
    spread = 1.0
    classes: tuple[Array, Array] | None = None

    @abstractmethod
    def student(self, size: float, state: Unknowns) -> Student:
        """Raises `FloatingPointError` where there is none."""

    def students(self, size: float, states: Sequence[Unknowns]) -> list[Student]:
        return [self.student(size, state) for state in states]

    @abstractmethod
    def start(self, size: float, field: float, level: float) -> Unknowns:
        """A student that has learned a little, with a field of about this size."""

    @abstractmethod
    def squared_response(self, size: float, state: Unknowns) -> float:
        """The prior's factor of the replicon."""


class ModePrior(StudentSide):
    """The compiled equations of the modes, summed over a spectrum whose eigenvalues are multiplied by `amplitude`."""

    system: CompiledSpectrum

    def __init__(
        self, spectrum: Spectrum, system: CompiledSpectrum, values: Sequence[float], amplitude: float, pivot: float
    ) -> None:
        self.system, self.values = system, values
        self.amplitude, self.pivot = amplitude, pivot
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
        self.teacher = np.sqrt(self.power / self.counts)
        self.outside = spectrum.outside + float(power[~spanned].sum())
        self.rho = spectrum.teacher_power
        self.rank, self.breadth = float(self.counts.sum()), float(self.counts @ self.ratios)

    def start(self, size: float, field: float, level: float) -> Unknowns:
        state = Unknowns(math.log1p(size / self.breadth), 0.0, 0.0, level)
        variance = self.student(size, state).V
        log_noise = math.log(0.5 * field / math.sqrt(variance if variance > LEAST_NOISE else 1.0))
        return state._replace(gain=0.5 * field / math.sqrt(self.rho or 1), log_noise=log_noise)

    def squared_response(self, size: float, state: Unknowns) -> float:
        return float(self.counts @ self.modes(size, state).response ** 2)

    def modes(self, size: float, state: Unknowns, levels: tuple[Array, Array] | None = None) -> Modes:
        """At its own modes, or at `levels`: eigenvalues as ratios to the largest, and the teacher's coefficients."""
        ratios, teacher = levels or (self.ratios, self.teacher)
        coordinates = np.array([math.expm1(state.depth), state.gain, math.exp(state.log_noise)])
        return Modes(
            *stack_values(
                self.system.modes(size, self.largest, ratios, teacher, *coordinates, *self.values), ratios.shape
            )
        )

    def student(self, size: float, state: Unknowns) -> Student:
        modes, rho = self.modes(size, state), self.rho or 1.0
        ratio, response = float(self.power @ modes.share) / rho, float(self.counts @ modes.response)
        lag = (float(self.power @ modes.lag) + self.outside * state.gain) / rho
        # norm - overlap^2 / rho, as a sum of squares about the ratio. The smaller terms lose the fewer digits.
        deviation = modes.lag - lag if abs(lag) < abs(ratio) else modes.share - ratio
        # A variance below 0 is reported at the end. One of 0, as with the equation V = 0, is as good as the least.
        variance = abs(float(self.counts @ modes.variance)) or LEAST_NOISE**2
        scatter = variance + float(self.power @ deviation**2) + self.outside * ratio**2
        slope, V, response = map(float, self.system.cavity(rho, ratio, scatter, response, self.spread))
        if not (0 < V < math.inf and 0 <= response < math.inf and math.isfinite(slope)):
            raise FloatingPointError("these conjugates give no student")
        intercept, overlap = state.level - slope * self.pivot, ratio * self.rho
        return Student(slope, intercept, V, response, variance, overlap, ratio * overlap + scatter, lag)

    def confines(self, state: Unknowns) -> bool:
        """Whether a very broad prior, and not the data, is still what bounds the response."""
        return state.depth < 0.5 * math.log(self.amplitude * self.ratios.min())

    def free_energy(self, modes: Modes, potential: float, estimator: str) -> float:
        """-ln Z0 - <H0> of the trial measure, whose potential is U.

        It is sum_k [R_k^2 / lambda_k - U V_k] / 2. Finite temperature adds sum_k [ln(1 + lambda_k U) - U G_k] / 2.
        """
        eigenvalues = self.largest * self.ratios
        total = self.power @ (modes.share**2 / eigenvalues) - potential * (self.counts @ modes.variance)
        if estimator == "bayes":
            total += self.counts @ (np.log1p(eigenvalues * potential) - potential * modes.response)
        return float(total) / 2
