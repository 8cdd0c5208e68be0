"""Non-commuting symbols keep their order, and sums of undefined functions are rearranged only as any measure allows."""

import random
from itertools import permutations

import numpy as np
import pytest
import sympy as sp
from sympy.combinatorics import Permutation

import quenched as qn
from quenched import claims
from quenched.verification import words
from quenched.verification.linearity import by_linearity

A, B, C = LETTERS = sp.symbols("A B C", commutative=False)
t = sp.Symbol("t", positive=True)


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        (A * B, B * A, "refuted"),
        (A * B, "B*A", "refuted"),
        (A * B - B * A, 0, "refuted"),
        ((A + B) ** 2, "A**2 + 2*A*B + B**2", "refuted"),
        ((A + B) ** 2, "A**2 + A*B + B*A + B**2", "proved"),
        ((A**-1 + t * B) ** -1, A - A * (A + B**-1 / t) ** -1 * A, "proved"),
        ((A**-1 + t * B) ** -1, A - A**2 * (A + B**-1 / t) ** -1, "refuted"),
        (A - (A**-1 + (B**-1 - A) ** -1) ** -1, A * B * A, "proved"),  # Hua's identity
        ([A * (1 + B * A) ** -1, t], [(1 + A * B) ** -1 * A, "t"], "proved"),
        (A * B + A / 10**60, A * B, "undecided"),
        ((A * B - B * A) ** -1 * A * B, 1 + (A * B - B * A) ** -1 * B * A, "checked"),
        (sp.exp(A) ** 2, sp.exp(2 * A), "proved"),
        (A * B, sp.Symbol("A") * B, "proved"),
    ],
)
def test_verdicts(first, second, status):
    assert qn.verify(first, second).status == status


def test_the_order_parameters_against_text():
    fields = qn.derive("gaussian").order_parameters
    assert qn.verify(fields["G"], "K/(1 + p*delta_Q_hat*K)").status == "proved"
    assert qn.verify(fields["V"], "-G**2*p*Q_hat").status == "refuted"


def test_what_has_no_rule_is_refused():
    with pytest.raises(qn.InputError, match="added, multiplied and inverted"):
        qn.verify(sp.exp(A) * sp.exp(B), sp.exp(A + B))
    with pytest.raises(qn.InputError, match="Only an equation"):
        claims.at_most("a", A * B, B * A)
    with pytest.raises(qn.InputError, match="function"):
        qn.verify(A * B, lambda: 1)


def test_a_misprint_and_a_neglected_term():
    assert claims.equal("a", (A * B) ** -1, "1/B/A", printed=claims.Misprint("1/A/B")).status == "erratum"
    assert claims.approximation("a", A * (B + C), A * B, assuming="C is small", neglect={"C": 0}).status == "proved"


def test_an_identity_of_small_matrices_only_is_not_proved():
    """The alternating sum over four factors vanishes for all 2 x 2 matrices (Amitsur and Levitzki)."""
    letters = sp.symbols("a:d", commutative=False)
    total = sum(Permutation(p).signature() * sp.Mul(*(letters[i] for i in p)) for p in permutations(range(4)))
    assert not words.is_zero(total, list(letters))


@pytest.mark.parametrize("seed", range(20))
def test_the_zero_test_against_explicit_matrices(seed):
    rng = random.Random(seed)
    matrices = dict(zip(LETTERS, np.random.default_rng(seed).normal(size=(3, 6, 6)), strict=True))

    def word():
        return rng.choice(LETTERS) * (rng.randint(1, 3) + rng.choice(LETTERS)) ** rng.choice([-1, 1])

    def value(node):
        if node.is_Atom:
            return matrices[node] if node.is_Symbol else float(node) * np.eye(6)
        if node.is_Pow:
            return np.linalg.matrix_power(value(node.base), int(node.exp))
        parts = [value(part) for part in node.args]
        return sum(parts) if node.is_Add else np.linalg.multi_dot(parts)

    X, Y = word(), word()
    for difference in (X * (1 + Y * X) ** -1 - (1 + Z) ** -1 * X for Z in (X * Y, Y * X)):
        assert words.is_zero(difference, list(LETTERS)) == (np.abs(value(difference)).max() < 1e-7)


