"""Naming what a long equation repeats."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sympy import Add, Basic, Derivative, Expr, Function, Symbol, ordered
from sympy.core.function import AppliedUndef

from quenched.expressions.rebuilding import substituted
from quenched.expressions.special import NormalPdf, Phi
from quenched.expressions.symbols import Reserved
from quenched.typesetting.arranging import is_algebraic, is_negative, negated, size
from quenched.typesetting.names import Names

_LONG = 36  # the size of an equation that takes more than a line or so
_WORTH = 6  # the least that a name must save
_MOST = 12


def _one_way(part: Expr) -> Expr:
    """It or its negative, so that the two count as one."""
    if part.is_Add:
        return negated(part) if sum(map(is_negative, part.args)) * 2 > len(part.args) else part
    return -part if is_negative(part) and not part.has(Add) else part


def _parts(expr: Basic, bound: frozenset[Symbol] = frozenset()) -> Iterator[Expr]:
    """Each algebraic part that could be moved out, which is one that holds no bound variable."""
    if size(expr) < 3 or isinstance(expr, Derivative):
        return
    if is_algebraic(expr) and not bound & expr.free_symbols and not expr.is_Pow:
        yield _one_way(expr)
    bound |= frozenset(getattr(expr, "bound_symbols", ()))
    for part in expr.args:
        yield from _parts(part, bound)
    # A reader looks for what Phi is taken at, so a long argument is worth a name even if it stands once.
    if isinstance(expr, Phi | NormalPdf) and size(expr) > 8:
        yield from (part for part in _parts(expr.args[0], bound) if part == _one_way(expr.args[0]))


def name_repeats(
    sides: Sequence[Expr], where: Mapping[Expr, Expr], names: Names
) -> tuple[list[Expr], dict[Expr, Expr]]:
    """While an equation or a definition is long, name the part that saves the most.

    A part of the definition of Z(w) that depends on w becomes a function of w.
    """
    sides, where = list(sides), dict(where)
    for _ in range(_MOST):
        formal = {x for call in where if isinstance(call, AppliedUndef) for x in call.args}
        everything = [*sides, *where.values()]
        counts = Counter(part for expr in everything for part in _parts(expr))
        in_long = {part for expr in everything if size(expr) > _LONG for part in _parts(expr)} - set(where.values())
        best = max(ordered(in_long), key=lambda part: _saving(part, counts[part]), default=None)
        if best is None or _saving(best, counts[best]) < _WORTH:
            break
        name, arguments = names.one(*"ABSUW"), list(ordered(formal & best.free_symbols))
        short = Function(name, real=True)(*arguments) if arguments else Reserved(name, 2, real=True)
        rule = {negated(best): -short, best: short}
        sides = [substituted(side, rule) for side in sides]
        where = {key: substituted(value, rule) for key, value in where.items()} | {short: best}
    return sides, where


def _saving(part: Expr, count: int) -> int:
    return (count - 1) * (size(part) - 1) - 1
