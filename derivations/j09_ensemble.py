"""J section 2.1: replicas, the grand-canonical ensemble, and the way back to a fixed number of examples.

The first side of most claims trains a small model on every possible data set. The second is the paper's replica form.
"""

import _free as free
import mpmath as mp
import sympy as sp
from _small_models import energy, moment_of_z, over_data_sets, over_examples, over_replicas, weighted

from quenched import claims

zeta, m = sp.symbols("zeta m", positive=True)


def replicated_likelihood(fs, data):
    return sp.exp(-sum(energy(f[x], y) for f in fs for x, y in data))


claims.equal(
    "J9",
    [over_data_sets(3, lambda data, n=n: weighted(data) ** n) for n in (1, 2, 3)],
    [over_replicas(n, lambda fs: over_data_sets(3, lambda data: replicated_likelihood(fs, data))) for n in (1, 2, 3)],
    scope="instance",
    note="The data average moves inside the replicated prior average",
)

hamiltonian = claims.definition(
    "J11",
    lambda fs: -zeta * over_examples(lambda x, y: replicated_likelihood(fs, [(x, y)])),
    note="The Hamiltonian, averaged over x",
)
xi = over_replicas(2, lambda fs: sp.exp(-hamiltonian(fs)))

claims.equal(
    "J10",
    lambda zeta: mp.fsum(zeta**k / mp.factorial(k) * moment_of_z(k, 2) for k in range(mp.mp.dps)),
    xi,
    domain={"zeta": (0.1, 2)},
    points=2,
    uses=["J11"],
    note="The Poisson sum over m is a partition function with a local Hamiltonian",
)


def one_example(x):
    return free.replicated(free.free("f"), x)


any_hamiltonian = -zeta * free.mean(free.INPUTS, free.density, one_example)
claims.equal(
    "J10",
    free.poisson_sum(zeta, one_example),
    sp.exp(-any_hamiltonian),
    **free.general({"zeta": (0.1, 2)}),
    note="For any h, data and n, at any values of the replicas",
)


def cauchy_integral(m):
    """The trapezoid rule on a circle converges geometrically."""
    values, circle = sp.lambdify(zeta, xi, "mpmath"), mp.unitroots(2 * mp.mp.dps)
    return mp.factorial(m) * mp.re(mp.fsum(values(t) / t**m for t in circle)) / len(circle)


claims.equal("J12", lambda m: moment_of_z(m, 2), cauchy_integral, domain={"m": {1, 4}}, note="The back-transform")

action = claims.definition(
    "J14", lambda log_xi: log_xi + sp.loggamma(m + 1) - m * sp.log(zeta), note="The exponent of the Cauchy integral"
)

# At n = 0 the sum over replicas is empty, and the Hamiltonian is a constant.
no_replicas = -zeta * free.mean(free.INPUTS, free.density, lambda x: one_example(x).subs(free.REPLICAS, 0).doit())
claims.equal(
    "J15",
    sp.solve(action(-no_replicas).diff(zeta), zeta)[0],
    m,
    **free.general({"m": (1, sp.oo)}),
    note="The saddle point at n = 0, for any h and data",
)


def log_saddle_point(g, scale):
    """J13, with `scale` inside the logarithm."""
    return g - sp.log(2 * sp.pi * scale * g.diff(zeta, 2)) / 2


def saddle_point(scale):
    """Its exponential, for two replicas."""
    g = action(sp.log(xi))
    slope = sp.lambdify([zeta, m], zeta * g.diff(zeta), "mpmath")
    value = sp.lambdify([zeta, m], log_saddle_point(g, scale), "mpmath")
    return lambda m: mp.exp(value(mp.findroot(lambda t: slope(t, m), (m, 10 * m), solver="anderson"), m))


claims.asymptotic(
    "J13",
    lambda m: moment_of_z(m, 2),
    saddle_point(zeta**2),
    variable="m",
    at=[50, 150, 450],
    within=1e-3,
    uses=["J14"],
    printed=claims.Misprint(
        saddle_point(1),
        reads=r"$\ln(2\pi \mathcal{G}''(\zeta_s))$",
        should_read=r"$\ln(2\pi \zeta_s^2 \mathcal{G}''(\zeta_s))$",
        cause="J13",
    ),
    note="The integral runs over the angle, which brings a factor of the fugacity. Without it, ln [Z^0] is 4.606 at "
    "m = 100, and not 0.",
)

# At n = 0, ln [Z^0] is 0. The corrected J13 misses that by the 1 / (12 m) of Stirling's series.
claims.statistical(
    "J13",
    [log_saddle_point(action(zeta), scale).subs(zeta, m).subs(m, 100) for scale in (1, zeta**2)],
    [4.606, 1 / 1200],
    within=1e-4,
    note="ln [Z^0] at m = 100, as printed and corrected",
)
