"""Writing a system as a module that needs only NumPy and SciPy."""

from collections.abc import Iterator
from string import Template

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
    safe = {name for name in definition.symbols if is_plain_name(name) and name not in _RESERVED}
    taken = {*_RESERVED, *safe}
    names = {x: name if name in safe else unused_name("p0", taken) for name, x in definition.symbols.items()}
    arguments = {SUPPLIER: "site"} | names
    sources = [function_source(name, [_SUMMARIES[name]], arguments, [], calls) for name, calls in results.items()]
    supplies = any(result.has(SUPPLIER) for result in stage.results)
    generated = "\n\n\n".join([*sources, *(_supplied(stage) if supplies else ())])
    wanted = [(family.__name__, name) for name in ("stationary_point", "Stationarity", "QUADRATURE_TOLERANCE")]
    wanted += [(numeric.__name__, name) for name in ("np", *mentions(generated)) if name in vars(numeric)]
    wanted += [(Supplier.__module__, "Supplier")] * supplies
    wanted += [("types", "SimpleNamespace")] * bool(stage.energies)
    methods = [name[1:] for name in mentions(generated) if name[0] == "."]
    library = bundle(wanted, {"flows": False}, methods, leading=[family.__name__])
    constants = [
        line
        for title, symbols in (("UNKNOWNS", definition.ranges), ("PARAMETERS", definition.parameters))
        for line in listing(f"{title} = [", [quoted(x.name) for x in symbols], "]")
    ]
    lines = ("    " + printable(line).replace("\\", "\\\\").replace('"', '\\"') for line in shown.splitlines())
    return _MODULE.substitute(
        shown="\n".join(lines),
        imports=library.imports,
        generated=generated,
        supplier="supplier()" if supplies else "None",
        constants="\n".join(constants),
        library=library.body,
    )


def _supplied(stage: Staged) -> Iterator[str]:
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
    made = f"Supplier([{', '.join(averages)}], QUADRATURE_TOLERANCE, [{', '.join(energies)}])"
    summary = '    """What does the averages and finds the minima: the argument `site`."""'
    yield "\n".join(["def supplier():", summary, *statement("return ", made)])
