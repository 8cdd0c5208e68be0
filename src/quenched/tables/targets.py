"""Turn the target column into labels: two classes as -1 and +1, or numbers."""

import re

import numpy as np

from quenched.errors import InputError
from quenched.support.arrays import Array, Indices
from quenched.tables.columns import FEW_LEVELS, Column, level_key
from quenched.tables.numbers import read_number
from quenched.tables.raw import RawTable, counted, listing, plain, quoted

_SPLIT_FLAG = re.compile(r"(is[ _.]?)?(train|training|test|split|fold|subset|set)", re.IGNORECASE)


def read_labels(
    column: Column, rows: Indices, raw: RawTable, positive: object, numeric: bool, notes: list[str]
) -> tuple[Array, tuple[str, str] | None]:
    """The labels, and the classes that became -1 and +1 if there are any. Doubts are added to `notes`."""
    name, values = quoted(column.name), column.values[rows]
    distinct, counts = np.unique(values, return_counts=True)
    if _SPLIT_FLAG.fullmatch(column.name):
        notes.append(f"The target {name} looks like a train/test flag. If so, give --target, and --drop the flag.")
    if len(distinct) == 1:
        raise InputError(
            f"the target {name} has only one class or value, {quoted(column.label(distinct[0]))}, so there is nothing "
            "to learn. If another column is the target, name it with --target."
        )
    if numeric and (column.kind == "category" or positive is not None):
        raise InputError(f"--numeric-target needs a column of numbers, and no --positive. The target is {name}.")
    if positive is not None:
        chosen = _find_label(column, distinct, positive)
    elif len(distinct) == 2 and not numeric:
        chosen = distinct[1]
    elif column.kind == "category":
        raise InputError(_too_many_classes(column, rows, raw))
    else:
        if len(distinct) <= min(FEW_LEVELS, len(values) / 4) and np.all(distinct == np.round(distinct)) and not numeric:
            notes.append(
                f"The target takes only the values {listing([column.label(value) for value in distinct], FEW_LEVELS)}, "
                "and is treated as a number. If they are classes, --positive LABEL gives one against the rest."
            )
        return values, None
    negative = column.label(distinct[distinct != chosen][0]) if len(distinct) == 2 else "the rest"
    rare = min(counts[distinct == chosen].sum(), counts[distinct != chosen].sum())
    if rare < 3:
        notes.append(f"One class has only {counted(rare, 'row')}, so the errors say little about it.")
    return np.where(values == chosen, 1.0, -1.0), (negative, column.label(chosen))


def _find_label(column: Column, distinct: Array, positive: object) -> float:
    text = str(positive)
    labels = [column.label(value) for value in distinct]
    number = read_number(plain(text))[0]
    for matches in (
        [label == text for label in labels],
        [level_key(label) == level_key(text) for label in labels],
        [read_number(plain(label))[0] == number for label in labels],
    ):
        if any(matches):
            return float(distinct[matches.index(True)])
    raise InputError(
        f"--positive: the target {quoted(column.name)} has no label {quoted(text)}. "
        f"Its labels are {listing([quoted(label) for label in labels], 12)}."
    )


def _too_many_classes(column: Column, rows: Indices, raw: RawTable) -> str:
    values = column.values[rows]
    distinct, first, counts = np.unique(values, return_index=True, return_counts=True)
    classes = [
        f"{quoted(column.label(distinct[i]))} ({raw.where(rows[first[i]]) if counts[i] == 1 else f'{counts[i]} rows'})"
        for i in np.argsort(-counts, kind="stable")
    ]
    return (
        f"the target {quoted(column.name)} has {len(distinct)} classes, and the theory handles two: "
        f"{listing(classes, 6)}. Give --positive LABEL for one class against the rest, or name another column with "
        f"--target (the columns are {listing([quoted(name) for name in raw.names], 12)})."
    )
