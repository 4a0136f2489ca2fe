"""Evidence ratios against marginal likelihoods that are integrated on grids."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import load_dataset, sample_from_prior

import brmx
from brmx.analysis.point_density import estimate_density_at_zero

CARS = load_dataset("mtcars").assign(power=lambda data: data.hp / 100, Intercept=1.0)
PRIOR = brmx.prior(["normal(0, 10)", "exponential(0.3)", "normal(0, 3)"], ["b", "sigma", "sd"])
SD_GRID = np.arange(0.05, 15, 0.1)


@cache
def fit_cars():
    formula = "mpg ~ 0 + Intercept + wt + power + (1 | carb)"
    return brmx.brm(formula, CARS.drop(columns="Intercept"), prior=PRIOR, sample_prior="yes", seed=1)


def compute_log_marginal_likelihood(columns, has_groups=True):
    """Return the log marginal likelihood up to a constant. Only the sds are integrated on grids."""
    design, is_same_group = np.column_stack([CARS.eval(text) for text in columns]), CARS.carb.values
    is_same_group = is_same_group[:, None] == is_same_group
    sds = SD_GRID if has_groups else np.zeros(1)
    log_weights = stats.halfnorm.logpdf(sds, scale=3) + np.log(0.1) if has_groups else 0.0
    eigenvalues, vectors = np.linalg.eigh(100 * design @ design.T + sds[:, None, None] ** 2 * is_same_group)
    variances = eigenvalues[..., None] + SD_GRID**2
    log_likelihood = -(np.log(variances) + (CARS.mpg.values @ vectors)[..., None] ** 2 / variances).sum(1) / 2
    return logsumexp(log_weights + logsumexp(log_likelihood - 0.3 * SD_GRID, axis=1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hypothesis", "null_model"),
    [
        ("wt = 0", [["Intercept", "power"]]),  # six standard deviations from the posterior mean
        ("wt = power", [["Intercept", "(wt + power) / 2 ** 0.5"]]),
        ("sd_carb__Intercept = 0", [["Intercept", "wt", "power"], False]),
    ],
)
def test_ratio_is_the_bayes_factor(hypothesis, null_model):
    full = compute_log_marginal_likelihood(["Intercept", "wt", "power"])
    table = fit_cars().hypothesis(hypothesis)
    (error,) = table.attrs["evidence_error"]
    assert error < 0.1
    expected = compute_log_marginal_likelihood(*null_model) - full
    assert np.log(table["Evid.Ratio"][0]) == pytest.approx(expected, abs=4 * error)


@pytest.mark.slow
def test_tail_value_without_stored_data_gives_a_bound():
    with pytest.warns(brmx.BrmxWarning, match="only a bound"):
        row = replace(fit_cars(), data=None).hypothesis("wt = 0").iloc[0]
    assert row["Evid.Bound"] == f"< {row['Evid.Ratio']:.3g}"
    assert fit_cars().hypothesis("wt = 0")["Evid.Ratio"][0] < row["Evid.Ratio"] < 0.5


def test_value_outside_the_prior_support_has_no_ratio():
    with pytest.warns(brmx.BrmxWarning, match="no evidence ratio"):
        assert np.isnan(fit_cars().hypothesis("sigma = -1")["Evid.Ratio"][0])


def test_one_sided_ratios_report_bounds_when_all_draws_have_one_sign():
    table = sample_from_prior("y ~ x", iter=2000).hypothesis(["x < 9", "x > 9", "x > 0"])
    assert list(table["Evid.Ratio"][:2]) == [np.inf, 0]
    lower, upper, absent = table["Evid.Bound"]
    assert 300 < float(lower.removeprefix("> ")) < 1000
    assert 0.001 < float(upper.removeprefix("< ")) < 0.004
    assert absent == ""


@pytest.mark.parametrize(
    "distribution",
    [stats.expon(), stats.halfnorm(), stats.norm(2), stats.t(3, 1), stats.lognorm(3, -1), stats.t(2, 40)],
    ids=lambda distribution: distribution.dist.name,
)
def test_density_of_draws_is_within_its_error_or_bound(distribution):
    for seed in range(5):
        estimate = estimate_density_at_zero(distribution.rvs(4000, seed), distribution.support())
        expected = distribution.logpdf(0)
        assert estimate.is_bound == (expected < -9)
        if estimate.is_bound:
            assert estimate.log_density > expected
        else:
            assert estimate.log_density == pytest.approx(expected, abs=4 * estimate.error)


def test_prior_singularity_at_zero_cancels():
    """Without data the ratio is 1, although a horseshoe's density is infinite at zero."""
    fit = sample_from_prior("y ~ x + z", prior="prior(horseshoe(1))", iter=2000, seed=2)
    fit = replace(fit, data=None, settings=replace(fit.settings, sample_prior="yes", seed=3))
    assert fit.hypothesis("x = 0")["Evid.Ratio"][0] == pytest.approx(1, abs=0.15)
