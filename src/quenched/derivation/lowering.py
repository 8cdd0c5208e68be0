"""A derivation's equations in the form that the solvers compile, with the facts that allow their short cuts."""

from functools import cached_property, lru_cache

from sympy import Add, Dummy, Expr, Function, Mul, S, expand_mul

from quenched.derivation.equations import Derivation
from quenched.derivation.naming import name_averages
from quenched.derivation.operators import CONJUGATES, lower_operators
from quenched.derivation.potential import MOMENT_SYMBOLS, Moment, Potential
from quenched.derivation.steps import label
from quenched.expressions.polynomials import tidy
from quenched.expressions.symbols import G, R, V, m, y
from quenched.replicas import GaussianAverage
from quenched.replicas.wick import degree, multiply_out

# -(R_hat + R delta_Q_hat) / m. It is derived, not subtracted, because that sum cancels where the noise is small.
force = label("force")
_SLOTS = {moment: Dummy(real=True) for moment in MOMENT_SYMBOLS.values()}


def per_example(expr: Expr) -> Expr:
    """`expr` over m, term by term, so that m cancels."""
    products = multiply_out(expr, lambda part: not ((part.is_Add or part.is_Mul) and part.has(m, Moment)))
    return Add(*(term / m for factors in products for term in Add.make_args(Mul(*factors))))


def _force(R_hat: Expr, delta_Q_hat: Expr) -> Expr:
    """The pull of the examples on the mean field: minus the slope there of the trial Hamiltonian."""
    pull = -Add(R_hat, *(R * term for term in Add.make_args(delta_Q_hat)))
    return tidy(pull) if not pull.has(Moment) and pull.is_rational_function(R, V, G) else pull


class Lowering:
    """All is read from `equations`, `order_parameters` and `replicon` as they stand, and is for one example in m."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation = derivation
        shown = derivation.equations | ({} if derivation.replicon is None else {"replicon": derivation.replicon})
        named = {key: per_example(name_averages(S(value), derivation, key)) for key, value in shown.items()}
        #: The local equations in the named averages, with `force` and the replicon's local factor.
        self.terms = {"replicon": S.Zero} | named | {"force": _force(named["R_hat"], named["delta_Q_hat"])}
        self.operators = lower_operators({key: S(value) for key, value in derivation.operator_equations.items()})
        #: The three fields are the moments of one Gaussian measure, whose covariance is the back end's inverse.
        self.gaussian = self.operators.scale == 1 and len(self.operators.potentials) == 1
        self.variational = derivation.variational and self.gaussian
        self.has_replicon = derivation.replicon is not None and self.gaussian

    @cached_property
    def loads(self) -> list[Expr]:
        """The runtime's `Loads`, in m, R, `force` and the conjugates of one example."""
        whole = {symbol: m * symbol for symbol in CONJUGATES.values()}
        lowered = self.operators
        source, noise, *potentials = (
            per_example(part.xreplace(whole)) for part in (lowered.source, lowered.noise, *lowered.potentials)
        )
        pull = (source - R * potentials[0]).xreplace({CONJUGATES["R_hat"]: -force - R * CONJUGATES["delta_Q_hat"]})
        return [lowered.scale, source, noise, expand_mul(pull), *potentials]

    @cached_property
    def depends_on_size(self) -> bool:
        """Whether m enters in any other way than as the factor of the local equations."""
        return any(part.has(m) for part in (*self.terms.values(), *self.loads))

    @cached_property
    def closed(self) -> bool:
        """Whether all that is left to integrate is in the named averages."""
        return not any(term.has(GaussianAverage, Potential) for term in self.terms.values())

    @property
    def closed_form(self) -> bool:
        """Whether the equations need no quadrature, at the parameters that the theory assumes."""
        return self.derivation.local.averages is not None and self.closed

    @cached_property
    def folds(self) -> bool:
        """Whether V and y enter only through the named averages, and those linearly.

        For an h of y - f, Gaussian noise on the label is then the same as more V.
        """
        masked = [term.xreplace(_SLOTS) for term in self.terms.values()]
        return self.closed and all(
            not term.has(V, y, Moment) and degree(term, _SLOTS.values()) in (0, 1) for term in masked
        )

    @cached_property
    def averaged(self) -> bool:
        """Whether, too, all terms but `R_hat` are plain averages over w, and `delta_Q_hat` is -d `force` / dR.

        The averages over w and over a teacher's field can then change places.
        """
        if not self.folds or any(term.xreplace(_SLOTS).has(R) for key, term in self.terms.items() if key != "R_hat"):
            return False
        rate = self.terms["force"] / MOMENT_SYMBOLS["slope"]
        return not rate.has(Moment) and self.terms["delta_Q_hat"] == rate * MOMENT_SYMBOLS["curvature"]

    @cached_property
    def needs_assumptions(self) -> list[str]:
        """The replaced equations that may hold a closed form, which cannot be derived again at other parameters."""
        terms = {key: self.terms[key] for key in self.derivation.written}
        terms = {key: term.xreplace({part: Dummy() for part in term.atoms(Moment)}) for key, term in terms.items()}
        return [key for key, term in terms.items() if term.atoms(Function, GaussianAverage) and term.has(R, V, G)]

    @cached_property
    def of_one_potential(self) -> bool:
        """Whether the loads are E[L'], E[-L''] and E[L'^2] themselves, and so obey the inequalities between those."""
        values = {symbol: self.terms[symbol.name] for symbol in (*CONJUGATES.values(), force)}
        scale, _, noise, pull, potential, *_ = (load.xreplace(values) for load in self.loads)
        named = [MOMENT_SYMBOLS[name] for name in ("slope", "curvature", "slope_squared")]
        return [pull / scale, potential / scale, noise / scale**2] == named

    @cached_property
    def linear(self) -> bool:
        """Whether, for a quadratic L, the potentials depend on G alone, and the terms are polynomials in R, V, y."""
        constant = {MOMENT_SYMBOLS[name]: _SLOTS[MOMENT_SYMBOLS[name]] for name in ("curvature", "curvature_squared")}
        fixed = not self.terms["delta_Q_hat"].xreplace(constant).has(R, V, y)
        others = [CONJUGATES["Q_hat"], CONJUGATES["R_hat"]]
        smooth = all(degree(term.xreplace(_SLOTS), [R, V, y]) is not None for term in self.terms.values())
        return fixed and smooth and not any(potential.has(*others) for potential in self.operators.potentials)


lower = lru_cache(maxsize=64)(Lowering)
