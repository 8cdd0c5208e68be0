"""Copying definitions out of the library's own source, with just what they use, into one module's text."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import NamedTuple

from quenched.codegen.listing import WIDTH, comment_lines
from quenched.codegen.specialising import first_line, specialise, with_methods

_PACKAGE = "quenched"
_SMALL = 34  # a module that gives fewer lines than this has no section of its own


class _Module(NamedTuple):
    """A module's summary, the source of its top-level definitions and its imports, each by the name that it binds."""

    summary: str
    definitions: dict[str, str]
    imports: dict[str, tuple[str | None, str]]  # the module after `from`, if any, and what follows `import`
    declared: set[str]  # what is imported under `if TYPE_CHECKING`


class Bundle(NamedTuple):
    """`undefined` has the names that `body` uses, and that its modules import only for type checking."""

    imports: str
    body: str
    undefined: set[str]


def mentions(source: str) -> list[str]:
    """The names in the source, in order, and its attributes with a dot before each."""
    nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, (ast.Name, ast.Attribute))]
    nodes.sort(key=lambda node: (node.lineno, node.col_offset))
    return list(dict.fromkeys(node.id if isinstance(node, ast.Name) else f".{node.attr}" for node in nodes))


def bundle(
    wanted: Iterable[tuple[str, str]],
    facts: Mapping[str, bool],
    attributes: Iterable[str] = (),
    *,
    leading: Sequence[str] = (),
) -> Bundle:
    """The source of the (module, name) pairs and of all that they need, given the `facts` of `specialise`.

    A class keeps the methods that are mentioned, here or in `attributes`. The `leading` modules come first,
    and the others in the order of their first use.
    """
    wanted, methods = list(wanted), set(attributes)
    while True:
        copies = _Copies(facts, methods)
        for home, name in wanted:
            copies.take(home, name)
        if (used := {name[1:] for name in copies.mentioned if name[0] == "."}) <= methods:
            break
        methods |= used
    taken: set[str] = set()
    homes = dict.fromkeys(home for home in (*leading, *copies.kept) if home in copies.kept)
    texts = {home: _share(home, copies.kept[home], taken) for home in homes}
    small = [
        home for home, text in texts.items() if text.count("\n") < _SMALL and home not in {*copies.bases, *leading}
    ]
    sections = [_section(_read(home).summary, text) for home, text in texts.items() if home not in small]
    sections.append(_section("Small tools.", "\n\n\n".join(texts[home] for home in small)))
    return Bundle(_import_lines(copies.external), "\n\n\n".join(sections), copies.undefined)


class _Copies:
    """The source that is kept of each module, by name. `bases` are the modules that must load before another."""

    def __init__(self, facts: Mapping[str, bool], methods: set[str]) -> None:
        self.facts, self.methods = tuple(facts.items()), methods
        self.kept: dict[str, dict[str, str]] = defaultdict(dict)
        self.external: set[tuple[str | None, str]] = set()
        self.mentioned: set[str] = set()
        self.undefined: set[str] = set()
        self.bases: set[str] = set()

    def take(self, home: str, name: str) -> None:
        """A name from one of our modules, or else an import."""
        if home.split(".")[0] == _PACKAGE:
            self.need(home, name)
        else:
            self.external.add((home, name))

    def need(self, home: str, name: str, *, first: bool = False) -> None:
        module = _read(home)
        if name in module.declared:
            self.undefined.add(name)
        elif name in module.imports:
            origin, imported = module.imports[name]
            if origin is not None and origin.split(".")[0] == _PACKAGE:
                self.need(origin, imported, first=first)
            else:
                self.external.add((origin, imported))
        elif name in module.definitions and name not in self.kept.get(home, ()):
            source = with_methods(_specialised(module.definitions[name], self.facts), self.methods)
            for base in getattr(ast.parse(source).body[0], "bases", ()):
                self.need(home, ast.unparse(base), first=ast.unparse(base) in module.imports)
            self.kept[home][name] = source
            self.bases |= {home} if first else set()
            for mentioned in mentions(source):
                self.mentioned.add(mentioned)
                self.need(home, mentioned)


@cache
def _specialised(source: str, facts: tuple[tuple[str, bool], ...]) -> str:
    return specialise(source, dict(facts))


@cache
def _read(name: str) -> _Module:
    source = inspect.getsource(import_module(name))
    lines, tree = source.splitlines(), ast.parse(source)
    summary = (ast.get_docstring(tree) or name).splitlines()[0]
    module = _Module(re.sub(r"(?<=\.) [A-Z`].*", "", summary), {}, {}, set())
    for node in tree.body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                module.imports[alias.asname or alias.name] = getattr(node, "module", None), ast.unparse(alias)
        if isinstance(node, ast.If):
            module.declared.update(alias.name for alias in ast.walk(node) if isinstance(alias, ast.alias))
        for bound in _bound_names(node):
            module.definitions[bound] = "\n".join(lines[first_line(node, lines) : node.end_lineno])
    return module


def _bound_names(node: ast.stmt) -> list[str]:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target] if isinstance(node, ast.AnnAssign) else []
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]


def _share(home: str, kept: Mapping[str, str], taken: set[str]) -> str:
    """One module's text. A private name that another module has taken gets this module's name as a suffix."""
    text, constant = "", False
    for source in dict.fromkeys(kept[name] for name in _read(home).definitions if name in kept):
        follows, constant = constant, isinstance(ast.parse(source).body[0], (ast.Assign, ast.AnnAssign))
        text += ("\n" if follows and constant else "\n\n\n") + source
    for name in sorted(kept.keys() & taken):
        if not name.startswith("_"):
            raise RuntimeError(f"Two exported modules define {name}. Rename the one in {home}.")
        text = re.sub(rf"(?<![.\w]){name}\b", f"{name}_{home.rpartition('.')[2]}", text)
    taken.update(kept)
    return text.lstrip("\n")


def _section(summary: str, text: str) -> str:
    *above, last = comment_lines([f"--- {summary}"])
    return "\n".join([*above, f"{last} ".ljust(WIDTH, "-").rstrip(), text])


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
