"""J section 5: support vector machines as the zero-temperature limit of a Gaussian process."""

from functools import cache

import mpmath as mp
import numpy as np
import sympy as sp
from _support_vectors import FEATURES, LABELS, TEST_FEATURES, gram, multipliers, weights
from scipy import integrate, optimize, stats

import quenched as qn
from quenched import claims
from quenched.functions import LogPhi, NormalPdf, Phi

epsilon, K, zeta, t = sp.symbols("epsilon K zeta t", positive=True)

# The machine is trained in its weights. The kernel expansion uses the multipliers of B.13.
claims.equal(
    "J60",
    lambda: gram(TEST_FEATURES, [weights()]),
    lambda: gram(TEST_FEATURES, FEATURES) * mp.matrix([y * a for y, a in zip(LABELS, multipliers(), strict=True)]),
    note="The prediction as a sum over support vectors",
)

# A Gaussian prior over weights makes f = sum w_k psi_k a Gaussian process with the kernel epsilon K.
w1, w2, a1, a2, b1, b2 = sp.symbols("w1 w2 a1 a2 b1 b2", real=True)
log_prior = claims.definition("J61", -(w1**2 + w2**2) / (2 * epsilon), note="The prior over weights, by its logarithm")
covariance = -sp.hessian(log_prior, [w1, w2]).inv()
claims.equal(
    "after-J62",
    (sp.Matrix([[a1, a2]]) * covariance * sp.Matrix([b1, b2]))[0],
    epsilon * (a1 * b1 + a2 * b2),
    domain={"epsilon": (0.01, 10)},
    uses=["J61"],
    scope="instance",
    note="The prior's kernel is epsilon K",
)

# J70 for one weight and three examples. The trained weight is the least that meets every constraint.
EXAMPLES = [(mp.mpf(2), 1), (mp.mpf(-0.5), -1), (mp.mpf(4), 1)]
log_posterior = claims.definition(
    "J62",
    lambda w, eps: -(w**2) / (2 * eps) if all(y * w * psi >= 1 for psi, y in EXAMPLES) else -mp.inf,
    note="The pseudo-posterior, by its logarithm",
)
trained = max(1 / (y * psi) for psi, y in EXAMPLES)


def scaled_log_partition(epsilon):
    with mp.workdps(15):
        mass = mp.quad(lambda w: mp.exp(log_posterior(w, epsilon)), [0, *(trained + k * epsilon for k in (0, 1, 30))])
        return -2 * epsilon * mp.log(mass / mp.sqrt(2 * mp.pi * epsilon))


claims.asymptotic(
    "J70",
    lambda epsilon: trained**2,
    scaled_log_partition,
    variable="epsilon",
    to=0,
    at=[1e-2, 1e-4, 1e-6],
    within=1e-5,
    uses=["J62"],
    note="The squared length of the weights from the partition function",
)

f, y = sp.symbols("f y", real=True)
allowed = claims.definition("J64", sp.Heaviside(y * f - 1), note="One replica's factor in the Hamiltonian")

# J63 where all examples share one input, with K(x, x) = K, and the label 1. With no example Z = 1. With any, Z is the
# prior's chance of f >= 1, and the trained machine has |w|^2 = 1 / K.
log_Z = LogPhi(-1 / sp.sqrt(epsilon * K))
claims.equal(
    "after-J64",
    claims.GaussianAverage(allowed.subs(y, 1), f, 0, epsilon * K),
    sp.exp(log_Z),
    domain={"epsilon": (0.5, 2), "K": (0.5, 2)},
    points=2,
    scope="numeric",
    uses=["J64"],
    note="The partition function of one example",
)
n = sp.Symbol("n", real=True)
log_Xi = sp.log(1 + (sp.exp(zeta) - 1) * sp.exp(n * log_Z))
claims.asymptotic(
    "J63",
    (1 - sp.exp(-zeta)) / (2 * K),
    -epsilon * log_Xi.diff(n).subs(n, 0),
    variable="epsilon",
    to=0,
    domain={"K": (0.5, 2), "zeta": (0.5, 5)},
    printed=claims.Misprint(
        -epsilon * log_Xi.subs(n, 0),
        reads=r"$-\lim \epsilon \ln \int \cdots$",
        should_read=r"$-\lim \epsilon\, \partial_n \ln \int \cdots$",
    ),
    scope="numeric",
    note="Without the derivative by n the limit is always 0, not half the mean of the squared length.",
)

