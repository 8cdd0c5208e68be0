import numpy as np
import pytest
import sympy
from scipy import special

import quenched as qn
from quenched.sites.observables import average_at_sites, read_observable
from quenched.theory import as_theory

R, V, G, Y = 0.2, 0.6, 0.5, 1.0
# Equal-probability midpoints. Their error is about 1/N, at a step and in the tails.
FIELDS = R + np.sqrt(V) * special.ndtri((np.arange(40_000) + 0.5) / 40_000)
MODELS = [
    ("gaussian", "bayes", {"noise": 0.3}),
    ("logistic", "bayes", {}),
    ("step", "bayes", {}),
    ("logistic", "map", {}),
    ("hinge", "map", {"C": 0.7}),
    ("Min(1, (y - f)**2)", "map", {}),
]
OBSERVABLES = {
    "Heaviside(-y*f)": lambda f, variance: f < 0,
    "Abs(f - y)": lambda f, variance: np.abs(f - Y),
    "(f - y)**2": lambda f, variance: (f - Y) ** 2,
    "variance": lambda f, variance: variance + 0 * f,
    "-log(Phi(y*f/sqrt(1 + variance)))": lambda f, variance: -special.log_ndtr(f / np.sqrt(1 + variance)),
    "Heaviside(f + tanh(f) - variance - 0.5)": lambda f, variance: f + np.tanh(f) > variance + 0.5,
}


@pytest.mark.parametrize(("h", "estimator", "parameters"), MODELS)
def test_averages_meet_a_plain_sum_over_fields(h, estimator, parameters):
    model = as_theory(h, estimator).compile(parameters, tolerance=1e-6)
    local = model.pointwise(FIELDS, G, Y)
    posteriors = {"test": (FIELDS, G), "train": (FIELDS + G * local.slope, G - G**2 * local.curvature)}
    for on, posterior in posteriors.items():
        for text, function in OBSERVABLES.items():
            if (text, on, model.convex) == ("variance", "train", False):
                continue  # a jump of the minimiser adds to the response, and no sum over fields sees it
            found = average_at_sites(model, text, R, V, G, Y, on=on)
            assert found == pytest.approx(np.mean(function(*posterior)), abs=1e-4), (text, on)


@pytest.mark.parametrize(("h", "estimator", "parameters"), MODELS)
def test_no_variance_gives_the_value_at_the_mean(h, estimator, parameters):
    model, fields = as_theory(h, estimator).compile(parameters), np.array([-2.0, 0.4])
    trained = fields + G * model.pointwise(fields, G, Y).slope
    for on, prediction in (("test", fields), ("train", trained)):
        for text in ("Heaviside(-y*f)", "Abs(f - y)"):
            found = average_at_sites(model, text, fields, 0.0, G, Y, on=on)
            np.testing.assert_allclose(found, OBSERVABLES[text](prediction, G), atol=1e-12)


def test_support_vectors_rest_exactly_on_the_margin():
    model = as_theory("hard_margin").compile()
    below, at_most = (
        average_at_sites(model, f"Piecewise((1, y*f {relation} 1), (0, True))", R, V, G, Y, on="train")
        for relation in ("<", "<=")
    )
    assert below == 0
    assert at_most == pytest.approx(special.ndtr((1 - R) / np.sqrt(V)), rel=1e-10)


@pytest.mark.parametrize("on", ["test", "train"])
@pytest.mark.parametrize(("h", "parameters"), [("gaussian", {"noise": 0.3}), ("laplace", {"scale": 0.3})])
def test_posterior_means_give_the_posterior_variance(h, parameters, on):
    model = as_theory(h).compile(parameters)
    by_means, direct = (average_at_sites(model, x, R, V, G, Y, on=on) for x in ("Mean(f**2) - Mean(f)**2", "variance"))
    assert by_means == pytest.approx(direct, rel=1e-8)


def test_posterior_means_of_steps_and_of_growing_functions():
    model = as_theory("step").compile()
    gibbs = "Mean(Heaviside(-y*f))"
    assert average_at_sites(model, gibbs, R, V, G, Y) == pytest.approx(special.ndtr(-R / np.sqrt(V + G)), rel=1e-8)
    assert average_at_sites(model, gibbs, R, V, G, Y, on="train") == 0
    assert average_at_sites(model, "Mean(exp(4*f))", R, V, G, Y) == pytest.approx(np.exp(4 * R + 8 * (V + G)), rel=1e-8)
    assert read_observable(sympy.Function("Mean")(sympy.Symbol("f"))) == read_observable("Mean(f)")


def test_other_names_come_from_values():
    model = as_theory("gaussian").compile({"noise": 0.3})
    found = average_at_sites(model, "(f - teacher)**2 + noise", R, V, G, Y, {"teacher": np.array([0.0, 1.0])})
    np.testing.assert_allclose(found, (R - np.array([0, 1])) ** 2 + V + 0.3)


@pytest.mark.parametrize(
    ("text", "on", "message"),
    [
        ("f - teacher", "test", "teacher, which has no value"),
        ("log(f)", "test", "no finite average"),
        ("Mean(Mean(f))", "test", "no Mean"),
        ("f", "validation", "on must be"),
    ],
)
def test_bad_observables_are_refused(text, on, message):
    with pytest.raises(qn.InputError, match=message):
        average_at_sites(as_theory("probit").compile(), text, R, V, G, Y, on=on)
