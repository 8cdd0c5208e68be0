"""The order-parameter equations, lowered onto the three primitives that every back end has.

With I(U) the inverse of K^-1 + p U, these are the diagonal of I(U), I(U) applied to p b, and the diagonal of
I(U) p t I(U). The functions U, b and t are local, and may be any expressions in the conjugates.
"""

from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import NamedTuple

from sympy import Add, Dummy, Expr, Mul, S, expand_mul

from quenched.derivation.ensemble import OPERATORS
from quenched.derivation.variation import Q_hat, R_hat, delta_Q_hat
from quenched.errors import InputError
from quenched.expressions.polynomials import tidy
from quenched.typesetting.printing import as_text

CONJUGATES = {symbol.name: symbol for symbol in (delta_Q_hat, Q_hat, R_hat)}

_K, _G, _density = OPERATORS["K"], OPERATORS["G"], Dummy("p", positive=True)
# Operators that multiply by a function commute with one another.
_COMMUTING = {OPERATORS["p"]: _density} | {OPERATORS[name]: symbol for name, symbol in CONJUGATES.items()}
_FORMS = {
    "G": "a multiple of (K**-1 + p*U)**-1",
    "R": "G*p*b, or another such inverse in place of G",
    "V": "G*p*t*G, or one other such inverse on both sides",
}

# A product: local factors, with the diagonal of one inverse between each two.
_Word = list[Expr]


class Lowered(NamedTuple):
    """G = scale I(U), R = I(U) p source and V = I(U) p noise I(U). `potentials` has one U for all, or one for each."""

    scale: Expr
    source: Expr
    noise: Expr
    potentials: tuple[Expr, ...]


class _NoPrimitiveError(Exception):
    """Its argument is the part that cannot be lowered."""


def lower_operators(order_parameters: Mapping[str, Expr]) -> Lowered:
    """Refuses a form that the primitives cannot give, and names it."""
    return _lower(*(order_parameters[key] for key in _FORMS))


@lru_cache(maxsize=32)
def _lower(green: Expr, mean: Expr, variance: Expr) -> Lowered:
    found = []
    for key, expr in zip(_FORMS, (green, mean, variance), strict=True):
        try:
            found.append(_primitive(key, expr, None if key == "G" else green))
        except _NoPrimitiveError as error:
            part = "" if error.args[0] == expr else f", because of {as_text(error.args[0])}"
            raise InputError(
                f"No back end has the operator form {key} = {as_text(expr)}{part}. {key} must be {_FORMS[key]}, where "
                "U, b and t stand for expressions in the conjugates."
            ) from None
    (scale, source, noise), (own, *others) = zip(*found, strict=True)
    potentials = (own, *(own if other is None else other for other in others))
    return Lowered(scale, source, noise, potentials if len(set(potentials)) > 1 else (own,))


def _primitive(key: str, expr: Expr, green: Expr | None) -> tuple[Expr, Expr | None]:
    """The scale, the source or the noise, and the potential of the inverse that takes it. R or V may be 0."""
    if expr == 0 and key != "G":
        return S.Zero, None
    loads, diagonals = [], set()
    for word in _words(expr, green):
        factors = word[::2]
        if len(factors) != (3 if key == "V" else 2):
            raise _NoPrimitiveError(expr)
        load = S.One if key == "G" else _per_density(factors.pop(1), expr)
        if (outside := Mul(*factors)).has(*_COMMUTING.values()):
            raise _NoPrimitiveError(expr)
        loads.append(outside * load)
        diagonals |= {_per_density(diagonal, expr) for diagonal in word[1::2]}
    if len(diagonals) != 1:
        raise _NoPrimitiveError(expr)
    return Add(*loads), diagonals.pop()


def _per_density(local: Expr, whole: Expr) -> Expr:
    """A local factor acts through an average over x, and so holds p exactly once."""
    if (per_density := tidy(expand_mul(local / _density))).has(_density):
        raise _NoPrimitiveError(whole)
    return per_density


def _words(expr: Expr, green: Expr | None) -> list[_Word]:
    """`expr` as a sum of products."""
    if not expr.has(_K, _G):
        return [[expr.xreplace(_COMMUTING)]]
    if expr == _K:
        return [[S.One, S.Zero, S.One]]
    if expr == _G and green is not None:
        return _words(green, None)
    if expr.is_Add:
        return [word for term in expr.args for word in _words(term, green)]
    if expr.is_Mul:
        return reduce(_product, (_words(factor, green) for factor in expr.args))
    if expr.is_Pow and expr.exp == -1:
        diagonal, prior = expand_mul(expr.base).as_independent(_K, _G, as_Add=True)
        if (weight := tidy(expand_mul(prior * _K))).is_commutative and weight != 0:
            return [[1 / weight, diagonal.xreplace(_COMMUTING) / weight, S.One]]
    raise _NoPrimitiveError(expr)


def _product(left: list[_Word], right: list[_Word]) -> list[_Word]:
    return [[*first[:-1], first[-1] * second[0], *second[1:]] for first in left for second in right]
