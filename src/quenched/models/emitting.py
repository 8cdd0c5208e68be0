"""Writing a model's theory as a module that needs only NumPy and SciPy."""

import os
from string import Template

from sympy import Dummy, S, Symbol

from quenched.codegen.listing import function_source, listing, quoted
from quenched.errors import InputError
from quenched.expressions.symbols import user_symbol
from quenched.models.compiling import programs, traits
from quenched.models.covariance import power_series
from quenched.models.derivation.chain import ModelDerivation
from quenched.models.search import equations, standalone
from quenched.sites.runtime import sites
from quenched.sites.staging import SUPPLIER, Staged
from quenched.support import arrays
from quenched.support.files import write_source
from quenched.systems.emitting import argument_names, module_parts

# The search's classes name these modules' types, which must be there when they load.
_LOADED_FIRST = InputError.__module__, arrays.__name__, equations.__name__
_SUMMARIES = {
    "conjugates": "The conjugates of m, of the self-overlap and of each overlap, and then the averages that need none.",
    "sides": "The left and the right sides of the equations, the slopes in the breakpoints, F, and what must be > 0.",
    "report": "The energy, the entropy, the mean spin and the replicons.",
    "couplings_series": "The power of q and the coefficient of each term of the couplings, and then of the rest.",
}
_CHECK = """
    with np.errstate(all="ignore"):
        check_series(couplings_series(*map(np.float64, values.values())))"""

_MODULE = Template('''\
"""The replica equations of one spin model. Written by quenched; it needs only NumPy and SciPy.

$shown

`solve` runs the functions below as they stand.
"""

$imports


$generated


def solve(parameters=None, *, init=None):
    """The physical state: the greatest free energy over overlaps and breakpoints, and the least over m and q_d.

    `init` picks a metastable state, by any of "magnetisation", "self_overlap", "overlaps" and "breakpoints". It may be
    an earlier result. A solution that is unstable, or has fewer steps than the theory, raises a `TheoryWarning`.
    """
    values = model_values(parameters, PARAMETERS, patterns=$patterns)$check
    site = $supplier
    functions = [partial(function, site) for function in (conjugates, sides, report)]
    return solve_alone(SpinEquations(*functions, parameters=PARAMETERS, **TRAITS), values, init)


__all__ = ["ConvergenceError", "InputError", "TheoryWarning", "solve"]
$constants


$library
''')


def emit_model(derivation: ModelDerivation, text: str, path: str | os.PathLike[str] | None) -> str:
    """The module's source, with `text` in its docstring. It is also written to `path`."""
    functions, facts, couplings = programs(derivation), traits(derivation), derivation.model.couplings
    stage = Staged([result for program in functions.values() for result in program.results])
    calls, sources = iter(stage.results), []
    for name, program in functions.items():
        arguments = {SUPPLIER: "site"} | _names(program.arguments)
        sources.append(function_source(name, [_SUMMARIES[name]], arguments, [], [next(calls) for _ in program.results]))

    names = ["model_values", "solve_alone", "SpinEquations"]
    wanted = [(sites.__name__, "TIGHT_TOLERANCE"), ("functools", "partial")]
    if varies := couplings is not None and not couplings.free_symbols <= {user_symbol("q")}:
        arguments = argument_names([user_symbol(x.name) for x in derivation.parameters])
        if S.NaN in (series := power_series(couplings, derivation.model.greatest_overlap)):
            raise InputError(
                f"Cannot export this theory: the power series of couplings = {couplings}, which shows whether it "
                "is a covariance, has no formula in the parameters. Write numbers in their place."
            )
        sources.append(function_source("couplings_series", [_SUMMARIES["couplings_series"]], arguments, [], series))
        names.append("check_series")
    wanted = [*((standalone.__name__, name) for name in names), *wanted]

    del facts["parameters"]
    constants = listing("PARAMETERS = [", [quoted(x.name) for x in derivation.parameters], "]")
    constants += listing("TRAITS = {", [f'"{name}": {value!r}' for name, value in facts.items()], "}")
    source = _MODULE.substitute(
        module_parts(stage, sources, text, wanted, tolerance="TIGHT_TOLERANCE", leading=_LOADED_FIRST),
        patterns=derivation.model.patterns is not None,
        check=_CHECK * varies,
        constants="\n".join(constants),
    )
    return write_source(source, path)


def _names(arguments: list[Symbol]) -> dict[Symbol, str]:
    """An average that one function hands to the next has no name of its own. No parameter's starts with _."""
    handed = [x for x in arguments if type(x) is Dummy]
    names = argument_names([x for x in arguments if x not in handed])
    return {x: f"_average{handed.index(x)}" if x in handed else names[x] for x in arguments}
