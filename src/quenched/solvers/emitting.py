"""Writing a solver for one likelihood as a module that needs only NumPy and SciPy."""

import os
from string import Template

from quenched.codegen.bundling import bundle
from quenched.codegen.compiler import function_source, special_names
from quenched.derivation.catalogue import catalogue
from quenched.derivation.equations import Derivation
from quenched.derivation.local import gaussian_average
from quenched.derivation.prediction import link
from quenched.errors import InputError
from quenched.expressions.losses import NAMED_LOSSES
from quenched.expressions.symbols import R, V, f, y
from quenched.sites.formulas import RECIPES, Formulas
from quenched.sites.staging import Recipe
from quenched.solvers.pool.rule import held_out_recipe
from quenched.support.files import replacing
from quenched.typesetting.printing import as_text

__all__ = ["emit"]

_ENTRY_POINTS = (
    ("quenched.solvers.standalone", "StandaloneModel"),
    ("quenched.sites.runtime.sites", "TIGHT_TOLERANCE"),
    ("quenched.solvers.standalone", "solve_gram"),
    ("quenched.expressions.numeric", "special"),
    ("quenched.expressions.numeric", "gated"),
)

_MODULE = Template('''\
"""Replica variational learning curves for one likelihood. Written by quenched; it needs only NumPy and SciPy.

    h(f, y) = $energy
    estimator: $estimator$changes

With w = R + sqrt(V) z and z standard normal, the local terms for m = 1 are averages of

    L(w) = $potential

`local_terms` gives them, and `solve` predicts the error from a Gram matrix and labels:

    terms = local_terms(R, V, G, y, $example)
    error = solve(K, y, 50, $example).test_error

The formulas generated from the equations follow those two functions. The rest is the library's own quadrature and
linear algebra. The theory is that of Malzahn and Opper, "A statistical physics approach for the analysis of machine
learning algorithms on real data", whose equations are cited as J19 and so on.
"""

$imports

__all__ = ["ConvergenceError", "InputError", "local_terms", "solve"]

LABELS = $labels
# In the formulas these are p0, p1, ... Each has a lower bound, an upper bound, and whether the lower one is allowed.
PARAMETERS = $ranges
# These take a value at each row, as y does. In the formulas they are v0, v1, ...
VARIABLES = $variables


def local_terms(R, V, G, y, parameters=None, *, variables=None, **more):
    """The named tuple (free_energy, delta_Q_hat, Q_hat, R_hat) for m = 1. The arguments broadcast.

    R and V are the mean and the variance of the field over training sets, and G is its posterior variance, or its
    response under "map". `parameters` maps names to numbers. Row variables go by keyword, or in `variables`.
    Bad input raises InputError.
    """
    return _model(parameters, TIGHT_TOLERANCE)(R, V, G, y, **(variables or {}), **more)


def solve(K, y, size, parameters=None, *, variables=None, sampling="holdout", tolerance=3e-3, max_iterations=400):
    """The `Prediction` for training on `size` random rows of a table with the Gram matrix K and the labels y.

    "holdout" draws without replacement and tests on the other rows. "population" draws with replacement and tests on
    all rows. `variables` maps the names of row variables to arrays. A solve that fails raises ConvergenceError.
    """
    y, variables = finite_array(y, "y"), variables or {}
    if y.ndim != 1 or len(y) < 2:
        raise InputError(f"y must be a vector of at least two labels, but has shape {y.shape}.")
    model = _model(parameters, min(max(positive_number(tolerance, "tolerance") / 3, 1e-12), 1e-3))
    model(0.0, 1.0, 1.0, y, **variables)  # checks the labels and the row variables

    def error(R, V):
        with np.errstate(all="ignore"):
            squared, zero_one = generated_errors(R, np.maximum(V, 1e-300), y)
        if (np.abs(y) == 1).all():
            return float(np.mean(zero_one))
        return model.squared_error(generated_prediction, R, V, y, variables) if $linked else float(np.mean(squared))

    return solve_gram(
        model,
        variables,
        error,
        K,
        y,
        size,
        held_out_rule=generated_held_out_site,
        replaced=$replaced,
        plain=$plain,
        variational=$variational,
        sampling=sampling,
        tolerance=tolerance,
        max_iterations=max_iterations,
    )


def _model(parameters, tolerance):
    formulas = SimpleNamespace(
$members
    )
    return StandaloneModel(formulas, LABELS, PARAMETERS, parameters, tolerance)


# $rule
# Generated from h and the equations. A member of `formulas` that is None has no closed form, or is not needed.


$generated


$library
''')
_POTENTIALS = {
    "bayes": "ln of the integral over f of Normal(f; w, G) exp(-h(f, y))",
    "map": "-min over f of [h(f, y) + (f - w)^2 / (2 G)]",
}


