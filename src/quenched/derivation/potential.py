"""The local potential L(w), and the five averages of it that the equations are written in."""

from sympy import Expr, Function, exp, expand
from sympy.printing.printer import Printer

from quenched.derivation.steps import label
from quenched.errors import InputError
from quenched.expressions.symbols import G, R, V, w
from quenched.replicas import GaussianAverage


class Potential(Function):
    """Potential(k, w, G): the k-th derivative in w of L = ln Z, with Z the average of exp(-h) over f ~ N(w, G)."""

    nargs = 3
    is_real = True

    def fdiff(self, argindex: int = 2) -> Expr:
        order, mean, variance = self.args
        if argindex == 2:
            return Potential(order + 1, mean, variance)
        # Z is a Gaussian average, so it obeys Price's theorem: dZ/dG = Z''/2.
        partition = exp(Potential(0, w, variance))
        return expand(partition.diff(w, 2) / (2 * partition)).diff(w, order).xreplace({w: mean})

    def _sympystr(self, printer: Printer) -> str:
        return "L" + "'" * int(self.args[0]) + f"({printer._print(self.args[1])})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        return str(self._sympystr(printer)) + ("" if exp is None else f"^{{{exp}}}")


L, L1, L2 = (Potential(order, w, G) for order in range(3))

# For each name: its symbol, the sign that makes it the symbol, and what is averaged over w ~ N(R, V).
_MOMENTS = {
    "value": (label("E[L]"), 1, L),
    "slope": (label("E[L']"), 1, L1),
    "curvature": (label("E[-L'']"), -1, L2),
    "slope_squared": (label("E[L'^2]"), 1, L1**2),
    "curvature_squared": (label("E[L''^2]"), 1, L2**2),
}

MOMENT_SYMBOLS = {name: symbol for name, (symbol, _, _) in _MOMENTS.items()}
MOMENT_INTEGRANDS = {name: sign * integrand for name, (_, sign, integrand) in _MOMENTS.items()}


def in_moments(expr: Expr) -> Expr:
    """`expr` with each average of the potential replaced by its symbol."""
    symbols = {GaussianAverage(integrand, w, R, V): sign * symbol for symbol, sign, integrand in _MOMENTS.values()}
    result = expr.xreplace(symbols)
    if result.has(Potential):
        raise InputError(f"{result} needs an average of the local potential that the solvers do not compute.")
    return result
