"""From a training energy h(f, y) to a record of steps and equations."""

from quenched.derivation.equations import Derivation, derive_equations

__all__ = ["Derivation", "derive_equations"]
