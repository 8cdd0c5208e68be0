r"""How wide a LaTeX formula is, and how to open it up if it is wider than the page.

Widths are in points, for Computer Modern at 10 pt, and err on the wide side. TeX cannot break a line inside
\left and \right, a fraction, a root or cases, so one that is too wide is written out with brackets of a fixed size.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from quenched.typesetting.breaking import Chunk, fill

_TOKEN = re.compile(
    r"\\(?:left|right)(?:\\[A-Za-z]+|\\?.)|\\(?:begin|end)\{\w+\}|\\\\(?:\[\w+\])?|\\[A-Za-z]+\*?|\\.|.", re.DOTALL
)
_BINARY = {"+", "-", r"\cdot", r"\times"}
_RELATIONS = {"=", "<", ">", r"\leq", r"\geq", r"\neq", r"\sim", r"\to"}
_WIDTHS = {
    **dict.fromkeys("ijlt'|!.:;", 3.6),
    **dict.fromkeys("()[]", 3.9),
    **dict.fromkeys("0123456789/bcegorsz,", 5.0),
    **dict.fromkeys(("m", "w", "M", "W", "N", "H", "K", "X"), 9.4),
    " ": 0,
    "&": 10,
    r"\,": 1.7,
    r"\!": -1.6,
    r"\ ": 3.4,
    r"\quad": 10,
    r"\qquad": 20,
    r"\int": 13.4,
    r"\sum": 17.8,
    **dict.fromkeys((r"\displaystyle", r"\limits", r"\substack"), 0),
    **dict.fromkeys((r"\langle", r"\rangle", r"\Bigl", r"\Bigr"), 3.9),
    r"\infty": 10,
}
_WORDS = re.compile(r"\\(ln|exp|max|min|sin|cos|tan|sinh|cosh|tanh|log)")
_OF_ONE_GROUP = re.compile(r"\\(math\w+|text|operatorname\*?|hat|tilde|bar|overline|grave|acute|breve|d?dot|check)")


class _Box(NamedTuple):
    """`head` is the command or the opening, and `parts` holds each group that belongs to it."""

    head: str
    source: str
    parts: tuple[tuple["_Box", ...], ...] = ()
    tail: str = ""


def _parse(tokens: list[str], closing: str | None = None) -> tuple[_Box, ...]:
    """Boxes up to the token that starts with `closing`. The tokens come last first, and are used up."""
    boxes = []
    while tokens and not (closing and re.match(closing, tokens[-1])):
        boxes.append(_next(tokens))
    return tuple(boxes)


def _next(tokens: list[str]) -> _Box:
    head = tokens.pop()
    closing = "}" if head == "{" else r"\\right" if head.startswith(r"\left") else r"\\end" * head.startswith(r"\begin")
    if closing:
        inner = _parse(tokens, closing)
        tail = tokens.pop()
        return _Box(head, head + _source(inner) + tail, (inner,), tail)
    count = 2 if head.endswith("frac") else head in ("^", "_", r"\sqrt") or bool(_OF_ONE_GROUP.fullmatch(head))
    groups = [_next(tokens) for _ in range(count)]
    parts = tuple(group.parts[0] if group.head == "{" else (group,) for group in groups)
    return _Box(head, head + _source(tuple(groups)), parts)


def _source(boxes: tuple[_Box, ...]) -> str:
    return "".join(box.source for box in boxes)


def _rows(boxes: tuple[_Box, ...]) -> list[list[tuple[_Box, ...]]]:
    rows: list[list[tuple[_Box, ...]]] = [[()]]
    for box in boxes:
        if box.head.startswith("\\\\"):
            rows.append([()])
        elif box.head == "&":
            rows[-1].append(())
        else:
            rows[-1][-1] += (box,)
    return rows


def _width(box: _Box, small: bool = False) -> float:
    head, small = box.head, small or box.head in ("^", "_")
    parts = [sum(_width(inner, small) for inner in part) for part in box.parts]
    if head.startswith(r"\begin"):
        columns = zip(*_rows(box.parts[0]), strict=False)
        return 22 + sum(max(sum(map(_width, cell)) for cell in column) for column in columns)
    if head == r"\text" or head == r"\mathrm":
        return sum(7.8 if x.head in "mwMW" or x.head.isupper() else max(_width(x), 3.4) for x in box.parts[0])
    if parts:
        extra = 2.4 if head.endswith("frac") else 18 * head.startswith(r"\left") + 10 * (head == r"\sqrt")
        return 0.82 * parts[0] + 0.5 if head in ("^", "_") else max(parts) + extra + 2 * head.startswith(r"\oper")
    if head in _BINARY or head in _RELATIONS:
        return 7.8 + (0 if small else 4.5 if head in _BINARY else 5.6)
    if _WORDS.fullmatch(head):
        return 5.3 * (len(head) - 1) + 2.5
    return _WIDTHS.get(head, 8.4 if head.lstrip("\\")[:1].isupper() else 6.1)


def width_of(latex: str) -> float:
    return sum(map(_width, _parse(_TOKEN.findall(latex)[::-1])))


def _open(boxes: tuple[_Box, ...], room: float, depth: int) -> Iterator[Chunk]:
    """The boxes as chunks, with those that are wider than `room` opened."""
    before = ""
    for box in boxes:
        depth -= box.head in (")", "]")
        if (width := _width(box)) > room and box.parts:
            yield from _opened(box, room, depth)
        elif box.head in _BINARY | _RELATIONS and before not in {"", "(", "[", ",", *_RELATIONS}:
            yield Chunk(box.source, width, depth, 0)
        elif box.head == r"\text" or box.head == r"\quad" or (before == "," and box.head != " "):
            yield Chunk(box.source, width, depth, 0.5 - 2 * (box.head == r"\quad"))
        else:
            yield Chunk(box.source, width, depth, 2.5 if _starts_factor(box, before, boxes) else None, r"\times ")
        depth += box.head in ("(", "[")
        before = before if box.head == " " else box.head


def _starts_factor(box: _Box, before: str, boxes: tuple[_Box, ...]) -> bool:
    """Whether it follows a whole factor and a space, which is how a product is printed."""
    index = next(k for k, other in enumerate(boxes) if other is box)
    spaced = index > 1 and boxes[index - 1].head == " " and box.head not in {" ", *_BINARY, *_RELATIONS}
    loose = before in {",", r"\text", r"\quad", r"\int", r"\sum", r"\langle", r"\displaystyle", *_BINARY, *_RELATIONS}
    return spaced and not loose and not _WORDS.fullmatch(before) and box.head not in (")", "]", r"\rangle")


def _opened(box: _Box, room: float, depth: int) -> Iterator[Chunk]:
    def bracketed(part: tuple[_Box, ...], left: str = "[", right: str = "]", lead: str = "") -> Iterator[Chunk]:
        yield Chunk(rf"{lead}\Bigl{left} ", 8 + width_of(lead), depth)
        yield from _open(part, room, depth + 1)
        yield Chunk(rf" \Bigr{right}", 8 + width_of(right[1:]), depth)

    if box.head.startswith(r"\left"):
        yield from bracketed(box.parts[0], box.head.removeprefix(r"\left"), box.tail.removeprefix(r"\right"))
    elif box.head.endswith("frac"):
        above, below = box.parts
        if sum(map(_width, below)) < room / 2:
            yield from bracketed(above, lead=rf"\frac{{1}}{{{_source(below)}}} ")
        else:
            yield from bracketed(above)
            yield Chunk("", 13, depth, 1, r"\times ")
            yield from bracketed(below, right="]^{-1}")
    elif box.head == r"\sqrt":
        yield from bracketed(box.parts[0], right="]^{1/2}")
    elif box.head.startswith(r"\begin"):
        for index, row in enumerate(_rows(box.parts[0])):
            yield Chunk("", 0, depth, -3) if index else Chunk(r"\Bigl\{ ", 8, depth)
            yield from _open(sum(row, ()), room, depth + 1)
            yield Chunk(r";\ ", 9, depth)
        yield Chunk(r"\Bigr\}", 8, depth)
    elif box.head == "^":
        yield from bracketed(box.parts[0], lead=r"\uparrow ")
    elif box.head == "{":
        yield from _open(box.parts[0], room, depth)
    else:
        yield Chunk(box.source, _width(box), depth)


def wrap_latex(latex: str, room: float) -> list[str]:
    """The formula on lines no wider than `room`. Those after the first are indented."""
    boxes = _parse(_TOKEN.findall(latex)[::-1])
    if sum(map(_width, boxes)) <= room:
        return [latex]
    first, *others = fill(_open(boxes, room - 60, 0), room, 24)
    return [first, *(rf"\quad {other}" for other in others)]