i, j, k, N, M = sp.symbols("i j k N M", integer=True, positive=True)
F, H, x = sp.Function("F"), sp.Function("H"), sp.Symbol("x", real=True)


def over(term, *indices, end=N):
    return sp.Sum(term, *((index, 1, end) for index in indices))


SUMS = [
    (over(t * F(i) + H(i), i), t * over(F(j), j) + over(H(k), k), True),
    (over(F(i), i) ** 2, over(F(i) * F(j), i, j), True),
    (over(F(i), i) ** 2, over(F(i) ** 2, i), False),
    (over(F(i, j) * H(i), i, j), over(F(j, i) * H(j), i, j), True),
    (over(F(i, j) * H(i), i, j), over(F(j, i) * H(i), i, j), False),
    (over(over(F(i, j), j) ** 2, i), over(F(k, i) * F(k, j), k, i, j), True),
    (over(over(F(i, j), j) ** 2, i), over(F(i, k) * F(j, k), k, i, j), False),
    (over(over(F(i, j), j), i, end=M), over(over(F(i, j), i, end=M), j), True),
    (over(over(F(i, j), j), i, end=M), over(over(F(i, j), j, end=M), i), False),
    (over(over(F(i, j), j, end=i), i), over(over(F(i, j), i, end=j), j), False),
    (over(H(i) * over(F(i, j) / over(F(i, k), k), j), i), over(H(i), i), True),
    (over(F(i) + 1, i), over(F(i), i) + 1, False),
    (over(F(i) + x, i), over(F(i), i) + N * x, True),
]


@pytest.mark.parametrize(("first", "second", "equal"), SUMS)
def test_sums_against_their_terms(first, second, equal):
    assert (sp.cancel((first - second).subs({N: 3, M: 2}).doit()) == 0) == equal
    assert (sp.expand(by_linearity(first - second)) == 0) == equal


def test_integrals_are_split_but_not_exchanged():
    z = sp.Symbol("z", real=True)
    assert by_linearity(sp.Integral(t * F(x), (x, 0, 1)) - t * sp.Integral(F(z), (z, 0, 1))) == 0
    assert by_linearity(sp.Integral(F(x, z), (x, 0, 1), (z, 0, 1)) - sp.Integral(F(x, z), (z, 0, 1), (x, 0, 1))) != 0
    assert by_linearity(sp.Integral(F(x), (x, 0, 1)) - sp.Sum(F(k), (k, 0, 1))) != 0


def test_a_coefficient_that_the_proof_cannot_use_leaves_the_claim_true():
    root = sp.sqrt(2)
    assert qn.verify((root * A + B) ** 2, 2 * A * A + B * B + root * (A * B + B * A)).status == "proved"
    assert qn.verify(sp.Symbol("y") ** 2 * A * B, A * B, {"y": {-1, 1}}).status == "checked"


@pytest.mark.parametrize("turn", [sp.adjoint, sp.transpose, sp.conjugate])
def test_one_operator_is_not_taken_for_a_real_number(turn):
    with pytest.raises(qn.InputError, match="added, multiplied and inverted"):
        qn.verify(turn(A), A)


def test_a_sum_whose_ends_both_move_is_not_exchanged():
    i, j, k, N = sp.symbols("i j k N", integer=True)
    F, g = sp.Function("F"), sp.Function("g")
    inner = {end: sp.Sum(F(j), (j, -end, end)) for end in (i, k)}
    first, second = (sp.Sum(g(i, k) * inner[end], (i, 1, N), (k, 1, N)) for end in (i, k))
    outer = sp.Sum(inner[i], (i, 1, N))
    assert by_linearity(outer * first - outer * second) != 0
