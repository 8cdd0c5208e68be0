"""SymPy functions that exist to be compiled: stable forms, and kinks whose derivatives hold piece by piece."""

from functools import reduce
from typing import ClassVar

import numpy as np
import sympy
from mpmath import mpf
from sympy import Expr

from quenched.expressions import numeric
from quenched.expressions.special import Special


class _StableForm(Special):
    """A function that `stabilise` brings in. The mpmath back end rewrites nothing, and so never meets one."""

    @classmethod
    def precise(cls, *arguments: mpf) -> mpf:
        """SymPy asks only to find the sign or the order of constants, for which double precision serves."""
        with np.errstate(all="ignore"):
            return mpf(float(getattr(numeric, cls.numeric)(*map(float, arguments))))


class Softplus(_StableForm):
    """ln(1 + exp(x))."""

    numeric = "softplus"

    def fdiff(self, argindex: int = 1) -> Expr:
        return Sigmoid(self.args[0])


class Sigmoid(_StableForm):
    """1 / (1 + exp(-x))."""

    numeric = "sigmoid"

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * Sigmoid(-self.args[0])

    def _eval_is_positive(self) -> bool:
        return True


class LogSoftplus(_StableForm):
    """ln ln(1 + exp(x))."""

    numeric = "log_softplus"

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.exp(-Softplus(-self.args[0]) - self)


class LogGompertz(_StableForm):
    """ln(1 - exp(-exp(x)))."""

    numeric = "log_gompertz"

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.exp(self.args[0] - sympy.exp(self.args[0]) - self)


class LogCosh(_StableForm):
    """ln cosh(x)."""

    numeric = "log_cosh"

    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.tanh(self.args[0])


class _MixtureForm(_StableForm):
    """A function of the terms c exp(a), given as c1, a1, c2, a2, ... Only the exponents are ever differentiated."""

    def shares(self) -> list[tuple[Expr, Expr]]:
        """Each term's share of the sum, with its exponent."""
        pairs = list(zip(self.args[::2], self.args[1::2], strict=True))
        return [
            (MixtureShare(*pair, *(x for other in pairs[:i] + pairs[i + 1 :] for x in other)), pair[1])
            for i, pair in enumerate(pairs)
        ]


class LogMixture(_MixtureForm):
    """ln(c1 exp(a1) + c2 exp(a2) + ...)."""

    numeric = "log_mixture"

    def _eval_derivative(self, x: sympy.Symbol) -> Expr:
        return sympy.Add(*(share * exponent.diff(x) for share, exponent in self.shares()))


class MixtureShare(_MixtureForm):
    """c1 exp(a1) / (c1 exp(a1) + c2 exp(a2) + ...)."""

    numeric = "mixture_share"

    def _eval_derivative(self, x: sympy.Symbol) -> Expr:
        return self * sympy.Add(*(share * (self.args[1] - a).diff(x) for share, a in self.shares()[1:]))


class Indicator(sympy.Function):
    """Heaviside(x, value at 0), with the derivative 0 that it has on either side."""

    def _eval_derivative(self, x: sympy.Symbol) -> Expr:
        return sympy.S.Zero


class Signum(sympy.Function):
    """sign(x), with the derivative 0 that it has on either side."""

    def _eval_derivative(self, x: sympy.Symbol) -> Expr:
        return sympy.S.Zero


class Magnitude(sympy.Function):
    """|x|, for an x that SymPy may not know to be real."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return Signum(self.args[0])


class Larger(sympy.Function):
    """Max(a, b)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return Indicator(self.args[argindex - 1] - self.args[2 - argindex], sympy.S.Half)


class Supplied(sympy.Function):
    """A call of a method of its first argument, an object that the generated function is given."""

    method: ClassVar[str]
    components: ClassVar[tuple[str, ...]] = ()  # the names of its results, if it has several
    is_real = True


class Component(sympy.Function):
    """Component(values, k): the k-th of the values that a `Supplied` call returns."""

    is_real = True


def gate_terms(energy: Expr, x: sympy.Symbol, row: set[sympy.Symbol]) -> Expr:
    """The same sum, in which a term such as (1 - y) exp(x) is 0 at y = 1 even where the rest of it overflows."""

    def gated(term: Expr) -> Expr:
        weight, rest = term.as_independent(x, as_Add=False)
        if rest.is_Add:
            rest = gate_terms(rest, x, row)
        by_row = weight.free_symbols & row and rest.has(sympy.log, LogMixture)
        if by_row or (weight.free_symbols and rest.has(sympy.exp)):
            weight *= Indicator(Magnitude(weight), 0)
        return weight * rest

    return sympy.Add(*map(gated, sympy.Add.make_args(energy)))


def piece_by_piece(expression: Expr) -> Expr:
    """The same function, with derivatives that hold between its kinks and have no delta functions."""
    if not expression.args:
        return expression
    if isinstance(expression, sympy.Piecewise):
        return sympy.Piecewise(*((piece_by_piece(value), where) for value, where in expression.args), evaluate=False)
    arguments = [piece_by_piece(argument) for argument in expression.args]
    if isinstance(expression, (sympy.Max, sympy.Min)):
        side = 1 if isinstance(expression, sympy.Max) else -1
        return side * reduce(Larger, (side * argument for argument in arguments))
    kinked = {sympy.Heaviside: Indicator, sympy.sign: Signum, sympy.Abs: Magnitude}.get(expression.func)
    if kinked is None and arguments == list(expression.args):
        return expression
    return (kinked or expression.func)(*arguments)
