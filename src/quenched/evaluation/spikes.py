"""The mass that a delta function, or the derivative of a jump, puts at one point of an integral.

A derivative is the limit of a difference quotient, which is an ordinary function: a narrow box where the jump was. So
each box is integrated, with the quotient taken forwards and backwards. If the two disagree the mass has no meaning, as
for the square of a delta function, or one that sits on a jump or on an end of the range.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise, product

import sympy
from mpmath import mp
from sympy import Basic, Expr, Symbol

from quenched.evaluation.arithmetic import Ledger
from quenched.evaluation.failures import Undefined, Unresolved
from quenched.evaluation.features import KINKED, breaks, can_jump, own_kinks
from quenched.evaluation.landmarks import all_landmarks, landmarks
from quenched.evaluation.nodes import Values, along, evaluate, evaluator, span
from quenched.evaluation.operators import few_steps, is_costly, outermost, unnested
from quenched.numerics.precise import Number


def _step(variable: Symbol) -> Symbol:
    return Symbol(f"#step{variable.name}", real=True)


def _is_spike(node: Basic) -> bool:
    if isinstance(node, sympy.Derivative):
        return can_jump(node.expr, node.variables)
    return isinstance(node, sympy.DiracDelta)


def _spikes(node: Basic) -> list[Basic]:
    return [part for part in sympy.preorder_traversal(node) if _is_spike(part)]


def exposed(body: Expr) -> Expr:
    """`body` with its short sums written out, and spikes taken out of inner integrals whose variables they lack."""

    def written_out(node: Expr) -> Expr:
        term, index, *_ = unnested(node)
        terms = (exposed(term.subs(index, k)) for k in few_steps(node))
        return (sympy.Add if isinstance(node, sympy.Sum) else sympy.Mul)(*terms)

    def taken_out(integral: Expr) -> Expr:
        terms = sympy.Add.make_args(integral.function)
        parts = [term.as_independent(*integral.variables, as_Add=False) for term in terms]
        if not any(_spikes(outer) for outer, _ in parts):
            return integral
        return sympy.Add(*(outer * integral.func(inner, *integral.limits) for outer, inner in parts))

    if not _spikes(body):
        return body
    body = body.replace(lambda node: bool(few_steps(node)), written_out)
    return body.replace(lambda node: isinstance(node, sympy.Integral), taken_out)


def positions(body: Expr, variable: Symbol) -> list[Expr]:
    """The expressions at whose zeros `body` may have a mass at one value of `variable`."""
    for inner in body.atoms(sympy.Integral):
        for term in inner.atoms(sympy.Mul):
            if sum(bool(_spikes(f)) and f.has(variable) and f.has(*inner.variables) for f in term.args) > 1:
                raise Unresolved("a product of delta functions in the same two variables cannot be integrated")
    for cases in body.atoms(sympy.Piecewise):
        moved = any(pair.cond.has(variable) for pair in cases.args)
        if moved and all(pair.expr.has(sympy.Derivative) for pair in cases.args):
            raise Unresolved("SymPy has moved a derivative inside a Piecewise, which hides its jumps; write it as text")
    if _are_unlocatable(body, variable):
        raise Unresolved("the spikes of an integrand cannot be located")
    found = _spike_breaks(body)
    return [g for g in dict.fromkeys(found) if g.has(variable) and g.free_symbols <= body.free_symbols]


def _are_unlocatable(body: Expr, variable: Symbol) -> bool:
    """Whether a jump may come from a limit, from any of a long sum's terms, or from where an integral changes sign."""
    differentiated = [node.expr for node in body.atoms(sympy.Derivative)]
    for node in body.atoms(sympy.Sum, sympy.Product, sympy.Limit):
        inside = any(outer.has(node) for outer in differentiated)
        sharp = isinstance(node, sympy.Limit) or can_jump(node.function, [variable])
        if node.has(variable) and (_spikes(node) or (inside and sharp)):
            return True
    parts = [part for spike in _spikes(body) for part in sympy.preorder_traversal(spike)]
    return any(is_costly(g) and g.has(variable) for part in parts for g in own_kinks(part))


def _spike_breaks(node: Basic) -> list[Expr]:
    if _is_spike(node) or (isinstance(node, sympy.Subs) and _spikes(node)):
        return list(breaks(node))
    return [g for argument in node.args for g in _spike_breaks(argument)]


def without_deltas(body: Expr) -> Expr:
    """`body` away from its spikes. Those in the variable of an inner integral are that one's concern."""
    deltas = [delta for delta in body.atoms(sympy.DiracDelta) if delta.free_symbols <= body.free_symbols]
    inner = {node: node for node in body.atoms(sympy.Derivative) if is_costly(node)}
    return body.xreplace(dict.fromkeys(deltas, sympy.S.Zero) | inner)


def _order(node: Basic) -> int:
    """How many times the step divides, at most."""
    own = 0
    if _is_spike(node):
        own = node.derivative_count if isinstance(node, sympy.Derivative) else sum(node.args[1:]) + 1
        if not sympy.S(own).is_Integer:
            raise Unresolved("a derivative of symbolic order at a kink cannot be integrated")
    inner = [_order(argument) for argument in node.args]
    return int(own) + (max(inner) if node.is_Add else sum(inner))


