"""Replica symmetry, the limit n -> 0, and the variational equations (J18-J21, J19)."""

from dataclasses import dataclass

from sympy import Dummy, Expr, Matrix, Tuple, exp, expand, linear_eq_to_matrix, log

from quenched.derivation.ensemble import Coupling, Force, averaged_parts
from quenched.derivation.potential import L
from quenched.derivation.steps import Step, equation, label
from quenched.errors import InputError
from quenched.expressions.symbols import G, R, V, w
from quenched.replicas import GaussianAverage, ReplicaGaussian, field, replica_derivative

Q0, Q = label("Q0"), label("Q")
Q0_hat, Q_hat, R_hat, delta_Q_hat = label("Q0_hat"), label("Q_hat"), label("R_hat"), label("delta_Q_hat")

MEASURE = ReplicaGaussian(R, thermal=G, disorder=V)

# J20 and J21.
_BY_MOMENTS = {G: Q0 - Q, V: Q - R**2}


@dataclass(frozen=True)
class Variation:
    """What the bound reduces to at one site."""

    trial_energy: Expr  # <H0>_0 in Q0, Q and R, at finite n
    energy: Expr  # <H>_0 at finite n, after the split
    partition: GaussianAverage  # Z(w), the average over one replica
    equations: dict[str, Expr]  # in averages of the potential L = ln Z
    steps: list[Step]


def symmetric_conjugates(expr: Expr) -> Expr:
    """`expr` with replica symmetry imposed on conjugates whose indices are numbers."""
    return expr.replace(Coupling, lambda a, b: Q0_hat if a == b else Q_hat).replace(Force, lambda a: R_hat)


def trial_energy(trial: Expr) -> Expr:
    """<H0>_0 under replica symmetry, in the moments Q0, Q and R of J18."""
    average = expand(symmetric_conjugates(MEASURE.average(trial)).xreplace(_BY_MOMENTS))
    return average.collect([Q0_hat, Q_hat, R_hat], lambda coefficient: coefficient.factor())


def stationary(free_energy: Expr, trial: Expr) -> dict[str, Expr]:
    """The conjugates that make `free_energy` - d<H0>_0/dn stationary in the moments R, Q0 and Q (J19).

    The conjugates also enter the bound directly, but those derivatives of -ln Z0 and of <H0>_0 cancel.
    """
    fields, unknowns = (R, V, G), [Q0_hat, Q_hat, R_hat]
    gradient = Matrix([Dummy() for _ in fields])
    chain = Matrix([_BY_MOMENTS.get(symbol, symbol) for symbol in fields]).jacobian([R, Q0, Q])
    conditions = chain.T * gradient - Matrix([replica_derivative(trial)]).jacobian([R, Q0, Q]).T
    matrix, constants = linear_eq_to_matrix(list(conditions), unknowns)
    diagonal, off_diagonal, force = matrix.LUsolve(constants)
    values = {slot: free_energy.diff(symbol) for slot, symbol in zip(gradient, fields, strict=True)}
    solution = {"delta_Q_hat": diagonal - off_diagonal, "Q_hat": off_diagonal, "R_hat": force}
    return {"free_energy": free_energy} | {name: expand(value).xreplace(values) for name, value in solution.items()}


def listed(equations: dict[str, Expr]) -> Tuple:
    """Named expressions as the result of a step."""
    return Tuple(*(equation(name, value) for name, value in equations.items()))


def vary(bound: Expr) -> Variation:
    """Average the bound in the replica-symmetric measure, let n -> 0, and make it stationary."""
    hamiltonian, trial = averaged_parts(bound)
    trial = trial_energy(trial)
    energy = MEASURE.average(hamiltonian)
    limit = replica_derivative(energy)
    inner = [part for part in limit.atoms(GaussianAverage) if part.mean == w]
    if len(inner) != 1:
        raise InputError("The Hamiltonian must weight every replica by one and the same factor exp(-h).")
    (partition,) = inner
    free_energy = limit.xreplace({partition: exp(L)})
    equations = {name: expand(value) for name, value in stationary(free_energy, trial).items()}
    moments = {Q0: MEASURE.average(field(1) ** 2), Q: MEASURE.average(field(1) * field(2))}
    steps = [
        Step(
            "Replica symmetry",
            "All replicas share the mean R, the moment Q0 with themselves and Q with each other (J18, J20, J21), "
            "and likewise the conjugates. Wick's theorem averages the trial Hamiltonian.",
            Tuple(*(equation(*pair) for pair in moments.items()), equation("<H0>_0", trial)),
        ),
        Step(
            "Hubbard-Stratonovich split",
            "Given a shared field w ~ N(R, V), the replicas are independent with f ~ N(w, G). "
            "Their product becomes an n-th power, which makes sense for any real n.",
            equation("<H>_0", energy),
        ),
        Step(
            "The limit n -> 0",
            "Differentiate <H>_0 by n at n = 0, and call the logarithm of the inner average L.",
            Tuple(equation(L, log(partition)), equation("free_energy", free_energy)),
        ),
        Step(
            "Variational equations",
            "Make the bound stationary in R, Q0 and Q, with delta_Q_hat = Q0_hat - Q_hat (J19). By Price's theorem, "
            "the derivative of a Gaussian average by its variance is half the average of the second derivative.",
            listed({name: value for name, value in equations.items() if name != "free_energy"}),
        ),
    ]
    return Variation(trial, energy, partition, equations, steps)
