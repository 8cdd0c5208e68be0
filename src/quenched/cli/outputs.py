"""Files that the commands write: checked before the work, written whole or not at all, with text kept as text."""

import gc
import io
import json
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from quenched.cli.console import note
from quenched.errors import InputError
from quenched.support.display import printable
from quenched.support.files import check_writable, replacing
from quenched.support.results import as_record

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

TABLE_SUFFIXES = (".json", ".csv", ".tsv", ".xlsx", ".parquet")
PLOT_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".webp", ".tif", ".tiff")


def check_output(path: str, option: str, suffixes: Iterable[str] = ()) -> Path:
    if not path.strip():
        raise InputError(f"{option} needs the name of a file.")
    target = check_writable(path)
    if suffixes and (Path(path).suffix.lower() not in suffixes or path.endswith(("/", os.sep))):
        raise InputError(f"{option} {path}: the name must end in one of {', '.join(suffixes)}, which sets the format.")
    return target


def check_plot_path(path: str, option: str = "--plot") -> Path:
    return check_output(path, option, PLOT_SUFFIXES)


def check_outputs(outputs: Mapping[str, str], inputs: Iterable[str]) -> None:
    """Refuse a path that cannot be written, that is one of the inputs, or that two options share."""
    sources = [identity for source in inputs if (identity := _identity(source))]
    taken: dict[Path, str] = {}
    for option, path in outputs.items():
        if path != "-" and _identity(path) in sources:
            raise InputError(f"{option} {path} would overwrite the input. Choose another name.")
        target = check_output(path, option, PLOT_SUFFIXES if option.endswith("plot") else TABLE_SUFFIXES)
        if taken.setdefault(target, option) != option:
            raise InputError(f"{taken[target]} and {option} both name {path}. Give each its own file.")


def _identity(path: str) -> tuple[int, int] | None:
    """The same for every name of a file, and for standard input when it is redirected from that file."""
    try:
        status = os.fstat(0) if path == "-" else Path(path).expanduser().stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def to_json(content: Mapping[str, object]) -> str:
    return json.dumps(as_record(content), allow_nan=False)


def save_table(path: str, frame: "pd.DataFrame", content: Mapping[str, object], about: Iterable[str]) -> None:
    """Write `content` as JSON, or `frame` as a table. A workbook gets the lines of `about` as a second sheet."""
    suffix = Path(path).suffix.lower()
    with replacing(path) as temporary:
        if suffix == ".json":
            temporary.write_text(to_json(content) + "\n", encoding="utf-8")
        elif suffix == ".parquet":
            temporary.write_bytes(frame.to_parquet(index=False))
        elif suffix == ".xlsx":
            temporary.write_bytes(_workbook(frame, about))
        else:
            guarded = frame.map(_no_formula).rename(columns=_no_formula)
            guarded.to_csv(temporary, index=False, sep="\t" if suffix == ".tsv" else ",", encoding="utf-8")
    note(f"Wrote {path}.")


def _no_formula(value: object) -> object:
    """A spreadsheet runs a CSV cell that starts with one of = + - @, unless an apostrophe comes first."""
    if isinstance(value, str) and re.match(r"\s*[=+@-]", value) and not re.fullmatch(r"[+-][\d.]*", value):
        return "'" + value
    return value


def _workbook(frame: "pd.DataFrame", about: Iterable[str]) -> bytes:
    import pandas as pd

    legal = frame.map(lambda value: printable(value) if isinstance(value, str) else value)
    content = io.BytesIO()
    with _failing_once(), pd.ExcelWriter(content, engine="openpyxl") as book:
        legal.to_excel(book, sheet_name="result", index=False)
        pd.DataFrame({"about": list(map(printable, about))}).to_excel(book, sheet_name="about", index=False)
        for sheet in book.sheets.values():
            for row in sheet.iter_rows():
                for cell in row:
                    if cell.data_type in ("f", "e"):  # openpyxl takes text that starts with "=" for a formula
                        cell.data_type = "s"
    return content.getvalue()


@contextmanager
def _failing_once() -> Iterator[None]:
    """openpyxl spools each sheet to disk. If that fails, it fails again when collected, and prints a traceback."""
    try:
        yield
    except OSError as error:
        hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
        traceback.clear_frames(error.__traceback__)
        gc.collect()
        sys.unraisablehook = hook
        raise


def new_figure(columns: int = 1) -> "Figure":
    """A figure with `columns` axes that needs no display, and that pyplot does not keep."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7 if columns == 1 else 5 * columns, 4.8), layout="constrained")
    figure.subplots(1, columns)
    return figure


def save_figure(figure: "Figure", path: str) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=Path(path).suffix[1:].lower(), dpi=150)
    with replacing(path) as temporary:
        temporary.write_bytes(content.getvalue())
    note(f"Wrote {path}.")
