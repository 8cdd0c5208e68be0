"""A user's formula, in the few kinds of node that a system differentiates and compiles.

Every average is over a standard normal variable, every proximal map is a `Minimiser`, and a bound variable is named by
its depth, so that equal averages are equal expressions.
"""

from collections.abc import Iterable
from math import prod

import sympy
from sympy import Add, Basic, Derivative, Dummy, Expr, Heaviside, Integral, Mul, Product, S, Sum, Symbol, oo, sqrt
from sympy.core.function import AppliedUndef

from quenched.errors import InputError
from quenched.evaluation.operators import Cancelled, Minimisation, unnested
from quenched.expressions.kinks import switches
from quenched.expressions.parser import as_expression
from quenched.expressions.rebuilding import rebuilt
from quenched.expressions.special import NormalPdf, Phi
from quenched.expressions.symbols import Reserved, user_symbol
from quenched.replicas import GaussianAverage, Minimiser, Minimum
from quenched.replicas.gaussian import normal_density
from quenched.systems.calculus import derivative
from quenched.typesetting.names import Names
from quenched.verification.operators import OrderTerm, read_text

MOST_TERMS = 256
_BINDERS = (GaussianAverage, Minimum, Minimiser, Sum)
_REFUSED = {
    sympy.Limit: "a limit that has not been taken",
    sympy.Order: "an order term",
    OrderTerm: "an order term",
    AppliedUndef: "a function that has no definition",
    sympy.Indexed: "an indexed symbol. Give each of its entries a name",
    sympy.DiracDelta: "a delta function",
}


class Reader:
    """Reads the formulas of one system, which share the names of their bound variables."""

    def __init__(self) -> None:
        self._bound: dict[tuple[str, int], Symbol] = {}

    def read(self, formula: object, what: str) -> Expr:
        """Text in the grammar of `verify`, a number, or SymPy, whose symbols are matched by name."""
        if isinstance(formula, str):
            formula = read_text(formula, GaussianAverage=GaussianAverage)
        if not isinstance(formula, Expr) or formula.is_Matrix:
            formula = as_expression(formula if not isinstance(formula, sympy.MatrixBase) else [formula], what)
        for kind, cause in _REFUSED.items():
            if formula.has(kind):
                raise InputError(f"Cannot use {what}: it holds {cause}.")
        expression = as_expression(_plain(_unbound(formula)), what)
        return self._named(expression, Names(*expression.free_symbols, *self._bound.values()), ())

    def _named(self, node: Basic, names: Names, within: tuple[str, ...]) -> Basic:
        if not isinstance(node, _BINDERS):
            return rebuilt(node, lambda part: self._named(part, names, within)) if node.has(*_BINDERS) else node
        body, old, *ends = unnested(node) if isinstance(node, Sum) else node.args[:2]
        letters = "kjl" if ends else "zuvt" if isinstance(node, GaussianAverage) else "fxg"
        if (place := (letters, within.count(letters))) not in self._bound:
            self._bound[place] = Reserved(names.one(*filter(None, [old.name]), *letters), 14, real=True)
        new = self._bound[place]
        body = self._named(body.xreplace({old: new}), names, (*within, letters))
        return Sum(body, (new, *ends)) if ends else node.func(body, new)


def _unbound(node: Basic) -> Basic:
    """With a real variable of its own for each operator, so that nothing can be captured."""
    if isinstance(node, Integral | Sum | Product):
        if any(len(limit) != 3 for limit in node.limits):
            raise InputError(f"{node} needs both ends of its range.")
        body, old, *ends = unnested(node)
    elif isinstance(node, (*_BINDERS, Minimisation)):
        body, old, *ends = node.args
    else:
        return rebuilt(node, _unbound)
    standard = not isinstance(node, GaussianAverage) or ends == [0, 1]
    new = Dummy(old.name if standard else "", real=True)
    body, ends = _unbound(body).xreplace({old: new}), [_unbound(end) for end in ends]
    if isinstance(node, GaussianAverage):
        return GaussianAverage(body.xreplace({new: ends[0] + sqrt(ends[1]) * new}), new)
    if isinstance(node, Minimisation):
        return (Minimiser if node._gives_place else Minimum)(body + (new - ends[0]) ** 2 / (2 * ends[1]), new)
    if isinstance(node, Integral):
        return _as_average(body, new, *ends)
    return _finite(type(node), body, new, *ends) if ends else node.func(body, new)


def _plain(node: Basic) -> Basic:
    """With its derivatives taken."""
    node = rebuilt(node, _plain)
    if isinstance(node, Derivative):
        found = node.expr
        for variable in node.variables:
            found = derivative(found, variable)
        return found
    return S.Zero if isinstance(node, Cancelled) else node


def _as_average(integrand: Expr, z: Symbol, low: Expr, high: Expr) -> Expr:
    """An integral, as the average of its integrand over the density, or else over a uniform variable Phi(z)."""
    if low == oo or high == -oo:
        return -_as_average(integrand, z, high, low)
    if not (low.is_infinite or high.is_infinite):
        return (high - low) * GaussianAverage(integrand.xreplace({z: low + (high - low) * Phi(z)}), z)
    density = normal_density(z, S.Zero, S.One)
    terms = Add.make_args(integrand.xreplace({NormalPdf(z): density}))
    weighted = Add(*(sympy.powsimp(term / density, combine="exp", deep=False) for term in terms))
    return GaussianAverage(weighted * Mul(*(Heaviside(x) for x in (z - low, high - z) if not x.has(oo))), z)


def _finite(kind: type, term: Expr, index: Symbol, low: Expr, high: Expr) -> Expr:
    """A smooth sum stays one. Others are written out, so that each kink can be found."""
    if not (low.is_Integer and high.is_Integer and high >= low):
        raise InputError(
            f"A {kind.__name__} in a system needs whole numbers for its ends, the lower first, not {low} and {high}."
        )
    inner = [limit[2] - limit[1] + 1 for total in term.atoms(Sum) for limit in total.limits if total.has(index)]
    if (count := (high - low + 1) * prod(inner)) > MOST_TERMS:
        raise InputError(f"A {kind.__name__} in a system is limited to {MOST_TERMS} terms, but this has {count}.")
    if kind is Sum and not (switches([term]) or term.has(Minimum, Minimiser)):
        return Sum(term, (index, low, high))
    return (Add if kind is Sum else Mul)(*_each(term, index, low, high))


def _each(term: Expr, index: Symbol, low: Expr, high: Expr) -> Iterable[Expr]:
    return (term.xreplace({index: value}) for value in sympy.Range(low, high + 1))


def unrolled(node: Basic) -> Basic:
    """With every sum written out."""
    if isinstance(node, Sum):
        return Add(*map(unrolled, _each(*unnested(node))))
    return rebuilt(node, unrolled) if node.has(Sum) else node


def symbol_named(key: object, what: str) -> Symbol:
    """The symbol that a name, or a SymPy symbol of that name, stands for."""
    if not isinstance(key, str | Symbol):
        raise InputError(f"The keys of {what} are names, not {key!r}.")
    return user_symbol(getattr(key, "name", key))
