"""Users' expressions: the parser, the shared symbols and our special functions."""

from quenched.expressions.parser import as_expression, parse

__all__ = ["as_expression", "parse"]
