"""The functions of a system, from its expressions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy
from sympy import Basic, Expr, Symbol

from quenched.codegen.compiler import compile_bare
from quenched.errors import InputError
from quenched.expressions.symbols import user_symbol
from quenched.sites.staging import SUPPLIER, Staged
from quenched.systems.calculus import operators
from quenched.systems.family import QUADRATURE_TOLERANCE, Stationarity
from quenched.systems.reading import Reader, unrolled
from quenched.systems.seam import Family, Measure
from quenched.systems.steadying import steadied


@dataclass(frozen=True)
class Definition:
    """All that is solved."""

    free_energy: Expr
    ranges: Mapping[Symbol, tuple[Expr, Expr]]
    gradient: Mapping[Symbol, Expr]
    parameters: tuple[Symbol, ...]

    @property
    def symbols(self) -> dict[str, Symbol]:
        """The unknowns and then the parameters, by name."""
        return {x.name: x for x in (*self.ranges, *self.parameters)}

    def read(self, formula: object, what: str, reader: Reader, more: Sequence[str] = ()) -> Expr:
        """A user's formula in the unknowns, the parameters and `more` names."""
        expression, known = reader.read(formula, what), [*self.symbols, *more]
        if strangers := sorted(x.name for x in expression.free_symbols if x.name not in known):
            raise InputError(f"There is {strangers[0]!r} in {what}, but the names are: {', '.join(known)}.")
        return expression.xreplace({user_symbol(name): x for name, x in self.symbols.items()})

    def functions(self) -> dict[str, list[Expr]]:
        """The results of those that `Stationarity` calls."""
        known = set(self.symbols.values())
        roots = [x.base for x in self.free_energy.atoms(sympy.Pow) if x.exp.is_integer is False]
        inside = {*roots, *(x.args[0] for x in self.free_energy.atoms(sympy.log))}
        guards = [x for x in inside if x.free_symbols <= known and not (x.is_nonnegative or any(operators(x)))]
        return {
            "free_energy": [self.free_energy],
            "gradient": [self.gradient[x] for x in self.ranges],
            "ranges": [end for ends in self.ranges.values() for end in ends],
            "domain": [] if self.free_energy.has(sympy.Piecewise) else list(sympy.ordered(guards)),
        }


def staged(functions: Mapping[str, Sequence[Expr]]) -> tuple[Staged, dict[str, list[Basic]]]:
    """The averages and minima of all these functions, and the results of each as calls."""
    stage = Staged([steadied(unrolled(result)) for results in functions.values() for result in results])
    calls = iter(stage.results)
    return stage, {name: [next(calls) for _ in results] for name, results in functions.items()}


class CompiledFamily(Stationarity, Family):
    """What Newton's method and continuation are given. It has a system's functions, or others in their place."""

    def __init__(self, definition: Definition, functions: Mapping[str, Sequence[Expr]] | None = None) -> None:
        self._arguments = definition, functions
        stage, results = staged(functions or definition.functions())
        arguments = [SUPPLIER, *definition.symbols.values()]
        super().__init__(
            [x.name for x in definition.ranges],
            [x.name for x in definition.parameters],
            stage.supplier(QUADRATURE_TOLERANCE),
            {name: compile_bare(calls, arguments) for name, calls in results.items()},
        )

    @cached_property
    def _measures(self) -> dict[str, Measure]:
        return {}

    def measure(self, text: str) -> Measure:
        if text not in self._measures:
            definition = self._arguments[0]
            formula = definition.read(text, f"the quantity {text!r}", Reader(), ["value"])
            if "value" not in definition.symbols:
                formula = formula.xreplace({user_symbol("value"): definition.free_energy})
            self._measures[text] = CompiledFamily(definition, {"free_energy": [formula]}).value
        return self._measures[text]

    def __reduce__(self) -> tuple[object, ...]:
        return CompiledFamily, self._arguments
