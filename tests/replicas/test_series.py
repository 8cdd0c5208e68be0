"""Series of Gaussian averages, against quadrature near the point of expansion."""

import mpmath as mp
import pytest
import sympy as sp
from sympy import Abs, Heaviside, Max, Min, O, cosh, exp, log, oo, sign, sqrt, tanh

import quenched as qn
from quenched.expressions.special import NormalPdf, Phi
from quenched.replicas import GaussianAverage

z, u, h = sp.symbols("z u h", real=True)
x = sp.Symbol("x", positive=True)
both = pytest.mark.parametrize("average", [GaussianAverage, qn.claims.GaussianAverage], ids=["replicas", "claims"])


def by_quadrature(expr, variable=z, kinks=()):
    function = sp.lambdify(variable, expr, "mpmath")
    edges = sorted({-13, -4, -1, 0, 1, 4, 13, *(mp.mpf(sp.N(kink, 30)) for kink in kinks)})
    return mp.quad(lambda t: function(t) * mp.npdf(t), edges, method="gauss-legendre")


def value(expr):
    """With no use of the package's own quadrature."""
    return mp.mpf(sp.N(expr.replace(GaussianAverage, lambda body, t, *_: sp.Float(by_quadrature(body, t), 25)), 25))


@pytest.mark.parametrize(
    ("expr", "kinks"),
    [
        (tanh(sqrt(x) * z + 1) ** 2, []),
        (log(2 * cosh(z + x)), []),
        (log(Phi((1 - sqrt(x) * z) / sqrt(1 - x))), []),
        (NormalPdf(z + x) / Phi(z + x), []),
        (log(1 + exp(-1 - x * z)), []),
        (cosh(z) ** x, []),
        (exp(-x * z**4), []),
        (1 / (1 + x * z**2), []),
        (log(x * cosh(z) + x**2), []),
        (Abs(z + x), [-x]),
        (Abs(sqrt(x) * z) * tanh(z + x), []),
        (Max(z + x, 0) * sp.cos(z), [-x]),
        (Min(Max(z, x), 1 + sqrt(x)) ** 2 / x, [x, 1 + sqrt(x)]),
        (Heaviside(x**2 - z**2) * exp(z), [x, -x]),
        (Abs(1 + x * z) * sp.cos(x * z), []),
        (tanh(z + 1 / x) * cosh(x * z), []),
        (Max(z + x, 0) ** 2 * exp(z**2 / 10), [-x]),
    ],
    ids=str,
)
def test_the_remainder_is_of_the_stated_order(expr, kinks):
    series = sp.series(GaussianAverage(expr, z), x, 0, 3)
    assert series.getO() == O(x**3)
    with mp.workdps(25):
        far, near = (
            abs(by_quadrature(expr.subs(x, t), z, [k.subs(x, t) for k in kinks]) - value(series.removeO().subs(x, t)))
            / mp.mpf(t**3)
            for t in (sp.Rational(1, 1000), sp.Rational(1, 10**5))
        )
    assert near < 2 * far + 1e-4


@both
@pytest.mark.parametrize("assumptions", [{}, {"real": True}, {"positive": True}])
def test_the_parameter_may_be_in_the_integrand_the_mean_or_the_variance(average, assumptions):
    q, z = sp.Symbol("q", **assumptions), sp.Symbol("z")
    known = q - 2 * q**2 + 17 * q**3 / 3 + O(q**4)
    assert sp.series(average(tanh(sqrt(q) * z) ** 2, z), q, 0, 4) == known
    assert sp.series(average(tanh(z) ** 2, z, 0, q), q, 0, 4) == known
    assert sp.series(average(Abs(z), z, q, 1), q, 0, 3) == (sqrt(2 / sp.pi) * (1 + q**2 / 2)).expand() + O(q**3)


@both
@pytest.mark.parametrize(
    "outer",
    [
        lambda a: a * exp(x) / x**2,
        lambda a: 1 / a,
        lambda a: log(a) + a**2,
        lambda a: sqrt(a),
        lambda a: tanh(a) * Phi(x),
        lambda a: sp.atan(1 + a),
        lambda a: exp(a / x),
        lambda a: Phi(a),
    ],
)
def test_an_average_among_other_terms(average, outer):
    found = sp.series(outer(average(1 - sp.cos(sqrt(x) * z), z)), x, 0, 2)
    assert sp.expand(found.removeO() - sp.series(outer(1 - exp(-x / 2)), x, 0, 2).removeO()) == 0


@both
def test_sympy_carries_nothing_out_of_the_average(average):
    wave = sp.series(1 / (cosh(x) + average(sp.cos(x * z), z)), x, 0, 5)
    assert wave == sp.series(1 / (cosh(x) + exp(-(x**2) / 2)), x, 0, 5)
    step = sp.series(log(2 + average(sp.Piecewise((1, z > x), (0, True)), z)), x, 0, 2)
    assert sp.expand(step - log(sp.Rational(5, 2)) + 2 * x / (5 * sqrt(2 * sp.pi))) == O(x**2)


