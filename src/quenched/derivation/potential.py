"""The local potential L(w), and the five averages of it that the equations are written in."""

from collections.abc import Mapping
from typing import NamedTuple

from sympy import Add, Dummy, Expr, Function, Mul, Symbol, exp, expand, log, sift
from sympy.printing.printer import Printer

from quenched.errors import InputError
from quenched.expressions.polynomials import coefficients, tidy
from quenched.expressions.symbols import G, R, V, f, w
from quenched.replicas import GaussianAverage, Minimum


class Potential(Function):
    """Potential(k, w, G): the k-th derivative in w of L = ln Z, with Z the average of exp(-h) over f ~ N(w, G)."""

    nargs = 3
    is_real = True

    def fdiff(self, argindex: int = 2) -> Expr:
        order, mean, variance = self.args
        if argindex == 2:
            return Potential(order + 1, mean, variance)
        # Z is a Gaussian average, so it obeys Price's theorem: dZ/dG = Z''/2.
        partition = exp(Potential(0, w, variance))
        return expand(partition.diff(w).diff(w) / (2 * partition)).diff(w, order).xreplace({w: mean})

    def _sympystr(self, printer: Printer) -> str:
        return "L" + "'" * int(self.args[0]) + f"({printer._print(self.args[1])})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        return str(self._sympystr(printer)) + ("" if exp is None else f"^{{{exp}}}")


L, L1, L2 = (Potential(order, w, G) for order in range(3))

# For each name: the sign that goes with it, and what is averaged over w.
_MOMENTS = {
    "value": (1, L),
    "slope": (1, L1),
    "curvature": (-1, L2),
    "slope_squared": (1, L1**2),
    "curvature_squared": (1, L2**2),
}
MOMENT_INTEGRANDS = {name: sign * integrand for name, (sign, integrand) in _MOMENTS.items()}


class Moment(Function):
    """Moment(k, R, V, G): the k-th of the named averages over w ~ N(R, V). A site supplies them."""

    nargs = 4
    is_real = True

    @property
    def name(self) -> str:
        return list(_MOMENTS)[self.args[0]]

    def _sympystr(self, printer: Printer) -> str:
        integrand = MOMENT_INTEGRANDS[self.name]
        place = "" if self.args[1:] == (R, V, G) else f" at {printer._print(self.args[1:])}"
        return f"E[{printer._print(integrand)}{place}]"


MOMENT_SYMBOLS = {name: Moment(index, R, V, G) for index, name in enumerate(_MOMENTS)}


def in_moments(expr: Expr) -> Expr:
    """`expr` with a `Moment` for each average of the potential that has a name."""
    named = {}
    for average in expr.atoms(GaussianAverage):
        for response in {part.args[2] for part in average.atoms(Potential)}:
            for index, (sign, integrand) in enumerate(_MOMENTS.values()):
                if average.expr == integrand.xreplace({w: average.variable, G: response}):
                    named[average] = sign * Moment(index, average.mean, average.variance, response)
    return expr.xreplace(named)


def over_cavity(inner: Expr, x: Symbol, mean: Expr, variance: Expr) -> Expr | None:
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


def with_averages(expr: Expr, averages: Mapping[str, Expr]) -> Expr:
    """`expr` with each `Moment` written out. `averages` has them by name, in R, V and G."""

    def written(moment: Moment) -> Expr:
        moved = {old: new for old, new in zip((R, V, G), moment.args[1:], strict=True) if old != new}
        return averages[moment.name].xreplace(moved)

    return expr.xreplace({moment: written(moment) for moment in expr.atoms(Moment)})


class LocalProblem(NamedTuple):
    """The energy of one replica's field f, and the variance with which f is tied to w."""

    energy: Expr
    variance: Expr


def read_potential(potential: Expr) -> LocalProblem:
    """From ln E[exp(-energy) | f ~ N(w, variance)], or from -min[energy + (f - w)^2 / (2 variance) | f]."""
    if isinstance(potential, log) and isinstance(average := potential.args[0], GaussianAverage):
        exponent, rest = split_exponent(average.expr)
        if average.args[1:3] == (f, w) and rest == 1:
            return LocalProblem(-exponent, average.variance)
    if isinstance(-potential, Minimum) and (-potential).variable == f:
        energy, tie = (-potential).expr.as_independent(w, as_Add=True)
        if tie != 0 and expand(tie - (f - w) ** 2 * tie.diff(w, 2) / 2) == 0:
            return LocalProblem(energy, 1 / tie.diff(w, 2))
    raise InputError(f"{potential} is not a local potential: an energy smoothed by a Gaussian, or its limit.")


def split_exponent(product: Expr) -> tuple[Expr, Expr]:
    """(x, rest), such that the product is exp(x) rest and no factor of the rest is an exponential."""
    exponentials, rest = sift(Mul.make_args(product), lambda factor: isinstance(factor, exp), binary=True)
    return Add(*(factor.exp for factor in exponentials)), Mul(*rest)


def trained_cumulant(field_order: int, shift_order: int = 0) -> Expr:
    """A derivative of the log of E[exp(t f - h(f + s))], f ~ N(w, G), at t = s = 0: a cumulant under J45.

    Completing the square turns the factor exp(t f) into a shift of the mean by t G.
    """
    t, s = Dummy(real=True), Dummy(real=True)
    generating = t * w + t**2 * G / 2 + L.xreplace({w: w + t * G + s})
    return expand(generating.diff(t, field_order, s, shift_order).xreplace({t: 0, s: 0}))
