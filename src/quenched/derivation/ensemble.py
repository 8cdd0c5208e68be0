"""From the replicated partition function to the variational bound (J9-J17)."""

from sympy import Expr, Function, Le, S, Sum, Tuple, exp, factorial, log, oo

from quenched.derivation.steps import Step, equation, label
from quenched.errors import InputError
from quenched.expressions.symbols import Reserved, m, y
from quenched.replicas import field, replica_sum
from quenched.replicas.fields import ReplicaIndexed
from quenched.replicas.gaussian import Templated

h = Function("h", real=True)
fugacity = Reserved("zeta", positive=True)


class _Bracket(Templated, Function):
    """An average that the derivation names and carries along. A later rule takes out its argument."""

    nargs = 1


class DataAverage(_Bracket):
    """[.]_{x,y}: over one example."""

    _text_format, _latex_format = "[{}]_xy", r"\left[{}\right]_{{x,y}}"


class PriorAverage(_Bracket):
    """Over n independent draws from the prior."""

    _text_format, _latex_format = "<{}>_prior", r"\left\langle {}\right\rangle_{{\mu}}"


class TrialAverage(_Bracket):
    """<.>_0: over the prior reweighted by the trial Hamiltonian."""

    _text_format, _latex_format = "<{}>_0", r"\left\langle {}\right\rangle_0"


class Coupling(Templated, ReplicaIndexed):
    """Q_hat_ab(x) of J17."""

    is_real = True
    _text_format, _latex_format = "Q_hat_{}{}", r"\hat{{Q}}_{{{} {}}}"


class Force(Templated, ReplicaIndexed):
    """R_hat_a(x) of J17."""

    is_real = True
    _text_format, _latex_format = "R_hat_{}", r"\hat{{R}}_{{{}}}"


def grand_canonical() -> tuple[Expr, list[Step]]:
    """The local Hamiltonian (J11) at the fugacity that gives m examples (J15), for an undefined h."""
    canonical = PriorAverage(DataAverage(exp(-replica_sum(lambda a: h(field(a), y)))) ** m)
    series = Sum(fugacity**m * canonical / factorial(m), (m, 0, oo))
    exponent = _sum_exponential_series(series)
    hamiltonian = -exponent.replace(DataAverage, lambda inner: inner)
    # At n = 0 the sum over replicas is empty and the Hamiltonian a constant, so ln Xi = -H.
    count = fugacity * -hamiltonian.replace(Sum, lambda *_: S.Zero).diff(fugacity)
    saddle = m / count.coeff(fugacity)
    fixed = hamiltonian.xreplace({fugacity: saddle})
    return fixed, [
        Step(
            "Replicate and average over the data",
            "The m examples are independent, so the average of Z^n is a power of the average over one (J9).",
            equation("[Z^n]_D", canonical),
        ),
        Step(
            "Grand-canonical Hamiltonian",
            "Weight each m by zeta^m / m!. The series sums to an exponential, with a local Hamiltonian (J10, J11).",
            Tuple(equation("Xi_n", PriorAverage(exp(exponent))), equation("H", hamiltonian)),
        ),
        Step(
            "Fix the fugacity",
            "The mean number of examples is zeta d ln Xi / d zeta. Set it to m at n = 0 (J15).",
            Tuple(equation(fugacity, saddle), equation("H", fixed)),
        ),
    ]


def _sum_exponential_series(series: Sum) -> Expr:
    """X such that the series is <exp(X)>, by the rule sum_m X^m / m! = exp(X)."""
    (index,) = series.variables
    power = (series.function * factorial(index)).replace(PriorAverage, lambda inner: inner)
    base = power.xreplace({index: 1})
    if power.xreplace({index: 2}) != base**2:
        raise InputError(f"{series} is not an exponential series.")
    return base


def trial_hamiltonian() -> Expr:
    """The most general local Hamiltonian that keeps the prior Gaussian (J17)."""
    quadratic = replica_sum(lambda a, b: Coupling(a, b) * field(a) * field(b))
    return quadratic / 2 + replica_sum(lambda a: Force(a) * field(a))


def variational_bound(hamiltonian: Expr, trial: Expr) -> tuple[Expr, list[Step]]:
    """The right-hand side of J16."""
    energies = DataAverage(TrialAverage(hamiltonian) - TrialAverage(trial))
    bound = -log(PriorAverage(exp(-DataAverage(trial)))) + energies
    return bound, [
        Step(
            "Trial Hamiltonian",
            "A local quadratic form keeps the prior Gaussian. Its coefficients are free functions of x (J17).",
            equation("H0", trial),
        ),
        Step(
            "Variational bound",
            "Jensen's inequality under the trial measure <.>_0 (J16).",
            Le(-log(label("Xi_n")), bound, evaluate=False),
        ),
    ]


def averaged_parts(bound: Expr) -> tuple[Expr, Expr]:
    """(H, H0), read from the local part <H>_0 - <H0>_0 of the bound."""
    (local,) = (part.args[0] for part in bound.args if isinstance(part, DataAverage))
    by_sign = {local.coeff(part): part.args[0] for part in local.atoms(TrialAverage)}
    return by_sign[1], by_sign[-1]
