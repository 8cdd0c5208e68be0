"""Choosing hyperparameters without a grid."""

from quenched.studies.tuning.run import Tuning, tune

__all__ = ["Tuning", "tune"]
