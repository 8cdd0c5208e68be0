"""Forms that the gradient of a free energy is full of, rewritten so that they hold far out in the tails."""

import sympy
from sympy import Add, Basic, Expr, Mul, S, cosh, exp, sinh, sqrt

from quenched.codegen.stable import stabilise
from quenched.expressions.polynomials import tidy
from quenched.expressions.rebuilding import rebuilt
from quenched.expressions.special import InverseMills, NormalPdf, Phi


def steadied(node: Basic) -> Basic:
    """An equal expression that neither overflows at a low temperature nor cancels as an overlap nears 1."""
    node = rebuilt(node, steadied)
    if node.is_Pow and not node.exp.is_number and _is_weight(node.base) and not node.base.is_number:
        return exp(node.exp * stabilise(sympy.log(node.base)))
    return _in_mills_ratios(_in_thermal_averages(node)) if node.is_Mul else node


def _is_weight(node: Expr) -> bool:
    """Whether it is positive wherever it is real."""
    if node.is_Add or node.is_Mul:
        return all(map(_is_weight, node.args))
    return isinstance(node, cosh | exp | Phi | sympy.erfc) or bool(node.is_number and node.is_positive)


def _powers(product: Expr) -> list[tuple[Expr, Expr]]:
    return [x.args if x.is_Pow and x.exp.is_Integer else (x, S.One) for x in Mul.make_args(product)]


def _in_thermal_averages(product: Expr) -> Expr:
    """A B / Z^2 as (A / Z) (B / Z), for a sum Z of exponentials. `stabilise` then divides term by term."""
    growing = [(base, k) for base, k in _powers(product) if base.has(exp, cosh, sinh)]
    below = [(base, -k) for base, k in growing if k < 0]
    above = [base for base, k in growing if k > 0 for _ in range(k)]
    if len(below) != 1 or not below[0][0].is_Add or not 1 < len(above) == below[0][1]:
        return product
    return product / Mul(*(base**k for base, k in growing)) * Mul(*(stabilise(x / below[0][0]) for x in above))


def _in_mills_ratios(product: Expr) -> Expr:
    """A Gaussian over a power of Phi(x), with phi(x) / Phi(x) as one function."""
    bells = [(base, k) for base, k in _powers(product) if isinstance(base, exp | NormalPdf)]
    for tail, k in _powers(product):
        if k < 0 and bells and isinstance(tail, Phi | sympy.erfc):
            x, scale = (tail.args[0], 1) if isinstance(tail, Phi) else (-sqrt(2) * tail.args[0], 2)
            exponent = Add(*(j * (b.exp if isinstance(b, exp) else -(b.args[0] ** 2) / 2) for b, j in bells))
            if (count := tidy(-2 * exponent / x**2)).is_Rational and count >= -k:
                norm = sqrt(2 * sympy.pi) ** (count - sum(j for b, j in bells if isinstance(b, NormalPdf)))
                rest = Mul(*(base**j for base, j in _powers(product) if base != tail and (base, j) not in bells))
                return rest * norm * (InverseMills(x) / scale) ** -k * NormalPdf(x) ** (count + k)
    return product
