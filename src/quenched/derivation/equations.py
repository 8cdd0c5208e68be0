"""The whole derivation for one likelihood, as a plain record."""

from dataclasses import dataclass
from functools import lru_cache

from sympy import Expr, Symbol

from quenched.derivation.ensemble import grand_canonical, h
from quenched.derivation.general import reduce_hamiltonian
from quenched.derivation.integrals import integral_averages, integral_step
from quenched.derivation.likelihood import Likelihood
from quenched.derivation.local import LocalForms, solve_local
from quenched.derivation.potential import MOMENT_SYMBOLS
from quenched.derivation.quadratic import is_quadratic, quadratic_equations
from quenched.derivation.steps import Step, Steps, equation
from quenched.derivation.variation import listed
from quenched.errors import InputError
from quenched.expressions.symbols import f, y


@dataclass(frozen=True, eq=False)
class Derivation:
    """The steps from h to its equations, and what they reach.

    `moment_equations` are the four equations in m, R and `moment_symbols`, the five averages of the local potential.
    `equations` are the same with this h put in. `replicon` is the local factor m E[L''^2] of the stability condition.
    """

    likelihood: Likelihood
    estimator: str
    steps: Steps
    equations: dict[str, Expr]
    local: LocalForms
    moment_symbols: dict[str, Symbol]
    moment_equations: dict[str, Expr]
    order_parameters: dict[str, Expr]
    replicon: Expr

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickling a SymPy tree evaluates every node again, which costs more than deriving it.
        return _restore, (self.likelihood, self.estimator)


def derive_equations(likelihood: Likelihood, estimator: str) -> Derivation:
    """Carry h from the replica Hamiltonian (J11) to the variational equations (J19)."""
    if not (isinstance(estimator, str) and estimator in ("bayes", "map")):
        raise InputError(
            f"Unknown estimator {estimator!r}. Use 'bayes' for the posterior mean, or 'map' for the minimiser."
        )
    energy, local = likelihood.energy, solve_local(likelihood, estimator)
    hamiltonian, opening = grand_canonical()
    general = reduce_hamiltonian(hamiltonian, estimator)
    averages = local.readable_averages or integral_averages(general.potential, energy, local)
    values = {MOMENT_SYMBOLS[name]: value for name, value in averages.items()}
    if is_quadratic(energy):
        equations, closing = quadratic_equations(energy, hamiltonian, general.trial_energy, general.temperature_orders)
    else:
        equations = {name: value.xreplace(values) for name, value in general.equations.items()}
        if local.averages is None:
            last = integral_step(general.potential, general.equations, energy, local)
        else:
            rule = "L is a polynomial in w between its kinks, so its averages are truncated normal moments."
            last = Step("The equations for this h", rule, listed(equations))
        closing = [*local.steps, last]
    start = Step("Training energy", "Each example adds h to the energy (J1).", equation(h(f, y), energy))
    return Derivation(
        likelihood,
        estimator,
        Steps([start, *opening, *general.steps, *closing]),
        equations,
        local,
        dict(MOMENT_SYMBOLS),
        dict(general.equations),
        dict(general.order_parameters),
        general.replicon.xreplace(values),
    )


@lru_cache(maxsize=16)
def _restore(likelihood: Likelihood, estimator: str) -> Derivation:
    return derive_equations(likelihood, estimator)