@both
def test_a_function_of_an_average_with_a_root_of_the_parameter(average):
    found = sp.series(sp.erf(1 + x + average(tanh(sqrt(x) * z + x) ** 2, z)), x, 0, 2)
    assert sp.expand(found - sp.series(sp.erf(1 + 2 * x), x, 0, 2)) == O(x**2)


@both
def test_a_power_of_an_average_with_one_term_ends(average):
    assert sp.series(x / average(z**2, z, 0, x), x, 0, 2).removeO() == 1
    with pytest.raises(qn.QuenchedError, match="limited to the order"):
        sp.series(1 / average(sign(1 + x * z), z), x, 0, 2)


@both
def test_a_power_of_an_average_with_a_field(average):
    found = sp.series(average(tanh(h + sqrt(x) * z) ** 2, z) ** 2, x, 0, 2).removeO()
    t = tanh(sp.S.Half)
    assert float(found.subs({h: sp.S.Half, x: 1})) == pytest.approx(
        float(t**4 + 2 * t**2 * (1 - t**2) * (1 - 3 * t**2))
    )


@both
def test_nested_averages(average):
    m = sp.Symbol("m", real=True)
    inner = average(exp(m * x * (z + 2 * u)) * cosh(x * u), u)
    exact = m * x * z + log(exp((2 * m + 1) ** 2 * x**2 / 2) / 2 + exp((2 * m - 1) ** 2 * x**2 / 2) / 2)
    found = sp.series(average(log(inner), z), x, 0, 5) - sp.series(exact.subs(z, 0), x, 0, 5)
    assert sp.expand(found) == O(x**5)
    kinked = sp.series(average(z * average(sign(z + x * u), u), z), x, 0, 5)
    assert sp.expand(kinked - sp.series(sqrt(2 / sp.pi) / sqrt(1 + x**2), x, 0, 5)) == O(x**5)


@both
def test_other_points_and_sides(average):
    t = sp.Symbol("t", real=True)
    for body, exact, point, side in [
        (exp(t * z), exp(t**2 / 2), 1, "+"),
        (sp.cos(z / t), exp(-1 / t**2 / 2), oo, "+"),
        (exp(-t * z**2), 1 / sqrt(1 + 2 * t), oo, "+"),
        (Abs(t * z), -t * sqrt(2 / sp.pi), 0, "-"),
    ]:
        found = sp.series(average(body, z), t, point, 3, side).removeO()
        assert sp.simplify(found - sp.series(exact, t, point, 3, side).removeO()) == 0


@both
@pytest.mark.parametrize(
    ("expr", "cause"),
    [
        (tanh(z / x) ** 2, "not uniform"),
        (log(cosh(z / x)), "not uniform"),
        (1 / (x + z**2), "uniform"),
        (sqrt(x + z**2), "uniform"),
        (1 / (1 + x * z), "come to 0"),
        (log(1 + x * z), "come to 0"),
        (sp.tan(x * z), "pole"),
        (exp(x * z**4), "grow"),
        (tanh(z + x**10 * exp(z**4)), "grow"),
        (exp(z**2 / x), "not uniform|not real"),
        (tanh(sqrt(x - 1) * z), "not real"),
        (sign(h + x * z), "sign of h"),
        (sp.floor(z + x), "floor"),
    ],
    ids=str,
)
def test_an_invalid_expansion_is_refused(average, expr, cause):
    with pytest.raises(qn.InputError, match=cause):
        sp.series(average(expr, z), x, 0, 3)


@both
@pytest.mark.parametrize(
    "outer", [Phi, exp, log, sp.atan, lambda a: x / a], ids=["Phi", "exp", "log", "atan", "divisor"]
)
def test_a_function_around_it_does_not_hide_the_refusal(average, outer):
    with pytest.raises(qn.QuenchedError, match="no series"):
        sp.series(outer(average(x / (x + z**2), z) + 1), x, 0, 2)


@both
def test_a_function_of_an_average_that_is_not_smooth_is_refused(average):
    window = average(Heaviside(x**2 - z**2), z)  # SymPy would take its slope at 0 for 0
    with pytest.raises(qn.QuenchedError, match="smooth"):
        sp.series(sp.atan(1 + window), x, 0, 2)


def test_a_first_term_that_vanishes_unseen_is_not_divided_by():
    even = GaussianAverage(z * tanh(z) + tanh(z) ** 2 - 1 + sp.sin(x * z) ** 2, z)  # by parts, the first three cancel
    with pytest.raises(qn.QuenchedError, match="seems to be 0"):
        sp.series(1 / even, x, 0, 1)


def test_the_stored_text_of_an_average_is_an_ordinary_integral():
    u = sp.Symbol("u", real=True)
    assert sp.sympify(sp.srepr(qn.claims.GaussianAverage(u**2, u))).doit() == 1
