"""The value of an expression at one point, in mpmath, at a cost that no argument can blow up."""

from collections.abc import Callable, Mapping

import mpmath
import sympy
from mpmath import inf, mpf, nan
from sympy import Basic, Expr

DIGITS = 60
_HUGE = mpf(10) ** 40
_ROUNDING = mpf(10) ** (15 - DIGITS)
_SLOWLY_GROWING = {"log", "sign", "atan", "asinh", "acosh"}
_BUILT_IN: dict[str, Callable[..., mpf]] = {"Max": max, "Min": min, "Abs": abs}
ALLOWED_SIGNS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1), "==": (0,), "!=": (-1, 1)}


class NoValueError(Exception):
    """The expression holds a function that mpmath does not know."""


def value_at(expression: Basic, values: Mapping[str, float | mpf]) -> mpf:
    """The real value, with symbols given by name. It is NaN where it would be complex or undefined."""
    with mpmath.workdps(DIGITS):
        return _value(expression, {name: exact(value) for name, value in values.items()})


def sign_at(expression: Expr, values: Mapping[str, float | mpf]) -> int | None:
    """-1, 0 or 1, or None where undefined. A sum that cancels to rounding is 0."""
    with mpmath.workdps(DIGITS):
        terms = [value_at(term, values) for term in sympy.Add.make_args(expression)]
        total = mpmath.fsum(terms)
        if mpmath.isnan(total):
            return None
        cancels = mpmath.isfinite(total) and abs(total) <= _ROUNDING * max(map(abs, terms))
        return 0 if cancels else int(mpmath.sign(total))


def satisfies(relation: Basic, sign: int | None) -> bool:
    """Whether a relation holds, given the sign of its left side less its right."""
    return sign in ALLOWED_SIGNS[relation.rel_op]


def exact(value: float | mpf) -> mpf:
    """A float as the decimal that it prints as, so that a parameter of 0.1 equals 0.1 in an expression."""
    return mpf(str(value) if isinstance(value, float) else value)


def _value(node: Basic, values: Mapping[str, mpf]) -> mpf | bool:
    if node.is_Symbol:
        return values[node.name]
    if node.is_Atom:
        return bool(node) if node.is_Boolean else node._to_mpmath(mpmath.mp.prec, allow_ints=False)
    if isinstance(node, sympy.Piecewise):
        return next((_value(branch, values) for branch, condition in node.args if _value(condition, values)), nan)
    arguments = [_value(argument, values) for argument in node.args]
    try:
        result = _apply(node, arguments)
    except (ArithmeticError, ValueError):
        return nan
    return nan if isinstance(result, mpmath.mpc) else result


def _apply(node: Basic, arguments: list[mpf]) -> mpf | bool:
    if isinstance(node, sympy.logic.boolalg.BooleanFunction):
        return bool(node.func(*arguments))
    # A violated constraint outweighs a term that is undefined beyond it, and a weight of 0 switches it off.
    if node.is_Add:
        return inf if inf in arguments and -inf not in arguments else mpmath.fsum(arguments)
    if any(mpmath.isnan(argument) for argument in arguments):
        return False if node.is_Relational else nan
    if node.is_Mul:
        return mpf(0) if 0 in arguments else mpmath.fprod(arguments)
    if node.is_Relational:
        return satisfies(node, (arguments[0] > arguments[1]) - (arguments[0] < arguments[1]))
    if node.is_Pow:
        return mpmath.power(arguments[0], _saturated(arguments[1]))
    if isinstance(node, sympy.Heaviside):
        return arguments[1] if arguments[0] == 0 else mpf(arguments[0] > 0)
    name = type(node).__name__
    if name in _BUILT_IN:
        return _BUILT_IN[name](*arguments)
    function = getattr(node, "precise", None) or getattr(mpmath, name, None)
    if function is None or isinstance(node, sympy.core.function.AppliedUndef):
        raise NoValueError(name)
    return function(*(arguments if name in _SLOWLY_GROWING else map(_saturated, arguments)))


def _saturated(number: mpf) -> mpf:
    """mpmath would spend for ever on the exponent of exp(exp(exp(100)))."""
    return number if abs(number) < _HUGE else inf * mpmath.sign(number)
