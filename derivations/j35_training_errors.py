"""J sections 3.3 and 3.4: the training error by linear response, its fluctuation, and the cavity picture."""

import _free as free
import sympy as sp
from _small_models import energy, over_data_sets, over_examples, over_replicas, weighted

import quenched as qn
from quenched import claims, replicas as rp

lambda1, lambda2 = sources = sp.symbols("lambda1 lambda2", real=True)
zeta, m = sp.symbols("zeta m", positive=True)
SIZE, at_zero, n = 2, dict.fromkeys(sources, 0), rp.n


def sourced(fs, x, y):
    """The factor that the two sources put on one example, for four marked replicas."""
    a, b, c, d = (f[x] - y for f in fs)
    return sp.exp(lambda1 * a * b + lambda2 * c * d)


def likelihood(fs, x, y):
    return sp.exp(-sum(energy(f[x], y) for f in fs))


train_error = claims.definition(
    "J35",
    lambda data: sum((weighted(data, lambda f, x=x: f[x]) / weighted(data) - y) ** 2 for x, y in data) / len(data),
    note="The training error, for squared loss",
)

# The n - 4 replicas that no source marks each give a factor Z, which continues to any real n.
partition = claims.definition(
    "J36",
    lambda data: (
        weighted(data) ** (n - 4)
        * over_replicas(4, lambda fs: sp.prod(likelihood(fs, x, y) * sourced(fs, x, y) for x, y in data))
    ),
    note="The partition function with sources",
)
log_partition = sp.log(rp.replica_limit(over_data_sets(SIZE, partition)))
mean = over_data_sets(SIZE, train_error)

claims.equal(
    "J37",
    mean,
    log_partition.diff(lambda1).xreplace(at_zero) / SIZE,
    uses=["J35", "J36"],
    scope="instance",
    note="The first derivative is the training error",
)
claims.equal(
    "J38",
    over_data_sets(SIZE, lambda data: (train_error(data) - mean) ** 2),
    log_partition.diff(lambda1, lambda2).xreplace(at_zero) / SIZE**2,
    uses=["J35", "J36"],
    scope="instance",
    note="The mixed derivative is its variance",
)

# The same in general. On the data set d, the prior times the likelihood gives the state s some weight, and that state
# misses the label of example i by some residual.
trained, residual, chance = free.weight("w"), free.free("L"), free.weight("c")
sizes = free.general()


def with_source(d, strength):
    """The integral over two marked replicas."""

    def pair(a, b):
        source = free.total(free.EXAMPLES, lambda i: residual(d, a, i) * residual(d, b, i))
        return trained(d, a) * trained(d, b) * sp.exp(strength * source)

    return free.total(free.STATES, lambda a: free.total(free.STATES, lambda b: pair(a, b)))


def any_partition(d):
    unmarked = free.total(free.STATES, lambda s: trained(d, s)) ** (n - 4)
    return rp.replica_limit(unmarked) * with_source(d, lambda1) * with_source(d, lambda2)


def any_error(d):
    def fitted(i):
        return free.mean(free.STATES, lambda s: trained(d, s), lambda s: residual(d, s, i))

    return free.total(free.EXAMPLES, lambda i: fitted(i) ** 2) / free.EXAMPLES


response = sp.log(free.mean(free.DATA_SETS, chance, any_partition)).diff(lambda1).xreplace({lambda1: 0})
moments = [free.mean(free.DATA_SETS, chance, lambda d, k=k: any_error(d) ** k) for k in (1, 2)]
claims.equal(
    "J37", moments[0], response.xreplace(at_zero) / free.EXAMPLES, **sizes, note="For any h, prior, data and m"
)
claims.equal(
    "J38",
    moments[1] - moments[0] ** 2,
    response.diff(lambda2).xreplace(at_zero) / free.EXAMPLES**2,
    **sizes,
    note="For any h, prior, data and m",
)


def hamiltonian(fs):
    return -zeta * over_examples(lambda x, y: likelihood(fs, x, y) * sourced(fs, x, y))


