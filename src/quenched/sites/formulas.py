"""The expressions that the numerics need from a derivation, each compiled when it is first used."""

from functools import cached_property, lru_cache

import sympy
from sympy import Expr, Symbol

from quenched.codegen.compiler import compile_bare
from quenched.codegen.functions import gate_terms, piece_by_piece
from quenched.codegen.landmarks import find_landmarks, find_residuals
from quenched.codegen.stable import stable_cases
from quenched.derivation.equations import Derivation
from quenched.derivation.local import LocalForms
from quenched.derivation.lowering import force, lower
from quenched.derivation.operators import CONJUGATES
from quenched.expressions.spelling import split_constant
from quenched.expressions.symbols import G, R, V, f, m, w, y
from quenched.sites.runtime.integrator import LocalMoments
from quenched.sites.runtime.nested import Nested
from quenched.sites.runtime.probes import Generated
from quenched.sites.runtime.sites import Conjugates
from quenched.sites.staging import SUPPLIER, Recipe, Staged

_CLOSED = ("equations", "loads", "averages", "potential", "admissible")
_FOR_QUADRATURE = ("constant", "energy", "derivatives", "kinks", "switches", "landmarks", "residuals")
RECIPES = (*_CLOSED, *_FOR_QUADRATURE)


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
        self.periodic = any(node.has(f) for node in self.likelihood.energy.atoms(sympy.sin, sympy.cos, sympy.tan))
        self.row = (y, *self.likelihood.variables.values())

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
        if self.averages is None or self.admissible is not None or not self.lowering.closed:
            needed += _FOR_QUADRATURE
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

    @cached_property
    def stable_energy(self) -> Expr:
        """h without its terms that are free of f, which would only cost digits."""
        cases = stable_cases(split_constant(self.likelihood.energy, f)[1], f)
        return sympy.Piecewise(*((gate_terms(piece_by_piece(form), f, set(self.row)), where) for form, where in cases))

    def recipe(self, name: str) -> Recipe | None:
        """The function of this name, or None if the derivation has no such form."""
        local, site = self.local, {R: "R", V: "V", G: "G"}
        match name:
            case "constant":
                constant = split_constant(self.likelihood.energy, f)[0]
                return Recipe("The terms of h that are free of f.", {}, [piece_by_piece(constant)])
            case "energy":
                return Recipe("The energy h, less its terms that are free of f.", {f: "f"}, [self.stable_energy])
            case "derivatives":
                slope = self.stable_energy.diff(f)
                results = [self.stable_energy, slope, slope.diff(f)]
                return Recipe("h and its first two derivatives in f, between the kinks.", {f: "f"}, results)
            case "kinks":
                return Recipe("The values of f at which h may have a kink or an edge.", {}, self.likelihood.kinks)
            case "switches":
                return Recipe("Values whose changes of sign are further kinks.", {f: "f"}, self.likelihood.switches)
            case "landmarks":
                parts = [part for mark in find_landmarks(self.stable_energy, f) for part in mark]
                return Recipe("The centre and the width of each place where h bends.", {}, parts)
            case "residuals" if results := find_residuals(self.stable_energy, f):
                return Recipe("Values whose changes of sign are further places where h may bend.", {f: "f"}, results)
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
        return None


formulas_for = lru_cache(maxsize=64)(Formulas)
