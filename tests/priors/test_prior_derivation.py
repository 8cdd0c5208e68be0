"""The prior's side as it is derived, shown, audited and changed."""

import dataclasses
import shutil

import numpy as np
import pytest
import sympy as sp
from pages import article, complaints
from scipy import integrate, stats

import quenched as qn
from quenched.derivation import prior as prior_side
from quenched.sites.weights import WeightModel

SPARSE = qn.Law([(0.8, 0, 0), (0.2, 0, 1)])
DATA = qn.Independent(SPARSE, noise=0.05)
LASSO = qn.derive("(y - f)^2/2", prior="lam*Abs(w)", estimator="map")
LAM = {"lam": 0.2}


def at(expression, **values):
    return float(expression.subs({x: values[x.name] for x in expression.free_symbols}))


def soft(field, threshold):
    return np.sign(field) * max(abs(field) - threshold, 0)


def test_the_lasso_comes_out_as_the_soft_threshold():
    lines = [line for step in LASSO.steps if "for a weight" in step.title for line in step.result.atoms(sp.Eq)]
    (proximal,) = [line.rhs for line in lines if str(line.lhs) == "prox"]
    for omega in (-2, -0.3, 0.1, 0.61, 5):
        assert at(proximal, omega=omega, G_w=2, lam=0.3) == pytest.approx(soft(omega, 0.6), abs=1e-14)


def test_the_printed_moments_are_those_of_the_soft_threshold():
    def mean(function):
        pieces = [(-12, -0.6), (-0.6, 0.6), (0.6, 12)]
        return sum(integrate.quad(lambda x: function(x) * stats.norm.pdf(x, 0.4, 0.7**0.5), *p)[0] for p in pieces)

    R = mean(lambda x: soft(x, 0.6))
    expected = {"R": R, "V": mean(lambda x: soft(x, 0.6) ** 2) - R**2, "G": mean(lambda x: 2.0 * (abs(x) > 0.6))}
    found = {key: at(x, R_w=0.4, V_w=0.7, G_w=2, lam=0.3) for key, x in LASSO.order_parameters.items()}
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_law_against_its_posterior_summed_by_hand():
    parts = [(0.5, 0, 0), (0.2, 1.5, 0), (0.3, -1, 0.5)]
    site = WeightModel(qn.derive("gaussian", prior=qn.Law(parts)).derivation, {"noise": 1}, 1e-11)
    grid = np.linspace(-12, 12, 4801)
    places = np.append([0, 1.5], grid)
    masses = np.append([0.5, 0.2], 0.3 * stats.norm.pdf(grid, -1, 0.5**0.5) * (grid[1] - grid[0]))
    for omega in (-3.0, 0.2, 0.8):
        tilted = masses * stats.norm.pdf(places, omega, 0.3**0.5)
        mean, square = (tilted @ places**k / tilted.sum() for k in (1, 2))
        local = site.pointwise(omega, 0.3, 0.0)
        assert local.value == pytest.approx(np.log(tilted.sum()), abs=1e-10)
        assert omega + 0.3 * local.slope == pytest.approx(mean, abs=1e-10)
        assert 0.3 - 0.09 * local.curvature == pytest.approx(square - mean**2, abs=1e-10)


def test_the_audit_covers_the_weight():
    audit = LASSO.check(parameters=LAM)
    assert audit.passed and len(audit.prior_points) == len(audit.points)


def test_w_stays_a_parameter_of_h():
    weighted = qn.derive("w*(y - f)^2/2", prior="lam*Abs(w)", estimator="map")
    found = qn.solve(weighted, DATA, 0.7, parameters={"w": 2, "lam": 0.4})
    assert found.test_error == pytest.approx(qn.solve(LASSO, DATA, 0.7, parameters=LAM).test_error, rel=1e-7)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_pages_compile(tmp_path):
    theories = [LASSO, qn.derive("probit", prior=[("1 - rho", 0, 0), ("rho", 0, 1)])]
    blocks = [x.latex() for x in theories]
    blocks += [rf"\setbox0\vbox{{\[{qn.saddle_point(x, qn.Mixture()).latex()}\]}}" for x in theories]
    assert not complaints(article("\n\n".join(blocks)), tmp_path)


def both_errors(theory):
    X = np.random.default_rng(0).normal(size=(60, 6))
    pool = qn.Pool(X, X[:, 0] + np.sin(3 * X[:, 1]))
    on_table = qn.solve(theory, pool, 20, parameters={"lam": 2}, tolerance=1e-6)
    return np.array([qn.solve(theory, DATA, 0.7, parameters=LAM).test_error, on_table.test_error])


@pytest.mark.parametrize("key", "RVG")
def test_a_replaced_moment_is_what_is_solved(key):
    changed = LASSO.replace(order_parameters={key: sp.Rational(9, 10) * LASSO.order_parameters[key]})
    assert np.abs(both_errors(changed) / both_errors(LASSO) - 1).min() > 1e-3


def test_spoiling_the_cavity_of_a_weight_changes_the_number(monkeypatch):
    def spoiled(*arguments, original=prior_side.derive_prior):
        side = original(*arguments)
        return dataclasses.replace(side, cavity=side.cavity | {"V": 2 * side.cavity["V"]})

    monkeypatch.setattr("quenched.derivation.equations.derive_prior", spoiled)
    theory = qn.derive("(y - f)^2/2", prior="spoiled*Abs(w)", estimator="map")
    found = qn.solve(theory, DATA, 0.4, parameters={"spoiled": 0.2}).test_error
    assert abs(found / qn.solve(LASSO, DATA, 0.4, parameters=LAM).test_error - 1) > 0.01


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: qn.derive("gaussian", prior="lam*Abs(x)"), "does not depend on w"),
        (lambda: qn.derive("gaussian", prior="Abs(w - y)"), "sees no example"),
        (lambda: qn.derive("gaussian", prior=3.5), "energy in w"),
        (lambda: qn.derive("hinge", prior=SPARSE, estimator="map"), "bayes"),
        (lambda: qn.Law([(0.5, 0, 0), (0.4, 0, 1)]), "sum to 0.9"),
        (lambda: qn.Law([(1, 0, -1)]), "variance cannot be negative"),
        (lambda: qn.Law([(0.5, 0), (0.5, 1)]), r"\(weight, mean, variance\)"),
        (lambda: qn.solve(LASSO, qn.Independent([("1 - r", 0, 0), ("r", 0, 1)]), 1, parameters=LAM), "value for r"),
        (lambda: qn.solve(LASSO, qn.Independent([("a", 0, 1)]), 1, parameters=LAM | {"a": 2}), "sum to 2 at a = 2"),
        (lambda: qn.solve(LASSO, DATA, 1, parameters={"lam": -1}), "no minimum at lam = -1"),
        (lambda: qn.solve(qn.derive("hinge", prior="w"), qn.Mixture(), 1, parameters={"C": 1}), "no minimum"),
        (lambda: qn.solve(LASSO, qn.Pool(np.eye(5), np.arange(5)), 2, kernel=qn.kernels.RBF(1)), "prior and a kernel"),
        (lambda: qn.solve(LASSO, qn.Spectrum.isotropic(), 1, parameters=LAM), "Gaussian prior of its own"),
        (lambda: qn.solve("probit", qn.Mixture(), 1), "need a prior"),
        (lambda: qn.Mixture(share=1), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(make, words):
    with pytest.raises(qn.InputError, match=words):
        make()
