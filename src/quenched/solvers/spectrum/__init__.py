"""The solver for a `Spectrum`, whose order parameters are scalars."""

from quenched.solvers.spectrum.problem import SpectrumProblem

__all__ = ["SpectrumProblem"]
