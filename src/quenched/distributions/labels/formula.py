"""Labels given by a formula in the teacher's field f and a standard normal z."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import sympy
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sympy import Expr

from quenched.codegen import vectorise
from quenched.distributions.labels.base import Channel, two_classes
from quenched.errors import InputError
from quenched.expressions import as_expression
from quenched.expressions.kinks import switches
from quenched.expressions.symbols import f, user_symbol
from quenched.numerics.roots import crossings, zeros_on_line
from quenched.numerics.rules import merge_edges, normal_edges, normal_pdf, normal_rule, order_for
from quenched.support.arrays import Array
from quenched.support.checks import finite_array, real_number

z = user_symbol("z")
_FAR = 12.0  # a standard normal is beyond this with probability 1e-33
_STEPS = (sympy.sign, sympy.Heaviside, sympy.floor, sympy.ceiling)


class FormulaChannel(Channel):
    """y = formula(f, z). If that is a step function of z, each step is one node with its exact probability."""

    def __init__(self, source: Expr, parameters: Mapping[str, float]) -> None:
        super().__init__(source, _checked(source, parameters))
        values = {user_symbol(name): as_expression(value) for name, value in self.parameters.items()}
        self.formula = source.xreplace(values)
        if self.formula.has(sympy.I, sympy.zoo, sympy.nan):
            raise InputError(f"The labels {self._with_parameters(str(source))} are not real numbers.")
        self.discrete = not _varies(self.formula, z)
        self.binary = self.discrete and not _varies(self.formula, f) and self._takes_two_signs()
        noise = (self.formula - f).expand()
        if noise == 0 or (noise / z).is_number:
            self.additive_noise = float(noise / z) ** 2
        if isinstance(self.formula, sympy.sign):
            inner = self.formula.args[0]
            if inner.is_polynomial(f, z) and sympy.total_degree(inner, f, z) == 1:
                self.threshold = float(inner.diff(f)), float(inner.subs({f: 0, z: 0})), float(inner.diff(z))

    def nodes(self, field: ArrayLike, tolerance: float = 1e-8) -> tuple[Array, Array]:
        if not self.additive_noise:
            return super().nodes(field, tolerance)
        points, weight = normal_rule(4 * order_for(tolerance))
        y = finite_array(field, "The teacher's field")[..., None] + math.sqrt(self.additive_noise) * points
        return y, np.broadcast_to(weight, y.shape).copy()

    def edges(self, field: Array, tolerance: float) -> Array:
        return merge_edges(normal_edges(tolerance), self._kinks(field))

    def at(self, field: Array, u: Array) -> tuple[Array, Array]:
        y = self._label(field, u)
        return y, np.broadcast_to(normal_pdf(u), y.shape)

    def _outcomes(self, field: Array, tolerance: float) -> tuple[Array, Array]:
        edges = merge_edges(np.array([-_FAR, _FAR]), self._kinks(field))
        low, high = edges[..., :-1], edges[..., 1:]
        weight = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
        y = self._label(field[..., None], (low + high) / 2)
        if not self.binary:
            return y, weight
        # sign(0) is a tie, which a coin decides.
        return two_classes((weight * (1 + y)).sum(axis=-1) / 2, (weight * (1 - y)).sum(axis=-1) / 2)

    def _sample(self, field: Array, rng: np.random.Generator) -> Array:
        y = self._label(field, rng.standard_normal(field.shape))
        return np.where(rng.uniform(-1, 1, y.shape) < y, 1.0, -1.0) if self.binary else y

    def _breakpoints(self) -> list[float]:
        central = [switch.xreplace({z: sympy.S.Zero}) for switch in switches([self.formula])]
        return [root for switch in central if switch.has(f) for root in zeros_on_line(vectorise(switch, [f]))]

    @cached_property
    def _function(self) -> Callable[..., Array]:
        return vectorise(self.formula, [f, z])

    def _label(self, field: Array, u: Array) -> Array:
        y = np.asarray(self._function(field, u), dtype=float)
        if not np.isfinite(y).all():
            where = np.broadcast_to(field, y.shape)[~np.isfinite(y)].flat[0]
            raise InputError(f"The label {self.formula} is not a finite number when the teacher's field is {where:g}.")
        return y

    @cached_property
    def _kink_finders(self) -> list[Callable[[Array], Array]]:
        return [_finder(switch) for switch in switches([self.formula]) if switch.has(z)]

    def _kinks(self, field: Array) -> Array:
        """The values of z at which the label is not smooth."""
        return np.concatenate([np.empty((*field.shape, 0)), *(find(field) for find in self._kink_finders)], axis=-1)

    def _takes_two_signs(self) -> bool:
        # The offsets keep the probes away from ties.
        fields = np.sinh(np.linspace(-12, 12, 241) + 0.0123)[:, None]
        return bool(np.all(np.abs(self._function(fields, np.linspace(-8, 8, 65) + 0.0321)) == 1))

    def __repr__(self) -> str:
        return f"Channel({self._with_parameters(f'y = {self.source}')})"


def _finder(switch: Expr) -> Callable[[Array], Array]:
    """The zeros in z of `switch`, as a function of the field."""
    slope = switch.diff(z)
    if slope.is_number and slope != 0 and not any(inner.has(z) for inner in switches([switch])):
        root = vectorise(-switch.xreplace({z: sympy.S.Zero}) / slope, [f])
        return lambda field: np.asarray(root(field))[..., None]
    function = vectorise(switch, [f, z])
    return lambda field: crossings(function, field, np.linspace(-9, 9, 577))


def _varies(expression: Expr, variable: sympy.Symbol) -> bool:
    """Whether `expression` depends on `variable` other than through jumps."""
    if isinstance(expression, _STEPS):
        return False
    if isinstance(expression, sympy.Piecewise):
        return any(_varies(value, variable) for value, _ in expression.args)
    return expression == variable or any(_varies(argument, variable) for argument in expression.args)


def _checked(source: Expr, parameters: Mapping[str, float]) -> dict[str, float]:
    names = {symbol.name for symbol in source.free_symbols} - {"f", "z"}
    if missing := sorted(names - parameters.keys()):
        raise InputError(
            f"The labels {str(source)!r} use {', '.join(missing)}, but may use only the teacher's field f and a "
            "standard normal z. Give other names a value with channels.expression(text, parameters). The ready-made "
            "labels are 'linear', 'sign', 'random' and the names of the catalogue's likelihoods."
        )
    if unused := sorted(parameters.keys() - names):
        raise InputError(f"The labels {str(source)!r} have no parameter {unused[0]!r}.")
    return {
        name: real_number(finite_array(value, name), f"The parameter {name} of the labels")
        for name, value in parameters.items()
    }
