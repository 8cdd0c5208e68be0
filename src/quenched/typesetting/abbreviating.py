"""From whole equations to short ones: tidy them, and name their parts."""

from collections.abc import Iterable, Mapping

from sympy import Basic, Dummy, Eq, Expr, Mul, Piecewise, S, Symbol, Tuple, ordered, preorder_traversal

from quenched.expressions.rebuilding import substituted
from quenched.expressions.special import NormalPdf, Phi, plain
from quenched.expressions.symbols import G, R, f
from quenched.typesetting.blocks import Abbreviated
from quenched.typesetting.cases import distinct
from quenched.typesetting.edges import name_edges
from quenched.typesetting.names import Names
from quenched.typesetting.repeats import name_repeats
from quenched.typesetting.tidying import Known, tidied


def relations_of(result: Basic) -> tuple[Basic, ...]:
    return tuple(result) if isinstance(result, Tuple | tuple) else (result,)


def as_it_is(result: Basic) -> Abbreviated:
    return Abbreviated(relations_of(result))


def abbreviate(
    result: Basic,
    given: Iterable[Basic] = (),
    *,
    where: Mapping[Expr, Expr] | None = None,
) -> Abbreviated:
    """The equations of `result`, short. `where` has the names that they use already.

    They keep their values wherever the relations among `given` hold, and no new name is that of anything `given`.
    Arguments of Phi that are linear in R are named first, and then whatever is long and repeated.
    """
    relations, given, where = relations_of(result), tuple(given), dict(where or {})
    equations = [relation for relation in relations if isinstance(relation, Eq)]
    whole, names = [plain(line.rhs) for line in equations], Names(*relations, *given, *where, *where.values())
    masks = _constants(Tuple(*whole, *map(plain, where.values())))
    known = Known().given(substituted(relation, masks) for relation in given if relation.is_Relational)
    sides, edges = name_edges([substituted(side, masks) for side in whole], R, known, names)
    where = edges | {name: tidied(substituted(plain(value), masks), known) for name, value in where.items()}
    back = {mask: part for part, mask in masks.items()}
    sides = [substituted(tidied(side, known), back) for side in sides]
    sides, where = name_repeats(sides, {name: substituted(value, back) for name, value in where.items()}, names)
    # Equations that hold in one case only, such as for a weight that is not negative, say so once.
    conditions = {tuple(when for _, when in side.args) if isinstance(side, Piecewise) else () for side in sides}
    only = conditions.pop() if len(conditions) == 1 else ()
    sides, assuming = ([side.args[0][0] for side in sides], only) if len(only) == 1 else (sides, ())
    short = {old: Eq(old.lhs, side, evaluate=False) for old, side in zip(equations, sides, strict=True)}
    return Abbreviated(tuple(short.get(relation, relation) for relation in relations), where, assuming, given)


def _constants(expr: Basic) -> dict[Expr, Dummy]:
    """A name for each function of the parameters, such as exp(c), that stands in Phi or beside G."""
    places = [call.args[0] for call in expr.atoms(Phi, NormalPdf)] + [x for x in expr.atoms(Mul) if G in x.args]
    found = set()
    for place in places:
        walk = preorder_traversal(place)
        for part in walk:
            opaque = part.is_Function or (part.is_Pow and not part.exp.is_Rational)
            if opaque and not isinstance(part, Piecewise) and not any(x.is_Dummy or x == f for x in part.atoms(Symbol)):
                found.add(part)
                walk.skip()
    return {part: Dummy(real=True, positive=part.is_positive or None) for part in ordered(found)}


def essential(relations: Iterable[Basic]) -> tuple[Basic, ...]:
    """The relations, less those that repeat another or follow from a name's being positive."""
    relations = distinct(relations)
    known = Known().given(x for x in relations if x.rhs == 0)
    positive = [symbol > 0 for symbol in ordered(known.positive)]
    return (*positive, *(relation for relation in relations if known.decide(relation) is not S.true))
