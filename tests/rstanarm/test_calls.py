import json
from functools import cache

import numpy as np
import pytest
from scipy import stats
from support import FIXTURES, load_dataset

import brmx

RECORDED = json.loads((FIXTURES / "rstanarm.json").read_text())
CALLS = {
    "baseball300": lambda data: brmx.stan_glmer(
        "cbind(H, AB - H) ~ (1 | name)", data, 'binomial("logit")', prior_intercept="normal(-1.2, 1)", seed=1
    ),
    "mtcars": lambda data: brmx.stan_lmer("mpg ~ wt + (1 + wt | cyl)", data, seed=1),
    "cbpp": lambda data: brmx.stan_glmer(
        "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", data, "binomial", seed=1
    ),
    "roaches": lambda data: brmx.stan_glm(
        "y ~ roach1 + treatment + senior", "neg_binomial_2", data, offset="log(exposure2)", seed=1
    ),
}


@cache
def get_fit(name):
    return CALLS[name](load_dataset(name))


def get_priors(fit):
    return {(row["class"], row["coef"]): row["prior"] for row in fit.prior_summary().to_dict("records")}


def parse_numbers(text):
    return [float(part) for part in text[text.index("(") + 1 : -1].split(",")]


@pytest.mark.parametrize("name", CALLS)
def test_posterior_agrees_with_rstanarm(name):
    fit = get_fit(name)
    draws = fit.as_data_frame()
    for row in RECORDED[name]["variables"]:
        relative_variance = 1 / 1000 + 2 / min(row["ess_bulk"], 10_000)
        for level in (0.05, 0.25, 0.5, 0.75, 0.95):
            fraction = np.mean(draws[row["variable"]] <= row[f"q{round(100 * level)}"])
            assert abs(fraction - level) < 4.5 * np.sqrt(level * (1 - level) * relative_variance), (
                row["variable"],
                level,
            )
        if row["variable"] in fit.coefficients:
            assert fit.coefficients[row["variable"]] == pytest.approx(row["q50"], abs=0.15 * row["sd"])
    np.testing.assert_allclose(fit.fitted_values[:6], RECORDED[name]["fitted_values"], rtol=0.04)


def test_default_priors_are_scaled_by_the_data():
    data = load_dataset("mtcars")
    priors = get_priors(brmx.stan_glm("mpg ~ wt", data, prior_PD=True))
    unit = data.mpg.std()
    assert parse_numbers(priors["b", "wt"]) == pytest.approx([0, 2.5 * unit / data.wt.std()])
    assert parse_numbers(priors["Intercept", ""]) == pytest.approx([data.mpg.mean(), 2.5 * unit])
    assert parse_numbers(priors["sigma", ""]) == pytest.approx([1 / unit])


def test_user_priors_are_scaled_only_for_probit():
    arguments = {"prior": "student_t(7, c(0, 1), 2)", "prior_intercept": "laplace", "prior_PD": True}
    priors = get_priors(
        brmx.stan_glm("am ~ wt + hp", 'binomial("probit")', load_dataset("mtcars"), **arguments)
    )
    assert parse_numbers(priors["b", "hp"]) == pytest.approx([7, 1, 2 * 1.5958], abs=1e-3)
    assert priors["Intercept", ""].startswith("double_exponential(0, 3.989")


def test_decov_shares_a_gamma_scale_times_sigma():
    covariance = "decov(regularization = 2, concentration = 3, shape = 2, scale = 0.5)"
    fit = brmx.stan_lmer(
        "mpg ~ wt + (wt | cyl)", load_dataset("mtcars"), prior_covariance=covariance, prior_PD=True, seed=1
    )
    draws = fit.as_draws_df()
    total = draws.sd_cyl__Intercept**2 + draws.sd_cyl__wt**2
    assert stats.kstest(np.sqrt(total / 2) / draws.sigma, stats.gamma(2, scale=0.5).cdf).pvalue > 0.001
    assert stats.kstest(draws.sd_cyl__wt**2 / total, stats.beta(3, 3).cdf).pvalue > 0.001
    assert stats.kstest(draws.cor_cyl__Intercept__wt, stats.beta(2, 2, -1, 2).cdf).pvalue > 0.001


def test_proportion_with_weights_is_binomial():
    data = load_dataset("cbpp")
    formula = "I(incidence / size) ~ factor(period) + (1 | herd)"
    fit = brmx.stan_glmer(formula, data, "binomial", weights=data["size"].to_numpy(), seed=1)
    np.testing.assert_allclose(fit.coefficients, get_fit("cbpp").coefficients)
    assert ".weights" not in data


def test_nested_groups_have_lme4_names():
    fit = brmx.stan_lmer("strength ~ (1 | batch/cask)", load_dataset("pastes"), prior_PD=True)
    assert list(fit.coefficients.index[[0, 1, -1]]) == [
        "(Intercept)",
        "b[(Intercept) cask:batch:a:A]",
        "b[(Intercept) batch:J]",
    ]


def test_gamma_default_link_and_negative_binomial_names():
    data = load_dataset("mtcars")
    assert "mu = inverse" in str(brmx.stan_glm("mpg ~ wt", "Gamma", data, prior_PD=True))
    assert "reciprocal_dispersion" in brmx.stan_glm_nb("carb ~ wt", data, prior_PD=True).as_data_frame()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prior": "hs()"}, "Unknown distribution for prior 'hs'"),
        ({"prior": "normal(c(1, 2, 3))"}, "one number or 1"),
        ({"prior_covariance": "lkj()"}, "must be decov"),
        ({"family": "weibull"}, "family for an rstanarm call"),
        ({"weights": [1, 2]}, "each of the 32 rows"),
        ({"chain": 2}, "Did you mean 'chains'"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.stan_glmer("mpg ~ wt + (1 | cyl)", load_dataset("mtcars"), **arguments)
