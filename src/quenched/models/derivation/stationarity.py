"""From the free energy to its saddle-point equations, and to what a solution of them reports."""

from collections import defaultdict
from collections.abc import Sequence

from sympy import Add, Eq, Expr, S, Symbol, Tuple, cancel, expand_mul, powsimp

from quenched.derivation.steps import equation, label
from quenched.models.derivation import notation as nt
from quenched.models.derivation.notation import Ansatz, beta
from quenched.replicas.cascade import Cascade, LevelAverage, masks_for, unmasked
from quenched.replicas.leaves import FieldLeaf, OriginLeaf


def site_cascade(free_energy: Expr) -> Cascade:
    """That of the spins, or of the sphere's determinant."""
    return next(node for node in free_energy.atoms(Cascade) if not isinstance(node.leaf, FieldLeaf))


def unknowns_of(free_energy: Expr, ansatz: Ansatz) -> list[Symbol]:
    """Those that occur, in the order of their equations."""
    every = [nt.m, nt.q_d, *ansatz.overlaps, nt.chi, *ansatz.breakpoints, nt.m_hat, nt.q_hat_d, *ansatz.conjugates]
    return [symbol for symbol in every if symbol in free_energy.free_symbols]


def saddle_equations(free_energy: Eq, ansatz: Ansatz) -> Tuple:
    """An equation for each of `unknowns_of`. The derivative by one of a conjugate pair is solved for the other."""
    action, site = free_energy.rhs, site_cascade(free_energy.rhs)
    tops = [*ansatz.overlaps, nt.chi][: ansatz.breaking + 1]
    if isinstance(site.leaf, OriginLeaf):  # With no conjugates, the entries of the inverse matrix take their place.
        pivots = {q: (q, site.square(level)) for level, q in enumerate(tops)}
        pivots[nt.m] = nt.m, -LevelAverage(site, 0, 2, 1)
    else:
        pairs = [*zip(tops, ansatz.conjugates, strict=True), (nt.m, nt.m_hat), (nt.q_d, nt.q_hat_d)]
        pivots = {own: (other, own) for pair in pairs for own, other in (pair, pair[::-1])}
    unknowns, found = unknowns_of(action, ansatz), {}
    for unknown in unknowns:
        if unknown in ansatz.breakpoints:
            found[unknown] = _balanced(action.diff(unknown), ansatz)
        elif unknown == nt.q_hat_d and nt.q_d not in unknowns:  # It is the multiplier that keeps the spins on a sphere.
            line = _isolated(action.diff(unknown), site.thermal(site.leaf.variable**2), ansatz)
            found[unknown] = equation(line.rhs, line.lhs)
        else:
            found[unknown] = _isolated(action.diff(pivots[unknown][0]), pivots[unknown][1], ansatz)
    if ansatz.frozen and nt.q_hat_d in found:
        # A breakpoint multiplies what the equations for q_d and for the last conjugate make 0.
        square, last = found.get(nt.q_d, found[nt.q_hat_d]), found[ansatz.conjugates[-1]]
        found[nt.chi] = _using(found[nt.chi], square.rhs, square.lhs)
        found[nt.q_hat_d] = _using(found[nt.q_hat_d], last.lhs, last.rhs)
    return Tuple(*found.values())


def _masked(expr: Expr) -> tuple[Expr, dict[Expr, Symbol]]:
    """`expr` multiplied out, with a symbol for each average."""
    masks = masks_for(expr)
    return powsimp(expand_mul(expr.xreplace(masks)), combine="exp"), masks


def _isolated(derivative: Expr, pivot: Expr, ansatz: Ansatz) -> Eq:
    """derivative = 0, as pivot = ..., divided by the number of pairs of replicas that the pivot stands for."""
    whole, masks = _masked(derivative)
    sign, bare = pivot.xreplace(masks).as_coeff_Mul()
    weights: defaultdict[Expr, Expr] = defaultdict(int)
    for term in Add.make_args(whole):
        rest, weight = term.as_independent(*ansatz.breakpoints, as_Add=False) if ansatz.breaking else (term, S.One)
        number, rest = rest.as_coeff_Mul()
        weights[rest] += number * weight
    left = next(rest for rest in (bare, bare * nt.m) if rest in weights)
    scale = -sign * weights.pop(left)
    right = Add(*(cancel(weight / scale) * rest for rest, weight in weights.items()))
    return equation(unmasked(sign * left, masks), unmasked(right, masks))


def _balanced(derivative: Expr, ansatz: Ansatz) -> Eq:
    """derivative = 0, as the terms that are free of averages = the others."""
    whole, masks = _masked(derivative)
    plain, averages = whole.as_independent(*masks.values(), as_Add=True)
    return equation(-plain, unmasked(averages, masks))


def _using(line: Eq, old: Expr, new: Expr) -> Eq:
    masks = masks_for(Tuple(line.rhs, old, new))
    changed = line.rhs.xreplace(masks).xreplace({old.xreplace(masks): new.xreplace(masks)})
    return equation(line.lhs, unmasked(expand_mul(changed), masks))


def thermodynamics(free_energy: Eq) -> Tuple:
    """The energy and the entropy. The free energy is stationary, so only the beta that shows is differentiated."""
    energy = -free_energy.rhs.diff(beta)
    return Tuple(equation("energy", energy), equation("entropy", beta * (label("energy") - nt.F)))


def magnetisation(free_energy: Expr) -> Expr:
    """The mean spin."""
    site = site_cascade(free_energy)
    if free_energy.has(nt.m):
        return nt.m
    return S.Zero if isinstance(site.leaf, OriginLeaf) else LevelAverage(site, 0, 1, 1)


def replicons(action: Eq, free_energy: Eq, overlaps: Sequence[Expr]) -> Tuple:
    """At each level, 1 less the factor by which a change of q_ab within one block returns, through the conjugate.

    The sum over pairs answers with its second derivative, and a trace with <phi''^2>.
    """
    site, lines = site_cascade(free_energy.rhs), []
    fields = [node for node in free_energy.rhs.atoms(Cascade) if node != site]
    for level, overlap in enumerate(overlaps):
        stiffness = S.Zero
        for term in Add.make_args(action.rhs):
            factor, part = term.as_independent(nt.OverPairs, nt.FieldMean, nt.SiteTrace, as_Add=False)
            if isinstance(part, nt.OverPairs):
                stiffness += 2 * factor * powsimp(part.args[0].diff(nt.q_ab, 2)).xreplace({nt.q_ab: overlap})
            elif isinstance(part, nt.FieldMean):
                stiffness += factor * LevelAverage(fields[0], level, 2, 2)
        response = LevelAverage(site, level, 2, 2) ** (-1 if isinstance(site.leaf, OriginLeaf) else 1)
        lines.append(equation(f"Lambda_{level}", 1 - stiffness * response))
    return Tuple(*lines)
