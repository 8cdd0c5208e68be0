"""Moments of a truncated Gaussian, and sums in log space, as SymPy functions.

Each is a short formula in Phi and NormalPdf, but that formula cancels on a narrow interval or far in a tail. As one
function it can be evaluated stably. An end of an interval may be infinite.
"""

from collections import defaultdict
from contextlib import AbstractContextManager

import mpmath
from mpmath import mpf
from sympy import Add, Expr, S, exp, log, oo, sqrt

from quenched.expressions.special import InverseMills, LogPhi, NormalPdf, Phi, Special


class _Real(Special):
    def _eval_is_real(self) -> bool | None:
        return True if all(argument.is_extended_real for argument in self.args) else None


def _guard_digits(low: mpf, high: mpf, order: int = 2) -> AbstractContextManager[None]:
    """Enough further precision for what the plain formulas lose in a tail or on a narrow interval."""
    far = max([0, *(mpmath.mag(end) for end in (low, high) if mpmath.isfinite(end) and end != 0)])
    narrow = max(0, -mpmath.mag(high - low)) if 0 < high - low < 1 else 0
    return mpmath.extraprec(30 + (order + 1) * (2 * far + narrow))


def _mass(low: mpf, high: mpf) -> mpf:
    if low > 0:
        low, high = -high, -low
    return mpmath.ncdf(high) - mpmath.ncdf(low)


def _edge(end: mpf, power: int = 0) -> mpf:
    return end**power * mpmath.npdf(end) if mpmath.isfinite(end) else mpf(0)


def _density_at(end: Expr, low: Expr, high: Expr) -> Expr:
    return NormalPdf(end) * exp(-LogNormalMass(low, high, 0))


def _between(low: Expr, high: Expr) -> Expr:
    return Phi(-low) if high == oo else Phi(high) - Phi(low)


class InverseMillsSlope(_Real):
    """The derivative of InverseMills, and so the second derivative of ln Phi."""

    nargs = 1
    numeric = "inverse_mills_slope"

    @staticmethod
    def precise(*arguments: mpf) -> mpf:
        return -TruncatedShrinkage.precise(-mpmath.inf, arguments[0])

    def fdiff(self, argindex: int = 1) -> Expr:
        x = self.args[0]
        return -self * (x + 2 * InverseMills(x)) - InverseMills(x)

    def formula(self) -> Expr:
        return InverseMills(self.args[0]).fdiff()


class LogNormalMass(_Real):
    """LogNormalMass(a, b, t) = ln of the integral of NormalPdf(z) exp(t z) from a to b."""

    nargs = 3
    numeric = "log_normal_mass"

    @classmethod
    def eval(cls, low: Expr, high: Expr, tilt: Expr) -> Expr | None:
        if (low, high) == (-oo, oo):
            return tilt**2 / 2
        if tilt == 0 and (low == -oo or high == oo):
            return LogPhi(high if low == -oo else -low)
        return None

    @staticmethod
    def precise(*arguments: mpf) -> mpf:
        low, high, tilt = map(mpf, arguments)
        with _guard_digits(low, high), _guard_digits(tilt, tilt, 0):
            return tilt**2 / 2 + mpmath.log(_mass(low - tilt, high - tilt))

    def fdiff(self, argindex: int = 1) -> Expr:
        *ends, tilt = self.args
        low, high = (end if end.is_infinite else end - tilt for end in ends)
        if argindex == 3:
            return tilt + TruncatedMean(low, high)
        return -_density_at(low, low, high) if argindex == 1 else _density_at(high, low, high)

    def formula(self) -> Expr:
        *ends, tilt = self.args
        return tilt**2 / 2 + log(_between(*(end if end.is_infinite else end - tilt for end in ends)))


class TruncatedMean(_Real):
    """The mean of a standard normal variable that is confined to (a, b)."""

    nargs = 2
    numeric = "truncated_mean"

    @classmethod
    def eval(cls, low: Expr, high: Expr) -> Expr | None:
        if low == -oo:
            return -InverseMills(high)
        return InverseMills(-low) if high == oo else None

    @staticmethod
    def precise(*arguments: mpf) -> mpf:
        low, high = map(mpf, arguments)
        with _guard_digits(low, high):
            return (_edge(low) - _edge(high)) / _mass(low, high)

    def fdiff(self, argindex: int = 1) -> Expr:
        end = self.args[argindex - 1]
        return (-1) ** argindex * _density_at(end, *self.args) * (end - self)

    def formula(self) -> Expr:
        low, high = self.args
        return (NormalPdf(low) - NormalPdf(high)) / _between(low, high)


