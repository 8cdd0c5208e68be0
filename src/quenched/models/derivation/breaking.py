"""From the action to the free energy: Parisi's ansatz, the limit n -> 0, and the limit of zero temperature."""

from sympy import Add, Dummy, Eq, Expr, Mul, S, Symbol, expand_mul, factor_terms, powsimp

from quenched.derivation.steps import equation
from quenched.expressions.symbols import n
from quenched.models.derivation import notation as nt
from quenched.models.derivation.notation import Ansatz, beta
from quenched.models.hamiltonian import Hamiltonian
from quenched.replicas import Parisi, gaussian_trace, replica_limit, sphere_trace, spin_trace
from quenched.replicas.cascade import Cascade, LevelAverage, Recursive, masks_for, unmasked
from quenched.replicas.leaves import SpinLeaf

_eps = Dummy("eps", positive=True)
_ALIKE = {nt.m_a: nt.m, nt.m_hat_a: nt.m_hat}


def self_overlap(model: Hamiltonian) -> Expr:
    """The mean of s^2: a number where the spins fix it, and else an unknown."""
    squares = {S.One} if model.spins == "spherical" else {value**2 for value in model.values}
    return squares.pop() if len(squares) == 1 else nt.q_d


def parisi_ansatz(action: Eq, model: Hamiltonian, ansatz: Ansatz) -> Eq:
    """Phi_n where the overlaps and their conjugates are Parisi matrices, and all replicas have one magnetisation."""
    overlaps = Parisi(self_overlap(model), ansatz.overlaps, ansatz.breakpoints)
    # Where every spin has the same square, the diagonal of the conjugates cancels, and may be anything.
    idle = bool(model.values) and overlaps.diagonal.is_number
    conjugates = Parisi(S.Zero if idle else nt.q_hat_d, ansatz.conjugates, ansatz.breakpoints)

    def matrix(entry: Expr) -> Parisi:
        return overlaps.entrywise(lambda a, b: entry.xreplace({nt.q_ab: a, nt.q_hat_ab: b}), conjugates)

    def one_replica(exponent: Expr, variable: Symbol, new: Symbol) -> Expr:
        own = exponent.replace(nt.OverPairs, lambda _: S.Zero).replace(nt.OverReplicas, lambda each: each)
        return -own.xreplace(_ALIKE | {variable: new})

    def written(term: Expr) -> Expr:
        if isinstance(term, nt.OverPairs):
            return matrix(term.args[0]).total()
        if isinstance(term, nt.OverReplicas):
            return n * term.args[0].xreplace(_ALIKE)
        if isinstance(term, nt.FieldMean):
            return gaussian_trace(overlaps, lambda f: one_replica(term.args[0], nt.f_a, f))
        if isinstance(term, nt.LogDeterminant):
            return 2 * sphere_trace(matrix(term.args[0].xreplace(_ALIKE | {nt.m_b: nt.m})))
        if isinstance(term, nt.SiteTrace):
            (pairs,) = term.atoms(nt.OverPairs)
            entry = 2 * term.args[0].coeff(pairs) * pairs.args[0] / (nt.s_a * nt.s_b)
            return spin_trace(
                matrix(entry), model.values or "real", energy=lambda s: one_replica(term.args[0], nt.s_a, s)
            )
        return term

    return equation(nt.ACTION, Add(*(Mul(*map(written, Mul.make_args(term))) for term in Add.make_args(action.rhs))))


def no_replicas(action: Eq) -> Eq:
    """-beta F, the limit of Phi_n / n."""
    return equation(-beta * nt.F, Add(*(replica_limit(term / n) for term in Add.make_args(action.rhs))))


def zero_temperature(free_energy: Eq, diagonal: Expr, ansatz: Ansatz) -> Eq:
    """-F as beta grows."""
    limit = frozen_limit(free_energy.rhs / beta, diagonal, ansatz)
    return equation(-nt.F, _by_breakpoint(limit, Ansatz(ansatz.breaking, True)))


def frozen_limit(expr: Expr, diagonal: Expr, ansatz: Ansatz) -> Expr:
    """The limit of infinite beta at fixed y = beta x and chi = beta (q_d - q_k), with the conjugates rescaled."""
    last = ansatz.conjugates[-1]
    scaling = {beta: 1 / _eps, ansatz.overlaps[-1]: diagonal - _eps * nt.chi, nt.m_hat: nt.m_hat / _eps}
    scaling |= {r: r / _eps**2 for r in ansatz.conjugates} | {nt.q_hat_d: last / _eps**2 + nt.q_hat_d / _eps}
    scaling |= {x: _eps * y for x, y in zip(ansatz.breakpoints, Ansatz(ansatz.breaking, True).breakpoints, strict=True)}
    masks = masks_for(expr)
    frozen = {node: _frozen(node.xreplace(scaling)) for node in masks}
    scaled = expr.xreplace(scaling | {node: masks[node] * _eps ** frozen[node][1] for node in masks})
    return _limit(scaled).xreplace({masks[node]: frozen[node][0] for node in masks})


def _limit(expr: Expr) -> Expr:
    return powsimp(replica_limit(expand_mul(expr), _eps), combine="exp")


def _frozen(node: Recursive) -> tuple[Recursive, int]:
    """Laplace's method: the node is a frozen one times this power of eps. Each phi is of the order of beta.

    So is the field of a spin, while that of a pattern stays finite.
    """
    cascade, leaf = node.cascade, node.cascade.leaf
    field = _eps if isinstance(leaf, SpinLeaf) else S.One
    cold = leaf.func(_limit(_eps * leaf.expr), leaf.variable, _limit(leaf.inner / _eps), S.One, *leaf.values)
    variances = [_limit(field**2 * v) for v in cascade.variances]
    frozen = Cascade(cold, _limit(field * cascade.mean), variances, [_limit(x / _eps) for x in cascade.breakpoints])
    if not isinstance(node, LevelAverage):
        return frozen, -1
    order, power = map(int, node.args[2:])
    return LevelAverage(frozen, *node.args[1:]), (order * isinstance(leaf, SpinLeaf) - 1) * power


def _by_breakpoint(expr: Expr, ansatz: Ansatz) -> Expr:
    masks = masks_for(expr)
    parts = expand_mul(expr.xreplace(masks)).collect(ansatz.breakpoints, evaluate=False)
    total = Add(*(part if y == 1 else y * factor_terms(part) for y, part in parts.items()))
    return unmasked(total, masks)
