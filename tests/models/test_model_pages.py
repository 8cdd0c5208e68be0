"""A model's pages: they fit, they compile, and read as they stand they have the values of the steps."""

import re
import shutil

import numpy as np
import pytest
import sympy as sp
from pages import article, complaints
from scipy.special import roots_hermitenorm
from sympy.core.function import AppliedUndef

import quenched as qn
from quenched.replicas import GaussianAverage
from quenched.replicas.cascade import LevelGain
from quenched.systems.scalars import ScalarSystem
from quenched.typesetting.abbreviating import relations_of
from quenched.typesetting.arranging import under_measure
from quenched.typesetting.blocks import Normal
from quenched.typesetting.cascades import ChainMean

SK = qn.Model([-1, 1], couplings="q^2/2", site="-field*s")
THREE = qn.Model([-1, 0, 1], couplings="J^2*q^2/2", site="D*s^2", signal="-m^2/2", patterns="-f^2/8")
SPHERE = qn.Model("spherical", couplings="q^3/2 + a*q^4", signal="-J*m^2/2")
NAMES = ["h", "n", "N", "z", "phi", "lambda", "F", "u", "g", "q_ab", r"<b>$\input{x}_%", "a^b~'c'", "噪声", "φ", "{"]
ODD = qn.Model([-1, 1], couplings="q^2/2", site=sum(map(sp.Symbol, NAMES)) * sp.Symbol("s"))
PAGES = {
    "real spins": (qn.Model("real", couplings="q^2/2", site="s^4/4 - s^2/2", patterns="Heaviside(-f)"), 1, True),
    "a wall": (qn.Model("spherical", patterns="-log(Heaviside(f - kappa))"), 0, False),
    "odd names": (ODD, 0, False),
}
LONG = [
    (model, steps, frozen) for model in (SK, THREE, SPHERE) for steps, frozen in ((1, False), (10, False), (10, True))
]


@pytest.mark.parametrize("pages", [PAGES.values(), pytest.param(LONG, marks=pytest.mark.slow)], ids=["short", "long"])
def test_every_page_fits_and_compiles(pages, tmp_path):
    theories = [model.derive(steps, ground_state=frozen) for model, steps, frozen in pages]
    for theory in theories:
        text = f"{theory.text()}\n{theory!r}"
        assert max(map(len, text.splitlines())) <= 120 and not re.search("Cascade|Level|Leaf|Dummy", text)
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not installed")
    assert complaints(article("\n\n".join(theory.latex() for theory in theories)), tmp_path) == 0
    narrow = "\n\n".join(theory.latex(steps=False, width=246) for theory in theories)
    assert complaints(article(narrow, 246), tmp_path) == 0


def test_the_lines_are_written_as_a_person_would():
    lines = [line.strip() for line in SK.derive(1).text().splitlines()]
    assert "[Z^n] = Tr[exp(beta*field*sum_i[sum_a[s_ia]] + N*beta**2*sum_ab[q_ab**2]/4)]" in lines
    assert "<phi_2(h_1) - phi_1(h_0)>/x_1 = (q_1*q_hat_1 - q_0*q_hat_0)/2 + beta**2*(q_0**2 - q_1**2)/4" in lines
    assert "energy = -field*<phi_1'(h_0)> - beta*(1 - q_0**2*x_1 - q_1**2*(1 - x_1))/2" in lines
    assert any(line.startswith("-beta*F = ") for line in lines) and not any("pattern" in line for line in lines)


def test_a_parameter_never_passes_for_one_of_our_symbols():
    theory = ODD.derive()
    for step in (theory.steps[0], theory.steps[4]):
        assert all(f"{name}[user]" in step.text() for name in ("n", "N", "z", "F"))
        assert all(rf"{{{name}}}_{{\mathrm{{user}}}}" in step.latex() for name in ("n", "N", "z", "F"))
    assert "A_1(t) = log(2*cosh(t))" in theory.text()


def test_a_notebook_shows_names_as_text():
    theory = ODD.derive()
    for page in (theory._repr_markdown_(), theory._repr_latex_(), theory.steps._repr_markdown_()):
        assert "<b>" not in page and r"\input{" not in page and len(re.findall(r"(?<!\\)\$", page)) % 2 == 0
    assert not re.search(r"[a-zA-Z]\\_\w", SK.derive(1).steps._repr_markdown_())


