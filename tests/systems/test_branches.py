"""Branches and their thresholds, against closed forms."""

import json
import math

import numpy as np
import pytest
from families import (
    LINE,
    Typed,
    average,
    blume_capel,
    curie_weiss,
    cusp,
    gardner,
    hopfield,
    hopfield_ground_state,
    sextic,
    sherrington_kirkpatrick,
)
from scipy.optimize import brentq, minimize_scalar
from scipy.special import erf, ndtr

from quenched import InputError, Interrupted, TheoryWarning
from quenched.systems.branch import Branch, follow
from quenched.systems.continuation import trace
from quenched.systems.point import solve_point


def close(expected, tolerance=1e-9):
    return pytest.approx(expected, abs=tolerance)


def line(residual, span, ends=LINE, start=None, **more):
    return follow(Typed({"x": ends}, residual, **more), "a", span, {}, None if start is None else {"x": start})


def capacity(kappa):
    return 1 / ((1 + kappa**2) * ndtr(kappa) + kappa * np.exp(-(kappa**2) / 2) / np.sqrt(2 * np.pi))


@pytest.fixture(scope="module")
def hysteresis():
    return follow(curie_weiss(), "h", (-1, 1), {"beta": 2}, {"m": -0.9})


@pytest.fixture(scope="module")
def in_a_field():
    return follow(sherrington_kirkpatrick(), "beta", (3, 0.5), {"h": 0.3}, {"q": 0.7})


def test_hysteresis_has_two_spinodals_and_a_transition(hysteresis):
    spinodal = math.sqrt(0.5) - math.atanh(math.sqrt(0.5)) / 2
    assert hysteresis.folds == close([spinodal, -spinodal]) and hysteresis.crossings == close([0])
    assert hysteresis.zeros(lambda point: point["m"] - 0.5) == close([math.atanh(0.5) / 2 - 0.5])
    assert (hysteresis.bifurcations, hysteresis.warnings, hysteresis.ending.kind) == ([], [], "complete")
    m = brentq(lambda m: m - math.tanh(2 * m), 0.5, 1, xtol=1e-14)
    assert [point["m"] for point in hysteresis.at(0)] == close([-m, 0, m])
    away = np.abs(hysteresis["m"] ** 2 - 0.5) > 1e-6
    assert (hysteresis.stable == (hysteresis["m"] ** 2 > 0.5))[away].all()


@pytest.mark.parametrize(("a", "span"), [(1, (-1000, 900)), (1e-3, (-2, 2.3))], ids=["wide", "narrow"])
def test_folds_that_are_close_together_are_not_stepped_over(a, span):
    branch, fold = follow(cusp(), "b", span, {"a": a}), 2 * (a / 3) ** 1.5
    assert branch.folds == close([fold, -fold], 1e-12) and branch.crossings == close([0])


@pytest.mark.parametrize("ends", [LINE, (0, np.inf)], ids=["pitchfork", "bound"])
def test_a_first_order_transition_lies_between_a_branch_and_the_one_that_it_meets(ends):
    branch = follow(sextic(ends), "a", (-1, 1), {"b": 1}, {"m": 1})
    assert (branch.folds, branch.crossings, branch.bifurcations) == (close([1 / 3]), close([1 / 4]), close([0]))
    assert branch.zeros("m") == close([0]) and branch.points[-1]["a"] == 1
    assert [point["m"] ** 2 for point in branch.at(0.25)] == close([1 / 2, 1 / 6, 0])
    assert branch.stable[[0, -1]].all() and not branch.stable[branch["m"] ** 2 < 0.3][0]


@pytest.mark.parametrize("ends", [LINE, (0, np.inf)], ids=["pitchfork", "bound"])
@pytest.mark.parametrize("b", [0.003, 0.01, 0.02])
def test_a_fold_beside_a_tricritical_point_is_not_stepped_over(ends, b):
    branch = follow(sextic(ends), "a", (-1, 1), {"b": b}, {"m": 1})
    assert (branch.folds, branch.bifurcations) == (close([b**2 / 3]), close([0]))
    assert not branch.stable.all()


@pytest.mark.parametrize("noise", [0, 1e-10])
def test_the_spin_glass_goes_on_as_a_paramagnet(noise):
    branch = follow(sherrington_kirkpatrick(noise), "beta", (3, 0.5), {"h": 0}, {"q": 0.7})
    assert branch.bifurcations == close([1], 1e-8) and branch.folds == branch.crossings == []
    assert branch.zeros("q") == branch.zeros("replicon") == branch.bifurcations
    assert branch.points[-1].unknowns == {"q": 0} and branch.points[-1]["beta"] == 0.5
    assert len(branch.at(branch.bifurcations[0])) == 1


