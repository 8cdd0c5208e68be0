"""Message passing on one data set."""

from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from quenched.errors import ConvergenceError, InputError
from quenched.sites.runtime.integrator import Integrator, PotentialFormulas
from quenched.solvers.standalone.local import number_between
from quenched.support.arrays import Array, Numbers, stack_values
from quenched.support.checks import finite_array

if TYPE_CHECKING:
    from quenched.solvers.messages.generated import (
        ASSUMED,
        BAYES,
        BINARY,
        COUNTS,
        EXAMPLE,
        INTEGRATES,
        PARAMETERS,
        VARIABLES,
        WEIGHT,
        assumptions,
        trained,
    )


def gamp(
    X: ArrayLike,
    y: ArrayLike,
    parameters: Mapping[str, float] | None = None,
    *,
    variables: Mapping[str, ArrayLike] | None = None,
    damping: float | None = None,
    tolerance: float = 1e-9,
    max_iterations: int = 5000,
) -> Array:
    """The weights w of f = w.x / sqrt(d), for the rows x of X: the minimiser under map, and else the posterior mean.

    A pass moves the messages by the share `damping` of the way. Left out, that is 0.8, then 0.4, then 0.1, until one
    converges. `tolerance` bounds the undamped change of the weights and the forces, relative to their size. If nothing
    converges within `max_iterations`, it raises ConvergenceError.
    """
    tolerance, most = number_between(tolerance, "tolerance"), int(number_between(max_iterations, "max_iterations"))
    messages, least = Messages(X, y, parameters, variables), np.inf
    for share in (0.8, 0.4, 0.1) if damping is None else (damping,):
        for weights, change in islice(messages.run(share), most):
            if change <= tolerance:
                return weights
            least = min(least, change)
    raise ConvergenceError(
        f"Message passing did not converge: the least change in a pass was {least:.2g}. It is made for inputs whose "
        "entries are independent and have a mean of 0. Centre and whiten them, or try a smaller damping. Where h "
        "and the prior are both piecewise linear it is slow: loosen the tolerance. The energy may also have no minimum."
    )


def passes(
    X: ArrayLike,
    y: ArrayLike,
    parameters: Mapping[str, float] | None = None,
    *,
    variables: Mapping[str, ArrayLike] | None = None,
    damping: float = 1.0,
) -> Iterator[Array]:
    """The weights after each pass, without end. Undamped, their error follows the state evolution."""
    for weights, _ in Messages(X, y, parameters, variables).run(damping):
        yield weights
    raise ConvergenceError("The messages are no longer finite. Try a smaller damping.")


class Messages:
    """The two sites, on one data set."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        parameters: Mapping[str, float] | None,
        variables: Mapping[str, ArrayLike] | None,
    ) -> None:
        given, columns = {} if parameters is None else parameters, variables or {}
        if not isinstance(given, Mapping) or set(given) != set(PARAMETERS):
            raise InputError(f"parameters must be a dict with exactly the keys {list(PARAMETERS)}, not {parameters!r}.")
        if set(columns) != set(VARIABLES):
            raise InputError(f"The likelihood's row variables are {list(VARIABLES)}. Given: {list(columns)}.")
        self.values = tuple(number_between(given[name], name, *PARAMETERS[name]) for name in PARAMETERS)
        if not assumptions(*self.values)[0]:
            raise InputError(f"The closed forms in this module assume {ASSUMED}, which these parameters break.")
        X, row = finite_array(X, "X"), [finite_array(y, "y"), *(finite_array(columns[x], x) for x in VARIABLES)]
        if X.ndim != 2 or not X.size or any(column.shape != X.shape[:1] for column in row):
            raise InputError(
                f"X must be a matrix with a row for each label, but they are {X.shape} and {row[0].shape}."
            )
        if BINARY and (np.abs(row[0]) != 1).any():
            raise InputError("This likelihood is for classification, and needs labels of -1 and +1.")
        if COUNTS and ((row[0] < 0) | (row[0] % 1 != 0)).any():
            raise InputError("This likelihood needs counts: whole numbers of at least 0.")
        if not X.any(axis=0).all():
            raise InputError(f"Column {X.any(axis=0).argmin()} of X is all 0, so no message reaches it. Leave it out.")
        self.inputs, self.row = X / np.sqrt(X.shape[1]), np.array(row)
        self.squares = self.inputs**2

    def _potential(self, formulas: PotentialFormulas, w: Array, G: Numbers, row: Array) -> Array:
        """L' and -L''."""
        fields = stack_values([w, G], w.shape)
        if INTEGRATES:
            return Integrator(formulas, self.values, 1e-11).flat_potential(fields, row)[1:]
        assert formulas.potential is not None
        return stack_values(formulas.potential(*fields, *row, *self.values)[1:], w.shape)

    def _weights(self, w: Array, G: Numbers) -> Array:
        """Each weight's estimate and response, from its cavity. A minimiser that rests on 0 is put exactly there."""
        estimate, response = trained(w, G, *self._potential(WEIGHT, w, G, np.zeros((1, len(w)))))
        return np.array([np.where(np.abs(estimate) > 1e-14 * np.abs(w), estimate, 0.0), np.maximum(response, 0.0)])

    def run(self, damping: float) -> Iterator[tuple[Array, float]]:
        """The weights and their change, pass by pass, for as long as they are finite."""
        damping = 1.0 if damping == 1 else number_between(damping, "damping", 0, 1)
        inputs, squares = self.inputs, self.squares
        # They start as the prior alone has them. Under map that has no scale, so the response starts at 1.
        with np.errstate(all="ignore"):
            if BAYES:
                weights, response = self._weights(np.zeros(inputs.shape[1]), 1e6)
            else:
                weights, response = self._weights(np.zeros(inputs.shape[1]), 1.0)[0], np.ones(inputs.shape[1])
        force, stiffness, centre, share = np.zeros(len(inputs)), np.zeros(len(inputs)), weights, 1.0
        for done in count():
            # Under map any variances give the same fixed point. They come to rest, or kinks would keep them moving.
            pace = share
            if not BAYES:
                pace = share / (1 + (done / 60) ** 8)
            with np.errstate(all="ignore"):
                # A cavity field is the prediction less the example's own pull on it (Onsager's reaction).
                G = np.maximum(squares @ response, 1e-100)
                slope, curvature = self._potential(EXAMPLE, inputs @ weights - G * force, G, self.row)
                moved = np.linalg.norm(slope - force) / (
                    np.linalg.norm(slope) + 1e-6 * np.linalg.norm(curvature * G**0.5)
                )
                force, stiffness = force + share * (slope - force), stiffness + pace * (curvature - stiffness)
                centre = centre + share * (weights - centre)
                G = 1 / np.maximum(stiffness @ squares, 1e-9 / np.mean(response + 1e-100))
                estimate, spread = self._weights(centre + G * (force @ inputs), G)
                size = np.linalg.norm(estimate)
                change = max(
                    moved,
                    np.linalg.norm(estimate - weights) / (size or 1.0),
                    np.linalg.norm(estimate - centre) / (size or 1.0),
                )
            if not (size < 1e100 and np.isfinite(spread).all()):
                return
            weights, response, share = estimate, response + pace * (spread - response), damping
            yield weights, float(change)
