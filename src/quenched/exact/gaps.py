"""The exact side for the Wiener process without noise, from the statistics of the gaps between inputs (J D.1-D.8).

m uniform inputs cut [0, 1] into m + 1 gaps, each distributed as Beta(1, m). The field is pinned at 0 and at every
input, so the first m gaps hold Brownian bridges and the last a free Brownian motion.
"""

from functools import cache

import sympy as sp

from quenched.expressions.symbols import m

_x, _gap, _power = sp.symbols("x Delta s", positive=True)


def _moment(power: sp.Expr) -> sp.Expr:
    """[gap^power] under the density m (1 - gap)^(m - 1), which is Euler's beta integral."""
    return sp.gamma(1 + power) * sp.gamma(1 + m) / sp.gamma(1 + m + power)


def _over_gaps(expression: sp.Expr) -> sp.Expr:
    """The average of a polynomial in the gap plus a multiple of its logarithm."""
    mean_log = _moment(_power).diff(_power).xreplace({_power: 0})
    polynomial = sp.Poly(sp.expand(expression).xreplace({sp.log(_gap): mean_log}), _gap)
    return sum(coefficient * sp.expand_func(_moment(power)) for (power,), coefficient in polynomial.terms())


@cache
def posterior_variance() -> sp.Expr:
    """[G(x, x)]_x. At a distance x into a gap, condition the kernel min(x, x') on the far end (D.6, D.7)."""
    free, with_end, end = _x, _x, _gap
    bridge = free - with_end**2 / end

    def across(variance: sp.Expr) -> sp.Expr:
        return sp.Poly(variance, _x).integrate().as_expr().xreplace({_x: _gap})

    return sp.factor(m * _over_gaps(across(bridge)) + _over_gaps(across(free)))


@cache
def free_energy() -> sp.Expr:
    """-[ln Z], where Z is a product over m gaps of the density of an increment of 0 (D.2-D.4)."""
    increment = sp.exp(-(_x**2) / (2 * _gap)) / sp.sqrt(2 * sp.pi * _gap)
    return -m * _over_gaps(sp.expand_log(sp.log(increment.xreplace({_x: 0}))))
