import ast
import builtins
import inspect
import json
import runpy
import subprocess
import symtable
import sys

import numpy as np
import pytest
import sympy
from helpers import load_emitted
from scipy.special import ndtr

import quenched as qn
from quenched.derivation.display import abbreviated

CASES = [
    ("gaussian", None, {"noise": 0.1}),
    ("C*Max(0, 1 - y*f)", "map", {"C": 2.0}),
    ("logistic", None, {}),
    ("logistic", "map", {}),
    ("laplace", None, {"scale": 0.4}),
    ("student_t", None, {"nu": 4.0, "scale": 0.8}),
]
POINTS = ([0.3, -1.0, 30.0], [0.2, 1.5, 0.0], [0.5, 0.05, 2.0], [1.0, -1.0, -1.0])
QUADRATICS = [
    ("gaussian", []),
    ("C*(1 - y*f)**2", []),
    ("(y - x*f)**2", ["x"]),  # its vertex is at infinity where x = 0
    ("c*(y - x*f)**2/(2*s) + a*f**2 + b*f", ["c", "x"]),
    ("(y - f)**2/(2*(s + exp(v))) + log(2*pi*(s + exp(v)))/2", ["v"]),
    ("(log(y + 1) - f)**2/(2*s) + log(2*pi*s)/2", []),
    ("Piecewise(((y - f)**2, y > 1), (2*(y - f)**2 + f, True))", []),
]
X, KERNEL = np.random.default_rng(0).normal(size=(30, 4)), qn.kernels.RBF(2.0)
SIGNS = np.sign(X[:, 0] + X[:, 1])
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


def checked_lines(theory):
    """The module's lines, once it is seen to fit the page, to start with the equations, and to define all it uses."""
    source = theory.emit()
    body = [node for node in ast.parse(source).body[1:] if not isinstance(node, (ast.Import, ast.ImportFrom))]
    assert body[0].name == "equations" and max(map(len, source.splitlines())) <= 120
    scopes, used = [symtable.symtable(source, "solver.py", "exec")], set()
    defined = {symbol.get_name() for symbol in scopes[0].get_symbols() if symbol.is_local()}
    for scope in scopes:
        used |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced()}
        scopes += scope.get_children()
    assert used - defined <= set(dir(builtins)) and defined - used <= {"__all__", "LABELS", "local_terms", "solve"}
    return source.splitlines()


def test_exported_modules_match_the_library_without_importing_it(tmp_path):
    y, kernel = SIGNS, KERNEL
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


def test_parameters_outside_the_closed_forms_assumptions_still_work(tmp_path):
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


@pytest.mark.parametrize("estimator", ["bayes", "map"])
@pytest.mark.parametrize(("h", "variables"), QUADRATICS)
def test_a_quadratic_energy_takes_at_most_400_lines(h, variables, estimator, tmp_path):
    theory = qn.derive(h, estimator=estimator, variables=variables)
    module = load_emitted(theory, tmp_path)
    assert len(checked_lines(theory)) <= 400
    parameters = {name: 0.3 + 0.2 * index for index, name in enumerate(theory.parameters)}
    point = (*POINTS[:3], [1.0, 1.0, -1.0] if module.LABELS == "binary" else [2.0, 1.0, 0.0])
    row = {name: [0.7, 0.0, 2.0] for name in variables}
    expected = theory.compile(parameters)(*point, **row)
    np.testing.assert_allclose(module.local_terms(*point, parameters, **row), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("h", "estimator", "most", "absent"),
    [
        ("hinge", None, 500, {"average_over_z", "Landscape", "piecewise_moments"}),
        ("C*Max(0, 1 - y*f)", "map", 650, {"average_over_z", "Landscape"}),
        ("-log(Phi(2*y*f))", None, 1050, {"Tilted", "bayes_potential", "lowest_minimum", "normal_moment"}),
        ("logistic", "map", 1250, {"Tilted", "bayes_potential", "_periodic_minima"}),
        ("logistic", None, 1500, {"normal_moment", "nested_average", "_periodic_minima"}),
    ],
)
def test_only_what_the_forms_need_is_written(h, estimator, most, absent):
    lines = checked_lines(qn.derive(h, estimator=estimator))
    assert len(lines) <= most
    assert not absent & {getattr(node, "name", None) for node in ast.parse("\n".join(lines)).body}


@pytest.mark.parametrize("name", ["hinge", "probit"])
def test_each_equation_stands_with_its_formula(name):
    theory = qn.derive(name)
    first, shown = theory.emit().split("\n\n\ndef ")[1], abbreviated(theory.derivation)
    for key in shown.equations:
        assert f"# {shown._lines(key)[0]}\n    {key} = " in first
    assert all(line in first for line in shown._where_lines())


