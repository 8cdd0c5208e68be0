"""The zero-temperature limit (J61-J65): rescale by eps, apply Laplace's method, and find the power of everything."""

from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, Tuple, exp

from quenched.derivation.ensemble import OPERATORS
from quenched.derivation.operators import CONJUGATES
from quenched.derivation.potential import L, Potential, read_potential, split_exponent
from quenched.derivation.stability import G12
from quenched.derivation.steps import Step, equation, label
from quenched.derivation.variation import Variation
from quenched.errors import InputError
from quenched.expressions.symbols import G, Reserved
from quenched.replicas import GaussianAverage, laplace_limit

temperature = Reserved("eps", positive=True)


@dataclass(frozen=True)
class Cooled:
    """The finite parts. `energy`, which is <H>_0 at finite n, still holds eps."""

    potential: Expr
    energy: Expr
    equations: dict[str, Expr]
    order_parameters: dict[str, Expr]
    replicon: Expr
    steps: list[Step]


def leading(expr: Expr) -> tuple[Expr, Expr]:
    """(k, c), such that `expr` tends to c eps^k. Operators keep their order."""
    if not expr.has(temperature):
        return S.Zero, expr
    if expr == temperature:
        return S.One, S.One
    if isinstance(expr, GaussianAverage) and not Tuple(expr.mean, expr.variance).has(temperature):
        power, part = leading(expr.expr)
        return power, expr.of(part)
    if expr.is_Pow and expr.exp.is_number:
        power, part = leading(expr.base)
        return power * expr.exp, part**expr.exp
    if not (expr.is_Add or expr.is_Mul):
        raise InputError(f"{expr} has no zero-temperature limit: it is not of the order of any power of eps.")
    powers, parts = zip(*map(leading, expr.args), strict=True)
    if expr.is_Mul:
        return Add(*powers), Mul(*parts)
    return min(powers), Add(*(part for power, part in zip(powers, parts, strict=True) if power == min(powers)))


def cool(variation: Variation, fields: dict[str, Expr], replicon: Expr) -> Cooled:
    """Multiply K by eps and divide h by it. R and V are to stay finite, and the last step shows that they do."""
    kernel = {OPERATORS["K"]: temperature * OPERATORS["K"]}
    prior = fields["G"].xreplace({OPERATORS[name]: S.Zero for name in CONJUGATES})
    thermal = temperature ** leading(prior.xreplace(kernel))[0]

    weight, variable, mean, variance = variation.partition.args
    exponent = split_exponent(weight)[0] / temperature
    cooled = GaussianAverage(exp(exponent), variable, mean, variance.xreplace({G: thermal * G}))
    potential, growth = laplace_limit(cooled, temperature), temperature ** leading(exponent)[0]
    response = read_potential(potential).variance

    def rescaled(expr: Expr) -> Expr:
        potentials = {part: growth * Potential(*part.args[:2], response) for part in expr.atoms(Potential)}
        return expr.xreplace({G: thermal * G, G12: thermal * G12, **potentials})

    local = {name: leading(rescaled(value)) for name, value in variation.equations.items()}
    operators = kernel | {OPERATORS[name]: temperature ** local[name][0] * OPERATORS[name] for name in CONJUGATES}
    operators[OPERATORS["G"]] = thermal * OPERATORS["G"]
    scaled = {name: value.xreplace(operators) for name, value in fields.items()} | {"Lambda": rescaled(replicon)}
    finite, lines = {}, []
    for name, value in scaled.items():
        left = thermal if name == "G" else S.One
        power, finite[name] = leading(value / left)
        if power != 0:
            raise InputError(f"The powers of eps do not cancel: the equation for {name} is left with eps^{power}.")
        lines += [equation(left * label(name), value)] * value.has(temperature) + [equation(name, finite[name])]
    stability = finite.pop("Lambda")
    steps = [
        Step(
            "Rescale by the temperature",
            "Multiply the kernel by eps and divide h by it (J61, J62). With no examples G is K, so it takes the "
            "kernel's power of eps, and from here on stands for the response chi of J65.",
            equation(exp(growth * L), cooled),
        ),
        Step(
            "Laplace's method",
            "As eps -> 0 the average is dominated by the largest value of its exponent.",
            equation(L, potential),
        ),
        Step(
            "Zero-temperature equations",
            "Put that into each equation, and keep its leading power of eps (J63). From here on a name stands for "
            "the finite product on the left.",
            Tuple(*(equation(label(name) / temperature**power, value) for name, (power, value) in local.items())),
        ),
        Step(
            "The powers cancel",
            "Put those powers into the order-parameter equations and the replicon. Each is then finite.",
            Tuple(*lines),
        ),
    ]
    equations = {name: value for name, (_, value) in local.items()}
    return Cooled(potential, rescaled(variation.energy), equations, finite, stability, steps)
