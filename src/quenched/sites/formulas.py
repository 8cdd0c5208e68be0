"""The expressions that the numerics need from a derivation, each compiled when it is first used."""

from functools import cached_property, lru_cache

import sympy
from sympy import Symbol

from quenched.codegen.compiler import compile_bare
from quenched.derivation.equations import Derivation
from quenched.derivation.local import LocalForms
from quenched.derivation.lowering import force, lower
from quenched.derivation.operators import CONJUGATES
from quenched.expressions.symbols import G, R, V, f, m, w, y
from quenched.sites.energies import ENERGY_RECIPES, EnergyRecipes, Recipe
from quenched.sites.runtime.integrator import LocalMoments
from quenched.sites.runtime.nested import Nested
from quenched.sites.runtime.probes import Generated
from quenched.sites.runtime.sites import Conjugates
from quenched.sites.staging import SUPPLIER, Staged

_CLOSED = ("equations", "loads", "averages", "potential", "admissible")
RECIPES = (*_CLOSED, *ENERGY_RECIPES)


class Formulas:
    """The `SiteFormulas` of a derivation. The parameters stay arguments, so new values need no new code."""

    # None where the derivation has no such form.
    averages: Generated | None
    potential: Generated | None
    admissible: Generated | None
    support_probability: Generated | None
    residuals: Generated | None

    def __init__(self, derivation: Derivation, local: LocalForms) -> None:
        self.derivation, self.local, self.likelihood = derivation, local, local.likelihood
        self.estimator, self.lowering = local.estimator, lower(derivation)
        self.variables = tuple(self.likelihood.variables)
        self.row = (y, *self.likelihood.variables.values())
        self.energy_recipes = EnergyRecipes(self.likelihood.energy, f, self.row)
        self.periodic = self.energy_recipes.periodic

    def __getattr__(self, name: str) -> Generated:
        """The function of this name, compiled at its first use."""
        if name not in (*RECIPES, "support_probability"):
            raise AttributeError(name)
        recipe = self.recipe(name)
        function = recipe and compile_bare(recipe.results, [*recipe.arguments, *self.trailing(name)])
        return vars(self).setdefault(name, function)

    def compile_ahead(self) -> None:
        """Compile all that a solver can ask for, so that nothing symbolic is left for its passes."""
        needed = ["nested", *_CLOSED]
        integrates = self.averages is None or self.admissible is not None or not self.lowering.closed
        if integrates and self.likelihood._law is None:
            needed += ENERGY_RECIPES
        for name in needed:
            getattr(self, name)

    def trailing(self, name: str) -> tuple[Symbol, ...]:
        """The last arguments of a function: the row, unless its labels have been averaged over, and the parameters."""
        return *(() if name == "loads" else self.row), *self.likelihood.parameters.values()

    @cached_property
    def staged(self) -> Staged:
        return Staged([self.lowering.terms[name] for name in Conjugates._fields], self.row)

    @cached_property
    def nested(self) -> list[Nested]:
        return self.staged.compile_nested()

    def recipe(self, name: str) -> Recipe | None:
        """The function of this name, or None if the derivation has no such form."""
        local, site = self.local, {R: "R", V: "V", G: "G"}
        match name:
            case "equations":
                summary = "free_energy, delta_Q_hat, Q_hat, R_hat (J19), the force and the replicon, each over m."
                return Recipe(summary, {SUPPLIER: "site", m: "m"} | site, self.staged.results)
            case "loads":
                summary = "What J22 and J24 give the back end: the scale of G, source, noise, force and potential."
                names = {symbol: symbol.name for symbol in (m, R, *CONJUGATES.values(), force)}
                return Recipe(summary, names, self.lowering.loads)
            case "averages" if local.averages is not None:
                results = [local.averages[moment] for moment in LocalMoments._fields]
                return Recipe("E[L], E[L'], -E[L''], E[L'^2] and E[L''^2].", site, results)
            case "potential" if local.curvature is not None:
                return Recipe("L, L' and -L''.", {w: "w", G: "G"}, [local.potential, local.slope, -local.curvature])
            case "admissible" if local.row_condition != sympy.true:
                return Recipe("Whether the closed forms hold for this row.", {}, [local.row_condition])
            case "support_probability" if local.support_probability is not None:
                return Recipe("The chance that L' is not 0 (J68).", site, [local.support_probability])
        return self.energy_recipes.recipe(name)


formulas_for = lru_cache(maxsize=64)(Formulas)
