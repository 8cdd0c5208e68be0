import pickle

import mpmath as mp
import numpy as np
import pytest
import sympy
from helpers import reference

import quenched as qn
from quenched.codegen import vectorise
from quenched.derivation.local import LocalForms
from quenched.sites.formulas import Formulas
from quenched.sites.runtime.sites import SiteModel
from quenched.theory import as_theory

ROWS = reference("local_terms")
TERMS = ("free_energy", "delta_Q_hat", "Q_hat", "R_hat")
MIXTURE = "-log(8*exp(-(y - f)**2/0.02) + 0.1*exp(-(y - f)**2/8))"


def by_quadrature(model, tolerance=1e-9):
    """The same model with its closed forms taken away."""
    return SiteModel(Formulas(model.derivation, LocalForms(model.likelihood, model.estimator)), model.values, tolerance)


@pytest.mark.parametrize("h", dict.fromkeys(row["h"] for row in ROWS))
def test_reference_values_with_and_without_closed_forms(h):
    rows = [row for row in ROWS if row["h"] == h]
    model = as_theory(h, rows[0]["estimator"]).compile(rows[0]["parameters"])
    point, expected = ([[row[name] for row in rows] for name in names] for names in ("RVGy", TERMS))
    tolerance = 1e-9 if model.estimator == "bayes" else 1e-6
    for evaluate in (model, by_quadrature(model)):
        terms = evaluate(*point)
        np.testing.assert_allclose([getattr(terms, name) for name in TERMS], expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-8])
@pytest.mark.parametrize(
    ("h", "estimator", "parameters"),
    [
        ("gaussian", "bayes", {"noise": 1e-4}),
        ("laplace", "bayes", {"scale": 0.3}),
        ("probit", "bayes", {}),
        ("step", "bayes", {}),
        (MIXTURE, "bayes", {}),
        ("hinge", "map", {"C": 3}),
        ("huber", "map", {"C": 3, "delta": 0.4}),
    ],
)
def test_quadrature_meets_closed_forms_over_many_decades(h, estimator, parameters, tolerance):
    rng = np.random.default_rng(1)
    R = rng.normal(size=60) * 10 ** rng.uniform(-2, 2.5, 60)
    V, G, y = 10 ** rng.uniform(-8, 4, 60), 10 ** rng.uniform(-10, 5, 60), rng.choice([-1.0, 1.0], 60)
    V[:6] = 0
    model = as_theory(h, estimator).compile(parameters, tolerance=1e-11)
    assert model.local.potential is not None
    exact, found = model.moments(R, V, G, y), by_quadrature(model, tolerance).moments(R, V, G, y)
    small = 1 / (1 + G + V)
    for name, floor in zip(exact._fields[:4], (1, np.sqrt(small + exact.slope_squared), small, small), strict=True):
        error = np.abs(getattr(found, name) - getattr(exact, name)) / (np.abs(getattr(exact, name)) + floor)
        assert error.max() < 10 * tolerance, name


@pytest.mark.parametrize(("h", "parameters"), [("gaussian", {"noise": 0.2}), ("hinge", {"C": 2.0})])
def test_compiled_terms_are_the_derived_equations(h, parameters):
    theory = as_theory(h)
    symbols = [*theory.symbols.values(), *theory.parameters.values()]
    derived = vectorise([theory.equations[name] for name in TERMS], symbols)(1, 0.3, 0.2, 0.5, -1, *parameters.values())
    np.testing.assert_allclose(theory.compile(parameters)(0.3, 0.2, 0.5, -1), derived, rtol=1e-12)


@pytest.mark.parametrize("estimator", ["bayes", "map"])
def test_naive_logistic_far_in_its_tails(estimator):
    terms = as_theory("log(1 + exp(-y*f))", estimator).compile()([-800, 800], 0.5, 2.0, 1)
    # There h is -f and 0, so that L is w + G/2 and 0.
    np.testing.assert_allclose(terms, [[799, 0], [0, 0], [-1, 0], [-1, 0]], atol=1e-8)


@pytest.mark.parametrize("estimator", ["bayes", "map"])
@pytest.mark.parametrize("G", [0.0, 1e-30, 1e-12])
def test_vanishing_G_gives_the_derivatives_of_h(estimator, G):
    found = as_theory("logistic", estimator).compile().pointwise(0.7, G, 1.0)
    p = 1 / (1 + np.exp(0.7))
    assert found == pytest.approx((np.log1p(-p), p, p * (1 - p)), rel=1e-8)


@pytest.mark.parametrize("estimator", ["bayes", "map"])
def test_a_kink_keeps_its_delta_function_as_G_vanishes(estimator):
    model = by_quadrature(as_theory("Abs(y - f)", estimator).compile())
    assert model.moments(0.0, 1.0, 1e-24, 0.0).curvature == pytest.approx(2 / np.sqrt(2 * np.pi), rel=1e-7)


