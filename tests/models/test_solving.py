"""The physical state, against reference values and free energies that are typed in here."""

import json
import pickle

import numpy as np
import pytest
from helpers import reference
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import brentq, minimize, minimize_scalar

import quenched as qn
from quenched.errors import keeping_warnings

ISING = [-1, 1]
SK = qn.Model(ISING, couplings="q^2/2")
HOPFIELD = qn.Model(ISING, patterns="-f^2/2", signal="-m^2/2")
Z, WEIGHTS = hermegauss(300)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def solve(model, breaking=0, init=None, **parameters):
    with keeping_warnings():
        return model.derive(breaking, ground_state="beta" not in parameters).solve(parameters, init=init)


def slopes(function, at, step=1e-5):
    return np.array([function(at + move) - function(at - move) for move in step * np.eye(len(at))]) / (2 * step)


@pytest.mark.parametrize("row", reference("spin_models"), ids=lambda row: f"{row['name']}, {row['breaking']}")
def test_reference_values(row):
    model = qn.Model(
        row["spins"], **{key: row[key] for key in ("site", "couplings", "signal", "patterns") if key in row}
    )
    init = {"magnetisation": 0.95} if "magnetisation" in row else None
    state = solve(model, row["breaking"], init, **{key: row[key] for key in ("beta", "alpha") if key in row})
    assert state.free_energy == pytest.approx(row["free_energy"], abs=1e-8)
    assert [*state.overlaps, *state.breakpoints] == pytest.approx(row["overlaps"] + row["breakpoints"], abs=1e-6)
    assert state.magnetisation == pytest.approx(row.get("magnetisation", state.magnetisation), abs=1e-6)


@pytest.mark.parametrize(("breaking", "energy"), [(0, -0.797885), (1, -0.765259), (2, -0.763608)])
def test_the_ground_state_of_sherrington_and_kirkpatrick(breaking, energy):
    state = solve(SK, breaking)
    assert state.energy == state.free_energy == pytest.approx(energy, abs=1e-6)
    assert (state.entropy, state.overlaps[-1], state.replicon) == (None, 1, -np.inf)


def test_the_ground_state_rises_to_parisis_limit():
    energies = [(state := solve(SK, 2)).energy]
    for breaking in range(3, 7):
        energies.append((state := solve(SK, breaking, state)).energy)
    assert (np.diff(energies) > 0).all()
    assert -0.76317 - 1e-4 < energies[-1] < -0.76317


def test_a_low_temperature_tends_to_the_ground_state():
    cold, ground = solve(SK, 1, beta=1000), solve(SK, 1)
    assert cold.energy == pytest.approx(ground.energy, abs=1e-6)
    assert 1000 * cold.breakpoints == pytest.approx(ground.breakpoints, rel=2e-3)
    assert 1000 * (1 - cold.overlaps[-1]) == pytest.approx(ground.unknowns["chi"], rel=5e-3)


def test_three_states_with_biased_couplings_are_stationary_in_the_typed_formula():
    beta, cost, bias = 4.0, 0.2, 1.12

    def typed(at):
        m, d, q0, q1, x = at
        h = beta * (bias * m + np.sqrt(q0) * Z[:, None] + np.sqrt(q1 - q0) * Z)
        site = np.log((1 + 2 * np.exp(beta**2 * (d - q1) / 2 - beta * cost) * np.cosh(h)) ** x @ WEIGHTS) @ WEIGHTS / x
        return bias * m**2 / 2 + beta / 4 * (d**2 - (1 - x) * q1**2 - x * q0**2) - site / beta

    model = qn.Model([-1, 0, 1], couplings="q^2/2", site="D*s^2", signal="-J*m^2/2")
    state = solve(model, 1, beta=beta, D=cost, J=bias)
    at = np.array([state.magnetisation, state.self_overlap, *state.overlaps, *state.breakpoints])
    assert state.magnetisation > 0.1
    assert state.free_energy == pytest.approx(typed(at), abs=1e-9)
    assert np.abs(slopes(typed, at)).max() < 1e-7
    assert state.free_energy > solve(model, 0, beta=beta, D=cost, J=bias).free_energy + 1e-6


