"""The same calls on a real Dask cluster, which listens on 127.0.0.1 only."""

import os
import runpy
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest

import quenched as qn
from quenched.support.parallel import run_tasks

LOOPBACK = Path(__file__).parent / "loopback"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    import dask

    if sys.flags.ignore_environment or sys.flags.no_site:
        pytest.skip("workers would start without the file that replaces Dask's address lookup")
    # The scheduler and the nannies live in this process. This is never undone, as threads may outlast a test.
    runpy.run_path(str(LOOPBACK / "sitecustomize.py"))
    assert distributed.utils._get_ip.__name__ == "loopback_only"
    path = os.pathsep.join(filter(None, [str(LOOPBACK), os.environ.get("PYTHONPATH")]))
    with pytest.MonkeyPatch.context() as patch, dask.config.set({"distributed.worker.multiprocessing-method": "spawn"}):
        patch.setenv("PYTHONPATH", path)
        with (
            distributed.LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                processes=True,
                protocol="tcp://",
                host="127.0.0.1",
                scheduler_port=0,
                dashboard_address=None,
                # Even without a dashboard there is a small HTTP server, on a fixed port unless told otherwise.
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                local_directory=str(tmp_path_factory.mktemp("dask")),
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client


def simulate(**options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 3))
    pool = qn.Pool(X, np.sign(X[:, 0] + 0.5 * rng.standard_normal(80)))
    return qn.simulate("hinge", pool, [10, 30], repeats=32, kernel=qn.kernels.RBF(2.0), parameters={"C": 2}, **options)


def assert_identical(first, second):
    assert first.to_dict() == second.to_dict()
    for name in "RVG":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def assert_confined(client):
    def lookup_in_use():
        import distributed.utils

        return distributed.utils._get_ip.__name__

    assert set(client.run(lookup_in_use).values()) == {"loopback_only"}
    assert set(client.run(lookup_in_use, nanny=True).values()) == {"loopback_only"}
    assert client.run_on_scheduler(lookup_in_use) == "loopback_only"
    for pid in (os.getpid(), *client.run(os.getpid).values()):
        process = psutil.Process(pid)
        sockets = (getattr(process, "net_connections", None) or process.connections)("inet")
        assert {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end} == {"127.0.0.1"}


def test_every_process_stays_on_loopback(client):
    assert_confined(client)


def test_data_is_sent_once_and_tasks_run_on_the_workers(client):
    sent = []

    class Table:
        def __reduce__(self):
            sent.append(1)
            return np.arange, (1000,)

    def task(table, index):
        time.sleep(0.01)
        return int(table[index]), os.getpid()

    def copies_for(count):
        sent.clear()
        with joblib.parallel_config(backend="dask"):
            values, pids = zip(*run_tasks(task, Table(), range(count)), strict=True)
        assert values == tuple(range(count))
        assert set(pids) <= set(client.run(os.getpid).values())
        return len(sent)

    # Dask may try more than one pickler on the one message.
    assert copies_for(40) == copies_for(2) <= 3


def test_results_equal_those_of_one_process(client):
    with joblib.parallel_config(backend="dask"):
        spread = simulate()
    assert_identical(spread, simulate(n_jobs=1))


def test_losing_the_worker_that_holds_the_data_loses_nothing(client):
    pids = client.run(os.getpid)
    killed = []

    def kill_midway(done, total):
        if done >= 4 and not killed:
            holders = next(workers for key, workers in client.who_has().items() if "Parcel" in str(key) and workers)
            killed.append(pids[holders[0]])
            psutil.Process(killed[0]).kill()

    with joblib.parallel_config(backend="dask"):
        survived = simulate(progress=kill_midway)
    assert killed
    assert_identical(survived, simulate(n_jobs=1))
    client.wait_for_workers(2, timeout=120)
    assert killed[0] not in client.run(os.getpid).values()
    assert_confined(client)
