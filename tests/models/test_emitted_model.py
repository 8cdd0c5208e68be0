import ast
import json
import subprocess
import symtable
import sys
import warnings
from collections import Counter

import numpy as np
import pytest
from helpers import load_emitted

import quenched as qn

ISING = {"spins": [-1, 1], "couplings": "q^2/2", "site": "-field*s"}
HOPFIELD = {"spins": [-1, 1], "signal": "-m^2/2", "patterns": "-f^2/2"}
SPHERE = {"spins": "spherical", "couplings": "J*q^p/2"}
CASES = [  # the model, its derivation, the parameters and the start
    (ISING, {"breaking": 1}, {"beta": 3, "field": 0.3}, None),
    (SPHERE, {"breaking": 2}, {"beta": 3, "J": 1, "p": 3}, None),
    (HOPFIELD, {"ground_state": True}, {"alpha": 0.1}, {"magnetisation": 0.95}),
    ({"spins": "spherical", "patterns": "-log(Heaviside(f - np))"}, {}, {"alpha": 0.5, "beta": 1, "np": 0.2}, None),
    ({"spins": "real", "couplings": "q^2/10", "site": "s^4 + s^2 - h*s"}, {}, {"beta": 1, "h": 0.3}, None),
    ({"spins": [-1, 0, 1], "couplings": "q^2/2", "site": "D*s^2"}, {}, {"beta": 2, "D": 0.2}, None),
]
WITHOUT_THE_LIBRARY = """
import importlib, json, sys, warnings
sys.modules.update(dict.fromkeys(["sympy", "mpmath", "quenched"]))
results = []
for index, (parameters, init) in enumerate(json.load(sys.stdin)):
    module = importlib.import_module(f"solver{index}")
    with warnings.catch_warnings(record=True, action="always") as raised:
        state = module.solve(parameters, init=init)
    assert all(one.category is module.TheoryWarning and one.filename == "<string>" for one in raised)
    results.append([state._asdict(), [str(one.message) for one in raised]])
print(json.dumps(results, default=list))
"""


def check_names(source):
    """Every global that the module uses is defined, and only once."""
    body = ast.parse(source).body
    names = [node.name for node in body if isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    names += [alias.name for node in body if isinstance(node, (ast.Import, ast.ImportFrom)) for alias in node.names]
    assert [name for name, count in Counter(names).items() if count > 1] == []
    scopes, used = [symtable.symtable(source, "solver.py", "exec")], set()
    defined = {symbol.get_name() for symbol in scopes[0].get_symbols() if symbol.is_local()}
    for scope in scopes:
        used |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced()}
        scopes += scope.get_children()
    assert used - defined - set(vars(sys.modules["builtins"])) == set()


@pytest.mark.parametrize("cases", [CASES[:2], pytest.param(CASES[2:], marks=pytest.mark.slow)], ids=["steps", "others"])
def test_the_module_gives_the_same_state_and_warnings_without_the_library(cases, tmp_path):
    states = []
    for index, (model, how, parameters, init) in enumerate(cases):
        theory = qn.Model(**model).derive(**how)
        source = theory.emit(tmp_path / f"solver{index}.py")
        check_names(source)
        assert max(map(len, source.splitlines())) <= 120
        assert ("class Recursion" in source) == (model != SPHERE)  # its traces are closed
        with warnings.catch_warnings(action="ignore", category=qn.TheoryWarning):
            states.append(theory.solve(parameters, init=init))
    given = json.dumps([case[2:] for case in cases])
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_THE_LIBRARY], input=given, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert states[0].warnings
    for state, (found, raised) in zip(states, json.loads(done.stdout), strict=True):
        assert found.pop("warnings") == raised == state.warnings
        for name, value in found.items():
            expected = getattr(state, name)
            assert value == (None if expected is None else pytest.approx(expected, rel=1e-7, abs=1e-9)), name


def test_bad_input_gets_the_library_s_errors_and_a_result_is_a_start(tmp_path):
    theory = qn.Model(**HOPFIELD).derive()
    module, good = load_emitted(theory, tmp_path), {"beta": 4, "alpha": 0.1}
    wrong = [None, [4, 0.1], {"beta": 4}, good | {"h": 1}, good | {"beta": 0}, good | {"alpha": -1}]
    wrong += [good | {"beta": "4"}, good | {"alpha": np.nan}]
    starts = [{"m": 0.9}, {"magnetisation": 2}, {"overlaps": [0.2, 0.5]}, 0.9]
    for parameters, init in [*((one, None) for one in wrong), *((good, one) for one in starts)]:
        with pytest.raises(qn.InputError) as expected:
            theory.solve(parameters, init=init)
        with pytest.raises(module.InputError) as raised:
            module.solve(parameters, init=init)
        assert str(raised.value) == str(expected.value)
    retrieval = module.solve(good | {"alpha": 0.01})
    metastable = theory.solve(good, init={"magnetisation": 0.95})
    assert module.solve(good, init=retrieval).magnetisation == pytest.approx(metastable.magnetisation, abs=1e-7)


@pytest.mark.parametrize(
    ("couplings", "good", "bad"),
    [
        ("a*q^2 + b*q^p", [(1, 1, 3), (1, -1, 2), (1, 0, 2.5)], [(1, -1, 3), (1, 1, 2.5), (1, 1, -1), (-1, 1, 4)]),
        ("exp(a*q) - b*q - p", [(1, 1, 1), (0.5, 0, 0)], [(1, 1.1, 0), (-1, -2, 0), (1, 0, 2)]),
        ("a/(1 - b*q) + p", [(1, 0.5, 0), (1, 0.001, 0)], [(1, 1, 0), (1, 2, 0)]),
    ],
)
def test_couplings_are_checked_at_the_values_of_their_parameters(couplings, good, bad, tmp_path):
    theory = qn.Model("spherical", couplings=couplings).derive()
    module = load_emitted(theory, tmp_path)
    for values in good + bad:
        parameters = {"beta": 0.3, **dict(zip("abp", values, strict=True))}
        if values in good:
            assert module.solve(parameters).energy == pytest.approx(theory.solve(parameters).energy, abs=1e-9)
            continue
        for solver, error in ((theory, qn.InputError), (module, module.InputError)):
            with pytest.raises(error, match="not a covariance"):
                solver.solve(parameters)


def test_couplings_whose_series_has_no_formula_are_refused(tmp_path):
    with pytest.raises(qn.InputError, match="Write numbers in their place"):
        qn.Model("spherical", couplings="exp(q^p)").derive().emit(tmp_path / "solver.py")
    assert not list(tmp_path.iterdir())


def test_a_system_carries_the_recursion_only_if_it_holds_a_trace(tmp_path):
    system, parameters = qn.Model(**ISING).derive(1).system, {"beta": 3, "field": 0.3}
    start = {"q_0": 0.48, "q_1": 0.81, "x_1": 0.31, "q_hat_0": 4.3, "q_hat_1": 7.3}
    assert load_emitted(system, tmp_path).solve(parameters, init=start) == pytest.approx(
        system.solve(parameters, init=start).unknowns, rel=1e-7
    )
    plain = qn.System("q^2 + GaussianAverage(log(cosh(sqrt(q)*z)), z)", {"q": (0, 1)}).emit()
    assert "class Recursion" in (tmp_path / "solver.py").read_text(encoding="utf-8")
    assert "Recursion" not in plain and "Leaves" not in plain
