"""The equations on an interval, with their full dependence on x."""

from quenched.solvers.density.problem import DensityProblem

__all__ = ["DensityProblem"]
