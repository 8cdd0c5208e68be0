"""Kernels: the covariance K(x, x') of the prior. Each takes an `amplitude`, which multiplies it."""

from quenched.kernels.adapters import Function, Precomputed, as_kernel
from quenched.kernels.base import Kernel
from quenched.kernels.dot_product import Linear, Polynomial
from quenched.kernels.stationary import RBF, Matern, PeriodicRBF
from quenched.kernels.wiener import PeriodicWiener, Wiener

__all__ = [
    "RBF",
    "Function",
    "Kernel",
    "Linear",
    "Matern",
    "PeriodicRBF",
    "PeriodicWiener",
    "Polynomial",
    "Precomputed",
    "Wiener",
    "as_kernel",
]
