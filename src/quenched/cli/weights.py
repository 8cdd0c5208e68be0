"""The table of the weights, which a command prints for a model with a prior."""

from typing import TYPE_CHECKING

import numpy as np

from quenched.cli.outputs import save_table
from quenched.cli.questions import Answer
from quenched.cli.study import Study
from quenched.derivation.prediction import link
from quenched.expressions.symbols import f
from quenched.support.display import text_table

if TYPE_CHECKING:
    import pandas as pd

SHOWN_WEIGHTS = 20
_POWERS = {"weight": 1, "mean": 1, "std": 1, "posterior_variance": 2}
_LEGEND = {
    "std": "mean, std: over training sets.",
    "nonzero_probability": "nonzero probability: the chance that the column is used.",
}


def weights_answer(study: Study, weights: "pd.DataFrame", how: str) -> Answer:
    """The largest weights, in the target's own units. `how` says what they were trained on."""
    frame = weights.mul([study.table.target_scale ** _POWERS.get(name, 0) for name in weights.columns]).reset_index()
    unit = "the field f" if study.table.classes or link(study.theory.likelihood) != f else "the target"
    heading = f"{how}: the change in {unit} for one s.d. of each input."
    if study.arguments.weights_output:
        about = [f"The weights for {study.subject}, {heading}"]
        save_table(study.arguments.weights_output, frame, frame.to_dict("list"), about)
    largest = frame.iloc[np.argsort(-frame.iloc[:, 1].abs().to_numpy(), kind="stable")[:SHOWN_WEIGHTS]]
    which = "The weights" if len(largest) == len(frame) else f"The {len(largest)} largest of the {len(frame)} weights"
    text = [
        f"{which}, {heading}",
        text_table([name.replace("_", " ") for name in frame.columns], largest.itertuples(index=False)),
        *(legend for name, legend in _LEGEND.items() if name in frame),
    ]
    if np.linalg.matrix_rank(study.table.X) < min(study.table.X.shape[1], len(study.table) - 1):
        text.append("Some inputs are collinear. Other weights among those may give the same predictions.")
    return Answer("weights", text, frame.to_dict("list"))
