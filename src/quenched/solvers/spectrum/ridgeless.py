"""The limit in which the ridge vanishes, taken by making the prior broader until the student stops changing.

Below the interpolation peak the response grows without bound, and above it the response is finite. Taking the limit
of the solution serves both sides and any likelihood, and shows when there is no limit.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quenched.distributions.spectrum import Spectrum
from quenched.solvers.loop import Iteration
from quenched.solvers.spectrum.equations import SpectrumEquations
from quenched.solvers.spectrum.newton import Linearisation
from quenched.solvers.spectrum.prior import Student, Unknowns, named

SolveOnce = Callable[[float, float, Unknowns | None], tuple[SpectrumEquations, Iteration[Linearisation]]]

_FACTOR = 1e3
_STAGES = 8
_NO_LIMIT = (
    "The student's norm keeps growing as the ridge vanishes, so there is no ridgeless limit at this size. That "
    "happens at the interpolation peak, and for a loss like the logistic on separable data, whose direction tends to "
    "that of hard_margin. Use a small ridge."
)


def remove_ridge(
    spectrum: Spectrum, size: float, search: SolveOnce, tolerance: float
) -> tuple[SpectrumEquations, Iteration[Linearisation], str]:
    """The last solve, and why there is no limit if there is none. `search(size, amplitude, start)` solves once."""
    amplitude, spent = 1 / _reference_eigenvalue(spectrum, size), 0
    start, previous, growing = None, None, False
    for _ in range(_STAGES):
        equations, result = search(size, amplitude, start)
        spent += result.iterations
        result = replace(result, iterations=spent)
        if not result.converged:
            return equations, result, _NO_LIMIT if growing else ""
        student = equations.student(named(result.image))
        if previous is not None:
            change = _change(previous, student, equations.prior.rho, 30 * tolerance * (size >= spectrum.rank))
            # What is left is in proportion to the ridge, and so far less than the last change.
            if change < 30 * tolerance:
                return equations, result, ""
            growing = student.V > 1.05 * previous.V
        start, previous, amplitude = named(result.image), student, amplitude * _FACTOR
    return equations, replace(result, converged=False, residual=change), _NO_LIMIT if growing else ""


def _reference_eigenvalue(spectrum: Spectrum, size: float) -> float:
    """An eigenvalue below all that `size` examples can resolve, so that a gap cannot pass for the limit."""
    order = np.argsort(-spectrum.eigenvalues)[: np.count_nonzero(spectrum.eigenvalues)]
    index = min(int(np.searchsorted(spectrum.degeneracies[order].cumsum(), 2 * size)), len(order) - 1)
    return float(spectrum.eigenvalues[order[index]]) * size


def _change(old: Student, new: Student, rho: float, negligible: float) -> float:
    """The relative change of the student. A V that is falling and below `negligible`, relatively, counts as 0."""
    field = math.sqrt(new.slope**2 * rho + new.V + new.intercept**2)
    moved = (abs(new.slope - old.slope) * math.sqrt(rho) + abs(new.intercept - old.intercept)) / field
    vanishing = min(old.V / 10, negligible * field**2) > new.V or new.V < 1e-100
    return moved if vanishing else max(moved, abs(math.log(new.V / old.V)))
