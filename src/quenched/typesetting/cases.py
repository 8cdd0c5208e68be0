"""Conditions and cases, as they are shown."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from sympy import Add, And, Basic, Expr, Or, Piecewise, Rel, S
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean

from quenched.expressions.probing import ALLOWED_SIGNS
from quenched.expressions.rebuilding import substituted
from quenched.typesetting.arranging import is_negative

Branch = tuple[Expr, Basic]
_Clause = dict[Expr, frozenset[int]]  # the signs that each of some expressions may have
_ANY_SIGN = frozenset({-1, 0, 1})
_OPERATORS = {frozenset(signs): name for name, signs in ALLOWED_SIGNS.items()}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "==", "!=": "!="}


class Between(Boolean):
    """Between(x < a, x < b): the second holds and the first does not, which is written a <= x < b."""

    def parts(self) -> list[Expr | str]:
        before, own = self.args
        return [before.rhs, "<=" if before.rel_op == "<" else "<", own.lhs, own.rel_op, own.rhs]


def oriented(relation: Relational) -> tuple[Expr, str, Expr]:
    """The sides and the sign between them. `1 - tau > 0` is written `tau < 1`."""
    left, sign, right = relation.lhs, relation.rel_op, relation.rhs
    if right == 0 and left.is_Add:
        right = Add(*(-term for term in left.args if is_negative(term)))
        left = Add(*(term for term in left.args if not is_negative(term)))
    return (right, _MIRRORED[sign], left) if left.is_number and not right.is_number else (left, sign, right)


def branches_of(cases: Piecewise) -> list[Branch]:
    """Each value with its condition. A run of upper bounds on one quantity becomes a run of intervals."""
    branches = [(value, when) for value, when in cases.args]
    for index, (value, own) in enumerate(cases.args[1:], 1):
        before = cases.args[index - 1][1]
        bounds = all(part.is_Relational and part.rel_op in ("<", "<=") for part in (before, own))
        if bounds and before.lhs == own.lhs:
            branches[index] = value, Between(before, own)
    return branches


def joined(branches: Sequence[Branch]) -> Expr:
    """The cases as one expression, with each value once. Where none holds it is NaN, as in SymPy."""
    kept = merged(branches)
    if len(kept) > 1 and kept[-1][0] is S.NaN:
        kept.pop()
    return kept[0][0] if kept[0][1] is S.true else Piecewise(*kept, evaluate=False)


def merged(branches: Sequence[Branch]) -> list[Branch]:
    """Cases with equal values as one, where that changes nothing. The first condition that holds decides."""
    kept: list[tuple[Expr, list[Basic]]] = []
    for value, when in branches:
        for index, (other, conditions) in enumerate(kept):
            passed = (condition for _, later in kept[index + 1 :] for condition in later)
            if other == value and all(_exclusive(when, condition) for condition in passed):
                conditions.append(when)
                break
        else:
            kept.append((value, [when]))
    # The last value, which holds everywhere else, takes in its equals too.
    while kept[-1][1][-1] is S.true and (twins := [k for k, pair in enumerate(kept[:-1]) if pair[0] == kept[-1][0]]):
        later = [condition for _, conditions in kept[twins[-1] + 1 : -1] for condition in conditions]
        if not all(_exclusive(own, other) for own in kept[twins[-1]][1] for other in later):
            break
        del kept[twins[-1]]
    return [(value, _either(conditions)) for value, conditions in kept]


def _clause(condition: Basic) -> _Clause | None:
    parts = And.make_args(condition)
    if not all(part.is_Relational for part in parts):
        return None
    clause: _Clause = {}
    for part in parts:
        gap = (part.lhs - part.rhs).primitive()[1]
        side = -1 if gap.could_extract_minus_sign() else 1
        signs = frozenset(side * allowed for allowed in ALLOWED_SIGNS[part.rel_op])
        clause[side * gap] = clause.get(side * gap, _ANY_SIGN) & signs
    return clause


def distinct(relations: Iterable[Basic]) -> list[Basic]:
    """The relations, each once however it is spelled."""
    clause: _Clause = {}
    for relation in relations:
        for gap, signs in (_clause(relation) or {}).items():
            clause[gap] = clause.get(gap, _ANY_SIGN) & signs
    kept = (oriented(Rel(gap, 0, _OPERATORS[signs], evaluate=False)) for gap, signs in clause.items())
    return [Rel(left, right, sign, evaluate=False) for left, sign, right in kept]


def _exclusive(first: Basic, second: Basic) -> bool:
    one, other = _clause(first) or {}, _clause(second) or {}
    return any(not one[gap] & other[gap] for gap in one.keys() & other.keys())


def _either(conditions: list[Basic]) -> Basic:
    """Their union. Two that differ in the sign of one expression become one: y > 0 or y = 0 is y >= 0."""
    clauses = [clause for condition in conditions if (clause := _clause(condition))]
    if (len(conditions) == 1 and conditions[0].is_Relational) or len(clauses) < len(conditions):
        return Or(*conditions)
    while pair := next((pair for pair in combinations(clauses, 2) if len(_differences(*pair)) <= 1), None):
        union = {gap: pair[0].get(gap, _ANY_SIGN) | pair[1].get(gap, _ANY_SIGN) for gap in pair[0] | pair[1]}
        clauses = [union, *(clause for clause in clauses if clause not in pair)]
    possible = (clause for clause in clauses if all(clause.values()))
    return Or(*(And(*(Rel(x, 0, _OPERATORS[s]) for x, s in c.items() if s != _ANY_SIGN)) for c in possible))


def _differences(one: _Clause, other: _Clause) -> list[Expr]:
    return [gap for gap in one | other if one.get(gap, _ANY_SIGN) != other.get(gap, _ANY_SIGN)]


def _outermost(expr: Basic) -> list[Piecewise]:
    """Those that stand in sums and products alone."""
    if isinstance(expr, Piecewise):
        return [expr]
    return [found for part in expr.args for found in _outermost(part)] if expr.is_Add or expr.is_Mul else []


def by_case(expressions: Iterable[Expr]) -> list[tuple[list[Expr], Basic]]:
    """All the expressions in each case, if they share their cases. Otherwise there is one case, which always holds."""
    expressions = list(expressions)
    found = {part for expr in expressions for part in _outermost(expr)}
    conditions = {tuple(when for _, when in part.args) for part in found}
    if len(conditions) != 1:
        return [(expressions, S.true)]
    return [
        ([substituted(expr, {part: part.args[index][0] for part in found}) for expr in expressions], when)
        for index, when in enumerate(conditions.pop())
    ]


def plus(expr: Expr, term: Expr) -> Expr:
    """The sum, with the term inside each case."""
    return joined([(value + term, when) for (value,), when in by_case([expr])])
