"""Any h that is quadratic in f: the replicas can be integrated out at finite n (N15, J47-J49)."""

from functools import cache

from sympy import Add, Dummy, Expr, Pow, S, exp, expand, factor, log

from quenched.derivation.ensemble import h
from quenched.derivation.steps import Step, equation
from quenched.derivation.variation import MEASURE, listed, stationary
from quenched.derivation.zero_temperature import temperature
from quenched.expressions.symbols import G, R, f, m, y
from quenched.replicas import GaussianAverage, replica_derivative, replica_limit
from quenched.replicas.wick import degree

# h = top (f - centre)^2 / (2 bottom) + slope (f - centre) + level. The algebra runs on these five symbols and the
# user's coefficients go in last, so its cost does not depend on how large they are.
_top, _bottom, _centre, _slope, _level = (Dummy(real=True) for _ in range(5))
_offset = Dummy(real=True)


def is_quadratic(energy: Expr) -> bool:
    """Whether h, as written, is a polynomial in f of degree 1 or 2."""
    return degree(energy, [f]) in (1, 2)


def _general(value: Expr, sloped: bool) -> Expr:
    return _top * (value - _centre) ** 2 / (2 * _bottom) + int(sloped) * _slope * (value - _centre) + _level


def _coefficients(energy: Expr) -> dict[Dummy, Expr]:
    """Taylor coefficients of h, about the root of its square where it has just one, so that (R - y)^2 stays whole."""
    squared = {part.base for part in energy.atoms(Pow) if part.has(f) and part.base.diff(f).is_number}
    centre = S.Zero
    if len(squared) == 1 and (base := squared.pop()).diff(f) != 0:
        centre = -base.xreplace({f: S.Zero}) / base.diff(f)
    level, slope, curvature = (energy.diff(f, order).xreplace({f: centre}) for order in range(3))
    top, bottom = curvature.as_numer_denom()
    return {_top: top, _bottom: bottom, _centre: centre, _slope: slope, _level: level}


def _tidy(expr: Expr) -> Expr:
    """One fraction in R - centre, plus the logarithms and the constant of h."""
    terms = Add.make_args(expand(expr.xreplace({R: _centre + _offset}), log=False, multinomial=False))
    apart = [term for term in terms if term.has(log, _level)]
    fraction = factor(Add(*(term for term in terms if not term.has(log, _level))))
    return Add(*apart, fraction).xreplace({_offset: R - _centre})


@cache
def _template(hamiltonian: Expr, trial_energy: Expr, sloped: bool, cold: bool) -> tuple[Expr, dict[str, Expr]]:
    """<H>_0 at finite n and the four equations, for the general quadratic."""

    def energy(value: Expr, label: Expr) -> Expr:
        return _general(value, sloped) / (temperature if cold else 1)

    average = MEASURE.average(hamiltonian.replace(h, energy))
    equations = stationary(replica_derivative(average), trial_energy)
    thermal = {G: temperature * G} if cold else {}
    return average.xreplace(thermal), {name: _tidy(value.xreplace(thermal)) for name, value in equations.items()}


def _normalise(free_energy: Expr, values: dict[Dummy, Expr]) -> Expr:
    """Put the coefficients in. A normaliser ln(k bottom)/2 in h joins ln(1 + G top/bottom)/2: finite at bottom = 0."""
    bottom, determinant = values[_bottom], log(1 + G * _top / _bottom)
    for term in Add.make_args(values[_level]):
        power, logarithm = term.as_coeff_Mul()
        if not (isinstance(logarithm, log) and bottom.free_symbols and free_energy.has(determinant)):
            continue
        scale = logarithm.args[0] ** (2 * power) / bottom
        if scale.is_positive and not scale.has(*bottom.free_symbols):
            free_energy = free_energy.xreplace({determinant: log(scale * (_bottom + G * _top))})
            values = values | {_level: values[_level] - term}
            break
    return m / 2 * Add(*(2 * term / m for term in Add.make_args(free_energy))).xreplace(values)


def quadratic_equations(
    energy: Expr, hamiltonian: Expr, trial_energy: Expr, orders: dict[str, int] | None
) -> tuple[dict[str, Expr], list[Step]]:
    """The four equations in closed form. `orders` holds the powers of eps at zero temperature, else None."""
    values = _coefficients(energy)
    average, general = _template(hamiltonian, trial_energy, values[_slope] != 0, orders is not None)
    limit = "Differentiate by n at n = 0 (N15)."
    if orders is not None:
        general = {
            name: _tidy(replica_limit(expand(temperature ** orders[name] * value, deep=False), temperature))
            for name, value in general.items()
        }
        limit = "Differentiate by n at n = 0, multiply by eps, and let eps -> 0 (J63)."
    conjugates = {name: value.xreplace(values) for name, value in general.items() if name != "free_energy"}
    free_energy = _normalise(general["free_energy"], values)
    return {"free_energy": free_energy, **conjugates}, [
        Step(
            "Gaussian integral over the replicas",
            "This h is quadratic in f. Complete the square in each eigenspace of the covariance: n - 1 times with "
            "the thermal variance, and once with that plus n V.",
            equation("<H>_0", average.xreplace(values)),
        ),
        Step("Free energy in closed form", limit, equation("free_energy", free_energy)),
        Step(
            "Variational equations in closed form",
            "Make the bound stationary as before, now by plain differentiation (J47-J49).",
            listed(conjugates),
        ),
    ]


def specialise(expr: Expr, energy: Expr, slope: Expr, curvature: Expr, *, tidy: bool = False) -> Expr:
    """Replace the symbols `slope`, for L'(R), and `curvature`, for -L'', by their values for this quadratic h."""
    values = _coefficients(energy)
    potential = log(GaussianAverage(exp(-_general(f, values[_slope] != 0)), f, R, G).doit())
    expr = expr.xreplace({slope: _tidy(potential.diff(R)), curvature: _tidy(-potential.diff(R, 2))})
    if tidy:
        expr = _tidy(expr.xreplace({y: _centre}) if values[_centre] == y else expr)
    return expr.xreplace(values)
