"""What every result shares: how it prints, its DataFrame, its JSON and its units."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from quenched.support.arrays import Array, Indices, Mask
from quenched.support.checks import positive_number
from quenched.support.display import html_table, html_text, printable, text_table

if TYPE_CHECKING:
    import pandas as pd

# An object as `json` reads and writes it, whose values are of many types.
Record = dict[str, Any]
ColumnValues = Array | Indices | Mask
Cells = tuple[Sequence[str], Iterable[Iterable[object]]]

# Of what `to_dict` gives, for a result that is not read back. A curve's is in `curves.storage`.
FORMAT_VERSION = 1


class Tabulated(ABC):
    """A result that shows itself as a title, a table and notes, in a terminal and in Jupyter."""

    warnings: list[str]

    @abstractmethod
    def _title(self) -> str:
        """The line above the table. An empty one is left out."""

    @abstractmethod
    def _table(self) -> Cells:
        """The headers and the rows."""

    def _notes(self) -> list[str]:
        return [f"warning: {message}" for message in self.warnings]

    def __repr__(self) -> str:
        lines = [printable(self._title()), text_table(*self._table()), *map(printable, self._notes())]
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        title = f"<p>{html_text(self._title())}</p>" if self._title() else ""
        notes = "".join(f"<p>{html_text(note[0].upper() + note[1:])}</p>" for note in self._notes())
        return title + html_table(*self._table()) + notes


class Result(Tabulated):
    """A result with a row for each size, point or example."""

    @abstractmethod
    def _columns(self) -> Iterable[tuple[str, ColumnValues | None]]:
        """Each column with its name. One that does not apply is None."""

    def to_frame(self) -> "pd.DataFrame":
        """One row for each size, point of the grid or example, and a column for each quantity that applies."""
        import pandas as pd

        names, columns = zip(*(pair for pair in self._columns() if pair[1] is not None), strict=True)
        # By position, since a user's parameter may have the name of a quantity.
        return pd.DataFrame(dict(enumerate(columns))).set_axis(list(names), axis="columns")

    def _record(self, *names: str, **more: object) -> Record:
        """These attributes and `more`, as strict JSON with its version."""
        return as_record({"format_version": FORMAT_VERSION, **more, **{name: getattr(self, name) for name in names}})

    def _scaled(self, factors: Mapping[str, float]) -> Record:
        """Those attributes that have a value, times their factors."""
        return {name: value * k for name, k in factors.items() if (value := getattr(self, name, None)) is not None}


def unit_factors(
    errors: Iterable[str], factor: float, variances: Iterable[str] = (), variance: float = 1.0
) -> dict[str, float]:
    """What `rescaled` multiplies each quantity by."""
    factors = dict.fromkeys(errors, positive_number(factor, "factor"))
    return factors | dict.fromkeys(variances, positive_number(variance, "variance"))


def as_record(content: Mapping[str, object], *, infinities: bool = False) -> Record:
    """`content` in strict JSON: arrays are lists, and NaN is None. So is an infinity, unless that is spelled out."""

    def plain(value: object) -> object:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, Mapping):
            return as_record(value, infinities=infinities)
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(value) if infinities else None
        return value

    return {str(key): plain(value) for key, value in content.items()}
