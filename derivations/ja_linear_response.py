"""J appendix A: from the grand-canonical linear response to the canonical one.

F is the grand-canonical free energy, written as its Taylor polynomial about the saddle point. In its coefficients a
digit is a derivative by that source, and each z a derivative by the fugacity.
"""

import _free as free
import sympy as sp

from quenched import claims

lambda1, lambda2 = sources = sp.symbols("lambda1 lambda2", real=True)
zeta, zeta_s, m = sp.symbols("zeta zeta_s m", positive=True)
at_zero, field = dict.fromkeys(sources, 0), free.free("f")


def residuals(s, x, *replicas):
    return sp.prod(field(s, a, x) - free.label(x) for a in replicas)


def weight(s, x):
    """One example's factor in J36, when the replicas are in the state s."""
    sourced = lambda1 * residuals(s, x, 1, 2) + lambda2 * residuals(s, x, 3, 4)
    return free.replicated(lambda a, x: field(s, a, x), x) * sp.exp(sourced)


def hamiltonian(s):
    return -zeta * free.mean(free.INPUTS, free.density, lambda x: weight(s, x))


fugacities = {"zeta": (0.5, 2), "zeta_0": (0.5, 2), "lambda1": (-1, 1), "lambda2": (-1, 1)}
claims.equal(
    "JA.1",
    free.poisson_sum(zeta, lambda x: weight(1, x)),
    sp.exp(-hamiltonian(1)),
    **free.general(fugacities),
    note="The Poisson sum of J36 is exp(-H), for any h, data and n",
)

Fz, Fzz, Fzzz, F1, F1z, F1zz, F2, F2z, F2zz, F12, F12z, F12zz, z1, z2, z12 = sp.symbols(
    "Fz Fzz Fzzz F1 F1z F1zz F2 F2z F2zz F12 F12z F12zz z1 z2 z12", real=True
)


def taylor(*coefficients):
    return sum(c * (zeta - zeta_s) ** k / sp.factorial(k) for k, c in enumerate(coefficients))


F = (
    taylor(0, Fz, Fzz, Fzzz)
    + lambda1 * taylor(F1, F1z, F1zz)
    + lambda2 * taylor(F2, F2z, F2zz)
    + lambda1 * lambda2 * taylor(F12, F12z, F12zz)
)
action = -F - m * sp.log(zeta)
G1, G2 = (action.diff(zeta, order).xreplace(at_zero).subs(zeta, zeta_s) for order in (1, 2))

# The appendix differentiates J13 as printed, along the path of the saddle point.
path = zeta_s + z1 * lambda1 + z2 * lambda2 + z12 * lambda1 * lambda2
log_partition = (action - sp.log(2 * sp.pi * action.diff(zeta, 2)) / 2).subs(zeta, path)
domain = {"m": (1, 100), "zeta_s": (1, 100), "Fzz": (-1, 0)}

claims.equal(
    "JA.2",
    log_partition.diff(lambda1).xreplace(at_zero),
    -F1 + F1zz / (2 * G2) + z1 * (G1 + (2 * m / zeta_s**3 + Fzzz) / (2 * G2)),
    domain=domain,
    scope="general",
    note="The first derivative of J13 as printed",
)


def second_derivative(first_mixed, second_mixed):
    return (
        -F12
        + F12zz / (2 * G2)
        + z12 * (G1 + m / (zeta_s**3 * G2))
        + F1zz * F2zz / (2 * G2**2)
        + z1 * (-second_mixed + m / (zeta_s**3 * G2**2) * F2zz)
        + z2 * (-first_mixed + m / (zeta_s**3 * G2**2) * F1zz)
        + z1 * z2 * (G2 - 3 * m / (zeta_s**4 * G2) + 2 * m**2 / (zeta_s**6 * G2**2))
    )


claims.approximation(
    "JA.3",
    log_partition.xreplace({Fzzz: 0}).diff(lambda1).xreplace({lambda1: 0}).diff(lambda2).xreplace(at_zero),
    second_derivative(F1z, F2z),
    assuming="third derivatives of F by the fugacity vanish",
    domain=domain,
    printed=claims.Misprint(second_derivative(F1, F2), reads=r"$-\mathcal{F}_j$", should_read=r"$-\mathcal{F}'_j$"),
    scope="general",
    note=r"Without the prime, the variance of the training error gains $-2 \varepsilon_t^2 (1 - 1/m)$.",
)

