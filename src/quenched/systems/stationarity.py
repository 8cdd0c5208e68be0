"""From a free energy's gradient to the equations that a paper would print."""

from collections.abc import Collection, Mapping

import numpy as np
import sympy
from scipy.optimize import linear_sum_assignment
from sympy import Add, Basic, Dummy, Eq, Expr, Mul, S, Symbol

from quenched.errors import InputError
from quenched.expressions.polynomials import coefficients, tidy
from quenched.expressions.rebuilding import rebuilt, substituted
from quenched.replicas import GaussianAverage, Minimiser
from quenched.systems.calculus import Terms, average, derivative, is_operator, operators, terms_of
from quenched.typesetting.arranging import is_negative, quotient, size

_UNSOLVED = 1000  # what it costs to leave an equation unsolved, beside the size of a right side


def collected(expr: Expr, unknowns: set[Symbol]) -> Terms:
    """The coefficient of each product of averages, and of functions of the unknowns."""

    def varies(part: Expr) -> bool:
        calls = part.atoms(sympy.Function, sympy.Max, sympy.Min)
        return any(operators(part)) or any(call.free_symbols & unknowns for call in calls)

    # Over one denominator a sum can be far longer, and cancel more.
    found = {part: min(_tidy(c), c, key=size) for part, c in terms_of(expr, varies).items()}
    return {part: c for part, c in found.items() if c != 0}


def gradient_of(free_energy: Expr, unknowns: list[Symbol], positive: Collection[Symbol] = ()) -> dict[Symbol, Expr]:
    """The derivative by each unknown, with like terms gathered. No unknown among `positive` is ever below 0."""
    found = {}
    for x in unknowns:
        slope = _without_signs(derivative(free_energy, x), {x: Dummy(positive=True) for x in positive})
        forms = [slope, _in_displacements(slope)] if slope.has(Minimiser) else [slope]
        found[x] = min((_summed(collected(form, set(unknowns))) for form in forms), key=size)
        if found[x] == 0:
            raise InputError(f"The derivative of the free energy by {x.name} is 0 everywhere, so nothing fixes it.")
    return found


def _without_signs(node: Basic, known: Mapping[Symbol, Symbol]) -> Basic:
    """Without |x| and sign(x) where the sign is known. A square root is real wherever the free energy is."""
    node = rebuilt(node, lambda part: _without_signs(part, known))
    if node.is_Relational and node.lhs.is_number and node.rhs.is_number:
        return node.func(*node.args)
    if isinstance(node, sympy.Piecewise) and node.args[0].cond == S.true:
        return node.args[0].expr
    if not isinstance(node, sympy.Abs | sympy.sign):
        return node
    roots = {x: Dummy(positive=True) for x in node.atoms(sympy.Pow) if abs(x.exp) == S.Half}
    if not node.args[0].xreplace({**roots, **known}).is_positive:
        return node
    return node.args[0] if isinstance(node, sympy.Abs) else S.One


class _Held(sympy.Function):
    """A sum that is not to be multiplied out."""


def _in_displacements(slope: Expr) -> Expr:
    """The same in powers of prox - w, not of prox, for each proximal map with the term (f - w)^2 in its cost."""
    moved = {}
    for point in slope.atoms(Minimiser):
        squares = (x.base for term in Add.make_args(point.expr) for x in Mul.make_args(term) if x.as_base_exp()[1] == 2)
        for line in filter(None, (coefficients(base, point.variable, 1) for base in squares)):
            if len(line) == 2 and line[0].has(*(node.variable for node in slope.atoms(GaussianAverage))):
                moved[point] = _Held(point + line[0] / line[1]) - line[0] / line[1]
    again = substituted(slope, moved).replace(GaussianAverage, lambda body, z, *_: average(body, z))
    return again.replace(_Held, lambda total: total)


def equations_of(gradient: Mapping[Symbol, Expr]) -> dict[Symbol, Eq]:
    """An equation for each unknown. Each derivative goes to the unknown that it gives most simply.

    So the derivative by a conjugate is the equation of its order parameter.
    """
    unknowns = list(gradient)
    reduced = [_reduced(collected(slope, set(unknowns)), set(unknowns)) for slope in gradient.values()]
    solved = [[_solved(terms, x) for x in unknowns] for terms in reduced]
    costs = [
        [_UNSOLVED if side is None else _cost(side, x, set(unknowns)) for x, side in zip(unknowns, row, strict=True)]
        for row in solved
    ]
    columns, rows = linear_sum_assignment((np.array(costs) - np.eye(len(unknowns)) / 2).T)
    equations = {}
    for row, column in zip(rows, columns, strict=True):
        x, side = unknowns[column], solved[row][column]
        sides = _balanced(reduced[row], set(unknowns)) if side is None else (x, side)
        equations[x] = Eq(*map(_with_powers_joined, sides), evaluate=False)
    return equations


