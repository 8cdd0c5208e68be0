"""Our special functions, and those that stable rewriting introduces, in double precision on NumPy and SciPy alone."""

from functools import reduce

import numpy as np
from scipy import special

from quenched.numerics.rules import gauss_rule, normal_pdf, panel_nodes
from quenched.support.arrays import Array, Mask, Numbers

_NARROW_ORDER = 12  # Gauss-Legendre nodes: exact to rounding where `_is_narrow` holds

normal_cdf = special.ndtr
log_normal_cdf = special.log_ndtr


def inverse_mills(x: Numbers) -> Numbers:
    """phi(x) / Phi(x), accurate in both tails."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.sqrt(2 / np.pi) / special.erfcx(np.negative(x) / np.sqrt(2))


def inverse_mills_slope(x: Numbers) -> Numbers:
    """The derivative of phi / Phi, which is -(phi / Phi) (x + phi / Phi)."""
    x = np.clip(x, -1e100, 1e100)
    ratio = inverse_mills(x)
    gap = np.asarray(x + ratio)
    far = np.asarray(x < -12)
    if far.any():
        # There the sum cancels. Laplace's continued fraction gives it directly.
        distance = -np.asarray(x)[far]
        gap[far] = reduce(lambda tail, k: k / (distance + tail), range(14, 0, -1), 0 * distance)
    return -ratio * gap


def _is_narrow(low: Numbers, high: Numbers) -> Mask:
    """Whether the standard normal density changes so little across the interval that Phi(b) - Phi(a) would cancel."""
    return (high - low) * np.maximum(1, np.maximum(np.abs(low), np.abs(high))) < 3


def _truncate(low: Numbers, high: Numbers) -> tuple[Array, Array, Array, Array]:
    """A standard normal variable confined to (a, b): its mean and one less its variance, and ln(mass / Phi(edge)).

    The fourth result is `edge`: b, or -a if the interval lies mostly above 0 and has been reflected.
    """
    low, high = np.broadcast_arrays(np.clip(low, -1e100, 1e100), np.clip(high, -1e100, 1e100))
    side = np.where(low + high > 0, -1.0, 1.0)
    a, b = np.minimum(side * low, side * high), np.maximum(side * low, side * high)
    with np.errstate(all="ignore"):
        # The interval is the half-line below b, less the half-line below a, which holds `part` of it.
        at_a, at_b = inverse_mills(a), inverse_mills(b)
        part = np.where(b < 0, np.exp((b - a) * (b + a) / 2) * at_b / at_a, special.ndtr(a) / special.ndtr(b))
        log_rest = np.array(np.log1p(-part))
        mean = np.array((part * at_a - at_b) / (1 - part))
        between = part * np.square((at_a - at_b) / (1 - part))
        shrinkage = np.array((part * inverse_mills_slope(a) - inverse_mills_slope(b)) / (1 - part) + between)
        narrow = _is_narrow(a, b)
        if narrow.any():
            a, end = np.asarray(a)[narrow], np.asarray(b)[narrow]
            unit, weight = gauss_rule(_NARROW_ORDER)
            depth = unit * (end - a)[:, None]
            weight = weight * np.exp(depth * (end[:, None] - depth / 2))
            total = weight.sum(-1)
            first, second = ((weight * depth**k).sum(-1) / total for k in (1, 2))
            log_rest[narrow] = np.log(total * (end - a) * inverse_mills(end))
            mean[narrow], shrinkage[narrow] = end - first, 1 - (second - first**2)
    return side * mean, shrinkage, log_rest, b


def truncated_mean(low: Numbers, high: Numbers) -> Numbers:
    """The mean of a standard normal variable that is confined to (a, b)."""
    return _truncate(low, high)[0]


def truncated_shrinkage(low: Numbers, high: Numbers) -> Numbers:
    """One less the variance of a standard normal variable that is confined to (a, b)."""
    return _truncate(low, high)[1]


def log_normal_mass(low: Numbers, high: Numbers, tilt: Numbers) -> Numbers:
    """ln of the integral of phi(z) exp(t z) from a to b, which is t^2 / 2 + ln(Phi(b - t) - Phi(a - t))."""
    log_rest: Numbers = 0.0
    with np.errstate(all="ignore"):
        if np.ndim(low) == 0 and low == -np.inf:
            edge, end = high - tilt, high
        elif np.ndim(high) == 0 and high == np.inf:
            edge, end = tilt - low, low
        else:
            _, _, log_rest, edge = _truncate(low - tilt, high - tilt)
            end = np.where(np.add(low - tilt, high - tilt) > 0, low, high)
        # Where the integrand peaks at an end, start from its value there: t^2 / 2 would cancel against ln Phi.
        from_end = end * (tilt - end / 2) + np.log(special.erfcx(-edge / np.sqrt(2)) / 2)
        return log_rest + np.where(edge < 0, from_end, np.square(tilt) / 2 + special.log_ndtr(edge))


def normal_moment(order: int, mean: Numbers, variance: Numbers, low: Numbers, high: Numbers) -> Numbers:
    """E[x^order 1(a < x < b)] for a Gaussian x. At a variance of 0, a mean on an end counts half.

    z deviations into a tail, the relative error is about z^(2 order + 2) units of rounding.
    """
    with np.errstate(all="ignore"):
        # Any width below the smallest normal number acts as 0 does, but gives 0 / width = 0.
        width = np.maximum(np.sqrt(variance), 1e-300)
        ends = [
            (side, end, (end - mean) / width)
            for side, end in ((1, low), (-1, high))
            if np.ndim(end) or np.isfinite(end)
        ]
        if len(ends) == 1:
            moment = special.ndtr(-ends[0][0] * ends[0][2])
        else:
            a, b = (low - mean) / width, (high - mean) / width
            flip = np.where(a > 0, -1.0, 1.0)
            moment = flip * (special.ndtr(flip * b) - special.ndtr(flip * a))
        if order > 0:
            # Below 1e-300 the terms have lost their digits, and their sum could take the wrong sign.
            visible, previous = moment > 1e-300, 0.0
            edges = [(end, side * np.sqrt(variance) * normal_pdf(z)) for side, end, z in ends]
            for k in range(int(order)):
                boundary = sum(np.where(edge == 0, 0.0, end**k * edge) for end, edge in edges)
                previous, moment = moment, mean * moment + k * variance * previous + boundary
            moment = moment * visible
        if len(ends) == 2 and (narrow := _is_narrow(a, b)).any():
            mean, width, low, high = (np.broadcast_to(part, narrow.shape)[narrow] for part in (mean, width, low, high))
            x, weight = panel_nodes(np.column_stack([low, high]), _NARROW_ORDER)
            moment = np.array(moment)
            moment[narrow] = (weight * x**order * normal_pdf((x - mean[:, None]) / width[:, None])).sum(-1) / width
    return moment


def log_sum_exp(*terms: Numbers) -> Numbers:
    """ln(exp(a) + exp(b) + ...)."""
    with np.errstate(invalid="ignore"):
        return reduce(np.logaddexp, terms)


def share(first: Numbers, *others: Numbers) -> Numbers:
    """exp(a) / (exp(a) + exp(b) + ...)."""
    with np.errstate(over="ignore", invalid="ignore"):
        return 1 / (1 + sum(np.exp(other - first) for other in others))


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
