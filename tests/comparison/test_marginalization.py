"""Integrals over effects, against closed forms and grids."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from brmx.comparison.marginalization import Integrand

DRAW_COUNT = 4000


def compute_log_mean(log_terms):
    return logsumexp(log_terms, axis=-1) - np.log(log_terms.shape[-1])


@pytest.mark.parametrize(
    ("log_density", "base", "sd"),
    [
        (lambda eta: stats.binom.logpmf(374, 3263, expit(eta)), 4.0, 1.0),
        (lambda eta: stats.binom.logpmf(374, 3263, expit(eta)), 0.0, 100.0),
        (lambda eta: stats.binom.logpmf(0, 50, expit(eta)), 0.0, 2.0),
        (lambda eta: -10 * np.logaddexp(0, eta), 0.0, 30.0),
        (lambda eta: stats.poisson.logpmf(1000, np.exp(eta)), 0.0, 2.0),
        (lambda eta: stats.poisson.logpmf(0, np.exp(eta)), 6.0, 1.0),
        (lambda eta: stats.poisson.logpmf(30, eta), 20.0, 2.0),
        (lambda eta: stats.t.logpdf(8, 4, eta), 0.0, 1.0),
        (lambda eta: stats.t.logpdf(3, 2, eta, 0.3), 0.0, 1.0),
        (lambda eta: stats.laplace.logpdf(1, eta, 0.5), 0.0, 1.0),
        (lambda eta: stats.norm.logpdf(1, eta, 1e-3), 0.0, 3.0),
    ],
)
def test_both_estimates_of_one_effect_match_a_grid(log_density, base, sd):
    rng, shape = np.random.default_rng(0), (1, 1, 1, DRAW_COUNT)
    grid, step = np.linspace(-150, 150, 1_500_001, retstep=True)
    integrand = Integrand(
        lambda eta: log_density(eta[0]),
        np.full(shape, base),
        np.ones((1, 1, 1, 1)),
        np.full(shape, sd),
        np.ones(1),
    )
    with np.errstate(all="ignore"):
        log_integrand = np.fmax(log_density(grid), -np.inf) + stats.norm.logpdf(grid, base, sd)
        effects = rng.choice(grid, (1, 1, DRAW_COUNT), p=softmax(log_integrand)) - base
        unbiased, conditional = integrand.estimate_log_integral(np.ones((1, 1)), rng, 1, effects)
    expected = logsumexp(log_integrand) + np.log(step)
    assert compute_log_mean(unbiased).item() == pytest.approx(expected, abs=0.03)
    assert -compute_log_mean(-conditional).item() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 9])
def test_normal_rows_match_the_closed_form(dimension):
    rng, block_count, row_count = np.random.default_rng(dimension), 2, 6
    y, base = rng.normal(size=(block_count, row_count, 1)), rng.normal(size=(1, block_count, row_count, 1))
    design = rng.normal(size=(1, block_count, row_count, dimension))
    scale = np.tril(rng.normal(size=(block_count, dimension, dimension)))
    by_draw = np.repeat(scale.transpose(1, 2, 0)[..., None], 500, axis=-1)
    integrand = Integrand(lambda eta: stats.norm.logpdf(y, eta[0], 0.5), base, design, by_draw, np.ones(1))
    actual = compute_log_mean(integrand.estimate_log_integral(np.ones(y.shape[:2]), rng, 1).unbiased)
    for block, loadings in enumerate(design[0] @ scale):
        normal = stats.multivariate_normal(
            base[0, block, :, 0], loadings @ loadings.T + np.eye(row_count) / 4
        )
        assert actual[block] == pytest.approx(normal.logpdf(y[block, :, 0]), abs=0.02)


def test_effects_on_two_predictors_match_a_grid():
    y = np.array([0.3, 2.5, 1.1, -0.8, 1.9, 0.6])
    scale = np.array([[1.0, 0.0], [0.2, 0.4]])
    integrand = Integrand(
        lambda eta: stats.norm.logpdf(y[:, None], eta[0], np.exp(eta[1])),
        np.zeros((2, 1, len(y), 1)),
        np.broadcast_to(np.eye(2)[:, None, None], (2, 1, len(y), 2)),
        np.repeat(scale[..., None, None], DRAW_COUNT, axis=-1),
        np.ones(2),
    )
    axis, step = np.linspace(-7, 7, 281, retstep=True)
    z = np.reshape(np.meshgrid(axis, axis), (2, -1))
    mean, log_sd = scale @ z
    log_integrand = stats.norm.logpdf(y[:, None], mean, np.exp(log_sd)).sum(0) + stats.norm.logpdf(z).sum(0)
    actual = integrand.estimate_log_integral(np.ones((1, len(y))), np.random.default_rng(0), 1).unbiased
    assert compute_log_mean(actual).item() == pytest.approx(
        logsumexp(log_integrand) + 2 * np.log(step), abs=0.02
    )
