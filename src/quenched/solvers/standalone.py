"""The checks and results of an exported solver, which has no SymPy to ask."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from quenched.errors import InputError
from quenched.numerics.stacking import stack_values
from quenched.sites.runtime.sites import SiteModel
from quenched.support.arrays import Array
from quenched.support.checks import finite_array


@dataclass(frozen=True)
class Prediction:
    """The theory at one size.

    R and V are the mean and the variance over training sets of the prediction at each row, and G is the posterior
    variance there, or the response under "map". `test_error` is zero-one for labels of -1 and +1, and else squared.
    """

    size: float
    test_error: float
    free_energy: float
    R: Array
    V: Array
    G: Array
    residual: float
    iterations: int


class StandaloneModel(SiteModel):
    """The model of an exported module. `ranges` gives (low, high, whether low is allowed) for each parameter."""

    def __init__(
        self,
        formulas: SimpleNamespace,
        labels: str,
        ranges: Mapping[str, tuple[float, float, bool]],
        parameters: Mapping[str, float] | None,
        tolerance: float,
    ) -> None:
        given = {} if parameters is None else parameters
        if not isinstance(given, Mapping) or set(given) != set(ranges):
            raise InputError(f"parameters must be a dict with exactly the keys {list(ranges)}, not {parameters!r}.")
        for name, (low, high, closed) in ranges.items():
            value = finite_array(given[name], name)
            if value.ndim or not (low < value < high or (closed and value == low)):
                raise InputError(f"The parameter {name} must be one number between {low:g} and {high:g}, not {value}.")
        super().__init__(formulas, tuple(given[name] for name in ranges), tolerance)
        self.domain = labels
        with np.errstate(all="ignore"):
            if not all(formulas.assumptions(*self.values)):
                self.formulas = SimpleNamespace(
                    **vars(formulas) | dict.fromkeys(("averages", "potential", "admissible"))
                )

    def check_labels(self, y: Array, variables: Mapping[str, Array]) -> None:
        if self.domain == "binary" and (np.abs(y) != 1).any():
            raise InputError("This likelihood is for classification, and needs labels of -1 and +1.")
        if self.domain == "counts" and ((y < 0) | (y % 1 != 0)).any():
            raise InputError("This likelihood needs counts: whole numbers of at least 0.")
        far = np.array([[-1e5], [1e5], [-2e5], [2e5]]) * (1 + np.abs(y))
        with np.errstate(all="ignore"):
            heights = stack_values(self.formulas.energy(far, y, *variables.values(), *self.values), far.shape)[0]
        if ((heights[:2] < -1) & (heights[2:] <= 3.9 * heights[:2])).any():
            raise InputError(
                "h falls like -f**2 or faster, so the local problem diverges. Check the parameters' signs."
            )
