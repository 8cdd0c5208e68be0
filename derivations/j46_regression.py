"""J section 4: Gaussian process regression, the correction to its free energy, and the universal relations."""

import sympy as sp
from _small_models import over_replicas, second_order

import quenched as qn
from quenched import claims, replicas as rp

f, y, noise, y1, y2 = sp.symbols("f y noise y1 y2", real=True)
positive = dict.fromkeys(("m", "G", "V", "noise"), (0, sp.oo))

h = claims.definition("J46", (y - f) ** 2 / (2 * noise), note="The Gaussian training energy")
theory = qn.derive(h)


def over_labels(expr):
    """[.]_{y|x}, for two labels with chances 1/3 and 2/3."""
    return (expr.subs(y, y1) + 2 * expr.subs(y, y2)) / 3


m, R, V, G = (theory.symbols[name] for name in "mRVG")
equations = {name: over_labels(value) for name, value in theory.equations.items()}
delta_Q_hat, local_error = m / (noise + G), over_labels((R - y) ** 2) + V

claims.equal("J47", equations["delta_Q_hat"], delta_Q_hat, domain=positive, uses=["J46"], note="The precision")
claims.equal("J48", equations["Q_hat"], -local_error * delta_Q_hat**2 / m, domain=positive, uses=["J46"])
claims.equal("J49", equations["R_hat"], -over_labels(y) * delta_Q_hat, domain=positive, uses=["J46"])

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
    note="The correction, at a fixed number of examples",
)


def difference(function):
    return y1 * function[0] + y2 * function[1] ** 2


moments = [over_replicas(1, lambda fs, power=power: difference(fs[0]) ** power) for power in (1, 2)]
claims.approximation(
    "J52",
    second_order(difference),
    moments[0] - (moments[1] - moments[0] ** 2) / 2,
    assuming="third and higher orders in H - H0 are dropped",
    note="The cumulant expansion",
)

claims.equal(
    "J53",
    correction,
    delta_Q_hat * delta_Q_hat.subs(G, G2) * G12**2 / 4
    + (m**2 - m) / 4 * sp.log(1 - G12**2 / ((G + noise) * (G2 + noise))),
    domain=pair_domain,
    points=6,
    note="The correction when all labels are 0",
)

claims.equal(
    "J54",
    observables.equations["train_error"],
    observables.equations["test_error"] / (1 + G / noise) ** 2,
    domain=positive,
    note="The training error from the local test error",
)
claims.equal(
    "J55",
    observables.equations["train_posterior_variance"],
    G / (1 + G / noise),
    domain=positive,
    note="The posterior variance at the training inputs",
)
