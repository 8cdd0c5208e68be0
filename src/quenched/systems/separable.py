"""The system for weights with any prior, on independent inputs. The examples' side is that of `teacher.py`."""

from functools import lru_cache

from sympy import Expr, factor

from quenched.derivation.lowering import force
from quenched.derivation.operators import CONJUGATES
from quenched.derivation.prior import PriorEquations
from quenched.expressions.symbols import Reserved, m
from quenched.systems.scalars import ScalarSystem, over
from quenched.systems.teacher import ROLES, example_sides

#: The moments R, V and G of a weight, and the same three of its cavity.
WEIGHT_MOMENTS = {key: Reserved(f"weight_{key}", 2, real=True) for key in "RVG"}
WEIGHT_CAVITY = {key: Reserved(f"cavity_{key}", 2, real=True) for key in "RVG"}


def separable_system(prior: PriorEquations, mixture: bool) -> ScalarSystem:
    """As `teacher_and_student`. The "modes" are weights, each with its "teacher", and their cavity is given too."""
    return _system(tuple(prior.cavity.items()), mixture)


@lru_cache(maxsize=8)
def _system(cavity: tuple[tuple[str, Expr], ...], mixture: bool) -> ScalarSystem:
    role, (R, V, G) = ROLES, WEIGHT_MOMENTS.values()
    sides = {
        "overlap": over(role["modes"], role["teacher"] * R),
        "norm": over(role["modes"], R**2 + V),
        "response": over(role["modes"], G),
        **example_sides(),
    }
    if mixture:
        # The class shifts the field along the centre. All else of an input is noise, whatever its direction.
        sides |= {name: role["spread"] * sides[name] for name in ("norm_hat", "response_hat")}
        sides |= {"overlap_hat": m * over(role["examples"], role["field"] * force)}
        sides |= {"mean": role["overlap"] * role["field"] + role["intercept"]}
        sides |= {"variance": role["spread"] * role["norm"], "cavity_response": role["spread"] * role["response"]}
    along = {
        "delta_Q_hat": role["response_hat"],
        "Q_hat": -role["norm_hat"],
        "R_hat": -role["overlap_hat"] * role["teacher"],
    }
    along = {CONJUGATES[name]: value for name, value in along.items()}
    fields = {WEIGHT_CAVITY[key]: factor(field.xreplace(along)) for key, field in cavity}
    return ScalarSystem({role[name]: side for name, side in sides.items()} | fields)
