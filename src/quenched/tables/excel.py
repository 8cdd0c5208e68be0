"""Excel workbooks: which sheet, and its cells."""

import io
from typing import TYPE_CHECKING

from quenched.errors import InputError
from quenched.tables.frames import cell_text
from quenched.tables.layout import find_table
from quenched.tables.raw import MAX_CELLS, RawTable, Reading, check_size, listing, quoted, reported

if TYPE_CHECKING:
    import pandas as pd


def from_excel(content: bytes, reading: Reading) -> RawTable:
    import pandas as pd

    with reported("Excel"), pd.ExcelFile(io.BytesIO(content)) as book:
        names = [str(name) for name in book.sheet_names]
        hidden = [name for name in names if _is_hidden(book, name)]
        wanted = names if reading.sheet is None else [_find_sheet(names, str(reading.sheet))]
        sheets = {name: _read_sheet(book, name) for name in sorted(wanted, key=hidden.__contains__)}
    tables = [name for name, sheet in sheets.items() if min(sheet.shape) > 1]
    name = (tables or list(sheets))[0]

    def shown(name: str) -> str:
        return quoted(name) + " (hidden)" * (name in hidden)

    others = f"; --sheet chooses another: {listing(list(map(shown, tables[1:])))}" if tables[1:] else ""
    choice = [f"Read sheet {shown(name)}{others}."] if others or name in hidden else []
    rows = [[cell_text(cell, reading.decimal) for cell in row] for row in sheets[name].itertuples(index=False)]
    try:
        table = find_table(rows, list(range(1, len(rows) + 1)), reading, None)
    except InputError as error:
        raise InputError(" ".join([str(error), *choice])) from None
    table.notes[:0] = choice
    return table


def _find_sheet(names: list[str], name: str) -> str:
    if name in names:
        return name
    if not (name.isdecimal() and 1 <= int(name) <= len(names)):
        raise InputError(f"there is no sheet {quoted(name)}. The sheets are {listing(list(map(quoted, names)))}.")
    return names[int(name) - 1]


def _is_hidden(book: "pd.ExcelFile", name: str) -> bool:
    if book.engine == "xlrd":
        return bool(book.book.sheet_by_name(name).visibility)
    return bool(book.book[name].sheet_state != "visible")


def _read_sheet(book: "pd.ExcelFile", name: str) -> "pd.DataFrame":
    """pandas fills the rectangle out to the farthest cell, so measure a sheet that claims to be huge first."""
    sheet = book.book[name] if book.engine == "openpyxl" else None
    if sheet is not None and (sheet.max_row or 0) * (sheet.max_column or 0) > MAX_CELLS:
        sheet.reset_dimensions()  # they also count cells that are only formatted
        width = 0
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if filled := [place for place, cell in enumerate(row, 1) if cell is not None]:
                width = max(width, filled[-1])
                check_size(number, width)
    return book.parse(name, header=None, dtype=object, na_filter=False)
