"""Tables that strain the theory either work, warn or are refused."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quenched as qn

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 8))
Y = np.sin(X[:, 0]) + X[:, 1] / 2
RBF = qn.kernels.RBF(3.0)
REPEATED = np.r_[np.arange(120), np.arange(40), np.arange(10)]


def regress(X, y, size, noise, kernel=RBF, **options):
    return qn.solve("gaussian", qn.Pool(X, y), size, kernel=kernel, parameters={"noise": noise}, **options)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_targets_that_are_all_zero(noise):
    zero = regress(X, 0 * Y, 30, noise)
    assert (zero.test_error, zero.train_error, zero.test_error_std) == (0, 0, 0)
    assert_allclose(zero.G, regress(X, Y, 30, noise).G, rtol=0.01)


@pytest.mark.parametrize("h", ["gaussian", "(y - f)**2/(2*noise)"])
def test_zero_noise_is_the_limit_of_small_noise(h):
    exact = qn.solve(h, qn.Pool(X, Y), 40, kernel=RBF, parameters={"noise": 0}, tolerance=1e-8)
    assert_allclose(exact.test_error, regress(X, Y, 40, 1e-8, tolerance=1e-8).test_error, rtol=1e-5)
    assert_allclose(exact.train_error, 0, atol=1e-12)
    assert (exact.free_energy is None) == (h != "gaussian")


def test_repeated_rows_without_noise_are_merged():
    X_, y = X[REPEATED], Y[REPEATED]
    K, random, errors = RBF(X_), np.random.default_rng(1), []
    for _ in range(400):
        train, test = np.split(random.permutation(170), [80])
        train = np.unique(REPEATED[train])
        errors.append(
            np.mean((K[np.ix_(test, train)] @ np.linalg.solve(K[np.ix_(train, train)], y[train]) - y[test]) ** 2)
        )
    solution = regress(X_, y, 80, 0)
    assert_allclose(solution.test_error, np.mean(errors), rtol=0.05)
    assert_allclose(solution.rows()["error"].mean(), solution.test_error)


def test_many_repeats_with_little_noise_warn():
    with pytest.warns(qn.TheoryWarning, match="50 of the 170 rows repeat"):
        regress(X[REPEATED], Y[REPEATED], 20, 1e-3)


@pytest.mark.parametrize(("h", "parameters"), [("gaussian", {"noise": 0}), ("hard_margin", {}), ("step", {})])
@pytest.mark.parametrize("as_gram", [False, True])
def test_conflicting_repeats_are_refused_by_row_number(h, parameters, as_gram):
    inputs, labels = X.copy(), np.sign(Y)
    inputs[19], labels[19] = inputs[4], -labels[4]
    pool = qn.Pool(None if as_gram else inputs, labels, rows=np.arange(120) + 100)
    with pytest.raises(qn.InputError, match="rows 104 and 119 have the same inputs and different labels"):
        qn.solve(h, pool, 10, kernel=RBF(inputs) if as_gram else RBF, parameters=parameters)


def test_a_size_near_the_rank_warns_and_one_past_it_needs_noise():
    with pytest.warns(qn.TheoryWarning) as caught:
        regress(X, Y, 8, 1e-6, qn.kernels.Linear())
    assert any("kernel's rank" in str(warning.message) for warning in caught)
    assert caught[0].filename == __file__
    with pytest.raises(qn.InputError, match="past the kernel's rank"):
        regress(X, Y, 30, 0, qn.kernels.Linear())


def test_a_margin_that_cannot_be_met_is_refused_before_iterating():
    pool = qn.Pool(X, RANDOM.choice([-1, 1], 120))
    with pytest.raises(qn.InfeasibleError, match="not separable"):
        qn.solve("hard_margin", pool, 60, kernel=qn.kernels.Linear())
    with pytest.warns(qn.TheoryWarning):
        curve = qn.learning_curve("hard_margin", pool, [3, 60], kernel=qn.kernels.Linear(), on_failure="record")
    assert (curve.converged.tolist(), curve.iterations[1]) == ([True, False], 0)


def test_an_indefinite_kernel_is_refused():
    gram = RBF(X) - 0.01 * np.eye(120)
    for method in ("dense", "low_rank"):
        with pytest.raises(qn.InputError, match="not positive semi-definite"):
            regress(None, Y, 10, 1.0, gram, method=method)


def test_memory_is_checked_before_the_solve():
    with pytest.raises(qn.InputError, match=r"dense method needs about .* 'low_rank'"):
        regress(np.arange(300_000.0), np.zeros(300_000), 10, 0.1, method="dense")
    with pytest.raises(qn.InputError, match="Raise max_memory"):
        regress(X, Y, 10, 0.1, max_memory=1000)


def test_a_memory_cap_that_limits_the_rank_warns():
    inputs = RANDOM.normal(size=(600, 8))
    with pytest.warns(qn.TheoryWarning, match="memory cap stopped the low-rank kernel at rank"):
        capped = regress(inputs, inputs[:, 0], 200, 0.01, max_memory=1e6)
    assert capped.rank < 60


def test_a_large_table_never_forms_its_gram_matrix():
    inputs = RANDOM.normal(size=(12_000, 2))
    regress(X, Y, 10, 0.1).test_error_std  # noqa: B018  (compile first, outside the measurement)
    tracemalloc.start()
    try:
        solution = regress(inputs, np.sin(inputs[:, 0]), 300, 0.1)
        assert 0 < solution.test_error_std < solution.test_error
        assert tracemalloc.get_traced_memory()[1] < 12_000**2 / 2
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::quenched.TheoryWarning")
@pytest.mark.parametrize("length_scale", [0.1, 0.3])
def test_a_narrow_kernel_keeps_the_signs_of_its_tiny_predictions(length_scale):
    inputs = np.random.default_rng(3).normal(size=(260, 5))
    problem = ("gaussian", qn.Pool(inputs, np.sign(inputs[:, 0])), 200)
    options = {"kernel": qn.kernels.RBF(length_scale), "parameters": {"noise": 0.1}}
    tuned = qn.solve(*problem, **options).test_error
    assert_allclose(tuned, qn.solve(*problem, method="dense", **options).test_error, atol=0.002)
    assert_allclose(tuned, qn.simulate(*problem[:2], [200], repeats=100, **options).test_error, atol=0.03)


def test_broken_replica_symmetry_warns():
    pool = qn.Pool(X, Y + 2.0 * (np.arange(120) % 4 == 0))
    with pytest.warns(qn.TheoryWarning) as caught:
        solution = qn.solve("Min(20*(y - f)**2, 2)", pool, 30, kernel=RBF, estimator="map")
    assert solution.replicon < 0
    assert any("Replica symmetry is unstable" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore::quenched.TheoryWarning")
def test_the_slow_iteration_at_the_peak_is_carried_through():
    tight = regress(X, Y, 8, 1e-5, qn.kernels.Linear(), tolerance=1e-9)
    assert_allclose(regress(X, Y, 8, 1e-5, qn.kernels.Linear()).test_error, tight.test_error, rtol=0.01)


def test_a_linear_hard_margin_is_not_drawn_to_a_response_of_zero():
    random = np.random.default_rng(1)
    inputs = random.normal(size=(120, 3))
    pool = qn.Pool(inputs, np.sign(inputs @ random.normal(size=3)))
    with warnings.catch_warnings(action="ignore", category=qn.TheoryWarning):
        assert qn.solve("hard_margin", pool, 11.9, kernel=qn.kernels.Linear(), max_iterations=40).converged
