"""Laplace's method as a rule, for the zero-temperature limit."""

from sympy import Add, Expr, Mul, Symbol, exp

from quenched.errors import InputError
from quenched.expressions.kinks import find_kinks, switches, unsolved_switches
from quenched.replicas.gaussian import BindsVariable, GaussianAverage
from quenched.replicas.limits import replica_limit


class Minimiser(BindsVariable):
    """Minimiser(expr, variable): the real value of `variable` at which `expr` is least."""

    is_extended_real = True
    _text_format = "argmin[{0} | {1}]"
    _latex_format = r"\operatorname*{{arg\,min}}_{{{1}}}\left[{0}\right]"


class Minimum(BindsVariable):
    """Minimum(expr, variable): the least value of `expr` over the real line."""

    is_extended_real = True
    _text_format = "min[{0} | {1}]"
    _latex_format = r"\min_{{{1}}}\left[{0}\right]"

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        # The envelope theorem: the minimiser's own motion does not change the minimum to first order.
        # But it may rest on a kink, and is then carried along with that.
        cost, x = self.args
        moving = any(switch.has(symbol) and switch.has(x) for switch in switches([cost]))
        speeds = {kink.diff(symbol) for kink in find_kinks(cost, x)} if moving else set()
        if len(speeds) > 1 or (moving and unsolved_switches(cost, x)):
            raise InputError(f"Cannot differentiate a minimum by {symbol}, which moves its kinks apart. A System can.")
        rate = cost.diff(symbol) + speeds.pop() * cost.diff(x) if speeds else cost.diff(symbol)
        return rate.xreplace({x: Minimiser(*self.args)})


def laplace_limit(average: GaussianAverage, temperature: Symbol) -> Expr:
    """The limit of eps ln E[exp(-S(x)/eps)] as eps -> 0, for x normal with mean w and variance eps G.

    It is -min over x of S(x) + (x - w)^2 / (2 G): the prefactors grow more slowly than any exponential.
    """
    if not isinstance(average, GaussianAverage):
        raise InputError(f"Laplace's method applies to a GaussianAverage, not to {average}.")
    factors = Mul.make_args(average.expr)
    if not all(isinstance(factor, exp) for factor in factors):
        raise InputError(f"Laplace's method needs the average of an exponential, but got {average.expr}.")
    action = [-term for factor in factors for term in Add.make_args(factor.exp)]
    action.append((average.variable - average.mean) ** 2 / (2 * average.variance))
    return -Minimum(Add(*(replica_limit(temperature * term, temperature) for term in action)), average.variable)
