"""Gaussian processes that are really trained on many data sets, beside the trial measure of the solved theory."""

from functools import cache

import numpy as np
import sympy as sp
from scipy.special import ndtri

import quenched as qn
from quenched import claims, replicas as rp

# Far more rows than examples, so that few are drawn twice and the table stands for a density.
ROWS, SIZE, NOISE, REPEATS = 1000, 30, 0.2, 2000
_rng = np.random.default_rng(0)
X = _rng.standard_normal((ROWS, 10))
targets = np.sin(X[:, 0]) + X[:, 1] / 2 + 0.3 * _rng.standard_normal(ROWS)
kernel = qn.kernels.RBF(3.0)

R, R2, y, y2, V, V2, V12, G, G2, G12 = sp.symbols("R R2 y y2 V V2 V12 G G2 G12", real=True)
_measure = rp.ReplicaGaussian([R, R2], thermal=[[G, G12], [G12, G2]], disorder=[[V, V12], [V12, V2]])


@cache
def predictions():
    """The posterior mean at every row, with one line for each training set. The rows are drawn with replacement."""
    gram, rows = kernel(X), np.random.default_rng(1).integers(ROWS, size=(REPEATS, SIZE))
    weights = np.linalg.solve(gram[rows[:, :, None], rows[:, None, :]] + NOISE * np.eye(SIZE), targets[rows, None])
    return np.array([beta[:, 0] @ gram[drawn] for beta, drawn in zip(weights, rows, strict=True)])


def measured(samples):
    return claims.Measured(samples.mean(axis=0), samples.std(axis=0, ddof=1) / np.sqrt(len(samples)))


@cache
def _fields():
    """R(x), and V(x, x') from J22 and J26."""
    options = {"kernel": kernel, "parameters": {"noise": NOISE}, "sampling": "population"}
    solution, gram = qn.solve("gaussian", qn.Pool(X, targets), SIZE, **options), kernel(X)
    green = np.linalg.solve(np.eye(ROWS) + gram * solution.delta_Q_hat / ROWS, gram)
    return solution.R, -green * solution.Q_hat / ROWS @ green


def residuals(point, *replicas):
    return sp.prod(rp.field(a, point) - (y, y2)[point] for a in replicas)


def replica_average(expression):
    """The limit n -> 0 of <expression>_0, as a matrix over the pairs of rows x and x'."""
    formula = sp.lambdify([R, R2, y, y2, V, V2, V12], rp.replica_limit(_measure.average(expression)))
    mean, covariance = _fields()
    variance = np.diag(covariance)
    return formula(mean[:, None], mean, targets[:, None], targets, variance[:, None], variance, covariance)


def gaussian_average(function):
    """The average of function(R + z sqrt(V)) at each row, over 2,000 quantiles of z."""
    mean, covariance = _fields()
    return function(mean + ndtri((np.arange(2000)[:, None] + 0.5) / 2000) * np.sqrt(np.diag(covariance))).mean(axis=0)
