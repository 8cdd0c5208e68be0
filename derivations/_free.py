"""Arbitrary measures, energies and kernels, for the general proofs.

A measure is a sum of undefined weights over a symbolic number of states. A proof about it can use only that an
average is linear, so it holds for a prior over functions, or a density of inputs, just as well.
"""

import sympy as sp

# How many functions the prior has; how many inputs, examples, data sets and replicas there are; and a series' length.
STATES, INPUTS, EXAMPLES, DATA_SETS, REPLICAS, TERMS = sp.symbols(
    "states inputs size sets replicas terms", integer=True, positive=True
)


def free(name):
    """An undefined function. The factor keeps the numbers of the cross-check moderate."""
    return lambda *arguments: sp.Function(name, real=True)(*arguments) / 8


def weight(name):
    return sp.Function(name, positive=True)


def total(size, term):
    index = sp.Dummy(integer=True)
    return sp.Sum(term(index), (index, 1, size))


def mean(size, chance, term):
    """The average of term(k) with chances in proportion to chance(k)."""
    return total(size, lambda k: chance(k) * term(k)) / total(size, chance)


def general(domain=None):
    """The options of a general claim. Its numbers are compared with each size at 2, and its proof leaves them free."""
    sizes = dict.fromkeys((STATES, INPUTS, EXAMPLES, DATA_SETS, REPLICAS, TERMS), 2)
    return {"scope": "general", "points": 1, "domain": sizes | (domain or {})}


h, label, density = free("h"), free("y"), weight("p")


def replicated(field, x, beta=1):
    """exp(-beta sum_a h) at the example x, where field(a, x) is the value of replica a."""
    return sp.exp(-beta * total(REPLICAS, lambda a: h(field(a, x), label(x))))


def poisson_sum(fugacity, factor):
    """The sum over m of fugacity^m / m! times the data average of a product of m factors, one for each example.

    The examples are independent, so that average is a power (N3). The replicas are held fixed: the prior average of
    both sides follows.
    """
    m = sp.Symbol("m", integer=True)
    return sp.Sum(fugacity**m / sp.factorial(m) * mean(INPUTS, density, factor) ** m, (m, 0, sp.oo))


trial_weight = weight("rho")


def trial_average(term):
    """<.>_0. The prior is arbitrary, and so is its product with exp(-H0)."""
    return mean(STATES, trial_weight, term)


def second_order(difference):
    """-ln <exp(-t X)>_0 to second order in t, at t = 1, with X = difference(s)."""
    t = sp.Symbol("t", real=True)
    exact = -sp.log(trial_average(lambda s: sp.exp(-t * difference(s))))
    return sum(exact.diff(t, order).xreplace({t: 0}) / sp.factorial(order) for order in (1, 2))


def trial_variance(term):
    return trial_average(lambda s: term(s) ** 2) - trial_average(term) ** 2
