"""Gaussian averages of piecewise polynomials, as sums of truncated moments."""

from collections import defaultdict

import sympy
from sympy import Add, Dummy, Expr, Symbol, oo

from quenched.expressions.polynomials import coefficients, tidy
from quenched.expressions.truncated import NormalMoment
from quenched.replicas.pieces import MAX_DEGREE, Piece, split
from quenched.replicas.signs import NotClosedError, Signs, explore, join

_OFFSET = Dummy("x", real=True)


def gaussian_average(expression: Expr, variable: Symbol, mean: Expr, variance: Expr) -> Expr | None:
    """E[expression] for a Gaussian `variable`, or None unless it is a piecewise polynomial. The variance may be 0."""
    mean, variance = sympy.sympify(mean, strict=True), sympy.sympify(variance, strict=True)

    def average(signs: Signs) -> Expr:
        pieces = split(expression, variable, signs)
        return Add(
            *(average_piece(piece, variable, mean, variance, anchor_of(piece, variable, mean)) for piece in pieces)
        )

    if not expression.has(variable):
        return expression
    try:
        cases = explore(average, Signs({}))
    except NotClosedError:
        return None
    return join([(case.result, case.condition) for case in cases], complete=True)


def anchor_of(piece: Piece, variable: Symbol, mean: Expr) -> Expr:
    """A point near the piece's values to expand about, so that large terms need not cancel."""
    if (piece.low, piece.high) == (-oo, oo):
        return mean
    for factor in sympy.Mul.make_args(piece.expression):
        terms = coefficients(factor.as_base_exp()[0], variable, 1)
        if terms is not None and len(terms) == 2 and terms[1].is_number:
            return -terms[0] / terms[1]
    return piece.low if piece.low != -oo else piece.high


def average_piece(
    piece: Piece, variable: Symbol, mean: Expr, variance: Expr, anchor: Expr, degree: int = MAX_DEGREE
) -> Expr:
    """E[p(x) 1(low < x < high)] = sum over k of p^(k)(anchor) / k! E[(x - anchor)^k 1(low < x < high)]."""
    terms = coefficients(piece.expression.xreplace({variable: anchor + _OFFSET}), _OFFSET, degree)
    if terms is None or piece.expression == oo:
        raise NotClosedError
    low, high = (edge if edge.is_infinite else tidy(edge - anchor) for edge in (piece.low, piece.high))
    return Add(*(tidy(c) * NormalMoment(k, mean - anchor, variance, low, high) for k, c in enumerate(terms) if c != 0))


def written_out(expression: Expr) -> Expr:
    """Truncated moments in terms of Phi and NormalPdf, as in C.1-C.3. This form needs a variance above 0."""
    if isinstance(expression, sympy.Piecewise):
        return sympy.Piecewise(*((written_out(branch), when) for branch, when in expression.args), evaluate=False)
    collected: dict[Expr, list[Expr]] = defaultdict(list)
    rest = []
    for term in Add.make_args(expression):
        weight, moment = term.as_independent(NormalMoment, as_Add=False)
        if not isinstance(moment, NormalMoment):
            rest.append(term.replace(NormalMoment, lambda *arguments: NormalMoment(*arguments).written_out()))
            continue
        order, mean, variance, low, high = moment.args
        if low == -oo:
            # Reflected, the mean has the sign that it has inside Phi.
            weight, moment = weight * (-1) ** order, NormalMoment(order, -mean, variance, -high, oo)
        for function, coefficient in moment.terms().items():
            collected[function].append(weight * coefficient)
    return Add(*rest, *(function * _shortest_sum(parts) for function, parts in collected.items()))


def _shortest_sum(parts: list[Expr]) -> Expr:
    if len(parts) == 1:
        return parts[0]
    return min(Add(*parts), tidy(Add(*parts)), key=lambda form: sum(1 for _ in sympy.preorder_traversal(form)))
