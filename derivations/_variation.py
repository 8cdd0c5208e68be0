"""The variational bound while the conjugates move in an arbitrary direction, with no replica symmetry.

The prior, h, the data and the number of replicas are all free. The state s gives replica a the value f(s, a, x).
"""

import sympy as sp
from _free import INPUTS, REPLICAS, STATES, free, mean, total, trial_weight

t, field = sp.Symbol("t", real=True), free("f")


def _symmetric(name):
    return lambda a, b, x: free(name)(a, b, x) + free(name)(b, a, x)


coupling, force = _symmetric("Q_hat"), free("R_hat")


def _trial(s, measure, coupling, force):
    """J17 and N9, summed over the inputs with the weights `measure`."""

    def local(x):
        pairs = total(
            REPLICAS, lambda a: total(REPLICAS, lambda b: coupling(a, b, x) * field(s, a, x) * field(s, b, x))
        )
        return pairs / 2 + total(REPLICAS, lambda a: force(a, x) * field(s, a, x))

    return total(INPUTS, lambda x: measure(x) * local(x))


class Variation:
    """Rates of change at t = 0, as the trial Hamiltonian becomes H0 + t dH0."""

    def __init__(self, measure):
        self.measure = measure

    def _change(self, s):
        return _trial(s, self.measure, _symmetric("dQ_hat"), free("dR_hat"))

    def _weight(self, s):
        return trial_weight(s) * sp.exp(-t * self._change(s))

    def of_average(self, term):
        return mean(STATES, self._weight, term).diff(t).xreplace({t: 0})

    def of_bound(self, hamiltonian):
        """The right side of J16 is -ln Z0 + <H - H0>_0."""
        gap = self.of_average(lambda s: hamiltonian(s) - _trial(s, self.measure, coupling, force) - t * self._change(s))
        return -sp.log(total(STATES, self._weight)).diff(t).xreplace({t: 0}) + gap

    def by_moments(self, by_mean, by_diagonal, by_off_diagonal):
        """The rate of a function of the moments that has these derivatives by R_a, by Q_aa, and by Q_ab for a < b."""

        def second(slope, a, b, x):
            return slope(a, b, x) * self.of_average(lambda s: field(s, a, x) * field(s, b, x))

        def local(x):
            means = total(REPLICAS, lambda a: by_mean(a, x) * self.of_average(lambda s: field(s, a, x)))
            diagonal = total(REPLICAS, lambda a: second(by_diagonal, a, a, x))
            every = total(REPLICAS, lambda a: total(REPLICAS, lambda b: second(by_off_diagonal, a, b, x)))
            return means + diagonal + (every - total(REPLICAS, lambda a: second(by_off_diagonal, a, a, x))) / 2

        return total(INPUTS, lambda x: self.measure(x) * local(x))
