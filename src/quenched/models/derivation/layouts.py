"""How a step of a model's derivation is shown."""

from sympy import Basic, Dummy, Symbol, Tuple

from quenched.expressions.symbols import n, z
from quenched.models.derivation import notation
from quenched.models.derivation.notation import LATEX
from quenched.models.derivation.shortening import drawn_out, tidy_line
from quenched.typesetting.abbreviating import relations_of
from quenched.typesetting.blocks import Abbreviated
from quenched.typesetting.cascades import name_cascades
from quenched.typesetting.names import name_latex

_OUR_NAMES = {x.name for x in (n, z, *vars(notation).values()) if isinstance(x, Dummy)}


def in_functions(
    result: Basic, taken: tuple[Symbol, ...], *, functions: bool = False, chain: bool = False
) -> Abbreviated:
    """`result` in short names, none of which is `taken`. It can define the `functions`, and the `chain` of fields."""
    shown, where = name_cascades(result, taken, functions=functions, chain=chain, tidy=drawn_out)
    rises = {v for node in shown for v in node.cascade.variances}
    relations = tuple(tidy_line(line, shown, rises) for line in relations_of(result))
    page = Tuple(*relations, *where, *where.values())
    return Abbreviated(relations, where, (), (), *_spellings(page.atoms(Symbol)))


def _spellings(symbols: set[Symbol]) -> tuple[dict[Symbol, str], dict[Symbol, str]]:
    """For text and for LaTeX. A parameter that has the name of one of our symbols is marked as the user's."""
    ours = {symbol.name for symbol in symbols if symbol.is_Dummy} | _OUR_NAMES
    text = {x: x.name + "[user]" * (x.name in ours) for x in symbols if not x.is_Dummy}
    latex = {x: name_latex(x.name) for x in text if x.name.isascii()}
    latex |= {x: rf"{{{latex[x]}}}_{{\mathrm{{user}}}}" for x in text if x.name in ours}
    hats = {x: rf"\hat{{q}}_{{{x.name[6:]}}}" for x in symbols if x.is_Dummy and x.name.startswith("q_hat_")}
    return text, latex | hats | LATEX
