"""Open a file, standard input or a DataFrame, tell its format from its content, and hand it to the right library."""

import io
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np

from quenched.errors import InputError
from quenched.tables import text as plain_text
from quenched.tables.layout import find_table
from quenched.tables.raw import RawTable, Reading, distinct_names, listing, quoted

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "str | os.PathLike[str] | IO[str] | IO[bytes] | pd.DataFrame"

FORMATS = ("text", "excel", "parquet", "arff", "libsvm")
MAX_CELLS = 200_000_000

_SPARSE_ROW = re.compile(r"[+-]?[\d.]+(?:[eE][+-]?\d+)?(?:\s+qid:\d+)?(?:\s+\d+:\S+)*\s*(?:#.*)?")


def read_source(source: TableSource, reading: Reading) -> RawTable:
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    content, encoding = _content(source), reading.encoding
    if isinstance(content, str):  # already decoded, so there is nothing to guess
        content, encoding = content.encode(), encoding or "utf-8"
    content = _unpack(content)
    format = reading.format or _binary_format(content)
    if format == "excel":
        return _from_excel(content, reading)
    if reading.sheet is not None:
        raise InputError("--sheet is for Excel workbooks, and this is none.")
    if format == "parquet":
        with _reported("Parquet"):
            return _from_frame(pd.read_parquet(io.BytesIO(content)))

    used = encoding or plain_text.guess_encoding(content, reading.code_page)
    text = plain_text.decode(content, used)
    format = format or _text_format(text)
    if format == "arff":
        table = _from_arff(text)
    elif format == "libsvm":
        table = _from_libsvm(text)
    else:
        rows, lines, delimiter = plain_text.split(text, reading.delimiter)
        table = find_table(rows, lines, reading, delimiter)
    table.code_page = None if used.lower().startswith(("ascii", "utf")) else used
    doubt = "" if encoding or used == "ascii" else " That is a guess: if names or units look wrong, give --encoding."
    table.notes.insert(0, f"The text was read as {used.replace('_', '-')}.{doubt}")
    return table


