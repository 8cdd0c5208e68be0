"""The evaluation of integrals, sums, limits, derivatives and minimisations. SymPy's own answers are not used."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sympy
from mpmath import mp

from quenched.numerics.precise import Function, Number
from quenched.verification import arithmetic, quadrature
from quenched.verification.arithmetic import Ledger, real
from quenched.verification.evaluation import Evaluator, Values, evaluate, evaluator, rule
from quenched.verification.landmarks import KINKED, all_landmarks, crossings, slope
from quenched.verification.operators import Minimisation, Prox, is_costly
from quenched.verification.verdict import NoValue, Undefined, Unresolved

_MOST_TERMS = 200_000


def _along(body: sympy.Basic, variable: sympy.Symbol, values: Values, ledger: Ledger) -> Function:
    function = evaluator(body)
    return lambda x: function({**values, variable: x}, ledger)


@contextmanager
def _depth_kept(ledger: Ledger) -> Iterator[None]:
    """Every term is deep somewhere in a tail, so only each term's least depth is kept from such a sweep."""
    depth, on_kink = ledger.depth, ledger.on_kink
    try:
        yield
    finally:
        ledger.depth, ledger.on_kink = depth, on_kink


def _outermost(node: sympy.Expr) -> tuple[sympy.Expr, sympy.Symbol, Evaluator, Evaluator]:
    *inner, (variable, low, high) = node.limits
    return node.func(node.function, *inner) if inner else node.function, variable, evaluator(low), evaluator(high)


@rule
def _integral(node: sympy.Integral) -> Evaluator:
    if node.function.has(sympy.DiracDelta):
        return _sifted(node)
    body, variable, lower, upper = _outermost(node)
    rates = [wave.args[0].diff(variable) for wave in body.atoms(sympy.sin, sympy.cos, sympy.sinc)]
    rates = [rate for rate in rates if rate != 0 and rate.free_symbols <= node.free_symbols]
    smooth = not body.has(*KINKED)

    def value(values: Values, ledger: Ledger) -> Number:
        a, b = real(lower(values, ledger)), real(upper(values, ledger))
        if a == b:
            return mp.zero
        low, high = sorted([a, b])
        edges = [low, *all_landmarks(body, variable, values, low, high), high]
        frequency = min((abs(evaluate(rate, values)) for rate in rates), default=0)
        with _depth_kept(ledger):
            integrand = _along(body, variable, values, ledger)
            total = None
            if smooth and mp.isinf(low) and mp.isinf(high):
                with suppress(NoValue):
                    total = quadrature.over_the_line(integrand, edges[1:-1], ledger)
            if total is None:
                total = quadrature.integrate(integrand, edges, frequency, ledger)
            # Where the integrand has died away, the position of the end is a small term like any other.
            for index, end in enumerate((low, high)):
                with suppress(NoValue):
                    if total and end and mp.isfinite(end) and mp.isfinite(last := integrand(end)) and last:
                        ledger.note((hash(node), index), arithmetic.digits(max(mp.mag(total / (last * end)), 0)))
        return total if a < b else -total

    return value


def _sifted(node: sympy.Integral) -> Evaluator:
    """No quadrature sees a delta function, so here alone SymPy integrates."""
    result = node.doit()
    if not any(integral.has(sympy.DiracDelta) for integral in result.atoms(sympy.Integral)):
        return evaluator(result)

    def refuse(values: Values, ledger: Ledger) -> Number:
        raise Unresolved("an integral over a delta function cannot be done")

    return refuse


def _whole(x: Number) -> int | Number:
    if mp.isinf(x):
        return x
    if not mp.almosteq(x, mp.nint(x), mp.sqrt(mp.eps)):
        raise Undefined("a sum or a product ends at a number that is not whole")
    return int(mp.nint(x))


