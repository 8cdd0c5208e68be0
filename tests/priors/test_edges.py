"""Priors and data at the edges of their ranges."""

import pickle

import numpy as np
import pytest
import sympy as sp
from helpers import load_emitted
from scipy import stats

import quenched as qn
from quenched.sites.weights import WeightModel

SQUARE = "(y - f)^2/2"
SPARSE = qn.Law([(0.8, 0, 0), (0.2, 0, 1)])
LASSO = qn.derive(SQUARE, prior="lam*Abs(w)", estimator="map")
PURSUIT = qn.derive("gaussian", prior="Abs(w)", estimator="map")


def test_a_price_on_each_weight_is_the_hard_threshold():
    theory = qn.derive(SQUARE, prior="lam*Abs(sign(w))", estimator="map")
    site, fields = WeightModel(theory.derivation, {"lam": 0.25}, 1e-9), np.array([-1.1, -0.9, 0.3, 0.9, 1.1])
    assert fields + 2 * site.pointwise(fields, 2.0, 0.0).slope == pytest.approx([-1.1, 0, 0, 0, 1.1], abs=1e-12)
    means = np.array([0, 0.3, -1.2])
    beyond = stats.norm.sf(1, means, 0.5) + stats.norm.cdf(-1, means, 0.5)
    assert site.nonzero(means, np.full(3, 0.25), np.full(3, 2.0)) == pytest.approx(beyond, abs=1e-8)
    assert theory.check(points=[(0.3, 0.2, 0.5, 1)], parameters={"lam": 0.25}).passed


def test_a_bridge_selects_a_weight_beyond_the_half_threshold():
    site = WeightModel(qn.derive(SQUARE, prior="sqrt(Abs(w))", estimator="map").derivation, {}, 1e-9)
    means, edge = np.array([0.4, 1.3, -2]), 1.5  # 3/2 G^(2/3)
    beyond = stats.norm.sf(edge, means, 0.3) + stats.norm.cdf(-edge, means, 0.3)
    assert site.nonzero(means, np.full(3, 0.09), np.ones(3)) == pytest.approx(beyond, abs=1e-7)


def test_a_price_at_the_edge_of_a_constraint_is_refused():
    with pytest.raises(qn.InputError, match="edge of a constraint"):
        qn.derive(SQUARE, prior="Abs(sign(w))/10 - log(Heaviside(w))", estimator="map")


def test_clusters_with_one_centre_cannot_be_told_apart():
    solution = qn.solve(LASSO, qn.Mixture(0.3, centre=[(1, 0, 0)]), 1.5, parameters={"lam": 0.2})
    assert solution.test_error == pytest.approx(0.5, abs=1e-9)


@pytest.mark.parametrize("size", [0.6, 1, 1.5])
def test_a_recovered_teacher_has_its_own_support(size):
    solution = qn.solve(PURSUIT, qn.Independent(SPARSE), size, parameters={"noise": 0})
    assert solution.nonzero_fraction == pytest.approx(0.2, abs=1e-9)
    assert solution.average("1 - Abs(sign(teacher))", on="weights", weights="Abs(sign(w))") == 0
    assert solution.free_energy is None  # it holds ln(noise)


def test_a_size_of_1_borrows_no_other_solution_unless_the_teacher_is_recovered():
    theory = qn.derive("gaussian", prior="w - log(Heaviside(w))", estimator="map")
    with pytest.raises(qn.ConvergenceError):
        qn.solve(theory, qn.Independent(SPARSE), 1, parameters={"noise": 0})


def test_constraints_that_no_weights_meet_are_a_failure():
    theory = qn.derive("step", prior="w^2/2")
    assert qn.solve(theory, qn.Mixture(), 3).norm > 0.5
    with pytest.raises(qn.ConvergenceError, match="constraints"):
        qn.solve(theory, qn.Mixture(), 4)


def test_a_part_whose_variance_is_set_to_0_is_an_atom(tmp_path):
    theory = qn.derive(SQUARE, prior=[("a", 0, "v"), (0.25, 1, 0)])
    data = qn.Independent([(0.75, 0, 0), (0.25, 1, 0)], noise=1)
    assert qn.solve(theory, data, 1, parameters={"a": 0.75, "v": 0}).nonzero_fraction == pytest.approx(0.25, rel=1e-6)
    module = load_emitted(theory, tmp_path)
    for wrong in ({"a": 2, "v": 1}, {"a": 0.75, "v": -1e-3}):
        with pytest.raises(module.InputError, match="these parameters break"):
            module.gamp(np.eye(3), np.ones(3), wrong)


def test_message_passing_checks_counts(tmp_path):
    module = load_emitted(qn.derive("poisson", prior="w^2/2", estimator="map"), tmp_path)
    with pytest.raises(module.InputError, match="needs counts"):
        module.gamp(np.eye(2), [1, -1])


def test_an_average_may_use_the_parameters_of_the_teacher():
    data = qn.Independent([("1 - rho", 0, 0), ("rho", 0, 1)], noise=0.1)
    solution = qn.solve(LASSO, data, 1.3, parameters={"lam": 0.2, "rho": 0.3})
    assert solution.average("teacher^2/rho", on="weights") == pytest.approx(1, rel=1e-6)
    assert solution.average("Heaviside(teacher - rho)") == pytest.approx(stats.norm.sf(0.3**0.5), rel=1e-6)


def test_the_printed_system_of_random_features_holds_at_its_solution():
    data = qn.Spectrum.random_features("u", width=1e-10, ridge=0.5)  # every eigenvalue is 1 / ridge
    system, solution = qn.saddle_point(SQUARE, data, estimator="map"), qn.solve(SQUARE, data, 2, estimator="map")
    name = system.symbols
    side = system.equations["response"].rhs.xreplace({name["eigenvalues"][name["index"]]: sp.S(2)})
    found = side.subs({name["modes"]: 7, name["response_hat"]: solution.response_hat}).doit()
    assert float(found) == pytest.approx(solution.response)


def test_a_pool_pickled_without_names_has_numbered_columns():
    pool = qn.Pool(np.eye(3), [1, 2, 3])
    pool.__dict__ = {name: vars(pool)[name] for name in ("X", "y", "variables", "rows")}
    loaded = pickle.loads(pickle.dumps(pool))
    assert loaded.columns == (0, 1, 2) and loaded._has_weights


@pytest.mark.parametrize("columns", ["abc", 3, {"a", "b", "c"}, ["a", "b"]], ids=["text", "number", "set", "short"])
def test_columns_are_a_list_of_names(columns):
    with pytest.raises(qn.InputError, match="each of the 3 columns"):
        qn.Pool(np.eye(3), [1, 2, 3], columns=columns)
