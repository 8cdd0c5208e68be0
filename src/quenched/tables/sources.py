"""Open a file, standard input or a DataFrame, tell its format from its content, and hand it to the right library."""

import io
import os
import re
import sys
import zipfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

from quenched.errors import InputError
from quenched.tables import libsvm, text as plain_text
from quenched.tables.arff_files import from_arff
from quenched.tables.excel import from_excel
from quenched.tables.frames import from_frame, from_parquet
from quenched.tables.layout import find_table
from quenched.tables.raw import RawTable, Reading, listing, reported

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "str | os.PathLike[str] | IO[str] | IO[bytes] | pd.DataFrame"

FORMATS = ("text", "excel", "parquet", "arff", "libsvm")


def read_source(source: TableSource, reading: Reading) -> RawTable:
    import pandas as pd

    if isinstance(source, pd.DataFrame):
        return from_frame(source)
    content, encoding = _content(source), reading.encoding
    if isinstance(content, str):  # already decoded, so there is nothing to guess
        content, encoding = content.encode(), encoding or "utf-8"
    content = _unpack(content)
    format = reading.format or _binary_format(content)
    if format == "excel":
        return from_excel(content, reading)
    if reading.sheet is not None:
        raise InputError("--sheet is for Excel workbooks, and this is none.")
    if format == "parquet":
        return from_parquet(content)

    used = encoding or plain_text.guess_encoding(content, reading.code_page)
    text = plain_text.decode(content, used)
    format = format or _text_format(text)
    if format == "arff":
        table = from_arff(text)
    elif format == "libsvm":
        table = libsvm.from_libsvm(text)
    else:
        rows, lines, delimiter = plain_text.split(text, reading.delimiter)
        table = find_table(rows, lines, reading, delimiter)
    if reading.format is None and format != "arff" and libsvm.could_be_either(text[:200_000]):
        other = "text" if format == "libsvm" else "libsvm"
        table.notes.append(f"Cells such as 12:30 may be times or LIBSVM pairs. If misread, give --format {other}.")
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


def _unpack(content: bytes) -> bytes:
    from xopen import xopen

    with reported("an archive"):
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
    return "libsvm" if libsvm.is_libsvm(start) else "text"
