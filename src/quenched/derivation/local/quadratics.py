"""The local problem for h = c + b f + a f^2 / 2, by completing the square."""

from dataclasses import dataclass

import sympy
from sympy import Add, Expr, S, log

from quenched.expressions.polynomials import tidy
from quenched.expressions.symbols import G, R, V, w


@dataclass(frozen=True)
class Jet:
    """A function of w with its first two derivatives."""

    value: Expr
    slope: Expr
    curvature: Expr


def envelope(c: Expr, b: Expr, a: Expr) -> Jet:
    """-min over f of [h + (f - w)^2 / (2 G)] = -h(w) + G h'(w)^2 / (2 (1 + a G)).

    It is written as a square about the vertex, which does not cancel, unless that would divide by an a that may be 0.
    """
    stiffness = 1 + a * G
    slope, curvature = tidy(-(a * w + b) / stiffness), tidy(-a / stiffness)
    if a == 0:
        return Jet(-tidy(c + b * w) + G * b**2 / 2, slope, curvature)
    least = tidy(c - b**2 / (2 * a))
    square = tidy(-((a * w + b) ** 2) / (2 * a * stiffness))
    if _divides_by(least, a):
        return Jet(-c + tidy((G * b**2 - 2 * b * w - a * w**2) / (2 * stiffness)), slope, curvature)
    return Jet(square - least, slope, curvature)


def vertex(b: Expr, a: Expr) -> Expr | None:
    """The minimum of h, unless it can run off to infinity."""
    if a == 0:
        return None
    point = tidy(-b / a)
    return None if _divides_by(point, a) else point


def _divides_by(expression: Expr, a: Expr) -> bool:
    denominators = (power.base for power in expression.atoms(sympy.Pow) if power.exp.is_negative)
    return any(base.free_symbols & sympy.fraction(a)[0].free_symbols for base in denominators)


def log_width(a: Expr, constant: Expr = S.Zero) -> Expr:
    """constant + ln(1 + a G) / 2: what the Gaussian integral adds to the minimum of its exponent.

    A term of the constant that normalises the likelihood goes under the same logarithm, where the width cancels. That
    keeps the sum finite as the noise tends to 0.
    """
    stiffness = tidy(1 + a * G)
    width = sympy.fraction(stiffness)[1].free_symbols
    for term in Add.make_args(constant):
        weight, logarithm = term.as_coeff_Mul()
        if width and isinstance(logarithm, log) and 2 * weight in (-2, -1, 1, 2):
            merged = stiffness * tidy(logarithm.args[0] ** (2 * weight))
            if not sympy.fraction(merged)[1].free_symbols & width:
                return constant - term + log(merged) / 2
    return constant + log(stiffness) / 2


def quadratic_averages(potential: Jet) -> dict[str, Expr]:
    """The averages over w ~ Normal(R, V) of a quadratic L, from E[(w - R)^2] = V."""
    value, slope = potential.value.xreplace({w: R}), potential.slope.xreplace({w: R})
    curvature = potential.curvature
    return {
        "value": value + V * curvature / 2,
        "slope": slope,
        "curvature": -curvature,
        "slope_squared": slope**2 + V * curvature**2,
        "curvature_squared": curvature**2,
    }
