"""A strict printer from SymPy to Python source. A node that it has no rule for is refused, never passed through."""

import math
from collections.abc import Mapping
from functools import reduce

import sympy
from sympy import Basic, Expr, S, Symbol

from quenched.codegen.functions import Component, Indicator, Larger, Magnitude, Signum, Supplied
from quenched.errors import InputError
from quenched.expressions.special import Special

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_SAME_NAME = ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "sign", "floor")
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_FUNCTIONS: dict[type, tuple[str, str]] = {
    **{getattr(sympy, name): (f"np.{name}", f"mpmath.{name}") for name in _SAME_NAME},
    **{getattr(sympy, f"a{name}"): (f"np.arc{name}", f"mpmath.a{name}") for name in _INVERSES},
    **{getattr(sympy, name): (f"special.{name}", f"mpmath.{name}") for name in ("erf", "erfc", "gamma", "loggamma")},
    sympy.ceiling: ("np.ceil", "mpmath.ceil"),
    sympy.atan2: ("np.arctan2", "mpmath.atan2"),
    sympy.Abs: ("np.abs", "abs"),
    Magnitude: ("np.abs", "abs"),
    Signum: ("np.sign", "mpmath.sign"),
    sympy.Heaviside: ("np.heaviside", "heaviside"),
    Indicator: ("np.heaviside", "heaviside"),
    sympy.polygamma: ("special.polygamma", "mpmath.psi"),
    sympy.Not: ("np.logical_not", "not_"),
}
_FOLDS: dict[type, tuple[str, str]] = {
    sympy.Max: ("np.maximum", "max"),
    Larger: ("np.maximum", "max"),
    sympy.Min: ("np.minimum", "min"),
    sympy.And: ("np.logical_and", "and_"),
    sympy.Or: ("np.logical_or", "or_"),
    sympy.Xor: ("np.logical_xor", "xor"),
}
_RECIPROCALS = {
    sympy.sech: sympy.cosh,
    sympy.csch: sympy.sinh,
    sympy.coth: sympy.tanh,
    sympy.sec: sympy.cos,
    sympy.csc: sympy.sin,
    sympy.cot: sympy.tan,
}
_CONSTANTS = {
    S.Pi: ("np.pi", "(+mpmath.pi)"),
    S.Exp1: ("np.e", "(+mpmath.e)"),
    S.EulerGamma: ("np.euler_gamma", "(+mpmath.euler)"),
    S.Infinity: ("np.inf", "mpmath.inf"),
    S.NegativeInfinity: ("(-np.inf)", "(-mpmath.inf)"),
    S.NaN: ("np.nan", "mpmath.nan"),
    S.ComplexInfinity: ("np.nan", "mpmath.nan"),
    S.true: ("True", "True"),
    S.false: ("False", "False"),
}
_LEFTOVERS = {
    sympy.DiracDelta: "a delta function, from differentiating a kink twice. Average before differentiating",
    sympy.Limit: "a limit that has not been taken",
    sympy.Integral: "an integral that has not been done",
    sympy.Derivative: "a derivative that has not been taken",
}


def divides(node: Basic) -> bool:
    """Whether the node is a power that prints as a division."""
    return bool(node.is_Pow and node.exp.is_Rational and node.exp < 0)


