"""The system for a teacher and a student who share Gaussian features. `saddle_point` shows it; a `Spectrum` solves it.

The order-parameter equations are diagonal in the kernel's eigenfunctions, and are summed over its modes. The local
equations depend on an example through the teacher's field s and the label alone, and are averaged over those.
"""

from collections.abc import Mapping
from functools import lru_cache

from sympy import Expr, S, factor, together

from quenched.derivation.ensemble import OPERATORS
from quenched.derivation.lowering import force
from quenched.derivation.operators import CONJUGATES, lower_operators
from quenched.errors import InputError
from quenched.expressions.symbols import Reserved, m
from quenched.replicas.wick import degree
from quenched.systems.scalars import ScalarSystem, over
from quenched.typesetting.printing import as_text

UNKNOWNS = ("overlap", "norm", "response", "overlap_hat", "norm_hat", "response_hat")
# A symbol for each role. Their index keeps them apart from the engine's.
ROLES = {
    role: Reserved(role, 2, real=True)
    for role in (
        *UNKNOWNS,
        "intercept",
        "mean",
        "variance",
        "teacher_power",
        "field",
        "eigenvalues",
        "teacher",
        "modes",
        "examples",
        "cavity_response",
        "spread",
    )
} | {"size": m}
# At an example: `force`, and these two of the local equations, each over m.
delta_Q_hat, Q_hat = CONJUGATES["delta_Q_hat"], CONJUGATES["Q_hat"]


def teacher_and_student(order_parameters: Mapping[str, Expr]) -> ScalarSystem:
    """The six equations; under "intercept" the mean force, which an unpenalised constant makes 0; and the cavity.

    Given s, the cavity field is normal with that "mean" and "variance". The local equations are taken there.
    """
    return _system(*(S(order_parameters[key]) for key in "GRV"))


@lru_cache(maxsize=32)
def _system(green: Expr, mean: Expr, variance: Expr) -> ScalarSystem:
    _check_diagonal({"G": green, "R": mean, "V": variance})
    role, coefficient = ROLES, ROLES["teacher"]
    diagonal = {"K": role["eigenvalues"], "p": S.One, "delta_Q_hat": role["response_hat"]}
    diagonal |= {"Q_hat": -role["norm_hat"], "R_hat": -role["overlap_hat"] * coefficient}
    values = {OPERATORS[key]: value for key, value in diagonal.items()}
    values[OPERATORS["G"]] = G = together(green.xreplace(values))
    R, V = (together(field.xreplace(values)) for field in (mean, variance))

    sides = {
        "overlap": over(role["modes"], coefficient * R),
        "norm": over(role["modes"], factor(R**2 + V)),
        "response": over(role["modes"], G),
    }
    return ScalarSystem({role[name]: side for name, side in (sides | example_sides()).items()})


def example_sides() -> dict[str, Expr]:
    """The conjugates, the mean force and the cavity of an example, where the teacher's field s is Gaussian."""
    role = ROLES

    def average(term: Expr) -> Expr:
        return m * over(role["examples"], term)

    slope = role["overlap"] / role["teacher_power"]
    return {
        # The force on the cavity field pulls on the overlap through s, and on the intercept through 1.
        "overlap_hat": (average(role["field"] * force) + role["overlap"] * role["response_hat"])
        / role["teacher_power"],
        "norm_hat": average(-Q_hat),
        "response_hat": average(delta_Q_hat),
        "intercept": average(force),
        "mean": slope * role["field"] + role["intercept"],
        "variance": role["norm"] - slope * role["overlap"],
        "cavity_response": role["response"],
    }


def _check_diagonal(order_parameters: Mapping[str, Expr]) -> None:
    """Only the averages of the conjugates reach the modes: that of R_hat along the teacher, and the others plain."""
    lowered, R_hat = lower_operators(order_parameters), CONJUGATES["R_hat"]
    parts = [("V", lowered.noise), *zip("GRV", lowered.potentials, strict=False)]
    wrong = [key for key, part in parts if part.has(R_hat) or degree(part, [delta_Q_hat, Q_hat]) not in (0, 1)]
    wrong += ["R"] * (lowered.source / R_hat).expand().has(*CONJUGATES.values())
    if wrong:
        raise InputError(
            f"A Spectrum has no operator form {wrong[0]} = {as_text(order_parameters[wrong[0]])}. On one, G must be "
            "applied to a multiple of R_hat, and every other local factor be linear in delta_Q_hat and Q_hat."
        )
