"""Turning a SymPy expression into an mpmath function that fills in a ledger.

SymPy's `evalf` and `lambdify` are not used: neither reports what cancelled, and `evalf` simplifies on the way.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, singledispatch

import sympy
from mpmath import mp
from sympy import Basic
from sympy.logic.boolalg import BooleanAtom

from quenched.evaluation import arithmetic
from quenched.evaluation.arithmetic import Ledger, defined, real
from quenched.evaluation.failures import NoValue, Undefined, Unresolved
from quenched.evaluation.operators import Cancelled, is_costly
from quenched.numerics.precise import Function, Number

Values = Mapping[sympy.Symbol, Number]
Evaluator = Callable[[Values, Ledger], Number]


@singledispatch
def _compile(node: Basic) -> Evaluator:
    return lambda values, ledger: arithmetic.through_sympy(node)


# A rule compiles the node types that its annotation names. Other modules add those that take a numerical method.
rule = _compile.register


@lru_cache(maxsize=20_000)
def evaluator(node: Basic) -> Evaluator:
    """The function (values of the symbols, ledger) -> value at mpmath's current precision."""
    return _compile(node)


def evaluate(node: Basic, values: Values) -> Number:
    """The value, for callers that need no ledger."""
    return evaluator(node)(values, Ledger())


def along(body: Basic, variable: sympy.Symbol, values: Values, ledger: Ledger) -> Function:
    """`body` as a function of one variable."""
    function = evaluator(body)
    return lambda x: function({**values, variable: x}, ledger)


@contextmanager
def depth_kept(ledger: Ledger) -> Iterator[None]:
    """Every term is deep somewhere in a tail, so only each term's least depth is kept from such a sweep."""
    depth, on_kink = ledger.depth, ledger.on_kink
    try:
        yield
    finally:
        ledger.depth, ledger.on_kink = depth, on_kink


def whole_number(x: Number) -> int | Number:
    """The end of a sum or the order of a derivative, as an int unless it is infinite."""
    if mp.isinf(x):
        return x
    if not mp.almosteq(x, mp.nint(x), mp.sqrt(mp.eps)):
        raise Undefined("a sum or a product ends at a number that is not whole")
    return int(mp.nint(x))


def constant_digits(expressions: Iterable[Basic]) -> int:
    """The most digits that a constant in the expressions spans: 1e-30 spans 30, and exp(-200) spans 87."""
    bits = [0]
    for node in {node for expression in expressions for node in expression.atoms(sympy.Rational, sympy.exp, sympy.Pow)}:
        if node.is_Rational:
            bits.append(max(abs(node.p), node.q).bit_length())
        elif not node.free_symbols and not is_costly(node):
            with suppress(NoValue):
                bits.append(abs(mp.mag(evaluate(node, {}) or 1)))
    return int(min(arithmetic.digits(max(bits)), 2000))


def span(node: Basic, values: Values) -> int:
    """The most digits that a constant in `node` spans, counting the values of its symbols as constants."""
    sizes = [abs(mp.mag(x)) for symbol in _symbols(node) if (x := values.get(symbol)) and mp.isfinite(x)]
    return max(_constant_span(node), int(min(arithmetic.digits(max(sizes, default=0)), 2000)))


@lru_cache(maxsize=2000)
def _symbols(node: Basic) -> set[sympy.Symbol]:
    return node.free_symbols


@lru_cache(maxsize=2000)
def _constant_span(node: Basic) -> int:
    return constant_digits([node])


@rule
def _symbol(node: sympy.Symbol) -> Evaluator:
    return lambda values, ledger: values[node]


@rule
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


@rule
def _constant(node: sympy.NumberSymbol) -> Evaluator:
    return lambda values, ledger: mp.make_mpf(node._as_mpf_val(mp.prec))


@rule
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


