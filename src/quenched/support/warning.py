"""Raising a result's warnings, and keeping them quiet where the result will show them."""

import sys
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager

from quenched.errors import TheoryWarning


def warn(messages: Iterable[str]) -> None:
    """Raise each as a `TheoryWarning`, blaming the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("quenched."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, TheoryWarning, stacklevel=level)


def keeping_warnings() -> AbstractContextManager[None]:
    """A block in which they are not raised. A result still lists its own."""
    return warnings.catch_warnings(action="ignore", category=TheoryWarning)