Z, WEIGHTS = roots_hermitenorm(24)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def read(expr, where, values):
    """The number that a page means, by its own definitions."""

    def at(part, **changed):
        return read(part, where, values | changed)

    def normal(part, name, mean, variance):
        shape = np.broadcast_shapes(*map(np.shape, values.values()))
        return at(part, **{name: mean + np.sqrt(variance) * Z.reshape(-1, *[1] * len(shape))}), WEIGHTS

    if expr.is_number:
        return float(expr)
    if expr.is_Symbol:
        return values[expr.name] if expr.name in values else at(where[expr])
    if isinstance(expr, AppliedUndef):
        call = next(call for call in where if call.func == expr.func)
        return at(where[call], **{call.args[0].name: at(expr.args[0])})
    if isinstance(expr, sp.Derivative):
        name, step = expr.variables[0].name, 2e-2
        rule = np.array([1, -8, 0, 8, -1] if len(expr.variables) == 1 else [-1, 16, -30, 16, -1]) / 12
        samples = [at(expr.expr, **{name: values[name] + step * k}) for k in range(-2, 3)]
        return np.tensordot(rule, samples, 1) / step ** len(expr.variables)
    if isinstance(expr, sp.Integral):
        return np.tensordot(WEIGHTS, normal(under_measure(expr), "z", 0, 1)[0], 1)
    if isinstance(expr, GaussianAverage):
        return np.tensordot(WEIGHTS, normal(expr.expr, expr.variable.name, at(expr.mean), at(expr.variance))[0], 1)
    if isinstance(expr, ChainMean):
        return chain_mean(expr.args[0], where, values)
    parts = [at(part) for part in expr.args]
    if expr.is_Add or expr.is_Mul:
        return sum(parts) if expr.is_Add else np.prod(np.broadcast_arrays(*parts), axis=0)
    return np.power(*parts) if expr.is_Pow else getattr(np, expr.func.__name__)(*parts)


def chain_mean(term, where, values):
    stem = "w_" if any(x.name.startswith("w_") for x in term.free_symbols) else "h_"
    law, fields = np.ones(()), [x for x, value in where.items() if isinstance(value, Normal) and x.name[:2] == stem]
    for field in fields:
        mean, variance, *weight = where[field].args
        nodes, weights = (x.reshape(-1, *[1] * law.ndim) for x in (Z, WEIGHTS))
        values = values | {field.name: read(mean, where, values) + np.sqrt(read(variance, where, values)) * nodes}
        weights = weights * (read(weight[0], where, values) if weight else 1)
        law = law * weights / weights.sum(axis=0)
    if str(term) == "s**2":  # phi is the logarithm of the sum over s
        phi = sp.Function(f"phi_{len(fields)}", real=True)(fields[-1])
        term = phi.diff(fields[-1], 2) + phi.diff(fields[-1]) ** 2
    return (law * read(term, where, values)).sum()


VALUES = {"beta": 0.9, "alpha": 0.3, "J": 0.8, "D": 0.2, "a": 0.3, "n": 0.1, "F": 0.7, "energy": 0.3, "entropy": 0.2}
VALUES |= {"m": 0.25, "m_hat": 0.15, "q_d": 0.85, "q_hat_d": 0.6, "chi": 0.45, "Phi_n": 0.1}
for level in range(3):
    VALUES |= {f"q_{level}": 0.2 + 0.17 * level, f"q_hat_{level}": 0.1 + 0.13 * level, f"Lambda_{level}": 0.5}
    VALUES |= {f"x_{level}": 0.31 * level, f"y_{level}": 0.41 * level}


@pytest.mark.parametrize(
    "theory",
    [
        lambda: THREE.derive(1),
        lambda: SPHERE.derive(2, ground_state=True),
        lambda: qn.Model("spherical", patterns="cos(f)/2").derive(1),
    ],
    ids=["three spins", "the sphere", "patterns"],
)
def test_the_page_has_the_value_of_the_result(theory):
    where = {}
    for step in theory().steps[3:]:
        where, lines = where | dict(step.abbreviated.where), relations_of(step.result)
        if step.title == "Energy and entropy" and lines[0].has(sp.cos):
            continue  # The reader above has no thermal average over a pattern's field.
        function = ScalarSystem({sp.Dummy(): line.lhs - line.rhs for line in lines}).compile()
        expected = function(*(VALUES[symbol.name] for symbol in function.symbols))
        for line, shown, value in zip(lines, step.abbreviated.relations, expected, strict=True):
            found = read(shown.lhs - shown.rhs, where, VALUES)
            # The sides of a breakpoint's equation may be swapped.
            sign = np.sign(found * value) if line.has(LevelGain) else 1
            assert sign * found == pytest.approx(value, rel=1e-6, abs=1e-7), (step.title, shown)
