"""Model selection: a grid of kernel and likelihood parameters, scored by one of three criteria."""

from quenched.studies.selection.result import Selection
from quenched.studies.selection.run import select

__all__ = ["Selection", "select"]
