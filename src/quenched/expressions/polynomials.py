"""Polynomial algebra whose cost is bounded before it starts."""

from functools import lru_cache, reduce
from itertools import zip_longest

import sympy
from sympy import Add, Dummy, Expr, S, Symbol

_MAX_TERMS = 200
_MAX_DEGREE = 16
_MAX_SYMBOLS = 10
_MAX_NODES = 3000


def coefficients(expression: Expr, variable: Symbol, degree: int) -> list[Expr] | None:
    """The coefficients of 1, x, x^2, ..., unexpanded. None unless this is a polynomial of at most `degree`."""
    if not expression.has(variable):
        return [expression]
    if expression == variable:
        return [S.Zero, S.One]
    if expression.is_Pow and expression.exp.is_Integer and 0 < expression.exp <= degree:
        parts = [coefficients(expression.base, variable, degree // int(expression.exp))] * int(expression.exp)
    elif expression.is_Add or expression.is_Mul:
        parts = [coefficients(argument, variable, degree) for argument in expression.args]
    else:
        return None
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    if expression.is_Add:
        return [Add(*column) for column in zip_longest(*known, fillvalue=S.Zero)]
    if sum(len(part) - 1 for part in known) > degree:
        return None
    return reduce(_convolve, known)


def _convolve(left: list[Expr], right: list[Expr]) -> list[Expr]:
    return [
        Add(*(a * right[k - i] for i, a in enumerate(left) if 0 <= k - i < len(right)))
        for k in range(len(left) + len(right) - 1)
    ]


def quadratic(expression: Expr, variable: Symbol) -> tuple[Expr, Expr, Expr] | None:
    """(c, b, a) such that the expression is c + b x + a x^2 / 2, or None."""
    terms = coefficients(expression, variable, 2)
    if terms is None:
        return None
    c, b, half = (*terms, S.Zero, S.Zero)[:3]
    return tidy(c), tidy(b), tidy(2 * half)


@lru_cache(maxsize=8192)
def tidy(expression: Expr) -> Expr:
    """A rational expression in factors, which is canonical. One too large to factor quickly is left as it is."""
    if not expression.has(Add) or expression.has(S.Infinity, S.NegativeInfinity) or is_large(expression):
        return expression
    masks: dict[Expr, Dummy] = {}
    masked = _mask(expression, masks)
    above, below, degree = _size(masked)
    if max(above, below) > _MAX_TERMS or degree > _MAX_DEGREE or len(masked.free_symbols) > _MAX_SYMBOLS:
        return expression
    return sympy.factor(masked).xreplace({mask: part for part, mask in masks.items()})


def is_large(expression: Expr) -> bool:
    return any(count > _MAX_NODES for count, _ in enumerate(sympy.preorder_traversal(expression)))


def _mask(expression: Expr, masks: dict[Expr, Dummy]) -> Expr:
    """Hide all but sums, products, whole powers and square roots: SymPy would read exp(1000 a) as of degree 1000."""
    if expression.is_Atom:
        return expression
    if expression.is_Add or expression.is_Mul or (expression.is_Pow and (2 * expression.exp).is_Integer):
        return expression.func(*(_mask(argument, masks) for argument in expression.args))
    return masks.setdefault(expression, Dummy(f"x{len(masks)}", real=True))


def _size(expression: Expr) -> tuple[int, int, int]:
    """Bounds on the terms above and below the line, and on the degree, once over a common denominator."""
    if expression.is_Atom:
        return 1, 1, 0 if expression.is_Number else 1
    if expression.is_Pow:
        above, below, degree = _size(expression.base)
        power = int(sympy.ceiling(abs(expression.exp)))
        above, below = (min(count ** min(power, 20), _MAX_TERMS + 1) for count in (above, below))
        return (above, below, degree * power) if expression.exp > 0 else (below, above, degree * power)
    above, below, degree = _size(expression.args[0])
    for argument in expression.args[1:]:
        top, bottom, order = _size(argument)
        above = above * top if expression.is_Mul else above * bottom + top * below
        degree = degree + order if expression.is_Mul else max(degree, order)
        below *= bottom
    return above, below, degree
