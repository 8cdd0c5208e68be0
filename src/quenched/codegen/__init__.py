"""From derived expressions to numbers: stable printing, compilation and quadrature."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quenched.codegen.compiler import vectorise

if TYPE_CHECKING:
    from quenched.codegen.auditing import Audit, audit
    from quenched.codegen.model import LocalModel, compile_model

__all__ = ["Audit", "LocalModel", "audit", "compile_model", "vectorise"]

# Loaded on demand, so that a user of `vectorise` alone, such as the simulator, loads no derivation and no quadrature.
_HOMES = {"Audit": "auditing", "audit": "auditing", "LocalModel": "model", "compile_model": "model"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
