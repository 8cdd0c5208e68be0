"""The matching rules for a finite table, and a synthetic table on which they are iterated just as they are written."""

import numpy as np

import quenched as qn

ROWS, SIZE, NOISE = 150, 75, 0.2
_rng = np.random.default_rng(0)
X = _rng.standard_normal((ROWS, 4))
targets = np.sin(X[:, 0]) + 0.3 * _rng.standard_normal(ROWS)
pool, problem = qn.Pool(X, targets), {"kernel": qn.kernels.RBF(2.0), "parameters": {"noise": NOISE}}
gram, chance = problem["kernel"](X), SIZE / (ROWS - 1)


def matching_rules(g, A, g2, r, v, c, p):
    """A row's site u, b and t, from g = E[L'], A = -E[L''] and g2 = E[L'^2] at its cavity field."""
    D = 1 - c * p * A
    return p * A / D, p * (g + A * r) / D, (p * g2 - p**2 * (g**2 + v * A**2)) / D**2


def fixed_point():
    """The cavity fields (r, v, c), the sites (u, b, t) and the matrix G, for regression."""
    r, v, c = np.zeros(ROWS), np.zeros(ROWS), np.ones(ROWS)
    for _ in range(60):
        A = 1 / (NOISE + c)
        u, b, t = matching_rules(A * (targets - r), A, A**2 * ((targets - r) ** 2 + v), r, v, c, chance)
        G = np.linalg.solve(np.eye(ROWS) + gram * u, gram)
        diagonal = np.diag(G)
        c = diagonal / (1 - u * diagonal)
        r, v = c * (G @ b / diagonal - b), c**2 * (G**2 @ t / diagonal**2 - t)
    return (r, v, c), (u, b, t), G


def solved(size=SIZE):
    return qn.solve("gaussian", pool, size, tolerance=1e-11, **problem)
