"""The exceptions, and the one category of warning, with how it is raised."""

import sys
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

__all__ = ["ConvergenceError", "InfeasibleError", "InputError", "Interrupted", "QuenchedError", "TheoryWarning"]


class QuenchedError(Exception):
    """The base of every error raised on purpose.

    Where a size is on the wrong side of a threshold, such as a capacity, `threshold` is that size, and else None.
    """

    def __init__(self, *args: object, threshold: float | None = None) -> None:
        super().__init__(*args)
        self.threshold = threshold


class InputError(QuenchedError, ValueError):
    """The input cannot be used. The message names the cause and the way out."""


class InfeasibleError(InputError):
    """No function that the kernel allows meets the likelihood's hard constraints."""


class ConvergenceError(QuenchedError, RuntimeError):
    """An iteration ended without reaching its tolerance."""


class TheoryWarning(UserWarning):
    """The equations were solved, but there is a reason to distrust the prediction."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a long call. `partial` holds what was finished, or None."""

    def __init__(self, partial: object = None) -> None:
        super().__init__()
        self.partial: Any = partial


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
