"""The part of the derivation that holds for every h."""

from dataclasses import dataclass
from functools import lru_cache

from sympy import Expr, expand, log

from quenched.derivation import ensemble, variation
from quenched.derivation.order_parameters import order_parameters
from quenched.derivation.potential import Potential, in_moments, read_potential
from quenched.derivation.stability import G12, replicon
from quenched.derivation.steps import Step
from quenched.derivation.zero_temperature import cool
from quenched.errors import InputError
from quenched.expressions.symbols import G
from quenched.replicas import ReplicaGaussian


@dataclass(frozen=True, eq=False)
class Reduction:
    """A replica Hamiltonian reduced to one site, in the named averages of the local potential.

    `potential` defines L for an undefined h, and `energy` is <H>_0 at finite n in L. `weight` is that of -ln Z0.
    """

    potential: Expr
    energy: Expr
    equations: dict[str, Expr]
    order_parameters: dict[str, Expr]
    replicon: Expr
    weight: Expr
    steps: tuple[Step, ...]


def reduce_hamiltonian(hamiltonian: Expr, estimator: str) -> Reduction:
    """From a local Hamiltonian (J11) to the variational and order-parameter equations (J19, J22, J24)."""
    bound, steps = ensemble.variational_bound(hamiltonian, ensemble.trial_hamiltonian())
    return _reduce(bound, ensemble.PRIOR_PRECISION, variation.MEASURE, estimator, tuple(steps))


@lru_cache(maxsize=8)
def _reduce(bound: Expr, prior: Expr, measure: ReplicaGaussian, estimator: str, opening: tuple[Step, ...]) -> Reduction:
    parts = ensemble.read_bound(bound)
    varied = variation.vary(parts, measure)
    fields, field_steps = order_parameters(varied, prior)
    kernel, stability_step = replicon(parts, varied, measure)
    steps = [*opening, *varied.steps, *field_steps, stability_step]
    potential, energy, equations = log(varied.partition), varied.energy, varied.equations
    if estimator == "map":
        cold = cool(varied, fields, kernel)
        potential, energy, equations = cold.potential, cold.energy, cold.equations
        fields, kernel, steps = cold.order_parameters, cold.replicon, steps + cold.steps
    # The equations say at which variance they take L, so its definition is for the variance G.
    potential = potential.xreplace({G: G**2 / read_potential(potential).variance})
    named = {name: _named(value) for name, value in equations.items()}
    return Reduction(potential, energy, named, fields, _named(expand(kernel / G12**2)), parts.weight, tuple(steps))


def _named(expr: Expr) -> Expr:
    if (result := in_moments(expr)).has(Potential, G12):
        raise InputError(f"{result} needs an average of the local potential that the solvers do not compute.")
    return result
