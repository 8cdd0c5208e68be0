"""How cascades are shown: as the functions phi_l of a chain of fields, or in closed form where they are Gaussian."""

from collections.abc import Iterator
from typing import NamedTuple

from sympy import Basic, Derivative, Expr, Function, Symbol, Tuple, exp, log, ordered, sqrt

from quenched.derivation.steps import label
from quenched.expressions.symbols import z
from quenched.models.derivation.breaking import outermost
from quenched.models.derivation.notation import LATEX
from quenched.replicas.cascade import Cascade, LevelAverage, LevelGain, Recursive
from quenched.replicas.gaussian import Templated, line_integral, normal_density
from quenched.replicas.leaves import FieldLeaf
from quenched.typesetting.abbreviating import relations_of
from quenched.typesetting.blocks import Abbreviated, Normal
from quenched.typesetting.names import Names, name_latex


class _ChainMean(Templated):
    is_commutative = True
    _text_format, _latex_format = "<{}>", r"\left\langle {} \right\rangle"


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
        [("psi", "chi2"), ("w", "v", "c"), ("kappa", "rho")],
    )
    letters = [_Letters(*(stems.one(*names) for names in kind)) for kind in choices]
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
    relations = tuple(
        line.func(*(x.xreplace(shown) for x in line.args), evaluate=False) for line in relations_of(result)
    )
    page = Tuple(*relations, *where, *where.values())
    return Abbreviated(relations, where, (), (), *_spellings(page.atoms(Symbol)))


def _short(node: Recursive, own: _Letters) -> Expr:
    if isinstance(node, Cascade):
        return _ChainMean(own.phi(1, own.h(0))) if node.breakpoints[0] == 0 else own.phi(0, node.mean)
    if not isinstance(node, LevelAverage | LevelGain):
        return _ChainMean(node.args[1])
    level = int(node.args[1])
    phi = own.phi(level + 1, h := own.h(level))
    if isinstance(node, LevelGain):
        return _ChainMean(phi - own.phi(level, own.h(level - 1)))
    return _ChainMean(Derivative(phi, (h, node.args[2])) ** node.args[3])


def _functions(cascade: Cascade, own: _Letters) -> Iterator[tuple[Expr, Expr]]:
    h = label(own.field)
    yield own.phi(cascade.last + 1, h), cascade.leaf.function(h)
    for level, (x, v) in reversed(list(enumerate(zip(cascade.breakpoints, cascade.variances, strict=True)))):
        if x != 0:
            weight = exp(x * own.phi(level + 1, h + sqrt(v) * z))
            yield own.phi(level, h), log(line_integral(weight * normal_density(z, 0, 1), z)) / x


def _chain(cascade: Cascade, own: _Letters) -> Iterator[tuple[Expr, Expr]]:
    yield own.h(0), Normal(cascade.mean, cascade.variances[0])
    for level in range(1, cascade.last + 1):
        weight = exp(cascade.breakpoints[level] * own.phi(level + 1, own.h(level)))
        yield own.h(level), _Reweighted(own.h(level - 1), cascade.variances[level], weight)


def _spellings(symbols: set[Symbol]) -> tuple[dict[Symbol, str], dict[Symbol, str]]:
    """For text and for LaTeX. A parameter is marked as the user's only where one of ours has its name."""
    ours = {symbol.name for symbol in symbols if symbol.is_Dummy}
    text = {x: x.name + "[user]" * (x.name in ours) for x in symbols if not x.is_Dummy}
    latex = {x: name_latex(x.name) for x in text if x.name not in ours and x.name.isascii()}
    hats = {x: rf"\hat{{q}}_{{{x.name[6:]}}}" for x in symbols if x.is_Dummy and x.name.startswith("q_hat_")}
    return text, latex | hats | LATEX
