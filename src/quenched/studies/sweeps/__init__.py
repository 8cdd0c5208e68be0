"""Solving at one size while parameters of the likelihood, the kernel or the data vary."""

from quenched.studies.sweeps.result import Sweep
from quenched.studies.sweeps.run import sweep

__all__ = ["Sweep", "sweep"]
