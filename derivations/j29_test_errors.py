"""J section 3.2: the test error, and its fluctuation over training sets.

Under the trial measure the posterior mean at two test inputs is a pair of normal variables with means R and
covariances V. Averaging over those directly is the independent side.
"""

import sympy as sp

import quenched as qn
from quenched import claims, replicas as rp

R, R2, y, y2, V12, z1, z2 = sp.symbols("R R2 y y2 V12 z1 z2", real=True)
V, V2, G, G2, G12 = sp.symbols("V V2 G G2 G12", positive=True)
domain = {"V": (1, 4), "V2": (1, 4), "V12": (-1, 1)}

measure = rp.ReplicaGaussian([R, R2], thermal=[[G, G12], [G12, G2]], disorder=[[V, V12], [V12, V2]])
predictions = [R + sp.sqrt(V) * z1, R2 + V12 / sp.sqrt(V) * z1 + sp.sqrt(V2 - V12**2 / V) * z2]
chances, labels = [sp.Rational(1, 3), sp.Rational(2, 3)], [y, y2]


def over_test_points(function):
    return sum(chance * function(x) for x, chance in enumerate(chances))


def over_data_sets(expr):
    return rp.GaussianAverage(rp.GaussianAverage(expr, z2), z1).doit()


def residuals(x, *replicas):
    return sp.prod(rp.field(a, x) - labels[x] for a in replicas)


error = claims.definition(
    "J29", over_test_points(lambda x: (predictions[x] - labels[x]) ** 2), note="The test error, for squared loss"
)
claims.approximation(
    "J30",
    over_data_sets(error),
    over_test_points(lambda x: rp.replica_limit(measure.average(residuals(x, 1, 2)))),
    assuming="the trial measure stands for the data average",
    domain=domain,
    uses=["J29"],
    note="Two marked replicas give the square of the posterior mean",
)

observables = qn.derive("gaussian").observables.equations
claims.equal("J31", observables["test_error"], "(R - y)**2 + V", note="The mean squared error")

claims.approximation(
    "J32",
    over_data_sets(error**2),
    over_test_points(
        lambda x: over_test_points(
            lambda other: rp.replica_limit(measure.average(residuals(x, 1, 2) * residuals(other, 3, 4)))
        )
    ),
    assuming="the trial measure stands for the data average",
    domain=domain,
    uses=["J29"],
    note="Four marked replicas give the second moment of the error",
)
claims.equal(
    "J33",
    observables["test_error_covariance"],
    "4*(R - y)*V12*(R2 - y2) + 2*V12**2",
    note="The variance of the test error",
)

# A loss is a power series in the prediction, and its k-th power is a product of k marked replicas.
coefficients = sp.symbols("c0:7", real=True)
powers = [sp.prod(rp.field(a + 1) for a in range(k)) for k in range(7)]
claims.approximation(
    "J34",
    rp.replica_limit(measure.average(sum(c * power for c, power in zip(coefficients, powers, strict=True)))),
    over_data_sets(sum(c * predictions[0] ** k for k, c in enumerate(coefficients))),
    assuming="the trial measure stands for the data average, and the loss is a power series (here to sixth order)",
    domain={"V": (0, sp.oo)},
    points=6,
    note="Any loss is a Gaussian average",
)
