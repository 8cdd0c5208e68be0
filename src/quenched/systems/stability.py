"""Which stretches of a segment are stable."""

from itertools import pairwise

import numpy as np

from quenched.systems.segment import Segment
from quenched.systems.track import Node


def is_relative(segment: Segment) -> bool:
    """Whether stability can only be told from that of the start, since a physical solution may be any saddle."""
    return segment.nodes[0].point._stability is None and not segment.track.family.flows


def stable_steps(segment: Segment, first: Segment) -> list[bool]:
    """For each node but the last, whether the way to the next is stable. `first` is the one that it goes on from."""
    if segment.nodes[0].point._stability is not None:
        margins = [float(np.nan_to_num(point._stability or 0.0)) for point in segment.points]
        return [before + after > -1e-9 for before, after in pairwise(margins)]
    wanted = 0
    if is_relative(segment):
        # The very first node may be a bifurcation, where the signature is noise.
        wanted = next((count for node in first.nodes[1:] if (count := _rising(first, node)) is not None), 0)
    steps: list[bool] = []
    for before, after in pairwise(_rising(segment, node) for node in segment.nodes):
        count = before if after is None else after
        steps.append(count == wanted if count is not None else steps[-1] if steps else True)
    return steps


def _rising(segment: Segment, node: Node) -> int | None:
    """The number of eigenvalues of the Jacobian that have a positive real part. None at a singular node."""
    if node.jacobian is None or node.mark:
        return None
    stretch = segment.track.chart.stretch(node.y[:-1], node.point.parameters)
    jacobian = node.jacobian[:, :-1]
    if segment.track.family.flows:
        matrix = np.linalg.pinv(stretch, rcond=0) @ jacobian
    else:
        # Positive factors on the rows keep a Hessian's signature, and keep its eigenvalues apart from rounding.
        matrix = stretch.T @ jacobian
        matrix = matrix / (np.abs(matrix).max(axis=1, keepdims=True) + 1e-300)
    return int((np.linalg.eigvals(matrix).real > 0).sum())