@pytest.mark.parametrize(("c", "beta"), [(1 / 6, 20), (0.25, 10), (0.5, 2)], ids=["above", "beneath", "hot"])
def test_a_discontinuous_second_step_on_the_sphere_is_the_greatest_of_the_typed_formula(c, beta):
    def xi(q):
        return (1 - c) * q**3 + c * q**16

    def typed(u):
        q1, q2, x1, x2 = np.concatenate([np.cumsum(np.exp(part)) / (1 + np.exp(part).sum()) for part in (u[:2], u[2:])])
        inner, middle = 1 - q2, 1 - q2 + x2 * (q2 - q1)
        entropy = np.log(inner) + np.log(middle / inner) / x2 + np.log(1 + x1 * q1 / middle) / x1
        return (beta**2 * (xi(1) - (1 - x2) * xi(q2) - (x2 - x1) * xi(q1)) + entropy) / (2 * beta)

    starts = np.random.default_rng(0).normal([3, 2, -3, -3], 1, (8, 4))
    best = -min(minimize(typed, start, method="BFGS", options={"gtol": 1e-9}).fun for start in starts)
    model = qn.Model("spherical", couplings="(1 - c)*q^3 + c*q^16")
    state = model.derive(2).solve({"beta": beta, "c": c})
    assert state.free_energy == pytest.approx(best, abs=1e-9)
    assert len(state.breakpoints) == 2
    assert state.free_energy > solve(model, 1, beta=beta, c=c).free_energy + 1e-6


def test_of_two_discontinuous_first_steps_the_higher_is_taken():
    def typed(at):
        q, x = at
        return (2.6**2 * (2 - (1 - x) * (q**3 + q**16)) / 4 + np.log(1 - q) + np.log(1 + x * q / (1 - q)) / x) / 5.2

    near, far = (-minimize(typed, [q, 0.9], bounds=[(0.5, 0.99)] * 2, tol=1e-14).fun for q in (0.7, 0.92))
    state = solve(qn.Model("spherical", couplings="q^3/4 + q^16/4"), 1, beta=2.6)
    assert state.free_energy == pytest.approx(near, abs=1e-9)
    assert near > far + 1e-4


def test_a_ground_state_whose_step_is_too_narrow_to_find_is_given_with_warnings():
    state = solve(HOPFIELD, 1, {"magnetisation": 0.97}, alpha=0.05)
    assert state.energy == pytest.approx(-(1 + 0.05) / 2, abs=1e-6)
    assert [message[:18] for message in state.warnings] == ["the steps collapse", "the replicon is -i"]


def test_a_second_step_that_merges_as_m_is_let_go_does_not_take_the_first_with_it():
    model = qn.Model("spherical", couplings="(1 - c)*q^2 + c*q^4", site="-h*s")
    one, two = (solve(model, breaking, beta=9, c=0.459, h=0) for breaking in (1, 2))
    assert two.free_energy == pytest.approx(one.free_energy, abs=1e-10)
    assert len(one.breakpoints) == 1


def test_the_three_spin_model_against_published_values():
    """Its ground state at one step, and Gardner's temperature of 0.24, below which a second step sets in."""
    model = qn.Model(ISING, couplings="q^3/2")
    assert solve(model, 1).energy == pytest.approx(-0.8135, abs=5e-5)
    assert [len(solve(model, 2, beta=1 / temperature).breakpoints) for temperature in (0.25, 0.23)] == [1, 2]


