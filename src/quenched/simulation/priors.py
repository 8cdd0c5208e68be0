"""The Gaussian prior on one training set, and the functions it spans. An intercept's prior is flat, with density 1."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quenched.support.arrays import Array, Indices

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Predictor:
    """The function sum_i alpha_i K(x, x_i) + intercept (B.4), with its values `field` at the training rows."""

    alpha: Array
    field: Array
    intercept: float = 0.0
    weights: Array | None = None

    def inner(self, other: Predictor) -> float:
        """The inner product in the kernel's norm, which leaves out the intercept."""
        if self.weights is not None and other.weights is not None:
            return float(self.weights @ other.weights)
        return float(self.alpha @ (other.field - other.intercept))

    def plus(self, factor: float, other: Predictor) -> Predictor:
        weights = None if self.weights is None or other.weights is None else self.weights + factor * other.weights
        return Predictor(
            self.alpha + factor * other.alpha,
            self.field + factor * other.field,
            self.intercept + factor * other.intercept,
            weights,
        )


class Prior:
    """The prior at the training rows, given by their Gram matrix."""

    def __init__(self, gram: Array, *, intercept: bool = False) -> None:
        self.gram = gram
        self.intercept = intercept
        self.diagonal: Array = gram.diagonal()

    def block(self, rows: Indices, columns: Indices) -> Array:
        return self.gram.take(rows, axis=0).take(columns, axis=1)

    def predictor(self, alpha: Array, intercept: float = 0.0) -> Predictor:
        return Predictor(alpha, self.gram @ alpha + intercept, intercept)

    @property
    def scale(self) -> float:
        return float(self.diagonal.mean()) or 1.0


class FeaturePrior(Prior):
    """The prior of f = features @ weights, with standard normal weights."""

    def __init__(self, features: Array, *, intercept: bool = False) -> None:
        self.features = features
        self.intercept = intercept
        self.diagonal = np.einsum("ij,ij->i", features, features)
        self.wide = len(features) <= 2 * features.shape[1]

    @cached_property
    def gram(self) -> Array:  # type: ignore[override]
        return self.features @ self.features.T

    def block(self, rows: Indices, columns: Indices) -> Array:
        return super().block(rows, columns) if self.wide else self.features[rows] @ self.features[columns].T

    def predictor(self, alpha: Array, intercept: float = 0.0) -> Predictor:
        weights = alpha @ self.features
        return Predictor(alpha, self.features @ weights + intercept, intercept, weights)
