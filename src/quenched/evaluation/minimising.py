"""The evaluation of proximal maps and their minima."""

from contextlib import suppress

from mpmath import mp

from quenched.evaluation import arithmetic
from quenched.evaluation.arithmetic import Ledger, real
from quenched.evaluation.failures import NoValue, Undefined, Unresolved
from quenched.evaluation.features import slope
from quenched.evaluation.landmarks import all_landmarks, crossings
from quenched.evaluation.nodes import Evaluator, Values, along, depth_kept, evaluator, rule
from quenched.evaluation.operators import Minimisation
from quenched.numerics.precise import Function, Number


@rule
def _minimisation(node: Minimisation) -> Evaluator:
    h, f, centre, response = node.args

    def value(values: Values, ledger: Ledger) -> Number:
        w, G = real(evaluator(centre)(values, ledger)), real(evaluator(response)(values, ledger))
        if G <= 0:
            raise Undefined("a proximal map needs G > 0")
        with depth_kept(ledger):
            energy, force = along(h, f, values, ledger), along(slope(h, f), f, values, ledger)
            with mp.extraprec(2 * arithmetic.NOISE_BITS + 20):
                kinks = all_landmarks(h, f, values, -mp.inf, mp.inf)
                least, where = _lowest(energy, force, kinks, w, G)
        return +where if node._gives_place else +least

    return value


def _lowest(energy: Function, force: Function, kinks: list[Number], w: Number, G: Number) -> tuple[Number, Number]:
    """The least value of h(f) + (f - w)^2 / (2 G) and its place, among all stationary points and kinks found."""
    nudge = mp.ldexp(1, arithmetic.NOISE_BITS + 10 - mp.prec)
    beside = [(k + side * nudge * max(abs(k), 1), k) for k in kinks for side in (-1, 1)]
    steps = [mp.sqrt(G) * mp.mpf(4) ** k for k in (*range(-2, 5), 8, 14)]
    between = [w + (k - w) * i / 8 for k in kinks for i in range(1, 8)]
    grid = sorted({w, *(w + s for s in steps), *(w - s for s in steps), *between, *(x for x, _ in beside)})
    stationary = crossings(lambda x: real(force(x)) + (x - w) / G, grid)
    candidates = []
    for x, place in [*beside, *((x, x) for x in (*stationary, grid[0], grid[-1]))]:
        with suppress(NoValue):
            candidates.append((real(energy(x)) + (x - w) ** 2 / (2 * G), place))
    least, where = min(candidates, default=(mp.inf, w))
    if mp.isinf(least) or where in (grid[0], grid[-1]):
        raise Unresolved("no minimum was found for a proximal map")
    # A stationary point that is one nudge from a kink is that kink.
    where = next((k for k in kinks if abs(where - k) < 4 * nudge * max(abs(k), 1)), where)
    return (mp.zero if abs(least) < 1000 * nudge * abs(where - w) + nudge**1.5 else least), where
