"""From a model's derived equations to the three functions that the search calls."""

from functools import lru_cache
from typing import NamedTuple

from sympy import Dummy, Expr, S, Symbol, Tuple, ordered

from quenched.models.derivation import notation as nt
from quenched.models.derivation.chain import ModelDerivation
from quenched.models.derivation.notation import Ansatz
from quenched.models.derivation.stationarity import magnetisation
from quenched.models.search.equations import SpinEquations
from quenched.replicas.cascade import Cascade, outermost
from quenched.systems.scalars import ScalarSystem


class Program(NamedTuple):
    arguments: list[Symbol]
    results: list[Expr]


def programs(derivation: ModelDerivation) -> dict[str, Program]:
    """The functions of a `SpinEquations`, by name. What a model does not have is 0, or an equation 1 = 1."""
    ansatz, lines, diagonal = derivation.ansatz, derivation.equations, derivation.self_overlap
    overlaps, hats = Ansatz(ansatz.breaking).overlaps, [nt.m_hat, nt.q_hat_d, *ansatz.conjugates]
    own = [nt.m, nt.q_d, nt.chi, *overlaps, *ansatz.breakpoints, *derivation.parameters]
    explicit = {hat: lines[hat].rhs for hat in hats if hat in lines and lines[hat].lhs == hat}
    if nt.q_hat_d in lines and not ansatz.frozen:  # A multiplier is measured from the last conjugate.
        explicit.setdefault(nt.q_hat_d, explicit[hats[-1]])

    square = lines[nt.q_d if nt.q_d in lines else nt.q_hat_d].args if nt.q_hat_d in lines else (diagonal, diagonal)
    pairs = [lines[q].args for q in ansatz.overlaps]
    if not explicit:
        pairs += [lines[nt.chi].args, (S.One, S.One)] if ansatz.frozen else [(S.One, S.One)]
    elif ansatz.frozen:
        pairs += [square, lines[nt.chi].args]
    else:
        pairs.append((square[0] - pairs[-1][0], square[1] - pairs[-1][1]))
    pairs += [square, lines[nt.m].args if nt.m in lines else (S.Zero, S.Zero)]
    slopes = [(lines[x].lhs - lines[x].rhs) / ansatz.thermal for x in ansatz.breakpoints]
    gaussians = (cascade.gaussian() for cascade in ordered(derivation.action.atoms(Cascade)))
    scales = [scale for gaussian in gaussians if gaussian is not None for scale in gaussian.scales]
    sides = Tuple(*(pair[0] for pair in pairs), *(pair[1] for pair in pairs), *slopes, derivation.free_energy, *scales)
    # The patterns' recursion needs no conjugate, so it is run once, with those.
    early = [node for node in ordered(outermost(sides)) if not node.has(*hats) and node.cascade.gaussian() is None]
    masks = {node: Dummy(real=True) for node in early}
    reported = [derivation.energy, derivation.entropy or S.Zero, magnetisation(derivation.action)]
    return {
        "conjugates": Program(own, [*(explicit.get(hat, S.Zero) for hat in hats), *masks]),
        "sides": Program([*own, *hats, *masks.values()], list(sides.xreplace(masks))),
        "report": Program([*own, *hats], [*reported, *derivation.replicons]),
    }


def traits(derivation: ModelDerivation) -> dict[str, object]:
    """The other fields of a `SpinEquations`."""
    lines, diagonal = derivation.equations, derivation.self_overlap
    return {
        "parameters": [symbol.name for symbol in derivation.parameters],
        "breaking": derivation.ansatz.breaking,
        "frozen": derivation.ansatz.frozen,
        "spins": [float(value) for value in derivation.model.values],
        "diagonal": float(diagonal) if diagonal.is_number else None,
        "magnetised": nt.m in lines,
        "multiplier": nt.q_hat_d in lines and nt.q_d not in lines,
        "conjugated": derivation.ansatz.conjugates[0] in lines,
    }


@lru_cache(maxsize=32)
def compile_equations(derivation: ModelDerivation) -> SpinEquations:
    functions = {
        name: ScalarSystem({Dummy(): result for result in program.results}).compile(program.arguments)
        for name, program in programs(derivation).items()
    }
    return SpinEquations(**functions, **traits(derivation))  # type: ignore[arg-type]
