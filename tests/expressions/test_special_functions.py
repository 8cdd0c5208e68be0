"""Special functions: mpmath against its defining integral, NumPy against mpmath, derivatives against differences."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

from quenched.expressions import numeric
from quenched.expressions.special import InverseMills, LogPhi, NormalPdf, Phi
from quenched.expressions.truncated import (
    InverseMillsSlope,
    LogNormalMass,
    LogSumExp,
    NormalMoment,
    Share,
    TruncatedMean,
    TruncatedShrinkage,
)

STARTS = [-1e7, -800.0, -30.0, -12.5, -6.0, -1.0, -1e-9, 0.0, 0.4, 3.0, 25.0, 1e4]
WIDTHS = [1e-8, 1e-3, 0.05, 0.3, 0.99, 1.1, 7.0, 1e3]
INTERVALS = [(a, a + d) for a in STARTS for d in WIDTHS]
INTERVALS += [(-np.inf, a) for a in STARTS] + [(a, np.inf) for a in STARTS]


def both(function, rows):
    with mp.workdps(30):
        exact = np.array([float(function.precise(*map(mp.mpf, row))) for row in rows])
    return getattr(numeric, function.numeric)(*np.array(rows).T), exact


@pytest.mark.parametrize("ends", [(-1, 0.5), (2, 2.001), (6, mp.inf), (-mp.inf, -0.3)])
def test_precise_values_are_the_defining_integrals(ends):
    with mp.workdps(25):
        mass, first, second = (mp.quad(lambda z, k=k: z**k * mp.npdf(z), ends) for k in range(3))
        tilted = mp.quad(lambda z: mp.npdf(z) * mp.exp(1.5 * z), ends)
        cubic = mp.quad(lambda x: x**3 * mp.npdf(x, 0.5, 2), ends)
        pairs = [
            (LogNormalMass.precise(*ends, 1.5), mp.log(tilted)),
            (TruncatedMean.precise(*ends), first / mass),
            (TruncatedShrinkage.precise(*ends), 1 - second / mass + (first / mass) ** 2),
            (NormalMoment.precise(3, 0.5, 4, *ends), cubic),
        ]
        assert all(abs(found / expected - 1) < 1e-14 for found, expected in pairs)


@pytest.mark.parametrize("function", [Phi, NormalPdf, LogPhi, InverseMills, InverseMillsSlope])
def test_functions_of_one_argument_keep_their_digits_in_both_tails(function):
    np.testing.assert_allclose(*both(function, [(x,) for x in STARTS]), rtol=2e-12, atol=1e-300)


@pytest.mark.parametrize("function", [TruncatedMean, TruncatedShrinkage])
def test_truncated_moments_keep_their_digits(function):
    np.testing.assert_allclose(*both(function, INTERVALS), rtol=1e-11, atol=1e-17)


@pytest.mark.parametrize("tilt", [0.0, -2.0, 64.0])
def test_log_mass_keeps_its_digits(tilt):
    # The ends are shifted by the tilt, which rounds the width of the narrowest intervals.
    rows = [(a, b, tilt) for a, b in INTERVALS if tilt == 0 or b - a > 1e-4]
    np.testing.assert_allclose(*both(LogNormalMass, rows), rtol=1e-11, atol=1e-14)


def test_log_mass_does_not_cancel_under_a_steep_tilt():
    with mp.workdps(30):
        exact = float(LogNormalMass.precise(-mp.inf, 0.3, 1e9))
    assert numeric.log_normal_mass(-np.inf, 0.3, 1e9) == pytest.approx(exact, rel=1e-15)
    assert numeric.log_normal_mass(-0.3, np.inf, -1e9) == pytest.approx(exact, rel=1e-15)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_normal_moments_keep_their_digits(order):
    ends = [(0, 1e-12), (-1e-5, 0), (0, 0.3), (-2, 5), (-1e6, 1e6), (0, np.inf), (-np.inf, 0)]
    grid = itertools.product([-9.0, -1.0, 0.0, 1e-6, 0.2, 4.0, 800.0], [0.0, 1e-30, 1e-10, 0.3, 1.0, 1e6], ends)
    rows = [(mean, variance, *pair) for mean, variance, pair in grid]
    with mp.workdps(30):
        exact = [float(NormalMoment.precise(order, *row)) for row in rows]
    # z deviations out, where the moment is about exp(-z^2 / 2), each step of the recursion loses a factor z^2.
    z_squared = 2 * np.abs(np.log(np.clip(np.abs(exact), 1e-300, 1)))
    allowed = np.abs(exact) * (1e-13 + 4e-16 * z_squared ** (order + 1)) + 1e-300
    for found in (numeric.normal_moment(order, *np.array(rows).T), [numeric.normal_moment(order, *r) for r in rows]):
        assert (np.abs(np.subtract(found, exact)) <= allowed).all()


@pytest.mark.parametrize("function", [LogSumExp, Share])
def test_sums_in_log_space(function):
    rows = [(0.0, 1.0, -2.0), (-1e9, -1e9 - 1, -2e9), (900.0, -900.0, 0.0), (-900.0, 900.0, 0.0)]
    np.testing.assert_allclose(*both(function, rows), rtol=1e-14)


x = sp.Symbol("x", real=True)


@pytest.mark.parametrize(
    "expression",
    [
        InverseMills(x),
        InverseMillsSlope(x),
        LogNormalMass(x - 2, 3 * x, x**2),
        LogNormalMass(-sp.oo, 3 * x, x**2),
        TruncatedMean(x - 2, 3 * x),
        TruncatedShrinkage(x - 2, 3 * x),
        NormalMoment(2, x, 1 + x**2, x - 2, 3 * x),
        NormalMoment(3, x, 2, 2 * x, sp.oo),
        LogSumExp(x, x**2, -x),
        Share(x, x**2, -x),
    ],
    ids=str,
)
def test_derivatives_match_differences(expression):
    point, step = sp.Rational(2, 5), sp.Rational(1, 10**12)
    above, below = (expression.subs(x, point + side * step).evalf(40) for side in (1, -1))
    assert abs(expression.diff(x).subs(x, point).evalf(40) - (above - below) / (2 * step)) < 1e-20
    assert sp.latex(expression**2).count("{") == sp.latex(expression**2).count("}")


def test_a_users_own_lambdify_works():
    expression = LogPhi(sp.sqrt(x) - 42) + NormalPdf(sp.sqrt(x))
    exact = expression.subs(x, 4).evalf(40)
    assert sp.lambdify(x, expression)(np.array([4.0])) == pytest.approx(float(exact), rel=1e-15)
    with mp.workdps(40):
        assert abs(sp.lambdify(x, expression, "mpmath")(4) - exact) < 1e-35
