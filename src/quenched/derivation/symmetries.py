"""Numerical tests of an energy's symmetries: a shift of f and y together, and a change of the sign of f."""

import mpmath
from mpmath import mpf
from sympy import Add, Expr, sign

from quenched.derivation.defects import witnesses
from quenched.expressions.kinks import find_kinks, switches
from quenched.expressions.polynomials import tidy
from quenched.expressions.probing import DIGITS, NoValueError, value_at
from quenched.expressions.symbols import f, y

_RESIDUALS = (-0.01, 0.9, -2.5, -6.8, 43.0, 0.0)
_LABELS = (0.31, 1.56, -0.2, 9.1, -47.0, -1e6, 1e6)


def is_shift_invariant(energy: Expr, *, but_for_constant: bool = False) -> bool:
    """Whether h(f + t, y + t) = h(f, y): by substitution, or else at points over many scales.

    With `but_for_constant`, the two may differ by a term that is free of f.
    """
    if not energy.xreplace({f: f + y}).has(y):
        return True
    # Fixed points would miss a kink or a narrow well that stays where it is, far from them.
    if any(tidy(switch.xreplace({f: f + y})).has(y) for switch in switches([energy])):
        return False
    wells = [
        zero for total in energy.atoms(Add) for zero in find_kinks(sign(total.xreplace({f: y}), evaluate=False), y)
    ]

    def heights(values: dict[str, float], label: mpf) -> list[mpf]:
        found = [value_at(energy, {**values, "f": label + residual, "y": label}) for residual in _RESIDUALS]
        level = next(filter(mpmath.isfinite, found), 0) if but_for_constant else 0
        return [height - level for height in found]

    try:
        with mpmath.workdps(DIGITS):
            for values in witnesses(symbol.name for symbol in energy.free_symbols - {f, y})[::2]:
                labels = [*map(mpf, _LABELS), *filter(mpmath.isfinite, (value_at(well, values) for well in wells))]
                first, *rest = (heights(values, label) for label in labels)
                if not all(_same_shape(first, other) for other in rest):
                    return False
    except NoValueError:
        return False
    return True


def is_even(energy: Expr) -> bool:
    """Whether h(-f, y) = h(f, y), at points over several scales and at the label."""
    try:
        with mpmath.workdps(DIGITS):
            for values in witnesses(symbol.name for symbol in energy.free_symbols - {f}):
                fields = (*_RESIDUALS, values.get("y", 1.0))
                right, left = ([value_at(energy, {**values, "f": side * x}) for x in fields] for side in (1, -1))
                if not _same_shape(right, left):
                    return False
    except NoValueError:
        return False
    return True


def _same_shape(first: list[mpf], second: list[mpf]) -> bool:
    """Whether the heights agree. If they are all one, the points have missed every well, and show nothing."""

    def agree(a: mpf, b: mpf) -> bool:
        return bool(a == b or (mpmath.isfinite(a - b) and mpmath.almosteq(a, b, 1e-30)))

    return all(map(agree, first, second)) and not all(agree(first[0], height) for height in first)
