from itertools import pairwise

import pytest
from mpmath import mp, mpf

from quenched.numerics.precise import as_decimal, sign_change, subdivide


@pytest.fixture(autouse=True)
def sixty_digits():
    with mp.workdps(60):
        yield


def narrowed(function, a, b, floor=0):
    """The bracket, and the number of evaluations that it took."""
    calls, a, b = [], mpf(a), mpf(b)

    def counted(x):
        assert a < x < b
        calls.append(x)
        return function(x)

    return *sign_change(counted, a, function(a), b, function(b), floor), len(calls)


@pytest.mark.parametrize(
    ("function", "a", "b", "root", "most"),
    [
        (mp.cos, 0, 3, lambda: mp.pi / 2, 15),
        (lambda x: x * mp.exp(x) - 1, 0, 5, lambda: mp.lambertw(1), 30),
        (lambda x: x**2 - mpf(2) / 10**80, 0, 1e-39, lambda: mp.sqrt(2) / 10**40, 30),
        (lambda x: mp.log(x) + 1, 0, 1, lambda: 1 / mp.e, 30),
        (lambda x: (x - mp.e) ** 9, 0, 10, lambda: mp.e, 1000),
        (lambda x: 1 if x > mp.pi else -1, 0, 10, lambda: mp.pi, 203),  # a step for each bit of 60 digits
    ],
    ids=["falling", "rising", "tiny", "infinite end", "flat", "jump"],
)
def test_a_sign_change_is_found_to_working_precision(function, a, b, root, most):
    left, right, calls = narrowed(function, a, b)
    assert left <= right
    assert max(abs(left / root() - 1), abs(right / root() - 1)) < 1e-59
    assert calls <= most


def test_an_exact_zero_is_both_ends():
    assert narrowed(lambda x: x - 1, 0, 4) == (1, 1, 1)


def test_the_floor_ends_the_search_for_a_jump_at_zero():
    assert narrowed(lambda x: 1 if x > 0 else -1, 0, 1, mp.ldexp(1, -50)) == (0, mp.ldexp(1, -50), 50)


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        (lambda x: 1 / (1 + 10**6 * x**2), lambda: (mp.atan(1000) + mp.atan(2000)) / 1000),
        (lambda x: abs(x - mpf(1) / 3), lambda: mpf(41) / 18),
    ],
    ids=["peak", "kink"],
)
def test_subdividing_makes_a_fixed_rule_reach_a_known_integral(function, exact):
    def rule(a, b, halvings):
        value, error = mp.quad(function, [a, b], error=True, maxdegree=4)
        return value if error < 1e-30 else None

    assert rule(-1, 2, 0) is None
    assert abs(mp.fsum(subdivide(rule, [(mpf(-1), mpf(2))])) - exact()) < 1e-25


def test_halvings_are_counted_and_the_pieces_tile_the_range_from_its_end():
    def rule(a, b, halvings):
        return None if a == 0 and halvings < 2 else (a, b, halvings)

    assert list(subdivide(rule, pairwise([0, 4, 5]))) == [(4, 5, 0), (2, 4, 1), (1, 2, 2), (0, 1, 2)]


def test_a_result_of_zero_is_a_result():
    assert list(subdivide(lambda a, b, halvings: mp.zero, [(0, 1)])) == [0]


def test_a_tiny_number_with_thousands_of_digits_prints():
    with mp.workdps(5000):
        assert as_decimal(mp.mpf(10) ** -2200 / 3, 4) == "3.333e-2201"
