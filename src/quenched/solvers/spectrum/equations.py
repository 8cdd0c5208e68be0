"""The compiled system at one size, as a map from the solver's unknowns to their next values."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from quenched.distributions.channels import Channel
from quenched.numerics.rules import normal_pdf, normal_rule, order_for
from quenched.solvers.intercept import balancing_level
from quenched.solvers.site import Site
from quenched.solvers.spectrum import threshold
from quenched.solvers.spectrum.prior import LEAST_NOISE, Student, StudentSide, Unknowns
from quenched.solvers.spectrum.quadrature import Examples, NodeLayout, Nodes, Probe, Switch
from quenched.support.arrays import Array

_CHEAP_TOLERANCE = 1.5e-3


class SpectrumEquations:
    """The map from the `Unknowns` to their next values. An intercept starts at `origin`."""

    def __init__(
        self, model: Site, channel: Channel, prior: StudentSide, size: float, intercept: bool, origin: float = 0.0
    ) -> None:
        self.model, self.channel, self.prior, self.size, self.origin = model, channel, prior, size, origin
        #: If h depends on y - f alone and y - s is Gaussian, so is y - w. One site is then exact, and by Stein's lemma
        #: overlap_hat equals response_hat.
        residual = model.likelihood.depends_on_residual and model.lowering.averaged and prior.system.tied
        self.one_site = channel.additive_noise is not None and bool(residual)
        self.shortcut = None
        if channel.threshold is not None and prior.classes is None and threshold.applies(model, channel):
            self.shortcut = threshold.Threshold(model, channel.threshold, prior.rho, size)
        #: The entries of the state that are unknown.
        self.intercept, self.gain_is_free = intercept, prior.rho > 0 and not self.one_site
        self.free = np.array(Unknowns(depth=True, gain=self.gain_is_free, log_noise=True, level=intercept))

    def at(self, size: float) -> "SpectrumEquations":
        return SpectrumEquations(self.model, self.channel, self.prior, size, self.intercept, self.origin)

    def student(self, state: Unknowns) -> Student:
        return self.prior.student(self.size, state)

    def complete(self, state: Unknowns) -> Unknowns:
        """`state`, with the entries that are not unknown filled in."""
        tied = -math.expm1(-state.depth) if self.prior.gaussian else 1.0
        gain = tied if self.one_site else state.gain if self.gain_is_free else 0.0
        return state._replace(gain=gain, level=state.level if self.intercept else 0.0)

    def start(self) -> Unknowns:
        """A student that has learned a little, with a field the size of the teacher's, or of a binary label."""
        prior = self.prior
        field = 1.0 if self.channel.binary else math.sqrt(prior.rho + (self.channel.additive_noise or 0)) or 1.0
        return self.complete(prior.start(self.size, field, self.origin))

    def units(self, state: Unknowns) -> Unknowns:
        """A change in each entry of the state that changes the student's field by about its own size."""
        rho = self.prior.rho or 1.0
        if self.one_site and not self.intercept:  # only the logarithms are unknown
            return Unknowns(1.0, 1.0, 1.0, 1.0)
        student = self.student(state)
        width = field = math.sqrt(student.slope**2 * rho + student.V)
        if self.prior.pivot and self.channel.threshold is not None:
            a, _, c = self.channel.threshold
            width = min(field, 30 * (math.sqrt(student.V + student.G) + abs(student.slope * c / a)))
        # A unit that grew with the level without bound would let a level that runs away pass for converged.
        level = width + min(0.1 * abs(state.level - self.origin), 100 * (1 + math.sqrt(rho))) + 1e-6 * abs(self.origin)
        # A prior can hold the weights at 0, while their cavity fields are of any size.
        field = field if self.prior.gaussian else math.exp(state.log_noise)
        return Unknowns(1.0, max(abs(state.gain), field / math.sqrt(rho)), 1.0, level)

    def drift(self, state: Unknowns, earlier: Unknowns) -> float:
        """How far the student has moved since nodes were placed for an `earlier` state, in units of its spread."""
        now, then = self.student(state), self.student(earlier)
        moved = abs(now.slope - then.slope) * self.prior.rho**0.5 + abs(now.intercept - then.intercept)
        widths = np.abs(np.log([now.V / then.V, now.G / then.G]))
        return max(moved / (now.V**0.5 + 0.1 * self.units(state).level), float(widths.max()))

    def nodes(self, state: Unknowns, tolerance: float) -> Nodes | None:
        """The nodes that `examples` needs near `state`."""
        if self.one_site:
            return None
        return self.nodes_for(self.student(state), tolerance)

    def nodes_for(self, student: Student, tolerance: float) -> Nodes:
        if self.shortcut is not None:
            return self.shortcut.nodes(student, tolerance)
        return place_nodes(self.model, self.size, self.channel, self.prior, student, tolerance)

    def examples(self, students: list[Student], nodes: Nodes) -> Examples:
        """The local equations at the nodes, for each student."""
        if self.shortcut is not None:
            return self.shortcut.examples(students, nodes)
        slope, intercept, V, G = np.array([[s.slope, s.intercept, s.V, s.G] for s in students]).T[:, :, None]
        local = self.model.conjugates(self.size, slope * nodes.field + intercept, V, G, nodes.y)
        return Examples(nodes.weight, nodes.field, local)

    def examples_at(self, states: list[Unknowns], students: list[Student], nodes: Nodes | None) -> Examples:
        """`examples`, or with no nodes the `one_site`, whose variance holds the teacher's field and the noise."""
        if nodes is not None:
            return self.examples(students, nodes)
        intercept, V, G, lag = np.array([[s.intercept, s.V, s.G, s.lag] for s in students]).T[:, :, None]
        unlearned = self.prior.gaussian * np.exp([[-state.depth] for state in states]) + lag  # 1 - slope
        spread = V + unlearned**2 * self.prior.rho + (self.channel.additive_noise or 0.0)
        return Examples(np.ones(1), np.zeros(1), self.model.conjugates(self.size, intercept, spread, G, 0.0))

    def changes(self, states: list[Unknowns], nodes: Nodes | None) -> Array:
        """Image less state, with a row for each of `states`. The local terms are evaluated in one call."""
        students, largest, rho = self.prior.students(self.size, states), self.prior.largest, self.prior.rho or 1.0
        weight, field, local = self.examples_at(states, students, nodes)
        depth, gain, log_noise, _ = np.array(states).T
        lag = np.array([student.lag for student in students])
        response_hat, norm_hat, drift, force = self.prior.system.examples(
            self.size, rho, gain, lag, weight, field, local.delta_Q_hat, local.Q_hat, local.force, self.prior.spread
        )
        # A non-convex h can ask for a negative response on the way. This keeps the direction, and moves no fixed point.
        shrinkage = np.maximum(self.prior.gaussian + largest * response_hat, 0.05 * np.exp(depth))
        # Below this, y - R is rounding error. Two classes are never fitted that closely, however sharp the student.
        rounding = 0.0 if self.one_site else 1e-14 if self.channel.binary else 1e-8
        least = LEAST_NOISE + rounding * np.abs(gain) * math.sqrt(self.prior.rho)
        blank = self.prior.rho == 0 and self.channel.additive_noise == 0 and not self.model.quadratic
        if blank or (self.model.convex is not True and not self.one_site):
            # With every label 0, or a symmetry f -> -f, the student may be 0, and L' is then all numerical error.
            thermal = np.sqrt(largest * np.exp(-depth))
            least = least + (1e-5 * thermal if self.model.estimator == "bayes" else 1e-8 * math.sqrt(self.prior.rho))
        noise = np.hypot(largest * np.sqrt(np.abs(norm_hat)) / shrinkage, least)
        pull = largest * (drift - self.prior.pivot * force / rho) - self.prior.gaussian * gain
        steps = [np.log(shrinkage) - depth, pull / shrinkage, np.log(noise) - log_noise, largest * force / shrinkage]
        return np.stack(steps, axis=-1)


