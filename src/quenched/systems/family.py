"""A free energy and its gradient as plain functions, and the checks on a solve."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quenched.errors import ConvergenceError, InputError
from quenched.sites.runtime.nested import Supplier
from quenched.sites.runtime.probes import Generated
from quenched.support.arrays import Array, Numbers, stack_values
from quenched.support.checks import by_name, real_number
from quenched.systems.chart import Chart
from quenched.systems.newton import find_root, listed
from quenched.systems.seam import Columns, Values

QUADRATURE_TOLERANCE = 1e-11


class Stationarity:
    """Each function takes the supplier, the unknowns and the parameters, in order, and gives a list.

    `gradient` has a derivative for each unknown, `ranges` two ends for each, and `domain` what is negative where the
    free energy is not real.
    """

    flows = False
    unknowns: Sequence[str] = ()

    def __init__(
        self,
        unknowns: Sequence[str],
        parameters: Sequence[str],
        supplier: Supplier | None,
        functions: Mapping[str, Generated],
    ) -> None:
        self.unknowns, self.parameters, self.supplier, self.functions = unknowns, parameters, supplier, functions

    def call(self, function: str, state: Mapping[str, Numbers]) -> Array:
        """The results of one function, stacked. An unknown that `state` lacks counts as NaN."""
        values = [np.asarray(state.get(name, np.nan), dtype=float) for name in (*self.unknowns, *self.parameters)]
        with np.errstate(all="ignore"):
            results = self.functions[function](self.supplier, *values)
        return stack_values(results, np.broadcast_shapes(*(value.shape for value in values)))

    def bounds(self, name: str, earlier: Columns, parameters: Values) -> tuple[Numbers, Numbers]:
        row = 2 * self.unknowns.index(name)
        state: dict[str, Numbers] = {**parameters, **earlier}
        low, high = self.call("ranges", state)[row : row + 2]
        return low, high

    def residuals(self, unknowns: Columns, parameters: Values) -> Array:
        state: dict[str, Numbers] = {**parameters, **unknowns}
        return np.where((self.call("domain", state) < 0).any(axis=0), np.nan, self.call("gradient", state))

    def value(self, unknowns: Values, parameters: Values) -> float:
        return float(self.call("free_energy", {**parameters, **unknowns})[0])

    def read(self, parameters: Mapping[str, float] | None) -> dict[str, float]:
        """A finite number for each parameter, and for nothing else."""
        values = _numbers(parameters, "parameters", self.parameters, "parameters")
        if missing := [name for name in self.parameters if name not in values]:
            raise InputError(f"No value is given for the parameter{'s' * (len(missing) > 1)} {', '.join(missing)}.")
        return {name: values[name] for name in self.parameters}

    def root(self, parameters: Values, init: Mapping[str, float] | None) -> dict[str, float]:
        """The stationary point that `init` leads to. The free energy has a value there."""
        start = _numbers(init, "init", self.unknowns, "unknowns")
        try:
            found = find_root(self, parameters, start)
        except ConvergenceError:
            chart = Chart(self, parameters, start)
            if not math.isfinite(self.value(first := chart.values(chart.start, parameters), parameters)):
                raise InputError(
                    f"The free energy is not finite and real at the start, {listed({**first, **parameters})}. Give "
                    "another init, or narrow the ranges to where its logarithms, roots and averages exist."
                ) from None
            if np.isnan(chart.residuals(chart.start[:, None], parameters)).any():
                raise ConvergenceError(
                    f"The equations are undefined at the start, {listed({**first, **parameters})}. One divides by 0, "
                    "holds an average that diverges or overflows, or differentiates a proximal map that is not convex."
                ) from None
            raise
        if not math.isfinite(self.value(found, parameters)):
            raise ConvergenceError(
                f"The equations hold at {listed({**found, **parameters})}, but the free energy is not finite and real "
                "there. Start elsewhere, or narrow the ranges."
            )
        return found


def _numbers(given: Mapping[str, float] | None, argument: str, names: Sequence[str], kind: str) -> dict[str, float]:
    pairs = by_name(given, argument, f"the names of {kind} to numbers").items()
    values = {getattr(key, "name", key): value for key, value in pairs}
    if strangers := [name for name in values if name not in names]:
        raise InputError(f"{argument} names {strangers[0]!r}, but the {kind} are: {', '.join(names) or 'none'}.")
    return {name: real_number(value, name) for name, value in values.items()}


class StationaryPoint(dict[str, float]):
    """The unknowns by name. `value` is the free energy."""

    value: float


def stationary_point(
    family: Stationarity, parameters: Mapping[str, float] | None, init: Mapping[str, float] | None
) -> StationaryPoint:
    """A whole solve, with its checks."""
    values = family.read(parameters)
    point = StationaryPoint(family.root(values, init))
    point.value = family.value(point, values)
    return point
