"""The emitted `gamp`, against state evolution written by hand and against convex solvers."""

import ast

import numpy as np
import pytest
from helpers import load_emitted
from scipy import optimize, stats

import quenched as qn

SPARSE = qn.Law([(0.8, 0, 0), (0.2, 0, 1)])
LASSO = qn.derive("(y - f)^2/2", prior="lam*Abs(w)", estimator="map")


@pytest.fixture(scope="module")
def lasso(tmp_path_factory):
    return load_emitted(LASSO, tmp_path_factory.mktemp("lasso"))


def instance(rows, d, noise, seed=0):
    rng = np.random.default_rng(seed)
    teacher = np.append(stats.norm.ppf((np.arange(d // 5) + 0.5) / (d // 5)), np.zeros(d - d // 5))
    X = rng.normal(size=(rows, d))
    return X, X @ teacher / d**0.5 + noise**0.5 * rng.normal(size=rows), teacher


def evolved(estimate, response, alpha, noise, assumed):
    """The error after each pass. `estimate(field, G)` gives a weight and its response."""
    z = np.linspace(-8, 8, 3201)
    chance, t = stats.norm.pdf(z) / stats.norm.pdf(z).sum(), z[::16, None]
    share = np.append(0.8, 0.2 * chance[::16] / chance[::16].sum())
    teacher, error = np.vstack([[0], t]), 0.2
    while True:
        weights, responses = estimate(teacher + ((noise + error) / alpha) ** 0.5 * z, (assumed + response) / alpha)
        error, response = share @ (weights - teacher) ** 2 @ chance, share @ responses @ chance
        yield error


def soft(field, G):
    return np.sign(field) * np.maximum(np.abs(field) - 0.15 * G, 0), G * (np.abs(field) > 0.15 * G)


def posterior(field, G):
    slab = 1 / (1 + 4 * np.sqrt((1 + G) / G) * np.exp(-(field**2) / (2 * G * (1 + G))))
    mean = slab * field / (1 + G)
    return mean, slab * (G / (1 + G) + (field / (1 + G)) ** 2) - mean**2


@pytest.mark.parametrize("kind", ["map", "bayes"])
def test_the_error_follows_the_state_evolution(kind, lasso, tmp_path):
    if kind == "map":
        theory, parameters, expected = LASSO, {"lam": 0.15}, evolved(soft, 1.0, 0.6, 0.02, 1.0)
    else:
        theory, parameters = qn.derive("gaussian", prior=SPARSE), {"noise": 0.02}
        expected = evolved(posterior, 0.2, 0.6, 0.02, 0.02)
    module, errors = lasso if kind == "map" else load_emitted(theory, tmp_path), []
    for seed in range(12):
        X, y, teacher = instance(1200, 2000, 0.02, seed)
        found = module.passes(X, y, parameters)
        errors.append([np.mean((next(found) - teacher) ** 2) for _ in range(8)])
    course = [next(expected) for _ in range(40)]
    assert course[0] > 2 * course[7]
    assert (np.abs(np.mean(errors, axis=0) - course[:8]) < 4 * stats.sem(errors)).all()
    solution = qn.solve(theory, qn.Independent(SPARSE, noise=0.02), 0.6, parameters=parameters)
    assert course[-1] == pytest.approx(solution.weight_error, rel=1e-3)


def test_it_reaches_the_lasso_of_scikit_learn(lasso):
    from sklearn.linear_model import Lasso

    X, y, _ = instance(120, 200, 0.05)
    expected = Lasso(0.2 / 120, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(X / 200**0.5, y).coef_
    found = lasso.gamp(X, y, {"lam": 0.2})
    assert found == pytest.approx(expected, abs=1e-6)
    assert ((found == 0) == (expected == 0)).all()


def test_it_reaches_the_optimum_with_no_closed_form(tmp_path):
    module = load_emitted(qn.derive("logistic", prior="w^4/4 - log(Heaviside(w))", estimator="map"), tmp_path)
    X, field, _ = instance(80, 40, 0.05)
    rows = np.sign(field)[:, None] * X / 40**0.5

    def energy(w):
        return np.logaddexp(0, -rows @ w).sum() + np.sum(w**4) / 4, w**3 - 1 / (1 + np.exp(rows @ w)) @ rows

    options = {"ftol": 0, "gtol": 1e-12}
    expected = optimize.minimize(energy, np.ones(40), jac=True, bounds=[(0, None)] * 40, options=options).x
    assert module.gamp(X, np.sign(field)) == pytest.approx(expected, abs=1e-6)


def test_a_failure_is_reported(lasso):
    X, y, _ = instance(60, 100, 0.05)
    with pytest.raises(lasso.ConvergenceError, match="mean of 0"):
        lasso.gamp(X + 5, y, {"lam": 0.2}, damping=1)
    with pytest.raises(lasso.ConvergenceError, match="did not converge"):
        lasso.gamp(X, y, {"lam": 0.2}, max_iterations=3)
    with pytest.raises(lasso.InputError, match="a row for each label"):
        lasso.gamp(X, y[1:], {"lam": 0.2})
    with pytest.raises(lasso.InputError, match="lam"):
        lasso.gamp(X, y, {"lam": -1})


def test_the_module_stands_alone():
    imports = [x for x in ast.walk(ast.parse(LASSO.emit())) if isinstance(x, ast.Import | ast.ImportFrom)]
    names = {(getattr(x, "module", None) or x.names[0].name).split(".")[0] for x in imports}
    assert "numpy" in names and names.isdisjoint({"quenched", "sympy", "mpmath"})
