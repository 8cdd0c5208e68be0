"""How h is written changes no prediction, and an h with no minimum is refused however well it hides."""

import numpy as np
import pytest
from helpers import load_emitted, sine_table

import quenched as qn

X, Y = sine_table()
KERNEL = qn.kernels.RBF(2)


def results(h, estimator):
    pool = qn.Pool(X[:50], np.sign(Y[:50]) if qn.derive(h).likelihood.is_classification else Y[:50])
    options = {"kernel": KERNEL, "estimator": estimator}
    found = qn.solve(h, pool, 15, **options), qn.simulate(h, pool, [15], repeats=2, **options)
    left_out = qn.leave_one_out(h, pool, **options)
    errors = [found[0].test_error, found[0].train_error, found[1].test_error[0], *left_out.predictions]
    return errors, np.array(
        [found[0].free_energy * 49 / 50 / 15, found[1].free_energy[0] / 15, left_out.free_energy / 50]
    )


@pytest.mark.parametrize("estimator", ["bayes", "map"])
@pytest.mark.parametrize(
    ("spelled", "plain", "constant"),
    [
        ("3*sqrt(y**2 - 2*y*f + f**2)", "3*Abs(y - f)", 0),
        ("3*Abs(y - f) + 1e17", "3*Abs(y - f)", 1e17),
        ("log(1 + exp(-y*f)) + 1e17", "log(1 + exp(-y*f))", 1e17),
        ("pi*(log(1 + exp(-y*f))/pi + 1/pi)", "log(1 + exp(-y*f))", 1),
        ("Max(1e17, 1e17 + 1 - y*f)", "Max(0, 1 - y*f)", 1e17),
    ],
)
def test_a_spelling_changes_only_the_free_energy(spelled, plain, constant, estimator):
    (errors, energies), (expected, plain_energies) = results(spelled, estimator), results(plain, estimator)
    assert errors == pytest.approx(expected, rel=1e-6)
    assert energies == pytest.approx(plain_energies + constant, rel=1e-6)


@pytest.mark.parametrize(
    ("spelled", "plain"),
    [
        ("sqrt(9*y**2 - 18*y*f + 9*f**2)", "3*Abs(y - f)"),
        ("(y**2 - 2*y*f + f**2)**0.75", "Abs(y - f)**1.5"),
        ("sqrt(exp(2*f) - 2*y*exp(f) + y**2)", "Abs(y - exp(f))"),
        ("sqrt(1 - 2*y*f + y**2*f**2)", "Abs(1 - y*f)"),
        ("sqrt(y**2 - 2*y*f + f**2 + 1e-20)", "sqrt((y - f)**2 + 1e-20)"),
        ("log(1 + y**2 - 2*y*f + f**2)", "log(1 + (y - f)**2)"),
    ],
)
def test_squares_are_gathered(spelled, plain):
    assert qn.derive(spelled).energy == qn.derive(plain).energy


def test_a_loss_is_gathered_too():
    options = {"kernel": KERNEL, "parameters": {"noise": 0.1}}
    found = [
        qn.solve("gaussian", qn.Pool(X, Y), 15, loss=loss, **options)
        for loss in ("sqrt(y^2 - 2*y*f + f^2)", "absolute")
    ]
    assert found[0].test_error == pytest.approx(found[1].test_error, rel=1e-12)


def test_the_exported_solver_sets_the_constant_aside(tmp_path):
    solver = load_emitted(qn.derive("log(1 + exp(-y*f)) + c"), tmp_path)
    plain, raised = (solver.solve(KERNEL(X), np.sign(Y), 15, {"c": c}) for c in (0, 1e17))
    assert raised.test_error == pytest.approx(plain.test_error, rel=1e-6)
    assert raised.free_energy == pytest.approx(15e17 * 120 / 119)


@pytest.mark.parametrize(
    ("h", "moves"),
    [
        ("5*(y - f)**2 + y", True),
        ("5*f**2 - 10*y*f", True),
        ("2*Max(y, f) - f", True),
        ("exp(f) - y*f", False),
        ("y*(y - f)**2", False),
        ("(y - f)**2*(1 + Heaviside(y - 100)*Heaviside(101 - y))", False),
        ("Abs(y - f) - exp(-(f - 1000)**2)", False),
        ("-log(0.01 + exp(-1000*(y - exp(f))**2))", False),
    ],
)
def test_which_energies_move_with_their_labels(h, moves):
    likelihood = qn.derive(h).likelihood
    assert (likelihood.moves_with_labels, likelihood.depends_on_residual) == (moves, False)


@pytest.mark.parametrize(("h", "even"), [("(y - f**2)**2 + y", True), ("Min(1e6*(y - 2*f)**2, 1)", False)])
def test_which_energies_are_even(h, even):
    assert qn.derive(h).likelihood.is_even == even


@pytest.mark.parametrize(
    "h",
    [
        "1e-12*f**3 + (y - f)**2",
        "1e-300*f**3 + log(cosh(y - f))",
        "(y - f)**2 - 1e-12*Abs(f)**2.01",
        "(y - f)**2 - 1e-40*log(cosh(f))**3",
        "(y - f)**2 - 1e-70/Abs(f)",
        "(y - f)**2 + 1e-12*log(Abs(f))",
    ],
)
def test_no_coefficient_hides_a_missing_minimum(h):
    with pytest.raises(qn.InputError, match="no minimum"):
        qn.derive(h, estimator="map")


@pytest.mark.parametrize("h", ["(f + 1)**3 - f**3 - f**2 - y*f", "(y - f)**2 - log(1 + exp(f))", "Abs(y - f)**0.01"])
def test_terms_that_fall_may_still_leave_a_minimum(h):
    assert np.isfinite(qn.derive(h, estimator="map").compile().pointwise(0.3, 0.5, 1.0).value)


def test_poles_may_cancel():
    assert qn.derive("(y - f)**2 + log(Abs(f)) - log(Abs(tanh(f)))", estimator="map").estimator == "map"


def test_a_small_parameter_hides_none_either(tmp_path):
    theory = qn.derive("a*f**4 + (y - f)**2")
    with pytest.raises(qn.InputError, match="no minimum"):
        theory.compile({"a": -1e-30})
    with pytest.raises(ValueError, match="diverges"):
        load_emitted(theory, tmp_path).solve(KERNEL(X), Y, 15, {"a": -1e-30})


def test_an_energy_that_is_undefined_at_some_labels_has_no_symmetry():
    assert not qn.derive("(log(y/(1 - y)) - f)^2").likelihood.moves_with_labels
