"""A prior as read from the user, and the names under which its site is shown.

Inside, a weight is a site like any other: the weight is f, its prior is h, and its cavity has the fields R, V and G.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import TypeAlias

import mpmath
from sympy import Basic, Expr, Function, Tuple, log

from quenched.derivation.defects import loose_points
from quenched.derivation.ensemble import h
from quenched.derivation.law import Law
from quenched.derivation.potential import Potential
from quenched.derivation.steps import label
from quenched.errors import InputError
from quenched.expressions import as_expression, parse
from quenched.expressions.probing import NoValueError, value_at
from quenched.expressions.rebuilding import substituted
from quenched.expressions.spelling import respell
from quenched.expressions.symbols import G, R, Reserved, V, f, user_symbol, w, y

#: An energy in `WEIGHT`, or a distribution.
WeightPrior: TypeAlias = Expr | Law
PriorLike: TypeAlias = str | Expr | Law

WEIGHT = user_symbol("w")
#: The mean, the variance and the response of a weight's cavity, for those of the site.
CAVITY = {R: label("R_w"), V: Reserved("V_w", positive=True), G: Reserved("G_w", positive=True)}
_SHOWN_WEIGHT = Reserved("w", 3, real=True)
_PRIOR = Function("prior", real=True)
_SHOWN = CAVITY | {label("h"): _PRIOR(_SHOWN_WEIGHT), f: _SHOWN_WEIGHT, w: label("omega")}
_SHOWN |= {label("L"): label("L_w")}
_WORDS = {"h(f, y)": "prior(w)", "h": "prior", "f": "w", "w": "omega", "G": "G_w", "L": "L_w"}


def read_prior(source: object) -> WeightPrior:
    """A `Law`, its list of parts, or an energy in w."""
    if isinstance(source, str) and source.lstrip().startswith("["):
        source = parse(f"Law({source})", functions={"Law": lambda parts: parts})
    if isinstance(source, Law):
        return source
    if isinstance(source, list | tuple | Tuple):
        return Law(source)
    if not isinstance(source, str | Basic):
        raise InputError(f"A prior is an energy in w, such as 'lam*Abs(w)', or a Law, not {source!r}.")
    energy = respell(as_expression(source, "the prior"))
    if not energy.has(WEIGHT):
        raise InputError(f"The prior {energy} does not depend on w. Write it in the weight w, as in lam*Abs(w).")
    if energy.has(f, y):
        raise InputError(f"The prior {energy} holds f or y. It is the energy of one weight w, and sees no example.")
    return energy


def prior_parameters(prior: WeightPrior | None) -> set[str]:
    if prior is None or isinstance(prior, Law):
        return set(prior.parameters if prior else ())
    return {symbol.name for symbol in prior.free_symbols - {WEIGHT}}


def prior_energy(prior: WeightPrior) -> Expr:
    """The energy of its site, in f."""
    return -log(prior._density(f)) if isinstance(prior, Law) else prior.xreplace({WEIGHT: f})


def check_prior(prior: WeightPrior, values: Mapping[str, float]) -> None:
    """Refuse a Law that is no distribution at these parameters, and an energy that falls without end."""
    if isinstance(prior, Law):
        prior._numbers(values)
        return
    if edges := [x for x, is_edge in loose_points(prior_energy(prior), values).items() if is_edge]:
        raise InputError(
            f"The prior {prior} has a value of its own at w = {edges[0]:g}, which is also the edge of a constraint. "
            "Move the edge a little way out, as in -log(Heaviside(w + 1e-9))."
        )
    for side in (-1, 1):
        try:
            heights = [value_at(prior, {**values, "w": side * mpmath.mpf(10) ** power}) for power in (12, 18, 24)]
        except NoValueError:
            return
        falls = [before - after for before, after in pairwise(heights)]
        if heights[-1] == -mpmath.inf or 0 < falls[0] < 2 * falls[1]:
            where = ", ".join(f"{name} = {values[name]:g}" for name in sorted(prior_parameters(prior)))
            raise InputError(
                f"The prior {prior} has no minimum{f' at {where}' * bool(where)}: it falls without end as w goes to "
                f"{'minus ' * (side < 0)}infinity. It is an energy, or minus a log density: check its sign."
            )


def as_weight(expression: Basic) -> Basic:
    """What was derived for a site, in the names of a weight."""
    named = substituted(expression.replace(h, lambda weight, _: _PRIOR(weight)), _SHOWN)
    return named.replace(Potential, lambda order, field, _: Function("L_w" + "'" * int(order), real=True)(field))


def as_site(expression: Expr) -> Expr:
    """The inverse of `as_weight`, for an equation."""
    return substituted(expression, {new: old for old, new in _SHOWN.items() if old.is_Symbol and new.is_Symbol})


def in_weight_words(text: str) -> str:
    """Our own sentence about a site, said of a weight."""
    return re.sub(r"h\(f, y\)|\b[hfwGL]\b", lambda word: _WORDS[word[0]], text)


@contextmanager
def about_the_prior() -> Iterator[None]:
    """A refusal of the weight's site names the prior and w, and not h and f."""
    try:
        yield
    except InputError as error:
        text = re.sub(r"\bf\b", "w", re.sub(r"^h = ", "The prior ", str(error)))
        text = text.replace("h is an energy, minus the log-likelihood", "It is an energy, or minus a log density")
        raise InputError(re.sub(r"\bh\b", "prior", text.replace("The field w", "The weight w"))) from None
