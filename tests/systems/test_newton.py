"""Newton's method from rough starts, and the point that it gives."""

import json
import math
import runpy

import numpy as np
import pytest
from families import LINE, Typed, curie_weiss, cusp, hopfield, sherrington_kirkpatrick
from scipy.optimize import brentq

from quenched import ConvergenceError, InputError
from quenched.codegen.bundling import bundle
from quenched.systems.point import solve_point


@pytest.mark.parametrize("start", [{}, {"q": 0.25}, {"q": 0.999}, {"q": 1}], ids=str)
def test_the_spin_glass_overlap(start):
    point = solve_point(sherrington_kirkpatrick(), {"beta": 2, "h": 0}, start)
    assert point["q"] == pytest.approx(0.530368, abs=1e-6)
    assert point.value == point["value"] == pytest.approx(-0.79239295, abs=1e-8)


def test_a_solution_on_a_bound_is_reached_exactly():
    assert solve_point(sherrington_kirkpatrick(), {"beta": 0.7, "h": 0}, {"q": 0.9})["q"] == 0


def test_a_triple_root_at_a_critical_point():
    assert abs(solve_point(curie_weiss(), {"beta": 1, "h": 0}, {"m": 0.8})["m"]) < 1e-5


@pytest.mark.parametrize("start", [-300.0, -3.0, -0.577, 0.0, 40.0])
def test_a_least_residual_that_is_not_a_root_is_passed(start):
    root = brentq(lambda x: x**3 - x - 2, 1, 2, xtol=1e-14)
    assert solve_point(cusp(), {"a": 1, "b": 2}, {"x": start})["x"] == pytest.approx(root, abs=1e-12)


def test_a_flow_leaves_an_unstable_solution_that_newton_would_take():
    def magnetisation(flows):
        family = Typed({"m": (-1, 1)}, lambda m: np.tanh(2 * m) - m, flows=flows)
        return solve_point(family, {}, {"m": 0.01})["m"]

    assert magnetisation(False) == pytest.approx(0, abs=1e-12)
    assert magnetisation(True) == pytest.approx(brentq(lambda m: np.tanh(2 * m) - m, 0.5, 1), abs=1e-10)


def test_no_state_outside_the_ranges_is_tried():
    def residuals(a, b, c):
        assert (a >= 0).all() and (a <= b).all() and (b <= 2).all() and (c <= -b).all()
        return [a - 1.5, np.log(b / 1.75), c + 1e5]

    ranges = {"a": (0, 2), "b": lambda a, **_: (a, 2), "c": lambda b, **_: (-np.inf, -b)}
    assert solve_point(Typed(ranges, residuals), {}).unknowns == pytest.approx({"a": 1.5, "b": 1.75, "c": -1e5})


def test_a_range_that_depends_on_a_parameter():
    point = solve_point(hopfield(), {"alpha": 0.05, "T": 0.4}, {"m": 0.95, "q": 0.95})
    assert point.unknowns == pytest.approx({"m": 0.966187, "q": 0.936682}, abs=1e-6)


@pytest.mark.parametrize(
    ("ends", "residual", "cause"),
    [
        (LINE, lambda x: x**2 + 1, "the residuals stop falling near x = "),
        ((0, 1), lambda x: x + 1, "x runs to its bound 0"),
        ((0, np.inf), lambda x: 1 / x, "x runs to infinity"),
        (LINE, lambda x: 1 - np.tanh(x), "x runs to infinity"),
        (LINE, lambda x: np.log(x - 5), "undefined at the start, x = 0"),
        (LINE, lambda x: 0 * x + 1e-20, "the residuals stop falling"),
    ],
    ids=["minimum", "bound", "infinity", "underflow", "undefined", "constant"],
)
def test_a_failure_names_its_cause(ends, residual, cause):
    with pytest.raises(ConvergenceError, match=cause):
        solve_point(Typed({"x": ends}, residual), {})


@pytest.mark.parametrize(
    ("init", "words"),
    [
        ({"m": 2}, "m has the range from -1 to 1, and cannot start at 2"),
        ({"q": 0}, "init names 'q', but the unknowns are m"),
        ({"m": math.nan}, "must be finite"),
        ([0.5], "init must map"),
    ],
    ids=["range", "name", "nan", "list"],
)
def test_a_bad_start_is_refused(init, words):
    with pytest.raises(InputError, match=words):
        solve_point(curie_weiss(), {"beta": 2, "h": 0}, init)


def test_a_point_shows_and_exports_itself():
    point = solve_point(sherrington_kirkpatrick(), {"beta": 0.5, "h": 0})
    assert json.loads(json.dumps(point.to_dict(), allow_nan=False))["quantities"] == {"replicon": pytest.approx(0.75)}
    assert list(point.to_frame()) == ["beta", "h", "q", "value", "replicon"]
    assert repr(point).startswith("Stationary point at beta = 0.5, h = 0") and "q" in point
    assert solve_point(point.family, point.parameters, point).unknowns == point.unknowns
    with pytest.raises(InputError, match="'entropy' is not the name"):
        point["entropy"]


def test_it_works_when_bundled_without_the_package(tmp_path):
    copied = bundle([("quenched.systems.newton", "find_root")], {})
    assert "quenched" not in copied.imports and not copied.undefined
    path = tmp_path / "alone.py"
    path.write_text(f"from __future__ import annotations\n{copied.imports}\n{copied.body}\n", encoding="utf-8")
    found = runpy.run_path(str(path))["find_root"](sherrington_kirkpatrick(), {"beta": 2, "h": 0}, {})
    assert found["q"] == pytest.approx(0.530368, abs=1e-6)
