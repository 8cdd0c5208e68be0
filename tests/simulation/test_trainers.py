"""Each trainer against something that shares nothing with it: explicit matrices, SciPy's optimisers, integration."""

import mpmath
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, special, stats

import quenched as qn
from quenched.derivation.likelihood import read_likelihood
from quenched.errors import InfeasibleError
from quenched.simulation.energy import Energy
from quenched.simulation.posteriors import condition
from quenched.simulation.priors import FeaturePrior, Prior
from quenched.simulation.tilted import tilted_moments
from quenched.simulation.training import train


def energies(h, labels, parameters=None, **variables):
    likelihood = read_likelihood(h, list(variables))
    return Energy(likelihood, likelihood.check_parameters(parameters)).at(np.asarray(labels, dtype=float), variables)


def problem(count, dimension, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((count, dimension)) / np.sqrt(dimension)
    return features, features @ rng.standard_normal(dimension) + 0.3 * rng.standard_normal(count) + 0.4


def priors(features, intercept):
    return Prior(features @ features.T, intercept=intercept), FeaturePrior(features, intercept=intercept)


@given(seed=st.integers(0, 10**6), dimension=st.sampled_from([3, 30]), intercept=st.booleans())
def test_conditioning_equals_explicit_matrices(seed, dimension, intercept):
    rng = np.random.default_rng(seed)
    features, targets = problem(12, dimension, seed)
    variances = np.array([np.inf, np.inf, -40.0, -90.0, 1e7, *np.exp(rng.uniform(-5, 1, 7))])
    push = rng.standard_normal(12)
    design = np.column_stack([features, np.ones(12)]) if intercept else features
    penalty = np.diag([1.0] * dimension + [0.0] * intercept)

    def covariance(precisions):
        return np.linalg.inv(penalty + design.T * precisions @ design)

    full = covariance(1 / variances)
    cavities = [design[i] @ covariance((np.arange(12) != i) / variances) @ design[i] for i in range(12)]
    log_det = np.log(np.abs(variances[2:])).sum() - np.linalg.slogdet(full)[1] - intercept * np.log(2 * np.pi)
    for prior in priors(features, intercept):
        posterior = condition(prior, variances)
        mean = design @ full @ design.T @ (push + targets / variances)
        np.testing.assert_allclose(posterior.mean(targets, push).field, mean, atol=1e-9)
        np.testing.assert_allclose(posterior.marginals(), [np.diag(design @ full @ design.T), cavities], rtol=1e-7)
        assert posterior.log_det == pytest.approx(log_det)
    of_weights, of_intercept = posterior.weight_variances()
    np.testing.assert_allclose([*of_weights, of_intercept][: len(full)], np.diag(full), rtol=1e-8)


@pytest.mark.parametrize("noise", [0.1, 0.0])
def test_gaussian_free_energy_is_minus_the_log_density_of_the_labels(noise):
    features, y = problem(8, 20)
    K = features @ features.T
    fit = train(Prior(K), energies("gaussian", y, {"noise": noise}), "bayes")
    assert fit.free_energy == pytest.approx(-stats.multivariate_normal(cov=K + noise * np.eye(8)).logpdf(y))
    np.testing.assert_allclose(fit.predictor.alpha, np.linalg.solve(K + noise * np.eye(8), y))


def test_a_flat_intercept_is_the_limit_of_a_broad_one():
    features, y = problem(8, 20)
    K, rows, broad = features @ features.T, energies("gaussian", y, {"noise": 0.1}), 1e7
    flat, limit = train(Prior(K, intercept=True), rows, "bayes"), train(Prior(K + broad), rows, "bayes")
    np.testing.assert_allclose(flat.predictor.field, limit.predictor.field, atol=1e-6)
    assert flat.free_energy == pytest.approx(limit.free_energy - np.log(2 * np.pi * broad) / 2, abs=1e-5)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("count", [6, 25])
def test_zero_noise_past_the_rank_is_least_squares(intercept, count):
    features, y = problem(count, 5)
    design = np.column_stack([features, np.ones(count)]) if intercept else features
    for prior in priors(features, intercept):
        fit = train(prior, energies("gaussian", y, {"noise": 0}), "bayes")
        np.testing.assert_allclose(fit.predictor.field, design @ np.linalg.lstsq(design, y)[0], atol=1e-9)


def test_an_unlisted_quadratic_with_rows_of_no_weight():
    features, y = problem(9, 12)
    K, weight = features @ features.T, np.array([0, 0, 1, 2, 3, 1, 0.5, 4, 1])
    rows = energies("w*(f - a*y)**2 + b*f", y, {"a": 2, "b": 0.3}, w=weight)
    pull = 4 * weight * y - 0.3
    mean = np.linalg.solve(np.linalg.inv(K) + np.diag(2 * weight), pull)
    minimum = 4 * weight @ y**2 - pull @ mean / 2
    for estimator, volume in (("map", 0), ("bayes", np.linalg.slogdet(np.eye(9) + 2 * weight * K)[1] / 2)):
        fit = train(Prior(K), rows, estimator)
        np.testing.assert_allclose(fit.predictor.field, mean)
        assert fit.free_energy == pytest.approx(minimum + volume)


# Each h as the greatest of some smooth functions, with its constraints, so that SLSQP sees no kink.
CONVEX = {
    "hard_margin": (lambda f, y: [0 * f], lambda f, y: [y * f - 1]),
    "5*Max(0, 1 - y*f)": (lambda f, y: [0 * f, 5 - 5 * y * f], None),
    "Piecewise((0, y*f > 1), (3*(1 - y*f)**2, True))": (lambda f, y: [3 * np.maximum(0, 1 - y * f) ** 2], None),
    "30*log(1 + exp(-y*f))": (lambda f, y: [30 * np.logaddexp(0, -y * f)], None),
    "4*Max(0, Abs(y - f) - 0.2)": (lambda f, y: [0 * f, 4 * (y - f) - 0.8, 4 * (f - y) - 0.8], None),
    "2*Abs(y - f)**1.5": (lambda f, y: [2 * np.abs(y - f) ** 1.5], None),
    "exp(f) - y**2*f": (lambda f, y: [np.exp(f) - y**2 * f], None),
    "Abs(y - f) + cosh(f)": (lambda f, y: [np.cosh(f) + y - f, np.cosh(f) + f - y], None),
    "Max(exp(f) + f**2 - 2, y - 3*f)": (lambda f, y: [np.exp(f) + f**2 - 2, y - 3 * f], None),
    "(y - f)**2 - log(Heaviside(f - 0.1))": (lambda f, y: [(y - f) ** 2], lambda f, y: [f - 0.1]),
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("h", CONVEX)
def test_convex_solver_equals_slsqp(h, intercept):
    pieces, constraints = CONVEX[h]
    count, dimension = 14, 20 if constraints else 4
    features, y = problem(count, dimension, seed=3)
    y = np.sign(y) if read_likelihood(h).is_classification else y

    def field(x):
        return features @ x[:dimension] + intercept * x[dimension]

    def slack(x):
        return np.concatenate(
            [x[-count:] - piece for piece in pieces(field(x), y)] + (constraints(field(x), y) if constraints else [])
        )

    expected = optimize.minimize(
        lambda x: x[:dimension] @ x[:dimension] / 2 + x[-count:].sum(),
        np.zeros(dimension + 1 + count),
        method="SLSQP",
        constraints={"type": "ineq", "fun": slack},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    for prior in priors(features, intercept):
        fit = train(prior, energies(h, y), "map")
        assert fit.free_energy == pytest.approx(expected.fun, abs=1e-6)
        np.testing.assert_allclose(fit.predictor.alpha @ features, expected.x[:dimension], atol=1e-4)


@given(seed=st.integers(0, 10**6), log_c=st.floats(-3, 5), log_length=st.floats(-1, 2), intercept=st.booleans())
def test_soft_margin_closes_the_duality_gap(seed, log_c, log_length, intercept):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, 2))[rng.integers(30, size=40)]
    y, C = np.where(X[:, 0] + rng.standard_normal(40) > 0, 1.0, -1.0), 10**log_c
    K = qn.kernels.RBF(10**log_length)(X)
    fit = train(Prior(K, intercept=intercept), energies("hinge", y, {"C": C}), "map")
    alpha = fit.predictor.alpha
    primal = C * np.maximum(0, 1 - y * (K @ alpha + fit.predictor.intercept)).sum() + alpha @ K @ alpha / 2
    assert (np.abs(y * alpha / C - 0.5) < 0.5 + 1e-5).all()
    assert not intercept or abs(alpha.sum()) < 1e-5 * C
    assert y @ alpha - alpha @ K @ alpha / 2 == pytest.approx(primal, rel=1e-5)


def test_hard_margin_response_is_b15():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((50, 3))
    K, y = qn.kernels.RBF(1.5)(X), np.sign(X[:40, 0])
    fit = train(Prior(K[:40, :40]), energies("hard_margin", y), "map")
    support = np.flatnonzero(y * fit.predictor.field < 1 + 1e-6)
    np.testing.assert_array_equal(np.flatnonzero(fit.supports), support)
    cross = K[support, 40:]
    expected = 1 - np.diag(cross.T @ np.linalg.solve(K[np.ix_(support, support)], cross))
    np.testing.assert_allclose(fit.posterior.variances(K[:40, 40:], np.ones(10)), expected, rtol=1e-6)


@given(seed=st.integers(0, 10**6), intercept=st.booleans())
def test_infeasibility_agrees_with_linear_programming(seed, intercept):
    features, _ = problem(12, 5, seed)
    y = np.resize([1.0, -1.0], 12)
    design = np.column_stack([features, np.ones(12)]) if intercept else features
    program = optimize.linprog(np.zeros(design.shape[1]), -y[:, None] * design, -np.ones(12), bounds=(None, None))
    for prior in priors(features, intercept):
        if program.success:
            assert (y * train(prior, energies("hard_margin", y), "map").predictor.field).min() == pytest.approx(1, 1e-5)
        else:
            with pytest.raises(InfeasibleError):
                train(prior, energies("hard_margin", y), "map")


@pytest.mark.parametrize(
    ("h", "exact", "y", "w", "c", "cuts"),
    [
        ("-log(Phi(y*f))", lambda f: mpmath.ncdf(f), 1, -60, 1, [-40, -30, -20]),
        ("log(1 + exp(-y*f))", lambda f: 1 / (1 + mpmath.exp(f)), -1, 3, 1e4, [-1000, -100, -10, 0, 40]),
        ("-log(Heaviside(y*f))", lambda f: 1, 1, -30, 1, [0, 0.1, 2]),
        ("1000*Abs(y - f)", lambda f: mpmath.exp(-1000 * abs(2 - f)), 2, 0, 3, [1.9, 2, 2.1]),
        ("log(1 + 1e4*(y - f)**2)", lambda f: 1 / (1 + 1e4 * (4 - f) ** 2), 4, 0, 1, [-9, 0, 3.9, 4, 4.1, 10]),
        ("200*(y - f**2)**2", lambda f: mpmath.exp(-200 * (4 - f**2) ** 2), 4, 0.3, 2, [-2.2, -2, -1.8, 1.8, 2, 2.2]),
        ("exp(f) - y*f", lambda f: mpmath.exp(500 * f - mpmath.exp(f)), 500, 0, 1, [5.7, 6.2, 6.7]),
        ("-50*y*f + Abs(f)", lambda f: mpmath.exp(49 * f), 1, 0, 1, [39, 49, 59]),
    ],
)
def test_tilted_moments_equal_mpmath(h, exact, y, w, c, cuts):
    def density(f):
        return mpmath.npdf(f, w, mpmath.sqrt(c)) * exact(f)

    top = max(density(mpmath.mpf(cut)) for cut in cuts)
    mass, first, second = (mpmath.quad(lambda f, k=k: f**k * density(f) / top, cuts) for k in range(3))
    found = tilted_moments(energies(h, [y]), np.array([w], dtype=float), np.array([c], dtype=float))
    variance = float(second / mass - (first / mass) ** 2)
    assert found.log_mass[0] == pytest.approx(float(mpmath.log(mass * top)), abs=1e-6)
    assert found.mean[0] == pytest.approx(float(first / mass), abs=1e-5 * variance**0.5)
    assert found.variance[0] == pytest.approx(variance, rel=1e-5)


@pytest.mark.parametrize(
    ("h", "parameters", "labels", "likelihood"),
    [
        ("probit", {}, [1, -1, 1, 1, -1, 1], lambda f, y: special.ndtr(y * f)),
        ("step", {}, [1, -1, 1, 1, -1, 1], lambda f, y: y * f > 0),
        ("poisson", {}, [0, 3, 1, 2, 0, 4], lambda f, y: stats.poisson.pmf(y, np.exp(f))),
        ("laplace", {"scale": 0.7}, [0.3, -1, 1, 2, 0, 1], lambda f, y: stats.laplace.pdf(y, f, 0.7)),
        ("student_t", {"nu": 2, "scale": 0.7}, [0.3, -1, 1, 7, 0, 1], lambda f, y: stats.t.pdf(y, 2, f, 0.7)),
    ],
)
@pytest.mark.parametrize("intercept", [False, True])
def test_expectation_propagation_is_close_to_sampling(h, parameters, labels, likelihood, intercept):
    """The posterior is not Gaussian, so the two differ by a few percent of a standard deviation."""
    K, y = qn.kernels.RBF(0.7)(np.arange(6.0)), np.array(labels, dtype=float)
    points = stats.qmc.Sobol(7, seed=0).random_base2(21 if h == "step" else 18)  # a step rejects most of them
    fields = special.ndtri(points[:, :6]) @ np.linalg.cholesky(K).T + intercept * 8 * (points[:, 6:] - 0.45)
    weights = likelihood(fields, y).prod(axis=1).astype(float)
    mean = np.average(fields, axis=0, weights=weights)
    variance = np.average((fields - mean) ** 2, axis=0, weights=weights)
    fit = train(Prior(K, intercept=intercept), energies(h, y, parameters), "bayes")
    assert np.abs((fit.predictor.field - mean) / np.sqrt(variance)).max() < 0.05
    np.testing.assert_allclose(fit.posterior.marginals()[0], variance, rtol=0.12)
    assert fit.free_energy == pytest.approx(-np.log(weights.mean() * (8 if intercept else 1)), abs=0.05)
    assert h != "student_t" or fit.site_variances[3] < 0


def test_expectation_propagation_is_exact_for_one_row():
    fit = train(Prior(np.array([[2.0]])), energies("step", [1]), "bayes")
    assert fit.predictor.field[0] == pytest.approx(2 / np.sqrt(np.pi))
    assert fit.posterior.marginals()[0][0] == pytest.approx(2 - 4 / np.pi)
    assert fit.free_energy == pytest.approx(np.log(2))


def test_kinks_without_a_formula_are_found_even_beside_a_range_that_is_not_real():
    labels = np.array([1.0, 2.5, -40.0])
    for h, side in (
        ("Abs(f + exp(f) - y)", lambda f: f + np.exp(f)),
        ("Abs(f**3 + sqrt(f + 50) - y)", lambda f: f**3 + np.sqrt(f + 50)),
    ):
        kinks = Energy(read_likelihood(h), {}).at(labels).kinks
        nearest = np.abs(side(np.maximum(kinks, -50)) - labels[:, None]).min(axis=1)
        np.testing.assert_allclose(nearest, 0, atol=1e-12)


@pytest.mark.parametrize("seed", [85, 252, 284])
def test_a_step_along_which_the_objective_has_no_curvature(seed):
    """In these samples one step moves the intercept alone, with no row on the margin."""
    features, field = problem(15, 3, seed)
    labels = np.sign(field)
    fit = train(Prior(features @ features.T, intercept=True), energies("hinge", labels, {"C": 1}), "map")
    signed = labels[:, None] * features
    dual = optimize.minimize(
        lambda a: np.sum((a @ signed) ** 2) / 2 - a.sum(),
        np.zeros(15),
        bounds=[(0, 1)] * 15,
        constraints={"type": "eq", "fun": lambda a: a @ labels},
        tol=1e-12,
    )
    assert fit.free_energy == pytest.approx(-dual.fun, rel=1e-7)
