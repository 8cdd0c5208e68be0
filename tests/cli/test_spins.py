import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quenched as qn
from quenched.models import model as library

SK = ("model", "--spins", "-1,1", "--couplings", "q^2/2", "--site", "-field*s")
MAGNET = ("model", "--spins", "-1,1", "--signal", "-m^2/2")


def test_it_prints_the_library_s_equations_and_exports_them(command):
    theory = qn.Model([-1, 1], couplings="q^2/2", site="-field*s").derive(1)
    shown = command(*SK, "--breaking", 1)
    assert shown.out == theory.text(steps=False) + "\n" and "--set beta=VALUE --set field=VALUE" in shown.err
    assert command(*SK, "--breaking", 1, "--steps").out == theory.text() + "\n"
    document = command(*SK, "--breaking", 1, "--latex").out
    assert document.startswith("\\documentclass") and theory.latex(steps=False) in document
    record = command(*SK, "--breaking", 1, "--json").json
    assert record["equations"]["text"] == theory.text(steps=False) and "steps" not in record
    command("model", "--spins", "spherical", "--couplings", "q^3/2", "--emit", "solver.py")
    assert runpy.run_path("solver.py")["solve"]({"beta": 0.5}).free_energy == pytest.approx(-0.5 / 4)


@pytest.mark.parametrize(
    "words",
    [
        ["--spins", "-1", "1", "--site", "-s"],
        ["--spins=-1,1", "--site=-s"],
        ["--spins", "[-1,", "1]", "--site", "-1*s"],
        ["--spins", "-1/2, 1/2", "--site", "-h*s", "--set", "h=2"],
        ["--spins", "-1,1", "--site", "h*s", "--set", "h=-1"],
    ],
)
def test_values_may_start_with_a_minus_sign(command, words):
    state = command("model", *words, "--set", "beta=1", "--json").json
    assert state["free_energy"] == pytest.approx(-np.log(2 * np.cosh(1))) and state["magnetisation"] > 0


def test_a_state_is_printed_saved_and_drawn_with_its_warnings_apart(command):
    shown = command(*SK, "--set", "beta=3", "--set", "field=0.3", "--output", "state.json", "--plot", "q.svg")
    saved = json.loads(Path("state.json").read_text(encoding="utf-8"))
    z, weights = np.polynomial.hermite_e.hermegauss(300)
    (q,) = saved["overlaps"]
    assert q == pytest.approx(weights @ np.tanh(3 * (0.3 + np.sqrt(q) * z)) ** 2 / weights.sum(), abs=1e-6)
    assert f"{q:.6g}" in shown.out and "warning" not in shown.out and shown.err.count("warning: the replicon") == 1
    assert saved["model"]["couplings"] == "q**2/2" and Path("q.svg").stat().st_size > 1000
    three = ("model", "--spins", "spherical", "--couplings", "q^3/2", "--breaking", 1, "--ground-state")
    assert command(*three, "--solve", "--json").json["energy"] == pytest.approx(-1.656998 / np.sqrt(2), abs=1e-6)


def test_init_picks_a_state_and_follow_finds_its_thresholds(command):
    words = (*MAGNET, "--site", "-h*s", "--set", "beta=2")
    assert command(*words, "--set", "h=0.1", "--init", "magnetisation=-0.9", "--json").json["magnetisation"] < -0.9
    files = ("--output", "branch.csv", "--plot", "branch.png")
    found = command(
        *words,
        "--follow",
        "h=0.1:0.4",
        "--init",
        "magnetisation=-0.9",
        "--zeros",
        "m + 1/2",
        "--zeros",
        "m - 2",
        "--json",
        *files,
    ).json
    spinodal = np.sqrt(0.5) - np.arctanh(np.sqrt(0.5)) / 2
    assert found["folds"] == pytest.approx([spinodal], abs=1e-6)
    assert found["zeros"] == {"m + 1/2": [pytest.approx(0.5 - np.arctanh(0.5) / 2, abs=1e-6)], "m - 2": []}
    frame = pd.read_csv("branch.csv")
    assert frame.m.to_numpy() == pytest.approx(np.tanh(2 * (frame.m + frame.h)), abs=1e-7)
    assert len(frame) == len(found["columns"]["h"]) and Path("branch.png").stat().st_size > 1000


def test_a_branch_is_shown_but_not_saved_after_ctrl_c_or_a_misspelt_quantity(command, monkeypatch):
    words = ("model", "--spins", "-1,1", "--site", "-s", "--follow", "beta=0.5:1", "--output", "branch.csv")
    follow, branches = library.follow_model, []

    def once(*arguments, **options):
        branches[:] = branches or [follow(*arguments, **options)]
        return branches[0]

    monkeypatch.setattr(library, "follow_model", once)
    shown = command(*words[:-2], "--zeros", "magnetisation - 0.6")
    assert float(shown.out.rpartition("beta = ")[2]) == pytest.approx(np.arctanh(0.6))
    shown = command(*words, "--zeros", "replicom", code=2)
    assert "Branch in beta" in shown.out and "'replicom'" in shown.err and "replicon" in shown.err

    def interrupted(*arguments, **options):
        raise qn.Interrupted(branches[0])

    monkeypatch.setattr(library, "follow_model", interrupted)
    assert "Branch in beta" in command(*words, code=130).out and not Path("branch.csv").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("model", "--couplings", "q^2"), "--spins"),
        (("model", "--spins", "ising"), "as in -1,1, or spherical or real"),
        (("model", "--spins", "-1,1", "--couplings", "-q^2"), "not a covariance"),
        ((*SK, "--site", "s^2"), "--site is given twice"),
        ((*SK, "--breaking", 11), "limited to 10"),
        ((*SK, "--set", "beta=3"), "Add --set field=VALUE"),
        ((*SK, "--follow", "beta=3:1"), "Add --set field=VALUE"),
        ((*SK, "--set", "beta=3", "--set", "feld=1"), "no parameter feld"),
        ((*MAGNET, "--set", "beta=hot"), "--set beta needs a finite number"),
        ((*MAGNET, "--set", "beta=1", "--ground-state"), "limit of infinite beta"),
        ((*MAGNET, "--set", "beta=1", "--init", "m=1"), "only magnetisation"),
        ((*MAGNET, "--follow", "beta=1,2"), "NAME=FROM:TO"),
        ((*MAGNET, "--follow", "T=1:2"), "Cannot follow 'T'"),
        ((*MAGNET, "--follow", "beta=1:2", "--set", "beta=1"), "both --set and --follow"),
        ((*MAGNET, "--set", "beta=1", "--zeros", "m"), "--zeros needs --follow"),
        ((*MAGNET, "--set", "beta=1", "--latex"), "equations alone"),
        ((*MAGNET, "--plot", "q.png"), "--plot needs a solution"),
        ((*MAGNET, "--set", "beta=1", "--output", "nowhere/state.csv"), "does not exist"),
        ((*MAGNET, "--set", "beta=1", "--output", "a.json", "--emit", "a.json"), "its own file"),
    ],
)
def test_bad_input_is_named(command, words, message):
    shown = command(*words, code=2)
    assert message in shown.err and not shown.out


def test_a_failed_solve_exits_with_1(command):
    perceptron = ("model", "--spins", "spherical", "--patterns", "-log(Heaviside(f))", "--set", "beta=1")
    shown = command(*perceptron, "--set", "alpha=3", code=1)
    assert "No solution" in shown.err and not shown.out
