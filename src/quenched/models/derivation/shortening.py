"""A model's equations as a person would write them. The difference of the two sides changes by its sign at most."""

from collections.abc import Mapping
from functools import partial

from sympy import Add, Dummy, Eq, Expr, Mul, S, factor_terms, log, sift

from quenched.derivation.steps import equation
from quenched.expressions.rebuilding import rebuilt
from quenched.expressions.symbols import n
from quenched.models.derivation.notation import LinearSum
from quenched.replicas.cascade import LevelGain
from quenched.typesetting.cascades import ChainMean


def tidy_line(line: Eq, shown: Mapping[Expr, Expr], rises: set[Expr]) -> Eq:
    """The line with each average as it is `shown`. The `rises` are positive, and are written that way round."""
    if not line.has(n):  # Past that limit, the breakpoints rise to 1.
        x = sorted((x for x in line.atoms(Dummy) if x.name.startswith("x_")), key=lambda x: int(x.name[2:]))
        rises = rises | {b - a for a, b in zip(x, [*x[1:], S.One], strict=False)}
    tidy = partial(_tidy, rises=rises)
    if not line.has(LevelGain):
        return equation(*(tidy(side.xreplace(shown)) for side in line.args))
    # A breakpoint's equation: its averages, or else its logarithms, are equal to the rest.
    terms = list(Add.make_args(-line.lhs))
    for term in Add.make_args(line.rhs):
        factor, gain = term.as_independent(LevelGain, as_Add=False)
        terms += [tidy(factor.xreplace(shown) * part) for part in Add.make_args(gain.xreplace(shown))]
    mark = ChainMean if any(term.has(ChainMean) for term in terms) else log
    marked, rest = sift(terms, lambda term: term.has(mark), binary=True)
    sign = -1 if all(term.could_extract_minus_sign() for term in marked) else 1
    return equation(sign * Add(*marked), _paired([-sign * term for term in rest]))


def drawn_out(total: Expr) -> Expr:
    """A sum with the parameters that all its terms share written once."""
    factors = Mul.make_args(factor_terms(total)) if total.is_Add else ()
    common = Mul(*(x for x in factors if x.as_base_exp()[0].is_Symbol and not x.has(Dummy)))
    return total if common == 1 else common * Add(*(term / common for term in total.args))


def _tidy(expr: Expr, rises: set[Expr]) -> Expr:
    expr = rebuilt(expr, partial(_tidy, rises=rises))
    if isinstance(expr, LinearSum):
        factor, rest = drawn_out(expr.args[0]).as_independent(*expr.atoms(Dummy), as_Add=False)
        return factor * expr.func(rest)
    if not expr.is_Mul:
        return expr
    factors = [y for x in expr.args for y in ((S.NegativeOne, -x) if x.is_Add and -x in rises else (drawn_out(x),))]
    return expr if tuple(factors) == expr.args else Mul(*factors)


def _paired(terms: list[Expr]) -> Expr:
    """The sum, in which monomials of one coefficient stand together."""
    groups = sift(terms, _coefficient)
    sums = {x: Add(*(term / x for term in group)) for x, group in groups.items()}
    return Add(*(Mul(*Mul.make_args(x), y, evaluate=not y.is_Add or x == 1) for x, y in sums.items()))


def _coefficient(term: Expr) -> Expr:
    number, rest = term.as_independent(*term.atoms(Dummy), as_Add=False)[0].as_coeff_Mul()
    return abs(number) * rest if number and term.is_polynomial() else S.One
