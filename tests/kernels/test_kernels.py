import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as sk

import quenched as qn
from quenched import kernels

X = np.random.default_rng(0).normal(size=(70, 3))
Y = np.random.default_rng(1).normal(size=(5, 3))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (kernels.RBF(1.3), sk.RBF(1.3)),
        (2 * kernels.RBF([1, 2, 3]), 2 * sk.RBF([1, 2, 3])),
        (kernels.RBF(0.05), sk.RBF(0.05)),
        *[(kernels.Matern(1.3, nu=nu), sk.Matern(1.3, nu=nu)) for nu in (0.5, 1.5, 2.5, 0.9, 4)],
        (kernels.Linear(amplitude=3), sk.DotProduct(0)),
        (kernels.Polynomial(3, offset=1 / 3, amplitude=27), sk.DotProduct(1) ** 3),
        (kernels.as_kernel(sk.RationalQuadratic()), sk.RationalQuadratic()),
    ],
    ids=repr,
)
def test_agrees_with_scikit_learn(ours, theirs):
    assert_allclose(ours(X, Y), theirs(X, Y), rtol=1e-9, atol=1e-12)
    assert_allclose(ours(X), theirs(X), rtol=1e-9, atol=1e-12)
    assert_allclose(ours.diagonal(X), theirs.diag(X), rtol=1e-12)


def test_rbf_keeps_its_digits_far_from_the_origin():
    shifted = np.round(X * 1024) / 1024
    assert_allclose(kernels.RBF(1.0)(shifted + 2.0**30), kernels.RBF(1.0)(shifted), atol=1e-13)


@pytest.mark.parametrize("scale", [0.03, 0.1, 0.29, 0.31, 2.0])
def test_periodic_rbf_is_the_sum_over_images(scale):
    offsets = X[:, None, :2] - Y[None, :, :2]
    images = np.exp(-0.5 * ((offsets[..., None] + np.arange(-40, 41)) / scale) ** 2).sum(axis=-1).prod(axis=-1)
    assert_allclose(kernels.PeriodicRBF(scale)(X[:, :2], Y[:, :2]), images, atol=1e-13, rtol=1e-12)


@pytest.mark.parametrize("kernel", [2 * kernels.PeriodicRBF(0.1), 3 * kernels.PeriodicWiener()], ids=repr)
def test_fourier_eigenvalues_are_the_kernels_transform(kernel):
    grid = np.arange(4096) / 4096
    transform = np.fft.rfft(kernel([0.0], grid)[0]).real / len(grid)
    assert_allclose(kernel.fourier_eigenvalues(np.arange(8)), transform[:8], atol=1e-7)


def test_wiener():
    assert_allclose(kernels.Wiener()([0.2, 0.5]), [[0.2, 0.2], [0.2, 0.5]])


def test_parameters_can_be_replaced():
    assert kernels.Matern(1, nu=2.5).replace(length_scale=2) == kernels.Matern(2, nu=2.5)
    assert_allclose(kernels.as_kernel(sk.RBF(1)).replace(length_scale=2)(X), sk.RBF(2)(X))


def test_a_lambda_pickles():
    kernel = pickle.loads(pickle.dumps(kernels.as_kernel(lambda a, b: a @ b.T)))
    assert_allclose(kernel(X, Y), X @ Y.T)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kernels.RBF(0), "above 0"),
        (lambda: kernels.RBF(1, amplitude=-1), "amplitude"),
        (lambda: kernels.RBF([1, 2])(X), "2 length scales, but the data have 3"),
        (lambda: kernels.RBF(1).replace(width=2), "no parameter width"),
        (lambda: kernels.Wiener()([-1, 1]), "at least 0"),
        (lambda: kernels.Wiener()(X), "one input"),
        (lambda: kernels.Polynomial(1.5), "whole number"),
        (lambda: kernels.as_kernel("rbf"), "RBF"),
        (lambda: kernels.as_kernel(None), "kernel is needed"),
        (lambda: kernels.as_kernel([[1, 2], [0, 1]]), "not symmetric"),
        (lambda: kernels.as_kernel(lambda a, b: 1.0)(X), "70 x 70"),
        (lambda: kernels.as_kernel(sk.RBF() + sk.WhiteKernel()), "noise"),
        (lambda: qn.Pool(X, np.ones(3)), "70 rows, but y has 3"),
        (lambda: qn.Pool([[1], [np.nan]], [1, 2]), "nan at index 1, 0"),
        (lambda: qn.Pool([[1], [2]], ["a", "b"]), "real numbers"),
        (lambda: qn.Pool([[1]], [1]), "at least 2 rows"),
        (lambda: qn.Pool(None, [1, 2]).gram(kernels.RBF(1)), "no inputs"),
        (lambda: qn.Pool(None, [1, 2]).gram(np.eye(3)), "3 rows, but the Pool has 2"),
        (lambda: qn.Pool(pd.DataFrame(Y), pd.Series(range(5))[::-1]), "different orders"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(qn.InputError, match=cause):
        call()
