"""How cascades are shown: as the functions phi_l of a chain of fields, or in closed form where they are Gaussian."""

from collections.abc import Iterator
from typing import NamedTuple

from sympy import (
    Basic,
    Derivative,
    Dummy,
    Expr,
    Function,
    Symbol,
    Tuple,
    exp,
    log,
    ordered,
    sqrt,
)

from quenched.derivation.steps import label
from quenched.expressions.symbols import n, z
from quenched.models.derivation import notation
from quenched.models.derivation.breaking import outermost
from quenched.models.derivation.notation import LATEX, ChainMean
from quenched.models.derivation.shortening import drawn_out, tidy_line
from quenched.replicas.cascade import Cascade, LevelAverage, LevelGain, Recursive
from quenched.replicas.gaussian import line_integral, normal_density
from quenched.replicas.leaves import FieldLeaf
from quenched.typesetting.abbreviating import relations_of
from quenched.typesetting.blocks import Abbreviated, Normal
from quenched.typesetting.names import Names, name_latex

_SPARE_LETTERS = "ABCKLMPQRSTVWXY"
_OUR_NAMES = {x.name for x in (n, z, *vars(notation).values()) if isinstance(x, Dummy)}


class _Reweighted(Normal):
    _text_format = "Normal({}, {}), weighted by {}"
    _latex_format = r"\mathcal{{N}}({}, {}) \text{{, weighted by }} {}"


class _Letters(NamedTuple):
    function: str
    field: str
    scale: str

    def phi(self, level: int, h: Expr) -> Expr:
        return Function(f"{self.function}_{level}", real=True)(h)

    def h(self, level: int) -> Symbol:
        return label(f"{self.field}_{level}")


def in_functions(
    result: Basic, taken: tuple[Symbol, ...], *, functions: bool = False, chain: bool = False
) -> Abbreviated:
    """`result` in short names, none of which is `taken`. It can define the `functions`, and the `chain` of fields."""
    stems = Names(*(Symbol(symbol.name.split("_")[0]) for symbol in taken))
    choices = (
        [("phi", "u", "g"), ("h", "t", "b"), ("lambda", "nu")],
        [("psi", "U", "G"), ("w", "v", "c"), ("kappa", "rho")],
    )
    letters = [_Letters(*(stems.one(*names, *_SPARE_LETTERS) for names in kind)) for kind in choices]
    shown, where, nodes = {}, dict[Expr, Expr](), list(ordered(outermost(result)))
    for cascade in sorted(dict.fromkeys(node.cascade for node in nodes), key=lambda x: isinstance(x.leaf, FieldLeaf)):
        own, scales = letters[isinstance(cascade.leaf, FieldLeaf)], dict[Expr, Expr]()

        def named(level: int, value: Expr, stem: str = own.scale, scales: dict[Expr, Expr] = scales) -> Expr:
            if not value.args:
                return value
            scales[name := label(f"{stem}_{level}")] = value
            return name

        gaussian = cascade.gaussian(named)
        for node in (node for node in nodes if node.cascade == cascade):
            shown[node] = _short(node, own) if gaussian is None else node.closed(gaussian)
        where |= scales
        if gaussian is None:
            where |= dict(_functions(cascade, own) if functions else ()) | dict(_chain(cascade, own) if chain else ())
    rises = {v for node in nodes for v in node.cascade.variances}
    relations = tuple(tidy_line(line, shown, rises) for line in relations_of(result))
    page = Tuple(*relations, *where, *where.values())
    return Abbreviated(relations, where, (), (), *_spellings(page.atoms(Symbol)))


def _short(node: Recursive, own: _Letters) -> Expr:
    if isinstance(node, Cascade):
        return ChainMean(own.phi(1, own.h(0))) if node.breakpoints[0] == 0 else own.phi(0, drawn_out(node.mean))
    if not isinstance(node, LevelAverage | LevelGain):
        return ChainMean(node.args[1])
    level = int(node.args[1])
    phi = own.phi(level + 1, h := own.h(level))
    if isinstance(node, LevelGain):
        return ChainMean(phi - own.phi(level, own.h(level - 1)))
    return ChainMean(Derivative(phi, (h, node.args[2])) ** node.args[3])


def _functions(cascade: Cascade, own: _Letters) -> Iterator[tuple[Expr, Expr]]:
    h = label(own.field)
    yield own.phi(cascade.last + 1, h), cascade.leaf.function(h)
    for level, (x, v) in reversed(list(enumerate(zip(cascade.breakpoints, cascade.variances, strict=True)))):
        if x != 0:
            weight = exp(x * own.phi(level + 1, h + sqrt(v) * z))
            yield own.phi(level, h), log(line_integral(weight * normal_density(z, 0, 1), z)) / x


def _chain(cascade: Cascade, own: _Letters) -> Iterator[tuple[Expr, Expr]]:
    yield own.h(0), Normal(drawn_out(cascade.mean), cascade.variances[0])
    for level in range(1, cascade.last + 1):
        weight = exp(cascade.breakpoints[level] * own.phi(level + 1, own.h(level)))
        yield own.h(level), _Reweighted(own.h(level - 1), cascade.variances[level], weight)


def _spellings(symbols: set[Symbol]) -> tuple[dict[Symbol, str], dict[Symbol, str]]:
    """For text and for LaTeX. A parameter that has the name of one of our symbols is marked as the user's."""
    ours = {symbol.name for symbol in symbols if symbol.is_Dummy} | _OUR_NAMES
    text = {x: x.name + "[user]" * (x.name in ours) for x in symbols if not x.is_Dummy}
    latex = {x: name_latex(x.name) for x in text if x.name.isascii()}
    latex |= {x: rf"{{{latex[x]}}}_{{\mathrm{{user}}}}" for x in text if x.name in ours}
    hats = {x: rf"\hat{{q}}_{{{x.name[6:]}}}" for x in symbols if x.is_Dummy and x.name.startswith("q_hat_")}
    return text, latex | hats | LATEX
