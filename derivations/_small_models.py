"""Models so small that their averages can be written out, as the independent side of the replica claims."""

import itertools
from math import prod

import mpmath as mp
import sympy as sp

# Nothing in the ensembles needs a Gaussian prior. This one has two functions, each given by its values at two inputs.
PRIOR = {(sp.Rational(1, 2), sp.Integer(-1)): sp.Rational(1, 4), (sp.Integer(2), sp.Rational(1, 3)): sp.Rational(3, 4)}

# The data distribution has two examples (x, y).
EXAMPLES = {(0, sp.Integer(1)): sp.Rational(1, 3), (1, sp.Rational(-1, 2)): sp.Rational(2, 3)}


def energy(f, y):
    """A training energy whose Boltzmann factor is rational."""
    return sp.log(1 + (f - y) ** 2)


def _over(distribution, count, function):
    draws = itertools.product(distribution, repeat=count)
    return sum(prod(distribution[item] for item in draw) * function(draw) for draw in draws)


def over_replicas(n, function):
    """The prior average of function((f_1, ..., f_n))."""
    return _over(PRIOR, n, function)


def over_data_sets(m, function):
    """[function(D)]_D, over every training set of m examples."""
    return _over(EXAMPLES, m, function)


def over_examples(function):
    """[function(x, y)]_{x,y}."""
    return sum(chance * function(x, y) for (x, y), chance in EXAMPLES.items())


def weighted(data, function=lambda f: 1):
    """The prior average of function(f) times the likelihood of `data`. With no function it is Z."""
    return over_replicas(1, lambda fs: function(fs[0]) * sp.exp(-sum(energy(fs[0][x], y) for x, y in data)))


def moment_of_z(m, n):
    """[Z_m^n]_D for any whole m, from the binomial distribution of the number of examples of each kind."""
    (first, chance), (second, _) = EXAMPLES.items()
    factors = [
        [mp.mpf(value) for value in (mu, *(sp.exp(-energy(f[x], y)) for x, y in (first, second)))]
        for f, mu in PRIOR.items()
    ]
    m, p = int(m), mp.mpf(chance)
    return mp.fsum(
        mp.binomial(m, k) * p**k * (1 - p) ** (m - k) * mp.fsum(mu * a**k * b ** (m - k) for mu, a, b in factors) ** n
        for k in range(m + 1)
    )


# Two replicas at one input, with a Gaussian prior of variance 1, the label 1, noise 2 and one example on average.
FIELDS = sp.Matrix(sp.symbols("f1 f2", real=True))
MEANS = sp.Matrix(sp.symbols("R1 R2", real=True))
Q11, Q12, Q22 = sp.symbols("Q11 Q12 Q22", real=True)
CONJUGATES = Q0_hat, Q_hat, R_hat = sp.symbols("Q0_hat Q_hat R_hat", real=True)
COUPLINGS, FORCES = sp.Matrix([[Q0_hat, Q_hat], [Q_hat, Q0_hat]]), sp.Matrix([R_hat, R_hat])


def mean_weight(mean, covariance):
    """<exp(-sum_a (1 - f_a)^2 / 4)> for explicit Gaussian replicas."""
    total, gap = covariance + 2 * sp.eye(2), mean - sp.ones(2, 1)
    return 2 * sp.exp(-gap.dot(total.adjugate() * gap) / (2 * total.det())) / sp.sqrt(total.det())


def trial_measure(trial):
    """Mean, covariance, -ln Z0 and <H0>_0 for a trial Hamiltonian that is quadratic in FIELDS."""
    zero, curvature = dict.fromkeys(FIELDS, 0), sp.hessian(trial, FIELDS)
    precision, force = sp.eye(2) + curvature, sp.Matrix([trial]).jacobian(FIELDS).T.subs(zero)
    covariance = precision.adjugate() / precision.det()
    mean = -covariance * force
    average = trial.subs(dict(zip(FIELDS, mean, strict=True))) + (curvature * covariance).trace() / 2
    return mean, covariance, sp.log(precision.det()) / 2 + force.dot(mean) / 2 + trial.subs(zero), average


def at_the_optimum(trial, expressions):
    """A function that minimises the variational bound over the three conjugates and evaluates `expressions` there."""
    mean, covariance, free_energy, average = trial_measure(trial)
    entries = sp.symbols("c11 c12")
    weight = mean_weight(MEANS, sp.Matrix([entries, entries[::-1]]))
    moments = dict(zip((*MEANS, *entries), (*mean, *covariance[0, :]), strict=True))
    bound = sp.lambdify(CONJUGATES, free_energy - weight.xreplace(moments) - average, "mpmath", cse=True)
    results = sp.lambdify(CONJUGATES, list(expressions), "mpmath", cse=True)

    def gradient(*point):
        return [mp.diff(bound, point, order) for order in ((1, 0, 0), (0, 1, 0), (0, 0, 1))]

    return lambda: results(*mp.findroot(gradient, (0.15, -0.03, -0.2)))


def weight_derivatives(first, second):
    """The derivatives of the mean weight by Q_11, Q_12 and R_1, where the moments take the given values."""
    weight = mean_weight(MEANS, sp.Matrix([[Q11, Q12], [Q12, Q22]]) - MEANS * MEANS.T)
    values = dict(zip((*MEANS, Q11, Q12, Q22), (*first, second[0, 0], second[0, 1], second[1, 1]), strict=True))
    return [weight.diff(moment).xreplace(values) for moment in (Q11, Q12, MEANS[0])]
