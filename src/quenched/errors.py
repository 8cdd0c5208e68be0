"""The exceptions, and the one category of warning."""

from typing import Any


class QuenchedError(Exception):
    """The base of every error raised on purpose."""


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
