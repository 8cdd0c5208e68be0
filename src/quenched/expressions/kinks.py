"""Where an expression is not smooth, found without knowing the sign of anything."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import combinations, islice, product

import sympy
from sympy import Abs, Basic, Expr, Heaviside, Max, Min, Mul, Piecewise, S, Symbol, sign

from quenched.expressions.polynomials import quadratic, tidy

_MAX_BRANCHES = 32
_MAX_EQUATIONS = 256
_NOT_REAL = (S.ImaginaryUnit, S.NaN, S.ComplexInfinity, S.Infinity, -S.Infinity)
_INVERSES = {
    sympy.exp: sympy.log,
    sympy.log: sympy.exp,
    sympy.tanh: sympy.atanh,
    sympy.sinh: sympy.asinh,
    sympy.asinh: sympy.sinh,
    sympy.atan: sympy.tan,
}


def find_kinks(expression: Expr, variable: Symbol) -> tuple[Expr, ...]:
    """Candidates for every kink, jump and edge in `variable`. One may be spurious, or not real at some parameters."""
    return _search(expression, variable)[0]


def unsolved_switches(expression: Expr, variable: Symbol) -> tuple[Expr, ...]:
    """Expressions whose zeros are the kinks that `find_kinks` could not solve for."""
    return _search(expression, variable)[1]


def switches(expressions: Iterable[Expr]) -> list[Expr]:
    """Expressions that change sign wherever one of `expressions` has a kink or a jump, in any variable."""
    nodes = {node for expression in expressions for node in sympy.preorder_traversal(expression)}
    stairs = {sympy.sin(sympy.pi * node.args[0]) for node in nodes if isinstance(node, (sympy.floor, sympy.ceiling))}
    return sorted(stairs.union(*map(_switches, nodes)), key=sympy.default_sort_key)


@lru_cache(maxsize=256)
def find_poles(expression: Expr, variable: Symbol) -> tuple[Expr, ...]:
    """Candidates for the points where a denominator or the argument of a logarithm is 0. Most are not real."""
    poles: list[Expr] = []
    for node in dict.fromkeys(sympy.postorder_traversal(expression)):
        if isinstance(node, sympy.tan) and node.has(variable):
            poles += _zeros(node.args[0], variable, sympy.pi / 2) or ()
        elif (isinstance(node, sympy.log) or (node.is_Pow and node.exp.is_negative)) and node.args[0].has(variable):
            poles += _zeros(node.args[0], variable) or ()
    return tuple(pole for pole in poles if not pole.has(*_NOT_REAL))


@lru_cache(maxsize=256)
def _search(expression: Expr, x: Symbol) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
    kinks: list[Expr] = []
    unsolved: list[Expr] = []
    budget = _MAX_EQUATIONS
    nodes = list(dict.fromkeys(sympy.postorder_traversal(expression)))
    for switch in dict.fromkeys(switch for node in nodes for switch in _switches(node) if switch.has(x)):
        branches = _branches(switch, x) if budget > 0 else None
        budget -= len(branches) if branches else _MAX_BRANCHES
        solutions = [_zeros(branch, x) for branch in branches] if branches else [None]
        kinks += [zero for zeros in solutions for zero in zeros or ()]
        if None in solutions:
            unsolved.append(switch)
    for node in nodes:
        if isinstance(node, sympy.log) or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0)):
            kinks += _singular_points(node.args[0], x)
    real = (kink for kink in kinks if not kink.has(*_NOT_REAL))
    return tuple(dict.fromkeys(real)), tuple(unsolved)


def _switches(node: Basic) -> Iterator[Expr]:
    """The expressions whose signs choose among the node's branches."""
    if isinstance(node, (Abs, sign, Heaviside)):
        yield node.args[0]
    elif isinstance(node, (Max, Min)):
        yield from (left - right for left, right in combinations(node.args, 2))
    elif node.is_Relational:
        yield node.lhs - node.rhs


def _branches(node: Expr, x: Symbol) -> list[Expr] | None:
    """Every smooth expression that the node equals somewhere, or None if there are too many."""
    if node.is_Atom or not node.has(x):
        return [node]
    if isinstance(node, (sign, Heaviside)):
        return [S.One, S.NegativeOne if isinstance(node, sign) else S.Zero]
    arguments = [pair.expr for pair in node.args] if isinstance(node, Piecewise) else node.args
    options = []
    for argument in arguments:
        if (branches := _branches(argument, x)) is None:
            return None
        options.append(branches)
    if isinstance(node, (Max, Min, Piecewise)):
        found = [branch for option in options for branch in option]
    elif isinstance(node, Abs):
        found = [side * branch for branch in options[0] for side in (1, -1)]
    else:
        found = [node.func(*choice) for choice in islice(product(*options), _MAX_BRANCHES + 1)]
    return list(dict.fromkeys(found)) if len(found) <= _MAX_BRANCHES else None


def _zeros(expression: Expr, x: Symbol, level: Expr = S.Zero) -> list[Expr] | None:
    """Solve expression = level, by the quadratic formula or by undoing one function at a time."""
    if (terms := quadratic(expression - level, x)) is not None:
        return _quadratic_zeros(*terms)
    if expression.is_Mul and level == 0:
        parts = [_zeros(factor, x) for factor in expression.args]
        return None if None in parts else [zero for part in parts for zero in part or ()]
    if expression.is_Add or expression.is_Mul:
        constant, rest = expression.as_independent(x, as_Add=expression.is_Add)
        if rest == expression:
            return None
        return _zeros(rest, x, level - constant if expression.is_Add else level / constant)
    if expression.is_Pow and expression.exp.is_Rational and abs(expression.exp) >= S.One / 8:
        root = level ** (1 / expression.exp) if expression.exp.q > 1 else Abs(level) ** (1 / expression.exp)
        parts = [_zeros(expression.base, x, side * root) for side in (1, -1)]
        return None if None in parts else [zero for part in parts for zero in part or ()]
    if expression.func in _INVERSES:
        return _zeros(expression.args[0], x, _INVERSES[expression.func](level))
    return None


def _quadratic_zeros(c: Expr, b: Expr, a: Expr) -> list[Expr]:
    linear = [] if b == 0 else [tidy(-c / b)]
    if a == 0:
        return linear
    centre, spread = tidy(-b / a), square_root(tidy((b**2 - 2 * a * c) / a**2))
    # Where a parameter makes the leading coefficient vanish, the zero of the linear part takes over.
    may_vanish = sympy.fraction(a)[0].free_symbols & sympy.fraction(centre)[1].free_symbols
    return [centre - spread, centre + spread, *(linear if may_vanish else [])]


def square_root(product: Expr) -> Expr:
    """A square root of either sign, with the squares taken out of it."""
    outside, inside = [], []
    for factor in Mul.make_args(product):
        base, power = factor.as_base_exp()
        if power.is_even:
            outside.append(base ** (power // 2))
        else:
            inside.append(factor)
    return Mul(*outside) * sympy.sqrt(Mul(*inside))


def _singular_points(argument: Expr, x: Symbol) -> list[Expr]:
    """The zeros of the linear factors of what stands under a logarithm, a root or a division."""
    points = []
    for factor in Mul.make_args(argument):
        for branch in _branches(factor.base if factor.is_Pow else factor, x) or ():
            terms = quadratic(branch, x)
            if terms is not None and (terms[2] == 0 or tidy(terms[1] ** 2 - 2 * terms[0] * terms[2]) == 0):
                points += _quadratic_zeros(*terms)
    return points
