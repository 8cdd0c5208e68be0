"""Logistic regression on a `Spectrum`, against the same equations integrated by `scipy.integrate.quad`.

Both sides start cold at every point and stop at a tolerance of 1e-5. The baseline is written as replica papers' solvers
usually are: plain iteration, with one adaptive integral for each conjugate and label, and a scalar minimisation for
the proximal point. A leaner baseline uses the symmetry between the labels, a root finder and `math` in place of NumPy.
"""

import math
import time
from collections.abc import Callable

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq, minimize_scalar

import quenched as qn

ALPHAS = (0.5, 1, 2, 4, 8)
RIDGE = 0.1
TOLERANCE = 1e-5


def minimised_force(margin: float, response: float) -> float:
    """(prox - margin) / response for the logistic loss."""
    best = minimize_scalar(lambda u: np.logaddexp(0, -u) + (u - margin) ** 2 / (2 * response))
    return (best.x - margin) / response


def bracketed_force(margin: float, response: float) -> float:
    return brentq(lambda g: g - (1 - math.tanh((margin + response * g) / 2)) / 2, 0, 1, xtol=1e-10)


def conjugates(alpha: float, m: float, q: float, V: float, force: Callable, labels: tuple[int, ...]) -> np.ndarray:
    """The three conjugates for a sign teacher of unit power. Given the student's field, the teacher's is Gaussian."""
    spread = math.sqrt(1 - m * m / q)

    def integrand(z: float, y: int, which: int) -> float:
        g, u = force(y * math.sqrt(q) * z, V), y * m * z / (math.sqrt(q) * spread)
        if which == 0:
            term = g * math.exp(-u * u / 2) / (math.sqrt(2 * math.pi) * spread)
        else:
            term = math.erfc(-u / math.sqrt(2)) / 2 * (g * g if which == 1 else g * (1 - g) / (1 + V * g * (1 - g)))
        return term * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    accuracy = {"epsabs": 0, "epsrel": TOLERANCE}
    totals = [sum(quad(integrand, -10, 10, args=(y, which), **accuracy)[0] for y in labels) for which in range(3)]
    return alpha * 2 / len(labels) * np.array(totals)


def error_by_quad(alpha: float, force: Callable, labels: tuple[int, ...]) -> float:
    state, change = np.array([0.5, 0.5, 0.5]), math.inf
    while change > TOLERANCE:
        m_hat, q_hat, V_hat = conjugates(alpha, *state, force, labels)
        V = 1 / (RIDGE + V_hat)
        image = np.array([m_hat * V, (m_hat**2 + q_hat) * V**2, V])
        state, change = image, np.abs(image / state - 1).max()
    return math.acos(state[0] / math.sqrt(state[1])) / math.pi


def timed(error_at: Callable[[float], float], repeats: int) -> tuple[float, np.ndarray]:
    """The least CPU time a point over `repeats` runs, and the errors."""
    best = math.inf
    for _ in range(repeats):
        start = time.process_time()
        errors = np.array([error_at(alpha) for alpha in ALPHAS])
        best = min(best, (time.process_time() - start) / len(ALPHAS))
    return best, errors


def measure() -> list[dict]:
    theory, spectrum = qn.derive("logistic", estimator="map"), qn.Spectrum.isotropic(RIDGE, labels="sign")
    seconds, errors = timed(lambda alpha: qn.solve(theory, spectrum, alpha, tolerance=TOLERANCE).test_error, 5)
    baselines = {
        "quad, minimize_scalar, both labels": lambda alpha: error_by_quad(alpha, minimised_force, (-1, 1)),
        "quad, brentq, one label by symmetry": lambda alpha: error_by_quad(alpha, bracketed_force, (1,)),
    }
    rows = []
    for name, baseline in baselines.items():
        theirs, expected = timed(baseline, 1)
        rows.append(
            {
                "case": "Spectrum, logistic, map, a point at 1e-5",
                "baseline": name,
                "seconds": seconds,
                "baseline_seconds": theirs,
                "ratio": theirs / seconds,
                "largest_difference": float(np.abs(errors - expected).max()),
            }
        )
    return rows


if __name__ == "__main__":
    for row in measure():
        print(row)
