"""`curve`, `loo` and `select` against the Python interface, or explicit matrices, on data prepared here."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import data_path, reference

import quenched as qn
from quenched.cli.sizes import default_sizes

GAUSSIAN = ["--likelihood", "gaussian", "--set", "noise=0.2", "--length-scale", "2"]
MODEL = {"kernel": qn.kernels.RBF(2.0), "parameters": {"noise": 0.2}}


def prepared(path="numbers.csv"):
    values = pd.read_csv(path).dropna().to_numpy(dtype=float)
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    return qn.Pool(scaled[:, :-1], scaled[:, -1]), values[:, -1].mean(), values[:, -1].std()


def test_curve_is_the_python_curve_in_the_targets_units_and_loads_again(command):
    result = command("curve", "numbers.csv", *GAUSSIAN, "--sizes", "10,50%,100%", "--json", "--output", "curve.json")
    pool, _, scale = prepared()
    expected = qn.learning_curve("gaussian", pool, [10, 40, 79], **MODEL)
    Path("printed.json").write_text(result.out, encoding="utf-8")
    for path in ("printed.json", "curve.json"):
        loaded = qn.Curve.load(path)
        assert loaded.sizes.tolist() == [10, 40, 79]
        for name in ("test_error", "test_error_std", "train_error", "posterior_variance"):
            np.testing.assert_allclose(getattr(loaded, name), getattr(expected, name) * scale**2, rtol=1e-6)
        np.testing.assert_allclose(loaded.free_energy, expected.free_energy, rtol=1e-6)
    assert result.json["warnings"] == [] and result.json["table"]["target"] == "price"


def test_a_loss_expression_sees_the_targets_own_units(command):
    errors = {
        loss: command("curve", "numbers.csv", *GAUSSIAN, "--sizes", "30", "--loss", loss, "--json").json["test_error"]
        for loss in ("absolute", "Abs(f - y)", "f")
    }
    assert errors["Abs(f - y)"] == pytest.approx(errors["absolute"], rel=1e-4)
    assert errors["f"][0] == pytest.approx(prepared()[1], rel=0.02)


def test_boston_meets_the_reference(command):
    case = reference("curves")[0]
    path = data_path("boston.csv")
    options = ["--set", "noise=0.01", "--length-scale", case["length_scale"], "--sizes", "25,50,100,200,400", "--json"]
    errors = np.array(command("curve", path, *options).json["test_error"])
    np.testing.assert_allclose(errors / pd.read_csv(path).medv.var(ddof=0), case["test_error"], rtol=0.05)


@pytest.mark.parametrize(
    ("words", "likelihood", "key"),
    [
        (["curve", "numbers.csv"], "gaussian", "test_error"),
        (["curve", "classes.csv", "--kernel", "matern"], "probit", "test_error"),
        (
            ["curve", "numbers.csv", "--likelihood", "(y - f)^2 / (2*s)", "--set", "s=auto", "--rows", 60],
            "h =",
            "sizes",
        ),
        (["loo", "classes.csv", "--likelihood", "hinge", "--positive", "no"], "hinge", "predictions"),
    ],
)
def test_choices_are_printed_as_a_command_that_repeats_the_run(command, words, likelihood, key):
    first = command(*words, "--json")
    line = first.err.split("To repeat this run exactly:\n")[1].split("\n")[0].strip()
    again = command(*shlex.split(line)[1:], "--json")
    assert first.json["settings"]["likelihood"].startswith(likelihood) and first.json["command"] == line
    assert "Tuned" in first.err and "Tuned" not in again.err
    assert again.json[key] == first.json[key]


def test_with_no_options_the_answer_is_labelled_and_learns(command):
    text = command("curve", "numbers.csv").out
    assert "'price' in numbers.csv: mean squared error" in text and "Always predicting the mean" in text
    curve = command("curve", "numbers.csv", "--json").json
    assert curve["test_error"][-1] < 1.6 * (30 * 0.3) ** 2 < curve["test_error"][0]


def test_a_large_table_is_sampled_and_says_so(command, monkeypatch):
    for name, value in [
        ("LARGE_TABLE", 20),
        ("_FEWEST_ROWS", 50),
        ("_PILOT_ROWS", 30),
        ("_PILOT_SIZE", 10),
        ("_BUDGET", 1),
    ]:
        monkeypatch.setattr(f"quenched.cli.sizes.{name}", value)
    first = command("curve", "numbers.csv", *GAUSSIAN, "--json")
    assert "random 50 of the 80 rows" in first.err and "--tolerance 0.02" in first.err
    assert command(*shlex.split(first.json["command"])[1:], "--json").json["test_error"] == first.json["test_error"]
    assert command("curve", "numbers.csv", *GAUSSIAN, "--rows", "all", "--json").json["table"]["rows_used"] == 80


def test_default_sizes_fit_any_table():
    for rows in [*range(5, 130), 999, 1000, 1111, 10**6]:
        sizes = default_sizes(rows)
        assert len(sizes) >= 3 and sizes == sorted(set(sizes)) and sizes[0] >= 1 and sizes[-1] <= rows - 1


@pytest.mark.parametrize(
    ("table", "likelihood", "options"),
    [
        ("numbers.csv", "gaussian", {}),
        ("numbers.csv", "gaussian", {"loss": "absolute"}),
        ("classes.csv", "probit", {}),
        ("classes.csv", "hinge", {}),
    ],
)
def test_the_command_tunes_as_python_does(command, table, likelihood, options):
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    settings = command("loo", table, "--likelihood", likelihood, *flags, "--json").json["settings"]
    tuned = qn.tune(likelihood, qn.read_table(table, standardize_target=table == "numbers.csv").pool(), **options)
    assert (settings["kernel"], settings["parameters"]) == (repr(tuned.kernel), tuned.parameters)


def test_loo_is_brute_force_retraining(command):
    result = command("loo", "numbers.csv", *GAUSSIAN, "--json", "--output", "rows.parquet")
    pool, mean, scale = prepared()
    K = np.exp(-((pool.X[:, None] - pool.X) ** 2).sum(axis=2) / 8)
    others = ~np.eye(80, dtype=bool)
    fits = [K[i, o] @ np.linalg.solve(K[np.ix_(o, o)] + 0.2 * np.eye(79), pool.y[o]) for i, o in enumerate(others)]
    np.testing.assert_allclose(result.json["predictions"], mean + scale * np.array(fits), rtol=1e-9)
    assert result.json["loo_error"] == pytest.approx(np.mean((fits - pool.y) ** 2) * scale**2, rel=1e-8)
    np.testing.assert_allclose(pd.read_parquet("rows.parquet").label, pd.read_csv("numbers.csv").price)


def test_select_picks_the_least_of_the_loo_errors(command):
    result = command("select", "numbers.csv", "--set", "noise=0.2", "--grid", "length-scale=0.5:8:3", "--json").json
    errors = [command("loo", "numbers.csv", *GAUSSIAN[:-1], scale, "--json").json["loo_error"] for scale in (0.5, 2, 8)]
    assert result["scores"] == pytest.approx(errors) and result["best"] == {"length_scale": 2}
    assert command(*shlex.split(result["curve_command"])[1:], "--json").json["settings"]["parameters"] == {"noise": 0.2}


@pytest.mark.parametrize("more", [[], ["--criterion", "free-energy"], ["--size", "25%", "--set", "noise=0.1"]])
def test_select_makes_its_own_grid(command, more):
    first = command("select", "numbers.csv", *more, "--json").json
    assert first["on_edge"] == [] and 1 < first["best"]["length_scale"] < 6
    assert command(*shlex.split(first["command"])[1:], "--json").json["scores"] == first["scores"]


def test_row_variables_and_counts(command):
    frame = pd.read_csv("numbers.csv")
    frame.assign(weight=2.0).to_csv("weighted.csv", index=False)
    energy = ["--likelihood", "w*(y - f)**2/(2*s)", "--variable", "w=weight", "--set", "s=0.4", "--length-scale", 2]
    weighted = command("loo", "weighted.csv", *energy, "--json").json["loo_error"]
    assert weighted == pytest.approx(command("loo", "numbers.csv", *GAUSSIAN, "--json").json["loo_error"])
    frame.assign(price=(frame.price > 100) * 1).to_csv("counts.csv", index=False)
    table = command("loo", "counts.csv", "--likelihood", "poisson", "--length-scale", 2, "--json").json["table"]
    assert (table["classes"], table["target_scale"]) == (None, 1)


@pytest.mark.parametrize("energy", ["5*(y - f)**2 + y", "5*f**2 - 10*y*f", "5*(y - f)**2 + log(y)"])
def test_a_term_free_of_f_changes_no_error(command, energy):
    spelled, plain = (
        command("loo", "numbers.csv", "--likelihood", h, "--length-scale", 2, "--json").json
        for h in (energy, "5*(y - f)**2")
    )
    assert spelled["loo_error"] == pytest.approx(plain["loo_error"], rel=1e-9)


def test_counts_are_compared_with_the_predicted_count(command):
    frame = pd.read_csv("numbers.csv")
    frame.assign(price=frame.price.round()).to_csv("counts.csv", index=False)
    model = ["counts.csv", "--likelihood", "poisson", "--length-scale", 2, "--intercept", "--json"]
    found = command("loo", *model, "--output", "rows.csv")
    rows = pd.read_csv("rows.csv")
    assert "compared with exp(f)" in found.err
    assert found.json["loo_error"] == pytest.approx(((rows.predicted_label - rows.label) ** 2).mean())
    assert found.json["loo_error"] < frame.price.var()
    default, spelled = (command("curve", *model, "--sizes", 40, *more) for more in ([], ["--loss", "(exp(f) - y)^2"]))
    assert default.json["test_error"] == pytest.approx(spelled.json["test_error"])


def test_how_many_rows_reach_an_error(command):
    error = command("curve", "numbers.csv", *GAUSSIAN, "--sizes", 33, "--json").json["test_error"][0]
    found = command("curve", "numbers.csv", *GAUSSIAN, "--reach", error, "--json").json["reach"]["size"]
    assert found == pytest.approx(33, rel=0.03)
    assert "No size up to 79 reaches" in command("curve", "numbers.csv", *GAUSSIAN, "--reach", 1).out


def test_hard_rows_go_by_the_tables_own_numbers(command):
    frame = pd.read_csv("numbers.csv")
    frame.loc[[2, 4], "a"], frame.loc[16, "price"] = np.nan, 400
    frame.to_csv("gaps.csv", index=False)
    result = command(
        "curve", "gaps.csv", *GAUSSIAN, "--sizes", 40, "--hard-rows", 2, "--rows-output", "r.csv", "--json"
    )
    assert (result.json["hard_rows"]["row"][0], result.json["hard_rows"]["label"][0]) == (17, 400)
    rows = pd.read_csv("r.csv")
    np.testing.assert_allclose(rows.error, (rows.prediction - rows.label) ** 2 + rows.variance, rtol=1e-6)
    assert rows.error.mean() == pytest.approx(result.json["test_error"][0])


def test_unlabelled_inputs_give_the_variance_that_real_labels_would(command):
    frame = pd.read_csv("numbers.csv")
    frame[:20].to_csv("few.csv", index=False)
    frame[20:].drop(columns="price").to_csv("further.csv", index=False)
    frame.assign(price=frame.price[:20]).to_csv("together.csv", index=False)
    answers = [
        command("curve", *words, *GAUSSIAN, "--sizes", 10, "--json").json["unlabelled"]
        for words in (["few.csv", "--unlabelled", "further.csv"], ["together.csv", "--unlabelled"])
    ]
    assert answers[0] == answers[1] and answers[0]["sizes"] == [20, 40, 79]
    scaled = ((frame - frame[:20].mean()) / frame[:20].std(ddof=0)).to_numpy()
    measured = qn.simulate("gaussian", qn.Pool(scaled[:, :3], scaled[:, 3]), [20, 40], repeats=200, **MODEL)
    expected = measured.posterior_variance * frame.price[:20].var(ddof=0)
    np.testing.assert_allclose(answers[0]["posterior_variance"][:2], expected, rtol=0.05)


def test_relations_are_j54_and_j55_of_the_simulated_fields(command):
    result = command("curve", "numbers.csv", *GAUSSIAN, "--sizes", "10,40", "--relations-plot", "r.svg", "--json")
    pool, _, scale = prepared()
    fields = qn.simulate("gaussian", pool, [10, 40], repeats=100, **MODEL)
    shrink = 1 + fields.G / 0.2
    relations = qn.universal_relations("gaussian", pool, [10, 40], **MODEL)
    j54 = (((fields.R - pool.y) ** 2 + fields.V) / shrink**2).mean(axis=1)
    np.testing.assert_allclose(relations.implied_train_error, j54)
    np.testing.assert_allclose(relations.implied_train_posterior_variance, (fields.G / shrink).mean(axis=1))
    np.testing.assert_allclose(result.json["relations"]["implied_train_error"], j54 * scale**2)
    assert relations.to_frame().holds.all() and "J55" in Path("r.svg").read_text(encoding="utf-8")
    assert "too few repeats" in repr(qn.universal_relations("gaussian", pool, [75], repeats=3, **MODEL))


def test_doubts_suggest_a_simulation_which_then_says_it_disagrees(command):
    x = np.random.default_rng(1).uniform(size=300)
    pd.DataFrame({"x": x, "y": np.sin(12 * x)}).to_csv("line.csv", index=False)
    words = ["curve", "line.csv", "--set", "noise=1e-4", "--length-scale", 0.4, "--sizes", 14]
    alone = command(*words)
    assert "doubtful" in alone.out and "--simulate" in alone.err
    checked = command(*words, "--simulate", 300, "--json")
    assert any("disagrees" in message for message in checked.json["warnings"]) and "disagrees" in checked.err
    assert "agrees" in command("curve", "numbers.csv", *GAUSSIAN, "--sizes", 40, "--simulate", 50).out


def test_a_failed_solve_is_marked_and_exits_with_1(command):
    words = ["classes.csv", "--length-scale", 2, "--sizes", 70, "--max-iterations", 1, "--tolerance", 1e-9]
    result = command("curve", *words, "--json", code=1)
    assert result.json["converged"] == [False] and result.json["test_error"] == [None]
    assert "failed" in command("curve", *words, "--plot", "failed.png", code=1).out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("curve absent.csv", "no file absent.csv"),
        ("curve numbers.csv --sizes 80", "largest size is 79"),
        ("curve numbers.csv --sizes 120%", "largest size is 79"),
        ("curve numbers.csv --sizes -5", "above 0"),
        ("curve numbers.csv --sizes ten", "'ten'"),
        ("curve numbers.csv --set noise", "NAME=VALUE"),
        ("curve numbers.csv --set noise=nan", "finite number"),
        ("curve numbers.csv --set noise=-1", "at least 0"),
        ("curve numbers.csv --set noise=1 --set noise=2", "twice"),
        ("curve numbers.csv --set sigma=1", "It has noise"),
        ("curve numbers.csv --length-scale -1e-3", "above 0"),
        ("curve numbers.csv --length-scale 1,2", "3 inputs"),
        ("curve numbers.csv --kernel linear --length-scale 1", "no length_scale"),
        ("curve numbers.csv --kernel polynomial", "degree=2"),
        ("curve numbers.csv --likelihood probit", "--positive"),
        ("curve numbers.csv --likelihood gausian", "gaussian"),
        ("curve numbers.csv --likelihood ''", "empty"),
        ("curve numbers.csv --likelihood quantile", "tau=VALUE"),
        ("curve numbers.csv --likelihood k*(y-f)^2", "k=auto"),
        ("curve numbers.csv --loss zero_one", "-1 and +1"),
        ("curve numbers.csv --simulate 1", "at least 2"),
        ("curve numbers.csv --unlabelled", "every row"),
        ("curve classes.csv --unlabelled numbers.csv", "gaussian"),
        ("curve classes.csv --likelihood hinge --relations", "bayes"),
        ("select numbers.csv --grid width=1,2", "length_scale"),
        ("select numbers.csv --grid noise=1:2", "LOW:HIGH:COUNT"),
        ("select numbers.csv --grid noise=1,2 --set noise=1", "both fixed"),
        ("select numbers.csv --set noise=1 --length-scale 1", "nothing to select"),
        ("select numbers.csv --criterion error", "--size"),
    ],
)
def test_bad_input_exits_with_2_before_any_work(command, line, message):
    result = command(*shlex.split(line), code=2)
    assert message in result.err.split("error:")[-1] and "Tuned" not in result.err and not result.out


def test_settings_are_plain_json(command):
    command("loo", "classes.csv", "--length-scale", "1,2,3", "--output", "loo.json")
    assert json.loads(Path("loo.json").read_text(encoding="utf-8"))["table"]["classes"] == ["no", "yes"]


def test_a_weak_signal_is_found_as_well_as_least_squares_finds_it(command):
    X = np.random.default_rng(3).normal(size=(200, 9))
    y = X[:, 0] + 0.35 * X[:, 1]
    pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y).to_csv("weak.csv", index=False)
    X[:, 0] = 1
    hat = X @ np.linalg.pinv(X)
    least_squares = np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2)
    result = command("loo", "weak.csv", "--json")
    assert "--amplitude" in result.err and result.json["loo_error"] < 1.01 * least_squares < y.var()
