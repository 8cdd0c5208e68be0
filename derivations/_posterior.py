"""Two training inputs and a test input under a Gaussian prior, with averages done as Gaussian integrals.

The prior is built one point at a time, f1, then f2 given f1, then the test point's given both. Any kernel matrix
can be written so, and no formula for a posterior goes in.
"""

import sympy as sp

from quenched.replicas import GaussianAverage

f1, f2, ft, y1, y2 = sp.symbols("f1 f2 ft y1 y2", real=True)
a, b, c = sp.symbols("a b c", real=True)
d1, d2, dt = sp.symbols("d1 d2 dt", positive=True)

fields, labels = [f1, f2, ft], [y1, y2]
means, variances = [0, a * f1, b * f1 + c * f2], [d1, d2, dt]
domain = {**dict.fromkeys((a, b, c), (0.2, 1.5)), **dict.fromkeys(variances, (0.2, 2)), y1: (-2, -0.5), y2: (0.5, 2)}


def prior_average(expression, temperature=1):
    """The average over a prior whose covariance is `temperature` times the kernel."""
    for field, mean, variance in reversed(list(zip(fields, means, variances, strict=True))):
        expression = GaussianAverage(expression, field, mean, temperature * variance).doit()
    return expression


K = sp.Matrix(3, 3, lambda i, j: sp.expand(prior_average(fields[i] * fields[j])))


def peak(energy):
    """The mean and the covariance of the fields under the prior times exp(-energy), for a quadratic energy."""
    action = energy + sum((f - mean) ** 2 / (2 * d) for f, mean, d in zip(fields, means, variances, strict=True))
    force = -sp.Matrix([action.diff(f) for f in fields])
    stiffness = -force.jacobian(fields)
    covariance = stiffness.adjugate(method="berkowitz") / stiffness.det(method="berkowitz")
    return covariance * force.subs(dict.fromkeys(fields, 0)), covariance
