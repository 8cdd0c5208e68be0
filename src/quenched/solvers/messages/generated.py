"""What is written for each theory: declared here, and defined by `emitting.py`."""

from quenched.sites.runtime.integrator import PotentialFormulas
from quenched.sites.runtime.probes import Generated

PARAMETERS: dict[str, tuple[float, float, bool]]
VARIABLES: tuple[str, ...]
ASSUMED: str  # what the closed forms take to hold
EXAMPLE: PotentialFormulas
WEIGHT: PotentialFormulas

trained: Generated  # w, G, L', -L'' -> [the estimate, its response]
assumptions: Generated  # parameters -> [whether the closed forms hold]

# The facts.
BAYES: bool
BINARY: bool  # the labels must be -1 and +1
COUNTS: bool  # the labels must be counts
INTEGRATES: bool  # a site has no closed form, at least for some rows