def pivot(model: Site, channel: Channel, rho: float) -> float:
    """The teacher's field at a sharp boundary between the classes, or 0 if there is none.

    A good student's boundary lies within 1 / alpha of it. Its slope and its intercept are then tied together, but its
    slope and its level at the boundary are not.
    """
    if channel.threshold is None or not model.likelihood.is_classification:
        return 0.0
    a, b, c = channel.threshold
    return -b / a if abs(c) < 0.1 * abs(a) * math.sqrt(rho) else 0.0


def first_level(model: Site, channel: Channel, rho: float, size: float) -> float:
    """Where an intercept starts: at the constant prediction on which the examples' forces balance."""
    if model.likelihood.is_classification:
        return 0.0
    fields, weights = normal_rule(6)
    labels, chances = channel.nodes(math.sqrt(rho) * fields, 1e-2)
    labels, chances = labels.ravel(), (weights[:, None] * chances).ravel()
    order = np.argsort(labels)
    middle = labels[order[np.searchsorted(chances[order].cumsum(), 0.5)]]
    rough, spread = model.with_tolerance(1e-3), rho / 4 or 1.0

    def mean_force(level: float) -> float:
        return float(chances @ rough.conjugates(size, level, spread, spread, labels).force)

    # For labels on both sides of 0 the search starts there, so that a symmetric problem stays exactly so.
    is_far = model.likelihood.moves_with_labels and chances @ (labels * middle > 0) > 0.9
    return balancing_level(mean_force, float(middle * is_far), math.sqrt(spread), model.derivation.describe())


def is_costly(model: Site, channel: Channel) -> bool:
    """Whether there are three nested integrals or more: over s, over y and inside the model."""
    return not channel.binary and not model.lowering.closed_form


def place_nodes(
    model: Site,
    size: float,
    channel: Channel,
    prior: StudentSide,
    student: Student,
    tolerance: float,
    switches: Sequence[Switch] = (),
) -> Nodes:
    """Nodes over s and y that resolve the local terms."""
    order = order_for(tolerance)
    if is_costly(model, channel) and not channel.discrete:
        # The error of a panel falls geometrically with the order, so a cheap rule can choose the panels.
        tolerance = max(tolerance, min(tolerance ** (4 / order), _CHEAP_TOLERANCE))
    model = model.with_tolerance(max(tolerance / 10, model.tolerance))
    return NodeLayout(channel, prior, student, tolerance, switches).nodes(
        probe(model, size, channel, student), order=order
    )


def probe(model: Site | None, size: float, channel: Channel, student: Student) -> Probe:
    """The integrands that nodes must resolve: those of the equations, and the zero-one or the absolute error.

    Without a model, only the error.
    """
    spread = math.sqrt(student.V)

    def values(field: Array, y: Array) -> Array:
        R = student.mean(field)
        if channel.binary:
            error = ndtr(-y * R / spread)
        else:
            distance = np.minimum(np.abs(y - R) / spread, 30)
            error = np.abs(y - R) + 2 * spread * (normal_pdf(distance) - distance * ndtr(-distance))
        if model is None:
            return error[None]
        local = model.conjugates(size, R, student.V, student.G, y)
        # The root mean square of the force sets the scale for its mean, which may be all rounding error.
        return np.array([local.force + 2 * np.sqrt(np.abs(local.Q_hat)), local.delta_Q_hat, local.Q_hat, error])

    return values
