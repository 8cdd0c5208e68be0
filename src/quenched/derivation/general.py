"""The part of the derivation that holds for every h."""

from dataclasses import dataclass
from functools import lru_cache

from sympy import Expr, log

from quenched.derivation.ensemble import trial_hamiltonian, variational_bound
from quenched.derivation.order_parameters import order_parameters
from quenched.derivation.potential import in_moments
from quenched.derivation.stability import replicon
from quenched.derivation.steps import Step
from quenched.derivation.variation import vary
from quenched.derivation.zero_temperature import cool


@dataclass(frozen=True)
class Reduction:
    """A replica Hamiltonian reduced to one site, in the five averages of the local potential."""

    potential: Expr
    equations: dict[str, Expr]
    order_parameters: dict[str, Expr]
    replicon: Expr
    trial_energy: Expr
    temperature_orders: dict[str, int] | None
    steps: tuple[Step, ...]


@lru_cache(maxsize=8)
def reduce_hamiltonian(hamiltonian: Expr, estimator: str) -> Reduction:
    """From a local Hamiltonian (J11) to the variational and order-parameter equations (J19, J22, J24)."""
    bound, steps = variational_bound(hamiltonian, trial_hamiltonian())
    variation = vary(bound)
    fields, field_steps = order_parameters(variation.trial_energy)
    stability, stability_step = replicon(variation)
    steps += [*variation.steps, *field_steps, stability_step]
    potential, orders = log(variation.partition), None
    if estimator == "map":
        potential, orders, cooling = cool(variation.partition, variation.equations)
        steps += cooling
    equations = {name: in_moments(value) for name, value in variation.equations.items()}
    return Reduction(potential, equations, fields, in_moments(stability), variation.trial_energy, orders, tuple(steps))
