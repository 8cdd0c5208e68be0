"""Fast exact arithmetic on the few expressions of one set of equations."""

from collections.abc import Collection, Iterable

from sympy import QQ, Add, Dummy, Expr, Mul, S, Symbol, ordered, sqrt
from sympy.polys.rings import PolyElement, PolyRing


class Fractions:
    """Expressions as polynomials in their leaves and in the reciprocals of their denominators.

    A leaf is anything but a sum, a product or a whole power. If the root of a name occurs, the name is its square.
    `signs` are symbols whose square is 1.
    """

    def __init__(self, expressions: Iterable[Expr], signs: Collection[Symbol]) -> None:
        self._leaves: set[Expr] = set()
        self._below: dict[Expr, None] = {}  # each after those that it holds
        for expression in expressions:
            self._survey(expression)
        self._roots = {leaf.base: leaf for leaf in self._leaves if leaf.is_Pow and leaf == sqrt(leaf.base)}
        self._roots = {base: root for base, root in self._roots.items() if base.is_Symbol}
        self._meanings = [*ordered(self._leaves - self._roots.keys()), *(1 / base for base in self._below)]
        self.ring = PolyRing([Dummy() for _ in self._meanings], QQ)
        count = len(self._meanings) - len(self._below)
        self._plain = dict(zip(self._meanings[:count], self.ring.gens, strict=False))
        self._inverse = dict(zip(self._below, self.ring.gens[count:], strict=True))
        self._signs = {index for index, leaf in enumerate(self._meanings[:count]) if leaf in signs}

    @staticmethod
    def _as_power(expr: Expr) -> tuple[Expr, int]:
        if expr.is_Pow and expr.exp.is_Rational and expr.exp.q <= 2 and abs(expr.exp.p) <= 8:
            return (expr.base if expr.exp.q == 1 else sqrt(expr.base)), int(expr.exp.p)
        return expr, 1

    def _survey(self, expr: Expr) -> None:
        base, power = self._as_power(expr)
        if power != 1:
            self._survey(base)
            self._below |= {base: None} if power < 0 else {}
        elif expr.is_Add or expr.is_Mul:
            for part in expr.args:
                self._survey(part)
        elif not expr.is_Rational:
            self._leaves.add(expr)

    def read(self, expr: Expr) -> PolyElement:
        """One of the expressions, or a part of one."""
        base, power = self._as_power(expr)
        if power != 1:
            return self.read(base) ** power if power > 0 else self._inverse[base] ** -power
        if expr.is_Add or expr.is_Mul:
            return (self.ring.add if expr.is_Add else self.ring.mul)(*map(self.read, expr.args))
        if expr in self._roots:
            return self._plain[self._roots[expr]] ** 2
        return self.ring(expr) if expr.is_Rational else self._plain[expr]

    def cleared(self, poly: PolyElement) -> tuple[PolyElement, list[tuple[Expr, int]]]:
        """The numerator, which is 0 if the value is, and the powers below the line."""
        below = []
        for base, inverse in reversed(self._inverse.items()):
            if (degree := poly.degree(inverse)) > 0:
                value = self.read(base)
                poly = self.ring.add(*(poly.coeff_wrt(inverse, k) * value ** (degree - k) for k in range(degree + 1)))
                below.append((base, degree))
        if self._signs:
            terms = poly.items()
            poly = self.ring.add(*(self.ring.term_new(self._reduced(powers), number) for powers, number in terms))
        return poly, below

    def _reduced(self, powers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(power % 2 if index in self._signs else power for index, power in enumerate(powers))

    def write(self, poly: PolyElement) -> Expr:
        """In factors."""
        above, below = self.cleared(poly)
        if not above:
            return S.Zero
        parts = self._factors(above)
        for base, degree in below:
            top, bottom = self.cleared(self.read(base))
            parts += [factor**-degree for factor in self._factors(top)] + [x ** (k * degree) for x, k in bottom]
        signs = [self._meanings[index] for index in self._signs]
        powers = (factor.as_base_exp() for factor in Mul.make_args(Mul(*parts)))
        return Mul(*(base ** (power % 2 if base in signs else power) for base, power in powers))

    def _factors(self, poly: PolyElement) -> list[Expr]:
        if len(poly) == 1:
            return [self._expression(poly)]
        # Factoring is dense in every variable of the ring, so it runs in those that occur.
        used = [symbol for symbol, degree in zip(self.ring.symbols, poly.degrees(), strict=True) if degree]
        number, factors = poly.set_ring(PolyRing(used, QQ)).factor_list()
        return [QQ.to_sympy(number), *(self._expression(part.set_ring(self.ring)) ** k for part, k in factors)]

    def _expression(self, poly: PolyElement) -> Expr:
        return Add(
            *(
                Mul(QQ.to_sympy(number), *(x**k for x, k in zip(self._meanings, powers, strict=True) if k))
                for powers, number in poly.items()
            )
        )