@rule
def _product(node: sympy.Mul) -> Evaluator:
    first, *others = (evaluator(factor) for factor in node.args)

    def value(values: Values, ledger: Ledger) -> Number:
        result = first(values, ledger)
        for factor in others:
            result *= factor(values, ledger)
        return defined(result)

    return value


@rule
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


@rule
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


@rule
def _step(node: sympy.sign | sympy.Heaviside | sympy.KroneckerDelta | sympy.Rel) -> Evaluator:
    """A node that depends only on the sign of one quantity, and so has its value at -1, at 0 or at 1."""
    quantity, *rest = node.args
    if isinstance(node, (sympy.KroneckerDelta, sympy.Rel)):
        quantity, rest = sympy.Add(quantity, -rest[0], evaluate=False), [0]
    switch = _switch(quantity)
    outcomes = {sign: evaluator(node.func(sign, *rest, evaluate=True)) for sign in (-1, 0, 1)}
    return lambda values, ledger: outcomes[int(mp.sign(switch(values, ledger)))](values, ledger)


@rule
def _spike(node: sympy.DiracDelta) -> Evaluator:
    switch = _switch(node.args[0])

    def value(values: Values, ledger: Ledger) -> Number:
        if not switch(values, ledger):
            raise Undefined("a delta function is at its peak")
        return mp.zero

    return value


@rule
def _extreme(node: sympy.Max | sympy.Min) -> Evaluator:
    parts, choose = [evaluator(argument) for argument in node.args], max if node.func is sympy.Max else min

    def value(values: Values, ledger: Ledger) -> Number:
        results = [real(part(values, ledger)) for part in parts]
        best = choose(results)
        ledger.on_kink |= sum(mp.almosteq(result, best, mp.ldexp(1, 30 - mp.prec)) for result in results) > 1
        return best

    return value


@rule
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


@rule
def _remainder(node: sympy.Mod | sympy.frac) -> Evaluator:
    a, b = node.args if isinstance(node, sympy.Mod) else (node.args[0], 1)
    return evaluator(a - b * sympy.floor(a / b))


@rule
def _branches(node: sympy.Piecewise) -> Evaluator:
    branches = [(evaluator(branch), evaluator(condition)) for branch, condition in node.args]

    def value(values: Values, ledger: Ledger) -> Number:
        for branch, condition in branches:
            if condition(values, ledger):
                return branch(values, ledger)
        raise Undefined("no branch of a Piecewise applies")

    return value


@rule
def _connective(node: sympy.And | sympy.Or) -> Evaluator:
    parts, combine = [evaluator(argument) for argument in node.args], all if node.func is sympy.And else any
    return lambda values, ledger: combine(part(values, ledger) for part in parts)


@rule
def _negation(node: sympy.Not) -> Evaluator:
    inner = evaluator(node.args[0])
    return lambda values, ledger: not inner(values, ledger)


@rule
def _other_logic(node: sympy.ITE | sympy.Xor | sympy.Implies) -> Evaluator:
    return evaluator(node.to_nnf())


@rule
def _truth(node: BooleanAtom) -> Evaluator:
    return lambda values, ledger: bool(node)


@rule
def _substitution(node: sympy.Subs) -> Evaluator:
    inner, points = evaluator(node.expr), [evaluator(point) for point in node.point]

    def value(values: Values, ledger: Ledger) -> Number:
        bound = {symbol: point(values, ledger) for symbol, point in zip(node.variables, points, strict=True)}
        return inner({**values, **bound}, ledger)

    return value


@rule
def _held(node: sympy.UnevaluatedExpr) -> Evaluator:
    return evaluator(node.args[0])


@rule
def _cancelled(node: Cancelled) -> Evaluator:
    inner = evaluator(node.args[0])

    def value(values: Values, ledger: Ledger) -> Number:
        if not mp.isfinite(inner(values, Ledger())):
            raise Undefined("an infinite term cancels, which leaves 0 * oo or oo - oo")
        return mp.zero

    return value
