import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest

import quenched as qn

isotropic = qn.Spectrum.isotropic
RIDGE = {"size": 1.5, "parameters": {"noise": 1}}


def test_the_best_ridge_is_the_noise_over_the_signal():
    result = qn.sweep("gaussian", isotropic(noise=0.2), {"ridge": np.geomspace(0.02, 2, 13)}, **RIDGE)
    assert result.best() == {"ridge": pytest.approx(0.2)}
    assert result.margin is None
    assert result.iterations[1] <= result.iterations[0]
    single = qn.solve("gaussian", isotropic(2, noise=0.2), **RIDGE)
    assert result.test_error[-1] == pytest.approx(single.test_error, rel=1e-7)


def test_a_grid_with_averages_becomes_a_frame_and_a_plot():
    labels = qn.channels.expression("sign(f - t)", {"t": 0})
    missed = {"expression": "Heaviside(-y*f)", "weights": "Heaviside(y)"}
    grid = {"t": [0, 1], "C": [0.1, 1, 10]}
    result = qn.sweep("hinge", isotropic(labels=labels), grid, size=3, intercept=True, averages={"missed": missed})
    result = pickle.loads(pickle.dumps(result))
    single = qn.solve("hinge", isotropic(labels="sign(f - 1)"), 3, parameters={"C": 10}, intercept=True)
    assert result["missed"][1, 2] == pytest.approx(single.average(**missed), rel=1e-6)
    assert result.to_frame().iloc[-1][["t", "C", "intercept"]].tolist() == pytest.approx([1, 10, single.intercept])
    ax = result.plot("missed").ax_
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["C = 0.1", "C = 1", "C = 10"]
    plt.close(ax.figure)


def test_a_kernel_on_a_pool_and_the_noise_of_a_density():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 6))
    pool, options = qn.Pool(X, np.sin(X[:, 0])), {"size": 20, "parameters": {"noise": 0.3}, "tolerance": 1e-6}
    result = qn.sweep("gaussian", pool, {"length_scale": [2, 4]}, kernel=qn.kernels.RBF(1), **options)
    single = qn.solve("gaussian", pool, kernel=qn.kernels.RBF(4), **options)
    assert result.test_error[1] == pytest.approx(single.test_error, rel=1e-5)

    options = {"size": 50, "parameters": {"noise": 0.3}, "kernel": qn.kernels.PeriodicRBF(0.2)}
    result = qn.sweep("gaussian", qn.Density("1", (0, 1)), {"data.noise": [0.1, 0.2]}, **options)
    assert result.test_error[1] == pytest.approx(2 * result.test_error[0], rel=1e-4)


def test_a_failed_point_does_not_lose_the_rest():
    with pytest.warns(qn.TheoryWarning, match="1 of 3 points failed"):
        result = qn.sweep("hard_margin", isotropic(labels="random"), {"size": [1, 3, 1.5]})
    assert result.converged.tolist() == [True, False, True]
    assert np.isnan(result.margin).tolist() == [False, True, False]
    assert "capacity" in result.failures[0]
    assert "capacity" in repr(result)


def test_results_do_not_depend_on_the_number_of_workers():
    arguments = "gaussian", isotropic(noise=0.2), {"ridge": np.geomspace(0.01, 1, 7)}
    counts = []
    two = qn.sweep(*arguments, n_jobs=2, progress=lambda done, total: counts.append((done, total)), **RIDGE)
    assert two.to_frame().equals(qn.sweep(*arguments, **RIDGE).to_frame())
    assert counts[-1] == (7, 7)


def test_ctrl_c_keeps_the_points_done():
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(qn.Interrupted) as caught:
        qn.sweep("gaussian", isotropic(), {"ridge": [1, 2, 3, 4]}, progress=interrupt, **RIDGE)
    assert caught.value.partial.converged.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"noise": [1]}, {}, "'likelihood.noise' or 'data.noise'"),
        ({"rigde": [1]}, {}, "no parameter 'rigde'"),
        ({"ridge": [1, -1]}, {}, "ridge must be"),
        ({"ridge": []}, {}, "at least one"),
        ({"size": [1]}, {}, "once"),
        ([1, 2], {}, "must map names"),
        ({"ridge": [1]}, {"averages": {"norm": "f^2"}}, "another name"),
        ({"ridge": [1]}, {"sampling": "holdout"}, "only to a Pool"),
    ],
)
def test_bad_sweeps_are_refused(grid, options, message):
    with pytest.raises(qn.InputError, match=message):
        qn.sweep("gaussian", isotropic(), grid, **RIDGE, **options)