def test_a_site_that_is_not_quadratic_on_the_sphere_needs_a_multiplier():
    s = np.linspace(-8, 8, 4001)

    def typed(multiplier):
        return multiplier / 2 + np.log(np.trapezoid(np.exp(-multiplier * s**2 / 2 - s**4 / 5 + s), s))

    least = minimize_scalar(typed, bracket=(-1, 1), tol=1e-10).fun - np.log(2 * np.pi * np.e) / 2
    assert solve(qn.Model("spherical", site="s^4/10 - s/2"), beta=2).free_energy == pytest.approx(-least / 2, abs=1e-9)


def test_real_spins_give_the_gaussian_integral():
    """The resolvent of a semicircle at 3 is (3 - sqrt(5)) / 2."""
    state, g = solve(qn.Model("real", couplings="q^2/2", site="3*s^2/2 - s"), beta=1), (3 - 5**0.5) / 2
    assert (state.magnetisation, state.warnings) == (pytest.approx(g, abs=1e-9), [])
    assert state.free_energy == pytest.approx(-(np.log(2 * np.pi * g) - g**2 / 2 + g) / 2, abs=1e-9)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (qn.Model([-1, 0, 1], couplings="q^2/2", site="s^2/4 - s/5"), {}),
        (qn.Model("spherical", patterns="Max(0, 1/2 - f)^2"), {"alpha": 1.5}),
    ],
    ids=["three states", "patterns"],
)
def test_the_entropy_and_the_energy_are_those_of_the_free_energy(model, parameters):
    below, state, above = (solve(model, beta=beta, **parameters) for beta in (1.9999, 2, 2.0001))
    assert state.entropy == pytest.approx(4 * (above.free_energy - below.free_energy) / 2e-4, abs=1e-7)
    assert state.energy == pytest.approx(state.free_energy + state.entropy / 2, abs=1e-12)


def test_the_units_do_not_matter():
    state, plain = solve(qn.Model([-100, 100], couplings="10^6*q^2/2"), 1, beta=2e-7), solve(SK, 1, beta=2)
    assert state.free_energy == pytest.approx(1e7 * plain.free_energy, rel=1e-10)
    assert state.overlaps == pytest.approx(1e4 * plain.overlaps, rel=1e-6)


@pytest.mark.parametrize("spins", [ISING, "spherical"])
def test_a_ferromagnet_is_magnetised_upwards(spins):
    m = brentq(lambda m: m - (np.tanh(2 * m) if spins == ISING else 2 * m * (1 - m**2)), 0.1, 1)
    assert solve(qn.Model(spins, signal="-m^2/2"), beta=2).magnetisation == pytest.approx(m, abs=1e-8)


def test_the_lowest_well_wins_unless_init_picks_another():
    glass, retrieving = (solve(HOPFIELD, 0, init, beta=5, alpha=0.1) for init in (None, {"magnetisation": 0.95}))
    assert (glass.magnetisation, round(retrieving.magnetisation, 2)) == (0, 0.99)
    assert glass.free_energy < retrieving.free_energy
    assert solve(HOPFIELD, beta=5, alpha=0.02).magnetisation > 0.99
    assert solve(HOPFIELD, 0, {"magnetisation": -1}, beta=5, alpha=0.02).magnetisation < -0.99


def test_breaking_can_change_which_well_wins():
    """A glass at m = 0 is raised above the ferromagnet by its first step, and weak bias orders only with that step."""
    model = qn.Model(ISING, couplings="q^2/2", signal="-1.05*m^2/2")
    assert [solve(model, breaking, beta=5).magnetisation > 0.1 for breaking in (0, 1)] == [False, True]
    model = qn.Model(ISING, couplings="0.42*q^3", signal="-0.45*m^2/2")
    assert solve(model, 1, beta=3.56).overlaps.round(4).tolist() == [0, 0.9546]


def test_a_start_that_fails_is_warned_of_since_it_may_hide_the_lowest_well():
    with pytest.warns(qn.TheoryWarning, match="may be only metastable, since from another start"):
        qn.Model("spherical", signal="Abs(m - 0.2) - 0.7*m^8").derive().solve({"beta": 40})


