"""From derived expressions to numbers: stable printing, compilation and quadrature."""

from quenched.codegen.compiler import vectorise

__all__ = ["vectorise"]
