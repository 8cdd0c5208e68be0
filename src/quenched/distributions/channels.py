"""Label channels: how a teacher's field f becomes a label y. `Spectrum`, `Density` and the simulator share them."""

from collections.abc import Mapping
from functools import lru_cache

import sympy
from sympy import Expr

from quenched.derivation.catalogue import catalogue
from quenched.derivation.given import TheoryLike
from quenched.distributions.labels.base import Channel
from quenched.distributions.labels.formula import FormulaChannel, z
from quenched.distributions.labels.likelihood import LikelihoodChannel
from quenched.errors import InputError
from quenched.expressions import as_expression
from quenched.expressions.symbols import f
from quenched.support.checks import parameter_values, positive_number

__all__ = ["Channel", "expression", "likelihood", "linear", "random", "sign"]


def linear(noise: float = 0.0) -> Channel:
    """y = f + sqrt(noise) z, so that `noise` is a variance."""
    return _fixed(_noisy_field(noise))


def sign(noise: float = 0.0) -> Channel:
    """y = sign(f + sqrt(noise) z)."""
    return _fixed(sympy.sign(_noisy_field(noise), evaluate=False))


def random() -> Channel:
    """y = -1 or +1 by the toss of a coin, as in Gardner's storage problem."""
    return _fixed(sympy.sign(z))


def expression(formula: str | Expr, parameters: Mapping[str, float] | None = None) -> Channel:
    """y = formula(f, z) with z standard normal, such as "sign(f + 0.3*z)" or "Abs(f)". Other names are parameters."""
    return FormulaChannel(as_expression(formula, "the labels"), parameter_values(parameters))


def likelihood(h: TheoryLike, parameters: Mapping[str, float] | None = None) -> Channel:
    """y drawn from exp(-h(f, y)), for a catalogue name, an expression or a `Theory` that is normalised over y."""
    return LikelihoodChannel(getattr(h, "likelihood", h), parameter_values(parameters))


def as_channel(labels: Channel | str | Expr, noise: float = 0.0) -> Channel:
    """The channel that the `labels` and `noise` arguments of a distribution describe."""
    noise = positive_number(noise, "noise", allow_zero=True)
    name = labels.strip() if isinstance(labels, str) else None
    if name in ("linear", "sign"):
        return linear(noise) if name == "linear" else sign(noise)
    if noise:
        raise InputError(
            "noise applies only to 'linear' and 'sign' labels. In an expression, write the noise with the standard "
            "normal z, as in 'Abs(f) + 0.1*z'. For a likelihood, use channels.likelihood(name, parameters)."
        )
    if isinstance(labels, Channel):
        return labels
    if name == "random":
        return random()
    if name is not None and name in catalogue:
        try:
            return likelihood(name)
        except InputError as error:
            raise InputError(f"{error} As labels, write channels.likelihood({name!r}, parameters).") from None
    return expression(labels)


def _noisy_field(noise: float) -> Expr:
    return f + as_expression(positive_number(noise, "noise", allow_zero=True) ** 0.5) * z


@lru_cache(maxsize=64)
def _fixed(formula: Expr) -> Channel:
    return FormulaChannel(formula, {})
