"""Copying definitions out of the library's own source, with everything that they use, into one module's text."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from typing import NamedTuple

_PACKAGE = "quenched"


class _Module(NamedTuple):
    """A module's summary line, its top-level definitions and its imports, each by the name that it binds."""

    summary: str
    definitions: dict[str, tuple[str, list[str]]]  # the source, and the names that it mentions
    imports: dict[str, tuple[str | None, str]]  # the module after `from`, if any, and what follows `import`


class Bundle(NamedTuple):
    imports: str
    body: str
    names: set[str]


def bundle(wanted: Iterable[tuple[str, str]]) -> Bundle:
    """The source of the (module, name) pairs and of all that they need, with each module after those that it uses."""
    kept: dict[str, set[str]] = defaultdict(set)
    uses: dict[str, list[str]] = defaultdict(list)
    external: set[tuple[str | None, str]] = set()

    def need(home: str, name: str) -> None:
        module = _read(home)
        if name in module.definitions and name not in kept[home]:
            kept[home].add(name)
            for mentioned in module.definitions[name][1]:
                need(home, mentioned)
        elif name in module.imports:
            origin, imported = module.imports[name]
            if origin is not None and origin.split(".")[0] == _PACKAGE:
                uses[home].append(origin)
                need(origin, imported)
            else:
                external.add((origin, imported))

    for home, name in wanted:
        need(home, name)
    order = TopologicalSorter({home: [] for home in kept} | uses).static_order()
    taken: set[str] = set()
    sections = [_section(home, kept[home], taken) for home in order if kept[home]]
    return Bundle(_import_lines(external), "\n\n\n".join(sections), taken)


@cache
def _read(name: str) -> _Module:
    source = inspect.getsource(import_module(name))
    lines, tree = source.splitlines(), ast.parse(source)
    module = _Module((ast.get_docstring(tree) or name).splitlines()[0], {}, {})
    for node in tree.body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                module.imports[alias.asname or alias.name] = getattr(node, "module", None), ast.unparse(alias)
            continue
        start = min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1
        while start and lines[start - 1].startswith("#"):
            start -= 1
        mentioned = list(dict.fromkeys(part.id for part in ast.walk(node) if isinstance(part, ast.Name)))
        for bound in _bound_names(node):
            module.definitions[bound] = "\n".join(lines[start : node.end_lineno]), mentioned
    return module


def _bound_names(node: ast.stmt) -> list[str]:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]


def _section(home: str, names: set[str], taken: set[str]) -> str:
    """One module's share. A private name that another module has taken gets this module's name as a suffix."""
    module = _read(home)
    pieces = dict.fromkeys(source for name, (source, _) in module.definitions.items() if name in names)
    text = "\n\n\n".join(pieces)
    for name in sorted(names & taken):
        if not name.startswith("_"):
            raise RuntimeError(f"Two exported modules define {name}. Rename the one in {home}.")
        text = re.sub(rf"(?<![.\w]){name}\b", f"{name}_{home.rpartition('.')[2]}", text)
    taken |= names
    return f"# {'-' * 118}\n# From {home}. {module.summary}\n\n\n{text}"


def _import_lines(external: set[tuple[str | None, str]]) -> str:
    by_origin = defaultdict(list)
    for origin, imported in external:
        by_origin[origin].append(imported)
    lines = [f"import {imported}" for imported in sorted(by_origin.pop(None, []))]
    lines += [f"from {origin} import {', '.join(sorted(names))}" for origin, names in sorted(by_origin.items())]
    groups = [
        [line for line in lines if line.split()[1].startswith(("numpy", "scipy")) == late] for late in (False, True)
    ]
    return "\n\n".join("\n".join(group) for group in groups)
