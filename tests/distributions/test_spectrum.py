import pickle

import numpy as np
import pytest

import quenched as qn


def test_from_gram_keeps_the_trace_and_the_power_of_the_labels():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((40, 5)), rng.standard_normal(40)
    spectrum = qn.Spectrum.from_gram(X @ X.T, y)
    assert spectrum.rank == 5
    assert spectrum.eigenvalues.sum() == pytest.approx((X**2).sum() / 40)
    assert spectrum.teacher_power == pytest.approx(np.mean(y**2))
    assert spectrum.outside == pytest.approx(np.linalg.lstsq(X, y)[1][0] / 40)


def test_a_teacher_from_a_prior_is_drawn_afresh():
    spectrum = qn.Spectrum.from_prior([1.0, 0.1], [0.5, 2.0], degeneracies=[2000, 3000])
    eigenvalues, teacher = spectrum.draw_modes(np.random.default_rng(0))
    assert eigenvalues.tolist() == [1.0] * 2000 + [0.1] * 3000
    assert [teacher[:2000].var(), teacher[2000:].var()] == pytest.approx([0.5, 2.0], rel=0.1)
    assert spectrum.replace(noise=0.1).random_teacher


def test_replace_reaches_the_arguments_of_each_constructor():
    assert qn.Spectrum.isotropic(0.5).replace(ridge=0.25).eigenvalues.tolist() == [4]
    assert qn.Spectrum.isotropic(0.5).replace(ridge=0).ridgeless
    assert qn.Spectrum.power_law(2, 1, modes=3).replace(decay=1).eigenvalues.tolist() == [1, 1 / 2, 1 / 3]
    shifted = qn.Spectrum([1], [1], labels=qn.channels.expression("sign(f - t)", {"t": 0})).replace(t=1)
    assert pickle.loads(pickle.dumps(shifted)).channel.breakpoints == (1,)


def test_label_nodes_resolve_a_thin_layer():
    field, y, weight = qn.Spectrum([1], [2], labels="sign").label_nodes()
    assert weight @ (y * field) == pytest.approx(2 * np.sqrt(2 / np.pi), rel=1e-6)
    assert weight @ np.exp(-1e4 * np.abs(field)) == pytest.approx(1e-4 / np.sqrt(2 * np.pi), rel=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: qn.Spectrum([1, -1], [1, 1]), "negative eigenvalue"),
        (lambda: qn.Spectrum([0, 0], [1, 1]), "above 0"),
        (lambda: qn.Spectrum([], []), "list of numbers"),
        (lambda: qn.Spectrum(np.eye(2), [1, 1]), "from_gram"),
        (lambda: qn.Spectrum([1, 2], [1, 1, 1]), "each of the 2"),
        (lambda: qn.Spectrum([1], [np.nan]), "finite"),
        (lambda: qn.Spectrum([1], [1], degeneracies=[0]), "degeneracies"),
        (lambda: qn.Spectrum([1], [1], outside=-1), "outside"),
        (lambda: qn.Spectrum.isotropic(-1), "ridge"),
        (lambda: qn.Spectrum.isotropic().replace(decay=2), "no parameter"),
        (lambda: qn.Spectrum.from_gram([[1, 2], [2, 1]], [1, 1]), "semidefinite"),
        (lambda: qn.Spectrum.from_gram([[1, 0], [1, 1]], [1, 1]), "symmetric"),
        (lambda: qn.Spectrum.from_gram(np.eye(3), [1, 1]), "N x N"),
        (lambda: qn.Spectrum([1], [1], degeneracies=1.5).draw_modes(None), "whole"),
    ],
)
def test_bad_spectra_are_refused(make, message):
    with pytest.raises(qn.InputError, match=message):
        make()
