import json
import pickle

import numpy as np
import pytest
from helpers import load_table

import quenched as qn
from quenched.errors import TheoryWarning
from quenched.simulation.energy import Energy
from quenched.simulation.priors import Prior
from quenched.simulation.training import train

RBF = qn.kernels.RBF(1.5)


def regression(rows=40):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    return qn.Pool(X, np.sin(X[:, 0]) + 0.2 * rng.standard_normal(rows))


def retrained(theory, pool, kernel, parameters=None, intercept=False, rows=None):
    """Each row's prediction by the simulator's trainers, without that row."""
    K, energy, predictions = pool.gram(kernel), Energy(theory.likelihood, parameters or {}), []
    for row in range(len(pool)) if rows is None else rows:
        rest = np.delete(np.arange(len(pool)), row)
        energies = energy.at(pool.y[rest], {name: column[rest] for name, column in pool.variables.items()})
        fit = train(Prior(K[np.ix_(rest, rest)], intercept=intercept), energies, theory.estimator)
        predictions.append(K[row, rest] @ fit.predictor.alpha + fit.predictor.intercept)
    return np.array(predictions)


@pytest.mark.parametrize("intercept", [False, True])
def test_regression_on_boston_equals_retraining(intercept):
    X, y = load_table("boston", standardize_target=True)
    kernel = qn.kernels.RBF(6.708)
    found = qn.leave_one_out("gaussian", qn.Pool(X, y), kernel=kernel, parameters={"noise": 0.01}, intercept=intercept)
    K = kernel(X)
    bordered = np.block([[K + 0.01 * np.eye(506), np.ones((506, 1))], [np.ones((1, 506)), np.zeros((1, 1))]])
    for row in range(0, 506, 23):
        rest = np.delete(np.arange(506 + intercept), row)
        weights = np.linalg.solve(bordered[np.ix_(rest, rest)], bordered[rest, row])
        assert found.predictions[row] == pytest.approx(weights[:505] @ np.delete(y, row), abs=1e-8)
        assert found.variances[row] == pytest.approx(1 - weights @ bordered[rest, row], abs=1e-8)
    assert found.error == pytest.approx(np.mean((found.predictions - y) ** 2))


@pytest.mark.parametrize(
    ("likelihood", "parameters", "tolerance"),
    [
        ("gaussian", {"noise": 0}, 1e-8),
        ("w*(f - a*y)**2 + b*f", {"w": 3, "a": 2, "b": 0.5}, 1e-8),
        ("laplace", {"scale": 0.3}, 0.02),
        ("student_t", {"nu": 4, "scale": 0.3}, 0.02),
        ("huber", {"C": 3, "delta": 0.3}, 0.02),
    ],
)
@pytest.mark.parametrize("intercept", [False, True])
def test_other_energies_are_close_to_retraining(likelihood, parameters, tolerance, intercept):
    theory, pool = qn.derive(likelihood), regression()
    found = qn.leave_one_out(theory, pool, kernel=RBF, parameters=parameters, intercept=intercept)
    assert np.sqrt(np.mean((found.predictions - retrained(theory, pool, RBF, parameters, intercept)) ** 2)) < tolerance


@pytest.mark.parametrize("likelihood", ["probit", "logistic", "hard_margin"])
@pytest.mark.parametrize(("table", "length_scale"), [("sonar", 9.487), ("pima", 3.24)])
def test_classification_is_close_to_retraining(likelihood, table, length_scale):
    X, y = load_table(table)
    rows = np.random.default_rng(0).permutation(len(y))[:100]
    theory, pool, kernel = qn.derive(likelihood), qn.Pool(X[rows], y[rows]), qn.kernels.RBF(length_scale)
    found = qn.leave_one_out(theory, pool, kernel=kernel)
    assert found.error == pytest.approx(np.mean(retrained(theory, pool, kernel) * pool.y < 0), abs=0.0301)


