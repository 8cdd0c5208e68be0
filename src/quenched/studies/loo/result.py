"""What `leave_one_out` returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from quenched.simulation.result import FORMAT_VERSION, json_list
from quenched.support.arrays import Array
from quenched.support.checks import positive_number
from quenched.support.display import Tabulated

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Tabulated):
    """For each row, what the model predicts when trained on all the others, and the mean loss of that.

    `variances` are the posterior variances of those predictions (under map, the responses). `fitted` are the
    predictions of the one fit to all rows, and `free_energy` is its -ln Z. `standard_error` treats the rows' losses as
    independent, which they are only roughly.
    """

    error: float
    standard_error: float
    train_error: float
    free_energy: float | None
    rows: Array
    labels: Array
    predictions: Array
    variances: Array
    losses: Array
    fitted: Array
    method: str
    settings: dict[str, Any]
    warnings: list[str]

    def to_frame(self) -> pd.DataFrame:
        """One row for each row of the pool."""
        import pandas as pd

        columns = (self.labels, self.predictions, self.variances, self.losses, self.fitted)
        names = ("y", "prediction", "variance", "loss", "fitted")
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index=pd.Index(self.rows, name="row"))

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. The error is called `loo_error`."""
        return {
            "format_version": FORMAT_VERSION,
            "loo_error": self.error,
            **{name: getattr(self, name) for name in ("standard_error", "train_error", "free_energy", "method")},
            **{name: json_list(getattr(self, name)) for name in ("rows", "predictions", "variances", "losses")},
            "settings": dict(self.settings),
            "warnings": list(self.warnings),
        }

    def rescaled(self, factor: float) -> LeaveOneOut:
        """The same, with the errors and losses multiplied by `factor`. The predictions keep their units."""
        factor = positive_number(factor, "factor")
        names = ("error", "standard_error", "train_error", "losses")
        return replace(self, **{name: getattr(self, name) * factor for name in names})

    def _table(self) -> tuple[list[str], list[list[Any]]]:
        headers = ["rows", "leave-one-out error", "s.e.", "train error", "free energy"]
        return headers, [[len(self.labels), self.error, self.standard_error, self.train_error, self.free_energy]]

    def _title(self) -> str:
        approximate = ", with a low-rank kernel" if self.method == "low_rank" else ""
        return "Leave-one-out for {likelihood} ({estimator}), {loss} loss".format(**self.settings) + approximate