@lru_cache(maxsize=200)
def _differenced(body: Expr, variable: Symbol) -> Expr:
    """`body` with a difference quotient in place of each derivative that may meet a jump, and of each delta."""
    step, own = _step(variable), {variable}.union(*(node.variables for node in body.atoms(sympy.Subs)))

    def quotient(shifted: Callable[[Expr], Expr], order: int) -> Expr:
        terms = ((-1) ** (order - k) * sympy.binomial(order, k) * shifted(k * step) for k in range(order + 1))
        return sympy.Add(*terms) / step**order

    def replaced(node: Expr) -> Expr:
        if isinstance(node, sympy.DiracDelta):
            return quotient(lambda shift: sympy.Heaviside(node.args[0] + shift), int(sum(node.args[1:])) + 1)
        result = node.expr
        for x, order in node.variable_count:
            result = quotient(partial(_shifted, result, x), int(order))
        return result

    return body.replace(lambda node: _is_spike(node) and node.has(*own), replaced)


def _shifted(body: Expr, x: Symbol, shift: Expr) -> Expr:
    return body.subs(x, x + shift)


def masses(body: Expr, variable: Symbol, values: Values, edges: list[Number], ledger: Ledger) -> Iterator[Number]:
    """The mass at each of the `edges` where a spike can be."""
    order, sharp = _order(body), positions(body, variable)
    marks = [x for g in sharp for x in landmarks(g, variable, values, edges[0], edges[-1], sharp=True)]
    if any(spike.has(*KINKED) for spike in _spikes(body)):
        marks += [end for end in (edges[0], edges[-1]) if mp.isfinite(end)]
    # Across the box of a single delta a smooth integral is constant, and need not be found to the box's many digits.
    smooth = [node for node in outermost(body) if order == 1 and not node.has(*KINKED) and _is_free(node, body)]
    frozen = {node: Symbol(f"#frozen{index}", real=True) for index, node in enumerate(smooth)}
    around = [edges[0], *edges, edges[-1]]
    for before, x, after in zip(around, edges, around[2:], strict=False):
        reach = mp.ldexp(abs(x) or min(1, *(gap for gap in (after - x, x - before) if gap)), 42 - mp.prec)
        if mp.isfinite(x) and any(abs(mark - x) <= reach for mark in marks):
            window = max(x - reach, (before + x) / 2), min(x + reach, (x + after) / 2)
            constants = {symbol: evaluator(node)({**values, variable: x}, ledger) for node, symbol in frozen.items()}
            yield _mass(body.xreplace(frozen), variable, {**values, **constants}, window, order, ledger)


def _is_free(node: Expr, body: Expr) -> bool:
    """Whether the node stands outside every derivative and substitution."""
    return not any(outer.has(node) for outer in body.atoms(sympy.Derivative, sympy.Subs))


def _mass(
    body: Expr, variable: Symbol, values: Values, window: tuple[Number, Number], order: int, ledger: Ledger
) -> Number:
    digits, tolerance, earlier = mp.dps + 20 + 2 * span(body, values), 1000 * mp.eps, None
    for step_digits in (digits, 2 * digits):
        with mp.workdps(mp.dps + (order + 1) * step_digits):
            steps = (ratio * mp.mpf(10) ** -step_digits for ratio in (1, -mp.exp(-1)))
            first, second = (
                _boxed(body, variable, {**values, _step(variable): step}, window, ledger) for step in steps
            )
        size = max(abs(first), abs(second))
        if abs(first - second) <= tolerance * size:
            return +first
        if earlier is not None and size < earlier / 1000:
            return mp.zero
        earlier = size
    raise Undefined("a delta function meets a jump, another delta function or an end of its integral")


def _boxed(body: Expr, variable: Symbol, values: Values, window: tuple[Number, Number], ledger: Ledger) -> Number:
    """The integral between the places to which the step has moved a kink. There the integrand is a low polynomial."""
    differenced, (low, high) = _differenced(body, variable), window
    function = along(differenced, variable, values, ledger)
    margin = mp.sqrt(abs(values[_step(variable)]) * (high - low))
    cuts = all_landmarks(differenced, variable, values, low - margin, high + margin)
    if not cuts:
        return mp.zero
    arguments = [delta.args[0] for delta in body.atoms(sympy.DiracDelta) if delta.free_symbols <= body.free_symbols]
    for g, x in product(arguments, (cuts[0] - margin, cuts[-1] + margin)):
        if g.has(variable) and abs(evaluate(g, {**values, variable: x})) < 100 * abs(values[_step(variable)]):
            raise Undefined("the argument of a delta function has no slope at its zero")
    pieces = pairwise(sorted({min(max(cut, low), high) for cut in cuts}))
    return mp.fsum(mp.quad(function, piece, method="gauss-legendre", maxdegree=2) for piece in pieces)
