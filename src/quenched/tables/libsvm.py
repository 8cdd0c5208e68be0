"""LIBSVM files: a label and then index:value pairs on each line."""

import io
import re
from collections import Counter

import numpy as np

from quenched.errors import InputError
from quenched.tables.raw import RawTable, check_size, reported

_ROW = re.compile(r"[+-]?[\d.]+(?:[eE][+-]?\d+)?(?:\s+qid:\d+)?(?:\s+\d+:\S+)*\s*(?:#.*)?")
_TIME = re.compile(r"\d+:[0-5]\d(?::\S+|[ap]m|\.\d+)?", re.IGNORECASE)


def is_libsvm(start: str) -> bool:
    """Rows such as "0.5 12:30" are a table with times, unless what stands before the colons counts 1, 2, 3, ..."""
    rows = _pairs(start)
    if not (could_be_either(start) and all(_TIME.fullmatch(pair) for row in rows for pair in row)):
        return any(rows)
    return all(pair.startswith(f"{index}:") for row in rows for index, pair in enumerate(row, 1))


def could_be_either(start: str) -> bool:
    """Whether the pairs stand in columns and look like times or scores. Flags are index:1."""
    rows = _pairs(start)
    values = {pair.partition(":")[2] for row in rows for pair in row}
    if values <= {"1"} or not all(re.fullmatch(r"\d\d?", value) or _TIME.fullmatch(f"0:{value}") for value in values):
        return False
    return max(Counter(map(len, rows)).values()) >= 0.8 * len(rows)


def _pairs(start: str) -> list[list[str]]:
    """Those of each leading line; none at all if the lines have another form."""
    lines = [line.strip() for line in start.split("\n", 200)[:200] if line.strip() and not line.startswith("#")]
    lines = lines[:-1] or lines  # the last may be cut short
    return [line.partition("#")[0].split()[1:] for line in lines] if all(map(_ROW.fullmatch, lines[:20])) else []


def from_libsvm(text: str) -> RawTable:
    from sklearn.datasets import load_svmlight_file

    with reported("LIBSVM"):
        try:
            sparse, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
        except OverflowError:
            raise InputError(f"a LIBSVM index is above the limit of {2**31 - 1}. Renumber the features.") from None
    used, places = np.unique(sparse.indices, return_inverse=True)  # nothing may grow with the largest index
    check_size(len(labels), len(used))
    dense = np.zeros((len(used), len(labels)))
    dense[places, np.repeat(np.arange(len(labels)), np.diff(sparse.indptr))] = sparse.data
    return RawTable(["label", *(f"x{index}" for index in used)], [labels, *dense], target=0)
