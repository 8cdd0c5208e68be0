"""J section 4.3, J56 to J59: estimating the test error from the training set alone."""

from functools import cache
from itertools import product

import _free as free
import mpmath as mp
import numpy as np
import sympy as sp
from _posterior import domain, fields, labels, peak

import quenched as qn
from quenched import claims
from quenched.replicas import GaussianAverage

# Without example i, its field is normal with some mean r and variance c. Training on it multiplies that by exp(-h),
# as in J45. From averages over the product alone, J57 must recover c and J56 must recover r.


@cache
def posterior(r, c, y, digits):
    """Averages for h = (f - y)^4 / 4, by the trapezoid rule, which converges exponentially on such an integrand."""
    step, totals = mp.mpf(3) / digits, mp.zeros(7, 1)
    for k in range(-2 * digits, 2 * digits + 1):
        d = k * step
        f, h, slope = y + d, d**4 / 4, d**3
        totals += mp.exp(-h - (f - r) ** 2 / (2 * c)) * mp.matrix([1, f, h, slope, f * slope, slope**2, 3 * d**2])
    return dict(zip(("1", "f", "h", "h'", "f h'", "h'^2", "h''"), totals / totals[0], strict=True))


def gamma(r, c, y):
    mean = posterior(r, c, y, mp.mp.dps)
    return (mean["f h'"] - mean["f"] * mean["h'"]) / (mean["h''"] - (mean["h'^2"] - mean["h'"] ** 2))


def gamma_as_printed(r, c, y):
    mean = posterior(r, c, y, mp.mp.dps)
    return (mean["f h'"] - mean["f"] * mean["h'"]) / (mean["h''"] - (mean["h'"] ** 2 - mean["h"] ** 2))


def cavity_mean(r, c, y):
    mean = posterior(r, c, y, mp.mp.dps)
    return mean["f"] + gamma(r, c, y) * mean["h'"]


site = {"r": (-1, 1), "c": (0.4, 2), "y": (-1, 1)}
claims.equal("J56", "r", cavity_mean, domain=site, points=6, note="The cavity mean, from posterior averages")
claims.equal(
    "J57",
    "c",
    gamma,
    domain=site,
    points=6,
    printed=claims.Misprint(
        gamma_as_printed,
        reads=r"$\langle h'_i\rangle^2 - \langle h_i\rangle^2$ in the denominator",
        should_read=r"$\langle h_i'^2\rangle - \langle h'_i\rangle^2$",
    ),
    note="It does not give the cavity variance, and changes when a constant is added to $h$.",
)

# For any h, write exp(-h) as a sum of waves exp(t f), which approximate every function. Its derivatives are -h' and
# h'^2 - h'' times itself, and each average is a Gaussian integral. The mean of h'' alone may be anything.
f, y, r, t, curvature = sp.symbols("f y r t curvature", real=True)
c = sp.Symbol("c", positive=True)


def over_waves(factor):
    one = GaussianAverage(factor * sp.exp(t * f), f, r, c).doit()
    return free.total(free.TERMS, lambda s: free.free("amplitude")(s) * one.xreplace({t: free.free("t")(s)}))


field, slope, mixed, excess = (over_waves(factor) / over_waves(1) for factor in (f, -t, -f * t, t**2))
any_gamma = (mixed - field * slope) / (curvature - ((excess + curvature) - slope**2))
claims.equal("J56", field + any_gamma * slope, r, **free.general(), note="For any h, under J45")
claims.equal("J57", any_gamma, c, **free.general(), note="For any h, under J45")

# J59 for regression is exact leave-one-out: compare it with really leaving out each of two examples.
noise = sp.Symbol("noise", positive=True)


def estimate(fit, variance, label, noise):
    return (noise * fit - variance * label) / (noise - variance)


energies = [(f - y) ** 2 / (2 * noise) for f, y in zip(fields[:2], labels, strict=True)]
fit, covariance = peak(sum(energies))
claims.equal(
    "J59",
    [peak(energies[1 - i])[0][i] for i in range(2)],
    [estimate(fit[i], covariance[i, i], labels[i], noise) for i in range(2)],
    domain={**domain, noise: (0.01, 2)},
    points=8,
    scope="instance",
    note="The estimate equals the prediction after retraining without the example",
)

# With any kernel and any other examples, the field is exactly normal before this example is added.
Z, first, second = (GaussianAverage(f**k * sp.exp(-((f - y) ** 2) / (2 * noise)), f, r, c).doit() for k in range(3))
claims.equal(
    "J59",
    estimate(first / Z, second / Z - (first / Z) ** 2, y, noise),
    r,
    domain={"r": (-1, 1), "c": (0.1, 2), "y": (-1, 1), "noise": (0.1, 2)},
    points=6,
    scope="instance",
    note="The estimate is the prediction without the example, at one site of any mean and variance",
)

# So its average over training sets of size m is the test error at m - 1. Here that is summed over every training
# set from a distribution with three outcomes, for the absolute loss and the kernel min(x, x').
outcomes = [(1, 1), (2, -1), (4, 2)]


def trained(examples, x, noise):
    """The posterior mean and variance at x."""
    gram = mp.matrix([[min(a, b) for b, _ in examples] for a, _ in examples]) + noise * mp.eye(len(examples))
    column = mp.matrix([min(a, x) for a, _ in examples])
    weights = mp.lu_solve(gram, column)
    return mp.fdot(weights, [y for _, y in examples]), x - mp.fdot(weights, column)


def error_with_two(noise):
    return sum(abs(trained(rest, x, noise)[0] - y) for (x, y), *rest in product(outcomes, repeat=3)) / 27


def estimate_with_three(noise):
    sets = product(outcomes, repeat=3)
    return sum(abs(estimate(*trained(data, x, noise), y, noise) - y) for data in sets for x, y in data) / 81


claims.equal(
    "J59",
    error_with_two,
    estimate_with_three,
    domain={"noise": (0.1, 2)},
    points=3,
    note="Its data average is the test error with one example fewer",
)

# J58 ties three things together: the estimate, the theory's J34 and the test error. The set-up is figure 1's.
m, variance = 150, 0.01
density = qn.Density("1", (0, 1), teacher="sin(2*pi*x)", noise=variance)
problem = {"kernel": qn.kernels.PeriodicRBF(0.1), "parameters": {"noise": variance}, "loss": "absolute"}


def measured():
    rng, estimates = np.random.default_rng(0), []
    for _ in range(60):
        x = rng.random((m, 1))
        y = np.sin(2 * np.pi * x[:, 0]) + np.sqrt(variance) * rng.standard_normal(m)
        gram = problem["kernel"](x)
        smoother = np.linalg.solve(gram + variance * np.eye(m), gram)
        estimates.append(np.abs(estimate(smoother @ y, variance * np.diag(smoother), y, variance) - y).mean())
    tested = qn.simulate("gaussian", density, [m], repeats=30, seed=1, variances=False, **problem)
    return claims.Measured(
        [np.mean(estimates), tested.test_error[0]], [np.std(estimates, ddof=1) / np.sqrt(60), tested.test_error_se[0]]
    )


claims.statistical(
    "J58",
    measured,
    lambda: qn.solve("gaussian", density, m, **problem).test_error,
    within=0.01,
    note="The estimate and the simulated test error, each against J34",
)
