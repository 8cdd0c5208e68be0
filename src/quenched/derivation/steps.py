"""One step of a derivation, and how a run of them is shown."""

import html
import re
import textwrap
from dataclasses import dataclass
from typing import SupportsIndex, overload

from sympy import Basic, Eq, Expr, Tuple

from quenched.derivation.printing import as_latex, as_text, escape_latex
from quenched.expressions.symbols import Reserved


def label(name: str) -> Reserved:
    """The engine's symbol for a quantity that a step names."""
    return Reserved(name, real=True)


def equation(lhs: Expr | str, rhs: Expr) -> Eq:
    """lhs = rhs, left unevaluated. A string on the left is the name of the quantity, not an expression."""
    return Eq(label(lhs) if isinstance(lhs, str) else lhs, rhs, evaluate=False)


def _prose_markdown(text: str) -> str:
    return html.escape(re.sub(r"([\\`*_\[\]$])", r"\\\1", text), quote=False)


def _prose_latex(text: str) -> str:
    named = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater", "|": "bar"}
    return "".join(rf"\text{named[c]}{{}}" if c in named else "\\" + c if c in "_$%&#{}" else c for c in text)


@dataclass(frozen=True, repr=False)
class Step:
    """What was done (`title`), by which `rule`, and the SymPy `result`: an expression, a relation or a Tuple."""

    title: str
    rule: str
    result: Basic

    def text(self) -> str:
        """The step as plain text."""
        rule = textwrap.wrap(self.rule, 100, initial_indent="   ", subsequent_indent="   ")
        return "\n".join([self.title, *rule, *(f"      {line}" for line in self._lines(latex=False))])

    def latex(self) -> str:
        """The result as LaTeX for math mode, one relation a line."""
        return r"\begin{aligned}" + r" \\ ".join(f"& {line}" for line in self._lines(latex=True)) + r"\end{aligned}"

    def to_dict(self) -> dict[str, str]:
        """The title, the rule, and the result as text and as LaTeX."""
        result = "\n".join(self._lines(latex=False))
        return {"title": self.title, "rule": self.rule, "result": result, "latex": self.latex()}

    def _lines(self, *, latex: bool) -> list[str]:
        parts = self.result if isinstance(self.result, Tuple | tuple) else (self.result,)
        if latex:
            return [as_latex(part) for part in parts]
        return [f"{as_text(p.lhs)} = {as_text(p.rhs)}" if isinstance(p, Eq) else as_text(p) for p in parts]

    def _paragraph(self) -> str:
        return f"\\paragraph{{{_prose_latex(self.title)}.}} {_prose_latex(self.rule)}\n\\[ {self.latex()} \\]"

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle \begin{{aligned}}& {escape_latex(self.title)} \\ & {self.latex()}\end{{aligned}}$"

    def _repr_markdown_(self, number: str = "") -> str:
        return f"**{number}{_prose_markdown(self.title)}.** {_prose_markdown(self.rule)}\n\n$${self.latex()}$$"


class Steps(tuple[Step, ...]):
    """A tuple of steps that shows as a numbered derivation."""

    __slots__ = ()

    @overload
    def __getitem__(self, index: SupportsIndex) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> "Steps": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Step | Steps":
        return Steps(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def __repr__(self) -> str:
        return "\n\n".join(f"{number}. {step.text()}" for number, step in enumerate(self, 1))

    def _repr_markdown_(self) -> str:
        return "\n\n".join(step._repr_markdown_(f"{number}. ") for number, step in enumerate(self, 1))