theory = qn.derive(-sp.log(allowed), estimator="map")

# J65 at one site, where the cavity field is w. Compare the posterior variance at temperature epsilon with the response
# of the minimiser. A soft margin keeps the response above 0 on both sides of the kink.
soft = [qn.derive("squared_hinge", estimator=estimator) for estimator in ("bayes", "map")]
warm, cold = (each.observables.equations["train_posterior_variance"] for each in soft)
w, G, C = cold.variable, theory.symbols["G"], soft[0].parameters["C"]
variance = warm.expr.subs({G: epsilon * G, C: C / epsilon}, simultaneous=True)
for field in (-0.5, 2):
    claims.asymptotic(
        "J65",
        cold.expr,
        variance / epsilon,
        variable="epsilon",
        to=0,
        at=[1e-1, 3e-2, 1e-2] if field > 1 else [1, 0.3, 0.1, 0.01],
        within=1e-6,
        domain={"w": field, "G": 1.5, "C": 0.5, "y": 1},
        note="The posterior variance over epsilon tends to the response",
    )

# The trained field is the proximal map of the cavity field w ~ Normal(R, V) (J44). A distribution is fixed by its
# Laplace transform, so J67 is compared through the mean of exp(-t h).
# The derived training error holds the square of f - y, which is 1 at w = 2 and y = 1.
miss = theory.observables.equations["train_error"].expr.base
stability = y * (y + miss / miss.subs({w: 2, y: 1}))
m, R, V = (theory.symbols[name] for name in ("m", "R", "V"))
domain = {"m": (1, 100), "R": (-2, 2), "V": (0.2, 3), "G": (0.1, 4), "y": {-1, 1}, "t": (0.1, 2)}
Delta = (1 - y * R) / sp.sqrt(V)
v = sp.Symbol("v", real=True)
claims.equal(
    "J67",
    claims.GaussianAverage(sp.exp(-t * stability), w, R, V),
    sp.exp(-t) * Phi(Delta) + sp.Integral(NormalPdf(v) * sp.exp(-t * (y * R - v * sp.sqrt(V))), (v, -sp.oo, -Delta)),
    domain=domain,
    points=3,
    scope="numeric",
    note="The distribution of fields at the training examples",
)

# The same against perceptrons that are really trained, on random labels, where R = 0.
field_average = claims.definition(
    "J66", lambda function, fields: np.mean(function(fields)), note="The field distribution, by what it averages to"
)
DIMENSION = SIZE = 150


def trained_fields(rng):
    """y f at the examples. The least |w| under linear constraints is a non-negative least-squares problem."""
    patterns = rng.standard_normal((SIZE, DIMENSION)) / np.sqrt(DIMENSION)
    system, target = np.vstack([patterns.T, np.ones(SIZE)]), np.eye(DIMENSION + 1)[-1]
    residual = system @ optimize.nnls(system, target)[0] - target
    return patterns @ (-residual[:-1] / residual[-1])


def simulated_average():
    rng = np.random.default_rng(0)
    values = [field_average(lambda h: np.exp(-h), trained_fields(rng)) for _ in range(60)]
    return claims.Measured(np.mean(values), stats.sem(values))


def predicted_average():
    spectrum = qn.Spectrum(np.full(DIMENSION, 1 / DIMENSION), np.zeros(DIMENSION), labels="random")
    width = np.sqrt(qn.solve(theory, spectrum, SIZE).norm)
    beyond = integrate.quad(lambda v: stats.norm.pdf(v) * np.exp(v * width), -np.inf, -1 / width)[0]
    return np.exp(-1) * stats.norm.cdf(1 / width) + beyond


