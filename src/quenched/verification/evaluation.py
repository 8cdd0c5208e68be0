"""Turning a SymPy expression into an mpmath function that fills in a ledger.

SymPy's `evalf` and `lambdify` are not used: neither reports what cancelled, and `evalf` simplifies on the way.
"""

import operator
from collections.abc import Callable, Mapping
from functools import lru_cache

import sympy
from mpmath import mp
from sympy import Basic
from sympy.logic.boolalg import BooleanAtom

from quenched.numerics.precise import Number
from quenched.verification import arithmetic
from quenched.verification.arithmetic import Ledger, defined, real
from quenched.verification.verdict import Undefined, Unresolved

Values = Mapping[sympy.Symbol, Number]
Evaluator = Callable[[Values, Ledger], Number]
_Compiler = Callable[[Basic], Evaluator]

# Node type -> the function that compiles it. `calculus` adds integrals, sums, limits, derivatives and minimisations.
RULES: dict[type, _Compiler] = {}


def rule(*kinds: type) -> Callable[[_Compiler], _Compiler]:
    """Register the decorated function as the compiler of these node types."""

    def register(compiler: _Compiler) -> _Compiler:
        RULES.update(dict.fromkeys(kinds, compiler))
        return compiler

    return register


@lru_cache(maxsize=20_000)
def evaluator(node: Basic) -> Evaluator:
    """The function (values of the symbols, ledger) -> value at mpmath's current precision."""
    for kind in type(node).__mro__:
        if kind in RULES:
            return RULES[kind](node)
    return lambda values, ledger: arithmetic.through_sympy(node)


def evaluate(node: Basic, values: Values) -> Number:
    """The value, for callers that need no ledger."""
    return evaluator(node)(values, Ledger())


@rule(sympy.Symbol)
def _symbol(node: sympy.Symbol) -> Evaluator:
    return lambda values, ledger: values[node]


@rule(sympy.Rational)
def _rational(node: sympy.Rational) -> Evaluator:
    depth = arithmetic.digits(min(node.p.bit_length(), node.q.bit_length()) if node.q > 1 else node.p.bit_length())
    cache: dict[int, Number] = {}

    def value(values: Values, ledger: Ledger) -> Number:
        if depth > 10:  # 1.000...01 is a sum whose small term the parser has already added
            ledger.note(node, depth)
        if mp.prec not in cache:
            cache[mp.prec] = mp.mpf(node.p) / node.q
        return cache[mp.prec]

    return value


@rule(sympy.NumberSymbol)
def _constant(node: sympy.NumberSymbol) -> Evaluator:
    return lambda values, ledger: mp.make_mpf(node._as_mpf_val(mp.prec))


@rule(sympy.Add)
def _sum(node: sympy.Add) -> Evaluator:
    parts = [evaluator(term) for term in node.args]
    terms = [(hash(node), index) for index in range(len(parts))]

    def value(values: Values, ledger: Ledger) -> Number:
        outer, results, inner = ledger.depth, [], []
        for part in parts:
            ledger.depth = 0
            results.append(part(values, ledger))
            inner.append(ledger.depth)
        ledger.depth = outer
        return arithmetic.add(results, terms, inner, ledger)

    return value


@rule(sympy.Mul)
def _product(node: sympy.Mul) -> Evaluator:
    first, *others = (evaluator(factor) for factor in node.args)

    def value(values: Values, ledger: Ledger) -> Number:
        result = first(values, ledger)
        for factor in others:
            result *= factor(values, ledger)
        return defined(result)

    return value


@rule(sympy.Pow)
def _power(node: sympy.Pow) -> Evaluator:
    base, exponent = evaluator(node.base), evaluator(node.exp)
    if node.exp.is_Integer and 0 < node.exp < 1000:
        whole = int(node.exp)
        return lambda values, ledger: base(values, ledger) ** whole

    def value(values: Values, ledger: Ledger) -> Number:
        x, p = base(values, ledger), exponent(values, ledger)
        if p and mp.isfinite(p):
            ledger.note(hash(node), arithmetic.digits(abs(mp.mag(p))))
        ledger.on_kink |= not x
        return arithmetic.power(x, p)

    return value


@rule(sympy.Function)
def _function(node: sympy.Function) -> Evaluator:
    if not all(isinstance(argument, sympy.Expr) for argument in node.args):
        return lambda values, ledger: arithmetic.through_sympy(
            node.xreplace({symbol: sympy.Expr._from_mpmath(x, mp.prec) for symbol, x in values.items()})
        )
    name, function, term = type(node).__name__, arithmetic.implementation(type(node)), hash(node)
    parts = [evaluator(argument) for argument in node.args]

    def value(values: Values, ledger: Ledger) -> Number:
        arguments = [part(values, ledger) for part in parts]
        ledger.on_kink |= name == "Abs" and not arguments[0]
        return arithmetic.apply(name, function, arguments, term, ledger)

    return value


