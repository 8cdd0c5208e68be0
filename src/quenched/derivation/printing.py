"""Expressions as text and LaTeX, with the engine's symbols told apart from the user's."""

import re
from typing import Any

from sympy import Basic, Symbol
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.str import StrPrinter

from quenched.expressions.symbols import Reserved

# A user's parameter with one of these names can stand in one formula beside the engine's symbol.
_ENGINE_NAMES = frozenset(
    {"m", "R", "V", "G", "w", "z", "n", "h", "L", "eps", "prox", "free_energy", "delta_Q_hat", "Q_hat", "R_hat"}
)

_ENGINE_LATEX = {
    "free_energy": r"\mathcal{F}_{\mathrm{loc}}",
    "delta_Q_hat": r"\Delta\hat{Q}",
    "Q_hat": r"\hat{Q}",
    "Q0_hat": r"\hat{Q}_0",
    "R_hat": r"\hat{R}",
    "Q0": "Q_0",
    "H": r"\mathcal{H}",
    "H0": r"\mathcal{H}_0",
    "<H>_0": r"\langle\mathcal{H}\rangle_0",
    "<H0>_0": r"\langle\mathcal{H}_0\rangle_0",
    "[Z^n]_D": "[Z_m^n]_D",
    "Xi_n": r"\Xi_n",
    "eps": r"\epsilon",
    "G12": "G(x, x')",
    "V12": "V(x, x')",
    "E[L]": r"\mathbb{E}[L]",
    "E[L']": r"\mathbb{E}[L']",
    "-E[L'']": r"\mathbb{E}[-L'']",
    "E[-L'']": r"\mathbb{E}[-L'']",
    "E[L'^2]": r"\mathbb{E}[L'^2]",
    "E[L''^2]": r"\mathbb{E}[L''^2]",
}

_CAPITAL_GREEK = frozenset({"Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Psi", "Omega"})

# Each is valid in math mode, in LaTeX and in MathJax, and cannot open an HTML tag or a Markdown span.
_MATH_ESCAPES = {
    **{character: "\\" + character for character in "_$%&#{} "},
    **{character: "{" + character + "}" for character in "[]*"},
    "\\": r"\backslash{}",
    "^": r"\hat{}",
    "~": r"\sim{}",
    "<": "{<}",
    ">": "{>}",
    "`": "'",
    "\n": r"\ ",
}


def escape_latex(text: str) -> str:
    """`text` as upright words in math mode, whatever characters it holds."""
    return r"\mathrm{" + "".join(_MATH_ESCAPES.get(character, character) for character in text) + "}"


def _name_latex(name: str) -> str:
    if name == "epsilon":
        return r"\varepsilon"  # \epsilon is the temperature of J61
    if name in _CAPITAL_GREEK or (name in greek_letters_set and name not in ("omicron", "pi")):
        return "\\" + name
    if re.fullmatch("[A-Za-z]'*", name):
        return name
    if numbered := re.fullmatch("([A-Za-z]+)([0-9]+)", name):
        return f"{{{_name_latex(numbered[1])}}}_{{{numbered[2]}}}"
    return escape_latex(name)


class _Text(StrPrinter):
    def _print_Symbol(self, symbol: Symbol) -> str:
        return f"{symbol.name}[user]" if symbol.name in _ENGINE_NAMES else str(symbol.name)

    def _print_Dummy(self, symbol: Symbol) -> str:
        return str(symbol.name)

    def _print_Relational(self, relation: Basic) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"


class _Latex(LatexPrinter):
    def _print(self, expr: Any, **options: Any) -> str:
        # Ahead of the dispatch, which would let a Dummy or a subclass print its name unescaped.
        if isinstance(expr, Reserved):
            return _ENGINE_LATEX.get(expr.name) or _name_latex(expr.name)
        if isinstance(expr, Symbol):
            name = _name_latex(expr.name)
            return rf"{{{name}}}_{{\mathrm{{user}}}}" if expr.name in _ENGINE_NAMES else name
        if isinstance(expr, AppliedUndef):
            name = expr.func.__name__
            head = _ENGINE_LATEX.get(name) or _name_latex(name)
            power = f"^{{{options['exp']}}}" if "exp" in options else ""
            return rf"{head}\left({', '.join(map(self._print, expr.args))}\right){power}"
        return str(super()._print(expr, **options))


def as_text(expr: Basic) -> str:
    """One line of plain text. A user's parameter that shares a name with the engine's symbol reads `G[user]`."""
    return str(_Text().doprint(expr))


def as_latex(expr: Basic) -> str:
    """LaTeX for math mode. Users' names are escaped, so they stay text."""
    return str(_Latex({"ln_notation": True}).doprint(expr))
