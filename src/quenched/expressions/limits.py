"""Bounds on a user's expression, checked before SymPy can start on work that would not end."""

from collections.abc import Sequence

import sympy
from sympy import Basic, Expr

from quenched.errors import InputError

MAX_LENGTH = 2000
MAX_DEPTH = 30
MAX_EXPONENT = 64
MAX_DIGITS = 308
MAX_CHOICES = 12

_EXACT_FACTORIALS = (sympy.gamma, sympy.loggamma, sympy.factorial)
_LARGEST_FACTORIAL = 170


def check_power(base: Expr, exponent: Expr) -> None:
    """Refuse a large exponent. A plain number may take any power that leaves it within `MAX_DIGITS`."""
    if base.is_Rational and exponent.is_Integer:
        if (max(abs(base.p), base.q).bit_length() - 1) * abs(exponent) > 4 * MAX_DIGITS:
            raise InputError(f"a power has too large an exponent: numbers are limited to {MAX_DIGITS} digits")
    elif not _moderate(exponent):
        raise InputError(f"the exponent {exponent} is past the limit of {MAX_EXPONENT}")


def check_call(function: object, arguments: Sequence[Basic]) -> None:
    """Refuse the calls that SymPy would expand into an enormous exact number, or take minutes to order."""
    if function is sympy.exp:
        # exp(k log(b)) is rewritten to b**k as it is built.
        for term in sympy.Add.make_args(arguments[0]):
            if term.has(sympy.log) and not _moderate(term.as_coeff_Mul()[0]):
                raise InputError(f"exp({term}) is a power with an exponent past the limit of {MAX_EXPONENT}")
    elif function in (sympy.Max, sympy.Min):
        if sum(len(argument.args) if argument.func is function else 1 for argument in arguments) > MAX_CHOICES:
            raise InputError(f"{function} is limited to {MAX_CHOICES} arguments")
    elif function in _EXACT_FACTORIALS and arguments[0].is_Rational and abs(arguments[0]) > _LARGEST_FACTORIAL:
        raise InputError(f"{function} of a plain number is limited to {_LARGEST_FACTORIAL}")


def check_result(value: Basic) -> None:
    """Refuse what combining harmless parts has produced: nested powers, and numbers out of range."""
    if not isinstance(value, Expr):
        return
    for factor in sympy.Mul.make_args(value):
        if factor.is_Pow:
            check_power(*factor.args)
        if factor.is_Rational and max(abs(factor.p), factor.q) > 10**MAX_DIGITS:
            raise InputError(f"a number is past the limit of {MAX_DIGITS} digits")
    if isinstance(value, (sympy.Pow, sympy.exp, sympy.cosh, sympy.sinh, *_EXACT_FACTORIALS)) and _is_plain(value):
        size = abs(value.evalf(5))
        if size.is_Float and size > 10**MAX_DIGITS:
            raise InputError(f"{value} is past the limit of {MAX_DIGITS} digits")


def _is_plain(value: Expr) -> bool:
    return bool(value.is_number) and not value.has(sympy.Integral, sympy.Sum, sympy.Product, sympy.Limit)


def _moderate(exponent: Expr) -> bool:
    constant = exponent if _is_plain(exponent) else exponent.as_coeff_Add()[0]
    size = abs(constant.evalf(5))
    return not (size.is_Float and size > MAX_EXPONENT)
