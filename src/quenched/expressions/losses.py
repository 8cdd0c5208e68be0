"""The losses that score a prediction f against a label y."""

from functools import lru_cache

from sympy import Abs, Basic, Expr, Heaviside

from quenched.errors import InputError
from quenched.expressions.parser import as_expression
from quenched.expressions.spelling import respell
from quenched.expressions.symbols import f, y

# Heaviside(0) is 1/2: a prediction of exactly 0 is a coin toss.
NAMED_LOSSES = {"squared": (f - y) ** 2, "absolute": Abs(f - y), "zero_one": Heaviside(-y * f)}


def loss_name(loss: str | Expr | None, binary: bool) -> str:
    """What to call the loss. The default is zero-one for labels of -1 and +1, else squared."""
    if loss is None:
        return "zero_one" if binary else "squared"
    return str(loss).strip()


def loss_expression(loss: str | Expr | None, binary: bool, prediction: Expr = f) -> Expr:
    """A named loss of the `prediction`, or an expression in f and y, as SymPy."""
    if loss is not None and not isinstance(loss, (str, Basic)):
        raise InputError(f"loss must be one of {', '.join(NAMED_LOSSES)}, or an expression in f and y, not {loss!r}.")
    name = loss_name(loss, binary)
    if name == "zero_one" and not binary:
        raise InputError("The zero_one loss needs labels of -1 and +1. Recode the labels, or choose another loss.")
    return NAMED_LOSSES[name].xreplace({f: prediction}) if name in NAMED_LOSSES else _read(loss)


@lru_cache(maxsize=64)
def _read(loss: str | Expr) -> Expr:
    expression = respell(as_expression(loss, "the loss"))
    unknown = sorted(symbol.name for symbol in expression.free_symbols - {f, y})
    if unknown or not expression.has(f):
        cause = f"uses {', '.join(unknown)}" if unknown else "does not depend on f"
        raise InputError(
            f"The loss {str(loss)!r} {cause}. Give one of {', '.join(NAMED_LOSSES)}, or an expression in f and y alone."
        )
    return expression
