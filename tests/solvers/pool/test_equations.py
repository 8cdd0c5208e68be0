"""The solver on a table against the equations typed literally, brute force, and the dense yardstick."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quenched as qn

pytestmark = pytest.mark.filterwarnings("ignore::quenched.TheoryWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 4))
Y = np.sin(X[:, 0]) + X[:, 1] / 2 + RANDOM.normal(0, 0.1, 60)
SIGNS = np.sign(Y + RANDOM.normal(0, 0.3, 60))
KERNEL = qn.kernels.RBF(2.0)
K = KERNEL(X)
CASES = [
    ("gaussian", {"noise": 0.05}, Y),
    ("w*(f - a*y)**2 + b*f", {"w": 3, "a": 0.5, "b": 0.2}, Y),
    ("probit", {}, SIGNS),
    ("hinge", {"C": 2}, SIGNS),
    ("student_t", {"nu": 3, "scale": 0.2}, Y + 4 * (np.arange(60) % 15 == 0)),
]
IDS = [case[0] for case in CASES]


def solve(h, parameters, y, size, **options):
    return qn.solve(h, qn.Pool(X, y), size, kernel=KERNEL, parameters=parameters, **{"tolerance": 1e-9} | options)


@pytest.mark.parametrize(("h", "parameters", "y"), CASES, ids=IDS)
def test_population_satisfies_j22_and_j24(h, parameters, y):
    s = solve(h, parameters, y, 30, sampling="population")
    G = np.linalg.solve(np.eye(60) + K * s.delta_Q_hat / 60, K)
    assert_allclose(s.G, np.diag(G), rtol=1e-6)
    assert_allclose(s.R, -G @ s.R_hat / 60, atol=1e-7)
    assert_allclose(s.V, -(G**2) @ s.Q_hat / 60, rtol=1e-6)
    stiffness = qn.derive(h).compile(parameters).moments(s.R, s.V, s.G, y).curvature_squared
    assert_allclose(s.replicon, 1 - np.linalg.eigvals(G**2 * stiffness / 2).real.max(), atol=2e-3)


@pytest.mark.parametrize(("h", "parameters", "y"), CASES, ids=IDS)
def test_holdout_satisfies_the_matching_rules(h, parameters, y):
    s, p = solve(h, parameters, y, 30), 30 / 59
    r, v, c = s.R, s.V, s.G
    terms = qn.derive(h).compile(parameters)(r, v, c, y)
    A, g2 = terms.delta_Q_hat, -terms.Q_hat
    g = -terms.R_hat - r * A
    D = 1 - c * p * A
    u, b, t = p * A / D, p * (g + A * r) / D, (p * g2 - p**2 * (g**2 + v * A**2)) / D**2
    G = np.linalg.solve(np.eye(60) + K * u, K)
    own = np.diag(G)
    assert_allclose(c, own / (1 - u * own), rtol=1e-6)
    assert_allclose(r, c * (G @ b / own - b), atol=1e-7)
    assert_allclose(v, c**2 * (G**2 @ t / own**2 - t), rtol=1e-6)
    assert (A.min() < 0) == (h == "student_t")


@pytest.mark.parametrize("intercept", [False, True])
def test_all_but_one_row_is_leave_one_out(intercept):
    X = np.random.default_rng(1).normal(size=(230, 4))
    y, K = np.sin(X[:, 0]) + 2, KERNEL(X)
    system = np.block([[K + 0.01 * np.eye(230), np.ones((230, 1))], [np.ones(230), 0]])
    predictions = []
    for row in range(230):
        kept = np.delete(np.arange(230 + intercept), row)
        predictions.append(system[row, kept] @ np.linalg.solve(system[np.ix_(kept, kept)], np.append(y, 0)[kept]))
    s = qn.solve("gaussian", qn.Pool(X, y), 229, kernel=KERNEL, parameters={"noise": 0.01}, intercept=intercept)
    assert_allclose(s.R, predictions, atol=1e-9)
    assert_allclose(s.test_error, np.mean((predictions - y) ** 2), rtol=1e-8)


def test_the_free_energy_of_the_whole_table_is_the_evidence():
    C = K + 0.05 * np.eye(60)
    fit = Y @ np.linalg.solve(C, Y) / 2
    assert_allclose(solve(*CASES[0], 59).free_energy, fit + np.linalg.slogdet(2 * np.pi * C)[1] / 2, rtol=1e-9)
    assert_allclose(solve("(y - f)**2/0.1", {}, Y, 59, estimator="map").free_energy, fit, rtol=1e-9)


@pytest.mark.parametrize("sampling", ["holdout", "population"])
@pytest.mark.parametrize(("h", "parameters", "y"), CASES[:4], ids=IDS[:4])
def test_the_free_energy_is_stationary(h, parameters, y, sampling):
    """Its derivative in m is then the explicit one, the mean local term."""
    below, at, above = (solve(h, parameters, y, size, sampling=sampling) for size in (19.99, 20, 20.01))
    local = qn.derive(h).compile(parameters)(at.R, at.V, at.G, y).free_energy.mean()
    explicit = local * (60 / 59 if sampling == "holdout" else 1)
    assert_allclose((above.free_energy - below.free_energy) / 0.02, explicit, rtol=1e-5)


def test_a_row_weight_is_a_noise_for_each_row():
    weights = RANDOM.uniform(1, 50, 60)
    theory = qn.derive("u*(y - f)**2/2", variables=["u"])
    s = qn.solve(theory, qn.Pool(X, Y, variables={"u": weights}), 59, kernel=KERNEL)
    P = np.linalg.inv(K + np.diag(1 / weights))
    assert_allclose(s.R, Y - P @ Y / np.diag(P), atol=1e-9)
    with pytest.raises(qn.InputError, match="needs u for each row"):
        qn.solve(theory, qn.Pool(X, Y), 10, kernel=KERNEL)


def test_an_intercept_absorbs_a_shift_of_the_labels():
    plain, shifted = (solve("huber", {"C": 5, "delta": 0.3}, Y + shift, 20, intercept=True) for shift in (0, 7))
    assert_allclose([shifted.test_error, shifted.intercept - 7], [plain.test_error, plain.intercept], rtol=1e-6)


def test_every_way_to_give_a_kernel_agrees():
    from sklearn.gaussian_process.kernels import RBF

    expected = solve(*CASES[0], 20).test_error
    for inputs, kernel in [(None, K), (X, K.tolist()), (X.tolist(), RBF(2.0)), (X, lambda a, b: KERNEL(a, b))]:
        s = qn.solve("gaussian", qn.Pool(inputs, Y), 20, kernel=kernel, parameters={"noise": 0.05}, tolerance=1e-9)
        assert_allclose(s.test_error, expected, rtol=1e-7)


@pytest.mark.parametrize("sampling", ["holdout", "population"])
@pytest.mark.parametrize(("h", "parameters"), [case[:2] for case in CASES[:1] + CASES[2:]], ids=IDS[:1] + IDS[2:])
def test_the_tuned_paths_agree_with_the_dense_one(h, parameters, sampling):
    random = np.random.default_rng(2)
    X = random.normal(size=(400, 4))
    y = np.sin(X[:, 0]) + X[:, 1] / 2 + 0.1 * random.standard_t(3, 400)
    pool = qn.Pool(X, np.sign(y) if h in ("probit", "hinge") else y)
    problem = {"kernel": KERNEL, "parameters": parameters, "sampling": sampling, "loss": "squared"}
    dense = qn.learning_curve(h, pool, [20, 200], method="dense", tolerance=1e-4, **problem)
    for method in ("auto", "low_rank"):
        tuned = qn.learning_curve(h, pool, [20, 200], method=method, **problem)
        assert tuned[0].rank < 200
        for name in ("test_error", "train_error", "response"):
            assert_allclose(getattr(tuned, name), getattr(dense, name), rtol=0.01, err_msg=name)
        assert_allclose(tuned.free_energy, dense.free_energy, atol=0.2, rtol=0.01)
        assert_allclose(tuned.test_error_std, dense.test_error_std, rtol=0.05)
        assert_allclose(tuned.replicon, dense.replicon, atol=0.02)
