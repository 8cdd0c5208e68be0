"""Bounds on how an integrand grows with its normal variables, which hold for all small values of the parameter."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import sympy
from mpmath import mp
from sympy import Add, Expr, Symbol, exp, log
from sympy.core.function import AppliedUndef

from quenched.evaluation.intervals import enclose
from quenched.expressions.polynomials import quadratic
from quenched.expressions.special import InverseMills, LogPhi, NormalPdf, Phi
from quenched.replicas.series.powers import LOG, NoSeriesError, PowerSeries, small

_BOUNDED = (
    *(sympy.tanh, sympy.sech, sympy.sin, sympy.cos, sympy.atan, sympy.erf, sympy.erfc, Phi, NormalPdf),
    *(sympy.sign, sympy.Heaviside),
)
_LINEAR = (sympy.asinh, InverseMills, sympy.Abs, sympy.Max, sympy.Min)
# A factor that tends to 0 counts as a degree of -_VANISHING, so s z^2 is below z^2. A logarithm has degree _SLOW.
_VANISHING, _SLOW = 1e-9, 1e-3


class Bound(NamedTuple):
    """(1 + |z|)^degree exp(C |z|^rate), and with `pole` also a power of 1/s."""

    rate: float = 0
    degree: float = 0
    pole: bool = False

    def __pow__(self, power: float) -> "Bound":
        return self._replace(degree=self.degree * power)


def _largest(bounds: Iterable[Bound]) -> Bound:
    return Bound(*map(max, zip(*bounds, strict=True)))  # type: ignore[arg-type]


def _product(bounds: list[Bound]) -> Bound:
    return _largest(bounds)._replace(degree=sum(bound.degree for bound in bounds))


@dataclass(frozen=True)
class Growth:
    """Bounds in `variables`. `series` expands what is free of them, and `leading` gives a divisor's first term."""

    variables: frozenset[Symbol]
    average: type[Expr]
    series: Callable[[Expr], PowerSeries]
    leading: Callable[[PowerSeries], tuple[Expr, Expr]]

    def upper(self, u: Expr) -> Bound:
        """A bound on |u|. Raises unless u, and each part of it, grows more slowly than any Gaussian falls."""
        bound = self._upper(u)
        if bound.rate >= 2:
            raise NoSeriesError("{} may grow as fast as the normal density falls", u)
        return bound

    def _upper(self, u: Expr) -> Bound:
        if not u.free_symbols & self.variables:
            found = self.series(u)
            if found.lowest > 0:
                return Bound(degree=-_VANISHING)
            return Bound(pole=bool(found.lowest < 0 or not found.terms or found.terms[found.lowest].has(LOG)))
        if u.is_Symbol:
            return Bound(degree=1)
        if u.is_Mul:
            return _product([self.upper(factor) for factor in u.args])
        if u.is_Add or isinstance(u, _LINEAR):
            return _largest([*map(self.upper, u.args), *([] if u.is_Add else [Bound()])])
        if u.is_Pow and u.exp.is_number and u.exp.is_real:
            return (self.upper if u.exp > 0 else self.lower)(u.base) ** float(abs(u.exp))
        if u.is_Pow:
            return self._exponential(u.exp * log(u.base, evaluate=False), u)
        if isinstance(u, self.average):
            return self._inside(u).upper(u.args[0])
        if isinstance(u, sympy.Piecewise):
            return _largest(self.upper(branch) for branch, _ in u.args)
        return self._of_call(u)

    def _of_call(self, u: Expr) -> Bound:
        if isinstance(u, log):
            both = _largest([self.upper(u.args[0]), self.lower(u.args[0])])
            return Bound(degree=max(both.rate, _SLOW), pole=both.pole)
        if not isinstance(u, (*_BOUNDED, exp, sympy.cosh, sympy.sinh, LogPhi, AppliedUndef)):
            raise NoSeriesError("{} may have a pole, or too fast a growth, where the average reaches", u)
        inner = _largest([Bound(), *map(self.upper, u.args)])
        if isinstance(u, exp):
            return self._exponential(Add(*(term for term in Add.make_args(u.exp) if self._sign(term) != -1)), u)
        if isinstance(u, (sympy.cosh, sympy.sinh)):
            return self._exponential(u.args[0], u)
        if isinstance(u, AppliedUndef):  # taken to be smooth, and to grow like a power
            return inner._replace(rate=max(inner.rate, _SLOW))
        return inner**2 if isinstance(u, LogPhi) else Bound()

    def _exponential(self, exponent: Expr, whole: Expr) -> Bound:
        bound = self.upper(exponent)
        if bound.pole:
            raise NoSeriesError("the expansion of {} is not uniform: its argument grows without bound", whole)
        return Bound(rate=2 if bound.rate else max(bound.degree, 0))

    def _inside(self, average: Expr) -> "Growth":
        return Growth(self.variables | {average.args[1]}, self.average, self.series, self.leading)

    def lower(self, u: Expr) -> Bound:
        """A bound on 1/|u|. Raises unless u keeps one sign."""
        if not u.free_symbols & self.variables:
            return Bound(pole=bool(self.leading(self.series(u))[0] > 0))
        if u.is_Mul:
            return _product([self.lower(factor) for factor in u.args])
        if u.is_Pow and u.exp.is_number and u.exp.is_real:
            return _largest([self.lower(u.base), self.upper(u.base) if u.exp < 0 else Bound()]) ** float(abs(u.exp))
        if u.is_Pow:
            return self._exponential(u.exp * log(u.base, evaluate=False), u)
        if isinstance(u, self.average):  # Jensen's inequality
            return self._inside(u).lower(u.args[0])
        if isinstance(u, sympy.cosh):
            return Bound()
        if isinstance(u, (exp, sympy.sech)):
            return self._exponential(u.args[0], u)
        if isinstance(u, (Phi, NormalPdf, sympy.erfc)):
            return self._exponential(u.args[0] ** 2, u)
        if u.is_Add and (bound := self._lower_of_sum(u)) is not None:
            return bound
        if not u.free_symbols - self.variables - {small}:
            box = dict.fromkeys(self.variables, (-mp.inf, mp.inf)) | {small: (mp.zero, mp.mpf(10) ** -30)}
            low, high = enclose(u, box)
            if low > 0 or high < 0:
                return Bound()
        raise NoSeriesError("{} may come to 0 where the average reaches", u)

    def _lower_of_sum(self, u: Expr) -> Bound | None:
        """Terms of one sign are at least any one of them, and what vanishes uniformly cannot undo a constant."""
        steady, rest = u.as_independent(*self.variables, as_Add=True)
        bounds = []
        with suppress(NoSeriesError):
            if steady != 0 and (size := self.upper(rest)).degree < 0 and not (size.rate or size.pole):
                bounds += [] if self.lower(steady).pole else [Bound()]
        terms = [term for term in (steady, *Add.make_args(rest)) if term != 0]
        if {self._sign(term) for term in terms} in ({1}, {-1}):
            for term in terms:
                with suppress(NoSeriesError):
                    bounds.append(self.lower(term))
        for z in u.free_symbols & self.variables if not u.has(small) else ():
            if (parabola := quadratic(u, z)) is not None and not set().union(*(c.free_symbols for c in parabola)):
                bounds += [Bound()] if (parabola[1] ** 2 - 2 * parabola[0] * parabola[2]).is_negative else []
        return min(bounds, key=lambda bound: (bound.pole, bound), default=None)

    def _sign(self, term: Expr) -> int:
        """1 or -1 if the term never has the other sign, and 0 if that is not known."""
        factor, rest = term.as_independent(*self.variables, as_Add=False)
        found = self.series(factor)
        value = found.terms.get(found.lowest, sympy.S.Zero)
        if factor.has(small) and not value.is_nonzero:
            return 0
        # An exponential is positive, though SymPy cannot tell that sqrt(1 - s) in its argument is real.
        positive = (exp, sympy.cosh, Phi, NormalPdf)
        value *= rest.replace(lambda node: isinstance(node, positive), lambda _: sympy.Dummy(positive=True))
        return 1 if value.is_nonnegative else -1 if value.is_nonpositive else 0
