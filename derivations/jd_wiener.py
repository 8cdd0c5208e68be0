"""J Appendix D: the Wiener process without noise, exactly and in the variational theory."""

import _free as free
import mpmath as mp
import sympy as sp

import quenched as qn
from quenched import claims, replicas as rp

wiener = qn.exact.wiener
f, f1, f2, noise, n = sp.symbols("f f1 f2 noise n", real=True)
a, b, c, d, e = sp.symbols("a b c d e", positive=True)
gaps = dict.fromkeys("abcde", (0.01, 1))


def gram(*inputs):
    """The kernel min(x, x') on inputs in increasing order."""
    return sp.Matrix(len(inputs), len(inputs), lambda i, j: inputs[min(i, j)])


def joint(inputs, values):
    """The prior density of the field's values at those inputs."""
    K, values = gram(*inputs), sp.Matrix(values)
    inverse, det = K.to_DM().to_field().inv().to_Matrix(), K.to_DM().charpoly()[-1].as_expr() * (-1) ** K.rows
    return sp.exp(-sp.expand(values.dot(inverse * values)) / 2) / sp.sqrt((2 * sp.pi) ** K.rows * sp.factor(det))


# D.1, exact results. Two examples at x = a and a + b: integrate over the second increment, then over the first.
weight = sp.exp(-(f1**2 + f2**2) / (2 * noise))
positive_noise = sp.Symbol("noise", positive=True)
inner = rp.GaussianAverage(weight.subs(noise, positive_noise), f2, f1, b).doit()
noisy = rp.GaussianAverage(inner, f1, 0, a).doit() / (2 * sp.pi * positive_noise)
Z = sp.sqrt(sp.cancel(noisy**2).subs(positive_noise, 0))
pair = joint([a, a + b], [f1, f2])

# A delta function at each example leaves the integrand's value at 0.
pinned = sp.integrate(sp.integrate(pair * sp.DiracDelta(f2), (f2, -1, 1)) * sp.DiracDelta(f1), (f1, -1, 1))
claims.equal("JD.1", Z, pinned, domain=gaps, scope="instance", note="Without noise the likelihood pins the field")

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
    scope="instance",
    note="The integrand no longer depends on the f_i, so the integrals diverge.",
)

