"""The Gaussian averages that a generated function asks for, nested to any depth."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from quenched.sites.runtime.averaging import Features, average_over_z
from quenched.sites.runtime.probes import Generated
from quenched.support.arrays import Array, Indices, in_slices, stack_values

_AVERAGES_AT_ONCE = 2048
# An average has no natural scale, so its relative error is controlled down to this size.
_NEGLIGIBLE = 1e-40


class Nested(NamedTuple):
    """What one average needs. The last arguments of both are the values that its integrand takes from outside."""

    integrand: Generated  # the supplier, x -> [the integrand]
    features: Generated  # -> [centre, width, centre, width, ...] of its kinks and landmarks


class _Tolerant(Protocol):
    tolerance: float


class Supplier:
    """The first argument of a generated function that holds averages."""

    def __init__(self, nested: Sequence[Nested], tolerance: float) -> None:
        self.nested, self.tolerance = nested, tolerance

    def average(self, index: float, mean: ArrayLike, variance: ArrayLike, *captured: ArrayLike) -> Array:
        """The average of integrand number `index` over a normal x. The arguments broadcast."""
        return nested_average(self, self.nested[int(index)], mean, variance, *captured)


def nested_average(
    supplier: _Tolerant, nested: tuple[Generated, Generated], mean: ArrayLike, variance: ArrayLike, *captured: ArrayLike
) -> Array:
    """One average, given its integrand and its features, to the supplier's tolerance."""
    shape = np.broadcast(mean, variance, *captured).shape
    values = stack_values([mean, variance, *captured], shape).reshape(2 + len(captured), -1)
    result = np.empty(values.shape[1])
    for part in in_slices(len(result), _AVERAGES_AT_ONCE):
        result[part] = _integrate(supplier, *nested, values[0, part], values[1, part], values[2:, part])
    return result.reshape(shape)


def _integrate(
    supplier: _Tolerant, function: Generated, bends: Generated, mean: Array, variance: Array, captured: Array
) -> Array:
    # The error of an inner average is noise to the outer one.
    inner, spread = copy.copy(supplier), np.sqrt(variance)
    inner.tolerance = max(supplier.tolerance / 30, 1e-13)

    def integrand(z: Array, site: Indices) -> Array:
        return stack_values(function(inner, mean[site] + spread[site] * z, *captured[:, site]), z.shape)

    marks = stack_values(bends(*captured), mean.shape)
    features = Features(np.where(np.isfinite(marks[::2]), marks[::2], np.nan), marks[1::2])
    floor = np.full((1, len(mean)), _NEGLIGIBLE)
    return average_over_z(integrand, mean, variance, features, supplier.tolerance, floor)[0]
