import operator
import os

import joblib
import numpy as np
import pytest
import threadpoolctl

import quenched as qn
from quenched.errors import Interrupted
from quenched.support.parallel import run_tasks


def blas_threads():
    return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}


def test_results_keep_their_order_and_progress_counts_up():
    seen = []
    with joblib.parallel_config(backend="threading"):
        results = run_tasks(operator.mul, 3, range(7), n_jobs=3, progress=lambda *counts: seen.append(counts))
    assert results == [3 * task for task in range(7)]
    assert seen == [(done, 7) for done in range(1, 8)]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_task_has_one_blas_thread_and_the_callers_setting_returns(n_jobs):
    run_tasks(operator.add, 0, [0])
    with threadpoolctl.threadpool_limits(2, user_api="blas"), joblib.parallel_config(backend="threading"):
        before = blas_threads()
        inside = run_tasks(lambda *_: blas_threads(), None, range(6), n_jobs=n_jobs)
        assert blas_threads() == before
    assert set().union(*inside) <= {1}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_what_was_finished(n_jobs):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with joblib.parallel_config(backend="threading"), pytest.raises(Interrupted) as caught:
        run_tasks(operator.add, 10, range(50), n_jobs=n_jobs, progress=interrupt)
    assert caught.value.partial == [10, 11, 12]


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", True])
def test_bad_n_jobs(n_jobs):
    with pytest.raises(qn.InputError, match="n_jobs"):
        run_tasks(operator.add, 0, [1, 2], n_jobs=n_jobs)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading", "sequential"])
def test_every_back_end_runs_closures_in_order(backend):
    with joblib.parallel_config(backend=backend):
        results = run_tasks(lambda add, task: (add(task), os.getpid()), lambda task: task + 1, range(20), n_jobs=2)
    values, processes = zip(*results, strict=True)
    assert values == tuple(range(1, 21))
    assert (os.getpid() in processes) == (backend in ("threading", "sequential"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_worker_processes_give_the_same_bits(backend):
    density = qn.Density("2*x", (0, 1), teacher="sin(2*pi*x)", noise=0.01)
    problem = {"kernel": qn.kernels.RBF(0.2), "parameters": {"noise": 0.01}, "repeats": 20}
    with joblib.parallel_config(backend=backend):
        one, two = (qn.simulate("gaussian", density, [5, 40], n_jobs=n_jobs, **problem) for n_jobs in (1, 2))
    assert one.to_dict() == two.to_dict()
    np.testing.assert_array_equal(one.V, two.V)
