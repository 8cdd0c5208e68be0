"""From SymPy to NumPy source: stable rewriting, a strict printer and the one call of `lambdify`."""

from quenched.codegen.compiler import vectorise

__all__ = ["vectorise"]
