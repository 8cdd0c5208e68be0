"""The source of a generated function, laid out for a reader."""

import keyword
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from sympy import Basic, Expr, S, Symbol, postorder_traversal

from quenched.codegen.compiler import repeated
from quenched.codegen.functions import Component, Supplied
from quenched.codegen.printer import Printer
from quenched.codegen.stable import stabilise
from quenched.support.display import printable

WIDTH = 120
_INDENT = "    "


class Assignment(NamedTuple):
    """`target = value`, under the lines of `comment`. Later values may hold the target as `symbol`."""

    target: str
    value: Basic
    comment: Sequence[str] = ()
    symbol: Symbol | None = None


class _Readable(Printer):
    """Whole numbers have no point, m leads a product, and a component of a supplied result goes by its name."""

    def __init__(self, names: Mapping[Symbol, str], compiled: Iterable[Basic]) -> None:
        super().__init__(names)
        self.named_in_library = set(repeated(list(compiled)))

    def print(self, node: Basic, context: int = 0) -> str:
        text = super().print(node, context)
        bare = (node.is_Relational or node is S.NegativeInfinity) and not context and node not in self.names
        return text[1:-1] if bare else text

    def _goes_last(self, term: Expr, text: str) -> bool:
        # A sum keeps the order that it has in `compile_bare`, and so rounds to the same side of a kink.
        return term not in self.named_in_library and super()._goes_last(term, text)

    def _factors(self, node: Expr) -> list[Expr]:
        return sorted(super()._factors(node), key=lambda factor: (not factor.is_Number, self.names.get(factor) != "m"))

    def _power(self, base: Expr, exponent: Expr) -> tuple[str, int]:
        text, strength = super()._power(base, exponent)
        return re.sub(r"^([\w.]+) \*\* ", r"\1**", text), strength

    def _atom(self, node: Basic) -> tuple[str, int]:
        text, strength = super()._atom(node)
        return text.removesuffix(".0") if node.is_Integer and abs(node) < 1000 else text, strength

    def _function(self, node: Basic) -> str:
        if isinstance(node, Component) and node.args[0].components:
            return f"{self.print(node.args[0])}.{node.args[0].components[int(node.args[1])]}"
        return super()._function(node)


def function_source(
    name: str,
    summary: Sequence[str],
    arguments: Mapping[Symbol, str],
    assignments: Sequence[Assignment],
    results: Sequence[Basic] | str,
    *,
    longest_repeat: int = 24,
    compiled: Sequence[Basic] = (),
    closing: Sequence[str] = (),
) -> str:
    """A function that returns a list of `results`, or that text. It computes what `compile_bare` does.

    A part that occurs twice gets a name if its source is longer than `longest_repeat`. `compiled` is what the library
    compiles in place of these expressions, if that differs. `closing` is a comment above the last statement.
    """
    listed = [] if isinstance(results, str) else [stabilise(result) for result in results]
    values = [stabilise(assignment.value) for assignment in assignments]
    printer = _Readable(names := dict(arguments), [*map(stabilise, compiled)] or [*values, *listed])
    shared = set(repeated([*values, *listed]))
    taken = {*arguments.values(), *(assignment.target for assignment in assignments)}
    body = textwrap.wrap(f'"""{summary[0]}"""', WIDTH, initial_indent=_INDENT) if len(summary) == 1 else []
    body = body or [f'{_INDENT}"""{summary[0]}', *((_INDENT + line).rstrip() for line in summary[1:]), f'{_INDENT}"""']

    def source(value: Basic) -> str:
        """Its text, once the parts that have names are in the body."""
        for part in postorder_traversal(value):
            call = isinstance(part, Supplied) and bool(part.components)
            again = part in shared and (isinstance(part, Supplied) or len(printer.print(part)) > longest_repeat)
            if part not in names and (call or again):
                own = unused_name(("E" if part.method == "moments" else "L") if call else "t0", taken)
                body.extend(statement(f"{own} = ", printer.print(part)))
                names[part] = own
        return printer.print(value)

    for assignment, value in zip(assignments, values, strict=True):
        lines = statement(f"{assignment.target} = ", source(value))
        body += [*comment_lines(assignment.comment, _INDENT), *lines]
        if assignment.symbol is not None:
            names[assignment.symbol] = assignment.target
    returned = results if isinstance(results, str) else f"[{', '.join(map(source, listed))}]"
    body += [*comment_lines(closing, _INDENT), *statement("return ", returned)]
    return "\n".join([*_broken(f"def {name}({', '.join(arguments.values())}):", ""), *body])


def unused_name(wish: str, taken: set[str]) -> str:
    """`wish`, or the same with another number. It is then taken too."""
    stem = wish.rstrip("0123456789")
    name = wish if wish not in taken else next(f"{stem}{k}" for k in count(1) if f"{stem}{k}" not in taken)
    taken.add(name)
    return name


def is_plain_name(name: str) -> bool:
    """Whether Python reads a user's name as itself, and as a public one."""
    plain = name.isidentifier() and unicodedata.normalize("NFKC", name) == name and len(name) <= 32
    return plain and not (keyword.iskeyword(name) or name.startswith("_"))


def quoted(name: str) -> str:
    """A user's name as a string in source."""
    return f'"{name}"' if name.isidentifier() else repr(name)


def listing(opening: str, items: list[str], closing: str) -> list[str]:
    """The lines of a list whose items may hold a user's text."""
    if len(line := f"{opening}{', '.join(items)}{closing}") <= WIDTH:
        return [line]
    return [opening, *(f"    {item}," for item in items), closing.lstrip(",")]


def comment_lines(lines: Iterable[str], margin: str = "") -> list[str]:
    """Any text as comments."""
    lead = f"{margin}# "
    return [
        part
        for line in lines
        for part in textwrap.wrap(printable(line), WIDTH, initial_indent=lead, subsequent_indent=lead + _INDENT)
    ]


def statement(start: str, expression: str, margin: str = _INDENT) -> list[str]:
    """The lines of `start` and an expression of ours, which holds no user's text."""
    operators = len(list(_outside(expression, r" [-+*/] ")))
    if len(margin + start + expression) > WIDTH and operators > bool(re.match(r"-?\w+ \* \(", expression)):
        expression = f"({expression})"
    return (
        [margin + start + expression]
        if len(margin + start + expression) <= WIDTH
        else _opened(start + expression, margin)
    )


def _outside(text: str, pattern: str) -> Iterator[int]:
    """Where the pattern matches outside all brackets."""
    depth, compiled = 0, re.compile(pattern)
    for index, character in enumerate(text):
        depth -= character in ")]"
        if not depth and compiled.match(text, index):
            yield index
        depth += character in "(["


def _broken(text: str, margin: str) -> list[str]:
    """Text that stands inside brackets: one line for each of its loosest parts, if it is too long for one."""
    if len(margin + text) <= WIDTH:
        return [margin + text]
    for pattern in (r"(?<=,) ", r" [-+] ", r" [*/] "):
        if cuts := list(_outside(text, pattern)):
            whole = text + "," * ("," in pattern)
            return [line for a, b in pairwise([0, *cuts, len(whole)]) for line in _broken(whole[a:b].strip(), margin)]
    return _opened(text, margin)


def _opened(text: str, margin: str) -> list[str]:
    """The longest bracket's content on lines of its own."""
    ends = list(_outside(text, r"[][()]"))
    if not ends:
        return [margin + text]
    left, right = max(zip(ends[::2], ends[1::2], strict=True), key=lambda pair: pair[1] - pair[0])
    return [margin + text[: left + 1], *_broken(text[left + 1 : right], margin + _INDENT), margin + text[right:]]