@pytest.mark.parametrize("term", [{"signal": "m^3/100"}, {"couplings": "q^3/100"}], ids=str)
def test_real_spins_whose_integral_diverges_are_warned_of(term):
    with pytest.warns(qn.TheoryWarning, match="Z diverges"):
        qn.Model("real", site="s^2", **term).derive().solve({"beta": 1})


def test_a_ground_state_leaves_a_saturated_self_overlap_when_it_breaks():
    model = qn.Model([-1, 0, 1], couplings="q^2/2", site="0.3*s^2")
    assert [solve(model, breaking).self_overlap < 0.99 for breaking in (0, 1)] == [False, True]


@pytest.mark.parametrize(("beta", "steps"), [(1.7063, 0), (1.70634, 1), (2.5, 1)])
def test_steps_that_collapse_are_dropped_with_a_warning(beta, steps):
    with pytest.warns(qn.TheoryWarning, match="the steps collapse: of the 3 asked for"):
        state = qn.Model("spherical", couplings="q^3/2").derive(3).solve({"beta": beta})
    assert (len(state.overlaps), len(state.breakpoints), state.overlaps[0]) == (steps + 1, steps, 0)


def test_near_the_transition_the_step_is_parisis():
    """To first order in 1 - T, the overlaps are 1/3 and 1 of it, and the breakpoint 4/3."""
    state = solve(SK, 1, beta=1 / 0.99)
    assert [*state.overlaps, *state.breakpoints] == pytest.approx([0.01 / 3, 0.01, 0.04 / 3], rel=0.025)
    assert "so narrow" in solve(SK, 1, beta=1.002).warnings[0]


def test_an_unphysical_solution_is_warned_of():
    with pytest.warns(qn.TheoryWarning) as caught:
        SK.derive().solve({"beta": 10})
    assert [str(warning.message)[:15] for warning in caught] == ["the replicon is", "the entropy is "]
    with pytest.warns(qn.TheoryWarning) as caught:
        HOPFIELD.derive().solve({"beta": 5, "alpha": 0.2}, init={"magnetisation": 0.95})
    assert "no state was found with a magnetisation like 0.95" in str(caught[0].message)


@pytest.mark.parametrize(
    ("model", "parameters", "cause"),
    [
        (qn.Model("spherical", patterns="-log(Heaviside(f))"), {"beta": 1, "alpha": 2.2}, "meets the constraints"),
        (qn.Model(ISING, patterns="-log(Heaviside(f))"), {"beta": 1, "alpha": 1.4}, "meets the constraints"),
        (qn.Model("spherical", patterns="Heaviside(-f)"), {"alpha": 1}, "not isolated"),
        (qn.Model("real", site="s^2/2", signal="-m^2"), {"beta": 9}, "grows without bound"),
    ],
    ids=["over capacity", "binary", "satisfiable", "unbounded"],
)
def test_a_solve_that_fails_says_why(model, parameters, cause):
    with pytest.raises(qn.ConvergenceError, match=cause):
        solve(model, **parameters)


def test_a_state_is_shown_stored_and_solves_the_printed_equations():
    theory = pickle.loads(pickle.dumps(qn.Model("spherical", couplings="q^3/2", site="-h*s").derive(1)))
    state = pickle.loads(pickle.dumps(theory.solve({"beta": 3, "h": 0.5})))
    values = state.unknowns | state.parameters
    for line in theory.equations.values():
        gap = (line.lhs - line.rhs).doit()
        assert abs(gap.subs({symbol: values[symbol.name] for symbol in gap.free_symbols})) < 1e-8
    assert theory.system.value(values) == pytest.approx(state.free_energy, abs=1e-13)
    assert json.loads(json.dumps(state.to_dict(), allow_nan=False))["overlaps"] == state.overlaps.tolist()
    assert state.to_frame()["x_1"].tolist() == state.breakpoints.tolist()
    assert "0.377767, 0.788883" in repr(state)
    assert state.plot().ax_.lines[0].get_xdata().tolist() == [0, *state.breakpoints, 1]
