"""The whole calculation, with the words for each step."""

from dataclasses import dataclass
from functools import lru_cache, partial

from sympy import Basic, Eq, Expr, Symbol, Tuple

from quenched.derivation.steps import Step, Steps, equation
from quenched.expressions.symbols import user_symbol
from quenched.models.derivation import breaking, notation as nt, replicating, stationarity
from quenched.models.derivation.layouts import in_functions
from quenched.models.derivation.notation import Ansatz
from quenched.models.hamiltonian import Hamiltonian
from quenched.replicas.cascade import ThermalAverage, outermost

_WORDS = {
    "Hamiltonian": "There are N spins s_i, with the mean m. Two configurations have the overlap q, which is the mean "
    "product of their spins.",
    "Average over the disorder": "Take n replicas, with the overlaps q_ab and the means m_a.",
    "Order parameters": "Fix the overlaps, and the means if they matter, with conjugates. The sites then decouple, and "
    "ln [Z^n] / N is the stationary value of Phi_n.",
    "Order parameters on the sphere": "The configurations with given overlaps and means take a share of the sphere "
    "that is a power of a determinant. So ln [Z^n] / N is the stationary value of Phi_n.",
    "Replica symmetry": "All pairs of replicas have one overlap. One Gaussian field then decouples them.",
    "Parisi's ansatz": "Replicas form blocks within blocks, of the sizes x_1, x_2, ... Two of them have the overlap "
    "q_l if the smallest block that they share has the size x_l, with x_0 = n. A Gaussian field decouples each level.",
    "No replicas": "The free energy per spin, F, is given by the limit of Phi_n / n as n -> 0.",
    "Zero temperature": "Let beta grow at fixed y_l = beta x_l, while the last overlap falls short of the self-overlap "
    "by chi / beta. The conjugates are rescaled by powers of beta, and each trace gives way to its largest term.",
    "Saddle point": "F is stationary in each unknown. The derivative by a variance is taken by parts.",
    "Energy and entropy": "The energy per spin is the derivative of beta F by beta, at fixed order parameters.",
    "Replicon": "The solution is stable against further breaking while each of these is positive.",
}
# What a step adds for each term that the model has.
_OF_TERMS = {
    ("Hamiltonian", "couplings"): " The energy H_J is Gaussian, with the mean 0.",
    ("Hamiltonian", "patterns"): " A pattern has standard normal entries. Its field f is its scalar product with the "
    "spins, over sqrt(N).",
    ("Average over the disorder", "couplings"): " The Gaussian energy H_J leaves half the variance of its sum.",
    ("Average over the disorder", "patterns"): " The patterns are independent, and the fields f_a of each are normal "
    "with the covariance q_ab.",
}


@dataclass(frozen=True, eq=False)
class ModelDerivation:
    """The steps, and those of their results that a solver reads. `equations` has one for each unknown."""

    model: Hamiltonian
    ansatz: Ansatz
    steps: Steps
    action: Expr  # -beta F, or -F at zero temperature
    equations: dict[Symbol, Eq]
    energy: Expr
    entropy: Expr | None
    replicons: list[Expr]

    @property
    def free_energy(self) -> Expr:
        return -self.action / self.ansatz.thermal

    @property
    def self_overlap(self) -> Expr:
        return breaking.self_overlap(self.model)

    @property
    def parameters(self) -> list[Symbol]:
        return [user_symbol(name) for name in self.model.names(self.ansatz.frozen)]

    def summary(self, title: str) -> Step:
        """The free energy and the equations, with all that they need defined."""
        result = Tuple(equation(-self.ansatz.thermal * nt.F, self.action), *self.equations.values())
        layout = partial(in_functions, taken=tuple(self.parameters), functions=True, chain=True)
        return Step(
            title,
            "The free energy per spin, F, and the equations of its saddle point." + _averages(result),
            result,
            _layout=layout,
        )


def _averages(result: Basic) -> str:
    """What the angle brackets in it mean."""
    shown = [node for node in outermost(result) if node.cascade.gaussian() is None]
    thermal = ", and then over the spin s in the last field" * any(isinstance(x, ThermalAverage) for x in shown)
    return f" Angle brackets average over the chain of fields below{thermal}." * bool(shown)


@lru_cache(maxsize=32)
def derive_model(model: Hamiltonian, steps: int, ground_state: bool) -> ModelDerivation:
    done, ansatz, diagonal = list[Step](), Ansatz(steps), breaking.self_overlap(model)
    taken = tuple(map(user_symbol, model.names(False)))

    def step(title: str, result: Basic, **defines: bool) -> Basic:
        words = _WORDS[title] + "".join(_OF_TERMS.get((title, term), "") for term in model.terms)
        done.append(
            Step(
                title,
                words + _averages(result) * defines.get("chain", False),
                result,
                _layout=partial(in_functions, taken=taken, **defines),
            )
        )
        return result

    energy = step("Hamiltonian", replicating.write_energy(model))
    moment = step("Average over the disorder", replicating.average_disorder(energy))
    action = replicating.decouple_sites(moment, model.spins == "spherical")
    step("Order parameters" + " on the sphere" * action.has(nt.LogDeterminant), action)
    blocked = breaking.parisi_ansatz(action, model, ansatz)
    step("Parisi's ansatz" if steps else "Replica symmetry", blocked, functions=True)
    free = step("No replicas", breaking.no_replicas(blocked), chain=True)
    stability = stationarity.replicons(action, free, ansatz.overlaps)
    if ground_state:
        stability = Tuple(*(equation(x.lhs, breaking.frozen_limit(x.rhs, diagonal, ansatz)) for x in stability))
        free = step("Zero temperature", breaking.zero_temperature(free, diagonal, ansatz), functions=True, chain=True)
        ansatz = Ansatz(steps, frozen=True)
    lines = step("Saddle point", stationarity.saddle_equations(free, ansatz), chain=True)
    mean_energy, entropy = -free.rhs, None
    if not ground_state:
        first, second = step("Energy and entropy", stationarity.thermodynamics(free))
        mean_energy, entropy = first.rhs, second.rhs.xreplace({first.lhs: first.rhs, nt.F: -free.rhs / nt.beta})
    step("Replicon", stability)
    equations = dict(zip(stationarity.unknowns_of(free.rhs, ansatz), lines, strict=True))
    return ModelDerivation(
        model, ansatz, Steps(done), free.rhs, equations, mean_energy, entropy, [x.rhs for x in stability]
    )
