"""The Bayesian inner integral of a `Law`. Each normal part is a quadratic energy, and an atom is one of no width."""

from sympy import Dummy, Expr, log, pi

from quenched.derivation.law import Law, Part
from quenched.derivation.local.quadratics import Jet, envelope, log_width
from quenched.derivation.local.tilted import mixed
from quenched.expressions.polynomials import quadratic
from quenched.expressions.symbols import f

_mean, _variance = Dummy(real=True), Dummy(positive=True)


def part_potentials(law: Law) -> list[tuple[Part, Jet]]:
    """The logarithm of each part's share of Z. It is derived for any variance, and then has a value at 0 too."""
    terms = quadratic((f - _mean) ** 2 / (2 * _variance), f)
    assert terms is not None
    bare = envelope(*terms)
    value = bare.value - log_width(terms[2], log(2 * pi * _variance) / 2)

    def of(part: Part, form: Expr) -> Expr:
        return form.xreplace({_mean: part.mean, _variance: part.variance})

    parts = [part for part in law.parts if part.weight != 0]
    return [(x, Jet(log(x.weight) + of(x, value), of(x, bare.slope), of(x, bare.curvature))) for x in parts]


def law_potential(law: Law) -> Jet:
    """ln Integral Normal(f; w, G) p(f) df, with its derivatives."""
    return mixed([potential for _, potential in part_potentials(law)])
