"""The evaluation of sums and products."""

import sympy
from mpmath import mp
from sympy import Expr

from quenched.evaluation import arithmetic, convergence
from quenched.evaluation.arithmetic import Ledger, real
from quenched.evaluation.failures import Unresolved
from quenched.evaluation.landmarks import all_landmarks
from quenched.evaluation.nodes import Evaluator, Values, along, depth_kept, evaluate, evaluator, rule, whole_number
from quenched.evaluation.operators import unnested
from quenched.evaluation.series import series
from quenched.numerics.precise import Function, Number

_MOST_TERMS = 200_000


def require_convergence(node: Expr, values: Values) -> None:
    """Raise unless the sum or the product converges over its outermost range."""
    body, variable, *ends = unnested(node)
    for end in (real(evaluate(end, values)) for end in ends):
        if mp.isinf(end):
            term = body if isinstance(node, sympy.Sum) else sympy.log(body, evaluate=False)
            convergence.require_sum(term, variable, values, int(mp.sign(end)))


@rule
def _series(node: sympy.Sum | sympy.Product) -> Evaluator:
    body, variable, *ends = unnested(node)
    is_sum = isinstance(node, sympy.Sum)

    def finite(term: Function, a: int, b: int, ledger: Ledger) -> Number:
        if b - a > _MOST_TERMS:
            raise Unresolved("a sum or a product has too many terms")
        if b < a - 1:  # SymPy's convention for reversed ends
            result = finite(term, b + 1, a - 1, ledger)
            return -result if is_sum else arithmetic.power(result, -1)
        terms = [term(mp.mpf(k)) for k in range(a, b + 1)]
        if not is_sum:
            return mp.fprod(terms)
        # The first and the last term count for themselves: a series cut short differs from its limit by them.
        names = [(hash(node), k == a, k == b) for k in range(a, b + 1)]
        return arithmetic.add(terms, names, [0] * len(terms), ledger)

    def tail(term: Function, start: int, ledger: Ledger) -> Number:
        with depth_kept(ledger):
            if is_sum:
                return series(term, start, ledger)
            return mp.exp(series(lambda k: mp.log(term(k)), start, ledger))

    def value(values: Values, ledger: Ledger) -> Number:
        a, b = (whole_number(real(evaluator(end)(values, ledger))) for end in ends)
        term = along(body, variable, values, ledger)
        if mp.isfinite(a) and mp.isfinite(b):
            return finite(term, a, b, ledger)
        require_convergence(node, values)
        # Extrapolation starts beyond the last landmark, since it takes the terms to go on as they began.
        marks = [int(x) for x in all_landmarks(body, variable, values, mp.mpf(a), mp.mpf(b))]
        marks += [end for end in (a, b) if mp.isfinite(end)] or [0]
        first, last = a if mp.isfinite(a) else min(marks) - 1, b if mp.isfinite(b) else max(marks) + 1
        parts = [finite(term, first, last, ledger)]
        if mp.isinf(b):
            parts.append(tail(term, last + 1, ledger))
        if mp.isinf(a):
            parts.append(tail(lambda k: term(-k), 1 - first, ledger))
        return arithmetic.add(parts, [hash(node)] * len(parts), [0] * len(parts), ledger) if is_sum else mp.fprod(parts)

    return value
