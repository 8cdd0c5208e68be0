"""Parisi's recursion as a SymPy object, with the averages that its derivatives are made of."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from sympy import Add, Basic, Dummy, Expr, Integer, S, Symbol, Tuple, exp, log, ordered
from sympy.printing.printer import Printer

from quenched.errors import InputError
from quenched.expressions.polynomials import quadratic
from quenched.replicas.gaussian import GaussianAverage
from quenched.replicas.leaves import Leaf, QuadraticPhi, SpinLeaf

# Given the level of an eigenvalue and its value, what shall stand for it.
Naming = Callable[[int, Expr], Expr]


class Recursive(Expr):
    """A cascade, or an average over one. `doit` writes it out, and closes it if its leaf is quadratic."""

    is_commutative = True
    is_extended_real = True

    @property
    def cascade(self) -> "Cascade":
        return self.args[0]

    def closed(self, gaussian: "GaussianCascade") -> Expr:
        raise NotImplementedError

    def nested(self) -> Expr:
        """As Gaussian averages within one another."""
        raise NotImplementedError

    def doit(self, **hints: object) -> Expr:
        gaussian = self.cascade.gaussian()
        return (self.nested() if gaussian is None else self.closed(gaussian)).doit(**hints)

    def _eval_evalf(self, prec: int) -> Expr | None:
        return None if self.free_symbols else self.doit()._eval_evalf(prec)

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        written = rf"\operatorname{{{type(self).__name__}}}\left({', '.join(map(printer._print, self.args))}\right)"
        return written if exp is None else f"{written}^{{{exp}}}"


class Cascade(Recursive):
    """Cascade(leaf, mean, (v_0, ..., v_k), (x_0, ..., x_k)) is phi_0(mean), where phi_(k+1) is the leaf and

        phi_l(h) = ln E[exp(x_l phi_(l+1)(h + sqrt(v_l) z))] / x_l,

    which is a plain average at x_l = 0. The fields h_0, ..., h_k are a chain: h_l is normal about h_(l-1), with the
    variance v_l, and is reweighted by exp(x_l phi_(l+1)(h_l)). Its derivatives are averages <.> over that chain.
    """

    def __new__(cls, leaf: Leaf, mean: Expr, variances: Sequence[Expr], breakpoints: Sequence[Expr]) -> "Cascade":
        return Expr.__new__(cls, leaf, S(mean), Tuple(*variances), Tuple(*breakpoints))

    @property
    def cascade(self) -> "Cascade":
        return self

    @property
    def leaf(self) -> Leaf:
        return self.args[0]

    @property
    def mean(self) -> Expr:
        return self.args[1]

    @property
    def variances(self) -> tuple[Expr, ...]:
        return tuple(self.args[2])

    @property
    def breakpoints(self) -> tuple[Expr, ...]:
        return tuple(self.args[3])

    @property
    def last(self) -> int:
        """k, the number of steps."""
        return len(self.args[2]) - 1

    def gaussian(self, naming: Naming = lambda level, value: value) -> "GaussianCascade | None":
        parabola = self.leaf.parabola()
        return None if parabola is None else GaussianCascade(self, parabola, naming)

    def closed(self, gaussian: "GaussianCascade") -> Expr:
        return gaussian.value()

    def nested(self) -> Expr:
        return self.function(0, self.mean)

    def function(self, level: int, h: Expr) -> Expr:
        """phi at this level, written out."""
        if level > self.last:
            return self.leaf.function(h)
        u, x = Dummy(f"h_{level}", real=True), self.breakpoints[level]
        inner, normal = self.function(level + 1, u), (u, h, self.variances[level])
        return GaussianAverage(inner, *normal) if x == 0 else log(GaussianAverage(exp(x * inner), *normal)) / x

    def chained(self, level: int, term: Callable[[Symbol], Expr]) -> Expr:
        """<term(h_level)>, written out."""
        fields = [self.mean, *(Dummy(f"h_{index}", real=True) for index in range(level + 1))]
        total = term(fields[-1])
        for index in reversed(range(level + 1)):
            before, u, x = fields[index], fields[index + 1], self.breakpoints[index]
            weight = exp(x * self.function(index + 1, u))
            total = GaussianAverage(weight * total, u, before, self.variances[index])
            total /= GaussianAverage(weight, u, before, self.variances[index])
        return total

    def square(self, level: int) -> Expr:
        """M_l = <phi_(l+1)'(h_l)^2>."""
        return LevelAverage(self, level, 1, 2)

    def thermal(self, observable: Expr) -> Expr:
        """The average of a function of the leaf's variable, with sums and constant factors taken outside."""
        s, total = self.leaf.variable, []
        for term in Add.make_args(observable):
            factor, part = term.as_independent(s, as_Add=False)
            seen = {part.subs(s, value) for value in self.leaf.values} or {part}
            if len(seen) == 1 and not Tuple(*seen).has(s):
                total.append(factor * seen.pop())
            elif part == s and isinstance(self.leaf, SpinLeaf):
                total.append(factor * LevelAverage(self, 0, 1, 1))
            else:
                total.append(factor * ThermalAverage(self, part))
        return Add(*total)

    def _curvature(self, level: int) -> Expr:
        """<phi_(l+1)''(h_l)>, by that of the leaf: each level adds x times the variance of the slope."""
        k, leaf = self.last, self.leaf
        if isinstance(leaf, SpinLeaf) and not leaf.frozen:
            bend = self.thermal(leaf.variable**2) - self.square(k)
        else:
            bend = LevelAverage(self, k, 2, 1)
        return Add(bend, *(self.breakpoints[j] * (self._m(j) - self._m(j - 1)) for j in range(level + 1, k + 1)))

    def _m(self, level: int) -> Expr:
        """M_l. A frozen spin is the slope of its leaf."""
        leaf = self.leaf
        if level == self.last and isinstance(leaf, SpinLeaf) and leaf.frozen:
            return self.thermal(leaf.variable**2)
        return self.square(level)

    def _response_to_shift(self) -> Expr:
        """The derivative by c, where energy(s) becomes energy(s - c): <h_k> for a spin, and else minus the slope."""
        slope = LevelAverage(self, 0, 1, 1)
        if not isinstance(self.leaf, SpinLeaf):
            return -slope
        return self.mean + slope * Add(*(x * v for x, v in zip(self.breakpoints, self.variances, strict=True)))

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        leaf, k = self.leaf, self.last
        terms = [self.mean.diff(symbol) * LevelAverage(self, 0, 1, 1)]
        if symbol != leaf.variable:
            speed, rate = leaf.motion(symbol)
            terms += [-self.thermal(rate), speed * self._response_to_shift()]
        if (rate := leaf.inner.diff(symbol)) != 0:
            terms.append(rate * (self.square(k) + (0 if leaf.frozen else self._curvature(k))) / 2)
        rates = {level: rate for level, v in enumerate(self.variances) if (rate := v.diff(symbol)) != 0}
        for level, rate in rates.items():
            # Where several variances move, their curvatures cancel once all are written in that of the leaf.
            alone = len(rates) == 1 and level < k
            bend = LevelAverage(self, level, 2, 1) if alone else self._curvature(level)
            terms.append(rate * (bend + self.breakpoints[level] * self._m(level)) / 2)
        for level, x in enumerate(self.breakpoints):
            if (rate := x.diff(symbol)) != 0:
                terms.append(rate * LevelGain(self, level) / x)
        return Add(*terms)


