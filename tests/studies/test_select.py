import json
import pickle
import threading
import warnings

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import load_table
from scipy import stats

import quenched as qn
from quenched.errors import Interrupted, TheoryWarning
from quenched.studies.selection import _best_index

RBF = qn.kernels.RBF(1.0)
GRID = {"length_scale": [0.1, 0.4, 1.5, 6, 24], "noise": [0.0004, 0.04, 4]}


def regression():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 2))
    return qn.Pool(X, np.sin(2 * X[:, 0]) + 0.2 * rng.standard_normal(60))


@pytest.mark.parametrize(
    ("table", "likelihood", "parameters", "size"),
    [("boston", "gaussian", {"noise": 0.01}, 450), ("sonar", "hard_margin", {}, 190)],
)
def test_the_chosen_length_scale_is_within_5_percent_of_the_best(table, likelihood, parameters, size):
    pool = qn.Pool(*load_table(table, standardize_target=table == "boston"))
    scales = [1, 2, 4, 8, 16, 32]
    chosen = qn.select(likelihood, pool, {"length_scale": scales}, kernel=RBF, parameters=parameters)
    options = {"repeats": 40, "parameters": parameters, "variances": False}
    errors = [qn.simulate(likelihood, pool, [size], kernel=qn.kernels.RBF(s), **options).test_error[0] for s in scales]
    assert errors[scales.index(chosen.best["length_scale"])] <= 1.05 * min(errors)


def test_each_criterion_scores_a_point_as_the_call_it_stands_for():
    pool = regression()
    model = {"kernel": qn.kernels.RBF(1.5), "parameters": {"noise": 0.04}}
    evidence = stats.multivariate_normal(cov=model["kernel"](pool.X) + 0.04 * np.eye(60)).logpdf(pool.y)
    for options, expected in (
        ({"criterion": "loo"}, qn.leave_one_out("gaussian", pool, **model).error),
        ({"criterion": "free_energy"}, -evidence),
        ({"criterion": "error", "size": 58}, qn.solve("gaussian", pool, 58, **model).test_error),
    ):
        chosen = qn.select("gaussian", pool, GRID, kernel=RBF, **options)
        assert chosen.best == {"length_scale": 1.5, "noise": 0.04}
        assert chosen.best_score == chosen.scores[2, 1] == pytest.approx(expected)
        assert (chosen.kernel, chosen.parameters) == tuple(model.values())


def test_a_best_value_on_the_edge_is_reported():
    with pytest.warns(TheoryWarning, match="length_scale, 0.3, is on the edge"):
        chosen = qn.select(
            "gaussian", regression(), {"length_scale": [0.3, 0.1, 0.2]}, kernel=RBF, parameters={"noise": 0.04}
        )
    assert chosen.on_edge == ["length_scale"]


def test_one_failed_point_does_not_lose_the_rest():
    with pytest.warns(TheoryWarning, match="1 of 4 points failed"):
        chosen = qn.select("gaussian", regression(), {"noise": [0, 1e-4, 0.04, 9]}, kernel=qn.kernels.RBF(1.5))
    assert np.isnan(chosen.scores).tolist() == [True, False, False, False]
    assert json.loads(json.dumps(chosen.to_dict(), allow_nan=False))["scores"][0] is None
    with pytest.raises(qn.InputError, match="Every point of the grid failed"):
        qn.select("gaussian", regression(), {"noise": [0]}, kernel=qn.kernels.Linear())


def test_free_energies_that_cannot_be_compared_are_reported():
    pool, options = regression(), {"kernel": RBF, "criterion": "free_energy"}
    with pytest.warns(TheoryWarning, match="not normalised"):
        qn.select("(y - f)**2/(2*s)", pool, {"s": [0.04, 1]}, **options)
    with pytest.warns(TheoryWarning, match="not an evidence"):
        qn.select("huber", pool, {"C": [1, 10]}, parameters={"delta": 1}, **options)
    assert not qn.select("(y - f)**2/(2*s) + log(2*pi*s)/2", pool, {"s": [0.04, 1]}, **options).warnings
    assert not qn.select("student_t", pool, {"nu": [1, 4]}, parameters={"scale": 0.5}, **options).warnings
    assert not qn.select("(y - f)**2/0.08", pool, {"length_scale": [1, 2]}, **options).warnings


def test_a_tie_goes_to_the_point_with_better_neighbours():
    assert _best_index(np.array([0.4, 0.1, 0.1, 0.11, np.nan])) == 2
    assert _best_index(np.array([0.11, 0.1, 0.1, 0.4])) == 1


def test_a_name_that_both_have():
    grid = {"amplitude": [10], "kernel.amplitude": [3]}
    chosen = qn.select("amplitude*(y - f)**2", regression(), grid, kernel=RBF)
    assert (chosen.parameters, chosen.kernel.amplitude) == ({"amplitude": 10}, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"width": [1]}}, "There are: noise, length_scale"),
        ({"grid": {"length_scale": [1], "kernel.length_scale": [2]}}, "twice"),
        ({"grid": {}}, "grid must map"),
        ({"grid": {"noise": []}}, "at least one"),
        ({"grid": {"noise": [-1, 1]}}, "at least 0"),
        ({"grid": {"length_scale": [1, 2]}}, "missing a value for noise"),
        ({"criterion": "aic"}, "criterion must be"),
        ({"criterion": "error"}, "size="),
        ({"size": 10}, "size="),
        ({"criterion": "error", "size": 60}, "no row to test on"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(qn.InputError, match=message):
        qn.select("gaussian", regression(), **{"grid": GRID, "kernel": RBF} | changes)


def test_ctrl_c_keeps_the_points_done():
    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as caught:
        qn.select("gaussian", regression(), GRID, kernel=RBF, progress=interrupt)
    assert np.isfinite(caught.value.partial.scores).sum() == 4


def test_the_result():
    chosen = pickle.loads(pickle.dumps(qn.select("gaussian", regression(), GRID, kernel=RBF)))
    frame = chosen.to_frame()
    assert frame.loc[frame["score"].idxmin(), list(GRID)].to_dict() == chosen.best
    assert chosen.rescaled(2).best_score == 2 * chosen.best_score
    assert "length_scale = 1.5" in str(chosen)
    assert "<table>" in chosen._repr_html_()
    display = chosen.plot()
    np.testing.assert_array_equal(display.ax_.lines[1].get_ydata(), chosen.scores[:, 1])
    plt.close(display.figure_)


def test_threads_leave_the_warning_filters_alone_and_report_from_this_one():
    X = np.random.default_rng(0).normal(size=(60, 2))
    pool, filters, callers = qn.Pool(X, np.sin(X[:, 0])), list(warnings.filters), set()
    with joblib.parallel_config(backend="threading", n_jobs=4):
        for _ in range(5):
            grid = {"noise": [0.01, 0.1], "length_scale": [1, 2], "amplitude": [1, 2]}
            qn.select(
                "gaussian",
                pool,
                grid,
                kernel=qn.kernels.RBF(1.0),
                progress=lambda *_: callers.add(threading.current_thread()),
            )
    assert callers == {threading.current_thread()}
    assert [entry for entry in warnings.filters if entry[2] is qn.TheoryWarning and entry not in filters] == []
