"""The replicon (de Almeida-Thouless) condition for the stability of replica symmetry."""

from sympy import Add, Derivative, Dummy, Expr, Integer, KroneckerDelta, S, Sum, Tuple, exp, expand

from quenched.derivation.ensemble import BoundParts
from quenched.derivation.potential import L, split_exponent
from quenched.derivation.steps import Step, equation, label
from quenched.derivation.variation import Variation
from quenched.errors import InputError
from quenched.expressions.polynomials import coefficients
from quenched.expressions.symbols import G, R, V, f, w
from quenched.replicas import GaussianAverage, ReplicaGaussian, field, replica_limit
from quenched.replicas.fields import Field

G12, V12 = label("G12"), label("V12")
R2, V2, G2 = label("R2"), label("V2"), label("G2")

TWO_POINTS = ReplicaGaussian([R, R2], thermal=[[G, G12], [G12, G2]], disorder=[[V, V12], [V12, V2]])


# The replicon is the matrix P = (e1 - e2)(e3 - e4)' + its transpose, whose rows sum to 0. Adding delta P to the
# covariance adds delta d^2/(ds dt) under an average (Price), where s and t shift the four replicas like this.
_s, _t = Dummy("s", real=True), Dummy("t", real=True)
_SHIFTS = {1: _s, 2: -_s, 3: _t, 4: -_t}
_HIGHEST_POWER = 16


def replicon(bound: BoundParts, variation: Variation, measure: ReplicaGaussian) -> tuple[Expr, Step]:
    """The kernel Lambda(x, x') of the replicon operator, from the second variation of the bound along P."""
    shifted = measure.average(bound.hamiltonian.replace(lambda part: isinstance(part, Sum), _shift))
    second = Add(*map(_second_variation, Add.make_args(replica_limit(_in_potential(shifted, variation.partition)))))

    # f' P f / 2 is what a change of Q_hat along P adds to H0. Its covariance is the response of the trial measure.
    here, there = ((field(1, point) - field(2, point)) * (field(3, point) - field(4, point)) for point in (0, 1))
    covariance = expand(TWO_POINTS.average(here * there) - TWO_POINTS.average(here) * TWO_POINTS.average(there))
    norm = here.xreplace({field(a): shift for a, shift in _SHIFTS.items()}).diff(_s).diff(_t)
    kernel = -second * covariance / (bound.weight * norm**2)
    return kernel, Step(
        "Stability of replica symmetry",
        "Add delta P to Q_ab, where the rows of P sum to 0 (the replicon). The second variation of <H>_0 turns that "
        "into a change of Q_hat_ab at x', and the trial measure's covariance of f P f / 2 turns this back into a "
        "change of Q_ab at x. The solution is stable while the round trip, the operator Lambda(x, x') p(x') with the "
        "average taken at x', has no eigenvalue of 1 or more.",
        Tuple(
            equation(Derivative(label("<H>_0"), label("delta"), 2, evaluate=False), second),
            equation("cov(fPf/2)", covariance),
            equation("Lambda", kernel),
        ),
    )


def _second_variation(term: Expr) -> Expr:
    """(d^2/ds dt)^2 at s = t = 0, of a polynomial in them or of its average."""
    factor, average = term.as_independent(GaussianAverage, as_Add=False)
    part = factor * average.expr if isinstance(average, GaussianAverage) else term
    for shift in (_s, _t):
        terms = coefficients(part, shift, _HIGHEST_POWER)
        if terms is None:
            raise InputError(f"No rule gives the second variation of {term}.")
        part = 2 * terms[2] if len(terms) > 2 else S.Zero
    return average.of(expand(part)) if isinstance(average, GaussianAverage) else expand(part)


def _shift(loop: Sum) -> Expr:
    """A sum over replicas, with the fields of the marked ones moved."""
    if len(loop.variables) > 1:
        moves = {
            part: Add(*(KroneckerDelta(part.args[0], a) * by for a, by in _SHIFTS.items()))
            for part in loop.atoms(Field)
        }
        return loop.xreplace({part: part + move for part, move in moves.items()})
    terms = {a: loop.function.xreplace({loop.variables[0]: Integer(a)}) for a in _SHIFTS}
    return loop + Add(*(term.xreplace({field(a): field(a) + _SHIFTS[a]}) - term for a, term in terms.items()))


def _in_potential(average: Expr, partition: GaussianAverage) -> Expr:
    """To shift a replica's field in its weight is to shift w, so its average is Z(w + shift), to second order."""
    slope, bend = expand(exp(L).diff(w) / exp(L)), expand(exp(L).diff(w).diff(w) / exp(L))
    own, known = split_exponent(partition.expr)[0], {}
    shifts = {expand(own.xreplace({f: f + by})): by for by in (0, *_SHIFTS.values())}
    for inner in (part for part in average.atoms(GaussianAverage) if part.mean == w):
        shift = shifts[expand(split_exponent(inner.expr)[0])]
        known[inner] = (exp(L) * (1 + shift * slope + shift**2 * bend / 2)).xreplace({G: inner.variance})
    return average.xreplace(known)
