"""What cannot be solved for in the expression of h, found by bisection between a landscape's probes."""

from collections.abc import Callable

import numpy as np

from quenched.numerics.roots import bisect
from quenched.sites.runtime.probes import ProbedEnergy
from quenched.support.arrays import Array, Indices, Mask, pad_by_owner, stack_values

_HALVINGS = 70
_OVERFLOWING = 1e30


def hidden_kinks(landscape: ProbedEnergy) -> Array:
    """The zeros of the switches, and the ends of the range where h is real."""

    def tests(*arguments: Array) -> list[Mask]:
        found = [value > 0 for value in landscape.formulas.switches(*arguments)]
        return [*found, np.isnan(landscape.formulas.energy(*arguments)[0])] if landscape.undefined.any() else found

    _, right, column, _ = _crossings(landscape, tests)
    return pad_by_owner(right, column, len(landscape.columns))


def hidden_landmarks(landscape: ProbedEnergy) -> tuple[Array, Array]:
    """The centres and widths of the bends at the zeros of the residuals, where the probes are too far apart."""
    _, centres, column, gap = _crossings(landscape, lambda *at: [x > 0 for x in landscape.formulas.residuals(*at)])
    steps = gap * 2.0 ** np.arange(-40, 3)[:, None]
    middle = landscape.energy(centres, column)
    change = np.fmax(*(np.abs(landscape.energy(centres + side * steps, column) - middle) for side in (-1, 1)))
    level = np.minimum(change.max(axis=0) / 2, 1.0)
    widths = np.where(change > level, steps, np.inf).min(axis=0)
    narrow = (widths < gap / 2) & (level > 1e-9 * (1 + np.abs(middle)))
    centres, widths = (pad_by_owner(x[narrow], column[narrow], len(landscape.columns)) for x in (centres, widths))
    return centres, widths


def trusted_range(landscape: ProbedEnergy) -> Array | None:
    """Bounds on f, short of where rounding makes a finite h infinite, as in -ln(1 - tanh(f)^2). None if there are none.

    A true wall is at a kink or a switch, and an overflow is too high for any minimum to be near it.
    """
    formulas = landscape.formulas
    left, right, column, _ = _crossings(landscape, lambda *at: [formulas.energy(*at)[0] < np.inf], halvings=24)
    low, high = landscape.energy(left, column), landscape.energy(right, column)
    false = np.minimum(low, high) < _OVERFLOWING
    switches = (formulas.switches(f, *landscape.labels[:, column], *landscape.parameters) for f in (left, right))
    for before, after in zip(*switches, strict=True):
        false &= (before > 0) == (after > 0)
    if not false.any():
        return None
    wall, column, rising = left[false], column[false], (low < high)[false]
    # The digits are lost some way before the wall. A bowl's floor can be flat, so measure from its nearer end.
    floor = landscape.values[:, column] <= landscape.lowest[column] + 1
    margin = 0.3 * np.where(floor, np.abs(landscape.probes[:, column] - wall), np.inf).min(axis=0)
    bounds = np.array([[-np.inf], [np.inf]]).repeat(len(landscape.columns), axis=1)
    np.maximum.at(bounds[0], column[~rising], (wall + margin)[~rising])
    np.minimum.at(bounds[1], column[rising], (wall - margin)[rising])
    return bounds


def _crossings(
    landscape: ProbedEnergy, tests: Callable[..., list[Mask]], halvings: int = _HALVINGS
) -> tuple[Array, Array, Indices, Array]:
    """Brackets in which one of the `tests` changes away from a kink, their columns, and their widths at the start."""

    def signs(f: Array, column: Indices) -> Array:
        return stack_values(tests(f, *landscape.labels[:, column], *landscape.parameters), f.shape)

    at_probes = signs(landscape.probes, landscape.columns)
    test, row, column = np.nonzero((at_probes[:, 1:] != at_probes[:, :-1]) & np.isnan(landscape.between))
    left, right, each = landscape.probes[row, column], landscape.probes[row + 1, column], np.arange(len(row))
    gap = right - left
    side = at_probes[test, row, column]
    left, right = bisect(lambda f: signs(f, column)[test, each] == side, left, right, halvings)
    return left, right, column, gap
