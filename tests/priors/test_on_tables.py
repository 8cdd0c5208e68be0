"""A prior on a table, against the linear kernel, explicit matrices and scikit-learn really retrained."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale

import quenched as qn
from quenched.solvers.weighted.field import WeightField

LASSO = qn.derive("(y - f)^2/2", prior="lam*Abs(w)", estimator="map")
X, Y = map(scale, load_diabetes(return_X_y=True))


def design(rows, columns):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1)) + 0.3
    return inputs, inputs[:, :4] @ [1, -1, 0.5, 0.3] + 0.5 * rng.normal(size=rows) + 0.4


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
def test_the_field_against_explicit_cavities(shape, intercept):
    rng = np.random.default_rng(0)
    inputs, (s, x) = rng.normal(size=shape), rng.uniform(0.2, 3, (2, sum(shape)))
    rows = np.vstack([inputs, np.eye(shape[1])])
    rows = np.column_stack([rows, np.arange(len(rows)) < shape[0]]) if intercept else rows
    response = [
        row @ np.linalg.solve((np.delete(rows, i, 0).T / np.delete(s, i)) @ np.delete(rows, i, 0), row)
        for i, row in enumerate(rows)
    ]
    field = WeightField(inputs, intercept, s)
    assert field.response == pytest.approx(response, rel=1e-9)
    matrix = field.coupling_rows(np.arange(len(s)))
    assert field.couple_squared(x) == pytest.approx(matrix**2 @ x, rel=1e-9)


@pytest.mark.parametrize(("h", "estimator"), [("(y - f)^2", "bayes"), ("Max(0, 1 - y*f)", "map")])
@pytest.mark.parametrize(("shape", "intercept"), [((60, 5), False), ((60, 5), True), ((40, 70), True)])
def test_a_gaussian_prior_is_the_linear_kernel(h, estimator, shape, intercept):
    inputs, y = design(*shape)
    pool, options = qn.Pool(inputs, y if estimator == "bayes" else np.sign(y)), {"intercept": intercept}
    theory, kernel = qn.derive(h, prior="ridge*w^2/2", estimator=estimator), qn.kernels.Linear(amplitude=shape[1] / 3)
    found = qn.solve(theory, pool, 25, parameters={"ridge": 3}, tolerance=1e-8, **options)
    expected = qn.solve(h, pool, 25, kernel=kernel, estimator=estimator, tolerance=1e-8, method="dense", **options)
    for name in ("test_error", "train_error", "response", "free_energy", "R", "V", *["intercept"] * intercept):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-6, abs=1e-7), name


def retrained(inputs, y, size, lam, repeats=300):
    rng, errors, weights = np.random.default_rng(0), [], []
    for _ in range(repeats):
        train, test = np.split(rng.permutation(len(y)), [size])
        fit = Lasso(lam / size, tol=1e-6, max_iter=10**5).fit(inputs[train], y[train])
        errors.append(np.mean((fit.predict(inputs[test]) - y[test]) ** 2))
        weights.append(fit.coef_)
    return np.mean(errors), np.array(weights)


def test_the_lasso_and_its_selection_against_retraining():
    frame = pd.DataFrame(X, columns=list("abcdefghij"))
    solution = qn.solve(LASSO, qn.Pool(frame, Y), 100, parameters={"lam": 6}, intercept=True)
    (error, weights), table = retrained(X, Y, 100, 6), solution.weights()
    assert solution.test_error == pytest.approx(error, rel=0.01)
    assert solution.nonzero_fraction == pytest.approx(np.mean(weights != 0), abs=0.02)
    assert list(table.index) == list(frame)
    assert table["mean"].to_numpy() == pytest.approx(weights.mean(axis=0), abs=0.015)
    assert table["std"].to_numpy() == pytest.approx(weights.std(axis=0), abs=0.015)
    assert table["nonzero_probability"].to_numpy() == pytest.approx(np.mean(weights != 0, axis=0), abs=0.09)


def test_more_columns_than_rows():
    inputs, y = design(80, 200)
    solution = qn.solve(LASSO, qn.Pool(inputs, y), 50, parameters={"lam": 8}, intercept=True)
    error, weights = retrained(inputs, y, 50, 8)
    assert solution.test_error == pytest.approx(error, rel=0.05)
    assert solution.nonzero_fraction == pytest.approx(np.mean(weights != 0), abs=0.01)


def test_every_level_of_a_category_a_copy_and_a_constant():
    level = np.random.default_rng(0).integers(4, size=len(Y))
    inputs = np.column_stack([X, scale(np.eye(4)[level]), -X[:, 2], np.ones(len(Y))])
    y = Y + np.array([0.6, -0.5, 0.2, 0.0])[level]
    curve = qn.learning_curve(LASSO, qn.Pool(inputs, y), [40, 200], parameters={"lam": 2}, intercept=True)
    assert curve.test_error == pytest.approx([retrained(inputs, y, m, 2)[0] for m in (40, 200)], rel=0.02)
    assert curve[-1].weights()["nonzero_probability"].iloc[-1] == 0


def test_sparse_logistic_regression_against_the_simulator():
    inputs, labels = load_breast_cancer(return_X_y=True)
    pool, theory = qn.Pool(scale(inputs), 2 * labels - 1), qn.derive("logistic", prior="2*Abs(w)", estimator="map")
    found = qn.solve(theory, pool, 80, intercept=True)
    trained = qn.simulate(theory, pool, [80], repeats=40, seed=0, intercept=True)
    assert found.test_error == pytest.approx(trained.test_error[0], abs=4 * trained.test_error_se[0])
    assert found.nonzero_fraction == pytest.approx(trained.nonzero_fraction[0], abs=0.02)


def test_leave_one_out_against_refitting():
    inputs, y = X[:120], Y[:120]
    found = qn.leave_one_out(LASSO, qn.Pool(inputs, y), parameters={"lam": 4}, intercept=True)
    whole = Lasso(4 / 120, tol=1e-14, max_iter=10**5).fit(inputs, y)
    assert found.weights()["weight"].to_numpy() == pytest.approx(whole.coef_, abs=1e-8)
    fits = [Lasso(4 / 119, tol=1e-14, max_iter=10**5).fit(np.delete(inputs, i, 0), np.delete(y, i)) for i in range(120)]
    exact = np.array([fit.predict(row[None])[0] for fit, row in zip(fits, inputs, strict=True)])
    same = [(np.sign(fit.coef_) == np.sign(whole.coef_)).all() for fit in fits]
    assert found.predictions[same] == pytest.approx(exact[same], abs=1e-7)
    assert found.error == pytest.approx(np.mean((exact - y) ** 2), rel=0.02)


def test_a_row_that_alone_holds_a_weight_is_refitted():
    inputs, y = np.column_stack([X[:60], np.arange(60) == 7]), Y[:60] + 9.0 * (np.arange(60) == 7)
    found = qn.leave_one_out(LASSO, qn.Pool(inputs, y), parameters={"lam": 1}, intercept=True)
    without = Lasso(1 / 59, tol=1e-14, max_iter=10**5).fit(np.delete(inputs, 7, 0), np.delete(y, 7))
    assert found.predictions[7] == pytest.approx(without.predict(inputs[[7]])[0], abs=1e-6)


def test_tuning_finds_what_a_fine_grid_does():
    pool = qn.Pool(*design(100, 40))
    grid = qn.select(LASSO, pool, {"lam": np.geomspace(0.5, 64, 15)}, intercept=True)
    tuned = qn.tune(LASSO, pool, intercept=True)
    assert tuned.kernel is None
    error = qn.leave_one_out(LASSO, pool, parameters=tuned.parameters, intercept=True).error
    assert error == pytest.approx(grid.best_score, rel=0.02)


def test_a_prior_too_weak_for_the_rows_fails_and_says_so():
    with pytest.raises(qn.ConvergenceError, match="no minimum"):
        qn.solve(LASSO, qn.Pool(*design(60, 30)), 10, parameters={"lam": 0})
