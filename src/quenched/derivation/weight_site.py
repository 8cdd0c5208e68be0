"""From the moments of a weight as they are shown to the equations of its site, which is what the solvers compile."""

from functools import lru_cache

from sympy import Dummy, expand, factor_terms, solve

from quenched.derivation.equations import Derivation, Written, with_changes
from quenched.derivation.naming import name_parts
from quenched.derivation.operators import CONJUGATES
from quenched.derivation.potential import MOMENT_SYMBOLS, with_averages
from quenched.derivation.weights import as_site, as_weight
from quenched.expressions.symbols import G, R, V


def changed_moments(derivation: Derivation) -> dict[str, Written]:
    """The `order_parameters` that are not as derived, in the fields of the weight's site."""
    side, site, found = derivation.prior, derivation.weight, {}
    assert side is not None and site is not None
    for key, derived in side.written.moments.items():
        if derivation.order_parameters[key] == as_weight(derived):
            continue
        given = as_site(derivation.order_parameters[key])
        if (ratio := factor_terms(given) / factor_terms(derived)).has(R, V, G):
            found[key] = Written(given, name_parts(given, site))
        else:
            found[key] = Written(ratio * side.shown.moments[key], ratio * side.named.moments[key])
    return found


@lru_cache(maxsize=32)
def weight_site(derivation: Derivation) -> Derivation:
    """The site whose conjugates give those moments. A weight on a table is matched by its conjugates, as a row is."""
    side, site = derivation.prior, derivation.weight
    assert side is not None and site is not None
    if not (changed := changed_moments(derivation)):
        return site
    derived = side.named.moments
    slots = {MOMENT_SYMBOLS[name]: Dummy(real=True) for name in ("slope", "curvature", "slope_squared")}
    values = {key: Dummy(real=True) for key in derived}
    (found,) = solve([derived[key].xreplace(slots) - values[key] for key in derived], [*slots.values()], dict=True)
    # What the averages would have to be, for the derived moments to have these values. Unchanged ones cancel.
    kept = {values[key]: derived[key] for key in derived.keys() - changed.keys()}
    given = {values[key]: new.named for key, new in changed.items()}
    averages = {moment: expand(found[slot].xreplace(kept)).xreplace(given) for moment, slot in slots.items()}
    sides = {key: site.moment_equations[key].xreplace(averages) for key in CONJUGATES}
    return with_changes(site, {key: Written(with_averages(x, site.averages), x) for key, x in sides.items()}, {})
