"""Closed forms of Gaussian averages: a polynomial times a Gaussian, cut by an interval or by one Phi."""

from contextlib import suppress

import sympy
from sympy import Add, Dummy, Expr, Mul, S, Symbol, exp, oo, pi, sqrt

from quenched.errors import InputError
from quenched.expressions.kinks import square_root
from quenched.expressions.polynomials import coefficients, tidy
from quenched.expressions.special import NormalPdf, Phi
from quenched.replicas.averages import anchor_of, average_piece, written_out
from quenched.replicas.gates import GatedTerm, gate_line, gated_product, gated_terms
from quenched.replicas.pieces import Piece, split
from quenched.replicas.signs import NotClosedError, Signs, explore, join
from quenched.replicas.wick import degree, multiply_out, wick

BRANCHED = (sympy.Abs, sympy.sign, sympy.Heaviside, sympy.Max, sympy.Min, sympy.Piecewise)
_NORMAL = (Phi, NormalPdf, sympy.erf, sympy.erfc)
_MAX_DEGREE = 32


class _Unoriented(Signs):
    """Cases in which a - b and b - a are one question."""

    def _factors(self, expression: Expr) -> list[tuple[Expr, int]]:
        found = super()._factors(expression)
        turned = [(base, power) for base, power in found if base.is_Add and base.could_extract_minus_sign()]
        kept = [(-pair[0], pair[1]) if pair in turned else pair for pair in found]
        return [(S.NegativeOne, power) for _, power in turned] + kept


def complete_the_square(expr: Expr, variable: Symbol, mean: Expr, variance: Expr) -> Expr | None:
    """Average a sum of terms p(x) exp(q(x)), with p a polynomial and q a real quadratic. None for anything else."""
    total = S.Zero
    with suppress(NotClosedError):
        for polynomial, term in _terms(expr, variable, ()):
            height, centre, shrinkage = _tilt(-term.energy, variable, mean, variance)
            if shrinkage.is_nonpositive:
                raise InputError(
                    f"The average of {expr} diverges: it grows faster than the density of {variable} falls."
                )
            total += _moments(polynomial, variable, centre, variance / shrinkage) * exp(height) / sqrt(shrinkage)
        return total
    return None


def cut_average(expr: Expr, variable: Symbol, mean: Expr, variance: Expr) -> Expr | None:
    """The same with kinks, jumps and normal functions, in Phi and NormalPdf. Each sign that matters is a case."""
    if not any(node.has(variable) for node in expr.atoms(*BRANCHED, *_NORMAL)):
        return None
    constants: dict[Expr, Dummy] = {}
    masked = _masked(expr, variable, constants)
    if not all(isinstance(call, (exp, *BRANCHED, *_NORMAL)) or call.is_number for call in masked.atoms(sympy.Function)):
        return None
    if not all(part.is_Atom or not hasattr(part, "bound_symbols") for part in sympy.preorder_traversal(masked)):
        return None

    def average(signs: Signs) -> Expr:
        parts = [
            part
            for piece in split(masked, variable, signs)
            for polynomial, term in _terms(piece.expression, variable, _NORMAL)
            for part in _average_term(Piece(piece.low, piece.high, polynomial), term, variable, mean, variance)
        ]
        return _collected(Add(*parts))

    with suppress(NotClosedError):
        cases = explore(average, _Unoriented({}))
        closed = join([(case.result, case.condition) for case in cases], complete=True)
        return closed.xreplace({mask: part for part, mask in constants.items()})
    return None


def _masked(expr: Expr, variable: Symbol, constants: dict[Expr, Dummy]) -> Expr:
    """Functions of the parameters alone as symbols, so that a kink of theirs makes no cases."""
    plain = expr.is_Atom or expr.is_Add or expr.is_Mul or expr.is_Pow
    if isinstance(expr, Expr) and not plain and variable not in expr.free_symbols and expr.free_symbols:
        known = {name: True for name in ("positive", "nonnegative", "negative") if getattr(expr, f"is_{name}")}
        return constants.setdefault(expr, Dummy(real=True, **known))
    parts = tuple(_masked(part, variable, constants) for part in expr.args)
    return expr if parts == expr.args else expr.func(*parts)


def _terms(expr: Expr, variable: Symbol, functions: tuple[type, ...]) -> list[tuple[Expr, GatedTerm]]:
    """`expr` as a sum of polynomials times gated terms. It may hold exponentials, and `functions`."""

    def is_factor(part: Expr) -> bool:
        plain = degree(part, [variable]) is not None or isinstance(part, functions)
        return plain or _split_exponential(part, variable) is not None

    if functions and expr.has(oo):
        raise NotClosedError
    try:
        products = multiply_out(expr, is_factor)
    except InputError:
        raise NotClosedError from None
    found = []
    for product in products:
        polynomial, factors = [], []
        for part in product:
            if part.func in functions and part.has(variable):
                factors.append(gated_terms(part, variable))
            else:
                constant, exponent = (part.has(variable) and _split_exponential(part, variable)) or (part, S.Zero)
                polynomial.append(constant)
                factors.append([GatedTerm(energy=-exponent)])
        found += [(Mul(*polynomial), term) for term in gated_product(factors)]
    return found


