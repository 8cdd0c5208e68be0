"""Priors on awkward tables: rare levels, far more columns than rows, odd units, and priors at either extreme."""

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import Lasso
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import quenched as qn
from quenched.cli import main
from quenched.simulation.energy import Energy
from quenched.simulation.posteriors import weight_curvature
from quenched.simulation.priors import FeaturePrior
from quenched.simulation.weights import _solved, train_weights

LASSO = qn.derive("(y - f)^2/2", prior="lam*Abs(w)", estimator="map")


def table(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :3] @ [1, -1, 0.5] + 0.5 * rng.normal(size=rows)


def refitted(X, y, lam):
    return cross_val_predict(Lasso(lam / (len(y) - 1), tol=1e-8, max_iter=10**5), X, y, cv=LeaveOneOut())


def test_a_level_with_one_row_has_no_weight_when_that_row_is_held_out():
    X, y = table(100, 4)
    X, y = np.column_stack([X, 10 * np.eye(100, 3)]), y + np.eye(100, 3) @ [4, -3, 5]
    found, exact = qn.solve(LASSO, qn.Pool(X, y), 90, parameters={"lam": 1}, intercept=True), refitted(X, y, 1)
    assert found.R[:3] == pytest.approx(exact[:3], abs=0.02)
    assert found.test_error == pytest.approx(np.mean((exact - y) ** 2), rel=0.02)


def test_rare_levels_and_too_few_rows_are_warned_of():
    X, y = table(120, 3)
    levels = np.eye(40)[np.arange(120) // 3]
    pool = qn.Pool(np.column_stack([X, 6 * levels[:, 1:]]), y + np.sin(np.arange(120) // 3))
    with pytest.warns(qn.TheoryWarning, match="rare columns"):
        qn.solve(LASSO, pool, 40, parameters={"lam": 3}, intercept=True)
    with pytest.warns(qn.TheoryWarning, match="echo"):
        qn.solve(LASSO, qn.Pool(X, y), 1, parameters={"lam": 1}, intercept=True)


def test_weights_that_are_all_zero_guess_at_chance():
    X, y = table(100, 4)
    theory, pool = qn.derive("logistic", prior="100*Abs(w)", estimator="map"), qn.Pool(X, np.sign(y))
    found = qn.solve(theory, pool, 30)
    assert (found.test_error, qn.leave_one_out(theory, pool).error) == pytest.approx((0.5, 0.5))
    assert not found.weights()[["mean", "std"]].to_numpy().any()


def test_a_prior_too_strong_for_the_hinge_is_not_called_too_weak():
    X, y = table(100, 4)
    theory = qn.derive("Max(0, 1 - y*f)", prior="100*Abs(w)", estimator="map")
    with pytest.raises(qn.ConvergenceError, match="weaker prior"):
        qn.solve(theory, qn.Pool(X, np.sign(y - 1)), 30, intercept=True, max_iterations=20)


def test_leave_one_out_where_almost_as_many_weights_are_used_as_there_are_rows():
    X, y = table(12, 40)
    found = qn.leave_one_out(LASSO, qn.Pool(X, y), parameters={"lam": 0.5}, intercept=True)
    assert found.error == pytest.approx(np.mean((refitted(X, y, 0.5) - y) ** 2), rel=0.02)


def test_leave_one_out_where_a_weight_would_cross_zero():
    X, y = table(40, 3)
    X, y = np.column_stack([X, 4 * np.eye(40, 6)]), y + np.eye(40, 6) @ [4, -3, 5, 3, -4, 3]
    X[6:12, 3:] = 4 * np.eye(6)
    found = qn.leave_one_out(LASSO, qn.Pool(X, y), parameters={"lam": 6}, intercept=True)
    assert found.error == pytest.approx(np.mean((refitted(X, y, 6) - y) ** 2), rel=0.02)


def test_leave_one_out_says_that_a_linear_programme_flatters():
    with pytest.warns(qn.TheoryWarning, match="too low"):
        qn.leave_one_out(qn.derive("Abs(y - f)", prior="Abs(w)", estimator="map"), qn.Pool(*table(30, 3)))


def test_an_intercept_takes_up_the_columns_means():
    X, y = table(60, 5)
    near, far = (qn.leave_one_out(LASSO, qn.Pool(X + c, y), parameters={"lam": 2}, intercept=True) for c in (0, 1e5))
    assert far.predictions == pytest.approx(near.predictions, abs=1e-6)


def test_a_very_weak_lasso_is_basis_pursuit():
    (X, y), energy = table(20, 100), Energy(LASSO.likelihood, {"lam": 1e-6})
    least = linprog(np.ones(200), A_eq=np.hstack([X, -X]), b_eq=y).x
    fit = train_weights(FeaturePrior(X), energy.at(y), energy, "map")
    assert fit.predictor.weights == pytest.approx(least[:100] - least[100:], abs=1e-4)


def test_the_step_for_many_weights_against_a_dense_solve():
    rng = np.random.default_rng(0)
    design, precision, right = rng.normal(size=(5, 30)), 10 ** rng.uniform(-4, 4, 35), rng.normal(size=30)
    expected = np.linalg.solve(weight_curvature(design, precision), right)
    assert _solved(design, precision, right) == pytest.approx(expected, rel=1e-6)


def test_tuning_does_not_depend_on_the_units():
    X, y = table(100, 10)
    plain, scaled = (qn.tune(LASSO, qn.Pool(X * unit, y * unit)).best["lam"] / unit**2 for unit in (1, 2**8))
    assert scaled == pytest.approx(plain, rel=0.02)


def test_tuning_under_bayes_finds_the_noise():
    theory = qn.derive("gaussian", prior=qn.Law([(0.7, 0, 0), (0.3, 0, 1)]))
    tuned = qn.tune(theory, qn.Pool(*table(200, 10)))
    assert tuned.criterion == "loo_likelihood"
    assert tuned.best["noise"] == pytest.approx(0.25, rel=0.3)


def test_a_prior_that_cannot_be_tuned_asks_for_values(tmp_path, capsys):
    np.savetxt(tmp_path / "rows.csv", np.column_stack(table(40, 3)), delimiter=",")
    assert main(["curve", str(tmp_path / "rows.csv"), "--prior", "lam*log(1 + w^2)"]) == 2
    assert "--set" in capsys.readouterr().err


@pytest.mark.slow
def test_a_linear_programme_is_tuned_by_its_predicted_error():
    theory, pool = qn.derive("Abs(y - f)", prior="lam*Abs(w)", estimator="map"), qn.Pool(*table(50, 20))
    tuned, grid = qn.tune(theory, pool), qn.select(theory, pool, {"lam": [0.25, 1, 4, 16]}, criterion="error", size=44)
    assert tuned.criterion == "error"
    assert 0.4 < tuned.best["lam"] / grid.best["lam"] < 2.5


def test_weights_under_a_link_are_not_called_changes_in_the_target(tmp_path, capsys):
    X, y = table(40, 3)
    np.savetxt(tmp_path / "rows.csv", np.column_stack([X, np.round(np.exp(y))]), delimiter=",")
    model = ["--prior", "Abs(w)", "--likelihood", "poisson", "--estimator", "map"]
    assert main(["loo", str(tmp_path / "rows.csv"), *model]) == 0
    assert "the change in the field f" in capsys.readouterr().out
