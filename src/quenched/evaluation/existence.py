"""Whether every sum and integral in an expression converges at a point, without the work of evaluating them."""

import sympy
from mpmath import mp
from sympy import Basic, Expr

from quenched.evaluation import convergence
from quenched.evaluation.arithmetic import real
from quenched.evaluation.failures import Divergent, NoValue
from quenched.evaluation.integrals import edges_of
from quenched.evaluation.nodes import Values, evaluate
from quenched.evaluation.operators import OVER_RANGES, Minimisation, unnested
from quenched.evaluation.spikes import exposed, without_deltas
from quenched.evaluation.sums import require_convergence


def require_existence(node: Basic, values: Values) -> None:
    """Raise `Divergent` if one diverges. An inner one is tried at a single value of the outer variable."""
    if not node.has(*OVER_RANGES) or isinstance(node, (sympy.Limit, sympy.Subs, Minimisation)):
        return
    try:
        if isinstance(node, sympy.Piecewise):
            parts = [branch for branch, condition in node.args if evaluate(condition, values)][:1]
        elif isinstance(node, OVER_RANGES):
            parts, values = _require_outermost(node, values)
        else:
            parts = node.args
    except Divergent:
        raise
    except NoValue:  # no evidence either way
        return
    for part in parts:
        require_existence(part, values)


def _require_outermost(node: Expr, values: Values) -> tuple[list[Expr], Values]:
    """The body if the range is not empty, and a point at which to try that."""
    body, variable, *ends = unnested(node)
    low, high = sorted(real(evaluate(end, values)) for end in ends)
    if isinstance(node, sympy.Integral):
        if low == high:
            return [], values
        convergence.require_integral(
            without_deltas(exposed(body)), variable, values, edges_of(body, variable, values, (low, high))
        )
        return [body], {**values, variable: evaluate(convergence.somewhere(*ends), values)}
    require_convergence(node, values)
    return [body], {**values, variable: low if mp.isfinite(low) else min(high, mp.zero)}
