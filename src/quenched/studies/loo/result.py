"""What `leave_one_out` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from quenched.support.arrays import Array, Indices
from quenched.support.results import (
    FORMAT_VERSION,
    Cells,
    Column,
    Record,
    Result,
    as_record,
    scaled,
    unit_factors,
)

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Result):
    """For each row, what the model predicts when trained on all the others, and the mean loss of that.

    `variances` are the posterior variances of those predictions (under map, the responses). `fitted` are the
    predictions of the one fit to all rows, and `free_energy` is its -ln Z. `standard_error` treats the rows' losses as
    independent, which they are only roughly.
    """

    error: float
    standard_error: float
    train_error: float
    free_energy: float | None
    rows: Indices
    labels: Array
    predictions: Array
    variances: Array
    losses: Array
    fitted: Array
    method: str
    settings: Record
    warnings: list[str]

    def _columns(self) -> Iterable[tuple[str, Column]]:
        columns = (self.rows, self.labels, self.predictions, self.variances, self.losses, self.fitted)
        return zip(("row", "y", "prediction", "variance", "loss", "fitted"), columns, strict=True)

    def to_frame(self) -> pd.DataFrame:
        """One row for each row of the pool, indexed by its number."""
        return super().to_frame().set_index("row")

    def to_dict(self) -> Record:
        """Ready for JSON. The error is called `loo_error`."""
        names = ("standard_error", "train_error", "free_energy", "method", "rows", "predictions", "variances", "losses")
        rest = {name: getattr(self, name) for name in (*names, "settings", "warnings")}
        return as_record({"format_version": FORMAT_VERSION, "loo_error": self.error, **rest})

    def rescaled(self, factor: float) -> LeaveOneOut:
        """The same, with the errors and losses multiplied by `factor`. The predictions keep their units."""
        return replace(self, **scaled(self, unit_factors(("error", "standard_error", "train_error", "losses"), factor)))

    def _table(self) -> Cells:
        headers = ["rows", "leave-one-out error", "s.e.", "train error", "free energy"]
        return headers, [[len(self.labels), self.error, self.standard_error, self.train_error, self.free_energy]]

    def _title(self) -> str:
        approximate = ", with a low-rank kernel" if self.method == "low_rank" else ""
        return "Leave-one-out for {likelihood} ({estimator}), {loss} loss".format(**self.settings) + approximate
