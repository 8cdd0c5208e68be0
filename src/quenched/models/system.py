"""A model's free energy and equations as a `System`."""

from functools import cached_property

from sympy import Expr, S, Symbol, oo

from quenched.derivation.steps import equation
from quenched.expressions.symbols import user_symbol
from quenched.models.derivation import notation as nt
from quenched.models.derivation.chain import ModelDerivation
from quenched.systems.system import System
from quenched.typesetting.blocks import Abbreviated


class ModelSystem(System):
    """Its unknowns have the names in the derivation, so a paper's equations can be written in them."""

    def __init__(self, derivation: ModelDerivation) -> None:
        self._shown_step = derivation.summary("")
        plain = {unknown: user_symbol(unknown.name) for unknown in derivation.equations}
        ranges = {plain[x]: tuple(S(end).xreplace(plain) for end in ends) for x, ends in _ranges(derivation).items()}
        equations = {
            x.name: equation(*(side.xreplace(plain) for side in line.args)) for x, line in derivation.equations.items()
        }
        self._define(derivation.free_energy.xreplace(plain), ranges, equations)  # type: ignore[arg-type]

    @cached_property
    def _shown(self) -> Abbreviated:
        return self._shown_step.abbreviated


def _ranges(derivation: ModelDerivation) -> dict[Symbol, tuple[Expr, Expr]]:
    ansatz, values = derivation.ansatz, derivation.model.values
    reach = S.One if derivation.model.spins == "spherical" else oo
    ranges = {
        nt.m: (min(values, default=-reach), max(values, default=reach)),
        nt.q_d: (S.Zero, max((value**2 for value in values), default=oo)),
        nt.chi: (S.Zero, oo),
    }
    top = oo if ansatz.frozen else S.One
    for chain, high in ((ansatz.overlaps, derivation.self_overlap), (ansatz.breakpoints, top), (ansatz.conjugates, oo)):
        ranges |= {x: (low, high) for low, x in zip([S.Zero, *chain], chain, strict=False)}
    return {x: ranges.get(x, (-oo, oo)) for x in derivation.equations}