def _content(source: TableSource) -> str | bytes:
    if isinstance(source, str) and source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("'-' reads the table from standard input, but nothing is piped in.")
        source = getattr(sys.stdin, "buffer", sys.stdin)
    if hasattr(source, "read"):
        content = source.read()
        return content if isinstance(content, str) else bytes(content)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a table is a path, an open file or a DataFrame, not {type(source).__name__}.")
    if re.match(r"\w+://", str(source)):
        raise InputError(f"{source} is an address, and quenched reads only files. Download it first.")
    try:
        return Path(source).expanduser().read_bytes()
    except FileNotFoundError:
        raise InputError(f"there is no file {source}.") from None
    except IsADirectoryError:
        raise InputError(f"{source} is a folder. Name a table inside it.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {source}: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def _reported(format: str) -> Iterator[None]:
    """The libraries raise many kinds of error for a damaged file, and warn of things such as cell styles."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"cannot read the file as {format}: {error}. Is it damaged? Try saving it as CSV.") from None


def _unpack(content: bytes) -> bytes:
    from xopen import xopen

    with _reported("an archive"):
        if not content.startswith(b"PK\x03\x04"):
            with xopen(io.BytesIO(content), "rb", threads=0) as stream:  # with threads it would start other programs
                return stream.read()
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
            if "[Content_Types].xml" in names:
                return content
            if "content.xml" in names:
                raise InputError("this is an OpenDocument file. Save it as .xlsx or CSV.")
            if len(names) != 1:
                raise InputError(f"the archive holds several files ({listing(names)}). Unpack it and name one.")
            return archive.read(names[0])


def _binary_format(content: bytes) -> str | None:
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    return "parquet" if content.startswith(b"PAR1\x15") else None


def _text_format(text: str) -> str:
    start = text[:200_000].lstrip()
    if re.search(r"^\s*@(relation|attribute)\s", start, re.IGNORECASE | re.MULTILINE):
        return "arff"
    if re.match(r'\[\s*[\[{]|\{\s*"|<(!doctype|html|\?xml)|%PDF', start, re.IGNORECASE):
        raise InputError("this is JSON, HTML, XML or PDF rather than a table. Save it as CSV, or give --format text.")
    lines = [line.strip() for line in start.split("\n")[:20] if line.strip() and not line.startswith("#")]
    lines = lines[:-1] or lines
    if any(":" in line for line in lines) and all(map(_SPARSE_ROW.fullmatch, lines)):
        return "libsvm"
    return "text"


def _from_excel(content: bytes, reading: Reading) -> RawTable:
    import pandas as pd

    with _reported("Excel"):
        sheets = pd.read_excel(io.BytesIO(content), sheet_name=None, header=None, dtype=object, na_filter=False)
    names = [str(name) for name in sheets]
    tables = [str(name) for name, sheet in sheets.items() if min(sheet.shape) > 1]
    name = str(reading.sheet)
    if reading.sheet is None:
        name = (tables or names)[0]
    elif name not in names:
        if not (name.isdecimal() and 1 <= int(name) <= len(names)):
            raise InputError(f"there is no sheet {quoted(name)}. The sheets are {listing(list(map(quoted, names)))}.")
        name = names[int(name) - 1]
    rows = [[_cell_text(cell) for cell in row] for row in sheets[name].itertuples(index=False)]
    others = [quoted(other) for other in tables if other != name]
    choice = f"Read sheet {quoted(name)}; --sheet chooses another: {listing(others)}."
    try:
        table = find_table(rows, list(range(1, len(rows) + 1)), reading, None)
    except InputError as error:
        raise InputError(f"{error} {choice}" if others else str(error)) from None
    if others and reading.sheet is None:
        table.notes.insert(0, choice)
    return table


def _cell_text(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        text = repr(float(cell))
        return text + "0" if re.search(r"\.\d{3}$", text) else text  # 1.234 could be taken for a grouped thousand
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)


def _from_frame(frame: "pd.DataFrame") -> RawTable:
    import pandas as pd

    if frame.empty:
        raise InputError("the table is empty.")
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    table = RawTable(distinct_names(names), [])
    for position in range(frame.shape[1]):
        column = frame.iloc[:, position]
        if isinstance(column.dtype, pd.CategoricalDtype):
            table.nominal.add(position)
        elif column.dtype.kind == "m":
            column = column.dt.total_seconds()
        elif column.dtype.kind == "c":
            raise InputError(f"column {quoted(names[position])} holds complex numbers. Split it into two columns.")
        if column.dtype.kind in "iuf":
            table.columns.append(column.to_numpy(dtype=float, na_value=np.nan))
        else:
            cells = zip(column.tolist(), column.isna().tolist(), strict=True)
            table.columns.append(["" if absent else _cell_text(cell) for cell, absent in cells])
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        table.row_names = [str(name) for name in frame.index]
    return table


def _from_arff(text: str) -> RawTable:
    import arff
    import pandas as pd

    # liac-arff knows no dates. As strings they are recognised later, like those of any other file.
    text = re.sub(r"""(?im)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*$""", r"\1string", text)
    text = re.sub(r"(?im)^(\s*@(?:attribute|relation))\t", r"\1 ", text)
    # It also truncates what is declared an integer.
    text = re.sub(r"(?im)^(\s*@attribute\s.*\s)integer\s*$", r"\1real", text)
    with _reported("ARFF"):
        content = arff.loads(text)
    if not content["data"]:
        raise InputError("the table has a header, but no rows of data.")
    kinds = dict(content["attributes"])
    numeric = {name: float for name, kind in kinds.items() if kind in ("NUMERIC", "REAL")}
    nominal = {name: "category" for name, kind in kinds.items() if isinstance(kind, list)}
    return _from_frame(pd.DataFrame(content["data"], columns=list(kinds), dtype=object).astype(numeric | nominal))


def _from_libsvm(text: str) -> RawTable:
    from sklearn.datasets import load_svmlight_file

    with _reported("LIBSVM"):
        sparse, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    used = np.unique(sparse.indices)
    if len(used) * len(labels) > MAX_CELLS:
        raise InputError(f"{len(labels)} rows of {len(used)} features are too many to hold densely. Use fewer.")
    dense = sparse[:, used].toarray()
    names = ["label", *(f"x{index}" for index in used)]
    return RawTable(names, [labels, *dense.T], target=0)