claims.equal(
    "J39",
    zeta**SIZE / sp.factorial(SIZE) * over_data_sets(SIZE, partition).subs(n, 4),
    over_replicas(4, lambda fs: sp.exp(-hamiltonian(fs))).diff(zeta, SIZE).subs(zeta, 0)
    * zeta**SIZE
    / sp.factorial(SIZE),
    domain={"zeta": (0.1, 10), "lambda1": (-1, 1), "lambda2": (-1, 1)},
    points=4,
    scope="instance",
    note="This Hamiltonian generates the partition function with sources",
)


def any_example(x):
    """One example's factor in J36."""
    a, b, c, d = (free.free("f")(replica, x) - free.label(x) for replica in range(1, 5))
    return free.replicated(free.free("f"), x) * sp.exp(lambda1 * a * b + lambda2 * c * d)


claims.equal(
    "J39",
    free.poisson_sum(zeta, any_example),
    sp.exp(zeta * free.mean(free.INPUTS, free.density, any_example)),
    **free.general({"zeta": (0.1, 2), "lambda1": (-1, 1), "lambda2": (-1, 1)}),
    note="The Poisson sum is exp(-H), for any h, data and n",
)


def any_hamiltonian(s):
    return -zeta * free.free("W")(lambda1, s)


def boltzmann(s):
    return free.weight("mu")(s) * sp.exp(-any_hamiltonian(s))


# The saddle point moves at some speed. It is where zeta times the slope of ln Xi equals m.
log_xi, speed = sp.log(free.total(free.STATES, boltzmann)), sp.Symbol("speed", real=True)
action = log_xi - m * sp.log(zeta)
claims.approximation(
    "J40",
    (action.diff(lambda1) + speed * action.diff(zeta)).xreplace({m: zeta * log_xi.diff(zeta)}),
    -free.mean(free.STATES, boltzmann, lambda s: any_hamiltonian(s).diff(lambda1)),
    assuming="the fluctuation term of J13 is dropped, and the trial measure then stands for this one",
    **free.general(),
    note="The saddle point's motion drops out of the first derivative, for any Hamiltonian and prior",
)

R, y, f, z = sp.symbols("R y f z", real=True)
G, V, noise = sp.symbols("G V noise", positive=True)
positive = dict.fromkeys(("G", "V", "noise"), (0.1, 10)) | dict.fromkeys(("R", "y", "z", "f"), (-3, 3))
measure, cavity = rp.ReplicaGaussian(R, thermal=G, disorder=V), R + z * sp.sqrt(V)
weight = sp.exp(-rp.replica_sum(lambda a: (rp.field(a) - y) ** 2 / (2 * noise)))

# Add one example to a Gaussian field whose mean is `cavity` and whose variance is G.
fitted = cavity + G / (G + noise) * (y - cavity)
claims.approximation(
    "J41",
    rp.GaussianAverage((fitted - y) ** 2, z).doit(),
    rp.replica_limit(measure.average(weight * (rp.field(1) - y) * (rp.field(2) - y))),
    assuming="the trial measure describes the field before the example is added",
    domain=positive,
    scope="instance",
    note="The example's weight turns a test average into a training average",
)

# For any h, the example multiplies the distribution of its field by exp(-h). That distribution is Normal(w, G), and
# both sides are then averaged over w, but the proof lets it be any.
any_weight = sp.exp(-rp.replica_sum(lambda a: free.h(rp.field(a), y)))
replicated = rp.replica_limit(measure.average(any_weight * (rp.field(1) - y) * (rp.field(2) - y))).expr
value = free.free("f")
trained_mean = free.mean(free.STATES, lambda s: free.trial_weight(s) * sp.exp(-free.h(value(s), y)), value)
claims.approximation(
    "J41",
    (trained_mean - y) ** 2,
    replicated.replace(rp.GaussianAverage, lambda term, f, *_: free.trial_average(lambda s: term.subs(f, value(s)))),
    assuming="the trial measure describes the field before the example is added",
    **free.general(),
    note="For any h, at any cavity field",
)

observables = qn.derive("(y - f)**2/(2*noise)").observables.equations
claims.equal(
    "J42",
    observables["train_error"],
    "((R - y)**2 + V)/(1 + G/noise)**2",
    domain=positive,
    scope="general",
    note="The training error",
)

