"""Sums over n replicas of one site, which a Parisi matrix couples. Each logarithm is n times a `Cascade`."""

from collections.abc import Callable, Iterable

from sympy import Add, Expr, S, Symbol, expand_mul

from quenched.errors import InputError
from quenched.expressions.symbols import Reserved
from quenched.replicas.cascade import Cascade
from quenched.replicas.leaves import FieldLeaf, OriginLeaf, SpinLeaf, leaf_of
from quenched.replicas.matrices import ExprLike, ReplicaSymmetric, symbolic
from quenched.replicas.parisi import Parisi, as_parisi

SPIN, PATTERN_FIELD = Reserved("s", real=True), Reserved("f", real=True)
Energy = Callable[[Symbol], ExprLike]


def spin_values(spins: Iterable[ExprLike]) -> tuple[Expr, ...]:
    """Distinct real numbers, in rising order."""
    if isinstance(spins, str) or not isinstance(spins, Iterable):
        raise InputError(f"spins must be a list of values, not {spins!r}.")
    values = [symbolic(value, "A spin") for value in spins]
    if not values or not all(value.is_number and value.is_real for value in values):
        raise InputError(f"spins must be a list of finite real numbers, not {values}.")
    if len({float(value) for value in values}) < len(values):
        raise InputError(f"spins lists a value twice: {values}. Give each once, and weigh it with its energy.")
    return tuple(sorted(values))


def spin_trace(
    couplings: Parisi | ReplicaSymmetric, spins: Iterable[ExprLike] | str, *, energy: Energy | None = None
) -> Expr:
    """ln of the sum over s_1, ..., s_n of exp(s' couplings s / 2 - sum of energy(s_a)).

    `spins` lists the values of one spin, or is "real" for an integral. Each level of blocks is decoupled by one
    Gaussian field (Hubbard and Stratonovich).
    """
    matrix, values = as_parisi(couplings), () if isinstance(spins, str) and spins == "real" else spin_values(spins)
    *variances, inner = matrix.rises
    own = S.Zero if energy is None else symbolic(energy(SPIN), "The energy")
    constant, field, rest = S.Zero, S.Zero, S.Zero
    for term in (*Add.make_args(expand_mul(own, deep=False)), -inner * SPIN**2 / 2):
        factor, part = term.as_independent(SPIN, as_Add=False)
        if not part.has(SPIN) or len({part.subs(SPIN, value) for value in values}) == 1:
            constant -= factor * part.subs(SPIN, values[0] if values else 0)
        elif part == SPIN:
            field -= factor
        else:
            rest += term
    leaf = leaf_of(SpinLeaf, rest, SPIN, S.Zero, *values)
    return matrix.n * (constant + Cascade(leaf, field, variances, matrix.sizes[:-1]))


def gaussian_trace(covariance: Parisi | ReplicaSymmetric, energy: Energy, *, mean: ExprLike = 0) -> Expr:
    """ln of the average of exp(-sum of energy(f_a)), over normal f_1, ..., f_n with this covariance and one mean."""
    matrix = as_parisi(covariance)
    *variances, inner = matrix.rises
    leaf = leaf_of(FieldLeaf, symbolic(energy(PATTERN_FIELD), "The energy"), PATTERN_FIELD, inner)
    return matrix.n * Cascade(leaf, symbolic(mean, "The mean"), variances, matrix.sizes[:-1])


def sphere_trace(overlaps: Parisi | ReplicaSymmetric, *, magnetisation: ExprLike = 0) -> Expr:
    """ln det(overlaps - magnetisation^2) / 2: the entropy a spin of n points on the sphere with these overlaps.

    The measure is normalised, and the diagonal is 1. `doit` gives the closed form.
    """
    square = symbolic(magnetisation, "The magnetisation") ** 2
    matrix = as_parisi(overlaps).entrywise(lambda entry: entry - square)
    *variances, inner = matrix.rises
    return -matrix.n * Cascade(leaf_of(OriginLeaf, S.Zero, SPIN, inner), S.Zero, variances, matrix.sizes[:-1])
