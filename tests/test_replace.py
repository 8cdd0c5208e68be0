"""`theory.replace`: another approximation prints, solves, pickles and exports as it stands."""

import math
import pickle

import numpy as np
import pytest
import sympy as sp
from by_hand import KINDS, MODELS, SIZES, TARGET, X, numbers, pdf, problem, solve, solve_by_hand
from helpers import load_emitted, load_table

import quenched as qn
from quenched.functions import NormalPdf
from quenched.replicas import GaussianAverage

pytestmark = pytest.mark.filterwarnings("ignore::quenched.TheoryWarning")

GAUSSIAN = qn.derive("gaussian")
m, R, V, G, y = GAUSSIAN.symbols.values()
K, GREEN, p, STIFFNESS, Q_HAT, R_HAT = GAUSSIAN.operators.values()
noise = GAUSSIAN.parameters["noise"]
CRUDER = GAUSSIAN.replace(equations={"delta_Q_hat": m / noise})
z = sp.Symbol("z", real=True)
POINT = (0.3, 0.4, 0.6, 1.0)


@pytest.mark.parametrize("teacher", [0.0, 1.0])
def test_the_familiar_lower_bound_on_a_spectrum(teacher):
    eigenvalues, sizes = 1 / np.arange(1.0, 200) ** 2, np.array([1, 30, 1000])
    spectrum = qn.Spectrum(eigenvalues, teacher * eigenvalues, noise=0.2)
    curve = qn.learning_curve(CRUDER, spectrum, sizes, parameters={"noise": 0.2})
    expected = (eigenvalues / (1 + sizes[:, None] * eigenvalues / 0.2)).sum(axis=1)
    assert curve.posterior_variance == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("teacher", [0, "sin(2*pi*x)"])
