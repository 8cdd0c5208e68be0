"""Any number of training inputs under a Gaussian prior with any kernel, and any likelihood.

The likelihood is a sum of waves c_s exp(sum_j t_sj f_j). Such sums approximate every function, and a relation that is
linear in the likelihood holds if it does for them. One rule averages a wave: <exp(X)> = exp(var(X) / 2).
"""

import sympy as sp
from _free import EXAMPLES, TERMS, free, general, total

epsilon = sp.Symbol("epsilon", positive=True)
OPTIONS = general({"epsilon": (0.01, 0.1), "x": (0, 2), "x2": (0, 2)})

# Training input j is called j. The inputs x and x2 are any two, and may be training inputs.
x, x2 = sp.symbols("x x2", real=True)
amplitude, wavenumber = free("c"), free("t")


def kernel(a, b):
    return free("k")(a, b) + free("k")(b, a)


def _average(factor, sources):
    """The prior average of the waves, each times factor(s), and all times exp(strength f(input)) for each source."""

    def variance(s):
        own = total(EXAMPLES, lambda i: total(EXAMPLES, lambda j: wavenumber(s, i) * wavenumber(s, j) * kernel(i, j)))
        mixed = sum(u * total(EXAMPLES, lambda j, a=a: wavenumber(s, j) * kernel(a, j)) for a, u in sources.items())
        return own + 2 * mixed + sum(u * v * kernel(a, b) for a, u in sources.items() for b, v in sources.items())

    return total(TERMS, lambda s: amplitude(s) * factor(s) * sp.exp(epsilon * variance(s) / 2))


def moment(*inputs):
    """The prior average of the likelihood times the field at these inputs. With none it is Z."""
    sources = {a: sp.Dummy(real=True) for a in inputs}
    generating = _average(lambda s: 1, sources)
    for strength in sources.values():
        generating = generating.diff(strength).xreplace({strength: 0})
    return generating


def derivative(*examples):
    """The prior average of the likelihood's derivative by the fields of these examples."""
    return _average(lambda s: sp.prod(wavenumber(s, j) for j in examples), {})


def response(*examples):
    """The derivative of ln Z by fields xi that are added to f at these examples."""
    shifts = [(sp.Dummy(real=True), j) for j in examples]
    log_z = sp.log(_average(lambda s: sp.exp(sum(xi * wavenumber(s, j) for xi, j in shifts)), {}))
    return log_z.diff(*(xi for xi, _ in shifts)).xreplace({xi: 0 for xi, _ in shifts})


def expansion(coefficient):
    """sum_j K(x, x_j) coefficient(j)."""
    return total(EXAMPLES, lambda j: kernel(x, j) * coefficient(j))


def double_expansion(coefficient):
    """sum_kl K(x, x_k) K(x2, x_l) coefficient(k, l)."""
    return expansion(lambda k: total(EXAMPLES, lambda j: kernel(x2, j) * coefficient(k, j)))
