"""Whether a rational expression in non-commuting symbols is 0 for operators of every size.

About a point where each symbol is a number, the expression is a power series in words, and that series is the output
of a finite linear system. It vanishes if the output does on every state that can be reached (Schutzenberger's test).
"""

from dataclasses import dataclass
from functools import reduce

import sympy
from sympy import Expr, Symbol
from sympy.polys.domains.domain import Domain as Field
from sympy.polys.matrices import DomainMatrix


class NoSeries(Exception):
    """Something is inverted that vanishes when the symbols commute, such as a commutator."""


@dataclass(frozen=True)
class _WordSeries:
    """The series `constant` + `output` (1 - sum_j x_j A_j)^-1 sum_j x_j B_j, with (A_j, B_j) in `steps`."""

    constant: DomainMatrix
    output: DomainMatrix
    steps: list[tuple[DomainMatrix, DomainMatrix]]

    def __add__(self, other: "_WordSeries") -> "_WordSeries":
        pairs = zip(self.steps, other.steps, strict=True)
        steps = [
            (_joined(A, B * (other.output * other.output.domain.zero), C), B.vstack(D)) for (A, B), (C, D) in pairs
        ]
        return _WordSeries(self.constant + other.constant, self.output.hstack(other.output), steps)

    def __mul__(self, other: "_WordSeries") -> "_WordSeries":
        pairs = zip(self.steps, other.steps, strict=True)
        steps = [(_joined(A, B * other.output, C), (B * other.constant).vstack(D)) for (A, B), (C, D) in pairs]
        return _WordSeries(self.constant * other.constant, self.output.hstack(self.constant * other.output), steps)

    def inverse(self) -> "_WordSeries":
        if self.constant.is_zero_matrix:
            raise NoSeries
        constant = self.constant.inv().to_sparse()
        output = -constant * self.output
        return _WordSeries(constant, output, [(A + B * output, B * constant) for A, B in self.steps])

    def vanishes(self) -> bool:
        inputs = [B.transpose() for _, B in self.steps]
        states, rank = DomainMatrix.vstack(*inputs), -1
        while (self.output * states.transpose()).is_zero_matrix:
            echelon, pivots = states.rref(method="GJ")
            if len(pivots) == rank:
                return bool(self.constant.is_zero_matrix)
            rank = len(pivots)
            states = echelon[:rank, :]
            states = states.vstack(*(states * A.transpose() for A, _ in self.steps))
        return False


def _joined(first: DomainMatrix, corner: DomainMatrix, second: DomainMatrix) -> DomainMatrix:
    return first.hstack(corner).vstack(DomainMatrix.zeros(corner.shape[::-1], corner.domain).hstack(second))


def coefficients(expression: Expr) -> set[Expr]:
    """The largest parts that commute with everything."""
    if expression.is_commutative:
        return {expression}
    return set().union(*map(coefficients, expression.args[:1] if expression.is_Pow else expression.args))


def is_zero(expression: Expr, letters: list[Symbol]) -> bool:
    """Whether it vanishes for all `letters`. A coefficient such as sin(x) counts as one more unknown."""
    numbers = [sympy.S.One, *coefficients(expression)]
    plain, elements = sympy.sfield(numbers)
    field: Field = plain.to_domain()
    values = dict(zip(numbers, elements, strict=True))

    def block(rows: int, columns: int, value: object = 0) -> DomainMatrix:
        return DomainMatrix({0: {0: field.convert(value)}} if value else {}, (rows, columns), field)

    def system(node: Expr) -> _WordSeries:
        if node.is_commutative:
            return _WordSeries(block(1, 1, values[node]), block(1, 0), [(block(0, 0), block(0, 1))] * len(letters))
        if node.is_Symbol:
            steps = [(block(1, 1), block(1, 1, int(letter == node))) for letter in letters]
            return _WordSeries(block(1, 1, sympy.prime(30 + 7 * letters.index(node))), block(1, 1, 1), steps)
        if node.is_Pow:
            base = system(node.base)
            return reduce(_WordSeries.__mul__, [base if node.exp > 0 else base.inverse()] * abs(int(node.exp)))
        return reduce(_WordSeries.__add__ if node.is_Add else _WordSeries.__mul__, map(system, node.args))

    return system(expression).vanishes()
