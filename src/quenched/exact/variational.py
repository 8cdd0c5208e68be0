"""The variational side for the Wiener process without noise, from the engine's equations (J D.9-D.15)."""

from functools import cache

import sympy as sp

from quenched.derivation import derive_equations
from quenched.derivation.fluctuations import two_point_terms
from quenched.derivation.likelihood import read_likelihood
from quenched.expressions.symbols import G, R, V, m, y

potential = sp.Symbol("U", positive=True)
correlation = sp.Symbol("rho", positive=True)


@cache
def log_det() -> sp.Expr:
    """ln det(1 + K U) for a constant U. Its slope is [G] (D.11, D.12).

    K^-1 is minus the second derivative, on functions that vanish at 0 and are flat at 1. Solve u'' = U u from u(0) = 0
    and u'(0) = 1. Then u'(1) is 1 at U = 0 and vanishes wherever -U is an eigenvalue of K^-1, so it is the determinant
    (Gelfand and Yaglom).
    """
    value, slope = state = sp.Matrix(sp.symbols("u v"))
    flow = sp.Matrix([slope, potential * value]).jacobian(state)
    _, end_slope = flow.exp() * sp.Matrix([0, 1])
    return sp.log(end_slope)


@cache
def _log_det_for_large_m() -> sp.Expr:
    """Its leading term, a power of U. The next is a constant, which vanishes once divided by m."""
    power = sp.limit(potential * log_det().diff(potential) / log_det(), potential, sp.oo)
    return sp.limit(log_det() / potential**power, potential, sp.oo) * potential**power


@cache
def _local(name: str) -> sp.Expr:
    """One of the derived equations of the Gaussian likelihood, without noise and with every label 0."""
    likelihood = read_likelihood("gaussian")
    zero = dict.fromkeys((R, V, y, likelihood.parameters["noise"]), sp.S.Zero)
    return derive_equations(likelihood, "bayes").equations[name].xreplace(zero)


def equations(determinant: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """[G] (D.11), delta_Q_hat (D.10) and the free energy (D.9), in m and the potential, from a `log_det`."""
    variance = determinant.diff(potential)
    conjugate, local = (_local(name).xreplace({G: variance}) for name in ("delta_Q_hat", "free_energy"))
    return variance, conjugate, (determinant - potential * variance) / 2 + local


@cache
def for_large_m() -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """The potential (D.13), [G] (D.14) and the free energy (D.15), in m."""
    variance, conjugate, free_energy = equations(_log_det_for_large_m())
    (solution,) = sp.solve(potential - conjugate, potential, simplify=False)
    return solution, variance.xreplace({potential: solution}), free_energy.xreplace({potential: solution})


@cache
def corrections() -> tuple[sp.Expr, sp.Expr]:
    """Integrands over the correlation, from 0 to 1, for the limits of J53 / m and of m times the correction to [G].

    Far from the ends G(x, x') = G rho with rho = exp(-sqrt(U) |x - x'|), so that dx' = 2 d(rho) / (rho sqrt(U)).
    """
    terms = two_point_terms("bayes")
    size, _, g, A, V1, G1, _, g2, A2, V2, G2, V12, G12 = terms.symbols
    variance, conjugate, _ = equations(_log_det_for_large_m())
    values = dict.fromkeys((g, g2, V1, V2, V12), sp.S.Zero) | {size: m, G12: variance * correlation}
    values |= dict.fromkeys((A, A2), conjugate / m) | dict.fromkeys((G1, G2), variance)
    J53 = terms.free_energy_correction.xreplace(values) * 2 / (correlation * sp.sqrt(potential))
    # With U0 added, U = delta_Q_hat(U) + U0.
    shift = 2 * J53.diff(potential) / (1 - conjugate.diff(potential))
    solved = {potential: for_large_m()[0]}
    return large_m_limit(J53.xreplace(solved) / m), large_m_limit(shift.xreplace(solved) * m)


def large_m_limit(expression: sp.Expr) -> sp.Expr:
    """The limit of a polynomial in 1 / m, once psi(m + 1) is replaced by its leading term ln m."""
    inverse = sp.Dummy(positive=True)
    expanded = sp.expand(expression.xreplace({sp.polygamma(0, m + 1): sp.log(m)}))
    return sp.Poly(expanded.xreplace({m: 1 / inverse}), inverse).eval(0)