@rule
def _series(node: sympy.Sum | sympy.Product) -> Evaluator:
    body, variable, lower, upper = _outermost(node)
    is_sum = isinstance(node, sympy.Sum)

    def finite(term: Function, a: int, b: int, ledger: Ledger) -> Number:
        if b - a > _MOST_TERMS:
            raise Unresolved("a sum or a product has too many terms")
        if b < a - 1:  # SymPy's convention for reversed ends
            result = finite(term, b + 1, a - 1, ledger)
            return -result if is_sum else arithmetic.power(result, -1)
        terms = [term(mp.mpf(k)) for k in range(a, b + 1)]
        if not is_sum:
            return mp.fprod(terms)
        # The first and the last term count for themselves: a series cut short differs from its limit by them.
        names = [(hash(node), k == a, k == b) for k in range(a, b + 1)]
        return arithmetic.add(terms, names, [0] * len(terms), ledger)

    def tail(term: Function, start: int, ledger: Ledger) -> Number:
        with _depth_kept(ledger):
            if is_sum:
                return quadrature.series(term, start, ledger)
            return mp.exp(quadrature.series(lambda k: mp.log(term(k)), start, ledger))

    def value(values: Values, ledger: Ledger) -> Number:
        a, b = (_whole(real(end(values, ledger))) for end in (lower, upper))
        term = _along(body, variable, values, ledger)
        if mp.isfinite(a) and mp.isfinite(b):
            return finite(term, a, b, ledger)
        # Extrapolation starts beyond the last landmark, since it takes the terms to go on as they began.
        marks = [int(x) for x in all_landmarks(body, variable, values, mp.mpf(a), mp.mpf(b))]
        marks += [end for end in (a, b) if mp.isfinite(end)] or [0]
        first, last = a if mp.isfinite(a) else min(marks) - 1, b if mp.isfinite(b) else max(marks) + 1
        parts = [finite(term, first, last, ledger)]
        if mp.isinf(b):
            parts.append(tail(term, last + 1, ledger))
        if mp.isinf(a):
            parts.append(tail(lambda k: term(-k), 1 - first, ledger))
        return arithmetic.add(parts, [hash(node)] * len(parts), [0] * len(parts), ledger) if is_sum else mp.fprod(parts)

    return value


@rule
def _limit(node: sympy.Limit) -> Evaluator:
    body, variable, target, side = node.args
    position = evaluator(target)
    # Exponents of the distances tried, and the digits used there, as multiples of the digits wanted.
    steps, guard = ((0.8, 1), 2) if is_costly(body) else ((3, 4, 5), 8)
    extra = max((len(str(max(abs(r.p), r.q))) for r in body.atoms(sympy.Rational)), default=0)

    def approach(values: Values, ledger: Ledger, direction: int) -> Number:
        found, digits = [], mp.dps + extra
        for step in steps:
            with mp.workdps(int(guard * step * digits)), _depth_kept(ledger):
                h = mp.sqrt(step + 0.3) * mp.mpf(10) ** -int(step * digits)
                x = position(values, ledger)
                x = mp.sign(x) / h if mp.isinf(x) else x + direction * h
                # The terms that vanish in the limit are meant to be negligible, so they stay out of the ledger.
                inner = Ledger(dither=ledger.dither)
                found.append(_along(body, variable, values, inner)(x))
                ledger.cancelled |= inner.cancelled
        return _trend(found, ledger)

    def value(values: Values, ledger: Ledger) -> Number:
        directions = [1] if target.is_infinite else [{"+": 1, "-": -1}[sign] for sign in str(side)]
        first, *others = (approach(values, ledger, direction) for direction in directions)
        if others and not (first == others[0] or mp.almosteq(first, others[0], mp.sqrt(mp.eps), 0)):
            raise Undefined("a limit differs from above and from below; give Limit a fourth argument, 1 or -1")
        return first

    return value