@pytest.mark.parametrize(("h", "estimator"), [("Min(1, (y - f)**2)", "map"), ("log(1 + 9*(y - f)**2)", "bayes")])
def test_the_moments_are_derivatives_of_the_value(h, estimator):
    model, step = as_theory(h, estimator).compile(), np.array([-1e-4, 1e-4])
    moments = model.moments(0.3, 0.6, 1.0, 1.5)
    assert np.diff(model.moments(0.3 + step, 0.6, 1.0, 1.5).value) / 2e-4 == pytest.approx(moments.slope, abs=1e-5)
    assert np.diff(model.moments(0.3, 0.6 + step, 1.0, 1.5).value) / 1e-4 == pytest.approx(-moments.curvature, abs=1e-5)
    assert np.isinf(moments.curvature_squared) == (estimator == "map")
    assert model.convex is False


def test_loose_terms_are_smooth_to_within_their_tolerance():
    model, G = as_theory("logistic").compile(), np.geomspace(1e-3, 300, 300)
    tight, loose = (np.array(model.with_tolerance(t).moments(0.5, G / 2, G, 1.0)[:4]) for t in (1e-9, 1e-3))
    assert np.abs(loose / tight - 1).max() < 1e-3


def test_nodes_support_and_support_probability():
    model = as_theory("hinge").compile({"C": 2.0})
    point = np.array([0.3, 2.0]), np.array([0.5, 0.0]), 0.4, np.array([1.0, -1.0])
    w, weights = model.nodes(*point)
    averaged = (weights * model.pointwise(w, 0.4, point[3][:, None]).curvature).sum(axis=1)
    np.testing.assert_allclose(averaged, model.moments(*point).curvature, atol=1e-9)
    cubic = as_theory("Max(0, 1 - y*f)**3", "map").compile()
    np.testing.assert_allclose(cubic.support_probability(*point), model.support_probability(*point), rtol=1e-8)
    assert np.array(as_theory("hard_margin").compile().support([1, -1])).tolist() == [[1, -np.inf], [np.inf, -1]]
    assert np.isinf(as_theory("poisson").compile().support(3)).all()
    assert as_theory("logistic").compile().support_probability(*point) is None


def test_row_variables_broadcast_and_act_as_parameters():
    by_row = qn.derive("s*log(cosh(y - f))", variables=["s"]).compile()(0.3, [[0.2], [0.4]], 0.5, 1.0, s=[1.0, 3.0])
    assert by_row.Q_hat.shape == (2, 2)
    fixed = as_theory("s*log(cosh(y - f))").compile({"s": 3.0})(0.3, 0.4, 0.5, 1.0)
    assert np.array(by_row)[:, 1, 1] == pytest.approx(fixed, rel=1e-9)


def test_a_model_pickles_and_new_parameters_compile_nothing(monkeypatch):
    theory = as_theory("student_t")
    model = theory.compile({"nu": 4, "scale": 0.3})
    expected = model(0.3, 0.2, 0.5, 1.1)
    assert pickle.loads(pickle.dumps(model))(0.3, 0.2, 0.5, 1.1) == expected
    monkeypatch.delattr(sympy, "lambdify")
    assert theory.compile({"nu": 5, "scale": 0.3})(0.3, 0.2, 0.5, 1.1) != expected


@pytest.mark.parametrize("h", ["logistic", "hard_margin"])
def test_no_sites_give_no_terms(h):
    assert as_theory(h).compile()([], 1, 1, 1).R_hat.shape == (0,)


@pytest.mark.parametrize(
    ("point", "message"),
    [
        ((0, -1, 1, 1), "V is a variance"),
        ((0, 1, -1, 1), "G is a variance"),
        ((np.nan, 1, 1, 1), "R must be finite"),
        ((0, 1, 1, 0), "labels of -1"),
        (([0, 1], [1, 1, 1], 1, 1), "broadcast"),
        ((0, 1, 0, 1), "not finite"),
    ],
)
def test_bad_input_is_refused(point, message):
    with pytest.raises(qn.InputError, match=message):
        as_theory("hard_margin").compile()(*point)


def test_bad_options_and_rows_are_refused():
    model = qn.derive("s*Max(0, 1 - y*f)", estimator="map", variables=["s"]).compile()
    with pytest.raises(qn.InputError, match="row variables are: s"):
        model(0, 1, 1, 1)
    with pytest.raises(qn.InputError, match="tolerance"):
        model.with_tolerance(0)


def test_rows_outside_the_closed_forms_use_quadrature():
    theory = qn.derive("5*Abs(f**2 - y)", estimator="map")
    assert theory.check(points=[(0.5, 0.3, 0.04, -1), (0.5, 0.3, 0.04, 1)]).digits > 7


def test_an_unnormalised_gaussian_at_zero_noise_lacks_only_its_free_energy():
    model = as_theory("(y - f)**2/(2*noise)").compile({"noise": 0})
    assert model.moments(0.0, 1.0, 0.5, 1.0)[:4] == (-np.inf, 2, 2, 8)
    with pytest.raises(qn.InputError, match="infinite"):
        model(0.0, 1.0, 0.5, 1.0)


