"""A Theory as the user meets it: display, transport, and the command."""

import json
import pickle
import re

import mpmath as mp
import pytest
import sympy as sp

import quenched as qn
from quenched.cli import main
from quenched.theory import as_theory
from quenched.typesetting.printing import as_latex, as_text


@pytest.mark.parametrize("name", list(qn.catalogue))
def test_every_step_shows(name):
    theory = qn.derive(name)
    for step in theory.steps:
        assert step.title and step.rule and isinstance(step.result, sp.Basic)
        assert step.title in repr(step) and "Dummy" not in repr(step)
        latex = re.sub(r"\\[{}]", "", step.latex())
        assert latex.count("{") == latex.count("}")
        assert step.latex() in step._repr_latex_() and step.latex() in step._repr_markdown_()
    assert set(theory.equations) == {"free_energy", "delta_Q_hat", "Q_hat", "R_hat"}
    known = {*theory.symbols.values(), *theory.parameters.values()}
    assert all(expr.free_symbols <= known for expr in theory.equations.values())
    assert theory.closed_form != any(expr.has(sp.Integral) for expr in theory.equations.values())
    assert name in repr(theory) and r"\Delta\hat{Q}" in theory._repr_markdown_()


@pytest.mark.parametrize("name", ["G", "R", "V", "m", "w", "z", "n"])
def test_a_parameter_is_told_apart_from_the_engine(name):
    theory = qn.derive(f"(y - f)**2/(2*{name})")
    m, G, own = theory.symbols["m"], theory.symbols["G"], theory.parameters[name]
    assert own not in theory.symbols.values()
    assert theory.equations["delta_Q_hat"] == m / (G + own)
    assert f"{name}[user]" in as_text(theory.equations["delta_Q_hat"])
    assert rf"{{{name}}}_{{\mathrm{{user}}}}" in theory.steps[-1].latex()


def test_names_stay_text():
    odd = sp.Symbol(r"<b>$\input{x}_%")
    theory = qn.derive(odd * (sp.Symbol("y") - sp.Symbol("f")) ** 2)
    for shown in (theory._repr_markdown_(), theory._repr_latex_(), theory.latex(), theory.steps._repr_markdown_()):
        assert "<b>" not in shown and r"\input" not in shown and r"\$" in shown
    assert as_latex(sp.Symbol("noise_hat") * sp.Symbol("beta")) == r"\beta\, \mathrm{noise\_hat}"


@pytest.mark.parametrize("energy", ["gaussian", "hinge", "log(1 + exp(-G*y*f))"])
def test_theories_pickle(energy):
    theory = qn.derive(energy)
    assert theory.observables.equations
    copy = pickle.loads(pickle.dumps(theory))
    assert (copy.equations, copy.estimator, copy.text()) == (theory.equations, theory.estimator, theory.text())
    assert pickle.loads(pickle.dumps(theory.equations)) == theory.equations


def test_many_branches_do_not_multiply():
    branches = " + ".join(f"Piecewise((exp(f/{k}), f > {k}*y), (f**2, True))" for k in range(1, 13))
    assert qn.derive(branches).equations["free_energy"].has(sp.Integral)


def test_an_integral_over_a_maximum_binds_its_variable_and_evaluates():
    theory = qn.derive("Max(f**4, a*f**2, y)")
    integral = theory.steps[-1].result[0].rhs.args[0]
    assert {symbol.name for symbol in integral.free_symbols} == {"w", "G", "a", "y"}
    smooth = integral.subs({symbol: int(symbol.name == "G") for symbol in integral.free_symbols})
    expected = mp.quad(lambda z: mp.npdf(z) * mp.exp(-(z**4)), [-5, 0, 5])
    assert float(smooth.evalf(8)) == pytest.approx(float(expected))


def test_the_summary_shows_what_a_closed_form_assumes():
    theory = qn.derive("C*Max(0, 1 - y*f)", estimator="map")
    assert theory.assumptions == (theory.parameters["C"] > 0,)
    assert "C > 0" in repr(theory) and theory.to_dict()["assumptions"] == ["C > 0"]
    assert theory.to_dict()["labels"] == "binary"


def test_as_theory():
    theory = as_theory("hinge")
    assert as_theory("hinge") is theory and as_theory(theory, "map") is theory
    with pytest.raises(qn.InputError, match="derived with estimator='map'"):
        as_theory(theory, "bayes")
    with pytest.raises(qn.InputError, match="Unknown estimator"):
        qn.derive("gaussian", estimator="mean")


def test_the_command_in_each_format(capsys):
    assert main(["derive", "gaussian"]) == 0
    assert "delta_Q_hat = m/(G + noise)" in capsys.readouterr().out
    assert main(["derive", "hard_margin", "--format", "latex"]) == 0
    assert capsys.readouterr().out.startswith(r"\documentclass")
    assert main(["derive", "s*(y - f)^2", "--variable", "s", "--estimator", "map", "--format", "json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["estimator"], record["variables"], record["parameters"]) == ("map", ["s"], [])
    assert "Laplace's method" in [step["title"] for step in record["steps"]]


def test_the_command_gives_the_equations_alone(capsys):
    assert main(["derive", "hinge"]) == 0
    whole = capsys.readouterr()
    assert main(["derive", "hinge", "--equations"]) == 0
    alone = capsys.readouterr().out
    assert "--equations" in whole.err and len(alone.splitlines()) < len(whole.out.splitlines()) / 4
    assert "delta_Q_hat = m*(Phi(a) - Phi(b))/G" in alone and "V(x, x') = " in alone and "Replicate" not in alone
    assert main(["derive", "hinge", "--equations", "--format", "json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert "steps" not in record and record["abbreviated"]["where"]["a"] == "(1 - R*y)/sqrt(V)"


def test_the_command_lists_the_catalogue(capsys):
    assert main(["derive"]) == 0
    listing = capsys.readouterr().out
    assert all(name in listing for name in qn.catalogue)


def test_the_command_emits(tmp_path, capsys):
    assert main(["derive", "hinge", "--emit", str(tmp_path / "svm.py"), "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["closed_form"]
    assert "def local_terms(" in (tmp_path / "svm.py").read_text(encoding="utf-8")


@pytest.mark.parametrize(("arguments", "message"), [(["gausian"], "gaussian"), (["--emit", "x.py"], "Name a")])
def test_the_command_refuses(arguments, message, capsys):
    assert main(["derive", *arguments]) == 2
    assert message in capsys.readouterr().err
