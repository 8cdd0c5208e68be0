"""Observables and two-point results against Gaussian conditioning with explicit matrices."""

import itertools

import numpy as np
import pytest
import sympy as sp

import quenched as qn
from quenched.replicas import GaussianAverage

MEAN, LABELS = np.array([0.3, -0.2]), np.array([1.0, 0.4])
THERMAL, DISORDER = np.array([[0.6, 0.25], [0.25, 0.9]]), np.array([[0.4, -0.1], [-0.1, 0.3]])
VALUES = {"m": 7, "R": 0.3, "R2": -0.2, "y": 1.0, "y2": 0.4, "G": 0.6, "G2": 0.9, "G12": 0.25}
VALUES |= {"V": 0.4, "V2": 0.3, "V12": -0.1}

_nodes, _weights = np.polynomial.hermite_e.hermegauss(5)
_grid = np.array(list(itertools.product(range(5), repeat=2)))
CAVITY = MEAN + _nodes[_grid] @ np.linalg.cholesky(DISORDER).T
WEIGHTS = (_weights[_grid] / _weights.sum()).prod(axis=1)


def value(theory, name, **more):
    numbers = VALUES | more
    expr = theory.observables.equations[name]
    return float(expr.xreplace({symbol: numbers[symbol.name] for symbol in expr.free_symbols}))


@pytest.mark.parametrize("estimator", ["bayes", "map"])
def test_errors_for_a_quadratic_with_a_row_variable(estimator):
    theory = qn.derive("s*(f - 2*y)**2/2 + f/3", estimator=estimator, variables=["s"])
    curvature = np.array([1.5, 0.7])
    force, rows = 2 * curvature * LABELS - 1 / 3, {"s": 1.5, "s'": 0.7}

    def residuals(trained):
        precision = np.linalg.inv(THERMAL)
        posterior = np.linalg.inv(precision + np.diag(curvature * trained))
        return (CAVITY @ precision + force * trained) @ posterior - LABELS, posterior

    test, (one, posterior), both = (CAVITY - LABELS) ** 2, residuals([1, 0]), residuals([1, 1])[0]
    expected = {
        "test_error": WEIGHTS @ test[:, 0],
        "test_error_covariance": WEIGHTS @ test.prod(axis=1) - (WEIGHTS @ test).prod(),
        "train_error": WEIGHTS @ one[:, 0] ** 2,
        "train_posterior_variance": posterior[0, 0],
        "train_error_square": WEIGHTS @ one[:, 0] ** 4,
        "train_error_pair": WEIGHTS @ (both**2).prod(axis=1),
    }
    assert {name: value(theory, name, **rows) for name in expected} == pytest.approx(expected)


def test_free_energy_correction_against_explicit_replicas():
    theory, noise, m = qn.derive("(y - f)**2/(2*noise)"), 20.0, VALUES["m"]
    variances = noise + np.diag(THERMAL)
    errors = (MEAN - LABELS) ** 2 + np.diag(DISORDER)

    def cumulants(size):
        """The covariances of H and H0 between the two points, for a whole number of replicas."""
        eye, ones = np.eye(size), np.ones((size, size))
        mean, covariance = np.kron(MEAN, np.ones(size)), np.kron(THERMAL, eye) + np.kron(DISORDER, ones)
        labels, at = np.kron(LABELS, np.ones(size)), [np.diag(unit) for unit in np.eye(2)]
        forms = [np.kron(at[i], m * (eye - ones * errors[i] / variances[i]) / variances[i]) for i in range(2)]
        forces = [np.kron(at[i], eye) @ labels * -m / variances[i] for i in range(2)]

        def weigh(chosen):
            keep = np.kron(chosen, np.ones(size)) > 0
            total, gap = covariance[np.ix_(keep, keep)] + noise * np.eye(keep.sum()), (labels - mean)[keep]
            gain = np.linalg.solve(total, covariance[keep]).T
            weight = np.exp(-gap @ np.linalg.solve(total, gap) / 2) / np.sqrt(np.linalg.det(total / noise))
            return weight, mean + gain @ gap, covariance - gain @ covariance[keep]

        def trial(i, mean, covariance):
            return (np.trace(forms[i] @ covariance) + mean @ forms[i] @ mean) / 2 + forces[i] @ mean

        singles = [weigh(unit) for unit in np.eye(2)]
        own = m**2 * (weigh([1, 1])[0] - singles[0][0] * singles[1][0])
        mixed = -m * sum(s[0] * (trial(1 - i, *s[1:]) - trial(1 - i, mean, covariance)) for i, s in enumerate(singles))
        slopes = [form @ mean + force for form, force in zip(forms, forces, strict=True)]
        trials = np.trace(forms[0] @ covariance @ forms[1] @ covariance) / 2 + slopes[0] @ covariance @ slopes[1]
        return own / (2 * m) - (own - mixed + trials) / 2

    sizes = np.arange(1, 11)
    to_zero = [np.prod([k / (k - size) for k in sizes if k != size]) for size in sizes]
    expected = np.dot(to_zero, [cumulants(size) / size for size in sizes])
    assert value(theory, "free_energy_correction", noise=noise) == pytest.approx(expected, rel=1e-5)


def test_the_correction_at_zero_temperature():
    warm, cold = (qn.derive("(y - f)**2/(2*noise)", estimator=estimator) for estimator in ("bayes", "map"))
    eps = 1e-8
    cooled = {name: eps * VALUES[name] for name in ("G", "G2", "G12")}
    found = eps * value(warm, "free_energy_correction", noise=eps / 2, **cooled)
    assert found == pytest.approx(value(cold, "free_energy_correction", noise=0.5), rel=1e-6)


def test_the_cavity_estimator_undoes_a_logistic_example():
    f = np.linspace(-12, 12, 2001)
    weights = np.exp(-((f - 0.3) ** 2) / 1.4) / (1 + np.exp(-f))
    weights /= weights.sum()
    slope = -1 / (1 + np.exp(f))
    posterior = {
        "<f>": weights @ f,
        "<h'>": weights @ slope,
        "<h''>": weights @ (-slope * (1 + slope)),
        "var(h')": weights @ slope**2 - (weights @ slope) ** 2,
        "cov(f,h')": weights @ (f * slope) - (weights @ f) * (weights @ slope),
    }
    theory = qn.derive("logistic")
    assert value(theory, "cavity_mean", **posterior) == pytest.approx(0.3)
    assert value(theory, "cavity_variance", **posterior) == pytest.approx(0.7)
    assert "free_energy_correction" not in theory.observables.equations


def test_the_training_error_of_a_closed_potential():
    theory = qn.derive("hard_margin")
    average = theory.observables.equations["train_error"]
    assert isinstance(average, GaussianAverage)
    point = {theory.symbols["y"]: 1, theory.symbols["G"]: sp.Rational(1, 2)}
    assert [average.expr.subs(point).subs(average.variable, w) for w in (-2, 3)] == [0, 4]
