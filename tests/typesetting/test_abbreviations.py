"""What is printed in short names has the values of the whole equations, and of the compiled ones."""

import re

import numpy as np
import pytest
import sympy as sp
from energies import ENERGIES, VALUES, theory_of
from helpers import sample
from scipy.special import loggamma, ndtr

import quenched as qn
from quenched.functions import NormalPdf, Phi
from quenched.replicas import Minimiser

NODES, WEIGHTS = np.polynomial.legendre.leggauss(160)
NUMERIC = [
    {"Phi": ndtr, "NormalPdf": lambda x: np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), "loggamma": loggamma},
    "numpy",
]
IN_CASES = ("Abs(y*f - 1) + Max(0, f)", "Max(0, 1 - y*f)^2 + a*f^2")
STABLE = "LogSumExp|Share|LogPhi|LogNormalMass|Truncated|InverseMills|NormalMoment"


def value(expr, at, axes=0):
    """By a plain rule for each integral and a ternary search for each minimiser."""
    at = dict(at)
    if isinstance(expr, sp.Integral):
        shape = (-1, *[1] * axes)
        at[expr.variables[0]] = 9 * NODES.reshape(shape)
        return np.sum(9 * WEIGHTS.reshape(shape) * value(expr.function, at, axes + 1), axis=0)
    if isinstance(expr, Minimiser):
        low, high = -30.0, 30.0
        for _ in range(60):
            rising = value(expr.expr.diff(expr.variable), at | {expr.variable: (low + high) / 2}, axes) > 0
            low, high = np.where(rising, low, (low + high) / 2), np.where(rising, (low + high) / 2, high)
        return low
    inner, walk = {}, sp.preorder_traversal(expr)
    for part in walk:
        if isinstance(part, sp.Integral | Minimiser):
            inner.setdefault(part, sp.Dummy())
            walk.skip()
    at |= {name: value(part, at, axes) for part, name in inner.items()}
    return compiled(expr.xreplace(inner), tuple(at))(*map(np.asarray, at.values()))


@sp.cacheit
def compiled(expr, symbols):
    return sp.lambdify(symbols, expr, NUMERIC, dummify=True)


def points(theory):
    labels = {"binary": (1.0, -1.0), "counts": (0.0, 3.0), "real": (0.6, -1.4, 0.0, 2.5)}[theory.likelihood.labels]
    parameters = {name: VALUES[name] for name in theory.parameters}
    for y in labels:
        local = {"m": 3.0, "R": 0.37, "V": 0.45, "G": 0.6, "y": y}
        terms = theory.compile(parameters)(0.37, 0.45, 0.6, y)._asdict()
        yield local, parameters, {key: 3 * float(term) for key, term in terms.items()}


def check(theory):
    expanded = theory.abbreviated.expanded()
    assert expanded.keys() == theory.equations.keys()
    for local, parameters, expected in points(theory):
        at = {theory.symbols[k]: x for k, x in local.items()} | {theory.parameters[k]: x for k, x in parameters.items()}
        for key, side in expanded.items():
            assert side.free_symbols <= at.keys()
            assert value(side, at) == pytest.approx(expected[key], rel=1e-8), key
            if theory.closed_form:
                assert value(side, at) == pytest.approx(value(theory.equations[key], at), rel=1e-12), key


@pytest.mark.parametrize(("energy", "estimator"), sample(ENERGIES, 2))
def test_putting_the_abbreviations_back_gives_the_equations(energy, estimator):
    with np.errstate(all="ignore"):
        check(theory_of(energy, estimator))


@pytest.mark.parametrize("name", ["hard_margin", "hinge", "squared_hinge", "epsilon_insensitive", "huber", "quantile"])
def test_and_exactly_so(name):
    theory = theory_of(name, "map")
    for key, side in theory.abbreviated.expanded().items():
        for label in (1, -1) if theory.likelihood.is_classification else [theory.symbols["y"]]:
            gap = (side - theory.equations[key]).subs(theory.symbols["y"], label)
            gap = gap.replace(NormalPdf, lambda x: NormalPdf(sp.expand(x))).replace(Phi, lambda x: Phi(sp.expand(x)))
            gap = gap.replace(Phi, lambda x: 1 - Phi(-x) if x.could_extract_minus_sign() else Phi(x))
            assert sp.expand(sp.together(gap).as_numer_denom()[0]) == 0, key


