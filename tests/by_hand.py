"""The equations in a few lines of NumPy, for four likelihoods on each kind of data, with a factor on every part."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr, ndtr

import quenched as qn

Z, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
X = np.random.default_rng(0).normal(size=(40, 3))
TARGET = np.sin(X[:, 0]) + X[:, 1] / 2
LABEL_NOISE, RIDGE = 0.3, 0.8
KINDS = ("holdout", "population", "density", "spectrum")
SIZES = {"holdout": 12, "population": 12, "density": 5, "spectrum": 1.5}


def pdf(x):
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


def over_z(jet, R, V):
    slope, curvature = jet(R[..., None] + np.sqrt(V)[..., None] * Z)
    return slope @ WEIGHTS, curvature @ WEIGHTS, slope**2 @ WEIGHTS


# Each gives E[L'], E[-L''] and E[L'^2] for k times the energy.
def quadratic(R, V, G, y, k):
    width = G + 0.5 / k
    return (y - R) / width, 1 / width + 0 * R, ((y - R) ** 2 + V) / width**2


def hinge(R, V, G, y, k):
    C, root = 2 * k, np.sqrt(V)
    a = (1 - y * R) / root
    b = a - C * G / root
    between = ndtr(a) - ndtr(b)
    first = a * between + pdf(a) - pdf(b)
    second = (1 + a * a) * between + a * pdf(a) - (2 * a - b) * pdf(b)
    return y * (root * first / G + C * ndtr(b)), between / G, V * second / G**2 + C**2 * ndtr(b)


def probit(R, V, G, y, k):
    assert k == 1
    scale, y = np.sqrt(1 + G)[..., None], y[..., None]

    def jet(w):
        u = y * w / scale
        ratio = np.exp(-u * u / 2 - log_ndtr(u)) / np.sqrt(2 * np.pi)
        return y * ratio / scale, ratio * (u + ratio) / scale**2

    return over_z(jet, R, V)


def logistic(R, V, G, y, k):
    G, y = G[..., None], y[..., None]

    def jet(w):
        weight = expit(y[..., None] * (w[..., None] + np.sqrt(G)[..., None] * Z)) ** k * WEIGHTS
        mean, square = (weight @ Z**power / weight.sum(axis=-1) for power in (1, 2))
        return mean / np.sqrt(G), (1 - square + mean**2) / G

    return over_z(jet, R, V)


def logistic_minimiser(R, V, G, y, k):
    G, y = G[..., None], y[..., None]

    def jet(w):
        f = w
        for _ in range(20):
            pull = expit(-y * f)
            bend = k * pull * (1 - pull)
            f = f - (f - w - G * k * y * pull) / (1 + G * bend)
        return (f - w) / G, bend / (1 + G * bend)

    return over_z(jet, R, V)


@dataclass(frozen=True)
class Model:
    h: str
    estimator: str
    by_hand: object = None

    @property
    def binary(self):
        return "y*f" in self.h

    def derive(self):
        return qn.derive(self.h, estimator=self.estimator)


MODELS = {
    "quadratic bayes": Model("(y - f)^2", "bayes", quadratic),
    "quadratic map": Model("(y - f)^2", "map", quadratic),
    "piecewise bayes": Model("2*Max(0, 1 - y*f)", "bayes"),
    "piecewise map": Model("2*Max(0, 1 - y*f)", "map", hinge),
    "probit bayes": Model("-log(Phi(y*f))", "bayes", probit),
    "probit map": Model("-log(Phi(y*f))", "map"),
    "quadrature bayes": Model("log(1 + exp(-y*f))", "bayes", logistic),
    "quadrature map": Model("log(1 + exp(-y*f))", "map", logistic_minimiser),
}


def problem(kind, binary, amplitude=1.0):
    """The data and the options of `qn.solve`."""
    labels = {"labels": "sign" if binary else "linear", "noise": LABEL_NOISE}
    if kind == "spectrum":
        return qn.Spectrum.isotropic(RIDGE / amplitude, **labels), {}
    if kind == "density":
        return qn.Density(1, (0, 1), teacher="2*x - 1", **labels), {"kernel": qn.kernels.RBF(0.5, amplitude=amplitude)}
    options = {"kernel": qn.kernels.RBF(2.0, amplitude=amplitude), "sampling": kind, "tolerance": 1e-7}
    return qn.Pool(X, np.sign(TARGET) if binary else TARGET), options


def solve(theory, kind, *, size=None, amplitude=1.0, **more):
    data, options = problem(kind, theory.likelihood.is_classification, amplitude)
    return qn.solve(theory, data, size or SIZES[kind], **options | more)


def numbers(solution):
    return np.array([solution.test_error, solution.response])


def _labels(teacher, binary):
    if binary:
        signs = np.array([-1.0, 1.0])
        return signs + 0 * teacher[:, None], ndtr(signs * teacher[:, None] / np.sqrt(LABEL_NOISE))
    return teacher[:, None] + np.sqrt(LABEL_NOISE) * Z, WEIGHTS + 0 * teacher[:, None]


def solve_by_hand(model, kind, *, energy=1, delta_Q_hat=1, Q_hat=1, R_hat=1, G=1, R=1, V=1, local=None):
    """The test error and the mean of G. `local` may change the three equations, each over m, in any other way."""
    m, factor = SIZES[kind], {"G": G, "R": R, "V": V}
    if kind == "spectrum":
        s, weight = np.polynomial.hermite_e.hermegauss(90)
        weight, (y, chances) = weight / weight.sum(), _labels(s, model.binary)
    elif kind == "density":
        x, weight = np.polynomial.legendre.leggauss(30)
        weight, (y, chances), K = weight / 2, _labels(x, model.binary), qn.kernels.RBF(0.5)((x + 1) / 2)
    else:
        y, K = (np.sign(TARGET) if model.binary else TARGET)[:, None], qn.kernels.RBF(2.0)(X)
        weight, chances = np.full(len(y), 1 / len(y)), np.ones_like(y)

    def step(r, v, c):
        fields = [field[:, None] + 0 * y for field in (r, v, c)]
        g, A, g2 = model.by_hand(*fields, y, energy)
        hats = delta_Q_hat * A, -Q_hat * g2, -R_hat * (g + fields[0] * A)
        A, q, b = ((chances * hat).sum(axis=1) for hat in (local(hats, *fields, y) if local else hats))
        if kind == "spectrum":
            overlap, stiffness = (r @ (weight * s)), m * weight @ A
            c = factor["G"] / (RIDGE + stiffness)
            overlap = factor["R"] * c * (m * weight @ (s * -(b + r * A)) + overlap * stiffness)
            return overlap * s, factor["V"] * c**2 * m * (weight @ -q) + 0 * s, c + 0 * s
        if kind != "holdout":
            green = factor["G"] * np.linalg.solve(np.eye(len(K)) + K * (m * weight * A), K)
            return -factor["R"] * green @ (m * weight * b), -factor["V"] * green**2 @ (m * weight * q), np.diag(green)
        p, g = m / (len(K) - 1), -(b + r * A)
        D = 1 - c * p * A
        u, b, t = p * A / D, p * (g + A * r) / D, (-p * q - p**2 * (g**2 + v * A**2)) / D**2
        green = np.linalg.solve(np.eye(len(K)) + K * u, K)
        own = np.diag(green)
        c = own / (1 - u * own)
        return c * (green @ b / own - b), c**2 * (green**2 @ t / own**2 - t), c

    state = np.array([np.zeros(len(y)), np.full(len(y), 0.2), np.full(len(y), 0.2)])
    for _ in range(2000):
        change = np.array(step(*state)) - state
        state += 0.7 * change
        if np.abs(change).max() < 1e-7:
            break
    else:
        raise AssertionError("the plain iteration did not converge")
    r, v = state[0][:, None], state[1][:, None]
    error = ndtr(-y * r / np.sqrt(v)) if model.binary else (y - r) ** 2 + v
    return np.array([weight @ (chances * error).sum(axis=1), weight @ state[2]])
