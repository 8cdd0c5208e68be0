"""Replica variational learning curves, derived from a one-line likelihood.

Start with `derive` for the equations, `learning_curve` for their solution, and `simulate` to check it by training.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quenched.errors import ConvergenceError, InfeasibleError, InputError, Interrupted, QuenchedError, TheoryWarning

if TYPE_CHECKING:
    from quenched import asymptotes, claims, datasets, exact, functions, kernels, replicas
    from quenched.curve import Curve
    from quenched.derivation.catalogue import catalogue
    from quenched.distributions import channels
    from quenched.distributions.density import Density
    from quenched.distributions.pool import Pool
    from quenched.distributions.spectrum import Spectrum
    from quenched.loo import leave_one_out
    from quenched.relations import universal_relations
    from quenched.saddle import saddle_point
    from quenched.selection import select
    from quenched.simulating import Simulation, simulate
    from quenched.solution import Solution
    from quenched.solving import learning_curve, solve
    from quenched.sweeps import sweep
    from quenched.tables import read_table
    from quenched.theory import Theory, derive
    from quenched.verification import verify

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "Curve",
    "Density",
    "InfeasibleError",
    "InputError",
    "Interrupted",
    "Pool",
    "QuenchedError",
    "Simulation",
    "Solution",
    "Spectrum",
    "Theory",
    "TheoryWarning",
    "asymptotes",
    "catalogue",
    "channels",
    "claims",
    "datasets",
    "derive",
    "exact",
    "functions",
    "kernels",
    "learning_curve",
    "leave_one_out",
    "read_table",
    "replicas",
    "saddle_point",
    "select",
    "simulate",
    "solve",
    "sweep",
    "universal_relations",
    "verify",
]

# Names load on first use, so that `quenched --help` does not pay for SymPy.
_MODULES = {
    "asymptotes": "asymptotes",
    "channels": "distributions.channels",
    "claims": "claims",
    "datasets": "datasets",
    "exact": "exact",
    "functions": "functions",
    "kernels": "kernels",
    "replicas": "replicas",
}
_HOMES = {
    "Curve": "curve",
    "Density": "distributions.density",
    "Pool": "distributions.pool",
    "Simulation": "simulating",
    "Solution": "solution",
    "Spectrum": "distributions.spectrum",
    "Theory": "theory",
    "catalogue": "derivation.catalogue",
    "derive": "theory",
    "learning_curve": "solving",
    "leave_one_out": "loo",
    "read_table": "tables",
    "saddle_point": "saddle",
    "select": "selection",
    "simulate": "simulating",
    "solve": "solving",
    "sweep": "sweeps",
    "universal_relations": "relations",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        value = import_module(f"quenched.{_MODULES[name]}")
    elif name in _HOMES:
        value = getattr(import_module(f"quenched.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module 'quenched' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
