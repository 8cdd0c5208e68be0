"""Bad models, parameters and starts."""

import pytest

import quenched as qn

ISING = [-1, 1]
BIASED = qn.Model(ISING, couplings="a*q^p", signal="-m^2/2").derive(1)
GOOD = {"beta": 1, "a": 1, "p": 2}


@pytest.mark.parametrize(
    ("spins", "terms", "cause"),
    [
        ("ising", {}, "'spherical' or 'real'"),
        (2, {}, "must be a list of values"),
        ([1], {}, "from 2 to 64"),
        ([1, 1.0, 0], {}, "a value twice"),
        (["a", 1], {}, "finite real numbers"),
        ("real", {"couplings": "q^2"}, "Nothing keeps real spins finite"),
        (ISING, {"couplings": "-q^2/2"}, r"not a covariance.*q\^2 has the coefficient -0.5"),
        (ISING, {"couplings": "sin(q)"}, r"not a covariance.*q\^3"),
        (ISING, {"couplings": "Abs(q)"}, "not a covariance"),
        (ISING, {"couplings": "q^2.5"}, "not a covariance"),
        (ISING, {"couplings": "sinh(q)/q"}, "no such series"),
        (ISING, {"couplings": "1/(1 - 2*q)"}, "does not converge"),
        ("spherical", {"couplings": "-log(1 - q)"}, "does not converge"),
        ([-2, 2], {"couplings": "1/(3 - q)"}, "does not converge"),
        (ISING, {"couplings": "s^2"}, "holds s, which is the variable of site"),
        (ISING, {"site": "h"}, "must be a function of s"),
        (ISING, {"site": "beta*s"}, "holds beta"),
        (ISING, {"site": "q_0*s"}, "names a part of the solution"),
        ("spherical", {"site": "s^4 - multiplier*s"}, "names a part of the solution"),
        ([0, 1], {"site": "log(s)"}, "at the spin 0"),
        (ISING, {"patterns": "__import__('os')"}, "Cannot read"),
    ],
    ids=str,
)
def test_a_bad_model(spins, terms, cause):
    with pytest.raises(qn.InputError, match=cause):
        qn.Model(spins, **terms)


@pytest.mark.parametrize("signal", ["-Heaviside(m - 1/2)", "Piecewise((-1, m > 1/2), (0, True))"])
def test_a_signal_that_jumps_can_only_be_enumerated(signal):
    model = qn.Model(ISING, signal=signal)
    assert model.enumerate([4], ground_state=True).energy == [-1]
    with pytest.raises(qn.InputError, match="jumps"):
        model.derive()


@pytest.mark.parametrize("breaking", [11, -1, 1.5, "1", True])
def test_a_bad_number_of_steps(breaking):
    with pytest.raises(qn.InputError, match="breaking"):
        BIASED.model.derive(breaking)


@pytest.mark.parametrize(
    ("parameters", "init", "cause"),
    [
        ({"beta": 1}, None, "missing a value for a, p"),
        (GOOD | {"T": 1}, None, "no parameter T"),
        (GOOD | {"beta": 0}, None, "beta must be finite and above 0"),
        (GOOD | {"a": -1}, None, "not a covariance"),
        (GOOD | {"p": 2.5}, None, "not a covariance"),
        (GOOD, {"q": 0.5}, "init names 'q'"),
        (GOOD, {"magnetisation": 2}, "these spins cannot have"),
        (GOOD, {"self_overlap": 0.5}, "these spins cannot have"),
        (GOOD, {"overlaps": [0.1, 0.5]}, "one more of overlaps"),
        (GOOD, {"overlaps": [0.5, 0.1], "breakpoints": [0.5]}, "must rise"),
    ],
    ids=str,
)
def test_a_bad_solve(parameters, init, cause):
    with pytest.raises(qn.InputError, match=cause):
        BIASED.solve(parameters, init=init)


def test_a_ground_state_takes_no_beta():
    with pytest.raises(qn.InputError, match="limit of infinite beta"):
        BIASED.model.derive(ground_state=True).solve(GOOD)
