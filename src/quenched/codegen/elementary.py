"""The functions that stable rewriting introduces."""

from functools import reduce

import numpy as np

from quenched.support.arrays import Numbers


def softplus(x: Numbers) -> Numbers:
    """ln(1 + exp(x))."""
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def sigmoid(x: Numbers) -> Numbers:
    """1 / (1 + exp(-x)). An overflow gives the right limit."""
    return 1 / (1 + np.exp(-x))


def log_softplus(x: Numbers) -> Numbers:
    """ln ln(1 + exp(x))."""
    return np.log(softplus(np.maximum(x, -40.0))) + np.minimum(x + 40, 0.0)


def log_gompertz(x: Numbers) -> Numbers:
    """ln(1 - exp(-exp(x)))."""
    rate = np.exp(np.maximum(x, -40.0))
    return np.where(x > 0, np.log1p(-np.exp(-rate)), np.log(-np.expm1(-rate)) + np.minimum(x + 40, 0.0))


def log_cosh(x: Numbers) -> Numbers:
    """ln cosh(x)."""
    size = np.abs(x)
    near = np.minimum(size, 20.0)
    return np.log1p(2 * np.sinh(near / 2) ** 2) + (size - near)


def _relative_terms(pairs: tuple[Numbers, ...]) -> tuple[list[Numbers], Numbers]:
    """The terms c exp(a) of the pairs (c, a), divided by exp of the largest exponent, and that exponent."""
    exponents = [a + np.log(np.abs(c)) for c, a in zip(pairs[::2], pairs[1::2], strict=True)]
    largest = np.clip(reduce(np.maximum, exponents), -1e308, 1e308)
    return [np.sign(c) * np.exp(a - largest) for c, a in zip(pairs[::2], exponents, strict=True)], largest


def log_mixture(*pairs: Numbers) -> Numbers:
    """ln(c1 exp(a1) + c2 exp(a2) + ...), given c1, a1, c2, a2, ... The coefficients may have either sign."""
    terms, largest = _relative_terms(pairs)
    return largest + np.log(sum(terms))


def mixture_share(*pairs: Numbers) -> Numbers:
    """c1 exp(a1) / (c1 exp(a1) + c2 exp(a2) + ...)."""
    terms, _ = _relative_terms(pairs)
    return terms[0] / sum(terms)


def gated(switch: Numbers, value: Numbers) -> Numbers:
    """switch * value, and 0 where the switch is off even if the value is undefined there."""
    return np.where(switch == 0, 0.0, switch * value)