def test_a_bifurcation_that_is_passed_changes_the_stability():
    branch = follow(curie_weiss(), "beta", (0, 3), {"h": 0})
    assert branch.bifurcations == close([1], 1e-8) and not branch["m"].any()
    assert (branch.stable == (branch["beta"] < 1 - 1e-6)).all()


@pytest.mark.parametrize("family", [curie_weiss, sherrington_kirkpatrick])
def test_a_small_field_leaves_no_transition(family):
    branch = follow(family(), "beta", (3, 0.5), {"h": 1e-5}, dict.fromkeys(family().unknowns, 0.9))
    assert branch.bifurcations == branch.folds == [] and (branch[family().unknowns[0]] > 0).all()


@pytest.mark.parametrize("span", [(3, 1), (1, 0.3), (1, 3), (3, 1.00003)], ids=str)
def test_a_span_may_end_on_a_transition(span):
    branch = follow(sherrington_kirkpatrick(), "beta", span, {"h": 0})
    assert branch["beta"][[0, -1]] == close(span) and branch.folds == []


def test_touching_a_bound_is_no_bifurcation():
    branch = follow(sherrington_kirkpatrick(), "h", (1, -1), {"beta": 0.5})
    assert branch.bifurcations == [] and branch.zeros("q") == close([0]) and branch["q"][0] == close(branch["q"][-1])


def test_an_unknown_may_come_closer_to_its_bound_than_rounding():
    branch = follow(curie_weiss(), "beta", (2, 1000), {"h": 0}, {"m": 0.9})
    assert branch.ending.kind == "complete" and branch.zeros(lambda point: 1 - point["m"]) == []


def test_the_hopfield_capacity():
    def load(y):
        return (erf(y) / y - 2 / math.sqrt(math.pi) * math.exp(-(y**2))) ** 2 / 2

    greatest = -minimize_scalar(lambda y: -load(y), bracket=(1, 1.5, 2)).fun
    branch = follow(hopfield_ground_state(), "alpha", (0.01, 0.2), {}, {"m": 0.99, "r": 1})
    assert branch.folds == close([greatest]) and greatest == close(0.137906, 1e-6)
    assert branch.ending.kind == "returned" and "turns back" in repr(branch)


@pytest.mark.parametrize(("kappa", "span"), [(0, (0.5, 3)), (0.5, (0.01, 30))], ids=["0", "0.5"])
def test_gardners_capacity_is_a_fold(kappa, span):
    branch = follow(gardner(), "alpha", span, {"kappa": kappa})
    assert branch.folds == close([capacity(kappa)]) and "q runs to its bound 1 at alpha" in repr(branch)


@pytest.mark.parametrize(
    "residual",
    [
        lambda x, a: a - 2 + 1 / np.sqrt(x) + 3 / x,
        lambda x, a: a - 2 + np.exp(2 - x),
        lambda x, a: a - 2 + np.log(x) / x,
    ],
    ids=["powers", "exponential", "logarithm"],
)
def test_an_unknown_that_runs_to_infinity_gives_a_fold(residual):
    branch = line(residual, (1.8, 3), (3, np.inf))
    assert branch.folds == close([2]) and branch.ending.message.startswith("x runs to infinity")


@pytest.mark.parametrize("noise", [1e-14, 1e-13])
def test_noise_beside_a_capacity_makes_no_second_fold(noise):
    assert follow(gardner(noise), "alpha", (1.5, 3), {"kappa": 0}).folds == close([2], 1e-7)


@pytest.mark.parametrize("b", [1e-2, 1e-3])
def test_a_fold_just_short_of_a_bound_is_kept(b):
    branch = follow(sextic((0, np.inf)), "a", (-1, 1), {"b": b}, {"m": 1})
    assert branch.folds == close([b**2 / 3], 1e-12) and branch.bifurcations == close([0])


def test_a_bound_with_nothing_beyond_ends_the_branch():
    branch = follow(curie_weiss((0, 1)), "h", (1, -1), {"beta": 0.5})
    assert branch.folds == [] and branch.zeros("m") == close([0])
    assert "the branch ends: m reaches its bound 0 at h = 0" in repr(branch)


