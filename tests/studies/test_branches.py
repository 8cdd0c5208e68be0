import math
import pickle

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import quenched as qn

isotropic = qn.Spectrum.isotropic
normal = stats.norm
RIDGE = "(y - f)^2/2"


def gardner(kappa):
    return 1 / ((1 + kappa**2) * normal.cdf(kappa) + kappa * normal.pdf(kappa))


def candes_and_sur(chance):
    """The size at which labels stop being separable, if y = 1 has that chance at the teacher's field s."""
    s, weight = np.polynomial.hermite_e.hermegauss(150)

    def excess(t):
        return weight @ (2 * chance(s) / gardner(-t * s)) / weight.sum()

    return 1 / optimize.minimize_scalar(excess, bounds=(0, 2), options={"xatol": 1e-9}).fun


def test_gardners_capacity_is_a_fold_and_each_margin_a_zero():
    system = qn.saddle_point("hard_margin", isotropic(labels="random"))
    branch = system.follow("alpha", (0.9, 3))
    assert isinstance(system, qn.System)
    assert branch.folds == pytest.approx([2], abs=1e-8)
    for kappa in (0.1, 0.5):
        assert branch.zeros(f"margin - {kappa}") == pytest.approx([gardner(kappa)], rel=1e-8)
    assert branch.stable.all()
    with pytest.raises(qn.InfeasibleError) as caught:
        system.follow("size", (3, 1))
    assert pickle.loads(pickle.dumps(caught.value)).threshold == pytest.approx(2, abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "chance"), [("sign(f + z)", special.ndtr), ("logistic", special.expit)], ids=["probit", "logistic"]
)
def test_where_logistic_regression_stops_existing(labels, chance):
    data, expected = isotropic(0, labels=labels), candes_and_sur(chance)
    branch = qn.saddle_point("logistic", data, estimator="map").follow("size", (3, 2))
    assert branch.folds == pytest.approx([expected], rel=1e-7)
    with pytest.raises(qn.ConvergenceError, match="no ridgeless limit") as caught:
        qn.solve("logistic", data, 2, estimator="map")
    assert caught.value.threshold == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("h", "labels", "threshold"),
    [(RIDGE, "f + z", 1), ("logistic", "sign(f + z)", candes_and_sur(special.ndtr)), ("logistic", "sign", None)],
    ids=["peak", "noisy", "separable"],
)
def test_a_failure_with_no_ridge_carries_its_threshold(h, labels, threshold):
    with pytest.raises(qn.ConvergenceError) as caught:
        qn.solve(h, isotropic(0, labels=labels), 1, estimator="map")
    assert caught.value.threshold == pytest.approx(threshold)


@pytest.mark.slow
def test_the_interpolation_peak_is_a_fold_from_below():
    branch = qn.saddle_point(RIDGE, isotropic(0, noise=0.2), estimator="map").follow("size", (0.5, 2))
    assert branch.folds == pytest.approx([1], abs=1e-8)
    assert branch["test_error"] == pytest.approx(1 - branch["size"] + 0.2 / (1 - branch["size"]), rel=1e-6)


def test_a_parameter_of_the_data_is_followed_in_the_systems_notation():
    spectrum = qn.Spectrum.power_law(2, 2, modes=30, noise=0.1)
    system = qn.saddle_point("gaussian", spectrum, notation="J")
    branch = pickle.loads(pickle.dumps(system.follow("ridge", (0.3, 0.5), parameters={"m": 9, "noise": 0.3})))
    (point,) = branch.at(0.4)
    solution = qn.solve("gaussian", spectrum.replace(ridge=0.4), 9, parameters={"noise": 0.3})
    assert [point.value, point["R"], point["Q_hat/m"], point["test_error"], point["data.noise"]] == pytest.approx(
        [solution.free_energy, solution.overlap, -solution.norm_hat / 9, solution.test_error, 0.1], rel=1e-7
    )


def test_a_point_brings_its_parameters_to_residuals_and_formulas():
    system = qn.saddle_point("gaussian", isotropic(noise=0.2))
    point = system.solve({"alpha": 2, "noise": 1, "ridge": 3, "signal": 4}, init={"m": 2, "q": 1.5})
    assert max(map(abs, system.residual(point).values())) < 1e-8
    assert abs(system.residual(point, size=3)["response_hat"]) > 0.1
    assert [point[text] for text in ("rho", "lambda*Delta/alpha", "1/V - V_hat")] == pytest.approx([4, 0.3, 3])