# What the two misprints do to J43. At n = 0, A.4 to A.8 give these values, in the averages T, B and et of J43.
T, B, et = sp.symbols("T B et", real=True)
at_n_zero = {zeta_s: m, Fz: -1, Fzz: 0, F1zz: 0, F2zz: 0, F1z: -et, F2z: -et, F1: -m * et, F2: -m * et}
at_n_zero |= {F12: -m * T - m**2 * (B - et**2), F12zz: -2 * (B - et**2), z1: -m * et, z2: -m * et}
at_n_zero[z12] = -m * (T + 2 * m * (B - et**2)) + 2 * m * et**2
variance, unprimed = (second_derivative(*mixed).xreplace(at_n_zero) / m**2 for mixed in ((F1z, F2z), (F1, F2)))
claims.equal(
    "JA.3",
    [variance, unprimed - variance],
    [T / m - et**2 * (1 - 2 / m) + (1 - 3 / m) * B + (et**2 - T) / m**2, -2 * et**2 * (1 - 1 / m)],
    domain={"m": (1, sp.oo)},
    scope="instance",
    note="With the prime it is the printed J43, up to order 1 / m^2. Without, the variance gains -2 et^2 (1 - 1/m)",
)

linear = action.xreplace(dict.fromkeys((Fzz, Fzzz, F1zz, F2zz, F12zz), 0))
(saddle,) = sp.solve(linear.diff(zeta), zeta)
slope = {"m": (1, 100), "Fz": (-5, -0.1)}
claims.equal("JA.4", sp.solve(G1, zeta_s)[0], -m / Fz, domain=slope, scope="general", note="The saddle point")

at_rest = saddle.xreplace(at_zero)
claims.approximation(
    "JA.5",
    [saddle.diff(lambda1).xreplace(at_zero), saddle.diff(lambda1, lambda2).xreplace(at_zero)],
    [at_rest**2 / m * F1z, at_rest**2 / m * F12z + 2 * at_rest**3 / m**2 * F1z * F2z],
    assuming="F is linear in the fugacity",
    domain=slope,
    scope="general",
    note="How the saddle point moves",
)

# The last three equations, for any h, prior, data and n.
zeta_0, prior = sp.Symbol("zeta_0", positive=True), free.weight("mu")
free_energy = -sp.log(free.total(free.STATES, lambda s: prior(s) * sp.exp(-hamiltonian(s))))


def marked(s, *replicas):
    """[exp(-sum_a h) times the residuals of `replicas`]_{x,y}."""
    return free.mean(free.INPUTS, free.density, lambda x: weight(s, x).xreplace(at_zero) * residuals(s, x, *replicas))


def average(function):
    """<.> in the grand-canonical measure."""
    return free.mean(free.STATES, lambda s: prior(s) * sp.exp(zeta * marked(s)), function)


def sign_erratum(id, derived, printed):
    misprint = claims.Misprint(
        printed,
        reads=r"$\mathcal{F}_1, \mathcal{F}_{12}, \mathcal{F}'_1 = +\dots$",
        should_read=r"$\mathcal{F}_1, \mathcal{F}_{12}, \mathcal{F}'_1 = -\dots$",
        cause="The sign of F",
    )
    note = r"They are derivatives of $+\ln \Xi$, but A.2 needs $-\ln \Xi$. The training error comes out negative."
    options = free.general(fugacities)
    return {"id": id, "first": derived, "second": -printed, "printed": misprint, "note": note, **options}


first_pair, second_pair = average(lambda s: marked(s, 1, 2)), average(lambda s: marked(s, 3, 4))
connected = average(lambda s: marked(s, 1, 2) * marked(s, 3, 4)) - first_pair * second_pair
response = free_energy.diff(lambda1).xreplace({lambda1: 0})

claims.equal(**sign_erratum("JA.6", response.xreplace(at_zero), zeta * first_pair))
claims.equal(
    **sign_erratum(
        "JA.7",
        response.diff(lambda2).xreplace(at_zero),
        zeta * average(lambda s: marked(s, 1, 2, 3, 4)) + zeta**2 * connected,
    )
)

# Hold the measure at the fugacity zeta_0, and let zeta act only through the sources.
frozen = -sp.log(free.total(free.STATES, lambda s: prior(s) * sp.exp((zeta_0 - zeta) * marked(s) - hamiltonian(s))))
claims.approximation(
    **sign_erratum("JA.8", frozen.diff(lambda1).xreplace(at_zero).diff(zeta).xreplace({zeta_0: zeta}), first_pair),
    assuming="the measure does not change with the fugacity",
)
