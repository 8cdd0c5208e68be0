"""Where an energy bends, read from its expression, so that no narrow feature can fall between quadrature nodes."""

from collections.abc import Iterator
from itertools import combinations

import sympy
from sympy import Basic, Expr, Rational, Symbol, sqrt

from quenched.codegen.functions import (
    Indicator,
    Larger,
    LogMixture,
    Magnitude,
    Sigmoid,
    Signum,
    Softplus,
    piece_by_piece,
)
from quenched.codegen.stable import stabilise
from quenched.expressions.kinks import find_kinks
from quenched.expressions.polynomials import quadratic

_MAX_LANDMARKS = 12
# How far a function's nearest singularity lies from the real axis, roughly, in units of its argument.
_USUAL_DISTANCE = Rational(3, 2)
_LOGISTIC_DISTANCE = sympy.Integer(3)


def find_landmarks(energy: Expr, x: Symbol) -> list[tuple[Expr, Expr]]:
    """(centre, width) for each linear or quadratic argument of a smooth nonlinear function. Either may be NaN."""
    found = [mark for node in dict.fromkeys(sympy.preorder_traversal(energy)) for mark in _marks(node, x)]
    real = (mark for mark in found if not any(part.has(sympy.I, sympy.zoo, sympy.nan) for part in mark))
    return list(dict.fromkeys(real))[:_MAX_LANDMARKS]


def find_features(expression: Expr, x: Symbol) -> list[tuple[Expr, Expr]]:
    """The landmarks of any integrand, after its kinks, which have the width 0."""
    kinks = [(kink, sympy.S.Zero) for kink in find_kinks(expression, x)]
    return kinks + find_landmarks(piece_by_piece(stabilise(expression, x)), x)


def find_residuals(energy: Expr, x: Symbol) -> list[Expr]:
    """The inner sums whose zeros have to be found and measured numerically, such as y - exp(x) in a narrow well."""
    found = []
    for node in dict.fromkeys(sympy.preorder_traversal(energy)):
        if node.is_Add and node != energy and quadratic(node, x) is None:
            found.append(node)
        elif node.is_Pow and node.base.has(x) and node.exp != 2 and not node.exp.is_negative:
            found.append(node.base)
    # The innermost come last, and are the ones that a narrow width divides.
    return list(dict.fromkeys(found))[-_MAX_LANDMARKS:]


def _marks(node: Basic, x: Symbol) -> Iterator[tuple[Expr, Expr]]:
    if not node.has(x) or isinstance(node, (Indicator, Larger, Magnitude, Signum, sympy.Piecewise)):
        return
    if isinstance(node, sympy.log) or (node.is_Pow and not node.exp.has(x)):
        yield from _algebraic(node.args[0], x)
        if node.is_Pow and node.exp.is_Integer and node.exp > 2:
            yield from _transcendental(node.base, x, _USUAL_DISTANCE)
    elif node.is_Pow:
        yield from _transcendental(node.exp * sympy.log(node.base), x, _USUAL_DISTANCE)
    elif isinstance(node, LogMixture):
        exponents = node.args[1::2]
        for exponent in exponents:
            yield from _transcendental(exponent, x, None)
        for first, second in combinations(exponents, 2):
            yield from _transcendental(first - second, x, _LOGISTIC_DISTANCE)
    elif isinstance(node, sympy.Function):
        distance = _LOGISTIC_DISTANCE if isinstance(node, (Softplus, Sigmoid)) else _USUAL_DISTANCE
        yield from _transcendental(node.args[0], x, distance)


def _transcendental(argument: Expr, x: Symbol, distance: Expr | None) -> Iterator[tuple[Expr, Expr]]:
    """The vertex of c + b x + a x^2 / 2, and its zeros if the function bends within `distance` of 0."""
    if (terms := quadratic(argument, x)) is None:
        return
    c, b, a = terms
    if a != 0:
        yield -b / a, _USUAL_DISTANCE / sqrt(Magnitude(a))
        if distance is not None:
            slope = sqrt(b**2 - 2 * a * c)
            yield from (((side * slope - b) / a, distance / slope) for side in (1, -1))
    elif b != 0 and distance is not None:
        yield -c / b, distance / Magnitude(b)


def _algebraic(argument: Expr, x: Symbol) -> Iterator[tuple[Expr, Expr]]:
    """The vertex and the zeros of a quadratic, real or complex, with the distance between them as the width."""
    if (terms := quadratic(argument, x)) is None or terms[2] == 0:
        return
    c, b, a = terms
    square = sympy.expand(b**2 / a**2 - 2 * c / a)
    if square != 0:
        yield -b / a, sqrt(Magnitude(square))
        yield from ((side * sqrt(square) - b / a, sqrt(square)) for side in (1, -1))
