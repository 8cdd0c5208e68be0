"""Dates and times of day, as a number of days."""

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from quenched.errors import InputError
from quenched.support.arrays import Array
from quenched.tables.raw import quoted

if TYPE_CHECKING:
    import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_THEN_TIME = rf"(?P<time>(?:t|,? ){_TIME} ?(?:z|utc|[+-]\d\d:?\d\d)?)?"
_YEAR_FIRST = re.compile(rf"[12]\d{{3}}(?:([-/.])\d\d?\1\d\d?{_THEN_TIME}|-(?:0\d|1[012]))", re.IGNORECASE)
_YEAR_LAST = re.compile(rf"(?P<a>\d\d?)([-/.])(?P<b>\d\d?)\2(?P<year>\d{{4}}|\d\d){_THEN_TIME}", re.IGNORECASE)
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}})"
    + _THEN_TIME,
    re.IGNORECASE,
)
_CLOCK = re.compile(_TIME, re.IGNORECASE)


def is_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _NAMED, _CLOCK))


def read_dates(texts: Sequence[str], name: str, order: str | None) -> Array:
    """Days since 1970, or NaN where a text is no date. The order of day and month is settled for the whole column."""
    import pandas as pd

    day_first = _day_first(texts, name, order)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas comments on formats; what it cannot read is reported by the caller
        rewritten = pd.Series([_unambiguous(text, day_first) for text in texts], dtype=object)
        moments = pd.to_datetime(rewritten, format="mixed", errors="coerce", utc=True)
    return days_since_1970(moments)


def days_since_1970(moments: "pd.Series") -> Array:
    """Of moments in UTC."""
    import pandas as pd

    epoch = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")
    elapsed = (moments - epoch) / pd.Timedelta(days=1).as_unit("s")
    return np.asarray(elapsed.to_numpy(dtype=float, na_value=np.nan))


def _day_first(texts: Sequence[str], name: str, order: str | None) -> bool:
    if order is not None:
        return order == "day-first"
    matches = [match for match in map(_YEAR_LAST.fullmatch, texts) if match]
    first = sum(int(match["a"]) > 12 for match in matches)
    second = sum(int(match["b"]) > 12 for match in matches)
    unclear = [match[0] for match in matches if int(match["a"]) != int(match["b"])]
    if unclear and first == second:
        raise InputError(
            f"column {quoted(name)} has dates such as {quoted(unclear[0])}, where either number could be the month. "
            "Say which with --dates day-first or --dates month-first, or leave the column out with --drop."
        )
    return first > second


def _unambiguous(text: str, day_first: bool) -> str | None:
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match["a"], match["b"]) if day_first else (match["b"], match["a"])
        year = int(match["year"])
        if len(match["year"]) == 2:
            year += 2000 if year < 69 else 1900  # as POSIX does
        return f"{year}-{int(month):02}-{int(day):02}{match['time'] or ''}" if int(month) <= 12 else None
    if _CLOCK.fullmatch(text):
        return f"1970-01-01 {text}"
    return text if is_date(text) else None
