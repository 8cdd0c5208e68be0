"""Equations with their abbreviations, and how they are set on a page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sympy import Basic, Derivative, Eq, Expr, Integral, Piecewise, S, Symbol, Tuple
from sympy.core.function import AppliedUndef

from quenched.errors import InputError
from quenched.expressions.rebuilding import rebuilt, substituted
from quenched.replicas.gaussian import Templated, normal_density
from quenched.support.checks import positive_number
from quenched.typesetting.breaking import wrap_text
from quenched.typesetting.cases import branches_of
from quenched.typesetting.measuring import width_of, wrap_latex
from quenched.typesetting.names import told_apart
from quenched.typesetting.printing import as_latex, as_text, under_measure

COLUMNS = 120
PAGE = 345  # points: the text width of LaTeX's article class


class Normal(Templated):
    """Normal(mean, variance), as the right side of a definition."""

    _text_format, _latex_format = "Normal({}, {})", r"\mathcal{{N}}({}, {})"


class _Measure(Templated):
    """Dz."""

    _text_format, _latex_format = "D{}", "D{}"


class _Element(Templated):
    """_Element(z, density): the density times dz."""

    _text_format, _latex_format = "{1} d{0}", r"{1}\, d{0}"


@dataclass(frozen=True, repr=False, eq=False)
class Abbreviated:
    """`relations` in short names, which `where` defines. A name is a symbol, or a function such as Z(w)."""

    relations: tuple[Basic, ...]
    where: Mapping[Expr, Expr] = field(default_factory=dict)
    _context: tuple[Basic, ...] = ()  # holds the user's other symbols
    _text_names: Mapping[Symbol, str] = field(default_factory=dict)
    _latex_names: Mapping[Symbol, str] = field(default_factory=dict)

    @property
    def equations(self) -> dict[str, Expr]:
        """The right side of each equation, by the name on its left."""
        return {as_text(x.lhs, self._text_names): x.rhs for x in self.relations if isinstance(x, Eq)}

    def expanded(self) -> dict[str, Expr]:
        """`equations` with every abbreviation put back."""
        functions = {call.func: (call.args, value) for call, value in self.where.items() if call.args}
        names = {x.lhs: x.rhs for x in self.relations if isinstance(x, Eq) and x.lhs.is_Symbol}
        names |= {name: value for name, value in self.where.items() if name.is_Symbol}

        def called(node: Basic) -> Basic:
            node = (
                rebuilt(node, called) if not isinstance(node, Derivative) else called(node.expr).diff(*node.variables)
            )
            if isinstance(node, AppliedUndef) and node.func in functions:
                formal, value = functions[node.func]
                return substituted(called(value), dict(zip(formal, node.args, strict=True)))
            return node

        def whole(side: Expr) -> Expr:
            side = called(side)
            return substituted(side, {name: whole(names[name]) for name in side.free_symbols & names.keys()})

        return {name: whole(side) for name, side in self.equations.items()}

    def _definitions(self) -> list[Basic]:
        """Those of `where`, and that of the Gaussian measure if it is used."""
        integrals = Tuple(*self.relations, *self.where.values()).atoms(Integral)
        variables = [integral.variables[0] for integral in integrals if under_measure(integral) is not None]
        pairs = list(self.where.items())
        if variables:
            z = max(variables, key=str)
            pairs.append((_Measure(z), _Element(z, normal_density(z, 0, 1))))
        return [Eq(name, value, evaluate=False) for name, value in pairs]

    def _text(self, relation: Basic, width: int) -> list[str]:
        def show(expr: Basic) -> str:
            return as_text(expr, self._text_names)

        if not isinstance(relation, Eq):
            return wrap_text(show(relation), width, 4)
        left = f"{show(relation.lhs)} {'~' if isinstance(relation.rhs, Normal) else '='} "
        indent = min(len(left), width // 4)
        if not isinstance(relation.rhs, Piecewise):
            return wrap_text(left + show(relation.rhs), width, indent + 2)
        rows = [
            (show(x), "otherwise" if when is S.true else f"if {show(when)}") for x, when in branches_of(relation.rhs)
        ]
        column = max(len(value) for value, _ in rows)
        if len(left) + column + max(len(when) for _, when in rows) + 3 <= width:
            return [f"{' ' * len(left) if k else left}{x:{column}}   {when}" for k, (x, when) in enumerate(rows)]
        return [line for value, when in rows for line in wrap_text(f"{left}{value},  {when}", width, indent + 2)]

    def lines(self, key: str, width: int = COLUMNS) -> list[str]:
        """One of `equations` as lines of text."""
        return self._text(next(x for x in self.relations if as_text(x.lhs, self._text_names) == key), width)

    def where_lines(self, width: int = COLUMNS) -> list[str]:
        """The definitions as lines of text."""
        return [line for definition in self._definitions() for line in self._text(definition, width)]

    def text(self, *, width: int = COLUMNS) -> str:
        """As plain text of at most `width` columns."""
        width = int(_checked_width(width, 40, "columns"))
        lines = [line for relation in self.relations for line in self._text(relation, width)]
        where = [f"  {line}" for line in self.where_lines(width - 2)]
        return "\n".join([*lines, *["where"] * bool(where), *where])

    def _rows(self, width: float) -> Iterator[str]:
        """The rows of an alignment. The signs stand under one another, unless a left side is long."""
        definitions = self._definitions()
        symbols = Tuple(*self.relations, *definitions, *self._context).free_symbols
        names = told_apart(symbols, dict(self._latex_names))
        statements = [(x, False) for x in self.relations] + [(x, not k) for k, x in enumerate(definitions)]
        lefts = [as_latex(x.lhs, names) if isinstance(x, Eq) else None for x, _ in statements]
        margin = max((width if left is None else width_of(left) for left in lefts), default=0)
        aligned = margin < width / 5
        margin = max(margin, 30 * bool(definitions)) * aligned
        for (statement, first), left in zip(statements, lefts, strict=True):
            if first:
                yield r"\text{where} &" if aligned else r"& \text{where}"
            for line in _latex_lines(statement, names, width - margin - (0 if aligned else width_of(left or ""))):
                head, *others = wrap_latex(line if aligned else f"{left or ''} {line}".strip(), width - margin - 4)
                yield f"{left} &{head}" if aligned else f"& {head}"
                yield from (f"& {other}" for other in others)

    def latex(self, *, width: float = PAGE) -> str:
        """As an `aligned` block for math mode, no wider than `width` points."""
        return self._set("aligned", width)

    def _set(self, name: str, width: float) -> str:
        rows = " \\\\\n".join(self._rows(_checked_width(width, 200, "points")))
        return f"\\begin{{{name}}}\n{rows}\n\\end{{{name}}}"

    def __repr__(self) -> str:
        return self.text()

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _latex_lines(statement: Basic, names: Mapping[Symbol, str], room: float) -> Sequence[str]:
    """A relation, or an equation from its sign on. Cases that are too wide become one equation each."""
    if not isinstance(statement, Eq):
        return [as_latex(statement, names)]
    sign = r"\sim" if isinstance(statement.rhs, Normal) else "="
    line = f"{sign} {as_latex(statement.rhs, names)}"
    if not isinstance(statement.rhs, Piecewise) or width_of(line) <= room - 4:
        return [line]
    return [
        rf"= {as_latex(value, names)} \quad "
        + (r"\text{otherwise}" if when is S.true else rf"\text{{if }} {as_latex(when, names)}")
        for value, when in branches_of(statement.rhs)
    ]


def _checked_width(width: float, least: int, unit: str) -> float:
    if (number := positive_number(width, "width")) < least:
        raise InputError(f"width is in {unit}, and must be at least {least}, not {number:g}.")
    return number
