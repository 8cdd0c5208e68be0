"""The zero-temperature limit (J61-J65): rescale by eps, and apply Laplace's method."""

from sympy import Expr, Tuple, exp, expand

from quenched.derivation.potential import L, Potential
from quenched.derivation.steps import Step, equation, label
from quenched.errors import InputError
from quenched.expressions.symbols import G, Reserved
from quenched.replicas import GaussianAverage, laplace_limit

temperature = Reserved("eps", positive=True)


def _order(expr: Expr) -> int:
    """k such that `expr` grows as eps^-k when the potential grows as 1/eps."""
    scaled = expr.replace(Potential, lambda *args: Potential(*args) / temperature)
    scaled = scaled.replace(lambda part: isinstance(part, GaussianAverage), lambda part: part.of(part.expr))
    rest, power = expand(scaled, deep=False).factor().as_independent(temperature, as_Add=False)
    base, exponent = power.as_base_exp()
    if base != temperature or rest.has(temperature):
        raise InputError(f"{expr} has no zero-temperature limit: its terms grow at different rates.")
    return -int(exponent)


def cool(partition: GaussianAverage, equations: dict[str, Expr]) -> tuple[Expr, dict[str, int], list[Step]]:
    """The potential at zero temperature, and the power of eps that keeps each equation finite."""
    weight, variable, mean, variance = partition.args
    cooled = GaussianAverage(exp(weight.exp / temperature), variable, mean, variance.xreplace({G: temperature * G}))
    potential = laplace_limit(cooled, temperature)
    orders = {name: _order(value) for name, value in equations.items()}
    rescaled = [equation(temperature ** orders[name] * label(name), value) for name, value in equations.items()]
    return (
        potential,
        orders,
        [
            Step(
                "Rescale by the temperature",
                "Multiply the kernel by eps and divide h by it (J61, J62). Thermal fluctuations become eps G, so G "
                "now stands for the response chi of J65, while R and V stay finite.",
                equation(exp(L / temperature), cooled),
            ),
            Step(
                "Laplace's method",
                "As eps -> 0 the average is dominated by the largest value of its exponent.",
                equation(L, potential),
            ),
            Step(
                "Zero-temperature equations",
                "Each quantity is finite after multiplying by a power of eps (J63), and from here on its name stands "
                "for that product. The powers cancel in the order-parameter equations and in the replicon.",
                Tuple(*rescaled),
            ),
        ],
    )
