"""J appendix B, to B.11: the posterior mean and covariance for one training set.

B.4 to B.6 and B.10 write y_j beta_j for the coefficient that J8 calls beta_j. They agree with one another, and are
wrong only when read with J8's beta, as J60 and the text after B.12 read them.

Each equation is first computed for two training inputs. The general proofs follow at the end.
"""

import _free as free
import _waves as waves
import sympy as sp
from _posterior import K, domain, fields, labels, means, peak, prior_average, variances

from quenched import claims

epsilon, noise = sp.symbols("epsilon noise", positive=True)
xi = sp.symbols("xi1 xi2", real=True)
train, domain = fields[:2], {**domain, epsilon: (0.3, 2), noise: (0.01, 2)}
no_field = dict.fromkeys(xi, 0)


def average(expression):
    return prior_average(expression, epsilon)


def vector(entry, size=2):
    return sp.Matrix([entry(i) for i in range(size)])


# The joint density is the product of the conditional ones.
chain = sp.prod(
    sp.exp(-((f - mean) ** 2) / (2 * epsilon * d)) / sp.sqrt(2 * sp.pi * epsilon * d)
    for f, mean, d in zip(fields, means, variances, strict=True)
)
f_plus, determinant = sp.Matrix(fields), K.det(method="berkowitz")
quadratic = f_plus.dot(K.adjugate(method="berkowitz") * f_plus) / determinant
claims.equal(
    "JB.2",
    chain,
    sp.exp(-quadratic / (2 * epsilon)) / sp.sqrt((2 * sp.pi * epsilon) ** 3 * determinant),
    domain={**domain, **dict.fromkeys(fields, (-2, 2))},
    scope="instance",
    note="The prior at the training inputs and a test input",
)

# Integration by parts, for a function that is no polynomial.
A = sp.exp(fields[0] - fields[2] / 2) * (1 + fields[1] ** 2)
claims.equal(
    "JB.3",
    vector(lambda i: average(fields[i] * A), 3),
    epsilon * K * vector(lambda j: average(A.diff(fields[j])), 3),
    domain=domain,
    scope="instance",
    note="Gaussian integration by parts",
)

# B.4 to B.8 hold for any likelihood. This one is not Gaussian, and its moments are exact.
likelihood = sp.prod(1 + (f - y) ** 2 for f, y in zip(train, labels, strict=True))
Z = average(likelihood)
shifted = sp.log(average(likelihood.subs({f: f + shift for f, shift in zip(train, xi, strict=True)})))
mean = claims.definition("JB.1", vector(lambda i: average(fields[i] * likelihood) / Z, 3), note="The posterior mean")

# J8 defines the coefficients, through the predictions at the training inputs.
beta = K[:2, :2].LUsolve(mean[:2, :])
Y = sp.diag(*labels)
wrong_sign = (
    "The four agree with one another. But with the $\\beta_j$ of J8 and J60, a label of $-1$ reverses its example's "
    "contribution."
)


def clash(printed):
    return claims.Misprint(
        printed, reads=r"$y_j \beta_j$", should_read=r"$\beta_j$", cause="Two meanings of beta", convention=True
    )


claims.equal(
    "JB.4",
    mean,
    K[:, :2] * beta,
    domain=domain,
    printed=clash(K[:, :2] * Y * beta),
    scope="instance",
    note=wrong_sign,
)


def strength(id, first, formula, **options):
    """The text gives `formula` for y_j beta_j, which would make beta_j that divided by y_j."""
    claims.equal(
        id,
        first,
        formula,
        domain=domain,
        printed=clash(Y.inv() * formula),
        scope="instance",
        note=wrong_sign,
        **options,
    )


slopes = [(-sp.log(1 + (f - y) ** 2)).diff(f) for f, y in zip(train, labels, strict=True)]
strength("JB.5", beta, -epsilon * vector(lambda j: average(slopes[j] * likelihood) / Z), uses=["JB.1"])
claims.equal(
    "JB.5",
    beta,
    epsilon * vector(lambda j: average(likelihood.diff(train[j])) / Z),
    domain=domain,
    scope="instance",
    note="Its first form, with the derivative of the likelihood",
)
strength("JB.6", beta, epsilon * vector(lambda j: shifted.diff(xi[j]).subs(no_field)))