class LevelAverage(Recursive):
    """LevelAverage(cascade, l, order, power): <that power of that derivative of phi_(l+1), at h_l>. Each is 1 or 2."""

    def __new__(cls, cascade: Cascade, level: int, order: int, power: int) -> "LevelAverage":
        return Expr.__new__(cls, cascade, Integer(level), Integer(order), Integer(power))

    def closed(self, gaussian: "GaussianCascade") -> Expr:
        level, order, power = map(int, self.args[1:])
        if order == 2:
            return (gaussian.leaf.bend / gaussian.scales[level + 1]) ** power
        return gaussian.slope if power == 1 else gaussian.square(level)

    def nested(self) -> Expr:
        cascade, level, order, power = self.args
        return cascade.chained(int(level), lambda h: cascade.function(int(level) + 1, h).diff(h, order) ** power)


class LevelGain(Recursive):
    """LevelGain(cascade, l) = <phi_(l+1)(h_l) - phi_l(h_(l-1))>: the entropy that level l gives up, over x_l."""

    def __new__(cls, cascade: Cascade, level: int) -> Expr:
        return S.Zero if cascade.breakpoints[level] == 0 else Expr.__new__(cls, cascade, Integer(level))

    def closed(self, gaussian: "GaussianCascade") -> Expr:
        level = int(self.args[1])
        x, v = self.cascade.breakpoints[level], self.cascade.variances[level]
        outer, inner = gaussian.scales[level : level + 2]
        return (
            x * v * gaussian.square(level - 1) / 2 + gaussian.leaf.bend * v / (2 * outer) + log(outer / inner) / (2 * x)
        )

    def nested(self) -> Expr:
        cascade, level = self.cascade, int(self.args[1])
        after = cascade.chained(level, lambda h: cascade.function(level + 1, h))
        return after - cascade.chained(level - 1, lambda h: cascade.function(level, h))


