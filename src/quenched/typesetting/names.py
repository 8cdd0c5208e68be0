"""How a name is written, with the engine's symbols told apart from the user's. A user's name always stays text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count

from sympy import Basic, Dummy, Heaviside, Symbol, gamma, loggamma
from sympy.core.function import AppliedUndef
from sympy.printing.latex import greek_letters_set

from quenched.expressions.special import NormalPdf, Phi
from quenched.support.display import printable

# A user's parameter with one of these names can stand in one formula beside the engine's symbol.
_ENGINE_NAMES = frozenset(
    {"m", "R", "V", "G", "w", "z", "n", "h", "L", "eps", "prox", "free_energy", "delta_Q_hat", "Q_hat", "R_hat"}
    | {"R2", "V2", "G2", "y2", "V12", "G12"}
)

ENGINE_LATEX = {
    "free_energy": r"\mathcal{F}_{\mathrm{loc}}",
    "delta_Q_hat": r"\Delta\hat{Q}",
    "Q_hat": r"\hat{Q}",
    "Q_hat_ab": r"\hat{Q}_{ab}",
    "Q0_hat": r"\hat{Q}_0",
    "R_hat": r"\hat{R}",
    "H": r"\mathcal{H}",
    "H0": r"\mathcal{H}_0",
    "<H>_0": r"\langle\mathcal{H}\rangle_0",
    "<H0>_0": r"\langle\mathcal{H}_0\rangle_0",
    "<.>_0": r"\langle\cdot\rangle_0",
    "[Z^n]_D": "[Z_m^n]_D",
    "g_sq": r"\overline{g^2}",
    "cov(fPf/2)": r"\operatorname{cov}(\tfrac{1}{2} f P f(x), \tfrac{1}{2} f P f(x'))",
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

# \epsilon is the temperature of J61. A parameter named pi must not pass for the number.
_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")
GREEK = {name: "\\" + name for name in (*greek_letters_set, *_CAPITALS) if name not in ("omicron", "pi")}
GREEK["epsilon"] = r"\varepsilon"

_LETTERED = {Heaviside: r"\Theta", Phi: r"\Phi", NormalPdf: r"\varphi", gamma: r"\Gamma", loggamma: r"\Gamma"}

_ACCENTS = {"\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_ACCENTS |= {"\u0306": "breve", "\u0307": "dot", "\u0308": "ddot", "\u030a": "mathring", "\u030c": "check"}
_LIGATURES = "ßæÆœŒøØłŁ"  # and the other letters of TeX's own fonts

# Each is valid in math mode, in LaTeX and in MathJax, and cannot open an HTML tag or a Markdown span.
_ESCAPES = {
    **{character: "\\" + character for character in "_$%&#{} "},
    **{character: "{" + character + "}" for character in "[]*<>"},
    "\\": r"\backslash{}",
    "^": r"\hat{}",
    "~": r"\sim{}",
    "`": "'",
    "'": "{}'",
    "\n": r"\ ",
}


def _letter(character: str) -> str | None:
    """A Latin or Greek letter, in ASCII."""
    if character.isascii():
        return character if character.isalpha() else None
    found = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    name = found[2].lower().replace("lamda", "lambda") if found else ""
    return GREEK.get(name.capitalize() if found and found[1] == "CAPITAL" else name)


def _glyphs(text: str) -> list[tuple[str, bool]]:
    """Each character with its accents, and whether it is a letter. One that pdfTeX lacks becomes its code point."""
    glyphs: list[tuple[str, bool]] = []
    for character in unicodedata.normalize("NFKD", text):
        if character in _ACCENTS and glyphs:
            glyphs[-1] = rf"\{_ACCENTS[character]}{{{glyphs[-1][0]}}}", glyphs[-1][1]
        elif letter := _letter(character):
            glyphs.append((letter, True))
        elif character in _LIGATURES:
            glyphs.append((rf"\text{{{character}}}", False))
        elif character in _ESCAPES or (character.isascii() and character.isprintable()):
            glyphs.append((_ESCAPES.get(character, character), False))
        else:
            glyphs.append((f"{{[}}U{ord(character):04X}{{]}}", False))
    return glyphs


def escape_latex(text: str) -> str:
    """`text` as upright words in math mode, whatever characters it holds."""
    return r"\mathrm{" + "".join(glyph + "{}" * (glyph in GREEK.values()) for glyph, _ in _glyphs(text)) + "}"


def _one_letter(name: str) -> str | None:
    glyphs = _glyphs(name)
    return GREEK.get(name) or (glyphs[0][0] if len(glyphs) == 1 and glyphs[0][1] else None)


def name_latex(name: str) -> str:
    """A name for math mode: a Latin or Greek letter, perhaps with a subscript and primes, or else upright text."""
    stem = name.rstrip("'")
    primes = name[len(stem) :]
    if letter := _one_letter(stem):
        return letter + primes
    parts = re.fullmatch(r"([^_]+)_([^_]+)|(\D+)([0-9]+)", stem)
    if parts and (letter := _one_letter(parts[1] or parts[3])):
        below = parts[2] or parts[4]
        below = below if re.fullmatch("[0-9]+|ab", below) else _one_letter(below) or escape_latex(below)
        return f"{letter}_{{{below}}}{primes}"
    return escape_latex(name)


def symbol_text(symbol: Symbol) -> str:
    """A user's parameter that shares a name with the engine's symbol reads `G[user]`."""
    return printable(symbol.name) + "[user]" * (symbol.name in _ENGINE_NAMES and not symbol.is_Dummy)


def symbol_latex(symbol: Symbol) -> str:
    if symbol.is_Dummy:
        return ENGINE_LATEX.get(symbol.name) or name_latex(symbol.name)
    name = name_latex(symbol.name)
    return rf"{{{name}}}_{{\mathrm{{user}}}}" if symbol.name in _ENGINE_NAMES else name


def told_apart(page: Basic, chosen: dict[Symbol, str]) -> dict[Symbol, str]:
    """`chosen`, with a mark on each of the user's symbols that would look like another on the page, or a function."""
    alike = defaultdict(list, {head: [Dummy()] for function, head in _LETTERED.items() if page.has(function)})
    for symbol in sorted(
        page.free_symbols, key=lambda x: (x not in chosen and not x.is_Dummy, x.name.isascii(), x.name)
    ):
        alike[chosen.get(symbol) or symbol_latex(symbol)].append(symbol)
    marked = {
        symbol: rf"{{{name}}}_{{\mathrm{{user{index if index > 1 else ''}}}}}"
        for name, group in alike.items()
        for index, symbol in enumerate(group)
        if index and not symbol.is_Dummy
    }
    return marked | chosen


class Names:
    """Hands out names that nothing in the given expressions has, either as text or typeset."""

    def __init__(self, *used: Basic) -> None:
        names = {str(part.name) for expr in used for part in expr.atoms(Symbol, AppliedUndef)}
        self._taken = {name_latex(name) for name in names}

    def _free(self, names: Iterable[str]) -> Iterator[str]:
        return (name for name in names if name_latex(name) not in self._taken)

    def one(self, *preferred: str) -> str:
        """The first of these that is free, or else the first with a number."""
        name = next(self._free(chain(preferred, (f"{preferred[0]}_{k}" for k in count(1)))))
        self._taken.add(name_latex(name))
        return name

    def several(self, letters: str, number: int) -> list[str]:
        """As many of the letters as that, if they last, and else one letter with numbers."""
        free = list(self._free(letters))
        if len(free) >= number:
            return [self.one(letter) for letter in free[:number]]
        return [self.one(*(f"{(free or letters)[0]}{k}" for k in range(1, 2 * number))) for _ in range(number)]
