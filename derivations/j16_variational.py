"""J sections 2.2 and 3.1: the variational bound, its stationary point, and the order-parameter equations."""

import _free as free
import _small_models as small
import _variation as variation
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

# In general. Under a Gaussian measure <H>_0 is a function of the moments J18, and the conjugates can move those in
# every direction. So J19 says that the bound changes as <H>_0 does, less J19's right sides times the moments' changes.
zeta, moving = sp.Symbol("zeta", positive=True), variation.Variation(free.density)


def hamiltonian(s):
    return -zeta * free.total(
        free.INPUTS, lambda x: free.density(x) * free.replicated(lambda a, x: variation.field(s, a, x), x)
    )


of_bound, of_energy = moving.of_bound(hamiltonian), moving.of_average(hamiltonian)
claims.equal(
    "J19",
    of_bound,
    of_energy - moving.by_moments(variation.force, lambda a, b, x: variation.coupling(a, b, x) / 2, variation.coupling),
    **free.general(),
    note="The first variation of the bound, for any h, prior, density and n, without replica symmetry",
)
claims.equal(
    "J19-without-the-half",
    of_bound,
    of_energy - moving.by_moments(variation.force, variation.coupling, variation.coupling),
    **free.general(),
    expect="refuted",
    note="That proof tells the diagonal from the other entries",
)

# From here on the symbols are operators on functions of x, which do not commute. The trial measure's precision is K^-1
# in each replica plus p times the conjugates. It is inverted at symbolic n, and then n -> 0.
theory = qn.derive(sp.Function("h")(*sp.symbols("f y", real=True)))
K, p, delta_Q_hat, Q_hat, R_hat = (theory.operators[name] for name in ("K", "p", "delta_Q_hat", "Q_hat", "R_hat"))
inverse = rp.ReplicaSymmetric(K**-1 + p * delta_Q_hat + p * Q_hat, p * Q_hat).inverse()
R = rp.replica_limit(-(inverse @ rp.ReplicaVector(p * R_hat)).common)
outer = sp.Symbol("RR", commutative=False)  # R(x) R(x')
Q0, Q = (rp.replica_limit(entry) + outer for entry in (inverse.diagonal, inverse.off_diagonal))

G = claims.definition("J20", Q0 - Q, note="The mean posterior covariance")
V = claims.definition("J21", Q - outer, note="The covariance of the prediction over data sets")
U = claims.definition("J25", p * delta_Q_hat, note="The potential")

# The equations that `derive` reaches for an undefined h.
green = theory.order_parameters["G"]
derived = [theory.order_parameters[name].subs(theory.operators["G"], green) for name in "RV"]

claims.equal(
    "J22",
    [R, V, *derived],
    2 * [-G * p * R_hat, -G * p * Q_hat * G],
    scope="general",
    uses=["J21"],
    note="The mean and the variance of the prediction, for any kernel, density and conjugates",
)

# The weight in J23 is the likelihood of observing 0 with the noise U^-1. Conditioning the prior on that gives the
# measure's covariance, which fixes a Gaussian of mean 0.
claims.equal(
    "J23",
    G,
    K - K * (K + (p * delta_Q_hat) ** -1) ** -1 * K,
    scope="general",
    uses=["J20"],
    note="The thermal fluctuations of one replica follow this measure, for any kernel and density",
)
claims.equal("J24", (K**-1 + U) * G, 1, scope="general", uses=["J20", "J25"], note="G is a Green's function")
claims.equal("J26", [G, green], 2 * [(K**-1 + U) ** -1], scope="general", uses=["J25"], note="The same, as an inverse")

# On the diagonal, a local factor to the left of G multiplies G(x, x).
claims.equal(
    "J28",
    [R, V],
    [
        -(delta_Q_hat**-1) * R_hat - (p * delta_Q_hat) ** -1 * K**-1 * R,
        -(delta_Q_hat**-1) * Q_hat * G - (p * delta_Q_hat) ** -1 * K**-1 * V,
    ],
    scope="general",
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
