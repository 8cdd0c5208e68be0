"""The root finders against roots that are known."""

import numpy as np
from numpy.testing import assert_allclose

from quenched.numerics.roots import bisect, bracketed_newton, crossings, level_crossings, zeros_on_line


def test_bisection_closes_on_a_jump():
    jumps = np.array([-0.3, 1 / 3, 0.999])
    low, high = bisect(lambda x: x < jumps, np.full(3, -1.0), np.ones(3), 60)
    assert np.array_equal(high, jumps) and np.array_equal(low, np.nextafter(jumps, -1))


def test_each_field_gets_its_own_crossings_in_order():
    roots = crossings(lambda field, u: u * u - field, np.array([[4.0, -1.0], [2.0, 30.0]]), np.linspace(-3, 6, 20))
    assert_allclose(roots, [[[-2, 2], [np.nan] * 2], [[-(2**0.5), 2**0.5], [30**0.5, np.nan]]], rtol=1e-14)


def test_crossings_of_a_level_and_zeros_at_any_scale():
    assert_allclose(level_crossings(np.sin, 0.5, np.linspace(0, 3, 7)), [np.pi / 6, 5 * np.pi / 6], rtol=1e-14)
    assert level_crossings(np.sin, 2.0, np.linspace(0, 3, 7)).shape == (0,)
    assert zeros_on_line(lambda x: x * (x - 1e-3) * (x + 2e5)) == [-2e5, 0.0, 1e-3]


def test_newton_survives_flat_tails_and_open_brackets():
    targets = np.array([-1.5, 0.2, 1.57])

    def miss(x, index):
        return np.arctan(x) - targets[index], 1 / (1 + x * x), np.full(len(x), 1e-16)

    (roots,) = bracketed_newton(miss, np.full(3, 30.0), np.full(3, -np.inf), np.full(3, np.inf), 1e-12)
    assert_allclose(roots, np.tan(targets), rtol=1e-10)
