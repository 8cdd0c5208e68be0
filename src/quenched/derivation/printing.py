"""Expressions as text and LaTeX, with the engine's symbols told apart from the user's."""

import re
from collections.abc import Mapping

from sympy import Basic, Dummy, Expr, Integral, Mul, Symbol, exp, oo
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter, greek_letters_set
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from quenched.expressions.symbols import z
from quenched.replicas.gaussian import normal_density

# A user's parameter with one of these names can stand in one formula beside the engine's symbol.
_ENGINE_NAMES = frozenset(
    {"m", "R", "V", "G", "w", "z", "n", "h", "L", "eps", "prox", "free_energy", "delta_Q_hat", "Q_hat", "R_hat"}
    | {"R2", "V2", "G2", "y2", "V12", "G12"}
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
    "g_sq": r"\overline{g^2}",
    "Z0": "Z_0",
    "cov(fPf/2)": r"\operatorname{cov}(\tfrac12 f P f(x), \tfrac12 f P f(x'))",
    "Xi_n": r"\Xi_n",
    "eps": r"\epsilon",
    "G12": "G(x, x')",
    "V12": "V(x, x')",
    "R2": "R'",
    "V2": "V'",
    "G2": "G'",
    "y2": "y'",
    "et": r"\varepsilon_t",
    "<f>": r"\langle f\rangle",
    "<h'>": r"\langle h'\rangle",
    "<h''>": r"\langle h''\rangle",
    "var(h')": r"\operatorname{var}(h')",
    "cov(f,h')": r"\operatorname{cov}(f, h')",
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


def name_latex(name: str) -> str:
    """A name for math mode: a letter, Greek, either with a number, or else upright text."""
    if name == "epsilon":
        return r"\varepsilon"  # \epsilon is the temperature of J61
    if name in _CAPITAL_GREEK or (name in greek_letters_set and name not in ("omicron", "pi")):
        return "\\" + name
    if re.fullmatch("[A-Za-z]'*", name):
        return name
    if numbered := re.fullmatch("([A-Za-z]+)([0-9]+)", name):
        return f"{{{name_latex(numbered[1])}}}_{{{numbered[2]}}}"
    return escape_latex(name)


def _under_dz(integral: Integral) -> Expr | None:
    """F, if this is the integral of F(z) Dz, with Dz the standard normal measure."""
    if integral.limits != ((z, -oo, oo),) or exp(-(z**2) / 2) not in Mul.make_args(integral.function):
        return None
    return integral.function / normal_density(z, 0, 1)


class _Text(StrPrinter):
    def __init__(self, names: Mapping[Symbol, str]) -> None:
        super().__init__()
        self._names = names

    def _print(self, expr: Basic, **options: object) -> str:
        if not isinstance(expr, Symbol):
            return str(super()._print(expr, **options))
        if expr in self._names:
            return self._names[expr]
        return f"{expr.name}[user]" if expr.name in _ENGINE_NAMES and not expr.is_Dummy else str(expr.name)

    def _print_Integral(self, integral: Integral) -> str:
        inner = _under_dz(integral)
        return str(super()._print_Integral(integral)) if inner is None else f"Integral({self._print(inner)}, Dz)"

    def _print_Relational(self, relation: Basic) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"


class _Latex(LatexPrinter):
    def __init__(self, names: Mapping[Symbol, str]) -> None:
        super().__init__({"ln_notation": True})
        self._names = names

    def _print(self, expr: Basic, **options: object) -> str:
        # Ahead of the dispatch, which would let a Dummy or a subclass print its name unescaped.
        if isinstance(expr, Symbol) and expr in self._names:
            return self._names[expr]
        if isinstance(expr, Dummy):
            return _ENGINE_LATEX.get(expr.name) or name_latex(expr.name)
        if isinstance(expr, Symbol):
            name = name_latex(expr.name)
            return rf"{{{name}}}_{{\mathrm{{user}}}}" if expr.name in _ENGINE_NAMES else name
        if isinstance(expr, AppliedUndef):
            name = expr.func.__name__
            head = _ENGINE_LATEX.get(name) or name_latex(name)
            power = f"^{{{options['exp']}}}" if "exp" in options else ""
            return rf"{head}\left({', '.join(map(self._print, expr.args))}\right){power}"
        return str(super()._print(expr, **options))

    def _print_Integral(self, integral: Integral) -> str:
        inner = _under_dz(integral)
        if inner is None:
            return str(super()._print_Integral(integral))
        return rf"\int Dz\, {self.parenthesize(inner, PRECEDENCE['Add'])}"


def as_text(expr: Basic, names: Mapping[Symbol, str] | None = None) -> str:
    """One line of plain text. A user's parameter that shares a name with the engine's symbol reads `G[user]`."""
    return str(_Text(names or {}).doprint(expr))


def as_latex(expr: Basic, names: Mapping[Symbol, str] | None = None) -> str:
    """LaTeX for math mode. Users' names are escaped, so they stay text. `names` says how to write chosen symbols."""
    return str(_Latex(names or {}).doprint(expr))
