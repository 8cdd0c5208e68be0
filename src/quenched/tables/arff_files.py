"""Weka's ARFF. liac-arff parses it, once it is rewritten in the part of the format that the library knows."""

import re
from collections.abc import Sequence

import numpy as np

from quenched.errors import InputError
from quenched.support.arrays import Array
from quenched.tables.dates import days_since_1970
from quenched.tables.frames import from_frame
from quenched.tables.raw import RawTable, check_size, quoted, reported

# A comment; or a quoted text, a mark or a word, which may end in a percent sign.
_TOKEN = re.compile(r"""%.*|('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[,{}]|[^\s,{}%]+(?:%(?=\s*(?:[,}]|$)))?)""")
# The letters of Java's SimpleDateFormat, and those of strptime.
_DATE_FIELDS = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A", "%": "%%", "''": "'"} | {
    letter: "%" + field for letter, field in zip("yMdDHhmsSaEzZX", "YmdjHIMSfpaZzz", strict=True)
}


def from_arff(text: str) -> RawTable:
    import arff
    import pandas as pd

    lines, dates = _rewrite(text)
    with reported("ARFF"):
        content = arff.load(lines)
    if not content["data"]:
        raise InputError("the table has a header, but no rows of data.")
    kinds = dict(content["attributes"])
    numeric = {name: float for name, kind in kinds.items() if kind in ("NUMERIC", "REAL")}
    labels = {name: "category" for place, name in enumerate(kinds) if name not in numeric and place not in dates}
    table = from_frame(pd.DataFrame(content["data"], columns=list(kinds), dtype=object).astype(numeric | labels))
    for position, pattern in dates.items():
        days = _read_dates(table.columns[position], pattern, table.names[position])
        if pattern or not np.isnan(days).all():
            table.days[position] = days
    return table


def _rewrite(text: str) -> tuple[list[str], dict[int, str]]:
    """The same lines, with no comments and with commas between values; and the pattern of each column of dates."""
    lines, dates = [], {}
    columns = rows = 0
    for number, line in enumerate(text.split("\n"), 1):
        words = [word for word in _TOKEN.findall(line) if word]
        keyword = words[0].lower() if words else ""
        if keyword == "@attribute" and len(words) > 2:
            kind = words[2].lower().partition("[")[0]
            if kind == "relational":
                raise InputError(f"line {number} declares a relational attribute. Flatten the table in Weka first.")
            if kind == "date":
                dates[columns] = re.sub(r"""^(['"])(.*)\1$""", r"\2", " ".join(words[3:])).replace("\\'", "'")
            # The library truncates what is declared an integer. Weka ignores a range after the type.
            kind = _with_commas(words[2:]) if kind == "{" else {"integer": "real", "date": "string"}.get(kind, kind)
            lines.append(f"@attribute {words[1]} {kind}")
            columns += 1
        elif keyword == "@relation":
            lines.append("@relation table")
        elif keyword in ("", "@data", "@end"):
            lines.append("@data" if keyword == "@data" else "")
        elif "{" in words[1:]:
            raise InputError(f"line {number} ends in a weight. Make the weights an attribute, and give --variable.")
        else:
            lines.append(" ".join(words) if keyword == "{" else _with_commas(words))
            rows += 1
    check_size(rows, columns)  # sparse rows are short
    return lines, dates


def _with_commas(words: list[str]) -> str:
    """Spaces and tabs also separate values."""
    return "".join(
        word if before in ("{", ",") or word in (",", "}") else "," + word
        for before, word in zip(["{", *words], words, strict=False)
    )


def _read_dates(cells: Sequence[str] | Array, pattern: str, name: str) -> Array:
    import pandas as pd

    def field(match: re.Match[str]) -> str:
        if match["text"]:
            return match["text"].replace("%", "%%")
        return _DATE_FIELDS.get(match[0]) or _DATE_FIELDS[match[0][0]]

    try:
        format = re.sub(r"'(?P<text>[^']+)'|''|%|([a-zA-Z])\2*", field, pattern) or "ISO8601"
        return days_since_1970(pd.to_datetime(pd.Series(cells), format=format, errors="coerce", utc=True))
    except (KeyError, ValueError, re.error):
        raise InputError(
            f"the date format {quoted(pattern)} of column {quoted(name)} is not supported. Use yyyy-MM-dd."
        ) from None
