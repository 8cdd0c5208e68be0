"""Answers to "is this positive?" during a derivation, with a record of what was assumed.

A question about parameters is answered at one set of values, and becomes an assumption. A question about the label or
a row variable has no one answer, so the derivation is run again for each, and the answers become cases.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import sympy
from sympy import Basic, Expr, Mul

from quenched.expressions.polynomials import coefficients, tidy
from quenched.expressions.probing import ALLOWED_SIGNS, NoValueError, sign_at

T = TypeVar("T")
_MAX_RUNS = 48
_MAX_QUESTIONS = 260
_RELATIONS = {frozenset(signs): sympy.Rel.ValidRelationOperator[name] for name, signs in ALLOWED_SIGNS.items()}


class NotClosedError(Exception):
    """No rule applies."""


class TooLargeError(NotClosedError):
    """The work would pass its bound."""


class _UndecidedError(Exception):
    def __init__(self, factor: Expr, options: list[frozenset[int]]) -> None:
        self.factor, self.options = factor, options


@dataclass
class Signs:
    """What is known in one case. Symbols that `witness` does not name vary by row."""

    witness: Mapping[str, float]
    assumed: dict[Expr, int] = field(default_factory=dict)
    case: dict[Expr, frozenset[int]] = field(default_factory=dict)
    questions: set[Expr] = field(default_factory=set)
    lines: dict[Expr, tuple[Expr, int, Expr] | None] = field(default_factory=dict)

    def sign(self, expression: Expr) -> int:
        result = 1
        for base, power in self._factors(expression):
            result *= min(self._choose(base, [{1}, {-1}, {0}] if power > 0 else [{1}, {-1}])) ** abs(power)
            if result == 0:
                break
        return result

    def at_least_zero(self, expression: Expr) -> bool:
        """As sign >= 0, but in two cases where `sign` would need three."""
        factors = self._factors(expression)
        by_row = [(base, power) for base, power in factors if self._varies(base)]
        if len(by_row) != 1 or by_row[0][1] < 0:
            return self.sign(expression) >= 0
        base, power = by_row[0]
        rest = self.sign(Mul(*(other**k for other, k in factors if other != base)))
        if rest == 0 or (rest > 0 and power % 2 == 0):
            return True
        if power % 2 == 0:
            return self.sign(base) == 0
        return -rest not in self._choose(base, [{0, rest}, {-rest}])

    def _factors(self, expression: Expr) -> list[tuple[Expr, int]]:
        """Parameters first, so that a factor of zero saves a split into cases."""
        self.questions.add(expression)
        if len(self.questions) > _MAX_QUESTIONS:
            raise TooLargeError
        factors = [
            (factor.base, int(factor.exp)) if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            for factor in Mul.make_args(tidy(expression))
        ]
        return sorted(factors, key=lambda pair: self._varies(pair[0]))

    def _varies(self, expression: Expr) -> bool:
        return any(symbol.name not in self.witness for symbol in expression.free_symbols)

    def _choose(self, factor: Expr, options: list[set[int]]) -> frozenset[int]:
        """The signs that the factor may have, which all lie in one of the options."""
        if not self._varies(factor):
            return frozenset({self._at_witness(factor)})
        possible = self.case.get(factor, _possible_signs(factor)) & self._implied(factor)
        remaining = [possible & option for option in options if possible & option]
        if remaining != [possible]:
            raise _UndecidedError(factor, remaining)
        return possible

    def _implied(self, factor: Expr) -> frozenset[int]:
        """The signs that the case leaves open, by comparing thresholds: y > 2 settles the sign of y - 1."""
        possible = {-1, 0, 1}
        line = self._line(factor) if self.case else None
        for other, known in self.case.items():
            if line is None or other == factor or (bound := self._line(other)) is None or bound[0] != line[0]:
                continue
            gap = self._at_witness(bound[2] - line[2])
            sides = {bound[1] * sign for sign in known}
            if gap == 0 or -gap not in sides:
                possible &= {line[1] * side for side in (sides if gap == 0 else {gap})}
        return frozenset(possible)

    def _line(self, factor: Expr) -> tuple[Expr, int, Expr] | None:
        """The symbol, the sign of the slope and the zero, if the factor is linear in its one row symbol."""
        if factor not in self.lines:
            symbols = [symbol for symbol in factor.free_symbols if self._varies(symbol)]
            terms = coefficients(factor, symbols[0], 1) if len(symbols) == 1 else None
            slope = self._at_witness(terms[1]) if terms else 0
            self.lines[factor] = (symbols[0], slope, -terms[0] / terms[1]) if terms and slope else None
        return self.lines[factor]

    def _at_witness(self, factor: Expr) -> int:
        if factor.is_Number:
            return int(sympy.sign(factor))
        if factor not in self.assumed:
            try:
                sign = sign_at(factor, self.witness)
            except NoValueError:
                sign = None
            if sign is None:
                raise NotClosedError
            self.assumed[factor] = sign
        return self.assumed[factor]

    def assumptions(self) -> tuple[Basic, ...]:
        """What was assumed of the parameters, each as a relation with 0 on its right."""
        return tuple(
            _RELATIONS[frozenset({sign})](factor, 0, evaluate=False)
            for factor, sign in self.assumed.items()
            if factor.free_symbols
        )


def _possible_signs(factor: Expr) -> frozenset[int]:
    if isinstance(factor, sympy.exp) or factor.is_positive:
        return frozenset({1})
    root = factor.is_Pow and factor.exp.is_Rational
    return frozenset({0, 1} if root or factor.is_nonnegative else {-1, 0, 1})


@dataclass(frozen=True)
class Case(Generic[T]):
    """A result, for the rows that meet `condition`. It is `generic` unless that includes an equality."""

    condition: Basic
    result: T
    generic: bool


def explore(derive: Callable[[Signs], T], signs: Signs) -> list[Case[T]]:
    """Run `derive` once for each combination of signs that it turns out to ask about."""
    cases = []
    pending: list[dict[Expr, frozenset[int]]] = [{}]
    for _ in range(_MAX_RUNS):
        signs.case = pending.pop(0)
        try:
            result = derive(signs)
        except _UndecidedError as question:
            pending[:0] = [{**signs.case, question.factor: option} for option in question.options]
        else:
            condition = sympy.And(*(_RELATIONS[known](factor, 0) for factor, known in signs.case.items()))
            cases.append(Case(condition, result, frozenset({0}) not in signs.case.values()))
        if not pending:
            return cases
    raise TooLargeError


def join(branches: list[tuple[Expr, Basic]], *, complete: bool) -> Expr:
    """One expression from its cases. Unless they are complete, it is NaN outside them."""
    if branches[0][1] == sympy.true or (complete and len({value for value, _ in branches}) == 1):
        return branches[0][0]
    last = [(branches[-1][0], True)] if complete else [branches[-1], (sympy.nan, True)]
    return sympy.Piecewise(*branches[:-1], *last, evaluate=False)
