"""One integral in place of two, for labels y = sign(a s + b + c z) and a local potential that is smooth.

Given the student's field w, the teacher's is Gaussian, so the label's probability and its pull on s are closed. What
remains is one integral over w of the pointwise potential. It serves where E[L] itself would need quadrature.
"""

import math

import numpy as np
from scipy.special import ndtr

from quenched.distributions.labels.base import Channel
from quenched.numerics.quadrature import between_edges, settle_panels
from quenched.numerics.rules import graded_edges, normal_edges, normal_pdf, order_for
from quenched.solvers.site import Site
from quenched.solvers.spectrum.prior import Student
from quenched.solvers.spectrum.quadrature import Examples, Nodes
from quenched.support.arrays import Array, Indices

_LABELS = np.array([-1.0, 1.0])
# A layer of width 1 in the student's field is thin if that field is this wide.
_WIDE = 30.0


class _ScaledNodes(Nodes):
    """Nodes whose `field` is w / G, and whose `weight` is a width in that. They move with the layers of `_layers`."""


def applies(model: Site, channel: Channel) -> bool:
    """A kink of h under map, or a second minimum, would put a jump or a delta function in L''."""
    if channel.threshold is None or model.lowering.closed_form or not model.lowering.averaged:
        return False
    likelihood = model.likelihood
    return model.estimator == "bayes" or (model.convex is True and not (likelihood.kinks or likelihood.switches))


class Threshold:
    """The `Examples` of `SpectrumEquations`, on nodes whose `field` is the student's, standardised."""

    def __init__(self, model: Site, threshold: tuple[float, float, float], rho: float, size: float) -> None:
        self.model, self.threshold, self.rho, self.size = model, threshold, rho, size

    def nodes(self, student: Student, tolerance: float) -> Nodes:
        a, b, c = self.threshold
        norm = math.sqrt(student.slope**2 * self.rho + student.V)
        layers = self._layers(student, norm)
        # Nodes that are scaled must still cover the tails.
        edges = normal_edges(tolerance * (1e-4 if layers else 1))
        edges = graded_edges(edges, [-student.intercept / norm, *layers], 2 / norm)
        if rate := a * student.slope * self.rho / norm:
            edges = graded_edges(
                edges, [-b / rate], 2 * math.sqrt(a * a * self.rho * student.V / norm**2 + c * c) / abs(rate)
            )

        def integrand(x: Array, label: Indices) -> Array:
            chance, field, local = self.examples([student], Nodes(x, _LABELS[label], normal_pdf(x)))
            return (chance * np.array([local.force, local.delta_Q_hat, local.Q_hat, field * local.force]))[:, 0]

        order = order_for(tolerance)
        label, x, width = settle_panels(integrand, between_edges(np.array([edges, edges])), order, tolerance).nodes(
            order
        )
        if layers:
            return _ScaledNodes((student.intercept + norm * x) / student.G, _LABELS[label], width * norm / student.G)
        return Nodes(x, _LABELS[label], width * normal_pdf(x))

    def _layers(self, student: Student, norm: float) -> list[float]:
        """Under map, L'' drops from 1 / G to 0 at w = G h', for the slope h' that h tends to. In standard units."""
        if self.model.estimator != "map" or norm < _WIDE:
            return []
        far = self.model.pointwise(student.intercept - 50 * norm * _LABELS, student.G, _LABELS)
        fields = [w for w in -student.G * far.slope if abs(w) > _WIDE]
        return [x for w in fields if abs(x := (w - student.intercept) / norm) < 8]

    def examples(self, students: list[Student], nodes: Nodes) -> Examples:
        """The system is linear in s, so a node may stand for the mean of s, given its field and its label."""
        x, y, weight = nodes.field, nodes.y, nodes.weight
        a, b, c = self.threshold
        slope, intercept, V, G = np.array([[s.slope, s.intercept, s.V, s.G] for s in students]).T[:, :, None]
        norm = np.sqrt(slope**2 * self.rho + V)
        if isinstance(nodes, _ScaledNodes):
            x = (G * x - intercept) / norm
            weight = weight * G / norm * normal_pdf(x)
        # Given w, s / rho has the mean `follows`, and s has the variance rho times `unexplained`.
        follows, unexplained = slope * x / norm, V / norm**2
        width = np.sqrt(a * a * self.rho * unexplained + c * c) + 1e-300
        margin = np.clip(y * (a * self.rho * follows + b) / width, -37, 37)
        chance = ndtr(margin)
        field = self.rho * (follows + y * a * unexplained * (normal_pdf(margin) / chance) / width)
        return Examples(weight * chance, field, self.model.conjugates(self.size, intercept + norm * x, 0.0, G, y))