@pytest.mark.parametrize("name", ["gaussian", "hinge", "probit"])
@pytest.mark.parametrize("sampling", ["holdout", "population"])
def test_editing_an_equation_in_the_file_is_replacing_it(name, sampling, tmp_path):
    theory = qn.derive(name)
    parameters, source, last = dict.fromkeys(theory.parameters, 0.7), theory.emit(), "    return free_energy, "
    edits = [
        (last, f"    {key} = {factor} * {key}\n{last}", {"equations": {key: factor * theory.equations[key]}})
        for key, factor in (("delta_Q_hat", 1.05), ("Q_hat", 0.95), ("R_hat", 0.9))
    ]
    if sampling == "population":
        edits.append(
            ("t = -Q_hat", "t = -1.2 * Q_hat", {"order_parameters": {"V": 1.2 * theory.order_parameters["V"]}})
        )
    options = {"sampling": sampling, "tolerance": 1e-8}
    unedited = load_emitted(theory, tmp_path).solve(KERNEL(X), SIGNS, 10, parameters, **options)
    for old, new, change in edits:
        (tmp_path / "edited.py").write_text(source.replace(old, new), encoding="utf-8")
        found = runpy.run_path(str(tmp_path / "edited.py"))["solve"](KERNEL(X), SIGNS, 10, parameters, **options)
        changed = theory.replace(**change)
        expected = qn.solve(changed, qn.Pool(X, SIGNS), 10, kernel=KERNEL, parameters=parameters, **options)
        assert found.test_error == pytest.approx(expected.test_error, rel=1e-6)
        assert found.test_error != pytest.approx(unedited.test_error, rel=1e-4)


def test_an_edit_that_no_variance_can_meet_says_so(tmp_path):
    source = qn.derive("gaussian").emit().replace("    Q_hat = -m", "    Q_hat = m")
    (tmp_path / "edited.py").write_text(source, encoding="utf-8")
    with pytest.raises(RuntimeError, match="V negative"):
        runpy.run_path(str(tmp_path / "edited.py"))["solve"](KERNEL(X), SIGNS, 10, {"noise": 0.1})


@pytest.mark.filterwarnings("ignore::quenched.TheoryWarning")
@pytest.mark.parametrize("sampling", ["holdout", "population"])
@pytest.mark.parametrize(
    ("name", "parameters", "size", "repeats"),
    [
        ("gaussian", {"noise": 0.0}, 12, 0),
        ("gaussian", {"noise": 0.05}, 29, 5),
        ("hard_margin", {}, 12, 0),
        ("epsilon_insensitive", {"C": 2.0, "epsilon": 0.0}, 12, 0),
        ("student_t", {"nu": 2.0, "scale": 0.2}, 20, 5),  # some sites are negative
    ],
)
def test_the_short_solver_finds_the_fields_of_the_library(name, parameters, size, repeats, sampling, tmp_path):
    theory, inputs = qn.derive(name), np.vstack([X[repeats:], X[30 - repeats :]])
    y = np.sign(inputs[:, 0]) if name == "hard_margin" else np.sin(inputs[:, 0]) + 3.0 * (np.arange(30) == 3)
    options = {"sampling": sampling, "tolerance": 1e-8}
    found = load_emitted(theory, tmp_path).solve(KERNEL(inputs), y, size, parameters, **options)
    expected = qn.solve(theory, qn.Pool(inputs, y), size, kernel=KERNEL, parameters=parameters, **options)
    for field in ("test_error", "free_energy", "R", "V", "G"):
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-5, atol=1e-7)


def test_a_solve_that_fails_says_so(tmp_path):
    module = load_emitted(qn.derive("gaussian"), tmp_path)
    with pytest.raises(module.ConvergenceError, match="after 2 passes"):
        module.solve(KERNEL(X), SIGNS, 12, {"noise": 0.1}, max_iterations=2)
    with pytest.raises(module.ConvergenceError, match="without bound"):  # as many rows as the kernel's rank
        module.solve(X @ X.T, SIGNS, 4, {"noise": 0}, sampling="population")
    for K, y, size, options, message in [
        (-KERNEL(X), SIGNS, 5, {}, "semi-definite"),
        (0 * KERNEL(X), SIGNS, 5, {}, "is 0"),
        (KERNEL(X), SIGNS, 30, {}, "no row to test on"),
        (KERNEL(X), SIGNS, "5", {}, "size"),
        (KERNEL(X), SIGNS[:, None], 5, {}, "vector"),
        (KERNEL(X), SIGNS, 5, {"sampling": "all"}, "sampling"),
        (KERNEL(X), SIGNS, 5, {"tolerance": 0}, "tolerance"),
        (KERNEL(X), SIGNS, 5, {"variables": {"x": SIGNS}}, "row variables"),
    ]:
        with pytest.raises(module.InputError, match=message):
            module.solve(K, y, size, {"noise": 0.1}, **options)
    with pytest.raises(module.InputError, match="not finite at R = 0, V = 1, G = 0"):
        module.local_terms(0, 1, [1, 0], 1, {"noise": 0})


