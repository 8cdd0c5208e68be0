"""Where a label or an observable is not smooth."""

from collections.abc import Iterable
from itertools import combinations

import sympy
from sympy import Expr
from sympy.core.relational import Relational


def switches(expressions: Iterable[Expr]) -> list[Expr]:
    """Expressions that change sign wherever one of `expressions` has a kink or a jump."""
    found: set[Expr] = set()
    for expression in expressions:
        for node in sympy.preorder_traversal(expression):
            if isinstance(node, (sympy.Abs, sympy.sign, sympy.Heaviside)):
                found.add(node.args[0])
            elif isinstance(node, (sympy.Max, sympy.Min)):
                found.update(first - second for first, second in combinations(node.args, 2))
            elif isinstance(node, (sympy.floor, sympy.ceiling)):
                found.add(sympy.sin(sympy.pi * node.args[0]))
            elif isinstance(node, Relational):
                found.add(node.lhs - node.rhs)
    return sorted(found, key=sympy.default_sort_key)