class Printer:
    """Prints for NumPy, or for mpmath if `precise`. A symbol prints as its entry in `names`, never as its own name."""

    def __init__(self, names: Mapping[Symbol, str], *, precise: bool = False) -> None:
        self.names, self.precise = names, precise

    def print(self, node: Basic, context: int = _SUM) -> str:
        """Source for `node`, in brackets if it binds less tightly than its context."""
        text, strength = self._print(node)
        return text if strength >= context else f"({text})"

    def _print(self, node: Basic) -> tuple[str, int]:
        if node in self.names:
            return self.names[node], _ATOM
        if node.is_Atom:
            return self._atom(node)
        if node.is_Add:
            texts = {term: self.print(term) for term in node.args}
            terms = [texts[term] for term in sorted(node.args, key=lambda term: self._goes_last(term, texts[term]))]
            return terms[0] + "".join(f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in terms[1:]), _SUM
        if node.is_Mul or divides(node):
            return self._product(node)
        if node.is_Pow:
            return self._power(*node.args)
        if node.is_Relational:
            return f"({self.print(node.lhs)} {node.rel_op} {self.print(node.rhs)})", _ATOM
        if isinstance(node, sympy.Piecewise):
            return self._branches(node.args), _ATOM
        if isinstance(node, sympy.ITE):
            return self._branches([(node.args[1], node.args[0]), (node.args[2], S.true)]), _ATOM
        return self._function(node), _ATOM

    def _atom(self, node: Basic) -> tuple[str, int]:
        if node in _CONSTANTS:
            return _CONSTANTS[node][self.precise], _ATOM
        if node.is_Symbol:
            raise InputError(f"Cannot compile the expression: no value is given for {node.name}.")
        if not (node.is_Rational or node.is_Float):
            raise InputError(f"Cannot compile the expression: {node} is not a real number.")
        if self.precise:
            exact = sympy.Rational(node)
            return f"(mpmath.mpf({exact.p}) / {exact.q})", _ATOM
        number = float(node)
        if math.isinf(number):
            raise InputError(f"Cannot compile the expression: {sympy.Float(node, 3)} is too large for floating point.")
        return repr(number), _ATOM if number >= 0 else _SUM

    def _goes_last(self, term: Expr, text: str) -> bool:
        return text.startswith("-")

    def _factors(self, node: Expr) -> list[Expr]:
        return list(sympy.Mul.make_args(node))

    def _product(self, node: Expr) -> tuple[str, int]:
        factors = self._factors(node)
        switch = next((x for x in factors if isinstance(x, (Indicator, sympy.Heaviside))), None)
        if switch is not None:
            factors.remove(switch)
            switch_text, rest = self.print(switch), self.print(sympy.Mul(*factors), _PRODUCT)
            lazy = f"({switch_text} and {switch_text} * {rest})"
            return lazy if self.precise else f"gated({switch_text}, {rest})", _ATOM
        negative = bool(factors[0].is_Number and factors[0].is_extended_negative)
        if negative:
            factors[0] = -factors[0]
        above, below = [], []
        for factor in factors:
            if divides(factor):
                below.append(
                    self.print(factor.base, _POWER) if factor.exp == -1 else self._power(factor.base, -factor.exp)[0]
                )
            elif factor is not S.One:
                above.append(self.print(factor, _POWER))
        text = " / ".join([" * ".join(above) or "1.0", *below])
        return ("-" + text, _SUM) if negative else (text, _PRODUCT)

    def _power(self, base: Expr, exponent: Expr) -> tuple[str, int]:
        module = "mpmath" if self.precise else "np"
        if exponent == S.Half:
            return f"{module}.sqrt({self.print(base)})", _ATOM
        if exponent.is_Integer and exponent > 0:
            return f"{self.print(base, _ATOM)} ** {int(exponent)}", _POWER
        return f"{module}.power({self.print(base)}, {self.print(exponent)})", _ATOM

    def _branches(self, branches: list[tuple[Basic, Basic]]) -> str:
        text = self.print(S.NaN)
        for value, condition in reversed(branches):
            if condition == S.true:
                text = self.print(value, _ATOM)
            elif self.precise:
                text = f"({self.print(value)} if {self.print(condition)} else {text})"
            else:
                text = f"np.where({self.print(condition)}, {self.print(value)}, {text})"
        return text

    def _function(self, node: Basic) -> str:
        kind = type(node)
        if isinstance(node, Special):
            return self._call(node.numeric, *node.args)
        if isinstance(node, Supplied):
            return self._call(f"{self.print(node.args[0])}.{node.method}", *node.args[1:])
        if kind is Component:
            return f"{self.print(node.args[0])}[{int(node.args[1])}]"
        if kind is sympy.log and node.args[0].is_Add and S.One in node.args[0].args:
            return self._call("mpmath.log1p" if self.precise else "np.log1p", node.args[0] - 1)
        if kind is sympy.factorial:
            return self._call(_FUNCTIONS[sympy.gamma][self.precise], node.args[0] + 1)
        if kind in _FUNCTIONS:
            return self._call(_FUNCTIONS[kind][self.precise], *node.args)
        if kind.__module__ == "sympy.codegen.cfunctions" and kind.__name__ in ("log1p", "expm1"):
            return self._call(f"{'mpmath' if self.precise else 'np'}.{kind.__name__}", *node.args)
        if kind in _RECIPROCALS:
            return f"(1.0 / {self._call(_FUNCTIONS[_RECIPROCALS[kind]][self.precise], *node.args)})"
        if kind in _FOLDS:
            return reduce(lambda a, b: f"{_FOLDS[kind][self.precise]}({a}, {b})", map(self.print, node.args))
        cause = _LEFTOVERS.get(kind, f"the function {kind.__name__}, which has no numerical form here")
        raise InputError(f"Cannot compile the expression: it holds {cause}.")

    def _call(self, name: str, *arguments: Basic) -> str:
        return f"{name}({', '.join(self.print(argument) for argument in arguments)})"
