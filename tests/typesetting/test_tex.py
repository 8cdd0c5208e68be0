"""The LaTeX, under a real TeX engine."""

import shutil

import pytest
import sympy as sp
from energies import ENERGIES, theory_of
from helpers import sample
from pages import article, complaints

import quenched as qn
from quenched.cli import main

pytestmark = pytest.mark.skipif(shutil.which("pdflatex") is None, reason="pdflatex is not installed")


@pytest.mark.parametrize(("energy", "estimator"), sample(ENERGIES, 2))
def test_every_page_compiles_and_fits(energy, estimator, tmp_path):
    theory = theory_of(energy, estimator)
    system = qn.saddle_point(theory)
    # The system is one block, which no page can break. In a box only its width is tested.
    body = [theory.latex(), theory.latex(steps=False), rf"\setbox0\vbox{{\[{system.latex()}\]}}"]
    assert complaints(article("\n\n".join(body)), tmp_path) == 0


def test_one_column_of_two(tmp_path):
    body = [theory_of(*pair).latex(steps=False, width=246) for pair in ENERGIES]
    body += [qn.derive("hinge").latex(width=246)]
    body += [rf"\[{step.latex(width=246)}\]" + "\n" for step in qn.derive("gaussian").observables.steps]
    assert complaints(article("\n\n".join(body), 246), tmp_path) == 0


def test_odd_names_compile(tmp_path):
    names = [r"<b>$\input{x}_%", "a^b~'c'", "噪声", "ϑ", "π", "Α", "x̂_ñ", "&#", "a b\nc", "{", "G"]  # noqa: RUF001
    f, y = sp.symbols("f y")
    theory = qn.derive(sum(sp.Symbol(name) for name in names) * sp.Abs(y - f), estimator="map")
    assert complaints(article(theory.latex()), tmp_path) == 0


@pytest.mark.parametrize("options", [[], ["--equations"]])
def test_the_commands_document(options, tmp_path, capsys):
    assert main(["derive", "σ*Max(0, Abs(y - f) - ε)", "--estimator", "map", "--format", "latex", *options]) == 0
    assert complaints(capsys.readouterr().out, tmp_path) == 0
