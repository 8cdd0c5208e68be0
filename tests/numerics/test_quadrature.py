"""Each use of the one halving loop, against integrals and breaks that are known."""

import numpy as np
from numpy.testing import assert_allclose

from quenched.numerics.panels import Panels, survey
from quenched.numerics.quadrature import between_edges, integrate_panels, panel_rule, settle_panels

CENTRES, WIDTHS = np.array([0.3, 0.71]), np.array([1e-2, 1e-3])
EDGES = np.array([[0, 0.5, 0.5, 1], [0, 0.2, 0.6, 1]])
EXACT = [np.arctan((1 - CENTRES) / WIDTHS) + np.arctan(CENTRES / WIDTHS), (CENTRES**2 + (1 - CENTRES) ** 2) / 2]


def peak_and_kink(x, owner):
    distance = x - CENTRES[owner]
    return np.array([WIDTHS[owner] / (distance**2 + WIDTHS[owner] ** 2), np.abs(distance)])


def integrate(function, rows):
    limits = np.full(2, 1e-10), np.zeros((rows, 2)), np.full(2, 1e-300)
    return integrate_panels(function, between_edges(EDGES), panel_rule(16), *limits)


def test_integrals_across_a_peak_and_a_kink():
    assert_allclose(integrate(peak_and_kink, 2), EXACT, rtol=1e-8)


def test_an_integral_that_diverges_is_nan_and_spares_the_others():
    found = integrate(lambda x, owner: x[None] ** -(1.0 * owner), 1)
    assert_allclose(found, [[1, np.nan]], rtol=1e-12)


def test_settled_nodes_give_the_same_integrals():
    owner, x, weight = settle_panels(peak_and_kink, between_edges(EDGES), 8, 1e-11).nodes(8)
    assert_allclose([np.bincount(owner, row * weight) for row in peak_and_kink(x, owner)], EXACT, rtol=1e-8)


def test_noise_does_not_multiply_the_panels_without_end():
    rng = np.random.default_rng(0)
    panels = settle_panels(lambda x, _: rng.random((1, len(x))), between_edges(EDGES), 4, 1e-12)
    assert len(panels.owner) < 500
    assert_allclose(np.bincount(panels.owner, panels.right - panels.left), 1)


def test_a_survey_finds_a_jump_and_a_kink():
    def function(x):
        return np.abs(x - 0.3) + (x > 0.77)

    found = survey(function, 0.0, 1.0)
    assert_allclose(found.breaks, [0.3, 0.77], atol=1e-9)
    panels = Panels(found.edges)
    assert_allclose(panels.integrals(function(panels.nodes)).sum(), 0.29 + 0.23, rtol=1e-12)