class ThermalAverage(Recursive):
    """ThermalAverage(cascade, g): <the mean of g in the field h_k>, for a function g of the leaf's variable."""

    @property
    def free_symbols(self) -> set[Basic]:
        return set(self.cascade.free_symbols | (self.args[1].free_symbols - {self.cascade.leaf.variable}))

    def closed(self, gaussian: "GaussianCascade") -> Expr:
        if (terms := quadratic(self.args[1], self.cascade.leaf.variable)) is None:
            raise InputError(f"A quadratic energy has only quadratic averages in closed form, not {self.args[1]}.")
        c, b, a = terms
        variance = gaussian.spread(self.cascade.last) + gaussian.leaf.spread
        return c + b * gaussian.centre + a * (gaussian.centre**2 + variance) / 2

    def nested(self) -> Expr:
        return self.cascade.chained(self.cascade.last, lambda h: self.cascade.leaf.thermal(self.args[1], h))


def outermost(expr: Basic) -> set[Recursive]:
    """The cascades and their averages in an expression, without the cascades that the averages hold."""
    return {expr} if isinstance(expr, Recursive) else set().union(*map(outermost, expr.args))


def masks_for(expr: Basic) -> dict[Recursive, Symbol]:
    """A symbol for each of the `outermost`, so that algebra leaves them whole."""
    return {node: Dummy(real=True) for node in ordered(outermost(expr))}


def unmasked(expr: Expr, masks: Mapping[Recursive, Symbol]) -> Expr:
    return expr.xreplace({mask: node for node, mask in masks.items()})


class GaussianCascade:
    """A cascade on a parabola. Each phi_l is one too, with the scale lambda_l = lambda_(l+1) - bend x_l v_l.

    Those are the eigenvalues of a Parisi matrix, and `spread` gives the entries of its inverse.
    """

    def __init__(self, cascade: Cascade, leaf: QuadraticPhi, naming: Naming) -> None:
        self.cascade, self.levels = cascade, list(zip(cascade.breakpoints, cascade.variances, strict=True))
        scales = [naming(cascade.last + 1, leaf.scale)]
        for level, (x, v) in reversed(list(enumerate(self.levels))):
            scales.append(scales[-1] if x == 0 else naming(level, scales[-1] - leaf.bend * x * v))
        self.scales = scales[::-1]
        named = {leaf.scale: scales[0]} if leaf.scale.args else {}
        self.leaf = QuadraticPhi(*(part.xreplace(named) for part in leaf))

    @cached_property
    def slope(self) -> Expr:
        return (self.leaf.tilt + self.leaf.bend * self.cascade.mean) / self.scales[0]

    @cached_property
    def centre(self) -> Expr:
        """The mean of the leaf's variable."""
        shift = self.leaf.shift + self.leaf.drift * Add(*(x * v for x, v in self.levels))
        return (shift + self.cascade.mean) / self.scales[0]

    def spread(self, level: int) -> Expr:
        """The variance of h_l / lambda_(l+1)."""
        return Add(*(v / (self.scales[j] * self.scales[j + 1]) for j, (_, v) in enumerate(self.levels[: level + 1])))

    def square(self, level: int) -> Expr:
        return self.slope**2 + self.leaf.bend**2 * self.spread(level)

    def value(self) -> Expr:
        leaf, h, scales = self.leaf, self.cascade.mean, self.scales
        terms = [leaf.constant, (2 * leaf.tilt * h + leaf.bend * h**2) / (2 * scales[0])]
        terms.append(leaf.tilt**2 * Add(*(x * v for x, v in self.levels)) / (2 * scales[0] * scales[-1]))
        for (x, v), outer, inner in zip(self.levels, scales, scales[1:], strict=False):
            terms.append(leaf.bend * v / (2 * inner) if x == 0 else -log(outer / inner) / (2 * x))
        return Add(*terms)
