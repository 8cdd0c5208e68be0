"""The whole derivation for one likelihood, as a plain record."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from sympy import Expr

from quenched.derivation.ensemble import grand_canonical, h
from quenched.derivation.general import reduce_hamiltonian
from quenched.derivation.integrals import integral_averages, integral_step
from quenched.derivation.likelihood import Likelihood
from quenched.derivation.local import LocalForms, solve_potential
from quenched.derivation.potential import MOMENT_SYMBOLS, with_averages
from quenched.derivation.quadratic import is_quadratic, quadratic_equations
from quenched.derivation.steps import Step, Steps, equation
from quenched.derivation.variation import listed
from quenched.errors import InputError
from quenched.expressions.polynomials import tidy
from quenched.expressions.symbols import G, R, V, f, y


class Written(NamedTuple):
    """An expression as it is shown, and the same in the named averages of the local potential."""

    shown: Expr
    named: Expr


@dataclass(frozen=True, eq=False)
class Derivation:
    """The steps from h to its equations, and what they reach.

    `equations`, `order_parameters` and `replicon`, the local factor m E[L''^2] of the stability condition, are what is
    printed and what is solved. `written` and `averages` say which of their parts a site supplies, by key and by the
    name of the average. `moment_equations` are the four equations for any h.

    `replaced` lists the keys that differ from `origin`, and `variational` says whether the equations still make the
    free energy stationary. The replicon is None once it no longer describes them.
    """

    likelihood: Likelihood
    estimator: str
    steps: Steps
    equations: dict[str, Expr]
    local: LocalForms
    moment_equations: dict[str, Expr]
    order_parameters: dict[str, Expr]
    replicon: Expr | None
    written: dict[str, Written]
    averages: dict[str, Expr]
    variational: bool
    replaced: tuple[str, ...] = ()
    origin: "Derivation | None" = None

    @property
    def moment_symbols(self) -> dict[str, Expr]:
        return dict(MOMENT_SYMBOLS)

    def describe(self) -> str:
        """The likelihood, and what is no longer as derived."""
        return self.likelihood.describe() + (f", with {', '.join(self.replaced)} replaced" if self.replaced else "")

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickling a SymPy tree evaluates every node again, which costs more than deriving it.
        if self.origin is None:
            return _restore, (self.likelihood, self.estimator)
        return with_changes, (self.origin, *self.changes())

    def changes(self) -> tuple[dict[str, Written], dict[str, Expr]]:
        """The local equations and the order-parameter equations that were replaced."""
        local = {key: self.written[key] for key in self.replaced if key in self.equations}
        return local, {key: self.order_parameters[key] for key in self.replaced if key not in local}


def derive_equations(likelihood: Likelihood, estimator: str) -> Derivation:
    """Carry h from the replica Hamiltonian (J11) to the variational equations (J19)."""
    if not (isinstance(estimator, str) and estimator in ("bayes", "map")):
        raise InputError(
            f"Unknown estimator {estimator!r}. Use 'bayes' for the posterior mean, or 'map' for the minimiser."
        )
    hamiltonian, opening = grand_canonical()
    general = reduce_hamiltonian(hamiltonian, estimator)
    local = solve_potential(general.potential, likelihood)
    averages = local.readable_averages or integral_averages(general.potential, likelihood.energy, local)
    named = general.equations | {"replicon": general.replicon}
    if is_quadratic(local.likelihood.energy):
        equations, agrees, closing = quadratic_equations(local.likelihood.energy, general, local.estimator == "map")
        # A free energy that the general equation does not give is compiled as it is shown.
        named["free_energy"] = named["free_energy"] if agrees else equations["free_energy"]
    else:
        equations = {name: with_averages(value, averages) for name, value in general.equations.items()}
        if local.averages is None:
            last = integral_step(general.potential, general.equations, likelihood.energy, local)
        else:
            rule = "L is a polynomial in w between its kinks, so its averages are truncated normal moments."
            last = Step("The equations for this h", rule, listed(equations))
        closing = [*local.steps, last]
    shown = equations | {"replicon": with_averages(general.replicon, averages)}
    start = Step("Training energy", "Each example adds h to the energy (J1).", equation(h(f, y), likelihood.energy))
    return Derivation(
        likelihood,
        estimator,
        Steps([start, *opening, *general.steps, *closing]),
        equations,
        local,
        dict(general.equations),
        dict(general.order_parameters),
        shown["replicon"],
        {key: Written(shown[key], named[key]) for key in shown},
        averages,
        variational=general.weight == 1,
    )


def with_changes(derived: Derivation, equations: Mapping[str, Written], fields: Mapping[str, Expr]) -> Derivation:
    """An unchanged derivation with these keys replaced. One that is as it was derived does not count."""
    equations = {key: new for key, new in equations.items() if new.shown != derived.equations[key]}
    fields = {key: new for key, new in fields.items() if new != derived.order_parameters[key]}
    if not (equations or fields):
        return derived
    shown = {key: new.shown for key, new in equations.items()}
    keys = tuple(key for key in (*derived.equations, *derived.order_parameters) if key in equations or key in fields)
    same_solution = keys == ("free_energy",)
    written = derived.written | equations
    # A constant may be added to the free energy. After any other change the equations do not come from it.
    added = tidy(written["free_energy"].shown - derived.equations["free_energy"])
    rule = "These stand in place of the derived ones. The others are as above."
    return replace(
        derived,
        steps=Steps([*derived.steps, Step("Replaced equations", rule, listed({**shown, **fields}))]),
        equations=derived.equations | shown,
        order_parameters=derived.order_parameters | fields,
        replicon=derived.replicon if same_solution else None,
        written=written,
        variational=derived.variational and same_solution and not added.has(R, V, G),
        replaced=keys,
        origin=derived,
    )


@lru_cache(maxsize=16)
def _restore(likelihood: Likelihood, estimator: str) -> Derivation:
    return derive_equations(likelihood, estimator)
