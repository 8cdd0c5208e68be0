"""The Bayesian inner integral, where exp(-h) is a sum of Gaussians, each cut by an interval or by one Phi.

That covers a piecewise linear or quadratic h, probit, and mixtures of them. Each term integrates to exp(l_k(w)). With
shares p_k = exp(l_k - L):  L = ln sum exp(l_k),  L' = sum p_k l_k',  L'' = sum p_k l_k'' + the variance of l_k'.
"""

from collections import defaultdict
from itertools import combinations

from sympy import Add, Expr, S, log, oo, sqrt

from quenched.derivation.local.quadratics import Jet, envelope, log_width
from quenched.expressions.polynomials import quadratic, tidy
from quenched.expressions.special import InverseMills, LogPhi
from quenched.expressions.symbols import G, f, w
from quenched.expressions.truncated import (
    InverseMillsSlope,
    LogNormalMass,
    LogSumExp,
    Share,
    TruncatedMean,
    TruncatedShrinkage,
)
from quenched.replicas.gates import GatedTerm, gate_line, gated_product, gated_terms
from quenched.replicas.pieces import MAX_PIECES, Piece
from quenched.replicas.signs import NotClosedError, Signs


def tilted_potential(pieces: list[Piece], signs: Signs) -> Jet:
    """ln Integral Normal(f; w, G) exp(-h) df, with its derivatives."""
    parts = [
        _integrate(term, piece, signs)
        for piece in pieces
        if piece.expression != oo
        for term in _positive(_boltzmann(piece.expression), signs)
    ]
    if not 0 < len(parts) <= MAX_PIECES:
        raise NotClosedError
    return mixed(parts)


def mixed(parts: list[Jet]) -> Jet:
    """ln sum exp(l_k), from the l_k."""
    logs = [part.value for part in parts]
    weighted = [(Share(logs[k], *logs[:k], *logs[k + 1 :]), part) for k, part in enumerate(parts)]
    variance = Add(*(p * q * (one.slope - other.slope) ** 2 for (p, one), (q, other) in combinations(weighted, 2)))
    slope = Add(*(share * part.slope for share, part in weighted))
    return Jet(LogSumExp(*logs), slope, Add(*(share * part.curvature for share, part in weighted)) + variance)


def _boltzmann(energy: Expr) -> list[GatedTerm]:
    """exp(-energy) as a sum of terms."""
    if quadratic(energy, f) is not None:
        return [GatedTerm(energy=energy)]
    if energy.is_Add:
        return gated_product([_boltzmann(term) for term in energy.args])
    if isinstance(-energy, log):
        return gated_terms((-energy).args[0], f)
    if isinstance(-energy, LogPhi):
        return [GatedTerm(gate=(-energy).args[0])]
    raise NotClosedError


def _positive(terms: list[GatedTerm], signs: Signs) -> list[GatedTerm]:
    """Collect like terms, with positive weights so that none cancels another. Phi(x) = 1 - Phi(-x) can mend a sign."""
    weights: dict[tuple[Expr, Expr | None], Expr] = defaultdict(lambda: S.Zero)
    for term in terms:
        energy = tidy(term.energy)
        if term.gate is not None and signs.sign(term.weight) < 0:
            weights[energy, None] += term.weight
            weights[energy, tidy(-term.gate)] -= term.weight
        else:
            weights[energy, None if term.gate is None else tidy(term.gate)] += term.weight
    if any(signs.sign(weight) < 0 for weight in weights.values()):
        raise NotClosedError
    return [GatedTerm(tidy(weight), *key) for key, weight in weights.items() if signs.sign(weight) > 0]


def _integrate(term: GatedTerm, piece: Piece, signs: Signs) -> Jet:
    """l(w) for one term. Its Gaussian part tilts Normal(w, G) to another Gaussian, which the cut then weighs."""
    terms = quadratic(term.energy, f)
    if terms is None or not signs.at_least_zero(terms[2]):
        raise NotClosedError
    c, b, a = terms
    whole = envelope(c, b, a)
    gain = tidy(1 / (1 + a * G))
    mean, width = (w - G * b) * gain, sqrt(G * gain)
    value = whole.value - log_width(a) + log(term.weight)
    if term.gate is not None:
        cut = _gate(term.gate, piece, mean, G * gain, gain)
    else:
        low, high = (edge if edge.is_infinite else (edge - mean) / width for edge in (piece.low, piece.high))
        rate = gain / width
        cut = Jet(LogNormalMass(low, high, 0), rate * TruncatedMean(low, high), -TruncatedShrinkage(low, high))
        cut = Jet(cut.value, cut.slope, cut.curvature * gain / G)
        if a == 0:
            # For a steep linear piece, G b^2 / 2 nearly cancels the logarithm of the mass. The tilt holds both.
            edges = (edge if edge.is_infinite else (edge - w) / width for edge in (piece.low, piece.high))
            value = log(term.weight) - tidy(c + b * w)
            cut = Jet(LogNormalMass(*edges, -b * width), cut.slope, cut.curvature)
    return Jet(value + cut.value, whole.slope + cut.slope, whole.curvature + cut.curvature)


def _gate(gate: Expr, piece: Piece, mean: Expr, variance: Expr, gain: Expr) -> Jet:
    """ln E[Phi(c + b f)] = ln Phi((c + b mean) / sqrt(1 + b^2 variance)), where d mean / dw = gain."""
    if (piece.low, piece.high) != (-oo, oo):
        raise NotClosedError
    c, b, spread = gate_line(gate, f, variance)
    x, rate = tidy(c + b * mean) / spread, b * gain / spread
    return Jet(LogPhi(x), rate * InverseMills(x), rate**2 * InverseMillsSlope(x))
