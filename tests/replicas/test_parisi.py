"""Parisi matrices and the traces that they couple, against explicit matrices, sums and integrals."""

import itertools
from functools import cache
from math import prod

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings, strategies as st
from scipy.special import betaln, logsumexp, roots_hermitenorm

import quenched as qn
from quenched import InputError, replicas as rp
from quenched.replicas.cascade import Cascade
from quenched.systems.scalars import ScalarSystem

numbers = st.fractions(-3, 3, max_denominator=4).map(sp.Rational)


def ratios(largest, steps=4):
    """How many blocks each block holds, from the whole matrix in."""
    return st.lists(st.integers(1, 3), min_size=1, max_size=steps + 1).filter(lambda each: prod(each) <= largest)


def sizes_of(counts):
    return [prod(counts[level:]) for level in range(len(counts))]


def by_hand(values, counts):
    """Each block is built from the one inside it. `values` are the entries, and then the diagonal."""
    block = np.array([[values[-1]]])
    for value, count in zip(values[-2::-1], counts[::-1], strict=True):
        block = np.block(
            [[block if a == b else np.full_like(block, value) for b in range(count)] for a in range(count)]
        )
    return block


def parisi(values, counts):
    n, *blocks = sizes_of(counts)
    return rp.Parisi(values[-1], values[:-1], blocks, n)


@st.composite
def matrices(draw, number=1):
    counts = draw(ratios(8))
    lists = [draw(st.lists(numbers, min_size=len(counts) + 1, max_size=len(counts) + 1)) for _ in range(number)]
    return [x for values in lists for x in (parisi(values, counts), sp.Matrix(by_hand(values, counts)))]


@st.composite
def rising(draw, largest, steps=2):
    """The values and the counts of a positive definite matrix. Some neighbouring entries are equal."""
    counts = draw(ratios(largest, steps))
    rises = draw(st.lists(st.integers(0, 6), min_size=len(counts), max_size=len(counts)))
    return np.cumsum([*rises, draw(st.integers(1, 6))]) / 8, counts


def compiled(expr):
    return float(ScalarSystem({sp.Dummy(): expr}).compile([])()[0])


@given(matrices(2), numbers)
def test_sums_and_products(drawn, factor):
    a, A, b, B = drawn
    assert a.explicit() == A and (a @ b).explicit() == A * B
    assert (factor * a - b).explicit() == factor * A - B and (a * factor + b).explicit() == factor * A + B
    assert a.entrywise(lambda x, y: x * y, b).explicit() == A.multiply_elementwise(B)
    assert (a.trace(), a.total(), a.total(lambda x: x**3 + 1)) == (A.trace(), sum(A), sum(x**3 + 1 for x in A))
    assert rp.Parisi.identity(a.blocks, a.n).explicit() == sp.eye(a.n)


@given(matrices())
def test_spectrum_determinant_and_inverse(drawn):
    a, A = drawn
    spectrum = [float(x) for x, count in zip(a.eigenvalues, a.multiplicities, strict=True) for _ in range(count)]
    assert sorted(spectrum) == pytest.approx(np.linalg.eigvalsh(np.array(A, float)), abs=1e-12)
    assert A * sp.ones(a.n, 1) == a.eigenvalues[0] * sp.ones(a.n, 1)
    assert a.det() == A.to_DM().to_field().det()
    if a.det() == 0:
        with pytest.raises(InputError, match="singular"):
            a.inverse()
    else:
        assert a.inverse().explicit() * A == sp.eye(a.n)


def test_an_empty_level_does_not_make_a_matrix_singular():
    matrix = rp.Parisi(3, [1, 3], [1], 2)
    assert 0 in matrix.eigenvalues and matrix.inverse().explicit() == sp.Matrix([[3, 1], [1, 3]]).inv()


@cache
def in_symbols(steps):
    values, sizes = sp.symbols(f"q:{steps + 2}"), (rp.n, *sp.symbols(f"x:{steps}"))
    matrix = rp.Parisi(values[-1], values[:-1], sizes[1:])
    inverse = (matrix @ matrix).inverse()
    results = [matrix.log_det(), matrix.total(sp.sin), inverse.total(), inverse.trace(), rp.sphere_trace(matrix).doit()]
    return sp.lambdify([*values, *sizes], results, cse=True)


