"""A compiled system of scalars, on equations that are not the papers'."""

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import quad
from scipy.stats import norm

from quenched.replicas import GaussianAverage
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
