"""How many examples a student can fit under hard constraints (Gardner), or separate (Candes and Sur)."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from quenched.codegen import vectorise
from quenched.distributions.spectrum import Spectrum
from quenched.expressions import symbols
from quenched.numerics.rules import normal_pdf
from quenched.solvers.site import Site
from quenched.support.arrays import Array


def capacity(
    support: Callable[[Array], tuple[Array, Array]], spectrum: Spectrum, intercept: bool, *, enough: float
) -> float:
    """The largest size at which the constraints can be met, or some size above `enough` if that is within it.

    Take a student whose part orthogonal to the teacher has length 1 / t, and let w / t be its field. By Gordon's
    theorem, m examples can be fitted if m E[distance(w, t support(y))^2] < rank for some such student. That average is
    convex in t, in the student's slope and in its intercept. It is 1/2 for a margin with random labels.
    """
    field, y, weight = spectrum.label_nodes()
    lower, upper = (np.broadcast_to(bound, y.shape) for bound in support(y))
    if not (np.isfinite(lower).any() or np.isfinite(upper).any()):
        return math.inf
    rho = spectrum.teacher_power
    seen = float((spectrum.degeneracies * spectrum.teacher**2)[spectrum.eigenvalues > 0].sum())
    # The student follows only the part of the teacher in its span, and the rest acts as noise on its field.
    unseen = max(rho - seen, 0) / seen if seen else 0.0
    field = field / math.sqrt(rho) if seen else 0 * field
    target = math.log(spectrum.rank / enough)

    def objective(point: Array) -> tuple[float, Array]:
        slope, offset, t = point
        spread = math.sqrt(1 + unseen * slope**2)
        value, gradient = 1e-300, np.zeros(3)
        for side, bound in ((1, lower), (-1, upper)):
            on = np.isfinite(bound)
            gap = side * (t * bound[on] - slope * field[on] - offset)
            u = np.clip(gap / spread, -37, 37)
            first = gap * ndtr(u) + spread * normal_pdf(u)
            value += weight[on] @ np.maximum(gap * first + spread**2 * ndtr(u), 0)
            pull = 2 * side * weight[on] * first
            gradient += [2 * unseen * slope * (weight[on] @ ndtr(u)) - pull @ field[on], -pull.sum(), pull @ bound[on]]
        # A flat floor ends the search as soon as the answer is known to be "enough".
        return (math.log(value), gradient / value) if math.log(value) > target - 1 else (target - 1, np.zeros(3))

    bounds = [(None, None), (None, None) if intercept else (0, 0), (0, None)]
    options = {"ftol": 1e-13, "gtol": 1e-12, "maxiter": 500}
    best = minimize(objective, [1.0, 0.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return spectrum.rank / math.exp(best.fun)


def free_directions(model: Site, y: Array) -> tuple[Array, Array]:
    """Bounds on the changes of f that never raise a convex h: 0 on a side where it grows, and else infinite.

    With no ridge, the estimate exists just if no student but 0 keeps within them on every example. So the size above
    which it exists is their `capacity`.
    """
    known = model.likelihood.parameters
    energy = vectorise(model.likelihood.energy, [symbols.f, symbols.y, *known.values()])
    values, bounds = [model.parameters[name] for name in known], []
    for side in (-1, 1):
        near, far = (energy(side * k * (1 + np.abs(y)), y, *values) for k in (1e8, 2e8))
        bounds.append(np.where(np.isfinite(far) & (far <= near + 1e-9 * np.abs(near)), side * math.inf, 0.0))
    return bounds[0], bounds[1]
