"""Wick's theorem: averages of polynomials in jointly Gaussian variables."""

import itertools
from collections.abc import Callable, Collection, Mapping
from functools import cache

from sympy import Add, Dummy, Expr, Mul, S

from quenched.errors import InputError


def degree(expr: Expr, variables: Collection[Expr]) -> int | None:
    """The degree in `variables` as written, without expanding. None if `expr` is not a polynomial in them."""
    if expr in variables:
        return 1
    if not expr.has(*variables):
        return 0
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        inner = degree(expr.base, variables)
        return None if inner is None else inner * int(expr.exp)
    if not (expr.is_Add or expr.is_Mul):
        return None
    degrees = [degree(argument, variables) for argument in expr.args]
    known = [value for value in degrees if value is not None]
    if len(known) < len(degrees):
        return None
    return max(known) if expr.is_Add else sum(known)


def multiply_out(expr: Expr, is_factor: Callable[[Expr], bool]) -> list[list[Expr]]:
    """`expr` as a sum of products, opening sums and whole powers until every part satisfies `is_factor`."""
    if is_factor(expr):
        return [[expr]]
    if expr.is_Add:
        return [product for term in expr.args for product in multiply_out(term, is_factor)]
    if expr.is_Mul:
        parts = list(expr.args)
    elif expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        parts = [expr.base] * int(expr.exp)
    else:
        raise InputError(f"No replica rule averages {expr}: it is not a sum of products of terms that have one.")
    choices = itertools.product(*(multiply_out(part, is_factor) for part in parts))
    return [[factor for product in choice for factor in product] for choice in choices]


def wick(polynomial: Expr, means: Mapping[Expr, Expr], covariance: Callable[[Expr, Expr], Expr]) -> Expr:
    """The average of a polynomial in the Gaussian variables that are the keys of `means`.

    Linear factors such as f - y are kept whole, so the result reads (R - y)^2 + V and not its expansion.
    """
    if not means:
        return polynomial
    total = []
    for product in multiply_out(polynomial, lambda part: degree(part, means) in (0, 1)):
        forms = [factor for factor in product if factor.has(*means)]
        constant = Mul(*(factor for factor in product if not factor.has(*means)))
        total.append(constant * _product_of_forms(forms, means, covariance))
    return Add(*total)


def _product_of_forms(forms: list[Expr], means: Mapping[Expr, Expr], covariance: Callable[[Expr, Expr], Expr]) -> Expr:
    distinct = list(dict.fromkeys(forms))
    slopes = [_slopes(form, means) for form in distinct]
    moment, centres, pairs = _moment(tuple(forms.count(form) for form in distinct))
    values = {centre: form.xreplace(means) for centre, form in zip(centres, distinct, strict=True)}
    for (i, j), pair in pairs.items():
        values[pair] = Add(*(a * b * covariance(u, v) for u, a in slopes[i].items() for v, b in slopes[j].items()))
    return moment.xreplace(values)


def _slopes(form: Expr, variables: Collection[Expr]) -> dict[Expr, Expr]:
    plain = {variable: Dummy(real=True) for variable in variables if form.has(variable)}
    form = form.xreplace(plain)
    return {variable: form.diff(symbol) for variable, symbol in plain.items()}


@cache
def _moment(powers: tuple[int, ...]) -> tuple[Expr, list[Dummy], dict[tuple[int, int], Dummy]]:
    """E[prod x_i^k_i] in symbols for the means and covariances, by E[x_i g] = mu_i E[g] + sum_j C_ij E[dg/dx_j]."""
    count = len(powers)
    centres = [Dummy() for _ in powers]
    pairs = {(i, j): Dummy() for i in range(count) for j in range(i, count)}

    def lowered(left: tuple[int, ...], i: int) -> tuple[int, ...]:
        return (*left[:i], left[i] - 1, *left[i + 1 :])

    @cache
    def average(left: tuple[int, ...]) -> Expr:
        if not any(left):
            return S.One
        i = next(index for index, power in enumerate(left) if power)
        rest = lowered(left, i)
        terms = [(centres[i], average(rest))]
        terms += [(rest[j] * pairs[i, j], average(lowered(rest, j))) for j in range(i, count) if rest[j]]
        return Add(*(factor * term for factor, lower in terms for term in Add.make_args(lower)))

    return average(powers), centres, pairs
