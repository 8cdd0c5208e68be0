"""The gap in free energy of the Wiener process by numbers alone, as a check on `gaps` and `variational`.

It uses neither of them, nor the derived equations. The prior is a random walk of very many steps, integrated out one
step at a time.
"""

from mpmath import mp, mpc, mpf

_SIZES = 6


def log_partition(potential: mpf | mpc, halvings: int) -> mpf | mpc:
    """ln <exp(-U h sum_i f_i^2 / 2)> for a walk from 0, with 2^halvings steps of variance h that add up to 1.

    Let the steps beyond f weigh exp(-a f^2 / (2 b)) / sqrt(b). The potential at f adds U h b to a, and the Gaussian
    integral over the step to f then adds h a to b. That is a linear map, so its power takes only squarings.
    """
    h = mp.ldexp(1, -halvings)
    p, q, r, s = mp.one, potential * h, h, 1 + potential * h**2
    for _ in range(halvings):
        p, q, r, s = p * p + q * r, q * (p + s), r * (p + s), s * s + q * r
    return -mp.log(s) / 2


def _variational(potential: mpf) -> tuple[mpf, mpf]:
    """The m at which this potential makes the bound stationary, and the bound there.

    The bound is -ln Z0 - U G / 2, less m times the log of the density of f = 0 at the variance G. It is stationary in
    U where G = -2 d ln Z0 / dU, and in G where m = U G.
    """
    halvings, step = mp.prec + int(mp.mag(potential)), +mp.eps
    with mp.workprec(3 * halvings):
        value = log_partition(mp.mpc(potential, step), halvings)  # a complex step gives the slope too
    variance = -2 * value.imag / step
    m = potential * variance
    return m, -value.real - m / 2 - m * mp.log(mp.npdf(0, 0, mp.sqrt(variance)))


def _exact(m: mpf) -> mpf:
    """Each example adds minus the log density of a step of 0 across a gap, which exceeds x with chance (1 - x)^m.

    The integral runs over t, where that chance is exp(-t).
    """
    return -m * mp.quad(lambda t: mp.exp(-t) * mp.log(mp.npdf(0, 0, mp.sqrt(-mp.expm1(-t / m)))), [0, 1, 3 * mp.dps])


def extrapolated_gap() -> mpf:
    """(F - F0) / m at 1 / m = 0, by Lagrange's formula. At the first size, terms in exp(-m) are already too small."""
    gaps = {}
    for level in range(_SIZES):
        m, bound = _variational((3 * mp.dps * mp.mpf(10) ** (level * mp.dps / 12)) ** 2)
        gaps[m] = (_exact(m) - bound) / m
    return mp.fsum(gap * mp.fprod(m / (m - other) for other in gaps if other != m) for m, gap in gaps.items())
