"""N, the short paper. It has an inverse temperature beta, and its own letters: K for Q, r for R, eta for Q_hat."""

import _small_models as small
import mpmath as mp
import sympy as sp
from _small_models import energy, moment_of_z, over_data_sets, over_examples, over_replicas

import quenched as qn
from quenched import claims, replicas as rp

beta, m, p, sigma2 = sp.symbols("beta m p sigma2", positive=True)
mu, u, v = sp.symbols("mu u v", real=True)


def boltzmann(f, data, h=energy):
    return sp.exp(-beta * sum(h(f[x], y) for x, y in data))


# Section 3: the ensembles, in a model small enough to train on every data set.
partition = claims.definition(
    "N2", lambda data, h=energy: over_replicas(1, lambda fs: boltzmann(fs[0], data, h)), note="The partition function"
)


def one_example(fs):
    return over_examples(lambda x, y: sp.prod(boltzmann(f, [(x, y)]) for f in fs))


claims.equal(
    "N3",
    over_data_sets(2, lambda data: partition(data) ** 2),
    over_replicas(2, lambda fs: one_example(fs) ** 2),
    domain={"beta": (0.1, 3)},
    points=4,
    uses=["N2"],
    note="Independent examples make the average a power",
)

hamiltonian = claims.definition("N5", lambda fs: -sp.exp(mu) * one_example(fs), note="The Hamiltonian")
xi = over_replicas(2, lambda fs: sp.exp(-hamiltonian(fs))).subs(beta, 1)
claims.equal(
    "N4",
    lambda mu: mp.fsum(mp.exp(mu * k) / mp.factorial(k) * moment_of_z(k, 2) for k in range(mp.mp.dps)),
    xi,
    domain={"mu": (-1, 0.5)},
    points=2,
    uses=["N5"],
    note="The grand-canonical partition function",
)


def dominating_term(m):
    log_xi, count = (sp.lambdify(mu, sp.log(xi).diff(mu, order), "mpmath") for order in (0, 1))
    potential = mp.findroot(lambda t: count(t) / m - 1, (mp.log(m), mp.log(10 * m)), solver="anderson")
    return log_xi(potential) + m * (mp.log(m) - 1) - m * potential


claims.asymptotic(
    "N6",
    lambda m: mp.log(moment_of_z(m, 2)),
    dominating_term,
    variable="m",
    at=[50, 150, 450],
    within=0.01,
    note="One term dominates the sum over m",
)


# Section 4: the variational approximation.
def difference(f):
    return u * f[0] ** 2 + v * f[1]


moments = [over_replicas(1, lambda fs, power=power: difference(fs[0]) ** power) for power in (1, 2)]
claims.approximation(
    "N7",
    small.second_order(difference),
    moments[0] - (moments[1] - moments[0] ** 2) / 2,
    assuming="third and higher orders in H - H0 are dropped",
    note="The cumulant expansion",
)


def density(fs, at):
    """The local Hamiltonian N8 at one input. It holds the joint density p(y, x), and not the factor -m."""
    rows = [(chance, row) for row, chance in small.EXAMPLES.items() if row[0] == at]
    return sum(chance * sp.prod(boltzmann(f, [row]) for f in fs) for chance, row in rows)


replicas = tuple(small.PRIOR)
claims.equal(
    "N8",
    hamiltonian(replicas).subs(mu, sp.log(m)),
    -m * (density(replicas, 0) + density(replicas, 1)),
    domain={"beta": (0.1, 3), "m": (1, 100)},
    points=4,
    uses=["N5"],
    note="The Hamiltonian is a sum of local terms",
)