@given(rising(100, steps=4))
def test_symbolic_sizes_give_the_same_at_whole_ones(drawn):
    values, counts = drawn
    A = by_hand(values, counts)
    log_det, inverse = np.linalg.slogdet(A)[1], np.linalg.inv(A @ A)
    expected = [log_det, np.sin(A).sum(), inverse.sum(), inverse.trace(), log_det / 2]
    assert in_symbols(len(counts) - 1)(*values, *sizes_of(counts)) == pytest.approx(expected, rel=1e-7, abs=1e-12)


def test_ten_steps_at_sizes_that_are_not_whole():
    steps = [sp.Rational(level, 13) for level in range(1, 12)]
    matrix = rp.Parisi(1, steps, steps[1:], 0)
    assert matrix @ matrix.inverse() == rp.Parisi.identity(matrix.blocks, 0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rp.Parisi(1, [0, 1]), "one more entry"),
        (lambda: rp.Parisi(1, []), "one more entry"),
        (lambda: rp.Parisi(1, 0.5), "must be a list"),
        (lambda: rp.Parisi(1, "01", [2]), "must be a list"),
        (lambda: rp.Parisi(1, {0.1, 0.7}, [2]), "must be a list"),
        (lambda: rp.Parisi(1, np.array(0.5)), "must be a list"),
        (lambda: rp.Parisi("q", [0]), "SymPy expression"),
        (lambda: rp.Parisi(1, [0, "q"], [2]), "SymPy expression"),
        (lambda: rp.Parisi(1, [0, 1], [0]), "size 0"),
        (lambda: rp.Parisi(1, [float("nan")]), "finite"),
        (lambda: rp.Parisi(1, [sp.Symbol("A", commutative=False)]), "commute"),
        (lambda: rp.Parisi(1, [0]).explicit(), "whole sizes"),
        (lambda: rp.Parisi(1, [0, 1], [2], 3).explicit(), "whole sizes"),
        (lambda: rp.Parisi(1, [0, 1], [2]) @ rp.Parisi(1, [0, 1], [3]), "cannot be combined"),
        (lambda: rp.Parisi(1, [0]) + rp.Parisi(1, [0], n=2), "cannot be combined"),
        (lambda: rp.Parisi(1, [0]) * rp.Parisi(1, [0]), "use @"),
        (lambda: rp.Parisi(1, [0]).entrywise(max, 2), "Expected a Parisi"),
        (lambda: rp.spin_trace(np.eye(2), [-1, 1]), "Expected a Parisi"),
        (lambda: rp.spin_trace(rp.Parisi(1, [0]), "spherical"), "list of values"),
        (lambda: rp.spin_trace(rp.Parisi(1, [0]), []), "finite real numbers"),
        (lambda: rp.spin_trace(rp.Parisi(1, [0]), [1, sp.I]), "finite real numbers"),
        (lambda: rp.spin_trace(rp.Parisi(1, [0]), [1, 1.0]), "twice"),
        (lambda: rp.spin_trace(rp.Parisi(1, [0]), [0, 1], energy="s^2"), "function"),
        (lambda: rp.spin_trace(rp.Parisi(1, [0]), [0, 1], energy=lambda s: 1 / s), "at the spin 0"),
        (lambda: rp.spin_trace(rp.Parisi(1, [-1]), [0, 1]), "must rise"),
        (lambda: rp.spin_trace(rp.Parisi(1, [0]), "real"), "diverges"),
        (lambda: rp.gaussian_trace(rp.Parisi(1, [2]), sp.Abs), "must rise"),
        (lambda: rp.gaussian_trace(rp.Parisi(1, [0]), lambda f: -(f**2)), "diverges"),
        (lambda: rp.gaussian_trace(rp.Parisi(1, [0]), sp.Symbol("f")), "function"),
        (lambda: rp.sphere_trace(rp.Parisi(1, [1])), "positive definite"),
        (lambda: rp.sphere_trace(rp.Parisi(1, [0], n=4), magnetisation=0.9), "positive definite"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(InputError, match=message):
        make()


SPINS = [[-1, 1], [-1, 0, 1], [0, 1], [2, -0.5, 1]]


def own_energy(s):
    return s**3 / 4 - s / 3 + abs(s - 0.25) + 2


def summed(couplings, spins):
    states = np.array(list(itertools.product(spins, repeat=len(couplings))), float)
    return logsumexp(((states @ couplings) * states).sum(axis=1) / 2 - own_energy(states).sum(axis=1))


@pytest.mark.parametrize("spins", SPINS, ids=str)
def test_the_trace_over_listed_spins(spins):
    @cache
    def trace(steps):
        values, sizes = sp.symbols(f"q:{steps + 2}", real=True), (rp.n, *sp.symbols(f"x:{steps}", real=True))
        expr = rp.spin_trace(rp.Parisi(values[-1], values[:-1], sizes[1:]), spins, energy=own_energy)
        return ScalarSystem({sp.Dummy(): expr}).compile([*values, *sizes])

    @settings(max_examples=10)
    @given(rising(8), numbers)
    def check(drawn, diagonal):
        values, counts = [*drawn[0][:-1], float(diagonal)], drawn[1]
        (found,) = trace(len(counts) - 1)(*values, *sizes_of(counts))
        assert found == pytest.approx(summed(by_hand(values, counts), spins), rel=1e-10, abs=1e-10)

    check()


@pytest.mark.parametrize(("spins", "values", "counts"), [(x, [0.25, 0.5], [3]) for x in SPINS[:3]], ids=str)
def test_the_trace_written_out(spins, values, counts):
    trace = rp.spin_trace(parisi(values, counts), spins, energy=own_energy).doit()
    assert not trace.has(Cascade)
    assert float(trace.evalf(10)) == pytest.approx(summed(by_hand(values, counts), spins), rel=1e-9)


def test_the_trace_written_out_with_a_step():
    values, counts = [0.25, 0.5, -1.0], [2, 2]
    trace = rp.spin_trace(parisi(values, counts), [-1, 0, 1], energy=own_energy).doit()
    assert compiled(trace) == pytest.approx(summed(by_hand(values, counts), [-1, 0, 1]), rel=1e-9)


def test_a_symmetric_matrix_gives_the_trace_of_sherrington_and_kirkpatrick():
    z, weights = roots_hermitenorm(200)
    limit = rp.replica_limit(rp.spin_trace(rp.ReplicaSymmetric(0, 0.64), [-1, 1], energy=lambda s: -0.3 * s) / rp.n)
    expected = np.average(np.log(2 * np.cosh(0.8 * z + 0.3)), weights=weights) - 0.32
    assert [compiled(limit), float(limit)] == pytest.approx([expected] * 2, rel=1e-11)


def test_an_action_with_a_trace_has_a_limit_that_a_system_solves():
    q = sp.Symbol("q", positive=True)
    overlaps, (z, weights) = rp.Parisi(1, [q]), roots_hermitenorm(200)
    action = rp.spin_trace(2 * overlaps, [-1, 1]) - overlaps.total(lambda entry: entry**2) / 2
    found = qn.System(rp.replica_limit(action / rp.n), unknowns={"q": (0, 1)}).solve(init={"q": 0.5})["q"]
    assert found > 0.1 and found == pytest.approx(np.average(np.tanh(np.sqrt(2 * found) * z) ** 2, weights=weights))


def test_the_limit_of_a_trace_beside_a_pole():
    trace, pole = rp.spin_trace(rp.Parisi(0, [0.5]), [-1, 1]), sp.log(1 + 3 * rp.n) / rp.n
    together = rp.replica_limit((trace + rp.n * pole) / rp.n + (pole - 3) / rp.n)
    assert compiled(together) == pytest.approx(compiled(rp.replica_limit(trace / rp.n)) + 3 - 4.5)
    with pytest.raises(InputError, match="No finite limit"):
        rp.replica_derivative(trace / rp.n)


def test_a_trace_prints_all_that_it_depends_on():
    matrix = rp.Parisi(3, [1])
    spins, fields = rp.spin_trace(matrix, [-1, 0, 1]), rp.gaussian_trace(matrix, sp.Abs)
    assert "SpinLeaf(-s**2 | s in [-1, 0, 1])" in str(spins) and r"s \in \{-1, 0, 1\}" in sp.latex(spins)
    assert "FieldLeaf(Abs(f) | f, variance = 2)" in str(fields)


def test_the_trace_over_real_spins():
    values, counts, s = [0.1, 0.3, 0.5], [2, 2], np.linspace(-3, 3, 31)
    states = np.stack(np.meshgrid(*[s] * 4), axis=-1).reshape(-1, 4)
    exponents = ((states @ by_hand(values, counts)) * states).sum(axis=1) / 2 - (states**4 / 2 - states / 3).sum(axis=1)
    trace = rp.spin_trace(parisi(values, counts), "real", energy=lambda s: s**4 / 2 - s / 3)
    assert compiled(trace) == pytest.approx(logsumexp(exponents) + 4 * np.log(0.2), rel=1e-10)


def gaussian_integral(precision, source):
    """ln of the integral of exp(source.x - x' precision x / 2)."""
    return (source @ np.linalg.solve(precision, source) - np.linalg.slogdet(precision / (2 * np.pi))[1]) / 2


@settings(max_examples=12)
@given(rising(12), numbers, numbers)
def test_quadratic_energies_are_gaussian_integrals(drawn, tilt, mean):
    matrix, A = parisi(*drawn), by_hand(*drawn)
    one, unit, b, a = np.ones(len(A)), np.eye(len(A)), float(tilt), float(A.sum(axis=0)[0] + 1)

    def energy(x):
        return a * x**2 / 2 + tilt * x + 2

    spins = rp.spin_trace(matrix, "real", energy=energy)
    assert float(spins) == pytest.approx(gaussian_integral(a * unit - A, -b * one) - 2 * len(A), rel=1e-11)
    precision = np.linalg.inv(A)
    source = precision @ one * float(mean)
    expected = gaussian_integral(precision + a * unit, source - b * one) - gaussian_integral(precision, source)
    assert float(rp.gaussian_trace(matrix, energy, mean=mean)) == pytest.approx(expected - 2 * len(A), rel=1e-10)


@pytest.mark.parametrize(("values", "counts"), [([0.3, 1], [2]), ([0.2, 0.5, 1], [2, 2]), ([0, 0, 0.7], [2, 3])])
def test_the_trace_over_normal_fields(values, counts):
    """The weight 2 + cos f is a sum of three exponentials, each of which has a normal average."""
    A = by_hand(np.array(values, float), counts)
    k = np.array(list(itertools.product([-1, 0, 1], repeat=len(A))))
    terms = np.where(k, 0.5, 2).prod(axis=1) * np.cos(0.4 * k.sum(axis=1)) * np.exp(-((k @ A) * k).sum(axis=1) / 2)
    trace = rp.gaussian_trace(parisi(values, counts), lambda f: -sp.log(2 + sp.cos(f)), mean=0.4)
    assert compiled(trace) == pytest.approx(np.log(terms.sum()), rel=1e-10)


def test_a_wall_gives_the_chance_of_an_orthant():
    trace = rp.gaussian_trace(rp.Parisi(1, [0.6], n=3), lambda f: sp.Piecewise((0, f > 0), (sp.oo, True)))
    assert compiled(trace) == pytest.approx(np.log(1 / 8 + 3 * np.arcsin(0.6) / (4 * np.pi)), rel=1e-10)


@settings(max_examples=12)
@given(rising(12), st.floats(-1, 1))
def test_the_trace_over_the_sphere_is_a_determinant(drawn, share):
    values, counts = drawn[0] / drawn[0][-1], drawn[1]
    m = share * np.sqrt(values[0])
    trace = rp.sphere_trace(parisi(values, counts), magnetisation=m)
    expected = np.linalg.slogdet(by_hand(values, counts) - m**2)[1] / 2
    assert [float(trace), compiled(trace)] == pytest.approx([expected] * 2, abs=1e-11)


def test_the_trace_over_the_sphere_is_an_entropy():
    """In N dimensions, one coordinate of a point on the sphere has a beta distribution."""
    N, q, m = 1e9, 0.6, 0.5

    def log_density(t):
        return (N - 3) / 2 * np.log1p(-(t**2)) - betaln(0.5, (N - 1) / 2)

    # The two means, and then the cosine between what is left of the two points.
    pair = 2 * log_density(m) + log_density((q - m**2) / (1 - m**2))
    assert float(rp.sphere_trace(rp.Parisi(1, [q], n=2))) == pytest.approx(log_density(q) / N, abs=1e-7)
    assert float(rp.sphere_trace(rp.Parisi(1, [q], n=2), magnetisation=m)) == pytest.approx(pair / N, abs=1e-7)
