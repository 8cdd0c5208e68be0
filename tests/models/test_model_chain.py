"""What is printed is what is solved: spoil any link of a model's derivation, and its numbers change."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import brentq
from scipy.special import roots_hermitenorm
from sympy.core.cache import clear_cache

import quenched as qn
from quenched.models.derivation import breaking, chain, notation as nt, replicating, stationarity
from quenched.replicas import Parisi
from quenched.replicas.cascade import Cascade, GaussianCascade

pytestmark = pytest.mark.filterwarnings("ignore::quenched.TheoryWarning")
MORE = sp.Rational(51, 50)


class Case(NamedTuple):
    model: qn.Model
    parameters: dict
    breaking: int = 0

    def derive(self):
        return self.model.derive(self.breaking, ground_state="beta" not in self.parameters)


CASES = {
    "three spins": Case(qn.Model([-1, 0, 1], couplings="q^2/2", site="s^2/4 - s/3", signal="-m^2/4"), {"beta": 1.5}),
    "a field": Case(qn.Model([-1, 1], couplings="q^2/2", site="-s/2"), {"beta": 1.2}),
    "a step": Case(qn.Model([-1, 1], couplings="q^2/2", site="-s/5"), {"beta": 3}, 1),
    "patterns": Case(qn.Model([-1, 1], patterns="-f^2/2", signal="-m^2/2"), {"beta": 2, "alpha": 0.02}),
    "the sphere": Case(qn.Model("spherical", couplings="q^3/2", site="-s/5"), {"beta": 3}, 1),
    "a ground state": Case(qn.Model([-1, 1], couplings="q^2/2", signal="-m/2"), {}),
    "a frozen sphere": Case(qn.Model("spherical", couplings="q^3/2"), {}, 1),
}


@cache
def unspoiled(name):
    return CASES[name].derive().solve(CASES[name].parameters)


def solved(name):
    return CASES[name].derive().solve(CASES[name].parameters, init=unspoiled(name))


def assert_changed(name):
    """The search climbs the free energy, and may fail on equations that are not its own. Then `system` solves them."""
    theory, parameters, before = CASES[name].derive(), CASES[name].parameters, unspoiled(name).unknowns
    try:
        found = theory.solve(parameters, init=unspoiled(name)).unknowns
    except qn.ConvergenceError:
        assert theory.breaking
        found = theory.system.solve(parameters, init=before)
    assert {key: found[key] for key in before} != pytest.approx(before, rel=1e-4, abs=1e-6)


@pytest.fixture
def spoil(monkeypatch, request):
    """spoil(owner, name, change) passes what that function returns through `change`. Nothing cached sees past it."""
    unspoiled(request.getfixturevalue("name"))
    # Compiled equations are kept by the identity of their derivation, so a new one is compiled anew.
    monkeypatch.setattr("quenched.models.model.derive_model", chain.derive_model.__wrapped__)

    def patch(owner, name, change):
        original = getattr(owner, name)
        if isinstance(original, property):
            monkeypatch.setattr(owner, name, property(lambda self: change(original.fget(self))))
        else:
            monkeypatch.setattr(owner, name, lambda *given, **options: change(original(*given, **options)))

    return patch


def on_right(change):
    return lambda line: sp.Eq(line.lhs, change(line.rhs), evaluate=False)


def in_line(index, change):
    return lambda lines: sp.Tuple(*lines[:index], on_right(change)(lines[index]), *lines[index + 1 :])


def stronger_pairs(expr):
    return expr.replace(nt.OverPairs, lambda term: nt.OverPairs(term if term.has(nt.q_hat_ab) else MORE * term))


def warmer(expr):
    return expr.xreplace({nt.beta**2: MORE * nt.beta**2})


@pytest.mark.parametrize("name", CASES)
def test_with_nothing_spoiled_nothing_changes(name, spoil):
    assert solved(name).unknowns == pytest.approx(unspoiled(name).unknowns, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("name", ["a step", pytest.param("the sphere", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("owner", "step", "change"),
    [
        (replicating, "write_energy", in_line(1, MORE.__mul__)),
        (replicating, "average_disorder", on_right(stronger_pairs)),
        (replicating, "decouple_sites", on_right(stronger_pairs)),
        (breaking, "parisi_ansatz", on_right(warmer)),
        (breaking, "no_replicas", on_right(warmer)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stronger_couplings_at_any_step_are_those_of_another_model(name, owner, step, change, spoil):
    expected = with_stronger_couplings(name)
    spoil(owner, step, change)
    found = solved(name)
    assert found.unknowns == pytest.approx(expected.unknowns, rel=1e-5)
    assert (found.free_energy, found.energy) == pytest.approx((expected.free_energy, expected.energy), rel=1e-7)
    assert found.free_energy != pytest.approx(unspoiled(name).free_energy, rel=1e-3)


STRONGER = {
    "a step": qn.Model([-1, 1], couplings="51*q^2/100", site="-s/5"),
    "the sphere": qn.Model("spherical", couplings="51*q^3/100", site="-s/5"),
}


@cache
def with_stronger_couplings(name):
    return STRONGER[name].derive(1).solve(CASES[name].parameters, init=unspoiled(name))


@pytest.mark.parametrize(
    ("name", "term"),
    [("a field", nt.s_i), ("patterns", nt.f_mu), ("patterns", nt.m), ("a ground state", nt.m)],
    ids=str,
)
def test_each_term_of_the_hamiltonian(name, term, spoil):
    spoil(replicating, "write_energy", in_line(0, lambda H: H.xreplace({term: MORE * term})))
    assert_changed(name)


@pytest.mark.parametrize("name", ["a ground state", "a frozen sphere"])
def test_the_limit_of_zero_temperature(name, spoil):
    spoil(breaking, "zero_temperature", on_right(lambda F: F + nt.chi / 50))
    assert_changed(name)


@pytest.mark.parametrize(
    ("name", "unknown"),
    [
        *(("three spins", x) for x in ("m", "q_d", "q_0", "m_hat", "q_hat_d", "q_hat_0")),
        *(("a step", x) for x in ("q_0", "q_1", "x_1", "q_hat_0", "q_hat_1")),
        *(("the sphere", x) for x in ("m", "q_0", "q_1", "x_1")),
        *(("a ground state", x) for x in ("m", "chi", "m_hat", "q_hat_0")),
        *(("a frozen sphere", x) for x in ("chi", "y_1")),
    ],
)
def test_each_equation(name, unknown, spoil):
    index = list(unspoiled(name).unknowns).index(unknown)
    spoil(stationarity, "saddle_equations", in_line(index, lambda side: side * sp.Rational(499, 500)))
    assert_changed(name)


@pytest.mark.parametrize("name", ["a field"])
def test_a_spoiled_equation_is_solved_as_it_stands(name, spoil):
    spoil(stationarity, "saddle_equations", in_line(1, MORE.__mul__))
    z, weights = roots_hermitenorm(100)
    q = brentq(lambda q: np.average(np.tanh(1.2 * (np.sqrt(1.02 * q) * z + 0.5)) ** 2, weights=weights) - q, 0, 1)
    assert solved(name).overlaps == pytest.approx([q], rel=1e-7)


@pytest.mark.parametrize("name", ["a field"])
@pytest.mark.parametrize(("index", "quantity"), [(0, "energy"), (1, "entropy")])
def test_the_energy_and_the_entropy(name, index, quantity, spoil):
    spoil(stationarity, "thermodynamics", in_line(index, MORE.__mul__))
    assert getattr(solved(name), quantity) == pytest.approx(1.02 * getattr(unspoiled(name), quantity))


@pytest.mark.parametrize(("name", "level"), [("a field", 0), ("the sphere", 1), ("a frozen sphere", 1)])
def test_the_replicons(name, level, spoil):
    spoil(stationarity, "replicons", in_line(level, lambda side: side + 1))
    assert solved(name).replicons[level] == pytest.approx(unspoiled(name).replicons[level] + 1)


@pytest.mark.parametrize(
    ("name", "owner", "rule", "change"),
    [
        ("the sphere", Parisi, "total", MORE.__mul__),
        ("a field", Parisi, "rises", lambda rises: (rises[0] + sp.Rational(1, 50), *rises[1:])),
        ("a field", breaking, "spin_trace", lambda trace: trace.xreplace({nt.beta: MORE * nt.beta})),
        ("patterns", breaking, "gaussian_trace", MORE.__mul__),
        ("the sphere", breaking, "sphere_trace", MORE.__mul__),
        ("a field", breaking, "replica_limit", warmer),
        ("patterns", GaussianCascade, "spread", MORE.__mul__),
        ("a field", Cascade, "square", MORE.__mul__),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_rule_of_the_replica_algebra(name, owner, rule, change, spoil, request):
    spoil(owner, rule, change)
    if owner is Cascade:  # SymPy keeps the derivatives of sums.
        clear_cache()
        request.addfinalizer(clear_cache)
    assert_changed(name)
