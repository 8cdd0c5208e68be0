import pytest

import quenched as qn
from quenched.solvers.spectrum.problem import SpectrumProblem

PHASE_RETRIEVAL = "-log(NormalPdf((y - f)/s)/s + NormalPdf((y + f)/s)/s)"
MAGNITUDES = qn.Spectrum.isotropic(ridge=1, labels="Abs(f + 0.02*z)")
OPTIONS = {"parameters": {"s": 0.02}, "loss": "(Abs(f) - y)^2", "tolerance": 1e-3}


def test_a_lower_branch_near_the_teacher_is_reported():
    with pytest.warns(qn.TheoryWarning, match=r"0\.766 at overlap 0\.995, against 0\.781 at overlap 0\.756 here"):
        curve = qn.learning_curve(PHASE_RETRIEVAL, MAGNITUDES, [1.12], **OPTIONS)
    (other,) = curve[0].other_branches
    assert (curve[0].overlap, other.overlap) == pytest.approx((0.756, 0.9946), abs=2e-4)
    assert other.norm == pytest.approx(other.overlap, abs=1e-4)  # Nishimori
    assert other.warnings == []
    assert curve.rescaled(3)[0].other_branches[0].test_error == pytest.approx(3 * other.test_error)


@pytest.mark.slow
def test_the_other_branch_can_be_followed_until_it_is_the_higher():
    with pytest.warns(qn.TheoryWarning, match="Another branch"):
        (other,) = qn.solve(PHASE_RETRIEVAL, MAGNITUDES, 1.12, **OPTIONS).other_branches
    lower = qn.solve(PHASE_RETRIEVAL, MAGNITUDES, 1.12, init=other, **OPTIONS)
    assert (lower.overlap, lower.other_branches[0].overlap) == pytest.approx((0.9946, 0.756), abs=2e-4)
    with pytest.warns(qn.TheoryWarning, match=r"at overlap 0\.6\d+, against .* at overlap 0\.9"):
        qn.solve(PHASE_RETRIEVAL, MAGNITUDES, 1.1, init=other, **OPTIONS)


@pytest.mark.parametrize(("ridge", "estimator", "signal"), [(1, "bayes", 1), (0, "map", 1), (1, "bayes", 0)])
def test_one_branch_reached_twice_is_not_two(ridge, estimator, signal):
    data = qn.Spectrum.isotropic(ridge, noise=0.1 * signal, signal=signal)
    curve = qn.learning_curve("student_t", data, [3, 4], estimator=estimator, parameters={"nu": 3, "scale": 0.3})
    assert [solution.other_branches for solution in curve] == [(), ()]


def test_a_convex_energy_is_solved_once(monkeypatch):
    monkeypatch.delattr(SpectrumProblem, "_rival")
    assert qn.solve("logistic", qn.Spectrum.isotropic(labels="sign"), 2, estimator="map").other_branches == ()
