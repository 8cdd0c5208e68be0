"""Beyond the papers: how much the squared error on the held-out rows changes from one training set to the next.

In the letters of finite_table.py, with n = N - m, d = r - y, e = d^2 + v, and W_ij = G_ij / D_i off the diagonal:

    a = 2 W'd / N      k = a A / D + 2 d / n      C = W diag(t) W'      Q_ij = k_i W_ij g_j / D_j
    variance = p (1 - p) N [var over rows of (a g / D - e / n) + mean(k^2 v + 2 v^2 / n^2)]
               + 2 sum C_ij^2 / N^2 + p^2 (1 - p)^2 sum Q_ij Q_ji

Each term is exact for one effect, and is derived here. To add them, and stop at pairs of rows, is the approximation,
which only a simulation can test. The p that is written out is the share m / N of rows in the training set, where the
sites have m / (N - 1).
"""

from itertools import combinations, permutations, product

import _table as table
import numpy as np
import sympy as sp
from _posterior import domain, fields, peak

import quenched as qn
from quenched import claims
from quenched.replicas import GaussianAverage

a, d, g, shift = sp.symbols("a d g shift", real=True)
A, D, n, p, v = sp.symbols("A D n p v", positive=True)
drives, us, ts, ds = (sp.Matrix(sp.symbols(f"{name}1:4", real=True)) for name in ("drive", "u", "t", "residual"))


def variance(value, average):
    return average(sp.expand(value**2)) - average(sp.expand(value)) ** 2


# W is how a row's drive moves another row's cavity mean. The matching rule for u makes 1 / D = 1 + u c.
sites = [u * f**2 / 2 - drive * f for u, f, drive in zip(us, fields, drives, strict=True)]
(cavity_mean, cavity_covariance), (_, G) = peak(sum(sites[1:])), peak(sum(sites))
claims.equal(
    "scatter-influence",
    [cavity_mean[0].diff(drive) for drive in drives],
    [0, *(G[0, j] * (1 + us[0] * cavity_covariance[0, 0]) for j in (1, 2))],
    domain=domain | dict.fromkeys(us, (0.1, 2)),
    points=4,
    scope="instance",
    note="W_ij = G_ij / D_i",
)

# Through any such W, normal drives move the mean error. Its slope is a, and its square gives the term in C.
W = sp.Matrix(3, 3, lambda i, j: sp.Symbol(f"W{i}{j}", real=True) if i != j else 0)
moved, C = ds + W * drives, W * sp.diag(*ts) * W.T


def over_drives(expression):
    for drive, t in zip(drives, ts, strict=True):
        expression = GaussianAverage(expression, drive, 0, t).doit()
    return expression


claims.equal(
    "scatter-field",
    variance(moved.dot(moved) / 3, over_drives),
    sum(t * slope**2 for t, slope in zip(ts, 2 * W.T * ds / 3, strict=True)) + 2 * sum(entry**2 for entry in C) / 3**2,
    domain=dict.fromkeys(ts, (0.1, 2)),
    points=4,
    scope="instance",
    note="The drives move the error by a to first order, and add 2 sum C^2 / N^2",
)

# A row that enters the training set exerts its force, and takes its own error out of the test set. Both depend on the
# shift of its cavity mean, which the other rows set.
effect = a * (g - A * shift) / D - (d + shift) ** 2 / n


def over_shifts(expression):
    return GaussianAverage(expression, shift, 0, v).doit()


claims.equal(
    "scatter-row",
    [over_shifts(sp.expand(effect)), variance(effect, over_shifts)],
    [a * g / D - (d**2 + v) / n, (a * A / D + 2 * d / n) ** 2 * v + 2 * v**2 / n**2],
    scope="instance",
    note="The mean and the variance of one row's effect",
)

# Those effects add up over the m rows that are drawn, here from five. The formula drops the factor N / (N - 1).
effects = sp.symbols("x1:6", real=True)
over_rows = sum(x**2 for x in effects) / 5 - (sum(effects) / 5) ** 2
totals = {m: [sum(drawn) for drawn in combinations(effects, m)] for m in range(1, 5)}
claims.equal(
    "scatter-draw",
    [sum(total**2 for total in sums) / len(sums) - (sum(sums) / len(sums)) ** 2 for sums in totals.values()],
    [sp.Rational(m, 5) * (1 - sp.Rational(m, 5)) * 5 * over_rows * sp.Rational(5, 4) for m in totals],
    points=4,
    scope="instance",
    note="Drawing without replacement gives p (1 - p) N times the variance over rows, with p = m / N",
)

# Row j shifts row i, whose effect changes by Q_ij. The squares Q_ij^2 are k^2 v again, so only Q_ij Q_ji is new.
Q, pairs = sp.Matrix(3, 3, lambda i, j: sp.Symbol(f"Q{i}{j}", real=True)), list(permutations(range(3), 2))
claims.equal(
    "scatter-pairs",
    sum(
        p ** sum(drawn)
        * (1 - p) ** (3 - sum(drawn))
        * sum(Q[i, j] * (drawn[i] - p) * (drawn[j] - p) for i, j in pairs) ** 2
        for drawn in product((0, 1), repeat=3)
    ),
    p**2 * (1 - p) ** 2 * sum(Q[i, j] ** 2 + Q[i, j] * Q[j, i] for i, j in pairs),
    domain={p: (0, 1)},
    points=4,
    scope="instance",
    note="The rows' effect on each other's forces",
)


def formula():
    (r, v, c), (_, _, t), G = table.fixed_point()
    N, n, p = table.ROWS, table.ROWS - table.SIZE, table.SIZE / table.ROWS
    d, A = r - table.targets, 1 / (table.NOISE + c)
    g, D = -A * d, 1 - c * table.chance * A
    W = (G - np.diag(np.diag(G))) / D[:, None]
    a = 2 * W.T @ d / N
    k = a * A / D + 2 * d / n
    C, Q = W * t @ W.T, k[:, None] * W * g / D
    rows = np.var(a * g / D - (d**2 + v) / n) + np.mean(k**2 * v + 2 * v**2 / n**2)
    return np.sqrt(p * (1 - p) * N * rows + 2 * np.sum(C**2) / N**2 + (p * (1 - p)) ** 2 * np.sum(Q * Q.T))


claims.statistical(
    "scatter-solver",
    lambda: table.solved().test_error_std,
    formula,
    within=1e-8,
    note="The solver's test_error_std, which serves any loss, is this formula for the squared loss",
)


def simulated(repeats=2000):
    scatter = qn.simulate(
        "gaussian", table.pool, [table.SIZE], repeats=repeats, seed=0, variances=False, **table.problem
    ).test_error_std
    return claims.Measured(scatter, scatter / np.sqrt(2 * repeats))


# What the formula leaves out does not average away: here it is 14% below the simulation.
claims.statistical(
    "scatter-simulation", simulated, formula, within=0.15, note="The formula is an estimate, and runs low"
)
