"""mpmath arithmetic that keeps account of what rounding may have hidden."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import mpmath
import sympy
from mpmath import mp
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

from quenched.evaluation.failures import Undefined, Unresolved
from quenched.expressions.special import precise_cdf
from quenched.numerics.precise import Function, Number

NOISE_BITS = 30
_DIGITS_PER_BIT = 0.30103
_DEEPEST = 10**9
_LARGEST = 20_000  # binary digits in an argument. Past this, the exponent of exp(x) alone would not fit in memory


@dataclass
class Ledger:
    """The record of one evaluation.

    The depth of a term is how many digits it lies below the sum that it joins. A comparison made with fewer digits
    says nothing about that term.
    """

    dither: bool = False  # leave noise where a cancellation is total, to show whether the result depends on it
    depth: float = 0  # of the deepest term
    shallowest: dict[Hashable, float] = field(default_factory=dict)  # the least depth of each term
    cancelled: bool = False
    on_kink: bool = False
    error: Number = mp.zero  # the largest relative error that a numerical method admitted

    def note(self, term: Hashable, depth: float, inner: float = 0) -> None:
        """Record a term's own depth, and the depth `inner` of what is inside it."""
        self.depth = max(self.depth, depth + inner)
        if depth < self.shallowest.get(term, 2 * _DEEPEST):
            self.shallowest[term] = depth

    def settle(self, value: Number, size: int | Number) -> Number:
        """`value`, or zero if it is only the rounding noise of numbers of about 2^size."""
        noise = size - mp.prec + NOISE_BITS
        if mp.mag(value) > noise:
            return value
        self.cancelled = True
        return mp.ldexp(1, noise) if self.dither else mp.zero


def digits(bits: int | Number) -> float:
    """Bits as decimal digits. The exponent of an mpf can be too large for a float."""
    return float(min(bits, _DEEPEST) * _DIGITS_PER_BIT)


def add(values: Sequence[Number], terms: Sequence[Hashable], inner: Sequence[float], ledger: Ledger) -> Number:
    """The sum, with each term's depth recorded and a total cancellation made exact."""
    total = mp.fsum(values)
    if not mp.isfinite(total):
        return defined(total)
    sizes = [mp.mag(value) if value else None for value in values]
    top = max((size for size in sizes if size is not None), default=0)
    for term, size, below in zip(terms, sizes, inner, strict=True):
        if size is None:
            ledger.depth = max(ledger.depth, below)
        else:
            ledger.note(term, digits(top - size), below)
    return ledger.settle(total, top) if any(values) else total


def defined(value: Number) -> Number:
    """`value`, as a real number where it is one."""
    if mp.isnan(value):
        raise Undefined("it has the form 0 * oo or oo - oo")
    if isinstance(value, mpmath.mpc) and mp.mag(value.imag) <= mp.mag(value.real) - mp.prec + NOISE_BITS:
        return value.real
    return value


def real(value: Number) -> Number:
    """`value`, which an ordering or a range needs to be real."""
    value = defined(value)
    if isinstance(value, mpmath.mpc):
        raise Undefined("a complex number stands where a real one is needed")
    return value


def power(base: Number, exponent: Number) -> Number:
    """The principal value, as in SymPy."""
    if not base and mp.re(exponent) < 0:
        raise Undefined("it divides by zero")
    if mp.isfinite(exponent) and mp.mag(exponent) > (_LARGEST if abs(base) == 1 else 64) and base:
        return exponential(exponent * mp.log(base))
    return defined(base**exponent)


def exponential(x: Number) -> Number:
    """exp(x), where that is in range."""
    if mp.isfinite(x) and mp.mag(x) > _LARGEST:
        raise Unresolved("an exponential is out of range")
    return mp.exp(x)


_IN_MPMATH = {
    *("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "sech", "csch", "sinc", "log"),
    *("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "erf", "erfi", "erfinv", "re", "im", "arg"),
    *("gamma", "loggamma", "factorial", "binomial", "zeta", "polylog", "besselj", "besseli", "besselk", "bessely"),
    *("Abs", "LambertW", "Ei", "Si", "Ci", "conjugate", "RisingFactorial", "FallingFactorial"),
}
# How many digits the second term of f(x) lies below the first, for functions that flatten out or become exponential.
_TAILS: dict[str, Function] = {
    **dict.fromkeys(("tanh", "coth", "sinh", "cosh", "sech", "csch"), lambda x: abs(x) / 1.15),
    "zeta": lambda x: max(x, 0) / 3.3,
    "erf": lambda x: x**2 / 2.3,
    "erfc": lambda x: min(x, 0) ** 2 / 2.3,
    "Phi": lambda x: max(x, 0) ** 2 / 4.6,
}


def implementation(function: sympy.FunctionClass) -> Callable[..., Number]:
    """The mpmath version of a SymPy function class."""
    name = function.__name__
    if hasattr(function, "precise"):
        return function.precise
    if function is sympy.exp:
        return exponential
    if function is sympy.erfc:
        return lambda x: 2 * precise_cdf(-mp.sqrt(2) * x) if mp.re(x) == x and abs(x) > 1e10 else mp.erfc(x)
    if function is sympy.tan:
        return lambda x: mp.sin(x) * power(Ledger().settle(mp.cos(x), max(mp.mag(x), 0)), -1)
    if function is sympy.cot:
        return lambda x: mp.cos(x) * power(Ledger().settle(mp.sin(x), mp.mag(x)) if x else x, -1)
    if function.__module__.startswith("sympy.") and name in _IN_MPMATH:
        return getattr(mp, name if hasattr(mp, name) else MPMATH_TRANSLATIONS[name])
    return lambda *arguments: through_sympy(function(*map(_as_sympy, arguments)))


def _as_sympy(value: Number) -> sympy.Expr:
    if mp.isint(value) and abs(value) < 1000:
        return sympy.Integer(int(mp.re(value)))
    return sympy.Expr._from_mpmath(value, mp.prec)


def through_sympy(number: sympy.Expr) -> Number:
    """The value of a constant that only SymPy knows."""
    if number.has(sympy.nan, sympy.zoo):
        raise Undefined("a function is at a pole")
    try:
        return mp.convert(number._to_mpmath(mp.prec))
    except (ValueError, AttributeError, NotImplementedError):
        raise Unresolved(f"there is no numerical value for {type(number).__name__}") from None


def apply(
    name: str, function: Callable[..., Number], arguments: Sequence[Number], term: Hashable, ledger: Ledger
) -> Number:
    """A smooth function's value, with the depth of the terms of its own expansion recorded."""
    if name not in ("log", "Abs") and any(mp.isfinite(x) and mp.mag(x) > _LARGEST for x in arguments):
        raise Unresolved(f"{name} is out of range")
    try:
        value = defined(mp.convert(function(*arguments)))
    except (ZeroDivisionError, ValueError):
        raise Undefined(f"{name} is at a pole") from None
    except (OverflowError, mp.NoConvergence):
        raise Unresolved(f"{name} is out of range") from None
    x = arguments[-1]
    if not x or not mp.isfinite(x) or name == "Abs":
        return value
    depth = 2 * digits(abs(mp.mag(x))) if name != "log" else 0
    if name in _TAILS:
        depth = max(depth, float(min(_TAILS[name](mp.re(x)), _DEEPEST)))
    ledger.note(term, depth)
    if name in ("sin", "cos", "tan", "cot"):
        return ledger.settle(value, mp.mag(x))
    if name in ("log", "loggamma", "acos", "acosh") and mp.isfinite(value):
        return ledger.settle(value, 0)
    return value
