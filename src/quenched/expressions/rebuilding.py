"""Changing parts of an expression, without SymPy's slow attempts to simplify what holds them."""

from collections.abc import Callable, Mapping

from sympy import Basic, Max, Min, Piecewise
from sympy.functions.elementary.piecewise import ExprCondPair


def rebuilt(node: Basic, change: Callable[[Basic], Basic]) -> Basic:
    """`node` with each argument changed. If none changes, it is not evaluated again."""
    parts = [change(part) for part in node.args]
    if tuple(parts) == node.args:
        return node
    if isinstance(node, ExprCondPair):
        return Basic.__new__(ExprCondPair, *parts)
    lazy = node.is_Relational or isinstance(node, Piecewise | Max | Min)
    return node.func(*parts, evaluate=False) if lazy else node.func(*parts)


def substituted(expression: Basic, rule: Mapping[Basic, Basic]) -> Basic:
    """As `xreplace`."""
    if expression in rule:
        return rule[expression]
    return rebuilt(expression, lambda part: substituted(part, rule))
