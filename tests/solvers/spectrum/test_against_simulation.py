"""The theory against really training in 300 dimensions: within 4 standard errors, or 2%."""

import pytest

import quenched as qn

isotropic = qn.Spectrum.isotropic
SQUARE, LOGISTIC = "(y - f)^2/2", "log(1 + exp(-y*f))"
TOBIT = "Piecewise((-log(Phi(-2*f)), y <= 0), (2*(y - f)^2, True))"
LAPLACE = qn.channels.likelihood("laplace", {"scale": 0.5})

CASES = {
    "linear": (SQUARE, isotropic(0.3, noise=0.2, outside=0.1), {}),
    "ridgeless": (SQUARE, isotropic(0, noise=0.2), {}),
    "sign": ("hard_margin", isotropic(labels="sign"), {}),
    "random": ("Max(0, 1 - y*f)^2", isotropic(labels="random"), {}),
    "noisy sign": (LOGISTIC, isotropic(0.1, labels="sign(f + 0.3*z)"), {}),
    "absolute value": (SQUARE, isotropic(0.5, labels="Abs(f)"), {"intercept": True}),
    "probit": ("probit", isotropic(labels="probit"), {"estimator": "bayes"}),
    "logistic": (LOGISTIC, isotropic(0.2, labels="logistic", signal=4), {}),
    "poisson": ("poisson", isotropic(2, labels="poisson", signal=0.5), {"loss": "(f - y)^2"}),
    "laplace": ("huber", isotropic(0.5, labels=LAPLACE), {"parameters": {"C": 1, "delta": 0.5}}),
    "rare class": (LOGISTIC, isotropic(0.1, labels="sign(f - 1.28)"), {"intercept": True}),
    "censored": (TOBIT, isotropic(labels="Max(0, f + z/2)"), {}),
}


def agree(theory, spectrum, size, options):
    options = {"estimator": "map"} | options
    solution = qn.solve(theory, spectrum, size, **options)
    measured = qn.simulate(theory, spectrum, [size], repeats=16, seed=0, **options)
    for name in ("test_error", "train_error", "overlap", "norm", "intercept"):
        if (predicted := getattr(solution, name)) is not None:
            allowed = max(4 * getattr(measured, f"{name}_se")[0], 0.02 * abs(predicted), 1e-6)
            assert getattr(measured, name)[0] == pytest.approx(predicted, abs=allowed), name


@pytest.mark.parametrize("case", CASES)
def test_each_channel(case):
    theory, spectrum, options = CASES[case]
    agree(theory, spectrum, 2, options)


def test_three_levels_with_a_teacher_from_another_prior():
    spectrum = qn.Spectrum.from_prior(
        [0.1, 0.01, 0.001], [0.001, 0.004, 0.002], degeneracies=[50, 100, 150], labels="sign"
    )
    agree(LOGISTIC, spectrum, 300, {})
