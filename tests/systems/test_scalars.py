"""A compiled system of scalars, on equations that are not the papers'."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import quad
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from quenched.claims import Envelope, Prox
from quenched.replicas import GaussianAverage, Minimiser, Minimum
from quenched.solvers.loop import iterate
from quenched.systems.scalars import ScalarSystem, over

q, q1, beta, x, weight = sp.symbols("q q1 beta x weight", positive=True)
z, u = sp.symbols("z u", real=True)


def test_the_sherrington_kirkpatrick_overlap():
    system = ScalarSystem({q: GaussianAverage(sp.tanh(beta * sp.sqrt(q) * z) ** 2, z)}).compile([q, beta])
    (found,) = iterate(lambda state: (np.array(system(*state, 2.0)), None), np.array([0.5]), tolerance=1e-10).image
    assert found == pytest.approx(quad(lambda z: norm.pdf(z) * np.tanh(2 * found**0.5 * z) ** 2, -9, 9)[0], rel=1e-8)
    assert found == pytest.approx(0.5304, abs=1e-4)


def test_reweighted_nested_averages_broadcast():
    field = beta * (sp.sqrt(q) * z + sp.sqrt(q1 - q) * u)
    inner = GaussianAverage(sp.cosh(field) ** x * sp.tanh(field), u) / GaussianAverage(sp.cosh(field) ** x, u)
    system = ScalarSystem({q: GaussianAverage(inner**2, z), q1: GaussianAverage(sp.Max(z - q, 0), z)}).compile()
    found = system.at({q: [0.2, 0.4], q1: 0.7, beta: 1.5, x: 0.3})

    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    weights = weights / weights.sum()
    for index, low in enumerate((0.2, 0.4)):
        h = 1.5 * (low**0.5 * nodes[:, None] + (0.7 - low) ** 0.5 * nodes)
        mean = (np.cosh(h) ** 0.3 * np.tanh(h)) @ weights / (np.cosh(h) ** 0.3 @ weights)
        assert found[q][index] == pytest.approx(weights @ mean**2, rel=1e-8)
        assert found[q1][index] == pytest.approx(norm.pdf(low) - low * norm.sf(low), rel=1e-8)


def test_a_sum_over_nodes_of_an_average():
    system = ScalarSystem({q: 3 * over(weight, GaussianAverage(z**2, z, x, q))})
    assert system.summand(q) == 3 * GaussianAverage(z**2, z, x, q)
    assert system.compile().at({weight: [0.25, 0.75], x: [1, 2], q: 0.5})[q] == pytest.approx(3 * 3.75)


def compiled(expression, *symbols):
    function = ScalarSystem({sp.Dummy(): expression}).compile(symbols, 1e-11)
    return lambda *values: function(*(np.asarray(x, float) for x in values))[0]


f, a, b = sp.symbols("f a b", real=True)


@pytest.mark.parametrize(
    "cost",
    [
        f**4 + a * f**2 - b * f + 3,
        sp.cosh(f) + abs(f - a) - b * f,
        sp.log(1 + sp.exp(-b * f)) + (f - a) ** 2 / (2 * b**2),
        sp.Max(0, a - f) + f**2 - b * f,
    ],
    ids=["two wells", "no parabola", "logistic", "hinge"],
)
def test_minima_agree_with_a_search(cost):
    first, second = np.array([-2.0, -0.5, 0.0, 1.5]), np.array([[0.3], [-1.1]])
    least, place = (compiled(kind(cost, f), a, b)(first, second) for kind in (Minimum, Minimiser))
    plain, grid = sp.lambdify([f, a, b], cost.rewrite(sp.Piecewise)), np.linspace(-5, 5, 1001)
    for row, column in np.ndindex(least.shape):
        at = first[column], second[row, 0]
        near = grid[plain(grid, *at).argmin()]
        found = minimize_scalar(plain, bracket=(near - 0.02, near, near + 0.02), args=at, method="golden", tol=1e-13)
        assert least[row, column] == pytest.approx(found.fun, abs=1e-11)
        assert place[row, column] == pytest.approx(found.x, abs=1e-6)


def test_average_of_a_proximal_map_is_that_of_soft_thresholding():
    average = compiled(GaussianAverage(Prox(a * abs(f), f, b * u, 2) ** 2, u), a, b)
    t = np.array([0.001, 0.4, 3.0, 5.0])
    exact = 2 * 1.3**2 * ((1 + t**2) * norm.sf(t) - t * norm.pdf(t))
    assert average(t * 1.3 / 2, 1.3) == pytest.approx(exact, rel=1e-10)


def test_envelope_has_no_value_without_a_positive_step():
    envelope = compiled(Envelope(abs(f) + a, f, 3, b), a, b)
    assert envelope(1, [-1, 0, 2]) == pytest.approx([np.nan, np.nan, 3], nan_ok=True)
