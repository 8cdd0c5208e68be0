"""J section 1: Bayesian learning, and Gaussian process priors."""

import _waves as waves
import sympy as sp
from _posterior import K, domain, fields, ft, labels, prior_average

from quenched import claims
from quenched.replicas import GaussianAverage

x, t = sp.symbols("x t", real=True)
unit = {x: (0, 1), t: (0, 1)}

# Section 1.1. The likelihood is a polynomial, so the posterior is not Gaussian and its moments are still exact.


def h(f, y):
    return -sp.log(1 + (f - y) ** 2)


energy = claims.definition("J1", h(fields[0], labels[0]) + h(fields[1], labels[1]), note="The training energy")
Z = prior_average((1 + (fields[0] - labels[0]) ** 2) * (1 + (fields[1] - labels[1]) ** 2))
weight = claims.definition("J2", sp.exp(-energy) / Z, note="The posterior over the prior")

# Bayes' rule, one example at a time, must lead to the same posterior.
updated = sp.S.One
for field, label in zip(fields[:2], labels, strict=True):
    updated *= 1 + (field - label) ** 2
    updated /= prior_average(updated)
claims.equal(
    "bayes-rule",
    updated,
    weight,
    domain=domain,
    uses=["J1", "J2"],
    scope="instance",
    note="Learning the examples in turn",
)

# The posterior mean is the prediction with the least expected squared error.
risk = prior_average((ft - t) ** 2 * weight)
best = -risk.diff(t).subs(t, 0) / risk.diff(t, 2)
claims.equal(
    "J3", best, prior_average(ft * weight), domain=domain, scope="instance", note="The mean minimises the squared error"
)

# The coefficients that fit the prediction at the training inputs give it at any other input too.
beta = K[:2, :2].LUsolve(sp.Matrix([prior_average(field * weight) for field in fields[:2]]))
claims.equal("J8", best, K[2, :2].dot(beta), domain=domain, scope="instance", note="The prediction is a sum of kernels")
claims.equal(
    "J8",
    waves.moment(waves.x) / waves.moment(),
    waves.expansion(lambda j: waves.epsilon * waves.derivative(j) / waves.moment()),
    **waves.OPTIONS,
    note="For any likelihood, kernel and m, with coefficients that do not depend on x",
)

# Section 1.2. The Wiener process on [0, 1], with the uniform measure.
k, j = sp.symbols("k j", integer=True)


def mode(k, x):
    return sp.sqrt(2) * sp.sin(sp.pi * (k - sp.S.Half) * x)


claims.equal(
    "J4",
    sp.Integral(t * mode(k, t), (t, 0, x)) + sp.Integral(x * mode(k, t), (t, x, 1)),
    mode(k, x) / (sp.pi * (k - sp.S.Half)) ** 2,
    domain={x: (0, 1), k: {1, 2, 5}},
    points=3,
    scope="instance",
    note="Eigenpairs of the kernel min(x, x')",
)
claims.equal(
    "J5",
    sp.Integral(mode(k, x) * mode(j, x), (x, 0, 1)),
    sp.KroneckerDelta(k, j),
    domain={k: {1, 2}, j: {1, 2, 3}},
    scope="instance",
    note="They are orthonormal",
)

# The periodic RBF kernel is a sum over images, and its eigenfunctions are Fourier modes.
length = sp.Symbol("l", positive=True)


def eigenvalue(k):
    return length * sp.sqrt(sp.pi) * sp.exp(-((length * k * sp.pi) ** 2))


def pair(k):
    return 2 * (
        sp.cos(2 * sp.pi * k * x) * sp.cos(2 * sp.pi * k * t) + sp.sin(2 * sp.pi * k * x) * sp.sin(2 * sp.pi * k * t)
    )


claims.equal(
    "J6",
    sp.Sum(sp.exp(-((x - t - j) ** 2) / length**2), (j, -sp.oo, sp.oo)),
    eigenvalue(0) + sp.Sum(eigenvalue(k) * pair(k), (k, 1, sp.oo)),
    domain={**unit, length: (0.15, 1)},
    scope="numeric",
    note="The periodic RBF kernel from its eigenpairs",
)

# Random weights on the three eigenfunctions of the kernel cos(pi (x - x'))^2 give a process with that covariance.
weights = sp.symbols("w:3", real=True)
eigenpairs = [(sp.S.Half, 1), *((sp.S(1) / 4, sp.sqrt(2) * wave(2 * sp.pi * x)) for wave in (sp.cos, sp.sin))]
process = sum(w * sp.sqrt(value) * function for w, (value, function) in zip(weights, eigenpairs, strict=True))
covariance = process * process.subs(x, t)
for w in weights:
    covariance = GaussianAverage(covariance, w).doit()
claims.equal(
    "J7",
    covariance,
    sp.cos(sp.pi * (x - t)) ** 2,
    domain=unit,
    scope="instance",
    note="The expansion has the prior's covariance",
)

# Two misprints outside the numbered equations. The RBF kernel is the one whose spectrum section 4 gives.
wavenumber = sp.Symbol("q", real=True)
claims.equal(
    "RBF-kernel",
    2 * sp.Integral(eigenvalue(wavenumber) * sp.cos(2 * sp.pi * wavenumber * x), (wavenumber, 0, sp.oo)),
    sp.exp(-(x**2) / length**2),
    domain={x: (0.1, 0.9), length: (0.5, 2)},
    points=3,
    printed=claims.Misprint(
        sp.exp(-abs(x) / length**2),
        reads=r"J section 1.2: $\exp(-\lVert x - x'\rVert / l^2)$",
        should_read=r"$\exp(-\lVert x - x'\rVert^2 / l^2)$",
    ),
    scope="instance",
    note="That is another kernel, without the eigenvalues that section 4 gives.",
)

# A Wiener process adds up white noise, so two of its values have in common the time that both have run.
s = sp.Symbol("s", real=True)
claims.equal(
    "figure-3-caption",
    sp.Integral(sp.Heaviside(x - s) * sp.Heaviside(t - s), (s, 0, 1)),
    sp.Min(x, t),
    domain=unit,
    points=4,
    printed=claims.Misprint(sp.Max(x, t), reads=r"J figure 3: $K(x, x') = \max(x, x')$", should_read=r"$\min(x, x')$"),
    scope="numeric",
    note="The maximum is not the covariance of the Wiener process, nor positive definite.",
)
