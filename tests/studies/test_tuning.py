"""Tuning against the evidence and the leave-one-out error, written out with explicit matrices."""

import pickle

import numpy as np
import pytest
import sympy

import quenched as qn
from quenched.studies.compass import search

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 2))
SQUARES = ((X[:, None] - X) ** 2).sum(axis=2)
Y = np.linalg.cholesky(np.exp(-SQUARES / 2) + 0.05 * np.eye(90)) @ rng.normal(size=90)
POOL = qn.Pool(X, Y)


def covariance(length_scale, noise):
    return np.exp(-SQUARES / (2 * length_scale**2)) + noise * np.eye(90)


def free_energy(**values):
    return (Y @ np.linalg.solve(covariance(**values), Y) + np.linalg.slogdet(covariance(**values))[1]) / 2


def loo_error(**values):
    inverse = np.linalg.inv(covariance(**values))
    return np.mean((inverse @ Y / inverse.diagonal()) ** 2)


def test_it_finds_the_greatest_evidence():
    tuned = qn.tune("gaussian", POOL)
    # Every point that the search can reach near the truth. It ignores gains below a tenth of a nat.
    lattice = [(X.var(axis=0).sum() ** 0.5 * 2 ** (a / 4), 2 ** (b / 2)) for a in range(-8, 9) for b in range(-16, 1)]
    assert free_energy(**tuned.best) < min(free_energy(length_scale=a, noise=b) for a, b in lattice) + 0.1
    assert (tuned.criterion, tuned.on_edge, tuned.rows.tolist()) == ("free_energy", [], list(range(90)))
    assert (tuned.kernel.length_scale, tuned.parameters) == (tuned.best["length_scale"], {"noise": tuned.best["noise"]})
    assert repr(pickle.loads(pickle.dumps(tuned))) == repr(tuned) and "marginal likelihood on 90 rows" in repr(tuned)


def test_a_given_value_stays_and_the_rest_follow_the_leave_one_out_error():
    tuned = qn.tune("gaussian", POOL, parameters={"noise": 0.3})
    assert (list(tuned.best), tuned.parameters, tuned.criterion) == (["length_scale"], {"noise": 0.3}, "loo")
    least = min(loo_error(length_scale=a, noise=0.3) for a in np.geomspace(0.2, 5, 60))
    assert loo_error(noise=0.3, **tuned.best) < 1.02 * least


def test_only_what_is_named_moves():
    kernel = qn.kernels.Matern(1.5, nu=2.5, amplitude=2.0)
    tuned = qn.tune("(y - f)**2/(2*s)", POOL, "s", kernel=kernel, parameters={"s": 10.0})
    assert repr(tuned.kernel) == repr(kernel) and 0.01 < tuned.parameters["s"] < 0.5


def test_a_weak_signal_lowers_the_amplitude_unless_that_was_chosen():
    labels = 0.3 * X[:, 0] + np.random.default_rng(1).normal(size=90)
    noisy = qn.Pool(X, labels / labels.std())
    assert qn.tune("gaussian", noisy).best["amplitude"] < 0.6
    assert "amplitude" not in qn.tune("gaussian", noisy, kernel=qn.kernels.RBF(1.0, amplitude=0.2)).best


def test_labels_in_large_units_move_the_search_and_are_warned_of():
    with pytest.warns(qn.TheoryWarning) as caught:
        tuned = qn.tune("gaussian", qn.Pool(X, 3000 * Y), "noise", kernel=qn.kernels.RBF(1.0), parameters={"noise": 1})
    assert (tuned.on_edge, tuned.best) == (["noise"], {"noise": 65500})
    assert [str(warning.message) for warning in caught] == tuned.warnings
    assert "noise stopped at the edge" in tuned.warnings[0] and "Standardise the labels" in tuned.warnings[1]


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_units_of_the_inputs_do_not_matter_or_are_warned_of(unit):
    usual, pool = qn.tune("gaussian", POOL).best, qn.Pool(unit * X, Y)
    assert qn.tune("gaussian", pool).best == pytest.approx(usual | {"length_scale": unit * usual["length_scale"]})
    with pytest.warns(qn.TheoryWarning, match="may not have left its start"):
        qn.tune("gaussian", pool, "length_scale", kernel=qn.kernels.RBF(1.0), parameters={"noise": 0.1})


def test_a_parameter_may_be_keyed_by_its_symbol():
    assert qn.tune("gaussian", POOL, parameters={sympy.Symbol("noise"): 0.3}).parameters == {"noise": 0.3}


@pytest.mark.parametrize(
    ("h", "data", "options", "message"),
    [
        ("gaussian", qn.Spectrum.isotropic(), {}, "needs a table"),
        ("gaussian", qn.Pool(None, Y), {"kernel": covariance(1, 0)}, "Gram matrix"),
        ("gaussian", POOL, {"names": ["width"]}, "no parameter 'width'"),
        ("gaussian", POOL, {"names": []}, "Nothing is left to tune"),
        ("gaussian", POOL, {"names": "length_scale"}, "missing a value for noise"),
        ("quantile", POOL, {}, "missing a value for tau"),
        ("(y - f)**2/s", POOL, {}, "missing a value for s"),
        ("(y - f)**2/s", POOL, {"names": "s", "parameters": {"s": -1}}, "start of s"),
        ("gaussian", POOL, {"seed": -1}, "seed"),
    ],
)
def test_refusals(h, data, options, message):
    with pytest.raises(qn.InputError, match=message):
        qn.tune(h, data, **options)


def test_the_search_follows_a_slanting_valley_round_failures():
    def score(values):
        if values["noise"] > 0.5:
            raise qn.ConvergenceError("no")
        a, b = np.log2([values["length_scale"] / 8, values["noise"] * 64])
        return 1 + (2 * a + b) ** 2 + a**2 / 4

    best, at_edge = search(score, {"length_scale": 1.0, "noise": 1.0}, lambda *_: None)
    assert best == pytest.approx({"length_scale": 8, "noise": 1 / 64}, rel=0.01) and not at_edge
