"""One canonical piecewise form, whichever of Piecewise, Max, Min, Abs, Heaviside and sign an expression uses."""

from dataclasses import dataclass, replace
from functools import reduce

import sympy
from sympy import Abs, Basic, Dummy, Expr, Heaviside, Max, Min, Piecewise, S, Symbol, oo

from quenched.expressions.kinks import square_root
from quenched.expressions.polynomials import coefficients, is_large, quadratic, tidy
from quenched.expressions.probing import satisfies
from quenched.replicas.signs import NotClosedError, Signs, TooLargeError

MAX_PIECES = 12
MAX_DEGREE = 8
# SymPy's log(0) has no sign, and its 0 * oo is NaN. A symbol keeps both until the coefficient is known.
_INFINITE = Dummy("infinite", positive=True)


@dataclass(frozen=True)
class Piece:
    """The smooth expression that holds between `low` and `high`. It is oo where a constraint is violated."""

    low: Expr
    high: Expr
    expression: Expr


class _SplitError(Exception):
    def __init__(self, point: Expr) -> None:
        self.point = point


def split(expression: Expr, variable: Symbol, signs: Signs) -> list[Piece]:
    """The pieces from left to right, with equal neighbours merged."""
    pieces: list[Piece] = []
    pending = [(-oo, oo)]
    for _ in range(4 * MAX_PIECES):
        low, high = pending.pop()
        try:
            smooth = _canonical(_Interval(variable, low, high, signs).resolve(expression), variable, signs)
        except _SplitError as cut:
            pending += [(cut.point, high), (low, cut.point)]
            continue
        if pieces and pieces[-1].expression == smooth:
            pieces[-1] = replace(pieces[-1], high=high)
        else:
            pieces.append(Piece(low, high, smooth))
        if not pending and len(pieces) <= MAX_PIECES:
            return pieces
        if not pending:
            break
    raise TooLargeError


def as_piecewise(pieces: list[Piece], variable: Symbol) -> Expr:
    if len(pieces) == 1:
        return pieces[0].expression
    branches = [(piece.expression, sympy.Lt(variable, piece.high, evaluate=False)) for piece in pieces[:-1]]
    return Piecewise(*branches, (pieces[-1].expression, True), evaluate=False)


def _canonical(expression: Expr, variable: Symbol, signs: Signs) -> Expr:
    if expression.has(S.NaN, S.ComplexInfinity, S.ImaginaryUnit) or is_large(expression):
        raise NotClosedError
    if expression.has(_INFINITE):
        terms = coefficients(expression, _INFINITE, 1)
        if terms is None or terms[1].has(variable) or signs.sign(terms[1]) < 0:
            raise NotClosedError
        if signs.sign(terms[1]) > 0:
            return oo
        expression = terms[0]
    return tidy(expression) if coefficients(expression, variable, MAX_DEGREE) is not None else expression


@dataclass(frozen=True)
class _Interval:
    """Takes the branches that hold on an open interval, or asks for it to be split."""

    variable: Symbol
    low: Expr
    high: Expr
    signs: Signs

    def resolve(self, node: Basic) -> Basic:
        if node.is_Atom:
            return {oo: _INFINITE, -oo: -_INFINITE}.get(node, node)
        if isinstance(node, Piecewise):
            for branch, condition in node.args:
                if self.resolve(condition):
                    return self.resolve(branch)
            raise NotClosedError
        arguments = [self.resolve(argument) for argument in node.args]
        if node.is_Relational:
            return S(satisfies(node, self._sign(arguments[0] - arguments[1])))
        if isinstance(node, (Max, Min)):
            side = 1 if isinstance(node, Max) else -1
            return reduce(lambda best, other: other if self._sign(other - best) == side else best, arguments)
        if isinstance(node, (Abs, sympy.sign)):
            return self._sign(arguments[0]) * (arguments[0] if isinstance(node, Abs) else S.One)
        if isinstance(node, Heaviside):
            return (S.Zero, arguments[1], S.One)[self._sign(arguments[0]) + 1]
        if isinstance(node, sympy.log) and tidy(arguments[0]) == 0:
            return -_INFINITE
        return node if tuple(arguments) == node.args else node.func(*arguments)

    def _sign(self, expression: Expr) -> int:
        terms = quadratic(expression, self.variable)
        if terms is None or expression.has(_INFINITE):
            raise NotClosedError
        c, b, a = terms
        if leading := self.signs.sign(a):
            discriminant = tidy((b**2 - 2 * a * c) / a**2)
            if self.signs.at_least_zero(-discriminant):
                return leading
            zeros = [-b / a + side * square_root(discriminant) for side in (-1, 1)]
        elif leading := self.signs.sign(b):
            zeros = [-c / b]
        else:
            return self.signs.sign(c)
        for zero in zeros:
            leading *= self._side(tidy(zero))
        return leading

    def _side(self, point: Expr) -> int:
        """The sign of variable - point."""
        if self.low != -oo and self.signs.at_least_zero(self.low - point):
            return 1
        if self.high != oo and self.signs.at_least_zero(point - self.high):
            return -1
        raise _SplitError(point)