trial = claims.definition(
    "N9",
    small.FIELDS.dot(small.COUPLINGS * small.FIELDS) / 2 + small.FORCES.dot(small.FIELDS),
    note="The trial Hamiltonian",
)
mean, covariance, _, _ = small.trial_measure(trial)
first, second = claims.definition("N10", (mean, covariance + mean * mean.T), note="The local moments")
by_diagonal, by_off_diagonal, by_mean = small.weight_derivatives(first, second)
claims.equal(
    "N11",
    small.at_the_optimum(trial, small.CONJUGATES),
    small.at_the_optimum(trial, [-2 * by_diagonal, -by_off_diagonal, -by_mean]),
    uses=["N9", "N10"],
    printed=claims.Misprint(
        small.at_the_optimum(trial, [by_diagonal, by_off_diagonal, by_mean]),
        reads=r"$m\, d\langle\mathcal{H}\rangle_0/dK_{ab} = \eta_{ab}$, and likewise for $\hat r_a$",
        should_read=r"$-(1 + \delta_{ab})\, m\, d\langle\mathcal{H}\rangle_0/dK_{ab} = \eta_{ab}$, and a minus sign "
        r"for $\hat r_a$",
    ),
    note="At the minimum of the bound, the printed diagonal equation gives -1/2 times the true value.",
)

K0, K, r, r2, y, y2, V, V2, V12, z1, z2 = sp.symbols("K0 K r r2 y y2 V V2 V12 z1 z2", real=True)
f1, f2 = rp.field(1), rp.field(2)
measure = rp.ReplicaGaussian(r, thermal=K0 - K, disorder=K - r**2)
claims.equal(
    "N12",
    rp.replica_limit(measure.split(f1**2 - f1 * f2).doit()),
    K0 - K,
    domain={"K0": (3, 5), "K": (1, 2), "r": (-1, 1)},
    note="The posterior variance",
)
claims.equal(
    "N13",
    rp.replica_limit(measure.average(f1 * f2 + y**2 - 2 * y * f1)),
    K - r**2 + (r - y) ** 2,
    note="The local prediction error",
)

# Given the shared fields, the posterior means at two inputs are these.
here, there = r + sp.sqrt(V) * z1, r2 + V12 / sp.sqrt(V) * z1 + sp.sqrt(V2 - V12**2 / V) * z2
pair = rp.ReplicaGaussian([r, r2], thermal=[[1, u], [u, 1]], disorder=[[V, V12], [V12, V2]])
claims.approximation(
    "N14",
    rp.GaussianAverage(rp.GaussianAverage((here - y) ** 2 * (there - y2) ** 2, z2), z1).doit(),
    rp.replica_limit(pair.average((f1 - y) * (f2 - y) * (rp.field(3, 1) - y2) * (rp.field(4, 1) - y2))),
    assuming="the trial measure stands for the data average",
    domain={"V": (1, 4), "V2": (1, 4), "V12": (-1, 1)},
    note="Four marked replicas give the fluctuations",
)

# Section 5: regression.
theory = qn.derive("beta*(y - f)**2/2")
R, G, size = theory.symbols["R"], theory.symbols["G"], theory.symbols["m"]
error = (R - y) ** 2 + theory.symbols["V"]
positive = dict.fromkeys(("beta", "G", "V", "m", "p"), (0.01, 100))
claims.equal(
    "N15",
    -p * theory.equations["free_energy"] / size,
    -p / 2 * (sp.log(1 + beta * G) + error / (1 / beta + G)),
    domain=positive,
    note="The local free energy",
)

s, s2, C = sp.symbols("s s2 C", real=True)
pair = rp.ReplicaGaussian([0, 0], thermal=[[s, C], [C, s2]], disorder=sp.zeros(2))
eta = [m / (variance + 1 / beta) for variance in (s, s2)]
squares = [rp.replica_sum(lambda a, x=x: rp.field(a, x) ** 2) for x in range(2)]
gaps = [-m * sp.exp(-beta * total / 2) - weight * total / 2 for weight, total in zip(eta, squares, strict=True)]


def third_term(denominator):
    return (
        -eta[0] * eta[1] * C**2 / 4 + m**2 / 4 * sp.log(1 - C**2 / denominator) + m / 2 * eta[1] * C**2 / (s + 1 / beta)
    )


