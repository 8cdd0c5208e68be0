"""The system that a `Spectrum`, `Independent` or `Mixture` solves, written out in a chosen notation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import sympy
from sympy import Eq, Expr, IndexedBase, Sum, Symbol

from quenched.curves.solution import Solution
from quenched.derivation.display import abbreviated
from quenched.derivation.layouts import local_function
from quenched.derivation.lowering import force, lower
from quenched.derivation.operators import CONJUGATES
from quenched.derivation.potential import L1, MOMENT_INTEGRANDS, MOMENT_SYMBOLS, L, Moment, Potential, with_averages
from quenched.derivation.steps import equation, label
from quenched.distributions.channels import Channel
from quenched.distributions.separable import Independent, Separable, open_parameters, require_matching_prior
from quenched.distributions.spectrum import Spectrum
from quenched.errors import InputError
from quenched.expressions import symbols as engine
from quenched.expressions.rebuilding import substituted
from quenched.replicas import GaussianAverage
from quenched.replicas.wick import degree
from quenched.solvers.problem import Settings
from quenched.studies.branches import Init, TeacherFamily, Teaching, check_student, scalar_problem
from quenched.support.checks import by_name, finite_array, positive_number, real_number
from quenched.support.parallel import Progress
from quenched.systems.averages import LabelAverage, ShownAverage
from quenched.systems.branch import Branch
from quenched.systems.notation import Notation
from quenched.systems.point import Point
from quenched.systems.scalars import WeightedSum
from quenched.systems.separable import separable_system
from quenched.systems.system import System
from quenched.systems.teacher import ROLES, UNKNOWNS, Q_hat, delta_Q_hat, teacher_and_student
from quenched.systems.weight_averages import ROLES_OF_WEIGHT, WeightAverage
from quenched.theory import Theory, as_theory
from quenched.typesetting.abbreviating import abbreviate
from quenched.typesetting.blocks import Abbreviated, Normal
from quenched.typesetting.cases import plus


def saddle_point(
    theory: Theory | str | Expr,
    spectrum: Spectrum | Separable | None = None,
    *,
    estimator: str | None = None,
    labels: Channel | str | Expr | None = None,
    intercept: bool = False,
    notation: str = "overlap",
    symbols: Mapping[str, str | Symbol] | None = None,
) -> "SaddlePoint":
    """The closed equations for `theory` on `spectrum`, or on any spectrum with the given `labels`.

    A theory with a prior takes `Independent` or `Mixture` data in its place.
    `notation` is "overlap" (m, q, V and their hats) or "J". `symbols` renames any role, as in {"overlap": "R"}.
    """
    theory = as_theory(theory, estimator)
    if spectrum is not None and not isinstance(spectrum, Spectrum | Separable):
        raise InputError(
            f"saddle_point needs a Spectrum, not a {type(spectrum).__name__}; or with a prior, Independent or Mixture. "
            "For others, see theory.equations."
        )
    if spectrum is not None:
        require_matching_prior(spectrum, theory.likelihood, None)
    if spectrum is not None and labels is not None:
        raise InputError("The Spectrum has its own labels. Give a spectrum or labels, not both.")
    if theory.likelihood.variables:
        raise InputError("A Spectrum has no rows to supply row variables. Write h in terms of f and y alone.")
    if labels is None:
        labels = "sign" if theory.likelihood.is_classification else "linear"
    return SaddlePoint(theory, spectrum, labels, bool(intercept), notation, symbols or {})


class SaddlePoint(System):
    """Six equations for the overlap, the norm, the response and their conjugates, and one more with an intercept.

    The teacher's field s has variance rho. Given s, the cavity field has mean overlap s / rho + intercept and variance
    norm - overlap^2 / rho, and the local equations (J19) are averaged over s and the label.

    It is a `System` whose equations are derived from h. Its `free_energy` is None, since that is known only as a
    number: the `value` of a solution.
    """

    free_energy = None

    def __init__(
        self,
        theory: Theory,
        spectrum: Spectrum | Separable | None,
        labels: Channel | str | Expr,
        intercept: bool,
        notation: str,
        symbols: Mapping[str, str | Symbol],
    ) -> None:
        intercept = intercept or (isinstance(spectrum, Spectrum) and spectrum._has_constant)
        self.theory, self.spectrum, self._intercept = theory, spectrum, intercept
        self._arguments = theory, spectrum, labels, intercept, notation, symbols
        prior = theory.derivation.prior
        data = spectrum or (Spectrum([1.0], [1.0], labels=labels) if prior is None else Independent(labels=labels))
        if theory.likelihood.is_classification and not data.binary:
            raise InputError(f"{theory.likelihood.describe()} needs labels of -1 and +1. Pass labels='sign'.")
        named = data.labels if isinstance(data.labels, str) and data.labels in ("linear", "sign") else None
        self._isotropic = isinstance(data, Spectrum) and data._is_isotropic
        self._mixture = isinstance(data, Separable) and data._classes is not None
        roles = [*UNKNOWNS, *["intercept"] * intercept, "size", "teacher_power"]
        roles += ["label_noise"] * bool(data.noise or (spectrum is None and named == "linear"))
        if isinstance(data, Separable):
            roles += ["teacher", *ROLES_OF_WEIGHT.values(), *["share", "spread"] * self._mixture]
        elif self._isotropic:
            roles += ["ridge", *["signal"] * bool(data.outside)]
        else:
            roles += ["eigenvalues", "teacher", "modes", "index"]
        roles += ["field", "field_noise", "mean", "variance"]
        self._names = Notation(
            notation, symbols, roles, [*theory.parameters, *open_parameters(data)], alpha=data.per_dimension
        )
        self._average = LabelAverage(data.channel, self._names, named)
        self._weights: WeightAverage | None = None
        if prior is None:
            self._system = teacher_and_student(theory.order_parameters)
        else:
            self._system, law = separable_system(prior, self._mixture), getattr(spectrum, "_law", None)
            sides = {symbol: side.xreplace(self._notation()) for symbol, side in self._system.right_sides.items()}
            self._weights = WeightAverage(theory.derivation, law, self._names, sides)

    @property
    def symbols(self) -> dict[str, Symbol | IndexedBase]:
        """Role -> symbol. "eigenvalues" and "teacher" are indexed by "index", which runs from 1 to "modes"."""
        indexed = ("eigenvalues", "teacher") * ("index" in self._names.symbols)
        return {
            role: IndexedBase(symbol) if role in indexed else symbol for role, symbol in self._names.symbols.items()
        }

    @cached_property
    def equations(self) -> dict[str, Eq]:
        """Role -> equation, with every average written out."""
        return self._written(self.theory.equations, self._cavity(), self._average.written_out)

    @property
    def unknowns(self) -> dict[str, tuple[Expr, Expr]]:
        """The range of each, by role and with the signs of a `Solution`."""
        positive = ("norm", "response", "norm_hat")
        return {role: (sympy.S.Zero if role in positive else -sympy.oo, sympy.oo) for role in self._roles}

    @property
    def parameters(self) -> dict[str, Symbol]:
        """The size and the parameters of h. Those of the spectrum have values already, and may be changed too."""
        size, of_law = self._names.symbols["size"], open_parameters(self.spectrum) if self.spectrum else ()
        return {size.name: size, **self.theory.parameters, **{name: engine.user_symbol(name) for name in of_law}}

    def solve(self, parameters: Mapping[str, float] | None = None, *, init: Init = None) -> Point:
        """The solution at `parameters`, which gives "size" and those of h, and may change those of the spectrum.

        `init` is a `Solution`, a `Point`, or numbers for any of the unknowns.
        """
        return self._teaching().solve(parameters, self._start(init))

    def follow(
        self,
        name: str,
        span: tuple[float, float],
        *,
        parameters: Mapping[str, float] | None = None,
        init: Init = None,
        progress: Progress | None = None,
    ) -> Branch:
        """The solutions as `name` goes from the first end of `span` to the other, through turning points.

        `name` is "size", or a parameter of h or of the spectrum. The other arguments are as for `solve`. A capacity,
        and the size below which an estimate with no ridge does not exist, are among the `folds`.
        """
        name = str(getattr(name, "name", name))
        return self._teaching().follow(name, span, parameters, self._start(init), progress)

    def value(self, values: object) -> NoReturn:
        """Refused: the free energy is known only at a solution."""
        raise InputError("This system has its free energy only at a solution: use solve(...).value.")

    def verify(self, equations: object, **options: object) -> NoReturn:
        """Refused: it needs the free energy as a formula."""
        raise InputError(
            "verify needs the free energy as a formula, and this system has only equations. Test a paper's values with"
            " residual(), or type its free energy into qn.System."
        )

    def emit(self, path: object = None) -> NoReturn:
        """Refused: its solver is not one that can be exported."""
        raise InputError(
            "The solver for a Spectrum cannot be exported. theory.emit() writes the local equations, and"
            " qn.System(...).emit() a solver for a free energy that you type."
        )

    def residual(
        self,
        values: Solution | Point | Mapping[str | Symbol, float],
        *,
        size: float | None = None,
        parameters: Mapping[str, float] | None = None,
    ) -> dict[str, float]:
        """Left side less right side of each equation, at `values`.

        `values` is a `Solution` or a `Point`, or maps each unknown to a number. A key is a role, with the signs of
        a `Solution`, or one of this system's symbols or its name. A `Point` brings its size and its parameters.
        """
        if self.spectrum is None:
            raise InputError("A residual needs numbers for the spectrum. Pass a Spectrum to saddle_point.")
        spectrum = self.spectrum
        if isinstance(values, Point):
            if not isinstance(values.family, TeacherFamily):
                raise InputError("This Point solves another kind of system. Give the unknowns as a mapping.")
            own = values.family.by_owner(values.parameters)
            size = own["size"]["size"] if size is None else size
            parameters = own["likelihood"] if parameters is None else parameters
            spectrum = spectrum.replace(**own["data"]) if own["data"] else spectrum
        elif not isinstance(values, Mapping):
            size = getattr(values, "size", None) if size is None else size
        if size is None:
            raise InputError("Give the size at which the values hold, as size=.")
        numbers = self._read(values)
        problem = scalar_problem(self.theory.derivation, spectrum, parameters, Settings(tolerance=1e-9))
        check_student(numbers, problem.teacher_power)
        with np.errstate(all="ignore"):
            right = problem.right_sides(positive_number(size, "size"), numbers)
        if not self._mixture and not self.equations["overlap_hat"].has(self._names["response_hat"]):
            # The closed form has response_hat replaced by its own right side.
            slope = numbers["overlap"] / (problem.teacher_power or math.inf)
            right["overlap_hat"] += slope * (right["response_hat"] - numbers["response_hat"])
        left = numbers | {"intercept": 0.0}
        return {role: self._names.sign(role) * (left[role] - right[role]) for role in numbers}

    @property
    def _roles(self) -> list[str]:
        return [*UNKNOWNS, *["intercept"] * self._intercept]

    def _teaching(self) -> Teaching:
        if self.spectrum is None:
            raise InputError("Solving needs numbers for the spectrum. Pass a Spectrum to saddle_point.")
        aliases = {symbol.name: (role, self._names.sign(role)) for role, symbol in self._names.symbols.items()}
        return Teaching(self.theory.derivation, self.spectrum, self._intercept, aliases)

    def _start(self, init: Init) -> Init:
        if init is None or isinstance(init, Solution | Point):
            return init
        return self._by_role(by_name(init, "init", "unknowns to numbers, or be a Solution or a Point")) or None

    def _read(self, values: Solution | Point | Mapping[str | Symbol, float]) -> dict[str, float]:
        if isinstance(values, Point):
            values = {role: values[role] for role in self._roles}
        elif not isinstance(values, Mapping):
            values = {role: getattr(values, role) for role in self._roles if getattr(values, role, None) is not None}
        numbers = self._by_role(values)
        if missing := [f"{role} ({self._names.symbols[role].name})" for role in self._roles if role not in numbers]:
            raise InputError(f"No value is given for {', '.join(missing)}.")
        return {role: numbers[role] for role in self._roles}

    def _by_role(self, values: Mapping[str | Symbol, float]) -> dict[str, float]:
        keys = {self._names.symbols[role].name: (role, self._names.sign(role)) for role in self._roles}
        keys |= {role: (role, 1) for role in self._roles}
        numbers = {}
        for key, value in values.items():
            if (name := getattr(key, "name", key)) not in keys:
                raise InputError(f"{name!r} is not an unknown of this system. The unknowns are {', '.join(keys)}.")
            numbers[keys[name][0]] = keys[name][1] * real_number(finite_array(value, str(name)), str(name))
        return numbers

    def _notation(self) -> dict[Symbol, Expr]:
        """What each symbol of the system is written as."""
        name = self._names
        written = {ROLES[role]: name[role] for role in (*UNKNOWNS, "size", "teacher_power", "field")}
        written[ROLES["intercept"]] = name["intercept"] if self._intercept else sympy.S.Zero
        if self.theory.prior is not None:
            return written | {ROLES[role]: name[role] for role in ("teacher", "spread") if role in name.symbols}
        if self._isotropic:
            signal = name["signal" if "signal" in name.symbols else "teacher_power"]
            return written | {ROLES["eigenvalues"]: 1 / name["ridge"], ROLES["teacher"]: sympy.sqrt(signal)}
        return written | {ROLES[role]: self.symbols[role][name["index"]] for role in ("eigenvalues", "teacher")}

    def _cavity(self) -> dict[Symbol, Expr]:
        notation = self._notation()
        roles = {engine.R: "mean", engine.V: "variance", engine.G: "cavity_response"}
        return {field: self._system.right_sides[ROLES[role]].xreplace(notation) for field, role in roles.items()}

    def _written(
        self, local: Mapping[str, Expr], cavity: Mapping[Symbol, Expr], average: Callable[[Expr], Expr]
    ) -> dict[str, Eq]:
        """The system in this notation, with the local equations put into its averages."""
        name, notation = self._names, self._notation()
        pull = -(local["R_hat"] + engine.R * local["delta_Q_hat"])
        pull = (
            sympy.factor(pull)
            if pull.is_rational_function()
            else sympy.factor_terms(sympy.expand_mul(pull, deep=False))
        )
        at_example = {delta_Q_hat: local["delta_Q_hat"], Q_hat: local["Q_hat"], force: pull}
        at_example = {symbol: value / engine.m for symbol, value in at_example.items()}
        fields = notation | self._cavity() | dict(cavity)

        def total(weight: Symbol, term: Expr) -> Expr:
            if weight == ROLES["examples"]:
                return average(term.xreplace(at_example).xreplace(fields))
            term = term.xreplace(notation)
            if self._weights is not None:
                return self._weights.written_out(term)
            if self._isotropic:
                return sympy.factor(term)
            summed = Sum(term, (name["index"], 1, name["modes"]))
            return summed / name["modes"] if self.spectrum is not None and self.spectrum.per_dimension else summed

        right = {
            unknown.name: side.xreplace(notation | {part: total(*part.args[1:]) for part in side.atoms(WeightedSum)})
            for unknown, side in self._system.right_sides.items()
            if unknown.name in UNKNOWNS or (self._intercept and unknown.name == "intercept")
        }
        if not any(right[role].has(ShownAverage, sympy.Integral) for role in UNKNOWNS[3:]):
            right["overlap_hat"] = sympy.factor(
                right["overlap_hat"].xreplace({name["response_hat"]: right["response_hat"]})
            )
        left = {role: sympy.S.Zero if role == "intercept" else name.symbols[role] for role in right}
        return {role: equation(left[role], name.sign(role) * value) for role, value in right.items()}

    @cached_property
    def _shown(self) -> Abbreviated:
        """The equations with abbreviations, and the definitions of those."""
        if self._weights is None:
            return self._names.applied(self._abbreviated(self._roles))
        examples = self._abbreviated(self._roles[3:])
        weights = self._weights.definitions((*examples.where, *self._names.symbols.values()))
        terms = {role: self._system.summand(ROLES[role]).xreplace(self._notation()) for role in self._roles[:3]}
        lines = [equation(self._names[role], self._weights.shown(term)) for role, term in terms.items()]
        where, assuming = {**weights.where, **examples.where}, (*examples.assuming, *weights.assuming)
        return self._names.applied(
            replace(examples, relations=(*lines, *examples.relations), where=where, assuming=assuming)
        )

    def _abbreviated(self, roles: list[str]) -> Abbreviated:
        name, local = self._names, self.theory.derivation.local
        taken, whole = tuple(name.symbols.values()), [self.equations[role] for role in roles]
        # The two classes of a mixture would each have a copy of the closed form.
        if not (self._mixture or any(line.has(sympy.Integral) or line.rhs.has(engine.y) for line in whole)):
            return abbreviate(sympy.Tuple(*whole), (*local.given, *taken))
        cavity, over = {engine.R: name["mean"], engine.V: name["variance"]}, [name["field"], engine.y]
        terms, named = self._in_local_function(taken) if self._in_potential else self._in_edges(taken)
        over += [engine.w] * self._in_potential
        system = self._written(terms, cavity, lambda part: ShownAverage(part, *over))
        fields, labels = self._cavity() | cavity, self._average.definition()
        where = {key: substituted(value, fields) for key, value in named.items()}
        where |= {symbol: self._cavity()[key] for key, symbol in cavity.items()} | {labels.lhs: labels.rhs}
        where |= self._average.field_law() | {
            symbol: Normal(mean, variance) for symbol, mean, variance in self._normals()
        }
        return abbreviate(sympy.Tuple(*(system[role] for role in roles)), (*local.given, *taken), where=where)

    @property
    def _in_potential(self) -> bool:
        """Whether the local equations are shown in L, for lack of a closed form."""
        return self.theory.derivation.local.averages is None

    def _in_edges(self, taken: tuple[Symbol, ...]) -> tuple[dict[str, Expr], dict[Expr, Expr]]:
        """The closed forms of the conjugates as the theory shows them, and their abbreviations."""
        short = abbreviated(self.theory.derivation, taken)
        terms, precision = short.equations, label("delta_Q_hat")
        rest = plus(terms["R_hat"], engine.R * precision).xreplace({precision: terms["delta_Q_hat"]})
        return terms | {"R_hat": rest - engine.R * terms["delta_Q_hat"]}, dict(short.where)

    def _in_local_function(self, taken: tuple[Symbol, ...]) -> tuple[dict[str, Expr], dict[Expr, Expr]]:
        """The conjugates in L, with L in Z(w), or L' in the proximal map."""
        derivation, local = self.theory.derivation, self.theory.derivation.local
        named, shown = lower(derivation).terms, self.theory.equations
        terms = {key: engine.m * _as_integrand(named[key], shown[key] / engine.m) for key in CONJUGATES}
        given = (*local.given, *taken)
        value, slope, where = local_function(derivation.potential, local.potential, local.likelihood.energy, given)
        return terms, ({L1: slope} if self.theory.estimator == "map" else {L: value}) | where

    def _normals(self) -> list[tuple[Symbol, Expr, Expr]]:
        """The other Gaussian variables that the shown equations average over, with their means and variances."""
        name, zero, normals = self._names, sympy.S.Zero, []
        if self._average.definition().has(name["field_noise"]):
            normals.append((name["field_noise"], zero, sympy.S.One))
        return normals + ([(engine.w, name["mean"], name["variance"])] if self._in_potential else [])

    def __reduce__(self) -> tuple[object, ...]:
        return SaddlePoint, self._arguments


def _as_integrand(term: Expr, shown: Expr) -> Expr:
    """What is averaged over w to give `term`. One that is no such average stays as it is shown."""
    if term.has(GaussianAverage, Potential) or term.atoms(Moment) - set(MOMENT_SYMBOLS.values()):
        return shown
    if degree(term, list(MOMENT_SYMBOLS.values())) in (0, 1):
        return with_averages(term, MOMENT_INTEGRANDS)
    return with_averages(term, {name: ShownAverage(part, engine.w) for name, part in MOMENT_INTEGRANDS.items()})
