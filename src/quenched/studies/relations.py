"""The universal relations between training and held-out averages (J54, J55), tested by simulation as in J figure 4."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from quenched.distributions.pool import Pool
from quenched.errors import InputError
from quenched.expressions.losses import loss_expression
from quenched.simulation.result import json_list
from quenched.simulation.run import simulate
from quenched.sites.observables import average_at_sites
from quenched.support.arrays import Array
from quenched.support.checks import positive_number, whole_number
from quenched.support.display import html_table, text_table
from quenched.theory import Theory, as_theory

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Relations", "universal_relations"]

_ERRORS = ("train_error", "train_error_se", "implied_train_error")
_VARIANCES = ("train_posterior_variance", "train_posterior_variance_se", "implied_train_posterior_variance")


@dataclass(frozen=True, eq=False, repr=False)
class Relations:
    """For each size, an average measured on the training rows, and what the held-out rows imply that it should be.

    For Gaussian noise the implied values are [((R - y)^2 + V) / (1 + G/noise)^2] (J54) and [G / (1 + G/noise)] (J55),
    with R, V and G measured. For another likelihood they are the same averages by J44. They are NaN at a size where
    more than 1% of the rows were never held out, which more repeats will mend.
    """

    sizes: Array
    train_error: Array
    train_error_se: Array
    implied_train_error: Array
    train_posterior_variance: Array
    train_posterior_variance_se: Array
    implied_train_posterior_variance: Array

    @property
    def holds(self) -> Array:
        """Whether both relations hold at each size, to within 10% or three standard errors."""
        agree = np.ones(len(self.sizes), dtype=bool)
        for names in (_ERRORS, _VARIANCES):
            measured, error, implied = (getattr(self, name) for name in names)
            agree &= np.abs(implied - measured) <= np.maximum(0.1 * np.abs(measured), 3 * error) + 1e-300
        return agree

    def _columns(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in (*_ERRORS, *_VARIANCES)}

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"size": self.sizes, **self._columns(), "holds": self.holds})

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        columns = {name: json_list(values) for name, values in self._columns().items()}
        return {"sizes": self.sizes.tolist(), **columns, "holds": self.holds.tolist()}

    def rescaled(self, factor: float, *, variance: float = 1.0) -> "Relations":
        """The same in other units: errors times `factor`, and posterior variances times `variance`."""
        factors = dict.fromkeys(_ERRORS, positive_number(factor, "factor"))
        factors |= dict.fromkeys(_VARIANCES, positive_number(variance, "variance"))
        return replace(self, **{name: getattr(self, name) * value for name, value in factors.items()})

    def plot(self, ax: Any = None, *, label: str | None = None) -> Any:
        """Measured against implied on a pair of axes, where the diagonal is the theory.

        With a `label`, several tables can share the pair. The result has `ax_` and `figure_`.
        """
        from quenched.support.display import plot_text
        from quenched.support.plots import CurveDisplay

        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")[1]
        if np.shape(ax) != (2,):
            raise InputError("The relations need a pair of axes, as from plt.subplots(1, 2).")
        titles = ("Training error (J54)", "Posterior variance at training rows (J55)")
        for axes, names, title in zip(ax, (_ERRORS, _VARIANCES), titles, strict=True):
            measured, error, implied = (getattr(self, name) for name in names)
            if not axes.lines:
                start = float(np.nan_to_num(np.fmin.reduce(measured)))
                axes.axline((start, start), slope=1, color="black", linewidth=1, label="theory")
            axes.errorbar(implied, measured, error, fmt="o", fillstyle="none", label=plot_text(label or "simulation"))
            for end in {int(self.sizes.argmin()), int(self.sizes.argmax())}:
                place = {"xytext": (6, -11), "textcoords": "offset points", "fontsize": "small"}
                axes.annotate(f"m = {self.sizes[end]:g}", (implied[end], measured[end]), **place)
            axes.margins(0.16)
            axes.set(title=title, xlabel="implied by held-out rows", ylabel="measured on training rows")
            axes.legend(loc="upper left")
        return CurveDisplay(ax, ax[0].figure)

    def _table(self) -> tuple[list[str], list[Any]]:
        headers = ["size", "train error", "implied (J54)", "train posterior variance", "implied (J55)", "both hold"]
        columns = [getattr(self, name) for name in ("sizes", *_ERRORS[::2], *_VARIANCES[::2])]
        verdicts = np.where(np.isnan(self.implied_train_error), "too few repeats", np.where(self.holds, "yes", "no"))
        return headers, list(zip(*columns, verdicts, strict=True))

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())


def universal_relations(
    theory: Any,
    pool: Pool,
    sizes: Any,
    *,
    kernel: Any = None,
    parameters: Mapping[str, float] | None = None,
    loss: Any = None,
    repeats: int = 100,
    seed: int | None = 0,
    n_jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Relations:
    """Train `repeats` times at each size, and set both sides of J54 and J55 beside each other. Nothing is solved."""
    if not isinstance(pool, Pool):
        raise InputError(f"This needs a table of examples, Pool(X, y), not {type(pool).__name__}.")
    theory = as_theory(theory, None, tuple(pool.variables))
    require_posterior(theory)
    options: dict[str, Any] = {"repeats": whole_number(repeats, "repeats", minimum=2), "seed": seed, "n_jobs": n_jobs}
    simulation = simulate(
        theory, pool, sizes, kernel=kernel, parameters=parameters, loss=loss, progress=progress, **options
    )
    return relations_in(simulation, theory, pool, loss)


def require_posterior(theory: Theory) -> None:
    if theory.estimator != "bayes":
        raise InputError("The universal relations need a posterior variance, and so the bayes estimator, not map.")


def relations_in(simulation: Any, theory: Theory, pool: Pool, loss: Any) -> Relations:
    """From the fields that a `Simulation` measured at each row, in the training sets that left the row out."""
    model = theory.compile(simulation.settings["parameters"])
    observables = (loss_expression(loss, pool.binary), "variance")
    implied = np.full((2, len(simulation.sizes)), np.nan)
    # A row that was held out once has no variance, and needs none: its one prediction is a fair sample.
    for index, fields in enumerate(zip(simulation.R, np.nan_to_num(simulation.V), simulation.G, strict=True)):
        seen = np.isfinite(fields).all(axis=0)
        if seen.mean() >= 0.99:
            R, V, G = (field[seen] for field in fields)
            values = {name: column[seen] for name, column in pool.variables.items()}
            sites = (R, V, np.maximum(G, 1e-300), pool.y[seen], values)
            implied[:, index] = [average_at_sites(model, each, *sites, on="train").mean() for each in observables]
    measured = {name: getattr(simulation, name) for name in (*_ERRORS[:2], *_VARIANCES[:2])}
    return Relations(
        simulation.sizes, implied_train_error=implied[0], implied_train_posterior_variance=implied[1], **measured
    )
