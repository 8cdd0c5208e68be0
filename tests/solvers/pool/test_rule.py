"""The moment matching for held-out rows: as derived, as published in docs/pools.md, and as the solver arranges it."""

import sympy as sp

from quenched.derivation.matching import A2, A, chance as p, g, g2, match_moments
from quenched.expressions.symbols import G, R, V
from quenched.solvers.pool.rule import excess, held_out_recipe


def test_the_derived_matching_is_the_documented_one():
    D = 1 - G * p * A
    expected = p * A / D, p * (g + A * R) / D, (p * g2 - p**2 * (g**2 + V * A**2)) / D**2, p * A2 - (p * A) ** 2
    assert [sp.cancel(a - b) for a, b in zip(match_moments(), expected, strict=True)] == [0] * 4


def test_the_stable_arrangement_equals_the_derived_form():
    variance, target, noise, feedback, replicon = held_out_recipe().results
    noise_in_g2 = noise.xreplace({excess: g2 - g**2 - V * A**2})
    arranged = 1 / variance, target / variance, noise_in_g2 / (p * A * variance) ** 2, replicon
    assert [sp.cancel(a - b) for a, b in zip(arranged, match_moments(), strict=True)] == [0] * 4
    assert sp.cancel(feedback - noise.diff(V)) == 0
    assert sp.cancel(feedback - p * (1 - p) * A**2) == 0


def test_it_has_a_factor_that_is_exactly_0_when_every_row_is_trained_on():
    noise = held_out_recipe().results[2]
    assert p - 1 in sp.Mul.make_args(noise.xreplace({excess: 0}))