# The value at an earlier input a drops out. What each earlier value is independent of, a Gaussian set of them is too.
values = dict.fromkeys(("f", "f1", "f2"), (-2, 2))
claims.equal(
    "JD.3",
    joint([a, a + b, a + b + c], [f, f1, f2]) / joint([a, a + b], [f, f1]),
    "exp(-(f2 - f1)**2/(2*c))/sqrt(2*pi*c)",
    domain=gaps | values,
    scope="instance",
    note="The Markov property, from the kernel",
)
claims.equal(
    "JD.4",
    sp.log(joint([a, a + b, a + b + c], [0, 0, 0])),
    sum(-sp.log(2 * sp.pi) / 2 - sp.log(gap) / 2 for gap in (a, b, c)),
    domain=gaps,
    scope="instance",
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

# x lies a distance b after one example and c before the next. As in D.3, one further example on each hand, with any
# value, stands for all the others.
bridge, inputs = b * c / (b + c), [a, a + d, a + d + b, a + d + b + c, a + d + b + c + e]
claims.equal(
    "JD.6",
    joint(inputs, [f1, 0, f, 0, f2]) / joint(inputs[:2] + inputs[3:], [f1, 0, 0, f2]),
    sp.exp(-(f**2) / (2 * bridge)) / sp.sqrt(2 * sp.pi * bridge),
    domain=gaps | values,
    points=6,
    scope="instance",
    note="Between two examples the posterior is a Brownian bridge",
)

size, gap = sp.symbols("m gap", positive=True)
across = sp.integrate(sp.cancel(bridge.subs(c, gap - b)), (b, 0, gap))
exponential = sp.integrate(across * size * sp.exp(-size * gap), (gap, 0, sp.oo))

# Exactly, a gap has the density m (1 - gap)^(m - 1). There are m bridges, and a free end whose variance is b.
rest = sp.Symbol("rest", positive=True)
summed = (size * across + sp.integrate(b, (b, 0, gap))).subs(gap, 1 - rest)
exact = sp.factor(sp.integrate(sp.expand(summed * size * rest ** (size - 1)), (rest, 0, 1)))
claims.asymptotic("JD.7", exact, size * exponential, variable="m", scope="general", note="A sum over m gaps")
claims.asymptotic("JD.8", exact, "1/(3*m)", variable="m", scope="general", note="The exact posterior variance")
claims.asymptotic("JD.8", wiener.posterior_variance, "1/(3*m)", variable="m", note="The same from qn.exact")

# D.2, the variational theory, with every label 0 and a constant potential Q. In the eigenbasis the trial measure is a
# product over any number of modes, with any eigenvalues.
theory = qn.derive("(y - f)**2/(2*noise)")
m, G = theory.symbols["m"], theory.symbols["G"]
local = {name: value.xreplace({theory.symbols[s]: 0 for s in "RVy"}) for name, value in theory.equations.items()}
Q = sp.Symbol("Q", positive=True)
positive = dict.fromkeys(("m", "G", "Q", "noise"), (0.01, 100)) | {"n": (2, 3)}


def over_mode(expression):
    """In a mode whose eigenvalue is a."""
    return rp.GaussianAverage(expression * sp.exp(-Q * f**2 / 2), f, 0, a).doit()


def over_modes(term):
    return free.total(free.TERMS, lambda k: term.xreplace({a: free.weight("eigenvalue")(k)}))


def one_replica_too_many(printed):
    replicated = r"$\int \prod_a^n d\mu[f_a] \, e^{-\hat Q_0 [f^2]_x / 2}$"
    single = r"$\int d\mu[f] \, e^{-\hat Q_0 [f^2]_x / 2}$"
    misprint = claims.Misprint(printed, reads=replicated, should_read=single, cause="The product over replicas")
    note = "The derivative by n has been taken already. The product multiplies the term, and the variance, by n."
    return {"printed": misprint, "note": note, **free.general(positive)}


log_integral, log_product = over_modes(sp.log(over_mode(1))), over_modes(sp.log(1 + Q * a))
bound = rp.replica_derivative(-n * log_integral - n * Q * G / 2, n) + local["free_energy"]
others = -Q * G / 2 + m / 2 * sp.log(1 + G / noise)

claims.equal("JD.9", bound, log_product / 2 + others, **one_replica_too_many(n * log_product / 2 + others))
claims.equal(
    "JD.10",
    local["delta_Q_hat"],
    "m/(noise + G)",
    domain=positive,
    scope="general",
    note="The one variational equation",
)
claims.equal(
    "JD.11",
    2 * [over_modes(over_mode(f**2) / over_mode(1))],
    [-2 * log_integral.diff(Q), log_product.diff(Q)],
    **one_replica_too_many([-2 * n * log_integral.diff(Q), log_product.diff(Q)]),
)

# The eigenfunctions are sin(pi (k - 1/2) x). Apply the kernel to one, then sum over them all.
x, z, k = sp.symbols("x z k", positive=True)
wave = sp.sin(sp.pi * (k - sp.S.Half) * z)
claims.equal(
    "JD.12",
    sp.Integral(z * wave, (z, 0, x)) + sp.Integral(x * wave, (z, x, 1)),
    wave.subs(z, x) / (sp.pi * (k - sp.S.Half)) ** 2,
    domain={"x": (0.1, 0.9), "k": {1, 2, 5}},
    scope="instance",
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

# The same from J24. K^-1 is minus the second derivative, on functions that vanish at 0 and are flat at 1. On its
# diagonal the Green's function is a solution for each end, multiplied, over their Wronskian.
u = sp.Function("u")
solution = sp.dsolve(u(x).diff(x, 2) - Q * u(x)).rhs
C1, C2 = sorted(solution.free_symbols - {x, Q}, key=str)
left, right = (
    solution.subs(C1, sp.solve(end, C1)[0]).subs(C2, 1) for end in (solution.subs(x, 0), solution.diff(x).subs(x, 1))
)
green = sp.integrate(sp.expand(left * right), (x, 0, 1)) / sp.expand(left.diff(x) * right - left * right.diff(x))
claims.equal(
    "JD.12", green, "tanh(sqrt(Q))/(2*sqrt(Q))", domain={"Q": (0.1, 20)}, scope="general", note="The Green's function"
)

# Without noise, D.10 gives the m that belongs to each Q, and both grow together. The free energy takes its first term
# from D.11, and the normalisation of the likelihood.
green = sp.tanh(sp.sqrt(Q)) / (2 * sp.sqrt(Q))
count = sp.solve(Q - local["delta_Q_hat"].subs(noise, 0), m)[0].subs(G, green)
log_det = sp.integrate(2 * z * green.subs(Q, z**2), (z, 0, sp.sqrt(Q)))
normalised = sp.log(sp.cancel(sp.exp(2 * local["free_energy"] / m) * 2 * sp.pi * noise).subs(noise, 0)) * m / 2
energy = log_det / 2 - Q * G / 2 + normalised
large = {"variable": "Q", "domain": {"Q": "positive"}, "scope": "general"}
claims.asymptotic("JD.13", Q, 4 * count**2, **large, note="D.10 and D.12, solved together")
claims.asymptotic("JD.14", green, 1 / (4 * count), **large, note="The right power of m, with the wrong factor")
claims.asymptotic(
    "JD.15",
    sp.expand(-energy / m - sp.log(m / (2 * sp.pi)) / 2).subs({m: count, G: green}).subs(Q, z**2).expand(),
    sp.expand_log(-(1 - sp.log(4)) / 2),
    variable="z",
    scope="general",
    note="The variational free energy over m, less its first term, which would hide the second. Here Q = z^2",
)

variance = wiener.variational_posterior_variance
claims.asymptotic("JD.14", variance, "1/(4*m)", variable="m", note="The same from qn.exact")
claims.asymptotic(
    "JD.15",
    lambda m: -wiener.variational_free_energy(m),
    "m/2*log(m/(2*pi)) - m/2*(1 - log(4))",
    variable="m",
    note="The same from qn.exact",
)
claims.equal(
    "wiener-gap",
    lambda: [wiener.free_energy_gap(method=method) for method in ("closed_form", "extrapolation")],
    2 * [-(1 - sp.log(4) + sp.EulerGamma) / 2],
    note="(F - F0) / m tends to -0.0955, by two routes that share no formula",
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
