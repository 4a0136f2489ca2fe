"""Custom families whose plain CDF rounds to 0 or 1."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from families.helpers import evaluate_float64
from scipy import stats

import brmx
from brmx.families import tails
from brmx.families.arguments import FamilyArguments

CASES = [
    (lambda mu: dist.Gumbel(mu, 1), "real", stats.gumbel_r, [-5, 1, 25, 200]),
    (lambda mu: dist.Cauchy(mu, 1), "real", stats.cauchy, [-1e18, 3, 1e10]),
    (lambda mu: dist.Weibull(mu, 0.7), "positive", lambda mu: stats.weibull_min(0.7, 0, mu), [1e-30, 1, 1e4]),
    (lambda mu: dist.Poisson(30 * mu), "int", lambda mu: stats.poisson(30 * mu), [2, 60, 200]),
]


@pytest.mark.parametrize(("distribution", "support", "reference", "y"), CASES)
def test_tails_and_their_gradients_match_scipy(distribution, support, reference, y):
    family = brmx.custom_family("plain", "mu", distribution, type=support)

    def compute_smaller_tail(mu, y):
        return jax.numpy.minimum(*tails.compute_log_tails(family, FamilyArguments({"mu": mu}), y))

    def compute_expected(mu):
        return np.minimum(reference(mu).logcdf(y), reference(mu).logsf(y))

    value, slope = evaluate_float64(
        jax.vmap(jax.value_and_grad(compute_smaller_tail), (None, 0)), 2, np.array(y)
    )
    np.testing.assert_allclose(value, compute_expected(2), rtol=1e-7)
    expected_slope = (compute_expected(2 + 1e-5) - compute_expected(2 - 1e-5)) / 2e-5
    np.testing.assert_allclose(slope, expected_slope, rtol=1e-5, atol=1e-7)
