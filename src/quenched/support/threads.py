"""Keeping BLAS threads from slowing the work down."""

from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

# Below this many rows a pass is over before more threads pay for waking them.
_THREADED_ROWS = 1500


def one_blas_thread() -> AbstractContextManager[object]:
    return _libraries(True).limit(limits=1)


def tuned_threads(rows: int) -> AbstractContextManager[object]:
    """One thread for a small table. For a large one, threads for SciPy's BLAS alone, which does the heavy work.

    NumPy and SciPy each bring their own BLAS, and the idle threads of one spin against the busy ones of the other.
    """
    return _libraries(rows < _THREADED_ROWS).limit(limits=1)


@cache
def _libraries(every: bool) -> "ThreadpoolController":
    import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, and only loaded libraries are found)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    return blas if every else blas.select(filepath=[i["filepath"] for i in blas.info() if "numpy" in i["filepath"]])
