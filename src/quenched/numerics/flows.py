"""Pseudo-transient continuation: a step that follows a flow from afar, and is Newton's step near its fixed point."""

import numpy as np

from quenched.support.arrays import Array


def implicit_step(jacobian: Array, change: Array, radius: float) -> tuple[Array, float]:
    """The solution of (shift - jacobian) step = change, with about the least shift that keeps it within `radius`."""
    rates = np.linalg.eigvals(jacobian)
    # A shift above every real growth rate moves away from a saddle, as the flow does.
    least = 2 * float(np.max(rates.real[np.abs(rates.imag) < np.abs(rates.real)], initial=0.0))
    largest = 2 * (max_norm(change) / radius + np.abs(jacobian).sum(axis=1).max())
    shifts = least + np.concatenate([[1e-300], largest * 1.5 ** np.arange(-85.0, 1)])
    for group in (shifts[:1], shifts[1:]):
        try:
            with np.errstate(all="ignore"):
                steps = np.linalg.solve(group[:, None, None] * np.eye(len(change)) - jacobian, change[:, None])[..., 0]
        except np.linalg.LinAlgError:
            continue
        if (inside := np.flatnonzero(np.abs(steps).max(axis=1) <= radius)).size:
            return steps[inside[0]], float(group[inside[0]])
    return change / (least + largest), least + largest


def max_norm(vector: Array) -> float:
    """The size of the largest entry."""
    return float(np.max(np.abs(vector), initial=0.0))
