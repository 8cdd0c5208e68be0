"""From the grand-canonical ensemble back to a fixed number of examples (J12-J15, Appendix A)."""

from collections.abc import Sequence

from sympy import Expr, Symbol, expand, log, loggamma, pi

from quenched.errors import InputError
from quenched.replicas.matrices import ExprLike, symbolic


def canonical_response(log_xi: ExprLike, fugacity: Symbol, m: ExprLike, sources: Sequence[Symbol] = ()) -> Expr:
    """The derivative of ln [Z_m^n] by each of `sources` in turn, at sources = 0, given ln Xi.

    The Cauchy integral J12 is taken at its saddle point, with the fluctuations about it:
    ln [Z_m^n] = g - ln(2 pi zeta^2 g'') / 2, where g = ln Xi + ln m! - m ln zeta and g' = 0 (J13, J14).
    The saddle moves with the sources. With none, ln Xi must equal the fugacity, as it does at n = 0 (J15).
    """
    log_xi, m = symbolic(log_xi, "ln Xi"), symbolic(m, "m")
    if not all(isinstance(symbol, Symbol) for symbol in (fugacity, *sources)):
        raise InputError("The fugacity and each source must be a SymPy Symbol.")
    rest = dict.fromkeys(sources, 0)
    if expand(log_xi.subs(rest) - fugacity) != 0:
        raise InputError(
            f"With every source at 0, ln Xi must equal {fugacity}, but it is {log_xi.subs(rest)}. "
            "Let n -> 0 first, or name n as a source."
        )
    action = log_xi + loggamma(m + 1) - m * log(fugacity)
    stiffness = action.diff(fugacity, 2)
    response = action - log(2 * pi * fugacity**2 * stiffness) / 2
    for source in sources:
        drift = -action.diff(fugacity, source) / stiffness
        response = response.diff(source) + drift * response.diff(fugacity)
    return expand(response.subs(rest).subs(fugacity, m))
