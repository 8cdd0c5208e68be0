"""From the Hamiltonian to the action of n replicas, which is a function of their overlaps."""

from sympy import Add, Eq, Expr, S, Tuple, log, pi

from quenched.derivation.steps import equation
from quenched.errors import InputError
from quenched.expressions.polynomials import quadratic
from quenched.expressions.spelling import respell
from quenched.expressions.symbols import n, user_symbol
from quenched.models.derivation import notation as nt
from quenched.models.derivation.notation import N, alpha, beta
from quenched.models.hamiltonian import Hamiltonian
from quenched.replicas.jumps import jumps_at, switches


def write_energy(model: Hamiltonian) -> Tuple:
    """H, and the covariance of its Gaussian part."""
    m = user_symbol("m")
    if model.signal is not None and any(jumps_at(model.signal, g, m) for g in switches(model.signal, m)):
        raise InputError(f"signal = {model.signal} jumps, and no saddle point lies on a jump. Smooth it, as by tanh.")
    letters = {user_symbol(name): x for name, x in zip("sqmf", (nt.s_i, nt.q, nt.m, nt.f_mu), strict=True)}
    terms = {name: respell(term).xreplace(letters) for name, term in model.terms.items() if term != 0}
    forms = {"site": nt.OverSites, "couplings": lambda _: nt.H_J, "signal": N.__mul__, "patterns": nt.OverPatterns}
    lines = [equation(nt.H, Add(*(forms[name](term) for name, term in terms.items())))]
    return Tuple(*lines, *([equation(nt.COVARIANCE, N * terms["couplings"])] if "couplings" in terms else []))


def average_disorder(energy: Tuple) -> Eq:
    """[Z^n]. A Gaussian energy leaves half its variance, and independent patterns leave a power of one average."""
    sides = {line.lhs: line.rhs for line in energy}
    local, extensive = S.Zero, S.Zero
    for term in Add.make_args(sides[nt.H]):
        if isinstance(term, nt.OverSites):
            local -= beta * nt.OverSites(nt.OverReplicas(term.args[0].xreplace({nt.s_i: nt.s_ia})))
        elif isinstance(term, nt.OverPatterns):
            extensive += alpha * nt.FieldMean(-beta * nt.OverReplicas(term.args[0].xreplace({nt.f_mu: nt.f_a})))
        elif term == nt.H_J:
            extensive += beta**2 * nt.OverPairs(sides[nt.COVARIANCE].xreplace({nt.q: nt.q_ab}) / N) / 2
        elif term != 0:
            extensive -= beta * nt.OverReplicas(term.xreplace({nt.m: nt.m_a}) / N)
    return equation(nt.MOMENT, nt.StateTrace(local + N * extensive))


def decouple_sites(moment: Eq, spherical: bool) -> Eq:
    """The action Phi_n, whose stationary value is ln [Z^n] / N: the entropy of given overlaps, and their energy."""
    exponent = moment.rhs.args[0]
    extensive = exponent.coeff(N)
    local = (exponent - N * extensive).replace(nt.OverSites, lambda each: each.xreplace({nt.s_ia: nt.s_a}))
    if spherical and (on_sphere := _quadratic_on_sphere(local)) is not None:
        energy = extensive + on_sphere
        return equation(nt.ACTION, energy + nt.LogDeterminant(nt.q_ab - nt.m_a * nt.m_b * int(energy.has(nt.m_a))) / 2)
    coupling, constraint = nt.OverPairs(nt.q_hat_ab * nt.s_a * nt.s_b) / 2, nt.OverPairs(nt.q_hat_ab * nt.q_ab) / 2
    if extensive.has(nt.m_a):
        coupling += nt.OverReplicas(nt.m_hat_a * nt.s_a)
        constraint += nt.OverReplicas(nt.m_hat_a * nt.m_a)
    area = n * (1 + log(2 * pi)) / 2 if spherical else 0
    return equation(nt.ACTION, extensive - constraint + nt.SiteTrace(local + coupling) - area)


def _quadratic_on_sphere(local: Expr) -> Expr | None:
    """The mean over the sites of a quadratic in the spin, which m_a and the constraint fix. None for any other."""
    means = {}
    for total in local.atoms(nt.OverReplicas):
        if (terms := quadratic(total.args[0], nt.s_a)) is None:
            return None
        means[total] = nt.OverReplicas(terms[0] + terms[1] * nt.m_a + terms[2] / 2)
    return local.xreplace(means)
