"""Smoothing the gradient must lengthen the steps and preserve the posterior."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import brmx
from brmx.inference.likelihood import ParameterValues, RowChunks, build_log_likelihood
from brmx.inference.mcmc import warmup
from brmx.inference.smoothing import GradientSmoothing
from brmx.latent.compression import compress_rows
from brmx.model.lowering import build_problem

FORMULA = "bf(y ~ 1, sigma = 0.5, quantile = 0.3)"
ERROR = stats.laplace_asymmetric(np.sqrt(0.3 / 0.7), scale=0.5 / np.sqrt(0.3 * 0.7))
Y = np.random.default_rng(1).normal(size=60)


def compute_p_value(y):
    """Test the intercept's draws against its posterior by quadrature."""
    prior = "prior(normal(0, 1), class = Intercept)"
    # The Kolmogorov-Smirnov test assumes independent draws, so these 4,000 are thinned.
    fit = brmx.brm(FORMULA, {"y": y}, "asym_laplace", prior, iter=5150, warmup=150, thin=5, seed=1)
    grid = np.linspace(-3, 3, 30_001)
    log_density = ERROR.logpdf(y[:, None] - grid).sum(0) + stats.norm.logpdf(grid)
    mass = integrate.cumulative_trapezoid(np.exp(log_density - log_density.max()), initial=0)
    return stats.kstest(fit.as_draws_df().b_Intercept, lambda x: np.interp(x, grid, mass / mass[-1])).pvalue


@pytest.mark.slow
@pytest.mark.parametrize("y", [Y, np.round(Y)], ids=["distinct", "tied"])
def test_the_posterior_is_exact(y):
    assert compute_p_value(y) > 0.001


def test_an_excessive_width_keeps_the_posterior_exact(monkeypatch):
    monkeypatch.setattr(warmup, "select_smoothing_width", lambda *_: GradientSmoothing(np.float64(0.25)))
    assert compute_p_value(np.round(Y)) > 0.001


def test_the_density_is_exact_at_any_width():
    model = brmx.Model(FORMULA, {"y": Y}, "asym_laplace")
    with jax.enable_x64(True):
        problem = build_problem(model.specification, model.rows)
        values = problem.parameters.constrain(
            problem.parameters.initial_hyperparameters, problem.parameters.prior_parameters
        ).values
        chunks = jax.device_put(RowChunks.from_rows(*compress_rows(problem.rows), 2))
        for width in (0.0, 0.5):
            density = build_log_likelihood(problem, chunks, GradientSmoothing(np.float64(width)))
            actual = float(density(ParameterValues(values, np.array([0.2]), ())))
            assert actual == pytest.approx(ERROR.logpdf(Y - 0.2).sum(), rel=1e-12)


@pytest.mark.slow
def test_steps_over_many_groups_are_longer_than_without_smoothing(monkeypatch):
    rng, g = np.random.default_rng(2), np.arange(4000) // 20
    data = pd.DataFrame({"g": g, "y": rng.normal(size=200)[g] + rng.laplace(size=4000)})

    def compute_step_size():
        fit = brmx.brm("bf(y ~ (1 | g), quantile = 0.5)", data, "asym_laplace", seed=1, iter=400, warmup=150)
        return fit.samples.statistics["step_size"].mean()

    smoothed = compute_step_size()
    monkeypatch.setattr(warmup, "select_smoothing_width", lambda *_: GradientSmoothing())
    assert smoothed > 2 * compute_step_size()