@pytest.mark.parametrize("kernel", [qn.kernels.PeriodicRBF(0.1), qn.kernels.PeriodicWiener()], ids=repr)
def test_the_familiar_lower_bound_on_a_periodic_density(kernel, teacher):
    sizes, eigenvalues = np.array([3, 100]), kernel.fourier_eigenvalues(np.abs(np.arange(-(10**6), 10**6)))
    density = qn.Density(1, (0, 1), teacher=teacher, noise=0.1)
    curve = qn.learning_curve(CRUDER, density, sizes, kernel=kernel, parameters={"noise": 0.1})
    expected = (eigenvalues / (1 + sizes[:, None] * eigenvalues / 0.1)).sum(axis=1)
    # The sum leaves out a tail that is the same at both sizes.
    left_out = kernel.diagonal([0.5])[0] - eigenvalues.sum()
    assert curve.posterior_variance == pytest.approx(expected + left_out, rel=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stiffness", [2, 4])
def test_a_constant_precision_against_numpy(kind, stiffness):
    """At 4, some held-out rows get a site of negative variance."""
    model = MODELS["quadratic bayes"]
    changed = model.derive().replace(equations={"delta_Q_hat": stiffness * m})
    expected = solve_by_hand(model, kind, local=lambda hats, *_: (stiffness + 0 * hats[0], *hats[1:]))
    assert numbers(solve(changed, kind)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_equations_that_are_not_averages_take_no_short_cut(kind):
    """Noise on the label is no longer the same as more V, and the precision is no longer the same at each x."""
    model = MODELS["quadratic bayes"]
    theory = model.derive()
    changes = {"delta_Q_hat": theory.equations["delta_Q_hat"] + m * R**2 / 4, "Q_hat": -m * (sp.sqrt(V) + (y - R) ** 2)}

    def local(hats, R, V, G, y):
        return hats[0] + R**2 / 4, -np.sqrt(V) - (y - R) ** 2, hats[2]

    found = numbers(solve(theory.replace(equations=changes), kind))
    assert found == pytest.approx(solve_by_hand(model, kind, local=local), rel=2e-4)


@pytest.mark.parametrize("name", ["piecewise map", "probit bayes", "quadrature bayes", "quadrature map"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_substitution_inside_the_integrals(name, kind):
    model = MODELS[name]
    theory = model.derive()
    changed = theory.replace(equations={key: side.subs(G, 2 * G) for key, side in theory.equations.items()})

    def local(hats, R, V, G, y):
        g, A, g2 = model.by_hand(R, V, 2 * G, y, 1)
        return A, -g2, -g - R * A

    assert numbers(solve(changed, kind)) == pytest.approx(solve_by_hand(model, kind, local=local), rel=2e-4)


@pytest.mark.parametrize("name", ["laplace", "poisson", "student_t", "hinge", "probit"])
@pytest.mark.parametrize("estimator", ["bayes", "map"])
@pytest.mark.parametrize("moved", [{R: R / 2}, {V: V + G}, {G: 1.5 * G}], ids=str)
def test_substituted_equations_are_the_plain_ones_at_another_point(name, estimator, moved):
    theory = qn.derive(name, estimator=estimator)
    parameters, point = dict.fromkeys(theory.parameters, 1.5), dict(zip((R, V, G), POINT, strict=False))
    changed = theory.replace(equations={key: side.subs(moved) for key, side in theory.equations.items()})
    there = [float(moved.get(symbol, symbol).subs(point)) for symbol in point]
    assert changed.compile(parameters)(*POINT) == pytest.approx(theory.compile(parameters)(*there, 1.0), rel=1e-7)


def test_another_parameter_inside_a_nested_integral():
    theory = qn.derive("student_t")
    scale = theory.parameters["scale"]
    changed = theory.replace(equations={key: side.subs(scale, 2 * scale) for key, side in theory.equations.items()})
    expected = theory.compile({"nu": 3, "scale": 0.8})(*POINT)
    assert changed.compile({"nu": 3, "scale": 0.4})(*POINT) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("integral", "expected"),
    [
        (sp.Integral(NormalPdf(z) * (z - R) ** 2, (z, -sp.oo, R)), 1.09 * 0.6179114221889526 + 0.3 * pdf(0.3)),
        (sp.Integral(sp.exp(-((z - R) ** 2) / V) * z, (z, -sp.oo, sp.oo)), 0.3 * np.sqrt(0.4 * np.pi)),
        (GaussianAverage(sp.Abs(z - R), z, R, V), np.sqrt(0.8 / np.pi)),
        (
            GaussianAverage(GaussianAverage(sp.cos(sp.Symbol("u")), sp.Symbol("u"), z, G), z, R, V),
            np.cos(0.3) / np.e**0.5,
        ),
    ],
)
def test_integrals_of_ones_own(integral, expected, tmp_path):
    changed = GAUSSIAN.replace(equations={"delta_Q_hat": m * integral})
    assert not changed.closed_form
    assert changed.compile({"noise": 1})(*POINT).delta_Q_hat == pytest.approx(expected, rel=1e-8)
    assert load_emitted(changed, tmp_path).local_terms(*POINT, {"noise": 1}).delta_Q_hat == pytest.approx(
        expected, rel=1e-8
    )


@pytest.mark.parametrize("kind", ["holdout", "population", "density"])
def test_m_is_the_size(kind):
    theory, size = MODELS["quadratic bayes"].derive(), SIZES[kind]
    fewer, scaled = (
        theory.replace(equations={"Q_hat": theory.equations["Q_hat"] * factor}) for factor in (1 - 1 / m, 1 - 1 / size)
    )
    assert numbers(solve(fewer, kind)) == pytest.approx(numbers(solve(scaled, kind)), rel=1e-7)
    with pytest.raises(qn.InputError, match="in proportion to m"):
        solve(fewer, "spectrum")


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_field_may_have_an_inverse_of_its_own(kind):
    """R and V keep the derived inverse, and only the G that the local equations see is another."""
    theory = MODELS["quadratic bayes"].derive()
    own = {key: side.subs(GREEN, theory.order_parameters["G"]) for key, side in theory.order_parameters.items()}
    found = solve(theory.replace(order_parameters=own | {"G": K}), kind)
    prior = 1 / 0.8 if kind == "spectrum" else 1.0
    fixed = theory.replace(equations={key: side.subs(G, prior) for key, side in theory.equations.items()})
    assert numbers(found) == pytest.approx([solve(fixed, kind).test_error, prior], rel=1e-5)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_variance_of_zero(kind):
    model = MODELS["quadratic bayes"]
    found = solve(model.derive().replace(order_parameters={"V": 0}), kind)
    assert numbers(found) == pytest.approx(solve_by_hand(model, kind, V=0), rel=1e-5)


@pytest.mark.parametrize("sampling", ["holdout", "population"])
def test_the_low_rank_field_solves_them_too(sampling):
    theory = MODELS["quadrature map"].derive()
    changed = theory.replace(equations={"Q_hat": 1.3 * theory.equations["Q_hat"]})
    dense, low = (solve(changed, sampling, method=method, intercept=True) for method in ("dense", "low_rank"))
    assert low.rank and numbers(low) == pytest.approx(numbers(dense), rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_what_a_change_makes_meaningless_is_none(kind):
    theory = MODELS["quadratic bayes"].derive()
    changed = theory.replace(equations={"R_hat": 0.9 * theory.equations["R_hat"]})
    solution = solve(changed, kind)
    gone = ("free_energy", "free_energy_correction", "posterior_variance_correction", "train_error_std", "replicon")
    assert [getattr(solution, name) for name in gone] == [None] * 5
    assert (solution.train_error, solution.train_posterior_variance) == (None, None) and "test_error" in repr(solution)
    with pytest.raises(qn.InputError, match="local equations no longer do"):
        solution.average("f", on="train")
    assert changed.replicon is None and "free_energy_correction" not in changed.observables.equations
    unrelated = solve(theory.replace(equations={"free_energy": 2 * theory.equations["free_energy"]}), kind)
    assert unrelated.free_energy is None and unrelated.replicon == solve(theory, kind).replicon


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["quadratic bayes", "probit bayes"])
def test_a_negative_variance_is_a_failure(kind, name):
    theory = MODELS[name].derive()
    with pytest.raises(qn.ConvergenceError, match="which is a variance, negative"):
        solve(theory.replace(equations={"Q_hat": -theory.equations["Q_hat"]}), kind)
    if kind != "holdout":
        with pytest.raises(qn.ConvergenceError, match="which is a variance, negative"):
            solve(theory.replace(order_parameters={"V": -theory.order_parameters["V"]}), kind)
        with pytest.raises(qn.InputError, match="multiplies a covariance by -1"):
            solve(theory.replace(order_parameters={"G": -theory.order_parameters["G"]}), kind)


def test_each_key_stands_alone_and_the_original_is_untouched():
    assert CRUDER.equations == GAUSSIAN.equations | {"delta_Q_hat": m / noise} != GAUSSIAN.equations
    both = CRUDER.replace(order_parameters={"V": "-2*G*p*Q_hat*G"})
    assert both.equations == CRUDER.equations and both.order_parameters["V"] == 2 * GAUSSIAN.order_parameters["V"]
    assert GAUSSIAN.replace(equations={"delta_Q_hat": "m/noise"}).equations == CRUDER.equations
    assert GAUSSIAN.replace(equations={"delta_Q_hat": m / sp.Symbol("noise")}).equations == CRUDER.equations
    assert CRUDER.replace(equations=GAUSSIAN.equations).text() == GAUSSIAN.replace().text() == GAUSSIAN.text()


@pytest.mark.parametrize("h", ["gaussian", "hinge", "logistic"])
def test_it_prints_and_pickles_as_changed(h):
    theory = qn.derive(h)
    changed = theory.replace(equations={"delta_Q_hat": 77 * m, "Q_hat": 2 * theory.equations["Q_hat"]})
    changed = changed.replace(order_parameters={"V": 99 * theory.order_parameters["V"]})
    copy = pickle.loads(pickle.dumps(changed))
    for each in (changed, copy):
        for shown in (repr(each), each.text(), each.latex(), each._repr_markdown_(), str(each.to_dict()), each.emit()):
            assert "77" in shown and "99" in shown
        assert repr(each).count("delta_Q_hat =") == 1 and "delta_Q_hat, Q_hat, V replaced" in repr(each)
        assert "77" in repr(qn.saddle_point(each)) and "99" in repr(qn.saddle_point(each))
    parameters = dict.fromkeys(theory.parameters, 1.0)
    assert copy.compile(parameters)(*POINT) == changed.compile(parameters)(*POINT)
    assert changed.compile(parameters)(*POINT).Q_hat == 2 * theory.compile(parameters)(*POINT).Q_hat


def test_results_say_so_and_travel():
    curve = qn.learning_curve(CRUDER, qn.Spectrum.isotropic(noise=0.1), [2], parameters={"noise": 1})
    assert "gaussian, with delta_Q_hat replaced" in repr(curve)
    assert pickle.loads(pickle.dumps(curve))[0].average("f^2") == curve[0].average("f^2")
    swept = qn.sweep(CRUDER, qn.Spectrum.isotropic(noise=0.1), {"likelihood.noise": [1, 2]}, size=2)
    assert swept.posterior_variance == pytest.approx([1 / 3, 1 / 2])


@pytest.mark.parametrize("name", ["quadratic bayes", "piecewise map", "quadrature bayes"])
def test_the_exported_solver_is_changed_too(name, tmp_path):
    theory = MODELS[name].derive()
    local = theory.replace(equations={"R_hat": theory.equations["R_hat"].subs(V, V / 2) * 0.9})
    both = local.replace(order_parameters={"V": 1.2 * theory.order_parameters["V"]})
    gram, labels = qn.kernels.RBF(2.0)(X), problem("holdout", MODELS[name].binary)[0].y
    for changed, sampling in ((local, "holdout"), (both, "population")):
        found = load_emitted(changed, tmp_path).solve(gram, labels, 12, sampling=sampling, tolerance=1e-7)
        assert found.test_error == pytest.approx(solve(changed, sampling).test_error, rel=1e-5)
        assert found.free_energy is None
    with pytest.raises(ValueError, match="need sampling='population'"):
        load_emitted(both, tmp_path).solve(gram, labels, 12)


@pytest.mark.parametrize("name", ["quadratic map", "piecewise map", "quadrature map"])
def test_the_saddle_point_that_is_printed_holds_at_the_solution(name):
    theory = MODELS[name].derive()
    changed = theory.replace(
        equations={"delta_Q_hat": 1.1 * theory.equations["delta_Q_hat"]},
        order_parameters={"G": (K**-1 + p * STIFFNESS + p / 2) ** -1, "R": -0.9 * GREEN * p * R_HAT},
    )
    spectrum = qn.Spectrum.power_law(1.5, 1, modes=20, labels="sign", noise=0.1, outside=0.2)
    solution = qn.solve(changed, spectrum, 10, intercept=True)
    assert max(map(abs, qn.saddle_point(changed, spectrum, intercept=True).residual(solution).values())) < 1e-5
    assert max(map(abs, qn.saddle_point(theory, spectrum, intercept=True).residual(solution).values())) > 1e-2


def test_the_audit_finds_the_term_that_departs_from_h():
    (point,) = CRUDER.check({"noise": 0.5}, points=[POINT]).points
    assert [digits > 9 for digits in point.digits] == [True, False, True, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"equations": {"deltaQ": m}}, "no key 'deltaQ'"),
        ({"equations": {"V": V}}, "no key 'V'.*order_parameters="),
        ({"order_parameters": {"Q_hat": 0}}, "no key 'Q_hat'"),
        ({"equations": [m]}, "must map keys"),
        ({"equations": {"Q_hat": m * sp.Symbol("alien")}}, "foreign symbol alien"),
        ({"equations": {"Q_hat": m * sp.Symbol("G")}}, "foreign symbol G. Take the engine's G from theory.symbols"),
        ({"equations": {"Q_hat": m * K}}, "foreign symbol K"),
        ({"equations": {"Q_hat": "m*f"}}, "foreign symbol f"),
        ({"equations": {"Q_hat": "__import__('os')"}}, "Cannot read"),
        ({"equations": {"Q_hat": None}}, "not None"),
        ({"equations": {"Q_hat": sp.Eq(V, G)}}, "the right side alone"),
        ({"equations": {"Q_hat": sp.I * m}}, "real and finite"),
        ({"equations": {"Q_hat": sp.Function("mine")(V)}}, "the function mine"),
        ({"equations": {"Q_hat": sp.Integral(1 / (1 + z**2 * V), (z, 0, 1))}}, "no normal density in z"),
        ({"equations": qn.derive("logistic", estimator="map").equations}, "not the local problem of this theory"),
        ({"order_parameters": {"V": V * GREEN}}, "foreign symbol V"),
        ({"order_parameters": {"V": G * p * Q_HAT * G}}, "Take the engine's G from theory.operators"),
        ({"order_parameters": {"V": GREEN**3}}, r"operator form V = G\*\*3"),
        ({"order_parameters": {"V": GREEN * K * GREEN}}, r"operator form V = G\*K\*G"),
        ({"order_parameters": {"V": -GREEN * p * Q_HAT * K}}, r"operator form V = -G\*p\*Q_hat\*K"),
        ({"order_parameters": {"V": -GREEN * Q_HAT * GREEN}}, "operator form V"),
        ({"order_parameters": {"V": 7}}, "operator form V = 7"),
        ({"order_parameters": {"R": R_HAT * p * GREEN}}, "operator form R"),
        ({"order_parameters": {"G": K - K * p * STIFFNESS * GREEN}}, "operator form G.*because of G"),
        ({"order_parameters": {"G": (K**-2 + p * STIFFNESS) ** -1}}, "operator form G"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(changes, message):
    with pytest.raises(qn.InputError, match=message):
        GAUSSIAN.replace(**changes)


def test_what_only_some_data_cannot_take():
    theory = MODELS["quadratic bayes"].derive()
    with pytest.raises(qn.InputError, match=r"replaces V in order_parameters=.*sampling='population'"):
        solve(theory.replace(order_parameters={"V": 2 * theory.order_parameters["V"]}), "holdout")
    squared = theory.replace(order_parameters={"V": GREEN * p * R_HAT**2 * GREEN / m})
    assert solve(squared, "density").converged
    with pytest.raises(qn.InputError, match="A Spectrum has no operator form V"):
        qn.solve(squared, qn.Spectrum([1.0], [1.0]), 2)
    with pytest.raises(qn.InputError, match="would ignore the replaced delta_Q_hat"):
        qn.leave_one_out(CRUDER, qn.Pool(X, TARGET), kernel=qn.kernels.RBF(1), parameters={"noise": 1})
    with pytest.raises(qn.InputError, match="could be the engine's symbol or the one in h"):
        qn.derive("(y - f)^2/(2*G)").replace(equations={"delta_Q_hat": "m/G"})


@pytest.mark.parametrize(("name", "estimator"), [("huber", "map"), ("student_t", "bayes")])
def test_an_average_over_a_symbol_of_h_is_not_lost(name, estimator):
    theory = qn.derive(name, estimator=estimator)
    parameters, nodes = dict.fromkeys(theory.parameters, 1.5), np.polynomial.hermite_e.hermegauss(40)
    changed = theory.replace(equations={"Q_hat": GaussianAverage(theory.equations["Q_hat"], y, y, sp.Rational(1, 4))})
    expected = theory.compile(parameters)(*POINT[:3], 1 + nodes[0] / 2).Q_hat @ nodes[1] / nodes[1].sum()
    assert changed.compile(parameters, tolerance=1e-4)(*POINT).Q_hat == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["piecewise map", "probit bayes", "quadrature bayes", "quadrature map"])
@pytest.mark.parametrize("rewrite", [sp.expand, lambda side: side.subs({y: -y, R: -R}, simultaneous=True)])
def test_an_equation_that_is_only_rewritten(name, rewrite):
    theory = MODELS[name].derive()
    changed = theory.replace(equations={key: rewrite(theory.equations[key]) for key in ("delta_Q_hat", "Q_hat")})
    assert changed.compile()(*POINT) == pytest.approx(theory.compile()(*POINT), rel=1e-7)


def test_a_closed_form_is_not_used_beyond_its_assumptions(tmp_path):
    theory = qn.derive("Max(0, 1 - a*y*f)", estimator="map")
    moved = theory.replace(equations={"Q_hat": theory.equations["Q_hat"].subs(G, 2 * G)})
    with pytest.raises(qn.InputError, match=r"assume a > 0.*replaced Q_hat"):
        moved.compile({"a": -2})
    with pytest.raises(ValueError, match="break what the closed forms"):
        load_emitted(moved, tmp_path).local_terms(*POINT, {"a": -2})
    doubled = theory.replace(equations={"Q_hat": 2 * theory.equations["Q_hat"]})
    assert doubled.compile({"a": -2})(*POINT).Q_hat == 2 * theory.compile({"a": -2})(*POINT).Q_hat


def test_closed_forms_that_hold_only_for_some_rows():
    theory = qn.derive("s*Max(0, 1 - y*f)", estimator="map", variables=["s"])
    doubled = theory.replace(equations=theory.equations | {"Q_hat": 2 * theory.equations["Q_hat"]})
    assert doubled.compile()(*POINT, s=1.5).Q_hat == 2 * theory.compile()(*POINT, s=1.5).Q_hat


@pytest.mark.parametrize("teacher", [0.1, 0.3])
def test_a_jump_in_the_label_is_averaged_over_its_noise(teacher):
    changed = GAUSSIAN.replace(equations={"R_hat": -m * sp.sign(y) / (G + noise)})
    density, kernel = qn.Density(1, (0, 1), teacher=teacher, noise=0.05), qn.kernels.PeriodicRBF(0.15)
    solution = qn.solve(changed, density, 30, kernel=kernel, parameters={"noise": 0.1})
    pull = kernel.fourier_eigenvalues(np.zeros(1)) * solution.delta_Q_hat
    assert pytest.approx(math.erf(teacher / 0.1**0.5) * pull / (1 + pull), rel=1e-6) == solution.R


def test_a_precision_that_follows_the_label_only_at_small_g_is_not_taken_for_constant():
    changed = GAUSSIAN.replace(equations={"delta_Q_hat": m / (noise + G) * (1 + y**2 * sp.Max(0, 0.5 - G))})
    density = qn.Density(1, (0, 1), teacher="sin(2*pi*x)", noise=0.1)
    options = {"kernel": qn.kernels.PeriodicRBF(0.2), "parameters": {"noise": 0.5}}
    auto, dense = (qn.solve(changed, density, 20, method=method, **options).test_error for method in ("auto", "dense"))
    assert auto == pytest.approx(dense, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_another_sign_convention_is_the_same_theory(kind):
    theory = MODELS["piecewise map"].derive()
    flipped = theory.replace(
        equations={"Q_hat": -theory.equations["Q_hat"]}, order_parameters={"V": -theory.order_parameters["V"]}
    )
    assert numbers(solve(flipped, kind)) == pytest.approx(numbers(solve(theory, kind)), rel=1e-5)


def test_other_equations_have_their_own_capacity():
    theory, data = qn.derive("hard_margin"), qn.Spectrum.isotropic(labels="random")
    half, double = (theory.replace(equations={k: c * side for k, side in theory.equations.items()}) for c in (0.5, 2))
    assert qn.solve(half, data, 2.5).norm == pytest.approx(qn.solve(theory, data, 1.25).norm, rel=1e-6)
    assert qn.learning_curve(double, data, [0.5, 1.5], on_failure="record").converged.tolist() == [True, False]


@pytest.mark.parametrize(
    ("changes", "spectrum", "size"),
    [
        (
            {"order_parameters": {"G": (K**-1 - p * STIFFNESS) ** -1}},
            qn.Spectrum([1, 0.01], 1, degeneracies=[1, 100]),
            5,
        ),
        ({"order_parameters": {"R": -((K**-1 - p * STIFFNESS) ** -1) * p * R_HAT}}, qn.Spectrum([1], [1]), 5),
        (
            {"equations": {k: side.subs(G, G / 2) for k, side in GAUSSIAN.equations.items()}},
            qn.Spectrum.isotropic(0.01, noise=0.25),
            0.7,
        ),
        ({"equations": {"Q_hat": 9 * GAUSSIAN.equations["Q_hat"]}}, qn.Spectrum.isotropic(0.01, labels="Abs(f)"), 0.7),
    ],
)
def test_a_spectrum_with_no_solution_says_so(changes, spectrum, size):
    with pytest.raises(qn.ConvergenceError, match="replaced equations may have no solution"):
        qn.solve(GAUSSIAN.replace(**changes), spectrum, size, parameters={"noise": 0.5})


def test_a_few_held_out_rows_with_a_negative_variance_get_a_warning(tmp_path):
    pool = qn.Pool(*load_table("boston", standardize_target=True))
    options = {"kernel": qn.kernels.RBF(4.0), "parameters": {"noise": 0.05}}
    with pytest.warns(qn.TheoryWarning, match=r"V negative at 1 of the rows.*held at 0"):
        solution = qn.solve(CRUDER, pool, 100, **options)
    assert solution.iterations < 100  # and no run of 400 passes that stalled
    with pytest.warns(UserWarning, match="held at 0"):
        exported = load_emitted(CRUDER, tmp_path).solve(options["kernel"](pool.X), pool.y, 100, {"noise": 0.05})
    assert exported.test_error == pytest.approx(solution.test_error, rel=5e-3)
    with pytest.raises(qn.ConvergenceError, match="Use sampling='population'"):
        qn.solve(CRUDER, pool, 400, method="dense", **options)


def test_a_closed_form_as_it_is_shown_has_its_limit_at_no_variance():
    theory, parameters = qn.derive("huber"), {"C": 1, "delta": 1}
    expanded = theory.replace(equations={key: sp.expand(side) for key, side in theory.equations.items()})
    point = ([0.3, -4, 0.3], [0, 0, 0.2], 0.6, 1)
    np.testing.assert_allclose(expanded.compile(parameters)(*point), theory.compile(parameters)(*point), atol=1e-12)
    with pytest.raises(qn.InputError, match="An equation divides by 0"):
        GAUSSIAN.replace(equations={"Q_hat": -m / sp.sqrt(V)}).compile({"noise": 1})(*point)
