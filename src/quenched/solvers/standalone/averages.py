"""The averages that the equations ask for, as arrays of any shape."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from quenched.sites.runtime.integrator import Integrator, LocalMoments, LocalPotential
from quenched.sites.runtime.nested import nested_average
from quenched.solvers.standalone.piecewise import piecewise_moments
from quenched.support.arrays import Array

if TYPE_CHECKING:
    from quenched.solvers.standalone.generated import FORMULAS, INTEGRATES, NESTED, PIECEWISE


class SiteAverages:
    """The argument `site` of the equations. `row` is y and the row variables."""

    def __init__(self, values: Sequence[float], tolerance: float) -> None:
        self.values, self.tolerance = tuple(values), tolerance
        if INTEGRATES:
            self.integrator = Integrator(FORMULAS, self.values, tolerance)

    def moments(self, R: ArrayLike, V: ArrayLike, G: ArrayLike, *row: ArrayLike) -> LocalMoments:
        """The averages of L and its derivatives over w = R + sqrt(V) z."""
        arrays = np.array(np.broadcast_arrays(R, V, G, *row), dtype=float)
        flat = arrays.reshape(len(arrays), -1)
        if PIECEWISE:
            found = piecewise_moments(flat[0], flat[1], flat[2], [*flat[3:], *self.values])
        else:
            found = self.integrator.flat_moments(flat[:3], flat[3:])
        return LocalMoments(*found.reshape(5, *arrays.shape[1:]))

    def pointwise(self, w: ArrayLike, G: ArrayLike, *row: ArrayLike) -> LocalPotential:
        """L, L' and -L'' at the field w."""
        arrays = np.array(np.broadcast_arrays(w, G, *row), dtype=float)
        flat = arrays.reshape(len(arrays), -1)
        return LocalPotential(*self.integrator.flat_potential(flat[:2], flat[2:]).reshape(3, *arrays.shape[1:]))

    def average(self, index: float, mean: ArrayLike, variance: ArrayLike, *captured: ArrayLike) -> Array:
        """The average of integrand number `index` over a normal x."""
        return nested_average(self, NESTED[int(index)], mean, variance, *captured)
