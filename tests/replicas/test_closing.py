"""Closed forms of cut Gaussian averages, against quadrature."""

import mpmath as mp
import pytest
import sympy as sp
from sympy import Abs, Heaviside, Max, Min, Piecewise, erf, erfc, exp, sign

import quenched as qn
from quenched.expressions.special import NormalPdf, Phi
from quenched.replicas import GaussianAverage

z, u, a, b, m = sp.symbols("z u a b m", real=True)
v, k = sp.symbols("v k", positive=True)
POINTS = [
    dict(zip((a, b, m, v, k), map(sp.Rational, row), strict=True))
    for row in (("3/2", "-1/2", "1/4", "2", "3/4"), ("-1/2", "5/4", "-1", "1/3", "2"), ("0", "1/2", "1/2", "1", "1"))
]


def by_quadrature(expr, at):
    function = sp.lambdify(z, expr.subs(at), "mpmath")
    kinks = {0, 1, -1, at[a], at[b], -at[b], at[k], -at[k], -at[b] / (at[a] or 1)}
    edges = [-mp.inf, *sorted(map(mp.mpf, map(float, kinks))), mp.inf]
    return mp.quad(lambda x: function(x) * mp.npdf(x, float(at[m]), mp.sqrt(float(at[v]))), edges)


@pytest.mark.parametrize(
    "expr",
    [
        Phi(a * z + b),
        (z - k) ** 3 * Phi(a * z + b),
        z * NormalPdf(z - k) * Phi(a * z + b),
        z**2 * NormalPdf(a * z + b) ** 2,
        exp(b * z - k * z**2) * erfc(a * z) + z * erf(z + b),
        Max(z + b, 0) ** 2,
        Max(a * z + b, 0) ** 3,
        Max(z, a) * Max(z, b),
        Min(Max(z, -k), k) ** 2,
        Max(Abs(z) - k, 0) ** 2,
        Abs(z + b) ** 11,
        sp.tanh(b) * sign(z - a) + Abs(a),
        Heaviside(1 - z**2) * exp(-k * z**2),
        exp(-k * Abs(z + b)),
        Piecewise((z**2 / 2, Abs(z) < k), (k * Abs(z) - k**2 / 2, True)),
    ],
    ids=str,
)
def test_closed_forms_against_quadrature(expr):
    closed = GaussianAverage(expr, z, m, v).doit()
    assert {type(call) for call in closed.atoms(sp.Function)} <= {Phi, NormalPdf, exp, Piecewise, sp.tanh, Abs}
    assert not closed.has(GaussianAverage, z)
    for at in POINTS:
        assert float(closed.subs(at).evalf(30)) == pytest.approx(float(by_quadrature(expr, at)), rel=1e-11)


@pytest.mark.parametrize("average", [GaussianAverage, qn.claims.GaussianAverage])
@pytest.mark.parametrize("assumptions", [{}, {"real": True}])
def test_the_forms_are_those_of_a_table(average, assumptions):
    z, u, a, h = sp.symbols("z u a h", **assumptions)
    assert average(Phi(a * z + h), z).doit() == Phi(h / sp.sqrt(1 + a**2))
    assert average(Max(z + h, 0) ** 2, z).doit() == (1 + h**2) * Phi(h) + h * NormalPdf(h)
    assert average(sign(z + h), z).doit() == 2 * Phi(h) - 1
    assert average(average(Heaviside(z + u + h), u), z).doit() == Phi(h / sp.sqrt(2))


@pytest.mark.parametrize(
    "expr",
    [Phi(z) * Phi(a * z), Phi(z**2), Phi(z + b) * Heaviside(z), Abs(sp.tanh(z)), Heaviside(1 - z**2) * exp(a * z**2)],
    ids=str,
)
def test_what_has_no_rule_is_left(expr):
    assert GaussianAverage(expr, z).doit() == GaussianAverage(expr, z)


def test_a_value_far_in_a_tail_keeps_its_digits():
    exact = mp.npdf(30) * mp.quad(lambda x: x**8 * mp.exp(-30 * x - x**2 / 2) * 1e9, [0, 0.3, 1, 5]) / 1e9
    assert float(GaussianAverage(Max(z - 30, 0) ** 8, z).evalf() / exact) == pytest.approx(1, rel=1e-11)


def test_the_average_of_claims_is_still_an_integral():
    average = qn.claims.GaussianAverage(sp.cos(a * z), z)
    exact = mp.exp(-2)
    assert isinstance(average, sp.Integral) and average.limits[0][1:] == (-sp.oo, sp.oo)
    assert average.free_symbols == {a} and r"\int\limits_{-\infty}^{\infty}" in sp.latex(average)
    assert float(sp.lambdify(a, average, "mpmath")(2)) == pytest.approx(float(exact))
    assert float(average.subs(a, 2).evalf()) == pytest.approx(float(exact))
    assert float(average.diff(a).subs(a, 2).evalf()) == pytest.approx(float(-2 * exact))
    assert sp.simplify(average.subs(a, 2).doit()) == exp(-2)
