"""Writing message passing for one likelihood and one prior as a module that needs only NumPy and SciPy."""

import os
from collections.abc import Mapping
from string import Template

from sympy import And, Dummy, S, Symbol

from quenched.codegen.bundling import bundle, mentions
from quenched.codegen.listing import function_source, quoted, statement
from quenched.derivation.equations import Derivation
from quenched.derivation.potential import L1, L2, trained_cumulant
from quenched.errors import InputError
from quenched.expressions import numeric
from quenched.expressions.symbols import G, w, y
from quenched.sites.energies import ENERGY_RECIPES
from quenched.sites.formulas import Formulas
from quenched.solvers.emitting import constants_of, theory_lines
from quenched.solvers.export.functions import user_names
from quenched.solvers.export.needs import Needs
from quenched.solvers.messages import passing
from quenched.support.files import write_source
from quenched.typesetting.printing import as_text

_MODULE = Template('''\
"""Generalised approximate message passing for one model. Written by quenched; it needs only NumPy and SciPy.

$theory

An example and a weight are each a site, whose potential L(w, G) is derived from its energy. Those come first, and
`gamp` passes messages between them. The saddle point of the same theory is its state evolution.
"""

$imports


$generated


__all__ = ["ConvergenceError", "InputError", "gamp", "passes"]
$constants


$library
''')


def emit_gamp(derivation: Derivation, path: str | os.PathLike[str] | None = None) -> str:
    """The module's source. If `path` is given it is also written there, whole or not at all."""
    if derivation.replaced:
        raise InputError(
            f"Message passing is made from h and the prior, so it would ignore the replaced "
            f"{', '.join(derivation.replaced)}. Emit the theory as it was derived."
        )
    assert derivation.weight is not None
    likelihood, names = derivation.likelihood, user_names(derivation.likelihood)
    parameters = {symbol: names[symbol] for symbol in likelihood.parameters.values()}
    sites = {"example": (derivation, {y: "y"} | names), "weight": (derivation.weight, {y: "y"} | parameters)}
    integrates = any(_integrates(site) for site, _ in sites.values())
    closed = [site.local for site, _ in sites.values() if site.local.potential is not None]
    assumed = list(dict.fromkeys(relation for local in closed for relation in local.assumptions))
    assumed += law._conditions() if (law := derivation.weight.likelihood._law) else []
    sources, constants = list[str](), constants_of(Needs(derivation))
    for title, (site, row) in sites.items():
        functions = _functions(title, site, row, integrates)
        sources += filter(None, functions.values())
        members = [f"{name}={source and f'{title}_{name}'}" for name, source in functions.items()]
        members += [f'estimator="{site.estimator}"', f"periodic={Formulas(site, site.local).periodic}"] * integrates
        constants += statement(f"{title.upper()} = ", f"SimpleNamespace({', '.join(members)})", "")
    sources += [
        _trained(),
        function_source("assumptions", ["Whether the closed forms hold."], parameters, [], [And(*assumed)]),
    ]
    generated = "\n\n\n".join(sources)
    wanted = [(passing.__name__, "gamp"), (passing.__name__, "passes"), ("types", "SimpleNamespace")]
    wanted += [(numeric.__name__, name) for name in mentions(generated) if name in vars(numeric)]
    facts = {"BAYES": derivation.estimator == "bayes", "BINARY": likelihood.is_classification, "INTEGRATES": integrates}
    library = bundle(wanted, facts | {"COUNTS": likelihood.labels == "counts"}, leading=[passing.__name__])
    source = _MODULE.substitute(
        theory="\n".join(theory_lines(derivation)),
        imports=library.imports,
        generated=generated,
        constants="\n".join([*constants, f"ASSUMED = {quoted(', '.join(map(as_text, assumed)))}"]),
        library=library.body,
    )
    return write_source(source, path)


def _integrates(site: Derivation) -> bool:
    return site.local.potential is None or site.local.row_condition != S.true


def _functions(title: str, site: Derivation, row: Mapping[Symbol, str], integrates: bool) -> dict[str, str | None]:
    """The source of each function of a site, or None where it has no such form."""
    formulas, found = Formulas(site, site.local), {}
    for name in ("potential", *["admissible"] * integrates, *ENERGY_RECIPES * _integrates(site)):
        recipe = formulas.recipe(name)
        found[name] = recipe and function_source(
            f"{title}_{name}", [recipe.summary], recipe.arguments | dict(row), [], recipe.results
        )
    return found


def _trained() -> str:
    slope, curvature = Dummy(real=True), Dummy(real=True)
    results = [trained_cumulant(order).xreplace({L1: slope, L2: -curvature}) for order in (1, 2)]
    arguments = {w: "w", G: "G", slope: "slope", curvature: "curvature"}
    return function_source(
        "trained", ["The estimate at a site and its response, from L' and -L''."], arguments, [], results
    )
