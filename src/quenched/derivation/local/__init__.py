"""The one-site problem, solved in closed form where general rules reach.

bayes:  L(w) = ln Integral Normal(f; w, G) exp(-h(f, y)) df
map:    L(w) = -min over f of [h(f, y) + (f - w)^2 / (2 G)]
"""

from quenched.derivation.local.forms import LocalForms, solve_local, solve_potential
from quenched.replicas.averages import gaussian_average, written_out

__all__ = ["LocalForms", "gaussian_average", "solve_local", "solve_potential", "written_out"]
