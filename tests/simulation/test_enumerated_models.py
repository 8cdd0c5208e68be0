"""The replica free energies against exact enumeration, which shares nothing with their derivation."""

import numpy as np
import pytest

import quenched as qn

HOT = {
    "sk-in-a-field": ({"spins": [-1, 1], "couplings": "q^2/2", "site": "-0.6*s"}, {"beta": 0.7}, 12),
    "three-states": ({"spins": [-1, 0, 1], "couplings": "q^2/2", "site": "s^2/2 - 0.6*s"}, {"beta": 0.9}, 8),
    "mixture": ({"spins": [-1, 1], "couplings": "q^2/4 + q^3/3", "signal": "-m^2/4 - m/2"}, {"beta": 0.6}, 12),
    "patterns": ({"spins": [-1, 1], "patterns": "Max(0, 1 - f)"}, {"beta": 1, "alpha": 0.5}, 8),
}


@pytest.mark.parametrize("name", HOT)
def test_at_high_temperature_the_limit_in_N_is_replica_symmetric(name):
    terms, parameters, size = HOT[name]
    model = qn.Model(**terms)
    state, found = model.derive().solve(parameters), model.enumerate([size // 2, size], parameters, repeats=1500)
    for quantity in ("free_energy", "energy", "entropy"):
        # Twice the second less the first has no term in 1 / N.
        limit = getattr(found, quantity) @ [-1, 2]
        error = np.linalg.norm(getattr(found, quantity + "_se") * [1, 2])
        assert abs(limit - getattr(state, quantity)) < 3 * error < 0.04, quantity


def test_at_low_temperature_the_free_energy_falls_with_N_towards_the_broken_one():
    model, parameters = qn.Model(spins=[-1, 1], couplings="q^2/2"), {"beta": 5}
    with pytest.warns(qn.TheoryWarning):
        symmetric, broken = (model.derive(steps).solve(parameters).free_energy for steps in (0, 1))
    found = model.enumerate([4, 8, 14], parameters, repeats=2500)
    assert (np.diff(found.free_energy) < -3 * found.free_energy_se[:-1]).all()
    # Guerra's bound holds at every N.
    assert found.free_energy[-1] > broken > symmetric
    # The correction falls as N^(-2/3).
    limit = np.polyfit(found.sizes ** (-2 / 3), found.free_energy, 1, w=1 / found.free_energy_se)[1]
    assert limit == pytest.approx(broken, abs=0.015)  # three standard errors of the fit