def _switch(node: Basic) -> Evaluator:
    """A real quantity whose sign chooses a branch. It is never dithered, so that a kink is hit exactly."""
    inner = evaluator(node)

    def value(values: Values, ledger: Ledger) -> Number:
        dither, ledger.dither = ledger.dither, False
        try:
            result = real(inner(values, ledger))
        finally:
            ledger.dither = dither
        ledger.on_kink |= not result
        return result

    return value


def _difference(a: Basic, b: Basic) -> Evaluator:
    return _switch(sympy.Add(a, -b, evaluate=False))


@rule(sympy.sign)
def _sign(node: sympy.sign) -> Evaluator:
    switch = _switch(node.args[0])
    return lambda values, ledger: mp.sign(switch(values, ledger))


@rule(sympy.Heaviside)
def _step(node: sympy.Heaviside) -> Evaluator:
    switch, middle = _switch(node.args[0]), evaluator(node.args[1])

    def value(values: Values, ledger: Ledger) -> Number:
        x = switch(values, ledger)
        return mp.mpf(x > 0) if x else middle(values, ledger)

    return value


@rule(sympy.DiracDelta)
def _spike(node: sympy.DiracDelta) -> Evaluator:
    switch = _switch(node.args[0])

    def value(values: Values, ledger: Ledger) -> Number:
        if not switch(values, ledger):
            raise Undefined("a delta function is at its peak")
        return mp.zero

    return value


@rule(sympy.KroneckerDelta)
def _kronecker(node: sympy.KroneckerDelta) -> Evaluator:
    switch = _difference(*node.args[:2])
    return lambda values, ledger: mp.mpf(not switch(values, ledger))


@rule(sympy.Max, sympy.Min)
def _extreme(node: sympy.Max | sympy.Min) -> Evaluator:
    parts, choose = [evaluator(argument) for argument in node.args], max if node.func is sympy.Max else min

    def value(values: Values, ledger: Ledger) -> Number:
        results = [real(part(values, ledger)) for part in parts]
        best = choose(results)
        ledger.on_kink |= sum(mp.almosteq(result, best, mp.ldexp(1, 30 - mp.prec)) for result in results) > 1
        return best

    return value


@rule(sympy.floor, sympy.ceiling)
def _rounding(node: sympy.floor | sympy.ceiling) -> Evaluator:
    switch, whole = _switch(node.args[0]), mp.floor if node.func is sympy.floor else mp.ceil

    def value(values: Values, ledger: Ledger) -> Number:
        x = switch(values, ledger)
        if mp.mag(x) > mp.prec / 2:
            raise Unresolved("a number is too large to round")
        if x and Ledger().settle(x - mp.nint(x), mp.mag(x)):
            return whole(x)
        ledger.on_kink = True
        return mp.nint(x)

    return value


@rule(sympy.Mod)
def _remainder(node: sympy.Mod) -> Evaluator:
    a, b = node.args
    return evaluator(a - b * sympy.floor(a / b))


@rule(sympy.frac)
def _fractional_part(node: sympy.frac) -> Evaluator:
    return evaluator(node.args[0] - sympy.floor(node.args[0]))


@rule(sympy.Piecewise)
def _branches(node: sympy.Piecewise) -> Evaluator:
    branches = [(evaluator(branch), evaluator(condition)) for branch, condition in node.args]

    def value(values: Values, ledger: Ledger) -> Number:
        for branch, condition in branches:
            if condition(values, ledger):
                return branch(values, ledger)
        raise Undefined("no branch of a Piecewise applies")

    return value


_ORDERINGS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@rule(sympy.Rel)
def _relation(node: sympy.Rel) -> Evaluator:
    switch, holds = _difference(node.lhs, node.rhs), _ORDERINGS[node.rel_op]
    return lambda values, ledger: holds(switch(values, ledger), 0)


@rule(sympy.And, sympy.Or)
def _connective(node: sympy.And | sympy.Or) -> Evaluator:
    parts, combine = [evaluator(argument) for argument in node.args], all if node.func is sympy.And else any
    return lambda values, ledger: combine(part(values, ledger) for part in parts)


@rule(sympy.Not)
def _negation(node: sympy.Not) -> Evaluator:
    inner = evaluator(node.args[0])
    return lambda values, ledger: not inner(values, ledger)


@rule(sympy.ITE, sympy.Xor, sympy.Implies)
def _other_logic(node: sympy.ITE | sympy.Xor | sympy.Implies) -> Evaluator:
    return evaluator(node.to_nnf())


@rule(BooleanAtom)
def _truth(node: BooleanAtom) -> Evaluator:
    return lambda values, ledger: bool(node)


@rule(sympy.Subs)
def _substitution(node: sympy.Subs) -> Evaluator:
    inner, points = evaluator(node.expr), [evaluator(point) for point in node.point]

    def value(values: Values, ledger: Ledger) -> Number:
        bound = {symbol: point(values, ledger) for symbol, point in zip(node.variables, points, strict=True)}
        return inner({**values, **bound}, ledger)

    return value


@rule(sympy.UnevaluatedExpr)
def _held(node: sympy.UnevaluatedExpr) -> Evaluator:
    return evaluator(node.args[0])
