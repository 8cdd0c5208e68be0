"""From an equation as it is shown to the same in what a site can supply: named averages, L, and Gaussian averages."""

from sympy import (
    Add,
    Dummy,
    Expr,
    Float,
    Heaviside,
    Integral,
    Mul,
    Piecewise,
    Rational,
    S,
    Symbol,
    exp,
    expand,
    pi,
    sqrt,
)

from quenched.derivation.equations import Derivation
from quenched.derivation.potential import L1, MOMENT_SYMBOLS, L, Potential, in_moments, split_exponent
from quenched.derivation.printing import as_text
from quenched.errors import InputError
from quenched.expressions.polynomials import coefficients, quadratic, tidy
from quenched.expressions.special import NormalPdf
from quenched.expressions.symbols import G, R, V, f, w, y
from quenched.replicas import GaussianAverage, Minimiser, Minimum
from quenched.replicas.gaussian import normal_density


def name_averages(expr: Expr, derivation: Derivation, key: str) -> Expr:
    """The equation `key`, now `expr`. What is a derived average gets its name, and so its stable numerics."""
    if expr == derivation.written[key].shown:
        return derivation.written[key].named
    return in_moments(_Namer(derivation).visit(_exact(_recognise(expr, derivation, key))))


def _recognise(expr: Expr, derivation: Derivation, key: str) -> Expr:
    """A multiple of a derived equation, or else each derived average, but for the factors that a product scatters."""
    for shown, named in (derivation.written[key], *derivation.written.values()):
        if shown.has(R, V, G) and not (ratio := expr / shown).has(R, V, G, y):
            return ratio * named
    known = {}
    for name, average in derivation.averages.items():
        core = max(Mul.make_args(average), key=lambda factor: len(factor.free_symbols & {R, V, G}))
        if isinstance(core, Add | Integral | Piecewise) and core.has(V):
            known[core] = MOMENT_SYMBOLS[name] / (average / core)
    return expr.xreplace(known)


def _exact(expr: Expr) -> Expr:
    """Decimals as fractions, so that terms which should cancel do."""
    return expr.xreplace({number: Rational(str(number)) for number in expr.atoms(Float)})


