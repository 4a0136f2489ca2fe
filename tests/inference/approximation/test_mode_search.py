"""Newton's method for the hyperparameters, on functions with known minima."""

import numpy as np
import pytest

from brmx.inference.approximation.mode_search import find_minimum


@pytest.mark.parametrize("seed", range(5))
def test_a_quadratic_gives_its_minimum_hessian_and_improvement(seed):
    rng = np.random.default_rng(seed)
    factor, centre = rng.normal(size=(4, 4)), rng.normal(0, 5, 4)
    hessian = factor @ factor.T + np.eye(4)
    minimum = find_minimum(
        lambda x: ((x - centre) @ hessian @ (x - centre) / 2, hessian @ (x - centre)), np.zeros(4)
    )
    assert minimum.improvement == pytest.approx(centre @ hessian @ centre / 2, abs=0.05)
    assert (minimum.x - centre) @ hessian @ (minimum.x - centre) / 2 < 0.05
    np.testing.assert_allclose(minimum.hessian, hessian, atol=1e-6)


def test_a_concave_start_still_descends():
    minimum = find_minimum(
        lambda x: (50 * np.log1p((x[0] - 6) ** 2), 100 * (x - 6) / (1 + (x - 6) ** 2)), np.zeros(1)
    )
    assert minimum.x[0] == pytest.approx(6, abs=0.05)


def test_steps_stay_where_the_objective_is_finite():
    def objective(x):
        return (20 * (x[0] - 0.1 * np.log(x[0])), 20 * (1 - 0.1 / x)) if x[0] > 0 else (np.inf, np.zeros(1))

    assert find_minimum(objective, np.ones(1)).x[0] == pytest.approx(0.1, abs=0.03)


def test_an_infinite_start_is_returned_unchanged():
    minimum = find_minimum(lambda x: (np.inf, np.zeros(2)), np.ones(2))
    assert (minimum.x.tolist(), minimum.improvement) == ([1, 1], 0)
