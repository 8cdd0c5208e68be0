"""The system of `saddle_point`, compiled in the solver's coordinates.

The conjugates of a good student grow as powers of the size, and its equations hold differences of such large terms.
Written in the `Unknowns` and cancelled symbolically, they hold none.
"""

from collections.abc import Mapping
from functools import lru_cache

from sympy import Dummy, Expr, S, Symbol, expand, factor

from quenched.derivation.lowering import force
from quenched.derivation.prior import PriorEquations
from quenched.expressions.symbols import m
from quenched.systems.scalars import ScalarSystem, over
from quenched.systems.separable import WEIGHT_CAVITY, separable_system
from quenched.systems.teacher import ROLES, Q_hat, delta_Q_hat, teacher_and_student

# The largest eigenvalue, each one's ratio to it, exp(depth) - 1, and the other `Unknowns`; and the gain less the slope.
_largest, _ratio, _stiffness, _gain, _noise, _lag = (Dummy(real=True) for _ in range(6))
_scatter = Dummy(real=True)
_COORDINATES = {
    ROLES["eigenvalues"]: _largest * _ratio,
    ROLES["response_hat"]: _stiffness / _largest,
    ROLES["overlap_hat"]: _gain * (1 + _stiffness) / _largest,
    ROLES["norm_hat"]: (_noise * (1 + _stiffness) / _largest) ** 2,
}


class CompiledExamples:
    """`whole` is the system as it is printed. `cavity` and `examples` are its parts that any prior has.

    cavity(rho, ratio, scatter, response, spread) gives the slope in s, the variance and the response of the cavity
    field, from overlap / rho and from norm - overlap^2 / rho. `spread` is the variance of a mixture's clusters.

    examples(m, rho, gain, lag, weight, s, delta_Q_hat, Q_hat, force, spread) gives the next response_hat and norm_hat,
    the next overlap_hat less the gain times the first, and the mean force.
    """

    def __init__(self, system: ScalarSystem) -> None:
        self.whole = system.compile()
        rho, nodes = ROLES["teacher_power"], [ROLES["examples"], ROLES["field"], delta_Q_hat, Q_hat, force]
        self.cavity = _cavity(system).compile([rho, _ratio, _scatter, ROLES["response"], ROLES["spread"]])
        self.examples = _examples(system).compile([m, rho, _gain, _lag, *nodes, ROLES["spread"]])
        #: Whether overlap_hat equals response_hat where the force depends on y - f alone, by Stein's lemma.
        self.tied = _is_tied(system)


class CompiledWeights(CompiledExamples):
    """`fields` is the cavity of a weight. weight_cavity(exp(depth), gain, noise) has it at a teacher's weight of 1."""

    def __init__(self, system: ScalarSystem) -> None:
        super().__init__(system)
        fields = {symbol: system.right_sides[symbol] for symbol in WEIGHT_CAVITY.values()}
        self.fields = ScalarSystem(fields).compile()
        hats = {"response_hat": _stiffness, "overlap_hat": _gain * _stiffness, "norm_hat": (_noise * _stiffness) ** 2}
        known = {ROLES[role]: value for role, value in hats.items()} | {ROLES["teacher"]: S.One}
        cancelled = ScalarSystem({symbol: factor(field.xreplace(known)) for symbol, field in fields.items()})
        self.weight_cavity = cancelled.compile([_stiffness, _gain, _noise])


class CompiledSpectrum(CompiledExamples):
    """The system for a Gaussian prior.

    modes(m, largest, ratio, teacher, stiffness, gain, noise, *parameters) gives, for each mode: its share of the
    teacher's coefficient, the gain less that share, its variance and its response.
    """

    def __init__(self, system: ScalarSystem) -> None:
        super().__init__(system)
        self.parameters = [symbol for symbol in system.symbols if not symbol.is_Dummy]
        self.modes = _modes(system).compile(
            [m, _largest, _ratio, ROLES["teacher"], _stiffness, _gain, _noise, *self.parameters]
        )


def compile_spectrum(order_parameters: Mapping[str, Expr]) -> CompiledSpectrum:
    """Once for any number of curves. The local equations come compiled with the site."""
    return _compile(tuple(teacher_and_student(order_parameters).right_sides.items()))


@lru_cache(maxsize=32)
def _compile(right_sides: tuple[tuple[Symbol, Expr], ...]) -> CompiledSpectrum:
    return CompiledSpectrum(ScalarSystem(dict(right_sides)))


@lru_cache(maxsize=32)
def compile_weights(prior: PriorEquations, mixture: bool) -> CompiledWeights:
    return CompiledWeights(separable_system(prior, mixture))


def _modes(system: ScalarSystem) -> ScalarSystem:
    overlap, norm, response = (system.summand(ROLES[role]) for role in ("overlap", "norm", "response"))
    share = overlap / ROLES["teacher"] ** 2
    terms = (share, _gain - share, factor(norm - overlap * share), response)
    return ScalarSystem({Dummy(): factor(term.xreplace(_COORDINATES)) for term in terms})


def _cavity(system: ScalarSystem) -> ScalarSystem:
    rho, mean = ROLES["teacher_power"], system.right_sides[ROLES["mean"]]
    moments = {ROLES["overlap"]: _ratio * rho, ROLES["norm"]: _ratio**2 * rho + _scatter}
    sides = (mean.diff(ROLES["field"]), *(system.right_sides[ROLES[x]] for x in ("variance", "cavity_response")))
    return ScalarSystem({Dummy(): expand(side.xreplace(moments)) for side in sides})


def _examples(system: ScalarSystem) -> ScalarSystem:
    response_hat, norm_hat, overlap_hat, mean_force = (
        system.right_sides[ROLES[role]] for role in ("response_hat", "norm_hat", "overlap_hat", "intercept")
    )
    overlap = (_gain - _lag) * ROLES["teacher_power"]
    drift = overlap_hat.xreplace({ROLES["overlap"]: overlap, ROLES["response_hat"]: response_hat})
    return ScalarSystem(
        {Dummy(): side for side in (response_hat, norm_hat, expand(drift - _gain * response_hat), mean_force)}
    )


def _is_tied(system: ScalarSystem) -> bool:
    s, examples, response_hat = ROLES["field"], ROLES["examples"], system.right_sides[ROLES["response_hat"]]
    stein = ROLES["teacher_power"] * (1 - system.right_sides[ROLES["mean"]].diff(s)) * over(examples, delta_Q_hat)
    known = {over(examples, s * force): stein, ROLES["response_hat"]: response_hat}
    return bool(expand(system.right_sides[ROLES["overlap_hat"]].xreplace(known) - response_hat) == 0)
