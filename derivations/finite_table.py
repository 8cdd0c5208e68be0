"""Beyond the papers: the equations for a finite table, tested on the rows that were not trained on.

A row is trained on once or not at all, with chance p. Its cavity field has mean r, variance v over training sets,
and response c. The row is replaced by a Gaussian site exp(-u f^2 / 2 + (b + sqrt(t) xi) f), with xi standard normal,
that gives its field the same three moments.
"""

from operator import attrgetter

import numpy as np
import sympy as sp
from _posterior import K, domain, fields, peak, prior_average
from _table import NOISE, ROWS, chance, fixed_point, gram, matching_rules, solved, targets
from scipy import stats

import quenched as qn
from quenched import claims
from quenched.replicas import GaussianAverage

f, w, r, b, y, drive = sp.symbols("f w r b y drive", real=True)
p, v, c, u, t, noise = sp.symbols("p v c u t noise", positive=True)
site = {p: (0, 1), r: (-1, 1), v: (0.01, 1), c: (0.05, 0.5), y: (-1, 1), noise: (0.01, 1)}


def over_data(expression):
    """The average over the cavity mean w, and over the site's random drive."""
    return GaussianAverage(GaussianAverage(sp.expand(expression), w, r, v).doit(), drive, b, t).doit()


def moments(potentials):
    """R, V and G of a row whose local potential L(w) is drawn from these (chance, potential) pairs."""

    def average(quantity):
        return sum(share * over_data(quantity(L)) for share, L in potentials)

    mean = average(lambda L: w + c * L.diff(w))
    return mean, average(lambda L: (w + c * L.diff(w)) ** 2) - mean**2, average(lambda L: c + c**2 * L.diff(w, 2))


# The Gaussian site's own potential, from its Gaussian integral.
integral = GaussianAverage(sp.exp(-u * f**2 / 2 + drive * f), f, w, c).doit()
gaussian_site = sp.expand(sp.expand_log(sp.log(integral), force=True))

# A row whose potential is not quadratic. Each moment is solved for the one unknown that is new in it.
l1, l2, l3 = sp.symbols("l1:4", real=True)
L = l1 * w - l2 * w**2 + l3 * w**3
shape = {l1: (-1, 1), l2: (0.2, 0.5), l3: (-0.05, 0.05)}
true_R, true_V, true_G = moments([(p, L), (1 - p, sp.S.Zero)])
site_R, site_V, site_G = (sp.factor(moment) for moment in moments([(1, gaussian_site)]))
target = sp.Symbol("target", real=True)
matched = {}
for unknown, moment, wanted in ((u, site_G, true_G), (b, site_R, true_R), (t, site_V, true_V)):
    numerator = sp.expand(sp.numer(sp.together(moment - target)))
    solution = -numerator.coeff(unknown, 0) / numerator.coeff(unknown, 1)
    matched[unknown] = sp.factor(solution).subs({**matched, target: wanted})

g, A, g2 = over_data(L.diff(w)), -over_data(L.diff(w, 2)), over_data(L.diff(w) ** 2)
rules = matching_rules(g, A, g2, r, v, c, p)
claims.equal(
    "table-sites",
    list(matched.values()),
    rules,
    domain=site | shape,
    scope="instance",
    note="u, b and t by matching moments",
)

# The free energy is the Gaussian part plus the sites, less their overlap. A row's share of the last two must be
# stationary in its cavity field just when the sites obey the rules.
overlap = over_data(gaussian_site)
at_rules = dict(zip((u, b, t), rules, strict=True))
claims.equal(
    "table-free-energy",
    [overlap.diff(r).subs(at_rules), overlap.diff(v).subs(at_rules), overlap.diff(c).subs(at_rules)],
    # L obeys the heat equation in c, whatever the likelihood: dL/dc = (L'' + L'^2) / 2.
    [p * over_data(L).diff(r), p * over_data(L).diff(v), p * (g2 - A) / 2],
    domain=site | shape,
    points=12,
    scope="instance",
    note="The rules make the free energy stationary",
)

# The two limits, for regression. The papers' equations come from the engine.
theory = qn.derive((y - f) ** 2 / (2 * noise))
regression = -((y - w) ** 2) / (2 * (noise + c))
terms = over_data(regression.diff(w)), -regression.diff(w, 2), over_data(regression.diff(w) ** 2)
rules = matching_rules(*terms, r, v, c, p)
at_cavity = {theory.symbols[name]: value for name, value in {"m": 1, "R": r, "V": v, "G": c}.items()}
claims.equal(
    "table-large",
    [
        sign * theory.equations[name].subs(at_cavity)
        for sign, name in ((1, "delta_Q_hat"), (-1, "R_hat"), (-1, "Q_hat"))
    ],
    [rule.diff(p).subs(p, 0) for rule in rules],
    domain=site,
    scope="instance",
    note="To first order in p the rules are the papers' equations",
)
claims.equal(
    "table-leave-one-out",
    [rule.subs(p, 1) for rule in rules],
    [1 / noise, y / noise, 0],
    domain=site,
    scope="instance",
    note="At p = 1 each site is its row's likelihood, so the cavity fields are exact leave-one-out",
)

