"""J Appendix D: the Wiener process without noise, exactly and in the variational theory."""

import mpmath as mp
import sympy as sp

import quenched as qn
from quenched import claims, replicas as rp

wiener = qn.exact.wiener
f, f1, f2, noise, n = sp.symbols("f f1 f2 noise n", real=True)
a, b, c = sp.symbols("a b c", positive=True)
gaps = dict.fromkeys("abc", (0.01, 1))


def gram(*inputs):
    """The kernel min(x, x') on inputs in increasing order."""
    return sp.Matrix(len(inputs), len(inputs), lambda i, j: inputs[min(i, j)])


def joint(inputs, values):
    """The prior density of the field's values at those inputs."""
    K, values = gram(*inputs), sp.Matrix(values)
    return sp.exp(-sp.factor((values.T * K.inv() * values)[0]) / 2) / sp.sqrt(sp.factor((2 * sp.pi * K).det()))


# D.1, exact results. Two examples at x = a and a + b: integrate over the second increment, then over the first.
weight = sp.exp(-(f1**2 + f2**2) / (2 * noise))
positive_noise = sp.Symbol("noise", positive=True)
inner = rp.GaussianAverage(weight.subs(noise, positive_noise), f2, f1, b).doit()
noisy = rp.GaussianAverage(inner, f1, 0, a).doit() / (2 * sp.pi * positive_noise)
Z = sp.sqrt(sp.cancel(noisy**2).subs(positive_noise, 0))
pair = joint([a, a + b], [f1, f2])

# A delta function at each example leaves the integrand's value at 0.
pinned = sp.integrate(sp.integrate(pair * sp.DiracDelta(f2), (f2, -1, 1)) * sp.DiracDelta(f1), (f1, -1, 1))
claims.equal("JD.1", Z, pinned, domain=gaps, note="Without noise the likelihood pins the field")

at_zero = pair.subs({f1: 0, f2: 0})
claims.equal(
    "JD.2",
    Z,
    at_zero,
    domain=gaps,
    printed=claims.Misprint(
        at_zero * sp.integrate(1, (f1, -sp.oo, sp.oo)) * sp.integrate(1, (f2, -sp.oo, sp.oo)),
        reads=r"$Z = \int \prod_i df_i \, p(f_m = 0, \dots, f_1 = 0)$",
        should_read=r"$Z = p(f_m = 0, \dots, f_1 = 0)$",
    ),
    note="The integrand no longer depends on the f_i, so the integrals diverge.",
)

values = dict.fromkeys(("f", "f1", "f2"), (-2, 2))
claims.equal(
    "JD.3",
    joint([a, a + b, a + b + c], [f, f1, f2]) / joint([a, a + b], [f, f1]),
    "exp(-(f2 - f1)**2/(2*c))/sqrt(2*pi*c)",
    domain=gaps | values,
    note="The Markov property, from the kernel",
)
claims.equal(
    "JD.4",
    sp.log(joint([a, a + b, a + b + c], [0, 0, 0])),
    sum(-sp.log(2 * sp.pi) / 2 - sp.log(gap) / 2 for gap in (a, b, c)),
    domain=gaps,
    note="ln Z is a sum over the gaps",
)


def mean_log(m):
    """The integral in D.5. Beyond 200 its integrand is below the precision of the check."""
    return mp.quad(lambda y: mp.exp(-y) * mp.log(y), [0, 1, 10, 50, min(m, 200)])


claims.asymptotic(
    "JD.5",
    lambda m: -wiener.free_energy(m),
    lambda m: m / 2 * mp.log(m / (2 * mp.pi)) - m / 2 * mean_log(m),
    variable="m",
    note="The Beta(1, m) gaps become exponential",
)

# x lies a distance b after one example and c before the next.
bridge = b * c / (b + c)
claims.equal(
    "JD.6",
    joint([a, a + b, a + b + c], [0, f, 0]) / joint([a, a + b + c], [0, 0]),
    sp.exp(-(f**2) / (2 * bridge)) / sp.sqrt(2 * sp.pi * bridge),
    domain=gaps | values,
    note="Between two examples the posterior is a Brownian bridge",
)

size, gap = sp.symbols("m gap", positive=True)
across = sp.integrate(sp.cancel(bridge.subs(c, gap - b)), (b, 0, gap))
exponential = sp.integrate(across * size * sp.exp(-size * gap), (gap, 0, sp.oo))
claims.asymptotic("JD.7", wiener.posterior_variance, size * exponential, variable="m", note="A sum over m gaps")
claims.asymptotic("JD.8", wiener.posterior_variance, "1/(3*m)", variable="m", note="The exact posterior variance")

