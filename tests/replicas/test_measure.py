"""The trial measure against explicit Gaussian vectors of n replicas at one or two points."""

import itertools

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, strategies as st

import quenched as qn
from quenched.replicas import GaussianAverage, ReplicaGaussian, field, n, replica_limit, replica_sum

numbers = st.fractions(-2, 2, max_denominator=4).map(sp.Rational)
sizes = st.integers(1, 5)
covariances = st.lists(numbers, min_size=4, max_size=4).map(
    lambda entries: sp.Matrix(2, 2, entries) * sp.Matrix(2, 2, entries).T + sp.eye(2) / 2
)
measures = st.builds(
    ReplicaGaussian, st.lists(numbers, min_size=2, max_size=2), thermal=covariances, disorder=covariances
)


def explicit(measure, size):
    """Mean and covariance of all 2 n fields, in the order (replica, point)."""
    mean, thermal, disorder = (np.array(m, dtype=float) for m in (measure.mean, measure.thermal, measure.disorder))
    return np.tile(mean.ravel(), size), np.kron(np.eye(size), thermal) + np.kron(np.ones((size, size)), disorder)


def moment(mean, covariance, indices):
    """E[prod x_i], by Gauss-Hermite quadrature over the fields that appear."""
    used = sorted(set(indices))
    nodes, weights = np.polynomial.hermite_e.hermegauss(len(indices) // 2 + 1)
    grid = np.array(list(itertools.product(range(len(nodes)), repeat=len(used))))
    x = mean[used] + nodes[grid] @ np.linalg.cholesky(covariance[np.ix_(used, used)]).T
    return (weights[grid] / weights.sum()).prod(axis=1) @ x[:, [used.index(i) for i in indices]].prod(axis=1)


def marks(size):
    return st.lists(st.tuples(st.integers(1, size), st.integers(0, 1)), min_size=1, max_size=5)


@given(measures, sizes, numbers, st.data())
def test_wick_in_marked_replicas(measure, size, shift, data):
    marked = data.draw(marks(size))
    mean, covariance = explicit(measure, size)
    found = measure.average(sp.Mul(*(field(a, point) - shift for a, point in marked)))
    expected = moment(mean - float(shift), covariance, [2 * (a - 1) + point for a, point in marked])
    assert float(found) == pytest.approx(expected, abs=1e-9)
    assert np.allclose(np.array(measure.covariance(0, 1).off_diagonal, dtype=float), float(measure.disorder[0, 1]))


@given(measures, sizes)
def test_sums_over_replicas(measure, size):
    mean, covariance = explicit(measure, size)
    found = measure.average(field(1, 1) * replica_sum(field) * replica_sum(lambda a, b: field(a) * field(b, 1)))
    triples = itertools.product(range(size), repeat=3)
    expected = sum(moment(mean, covariance, [1, 2 * c, 2 * a, 2 * b + 1]) for a, b, c in triples)
    assert float(found.subs(n, size)) == pytest.approx(expected, abs=1e-8)


@given(measures, covariances, numbers, sizes, st.data())
def test_quadratic_weights(measure, curvature, force, size, data):
    marked = data.draw(marks(size))

    def energy(a):
        fields = sp.Matrix([field(a), field(a, 1)])
        return fields.dot(curvature * fields) / 2 - force * field(a) + 1

    found = measure.average(sp.exp(-replica_sum(energy)) * sp.Mul(*(field(*mark) for mark in marked)))
    mean, covariance = explicit(measure, size)
    precision = np.linalg.inv(covariance)
    tilted = np.linalg.inv(precision + np.kron(np.eye(size), np.array(curvature, dtype=float)))
    natural = precision @ mean + np.tile([float(force), 0], size)
    exponent = (natural @ tilted @ natural - mean @ precision @ mean) / 2 - size
    weight = np.exp(exponent) * np.sqrt(np.linalg.det(tilted) / np.linalg.det(covariance))
    expected = moment(tilted @ natural, tilted, [2 * (a - 1) + point for a, point in marked])
    assert float(found.subs(n, size)) / weight == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_the_split_agrees_with_completing_the_square(size):
    measure = ReplicaGaussian(sp.Rational(1, 3), thermal=2, disorder=sp.Rational(1, 2), n=size)
    weight = sp.exp(-replica_sum(lambda a: (field(a) - 1) ** 2 / 3, size))
    observable = weight * (field(1) ** 2 - field(1) * field(2) + 4)
    assert measure.split(observable).has(GaussianAverage)
    assert float(measure.split(observable).doit()) == pytest.approx(float(measure.average(observable)), rel=1e-12)


def test_a_product_over_replicas_is_a_weight():
    a = sp.Symbol("a", integer=True)
    measure = ReplicaGaussian(0, thermal=1, disorder=1)
    outer = measure.average(sp.Product(sp.Heaviside(field(a)), (a, 1, n)))
    inner, power = outer.expr.as_base_exp()
    assert (inner.expr, power) == (sp.Heaviside(inner.variable), n)


def test_a_kronecker_delta_picks_replicas():
    measure = ReplicaGaussian(1, thermal=2, disorder=3)
    assert measure.average(replica_sum(lambda a, b: sp.KroneckerDelta(a, b) * field(a) * field(b))) == 6 * n
    assert measure.average(field(1) * replica_sum(lambda a: sp.KroneckerDelta(a, 2) * field(a))) == 4


def test_linear_factors_stay_whole():
    R, G, V, y = sp.symbols("R G V y")
    measure = ReplicaGaussian(R, thermal=G, disorder=V)
    assert replica_limit(measure.average((field(1) - y) * (field(2) - y))) == (R - y) ** 2 + V


ONE, TWO = ReplicaGaussian(0, thermal=1, disorder=1), ReplicaGaussian([0, 0], thermal=sp.eye(2), disorder=sp.eye(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ReplicaGaussian([0, 0], thermal=1, disorder=1), "k x k"),
        (lambda: ONE.average(field(1, 1)), "Point 1"),
        (lambda: ONE.average(field(sp.Symbol("a"))), "not summed"),
        (lambda: ONE.average(sp.sin(field(1) * field(2))), "No replica rule"),
        (lambda: ONE.average(sp.exp(replica_sum(lambda a, b: field(a) * field(b)))), "couples"),
        (lambda: ONE.average(sp.exp(replica_sum(lambda a: field(a) ** 2))), "diverges"),
        (lambda: ONE.average(replica_sum(field, 3)), "measure's n"),
        (lambda: ONE.tilt(sp.exp(-replica_sum(lambda a: field(a) ** 4))), "quadratic"),
        (lambda: TWO.average(sp.Abs(field(1)) * field(1, 1)), "several points"),
        (lambda: ReplicaGaussian(0, thermal=1, disorder=1, n=2).average(field(3)), "only 2"),
        (lambda: ONE.average(replica_sum(lambda a: a * field(a))), "not replica symmetric"),
        (lambda: ONE.average(replica_sum(lambda a: field(a) * sp.KroneckerDelta(a**2, 4))), "not replica sym"),
        (lambda: field(0), "from 1 up"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(qn.InputError, match=message):
        call()
