"""The replicon (de Almeida-Thouless) condition for the stability of replica symmetry."""

from collections.abc import Callable

from sympy import Add, Expr, Mul, exp, expand

from quenched.derivation.potential import L
from quenched.derivation.steps import Step, equation, label
from quenched.derivation.variation import Variation
from quenched.expressions.symbols import G, R, V, n, w
from quenched.replicas import GaussianAverage, ReplicaGaussian, field, replica_limit

G12, V12 = label("G12"), label("V12")
R2, V2, G2 = label("R2"), label("V2"), label("G2")

TWO_POINTS = ReplicaGaussian([R, R2], thermal=[[G, G12], [G12, G2]], disorder=[[V, V12], [V12, V2]])


def _replicon_eigenvalue(entry: Callable[[int, int], Expr]) -> Expr:
    """For a symmetric matrix on pairs of replicas, given its entry between the pairs (1, 2) and (a, b).

    On perturbations whose rows sum to 0 it acts as M_(12)(12) - 2 M_(12)(13) + M_(12)(34).
    """
    return entry(1, 2) - 2 * entry(1, 3) + entry(3, 4)


def replicon(variation: Variation) -> tuple[Expr, Step]:
    """The local factor m E[L''^2] of the replicon operator, and the step that finds it."""
    power = variation.partition**n

    def conjugate_response(a: int, b: int) -> Expr:
        # By Price's theorem d/dQ_ab is d^2/df_a df_b under the average, and replica a's factor Z takes d/df_a as d/dw.
        orders = [[1, 2, a, b].count(replica) for replica in {1, 2, a, b}]
        return Mul(*(exp(L).diff(w, order) / exp(L) for order in orders)) * exp(n * L)

    def moment_response(a: int, b: int) -> Expr:
        here, there = field(1) * field(2), field(a, 1) * field(b, 1)
        return TWO_POINTS.average(here) * TWO_POINTS.average(there) - TWO_POINTS.average(here * there)

    marked = expand(replica_limit(_replicon_eigenvalue(conjugate_response))).factor()
    weighted = [term for term in Add.make_args(variation.energy) if term.has(GaussianAverage)]
    local = Add(*weighted).xreplace({power: marked})
    nonlocal_part = expand(_replicon_eigenvalue(moment_response))
    step = Step(
        "Stability of replica symmetry",
        "Perturb Q_ab with rows that sum to 0 (the replicon). J19 turns that into a change of Q_hat_ab at x', and "
        "Wick's theorem turns this back into a change of Q_ab at x. The solution is stable while the round trip, "
        "the operator Lambda(x, x') p(x') with the average taken at x', has no eigenvalue of 1 or more.",
        equation("Lambda", local * nonlocal_part),
    )
    return local * nonlocal_part / G12**2, step
