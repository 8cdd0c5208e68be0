"""Derived free energies equal the published ones, also away from a solution. The conjugates are eliminated first."""

import numpy as np
import pytest
import sympy as sp
from nested_quadrature import panels
from scipy.special import log_ndtr

import quenched as qn
from quenched.systems.scalars import ScalarSystem

z, weights = panels(np.linspace(-10, 10, 21), 12)
weights = weights * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
SK = qn.Model([-1, 1], couplings="q^2/2", site="-h*s")
P_SPIN = qn.Model("spherical", couplings="q^3/2")


def derived(theory, **values):
    conjugates = {line.lhs: line.rhs for name, line in theory.equations.items() if "hat" in name}
    function = ScalarSystem({sp.Dummy(): theory.free_energy.xreplace(conjugates)}).compile()
    return float(function(*(values[symbol.name] for symbol in function.symbols))[0])


def test_sherrington_and_kirkpatrick():
    beta, h, q = 1.7, 0.3, 0.45
    F = -beta * (1 - q) ** 2 / 4 - weights @ np.log(2 * np.cosh(beta * (np.sqrt(q) * z + h))) / beta
    assert derived(SK.derive(), beta=beta, h=h, q_0=q) == pytest.approx(F, rel=1e-11)


def test_parisis_first_step():
    beta, h, q0, q1, x = 1.7, 0.3, 0.3, 0.7, 0.4
    fields = h + np.sqrt(q0) * z[:, None] + np.sqrt(q1 - q0) * z
    F = -beta * (1 - 2 * q1 + (1 - x) * q1**2 + x * q0**2) / 4
    F -= weights @ np.log((2 * np.cosh(beta * fields)) ** x @ weights) / (beta * x)
    assert derived(SK.derive(1), beta=beta, h=h, q_0=q0, q_1=q1, x_1=x) == pytest.approx(F, rel=1e-11)


def test_the_symmetric_ground_state_of_sherrington_and_kirkpatrick():
    assert derived(SK.derive(ground_state=True), h=0, chi=0.6) == pytest.approx(-np.sqrt(2 / np.pi), rel=1e-11)


def test_crisanti_and_sommers():
    beta, q0, q1, x = 2.1, 0.2, 0.7, 0.6
    outer = 1 - q1 + x * (q1 - q0)
    entropy = (x - 1) / x * np.log(1 - q1) + np.log(outer) / x + q0 / outer
    F = -beta * (1 - (1 - x) * q1**3 - x * q0**3) / 4 - entropy / (2 * beta)
    assert derived(P_SPIN.derive(1), beta=beta, q_0=q0, q_1=q1, x_1=x) == pytest.approx(F, rel=1e-13)


def test_amit_gutfreund_and_sompolinsky():
    """Their Hamiltonian leaves out the self-couplings, which adds alpha / 2."""
    beta, alpha, m, q = 2.5, 0.05, 0.8, 0.85
    rest = 1 - beta * (1 - q)
    r = q / rest**2
    F = alpha / 2 + m**2 / 2 + alpha * (np.log(rest) - beta * q / rest) / (2 * beta) + alpha * beta * r * (1 - q) / 2
    F -= weights @ np.log(2 * np.cosh(beta * (np.sqrt(alpha * r) * z + m))) / beta
    theory = qn.Model([-1, 1], patterns="-f^2/2", signal="-m^2/2").derive()
    assert derived(theory, beta=beta, alpha=alpha, m=m, q_0=q) + alpha / 2 == pytest.approx(F, rel=1e-11)


def test_gardners_volume():
    alpha, kappa, q = 0.9, 0.4, 0.6
    volume = alpha * weights @ log_ndtr(-(np.sqrt(q) * z + kappa) / np.sqrt(1 - q)) + (np.log(1 - q) + q / (1 - q)) / 2
    theory = qn.Model("spherical", patterns="-log(Heaviside(f - kappa))").derive()
    assert -2 * derived(theory, beta=2, alpha=alpha, kappa=kappa, q_0=q) == pytest.approx(volume, rel=1e-10)


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (qn.Model([-1, 0, 1], couplings="q^3/2 + q^2/4", site="s^2/3", signal="-m^2/2"), 1),
        pytest.param(
            qn.Model("spherical", couplings="q^3/2", patterns="f^2/2 - f", site="-s/3"), 2, marks=pytest.mark.slow
        ),
    ],
    ids=["three spins", "the sphere"],
)
def test_the_ground_state_is_the_limit_that_its_step_describes(model, steps):
    cold = {"alpha": 0.5, "m": 0.3, "m_hat": 0.2, "q_d": 0.8, "q_hat_d": 0.4, "chi": 0.7, "y_1": 0.6, "y_2": 1.1}
    cold |= {"q_0": 0.3, "q_1": 0.5, "q_hat_0": 0.25, "q_hat_1": 0.6}
    beta, diagonal = 1e6, 0.8 if steps == 1 else 1
    warm = cold | {"beta": beta, "x_1": 0.6 / beta, "x_2": 1.1 / beta, f"q_{steps}": diagonal - 0.7 / beta}
    warm |= {"m_hat": 0.2 * beta, "q_hat_0": 0.25 * beta**2, "q_hat_1": 0.6 * beta**2}
    warm["q_hat_d"] = warm["q_hat_1"] + 0.4 * beta
    found = []
    for values in (warm, cold):
        function = ScalarSystem({sp.Dummy(): model.derive(steps, ground_state=values is cold).free_energy}).compile()
        found.append(float(function(*(values[symbol.name] for symbol in function.symbols))[0]))
    assert found[0] == pytest.approx(found[1], abs=20 / beta)
