"""Real tables that every clone has: those that scikit-learn ships. The retraining here shares no code with ours."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import quenched as qn
from quenched.cli import main

NOISE = 0.5


def gram(X, length):
    return rbf_kernel(X, gamma=0.5 / length**2)


def fit(K, y, train):
    """The posterior mean at every row."""
    return KernelRidge(alpha=NOISE, kernel="precomputed").fit(K[np.ix_(train, train)], y[train]).predict(K[:, train])


def retrained(K, y, size, loss, repeats=200):
    """The mean loss on the rows that were not drawn."""
    rng = np.random.default_rng(0)
    orders = [rng.permutation(len(y)) for _ in range(repeats)]
    return np.mean([loss(fit(K, y, order[:size]), y)[order[size:]].mean() for order in orders])


def squared(f, y):
    return (f - y) ** 2


def test_regression_on_diabetes_against_retraining():
    X, y = map(scale, load_diabetes(return_X_y=True))
    table = qn.read_table(load_diabetes(as_frame=True).frame, standardize_target=True)
    assert_allclose(np.c_[table.X, table.y], np.c_[X, y], atol=1e-10)
    curve = qn.learning_curve(
        "gaussian", table.pool(), [30, 120], kernel=qn.kernels.RBF(4), parameters={"noise": NOISE}
    )
    assert_allclose(curve.test_error, [retrained(gram(X, 4), y, size, squared) for size in (30, 120)], rtol=0.03)


def test_classification_on_breast_cancer_against_retraining():
    X, labels = load_breast_cancer(return_X_y=True)
    pool = qn.read_table(load_breast_cancer(as_frame=True).frame).pool()
    problem = {"kernel": qn.kernels.RBF(6), "parameters": {"noise": NOISE}, "loss": "zero_one"}
    curve = qn.learning_curve("gaussian", pool, [40, 120], **problem)
    expected = [retrained(gram(scale(X), 6), 2.0 * labels - 1, size, lambda f, y: f * y < 0) for size in (40, 120)]
    assert_allclose(curve.test_error, expected, atol=0.01)


def test_leave_one_out_on_wine_against_brute_force():
    wine = load_wine(as_frame=True)
    pool = qn.read_table(wine.frame, target="alcohol", drop="target", standardize_target=True).pool()
    X, y = scale(wine.data.drop(columns="alcohol")), scale(wine.data.alcohol)
    K, rows = gram(X, 3), np.arange(len(y))
    expected = np.array([fit(K, y, np.delete(rows, row))[row] for row in rows])
    loo = qn.leave_one_out("gaussian", pool, kernel=qn.kernels.RBF(3), parameters={"noise": NOISE})
    assert_allclose(loo.predictions, expected, atol=1e-8)
    assert_allclose(loo.error, squared(expected, y).mean())


def test_the_command_on_a_csv_of_diabetes(tmp_path, capsys):
    diabetes = load_diabetes(as_frame=True, scaled=False)
    diabetes.frame.to_csv(tmp_path / "diabetes.csv", index=False)
    options = f"--likelihood gaussian --set noise={NOISE} --length-scale 4 --sizes 60 --json"
    assert main(["curve", str(tmp_path / "diabetes.csv"), *options.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    assert "The text was read as ascii." in result["table"]["notes"]
    y = diabetes.target.to_numpy()
    expected = retrained(gram(scale(diabetes.data), 4), y - y.mean(), 60, squared)  # in the target's own units
    assert result["test_error"] == pytest.approx([expected], rel=0.03)
