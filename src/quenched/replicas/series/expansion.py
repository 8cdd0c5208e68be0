"""The series of an expression, node by node."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import sympy
from mpmath import mp
from sympy import Add, Dummy, Expr, Mul, Piecewise, Rational, S, Symbol, exp, factorial, log, oo, sqrt
from sympy.core.function import AppliedUndef

from quenched.evaluation.failures import NoValue
from quenched.evaluation.features import KINKED
from quenched.evaluation.nodes import evaluate
from quenched.expressions.polynomials import tidy
from quenched.expressions.special import InverseMills, LogPhi, NormalPdf, Phi
from quenched.replicas.closing import BRANCHED, shortest
from quenched.replicas.pieces import Piece, split
from quenched.replicas.series.growth import Growth
from quenched.replicas.series.powers import LOG, HiddenZeroError, NoSeriesError, PowerSeries, constant, small
from quenched.replicas.signs import NotClosedError, Signs

# Analytic on the whole real line.
_SMOOTH = (
    *(exp, sympy.sin, sympy.cos, sympy.sinh, sympy.cosh, sympy.tanh, sympy.sech, sympy.atan, sympy.asinh),
    *(sympy.erf, sympy.erfc, Phi, NormalPdf, LogPhi, InverseMills, AppliedUndef),
)
# Analytic wherever the value and the derivatives are finite.
_SINGULAR = (sympy.tan, sympy.asin, sympy.acos, sympy.atanh, sympy.acosh, sympy.gamma, sympy.loggamma)
# The values at -oo and at oo that are reached faster than any power.
_PLATEAUS: dict[type, tuple[int | None, int | None]] = {
    exp: (0, None),
    sympy.tanh: (-1, 1),
    sympy.sech: (0, 0),
    sympy.erf: (-1, 1),
    sympy.erfc: (2, 0),
    Phi: (0, 1),
    NormalPdf: (0, 0),
    LogPhi: (None, 0),
    InverseMills: (None, 0),
}
_QUOTIENTS: dict[type, Callable[[Expr], Expr]] = {
    sympy.cot: lambda u: sympy.cos(u) / sympy.sin(u),
    sympy.coth: lambda u: sympy.cosh(u) / sympy.sinh(u),
    sympy.sec: lambda u: 1 / sympy.cos(u),
    sympy.csc: lambda u: 1 / sympy.sin(u),
    sympy.csch: lambda u: 1 / sympy.sinh(u),
}
_MOST_DEEPENING = 16
_Variables = frozenset[Symbol]


class _ShallowError(Exception):
    """A first term is needed, and lies beyond the depth."""


class Expansion:
    """Series in `small`. The other symbols must be real, and those in `nonzero` are then taken not to vanish."""

    def __init__(self, average: type[Expr]) -> None:
        """`average` is the class of Gaussian averages, which itself uses this one."""
        self.average = average
        self.nonzero: set[Expr] = set()
        self._depth: Expr = S.One
        self._known: dict[tuple[Expr, _Variables], PowerSeries] = {}

    def beyond(self, expr: Expr, power: Expr) -> PowerSeries:
        """The series, with a remainder of a higher power than this one."""
        return self._deepened(expr, max(power, 0), lambda found: found.order > power)

    def first_term(self, expr: Expr) -> tuple[Expr, Expr]:
        """The lowest power, and its coefficient."""
        return self._leading(self._deepened(expr, S.Zero, lambda found: bool(self._leading(found))))

    def _deepened(self, expr: Expr, start: Expr, suffices: Callable[[PowerSeries], bool]) -> PowerSeries:
        for extra in (Rational(1, 2), 1, 2, 4, 8, _MOST_DEEPENING):
            self._depth, self._known = start + extra, {}
            with suppress(_ShallowError):
                found = self._series(expr, frozenset())
                found = PowerSeries.of(((p, _finished(c)) for p, c in found.terms.items()), found.order)
                if suffices(found):
                    return found
        raise NoSeriesError(f"a part of it has no term in its first {_MOST_DEEPENING} powers, and may have none at all")

    def _series(self, u: Expr, variables: _Variables) -> PowerSeries:
        if not u.has(small):
            return constant(u)
        if (u, variables) not in self._known:
            self._known[u, variables] = self._by_rule(u, variables)
        return self._known[u, variables]

    def _by_rule(self, u: Expr, variables: _Variables) -> PowerSeries:
        if u == small:
            return PowerSeries({S.One: S.One})
        if u.is_Add:
            return sum((self._series(term, variables) for term in u.args), PowerSeries({}))
        if u.is_Mul:
            return self._product([self._series(factor, variables) for factor in u.args])
        if u.is_Pow and u.exp.is_Integer and 0 < u.exp <= 2 * _MOST_DEEPENING:
            return self._product([self._series(u.base, variables)] * int(u.exp))
        if u.is_Pow and u.exp.has(small):
            return self._call(exp(u.exp * log(u.base), evaluate=False), variables)
        if u.is_Pow or isinstance(u, log):
            return self._power_or_log(u, variables)
        if isinstance(u, self.average):
            return self._average(u, variables)
        if isinstance(u, BRANCHED):
            return self._series(self._pieces(u, Dummy(real=True), variables)[0].expression, variables)
        if u.func in _QUOTIENTS:
            return self._series(_QUOTIENTS[u.func](u.args[0]), variables)
        if isinstance(u, (*_SMOOTH, *_SINGULAR)) and sum(argument.has(small) for argument in u.args) == 1:
            return self._call(u, variables)
        raise NoSeriesError("no rule expands {}", u)

    def _product(self, factors: list[PowerSeries]) -> PowerSeries:
        total = factors[0]
        for factor in factors[1:]:
            total = total.times(factor, self._depth)
        return total

    def _growth(self, variables: _Variables) -> Growth:
        return Growth(variables, self.average, lambda u: self._series(u, frozenset()), self._leading)

    def _leading(self, series: PowerSeries) -> tuple[Expr, Expr]:
        """The first term that is there. Its coefficient is recorded, since special parameters may make it vanish."""
        for power, coefficient in series.terms.items():
            if tidy(coefficient) == 0:
                continue
            if not self._seems_zero(coefficient):
                self.nonzero.add(coefficient)
                return power, coefficient
            if sympy.simplify(coefficient) != 0:
                raise HiddenZeroError("its first coefficient, {}, seems to be 0", coefficient)
        raise _ShallowError

    def _seems_zero(self, coefficient: Expr) -> bool:
        if coefficient.is_nonzero or coefficient.has(AppliedUndef):
            return False
        with mp.workdps(20), suppress(NoValue):
            values = {
                symbol: (-1 if symbol.is_nonpositive else 1) * (mp.mpf(k) if symbol.is_integer else 1 / mp.log(k + 1))
                for k, symbol in enumerate(sympy.ordered(coefficient.free_symbols), 3)
            }
            return not evaluate(coefficient.rewrite(self.average, sympy.Integral), values)
        return False

    def _power_or_log(self, u: Expr, variables: _Variables) -> PowerSeries:
        """The argument is c s^p (1 + rest), where c must stay away from 0."""
        inner = self._real(u.args[0], variables)
        if not inner.terms and inner.order == oo and u.is_Pow and u.exp.is_positive:
            return inner
        power, first = self._leading(inner)
        if first.has(LOG) or (u.is_Pow and not (power * u.exp).is_Rational):
            raise NoSeriesError("{} is no series in rational powers", u)
        if first.free_symbols & variables:
            self.nonzero.discard(first)
            try:
                self._growth(variables).upper(sympy.Pow(first, -1, evaluate=False))
            except NoSeriesError:
                raise NoSeriesError("the expansion of {} may not be uniform: its argument comes near 0", u) from None
        rest = inner.above(power).scaled(1 / first, -power)
        if isinstance(u, log):
            return rest.put_into(lambda k: -(S(-1) ** k) / k if k else log(first) + power * LOG, self._depth)
        binomials = rest.put_into(lambda k: Mul(*((u.exp - j) / (j + 1) for j in range(k))), self._depth)
        return binomials.scaled(first**u.exp, power * u.exp)

    def _real(self, argument: Expr, variables: _Variables) -> PowerSeries:
        found = self._series(argument, variables)
        if any(c.has(sympy.I) or c.is_extended_real is False for c in found.terms.values()):
            raise NoSeriesError("{} is not real there", argument)
        return found

    def _call(self, u: Expr, variables: _Variables) -> PowerSeries:
        (argument,) = (argument for argument in u.args if argument.has(small))
        inner = self._series(argument, variables) if isinstance(u, exp) else self._real(argument, variables)
        inner = PowerSeries.of(((p, c if p > 0 else tidy(c)) for p, c in inner.terms.items()), inner.order)
        if inner.terms and inner.lowest < 0:
            return self._plateau(u, inner, variables)
        if inner.order <= 0:
            raise _ShallowError
        centre, x = inner.terms.get(S.Zero, S.Zero), Dummy("xi", real=True)
        if centre.has(LOG):
            raise NoSeriesError("{} is no series in rational powers", u)

        @cache
        def derivative(k: int) -> Expr:
            if k == 0:
                return u.func(*(x if part == argument else part for part in u.args))
            return sympy.expand(derivative(k - 1).diff(x), power_base=False, power_exp=False, log=False)

        def taylor(k: int) -> Expr:
            if (value := derivative(k).subs(x, centre)).has(S.NaN, S.ComplexInfinity, oo, -oo):
                raise NoSeriesError("{} is singular there", u)
            return value / factorial(k)

        if isinstance(u, _SINGULAR):
            self.nonzero.add(1 / taylor(1) if taylor(1) != 0 else S.One)
        return inner.above(S.Zero).put_into(taylor, self._depth)

    def _plateau(self, u: Expr, inner: PowerSeries, variables: _Variables) -> PowerSeries:
        """A function whose argument runs off to one side."""
        if inner.terms[inner.lowest].free_symbols & variables:
            raise NoSeriesError("the expansion of {} is not uniform: its argument is large, but not everywhere", u)
        if u.func not in _PLATEAUS or (level := _PLATEAUS[u.func][self._sign(inner, variables) > 0]) is None:
            raise NoSeriesError("{} is no series in rational powers", u)
        return PowerSeries.of([(S.Zero, S(level))], self._depth)

    def _sign(self, series: PowerSeries, variables: _Variables) -> int:
        if not series.terms and series.order == oo:
            return 0
        first = tidy(self._leading(series)[1])
        if first.free_symbols & variables:
            raise NoSeriesError("the expansion is not uniform: a kink depends on the sign of {}", first)
        if not (first.is_positive or first.is_negative):
            raise NoSeriesError("it depends on the sign of {}. Give the symbols a sign, as in positive=True", first)
        return 1 if first.is_positive else -1

    def _pieces(self, u: Expr, z: Symbol, variables: _Variables) -> list[Piece]:
        """The smooth pieces, as they lie once the parameter is small."""
        bound = variables | {node.args[1] for node in u.atoms(self.average)}
        try:
            return split(u, z, _Eventually(lambda g: self._sign(self._real(tidy(g), bound), bound)))
        except NotClosedError:
            raise NoSeriesError("the kinks of {} could not be located", u) from None

    def _average(self, u: Expr, outer: _Variables) -> PowerSeries:
        """Term by term where that is valid, and otherwise from the closed form."""
        try:
            return self._term_by_term(u, outer)
        except NoSeriesError:
            closed = u
            with suppress(ValueError):  # it diverges
                closed = u.doit()
            if closed.has(u) or closed.doit() != closed:
                raise
        for root in closed.atoms(sympy.Pow):  # the closed form of a divergent average has an imaginary root
            if root.exp.is_Rational and not root.exp.is_Integer and not u.has(sympy.I):
                self._real(root, outer)
        if outer:
            self._growth(outer).upper(closed)
        return self._series(closed, outer)

    def _term_by_term(self, u: Expr, outer: _Variables) -> PowerSeries:
        body, own, mean, variance = u.args
        z = Dummy(own.name, real=True)
        variables = outer | {z}
        self._real(sqrt(variance), outer)
        factor, body = _in_ratios(body.subs(own, mean + sqrt(variance) * z)).as_independent(z, as_Add=False)
        if body.has(sympy.Derivative, sympy.DiracDelta):
            raise NoSeriesError("no rule expands {}", u)
        self._growth(variables).upper(body)
        inner = {node.args[1] for node in body.atoms(self.average)}
        moving = any(node.has(small) and not node.free_symbols & inner for node in body.atoms(*KINKED))
        total = PowerSeries({})
        for piece in self._pieces(body, z, outer) if moving else [Piece(-oo, oo, body)]:
            total += self._over_piece(piece, z, outer)
        if own not in u.free_symbols and own.is_real and not own.is_nonzero:
            total = PowerSeries({power: c.xreplace({z: own}) for power, c in total.terms.items()}, total.order)
        return total.times(self._series(factor, outer), self._depth)

    def _over_piece(self, piece: Piece, z: Symbol, outer: _Variables) -> PowerSeries:
        """The average between where the ends come to rest, and the slivers from there to the ends."""
        (low, below), (high, above) = (self._end(end, outer) for end in (piece.low, piece.high))
        if low == oo or high == -oo:
            return PowerSeries({}, self._depth)
        growth = self._growth(outer | {z})
        growth.upper(piece.expression)
        inside = self._series(piece.expression, outer | {z})
        within = sympy.And(z > low if low != -oo else True, z < high if high != oo else True) if low != high else False
        total = PowerSeries.of(((p, self._averaged(c, z, within)) for p, c in inside.terms.items()), inside.order)
        for side, rest, shift in ((-1, low, below), (1, high, above)):
            if rest.is_infinite:
                total += PowerSeries({}, shift.order)
            elif shift.terms or shift.order != oo:
                for root in piece.expression.atoms(sympy.Pow):
                    if root.has(z) and not root.exp.is_Integer:
                        growth.lower(root.base)
                total += self._sliver(inside, z, rest, shift).scaled(S(side))
        return total

    def _end(self, end: Expr, outer: _Variables) -> tuple[Expr, PowerSeries]:
        """Where an end comes to rest, and its distance from there. One that runs off leaves less than any power."""
        if end.is_infinite:
            return end, PowerSeries({})
        self._growth(outer).upper(end)
        found = self._real(end, outer)
        if found.terms and found.lowest < 0:
            return self._sign(found, outer) * oo, PowerSeries({}, self._depth)
        if found.order <= 0:
            raise _ShallowError
        if (rest := found.terms.get(S.Zero, S.Zero)).has(LOG):
            raise NoSeriesError("a kink moves as {}, which is no power", end)
        return rest, found.above(S.Zero)

    def _sliver(self, inside: PowerSeries, z: Symbol, rest: Expr, shift: PowerSeries) -> PowerSeries:
        """The integral of the series against the density, from `rest` to `rest + shift`."""
        derivatives = {p: c * NormalPdf(z) for p, c in inside.terms.items()}

        def taylor(k: int) -> PowerSeries:
            """It is asked for k = 0, 1, ... in turn."""
            if k == 0:
                return PowerSeries({})
            terms = [(p, sympy.expand_mul(c.subs(z, rest)) / factorial(k)) for p, c in derivatives.items()]
            derivatives.update({p: sympy.expand_mul(c.diff(z)) for p, c in derivatives.items()})
            return PowerSeries.of(terms, inside.order)

        found = shift.put_into(taylor, self._depth)
        return found + PowerSeries({}, found.order + min(inside.lowest, 0))

    def _averaged(self, coefficient: Expr, z: Symbol, within: sympy.Basic | bool) -> Expr:
        """In closed form where there is one. Odd terms go."""
        if within is False:
            return S.Zero
        weights: dict[Expr, list[Expr]] = {}
        for term in Add.make_args(sympy.expand_mul(coefficient, deep=False)):
            weight, rest = term.as_independent(z, as_Add=False)
            weights.setdefault(Piecewise((rest, within), (0, True)), []).append(weight)
        kept = ((rest, Add(*parts)) for rest, parts in weights.items() if rest.xreplace({z: -z}) != -rest)
        return Add(*(sympy.expand_mul(weight * self.average(rest, z).doit(), deep=False) for rest, weight in kept))


class _Eventually(Signs):
    """The signs that hold once the parameter is small."""

    def __init__(self, eventual: Callable[[Expr], int]) -> None:
        super().__init__({})
        self.eventual = eventual

    def sign(self, expression: Expr) -> int:
        return self.eventual(expression)

    def at_least_zero(self, expression: Expr) -> bool:
        return self.eventual(expression) >= 0


def _in_ratios(body: Expr) -> Expr:
    """Phi alone can be as small as the density, but its logarithm and the ratio of NormalPdf to it are mild."""
    for call in body.atoms(Phi):
        x = call.args[0]
        body = body.xreplace({1 - call: Phi(-x)})
    for call in body.atoms(Phi):
        x = call.args[0]
        body = body.xreplace({log(call): LogPhi(x)})
        if body.has(NormalPdf(x)):
            ratios = body.xreplace({NormalPdf(x): InverseMills(x) * call})
            body = body if ratios.has(call) else ratios
    return body


def _finished(coefficient: Expr) -> Expr:
    plain = coefficient.replace(LogPhi, lambda x: log(Phi(x))).replace(InverseMills, lambda x: NormalPdf(x) / Phi(x))
    return shortest(plain)
