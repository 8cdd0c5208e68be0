"""The value of a SymPy expression in mpmath, or the reason that it has none. SymPy's own answers are not trusted."""

from quenched.evaluation import derivatives, integrals, limits, minimising, sums  # noqa: F401  (they register rules)
