"""J sections 2.2 and 3.1: the variational bound, its stationary point, and the order-parameter equations."""

import _small_models as small
import mpmath as mp
import sympy as sp

import quenched as qn
from quenched import claims, replicas as rp

# Two replicas at one input are few enough to minimise the bound directly, with no use of J19.
trial = claims.definition(
    "J17",
    small.FIELDS.dot(small.COUPLINGS * small.FIELDS) / 2 + small.FORCES.dot(small.FIELDS),
    note="The trial Hamiltonian",
)
mean, covariance, trial_free_energy, trial_energy = small.trial_measure(trial)


def exact_free_energy():
    """-ln Xi from its series. With k copies of the one example, Z^2 is exp(-k / (k + 2)) / (1 + k / 2)."""
    return -mp.log(mp.nsum(lambda k: mp.exp(-k / (k + 2)) / (1 + k / 2) / mp.factorial(k), [0, mp.inf]))


measure = rp.ReplicaGaussian(mean[0], thermal=covariance[0, 0] - covariance[0, 1], disorder=covariance[0, 1], n=2)
energy = measure.average(-sp.exp(-rp.replica_sum(lambda a: (1 - rp.field(a)) ** 2 / 4, 2)))
claims.at_most(
    "J16",
    exact_free_energy,
    trial_free_energy + energy - trial_energy,
    domain={"Q0_hat": (0, 2), "Q_hat": (-0.5, 0.5), "R_hat": (-2, 2)},
    points=6,
    note="The bound holds for any conjugates",
)

first, second = claims.definition("J18", (mean, covariance + mean * mean.T), note="The order-parameter fields")
by_diagonal, by_off_diagonal, by_mean = (-slope for slope in small.weight_derivatives(first, second))
claims.equal(
    "J19",
    small.at_the_optimum(trial, [small.R_hat, small.Q0_hat / 2, small.Q_hat]),
    small.at_the_optimum(trial, [by_mean, by_diagonal, by_off_diagonal]),
    uses=["J17", "J18"],
    note="At the minimum of the bound, the conjugates are derivatives of the mean Hamiltonian",
)

# On two inputs the operators are 2 x 2 matrices. The replicated precision is inverted at symbolic n, then n -> 0.
K, p = sp.ImmutableMatrix([[2, sp.Rational(2, 3)], [sp.Rational(2, 3), 1]]), sp.ImmutableMatrix(sp.diag(1, 2) / 3)
delta_Q_hat, Q_hat, R_hat = (sp.ImmutableMatrix(sp.diag(*sp.symbols(f"{name}1:3", real=True))) for name in "uqr")
ones, domain = sp.ones(2, 1), {"u1": (0.1, 50), "u2": (0.1, 50), "q1": (-5, 0), "q2": (-5, 0)}

within, between = sp.symbols("within between", commutative=False)
inverse = rp.ReplicaSymmetric(within + between, between).inverse()


def evaluate(expr, blocks):
    """An expression in non-commuting symbols, with a matrix for each name."""
    if expr.is_Symbol or expr.is_number:
        return blocks[expr.name] if expr.is_Symbol else expr * sp.eye(2)
    parts = [evaluate(part, blocks) for part in expr.args]
    if expr.is_Pow:
        return (parts[0].adjugate() / parts[0].det()) ** -expr.exp
    return sum(parts, sp.zeros(2)) if expr.is_Add else sp.prod(parts)


blocks = {"within": K.inv() + p * delta_Q_hat, "between": p * Q_hat}
diagonal, off_diagonal, row_sum = (
    evaluate(rp.replica_limit(entry), blocks)
    for entry in (inverse.diagonal, inverse.off_diagonal, inverse.longitudinal)
)
R = -row_sum * p * R_hat * ones
Q0, Q = diagonal + R * R.T, off_diagonal + R * R.T

G = claims.definition("J20", Q0 - Q, note="The mean posterior covariance")
V = claims.definition("J21", Q - R * R.T, note="The covariance of the prediction over data sets")
U = claims.definition("J25", p * delta_Q_hat, note="The potential")

# The equations that `derive` reaches, on the same two inputs.
derived = qn.derive("gaussian").order_parameters
blocks = {"K": K, "p": p, "delta_Q_hat": delta_Q_hat, "Q_hat": Q_hat, "R_hat": R_hat}
green = blocks["G"] = evaluate(derived["G"], blocks)

paper = [-green * p * R_hat * ones, -green * Q_hat * p * green]
claims.equal("J22", [R, V], paper, domain=domain, uses=["J21"], note="The mean and the variance of the prediction")
claims.equal("J22", [evaluate(derived["R"], blocks) * ones, evaluate(derived["V"], blocks)], paper, domain=domain)

fields = small.FIELDS
exponent = fields.dot(K.inv() * fields) / 2 + sum(p[x, x] * fields[x] ** 2 * delta_Q_hat[x, x] for x in range(2)) / 2
claims.equal(
    "J23",
    G,
    sp.hessian(exponent, fields).inv(),
    domain=domain,
    uses=["J20"],
    note="The thermal fluctuations of one replica follow this measure",
)
claims.equal("J24", (K.inv() + U) * G, sp.eye(2), domain=domain, uses=["J20", "J25"], note="G is a Green's function")
claims.equal("J26", green, (K.inv() + U).inv(), domain=domain, uses=["J25"], note="The same, as an inverse")

claims.equal(
    "J28",
    [[R[x], V[x, x]] for x in range(2)],
    [
        [
            -R_hat[x, x] / delta_Q_hat[x, x] - (K.inv() * R)[x] / (p[x, x] * delta_Q_hat[x, x]),
            -G[x, x] * Q_hat[x, x] / delta_Q_hat[x, x] - (K.inv() * V)[x, x] / (p[x, x] * delta_Q_hat[x, x]),
        ]
        for x in range(2)
    ],
    domain=domain,
    note="J22 after applying the inverse of G",
)


# Far from the ends, the Wiener process with constant conjugates is diagonal in plane waves: G(k) = 1 / (k^2 + u).
def on_the_diagonal(power, u):
    return mp.quad(lambda k: (k**2 + u) ** -power, [0, mp.sqrt(u), mp.inf]) / mp.pi


claims.equal(
    "after-J28",
    lambda q, u: -q * on_the_diagonal(2, u),
    lambda q, u: -on_the_diagonal(1, u) * q / (2 * u),
    domain={"q": (-5, -1), "u": (100, 1000)},
    points=2,
    printed=claims.Misprint(
        lambda q, u: -on_the_diagonal(1, u) * q / u,
        reads="The second terms of J28 can be neglected at large m",
        should_read="The second term of $V$ stays",
    ),
    note="For the Wiener process it halves V, however large m is.",
)
