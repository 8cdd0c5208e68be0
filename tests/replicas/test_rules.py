"""Gaussian averages, the limit n -> 0, Laplace's method and the back-transform."""

import mpmath as mp
import pytest
import sympy as sp
from hypothesis import given, strategies as st

import quenched as qn
from quenched.replicas import (
    GaussianAverage,
    Minimiser,
    Minimum,
    ReplicaSymmetric,
    canonical_response,
    laplace_limit,
    n,
    replica_derivative,
    replica_limit,
)

x, w, a = sp.symbols("x w a", real=True)
v, eps, m, zeta = sp.symbols("v eps m zeta", positive=True)
numbers = st.fractions(-2, 2, max_denominator=4).map(sp.Rational)
positive = st.fractions("1/4", 2, max_denominator=4).map(sp.Rational)


def by_quadrature(expr, mean, variance):
    function = sp.lambdify(x, expr, "mpmath")
    return mp.quad(lambda t: function(t) * mp.npdf(t, mean, mp.sqrt(variance)), mp.linspace(-30, 30, 13))


@given(st.integers(0, 5), numbers, positive, numbers, numbers, positive)
def test_completing_the_square(power, root, curvature, slope, mean, variance):
    expr = (x - root) ** power * sp.exp(-curvature * x**2 + slope * x) + x**2
    closed = GaussianAverage(expr, x, mean, variance).doit()
    assert not closed.has(GaussianAverage)
    assert float(closed) == pytest.approx(float(by_quadrature(expr, mean, variance)), abs=1e-9)


def test_price_theorem():
    average = GaussianAverage(sp.cos(a * x), x, w, v)
    exact = sp.cos(a * w) * sp.exp(-(a**2) * v / 2)
    at = {a: sp.Rational(3, 2), w: sp.Rational(1, 3), v: sp.Rational(1, 2)}
    assert average.doit() == average
    for symbol in (a, w, v):
        assert float(average.diff(symbol).subs(at)) == pytest.approx(float(exact.diff(symbol).subs(at)), rel=1e-10)


def test_the_variable_is_bound():
    average = GaussianAverage(a * x**2, x, w, v)
    assert average.free_symbols == {a, w, v}
    assert average.subs(x, 1) == average
    assert average.subs(a, x).doit() == x * (w**2 + v)
    assert GaussianAverage(sp.sin(x), x, w, 0).doit() == sp.sin(w)


@given(positive, positive)
def test_log_det_per_replica(transverse, q):
    log_det = ReplicaSymmetric(transverse + q, q).log_det()
    assert replica_limit(log_det / n) == replica_derivative(log_det) == sp.log(transverse) + q / transverse


def test_removable_singularities():
    assert replica_limit((v**n - 1) / n) == sp.log(v)
    assert replica_limit((sp.exp(a * n) - 1 - a * n) / n**2) == a**2 / 2
    assert replica_limit(n / ((a + 1) ** 2 - a**2 - 2 * a - 1 + n)) == 1
    assert replica_limit((1 / v - 1 / (v + n)) / n) == 1 / v**2


def test_laplace_against_small_temperatures():
    action = sp.cosh(x - 1)
    limit = laplace_limit(GaussianAverage(sp.exp(-action / eps), x, w, eps * v), eps)
    assert limit == -Minimum(action + (x - w) ** 2 / (2 * v), x)
    objective = (-limit).expr.subs({w: 3, v: 1})
    least = objective.subs(x, sp.nsolve(objective.diff(x), 2))
    integral = mp.quad(lambda t: mp.exp(-1000 * (mp.cosh(t - 1) + (t - 3) ** 2 / 2 - least)), mp.linspace(1, 3, 21))
    assert abs(mp.log(integral * mp.sqrt(1000 / (2 * mp.pi)))) < 1
    assert sp.expand(limit.diff(w) - (Minimiser(*(-limit).args) - w) / v) == 0


def test_back_transform_against_a_fixed_number_of_examples():
    # Two equally likely values of one example's weight W: then [Z_m^n] is exactly the mean of W^m.
    s, t = sp.symbols("s t")
    weights = [1 + s / 2 + t / 3 + 2 * s * t, 1 + 3 * s - t + s * t]
    log_xi = sp.log(sum(sp.exp(zeta * weight) for weight in weights) / 2)
    exact = sp.log(sum(weight**m for weight in weights) / 2)
    for sources, unused in (([s], {t: 0}), ([s, t], {})):
        expected = exact.diff(*sources).subs({s: 0, t: 0})
        assert sp.expand(canonical_response(log_xi.subs(unused), zeta, m, sources) - expected) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: replica_limit(a / n), "No finite limit"),
        (lambda: replica_limit(sp.log(n)), "No finite limit"),
        (lambda: replica_limit((1 + n) ** (1 / n)), "No finite limit"),
        (lambda: replica_limit(sp.Heaviside(n)), "not analytic"),
        (lambda: replica_limit(1, sp.Symbol("k", integer=True)), "not declared an integer"),
        (lambda: GaussianAverage(sp.exp(x**2), x).doit(), "diverges"),
        (lambda: GaussianAverage(x, x, 0, -1), "negative"),
        (lambda: GaussianAverage("x", x), "not str"),
        (lambda: laplace_limit(GaussianAverage(x**2, x), eps), "exponential"),
        (lambda: canonical_response(2 * zeta, zeta, m), "must equal"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(qn.InputError, match=message):
        call()


@pytest.mark.parametrize(("field", "place", "slope"), [(-2, -1, 1), (-0.25, 0, 0.25), (1, 1, 0)])
def test_a_minimiser_that_rests_on_a_kink_is_carried_along_with_it(field, place, slope):
    """The envelope of a hinge at k is k - w - 1/2, then (k - w)^2 / 2, and then 0."""
    f, k = sp.symbols("f k", real=True)
    rate = Minimum(sp.Max(0, k - f) + (f - field) ** 2 / 2, f).diff(k)
    assert float(rate.xreplace(dict.fromkeys(rate.atoms(Minimiser), place)).subs(k, 0)) == slope
