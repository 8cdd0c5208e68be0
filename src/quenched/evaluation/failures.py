"""The ways in which an expression can fail to have a value."""


class NoValue(Exception):
    """An expression could not be given a value at a point."""


class Undefined(NoValue):
    """It has no value there, as with a division by zero."""


class Divergent(Undefined):
    """A sum, a product or an integral in it diverges."""


class Unresolved(NoValue):
    """It may have a value there, but the numerical method did not reach it."""
