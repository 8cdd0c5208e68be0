"""What `select` returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from quenched.kernels import Kernel
from quenched.studies.grids import describe_point, flat_columns
from quenched.support.arrays import Array
from quenched.support.display import plot_text
from quenched.support.plots import CurveDisplay, new_axes
from quenched.support.results import (
    FORMAT_VERSION,
    Cells,
    Column,
    Record,
    Result,
    as_record,
    scaled,
    unit_factors,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CRITERIA = {"loo": "leave-one-out error", "free_energy": "free energy", "error": "predicted error"}
SHOWN_POINTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """Scores on a grid, where lower is better. `scores` has one axis for each name of `grid`, and NaN where it failed.

    `kernel` and `parameters` hold the best point, ready for `learning_curve`. `on_edge` lists the names whose best
    value is the least or the greatest tried.
    """

    criterion: str
    grid: dict[str, Array]
    scores: Array
    standard_errors: Array | None
    best: dict[str, float]
    best_score: float
    kernel: Kernel
    parameters: dict[str, float]
    on_edge: list[str]
    failures: list[str]
    settings: Record
    warnings: list[str]

    def _columns(self) -> list[tuple[str, Column]]:
        return flat_columns(self.grid, [("score", self.scores), ("standard_error", self.standard_errors)])

    def to_dict(self) -> Record:
        """Ready for JSON: the score of a failed point is None."""
        plain = ("criterion", "best", "best_score", "parameters", "on_edge", "failures", "settings", "warnings")
        record = {"format_version": FORMAT_VERSION, **{name: getattr(self, name) for name in plain}}
        scores = {"grid": self.grid, "scores": self.scores, "standard_errors": self.standard_errors}
        return as_record(record | {"kernel": repr(self.kernel)} | scores)

    def rescaled(self, factor: float) -> Selection:
        """The same, with errors multiplied by `factor`. A free energy is not an error, and stays as it is."""
        factors = unit_factors(("scores", "standard_errors", "best_score"), factor)
        return self if self.criterion == "free_energy" else replace(self, **scaled(self, factors))

    def plot(self, ax: Axes | None = None) -> CurveDisplay:
        """The score against the first name, with a line for each value of the second. The rest are at their best."""
        ax = new_axes(ax)
        first, *others = sorted(self.grid, key=lambda name: len(self.grid[name]) == 1)
        for value in self.grid[others[0]] if others else [None]:
            point = self.best | ({others[0]: value} if others else {})
            line = tuple(slice(None) if name == first else list(self.grid[name]).index(point[name]) for name in point)
            label = plot_text(f"{others[0]} = {value:.3g}") if others else None
            (drawn,) = ax.plot(self.grid[first], self.scores[line], marker=".", label=label)
            if self.standard_errors is not None and point == self.best:
                band = self.scores[line] + np.outer([-1, 1], self.standard_errors[line])
                ax.fill_between(self.grid[first], *band, color=drawn.get_color(), alpha=0.2, linewidth=0)
        ax.plot(self.best[first], self.best_score, "k*", markersize=12, label="best")
        if self.grid[first][-1] >= 5 * self.grid[first][0] > 0:
            ax.set_xscale("log")
        ax.set(xlabel=plot_text(first), ylabel=plot_text(self._score_name()))
        ax.legend()
        return CurveDisplay(ax, ax.figure)

    def _score_name(self) -> str:
        size = f" at size {self.settings['size']:g}" if self.criterion == "error" else ""
        loss = f" ({self.settings['loss']})" if self.criterion != "free_energy" else ""
        return CRITERIA[self.criterion] + size + loss

    def _table(self) -> Cells:
        names, columns = zip(*self._columns(), strict=True)
        return list(names), np.column_stack(columns)[np.argsort(self.scores.ravel(), kind="stable")[:SHOWN_POINTS]]

    def _title(self) -> str:
        shown = f"; the best {SHOWN_POINTS} of {self.scores.size} points" * (self.scores.size > SHOWN_POINTS)
        return f"Best by {self._score_name()}: {describe_point(self.best)}{shown}"
