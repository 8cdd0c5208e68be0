"""Families of equations written by hand, whose thresholds are known in closed form or from a short formula."""

import numpy as np
from scipy.special import erf, erfcx, log_ndtr

from quenched.systems.seam import Family

LINE = (-np.inf, np.inf)
Z = np.linspace(-9, 9, 481)
WEIGHTS = np.exp(-(Z**2) / 2) / np.exp(-(Z**2) / 2).sum()


class Typed(Family):
    """Each function takes the unknowns and the parameters by name."""

    unknowns, flows = (), False

    def __init__(self, ranges, residuals, value=lambda **_: 0.0, *, flows=False, stability=None, margins=None):
        self.ranges, self.unknowns, self.flows, self.calls = ranges, list(ranges), flows, 0
        self._residuals, self._value, self._stability, self._margins = residuals, value, stability, margins

    def bounds(self, name, earlier, parameters):
        ends = self.ranges[name]
        return ends(**earlier, **parameters) if callable(ends) else ends

    def residuals(self, unknowns, parameters):
        self.calls += 1
        return np.atleast_2d(self._residuals(**unknowns, **parameters))

    def value(self, unknowns, parameters):
        return self._value(**unknowns, **parameters)

    def stability(self, unknowns, parameters):
        return self._stability and self._stability(**unknowns, **parameters)

    def quantities(self, unknowns, parameters):
        return {"replicon": self.stability(unknowns, parameters)} if self._stability else {}

    def margins(self, unknowns, parameters):
        return self._margins(**unknowns, **parameters) if self._margins else {}


def average(function, mean, variance):
    return function(np.asarray(mean)[..., None] + np.sqrt(variance)[..., None] * Z) @ WEIGHTS


def log_cosh(x):
    return np.logaddexp(x, -x)


def curie_weiss(ends=(-1, 1)):
    return Typed(
        {"m": ends},
        lambda m, beta, h: m - np.tanh(beta * (m + h)),
        lambda m, beta, h: m**2 / 2 - log_cosh(beta * (m + h)) / beta,
    )


def cusp():
    return Typed({"x": LINE}, lambda x, a, b: x**3 - a * x - b, lambda x, a, b: x**4 / 4 - a * x**2 / 2 - b * x)


def sextic(ends):
    return Typed(
        {"m": ends}, lambda m, a, b: 2 * a * m - 4 * b * m**3 + 6 * m**5, lambda m, a, b: a * m**2 - b * m**4 + m**6
    )


def blume_capel():
    def value(m, T, D):
        return m**2 / 2 - T * np.log(1 + 2 * np.exp(-D / T) * np.cosh(m / T))

    return Typed({"m": (0, 1)}, lambda m, T, D: m - 2 * np.sinh(m / T) / (np.exp(D / T) + 2 * np.cosh(m / T)), value)


def sherrington_kirkpatrick(noise=0.0):
    def residuals(q, beta, h):
        return average(lambda x: np.tanh(beta * x) ** 2, h, q) - q + noise * q * np.sin(1e9 * (q + beta))

    return Typed(
        {"q": (0, 1)},
        residuals,
        lambda q, beta, h: -beta * (1 - q) ** 2 / 4 - average(lambda x: log_cosh(beta * x), h, q) / beta,
        stability=lambda q, beta, h: 1 - beta**2 * average(lambda x: np.cosh(beta * x) ** -4.0, h, q),
    )


def hopfield_ground_state():
    def residuals(m, r, alpha):
        response = np.sqrt(2 / (np.pi * alpha * r)) * np.exp(-(m**2) / (2 * alpha * r))
        return [erf(m / np.sqrt(2 * alpha * r)) - m, 1 - np.sqrt(r) * (1 - response)]

    return Typed({"m": (0, 1), "r": (0, np.inf)}, residuals, flows=True)


def hopfield():
    """Amit, Gutfreund and Sompolinsky's equations. q is bounded by the pole of r."""

    def residuals(m, q, alpha, T):
        variance = alpha * q / (1 - (1 - q) / T) ** 2
        return [
            average(np.tanh, m / T, variance / T**2) - m,
            average(lambda x: np.tanh(x) ** 2, m / T, variance / T**2) - q,
        ]

    def value(m, q, alpha, T):
        gap = 1 - (1 - q) / T
        r = q / gap**2
        site = average(log_cosh, m / T, alpha * r / T**2)
        return m**2 / 2 + alpha / 2 * (1 + T * np.log(gap) - q / gap + r * (1 - q) / T) - T * site

    return Typed({"m": (0, 1), "q": lambda T, **_: (max(1 - T, 0), 1)}, residuals, value, flows=True)


def gardner(noise=0.0):
    def fields(q, kappa):
        return (kappa + np.sqrt(q)[..., None] * Z) / np.sqrt(1 - q)[..., None]

    def residuals(q, alpha, kappa):
        # Nodes that crowd about the kink, which sharpens as q nears 1.
        width, t = np.sqrt(1 - q)[:, None], np.linspace(-1, 1, 401)
        reach = np.arcsinh(12 / width)
        x = np.sinh(reach * t)
        weights = np.exp(-((width * x - kappa) ** 2) / (2 * q[:, None])) * np.cosh(reach * t)
        mean = (2 / np.pi / erfcx(x / np.sqrt(2)) ** 2 * weights).sum(axis=1) / weights.sum(axis=1)
        return (alpha * mean * (1 - q) - q + noise * np.sin(1e12 * q + 1e9 * alpha) / (1 - q)) / (1 - q) ** 2

    def value(q, alpha, kappa):
        return alpha * log_ndtr(-fields(np.array(q), kappa)) @ WEIGHTS + (np.log(1 - q) + q / (1 - q)) / 2

    return Typed({"q": (0, 1)}, residuals, value)