def _summed(terms: Terms) -> Expr:
    return Add(*(c * part for part, c in terms.items()))


def _reduced(terms: Terms, unknowns: set[Symbol]) -> Terms:
    """The same equation, without the factor of its longest average. With no average, it has no denominator."""
    if not terms:
        return terms
    if set(terms) == {S.One}:
        powers = (factor.as_base_exp() for factor in Mul.make_args(_tidy(terms[S.One])))
        kept = [(base, power) for base, power in powers if base.free_symbols & unknowns and not power.is_negative]
        return {S.One: Mul(*(base if power.is_Integer else base**power for base, power in kept))} if kept else terms
    lead = max(sympy.ordered(terms), key=size)
    return {part: _tidy(c / terms[lead]) for part, c in terms.items()}


def _solved(terms: Terms, x: Symbol) -> Expr | None:
    """The right side of x, if what stands outside the averages is linear in it."""
    line = coefficients(terms.get(S.One, S.Zero), x, 1)
    if line is None or len(line) < 2 or (slope := _tidy(line[1])) == 0:
        return None
    rest = {part: _tidy(-c / slope) for part, c in (terms | {S.One: line[0]}).items()}
    if any(sympy.fraction(c)[1].has(x) for c in rest.values()):
        return None
    return _gathered(rest)


def _gathered(terms: Terms) -> Expr:
    """The sum, with a factor that all its terms share taken out."""
    terms = {part: c for part, c in terms.items() if c != 0}
    forms = [_summed(terms)]
    for shared in terms.values():
        shared = shared.as_coeff_Mul()[1]
        forms.append(shared * _summed({part: _tidy(c / shared) for part, c in terms.items()}))
    return min(forms, key=size)


def _cost(side: Expr, x: Symbol, unknowns: set[Symbol]) -> float:
    """Dividing by an unknown is seldom natural, and nor is leaving x on both sides."""
    below = [power.base for power in side.atoms(sympy.Pow) if power.exp.is_negative and power.base in unknowns]
    return min(size(side) + 5 * len(below) + 2 * side.has(x), _UNSOLVED - 2)


def _balanced(terms: Terms, unknowns: set[Symbol]) -> tuple[Expr, Expr]:
    """The averages on the right and the rest on the left, with the common factor that makes them shortest.

    With no average, powers such as q^p go to the right, and with none of those the negative terms do.
    """
    if set(terms) <= {S.One}:
        whole = terms.get(S.One, S.Zero)
        terms = {part: _tidy(c) for part, c in terms_of(whole, lambda part: bool(_free_powers(part))).items()}
        if set(terms) <= {S.One}:
            right = -Add(*filter(is_negative, Add.make_args(whole)))
            return (whole + right, right) if whole + right != 0 else (right, S.Zero)
    forms = []
    for c in terms.values():
        for scale in (c, c.as_independent(*unknowns, as_Add=False)[0], 1 / sympy.fraction(c)[1]):
            for factor in (1 / scale, -1 / scale):
                left = _tidy(factor * terms.get(S.One, S.Zero))
                right = _gathered({part: _tidy(-factor * k) for part, k in terms.items() if part != 1})
                forms.append((left, right) if left != 0 else (right, left))

    def length(side: Expr) -> int:
        """A minus sign is unwelcome, and so is a side that has lost its unknowns."""
        return size(side) + 2 * all(quotient(x).negative for x in Add.make_args(side)) + 4 * side.is_number

    return min(forms, key=lambda sides: sum(map(length, sides)))


def _free_powers(expr: Basic) -> list[Expr]:
    """Those such as q^p."""
    return [x for x in sympy.ordered(expr.atoms(sympy.Pow)) if x.base.is_Symbol and not x.exp.is_number]


def _tidy(expr: Expr) -> Expr:
    """As `tidy`, which does not know that q^(2 p - 1) is (q^p)^2 / q."""
    masks: dict[Expr, Dummy] = {}

    def split(base: Expr, exponent: Expr) -> Expr:
        parts = (term.as_coeff_Mul() for term in Add.make_args(sympy.expand_mul(exponent)))
        return Mul(*(base**k if x == 1 else masks.setdefault(base**x, Dummy(positive=True)) ** k for k, x in parts))

    powers = {x: split(*x.args) for x in _free_powers(expr)}
    return tidy(expr.xreplace(powers)).xreplace({mask: power for power, mask in masks.items()})


def _with_powers_joined(node: Basic) -> Basic:
    """q^p / q as q^(p - 1), outside the averages."""
    if is_operator(node) or not _free_powers(node):
        return node
    node = rebuilt(node, _with_powers_joined)
    return sympy.powsimp(node, combine="exp", deep=False) if node.is_Mul else node
