"""The fixed point of the equations on a table. It needs only NumPy and SciPy."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from quenched.errors import ConvergenceError, InputError
from quenched.sites.runtime.probes import Generated
from quenched.sites.runtime.sites import Conjugates
from quenched.solvers.fields import NEGATIVE_VARIANCE, Coordinates, Fields, Local, find_fields
from quenched.solvers.loop import Iteration
from quenched.solvers.pool.matching import BLUNTED, Draw, Factorise, PoolPass, take_pass
from quenched.support.arrays import Array

POOL_TOLERANCE = 3e-3
POOL_ITERATIONS = 400
# The matching subtracts the square of the mean force, which can tip a few outlying rows below 0.
_MOST_NEGATIVE = 0.05
_HELD_OUT_NEGATIVE = (
    "The equations make V, which is a variance, negative at some held-out rows: -Q_hat is too small beside the square "
    "of the mean force, which R_hat and delta_Q_hat give. Use sampling='population', or a smaller size."
)


def prior_scale(diagonal: Array) -> Array:
    """K(x, x) as the unit of each row's guards. A row where the prior vanishes borrows the table's mean."""
    if diagonal.min() < 0 or diagonal.max() == 0:
        raise InputError(f"The kernel is no covariance: K(x, x) ranges from {diagonal.min():g} to {diagonal.max():g}.")
    return np.where(diagonal > 0, diagonal, diagonal.mean())


def check_positive_semidefinite(K: Array) -> None:
    """Refuse a Gram matrix with an eigenvalue further below zero than single-precision rounding explains."""
    try:
        np.linalg.cholesky(K + 1e-7 * np.trace(K) / np.sqrt(len(K)) * np.eye(len(K)))
    except np.linalg.LinAlgError:
        lowest = np.linalg.eigvalsh(K)[0]
        raise InputError(f"The kernel is not positive semi-definite: it has the eigenvalue {lowest:.3g}.") from None


def prior_fields(prior: Array, quadratic: bool = False) -> Fields:
    """A cold start. Some variance smooths any kinks of h, on which the first pass could otherwise land."""
    return Fields(np.zeros_like(prior), (0.0 if quadratic else 0.1) * prior, prior)


def pool_draw(
    size: float, rows: int, rule: Generated | None, replaced: Collection[str], plain: bool, intercept: bool = False
) -> Draw:
    """Holdout if there is a `rule`, and else population sampling. `replaced` lists the keys that a user changed."""
    if rule is not None and (changed := [key for key in replaced if key in Fields._fields]):
        raise InputError(
            f"This theory replaces {', '.join(changed)} in order_parameters=, which describe drawing with replacement "
            "and not held-out rows. They need sampling='population'; for holdout, replace only equations=."
        )
    return Draw(size, size / (rows - (rule is not None)), rule, plain, intercept)


def find_pool_fields(
    local: Callable[[Fields], Local],
    factorise: Factorise,
    draw: Draw,
    prior: Array,
    start: Fields,
    *,
    tolerance: float,
    max_iterations: int,
    damping: float = 1.0,
    quadratic: bool = False,
) -> Iteration[PoolPass]:
    """Iterate `take_pass`.

    Two short cuts apply when h is `quadratic`, so that V obeys a linear equation and the equations are cheap: see
    `take_pass` and `_overall_growth`. If a site had to be blunted, a second run goes on without that.
    """

    def where_finite(fields: Fields) -> Local:
        try:
            return local(fields)
        except ConvergenceError as error:  # the loop steps back from this one
            raise FloatingPointError(str(error)) from error

    def run(start: Fields, passes: int, literal: bool) -> Iteration[PoolPass]:
        side = _PoolPrior(factorise, draw, prior, where_finite if quadratic else None, literal)
        with np.errstate(all="ignore"):
            return find_fields(
                where_finite, side, start, variance=prior, tolerance=tolerance, max_iterations=passes, damping=damping
            )

    held = run(start, max_iterations, False)
    if not held.converged or not _is_sharper(held.last, draw, BLUNTED):
        return held
    freed = run(held.last.fields, max_iterations - held.iterations, True)
    return replace(freed, output=freed.output or held.output, iterations=held.iterations + freed.iterations)


def _is_sharper(last: PoolPass, draw: Draw, level: float) -> bool:
    """Whether 1 - p G A is below `level` at some row. Plain equations take it below 0 only by their own error."""
    stiffness, variance = last.sites.stiffness, last.sites.variance
    return not draw.plain and bool(((stiffness > 0) & (variance * stiffness < level)).any())


def why_impossible(last: PoolPass | None, draw: Draw, converged: bool) -> str:
    """What replaced equations can ask for that no Gaussian measure has, or nothing."""
    if last is not None and last.negative > (_MOST_NEGATIVE if draw.holdout else 0):
        return _HELD_OUT_NEGATIVE if draw.holdout else NEGATIVE_VARIANCE
    if last is not None and not converged and _is_sharper(last, draw, 0.0):
        return (
            "At some rows delta_Q_hat takes more from the variance G than there is, so no Gaussian site matches a "
            "held-out row. Use sampling='population', or a smaller size."
        )
    return ""


def negative_warning(last: PoolPass) -> str | None:
    if not last.negative:
        return None
    return (
        f"The equations make V negative at {np.count_nonzero(last.fields.V == 0)} of the rows, by {last.negative:.2%}"
        " of its total. It was held at 0 there, so this is not quite their solution."
    )


@dataclass(frozen=True)
class _PoolPrior:
    """The `PriorSide` on a table. Only a quadratic h has `refresh`."""

    factorise: Factorise
    draw: Draw
    prior: Array
    refresh: Callable[[Fields], Local] | None
    literal: bool

    @property
    def _balances(self) -> bool:
        """Whether there is an intercept that a single step does not find."""
        return self.draw.intercept and self.refresh is None

    def respond(self, local: Local, fields: Fields) -> tuple[Fields, PoolPass]:
        last = take_pass(
            fields, local, self.factorise, self.draw, self.prior, refresh=self.refresh, literal=self.literal
        )
        if self.refresh is not None:
            return last.fields._replace(V=last.fields.V * _overall_growth(fields.V, last)), last
        return _within_reach(last.fields, fields, self.prior) if self.draw.intercept else last.fields, last

    def residual(self, state: Coordinates, image: Coordinates, last: PoolPass) -> float:
        """The largest root mean square change: of ln G, or of R or V against the typical error and the row's own V.

        With an intercept it is at least the share of the forces that is out of balance.
        """
        R, V, G = last.fields
        scale = error_unit(last.fields, last.local.conjugates) ** 2 + V + 1e-20 * G.mean() * self._balances
        change = np.array([(R - state.R) / np.sqrt(scale), (V - state.deviation**2) / scale, np.log(G) - state.log_G])
        moved = float(np.sqrt(np.einsum("ij,ij->i", change, change).max() / len(R)))
        return max(moved, _imbalance(last, self.draw)) if self._balances else moved

    def mixing_weights(self, image: Coordinates, last: PoolPass) -> Coordinates:
        return Coordinates(np.ones(1), np.ones(1), np.array([error_unit(last.fields, last.local.conjugates)]))


def _within_reach(image: Fields, fields: Fields, prior: Array) -> Fields:
    """Shorten a step that leaves the range which the sites have seen.

    No prior holds an intercept. Its step is Newton's, the mean force over the mean stiffness, and that has no bound
    where h is nearly straight.
    """
    reach = 3 * np.sqrt(np.mean(fields.V + prior))
    R = np.clip(image.R, fields.R - reach, fields.R + reach)
    return Fields(R, np.minimum(image.V, fields.V + reach**2), np.minimum(image.G, 10 * (fields.G + prior)))


def _imbalance(last: PoolPass, draw: Draw) -> float:
    """The mean force over its root mean square. It is 0 at the best intercept, and does not fall as R runs away."""
    loads, rate = last.local.loads, np.broadcast_to(draw.rate, len(last.drive))
    # Where the labels are fitted exactly, the forces are those of rounding.
    rounding = 1e-12 * loads.potentials[0] ** 2 * (last.fields.R**2 + last.fields.G)
    power = rate @ (np.abs(loads.noise) + loads.force**2 + rounding)
    return float(abs(rate @ loads.force) / np.sqrt(power * rate.sum())) if power > 0 and draw.plain else 0.0


def _overall_growth(before: Array, last: PoolPass) -> float:
    """The factor by which V would go on changing if it kept its shape: the sum of the series for its slowest mode."""
    total = last.sites.noise.sum()
    old, new = (total - last.sites.feedback @ V for V in (before, last.fields.V))
    return old / new if 0.1 * total < new and 0.5 * new < old < 2 * new else 1.0


def error_unit(fields: Fields, conjugates: Conjugates) -> float:
    """How far a prediction typically is from what its label asks for, or the size of a prediction if that is less."""
    R, V, G = fields
    size = (R @ R + V.sum()) / len(R)
    stiffness, power = conjugates.delta_Q_hat @ conjugates.delta_Q_hat, -conjugates.Q_hat.sum()
    misfit = power / stiffness if stiffness > 0 and power > 0 else size
    # The first floor is the rounding of R. The second serves where R and V vanish, as for targets that are all zero.
    return float(np.sqrt(max(min(size, misfit), 1e-16 * size, 1e-40 * G.mean())))
