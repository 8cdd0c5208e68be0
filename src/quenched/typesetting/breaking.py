"""Breaking a formula into lines, at the loosest operator that leaves each line well filled."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Chunk(NamedTuple):
    """A piece that stays whole. A line may start with it, at a `penalty`, and then starts with `lead`."""

    source: str
    width: float
    penalty: float | None = None
    lead: str = ""


def fill(chunks: Iterable[Chunk], room: float, indent: float) -> list[str]:
    """Lines no wider than `room`. All but the first are `indent` narrower."""
    left, lines = list(chunks), []
    while left:
        used, options = indent * bool(lines), []
        for index, chunk in enumerate(left):
            if index and chunk.penalty is not None:
                options.append((chunk.penalty + 2 * (1 - used / room), -index))
            used += chunk.width
            if used > room and options:
                break
        else:
            options = [(0, -len(left))]
        end = -min(options)[1]
        lines.append(left[0].lead * bool(lines) + "".join(chunk.source for chunk in left[:end]).strip())
        left = left[end:]
    return lines


_PENALTIES = {" + ": 0, " - ": 0, " if ": -2, " otherwise": -2, " & ": 0, " | ": 0, " <= ": 0, " ": 0.5, "*": 2, "/": 2}


def wrap_text(line: str, room: int, indent: int) -> list[str]:
    """A formula in plain text. The lines after the first are indented."""
    pieces = re.split(r"( [-+&|] | <= | if | otherwise|(?<=,) |(?<!\*)\*(?!\*)|/)", line)
    chunks, depth = [Chunk(pieces[0], len(pieces[0]))], 0
    for before, operator, text in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        depth += sum(map(before.count, "([")) - sum(map(before.count, ")]"))
        chunks.append(Chunk(operator + text, len(operator + text), depth + _PENALTIES[operator]))
    first, *others = fill(chunks, room, indent) or [""]
    return [first, *(" " * indent + other for other in others)]
