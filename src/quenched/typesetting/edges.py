"""Naming the arguments of Phi, and writing the equations in the moments of a Gaussian tail.

A piecewise polynomial is one polynomial, plus a power of (edge - w) cut off at each edge. The Gaussian average of such
a power is a multiple of I_k(a) = E[max(a + z, 0)^k], where a is the distance to the edge in standard deviations.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations, islice

from sympy import Add, And, Basic, Dummy, Eq, Expr, Float, Function, Mul, Poly, S, Symbol, Tuple, oo, ordered
from sympy.polys.rings import PolyElement

from quenched.expressions.polynomials import coefficients, tidy
from quenched.expressions.rebuilding import substituted
from quenched.expressions.special import NormalPdf, Phi
from quenched.expressions.symbols import Reserved
from quenched.expressions.truncated import NormalMoment
from quenched.typesetting.arranging import is_algebraic, negated, size
from quenched.typesetting.cases import by_case, joined, merged, oriented
from quenched.typesetting.fractions import Fractions
from quenched.typesetting.names import Names
from quenched.typesetting.tidying import Known, collected, drawn_out, least

_t = Dummy("t", real=True)
_HIGHEST = 4
_MOST_CHOICES = 64


@cache
def _tail_moment(order: int) -> tuple[Poly, Poly]:
    """The polynomials that multiply Phi(t) and NormalPdf(t) in I_k(t)."""
    terms = NormalMoment(order, _t, 1, 0, oo).terms()
    return Poly(terms[Phi(_t)], _t), Poly(terms.get(NormalPdf(_t), 0), _t)


class _TailMoment(Function):
    """_TailMoment(k, a): I_k(a), until it has a name."""


@dataclass(eq=False)
class _Edge:
    """`argument` = (field - place) / rate. `sides` has each way in which it is written, with the sign."""

    argument: Expr
    place: Expr
    rate: Expr
    sides: dict[Expr, int]


def name_edges(sides: Sequence[Expr], field: Symbol, known: Known, names: Names) -> tuple[list[Expr], dict[Expr, Expr]]:
    """The expressions in abbreviations, and the definitions. Only a Phi whose argument is linear in `field` counts."""
    found: dict[Expr, Dummy] = {}
    cases = [(_rewritten(values, field, known, found), when) for values, when in _distinct_cases(sides, known)]
    used = {x: k for x, k in found.items() if any(value.has(k) for values, _ in cases for value in values)}
    if not used:
        return list(sides), {}
    order = sorted(used, key=lambda argument: _rank(argument, field))
    letters = [Reserved(name, 2, real=True) for name in names.several("abcd", len(order))]
    where: dict[Expr, Expr] = {}
    for letter, argument in zip(letters, order, strict=True):
        gaps = ((other, tidy(argument - before)) for other, before in zip(letters, order[: len(where)], strict=False))
        where[letter] = least(argument, *(other + gap for other, gap in gaps if not gap.has(field)))
    renamed = {used[argument]: letter for argument, letter in zip(order, letters, strict=True)}
    orders = sorted({tail.args[0] for values, _ in cases for value in values for tail in value.atoms(_TailMoment)})
    heads = {k: Function(names.one(f"I{k}", f"J{k}", f"M{k}"), real=True) for k in orders}
    t = Reserved(names.one("t", "u", "v"), 2, real=True)
    for k, head in heads.items():
        cdf, pdf = (part.as_expr().xreplace({_t: t}) for part in _tail_moment(k))
        where[head(t)] = cdf * Phi(t) + pdf * NormalPdf(t)

    def named(value: Expr) -> Expr:
        tails = {tail: heads[tail.args[0]](renamed[tail.args[1]]) for tail in value.atoms(_TailMoment)}
        return value.xreplace(tails | renamed)

    return [joined([(named(values[k]), when) for values, when in cases]) for k in range(len(sides))], where


def _distinct_cases(sides: Sequence[Expr], known: Known) -> Iterator[tuple[list[Expr], Basic]]:
    """The cases that differ. In one for a single value, such as y = 0, that value is put in."""
    for values, when in merged([(Tuple(*values), known.decide(when)) for values, when in by_case(sides)]):
        equal = (oriented(part) for part in And.make_args(when) if isinstance(part, Eq))
        special = substituted(values, {left: right for left, _, right in equal if left.is_Symbol and right.is_Number})
        undefined = special.has(S.NaN, S.ComplexInfinity) and not values.has(S.NaN)
        yield list(values if undefined else special), when


def _rank(argument: Expr, field: Symbol) -> tuple[bool, float, str]:
    """Those that fall with the field come first, and of each kind the larger."""
    return _typical(argument.diff(field)) > 0, -_typical(argument), str(argument)


def _is_linear(expr: Expr, functions: set[Expr]) -> bool:
    """Whether it is a sum of the functions with coefficients that are free of them."""
    holding = [part for part in expr.args if part.has(*functions)]
    if expr in functions or not holding:
        return True
    return (expr.is_Add or (expr.is_Mul and len(holding) == 1)) and all(_is_linear(x, functions) for x in holding)


def _find_edges(arguments: set[Expr], field: Symbol, known: Known) -> list[_Edge]:
    """Arguments that are equal but for their sign are one edge."""
    algebra = Fractions(arguments, known.signs)
    edges: list[_Edge] = []
    for argument in sorted(ordered(arguments), key=size):
        own, pairs = algebra.read(argument), ((edge, sign) for edge in edges for sign in (1, -1))
        same = [
            (x, sign) for x, sign in pairs if not algebra.cleared(own - sign * algebra.read(next(iter(x.sides))))[0]
        ]
        if same:
            same[0][0].sides[argument] = same[0][1]
        elif (line := coefficients(argument, field, 1)) and len(line) == 2:
            edges.append(
                _Edge(Mul(*map(collected, Mul.make_args(argument))), -line[0] / line[1], 1 / line[1], {argument: 1})
            )
    return edges


def _rewritten(values: list[Expr], field: Symbol, known: Known, found: dict[Expr, Dummy]) -> list[Expr]:
    """The expressions of one case. `found` gains a symbol for each argument."""
    calls = {x for value in values for x in value.atoms(Phi, NormalPdf) if x.has(field) and is_algebraic(x.args[0])}
    chosen = [value for value in values if value.has(*calls) and _is_linear(value, calls)] if calls else []
    edges = _find_edges({call.args[0] for call in calls if any(x.has(call) for x in chosen)}, field, known)
    if not edges:
        return values
    cdf, pdf = ({edge: Dummy() for edge in edges} for _ in range(2))
    masks = {NormalPdf(x): pdf[edge] for edge in edges for x in edge.sides}
    masks |= {Phi(x): cdf[edge] if sign > 0 else 1 - cdf[edge] for edge in edges for x, sign in edge.sides.items()}
    masked = [value.xreplace(masks) for value in chosen]
    parts = [*masked, field, _t, *cdf.values(), *pdf.values(), *(x for e in edges for x in (e.place, e.rate))]
    algebra = Fractions(parts, known.signs)
    polys = [algebra.read(value) for value in masked]
    weights = [{edge: poly.coeff_wrt(algebra.read(cdf[edge]), 1) for edge in edges} for poly in polys]
    rests = [poly.subs([(algebra.read(x), 0) for x in (*cdf.values(), *pdf.values())]) for poly in polys]
    without_pdf = (poly.subs([(algebra.read(x), 0) for x in pdf.values()]) for poly in polys)
    turned = _turn({edge: algebra.read(cdf[edge]) for edge in edges}, [algebra.cleared(x)[0] for x in without_pdf])
    arguments = {edge: _opposite(edge.argument) if edge in turned else edge.argument for edge in edges}
    edges.sort(key=lambda edge: _rank(arguments[edge], field))
    written = {}
    for value, poly, weight, rest in zip(chosen, polys, weights, rests, strict=True):
        terms: dict[Expr, Expr] = {}
        for edge in edges:
            sign, argument = -1 if edge in turned else 1, arguments[edge]
            line = algebra.read(edge.place) + sign * algebra.read(edge.rate) * algebra.read(_t)
            pair = sign * weight[edge], poly.coeff_wrt(algebra.read(pdf[edge]), 1)
            in_t = [part.compose(algebra.read(field), line) for part in pair]
            terms |= _in_tail_moments(in_t[0], in_t[1], found.setdefault(argument, Dummy(real=True)), algebra)
        remainder = algebra.write(algebra.ring.add(rest, *(weight[edge] for edge in turned)))
        written[value] = _gathered(terms | {S.One: remainder})
    return [written.get(value, value) for value in values]


def _opposite(argument: Expr) -> Expr:
    total = next((factor for factor in Mul.make_args(argument) if factor.is_Add), None)
    return -argument if total is None else argument / total * negated(total)


def _turn(cdf: dict[_Edge, PolyElement], polys: list[PolyElement]) -> tuple[_Edge, ...]:
    """The edges to write as Phi(-a) = 1 - Phi(a), so that the least is left beside the functions.

    `polys` are linear in the symbols `cdf`, so what is left is their value where each Phi(a) is 0, or 1 if turned.
    """
    weights = [{edge: poly.coeff_wrt(symbol, 1) for edge, symbol in cdf.items()} for poly in polys]
    rests = [poly.subs([(symbol, 0) for symbol in cdf.values()]) for poly in polys]

    def cost(turned: tuple[_Edge, ...]) -> tuple[int, int]:
        totals = [sum((own[x] for x in turned), rest) for own, rest in zip(weights, rests, strict=True)]
        return sum(map(bool, totals)), sum(map(len, totals))

    # The edges on either side of one piece face away from it. Their order may depend on the parameters, though.
    order = sorted(cdf, key=lambda edge: _typical(edge.place))
    choices = [
        tuple(edge for index, edge in enumerate(order) if (_typical(edge.rate) > 0) == (index < piece))
        for piece in range(len(order) + 1)
    ]
    every = (choice for number in range(len(cdf) + 1) for choice in combinations(cdf, number))
    return min(chain(islice(every, _MOST_CHOICES), choices), key=cost)


def _typical(expr: Expr) -> float:
    """Its value where every symbol is 0.4. This only ever decides an order."""
    value = expr.xreplace(dict.fromkeys(expr.free_symbols, Float(0.4))).evalf(8)
    return float(value) if value.is_Number and value.is_finite else 0.0


def _in_tail_moments(cdf: PolyElement, pdf: PolyElement, a: Symbol, algebra: Fractions) -> dict[Expr, Expr]:
    """cdf(a) Phi(a) + pdf(a) NormalPdf(a), as the coefficient of each I_k(a), from the highest power down."""
    t, terms = algebra.read(_t), {}
    for order in range(min(max(cdf.degree(t), 0), _HIGHEST), 0, -1):
        weight = cdf.coeff_wrt(t, order)
        terms[_TailMoment(order, a)] = algebra.write(weight)
        with_cdf, with_pdf = (algebra.read(part.as_expr()) for part in _tail_moment(order))
        cdf, pdf = cdf - weight * with_cdf, pdf - weight * with_pdf
    return terms | {call(a): algebra.write(left).xreplace({_t: a}) for call, left in ((Phi, cdf), (NormalPdf, pdf))}


def _gathered(terms: dict[Expr, Expr]) -> Expr:
    """The sum of the functions with their coefficients. A coefficient that several share is written once."""
    groups: dict[Expr, list[tuple[Expr, Expr]]] = defaultdict(list)
    for function, coefficient in terms.items():
        if coefficient != 0:
            number, rest = coefficient.as_coeff_Mul()
            groups[Mul(*map(collected, Mul.make_args(rest)))].append((number, function))
    parts = []
    for coefficient, members in groups.items():
        lead = min(abs(number) for number, _ in members) * (1 if members[0][0] > 0 else -1)
        parts.append(Mul(lead, coefficient, Add(*(number / lead * function for number, function in members))))
    return drawn_out(Add(*parts))