@pytest.mark.parametrize("estimator", ["bayes", "map"])
@pytest.mark.parametrize(
    ("h", "R", "y", "slope"),
    [
        ("-y*log(1 - exp(-exp(f))) + (1 - y)*exp(f)", -800, 1, -1),
        ("-y*log(1 - exp(-exp(f))) + (1 - y)*exp(f)", 800, 1, 0),
        ("log(1 + exp(f)) - y*log(log(1 + exp(f)))", -800, 3, -3),
        ("log(1 + exp(f)) - y*log(log(1 + exp(f)))", -800, 0, 0),
        ("-log((1 + y*tanh(f))/2)", 800, -1, 2),
        ("-2*log(1 - y/(y + exp(f))) - log(y/(y + exp(f)))", 800, 1, 1),
        ("-2*log(1 - y/(y + exp(f))) - log(y/(y + exp(f)))", -800, 1, -2),
        ("-log(exp(f)/(y + exp(f)))", -800, 1, -1),
        ("log(1 + exp(f)) + 1/(1 + exp(f) + f^2)", 800, 1, 1),
    ],
)
def test_an_energy_that_is_linear_far_out_gives_the_terms_of_that_line(h, R, y, slope, estimator):
    terms = as_theory(h, estimator).compile()(R, 1, 1, y)
    assert terms[:3] == pytest.approx((slope * R - slope**2 / 2, 0, -(slope**2)), abs=1e-7)


@pytest.mark.parametrize("estimator", ["bayes", "map"])
def test_a_wall_made_by_rounding_is_refused(estimator):
    model = as_theory("-log(1 - sqrt(Phi(f)))", estimator).compile()
    assert np.isfinite(model(1, 0.1, 1, 0)).all()
    with pytest.raises(qn.InputError, match="rounds to 0"):
        model(30, 0.1, 1, 0)


def test_closed_forms_reach_a_response_of_zero_unless_there_is_a_constraint():
    hinge = as_theory("hinge").compile({"C": 2})
    np.testing.assert_allclose(hinge(0.2, [0, 1], 0, 1), hinge(0.2, [0, 1], 1e-12, 1), atol=1e-9)
    with pytest.raises(qn.InputError, match="G is above 0"):
        as_theory("hard_margin").compile()(0.2, 1, 0, 1)


def test_sympy_functions_outside_the_grammar():
    f, y = sympy.symbols("f y")
    plain = 3 * sympy.log(1 + sympy.exp(f)) - y * f
    with_constant = qn.derive(plain - sympy.log(sympy.binomial(3, y))).compile()(0.3, 0.2, 0.5, 1)
    assert with_constant[0] == pytest.approx(qn.derive(plain).compile()(0.3, 0.2, 0.5, 1)[0] - np.log(3))
    assert qn.derive(-sympy.log(sympy.sech(y - f))).compile()(-800, 0.2, 0.5, 1).Q_hat == pytest.approx(-1)
    with pytest.raises(qn.InputError, match="jumps without end"):
        qn.derive(sympy.floor(f - y) ** 2)


@pytest.mark.parametrize(
    ("residual", "centre"), [(lambda f: 10 - sympy.exp(f), np.log(10)), (lambda f: 10 - f**3 - f, 2)]
)
def test_a_narrow_well_behind_a_link_is_found(residual, centre):
    f = sympy.Symbol("f")
    h = -sympy.log(0.01 + sympy.exp(-1000 * residual(f) ** 2))
    w, G = 1.9, 0.1
    grid = centre + np.linspace(-0.03, 0.03, 60_001)
    well, prior = np.exp(-1000 * sympy.lambdify(f, residual(f))(grid) ** 2), np.exp(-((grid - w) ** 2) / (2 * G))
    bayes = np.log(0.01 + (well * prior).sum() * 1e-6 / np.sqrt(2 * np.pi * G))
    assert qn.derive(h).compile().pointwise(w, G, 0).value == pytest.approx(bayes, abs=1e-8)
    peak = np.log((0.01 + well) * prior).max()
    assert qn.derive(h, estimator="map").compile().pointwise(w, G, 0).value == pytest.approx(peak, abs=1e-7)


@pytest.mark.parametrize("G", [0, 1e-80, 1e-30, 1e-17])
@pytest.mark.parametrize("C", [-0.3, 2.0])
def test_quadrature_at_a_kink_has_the_limit_of_no_response(C, G):
    """As G -> 0 the minimiser is w, so L = -h(w) and L' = -h'(w)."""
    terms = qn.derive("C*Max(0, 1 - y*f) + f^4", estimator="map").compile({"C": C})(0, 0.4, G, 1)
    expected = [
        mp.quad(lambda w, F=F: mp.npdf(w, 0, mp.sqrt(0.4)) * F(w), [-9, 1, 9])
        for F in (lambda w: C * max(0, 1 - w) + w**4, lambda w: -((4 * w**3 - C * (w < 1)) ** 2))
    ]
    assert [terms.free_energy, terms.Q_hat] == pytest.approx([float(x) for x in expected], rel=1e-8)