def emit(derivation: Derivation, path: str | os.PathLike[str] | None = None) -> str:
    """The module's source. If `path` is given it is also written there, whole or not at all."""
    if path is not None and not isinstance(path, (str, os.PathLike)):
        raise InputError(f"path must be the name of a file, such as 'solver.py', not {path!r}.")
    source = _source(derivation)
    if path is not None:
        with replacing(path) as temporary:
            temporary.write_text(source, encoding="utf-8")
    return source


def _source(derivation: Derivation) -> str:
    likelihood, formulas = derivation.likelihood, Formulas(derivation, derivation.local)
    recipes = _recipes(formulas)
    specials = special_names([result for recipe in recipes.values() for result in recipe.results])
    library = bundle([*_ENTRY_POINTS, *(("quenched.expressions.numeric", name) for name in specials)])
    members = {"estimator": repr(derivation.estimator), "variables": "VARIABLES", "periodic": str(formulas.periodic)}
    members |= {name: f"generated_{name}" if name in recipes else "None" for name in (*RECIPES, "assumptions")}
    pairs = (f"Nested(generated_integrand{k}, generated_features{k})" for k in range(len(formulas.staged.nested)))
    members["needs_assumptions"] = str(bool(formulas.lowering.needs_assumptions))
    members["nested"] = f"[{', '.join(pairs)}]"
    shown = derivation.equations | derivation.order_parameters
    example = ", ".join(f"{name!r}: ..." for name in likelihood.parameters)
    return _MODULE.substitute(
        energy=_as_docstring(as_text(likelihood.energy)),
        estimator=derivation.estimator,
        potential=_POTENTIALS[derivation.estimator],
        example=_as_docstring(f"{{{example}}}"),
        imports=library.imports,
        labels=repr(likelihood.labels),
        ranges=_ranges(derivation),
        variables=repr(formulas.variables),
        changes="".join(f"\n    replaced: {key} = {_as_docstring(as_text(shown[key]))}" for key in derivation.replaced),
        replaced=repr(derivation.replaced),
        linked=link(likelihood) != f,
        plain=formulas.lowering.of_one_potential,
        variational=formulas.lowering.variational,
        members="\n".join(f"        {name}={value}," for name, value in members.items()),
        rule="-" * 118,
        generated="\n\n".join(
            function_source(f"generated_{name}", recipe.summary, recipe.results, recipe.arguments)
            for name, recipe in recipes.items()
        ).rstrip(),
        library=library.body,
    )


def _recipes(formulas: Formulas) -> dict[str, Recipe]:
    """Every function to generate, with all its arguments. Users' names give way to v0, v1, ... and p0, p1, ..."""
    likelihood = formulas.likelihood
    row = {y: "y"} | {symbol: f"v{index}" for index, symbol in enumerate(likelihood.variables.values())}
    parameters = {symbol: f"p{index}" for index, symbol in enumerate(likelihood.parameters.values())}
    found = {name: formulas.recipe(name) for name in RECIPES}
    recipes = {
        name: recipe._replace(arguments=recipe.arguments | {x: (row | parameters)[x] for x in formulas.trailing(name)})
        for name, recipe in found.items()
        if recipe is not None
    }
    for index, (integrand, features) in enumerate(formulas.staged.nested):
        recipes |= {f"integrand{index}": integrand, f"features{index}": features}
    recipes["prediction"] = Recipe("The label that f predicts.", {f: "f"} | row | parameters, [link(likelihood)])
    recipes["held_out_site"] = held_out_recipe()
    summary = "What the closed forms assume. For other parameters, quadrature takes their place."
    recipes["assumptions"] = Recipe(summary, parameters, formulas.local.assumptions)
    errors = [gaussian_average(NAMED_LOSSES[name], f, R, V) for name in ("squared", "zero_one")]
    recipes["errors"] = Recipe(
        "The squared and the zero-one error at a test point (J34).", {R: "R", V: "V", y: "y"}, errors
    )
    return recipes


def _ranges(derivation: Derivation) -> str:
    known = catalogue[derivation.likelihood.name].ranges if derivation.likelihood.name else {}
    items = []
    for name in derivation.likelihood.parameters:
        bounds = (known[name].low, known[name].high, known[name].closed) if name in known else "(-inf, inf, False)"
        items.append(f"{name!r}: {str(bounds).replace('inf', 'np.inf')}")
    return f"{{{', '.join(items)}}}"


def _as_docstring(text: str) -> str:
    """Text that cannot end the docstring that it stands in."""
    escaped = (
        repr(character)[1:-1] if character == "\\" or not character.isprintable() else character for character in text
    )
    return "".join(escaped).replace('"', '\\"')
