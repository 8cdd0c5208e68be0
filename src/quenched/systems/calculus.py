"""Derivatives under averages, sums and minima, and Gaussian integration by parts.

Averages are over standard normal variables, and nested operators bind different variables. Any other node is
differentiated by its own `_eval_derivative`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce

import sympy
from sympy import Abs, Add, Basic, DiracDelta, Dummy, Expr, Heaviside, Max, Min, Mul, Piecewise, S, Sum, Symbol, sign

from quenched.codegen.functions import Indicator, Larger, Magnitude, Signum, piece_by_piece
from quenched.errors import InputError
from quenched.evaluation.features import STAIRS, own_kinks
from quenched.evaluation.operators import unnested
from quenched.expressions.kinks import find_kinks, find_poles, unsolved_switches
from quenched.expressions.polynomials import coefficients, tidy
from quenched.expressions.rebuilding import rebuilt, substituted
from quenched.expressions.special import NormalPdf, Phi
from quenched.replicas import GaussianAverage, Minimiser, Minimum, jumps
from quenched.sites.energies import Susceptibility

# Each product of the parts that vary, with its coefficient.
Terms = dict[Expr, Expr]

_MOST_PRODUCTS = 400
_MINIMA = (Minimum, Minimiser, Susceptibility)
_JUMPS = (
    "Cannot differentiate the average of this jump. A step must be in a linear function of a Gaussian variable, or in "
    "the absolute value of one. No two steps may coincide, or stand in an average over another variable."
)
_USUAL = {Indicator: Heaviside, Signum: sign, Magnitude: Abs, Larger: Max}


def is_operator(node: Basic) -> bool:
    """Whether it is an average, a sum, a minimum or some other node that is neither arithmetic nor a function."""
    plain = node.is_Atom or isinstance(node, Add | Mul | sympy.Pow | sympy.Function | Max | Min)
    return isinstance(node, Expr) and not plain


def operators(node: Basic) -> Iterator[Expr]:
    """Those that lie inside no other."""
    if is_operator(node):
        yield node
    else:
        for part in node.args:
            yield from operators(part)


def derivative(expr: Expr, symbol: Symbol) -> Expr:
    """The derivative between the jumps. A jump under an average counts, through the density at its place."""
    return _derivative(expr, symbol, False)


@lru_cache(maxsize=1024)
def _derivative(expr: Expr, symbol: Symbol, deltas: bool) -> Expr:
    if symbol not in expr.free_symbols:
        return S.Zero
    if isinstance(expr, GaussianAverage):
        _refuse_hidden_jumps(expr.expr, expr.variable, symbol)
        inner = _derivative(expr.expr, symbol, True)
        found = average(inner, expr.variable)
        return found if deltas else found.replace(DiracDelta, lambda *_: S.Zero)
    if isinstance(expr, Sum):
        term, *limit = unnested(expr)
        parts = terms_of(_derivative(term, symbol, deltas), lambda part: part.has(limit[0]))
        return Add(*(c * (Sum(x, limit) if x != 1 else limit[2] - limit[1] + 1) for x, c in parts.items()))
    if isinstance(expr, _MINIMA):
        return _of_minimum(expr, symbol)
    if is_operator(expr):
        return expr.diff(symbol)
    masks = {node: Dummy(real=True) for node in operators(expr)}
    masked = substituted(expr, masks)
    rates = {symbol: S.One} | {mask: _derivative(node, symbol, deltas) for node, mask in masks.items()}
    total = Add(*(_partial(masked, x, deltas) * rate for x, rate in rates.items() if rate != 0))
    return substituted(total, {mask: node for node, mask in masks.items()})


def _refuse_hidden_jumps(integrand: Expr, z: Symbol, symbol: Symbol) -> None:
    """|x| / x and atan(1 / x) jump with no step to show it. So look at both sides of each pole that `symbol` moves."""
    for power in integrand.atoms(sympy.Pow):
        if not (power.exp.is_negative and power.base.has(z) and power.base.has(symbol)):
            continue
        plain = substituted(integrand, {node: Dummy(real=True) for node in operators(integrand)})
        others = sympy.ordered(plain.free_symbols - {z})
        plain = plain.xreplace(numbers := {x: S(7 + k) / (17 + 3 * k) for k, x in enumerate(others)})
        for pole in (pole for pole in find_poles(power, z) if not pole.is_number):
            if (place := pole.xreplace(numbers)).is_number and place.is_real:
                below, above = (plain.xreplace({z: place.evalf(80) + side * S(10) ** -40}) for side in (-1, 1))
                if (gap := abs(above - below).evalf()).is_Float and gap > 1e-9:
                    raise InputError(
                        f"Cannot differentiate an average that jumps where {power.base} is 0, which {symbol.name} "
                        "moves. Write a jump with sign or Heaviside."
                    )


def _partial(expr: Expr, x: Symbol, deltas: bool) -> Expr:
    """The derivative of a formula with no operator in it."""
    if any(stair.has(x) for stair in expr.atoms(*STAIRS)):
        raise InputError("Cannot differentiate floor, ceiling or Mod of an unknown. Write the steps with Heaviside.")
    slope = _as_usual(piece_by_piece(expr).diff(x))
    slope = slope.xreplace(
        {
            u: sympy.tanh(u.args[0]) * sympy.cosh(u.args[0])
            for u in slope.atoms(sympy.sinh)
            if expr.has(sympy.cosh(u.args[0])) and not expr.has(u)
        }
    )
    slope = slope.replace(lambda node: node.is_Mul and node.has(sympy.tanh), _with_sinh)
    if not (deltas and expr.has(Heaviside, sign, Piecewise)):
        return slope
    spikes = terms_of(jumps.derivative(expr, x), lambda part: part.has(DiracDelta))
    return slope + Add(
        *(spike * size for spike, size in spikes.items() if spike != 1 and not _is_seamless(spike, size))
    )


def _with_sinh(product: Expr) -> Expr:
    """cosh(u) tanh(u) as sinh(u) again, where no other power of the cosh has joined it."""
    for u in (factor.args[0] for factor in product.args if isinstance(factor, sympy.tanh)):
        if [x for x in product.args if x.as_base_exp()[0] == sympy.cosh(u)] == [sympy.cosh(u)]:
            product *= sympy.sinh(u) / (sympy.cosh(u) * sympy.tanh(u))
    return product


def _as_usual(node: Basic) -> Basic:
    node = rebuilt(node, _as_usual)
    return _USUAL[node.func](*node.args) if node.func in _USUAL else node


def _is_seamless(spike: Expr, size: Expr) -> bool:
    """Whether the jump is 0 at the place of its delta function."""
    if not isinstance(spike, DiracDelta):
        return False
    for part in sympy.ordered(spike.args[0].atoms(Symbol, Abs)):
        line = coefficients(spike.args[0].xreplace({part: (x := Dummy(real=True))}), x, 1)
        if line is not None and len(line) == 2:
            squares = {part.args[0] ** 2: part**2} if isinstance(part, Abs) else {}
            if sympy.expand(size.xreplace(squares).xreplace({part: -line[0] / line[1]})) == 0:
                return True
    return False


def _of_minimum(node: Expr, symbol: Symbol) -> Expr:
    """The envelope theorem and implicit differentiation, in a frame that moves with the kinks.

    The minimiser can rest on a kink, and is then carried along with it.
    """
    if isinstance(node, Susceptibility):
        raise InputError("Cannot differentiate a proximal map twice. Write the free energy with its Envelope.")
    cost, x = node.args
    if any(symbol in switch.free_symbols for switch in unsolved_switches(cost, x)):
        raise InputError(f"Cannot differentiate a minimum by {symbol.name}, which moves a kink that has no formula.")
    speeds = {kink: derivative(kink, symbol) for kink in find_kinks(cost, x)}
    if len(set(speeds.values())) <= 1:
        flow = next(iter(speeds.values()), S.Zero)
    else:
        flow = Add(*(v * Mul(*((x - j) / (k - j) for j in speeds if j != k)) for k, v in speeds.items()))

    def carried(expr: Expr) -> Expr:
        terms = terms_of(derivative(expr, symbol) + flow * derivative(expr, x), lambda part: part.has(x), powers=False)
        return Add(*(c * part for part, c in terms.items()))

    at_minimum = {x: Minimiser(cost, x)}
    if isinstance(node, Minimum):
        return substituted(carried(cost), at_minimum)
    pull = substituted(carried(derivative(cost, x)), at_minimum)
    return substituted(flow, at_minimum) - Susceptibility(cost, x) * pull


def terms_of(expr: Expr, varies: Callable[[Expr], bool], *, powers: bool = True) -> Terms:
    """`expr` multiplied out in the parts that vary. The arguments of functions stay as they are."""
    if not varies(expr):
        return {S.One: expr} if expr != 0 else {}
    found: dict[Expr, list[Expr]] = defaultdict(list)
    if expr.is_Add:
        for term in expr.args:
            for part, coefficient in terms_of(term, varies, powers=powers).items():
                found[part].append(coefficient)
    elif expr.is_Mul or (powers and expr.is_Pow and expr.base.is_Add and expr.exp.is_Integer and 1 < expr.exp < 9):
        factors = expr.args if expr.is_Mul else [expr.base] * int(expr.exp)
        return reduce(_times, (terms_of(factor, varies, powers=powers) for factor in factors))
    else:
        return {expr: S.One}
    return {part: total for part, many in found.items() if (total := Add(*many)) != 0}


def _times(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > _MOST_PRODUCTS:
        return {Mul(*(Add(*(c * part for part, c in side.items())) for side in (left, right))): S.One}
    found: Terms = defaultdict(lambda: S.Zero)
    for first, a in left.items():
        for second, b in right.items():
            number, part = _joined(first * second).as_coeff_Mul()
            found[part] += number * a * b
    return dict(found)


def _joined(product: Expr) -> Expr:
    """Steps that repeat what another factor says are dropped, and powers of one base are gathered."""
    powers: Terms = defaultdict(lambda: S.Zero)
    for factor in Mul.make_args(product):
        base, power = factor.args if factor.is_Pow else (factor, S.One)
        powers[base] += power
    for base, power in powers.items():
        if base.has(*_MINIMA):  # it can rest on the step
            continue
        if isinstance(base, Heaviside) and power.is_positive:
            powers[base] = S.Zero if powers.get(Max(0, base.args[0]), S.Zero).is_positive else S.One
        elif isinstance(base, sign) and power.is_Integer:
            powers[base] = power % 2
    return Mul(*(base**power for base, power in powers.items()))


def average(integrand: Expr, z: Symbol, *, by_parts: bool = True) -> Expr:
    """E[integrand], as a sum of averages of products. Stein's lemma, E[z g] = E[g'], takes out a factor z."""

    def varies(part: Expr) -> bool:
        return z in part.free_symbols

    if _has_pole(integrand, z) and not integrand.has(DiracDelta):  # its terms may have no averages of their own
        constant, rest = sympy.factor_terms(integrand).as_independent(z, as_Add=False)
        return constant * GaussianAverage(rest, z)
    return Add(*(c * _of_product(part, z, by_parts) for part, c in terms_of(integrand, varies).items()))


def _of_product(product: Expr, z: Symbol, by_parts: bool) -> Expr:
    power = product.as_powers_dict().get(z, S.Zero)
    if product == z**power and power.is_Integer:
        return sympy.factorial2(power - 1) if power.is_even else S.Zero
    if product.has(DiracDelta):
        return _sifted(product, z)
    if isinstance(product, Heaviside | sign) and (line := coefficients(product.args[0], z, 1)):
        edge = line[0] / Abs(line[1])
        return Phi(edge) if isinstance(product, Heaviside) else sympy.erf(edge / sympy.sqrt(2))
    whole = GaussianAverage(product, z)
    if not (by_parts and power == 1) or product.has(*_MINIMA):
        return whole
    try:
        slope = _derivative(product / z, z, True)
        found = None if _has_pole(slope, z) or slope.has(sympy.Derivative) else average(slope, z, by_parts=False)
    except InputError:
        found = None
    if found is None:
        return whole
    # The same average can come back, as it does for the derivative of ln Phi. It is then solved for.
    parts = terms_of(found, lambda part: part.has(GaussianAverage))
    again = tidy(parts.pop(whole, S.Zero))
    if again == 1:
        return whole
    return Add(*(c / tidy(1 - again) * part for part, c in parts.items()))


def _has_pole(expr: Expr, z: Symbol) -> bool:
    """Whether something is divided by what may be 0 at some z."""
    for power in expr.atoms(sympy.Pow):
        if power.base.has(z) and not power.exp.is_nonnegative:
            base = power.base.replace(Abs, lambda inner: inner)
            if isinstance(base, Max | Min | sympy.sinh | sympy.tanh | sympy.sin) or coefficients(base, z, 1):
                return True
    return False


def _sifted(product: Expr, z: Symbol) -> Expr:
    """The average of a delta function times the rest. Its argument is made of straight pieces."""
    spike = next((factor for factor in Mul.make_args(product) if isinstance(factor, DiracDelta)), None)
    if spike is None or (rest := product / spike).has(DiracDelta) or any(operators(g := spike.args[0])):
        raise InputError(_JUMPS)
    kink, slope = Abs(g, evaluate=False), derivative(g, z)
    if unsolved_switches(kink, z) or derivative(slope, z) != 0:
        raise InputError(_JUMPS)
    total, steps = S.Zero, [x for node in rest.atoms(Heaviside, sign, sympy.Rel) for x in own_kinks(node)]
    for root in (root for root in find_kinks(kink, z) if root not in find_kinks(g, z)):
        if any(_at(step, z, root) == 0 for step in steps):
            raise InputError(_JUMPS)
        value = _at(rest, z, root) * NormalPdf(root) / Abs(_at(slope, z, root))
        miss = _at(g, z, root)  # a root of one piece may lie outside that piece
        total += value if miss == 0 else Piecewise((value, Abs(miss) < S(10) ** -12), (0, True))
    return total


def _at(expr: Basic, z: Symbol, value: Expr) -> Basic:
    """`expr` at z = value, with the sums that held z tidied."""
    if expr == z:
        return value
    found = rebuilt(expr, lambda part: _at(part, z, value))
    return tidy(found) if expr.is_Add and expr.has(z) else found
