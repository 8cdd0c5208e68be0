"""The time limit holds whatever a side does, and nothing in the caller's process changes."""

import os
from concurrent.futures import ThreadPoolExecutor

import mpmath as mp
import psutil
import pytest

import quenched as qn
from quenched.verification import isolation


def one_endless_operation():
    """No signal handler runs until this returns."""
    return 7**7**11


def test_a_side_that_never_returns_is_stopped():
    before = set(psutil.Process().children())
    verdict = qn.verify(one_endless_operation, "1", time_limit=0.3)
    assert (verdict.status, verdict.reason) == ("undecided", "the time limit of 0.3 s ran out")
    assert set(psutil.Process().children()) <= before


def test_threads_keep_their_own_limits_and_precisions():
    claims = [(one_endless_operation, "1", 0.3), ("x + exp(-200)", "x", 60), ("sin(2*x)", "2*sin(x)*cos(x)", 60)]
    with ThreadPoolExecutor(3) as pool:
        verdicts = pool.map(lambda claim: qn.verify(*claim[:2], time_limit=claim[2]), claims)
    assert [verdict.status for verdict in verdicts] == ["undecided", "refuted", "proved"]


def test_precision_is_left_alone_and_does_not_matter():
    def meddling():
        mp.mp.dps = 80
        return mp.sqrt(2)

    with mp.workdps(5):
        assert qn.verify(meddling, "sqrt(2)")
        assert not qn.verify("x + 1e-30", "x")
        assert mp.mp.dps == 5


def test_what_was_reached_in_time_stands():
    def job():
        yield "checked"
        one_endless_operation()

    assert isolation.run_isolated(job, 2) == (["checked"], "the time limit of 2 s ran out")


def test_a_crash_is_undecided_and_an_exception_is_raised():
    assert "died" in qn.verify(lambda: os._exit(3), "1").reason
    with pytest.raises(KeyError, match="missing"):
        qn.verify(lambda: {}["missing"], "1")


def test_without_fork(monkeypatch):
    monkeypatch.setattr(isolation, "CAN_FORK", False)
    assert qn.verify(lambda x: mp.exp(x) ** 2, "exp(2*x)", time_limit=120).status == "checked"
    assert qn.verify(one_endless_operation, "1", time_limit=0.3).status == "undecided"


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "soon"])
def test_a_bad_time_limit(limit):
    with pytest.raises(qn.InputError, match="time_limit"):
        qn.verify("1", "1", time_limit=limit)
