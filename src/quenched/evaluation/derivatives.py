"""The evaluation of a derivative at a point. Under an integral, `spikes` adds what this cannot see."""

import sympy
from mpmath import mp
from sympy import Basic

from quenched.evaluation import arithmetic
from quenched.evaluation.arithmetic import Ledger
from quenched.evaluation.existence import require_existence
from quenched.evaluation.failures import Undefined
from quenched.evaluation.features import KINKED, breaks, can_jump, pointwise
from quenched.evaluation.nodes import Evaluator, Values, along, depth_kept, evaluate, evaluator, rule, whole_number
from quenched.evaluation.operators import Cancelled, is_costly
from quenched.numerics.precise import Number


def loses_a_jump(node: Basic) -> bool:
    """Whether SymPy's rules could drop a delta function from it, by differentiating a jump under an integral."""
    for integral in node.atoms(sympy.Integral):
        if any(can_jump(inner.expr, inner.variables) for inner in integral.atoms(sympy.Derivative)):
            return True
    return any(_moves_a_break(derivative) for derivative in node.atoms(sympy.Derivative))


def _moves_a_break(node: sympy.Derivative) -> bool:
    if is_costly(node.expr) and node.expr.has(*KINKED):
        return True
    inner = ((g, integral) for integral in node.expr.atoms(sympy.Integral) for g in breaks(integral.function))
    return any(g.has(*node.variables) and g.has(*integral.variables) for g, integral in inner)


@rule
def _derivative(node: sympy.Derivative) -> Evaluator:
    *inner, (variable, order) = node.variable_count
    body = sympy.Derivative(node.expr, *inner) if inner else node.expr
    by_rule = not body.has(sympy.Limit, sympy.Sum, sympy.Product, Cancelled) and not loses_a_jump(node)
    formula = pointwise(node) if by_rule else node
    by_rule = by_rule and not formula.has(sympy.Derivative)
    kinked = not is_costly(body) and (body.has(*KINKED) or any(not p.exp.is_integer for p in body.atoms(sympy.Pow)))

    def quotient(values: Values, ledger: Ledger, count: int, shift: int) -> Number:
        """The finite difference of order `count`: centred, or with `shift` wholly to one side of the point."""
        digits = mp.dps
        h = mp.mpf(10) ** -(digits if shift else digits // 2) * (min(abs(values[variable]), 1) or 1)
        with mp.workdps(digits - count * int(mp.log10(h))), depth_kept(ledger):
            function = along(body, variable, values, ledger)
            points = [values[variable] + (k + (shift - 1) * mp.mpf(count) / 2) * h for k in range(count + 1)]
            terms = [(-1) ** (count - k) * mp.binomial(count, k) * function(x) for k, x in enumerate(points)]
            return arithmetic.add(terms, [hash(node)] * len(terms), [0] * len(terms), ledger) / h**count

    def value(values: Values, ledger: Ledger) -> Number:
        probe, count, small = Ledger(), whole_number(evaluate(order, values)), mp.mpf(10) ** (-mp.dps // 4)
        # What is differentiated must itself have a value: the derivative of a divergent integral may converge.
        size = abs(evaluator(body)(values, probe)) if kinked else 0
        if by_rule:
            require_existence(body, values)
        if not (kinked and probe.on_kink and count):
            return evaluator(formula)(values, ledger) if by_rule else quotient(values, ledger, count, 0)
        for lower in range(1, count + 1):  # a jump in a lower derivative is a spike in this one
            left, right = (quotient(values, ledger, lower, shift) for shift in (-1, 1))
            if abs(left - right) > small * max(abs(left), 1) or abs(left) * small**3 > max(size, 1):
                raise Undefined("a derivative is taken at a kink")
        return (left + right) / 2 if abs(left) > small else mp.zero

    return value