class TruncatedShrinkage(_Real):
    """One less the variance of a standard normal variable that is confined to (a, b)."""

    nargs = 2
    numeric = "truncated_shrinkage"

    @classmethod
    def eval(cls, low: Expr, high: Expr) -> Expr | None:
        if low == -oo:
            return S.Zero if high == oo else -InverseMillsSlope(high)
        return -InverseMillsSlope(-low) if high == oo else None

    @staticmethod
    def precise(*arguments: mpf) -> mpf:
        low, high = map(mpf, arguments)
        with _guard_digits(low, high):
            mass = _mass(low, high)
            return ((_edge(low) - _edge(high)) / mass) ** 2 - (_edge(low, 1) - _edge(high, 1)) / mass

    def fdiff(self, argindex: int = 1) -> Expr:
        end = self.args[argindex - 1]
        excess = (end - TruncatedMean(*self.args)) ** 2 - 1 + self
        return -((-1) ** argindex) * _density_at(end, *self.args) * excess

    def formula(self) -> Expr:
        low, high = self.args
        return TruncatedMean(low, high) ** 2 + (high * NormalPdf(high) - low * NormalPdf(low)) / _between(low, high)


class NormalMoment(_Real):
    """NormalMoment(k, mean, variance, a, b) = E[x^k 1(a < x < b)] for a Gaussian x.

    At a variance of 0 it is the limit, in which a mean on an end counts half.
    """

    nargs = 5
    numeric = "normal_moment"

    @classmethod
    def eval(cls, order: Expr, mean: Expr, variance: Expr, low: Expr, high: Expr) -> Expr | None:
        if (low, high) != (-oo, oo):
            return None
        previous, moment = S.Zero, S.One
        for k in range(order):
            previous, moment = moment, mean * moment + k * variance * previous
        return moment

    @staticmethod
    def precise(*arguments: mpf) -> mpf:
        order, mean, variance, low, high = map(mpf, arguments)
        if variance == 0:
            return mean ** int(order) * (mpmath.sign(high - mean) - mpmath.sign(low - mean)) / 2
        width = mpmath.sqrt(variance)
        with _guard_digits((low - mean) / width, (high - mean) / width, int(order)):
            width = mpmath.sqrt(variance)
            previous, moment = mpf(0), _mass((low - mean) / width, (high - mean) / width)
            ends = [(side, end) for side, end in ((1, low), (-1, high)) if mpmath.isfinite(end)]
            for k in range(int(order)):
                boundary = sum(side * end**k * mpmath.npdf((end - mean) / width) for side, end in ends)
                previous, moment = moment, mean * moment + k * variance * previous + width * boundary
            return moment

    def terms(self) -> dict[Expr, Expr]:
        """The coefficient of each Phi and NormalPdf.

        By parts, M(k + 1) = mean M(k) + k variance M(k - 1) - variance [x^k p(x)] from a to b.
        """
        order, mean, variance, low, high = self.args
        ends = [
            (side, end, (end - mean) / sqrt(variance)) for side, end in ((-1, low), (1, high)) if not end.is_infinite
        ]
        previous: dict[Expr, Expr] = {}
        moment = {Phi((mean - low) / sqrt(variance)): S.One} if high == oo else {Phi(z): S(s) for s, _, z in ends}
        for k in range(order):
            following: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
            for function, coefficient in moment.items():
                following[function] += mean * coefficient + k * variance * previous.get(function, 0)
            for side, end, z in ends:
                following[NormalPdf(z)] -= side * sqrt(variance) * end**k
            previous, moment = moment, following
        return dict(moment)

    def written_out(self) -> Expr:
        return Add(*(coefficient * function for function, coefficient in self.terms().items()))

    formula = written_out

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return self.written_out().diff(symbol)


class LogSumExp(_Real):
    """ln(exp(a) + exp(b) + ...)."""

    numeric = "log_sum_exp"

    @classmethod
    def eval(cls, *terms: Expr) -> Expr | None:
        return terms[0] if len(terms) == 1 else None

    @staticmethod
    def precise(*arguments: mpf) -> mpf:
        top = max(arguments)
        return top + mpmath.log(mpmath.fsum(mpmath.exp(term - top) for term in arguments))

    def fdiff(self, argindex: int = 1) -> Expr:
        return Share(self.args[argindex - 1], *self.args[: argindex - 1], *self.args[argindex:])

    def formula(self) -> Expr:
        return log(Add(*map(exp, self.args)))


class Share(_Real):
    """Share(a, b, ...) = exp(a) / (exp(a) + exp(b) + ...)."""

    numeric = "share"

    @classmethod
    def eval(cls, *terms: Expr) -> Expr | None:
        return S.One if len(terms) == 1 else None

    @staticmethod
    def precise(*arguments: mpf) -> mpf:
        return 1 / mpmath.fsum(mpmath.exp(term - arguments[0]) for term in arguments)

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * (int(argindex == 1) - LogSumExp(*self.args).fdiff(argindex))

    def formula(self) -> Expr:
        return exp(self.args[0]) / Add(*map(exp, self.args))