# D.2, the variational theory, with every label 0 and a constant potential Q. In the eigenbasis the trial measure is a
# product over modes. Three modes with free eigenvalues a, b and c stand for them all.
theory = qn.derive("(y - f)**2/(2*noise)")
m, G = theory.symbols["m"], theory.symbols["G"]
local = {name: value.xreplace({theory.symbols[s]: 0 for s in "RVy"}) for name, value in theory.equations.items()}
Q = sp.Symbol("Q", positive=True)
positive = gaps | dict.fromkeys(("m", "G", "Q", "noise"), (0.01, 100))


def over_mode(expression, eigenvalue):
    return rp.GaussianAverage(expression * sp.exp(-Q * f**2 / 2), f, 0, eigenvalue).doit()


one_replica = sp.Mul(*(over_mode(1, eigenvalue) for eigenvalue in (a, b, c)))
bound = rp.replica_derivative(-sp.log(one_replica**n) - n * Q * G / 2, n) + local["free_energy"]
product = sp.Mul(*(1 + Q * eigenvalue for eigenvalue in (a, b, c)))
rest = -Q * G / 2 + m / 2 * sp.log(1 + G / noise)
single = r"$\int d\mu[f] \, e^{-\hat Q_0 [f^2]_x / 2}$"
replicated = r"$\int \prod_a^n d\mu[f_a] \, e^{-\hat Q_0 [f^2]_x / 2}$"

claims.equal(
    "JD.9",
    bound,
    sp.log(product) / 2 + rest,
    domain=positive | {"n": {0, 2, 3}},
    printed=claims.Misprint(n * sp.log(product) / 2 + rest, reads=replicated, should_read=single),
    note="The derivative in n has been taken already. Only n = 1 leads to D.15.",
)
claims.equal("JD.10", local["delta_Q_hat"], "m/(noise + G)", domain=positive, note="The one variational equation")
mean_variance = sum(over_mode(f**2, eigenvalue) / over_mode(1, eigenvalue) for eigenvalue in (a, b, c))
claims.equal(
    "JD.11",
    [mean_variance, mean_variance],
    [-2 * sp.log(one_replica).diff(Q), sp.log(product).diff(Q)],
    domain=positive | {"n": {0, 2, 3}},
    printed=claims.Misprint(
        [-2 * sp.log(one_replica**n).diff(Q), sp.log(product).diff(Q)], reads=replicated, should_read=single
    ),
    note="With n replicas the middle expression is n times the posterior variance.",
)

# The eigenfunctions are sin(pi (k - 1/2) x). Apply the kernel to one, then sum over them all.
x, z, k = sp.symbols("x z k", positive=True)
wave = sp.sin(sp.pi * (k - sp.S.Half) * z)
claims.equal(
    "JD.12",
    sp.Integral(z * wave, (z, 0, x)) + sp.Integral(x * wave, (z, x, 1)),
    wave.subs(z, x) / (sp.pi * (k - sp.S.Half)) ** 2,
    domain={"x": (0.1, 0.9), "k": {1, 2, 5}},
    points=4,
)
claims.equal(
    "JD.12",
    lambda Q: mp.nsum(lambda k: 1 / (Q + (mp.pi * (k - 0.5)) ** 2), [1, mp.inf], method="richardson"),
    "tanh(sqrt(Q))/(2*sqrt(Q))",
    domain={"Q": (0.1, 20)},
    points=3,
    note="The sum over the modes",
)

variance = wiener.variational_posterior_variance
claims.asymptotic("JD.13", lambda m: m / variance(m), "4*m**2", variable="m", note="D.10 and D.12, solved together")
claims.asymptotic("JD.14", variance, "1/(4*m)", variable="m", note="The right power of m, with the wrong factor")
claims.asymptotic(
    "JD.15",
    lambda m: -wiener.variational_free_energy(m),
    "m/2*log(m/(2*pi)) - m/2*(1 - log(4))",
    variable="m",
    note="The variational free energy",
)
claims.equal(
    "wiener-gap",
    lambda: wiener.free_energy_gap(method="extrapolation"),
    -(1 - sp.log(4) + sp.EulerGamma) / 2,
    note="(F - F0) / m tends to -0.0955",
)

# Beyond the paper. Far from the ends G(x, x') = G exp(-|x - x'| / (2 G)). Putting that into the engine's integrand for
# J53 gives the theory's own estimate of the gap. Twice its slope in a constant added to the potential corrects [G].
claims.equal("wiener-corrected-gap", wiener.free_energy_correction, (6 - sp.pi**2) / 48, note="J53 / m for large m")
claims.equal(
    "wiener-corrected-variance",
    lambda: mp.mpf(1) / 4 + wiener.posterior_variance_correction(),
    (18 + sp.pi**2) / 96,
    note="m [G] moves from 1/4 to 0.2903, against the exact 1/3",
)