@pytest.mark.parametrize(
    ("residual", "ends", "words"),
    [
        (lambda x, a: x - (a > 1), LINE, "stops early, at a = 0.9999"),
        (lambda x, a: x - a + 0 * np.log(1 - a), LINE, "at a = 1: the equations are undefined|at a = 0.99999"),
        (lambda x, a: a - 2 + 1 / np.log(x), (1, np.inf), "x runs to infinity, and can be followed no further"),
    ],
    ids=["jump", "undefined", "creeping"],
)
def test_a_branch_that_stops_early_says_so(residual, ends, words):
    with pytest.warns(TheoryWarning, match=words):
        branch = line(residual, (0, 3), ends)
    assert branch.ending.kind == "stalled" and branch.folds == [] and "warning" in repr(branch)


def test_zeros_that_signs_at_the_nodes_do_not_show():
    branch = line(lambda x, a: x - a, (0, 3))
    assert branch.zeros(lambda point: (point["x"] - 1.234) ** 2 - 1e-8) == close([1.2339, 1.2341])
    assert branch.zeros(lambda point: (point["x"] - 1.234) ** 2) == close([1.234], 1e-7)
    assert branch.zeros(lambda point: point["x"] * (point["x"] - 3)) == [0, 3]
    assert branch.zeros(lambda point: 1 / (point["x"] - 1.234)) == branch.zeros(lambda point: 0.0) == []


def test_segments_of_two_families_are_spliced_at_a_margin():
    first = Typed({"x": LINE}, lambda x, a: x - a, margins=lambda x, a: {"room": 2 - x**2})
    second = Typed({"y": LINE}, lambda y, a: y - a**2, margins=lambda y, a: {"height": y - 2})
    head = trace(solve_point(first, {"a": 0}), "a", (0, 3))
    assert (head.ending.kind, head.ending.name, head.ending.at) == ("margin", "room", close(math.sqrt(2)))
    tail = trace(solve_point(second, {"a": 3}), "a", (3, 0)).reversed()
    branch = Branch([head, tail])
    assert branch.zeros("room") == branch.zeros(lambda point: point["a"] ** 2 - 2) == close([math.sqrt(2)])
    assert branch.zeros(lambda point: point["y"] - 4) == close([2]) and np.isnan(branch["y"][0])
    assert list(branch.to_frame()) == ["a", "x", "y", "value", "stable"]


def test_a_closed_loop_ends_where_it_began():
    start = solve_point(Typed({"x": LINE}, lambda x, a: x**2 + a**2 - 1), {"a": 0}, {"x": 1})
    branch = Branch([trace(start, "a", (-2, 2))])
    assert branch.folds == close([1, -1]) and "closes on itself" in branch.ending.message


def test_progress_and_interruption():
    seen = []
    follow(cusp(), "b", (-2, 2), {"a": -1}, progress=lambda *counts: seen.append(counts))
    assert seen == sorted(seen) and len(seen) > 10 and seen[-1] == (100, 100)

    def stop(done, total):
        if done > 50:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as caught:
        follow(cusp(), "b", (-2, 2), {"a": -1}, progress=stop)
    partial = caught.value.partial
    assert 0 < partial["b"][-1] < 0.3 and "interrupted" in partial.warnings[0]


@pytest.mark.parametrize("span", [(1, 1), (1,), 2, (0, math.inf), ("a", "b")], ids=str)
def test_a_bad_span_is_refused(span):
    with pytest.raises(InputError, match="The span of b"):
        follow(cusp(), "b", span, {"a": 1})


def test_a_branch_is_exported_and_drawn(hysteresis):
    from matplotlib.figure import Figure

    record = json.loads(json.dumps(hysteresis.to_dict(), allow_nan=False))
    assert record["folds"] == hysteresis.folds and record["columns"] == hysteresis.to_frame().to_dict("list")
    lines = hysteresis.plot(ax=Figure().subplots()).ax_.lines
    assert [line.get_linestyle() for line in lines[:3]] == ["-", "-", "--"]
    assert lines[2].get_xdata()[[0, -1]].tolist() == hysteresis.folds
    assert lines[-1].get_label() == "crossing at 0" and "<table>" in hysteresis._repr_html_()
    with pytest.raises(InputError, match="'energy' is not the name"):
        hysteresis.zeros("energy")