@pytest.mark.parametrize(
    ("h", "parameters"),
    [
        ("C*Max(0, 1 - y*f)", {"C": -0.3}),  # the minimiser jumps
        ("C*Max(0, Abs(y - f) - e)", {"C": 2.0, "e": 0.0}),  # three kinks in one place
        ("C*Max(0, Abs(y - f) - e)", {"C": 2.0, "e": -0.3}),
        ("C*Abs(y - f) - log(Heaviside(f + 2))", {"C": -0.5}),
    ],
)
def test_truncated_moments_stand_in_for_closed_forms_that_fail(h, parameters, tmp_path):
    theory = qn.derive(h, estimator="map")
    module, rng = load_emitted(theory, tmp_path), np.random.default_rng(1)
    assert not module.admissible(1.0, *(parameters[name] for name in module.PARAMETERS))[0]
    assert not hasattr(module, "average_over_z")
    points = 3 * rng.normal(size=24), rng.choice([0, 0.01, 2], 24), rng.choice([1e-3, 0.4, 3], 24), SIGNS[:24]
    expected = theory.compile(parameters)(*points)
    np.testing.assert_allclose(module.local_terms(*points, parameters), expected, rtol=1e-7, atol=1e-9)


def test_a_concave_piece_has_its_exact_stiffness(tmp_path):
    theory = qn.derive("C*(Min(Abs(y - f), d)**2/2 + d*Max(Abs(y - f) - d, 0))", estimator="map")
    R, V, G, C, d = np.linspace(-3, 3, 7), 0.6, 0.4, -0.2, 0.4
    inside = np.diff([ndtr((side * d * (1 + C * G) - R) / np.sqrt(V)) for side in (-1, 1)], axis=0)[0]
    found = load_emitted(theory, tmp_path).local_terms(R, V, G, 0, {"C": C, "d": d})
    np.testing.assert_allclose(found.delta_Q_hat, C * inside / (1 + C * G), rtol=1e-10)


def test_closed_forms_have_their_limits(tmp_path):
    for name, parameters in (("hinge", {"C": 2.0}), ("huber", {"C": 2.0, "delta": 0.3})):
        theory = qn.derive(name)
        points = [-300, 0.3, 0.3, 0.3, 9], [1, 0, 0.4, 0, 0.1], [1, 0.5, 0, 0, 1], 1.0
        found = load_emitted(theory, tmp_path).local_terms(*points, parameters)
        np.testing.assert_allclose(found, theory.compile(parameters)(*points), rtol=1e-12)


def test_a_predicted_label_that_is_no_polynomial_is_averaged(tmp_path):
    y = np.exp(X[:, 0])
    found = load_emitted(qn.derive("(log(y) - f)**2"), tmp_path).solve(KERNEL(X), y, 12)
    first, second = (np.exp(k * found.R + k**2 * found.V / 2) for k in (1, 2))
    assert found.test_error == pytest.approx(np.mean(y**2 - 2 * y * first + second), rel=1e-8)
    with pytest.raises(ValueError, match="no finite mean square"):
        load_emitted(qn.derive("(1/y - f)**2"), tmp_path).solve(KERNEL(X), y, 12)


def test_a_parameter_keeps_its_name_unless_the_code_needs_it(tmp_path):
    names = [
        "lambda",
        "site",
        "np",
        "p0",
        "t0",
        "b",
        "E",
        "\N{GREEK SMALL LETTER SIGMA}",
        "\N{LATIN SMALL LIGATURE FI}",
        "fi",
    ]
    f, y = sympy.symbols("f y")
    theory = qn.derive(sum(k * sympy.Symbol(name) for k, name in enumerate(names, 1)) * (y - f) ** 2)
    module, parameters = load_emitted(theory, tmp_path), {name: 1 / k**2 for k, name in enumerate(names, 2)}
    assert set(names) - set(inspect.signature(module.equations).parameters) == {*names[:3], names[-2]}
    np.testing.assert_allclose(module.local_terms(*POINTS, parameters), theory.compile(parameters)(*POINTS), rtol=1e-12)


def test_a_row_that_predicts_no_label_gives_no_error_figure(tmp_path):
    module = load_emitted(qn.derive("w*(y - f)^2/2 + f^2/10", variables=["w"]), tmp_path)
    with pytest.raises(module.InputError, match="not finite at every row"):
        module.solve(np.eye(6) + 1, np.arange(6.0), 3, variables={"w": np.arange(6.0)})
