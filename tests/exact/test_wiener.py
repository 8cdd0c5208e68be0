import numpy as np
import pytest
import sympy as sp
from mpmath import mp

import quenched as qn
from quenched.exact import chain, gaps, variational, wiener


@pytest.mark.parametrize("m", [0, 1, 2.5, 40, 10**9])
def test_finite_sizes(m):
    with mp.workdps(40):
        size = mp.mpf(m)
        assert mp.almosteq(wiener.posterior_variance(m), (size + 3) / (3 * (size + 1) * (size + 2)), 1e-38)
        assert mp.almosteq(wiener.free_energy(m), size / 2 * (mp.log(2 * mp.pi) - mp.harmonic(size)), 1e-38)


def test_exact_side_against_explicit_matrices():
    rng, m, repeats = np.random.default_rng(0), 3, 20_000
    x, test = rng.random((repeats, m)), rng.random((repeats, 1))
    gram, cross = np.minimum(x[:, :, None], x[:, None, :]), np.minimum(x, test)
    variances = test[:, 0] - (cross * np.linalg.solve(gram, cross[..., None])[..., 0]).sum(axis=1)
    energies = np.linalg.slogdet(2 * np.pi * gram)[1] / 2
    for values, exact in ((variances, wiener.posterior_variance(m)), (energies, wiener.free_energy(m))):
        assert abs(values.mean() - exact) < 4 * values.std() / repeats**0.5


def test_one_third_against_one_quarter():
    m = 10**12
    assert float(m * wiener.posterior_variance(m)) == pytest.approx(1 / 3, rel=1e-11)
    assert float(m * wiener.variational_posterior_variance(m)) == pytest.approx(1 / 4, rel=1e-11)


@pytest.mark.parametrize("m", [1e-6, 0.5, 3])
def test_variational_side_solves_d10_and_d12(m):
    G = wiener.variational_posterior_variance(m)
    assert mp.almosteq(G, mp.tanh(mp.sqrt(m / G)) / (2 * mp.sqrt(m / G)), 1e-14)


@pytest.mark.parametrize("digits", [15, 35, 60])
def test_the_gap_by_two_routes(digits):
    with mp.workdps(digits):
        expected = -(1 - mp.log(4) + mp.euler) / 2
        for method in ("closed_form", "extrapolation"):
            assert abs(wiener.free_energy_gap(method=method) - expected) < mp.mpf(10) ** (1 - digits)
        assert mp.dps == digits


def test_the_determinant_against_the_kernel_on_a_grid():
    x, U = np.arange(1, 257) / 256, 7
    on_grid = np.linalg.slogdet(np.eye(256) + U * np.minimum.outer(x, x) / 256)[1]
    assert float(-2 * chain.log_partition(mp.mpf(U), 8)) == pytest.approx(on_grid, rel=1e-10)
    x -= 1 / 512
    at_midpoints = np.linalg.slogdet(np.eye(256) + U * np.minimum.outer(x, x) / 256)[1]
    assert float(variational.log_det().subs(variational.potential, U)) == pytest.approx(at_midpoints, rel=1e-4)


@pytest.mark.parametrize(
    ("module", "name", "spoiled", "moves"),
    [
        (variational, "log_det", lambda: 3 * sp.sqrt(variational.potential), "closed_form"),
        (
            variational,
            "_local",
            lambda name, true=variational._local: true(name) + variational.m * int(name == "free_energy"),
            "closed_form",
        ),
        (gaps, "free_energy", lambda true=gaps.free_energy: true() + variational.m, "closed_form"),
        (chain, "log_partition", lambda *arguments, true=chain.log_partition: 3 * true(*arguments), "extrapolation"),
    ],
)
def test_spoiling_one_route_leaves_the_other(module, name, spoiled, moves, monkeypatch):
    monkeypatch.setattr(module, name, spoiled)
    for home, cached in ((wiener, "_closed_gap"), (variational, "for_large_m"), (variational, "_log_det_for_large_m")):
        monkeypatch.setattr(home, cached, getattr(home, cached).__wrapped__)
    methods = ("closed_form", "extrapolation")
    assert [method for method in methods if abs(wiener.free_energy_gap(method=method) + 0.0955) > 1e-4] == [moves]


def test_corrections():
    with mp.workdps(30):
        assert mp.almosteq(wiener.free_energy_correction(), (6 - mp.pi**2) / 48, 1e-28)
        assert mp.almosteq(wiener.posterior_variance_correction() + 0.25, (18 + mp.pi**2) / 96, 1e-28)


@pytest.mark.parametrize("m", [-1, float("nan"), float("inf"), "3", None, [1, 2], 1j])
def test_bad_sizes_are_refused_and_leave_the_precision(m):
    before = mp.prec
    with pytest.raises(qn.InputError, match="m must be"):
        wiener.free_energy(m)
    assert mp.prec == before
