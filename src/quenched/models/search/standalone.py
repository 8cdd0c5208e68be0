"""A whole solve, with its checks and its warnings."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from quenched.errors import InputError, TheoryWarning
from quenched.models.search.equations import SpinEquations
from quenched.models.search.solving import Solved, Start, solve_state
from quenched.support.checks import parameter_values, positive_number, real_number

Series = Callable[..., Sequence[float]]


def model_values(parameters: Mapping[str, float] | None, needed: Sequence[str], patterns: bool) -> dict[str, float]:
    """A number for each parameter that is `needed`, and for no other. With `patterns`, alpha counts them."""
    given = {str(name): x for name, x in parameter_values(parameters).items()}
    if surplus := [name for name in given if name not in needed]:
        known = f"Its parameters are {', '.join(needed)}." if needed else "It takes none."
        why = " The ground state is the limit of infinite beta." * ("beta" in surplus)
        raise InputError(f"The model has no parameter {', '.join(surplus)}.{why} {known}")
    if missing := [name for name in needed if name not in given]:
        example = ", ".join(f"{name!r}: ..." for name in needed)
        raise InputError(f"The model is missing a value for {', '.join(missing)}. Pass {{{example}}}.")
    values = {name: real_number(given[name], f"The parameter {name}") for name in needed}
    if "beta" in needed:
        positive_number(values["beta"], "beta")
    if patterns:
        positive_number(values["alpha"], "alpha", allow_zero=True)
    return values


def check_series(series: Series, values: Mapping[str, float]) -> None:
    """Refuse couplings that are no covariance. `series` gives the power of q and the coefficient of each term."""
    with np.errstate(all="ignore"):
        flat = series(*map(np.float64, values.values()))
    terms = defaultdict(list)
    for power, coefficient in zip(flat[::2], flat[1::2], strict=True):
        terms[float(power)].append(float(coefficient))
    for power, parts in sorted(terms.items()):
        total, size = sum(parts), sum(map(abs, parts))
        if not np.isfinite(size) or (abs(total) > 1e-15 * size and (total < 0 or power < 0 or power % 1)):
            raise InputError(
                "couplings is not a covariance. That needs a power series in q with no negative coefficient, and its "
                f"term in q^{power:g} has the coefficient {total:g}."
            )


def solve_alone(equations: SpinEquations, values: Mapping[str, float], init: Start) -> Solved:
    """The state at checked values of the parameters."""
    state = solve_state(equations, values, init)
    for message in state.warnings:
        warnings.warn(message, TheoryWarning, stacklevel=3)
    return state