def test_the_de_almeida_thouless_line(in_a_field):
    from matplotlib.figure import Figure

    def replicon(beta, h):
        q = brentq(lambda q: average(lambda x: np.tanh(beta * x) ** 2, h, np.array(q)) - q, 1e-3, 1, xtol=1e-14)
        return 1 - beta**2 * average(lambda x: np.cosh(beta * x) ** -4.0, h, np.array(q))

    boundary = in_a_field.boundary("replicon", "h", (0, 1))
    assert boundary["h"][[0, -1]].tolist() == [0, 1] and boundary["beta"][0] == close(1, 1e-7)
    for h in (0.05, 0.3, 0.8):
        assert boundary.at(h) == close([brentq(replicon, 1, 5, args=(h,))])
    assert list(boundary.to_frame()) == list(boundary.to_dict()["columns"]) == ["h", "beta", "q", "value", "replicon"]
    assert boundary.plot(ax=Figure().subplots(), swap=True).ax_.get_xlabel() == "beta"
    assert (in_a_field.stable == (in_a_field["replicon"] > -1e-9)).all()


def test_a_line_of_folds_turns_at_its_cusp():
    boundary = follow(cusp(), "b", (-2, 2), {"a": 1}).boundary("fold", "a", (-1, 1.2), near=1)
    assert 27 * boundary["b"] ** 2 == close(4 * boundary["a"] ** 3, 1e-8)
    assert sorted(boundary.at(0.75)) == close([-0.25, 0.25])


def test_a_line_of_crossings_ends_at_its_critical_point(hysteresis):
    boundary = hysteresis.boundary("crossing", "beta", (0.5, 2))
    assert boundary["h"] == close(0) and boundary.endings[0].at == close(1, 1e-4)
    assert "merge at a critical point" in repr(boundary)


def test_a_continuous_transition_as_a_boundary():
    boundary = follow(blume_capel(), "T", (0.3, 0.8), {"D": 0.2}, {"m": 1}).boundary("bifurcation", "D", (0.2, 0.4))
    assert boundary["T"] * (2 + np.exp(boundary["D"] / boundary["T"])) == close(2, 1e-8)
    assert boundary["D"][[0, -1]].tolist() == [0.2, 0.4]


@pytest.mark.slow
def test_a_capacity_as_a_boundary():
    boundary = follow(gardner(), "alpha", (0.5, 3), {"kappa": 0}).boundary("fold", "kappa", (0, 1))
    assert boundary["alpha"] == close(capacity(boundary["kappa"]), 1e-8) and boundary["kappa"][-1] == 1


def test_branches_that_never_meet_are_joined():
    magnet, paramagnet = (follow(sextic(LINE), "a", (0.1, 0.5), {"b": 1}, {"m": m}) for m in (1, 0))
    assert magnet.crossings == [] and magnet.join(paramagnet).crossings == close([1 / 4])
    assert len(magnet.join(paramagnet).at(0.1)) == 3


@pytest.mark.slow
def test_the_hopfield_phase_diagram():
    def states(T):
        starts = ({"m": 0.99, "q": 0.99}, {"m": 0, "q": 0.9})
        retrieval, glass = (follow(hopfield(), "alpha", (0.005, 0.15), {"T": T}, start) for start in starts)
        return retrieval.join(glass)

    cold, warm = states(0.3), states(0.5)
    assert cold.crossings == close([0.045], 1e-3) and len(cold.at(0.005)) == 3
    assert cold.boundary("fold", "T", (0.3, 0.5)).at(0.5) == close(warm.folds)
    assert cold.boundary("crossing", "T", (0.3, 0.5)).at(0.5) == close(warm.crossings)
    with pytest.raises(InputError, match="must agree"):
        cold.join(warm)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("fold", "beta", (1, 3)), "Pick one with near="),
        (("bifurcation", "beta", (1, 3)), "has no bifurcation"),
        (("crossing", "h", (1, 3)), "Those are: beta"),
        (("crossing", "beta", (3, 4)), "beta = 2, so the span"),
    ],
    ids=["two", "none", "parameter", "span"],
)
def test_a_boundary_that_cannot_be_followed_is_refused(hysteresis, arguments, words):
    with pytest.raises(InputError, match=words):
        hysteresis.boundary(*arguments)


def test_an_interrupted_boundary_keeps_its_points(in_a_field):
    def stop(done, total):
        if done > 75:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as caught:
        in_a_field.boundary("replicon", "h", (0.3, 1), progress=stop)
    assert 0.6 < caught.value.partial["h"][-1] < 0.8
