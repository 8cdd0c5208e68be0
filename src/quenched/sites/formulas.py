"""The expressions that the numerics need from a derivation, each compiled when it is first used."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import sympy
from sympy import Basic, Expr, Symbol

from quenched.codegen.compiler import compile_bare
from quenched.codegen.functions import gate_terms, piece_by_piece
from quenched.codegen.landmarks import find_landmarks, find_residuals
from quenched.codegen.stable import stable_cases
from quenched.derivation.equations import Derivation
from quenched.derivation.local import LocalForms
from quenched.expressions.symbols import G, R, V, f, m, w, y
from quenched.sites.runtime.probes import Generated
from quenched.sites.runtime.sites import LocalMoments, LocalTerms

RECIPES = (
    *("energy", "averages", "potential", "admissible", "terms", "derivatives"),
    *("kinks", "switches", "landmarks", "residuals"),
)


class Recipe(NamedTuple):
    """A function to generate: what it returns, its leading arguments with their names, and its results."""

    summary: str
    arguments: dict[Symbol, str]
    results: Sequence[Basic]


class Formulas:
    """The `SiteFormulas` of a derivation. The parameters stay arguments, so new values need no new code."""

    # None where the derivation has no closed form.
    averages: Generated | None
    potential: Generated | None
    admissible: Generated | None
    support_probability: Generated | None

    def __init__(self, derivation: Derivation, local: LocalForms) -> None:
        self.derivation, self.local, self.likelihood = derivation, local, derivation.likelihood
        self.estimator = derivation.estimator
        self.variables = tuple(self.likelihood.variables)
        self.periodic = any(node.has(f) for node in self.likelihood.energy.atoms(sympy.sin, sympy.cos, sympy.tan))
        self.trailing = (y, *self.likelihood.variables.values(), *self.likelihood.parameters.values())

    def __getattr__(self, name: str) -> Generated:
        """The function of this name, compiled at its first use."""
        if name not in (*RECIPES, "support_probability"):
            raise AttributeError(name)
        recipe = self.recipe(name)
        function = recipe and compile_bare(recipe.results, [*recipe.arguments, *self.trailing])
        return vars(self).setdefault(name, function)

    @cached_property
    def stable_energy(self) -> Expr:
        row = {y, *self.likelihood.variables.values()}
        cases = stable_cases(self.likelihood.energy, f)
        return sympy.Piecewise(*((gate_terms(piece_by_piece(form), f, row), where) for form, where in cases))

    def recipe(self, name: str) -> Recipe | None:
        """The function of this name, or None if the derivation has no closed form for it."""
        local, site = self.local, {R: "R", V: "V", G: "G"}
        match name:
            case "energy":
                return Recipe("The energy h.", {f: "f"}, [self.stable_energy])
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
            case "residuals":
                results = find_residuals(self.stable_energy, f)
                return Recipe("Values whose changes of sign are further places where h may bend.", {f: "f"}, results)
            case "terms":
                moments = {self.derivation.moment_symbols[moment]: moment for moment in LocalMoments._fields}
                terms = [
                    self.derivation.moment_equations[term].xreplace({m: sympy.S.One}) for term in LocalTerms._fields
                ]
                return Recipe("free_energy, delta_Q_hat, Q_hat and R_hat for m = 1 (J19).", site | moments, terms)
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