def test_every_kind_of_start_gives_the_solution():
    data = isotropic(0.5, labels="sign(f - 0.8)")
    system, solution = (
        qn.saddle_point("hard_margin", data, intercept=True),
        qn.solve("hard_margin", data, 3, intercept=True),
    )
    for init in (None, solution, system.solve({"size": 2}), {"m": 0.9}):
        point = system.solve({"size": 3}, init=init)
        assert (point["q"], point["b"]) == pytest.approx((solution.norm, solution.intercept), rel=1e-7)
    assert max(map(abs, system.residual(point, size=3).values())) < 1e-7


@pytest.mark.slow
def test_the_first_order_transition_of_phase_retrieval():
    h, data = "-log(NormalPdf((y - f)/s)/s + NormalPdf((y + f)/s)/s)", isotropic(labels="Abs(f + 0.02*z)")
    branch = qn.saddle_point(h, data).follow("size", (1.05, 1.15), parameters={"s": 0.02})
    low, middle, high = branch.at(1.12)
    assert [low["overlap"], high["overlap"], low.value, high.value] == pytest.approx(
        [0.756, 0.995, 0.781, 0.766], abs=6e-4
    )
    assert middle.value > low.value
    assert (branch.stable[1:] != branch.stable[:-1]).sum() == 2
    folds, crossing = phase_retrieval(0.02)
    assert branch.folds == pytest.approx(folds, abs=2e-5)
    assert branch.crossings == pytest.approx([crossing], abs=2e-5)


def phase_retrieval(noise):
    """The folds and the crossing of Bayes' one equation q / (1 - q) = alpha E[g^2], by Maxwell's construction."""
    nodes, weight = np.polynomial.legendre.leggauss(400)

    def size(depth):
        """At 1 - q = exp(-depth). Given the cavity mean w, the label is |w + u|, with u of variance v."""
        q, v = -math.expm1(-depth), math.exp(-depth) + noise**2
        x, u = 3.5 * (nodes[:, None] + 1), 7 * math.sqrt(v) * nodes
        w = math.sqrt(q) * x
        g = ((w + u) * np.tanh((w + u) * w / v) - w) / v
        return math.expm1(depth) / (49 * weight @ (g**2 * normal.pdf(x) * normal.pdf(7 * nodes)) @ weight)

    curve = np.polynomial.Chebyshev.interpolate(np.vectorize(size), 40, domain=(0.7, 6))
    turns = sorted(root.real for root in curve.deriv().roots() if not root.imag and 0.7 < root.real < 6)

    def area(alpha):
        ends = [optimize.brentq(curve - alpha, *span) for span in ((0.7, turns[0]), (turns[1], 6))]
        return integrate.quad(lambda t: math.expm1(t) * (alpha / curve(t) - 1) * math.exp(-t), *ends)[0]

    folds = curve(np.array(turns))
    return folds, optimize.brentq(area, folds[1] + 1e-6, folds[0] - 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda system: system.solve({"noise": 1}), "number of examples"),
        (lambda system: system.solve({"size": 1}), "missing a value for noise"),
        (lambda system: system.solve({"size": 1, "alpha": 1, "noise": 1}), "two names"),
        (lambda system: system.solve({"size": 1, "noise": 1}, init={"q": 0.1, "m": 1}), "No student"),
        (lambda system: system.solve({"size": 1, "noise": 1}, init={"q_hat": -1}), "No student"),
        (lambda system: system.solve({"size": 1, "noise": 1})["overlp"], "There is 'overlp'"),
        (lambda system: system.follow("beta", (1, 2)), "no parameter 'beta'"),
        (lambda system: system.follow("noise", (1, 2), parameters={"size": 1}), "'likelihood.noise' or 'data.noise'"),
        (lambda system: system.follow("size", (1, 0), parameters={"noise": 1}), "above 0"),
        (lambda system: system.follow("ridge", (1, 0), parameters={"size": 1, "noise": 1}), "ridge of 0"),
        (lambda system: qn.saddle_point("step").follow("size", (1, 2)), "Pass a Spectrum"),
        (lambda system: system.verify({"m": "q"}), "only equations"),
        (lambda system: system.solve({"size": 1, "noise": 1})["intercept"], "There is 'intercept'"),
        (lambda system: system.value({}), "only at a solution"),
        (lambda system: system.emit(), "cannot be exported"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(qn.InputError, match=message):
        call(qn.saddle_point("gaussian", isotropic(noise=0.1)))
