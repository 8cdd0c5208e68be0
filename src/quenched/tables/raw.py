"""A table as it comes out of a file, before any column has a type; and the options that say how to read one."""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from quenched.errors import InputError
from quenched.support.arrays import Array, Indices

MAX_CELLS = 200_000_000

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
NO_VALUE = frozenset(["", "?", "<na>", r"\n", *_SPREADSHEET_ERRORS])
# These can be labels (NA is North America), so they mean "missing" only where nothing says that they are.
MISSING = NO_VALUE | {"na", "n/a", "n.a.", "nan", "null"}
# These are often labels ("+" against "-"), so they mean "missing" only among numbers.
MISSING_NUMBER = MISSING | {"-", "--", "---", "\N{EM DASH}", ".", "..", "none", "missing", "nat", "-nan"}

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\ufeff]")
_DASHES = str.maketrans(dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{FIGURE DASH}", "-"))


@dataclass(frozen=True)
class Reading:
    """What the user has settled about a file. None means: work it out, or ask."""

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    code_page: str | None = None  # that of the table which this file adds to
    header: int | Literal["none"] | None = None
    sheet: str | int | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    totals: str | None = None


@dataclass
class RawTable:
    """Columns of text, or of floats where the format has types."""

    names: list[str]
    columns: list[Sequence[str] | Array]
    lines: Indices | None = None  # where each row is in the file
    has_header: bool = True
    unnamed: set[int] = field(default_factory=set)
    # What the format declares. In these columns a blank is the source's own "no value".
    nominal: set[int] = field(default_factory=set)
    strings: set[int] = field(default_factory=set)
    days: dict[int, Array] = field(default_factory=dict)  # for dates, the days since 1970
    positions: Indices | None = None  # of the rows in the source, once some have been taken out
    delimiter: str | None = None
    code_page: str | None = None  # the encoding, unless it is a Unicode one
    target: int | None = None  # where the format itself says which column is the label
    row_names: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def numbers(self) -> Indices:
        """Rows count from 1, below the header."""
        return (np.arange(len(self)) if self.positions is None else self.positions) + 1

    def where(self, position: int) -> str:
        line = "" if self.lines is None else f" (line {self.lines[position]})"
        return f"row {(position if self.positions is None else self.positions[position]) + 1}{line}"

    def without(self, rows: Indices) -> "RawTable":
        """The other rows, which keep their numbers."""
        kept = np.delete(np.arange(len(self)), rows)
        return replace(
            self,
            columns=[_take(cells, kept) for cells in self.columns],
            lines=None if self.lines is None else self.lines[kept],
            days={position: days[kept] for position, days in self.days.items()},
            positions=self.numbers[kept] - 1,
            row_names=self.row_names and [self.row_names[row] for row in kept],
        )


def _take(cells: Sequence[str] | Array, rows: Indices) -> Sequence[str] | Array:
    return cells[rows] if isinstance(cells, np.ndarray) else [cells[row] for row in rows.tolist()]


def check_size(rows: int, columns: int) -> None:
    """A small file can describe a huge table, so ask before making one."""
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows} rows of {columns} columns are too many to hold densely: the limit is {MAX_CELLS:,} cells. "
            "Use fewer."
        )


@contextmanager
def reported(format: str) -> Iterator[None]:
    """The libraries raise many kinds of error for a damaged file, and warn of things such as cell styles."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).rstrip(".")
        raise InputError(f"cannot read the file as {format}: {cause}. Is it damaged? Try saving it as CSV.") from None


def tidy(text: str) -> str:
    """One line, with no padding and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def plain(text: str) -> str:
    """Also fold full-width characters and typographic dashes, and take off quotes."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", tidy(text)).translate(_DASHES)
    text = " ".join(text.split())
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].strip()
    return text


def distinct_names(names: Sequence[str]) -> list[str]:
    """Name a nameless column by its number, and number the repeats of a name."""
    result: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        candidate = base = tidy(name) or f"column{position}"
        repeat = 1
        while candidate in result:
            repeat += 1
            candidate = f"{base}.{repeat}"
        result[candidate] = None
    return list(result)


def quoted(text: object, limit: int = 60) -> str:
    """A user's text inside one of our sentences."""
    text = tidy(str(text))
    return f"'{text if len(text) <= limit else text[: limit - 3] + '...'}'"


def listing(items: Sequence[object], limit: int = 8) -> str:
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