class _Namer:
    """Rewrites integrals and minima from the inside out."""

    def __init__(self, derivation: Derivation) -> None:
        self.energy, self.cold = derivation.local.likelihood.energy, derivation.local.estimator == "map"

    def visit(self, node: Expr) -> Expr:
        if not node.has(Integral, GaussianAverage, Minimum, Minimiser):
            return node
        if isinstance(node, Minimum | Minimiser):
            return self._minimum(node)
        if isinstance(node, Integral):
            value = self.visit(node.function)
            for limit in node.limits:
                value = Add(*(self._integral(term, *limit) for term in Add.make_args(value)))
            return value
        if isinstance(node, GaussianAverage):
            inner, variable, mean, variance = map(self.visit, node.args)
            return self._average(inner, variable, mean, variance)
        return node.func(*map(self.visit, node.args))

    def _integral(self, term: Expr, x: Symbol, *ends: Expr) -> Expr:
        """An integral against a normal density is a Gaussian average. Finite ends become steps."""
        if len(ends) != 2:
            raise InputError(f"The integral over {x.name} in the equations needs both its limits.")
        low, high = ends
        term = term.replace(NormalPdf, lambda u: normal_density(u, S.Zero, S.One) if u.has(x) else NormalPdf(u))
        factors = [(part, quadratic(part.exp, x)) for part in Mul.make_args(term) if isinstance(part, exp)]
        bells = [(part, terms) for part, terms in factors if terms is not None and not terms[2].is_nonnegative]
        if not bells:
            raise InputError(
                f"{as_text(Integral(term, (x, low, high)))} has no normal density in {x.name} as a factor. A solver "
                "takes only Gaussian averages: write it with exp(-z**2/2), or as a GaussianAverage."
            )
        # The weight exp(-h) may hold a bell of its own. The measure is the one that moves with the fields.
        bell, (_, slope, bend) = max(bells, key=lambda pair: (pair[0].has(R, V, G), not pair[0].has(y)))
        mean, variance = tidy(-slope / bend), -1 / bend
        rest = term / bell * exp(tidy(bell.exp.xreplace({x: mean}))) * sqrt(2 * pi) * sqrt(variance)
        if low.is_finite is not False or high.is_finite is not False:
            rest *= Heaviside(x - low) - Heaviside(x - high)
        elif low != -high or low.is_extended_positive:
            rest *= Heaviside(-low) - Heaviside(-high)
        return self._average(rest, x, mean, variance)

    def _average(self, inner: Expr, x: Symbol, mean: Expr, variance: Expr) -> Expr:
        found = self._over_replica(inner, x, mean, variance)
        if found is None:
            found = _over_cavity(inner, x, mean, variance)
        return GaussianAverage(inner, x, mean, variance) if found is None else found

    def _over_replica(self, inner: Expr, x: Symbol, mean: Expr, variance: Expr) -> Expr | None:
        """The average of exp(-h) times a quadratic in the field, in Z = exp(L) and its derivatives."""
        if self.cold or x in self.energy.free_symbols - {f}:
            return None
        (exponent, rest), (own, weight) = split_exponent(inner), split_exponent(exp(-self.energy.xreplace({f: x})))
        if (left := expand(exponent - own)).has(x):
            return None
        u = Dummy(real=True)
        terms = coefficients((rest / weight).xreplace({x: mean + u}), u, 2)
        if terms is None:
            return None
        # Integration by parts: E[u^(k + 1) g] = G (d/dw E[u^k g] + k E[u^(k - 1) g]), with u = f - w.
        moments = [S.Zero, exp(L)]
        for k in range(2):
            moments.append(G * (moments[-1].diff(w) + k * moments[-2]))
        ratios = [expand(moment / exp(L)).xreplace({w: mean, G: variance}) for moment in moments[1:]]
        total = Add(*(tidy(term) * ratio for term, ratio in zip(terms, ratios, strict=False)))
        return exp(left) * exp(Potential(0, mean, variance)) * tidy(total)

    def _minimum(self, node: Expr) -> Expr:
        """min[h + (f - w)^2 / (2 G)] is -L(w), and by the envelope theorem its minimiser is w + G L'(w)."""
        x = node.variable
        terms = quadratic(node.expr - self.energy.xreplace({f: x}), x) if self.cold else None
        if terms is None or terms[2] == 0:
            raise InputError(
                f"{as_text(node)} is not the local problem of this theory's h under map, so no solver has it. "
                "Derive that energy, with estimator='map', and replace the equations of its theory."
            )
        level, slope, bend = terms
        place = {w: tidy(-slope / bend), G: 1 / bend}
        if isinstance(node, Minimiser):
            return (w + G * L1).xreplace(place)
        return tidy(level - slope**2 / (2 * bend)) - L.xreplace(place)


def _over_cavity(inner: Expr, x: Symbol, mean: Expr, variance: Expr) -> Expr | None:
    """An average of the potential at one field that is linear in x, as averages over that field."""
    places = {part.args[1:] for part in inner.atoms(Potential)}
    field, response = min(places, key=str, default=(x, x))
    line = coefficients(field, x, 1) if len(places) == 1 and not response.has(x) else None
    if line is None or len(line) != 2:
        return None
    own = Dummy("w", real=True)
    inner = inner.xreplace({part: Potential(part.args[0], own, response) for part in inner.atoms(Potential)})
    average = GaussianAverage(own, own, tidy(line[0] + line[1] * mean), tidy(line[1] ** 2 * variance))
    slope, bend = (Potential(order, own, response) for order in (1, 2))
    # Stein's lemma, which also counts the jumps of L'.
    stein = average.mean * average.of(slope) + average.variance * average.of(bend)
    inner = inner.xreplace({x: (own - line[0]) / line[1]})
    masks = {part: Dummy(real=True) for part in inner.atoms(Potential)}
    total = average.of(expand(inner.xreplace(masks)).xreplace({mask: part for part, mask in masks.items()}))
    return tidy(in_moments(total.xreplace({average.of(own * slope): stein})))
