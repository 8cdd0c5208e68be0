"""What is written for each theory: declared here, and defined by `solvers/export/`.

A `row` is y, the row variables and the parameters, in that order.
"""

from collections.abc import Callable

from quenched.sites.runtime.integrator import PotentialFormulas
from quenched.sites.runtime.probes import Generated
from quenched.support.arrays import Array

LABELS: str
PARAMETERS: dict[str, tuple[float, float, bool]]
VARIABLES: tuple[str, ...]
FORMULAS: PotentialFormulas
NESTED: list[tuple[Generated, Generated]]  # the integrand and the features of each average that has no name

equations: Generated  # [site,] m, R, V, G, row -> free_energy, delta_Q_hat, Q_hat, R_hat
general_equations: Generated  # the same in the averages of a site, where `equations` has closed forms that may fail
order_parameters: Callable[..., tuple[float, list[Array], Array, Array]]  # m, conjugates, parameters -> scale, U, b, t
held_out_site: Generated  # p, A, g, excess, R, V, G -> the variance, the target and the noise of a Gaussian site
zero_one_error: Generated  # R, V, y -> [its mean over training sets]
squared_error: Generated  # R, V, row -> [the same], if that is closed
prediction: Generated  # f, row -> [the label that f predicts]
assumptions: Generated  # parameters -> [whether the closed forms hold]
admissible: Generated  # row -> [the same]
constant: Generated  # these four are as in `EnergyFormulas`
energy: Generated
derivatives: Generated
kinks: Generated

# The facts.
BAYES: bool
BINARY: bool  # the labels must be -1 and +1
COUNTS: bool  # the labels must be counts
CLOSED_ERROR: bool  # there is a `squared_error`
TAKES_SITE: bool  # `equations` holds averages that are not closed
FALLS_BACK: bool  # there are `general_equations`
PIECEWISE: bool  # `piecewise_moments` gives their averages
INTEGRATES: bool  # an `Integrator` gives the site's averages
HAS_NESTED: bool
NEEDS_ASSUMPTIONS: bool  # replaced equations hold closed forms, which nothing can stand in for
HAS_LIMITS: bool  # the equations may divide by V or G
LINEAR: bool  # they are those of a quadratic h: R follows from G, and V obeys a linear equation
PLAIN: bool  # the equations are averages of one potential
VARIATIONAL: bool  # they make the free energy stationary
POPULATION_ONLY: bool  # the order-parameter equations are not those that the held-out matching stands for