def read_back(text, numbers):
    """The values of printed equations, from their text alone."""
    statements = re.sub(r"\n {3,}(?=[-+*/])", " ", text).replace("where\n", "").splitlines()
    known, pending = {"Phi": Phi, "NormalPdf": NormalPdf} | {k: sp.Float(x, 30) for k, x in numbers.items()}, {}
    for line in statements:
        left, right = line.strip().split(" = ")
        if call := re.fullmatch(r"(\w+)\((\w+)\)", left):
            formal = sp.Symbol(call[2])
            known[call[1]] = sp.Lambda(formal, sp.parse_expr(right, known | {call[2]: formal}))
        else:
            pending[left] = right
    while pending:
        name = next(k for k, right in pending.items() if not pending.keys() & set(re.findall(r"\w+", right)))
        known[name] = sp.parse_expr(pending.pop(name), known)
    return known


@pytest.mark.parametrize(("energy", "estimator"), [pair for pair in ENERGIES if pair[0] not in IN_CASES])
def test_the_text_of_a_closed_form_reads_back(energy, estimator):
    theory = theory_of(energy, estimator)
    if not theory.closed_form:
        assert re.search(r"\b(Z|Z_1|prox)\(w\) = ", theory.abbreviated.text())
        return
    for local, parameters, expected in points(theory):
        found = read_back(theory.abbreviated.text(width=60), local | parameters)
        assert {key: float(found[key]) for key in expected} == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(("energy", "estimator"), sample(ENERGIES, 2))
def test_text_is_short_and_plain(energy, estimator):
    theory = theory_of(energy, estimator)
    for text in (theory.text(), theory.text(steps=False), repr(theory)):
        assert max(map(len, text.splitlines())) <= 120
        assert not re.search(STABLE, text) and "exp(log" not in text
    assert not re.search(STABLE, theory.latex() + str(theory.to_dict()))
    assert len(theory.abbreviated.text().splitlines()) <= 28
    assert not re.search(r"\(-[\w*]+ \+ ", theory.text())


@pytest.mark.parametrize("name", ["gaussian", "laplace", "huber"])
def test_observables_are_short_and_plain_too(name):
    text = repr(qn.derive(name).observables)
    assert max(map(len, text.splitlines())) <= 120 and not re.search(STABLE, text)


def test_the_soft_margin_reads_as_in_a_paper():
    text = qn.derive("C*Max(0, 1 - y*f)", estimator="map").text()
    for line in ("delta_Q_hat = m*(Phi(a) - Phi(b))/G", "a = (1 - R*y)/sqrt(V)", "b = a - C*G/sqrt(V)"):
        assert text.count(f" {line}\n") == 1


def test_a_local_function_is_defined_once():
    assert theory_of("logistic", "bayes").text(steps=False).count("exp(-y*(w + sqrt(G)*u))") == 1
    assert theory_of("logistic", "map").text(steps=False).count("argmin") == 1
    assert "Z(w) = Integral(exp(-h(w + sqrt(G)*u, y)), Du)" in repr(theory_of("poisson", "bayes"))
    assert "Z(w) = e + (1 - 2*e)*Phi(y*w/sqrt(G + 1))" in repr(theory_of("-log(e + (1 - 2*e)*Phi(y*f))", "bayes"))


def test_equal_cases_are_printed_once():
    tobit = theory_of("-log(Piecewise((NormalPdf((y - f)/σ)/σ, y > 0), (Phi(-f/σ), True)))", "bayes")
    assert tobit.abbreviated.text().count("Phi(-w/sqrt(G + σ**2))") == 1


