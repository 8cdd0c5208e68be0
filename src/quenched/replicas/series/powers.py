"""Series in rational powers of a small positive number, which keep account of the order to which they are known."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import sympy
from sympy import Add, Dummy, Expr, Mul, S, oo

small = Dummy("s", positive=True)
LOG = Dummy("log_s", negative=True)
_MOST_TERMS = 100


class NoSeriesError(Exception):
    """There is no series, or none that can be shown to hold. The cause may quote one expression, as {}."""

    def __init__(self, cause: str, part: Expr = S.Zero) -> None:
        self.cause, self.part = cause, part


class HiddenZeroError(NoSeriesError):
    """A first coefficient is 0 numerically, though it does not simplify to 0."""


@dataclass(frozen=True)
class PowerSeries:
    """The sum of terms[p] s^p, and a remainder of s^order times some power of ln s. A term may hold `LOG`."""

    terms: dict[Expr, Expr]
    order: Expr = oo

    @classmethod
    def of(cls, terms: Iterable[tuple[Expr, Expr]], order: Expr = oo) -> "PowerSeries":
        """From pairs of a power and a coefficient."""
        sums = defaultdict(list)
        for power, coefficient in terms:
            if power < order:
                sums[S(power)].append(coefficient)
        totals = ((power, Add(*sums[power])) for power in sorted(sums))
        return cls({power: total for power, total in totals if total != 0}, order)

    @property
    def lowest(self) -> Expr:
        """No lower power is present."""
        return min(self.terms, default=self.order)

    def __add__(self, other: "PowerSeries") -> "PowerSeries":
        return self.of([*self.terms.items(), *other.terms.items()], min(self.order, other.order))

    def times(self, other: "PowerSeries", depth: Expr) -> "PowerSeries":
        """The product. Unless a factor is a single exact term, it stops at the power `depth`."""
        order = min(self.order + other.lowest, other.order + self.lowest)
        if not any(len(factor.terms) == 1 and factor.order == oo for factor in (self, other)):
            order = min(order, depth)
        pairs = ((p + q, a, b) for p, a in self.terms.items() for q, b in other.terms.items())
        return self.of(((power, _product(a, b)) for power, a, b in pairs if power < order), order)

    def scaled(self, factor: Expr, power: Expr = S.Zero) -> "PowerSeries":
        """The series times factor s^power."""
        return self.of(((p + power, _product(factor, c)) for p, c in self.terms.items()), self.order + power)

    def above(self, power: Expr) -> "PowerSeries":
        """Without the terms up to that power."""
        return PowerSeries({p: c for p, c in self.terms.items() if p > power}, self.order)

    def put_into(self, taylor: Callable[[int], "PowerSeries | Expr"], depth: Expr) -> "PowerSeries":
        """The sum over k of taylor(k) times the k-th power of this series, which tends to 0."""
        total, power = PowerSeries({}), constant(S.One)
        for k in range(_MOST_TERMS):
            factor = taylor(k)
            total += power.times(factor, depth) if isinstance(factor, PowerSeries) else power.scaled(factor)
            power = power.times(self, depth)
            if power.lowest >= min(depth, self.order):
                return total + PowerSeries({}, power.lowest)
        raise NoSeriesError(f"it has more than {_MOST_TERMS} terms")

    def written(self, x: Expr) -> Expr:
        """The terms, with x for the small number."""
        return Add(*(c.xreplace({LOG: sympy.log(x)}) * x**power for power, c in self.terms.items()))


def constant(value: Expr) -> PowerSeries:
    return PowerSeries.of([(S.Zero, value)])


def _product(a: Expr, b: Expr) -> Expr:
    """Multiplied out, so that like terms meet. Arguments and divisors stay as they were written."""
    if a == 1 or b == 1:
        return a * b
    return Add(*(Mul(left, right) for left in Add.make_args(a) for right in Add.make_args(b)))
