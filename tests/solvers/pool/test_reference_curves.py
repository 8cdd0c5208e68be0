"""Predictions on the benchmark tables, at default settings, against long runs of real training."""

import numpy as np
import pytest
from helpers import load_table, reference
from numpy.testing import assert_allclose

import quenched as qn


def predicted(row):
    return qn.learning_curve(
        row["likelihood"],
        qn.Pool(*load_table(row["table"], row["standardize_target"])),
        row["sizes"],
        estimator=row["estimator"],
        kernel=qn.kernels.RBF(row["length_scale"]),
        parameters=row["parameters"],
    )


@pytest.mark.filterwarnings("ignore:.*rows repeat the inputs")
@pytest.mark.parametrize("row", reference("curves"), ids=lambda row: f"{row['table']}-{row['likelihood'][:12]}")
def test_reference_curve(row):
    curve = predicted(row)
    expected = np.array(row["test_error"])
    if row["table"] == "wisconsin":
        # The first point has a test of its own.
        assert curve[0].warnings
        assert_allclose(curve.test_error[1:], expected[1:], atol=0.015)
    elif row["loss"] == "zero_one":
        assert_allclose(curve.test_error, expected, atol=0.015)
    else:
        assert_allclose(curve.test_error, expected, rtol=0.05 if row["table"] == "boston" else 0.03)
    large = curve.sizes >= 100
    assert_allclose(curve.test_error_std[large], np.array(row["test_error_std"])[large], rtol=0.35)


@pytest.mark.filterwarnings("ignore:.*rows repeat the inputs")
@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the theory is 0.028 too high: see docs/accuracy.md")
def test_hard_margin_on_25_rows_of_wisconsin():
    (row,) = (row for row in reference("curves") if row["table"] == "wisconsin")
    assert_allclose(predicted(row | {"sizes": row["sizes"][:1]}).test_error[0], row["test_error"][0], atol=0.015)


def test_low_rank_agrees_with_dense_on_3000_rows():
    X, y = load_table("abalone", True)
    problem = {"kernel": qn.kernels.RBF(5**0.5), "parameters": {"noise": 0.1}}
    pool = qn.Pool(X[:3000], y[:3000])
    low = qn.solve("gaussian", pool, 1000, method="low_rank", **problem)
    dense = qn.solve("gaussian", pool, 1000, method="dense", init=low, tolerance=1e-3, **problem)
    for name in ("test_error", "train_error", "posterior_variance", "free_energy"):
        assert_allclose(getattr(low, name), getattr(dense, name), rtol=0.01, err_msg=name)
