"""Pareto smoothing against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from brmx.comparison import psis


@pytest.mark.parametrize(("draws", "efficiency"), [(4000, 1.0), (4000, 0.3), (500, 1.4), (100, 1.0)])
def test_agrees_with_arviz(draws, efficiency, monkeypatch):
    noise = np.random.default_rng(draws).standard_normal((8, draws))
    log_lik = -((np.linspace(0.1, 1.5, 8)[:, None] * noise + 1) ** 2) / 2
    log_weights, expected_k = array_stats.psislw(log_lik, r_eff=efficiency)

    # brmx also estimates an influential row's k from its skew, which can only raise it.
    default_k = psis.Scores.from_table(psis.compute_loo_scores(log_lik, efficiency)).pareto_k
    np.testing.assert_array_less(expected_k - 1e-8, default_k)
    monkeypatch.setattr(psis, "MIN_INFLUENCE", np.inf)

    elpd, actual_k, in_sample, *_ = psis.Scores.from_table(psis.compute_loo_scores(log_lik, efficiency))
    np.testing.assert_allclose(in_sample, logsumexp(log_lik, axis=1, b=1 / log_lik.shape[1]))
    np.testing.assert_allclose(actual_k, expected_k, atol=1e-8)
    np.testing.assert_allclose(elpd, logsumexp(log_weights + log_lik, axis=1), atol=1e-8)
    weights, actual_k = psis.compute_weights(log_lik, efficiency)
    np.testing.assert_allclose(actual_k, expected_k, atol=1e-8)
    np.testing.assert_allclose(weights, np.exp(log_weights), atol=1e-10)


def test_a_constant_likelihood_is_exact():
    table = psis.compute_loo_scores(np.full((1, 400), -2.0), 1.0)
    assert table[:, :3].tolist() == [[-2.0, -np.inf, -2.0]]
    assert not table[:, 3:].any()  # the Monte Carlo errors
