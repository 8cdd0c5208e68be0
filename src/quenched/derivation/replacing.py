"""Reading the equations that a user puts in place of the derived ones."""

from collections.abc import Mapping

import sympy
from sympy import Basic, Expr, Symbol

from quenched.derivation.ensemble import OPERATORS
from quenched.derivation.equations import Derivation, Written, with_changes
from quenched.derivation.naming import name_averages
from quenched.derivation.operators import lower_operators
from quenched.derivation.weights import CAVITY
from quenched.errors import InputError
from quenched.expressions import as_expression, parse
from quenched.expressions.symbols import G, R, V, m, y
from quenched.support.checks import by_name

LOCAL_SYMBOLS = {"m": m, "R": R, "V": V, "G": G, "y": y}
WEIGHT_SYMBOLS = {symbol.name: symbol for symbol in CAVITY.values()}


def replace_equations(
    derivation: Derivation, equations: Mapping[str, object] | None, order_parameters: Mapping[str, object] | None
) -> Derivation:
    """`derivation` with these keys changed, on top of any that were changed before."""
    likelihood, derived = derivation.likelihood, derivation.origin or derivation
    local, fields = derivation.changes()
    own = likelihood.parameters | likelihood.variables
    for key, value in _by_key(equations, "equations", derivation.equations).items():
        shown = _read(value, f"equations[{key!r}]", LOCAL_SYMBOLS, own, "theory.symbols")
        local[key] = Written(shown, name_averages(shown, derived, key))
    for key, value in _by_key(order_parameters, "order_parameters", derivation.order_parameters).items():
        what = f"order_parameters[{key!r}]"
        if derived.weight is None:
            fields[key] = _read(value, what, {"m": m} | OPERATORS, likelihood.parameters, "theory.operators")
        else:
            fields[key] = _read(value, what, WEIGHT_SYMBOLS, derived.weight.likelihood.parameters, "theory.symbols")
    changed = with_changes(derived, local, fields)
    lower_operators(changed.operator_equations)
    return changed


def _by_key(given: Mapping[str, object] | None, what: str, known: Mapping[str, Expr]) -> dict[str, object]:
    given = by_name(given, what, f"keys to expressions, as in {{{list(known)[1]!r}: ...}}")
    for key in given:
        if key not in known:
            other = "order_parameters" if what == "equations" else "equations"
            raise InputError(
                f"{what} has no key {key!r}. Its keys are {', '.join(known)}; {other}= takes the theory's others."
            )
    return given


def _read(value: object, what: str, engine: Mapping[str, Symbol], own: Mapping[str, Symbol], where: str) -> Expr:
    """An expression in the engine's symbols and those of h. The latter are matched by name, as h's were."""
    if isinstance(value, str):
        plain = parse(value)
        if both := sorted({symbol.name for symbol in plain.free_symbols} & engine.keys() & own.keys()):
            raise InputError(
                f"In {what}, {both[0]} could be the engine's symbol or the one in h. Build the expression in SymPy, "
                f"from {where} and theory.parameters."
            )
        value = parse(value, constants=engine)
    elif not isinstance(value, Basic):
        value = as_expression(value, what)
    if not isinstance(value, Expr) or value.is_Matrix:
        raise InputError(f"{what} must be an expression, the right side alone, not {value}.")
    if value.has(sympy.I, sympy.zoo) or value is sympy.nan or value.is_infinite:
        raise InputError(f"{what} must be real and finite, but is {value}.")
    known, renamed = {*engine.values(), *own.values()}, {}
    of_h = {name: symbol for name, symbol in (*engine.items(), *own.items()) if not symbol.is_Dummy}
    for symbol in sorted(value.free_symbols - known, key=str):
        if symbol.is_Dummy or symbol.name not in of_h:
            home = "theory.symbols" if symbol.name == "m" else where
            hint = f" Take the engine's {symbol.name} from {home}." if symbol.name in engine else ""
            raise InputError(
                f"{what} holds the foreign symbol {symbol.name}.{hint} It may use {', '.join([*engine, *own])}, as "
                f"theory.{what.partition('[')[0]} does."
            )
        renamed[symbol] = of_h[symbol.name]
    return value.xreplace(renamed)
