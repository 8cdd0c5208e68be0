"""A normal form for sums and integrals of undefined functions, which stand for averages under any measure.

Each is split into its terms, and loses the factors that do not hold its variable. Finite sums that then lie inside one
another become one multiple sum, in any order. What is left is named by an undefined function of the outer variables,
with one name however the variables are called.
"""

from itertools import groupby, permutations, product
from typing import NamedTuple

import sympy
from sympy import Add, Basic, Dummy, Expr, Mul, Symbol
from sympy.core.function import AppliedUndef

from quenched.evaluation.operators import unnested


class _BoundRange(NamedTuple):
    summed: bool
    low: Expr
    high: Expr

    @property
    def exchangeable(self) -> bool:
        """Whether it is a finite sum whose ends hold no other variable."""
        return self.summed and not any(end.has(Dummy) or end.is_infinite for end in (self.low, self.high))


class _NormalForms:
    def __init__(self) -> None:
        self.names: dict[Basic, type[AppliedUndef]] = {}
        self.meanings: dict[type[AppliedUndef], tuple[Expr, dict[Symbol, _BoundRange]]] = {}

    def of(self, node: Basic) -> Basic:
        if not (node.has(sympy.Sum, sympy.Integral) and node.has(AppliedUndef)):
            return node
        if not isinstance(node, (sympy.Sum, sympy.Integral)):
            # Anything else that binds a variable is left whole.
            plain = node.is_Add or node.is_Mul or node.is_Pow or node.is_Function
            return node.func(*map(self.of, node.args)) if plain else node
        body, variable, low, high = unnested(node)
        if not any(call.has(variable) for call in body.atoms(AppliedUndef)):
            return node.func(self.of(body), (variable, low, high))
        index, span = Dummy(**variable.assumptions0), _BoundRange(isinstance(node, sympy.Sum), low, high)
        terms = Add.make_args(sympy.expand(self.of(body.xreplace({variable: index}))))
        split = (sympy.factor_terms(term).as_independent(index, as_Add=False) for term in terms)
        return Add(*(factor * self._named(*self._opened(rest, {index: span})) for factor, rest in split))

    def _opened(self, term: Expr, ranges: dict[Symbol, _BoundRange]) -> tuple[Expr, dict[Symbol, _BoundRange]]:
        """The term with the finite sums among its factors written out, and their ranges beside its own."""
        if not all(span.exchangeable for span in ranges.values()):
            return term, ranges
        factors = []
        for factor in Mul.make_args(term):
            base, power = factor.as_base_exp()
            body, inner = self.meanings.get(base.func, (None, {}))
            if body is None or not (power.is_Integer and power > 0 and all(s.exchangeable for s in inner.values())):
                factors.append(factor)
                continue
            for _ in range(power):
                fresh = {own: Dummy(integer=True) for own in inner}
                factors.append(body.xreplace(fresh | {_slot("outer", k): x for k, x in enumerate(base.args)}))
                ranges = ranges | {fresh[own]: span for own, span in inner.items()}
        return Mul(*factors), ranges

    def _named(self, term: Expr, ranges: dict[Symbol, _BoundRange]) -> Expr:
        if term == 1:
            ((summed, low, high),) = ranges.values()
            return high - low + int(summed)
        ends = sympy.Tuple(*(sympy.Tuple(*span[1:]) for span in ranges.values()))
        outer = [s for s in term.free_symbols | ends.free_symbols if s not in ranges]
        bound = [s for s in outer if isinstance(s, Dummy)]

        def role(symbol: Symbol) -> tuple[bool, int]:
            """What can be told of a variable without the others' names. Only equal roles need be tried in turn."""
            masked = dict.fromkeys((*bound, *ranges), _slot("other", 0)) | {symbol: _slot("this", 0)}
            held = (hash(factor.xreplace(masked)) for factor in Mul.make_args(term) if factor.has(symbol))
            return symbol in ranges, hash(tuple(sorted(held)))

        roles = {symbol: role(symbol) for symbol in (*bound, *ranges)}
        alike = [list(group) for _, group in groupby(sorted(roles, key=roles.__getitem__), roles.get)]
        forms = []
        for choice in product(*map(permutations, alike)):
            order = [symbol for group in choice for symbol in group]
            slots = {s: _slot("own" if s in ranges else "outer", k) for k, s in enumerate(order)}
            spans = {slots[s]: ranges[s] for s in order[len(bound) :]}
            body = term.xreplace(slots)
            forms.append((sympy.Tuple(body, *spans.values()).xreplace(slots), order[: len(bound)], body, spans))
        key, arguments, body, spans = min(forms, key=lambda form: hash(form[0]))
        if key not in self.names:
            self.names[key] = sympy.Function(f"#sum{len(self.names)}")
            self.meanings[self.names[key]] = body, spans
        return self.names[key](*arguments, *sorted(set(outer) - set(bound), key=str))


def _slot(kind: str, number: int) -> Symbol:
    return Symbol(f"#{kind}{number}", real=True)


def by_linearity(expression: Expr) -> Expr:
    """An expression that is 0 only if this one is, with each sum or integral of an undefined function named."""
    return _NormalForms().of(expression)
