"""The solution of a spin model at one value of its parameters."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from quenched.models.search.solving import Solved
from quenched.support.display import plot_text
from quenched.support.plots import CurveDisplay, new_axes
from quenched.support.results import Cells, ColumnValues, Record, Result
from quenched.systems.newton import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCALARS = ("free_energy", "energy", "entropy", "magnetisation", "self_overlap", "replicon")


class State(Result):
    """A solution of a model's replica equations.

    Attributes:
        free_energy, energy, entropy: Each a spin. The ground state has no entropy, and its two energies are one.
        overlaps: They rise, and are one more than the `breakpoints`. There are fewer where steps have collapsed.
        breakpoints: They rise within (0, 1). Those of a ground state are the limits of beta times them.
        magnetisation, self_overlap: The means of s and of s^2.
        replicon: The least of `replicons`, which has one for each overlap. It is negative where more steps are needed.
        unknowns: The values of those in the printed equations, with the conjugates.
    """

    def __init__(self, solved: Solved, parameters: Mapping[str, float], breaking: int) -> None:
        self._solved = solved
        self.parameters, self.breaking, self.warnings = dict(parameters), breaking, solved.warnings
        self.free_energy, self.energy, self.entropy = solved.free_energy, solved.energy, solved.entropy
        self.overlaps, self.breakpoints, self.unknowns = solved.overlaps, solved.breakpoints, solved.unknowns
        self.magnetisation, self.self_overlap = solved.magnetisation, solved.self_overlap
        self.replicon, self.replicons = solved.replicon, solved.replicons

    def to_dict(self) -> Record:
        """The state as strict JSON, in which an infinite replicon is None."""
        lists = ("overlaps", "breakpoints", "replicons")
        return self._record("parameters", "breaking", *_SCALARS, *lists, "unknowns", "warnings")

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None) -> CurveDisplay:
        """Draw Parisi's function q(x), which is each overlap between its two breakpoints."""
        ax, frozen = new_axes(ax, (6, 4)), self.entropy is None
        end = 1.3 * self.breakpoints.max(initial=1.0) if frozen else 1.0
        name = f"{len(self.breakpoints)} step{'s' * (len(self.breakpoints) != 1)}" if label is None else label
        ax.step([0, *self.breakpoints, end], [*self.overlaps, self.overlaps[-1]], where="post", label=plot_text(name))
        ax.set(xlabel=r"$\beta x$" if frozen else "$x$", ylabel="$q$")
        ax.update_datalim([(0, 0)])
        ax.autoscale_view()
        ax.legend()
        return CurveDisplay(ax, ax.figure)

    def _columns(self) -> list[tuple[str, ColumnValues]]:
        scalars = [(name, value) for name in _SCALARS if (value := getattr(self, name)) is not None]
        return [(name, np.array([x])) for name, x in (*self.parameters.items(), *scalars, *self.unknowns.items())]

    def _title(self) -> str:
        kind = "Ground state" if self.entropy is None else "State"
        return f"{kind} at {listed({**self.parameters, 'breaking': self.breaking})}"

    def _table(self) -> Cells:
        rows = [(name, f"{value:.9g}") for name in _SCALARS if (value := getattr(self, name)) is not None]
        rows += [(name, ", ".join(f"{x:.6g}" for x in getattr(self, name))) for name in ("overlaps", "breakpoints")]
        return ("quantity", "value"), [(name.replace("_", " "), text) for name, text in rows if text]
