"""Running a job in a child process, which can be stopped whatever it is doing.

A signal or an injected exception cannot interrupt one long integer multiplication, and signals reach only the main
thread. A child also has its own mpmath precision, which is otherwise shared by all threads.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from quenched.errors import QuenchedError

_Result = TypeVar("_Result")
Job = Callable[[], Iterable[_Result]]

# Forking is unsafe with macOS's system libraries and absent on Windows. There a new interpreter is started.
CAN_FORK = sys.platform == "linux"


def run_isolated(job: Job[_Result], seconds: float) -> tuple[list[_Result], str | None]:
    """What `job` yielded within `seconds`, and why it was cut short, if it was. Its exceptions are raised here."""
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory(prefix="quenched-") as folder:
        channel = Path(folder, "results")
        channel.touch()
        in_time = (_fork if CAN_FORK else _spawn)(job, channel, deadline)
        messages = list(_read(channel))
    results = [value for kind, value in messages if kind == "result"]
    kind = messages[-1][0] if messages else None
    if kind == "error":
        raise messages[-1][1]
    if kind == "done":
        return results, None
    return results, "the process that was deciding it died" if in_time else f"the time limit of {seconds:g} s ran out"


def _fork(job: Job[object], channel: Path, deadline: float) -> bool:
    _flush()
    with warnings.catch_warnings():
        # Python warns that a child of a threaded process may deadlock. If this one does, the deadline ends it.
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        child = os.fork()
    if child == 0:
        try:
            os.setpgid(0, 0)
            gc.freeze()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(int(min(deadline - time.monotonic(), 1e8)) + 5)  # in case the parent is killed first
            _serve(job, channel)
        finally:
            os._exit(0)
    ended, pause = False, 0.001
    try:
        while not (ended := _has_ended(child)) and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(1.3 * pause, 0.02)
    finally:
        if not ended:
            for kill in (os.killpg, os.kill):
                with suppress(ProcessLookupError):
                    kill(child, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(child, 0)
    return ended


def _has_ended(child: int) -> bool:
    try:
        return os.waitpid(child, os.WNOHANG)[0] != 0
    except ChildProcessError:  # the host program reaps its own children
        return True


def _spawn(job: Job[object], channel: Path, deadline: float) -> bool:
    import cloudpickle

    program = (
        "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
        "from quenched.verification.isolation import _serve; _serve(*pickle.load(sys.stdin.buffer))"
    )
    request = pickle.dumps(sys.path) + cloudpickle.dumps((job, channel))
    try:
        subprocess.run(
            [sys.executable, "-c", program],
            input=request,
            stdout=subprocess.DEVNULL,
            timeout=max(deadline - time.monotonic(), 0),
            check=False,
        )
    except subprocess.TimeoutExpired:
        return False
    return True


def _serve(job: Job[object], channel: Path) -> None:
    with channel.open("ab", buffering=0) as stream:
        try:
            for result in job():
                stream.write(pickle.dumps(("result", result)))
            stream.write(pickle.dumps(("done", None)))
        except BaseException as error:
            stream.write(pickle.dumps(("error", _portable(error))))
    _flush()


def _portable(error: BaseException) -> BaseException:
    """The error in a form that survives pickling, with the traceback that pickling drops."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, QuenchedError):
        error.add_note(trace)
    return error


def _read(channel: Path) -> Iterator[tuple[str, Any]]:
    with channel.open("rb") as stream, suppress(EOFError, pickle.UnpicklingError):  # a kill can cut the last one
        while True:
            yield pickle.load(stream)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None:
            with suppress(OSError, ValueError):
                stream.flush()


class _OutOfBudget(BaseException):
    """Not an Exception, which SymPy would catch."""


@contextmanager
def cpu_budget(seconds: float) -> Iterator[None]:
    """Abandon the block after this much processor time. For use in the child, whose deadline is the backstop."""
    if not hasattr(signal, "setitimer"):
        yield
        return

    def stop(*_: object) -> None:
        raise _OutOfBudget

    signal.signal(signal.SIGVTALRM, stop)
    with suppress(_OutOfBudget):
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.2)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
