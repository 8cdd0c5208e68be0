"""J appendix B.2: the hard-margin machine on one training set.

One side of each claim comes from really training a small machine in its weights, in mpmath. The other is the paper's
formula in the kernel and the multipliers.
"""

import _free as free
import mpmath as mp
import sympy as sp
from _support_vectors import (
    EXAMPLES,
    FEATURES,
    LABELS,
    TEST_FEATURES,
    dual_objective,
    gram,
    multipliers,
    weights,
)

from quenched import claims

likelihood = claims.definition(
    "JB.12", lambda margins: int(all(margin >= 1 for margin in margins)), note="The likelihood, from each y f"
)


def support():
    """The support vectors, and the inverse of their kernel matrix."""
    rows = [i for i, alpha in enumerate(multipliers()) if alpha > 0]
    return rows, gram([FEATURES[i] for i in rows], [FEATURES[i] for i in rows]) ** -1


def trained_multipliers(shifts=(0,) * 5):
    """y_i alpha_i, from w = sum y_i alpha_i psi_i. The five feature vectors are independent."""
    return mp.lu_solve(mp.matrix(FEATURES).T, weights(shifts=shifts))


# The multipliers of the trained machine minimise B.13, and its least value is minus |w|^2 / 2.
claims.equal(
    "JB.13",
    lambda: [
        -(mp.norm(weights(likelihood=likelihood)) ** 2) / 2,
        *(y * b for y, b in zip(LABELS, trained_multipliers(), strict=True)),
    ],
    lambda: [dual_objective(multipliers()), *multipliers()],
    uses=["JB.12"],
    note="The dual quadratic program",
)

# As epsilon -> 0, epsilon ln Z = -|w|^2 / 2 (J70). That is quadratic in the fields xi while the support vectors stay
# the same, so finite differences are exact.
STEP = mp.mpf(2) ** -8


def shifted(*rows):
    return [STEP * rows.count(i) for i in EXAMPLES]


def measured_responses():
    rows, _ = support()

    def log_z(*moved):
        return -(mp.norm(weights(shifts=shifted(*moved))) ** 2) / 2

    with mp.extradps(10):
        base, once = log_z(), {k: log_z(k) for k in rows}
        second = [(log_z(k, j) - once[k] - once[j] + base) / STEP**2 for j in rows for k in rows if k <= j]
        moved = {j: (trained_multipliers(shifted(j)) - trained_multipliers()) / STEP for j in rows}
        return second + [moved[j][k] for j in rows for k in rows if k <= j]


def inverse_kernel():
    rows, inverse = support()
    return 2 * [-inverse[j, k] for j in range(len(rows)) for k in range(j + 1)]


claims.equal("JB.14", measured_responses, inverse_kernel, note="Both equalities, times epsilon")


def measured_response():
    """A field t at x' adds -t f(x') to |w|^2 / 2, which moves its centre to t psi(x')."""
    with mp.extradps(10):
        moves = [weights(centre=[STEP * value for value in source]) - weights() for source in TEST_FEATURES]
        return gram(TEST_FEATURES, moves) / STEP


def response():
    rows, inverse = support()
    cross = gram(TEST_FEATURES, [FEATURES[i] for i in rows])
    return gram(TEST_FEATURES, TEST_FEATURES) - cross * inverse * cross.T


claims.equal("JB.15", measured_response, response, note="The response, on one training set")


# B.16 holds for any smooth energy. Take h = f^4 / 4 - y f at one point, with the cavity Normal(w, G).
def posterior(w, G, y, xi=0):
    """Nodes and unnormalised weights of the trapezoidal rule, which converges geometrically here."""
    nodes = mp.linspace(-8, 8, 4 * 70)
    return nodes, [mp.exp(-((x - w) ** 2) / (2 * G) - (x + xi) ** 4 / 4 + y * (x + xi)) for x in nodes]


def mean(function, nodes, masses):
    return mp.fdot(map(function, nodes), masses) / mp.fsum(masses)


def gamma_of_j57(w, G, y):
    measure = posterior(w, G, y)
    force = mean(lambda x: x**3 - y, *measure)
    covariance = mean(lambda x: x * (x**3 - y - force), *measure)
    return covariance / mean(lambda x: 3 * x**2 - (x**3 - y - force) ** 2, *measure)


def gamma_of_b16(w, G, y):
    moves = mp.diff(lambda xi: mean(lambda x: x, *posterior(w, G, y, xi)), 0)
    return moves / mp.diff(lambda xi: mp.log(mp.fsum(posterior(w, G, y, xi)[1])), 0, 2)


claims.equal(
    "JB.16",
    gamma_of_j57,
    gamma_of_b16,
    domain={"w": (-1, 1), "G": (0.5, 2), "y": (-1, 1)},
    points=3,
    note="Equal to the corrected J57",
)

# In general the state s has the field f(s) at this example, and some weight from the prior and the other examples. The
# example's energy is h(xi, s) once its field is moved by xi.
xi, field = sp.Symbol("xi", real=True), free.free("f")


def any_posterior(s):
    return free.weight("mu")(s) * sp.exp(-free.h(xi, s))


def average(term):
    return free.mean(free.STATES, any_posterior, term)


def slope(s):
    return free.h(xi, s).diff(xi)


claims.equal(
    "JB.16",
    (average(lambda s: field(s) * slope(s)) - average(field) * average(slope))
    / (average(lambda s: slope(s).diff(xi)) - (average(lambda s: slope(s) ** 2) - average(slope) ** 2)),
    average(field).diff(xi) / sp.log(free.total(free.STATES, any_posterior)).diff(xi, 2),
    **free.general(),
    note="For any smooth h, prior and other examples",
)


def retrained():
    """For each example whose removal leaves the other support vectors as they are, the prediction without it."""
    rows, predictions = set(support()[0]), {}
    for i in EXAMPLES:
        others = [j for j in EXAMPLES if j != i]
        w = weights(others)
        if {j for j in others if abs(mp.fdot(FEATURES[j], w) - LABELS[j]) < mp.sqrt(mp.eps)} == rows - {i}:
            predictions[i] = mp.fdot(FEATURES[i], w)
    return predictions


def estimated():
    (rows, inverse), alpha, w = support(), multipliers(), weights()
    drops = {i: LABELS[i] * alpha[i] / inverse[k, k] for k, i in enumerate(rows)}
    return [mp.fdot(FEATURES[i], w) - drops.get(i, 0) for i in retrained()]


claims.approximation(
    "JB.17",
    lambda: list(retrained().values()),
    estimated,
    assuming="removing an example leaves the other support vectors the same",
    note="Leave-one-out without retraining",
)
