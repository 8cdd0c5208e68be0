"""The equations at given rows, with the checks on input."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad_vec

from quenched.errors import InputError
from quenched.sites.runtime.sites import LocalTerms
from quenched.solvers.standalone.averages import SiteAverages
from quenched.support.arrays import Array, Numbers, stack_values
from quenched.support.checks import finite_array

if TYPE_CHECKING:
    from quenched.solvers.standalone.generated import (
        BINARY,
        CLOSED_ERROR,
        COUNTS,
        FALLS_BACK,
        HAS_LIMITS,
        HAS_NESTED,
        NEEDS_ASSUMPTIONS,
        PARAMETERS,
        TAKES_SITE,
        VARIABLES,
        admissible,
        assumptions,
        energy,
        equations,
        general_equations,
        prediction,
        squared_error,
        zero_one_error,
    )


class LocalEquations:
    """The `equations` with `row` bound to their last arguments: y, the row variables and the parameters."""

    def __init__(
        self, y: ArrayLike, variables: Mapping[str, ArrayLike], parameters: Mapping[str, float] | None, tolerance: float
    ) -> None:
        given = {} if parameters is None else parameters
        if not isinstance(given, Mapping) or set(given) != set(PARAMETERS):
            raise InputError(f"parameters must be a dict with exactly the keys {list(PARAMETERS)}, not {parameters!r}.")
        if set(variables) != set(VARIABLES):
            raise InputError(f"The likelihood's row variables are {list(VARIABLES)}. Given: {list(variables)}.")
        self.values = [number_between(finite_array(given[x], x).tolist(), x, *PARAMETERS[x]) for x in PARAMETERS]
        self.y, self.accuracy = finite_array(y, "y"), 1e-12
        self.row: list[Numbers] = [self.y, *(finite_array(variables[name], name) for name in VARIABLES), *self.values]
        if BINARY and (np.abs(self.y) != 1).any():
            raise InputError("This likelihood is for classification, and needs labels of -1 and +1.")
        if COUNTS and ((self.y < 0) | (self.y % 1 != 0)).any():
            raise InputError("This likelihood needs counts: whole numbers of at least 0.")
        if NEEDS_ASSUMPTIONS and not assumptions(*self.values)[0]:
            raise InputError("These parameters break what the closed forms in the replaced equations assume.")
        if TAKES_SITE or FALLS_BACK:
            self.site = SiteAverages(self.values, tolerance)
        if TAKES_SITE:
            self.accuracy = tolerance

    def terms(self, m: float, R: Numbers, V: Numbers, G: Numbers) -> Array:
        """The four terms, stacked. Nothing is checked."""
        fields = np.broadcast_arrays(R, V, G, *self.row)[:3]
        arguments, shape = (np.float64(m), *fields, *self.row), fields[0].shape
        if FALLS_BACK and not np.all(admissible(*self.row)[0]):
            return stack_values(general_equations(self.site, *arguments), shape)
        if TAKES_SITE:
            return stack_values(equations(self.site, *arguments), shape)
        return np.array([np.broadcast_to(term, shape) for term in equations(*arguments)], dtype=np.float64)

    @np.errstate(all="ignore")
    def finite_terms(self, m: float, R: Numbers, V: Numbers, G: Numbers) -> LocalTerms:
        """The same, or an InputError that says why there are none."""
        try:
            arrays = np.broadcast_arrays(R, V, G, *self.row)
        except ValueError as error:
            raise InputError(f"R, V, G, y and the row variables must broadcast to one shape: {error}") from None
        # Farther out a small coefficient shows. There only a fall that is faster than -f^2 counts.
        for distance, growth in ((1e5, 3.9), (1e25, 4.1), (1e70, 4.1), (-1e5, 3.9), (-1e25, 4.1), (-1e70, 4.1)):
            near, far = (energy(k * distance * (1 + np.abs(self.y)), *self.row)[0] for k in (1, 2))
            if np.any((near < -1) & (far <= growth * near) & (np.isfinite(far) | (growth < 4))):
                raise InputError("h falls like -f**2 or faster, so the local problem diverges. Check the parameters.")
        terms = self.terms(m, R, V, G)
        if HAS_LIMITS and not np.isfinite(terms).all():
            # A closed form may divide by V or G, and yet have a limit at 0.
            if not HAS_NESTED:
                V = np.maximum(V, 1e-200)
            limit = self.terms(m, R, V, np.maximum(G, 1e-100))
            terms = np.where(~np.isfinite(terms).all(axis=0) & (np.abs(limit) < 1e50).all(axis=0), limit, terms)
        if (bad := ~np.isfinite(terms).all(axis=0)).any():
            where = ", ".join(f"{name} = {x[bad][0]:g}" for name, x in zip([*"RVGy", *VARIABLES], arrays, strict=False))
            raise InputError(f"The local terms are not finite at {where}. Check for a width of 0, or an overflow in h.")
        return LocalTerms(*terms)

    def test_error(self, R: Array, V: Array) -> float:
        """The mean over rows and training sets (J34)."""
        if BINARY or (np.abs(self.y) == 1).all():
            return float(np.mean(zero_one_error(R, np.maximum(V, 1e-300), self.y)))
        if CLOSED_ERROR:
            if not np.isfinite(mean := float(np.mean(squared_error(R, V, *self.row)))):
                raise InputError("The label that h predicts is not finite at every row, so there is no squared error.")
            return mean

        def loss(z: float) -> float:
            return np.mean((prediction(R + np.sqrt(V) * z, *self.row)[0] - self.y) ** 2) * np.exp(-z * z / 2)

        for reach in (7.0, 15.0, 38.0):  # a prediction that grows exponentially has its weight far out
            total, error = quad_vec(loss, -reach, reach, epsrel=1e-8, points=[0], limit=200)
            if error < 1e-4 * total + 1e-300 and loss(-reach) + loss(reach) <= 1e-7 * total:
                return float(total / np.sqrt(2 * np.pi))
        raise InputError("The label that h predicts has no finite mean square, so there is no squared error.")


def number_between(value: object, name: str, low: float = 0, high: float = np.inf, closed: bool = False) -> float:
    """One number above `low`, or at it if `closed`, and below `high`."""
    number = finite_array(value, name)
    if number.ndim or isinstance(value, (str, bytes, bool)) or not (low < number < high or (closed and number == low)):
        raise InputError(f"{name} must be one number between {low:g} and {high:g}, not {value!r}.")
    return np.float64(number)