second = sp.Matrix(3, 3, lambda i, j: average(fields[i] * fields[j] * likelihood) / Z)
curvature = sp.Matrix(2, 2, lambda k, j: average(likelihood.diff(train[k], train[j])) / Z)
claims.equal(
    "JB.7",
    second,
    epsilon * K + epsilon**2 * K[:, :2] * curvature * K[:2, :],
    domain=domain,
    points=8,
    scope="instance",
    note="The second moments",
)
claims.equal(
    "JB.8",
    second - mean * mean.T,
    epsilon * K + epsilon**2 * K[:, :2] * sp.hessian(shifted, xi).subs(no_field) * K[:2, :],
    domain=domain,
    points=8,
    scope="numeric",
    note="The covariance as a linear response",
)

# Appendix B.1. With a Gaussian likelihood the posterior's mean is its peak, and its covariance the inverse curvature.
gaussian = claims.definition(
    "JB.9",
    sp.prod(sp.exp(-((f - y) ** 2) / (2 * noise)) for f, y in zip(train, labels, strict=True)),
    note="The Gaussian likelihood",
)
at_zero = dict.fromkeys(train, 0)
terms = {(f, order): sp.Dummy() for f in train for order in (1, 2)}
values = {term: -sp.log(gaussian).diff(f, order).subs(at_zero) / order for (f, order), term in terms.items()}
exponent = sum(term * f**order for (f, order), term in terms.items())
mean, covariance = (moment.xreplace(values) for moment in peak(exponent))
C = K[:2, :2] + noise * sp.eye(2)
strength("JB.10", K[:2, :2].LUsolve(mean[:2, :]), C.LUsolve(sp.Matrix(labels)), uses=["JB.9"], points=8)
claims.equal(
    "JB.11",
    covariance,
    K - K[:, :2] * C.LUsolve(K[:2, :]),
    domain=domain,
    points=8,
    uses=["JB.9"],
    scope="instance",
    note="The posterior covariance of regression",
)

# B.3 to B.8 for any kernel, likelihood and m. The first sides are derivatives of the generating function.
x, x2, Z = waves.x, waves.x2, waves.moment()
anything = waves.OPTIONS | {"note": "For any kernel, likelihood and m"}
here, there, both = waves.moment(x) / Z, waves.moment(x2) / Z, waves.moment(x, x2) / Z
prior = epsilon * waves.kernel(x, x2)

claims.equal("JB.3", waves.moment(x), epsilon * waves.expansion(waves.derivative), **anything)
claims.equal("JB.4", here, waves.expansion(lambda j: epsilon * waves.derivative(j) / Z), **anything)
claims.equal("JB.6", here, waves.expansion(lambda j: epsilon * waves.response(j)), **anything)
claims.equal("JB.7", both, prior + epsilon**2 * waves.double_expansion(waves.derivative) / Z, **anything)
claims.equal("JB.8", both - here * there, prior + epsilon**2 * waves.double_expansion(waves.response), **anything)

# B.4 has just been proved with the first form of B.5. For the second, the state s has some weight from the prior and
# the other examples, and example j has the energy h(xi, s) once its field is moved by xi.
move, others = sp.Symbol("xi", real=True), free.weight("mu")


def posterior(s):
    return others(s) * sp.exp(-free.h(move, s))


claims.equal(
    "JB.5",
    free.total(free.STATES, lambda s: posterior(s).diff(move)) / free.total(free.STATES, posterior),
    -free.mean(free.STATES, posterior, lambda s: free.h(move, s).diff(move)),
    **free.general(),
    note="Its two forms are equal, for any h",
)

# Regression with any kernel and m. S picks the training inputs from all inputs, and St is its transpose. The
# posterior's precision is the prior's plus the likelihood's.
kernel, S, St, targets = sp.symbols("K S St y", commutative=False)
covariance, C = (kernel**-1 + St * S / noise) ** -1, S * kernel * St + noise
anything = {"domain": {noise: (0.01, 2)}, "scope": "general", "note": "For any kernel and m"}
claims.equal("JB.10", covariance * St * targets / noise, kernel * St * C**-1 * targets, **anything)
claims.equal("JB.11", covariance, kernel - kernel * St * C**-1 * S * kernel, **anything)