def _trend(found: list[Number], ledger: Ledger) -> Number:
    """The limit of values taken ever closer: they settle, or run to zero or to infinity by many digits."""
    before, last = found[-2:]
    if before == last:
        return +last
    if abs(last - before) < abs(last) * mp.mpf(10) ** (-mp.dps // 2):
        ledger.error = max(ledger.error, abs(last / before - 1))
        return arithmetic.defined(+last)
    if abs(last) < abs(before) / 10**8 and abs(last) < mp.mpf(10) ** (-mp.dps // 2):
        return mp.zero
    if abs(last) > abs(before) * 10**8 and mp.sign(last) == mp.sign(before):
        return mp.sign(real(last)) * mp.inf
    raise Unresolved("a limit is approached too slowly, or does not exist")


@rule
def _derivative(node: sympy.Derivative) -> Evaluator:
    *inner, (variable, order) = node.variable_count
    body = sympy.Derivative(node.expr, *inner) if inner else node.expr
    # Differentiating under an integral sign loses the contribution of a jump.
    by_rule = not body.has(sympy.Limit, sympy.Sum, sympy.Product) and not (is_costly(body) and body.has(*KINKED))
    formula = node.doit(deep=False) if by_rule else node
    formula = formula.replace(sympy.Derivative, lambda *args: sympy.diff(*args)) if by_rule else formula
    by_rule = by_rule and not formula.has(sympy.Derivative)
    kinked = not is_costly(body) and (body.has(*KINKED) or any(not p.exp.is_integer for p in body.atoms(sympy.Pow)))

    def quotient(values: Values, ledger: Ledger, shift: Number) -> Number:
        """The finite difference of this order, centred `shift` steps from the point."""
        count, digits = _whole(evaluate(order, values)), mp.dps
        h = mp.mpf(10) ** -(digits if shift else digits // 2) * (min(abs(values[variable]), 1) or 1)
        with mp.workdps(digits - count * int(mp.log10(h))), _depth_kept(ledger):
            function = _along(body, variable, values, ledger)
            points = [values[variable] + (k + (shift - 1) * mp.mpf(count) / 2) * h for k in range(count + 1)]
            terms = [(-1) ** (count - k) * mp.binomial(count, k) * function(x) for k, x in enumerate(points)]
            return arithmetic.add(terms, [hash(node)] * len(terms), [0] * len(terms), ledger) / h**count

    def value(values: Values, ledger: Ledger) -> Number:
        probe = Ledger()
        if kinked:
            evaluator(body)(values, probe)
        if probe.on_kink:
            left, right = quotient(values, ledger, -1), quotient(values, ledger, 1)
            if abs(left - right) > mp.mpf(10) ** (-mp.dps // 4) * max(abs(left), 1):
                raise Undefined("a derivative is taken at a kink")
            return (left + right) / 2 if abs(left) > mp.mpf(10) ** (-mp.dps // 4) else mp.zero
        return evaluator(formula)(values, ledger) if by_rule else quotient(values, ledger, 0)

    return value


@rule
def _minimisation(node: Minimisation) -> Evaluator:
    h, f, centre, response = node.args

    def value(values: Values, ledger: Ledger) -> Number:
        w, G = real(evaluator(centre)(values, ledger)), real(evaluator(response)(values, ledger))
        if G <= 0:
            raise Undefined("a proximal map needs G > 0")
        with _depth_kept(ledger):
            energy, force = _along(h, f, values, ledger), _along(slope(h, f), f, values, ledger)
            with mp.extraprec(2 * arithmetic.NOISE_BITS + 20):
                kinks = all_landmarks(h, f, values, -mp.inf, mp.inf)
                least, where = _lowest(energy, force, kinks, w, G)
        return +where if isinstance(node, Prox) else +least

    return value


def _lowest(energy: Function, force: Function, kinks: list[Number], w: Number, G: Number) -> tuple[Number, Number]:
    """The least value of h(f) + (f - w)^2 / (2 G) and its place, among all stationary points and kinks found."""
    nudge = mp.ldexp(1, arithmetic.NOISE_BITS + 10 - mp.prec)
    beside = [(k + side * nudge * max(abs(k), 1), k) for k in kinks for side in (-1, 1)]
    steps = [mp.sqrt(G) * mp.mpf(4) ** k for k in (*range(-2, 5), 8, 14)]
    between = [w + (k - w) * i / 8 for k in kinks for i in range(1, 8)]
    grid = sorted({w, *(w + s for s in steps), *(w - s for s in steps), *between, *(x for x, _ in beside)})
    stationary = crossings(lambda x: real(force(x)) + (x - w) / G, grid)
    candidates = []
    for x, place in [*beside, *((x, x) for x in (*stationary, grid[0], grid[-1]))]:
        with suppress(NoValue):
            candidates.append((real(energy(x)) + (x - w) ** 2 / (2 * G), place))
    least, where = min(candidates, default=(mp.inf, w))
    if mp.isinf(least) or where in (grid[0], grid[-1]):
        raise Unresolved("no minimum was found for a proximal map")
    # A stationary point that is one nudge from a kink is that kink.
    where = next((k for k in kinks if abs(where - k) < 4 * nudge * max(abs(k), 1)), where)
    return (mp.zero if abs(least) < 1000 * nudge * abs(where - w) + nudge**1.5 else least), where
