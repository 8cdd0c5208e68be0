import json
import subprocess
import sys

import numpy as np
import pytest
import sympy
from helpers import load_emitted

import quenched as qn

CASES = [
    ("gaussian", None, {"noise": 0.1}),
    ("C*Max(0, 1 - y*f)", "map", {"C": 2.0}),
    ("logistic", None, {}),
    ("logistic", "map", {}),
    ("laplace", None, {"scale": 0.4}),
    ("student_t", None, {"nu": 4.0, "scale": 0.8}),
]
POINTS = ([0.3, -1.0, 30.0], [0.2, 1.5, 0.0], [0.5, 0.05, 2.0], [1.0, -1.0, -1.0])
WITHOUT_THE_LIBRARY = """
import importlib, json, sys
sys.modules.update(dict.fromkeys(["sympy", "mpmath", "quenched"]))
points, K, y, cases = json.load(sys.stdin)
results = []
for index, parameters in enumerate(cases):
    module = importlib.import_module(f"solver{index}")
    terms, found = module.local_terms(*points, parameters), module.solve(K, y, 12, parameters, tolerance=1e-6)
    results.append([[term.tolist() for term in terms], found.test_error, found.free_energy])
print(json.dumps(results))
"""


def test_exported_modules_match_the_library_without_importing_it(tmp_path):
    X = np.random.default_rng(0).normal(size=(30, 4))
    y, kernel = np.sign(X[:, 0] + X[:, 1]), qn.kernels.RBF(2.0)
    theories = [qn.derive(h, estimator=estimator) for h, estimator, _ in CASES]
    for index, theory in enumerate(theories):
        theory.emit(tmp_path / f"solver{index}.py")
    request = json.dumps([POINTS, kernel(X).tolist(), y.tolist(), [case[2] for case in CASES]])
    command = [sys.executable, "-W", "error", "-c", WITHOUT_THE_LIBRARY]
    done = subprocess.run(command, input=request, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for theory, (*_, parameters), (terms, error, free_energy) in zip(
        theories, CASES, json.loads(done.stdout), strict=True
    ):
        np.testing.assert_allclose(terms, theory.compile(parameters)(*POINTS), rtol=1e-12)
        expected = qn.solve(theory, qn.Pool(X, y), 12, kernel=kernel, parameters=parameters, tolerance=1e-6)
        assert (error, free_energy) == pytest.approx((expected.test_error, expected.free_energy), rel=1e-4)


def test_an_exported_module_refuses_bad_input(tmp_path):
    module = load_emitted(qn.derive("hinge"), tmp_path)
    for arguments, message in [
        ((0, 1, 1, 1, {}), "keys"),
        ((0, 1, 1, 1, {"C": -1}), "between"),
        ((0, 1, 1, 0, {"C": 1}), "labels of -1"),
        ((0, -1, 1, 1, {"C": 1}), "negative"),
    ]:
        with pytest.raises(module.InputError, match=message):
            module.local_terms(*arguments)
    with pytest.raises(module.InputError, match="symmetric"):
        module.solve(np.eye(3), [1, -1], 1, {"C": 1})
    with pytest.raises(ValueError, match="diverges"):
        load_emitted(qn.derive("a*(y - f)**2", estimator="map"), tmp_path).local_terms(0, 1, 1, 1, {"a": -3})


def test_parameters_outside_the_closed_forms_assumptions_use_quadrature(tmp_path):
    theory = qn.derive("Max(a*(y - f), b*(f - y))", estimator="map")
    parameters = {"a": -0.5, "b": 2.0}
    exported = load_emitted(theory, tmp_path).local_terms(*POINTS, parameters)
    np.testing.assert_allclose(exported, theory.compile(parameters)(*POINTS), rtol=1e-7, atol=1e-9)


def test_names_stay_text(tmp_path):
    f, y, odd, row = map(sympy.Symbol, ("f", "y", 'a"""\n1/0 \\', "np"))
    theory = qn.derive(row * (y - f) ** 2 / odd, variables=["np"])
    exported = load_emitted(theory, tmp_path).local_terms(*POINTS, {odd.name: 2.0}, np=3.0)
    np.testing.assert_allclose(exported, theory.compile({odd.name: 2.0})(*POINTS, np=3.0))


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(qn.InputError, match="does not exist"):
        qn.derive("probit").emit(tmp_path / "absent" / "solver.py")
    assert not list(tmp_path.iterdir())
