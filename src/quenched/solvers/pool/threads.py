"""Keeping BLAS threads from slowing a solve down."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

# Below this many rows a pass is over before more threads pay for waking them.
_THREADED_ROWS = 1500


def tuned_threads(rows: int) -> AbstractContextManager[Any]:
    """One thread for a small table. For a large one, threads for SciPy's BLAS alone, which does the heavy work.

    NumPy and SciPy each bring their own BLAS, and the idle threads of one spin against the busy ones of the other.
    """
    return _libraries(rows < _THREADED_ROWS).limit(limits=1)


@cache
def _libraries(every: bool) -> Any:
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    return blas if every else blas.select(filepath=[i["filepath"] for i in blas.info() if "numpy" in i["filepath"]])
