"""Sums of Gaussians, each of which may be cut by one Phi."""

from dataclasses import dataclass

import sympy
from sympy import Expr, S, Symbol, pi, sqrt

from quenched.expressions.polynomials import quadratic
from quenched.expressions.special import NormalPdf, Phi
from quenched.replicas.pieces import MAX_PIECES
from quenched.replicas.signs import NotClosedError


@dataclass(frozen=True)
class GatedTerm:
    """weight * exp(-energy), times Phi(gate) if there is a gate."""

    weight: Expr = S.One
    energy: Expr = S.Zero
    gate: Expr | None = None


def gated_terms(density: Expr, variable: Symbol) -> list[GatedTerm]:
    """`density` as a sum of terms whose weights are free of the variable."""
    if not density.has(variable):
        return [GatedTerm(weight=density)]
    if density.is_Add:
        return [term for part in density.args for term in gated_terms(part, variable)]
    if density.is_Mul:
        return gated_product([gated_terms(factor, variable) for factor in density.args])
    x = density.args[0] if density.args else variable
    if isinstance(density, sympy.exp):
        return [GatedTerm(energy=-x)]
    if isinstance(density, NormalPdf):
        return [GatedTerm(1 / sqrt(2 * pi), x**2 / 2)]
    if isinstance(density, Phi):
        return [GatedTerm(gate=x)]
    if isinstance(density, sympy.erfc):
        return [GatedTerm(S(2), gate=-sqrt(2) * x)]
    if isinstance(density, sympy.erf):
        return [GatedTerm(S(2), gate=sqrt(2) * x), GatedTerm(S(-1))]
    raise NotClosedError


def gated_product(factors: list[list[GatedTerm]]) -> list[GatedTerm]:
    """The product of sums, multiplied out. Two gates in one term have no closed form."""
    terms = [GatedTerm()]
    for factor in factors:
        pairs = [(left, right) for left in terms for right in factor]
        if len(pairs) > 2 * MAX_PIECES or any(None not in (left.gate, right.gate) for left, right in pairs):
            raise NotClosedError
        terms = [
            GatedTerm(a.weight * b.weight, a.energy + b.energy, b.gate if a.gate is None else a.gate) for a, b in pairs
        ]
    return terms


def gate_line(gate: Expr, variable: Symbol, variance: Expr) -> tuple[Expr, Expr, Expr]:
    """(c, b, spread) for the gate c + b x, whose average is E[Phi(c + b x)] = Phi((c + b mean) / spread)."""
    terms = quadratic(gate, variable)
    if terms is None or terms[2] != 0:
        raise NotClosedError
    c, b, _ = terms
    return c, b, sqrt(1 + b**2 * variance)
