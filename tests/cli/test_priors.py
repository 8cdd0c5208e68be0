import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale

import quenched as qn

LASSO = ("--prior", "lam*Abs(w)")


def table():
    frame = pd.read_csv("numbers.csv")
    return scale(frame.iloc[:, :3]), frame.price.to_numpy()


def test_curve_is_the_lasso_in_the_targets_units(command):
    found = command("curve", "numbers.csv", *LASSO, "--set", "lam=3", "--sizes", "20,40", "--json").json
    (X, y), theory = table(), qn.derive("(y - f)^2/2", prior="lam*Abs(w)", estimator="map")
    expected = qn.learning_curve(theory, qn.Pool(X, scale(y)), [20, 40], parameters={"lam": 3})
    assert found["test_error"] == pytest.approx(expected.test_error * y.var(), rel=1e-6)
    assert found["nonzero_fraction"] == pytest.approx(expected.nonzero_fraction, rel=1e-6)
    assert found["weights"]["mean"] == pytest.approx(expected[-1].weights()["mean"].to_numpy() * y.std(), rel=1e-6)


def test_loo_saves_the_weights_that_scikit_learn_finds(command):
    command("loo", "numbers.csv", *LASSO, "--set", "lam=8", "--weights-output", "weights.csv")
    (X, y), saved = table(), pd.read_csv("weights.csv", comment="#")
    assert list(saved.iloc[:, 0]) == ["a", "b", "c"]
    assert saved.weight.to_numpy() == pytest.approx(Lasso(0.1 * y.std(), tol=1e-12).fit(X, y).coef_, abs=1e-5)


def test_select_tunes_the_prior_and_shows_the_weights(command):
    found = command("select", "classes.csv", *LASSO, "--grid", "lam=0.5,2,100", "--json").json
    assert found["best"]["lam"] < 100 and "--prior" in found["curve_command"]
    assert np.abs(found["weights"]["weight"]).argmax() == 0


def test_a_law_with_a_parameter_to_tune(command):
    found = command("loo", "numbers.csv", "--prior", "[(1 - rho, 0, 0), (rho, 0, 1)]", "--set", "noise=0.3", "--json")
    chances = found.json["weights"]["nonzero_probability"]
    assert min(chances[:2]) > 0.99 and chances[2] < 0.5


def test_derive_shows_the_weight_and_emits_message_passing(command, tmp_path):
    out = command("derive", "(y - f)^2/2", "--estimator", "map", *LASSO, "--emit", "lasso.py").out
    assert "A weight is one more site" in out
    assert "def gamp(" in (tmp_path / "lasso.py").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((*LASSO, "--length-scale", "2"), "cannot be given together"),
        (("--prior", "lam"), "does not depend on w"),
        (("--prior", "[(0.5, 0, 1)]"), "must sum to 1"),
        (("--weights-output", "weights.csv"), "needs a model with weights"),
    ],
)
def test_refusals(command, words, cause):
    assert cause in command("curve", "numbers.csv", *words, code=2).err
