"""From whole equations to short ones: tidy them, and name their parts."""

from collections.abc import Iterable, Mapping

from sympy import Basic, Eq, Expr, Symbol, Tuple

from quenched.expressions.symbols import R
from quenched.typesetting.blocks import Abbreviated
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
    field: Symbol = R,
) -> Abbreviated:
    """The equations of `result`, short. `where` has the names that they use already.

    They keep their values wherever the relations among `given` hold, and no new name is that of anything `given`.
    Arguments of Phi that are linear in `field` are named first, and then whatever is long and repeated.
    """
    relations, given, where = relations_of(result), tuple(given), dict(where or {})
    known, names = Known().given(given), Names(*relations, *given, *where, *where.values())
    equations = [relation for relation in relations if isinstance(relation, Eq)]
    sides, edges = name_edges([equation.rhs for equation in equations], field, known, names)
    where = {name: tidied(value, known) for name, value in where.items()}
    sides, where = name_repeats([tidied(side, known) for side in sides], edges | where, names)
    short = {old: Eq(old.lhs, side, evaluate=False) for old, side in zip(equations, sides, strict=True)}
    return Abbreviated(tuple(short.get(relation, relation) for relation in relations), where, given)
