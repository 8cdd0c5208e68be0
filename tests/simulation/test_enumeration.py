import json
import math

import numpy as np
import pytest
import sympy
from scipy import special, stats

import quenched as qn
from quenched.simulation import enumeration

s, q, m, f, field, p = sympy.symbols("s q m f field p", real=True)
ISING = [-1, 1]
HARD = -sympy.log(sympy.Heaviside(f))


def enumerate_spins(spins, sizes, parameters, **options):
    terms = {name: options.pop(name, None) for name in ("site", "couplings", "signal", "patterns")}
    return qn.Model(spins, **terms).enumerate(sizes, parameters, **options)


def normal_mean(function):
    z, weight = np.polynomial.hermite_e.hermegauss(120)
    return weight @ function(z) / weight.sum()


def test_a_ferromagnet_in_a_field_is_a_binomial_sum():
    result = enumerate_spins(ISING, [1, 2, 9], {"beta": 1.3, "field": 0.2}, site=-field * s, signal=-(m**2) / 2)
    for index, size in enumerate(result.sizes):
        up = np.arange(size + 1)
        energy = -0.2 * (2 * up / size - 1) - (2 * up / size - 1) ** 2 / 2
        weight = special.comb(size, up) * np.exp(-1.3 * size * energy)
        assert result.free_energy[index] == pytest.approx(-math.log(weight.sum()) / (1.3 * size), rel=1e-12)
        assert result.energy[index] == pytest.approx(weight @ energy / weight.sum(), rel=1e-12)
    assert result.entropy == pytest.approx(1.3 * (result.energy - result.free_energy), rel=1e-10)
    assert not result.free_energy_se.any()


@pytest.mark.parametrize("size", [1, 3, 4])
def test_the_couplings_have_the_covariance_asked_for(size):
    covariance = sympy.S(1) / 3 + q / 5 + q**2 / 2 + 2 * q**5
    model = enumeration._NumericTerms(np.array([-1, 0.5, 2]), {"couplings": covariance.subs(q, enumeration._x)}, {})
    sample = enumeration._Configurations(model, size, 1.0)

    class Unit:
        """H_J is linear in its normal variables, so its response to each in turn gives the covariance exactly."""

        def __init__(self, index):
            self.standard_normal = lambda count: np.eye(count)[index]

    responses = np.array([sample.couplings(Unit(index)).ravel() for index in range(len(sample.deviations))])
    states = np.array([[*a, *b] for a in sample.halves[0] for b in sample.halves[1]])
    expected = size * sympy.lambdify(q, covariance)(states @ states.T / size)
    np.testing.assert_allclose(responses.T @ responses, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("terms", [{"couplings": 3 * q / 2}, {"patterns": f}], ids=["couplings", "patterns"])
def test_random_fields_on_three_states(terms):
    parameters = {"beta": 0.8} | ({"alpha": 1.5} if "patterns" in terms else {})
    result = enumerate_spins([-1, 0, 1], [4], parameters, site=s**2 / 4, repeats=2000, **terms)
    exact = -normal_mean(lambda z: np.log(1 + 2 * math.exp(-0.2) * np.cosh(0.8 * 1.5**0.5 * z))) / 0.8
    assert abs(result.free_energy[0] - exact) < 4 * result.free_energy_se[0] < 0.03


def test_the_ground_state_of_two_spins():
    # H = (J11 + J22 + (J12 + J21) s1 s2) / 2, and each state ties with its mirror image.
    result = enumerate_spins(ISING, [2, 7], {"p": 2}, couplings=q**p / 2, ground_state=True, repeats=2000)
    assert abs(result.energy[0] + 0.5 / math.sqrt(math.pi)) < 4 * result.energy_se[0] < 0.04
    assert result.entropy == pytest.approx(math.log(2) / result.sizes)
    cold = enumerate_spins(ISING, [7], {"beta": 1e9}, couplings=q**2 / 2, repeats=20)
    assert cold.samples["free_energy"][0] == pytest.approx(result.samples["energy"][1, :20], abs=1e-8)


def test_a_part_of_a_pattern_is_interpolated():
    # One hard constraint forbids exactly half of the configurations.
    result = enumerate_spins(ISING, [4, 10], {"beta": 2, "alpha": 0.1}, patterns=HARD, repeats=5)
    assert result.entropy == pytest.approx([0.9 * math.log(2)] * 2)
    assert not result.energy.any()


def test_no_mean_is_taken_over_the_satisfiable_repeats_alone():
    with pytest.warns(qn.TheoryWarning, match="At size 1, every configuration has infinite energy"):
        result = enumerate_spins(ISING, [1], {"beta": 1, "alpha": 3}, patterns=HARD, repeats=400)
    assert stats.binomtest(round(400 * result.satisfiable[0]), 400, 1 / 4).pvalue > 1e-3
    assert np.isnan(result.entropy[0])
    assert "satisfiable" in repr(result).splitlines()[1]
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["entropy"] == [None]


def test_a_size_does_not_depend_on_the_others():
    def run(sizes, **options):
        return enumerate_spins(ISING, sizes, {"beta": 1}, couplings=q**3, repeats=4, **options)

    frame = run([5, 3]).to_frame()
    assert frame["size"].tolist() == [5, 3]
    assert frame["energy"][1] == run([3]).energy[0] != run([3], seed=1).energy[0]

    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(qn.Interrupted) as caught:
        run([5, 3], progress=stop)
    assert caught.value.partial.energy.tolist() == [frame["energy"][0]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sizes": [4, 23]}, "a size of 22, and 23"),
        ({"sizes": [1e300]}, "a size of 22"),
        ({"sizes": [14], "spins": [-1, 0, 1]}, "a size of 13"),
        ({"sizes": [2.5]}, "whole number"),
        ({"sizes": [20], "couplings": q**5}, "42,504"),
        ({"patterns": f, "parameters": {"beta": 1, "alpha": 1e6}}, "20,000 patterns"),
        ({"spins": "spherical"}, "continuous"),
        ({"spins": [1, 1]}, "a value twice"),
        ({"couplings": sympy.exp(q)}, "polynomial"),
        ({"couplings": q**21}, "degree at most 20"),
        ({"couplings": q**2 - q**4}, r"not a covariance.* q\^4 has the coefficient -1"),
        ({"signal": sympy.sqrt(m)}, "is nan at m = -1"),
        ({"signal": sympy.log(m**2)}, "is -inf at m = 0"),
        ({"site": s / field, "parameters": {"beta": 1, "field": 0}}, "no value at these parameters"),
        ({"site": field * s, "patterns": f}, "missing a value for alpha, field"),
        ({"ground_state": True}, "no parameter beta"),
        ({"parameters": {"beta": 0}}, "above 0"),
    ],
)
def test_bad_input_is_refused(changes, message):
    with pytest.raises(qn.InputError, match=message):
        enumerate_spins(**{"spins": ISING, "sizes": [4], "parameters": {"beta": 1}} | changes)
