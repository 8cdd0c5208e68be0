"""What each quantity of the saddle point is called."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import sympy
from sympy import Expr, Symbol

from quenched.errors import InputError
from quenched.expressions.symbols import Reserved
from quenched.support.checks import by_name
from quenched.typesetting.blocks import Abbreviated
from quenched.typesetting.names import name_latex

# For each role: its name in the overlap notation, and in J's.
_NAMES = {
    "overlap": ("m", "R"),
    "norm": ("q", "Q"),
    "response": ("V", "G"),
    "overlap_hat": ("m_hat", "R_hat"),
    "norm_hat": ("q_hat", "Q_hat"),
    "response_hat": ("V_hat", "delta_Q_hat"),
    "intercept": ("b", "b"),
    "size": ("n", "m"),
    "teacher_power": ("rho", "rho"),
    "signal": ("rho_0", "rho_0"),
    "ridge": ("lambda", "lambda"),
    "label_noise": ("Delta", "Delta"),
    "field": ("s", "s"),
    "field_noise": ("xi", "xi"),
    "mean": ("mu", "R_s"),
    "variance": ("v", "V"),
    "eigenvalues": ("Lambda", "lambda"),
    "teacher": ("theta", "theta"),
    "modes": ("d", "d"),
    "index": ("k", "k"),
    "share": ("c", "c"),
    "spread": ("Delta", "Delta"),
    "weight_mean": ("mu_w", "mu_w"),
    "weight_variance": ("v_w", "v_w"),
    "weight_response": ("chi_w", "chi_w"),
}
_POSITIVE = {"norm", "response", "size", "teacher_power", "ridge", "label_noise", "variance", "spread"}
# J17 puts the conjugates in an energy, so these two have the opposite sign there.
_NEGATED_IN_J = ("overlap_hat", "norm_hat")
NOTATIONS = ("overlap", "J")


class Notation:
    """A symbol for each role. None of them equals, or prints like, a parameter of the likelihood."""

    def __init__(
        self,
        notation: str,
        chosen: Mapping[str, str | Symbol],
        roles: Collection[str],
        taken: Collection[str],
        *,
        alpha: bool,
    ) -> None:
        if notation not in NOTATIONS:
            raise InputError(f"Unknown notation {notation!r}. Use 'overlap' or 'J', and symbols= for your own names.")
        chosen = by_name(chosen, "symbols", "roles to names, as in {'overlap': 'R'}")
        for role in chosen.keys() - set(roles):
            raise InputError(f"This system has no {role!r}. Its roles are {', '.join(roles)}.")
        used = {*taken, "f", "y", "w", "z"}
        self.symbols: dict[str, Symbol] = {}
        self._latex: dict[Symbol, str] = {}
        for role in sorted(roles, key=lambda role: role not in chosen):
            default = "alpha" if role == "size" and alpha else _NAMES[role][NOTATIONS.index(notation)]
            name = _name(role, chosen.get(role, default))
            if name in used and role in chosen:
                raise InputError(f"The name {name!r} for {role} is already in use in these equations. Choose another.")
            while name in used:
                name += "'"
            used.add(name)
            own = isinstance(chosen.get(role), Symbol)
            symbol = chosen[role] if own else _symbol(role, name)
            self.symbols[role], self._latex[symbol] = symbol, sympy.latex(symbol) if own else _latex(name)
        self.symbols = {role: self.symbols[role] for role in roles}
        self._signs = dict.fromkeys(_NEGATED_IN_J if notation == "J" else (), -1)

    def sign(self, role: str) -> int:
        """The quantity of a `Solution` is this times the symbol."""
        return self._signs.get(role, 1)

    def __getitem__(self, role: str) -> Expr:
        return self.sign(role) * self.symbols[role]

    def applied(self, equations: Abbreviated) -> Abbreviated:
        """The equations, to be printed in these names."""
        return replace(equations, _text_names={x: x.name for x in self._latex}, _latex_names=self._latex)


def _name(role: str, value: object) -> str:
    if isinstance(value, Symbol):
        return str(value.name)
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"The symbol for {role} must be a name or a SymPy Symbol, not {value!r}.")
    return value


def _symbol(role: str, name: str) -> Symbol:
    # Its own index keeps this apart from the engine's symbol of the same name, which may mean something else.
    if role in ("modes", "index"):
        return Reserved(name, 1, integer=True, positive=True)
    return Reserved(name, 1, **{"positive" if role in _POSITIVE else "real": True})


def _latex(name: str) -> str:
    """`q_hat` has a hat and `rho_0` a subscript. Any other name stays text."""
    if name == "delta_Q_hat":
        return r"\Delta\hat{Q}"
    if name.endswith("'") and len(name) > 1:
        return f"{{{_latex(name[:-1])}}}'"
    stem, _, suffix = name.rpartition("_")
    if stem and suffix in ("hat", "tilde", "bar"):
        return rf"\{suffix}{{{_latex(stem)}}}"
    if stem and len(suffix) == 1 and suffix.isalnum():
        return f"{{{_latex(stem)}}}_{{{suffix}}}"
    return name_latex(name)
