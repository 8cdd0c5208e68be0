"""N, the short paper. It has an inverse temperature beta, and its own letters: K for Q, r for R, eta for Q_hat."""

import _free as free
import _small_models as small
import _trained as trained
import _variation as variation
import mpmath as mp
import sympy as sp
from _small_models import energy, moment_of_z, over_data_sets, over_examples, over_replicas

import quenched as qn
from quenched import claims, replicas as rp

beta, m, p, zeta = sp.symbols("beta m p zeta", positive=True)
mu = sp.Symbol("mu", real=True)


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
    scope="instance",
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


def any_example(x):
    return free.replicated(free.free("f"), x, beta)


claims.equal(
    "N4",
    free.poisson_sum(zeta, any_example),
    sp.exp(zeta * free.mean(free.INPUTS, free.density, any_example)),
    **free.general({"zeta": (0.1, 2), "beta": (0.1, 3)}),
    note="With zeta = exp(mu), for any h, data and n, at any values of the replicas",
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
difference = free.free("difference")
claims.approximation(
    "N7",
    free.second_order(difference),
    free.trial_average(difference) - free.trial_variance(difference) / 2,
    assuming="third and higher orders in H - H0 are dropped",
    **free.general(),
    note="The cumulant expansion, for any H, H0 and prior",
)

local_hamiltonian = claims.definition(
    "N8",
    lambda h: p * sp.exp(-beta * rp.replica_sum(lambda a: h(rp.field(a)))),
    note="The local Hamiltonian at one label. It holds the density, and not the factor -m",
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

# In general, as for J19. The bound changes as -m times the mean of N8 does, less N11's right sides times the changes of
# the moments.
moving = variation.Variation(lambda x: 1)


def any_density(s):
    return free.total(
        free.INPUTS, lambda x: free.density(x) * free.replicated(lambda a, x: variation.field(s, a, x), x, beta)
    )


right_sides = moving.by_moments(
    lambda a, x: -variation.force(a, x),
    lambda a, b, x: -variation.coupling(a, b, x) / 2,
    lambda a, b, x: -variation.coupling(a, b, x),
)
claims.equal(
    "N11",
    moving.of_bound(lambda s: -m * any_density(s)),
    -(m * moving.of_average(any_density) - right_sides),
    **free.general(),
    note="The first variation of the bound, for any h, prior, density and n",
)

K0, K, r, y = sp.symbols("K0 K r y", real=True)
f1, f2 = rp.field(1), rp.field(2)
measure = rp.ReplicaGaussian(r, thermal=K0 - K, disorder=K - r**2)
claims.equal(
    "N12",
    rp.replica_limit(measure.split(f1**2 - f1 * f2).doit()),
    K0 - K,
    domain={"K0": (3, 5), "K": (1, 2), "r": (-1, 1)},
    scope="general",
    note="The posterior variance",
)
claims.equal(
    "N13",
    rp.replica_limit(measure.average(f1 * f2 + y**2 - 2 * y * f1)),
    K - r**2 + (r - y) ** 2,
    scope="general",
    note="The local prediction error",
)


def error_products():
    errors = (trained.predictions() - trained.targets) ** 2
    return trained.measured(errors[:, :10] * errors[:, 1:11])


claims.statistical(
    "N14",
    error_products,
    lambda: trained.replica_average(trained.residuals(0, 1, 2) * trained.residuals(1, 3, 4)).diagonal(1)[:10],
    within=0.05,
    note="Four marked replicas against trained machines, at ten pairs of inputs",
)

# Section 5: regression.
theory = qn.derive("beta*(y - f)**2/2")
R, G, size = theory.symbols["R"], theory.symbols["G"], theory.symbols["m"]
error = (R - y) ** 2 + theory.symbols["V"]
positive = dict.fromkeys(("beta", "G", "V", "m", "p"), (0.01, 100))
measure = rp.ReplicaGaussian(R, thermal=G, disorder=theory.symbols["V"])
claims.equal(
    "N15",
    [
        rp.replica_derivative(measure.average(local_hamiltonian(lambda f: (y - f) ** 2 / 2))),
        -p * theory.equations["free_energy"] / size,
    ],
    2 * [-p / 2 * (sp.log(1 + beta * G) + error / (1 / beta + G))],
    domain=positive,
    scope="general",
    uses=["N8"],
    note="The local free energy, from N8 and from the derived equations",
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
    scope="general",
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
    scope="instance",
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
    scope="general",
    note="The empirical posterior variance",
)
claims.equal(
    "N20",
    [slope - slope.xreplace(no_labels), observables["train_error"]],
    [error / (1 + beta * G) ** 2] * 2,
    domain=positive,
    scope="general",
    note="The training error",
)
