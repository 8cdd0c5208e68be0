"""Writing a system as a module that needs only NumPy and SciPy."""

from collections.abc import Collection, Iterator, Sequence
from string import Template
from textwrap import indent

from sympy import Symbol

from quenched.codegen.bundling import bundle, mentions
from quenched.codegen.listing import function_source, is_plain_name, listing, quoted, statement, unused_name
from quenched.expressions import numeric
from quenched.sites.runtime.nested import Supplier
from quenched.sites.staging import SUPPLIER, Staged
from quenched.support.display import printable
from quenched.systems import family
from quenched.systems.compiling import Definition, staged

_SUMMARIES = {
    "free_energy": "The free energy.",
    "gradient": "What is 0 at a solution, for each unknown.",
    "ranges": "The lower and the upper end of each unknown's range.",
    "domain": "Values that are negative where the free energy is not real.",
}
_RESERVED = frozenset({"site", *vars(numeric)})

_MODULE = Template('''\
"""The stationary points of one free energy. Written by quenched; it needs only NumPy and SciPy.

$shown

`solve` runs the functions below as they stand.
"""

$imports


$generated


def solve(parameters=None, *, init=None):
    """The stationary point that Newton's method reaches from `init`: the unknowns by name, and `value`."""
    functions = {"free_energy": free_energy, "gradient": gradient, "ranges": ranges, "domain": domain}
    return stationary_point(Stationarity(UNKNOWNS, PARAMETERS, $supplier, functions), parameters, init)


__all__ = ["ConvergenceError", "InputError", "solve"]
$constants


$library
''')


def module_source(definition: Definition, shown: str) -> str:
    """The module's source, with the equations as they are `shown` in its docstring."""
    stage, results = staged(definition.functions())
    arguments = {SUPPLIER: "site"} | argument_names(definition.symbols.values())
    sources = [function_source(name, [_SUMMARIES[name]], arguments, [], calls) for name, calls in results.items()]
    constants = [
        line
        for title, symbols in (("UNKNOWNS", definition.ranges), ("PARAMETERS", definition.parameters))
        for line in listing(f"{title} = [", [quoted(x.name) for x in symbols], "]")
    ]
    wanted = [(family.__name__, name) for name in ("stationary_point", "Stationarity", "QUADRATURE_TOLERANCE")]
    shown = indent(shown, "    ")
    parts = module_parts(stage, sources, shown, wanted, tolerance="QUADRATURE_TOLERANCE", leading=[family.__name__])
    return _MODULE.substitute(parts, constants="\n".join(constants))


def argument_names(symbols: Collection[Symbol]) -> dict[Symbol, str]:
    """Each keeps its name, unless that is no identifier or the generated code needs it."""
    safe = {x.name for x in symbols if is_plain_name(x.name) and x.name not in _RESERVED}
    taken = {*_RESERVED, *safe}
    return {x: x.name if x.name in safe else unused_name("p0", taken) for x in symbols}


def module_parts(
    stage: Staged,
    sources: Sequence[str],
    shown: str,
    wanted: Sequence[tuple[str, str]],
    *,
    tolerance: str,
    leading: Sequence[str],
) -> dict[str, str]:
    """What fills a module's template, given the `sources` of a stage's functions.

    `wanted` are the (module, name) pairs that the template uses, and `tolerance` is the name of the quadrature's.
    The `leading` modules are copied first.
    """
    supplies = any(result.has(SUPPLIER) for result in stage.results)
    generated = "\n\n\n".join([*sources, *(_supplied(stage, tolerance) if supplies else ())])
    wanted = [*wanted, *((numeric.__name__, name) for name in ("np", *mentions(generated)) if name in vars(numeric))]
    wanted += [(Supplier.__module__, "Supplier")] * supplies
    wanted += [("types", "SimpleNamespace")] * bool(stage.energies)
    methods = [name[1:] for name in mentions(generated) if name[0] == "."]
    library = bundle(wanted, {"flows": False}, methods, leading=leading)
    lines = (printable(line).replace("\\", "\\\\").replace('"', '\\"') for line in shown.splitlines())
    return {
        "shown": "\n".join(lines),
        "imports": library.imports,
        "generated": generated,
        "supplier": "supplier()" if supplies else "None",
        "library": library.body,
    }


def _supplied(stage: Staged, tolerance: str) -> Iterator[str]:
    """The functions of each average and each energy, and one that gathers them."""
    averages, energies = [], []
    for k, pair in enumerate(stage.nested):
        for name, recipe in zip(("integrand", "features"), pair, strict=True):
            yield function_source(f"{name}{k}", [recipe.summary], recipe.arguments, [], recipe.results)
        averages.append(f"(integrand{k}, features{k})")
    for k, (recipes, periodic) in enumerate(zip(stage.energies, stage.periodic, strict=True)):
        for name, found in recipes.items():
            if found is not None:
                yield function_source(f"{name}{k}", [found.summary], found.arguments, [], found.results)
        members = ", ".join(f"{name}={found and f'{name}{k}'}" for name, found in recipes.items())
        energies.append(f"SimpleNamespace({members}, periodic={periodic})")
    made = f"Supplier([{', '.join(averages)}], {tolerance}, [{', '.join(energies)}])"
    summary = '    """What does the averages and finds the minima: the argument `site`."""'
    yield "\n".join(["def supplier():", summary, *statement("return ", made)])
