"""Roots and subdivision in mpmath, at the caller's precision. Being a yardstick, it uses no floating-point method."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar

from mpmath import mp, mpc, mpf

Number: TypeAlias = mpf | mpc
Function: TypeAlias = Callable[[Number], Number]
_Result = TypeVar("_Result")


def as_decimal(x: Number | float, digits: int) -> str:
    """x in decimal. It is rounded first, since mpmath cannot print a long mantissa that has a large exponent."""
    with mp.workdps(digits + 10):
        return str(mp.nstr(+mp.convert(x), digits))


def sign_change(function: Function, a: mpf, at_a: mpf, b: mpf, at_b: mpf, floor: mpf) -> tuple[mpf, mpf]:
    """Narrow a < b, whose values differ in sign, to `floor` plus a few roundings. An exact zero is both ends.

    It takes secant steps, and bisects where they stall. Unlike `mpmath.findroot`, it also closes on a jump.
    """
    last, before, widths = (a, at_a), (b, at_b), [mp.inf] * 4
    while (width := b - a) > (tolerance := mp.ldexp(abs(a) + abs(b), 3 - mp.prec) + floor):
        x = (a + b) / 2
        if width < widths[-4] / 4 and last[1] != before[1] and mp.isfinite(last[1] - before[1]):
            guess = last[0] - last[1] * (last[0] - before[0]) / (last[1] - before[1])
            if abs(guess - last[0]) < tolerance / 2:  # step just past the zero, to close the bracket
                guess = last[0] + mp.sign(x - last[0]) * tolerance / 2
            x = guess if a < guess < b else x
        widths.append(width)
        if not (at_x := function(x)):
            return x, x
        last, before = (x, at_x), last
        a, b = (x, b) if (at_x < 0) == (at_a < 0) else (a, x)
    return a, b


def subdivide(rule: Callable[[mpf, mpf, int], _Result | None], pieces: Iterable[tuple[mpf, mpf]]) -> Iterator[_Result]:
    """The results of `rule(a, b, halvings)` from the last piece to the first, halving each for which it gives None."""
    pending = [(a, b, 0) for a, b in pieces]
    while pending:
        a, b, halvings = pending.pop()
        if (result := rule(a, b, halvings)) is None:
            pending += [(a, (a + b) / 2, halvings + 1), ((a + b) / 2, b, halvings + 1)]
        else:
            yield result
