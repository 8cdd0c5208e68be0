"""Tables whose columns have types: a DataFrame, or Parquet."""

import io
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from quenched.errors import InputError
from quenched.tables.dates import days_since_1970
from quenched.tables.numbers import is_constant
from quenched.tables.raw import RawTable, check_size, distinct_names, quoted, reported

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def from_parquet(content: bytes) -> RawTable:
    import pandas as pd
    from pyarrow.parquet import read_metadata

    with reported("Parquet"):
        size = read_metadata(io.BytesIO(content))
        check_size(size.num_rows, size.num_columns)
        return from_frame(pd.read_parquet(io.BytesIO(content)))


def from_frame(frame: "pd.DataFrame") -> RawTable:
    import pandas as pd

    if frame.empty:
        raise InputError("the table is empty.")
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    table = RawTable(distinct_names(names), [])
    for position in range(frame.shape[1]):
        _add_column(table, frame.iloc[:, position])
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        table.row_names = [str(name) for name in frame.index]
    return table


def _add_column(table: RawTable, column: "pd.Series") -> None:
    import pandas as pd

    position = len(table.columns)
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.array.__arrow_array__().to_pandas()
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    kind = pd.api.types.infer_dtype(column)
    if kind == "complex":
        raise InputError(f"column {quoted(table.names[position])} holds complex numbers. Split it into two columns.")
    if kind in _NUMBERS:
        if column.dtype == object:  # through text, so that a whole number past the range of floats is infinite
            column = column.map(lambda cell: float(str(cell)), na_action="ignore")
        values = column.to_numpy(dtype=float, na_value=np.nan)
        present = ~np.isnan(values)
        if str(column.dtype).lower() == "float32" and is_constant(values[present], 4 * float(np.finfo(np.float32).eps)):
            values = np.where(present, values[present][0], np.nan)
        table.columns.append(values)
        return

    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    blank = "(blank)" if kind == "categorical" else ""
    table.columns.append(["" if absent else cell_text(cell).strip() or blank for cell, absent in cells])
    if kind == "categorical":
        table.nominal.add(position)
    elif kind == "string":
        table.strings.add(position)
    elif kind in ("datetime64", "datetime", "date", "period"):
        moments = column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column
        table.days[position] = days_since_1970(pd.to_datetime(moments, errors="coerce", utc=True))


def cell_text(cell: object, decimal: str | None = None) -> str:
    """A typed cell as text that reads back as the same value."""
    if isinstance(cell, float | np.floating):
        text = repr(float(cell))
        text += "0" * (text[-4:-3] == "." and text[-3:].isdigit())  # 1.234 could be taken for a grouped thousand
        return text.replace(".", decimal or ".")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)
