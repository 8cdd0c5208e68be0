"""Other fixed points at the same size. With an h that is not convex, the one first found need not be the lowest."""

import math
from collections.abc import Callable

from quenched.solvers.problem import FixedPoint
from quenched.solvers.spectrum.equations import SpectrumEquations
from quenched.solvers.spectrum.prior import Student, Unknowns

Start = Callable[[SpectrumEquations], Unknowns]

#: A start is first iterated to this tolerance, which is enough to see that it leads to a known fixed point.
SCOUTING = 3e-3
# Each example pins the field to this share of the teacher's power.
_CLOSE = 1e-3


def near_teacher(equations: SpectrumEquations) -> Unknowns:
    """The student that Bayes would give for labels that all but show the teacher's field: all three hats are equal."""
    prior = equations.prior
    hat = equations.size / (_CLOSE * (prior.rho or 1.0))
    depth = math.log1p(prior.largest * hat)
    log_noise = math.log(math.sqrt(hat) * prior.largest) - depth
    return equations.complete(Unknowns(depth, -math.expm1(-depth), log_noise, equations.origin))


def are_alike(one: Student, other: Student, rho: float, tolerance: float) -> bool:
    """Whether two students agree to the tolerance. A mirror image f -> -f is no other branch."""
    field = math.sqrt(max(one.norm, other.norm) + max(one.V, other.V))
    moved = math.sqrt(rho) * abs(abs(one.slope) - abs(other.slope)) + abs(abs(one.intercept) - abs(other.intercept))
    spreads = math.sqrt(one.V), math.sqrt(other.V)
    # A student of 0 is all numerical error, whose size means nothing.
    floor = 1e-4 * math.sqrt(rho or 1.0)
    return moved <= tolerance * field + floor and abs(spreads[0] - spreads[1]) <= tolerance * max(spreads) + floor


def lower_branch(point: FixedPoint, rivals: list[FixedPoint], tolerance: float) -> list[str]:
    """The warning, if the first of `rivals` has a lower free energy than `point`, by more than its error."""
    if not rivals or point.free_energy is None or (least := rivals[0].free_energy) is None:
        return []
    if least >= point.free_energy - tolerance * abs(point.free_energy):
        return []
    digits = next(n for n in range(3, 18) if f"{least:.{n}g}" != f"{point.free_energy:.{n}g}")
    unstable = rivals[0].replicon is not None and rivals[0].replicon < 0
    return [
        f"Another branch has a lower free energy: {least:.{digits}g} at overlap {rivals[0].numbers['overlap']:.3g},"
        f" against {point.free_energy:.{digits}g} at overlap {point.numbers['overlap']:.3g} here."
        + " Its replica symmetry is unstable, so its true free energy may be higher." * unstable
        + " It is other_branches[0] of the Solution that qn.solve returns: pass that as init= to stay on it."
    ]
