"""Find the table among rows of cells: past any title, under its header, above any footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from quenched.errors import InputError
from quenched.tables.dates import is_date
from quenched.tables.numbers import is_number, read_number
from quenched.tables.raw import (
    MISSING_NUMBER,
    RawTable,
    Reading,
    check_size,
    counted,
    distinct_names,
    listing,
    plain,
    quoted,
    tidy,
)
from quenched.tables.text import COMMENT, WHITESPACE, without_comments

_RULE = re.compile(r"[-=:+_ ]*---[-=:+_ ]*|```.*")
_UNIT = re.compile(r"[\[(].*|.*[/%°$€£].*|-|[mcdk]?[mgls][23]?|h|min|days?|years?|k?[WJNV]|k?Pa|Hz|K|EUR|USD")


@dataclass(frozen=True)
class _Shape:
    """What most rows look like."""

    width: int
    numeric: list[int]
    repeated: list[set[str]]  # for each column, the words that occur in it more than once

    @classmethod
    def of(cls, rows: Sequence[list[str]]) -> "_Shape":
        width = max(Counter(len(row) for row, _ in groupby(rows)).items(), key=lambda item: item[::-1])[0]
        full = [row for row in rows if len(row) == width]
        full = [row for row in full if row[-1].strip() or _filled(row) > 1] or full  # not captions
        sample = full[:: max(1, len(full) // max(20, min(200, 10_000 // width)))]
        numeric, repeated = [], []
        for position, cells in enumerate(zip(*sample, strict=True)):
            present = [cell for cell in cells[len(cells) > 1 :] if not _absent(cell)]
            words = Counter(plain(cell).casefold() for cell in present if not _is_value(cell))
            if words.total() < len(present) / 2:
                numeric.append(position)
                words.clear()
            repeated.append({word for word, count in words.items() if count > 1})
        return cls(width, numeric, repeated)

    def values(self, row: list[str]) -> int:
        return sum(_is_value(row[position]) for position in self.numeric if position < len(row))

    def words(self, row: list[str]) -> int:
        """How many cells are words where numbers belong."""
        cells = [row[position] for position in self.numeric if position < len(row)]
        return sum(not _absent(cell) and not _is_value(cell) for cell in cells)

    def familiar(self, row: list[str]) -> int:
        return sum(plain(cell).casefold() in seen for cell, seen in zip(row, self.repeated, strict=False))

    def is_prose(self, row: list[str]) -> bool:
        return len(row) != self.width or not (self.values(row) or self.familiar(row))

    def is_data(self, row: list[str]) -> bool:
        if len(row) < self.width:
            return False
        if self.numeric:
            return self.values(row) > len(self.numeric) / 2
        return self.familiar(row) >= sum(map(bool, self.repeated)) / 2 and _filled(row) > 1


def find_table(rows: list[list[str]], lines: list[int], reading: Reading, delimiter: str | None) -> RawTable:
    kept = [position for position, row in enumerate(rows) if not _blank(row)]
    if isinstance(reading.header, int):
        kept = [position for position in kept if lines[position] >= reading.header]
        if not kept or lines[kept[0]] != reading.header:
            raise InputError(f"--header {reading.header}: that line is empty, or past the end of the file.")
    if not kept:
        raise InputError("the file is empty.")
    rows, lines = [rows[position] for position in kept], [lines[position] for position in kept]
    shape = _Shape.of(without_comments(rows, lambda row: row[0]))
    if delimiter == WHITESPACE:  # as NumPy writes a header: "# x y"
        rows[:50] = [row[1:] if row[0] == "#" and len(row) == shape.width + 1 else row for row in rows[:50]]

    header, start = _find_header(rows, lines, shape, reading, delimiter)
    end = _find_end(rows, start, shape, delimiter)
    names = None if header is None else rows[header]
    table = _collect(rows[start:end], lines[start:end], names, shape, delimiter)
    above = [position for position in range(start) if position != header]
    for side, positions in (("below", range(end, len(rows))), ("above", above)):
        if positions:
            text = quoted(" ".join(rows[positions[0]]), 40)
            numbers = listing([lines[position] for position in positions], 4)
            table.notes.insert(0, f"Skipped {counted(len(positions), 'line')} {side} the data: {numbers} ({text}).")
    if header is None:
        table.notes.append("No header was found, so the columns are called column1, column2, ... (see --header).")
    elif reading.header is None and shape.values(rows[header]):
        table.notes.append(f"Took line {lines[header]} for the header. If it is data, give --header none.")
    return table


def _find_header(
    rows: list[list[str]], lines: list[int], shape: _Shape, reading: Reading, delimiter: str | None
) -> tuple[int | None, int]:
    """The position of the header, if there is one, and of the first row of data."""
    if isinstance(reading.header, int):
        return 0, _past_units(rows, 1, shape)
    first = next((position for position, row in enumerate(rows[:500]) if shape.is_data(row)), 0)
    if reading.header is None:
        if len(rows) == 1 and not shape.numeric:
            return 0, 1
        candidates = [position for position in range(first) if _could_name(rows[position], shape, delimiter)]
        if candidates:
            header = max(reversed(candidates), key=lambda position: _merit(rows[position], shape))
            return header, _past_units(rows, header + 1, shape)
        if _numbered_names(rows[first], rows[first + 1 : first + 200], shape):
            return first, first + 1
        above = rows[first - 1] if first and delimiter != WHITESPACE else []
        misfit = _filled(above) > 1 and len(above) != shape.width
        if misfit and not any(map(_is_value, above)) and not COMMENT.match(above[0]):
            raise InputError(
                f"line {lines[first - 1]} has {len(above)} names, but the rows below it have {shape.width} cells. "
                "If numbers contain the delimiter, put them in quotes or save the file with semicolons. "
                "If the line is no header, give --header none."
            )
    while first and len(rows[first - 1]) == shape.width and _is_sparse_data(rows[first - 1], shape, reading):
        first -= 1
    return None, first


def _merit(row: list[str], shape: _Shape) -> tuple[int, ...]:
    """Neither a row of units nor a row of data with a stray word in it may displace the header."""
    names = len({cell for cell in row if cell.strip()}) + (not row[0].strip() or len(row) < shape.width)
    units = sum(bool(_UNIT.fullmatch(plain(cell))) for cell in row) >= _filled(row) / 2
    return min(names, shape.width), -shape.values(row), -shape.familiar(row), not COMMENT.match(row[0]), not units


def _is_sparse_data(row: list[str], shape: _Shape, reading: Reading) -> bool:
    if COMMENT.match(row[0]) or _filled(row) < 2:
        return False
    return reading.header is None or not shape.numeric or shape.values(row) > 0


def _could_name(row: list[str], shape: _Shape, delimiter: str | None) -> bool:
    if len(row) < shape.width - 1 or (delimiter == WHITESPACE and len(row) > shape.width):
        return False
    if _filled(row) < min(shape.width, max(2, shape.width / 2)):
        return False
    if shape.values(row) and shape.familiar(row):
        return False
    return not shape.numeric or (shape.words(row) > 0 and shape.words(row) >= shape.values(row))


def _numbered_names(row: list[str], below: list[list[str]], shape: _Shape) -> bool:
    """Names can be numbers: 0, 1, 2, ... from pandas, or years or wavelengths beside a named target."""
    numbers = [read_number(plain(cell))[0] for cell in row if is_number(cell)]
    if len(numbers) < 2 or len(below) < 3 or shape.familiar(row) or not all(a < b for a, b in pairwise(numbers)):
        return False
    whole = all(plain(cell).isdigit() for cell in row if is_number(cell))
    if whole and len(numbers) > 2 and numbers == list(range(len(numbers))):
        # Data can start so too, but then the same values come again below.
        return not all(any(other[p : p + 1] == [cell] for other in below) for p, cell in enumerate(row))
    named = shape.words(row) > 0 or any(shape.repeated)
    even = len(numbers) > 2 and np.allclose(np.diff(numbers), numbers[1] - numbers[0], rtol=0.05)
    return bool(named and (even or (whole and all(1900 <= number <= 2100 for number in numbers))))


def _is_units(row: list[str], shape: _Shape) -> bool:
    """A row such as "kg, [m/s], -, $": short, with no number in it and no label that the data use."""
    if not shape.numeric or shape.values(row) or shape.familiar(row):
        return False
    cells = [plain(cell) for cell in row if cell.strip()]
    if all(cell.casefold() in ("?", "na", "nan", "n/a") for cell in cells):
        return False
    return all(len(cell) <= 8 or cell[0] in "[(" or "/" in cell for cell in cells)


def _past_units(rows: list[list[str]], start: int, shape: _Shape) -> int:
    return start + (start < len(rows) - 1 and _is_units(rows[start], shape))


def _find_end(rows: list[list[str]], start: int, shape: _Shape, delimiter: str | None) -> int:
    """Leave out footnotes: last lines that start with a word, and could not be rows of data."""
    end = len(rows)
    while end > start + 1:
        row = rows[end - 1]
        position, label = next((position, plain(cell)) for position, cell in enumerate(row) if cell.strip())
        alone = shape.width > 1 and _filled(row) == 1
        misfit = len(row) != shape.width and (delimiter == WHITESPACE or not shape.values(row))
        caption = position in shape.numeric and not _absent(label) and shape.values(row) + 1 < len(shape.numeric)
        if _is_value(label) or shape.familiar(row) or not (alone or misfit or caption):
            break
        end -= 1
    return end


def _collect(
    rows: list[list[str]], lines: list[int], names: list[str] | None, shape: _Shape, delimiter: str | None
) -> RawTable:
    """Make the rows one length, and turn them into columns."""
    width = max(shape.width, len(names or ()))
    check_size(len(rows), width)
    body, numbers, short, other = [], [], [], []
    for row, line in zip(rows, lines, strict=True):
        if row == names or (row[0][:1] in "#%/" and COMMENT.match(row[0]) and shape.is_prose(row)):
            other.append(line)
            continue
        if len(row) > width and _filled(row[width:]):
            raise InputError(
                f"line {line} has {len(row)} cells where the other rows have {width}: {quoted(' | '.join(row))}. "
                "Put quotes round a cell that contains the delimiter, or give the right --delimiter or --header."
            )
        if len(row) < shape.width:
            # Which cell is the absent one cannot be known, so none of them can be trusted.
            short.append(line)
            row = []
        body.append(row if len(row) == width else (row + [""] * width)[:width])
        numbers.append(line)
    if not body:
        raise InputError("the table has a header, but no rows of data.")

    columns: list[Sequence[str]] = list(zip(*body, strict=True))
    header = [""] * width if names is None else [re.sub(r"^'(.*)'$", r"\1", tidy(name)) for name in names]
    header[0] = header[0].removeprefix("# ") if not header[0].startswith("# of ") else header[0]
    if len(header) == width - 1 and _filled(columns[-1]):
        if len(set(columns[0])) < len(body) - len(short):
            raise InputError(
                f"the header has {len(header)} names, but the rows have {width} cells. If numbers contain the "
                "delimiter, put them in quotes; otherwise add the missing name, or give --header none."
            )
        header.insert(0, "")  # R leaves the row names without a heading
    header += [""] * (width - len(header))
    used = [position for position in range(width) if header[position] or any(map(str.strip, columns[position]))]
    table = RawTable(
        distinct_names([header[position] for position in used]),
        [columns[position] for position in used],
        np.array(numbers),
        has_header=names is not None,
        unnamed={index for index, position in enumerate(used) if not header[position]},
        delimiter=delimiter,
    )
    if other:
        table.notes.append(f"Skipped comments and repeats of the header, on lines {listing(other, 5)}.")
    if short:
        table.notes.append(f"Rows with too few cells count as incomplete: lines {listing(short, 5)}.")
    return table


def _is_value(cell: str) -> bool:
    text = plain(cell)
    point, comma, unit = read_number(text)
    # "2theta" and "3PM" are names, though "2 kg" and "2.5kg" are values.
    name = unit.isalpha() and text.removesuffix(unit).isdigit()
    return (not (np.isnan(point) and np.isnan(comma)) and not name) or is_date(text)


def _absent(cell: str) -> bool:
    return plain(cell).casefold() in MISSING_NUMBER


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _blank(row: list[str]) -> bool:
    if row and row[0][:1].isalnum():
        return False
    joined = "".join(row).strip()
    return not joined or bool(_RULE.fullmatch(joined))
