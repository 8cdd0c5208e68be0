"""J section 4: Gaussian process regression, the correction to its free energy, and the universal relations."""

import _free as free
import sympy as sp

import quenched as qn
from quenched import claims, replicas as rp

f, y, noise = sp.symbols("f y noise", real=True)
positive = dict.fromkeys(("m", "G", "V", "noise"), (0, sp.oo))

h = claims.definition("J46", (y - f) ** 2 / (2 * noise), note="The Gaussian training energy")
theory = qn.derive(h)

# The equations are for one label y. Each is linear in what depends on y, so its average [.]_{y|x} is the paper's.
m, R, V, G = (theory.symbols[name] for name in "mRVG")
equations, delta_Q_hat, local_error = theory.equations, m / (noise + G), (R - y) ** 2 + V
options = {"domain": positive, "scope": "general", "uses": ["J46"]}

claims.equal("J47", equations["delta_Q_hat"], delta_Q_hat, **options, note="The precision")
claims.equal("J48", equations["Q_hat"], -local_error * delta_Q_hat**2 / m, **options)
claims.equal("J49", equations["R_hat"], -y * delta_Q_hat, **options)

observables = theory.observables
G2, G12 = observables.symbols["G2"], observables.symbols["G12"]
no_labels = {observables.symbols[name]: 0 for name in ("R", "R2", "y", "y2", "V", "V2", "V12")}
correction = observables.equations["free_energy_correction"].xreplace(no_labels)
pair_domain = {"m": (1, 1000), "noise": (0.01, 10), "G": (1, 5), "G2": (1, 5), "G12": (-1, 1)}

# J51 as printed, for one pair of inputs: each variance is a covariance between them, averaged over both.
measure = rp.ReplicaGaussian([0, 0], thermal=[[G, G12], [G12, G2]], disorder=sp.zeros(2))
squares = [rp.replica_sum(lambda a, x=x: rp.field(a, x) ** 2) for x in range(2)]
H = [-m * sp.exp(-total / (2 * noise)) for total in squares]
H0 = [m / (noise + variance) * total / 2 for variance, total in zip((G, G2), squares, strict=True)]


def covariance(here, there):
    return measure.average(here * there) - measure.average(here) * measure.average(there)


claims.approximation(
    "J51",
    correction,
    rp.replica_derivative(sp.log(covariance(*H) + m) / 2 - covariance(H[0] - H0[0], H[1] - H0[1]) / 2),
    assuming="second order in H - H0, and the back-transform at its saddle point",
    domain=pair_domain,
    points=6,
    scope="instance",
    note="The correction, at a fixed number of examples",
)

# In general. At zeta = m the Hamiltonian is some H(s), and it is proportional to zeta. J13 takes the logarithm of
# zeta^2 G'', up to a constant, and J52 gives the second term.
zeta, any_H, any_H0 = sp.Symbol("zeta", positive=True), free.free("H"), free.free("H0")
log_xi = sp.log(free.total(free.STATES, lambda s: free.trial_weight(s) * sp.exp((1 - zeta / m) * any_H(s))))


def difference(s):
    return any_H(s) - any_H0(s)


claims.approximation(
    "J51",
    sp.log((zeta**2 * (log_xi - m * sp.log(zeta)).diff(zeta, 2)).xreplace({zeta: m})) / 2
    + free.second_order(difference)
    - free.trial_average(difference),
    sp.log(free.trial_variance(any_H) + m) / 2 - free.trial_variance(difference) / 2,
    assuming="second order in H - H0, and the back-transform at its saddle point, in the trial measure",
    **free.general(),
    note="What is differentiated by n, for any H, H0 and prior",
)
claims.approximation(
    "J52",
    free.second_order(difference),
    free.trial_average(difference) - free.trial_variance(difference) / 2,
    assuming="third and higher orders in H - H0 are dropped",
    **free.general(),
    note="The cumulant expansion of -ln Xi + ln Z0, for any H, H0 and prior",
)

claims.equal(
    "J53",
    correction,
    delta_Q_hat * delta_Q_hat.subs(G, G2) * G12**2 / 4
    + (m**2 - m) / 4 * sp.log(1 - G12**2 / ((G + noise) * (G2 + noise))),
    domain=pair_domain,
    points=6,
    scope="general",
    note="The correction when all labels are 0",
)

claims.equal(
    "J54",
    observables.equations["train_error"],
    observables.equations["test_error"] / (1 + G / noise) ** 2,
    domain=positive,
    scope="general",
    note="The training error from the local test error",
)
claims.equal(
    "J55",
    observables.equations["train_posterior_variance"],
    G / (1 + G / noise),
    domain=positive,
    scope="general",
    note="The posterior variance at the training inputs",
)
