"""Grids of parameter values, as `select` and `sweep` take them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from quenched.errors import InputError
from quenched.support.arrays import Array
from quenched.support.checks import finite_array


def read_grid(
    grid: Any, owners: Mapping[str, Iterable[str]], *, preferred: str
) -> tuple[dict[str, Array], dict[str, tuple[str, str]]]:
    """For each key of `grid`, its values, and the owner and the name of the parameter that it stands for.

    A key is "NAME" or "OWNER.NAME". A bare name that several owners have is the `preferred` one's, or else refused.
    """
    if not isinstance(grid, Mapping) or not grid:
        raise InputError(f"grid must map names to lists of values, as in {{'noise': [0.1, 1, 10]}}, not {grid!r}.")
    known = [(owner, name) for owner, names in owners.items() for name in names]
    axes: dict[str, Array] = {}
    targets: dict[str, tuple[str, str]] = {}
    for given_key, given in grid.items():
        key = str(given_key)
        matches = [(owner, name) for owner, name in known if key in (name, f"{owner}.{name}")]
        matches = [match for match in matches if match[0] == preferred] or matches
        if not matches:
            listed = ", ".join(dict.fromkeys(name for _, name in known)) or "none"
            raise InputError(f"There is no parameter {key!r} to vary. There are: {listed}.")
        if len(matches) > 1:
            choices = " or ".join(repr(f"{owner}.{name}") for owner, name in matches)
            raise InputError(f"More than one parameter is called {key!r}. Write {choices}.")
        if matches[0] in targets.values():
            raise InputError(f"The grid names {matches[0][1]!r} twice. Keep one of the two.")
        values = np.atleast_1d(finite_array(given, f"The grid of {key}"))
        if values.ndim != 1 or not values.size:
            raise InputError(f"The grid of {key} must be a list of at least one number, but has shape {values.shape}.")
        axes[key], targets[key] = values, matches[0]
    return axes, targets


def fixed_parameters(parameters: Any) -> dict[str, float]:
    """The likelihood's parameters that are not on the grid."""
    if parameters is not None and not isinstance(parameters, Mapping):
        raise InputError(f"parameters must map names to numbers, as in {{'noise': 0.1}}, not {parameters!r}.")
    return dict(parameters or {})


def flat_columns(grid: Mapping[str, Array], columns: Iterable[tuple[str, Array | None]]) -> list[tuple[str, Array]]:
    """The grid's own columns and those of `columns` that apply, with one entry a point."""
    axes = zip(grid, np.meshgrid(*grid.values(), indexing="ij"), strict=True)
    return [(name, column.ravel()) for name, column in (*axes, *columns) if column is not None]


def describe_point(point: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in point.items())