# The field that three sites produce. Its mean is linear in their drives, which are independent.
us, bs, ts = (sp.Matrix(sp.symbols(f"{name}1:4", real=True)) for name in "ubt")
table = domain | dict.fromkeys([*us, *ts], (0.1, 2)) | dict.fromkeys(bs, (-1, 1))


def field(rows):
    """R, V and G with the sites of these rows."""
    mean, covariance = peak(sum(us[i] * fields[i] ** 2 / 2 - bs[i] * fields[i] for i in rows))
    return mean, mean.jacobian(bs).applyfunc(lambda gain: gain**2) * ts, covariance


def inverse(matrix):
    return matrix.adjugate(method="berkowitz") / matrix.det(method="berkowitz")


R, V, G = field([0, 1, 2])
green = inverse(sp.eye(3) + K * sp.diag(*us)) * K
claims.equal(
    "table-field",
    [G, R, V],
    [green, green * bs, green.applyfunc(lambda entry: entry**2) * ts],
    domain=table,
    points=4,
    scope="numeric",
    note="G = (K^-1 + diag u)^-1, R = G b and V = (G * G) t",
)

# The cavity field of the first row is its field without its own site.
cavity_R, cavity_V, cavity_G = field([1, 2])
cavity = [cavity_G[0, 0], cavity_R[0], cavity_V[0]]
response = G[0, 0] / (1 - us[0] * G[0, 0])
claims.equal(
    "table-cavity",
    cavity,
    [response, response * (R[0] / G[0, 0] - bs[0]), response**2 * (V[0] / G[0, 0] ** 2 - ts[0])],
    domain=table,
    points=4,
    scope="instance",
    note="c, r and v from the full field",
)

P = inverse(K + sp.diag(*(1 / precision for precision in us)))
M = {j: -P[0, j] / P[0, 0] for j in (1, 2)}
claims.equal(
    "table-cavity",
    [cavity[0], *cavity],
    [
        1 / P[0, 0] - 1 / us[0],
        K[0, 0] - sum(M[j] * K[0, j] for j in M),
        sum(M[j] * bs[j] / us[j] for j in M),
        sum(M[j] ** 2 * ts[j] / us[j] ** 2 for j in M),
    ],
    domain=table,
    points=4,
    scope="instance",
    note="The same through P = (K + diag(1/u))^-1, the form that survives u = 0",
)

# The Gaussian part of the free energy is -[ln Z] of the sites alone. Here two rows have one, and t shakes each drive.
two = [0, 1]
log_z = sp.log(prior_average(sp.exp(sum(bs[i] * fields[i] - us[i] * fields[i] ** 2 / 2 for i in two))))
log_z = sp.expand_log(log_z, force=True)
gaussian_part = -log_z - sum(ts[i] * log_z.diff(bs[i], 2) for i in two) / 2
R, _, G = field(two)
determinant = (sp.eye(2) + K[:2, :2] * sp.diag(*us[:2])).det(method="berkowitz")
claims.equal(
    "table-free-energy",
    [gaussian_part, overlap],
    [
        (sp.log(determinant) - sum(bs[i] * R[i] + ts[i] * G[i, i] for i in two)) / 2,
        ((c * (b**2 + t) + 2 * b * r - u * (r**2 + v)) / (1 + u * c) - sp.log(1 + u * c)) / 2,
    ],
    domain=table | site | {u: (0.1, 2), t: (0.1, 2)},
    points=4,
    scope="instance",
    note="The Gaussian part, and a row's overlap",
)

cavity_R, cavity_V, cavity_G = field([1])
first_row = {r: cavity_R[0], v: cavity_V[0], c: cavity_G[0, 0], u: us[0], b: bs[0], t: ts[0]}
claims.equal(
    "table-free-energy",
    [gaussian_part.diff(first_row[name]) for name in (u, b, t)],
    [-overlap.diff(name).xreplace(first_row) for name in (u, b, t)],
    domain=table,
    points=4,
    scope="numeric",
    note="The cavity fields make it stationary in the sites",
)


# The solver is arranged for stability, and looks nothing like these rules. Iterated as written, they must meet it.
def as_written():
    (r, v, c), (u, b, t), G = fixed_point()
    error = (targets - r) ** 2 + v
    gaussian_part = (np.linalg.slogdet(np.eye(ROWS) + gram * u)[1] - b @ G @ b - t @ np.diag(G)) / 2
    sites = chance * (np.log(2 * np.pi * (NOISE + c)) + error / (NOISE + c)) / 2
    overlap = ((c * (b**2 + t) + 2 * b * r - u * (r**2 + v)) / (1 + u * c) - np.log1p(u * c)) / 2
    return [error.mean(), c.mean(), gaussian_part + np.sum(sites + overlap)]


claims.statistical(
    "table-solver",
    lambda: attrgetter("test_error", "posterior_variance", "free_energy")(solved()),
    as_written,
    within=1e-8,
    note="Test error, posterior variance and free energy",
)
claims.statistical(
    "table-leave-one-out",
    lambda: solved(ROWS - 1).free_energy,
    lambda: -stats.multivariate_normal(cov=gram + NOISE * np.eye(ROWS)).logpdf(targets),
    within=1e-8,
    note="At p = 1 the free energy is the exact -ln Z of the whole table",
)
