"""A named loss scores the label that h predicts, and an h that cannot be what was meant says so."""

import numpy as np
import pytest
from helpers import load_emitted, sine_table

import quenched as qn
from quenched.derivation.likelihood import read_likelihood
from quenched.derivation.prediction import link
from quenched.expressions import as_expression

X, Y = sine_table()
KERNEL = qn.kernels.RBF(2)
COUNTS = np.random.default_rng(1).poisson(40 * np.exp(0.3 * X[:, 0]))
OF_COUNTS = "(exp(f) - y)**2"


@pytest.mark.parametrize(
    ("h", "expected"),
    [
        *((name, "exp(f)" if name == "poisson" else "f") for name in qn.catalogue),
        ("n*exp(f) - y*f", "n*exp(f)"),
        ("log(1 + exp(f)) - y*f", "exp(f)/(1 + exp(f))"),
        ("y*exp(-f) + f", "exp(f)"),
        ("(y + r)*log(r + exp(f)) - y*f", "exp(f)"),
        ("f - y*log(f) - log(Heaviside(f))", "f"),
        ("log(1 + (y - exp(f))**2)", "exp(f)"),
        ("Max(0, Abs(y - 2*f) - e)", "2*f"),
        ("(y - Max(f, 0))**2", "Max(f, 0)"),
        ("(sqrt(y) - f)**2", "f**2"),
        ("5*f**2 - 10*y*f", "f"),
        ("Piecewise((-log(0.2 + 0.8*exp(-exp(f))), y < 0.5), (exp(f) - y*f, True))", "exp(f)"),
        ("-log(0.95*NormalPdf(y - 2*f) + 0.05*NormalPdf((y - 2*f - 10)/0.5)/0.5)", "2*f"),
        ("Max(0, 1 - (2*y - 1)*f)", "f"),
        ("(y - f)**2*exp(-f) + f", "f"),
        ("-log(NormalPdf(y - f)*Phi(3*(y - f)))", "f"),
        ("Piecewise((-log(Phi(f - y)), capped > 0), ((y - f)**2, True))", "f"),
    ],
)
def test_the_link_is_read_from_h(h, expected):
    assert link(read_likelihood(h)) == as_expression(expected)


@pytest.mark.parametrize("h", ["poisson", "exp(f) - y*f"])
def test_counts_are_scored_as_counts(h):
    pool, options = qn.Pool(X, COUNTS), {"kernel": KERNEL, "intercept": True}
    solution = qn.solve(h, pool, 60, **options)
    mean, variance = np.exp(solution.R + solution.V / 2), np.expm1(solution.V)
    assert solution.test_error == pytest.approx(np.mean((mean - COUNTS) ** 2 + variance * mean**2), rel=1e-4)
    rows = solution.rows()
    np.testing.assert_allclose(rows.prediction, mean, rtol=1e-4)
    np.testing.assert_allclose(rows.bias**2 + rows.variance, rows.error, rtol=1e-2)
    assert qn.solve(h, pool, 60, loss="absolute", **options).test_error == solution.average("Abs(exp(f) - y)")
    assert qn.solve(h, pool, 60, loss="(f - y)**2", **options).test_error > 1000
    left_out = qn.leave_one_out(h, pool, **options)
    assert left_out.error == pytest.approx(np.mean((np.exp(left_out.predictions) - COUNTS) ** 2))
    trained = qn.simulate(h, pool, [60], repeats=40, **options)
    assert abs(trained.test_error[0] - solution.test_error) < 3 * trained.test_error_se[0]


@pytest.mark.parametrize(
    ("data", "size", "kernel"),
    [
        (qn.Spectrum.isotropic(labels="poisson", signal=0.5), 1, None),
        (qn.Density(1, (0, 1), teacher="1 + x", labels="poisson"), 20, qn.kernels.RBF(1)),
    ],
)
def test_so_are_they_on_other_data(data, size, kernel):
    options = {"kernel": kernel, "estimator": "map"}
    solution = qn.solve("poisson", data, size, **options)
    assert solution.test_error == pytest.approx(solution.average(OF_COUNTS))
    plain, spelled = (
        qn.simulate("poisson", data, [size], repeats=2, loss=loss, **options) for loss in (None, OF_COUNTS)
    )
    assert plain.test_error == pytest.approx(spelled.test_error)


