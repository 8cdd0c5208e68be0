"""Nodes over the teacher's field s and the label y, placed where the integrand needs them.

At a large size the student follows the teacher closely, so everything happens in thin layers: next to a breakpoint of
the channel, and wherever the student's field meets a kink of the likelihood. The first kind is known, and panels are
graded towards it. The second is found by halving panels until two rules agree.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from quenched.distributions.channels import Channel
from quenched.numerics.quadrature import Integrand, between_edges, settle_panels
from quenched.numerics.roots import crossings
from quenched.numerics.rules import (
    graded_edges,
    merge_edges,
    normal_edges,
    normal_pdf,
    normal_rule,
    order_for,
    subdivide,
)
from quenched.sites.runtime.sites import Conjugates
from quenched.solvers.spectrum.prior import Student, StudentSide
from quenched.support.arrays import Array, Indices

#: Maps vectors of s and y to a few rows of values, whose averages the nodes must get right.
Probe = Callable[[Array, Array], Array]
#: A function of s and y that changes sign where an observable has a kink.
Switch = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Nodes:
    """Vectors of one length."""

    field: Array
    y: Array
    weight: Array


class Examples(NamedTuple):
    """The local equations at nodes, with a row for each student. A node stands for the teacher's field `field`."""

    weight: Array
    field: Array
    conjugates: Conjugates

    def mean(self) -> Conjugates:
        return Conjugates(*((self.weight * term).sum(axis=-1) for term in self.conjugates))


class NodeLayout:
    """Places nodes for one student."""

    def __init__(
        self, channel: Channel, prior: StudentSide, student: Student, tolerance: float, switches: Sequence[Switch] = ()
    ) -> None:
        self.channel, self.student, self.tolerance, self.switches = channel, student, tolerance, switches
        self.scale, self.classes = math.sqrt(prior.rho), prior.classes
        self.order = order_for(tolerance)

    def nodes(self, probe: Probe | None, *, order: int | None = None) -> Nodes:
        """Nodes for any channel. Without a probe, panels are only graded. `order` applies to the final rule."""
        x: Array = np.zeros(1)
        weight: Array = np.ones(1)
        if self.classes is not None:
            x, weight = self.classes
        elif self.scale > 0:

            def over_labels(x: Array, _: Indices) -> Array:
                assert probe is not None
                density = normal_pdf(x)
                return density * self._label_sums(self.scale * x, density, probe)

            x, weight = self._normal_rule(self._field_edges(), over_labels if probe else None, order)
        field = self.scale * x
        owner, y, chance = self._labels(field, weight / weight.max(), probe, order)
        return _pruned(field[owner], y, weight[owner] * chance)

    def residual_nodes(self, probe: Probe) -> Nodes:
        """Nodes for y = s + Gaussian noise and a probe that depends on d = y - R alone.

        Only d needs panels. The direction independent of it gets a Gauss-Hermite rule.
        """
        along, noise = (1 - self.student.slope) * self.scale, math.sqrt(self.channel.additive_noise or 0)
        length = math.hypot(along, noise)

        def place(x: Array, other: Array | float) -> tuple[Array, Array]:
            field = self.scale * (along * x - noise * other) / length
            return field, field + noise * (noise * x + along * other) / length

        centre = self.student.intercept / length
        edges = graded_edges(normal_edges(self.tolerance), [centre], math.sqrt(self.student.V) / length)
        x, weight = self._normal_rule(edges, lambda x, _: normal_pdf(x) * probe(*place(x, 0.0)))
        other, chance = normal_rule(2 * self.order)
        field, y = place(x[:, None], other)
        return _pruned(field.ravel(), y.ravel(), np.outer(weight, chance).ravel())

    def _normal_rule(self, edges: Array, integrand: Integrand | None, order: int | None = None) -> tuple[Array, Array]:
        _, x, width = self._rule(edges[None], integrand, order)
        return x, width * normal_pdf(x)

    def _field_edges(self) -> Array:
        """Edges in s / sqrt(rho), graded down to the width over which the student's field changes by its own spread."""
        student = self.student
        spread, slope = math.sqrt(student.V), abs(student.slope) * self.scale
        cuts = [*self.channel.breakpoints]
        if self.channel.binary and slope > spread:
            cuts.append(-student.intercept / student.slope)
        edges = graded_edges(normal_edges(self.tolerance), np.array(cuts) / self.scale, spread / (slope or spread or 1))
        return graded_edges(edges, self._switch_fields() / self.scale, min(1e-3, spread / (slope or 1)))

    def _switch_fields(self) -> Array:
        """The fields at which a switch changes sign, for each discrete label or for the most likely one."""

        def along(switch: Switch, column: int | None, _: Array, field: Array) -> Array:
            y, weight = self.channel.nodes(field, 1e-3)
            index = weight.argmax(axis=-1) if column is None else np.full(field.shape, min(column, y.shape[-1] - 1))
            return switch(field, np.take_along_axis(y, index[..., None], axis=-1)[..., 0])

        grid = self.scale * np.linspace(-6, 6, 241)
        columns = [0, 1] if self.channel.binary else [None]
        found = [
            crossings(partial(along, switch, column), np.zeros(()), grid)
            for switch in self.switches
            for column in columns
        ]
        return np.concatenate([np.empty(0), *found])

    def _label_sums(self, field: Array, importance: Array, probe: Probe) -> Array:
        owner, y, chance = self._labels(field, importance, probe)
        return np.array([np.bincount(owner, row * chance, len(field)) for row in probe(field[owner], y)])

    def _labels(
        self, field: Array, importance: Array, probe: Probe | None, order: int | None = None
    ) -> tuple[Indices, Array, Array]:
        """For each node: the index of its field, its label, and its probability given that field."""
        channel = self.channel
        if channel.discrete:
            y, chance = channel.nodes(field, self.tolerance)
            likely = np.nonzero(chance * importance[:, None] > 1e-7 * self.tolerance)
            return likely[0], y[likely], chance[likely]

        def integrand(u: Array, owner: Indices) -> Array:
            assert probe is not None
            y, density = channel.at(field[owner], u)
            return importance[owner] * density * probe(field[owner], y)

        owner, u, width = self._rule(self._label_edges(field), integrand if probe else None, order)
        y, density = channel.at(field[owner], u)
        return owner, y, width * density

    def _label_edges(self, field: Array) -> Array:
        edges = self.channel.edges(field, self.tolerance)
        grid = subdivide(edges, 4)

        def across(switch: Switch, field: Array, u: Array) -> Array:
            return switch(field, self.channel.at(field, u)[0])

        for switch in self.switches:
            cuts = crossings(partial(across, switch), field, grid)
            edges = merge_edges(edges, (cuts[..., None] + [-0.3, -0.03, 0, 0.03, 0.3]).reshape(len(field), -1))
        return edges

    def _rule(self, edges: Array, integrand: Integrand | None, order: int | None) -> tuple[Indices, Array, Array]:
        """The row, the position and the width of every node, for one row of `edges` per integral."""
        panels = between_edges(edges)
        if integrand is not None:
            # The inner integrals are many, and each may take its share of the error.
            panels = settle_panels(integrand, panels, self.order, self.tolerance / len(edges))
        return panels.nodes(order or self.order)


def _pruned(field: Array, y: Array, weight: Array) -> Nodes:
    keep = weight > 1e-18 * weight.max()
    return Nodes(field[keep], y[keep], weight[keep] / weight[keep].sum())
