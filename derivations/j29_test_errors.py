"""J section 3.2: the test error, and its fluctuation over training sets.

J30, J32 and J34 let the trial measure stand for the data average. That is an approximation, so they are set against
machines that are really trained. J31 and J33 follow from them exactly.
"""

import numpy as np
import sympy as sp
from _trained import gaussian_average, measured, predictions, replica_average, residuals, targets

import quenched as qn
from quenched import claims

error = claims.definition("J29", lambda loss: loss(predictions() - targets).mean(axis=1), note="The test error")

claims.statistical(
    "J30",
    lambda: measured(error(np.square)),
    lambda: replica_average(residuals(0, 1, 2)).mean(),
    within=0.01,
    uses=["J29"],
    note="Two marked replicas give the mean error of trained machines",
)

observables = qn.derive(sp.Function("h")(*sp.symbols("f y"))).observables.equations
claims.equal("J31", observables["test_error"], "(R - y)**2 + V", scope="general", note="The mean squared error")


def second_moment():
    return replica_average(residuals(0, 1, 2) * residuals(1, 3, 4)).mean()


claims.statistical(
    "J32",
    lambda: measured(error(np.square) ** 2),
    second_moment,
    within=0.02,
    uses=["J29"],
    note="Four marked replicas give the second moment of their error",
)
claims.statistical(
    "J32",
    lambda: measured((error(np.square) - error(np.square).mean()) ** 2),
    lambda: second_moment() - replica_average(residuals(0, 1, 2)).mean() ** 2,
    within=0.2,
    note="The small part of it that is the variance, which runs low at m = 30",
)
claims.equal(
    "J33",
    observables["test_error_covariance"],
    "4*(R - y)*V12*(R2 - y2) + 2*V12**2",
    scope="general",
    note="The variance of the test error",
)

LOSSES = [np.abs, lambda d: 1 - np.exp(-(d**2)), lambda d: np.abs(d) > 0.5]
claims.statistical(
    "J34",
    lambda: measured(np.transpose([error(loss) for loss in LOSSES])),
    lambda: [gaussian_average(lambda f, loss=loss: loss(f - targets)).mean() for loss in LOSSES],
    within=0.01,
    uses=["J29"],
    note="An absolute, a bounded and a step loss of trained machines are Gaussian averages",
)