def test_a_link_may_hold_row_variables_and_parameters(tmp_path):
    theory, options = qn.derive("c*n*exp(f) - y*f", variables=["n"]), {"kernel": KERNEL, "parameters": {"c": 4}}
    exposure = np.random.default_rng(2).uniform(5, 15, len(X))
    counts = np.random.default_rng(3).poisson(4 * exposure * np.exp(0.3 * X[:, 0]))
    pool = qn.Pool(X, counts, variables={"n": exposure})
    solution = qn.solve(theory, pool, 60, **options)
    assert solution.test_error == pytest.approx(solution.average("(c*n*exp(f) - y)**2"))
    exported = load_emitted(theory, tmp_path).solve(KERNEL(X), counts, 60, {"c": 4}, variables={"n": exposure})
    assert exported.test_error == pytest.approx(solution.test_error, rel=1e-3)
    left_out = qn.leave_one_out(theory, pool, **options)
    assert left_out.error == pytest.approx(np.mean((4 * exposure * np.exp(left_out.predictions) - counts) ** 2))
    assert qn.select(theory, pool, {"c": [4]}, kernel=KERNEL).best_score == left_out.error
    trained = qn.simulate(theory, pool, [60], repeats=30, **options)
    assert abs(trained.test_error[0] - solution.test_error) < 3 * trained.test_error_se[0]
    alike = qn.Pool(X, counts, variables={"n": np.full(len(X), 10)})
    by_row = qn.solve(theory, alike, 60, sampling="population", **options)
    plain = qn.solve("40*exp(f) - y*f", qn.Pool(X, counts), 60, sampling="population", kernel=KERNEL)
    assert by_row.test_error_std == pytest.approx(plain.test_error_std, rel=1e-3)


def test_an_energy_that_predicts_no_label_says_so():
    with pytest.warns(qn.TheoryWarning, match="No one prediction of y"):
        qn.solve("y**2*exp(-2*f)/2 + f", qn.Pool(X, Y), 15, kernel=KERNEL)


@pytest.mark.filterwarnings("ignore:Size 15")
@pytest.mark.parametrize(
    ("h", "advice"),
    [
        ("Heaviside(y*f - 1)", r"write -log\(Heaviside\(f\*y - 1\)\)"),
        ("Phi(y*f)", "write -log"),
        ("NormalPdf(y - f)", "write -log"),
        ("log(1 + exp(y*f))", "Check its signs"),
    ],
)
def test_a_probability_given_as_an_energy_is_pointed_out(h, advice):
    pool = qn.Pool(X[:20], np.sign(Y[:20]))
    for run in (qn.learning_curve, lambda *given, kernel: qn.simulate(*given, kernel=kernel, repeats=2)):
        with pytest.warns(qn.TheoryWarning, match=advice):
            result = run(h, pool, [15], kernel=KERNEL)
        assert any("rewards wrong predictions" in text for text in result.warnings)
    with pytest.warns(qn.TheoryWarning, match=advice):
        qn.leave_one_out(h, pool, kernel=KERNEL)


@pytest.mark.parametrize("h", ["(y - f**2)**2", "(y - Abs(f))**2 + y"])
@pytest.mark.parametrize("data", [qn.Pool(X, Y**2 + 1), qn.Density(1, (0, 1), teacher="1 + x", noise=0.01)])
def test_a_symmetric_start_is_named(h, data):
    with pytest.raises(qn.ConvergenceError, match=r"same at f and -f.*-log\(Heaviside\(f\)\)"):
        qn.solve(h, data, 60, kernel=KERNEL, estimator="map")


def test_the_way_out_of_a_symmetric_start_works():
    labels = (Y / 3 + 1.5) ** 2
    solution = qn.solve("(y - f**2)**2 - log(Heaviside(f))", qn.Pool(X, labels), 60, kernel=KERNEL)
    assert solution.test_error < labels.var()
