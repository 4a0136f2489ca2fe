"""Unknowns of `mi()` and `me()` within bounds, and under the prior alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import brmx

NO_RESCOR = " + set_rescor(FALSE)"


def draw_prior(formula, data, prior, family=None):
    fit = brmx.brm(formula, data, family, prior, sample_prior="only", chains=1, iter=2000, seed=1)
    return fit.as_draws_df()


def assert_distributed_as(draws, reference):
    assert stats.kstest(draws, reference.cdf).pvalue > 0.001


@pytest.mark.slow
def test_imputed_values_follow_each_rows_truncated_distribution():
    rng = np.random.default_rng(1)
    lb, ub = np.tile([0, -np.inf, 0.5, -np.inf], 25), np.tile([np.inf, 1, 0.6, np.inf], 25)
    y = stats.truncnorm.rvs(lb - 0.7, ub - 0.7, 0.7, random_state=rng)
    y[:20], y[20] = np.nan, 0.0
    fit = brmx.brm("y | mi() + trunc(lb, ub) ~ 1", {"y": y, "lb": lb, "ub": ub}, seed=1)
    draws = fit.as_draws_df()
    mu, sigma = draws[["b_Intercept"]].to_numpy(), draws[["sigma"]].to_numpy()
    levels = stats.truncnorm.cdf(
        draws.filter(like="Ymi"), (lb[:20] - mu) / sigma, (ub[:20] - mu) / sigma, mu, sigma
    )
    assert_distributed_as(levels[::5].ravel(), stats.uniform())
    assert fit.samples.statistics["diverging"].mean() < 0.002


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "reference"),
    [
        ("bf(y | mi() ~ 1, sigma = 2)", "gaussian", stats.norm(1, 2)),
        ("bf(y | mi(0.01) ~ 1, shape = 2)", "Gamma", stats.gamma(2, scale=np.e / 2)),
        ("bf(y | mi() + trunc(0.2, 3) ~ 1, sigma = 2)", "gaussian", stats.truncnorm(-0.4, 1, 1, 2)),
        ("bf(y | mi() ~ 1, sigma = 1, ndt = 0.1)", "shifted_lognormal", stats.lognorm(1, 0.1, np.e)),
    ],
)
def test_prior_draws_of_unknown_responses_follow_the_family(formula, family, reference):
    draws = draw_prior(
        formula, {"y": [0.3, np.nan, 0.31]}, "prior(normal(1, 1e-9), class = Intercept)", family
    )
    for _, values in draws.filter(regex="^Y(mi|l)").items():
        assert_distributed_as(values, reference)


CHAIN_PRIOR = " + ".join(f"prior(normal(3, 1), class = b, resp = {name})" for name in "xy")
CHAIN = "bf(y | mi() ~ 0 + mi(x), sigma = 1) + bf(x | mi() ~ 0 + mi({}), sigma = 1)"


@pytest.mark.slow
def test_prior_draws_follow_the_dependency_order():
    data = pd.DataFrame({name: [np.nan, 1000, 1001] for name in "xyz"})
    formula = CHAIN.format("z") + " + bf(z | mi() ~ me(u, 0.1), sigma = 1)" + NO_RESCOR
    prior = " + prior(normal(3, 1), class = b, resp = z) + prior(normal(5, 1), class = meanme)"
    draws = draw_prior(
        formula, data.assign(u=[70, 80, 90]), CHAIN_PRIOR + prior + " + prior(exponential(1), class = sdme)"
    )
    x, y, z, u = (draws[f"{name}[1]"] for name in ("Ymi_x", "Ymi_y", "Ymi_z", "Xme_meu"))
    assert_distributed_as(y - draws.bsp_y_mix * x, stats.norm())
    assert_distributed_as(x - draws.bsp_x_miz * z, stats.norm())
    assert_distributed_as(z - draws.b_z_Intercept - draws.filter(like="bsp_z").squeeze() * u, stats.norm())
    assert_distributed_as((u - draws.meanme_meu) / draws.sdme_meu, stats.norm())


@pytest.mark.slow
def test_prior_draws_raise_only_for_a_cycle_within_a_row():
    formula = CHAIN.format("y") + NO_RESCOR
    draws = draw_prior(formula, {"x": [np.nan, 2, 3], "y": [1, np.nan, 3]}, CHAIN_PRIOR)
    assert_distributed_as(draws["Ymi_y[2]"] - 2 * draws.bsp_y_mix, stats.norm())
    with pytest.raises(brmx.BrmxError, match="'y', 'x' depend on one another in a cycle"):
        draw_prior(formula, {"x": [np.nan, 2, 3], "y": [np.nan, 1, 3]}, CHAIN_PRIOR)


def test_prior_draws_in_a_series_follow_their_predecessors():
    prior = "prior(normal(0, 1e-9), class = Intercept) + prior(constant(0.8), class = ar)"
    draws = draw_prior("bf(y | mi() ~ ar(), sigma = 1)", {"y": [10, np.nan, np.nan, np.nan, 3]}, prior)
    assert_distributed_as(draws["Ymi[2]"], stats.norm(8))
    assert_distributed_as(draws["Ymi[4]"] - 0.8 * draws["Ymi[3]"], stats.norm())


@pytest.mark.slow
def test_prior_draws_of_correlated_true_values_ignore_their_measurements():
    data = {"y": [1, 2, 3, 4], "u": [50, 50, 70, 70], "v": [5, 5, 9, 9], "g": list("aabb")}
    prior = "prior(normal(0, 1), class = b) + prior(constant(1), class = meanme)"
    prior += " + prior(constant(2), class = sdme)"
    draws = draw_prior("y ~ me(u, 1, g) + me(v, 3, g)", data, prior)
    u, v = ((draws[f"Xme_me{name}[b]"] - 1) / 2 for name in "uv")
    correlation = draws.filter(like="corme").squeeze()
    assert_distributed_as(u, stats.norm())
    assert_distributed_as((v - correlation * u) / np.sqrt(1 - correlation**2), stats.norm())


def test_new_measurements_are_shrunk_towards_the_mean_of_the_true_values():
    prior = "prior(constant(1), class = b) + prior(constant(1), class = meanme)"
    prior += " + prior(constant(2), class = sdme)"
    data = {"y": [1, 2, 3], "u": [0, 1, 3], "se": [1, 1, 1]}
    fit = brmx.brm("y ~ 0 + me(u, se)", data, prior=prior, sample_prior="only", seed=1)
    noisy, exact = fit.posterior_epred({"u": [9, 9], "se": [2, 0]}, seed=1).T
    assert_distributed_as(noisy, stats.norm(5, np.sqrt(2)))
    np.testing.assert_allclose(exact, 9)