def test_a_function_of_a_parameter_is_a_constant_like_any_other():
    assert "b = a - G*exp(c)/sqrt(V)" in repr(qn.derive("exp(c)*Max(0, 1 - y*f)", estimator="map"))
    assert r"\ln(b)" in theory_of("log(b)*Abs(y - f)", "map").abbreviated.latex()


def test_what_is_assumed_is_said_once():
    assert repr(qn.derive("Abs(y - f) + l*Abs(f)", estimator="map")).endswith("for l > 0, l < 1")
    weighted = repr(qn.derive("c*Max(0, 1 - y*f)", estimator="map", variables=["c"]))
    assert weighted.count("c >= 0") == 1 and weighted.endswith("for y**2 = 1, c >= 0")
    assert "&" not in repr(qn.derive("Abs(y - f) + Max(0, f - 1)", estimator="map"))


def test_no_abbreviation_takes_a_name_of_the_users():
    theory = theory_of("a*Max(0, 1 - y*f) + b*Max(0, y*f - 2)^2 + I1*t*Max(0, -y*f)", "map")
    names = {str(getattr(part, "name", "")) for key in theory.abbreviated.where for part in (key, *key.args)}
    assert len(names) > 5 and not names & theory.parameters.keys()


@pytest.mark.parametrize("name", ["gaussian", "hinge", "probit", "logistic"])
def test_replaced_equations_are_shown_as_they_stand(name):
    theory = qn.derive(name)
    m, R, V = (theory.symbols[key] for key in "mRV")
    changes = {"delta_Q_hat": 2 * theory.equations["delta_Q_hat"], "Q_hat": -m * (R**2 * Phi(R / sp.sqrt(V)) + V)}
    check(theory.replace(equations=changes))


def test_the_saddle_point_is_shown_in_the_same_names():
    text = repr(qn.saddle_point("hinge"))
    assert "V_hat = n*E[(Phi(a) - Phi(b))/V]" in text and "a = (1 - mu*y)/sqrt(v)" in text
    assert " b = " not in repr(qn.saddle_point("hinge", intercept=True))  # b is the intercept
    assert "Z(w) = e + (1 - 2*e)*Phi(y*w/sqrt(V + 1))" in repr(qn.saddle_point("-log(e + (1 - 2*e)*Phi(y*f))"))


@pytest.mark.parametrize("name", ["hinge", "huber", "quantile"])
def test_the_printed_saddle_point_has_the_solvers_values(name):
    labels = "sign" if name == "hinge" else "linear"
    system = qn.saddle_point(name, qn.Spectrum.isotropic(0.5, labels=labels), intercept=True)
    point = {"overlap": 0.4, "norm": 0.9, "response": 0.7, "overlap_hat": 1.1, "norm_hat": 0.6, "response_hat": 1.3}
    point["intercept"] = 0.2
    parameters = {key: VALUES[key] for key in system.theory.parameters}
    numbers = point | {"size": 1.5, "ridge": 0.5, "teacher_power": 1.0}
    at = {system.symbols[role]: number for role, number in numbers.items()}
    at |= {system.theory.parameters[key]: number for key, number in parameters.items()}
    short, field = system._shown, system.symbols["field"]
    residual = system.residual(point, size=1.5, parameters=parameters)
    for relation, role in zip(short.relations, system.equations, strict=True):
        where = {key: side for key, side in short.where.items() if key != field}
        bare = relation.rhs.replace(lambda x: getattr(x, "is_average", False), lambda x: sp.Function("E")(x.args[0]))
        (side,) = qn.Abbreviated((sp.Eq(sp.Dummy(), bare, evaluate=False),), where).expanded().values()
        s = np.r_[4.5 * (NODES - 1), 4.5 * (NODES + 1)]
        weights = 4.5 * np.tile(WEIGHTS, 2) * np.exp(-(s**2) / 2) / np.sqrt(2 * np.pi)
        means = {x: weights @ value(x.args[0], at | {field: s}) for x in side.atoms(sp.Function("E"))}
        assert value(relation.lhs - side.xreplace(means), at) == pytest.approx(residual[role], abs=1e-7), role
