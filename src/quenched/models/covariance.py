"""A function of the overlap is a covariance at every N only if its power series has no negative term (Schoenberg)."""

import math
from collections.abc import Iterator
from functools import lru_cache

import sympy
from sympy import Add, Expr, Max, Min, Mul, Piecewise, S, Symbol, factorial

from quenched.expressions.polynomials import coefficients
from quenched.expressions.symbols import user_symbol
from quenched.models.search.standalone import check_series

_ORDERS_CHECKED, _HIGHEST_POWER = 12, 100
_ROUGH = (sympy.Abs, sympy.Heaviside, sympy.sign, sympy.floor, sympy.ceiling, Max, Min, Piecewise)


@lru_cache(maxsize=256)
def check_covariance(couplings: Expr, greatest: Expr | None) -> None:
    """For couplings with no parameter, between spins whose overlap is at most `greatest`."""
    check_series([float(x) if x.is_extended_real else math.nan for x in power_series(couplings, greatest)])


def power_series(couplings: Expr, greatest: Expr | None) -> list[Expr]:
    """The power and the coefficient of each term in turn, as `check_series` takes them. NaN is one with no formula.

    A polynomial is given whole, and anything else to the order 12. The terms of an infinite power then add up to the
    rest of the series at the `greatest` overlap.
    """
    q, terms, limit = user_symbol("q"), list[tuple[Expr, Expr]](), S.Infinity
    for term in Add.make_args(sympy.expand_mul(couplings)):
        powers = [factor for factor in Mul.make_args(term) if factor.as_base_exp()[0] == q]
        rest = Mul(*(factor for factor in Mul.make_args(term) if factor not in powers))
        lowest = Add(*(factor.as_base_exp()[1] for factor in powers))
        if (polynomial := coefficients(rest, q, _HIGHEST_POWER)) is None:
            limit = _ORDERS_CHECKED
        for order, part in enumerate(polynomial or _taylor(rest, q)):
            if lowest.has(q) or lowest.is_negative or part.has(S.NaN, S.ComplexInfinity):
                return [S.Zero, S.NaN]
            terms += [(lowest + order, part)] * (part != 0)
    terms = [(power, part) for power, part in terms if not (power - limit).is_extended_positive]
    if limit != S.Infinity and greatest is not None:
        whole = couplings.subs(q, greatest).xreplace({S.ComplexInfinity: S.Infinity})
        terms += [(S.Infinity, x) for x in (whole, *(-part * greatest**power for power, part in terms))]
    return [x for term in terms for x in term]


def _taylor(function: Expr, q: Symbol) -> Iterator[Expr]:
    roots = (power.base.subs(q, 0) == 0 for power in function.atoms(sympy.Pow) if not power.exp.is_Integer)
    if any(part.has(q) for part in function.atoms(*_ROUGH)) or any(roots):
        yield S.NaN
    for order in range(_ORDERS_CHECKED + 1):
        yield function.subs(q, 0) / factorial(order)
        function = sympy.expand_mul(function.diff(q))
