"""Derivatives and values of Gaussian averages whose argument has a kink, a jump or a singular point."""

import mpmath as mp
import pytest
import sympy as sp
from helpers import sample

import quenched as qn
from quenched.replicas import GaussianAverage

z, h = sp.symbols("z h", real=True)
V = sp.Symbol("V", positive=True)
AT = {h: sp.Rational(3, 10), V: sp.Rational(3, 2)}
# Each with the points at which it is not smooth.
CASES = [
    (sp.sign(z), [0]),
    (sp.Abs(z), [0]),
    (sp.Max(z, 0) ** 2, [0]),
    (sp.Piecewise((1, z > 1), (z**2 / 2, True)), [1]),
    (sp.Piecewise((z, (z > -h) & (z < 2)), (3, True)), [-h, 2]),
    (sp.sign(z) * sp.Heaviside(2 * z), [0]),
    (sp.sign(sp.sqrt(V) * z + h), [-h / sp.sqrt(V)]),
    (sp.Heaviside(z**2 - 1 - h), [-sp.sqrt(1 + h), sp.sqrt(1 + h)]),
    (sp.sign(z**3) * sp.Heaviside(sp.tanh(z)), [0]),
    (z / sp.Abs(z), [0]),
    (sp.acot(z), [0]),
    (sp.atan(1 / (z + h)), [-h]),
    (sp.log(sp.Abs(z)), [0]),
]


def by_quadrature(expr, breaks, at):
    function = sp.lambdify(z, expr.subs(at), "mpmath")
    mean, width = mp.mpf(at[h]), mp.sqrt(mp.mpf(at[V]))
    edges = [-20, *(mp.mpf(sp.S(point).subs(at).evalf(40)) for point in breaks), 20]
    return mp.quad(lambda x: function(x) * mp.npdf(x, mean, width), edges)


@pytest.mark.parametrize(
    ("expr", "breaks"), sample(CASES, 3), ids=lambda case: "" if isinstance(case, list) else str(case)
)
def test_derivatives_against_differences_of_a_quadrature(expr, breaks):
    average, step = GaussianAverage(expr, z, h, V), sp.Rational(1, 10**7)
    with mp.workdps(30):
        middle = by_quadrature(expr, breaks, AT)
        assert abs(average.subs(AT).evalf() - middle) < 1e-14
        for symbol in (h, V):
            low, high = (by_quadrature(expr, breaks, {**AT, symbol: AT[symbol] + k * step}) for k in (-1, 1))
            assert abs(average.diff(symbol).subs(AT).evalf() - (high - low) / (2 * step)) < 1e-11
            if symbol == h:
                assert abs(average.diff(h, 2).subs(AT).evalf() - (high + low - 2 * middle) / step**2) < 1e-10


def test_a_delta_function_is_integrated_out():
    assert GaussianAverage(sp.sign(z), z, h, 1).diff(h) == sp.sqrt(2 / sp.pi) * sp.exp(-(h**2) / 2)
    assert GaussianAverage(sp.Abs(z), z, 0, V).diff(V).subs(V, 1) == 1 / sp.sqrt(2 * sp.pi)
    assert GaussianAverage(sp.DiracDelta(2 * z - 2, 1), z).doit() == sp.exp(-sp.S.Half) / sp.sqrt(2 * sp.pi) / 4


def test_symbols_need_not_be_declared_real():
    x, mean = sp.symbols("x mean")
    assert GaussianAverage(sp.sign(x), x, mean, 1).diff(mean).subs(mean, 0) == sp.sqrt(2 / sp.pi)


def test_an_inner_average_keeps_its_own_jump():
    inner = GaussianAverage(sp.Piecewise((1, z + h > 0), (0, True)), z)
    slope = GaussianAverage(inner, h, V, 1).diff(V).subs(V, 1)
    assert abs(slope.evalf() - mp.npdf(1, 0, mp.sqrt(2))) < 1e-15


def test_a_value_has_all_its_digits_or_says_why_it_has_none():
    with mp.workdps(50):
        value = GaussianAverage(sp.sign(z + sp.Rational(3, 10)), z).evalf(40)
        assert abs(value - mp.erf(mp.mpf(3) / 10 / mp.sqrt(2))) < 1e-40
    with pytest.raises(qn.InputError, match="diverges"):
        GaussianAverage(1 / z**2, z).evalf()


@pytest.mark.parametrize(
    ("expr", "value"), [(sp.Piecewise((1, z > 0), (0, True)), 0.398942280401), (sp.acot(z), 0.597634594897)]
)
def test_a_derivative_that_is_written_inside_keeps_its_jump(expr, value):
    """By parts it is the average of z times the expression, which gives the values."""
    assert abs(GaussianAverage(z * expr, z).evalf() - value) < 1e-11
    assert abs(GaussianAverage(sp.Derivative(expr, z), z).evalf() - value) < 1e-11


def test_a_power_of_a_step_does_not_tend_to_one():
    with pytest.raises(qn.InputError, match="No finite limit"):
        qn.replicas.replica_limit(GaussianAverage(sp.Heaviside(z) ** qn.replicas.n, z))