claims.equal(
    "N16",
    -rp.replica_derivative(pair.average(gaps[0] * gaps[1]) - pair.average(gaps[0]) * pair.average(gaps[1])) / 2,
    third_term((s + 1 / beta) * (s2 + 1 / beta)),
    domain={"m": (1, 1000), "beta": (0.1, 100), "s": (1, 5), "s2": (1, 5), "C": (-1, 1)},
    points=6,
    printed=claims.Misprint(
        third_term((s + 1 / beta) ** 2),
        reads=r"$(\sigma^2(x) + \beta^{-1})^2$",
        should_read=r"$(\sigma^2(x) + \beta^{-1})(\sigma^2(x') + \beta^{-1})$",
    ),
    note="The printed denominator is right only where the posterior variance does not depend on x.",
)


def squared(f, y):
    return (y - f) ** 2 / 2


posterior = claims.definition(
    "N1",
    lambda function, data: (
        over_replicas(1, lambda fs: function(fs[0]) * boltzmann(fs[0], data, squared)) / partition(data, squared)
    ),
    note="The posterior average",
)


def on_training_set(data):
    means = [posterior(lambda f, x=x: f[x], data) for x, _ in data]
    errors = [(fitted - y) ** 2 for fitted, (_, y) in zip(means, data, strict=True)]
    variances = [
        posterior(lambda f, x=x: f[x] ** 2, data) - fitted**2 for fitted, (x, _) in zip(means, data, strict=True)
    ]
    return sp.Matrix([sum(errors), sum(variances)]) / len(data)


empirical = claims.definition(
    "N17",
    sum(
        (
            small.EXAMPLES[a] * small.EXAMPLES[b] * on_training_set([a, b])
            for a in small.EXAMPLES
            for b in small.EXAMPLES
        ),
        sp.zeros(2, 1),
    ),
    note="The training error and the empirical posterior variance, for m = 2",
)
claims.equal(
    "after-N17",
    over_data_sets(2, lambda data: -sp.log(partition(data, squared))).diff(beta),
    2 * sum(empirical) / 2,
    domain={"beta": (0.1, 3)},
    points=3,
    uses=["N1", "N17"],
    note="The free energy's slope in beta is m/2 times their sum",
)

# At one input with prior variance 1 and labels of 0, the variational free energy can be solved for at each beta.
no_labels = {R: 0, theory.symbols["V"]: 0, theory.symbols["y"]: 0}
arguments = [G, theory.parameters["beta"], size]
local, precision = (
    sp.lambdify(arguments, theory.equations[name].xreplace(no_labels), "mpmath")
    for name in ("free_energy", "delta_Q_hat")
)


def solved_variance(beta, m):
    return mp.findroot(lambda g: g * (1 + precision(g, beta, m)) - 1, (0, 1), solver="anderson")


def variational_free_energy(beta, m):
    g = solved_variance(beta, m)
    return mp.log(1 + precision(g, beta, m)) / 2 - precision(g, beta, m) * g / 2 + local(g, beta, m)


def explicit_slope(beta, m):
    """-m times the derivative of N15 by beta, with the posterior variance held fixed."""
    g = solved_variance(beta, m)
    return -m * mp.diff(lambda b: -mp.log(1 + b * g) / 2, beta)


claims.approximation(
    "N18",
    lambda beta, m: mp.diff(lambda b: variational_free_energy(b, m), beta),
    explicit_slope,
    assuming="the variational free energy stands for the true one",
    domain={"beta": (0.5, 5), "m": (2, 20)},
    points=2,
    note="The bound is stationary, so only its explicit dependence on beta counts",
)

# N takes both relations from that slope. The engine also reaches them from the posterior at a training input.
slope = 2 * theory.equations["free_energy"].diff(theory.parameters["beta"]) / size
observables = theory.observables.equations
claims.equal(
    "N19",
    [slope.xreplace(no_labels), observables["train_posterior_variance"]],
    [G / (1 + beta * G)] * 2,
    domain=positive,
    note="The empirical posterior variance",
)
claims.equal(
    "N20",
    [slope - slope.xreplace(no_labels), observables["train_error"]],
    [error / (1 + beta * G) ** 2] * 2,
    domain=positive,
    note="The training error",
)
