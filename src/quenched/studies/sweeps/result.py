"""What a sweep returns."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from quenched.errors import InputError
from quenched.studies.grids import GridRun, flat_columns, point_at
from quenched.support.arrays import Array
from quenched.support.display import plot_text
from quenched.support.plots import CurveDisplay, new_axes
from quenched.support.results import (
    Cells,
    Column,
    Record,
    Result,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUANTITIES = (
    *("test_error", "train_error", "posterior_variance", "train_posterior_variance", "free_energy"),
    *("support_fraction", "margin", "intercept", "overlap", "norm", "response"),
    *("overlap_hat", "norm_hat", "response_hat", "replicon", "spread", "residual", "iterations"),
)
_MOST_SHOWN = 40


class Sweep(Result):
    """Results on a grid. Each quantity of a `Solution` is an attribute, with one axis for each name of `grid`.

    It is NaN where `converged` is false, and None if it does not apply. `sweep[name]` gives the same, and the averages
    that were asked for. `failures` says why each failed point failed.
    """

    def __init__(self, run: GridRun, settings: Record) -> None:
        self.grid, self.settings, self._numbers = run.axes, settings, run.columns
        self.converged, self.failures = run.converged, run.failures
        doubts = run.messages(lambda outcome: " ".join(outcome.warnings))
        self.warnings = [
            f"{len(messages)} of {self.converged.size} points {what}. {messages[0]}"
            for messages, what in ((self.failures, "failed, and are NaN"), (doubts, "have a warning"))
            if messages
        ]

    def __getattr__(self, name: str) -> Any:
        if name in QUANTITIES:
            return self._numbers.get(name)
        raise AttributeError(f"A Sweep has no attribute {name!r}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *QUANTITIES]

    def __getitem__(self, name: str) -> Array:
        if name not in self._numbers:
            raise InputError(f"This sweep has no {name!r}. It has {', '.join(self._numbers)}.")
        return self._numbers[name]

    def best(self, quantity: str = "test_error") -> dict[str, float]:
        """The point of the grid at which `quantity` is least."""
        return point_at(self.grid, np.unravel_index(np.nanargmin(self[quantity]), self.converged.shape))

    def _columns(self) -> Iterable[tuple[str, Column]]:
        return self._flat([*self._numbers])

    def plot(self, quantity: str = "test_error", *, ax: Axes | None = None) -> CurveDisplay:
        """`quantity` against the first name, with a line for each value of the others. A cross marks a failed point."""
        values, ax = self[quantity], new_axes(ax)
        (first, x), *others = self.grid.items()
        order = np.argsort(x)
        for rest in np.ndindex(values.shape[1:]):
            label = ", ".join(f"{name} = {axis[i]:.3g}" for (name, axis), i in zip(others, rest, strict=True))
            (line,) = ax.plot(x[order], values[(order, *rest)], marker=".", label=plot_text(label) or None)
            failed = x[~self.converged[(slice(None), *rest)]]
            ax.plot(failed, 0 * failed + 0.02, "x", color=line.get_color(), transform=ax.get_xaxis_transform())
        # Values that are evenly spaced in their logarithm are shown that way.
        if x.min() > 0 and x.max() >= 10 * x.min() and np.median(x) < (3 * x.min() + x.max()) / 4 + x.max() / 10:
            ax.set_xscale("log")
        finite = values[np.isfinite(values)]
        if finite.size and finite.max() >= 30 * finite.min() > 0:
            ax.set_yscale("log")
        name = quantity.replace("_", " ") + (f" ({self.settings['loss']})" if quantity.endswith("_error") else "")
        ax.set(xlabel=plot_text(first), ylabel=plot_text(name), title=plot_text(self._model()))
        if others:
            ax.legend()
        return CurveDisplay(ax, ax.figure)

    def _flat(self, names: list[str]) -> list[tuple[str, Column]]:
        return flat_columns(self.grid, [*((name, self[name]) for name in names), ("converged", self.converged)])

    def _title(self) -> str:
        return f"Sweep of {self._model()}"

    def _model(self) -> str:
        size = "" if self.settings["size"] is None else f", at size {self.settings['size']:g}"
        return f"{self.settings['likelihood']} ({self.settings['estimator']}){size}"

    def _table(self) -> Cells:
        shown = [name for name in self._numbers if name in QUANTITIES[:2] or name not in QUANTITIES]
        names, columns = zip(*self._flat(shown), strict=True)
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        if len(rows) > _MOST_SHOWN:
            rows[_MOST_SHOWN // 2 : -_MOST_SHOWN // 2] = [("...",) * len(names)]
        return list(names), rows