# T and B are the two replica averages of J43, and et is the mean training error.
claims.approximation(
    "J43",
    observables["train_error_variance"],
    "T/m + (1 - 1/m)*B - et**2",
    assuming="the back-transform is taken at its saddle point, with the fluctuations about it",
    domain={"m": (1, sp.oo)},
    printed=claims.Misprint(
        "T/m - et**2*(1 - 2/m) + (1 - 3/m)*B",
        reads=r"$T/m - \varepsilon_t^2 (1 - 2/m) + (1 - 3/m) B$",
        should_read=r"$T/m - \varepsilon_t^2 + (1 - 1/m) B$",
        cause="J13",
    ),
    scope="general",
    note="Through A.2 and A.3 it leads to the factors 1 - 2/m and 1 - 3/m in J43.",
)

# The corrected form is exact: of the m^2 pairs of examples, m are an example with itself.
T, B, et = sp.symbols("T B et", real=True)
claims.equal(
    "J43-by-counting",
    observables["train_error_variance"],
    (m * T + m * (m - 1) * B) / m**2 - et**2,
    domain={"m": (1, sp.oo)},
    scope="instance",
    note="The saddle point reproduces a direct count of the pairs",
)

R2, y2, G2, V2, G12, V12 = sp.symbols("R2 y2 G2 V2 G12 V12", real=True)
gain = (sp.eye(2) + sp.Matrix([[G, G12], [G12, G2]]) / noise).inv()
mu, S = gain * sp.Matrix([R - y, R2 - y2]), gain * sp.Matrix([[V, V12], [V12, V2]]) * gain
claims.equal(
    "J43-closed-form",
    [observables["train_error_square"], observables["train_error_pair"]],
    [
        ((R - y) ** 4 + 6 * (R - y) ** 2 * V + 3 * V**2) / (1 + G / noise) ** 4,
        (mu[0] ** 2 + S[0, 0]) * (mu[1] ** 2 + S[1, 1]) + 4 * mu[0] * mu[1] * S[0, 1] + 2 * S[0, 1] ** 2,
    ],
    domain=positive | {"G2": (0.1, 10), "V2": (0.1, 10), "G12": (-0.1, 0.1), "V12": (-0.1, 0.1)},
    points=6,
    scope="numeric",
    note="The lengthy expression that J omits",
)


def posterior(function):
    """<function(phi)>_phi in the distribution J45."""
    factor = sp.exp(-((f - y) ** 2) / (2 * noise))
    top, bottom = (rp.GaussianAverage(part, f, cavity, G).doit() for part in (function * factor, factor))
    return sp.powsimp(top / bottom)


claims.approximation(
    "J44",
    rp.replica_limit(measure.average(weight * rp.field(1) ** 2 * rp.field(2) ** 3 * rp.field(3) * y)),
    rp.GaussianAverage(posterior(f**2) * posterior(f**3) * posterior(f) * y, z).doit(),
    assuming="the trial measure stands for the data average",
    domain=positive,
    points=6,
    scope="instance",
    note="A product of posterior averages takes one marked replica each",
)

# The Hubbard-Stratonovich split leaves one replica's integral, whose integrand is J45 times its normaliser.
split = measure.split(any_weight)
integrand = split.expr.base.as_integral().function.subs(split.variable, cavity)
claims.equal(
    "J45",
    integrand,
    sp.exp(-free.h(f, y) - (R + z * sp.sqrt(V) - f) ** 2 / (2 * G)) / sp.sqrt(2 * sp.pi * G),
    domain=positive,
    points=4,
    scope="general",
    printed=claims.Misprint(
        sp.exp(-free.h(f, y) - (R + z * sp.sqrt(V - f)) ** 2 / (2 * G)) / sp.sqrt(2 * sp.pi * G),
        reads=r"$(R + z\sqrt{V - \phi})^2$",
        should_read=r"$(R + z\sqrt{V} - \phi)^2$",
    ),
    note="The printed exponent is complex wherever phi exceeds V.",
)
