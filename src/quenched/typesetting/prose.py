"""Sentences in which formulas are spelled in plain text, such as "Let n -> 0", for LaTeX and for Markdown."""

import html
import re
from collections.abc import Callable
from itertools import groupby

from quenched.typesetting.names import ENGINE_LATEX, GREEK, name_latex

_WORDS = {"exp": r"\exp", "ln": r"\ln", "Phi": r"\Phi", "NormalPdf": r"\varphi", "Dz": "Dz", "Du": "Du"}
_SIGNS = {"->": r"\to", "~": r"\sim", "<=": r"\leq", ">=": r"\geq", **{sign: sign for sign in "=+-/<>"}}
_NAME = re.compile(r"<\w*\.?>_0|[A-Za-z]\w*")
_FORMULA = re.compile(r"[\w()\[\]<>.,'^!/+-]+")


def _is_symbol(name: str) -> bool:
    known = name in ENGINE_LATEX or name in GREEK or name in _WORDS or name == "sqrt"
    return known or re.fullmatch(r"(?![JN]\d)[A-Za-z](\d|_ab|_\w)?|Phi_n", name) is not None


def _pieces(text: str) -> list[tuple[str, bool]]:
    """The text in pieces, and whether each is part of a formula."""
    pieces: list[tuple[str, bool]] = []
    words, depth = text.split(" "), 0
    for word, following in zip(words, [*words[1:], ""], strict=True):
        # What is left of a word is without the sentence's own brackets, stops and endings, as in "m-th".
        core = re.sub(r"(-th)?[.,:;]*$", "", word) if depth + word.count("(") <= word.count(")") else word
        names = _NAME.findall(re.sub(r"\bprior(?=[('])", "h", core))  # a function, where it is no word
        symbolic = bool(names) and all(map(_is_symbol, names)) and bool(_FORMULA.fullmatch(core))
        symbolic = symbolic and (core not in ("a", "A") or following in _SIGNS)
        in_formula = bool(pieces) and pieces[-2][1] and not pieces[-1][0].strip()
        joins = in_formula and (core in _SIGNS or re.fullmatch(r"\(?\d+\)?", core))
        depth = depth + core.count("(") - core.count(")") if symbolic or joins else 0
        pieces += [(core, bool(symbolic or joins)), (word[len(core) :] + " ", False)]
    # The space between two parts of a formula belongs to it.
    for index in range(1, len(pieces) - 1, 2):
        pieces[index] = pieces[index][0], pieces[index][0] == " " and pieces[index - 1][1] and pieces[index + 1][1]
    return [("".join(part for part, _ in run), is_math) for is_math, run in groupby(pieces, key=lambda pair: pair[1])]


def _formula(text: str) -> str:
    def name(found: re.Match[str]) -> str:
        word = found[0]
        return "\\sqrt" if word == "sqrt" else _WORDS.get(word) or ENGINE_LATEX.get(word) or name_latex(word)

    latex = " ".join(_SIGNS.get(word) or _NAME.sub(name, word) for word in text.split())
    latex = re.sub(r"\\sqrt\(([^()]*)\)", r"\\sqrt{\1}", re.sub(r"\^(-?\w+)", r"^{\1}", latex))
    return latex.replace(r"\sim N", r"\sim \mathcal{N}")


def _set(text: str, escape: Callable[[str], str]) -> str:
    return "".join(f"${_formula(part)}$" if is_math else escape(part) for part, is_math in _pieces(text)).rstrip()


def prose_latex(text: str) -> str:
    named = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater", "|": "bar"}

    def escape(words: str) -> str:
        return "".join(rf"\text{named[c]}{{}}" if c in named else "\\" + c if c in "_$%&#{}" else c for c in words)

    return _set(text, escape)


def prose_markdown(text: str) -> str:
    return _set(text, lambda words: html.escape(re.sub(r"([\\`*_\[\]$])", r"\\\1", words), quote=False))