@pytest.mark.parametrize("likelihood", ["hard_margin", "probit", "(y - f)**2"])
def test_a_narrow_kernel_keeps_the_signs_of_its_tiny_predictions(likelihood):
    X = np.cumsum(np.random.default_rng(0).uniform(3, 14, 30))
    theory, pool = qn.derive(likelihood), qn.Pool(X, np.sign(np.sin(X / 20)))
    found = qn.leave_one_out(theory, pool, kernel=qn.kernels.RBF(1.0))
    np.testing.assert_allclose(found.predictions, retrained(theory, pool, qn.kernels.RBF(1.0)), rtol=1e-2)


def test_hard_margin_is_b17():
    X = regression().X
    K, y = RBF(X), np.sign(X[:, 0])
    found = qn.leave_one_out("hard_margin", qn.Pool(X, y), kernel=RBF)
    support = y * found.fitted < 1 + 1e-6
    inverse = np.linalg.inv(K[np.ix_(support, support)])
    expected = found.fitted.copy()
    expected[support] -= inverse @ y[support] / inverse.diagonal()
    np.testing.assert_allclose(found.predictions, expected, atol=1e-6)


def test_row_variables():
    plain, theory = regression(), qn.derive("w*(y - f)**2", variables=["w"])
    pool = qn.Pool(plain.X, plain.y, variables={"w": np.arange(40.0)})
    found = qn.leave_one_out(theory, pool, kernel=RBF)
    np.testing.assert_allclose(found.predictions, retrained(theory, pool, RBF), atol=1e-8)


def test_too_little_memory_is_refused_or_goes_low_rank():
    pool, problem = regression(1200), {"kernel": qn.kernels.RBF(2.5), "parameters": {"noise": 0.1}}
    with pytest.raises(qn.InputError, match="low_rank"):
        qn.leave_one_out("gaussian", pool, method="dense", max_memory=3e7, **problem)
    small, exact = (qn.leave_one_out("gaussian", pool, max_memory=limit, **problem) for limit in (3e7, None))
    assert (small.method, exact.method) == ("low_rank", "dense")
    assert small.error == pytest.approx(exact.error, rel=0.01)
    assert small.free_energy == pytest.approx(exact.free_energy, abs=0.01 * len(pool))


def test_what_has_no_answer_is_refused():
    pool = regression()
    twice = qn.Pool(np.vstack([pool.X, pool.X]), np.tile(pool.y, 2))
    with pytest.raises(qn.InputError, match="noise above 0"):
        qn.leave_one_out("gaussian", twice, kernel=RBF, parameters={"noise": 0})
    with pytest.raises(qn.InputError, match="one class"):
        qn.leave_one_out("probit", qn.Pool(pool.X, np.ones(40)), kernel=RBF, intercept=True)
    with pytest.raises(qn.InputError, match="Pool"):
        qn.leave_one_out("probit", qn.Spectrum.isotropic())


def test_an_intercept_that_no_support_vector_holds_is_reported():
    pool = qn.Pool(regression().X, np.resize([1, -1], 40))
    with pytest.warns(TheoryWarning, match="intercept"):
        found = qn.leave_one_out("hinge", pool, kernel=RBF, parameters={"C": 0.01}, intercept=True)
    assert np.isfinite(found.predictions).all()


def test_the_result():
    found = qn.leave_one_out("gaussian", regression(), kernel=RBF, parameters={"noise": 0.1}, loss="absolute")
    frame = found.to_frame()
    np.testing.assert_allclose(frame["loss"], (frame["prediction"] - frame["y"]).abs())
    assert found.standard_error == pytest.approx(frame["loss"].sem())
    assert found.train_error < found.error == json.loads(json.dumps(found.to_dict()))["loo_error"]
    assert pickle.loads(pickle.dumps(found)).rescaled(3).error == pytest.approx(3 * found.error)
    assert "absolute" in str(found)
    assert "<table>" in found._repr_html_()
