"""The step that the fixed-point loop takes for a spectrum.

Plain iteration needs about alpha^2 passes for a perceptron, and never settles at an interpolation peak. With four
unknowns at most, a Jacobian costs little. So a step is one of implicit Euler on d state / dt = image - state, as long
as a trust radius allows. Far away it follows that flow, and so leaves unstable fixed points. Nearby it is Newton's
step, whose length estimates the error that is left.
"""

from dataclasses import dataclass

import numpy as np

from quenched.errors import ConvergenceError
from quenched.numerics.flows import implicit_step, max_norm
from quenched.solvers.loop import Iteration, iterate
from quenched.solvers.spectrum.equations import SpectrumEquations, is_costly
from quenched.solvers.spectrum.prior import Unknowns, named
from quenched.solvers.spectrum.quadrature import Nodes
from quenched.support.arrays import Array

_DIFFERENCE = 1e-5
_COARSE = 1e-3
_NEAR = 0.03


@dataclass(frozen=True)
class Linearisation:
    """The equations, linearised at a state. `change` and `jacobian` cover the unknowns, in `units`, over `paces`."""

    state: Array
    units: Array
    paces: Array
    change: Array
    jacobian: Array
    nodes: Nodes | None
    error: float


def find_fixed_point(
    equations: SpectrumEquations, start: Unknowns, tolerance: float, max_iterations: int
) -> Iteration[Linearisation]:
    """Run the loop from `start`."""
    return iterate(
        _Stepper(equations, tolerance),
        np.array(equations.complete(start)),
        tolerance=tolerance,
        max_iterations=max_iterations,
        residual=lambda state, image, output: output.error,
        memory=0,
        patience=max_iterations + 1,
    )


class _Stepper:
    def __init__(self, equations: SpectrumEquations, tolerance: float) -> None:
        self.equations, self.tolerance = equations, tolerance
        self.radius = 1.0
        self.anchor: Linearisation | None = None
        self.step: Array = np.zeros(0)
        self.shift = 0.0
        self.nodes: Nodes | None = None
        self.placed_at: Unknowns | None = None
        self.fine, self.last_length = equations.one_site, np.inf

    def __call__(self, state: Array) -> tuple[Array, Linearisation]:
        try:
            with np.errstate(all="ignore"):
                current = self._linearise(state)
                accepted = self._judge(current)
        except (ArithmeticError, np.linalg.LinAlgError, ConvergenceError):
            if self.anchor is None:
                raise
            accepted, self.radius = False, max_norm(self.step) / 4
        if accepted:
            self.anchor = current
        anchor = self.anchor
        assert anchor is not None
        self.step, self.shift = implicit_step(anchor.jacobian, anchor.change, self.radius)
        image = anchor.state.copy()
        image[self.equations.free] += self.step * anchor.units
        return np.array(self.equations.complete(named(image))), anchor

    def _linearise(self, state: Array) -> Linearisation:
        equations, free = self.equations, self.equations.free
        here = named(state)
        units = np.array(equations.units(here))
        self._place_nodes(here)
        moved = [equations.complete(named(state + _DIFFERENCE * row)) for row in np.diag(units)[free]]
        old = self._good_jacobian()
        changes = (equations.changes([here, *moved] if old is None else [here], self.nodes) / units)[:, free]
        if not np.isfinite(changes).all():
            raise FloatingPointError
        change, jacobian = changes[0], (changes[1:] - changes[0]).T / _DIFFERENCE if old is None else old
        # Each unknown gets a pace of its own, or the stiffest would run far ahead while the slowest creeps.
        paces = np.abs(jacobian).max(axis=1) + 0.1 * np.abs(change) + 1e-14
        error = max(
            max_norm(change), max_norm(np.linalg.lstsq(jacobian / paces[:, None], change / paces, rcond=1e-13)[0])
        )
        if not self.fine and error <= self.tolerance:
            error = 2 * self.tolerance
        return Linearisation(state, units[free], paces, change / paces, jacobian / paces[:, None], self.nodes, error)

    def _good_jacobian(self) -> Array | None:
        """The last Jacobian, where a new one is costly and steps are small and shrinking fast."""
        equations, anchor, length = self.equations, self.anchor, max_norm(self.step)
        shrinking, self.last_length = length < min(_NEAR, self.last_length / 10), length or np.inf
        if anchor is None or self.nodes is None or not (shrinking and is_costly(equations.model, equations.channel)):
            return None
        return anchor.jacobian * anchor.paces[:, None]

    def _place_nodes(self, state: Unknowns) -> None:
        """Coarse nodes serve on the way. Near the end, fine ones are placed, and kept so that the map is smooth."""
        if self.equations.one_site:
            return
        near = self.anchor is not None and max_norm(self.step) < _NEAR
        fine = self.fine or near or self.tolerance >= _COARSE
        kept = self.placed_at if fine == self.fine else None
        if kept is not None and self.equations.drift(state, kept) < (0.05 if fine else 0.5):
            return
        self.nodes = self.equations.nodes(state, self.tolerance if fine else _COARSE)
        self.placed_at, self.fine = state, fine

    def _judge(self, current: Linearisation) -> bool:
        """Whether to keep the last step, by how much of it the linear model would take back. Sets the radius."""
        anchor, length = self.anchor, max_norm(self.step)
        if anchor is None or length < 1e-3:
            self.radius = max(self.radius, 4 * length)
            return True
        rescale = current.units * current.paces / (anchor.units * anchor.paces)
        surprise = current.change * rescale - anchor.change - anchor.jacobian @ self.step
        matrix = self.shift * np.eye(len(surprise)) - anchor.jacobian
        miss = max_norm(np.linalg.solve(matrix, surprise)) / length
        self.radius = length / 3 if miss > 1 else min(max(2 * length, self.radius), 16) if miss < 0.5 else length
        return miss <= 1
