"""The public interface as plain data. `python tests/surface.py` prints it, which is how a release is recorded."""

import argparse
import ast
import inspect
import json

import quenched as qn
from quenched.cli import build_parser

PROTOCOLS = {
    "__call__",
    "__len__",
    "__getitem__",
    "__iter__",
    "__bool__",
    "__contains__",
    "_repr_html_",
    "_repr_latex_",
}
PROTOCOLS |= {f"__{side}{name}__" for name in ("add", "sub", "mul", "matmul", "truediv", "pow") for side in ("", "r")}


def members(cls):
    """The public attributes that a class or one of its bases in this package declares or sets."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("quenched")]
    names = {name for base in bases for name in (*vars(base), *inspect.get_annotations(base))}
    for base in bases:
        stores = (node for node in ast.walk(ast.parse(inspect.getsource(base))) if isinstance(node, ast.Attribute))
        names |= {node.attr for node in stores if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"}
    names.discard("default_assumptions")  # SymPy's own
    return sorted(name for name in names if not name.startswith("_") or name in PROTOCOLS)


def public(module=qn, path="qn"):
    """Each public name with its value, through modules and into classes."""
    for name in module.__all__:
        value = getattr(module, name)
        yield f"{path}.{name}", value
        if inspect.ismodule(value):
            yield from public(value, f"{path}.{name}")
        elif inspect.isclass(value):
            yield from ((f"{path}.{name}.{member}", getattr(value, member, None)) for member in members(value))


def arguments(value):
    """A signature as a list such as ["a", "/", "b=1", "*", "c=None", "**"], or None for what is not our callable."""
    function = value.__init__ if inspect.isclass(value) else getattr(value, "__func__", value)
    if inspect.isclass(value) and not inspect.isfunction(function):
        function = value.__new__
    if not (inspect.isfunction(function) and function.__module__.startswith(("quenched", "namedtuple"))):
        return None
    found = []
    for parameter in inspect.signature(value).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not {"*", "*args"} & set(found):
            found.append("*")
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found.append("*args" if parameter.kind is parameter.VAR_POSITIONAL else "**")
        elif parameter.name != "self" and not parameter.name.startswith("_"):
            found.append(parameter.name + ("" if parameter.default is parameter.empty else f"={parameter.default!r}"))
    return found


def flags():
    """Each command and flag, with how many values it takes and which."""
    parser = build_parser()
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    parsers = {"quenched": parser} | {f"quenched {name}": command for name, command in commands.choices.items()}
    return {
        f"{command} {flag}": {"values": action.nargs, "choices": list(action.choices or ())}
        for command, parser in parsers.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


def surface():
    return {"names": {name: arguments(value) for name, value in public()}, "flags": flags()}


def as_text(record):
    """One entry a line."""
    parts = (
        f'"{part}": {{\n' + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items()) + "\n}"
        for part, entries in record.items()
    )
    return "{\n" + ",\n".join(parts) + "\n}"


if __name__ == "__main__":
    print(as_text(surface()))
