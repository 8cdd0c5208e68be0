"""Checks on the numbers that users pass in."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quenched.errors import InputError

Array = NDArray[Any]


def finite_array(value: Any, name: str) -> Array:
    """A float copy of `value`, refusing text, complex numbers, masked entries, NaN and infinities."""
    if hasattr(value, "toarray"):
        value = value.toarray()
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries. Drop those rows, or fill them in.")
    try:
        raw = np.asarray(value)
        if raw.dtype.kind in "cmM":
            raise TypeError(f"its type is {raw.dtype}")
        array = np.array(raw, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be real numbers in a rectangular array: {error}") from None
    bad = ~np.isfinite(array)
    if bad.any():
        index = [int(i) for i in np.argwhere(np.atleast_1d(bad))[0]]
        where = f" at index {', '.join(map(str, index))}" if array.ndim else ""
        raise InputError(f"{name} must be finite, but holds {array[bad].flat[0]}{where}.")
    return array


def positive_number(value: Any, name: str, *, allow_zero: bool = False) -> float:
    """`value` as a finite float above zero, or at zero where that is allowed."""
    try:
        if isinstance(value, (str, bytes, bool)) or np.ndim(value) != 0:
            raise TypeError
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}.") from None
    if not math.isfinite(number) or number < 0 or (number == 0 and not allow_zero):
        raise InputError(f"{name} must be finite and {'at least' if allow_zero else 'above'} 0, not {number:g}.")
    return number


def whole_number(value: Any, name: str, *, minimum: int = 1) -> int:
    """`value` as an int of at least `minimum`."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def size_list(sizes: Any) -> Array:
    """Training-set sizes as a vector of positive floats, in the order given."""
    array = np.atleast_1d(finite_array(sizes, "sizes"))
    if array.ndim != 1 or array.size == 0:
        raise InputError(f"sizes must be a list of at least one number, but has shape {array.shape}.")
    if array.min() <= 0:
        raise InputError(f"A size is a number of examples and must be above 0, not {array.min():g}.")
    return array
