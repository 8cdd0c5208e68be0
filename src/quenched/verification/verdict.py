"""What deciding a claim returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sympy import Expr

from quenched.numerics.precise import Number
from quenched.support.display import html_text

PROVED, CHECKED, REFUTED, UNDECIDED = "proved", "checked", "refuted", "undecided"
DIGITS = 40


@dataclass(frozen=True, repr=False)
class Verdict:
    """The outcome of a claim. It is true only when the claim was proved or checked.

    A refutation has a `counterexample` (name -> number), the two sides' values there, `lhs_value` and `rhs_value`,
    and their `difference`, which can be far below the last digit of either.
    """

    _status: str
    reason: str
    counterexample: dict[str, Expr | int] | None = None
    lhs_value: Number | float | None = None
    rhs_value: Number | float | None = None
    difference: Number | float | None = None
    # The runner of claim files listens here, to learn that an assert statement has taken charge of the verdict.
    _readers: list[Callable[[], None]] = field(default_factory=list, compare=False)

    @property
    def status(self) -> str:
        """One of "proved", "checked", "refuted" and "undecided"."""
        for reader in self._readers:
            reader()
        return self._status

    def __bool__(self) -> bool:
        return self.status in (PROVED, CHECKED)

    def __repr__(self) -> str:
        return f"{self._status}: {self.reason}"

    def _repr_html_(self) -> str:
        return f"<b>{self._status}</b>: {html_text(self.reason)}"

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_readers": []}