claims.statistical("J67", simulated_average, predicted_average, within=0.01, uses=["J66"])

# A support vector is an example whose field is pinned, so that its response is 0 and not G.
pinned = 1 - theory.observables.equations["train_posterior_variance"] / G
general = {"domain": domain, "points": 4, "scope": "general"}
claims.equal("J68", pinned, Phi(Delta), **general, note="The fraction of support vectors")
wrong = claims.GaussianAverage(sp.Piecewise((1, y * w < 0), (0, True)), w, R, V)
claims.equal("J69", wrong, Phi(-y * R / sp.sqrt(V)), **general, note="The zero-one error, from J34")

# The mean force of an example is -(R_hat + R delta_Q_hat) = m E[L'], and its multiplier is y times that.
force = -(theory.equations["R_hat"] + R * theory.equations["delta_Q_hat"])
alpha = m * sp.sqrt(V) / G * sp.Integral(NormalPdf(v) * (Delta - v), (v, -sp.oo, Delta))
claims.equal("J72", y * force, alpha, **general, note="The mean multiplier")

# So y alpha is that force, and J73 follows from the order-parameter equations.
operators = theory.operators
mean = theory.order_parameters["R"].subs(operators["G"], theory.order_parameters["G"])
claims.equal(
    "J73",
    mean,
    operators["K"] * operators["p"] * -(operators["R_hat"] + operators["delta_Q_hat"] * mean),
    scope="general",
    note="The mean prediction as a kernel expansion, for any kernel and density",
)

# Train machines on a table, drawn with replacement as in the paper, and solve the theory for it. The table is so large
# that few rows are drawn twice, and it stands for a density.
rng = np.random.default_rng(1)
X = rng.standard_normal((800, 10))
labels = np.sign(X[:, 0] + X[:, 1] * X[:, 2])
kernel, size = qn.kernels.RBF(3.0), 20


@cache
def machines():
    """|w|^2 and the prediction at every row, for each training set. B.13 is a non-negative least-squares problem."""
    rng, matrix, norms, predictions = np.random.default_rng(2), kernel(X), [], []
    for _ in range(1000):
        rows = np.unique(rng.integers(len(X), size=size))
        root = np.linalg.cholesky(matrix[np.ix_(rows, rows)] * np.outer(labels[rows], labels[rows]))
        beta = labels[rows] * optimize.nnls(root.T, np.linalg.solve(root, np.ones(len(rows))))[0]
        predictions.append(beta @ matrix[rows])
        norms.append(beta @ predictions[-1][rows])
    return [claims.Measured(np.mean(values, axis=0), stats.sem(values)) for values in (norms, predictions)]


@cache
def solution():
    return qn.solve(theory, qn.Pool(X, labels), size, kernel=kernel, sampling="population", tolerance=1e-11)


def mean_multipliers():
    """J72, with its integral done."""
    width = np.sqrt(solution().V)
    delta = (1 - labels * solution().R) / width
    return size * width / solution().G * (delta * stats.norm.cdf(delta) + stats.norm.pdf(delta))


claims.statistical(
    "J71",
    lambda: machines()[0],
    lambda: mean_multipliers().mean(),
    within=0.02,
    note="The mean squared length of 1,000 trained machines is the mean multiplier",
)
claims.statistical(
    "J73",
    lambda: machines()[1],
    lambda: kernel(X) @ (labels * mean_multipliers()) / len(X),
    within=0.02,
    note="The mean prediction of those machines, at each of 800 inputs",
)
claims.statistical(
    "before-J71",
    lambda: 2 * solution().free_energy,
    lambda: mean_multipliers().mean(),
    within=1e-8,
    note="At the solver's fixed point, twice the free energy is the mean multiplier",
)
