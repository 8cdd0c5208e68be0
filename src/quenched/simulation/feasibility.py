"""Whether the hard constraints of one training set leave room for any function."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import eigh, orth
from scipy.optimize import linprog

from quenched.errors import InfeasibleError
from quenched.simulation.energy import RowEnergies
from quenched.simulation.priors import EPSILON, FeaturePrior, Prior
from quenched.support.arrays import Array, Indices


def require_consistent(prior: Prior, energies: RowEnergies, estimator: str, names: Indices) -> None:
    """Refuses two rows that the kernel cannot tell apart, if their hard constraints leave no room."""
    lower, upper = energies.support
    above, below = np.flatnonzero(lower > -np.inf), np.flatnonzero(upper < np.inf)
    if not 0 < len(above) * len(below) < 1e7:
        return
    sums = prior.diagonal[above, None] + prior.diagonal[below]
    room = upper[below] - lower[above, None]
    clashes = (sums - 2 * prior.block(above, below) <= 4 * EPSILON * sums) & (room <= 0)
    if estimator == "map":
        clashes &= room < 0
    if clashes.any():
        first, second = np.argwhere(clashes)[0]
        pair = sorted([int(names[above[first]]), int(names[below[second]])])
        raise InfeasibleError(
            f"Rows {pair[0]} and {pair[1]} have the same inputs, and labels whose hard constraints "
            "contradict each other. Use a soft likelihood, such as hinge or probit."
        )


def require_room(prior: Prior, energies: RowEnergies, field: Array | None = None) -> None:
    """Refuses constraints that no function meets strictly, so that the posterior has no mass.

    A `field` that meets them settles it. Otherwise a linear program finds the most room in the kernel's range.
    """
    lower, upper = energies.support
    above, below = np.isfinite(lower), np.isfinite(upper)
    if not (above | below).any() or (field is not None and ((lower < field) & (field < upper)).all()):
        return
    span = _span(prior)
    if span.shape[1] >= len(span):
        return
    sides = np.vstack([-span[above], span[below]])
    best = linprog(
        [*np.zeros(span.shape[1]), -1.0],
        A_ub=np.column_stack([sides, np.ones(len(sides))]),
        b_ub=np.concatenate([-lower[above], upper[below]]),
        bounds=[*[(None, None)] * span.shape[1], (None, 1.0)],
    )
    if best.success and -best.fun <= 1e-9 * np.min(upper - lower, initial=1.0):
        raise InfeasibleError(
            "No function that the kernel allows meets the hard constraints with any room, so the posterior has no "
            "mass. Use a more flexible kernel, or a soft likelihood such as probit."
        ) from None


def _span(prior: Prior) -> Array:
    """Columns that span the fields the prior allows, with entries of about 1."""
    if isinstance(prior, FeaturePrior):
        basis = orth(prior.features)
    else:
        values, vectors = eigh(prior.gram)
        basis = vectors[:, values > len(values) * EPSILON * values[-1]]
    if prior.intercept:
        basis = orth(np.column_stack([basis, np.full(len(basis), len(basis) ** -0.5)]), rcond=1e-8)
    return math.sqrt(len(basis)) * basis