def _split_exponential(factor: Expr, variable: Symbol) -> tuple[Expr, Expr] | None:
    """(c, q) with factor = c exp(q) and c free of the variable, where the factor is a power of such a product."""
    if isinstance(factor, exp):
        return S.One, factor.exp
    if not factor.is_Pow or factor.exp.has(variable):
        return None
    constant, rest = factor.base.as_independent(variable, as_Add=False)
    parts = Mul.make_args(rest)
    if not all(isinstance(part, exp) for part in parts):
        return None
    return constant**factor.exp, factor.exp * Add(*(part.exp for part in parts))


def _tilt(exponent: Expr, variable: Symbol, mean: Expr, variance: Expr) -> tuple[Expr, Expr, Expr]:
    """(l, m, s) such that exp(exponent) Normal(mean, variance) = exp(l) Normal(m, variance / s) / sqrt(s)."""
    if degree(exponent, [variable]) not in (0, 1, 2):
        raise NotClosedError
    value, slope, curvature = (exponent.diff(variable, order).subs(variable, mean) for order in range(3))
    shrinkage = 1 - variance * curvature
    narrowed = variance / shrinkage
    return value + narrowed * slope**2 / 2, mean + narrowed * slope, shrinkage


def _moments(polynomial: Expr, variable: Symbol, mean: Expr, variance: Expr) -> Expr:
    return wick(polynomial, {variable: mean}, lambda *_: variance)


def _average_term(piece: Piece, term: GatedTerm, variable: Symbol, mean: Expr, variance: Expr) -> list[Expr]:
    """The terms of the average of a piece's polynomial times a gated term."""
    weight, bounded = term.weight, not (piece.low.is_infinite or piece.high.is_infinite)
    if piece.expression == 0:
        return []
    if term.energy != 0:
        height, centre, shrinkage = _tilt(-term.energy, variable, mean, variance)
        # Between two ends the average converges whatever the Gaussian's sign, and this form would not hold.
        if shrinkage.is_nonpositive or (bounded and not shrinkage.is_positive):
            raise NotClosedError
        weight *= _as_density(height, shrinkage) / sqrt(shrinkage)
        mean, variance = tidy(centre), variance / shrinkage
    if term.gate is None:
        closed = _truncated(piece, variable, mean, variance)
    elif (piece.low, piece.high) == (-oo, oo):
        closed = _gated(piece.expression, term.gate, variable, mean, variance)
    else:
        raise NotClosedError
    return [weight * part for part in Add.make_args(closed)]


def _truncated(piece: Piece, variable: Symbol, mean: Expr, variance: Expr) -> Expr:
    return written_out(average_piece(piece, variable, mean, variance, anchor_of(piece, variable, mean), _MAX_DEGREE))


def _as_density(height: Expr, shrinkage: Expr) -> Expr:
    """exp(height), as a NormalPdf if that is what it is."""
    root = square_root(tidy(-2 * height * shrinkage))
    if root == 0 or any(not power.exp.is_Integer for power in root.atoms(sympy.Pow)) or root.has(sympy.I):
        return exp(tidy(height))
    return sqrt(2 * pi) * NormalPdf(root / sqrt(shrinkage))


def _gated(polynomial: Expr, gate: Expr, variable: Symbol, mean: Expr, variance: Expr) -> Expr:
    """E[p(x) Phi(c + b x)] by parts: E[(x - mean) g(x)] = variance E[g'(x)] lowers the degree, and opens the gate."""
    c, b, spread = gate_line(gate, variable, variance)
    level, offset = tidy(c + b * mean), Dummy(real=True)
    terms = coefficients(polynomial.xreplace({variable: mean + offset}), offset, _MAX_DEGREE)
    if terms is None:
        raise NotClosedError
    # edges[k] is the weight of NormalPdf in the average of (x - mean)^k Phi. Under NormalPdf(c + b x), x is normal.
    edges = [S.Zero]
    for k in range(len(terms) - 1):
        opened = _moments(offset**k, offset, -b * variance * level / spread**2, variance / spread**2)
        edges.append(variance * (k * edges[k - 1] + b * opened))
    edge = tidy(Add(*(term * weight for term, weight in zip(terms, edges, strict=True)))) / spread
    return _moments(polynomial, variable, mean, variance) * Phi(level / spread) + edge * NormalPdf(level / spread)


def _collected(total: Expr) -> Expr:
    """One term for each product of normal functions, with Phi(-x) = 1 - Phi(x) where that is shorter."""

    def gathered(expr: Expr) -> Expr:
        groups: dict[Expr, list[Expr]] = {}
        for term in Add.make_args(expr):
            weight, function = term.as_independent(Phi, NormalPdf, exp, as_Add=False)
            for part in Add.make_args(function):
                inner, bare = part.as_independent(Phi, NormalPdf, exp, as_Add=False)
                groups.setdefault(bare, []).append(weight * inner)
        return Add(*(function * shortest(Add(*weights)) for function, weights in groups.items()))

    calls = total.atoms(Phi, NormalPdf)
    total = total.xreplace({call: call.func(shortest(call.args[0])) for call in calls})
    mirrored = {call: 1 - Phi(-call.args[0]) for call in total.atoms(Phi) if call.args[0].could_extract_minus_sign()}
    return min(gathered(total), gathered(total.xreplace(mirrored)), key=sympy.count_ops)


def shortest(expr: Expr) -> Expr:
    """As it is, in factors, or with those multiplied out."""
    factored = tidy(expr)
    forms = [factored, expr]
    if sympy.count_ops(factored) < 40:
        forms.insert(1, sympy.expand_mul(factored, deep=False))
    return min(forms, key=sympy.count_ops)
