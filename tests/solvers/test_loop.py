import numpy as np
from numpy.testing import assert_allclose

from quenched.solvers.loop import iterate


def test_mixing_solves_a_slow_linear_map_in_few_passes():
    matrix, offset = np.diag([0.999, -1.5, 0.5]), np.ones(3)
    result = iterate(lambda x: (matrix @ x + offset, None), np.zeros(3), tolerance=1e-10)
    assert result.converged
    assert result.iterations < 20
    assert_allclose(result.state, np.linalg.solve(np.eye(3) - matrix, offset), rtol=1e-7)


def test_the_residual_is_undamped_and_failure_is_reported():
    result = iterate(lambda x: (x + 1, None), np.zeros(2), tolerance=1e-3, damping=1e-6, max_iterations=30)
    assert not result.converged
    assert_allclose(result.residual, 1)
    assert result.iterations == 30


def test_steps_back_from_where_the_map_is_undefined():
    def update(x):
        if x[0] <= 0:
            raise np.linalg.LinAlgError
        return x - 5 * np.log(x), None

    result = iterate(update, np.array([3.0]), tolerance=1e-12)
    assert result.converged
    assert_allclose(result.state, 1)


def test_a_map_that_is_never_finite_fails_at_once():
    result = iterate(lambda x: (x * np.nan, None), np.ones(1), tolerance=1)
    assert (result.converged, result.iterations) == (False, 1)
