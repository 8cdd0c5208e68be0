"""Breaking a formula into lines, at the loosest operator that leaves each line well filled."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple


class Chunk(NamedTuple):
    """A piece that stays whole, `depth` brackets deep. A line may start with `lead` and this, at a `penalty`."""

    source: str
    width: float
    depth: int
    penalty: float | None = None
    lead: str = ""


def fill(chunks: Iterable[Chunk], room: float, indent: float) -> list[str]:
    """Lines no wider than `room`. All but the first are `indent` narrower."""
    chunks, start = list(chunks), 0
    lines: list[str] = []
    while start < len(chunks):
        used, options, end = indent * bool(lines), [], len(chunks)
        for index, chunk in enumerate(chunks[start:], start):
            if index > start and chunk.penalty is not None:
                short = _is_in_short_group(chunks, index, room / 2)
                options.append((chunk.depth + chunk.penalty + 5 * short + 2.5 * (1 - used / room), -index))
            used += chunk.width
            if used > room and options:
                end = -min(options)[1]
                break
        lines.append(chunks[start].lead * bool(lines) + "".join(chunk.source for chunk in chunks[start:end]).strip())
        start = end
    return lines


def _is_in_short_group(chunks: list[Chunk], index: int, short: float) -> bool:
    """Whether the innermost brackets round this chunk hold so little that they should stay on one line."""
    depth, width = chunks[index].depth, 0.0
    for side in (range(index, len(chunks)), range(index - 1, -1, -1)):
        for other in takewhile(lambda k: chunks[k].depth >= depth, side):
            if (width := width + chunks[other].width) > short:
                return False
    return depth > 0


_PENALTIES = {" + ": 0, " - ": 0, " if ": -2, " otherwise": -2, " & ": 0, " | ": 0, " <= ": 0, " ": 0.5, "*": 2, "/": 2}


def wrap_text(line: str, room: int, indent: int) -> list[str]:
    """A formula in plain text. The lines after the first are indented."""
    pieces = re.split(r"( [-+&|] | <= | if | otherwise|(?<=,) |(?<!\*)\*(?!\*)|/)", line)
    chunks, depth = [Chunk(pieces[0], len(pieces[0]), 0)], 0
    for before, operator, text in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        depth += sum(map(before.count, "([")) - sum(map(before.count, ")]"))
        chunks.append(Chunk(operator + text, len(operator + text), depth, _PENALTIES[operator]))
    first, *others = fill(chunks, room, indent) or [""]
    return [first, *(" " * indent + other for other in others)]
