"""Whether samples of an expression, taken ever farther out, already show how it ends.

They do not if a term or a factor is still gaining on a larger one, or if the argument of a function has yet to become
large or small. Each part is sampled by itself, so this sees a part that no digit of the whole reveals.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import sympy
from mpmath import mp
from sympy import Basic, Expr, Symbol

from quenched.evaluation import arithmetic
from quenched.evaluation.arithmetic import Ledger
from quenched.evaluation.convergence import somewhere
from quenched.evaluation.failures import Undefined, Unresolved
from quenched.evaluation.features import STAIRS, breaks, features, own_kinks
from quenched.evaluation.intervals import enclose
from quenched.evaluation.nodes import Values, evaluator
from quenched.evaluation.operators import COSTLY, OVER_RANGES, Minimisation, unnested
from quenched.numerics.precise import Number

_CLEAR = 50  # an argument beyond this, or below its inverse, is large or small
_SCOPED = (sympy.Piecewise, sympy.Derivative, sympy.Subs)  # their parts have no value apart from them
_PERIODIC = (sympy.sin, sympy.cos, sympy.tan, sympy.cot, sympy.sec, sympy.csc)


class Samples:
    """The parts of an expression at three points, whose distances grow by equal factors."""

    def __init__(self, points: Sequence[tuple[Values, int]], ledger: Ledger) -> None:
        """Each point comes with the digits to use there. A small term that stays is noted in `ledger`."""
        self.points, self.ledger = points, ledger
        self.known: dict[Basic, list[Number]] = {}

    def of(self, node: Basic) -> list[Number]:
        """Its three values. Each function and each costly part in it is evaluated once."""
        if node not in self.known:
            parts = {} if node.has(*_SCOPED) else {part: sympy.Dummy(real=True) for part in _calls(node)}
            plain = evaluator(node.xreplace(parts))
            inner = {symbol: self.of(part) for part, symbol in parts.items()}
            found = []
            for index, (values, digits) in enumerate(self.points):
                with mp.workdps(digits):
                    own = Ledger(dither=self.ledger.dither)
                    found.append(plain({**values, **{symbol: x[index] for symbol, x in inner.items()}}, own))
                    self.ledger.cancelled |= own.cancelled
            self.known[node] = found
        return self.known[node]

    def drift(self, values: Sequence[Number]) -> tuple[Number, Number]:
        """The two changes in the logarithm of the size, or zeros if that has settled."""
        if not all(x and mp.isfinite(x) for x in values):
            return mp.zero, mp.zero
        with mp.workdps(self.points[0][1]):
            ratios, noise = [(abs(b / a), abs(b / a) - 1) for a, b in pairwise(values)], mp.eps**0.75
        first, second = (mp.log1p(+excess) if abs(excess) < 0.5 else mp.log(+ratio) for ratio, excess in ratios)
        settled = abs(second) < noise or abs(second) < min(abs(first), 1) / 10**4
        return (mp.zero, mp.zero) if settled else (first, second)

    def are_final(self, node: Basic, variable: Symbol) -> bool:
        """Whether every part of `node` is in the regime in which it stays."""
        if not node.has(variable) or node.is_Symbol:
            return True
        if isinstance(node, (*_SCOPED, *COSTLY)):
            return all(self._holds_if_defined(part, variable) for part in _inner_parts(node))
        if not isinstance(node, (sympy.Add, sympy.Mul, sympy.Pow, sympy.Function, sympy.Max, sympy.Min)):
            return True
        return all(self.are_final(part, variable) for part in node.args) and self._is_final(node, variable)

    def _holds_if_defined(self, node: Basic, variable: Symbol) -> bool:
        with suppress(Undefined):  # a branch that is not taken may have no value
            return self.are_final(node, variable)
        return True

    def _is_final(self, node: Expr, variable: Symbol) -> bool:
        if node.is_Add or isinstance(node, (sympy.Max, sympy.Min)):
            return self._terms_are_ordered(node)
        if node.is_Mul:
            return self._factors_are_ordered(node)
        if node.is_Pow and node.exp.has(variable):
            exponent = node.exp * sympy.log(node.base, evaluate=False)
            return self.are_final(exponent, variable) and self._has_arrived(self.of(exponent))
        if node.is_Pow:
            return bool(
                self.drift(self.of(node))[1] or not self.drift(self.of(node.base))[1] or not self.of(node.exp)[0]
            )
        return all(self._has_arrived(self.of(argument)) for argument in node.args if isinstance(argument, Expr))

    def _has_arrived(self, values: list[Number]) -> bool:
        change, size = self.drift(values)[1], abs(values[-1])
        return bool(not change or (size > _CLEAR if change > 0 else size < 1 / _CLEAR))

    def _terms_are_ordered(self, node: Expr) -> bool:
        leader = max(node.args, key=lambda term: abs(self.of(term)[-1]))
        if not all(x and mp.isfinite(x) for x in self.of(leader)):
            return True
        for index, term in enumerate(node.args):
            with mp.workdps(self.points[-1][1]):
                shares = [x / lead for x, lead in zip(self.of(term), self.of(leader), strict=True)]
            gain = self.drift(shares)[1]
            if not gain and shares[-1]:
                self.ledger.note((hash(node), index), arithmetic.digits(-mp.mag(shares[-1])))
            # One that is being cancelled shows in the sum, and one in plain view with the leader's sign may take over.
            shown = abs(self.of(term)[-1]) > _CLEAR * abs(self.of(node)[-1]) or mp.re(shares[-1]) > 1 / _CLEAR
            if gain and not (node.is_Add and shown) and (gain > 0 or not self._factors_are_ordered(term / leader)):
                return False
        return True

    def _factors_are_ordered(self, product: Expr) -> bool:
        """No factor that opposes the whole may gather pace faster than it. Vast ones that cancel count as one."""
        first, second = self.drift(self.of(product))
        drifts = (self.drift(self.of(factor)) for factor in sympy.Mul.make_args(product))
        modest = [drift for drift in drifts if abs(drift[1]) < 10**6 * abs(second)]
        vast = first - mp.fsum(a for a, _ in modest), second - mp.fsum(b for _, b in modest)
        parts = [*modest, vast] if abs(vast[1]) > abs(second) * mp.sqrt(mp.eps) else modest
        opposed = [(a, b) for a, b in parts if b * second < 0]
        return all(abs(b * first) <= abs(a * second) * (1 + 1e-6) for a, b in opposed)


def _calls(node: Basic) -> Iterator[Basic]:
    """The outermost functions, powers and costly parts strictly inside a node that binds no variable."""
    for part in () if isinstance(node, COSTLY) else node.args:
        if isinstance(part, (sympy.Function, *COSTLY)) or (part.is_Pow and not part.exp.is_Rational):
            yield part
        else:
            yield from _calls(part)


def _inner_parts(node: Basic) -> list[Basic]:
    """What stands for the inside of a node that is not a plain function of its arguments."""
    if isinstance(node, sympy.Piecewise):
        return [
            *(g for relation in node.atoms(sympy.Rel) for g in own_kinks(relation)),
            *(pair.expr for pair in node.args),
        ]
    if isinstance(node, OVER_RANGES):
        body, variable, low, high = unnested(node)
        inside = somewhere(low, high) if isinstance(node, sympy.Integral) else high if low.is_infinite else low
        return [low, high, *([] if inside.is_infinite else [body.subs(variable, inside)])]
    if isinstance(node, Minimisation):
        return [node.args[0].subs(node.args[1], somewhere(-sympy.oo, sympy.oo)), *node.args[2:]]
    if isinstance(node, sympy.Limit):
        return []
    return [node.expr.subs(zip(node.variables, node.point, strict=True)) if isinstance(node, sympy.Subs) else node.expr]


def without_waves(node: Expr, samples: Samples) -> Expr:
    """The expression with its endless waves and stairs stopped. Raises if some rare phase could change its limit."""

    def is_endless(part: Basic) -> bool:
        if not part.free_symbols <= samples.points[0][0].keys():
            return False
        return bool(samples.drift(x := samples.of(part.args[0]))[1] > 0 and abs(x[-1]) > _CLEAR)

    def freed(part: Expr) -> Expr:
        swing, other = sympy.Dummy(real=True), sympy.Dummy(real=True)
        swings.extend((swing, other))
        if isinstance(part, _PERIODIC):
            return swing if isinstance(part, (sympy.sin, sympy.cos)) else swing / other
        if isinstance(part, (sympy.floor, sympy.ceiling)):
            return part.args[0] + (1 + swing) / (2 if isinstance(part, sympy.ceiling) else -2)
        return (1 + swing) / 2 * sympy.Mul(*part.args[1:])

    swings: list[Symbol] = []
    endless = [part for part in node.atoms(*_PERIODIC, *STAIRS) if is_endless(part)]
    if not endless:
        return node
    free = node.xreplace({part: freed(part) for part in endless})
    values, digits = samples.points[-1]
    box = {symbol: (x, x) for symbol, x in values.items()} | dict.fromkeys(swings, (-mp.one, mp.one))
    narrow = mp.sqrt(mp.eps)
    with mp.workdps(digits):
        low, high = enclose(free, box)
        if not (high - low < narrow * max(1, min(abs(low), abs(high))) or max(low, -high) > 1 / narrow):
            # Samples that agree show that smooth waves cancel. But a step or a narrow peak can fall between them.
            spans = {g: enclose(g, box) for g in features(free) if g.has(*swings)}
            peaks = (a <= 0 <= b and (g in breaks(free) or b - a > _CLEAR) for g, (a, b) in spans.items())
            if any(peaks) or any(isinstance(part, STAIRS) for part in endless):
                raise Unresolved("a limit may depend on the phase of a wave")
    return free.xreplace({swing: sympy.Rational(5, 7 + index) for index, swing in enumerate(swings)})
