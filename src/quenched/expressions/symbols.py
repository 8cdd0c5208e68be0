"""The symbols that every layer shares."""

from sympy import Dummy, Symbol
from sympy.printing.printer import Printer


class Reserved(Dummy):
    """A symbol of the engine. It prints as its plain name, but never equals a user's symbol of that name."""

    __slots__ = ()

    def __new__(cls, name: str, dummy_index: int = 0, **assumptions: bool) -> "Reserved":
        # A fixed index makes equal names equal in every process, so expressions survive pickling.
        return super().__new__(cls, name, dummy_index=dummy_index, **assumptions)

    def _sympystr(self, printer: Printer) -> str:
        return str(self.name)


def user_symbol(name: str) -> Symbol:
    """The symbol that a bare name in a user's expression stands for."""
    return Symbol(name, real=True)


f = user_symbol("f")
y = user_symbol("y")

m = Reserved("m", positive=True)
R = Reserved("R", real=True)
V = Reserved("V", positive=True)
G = Reserved("G", positive=True)
w = Reserved("w", real=True)
z = Reserved("z", real=True)
# Real, not an integer: SymPy would otherwise simplify on the assumption that n >= 1, which n -> 0 breaks.
n = Reserved("n", real=True)
