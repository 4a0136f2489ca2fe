"""Hypotheses, prior draws and power-scaling sensitivity."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import fit_case, load_dataset, sample_from_prior

import brmx
from brmx.analysis.hypotheses import hypothesis
from brmx.analysis.sensitivity import powerscale_sensitivity
from brmx.posterior import draws


def enable_prior_draws(fit):
    return replace(fit, settings=replace(fit.settings, sample_prior="yes"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x:z > 1e-3", lambda d: d["b_x:z"] - 0.001),
        ("2*x:z+x=z", lambda d: 2 * d["b_x:z"] + d["b_x"] - d["b_z"]),
        ("`Ix>3TRUE` <= -x", lambda d: d["b_Ix>3TRUE"] + d["b_x"]),
        ("Intercept == 0", lambda d: d["b_Intercept"]),
        ("log(sd_g:f__Intercept / sigma) > 0", lambda d: np.log(d["sd_g:f__Intercept"] / d["sigma"])),
        ("r_g:f[a_u, Intercept] > abs(b_x)", lambda d: d["r_g:f[a_u,Intercept]"] - d["b_x"].abs()),
    ],
)
def test_names_and_arithmetic(text, expected):
    fit = sample_from_prior("y ~ x * z + I(x > 3) + (1 | g:f)")
    np.testing.assert_allclose(hypothesis(fit, text, summary=False).iloc[:, 0], expected(fit.as_draws_df()))


def test_thresholds_and_labels():
    fit = sample_from_prior("t ~ x", family="cumulative")
    table = hypothesis(fit, {"ordered": "Intercept[1] < Intercept[2]"})
    assert list(table.loc[0, ["Hypothesis", "Evid.Ratio", "Post.Prob", "Star"]]) == [
        "ordered",
        np.inf,
        1,
        "*",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x"], "must compare two sides"),
        (["0 < x < 1"], "Syntax error"),
        (["xx > 0"], "Did you mean 'x'"),
        (["1 > 0"], "names no variable"),
        (["log(x) > 0"], "not a number in some draws"),
        (["open(x) > 0"], "Unknown function"),
        (["x > 'a'"], "must be numeric"),
        ([[]], "at least one"),
        ([3], "must be text"),
        (["Intercept > 0", "b", "g"], "scope='coef'"),
        (["Intercept > 0", "sd"], "g__Intercept"),
        (["Intercept > 0", "b", "h", "coef"], "Unknown group 'h'"),
        (["x > 0", "b", "", "standard", 5], "alpha"),
    ],
)
def test_invalid_hypothesis_arguments_raise(arguments, message):
    with pytest.raises(brmx.BrmxError, match=message):
        hypothesis(sample_from_prior("y ~ x + (1 | g)"), *arguments)


@pytest.mark.slow
def test_evidence_ratio_is_the_bayes_factor_of_a_normal_mean():
    y = np.array([0.9, -0.3, 0.4, 1.1, -0.6, 0.5, 0.2, 0.7])
    prior = "prior(normal(0, 2), class = Intercept)"
    fit = brmx.brm("bf(y ~ 1, sigma = 1)", {"y": y}, prior=prior, sample_prior="yes", iter=10_000, seed=1)
    expected = stats.norm.pdf(y.mean(), 0, 8**-0.5) / stats.norm.pdf(y.mean(), 0, (4 + 1 / 8) ** 0.5)
    assert hypothesis(fit, "Intercept = 0").loc[0, "Evid.Ratio"] == pytest.approx(expected, rel=0.1)
    assert list(draws.prior_draws(fit)) == ["Intercept"]


def test_flat_priors_give_no_draws_and_no_ratio():
    fit = enable_prior_draws(fit_case("mtcars_slope"))
    assert set(draws.prior_draws(fit)) == {"Intercept", "sigma", "sd_cyl", "cor_cyl"}
    ratios = hypothesis(fit, ["wt = 0", "Intercept = 30", "cor_cyl__Intercept__wt = 0"])["Evid.Ratio"]
    assert list(ratios.isna()) == [True, True, False]
    with pytest.raises(brmx.BrmxError, match="sample_prior='yes'"):
        draws.prior_draws(fit_case("mtcars_slope"))


def test_prior_draws_follow_their_priors_and_the_seed():
    prior = (
        "prior(normal(0, 1), class = b) + prior(normal(5, 2), coef = z) + prior(exponential(2), class = sd)"
    )
    fit = enable_prior_draws(sample_from_prior("y ~ x + z + (1 | g)", prior=prior, iter=2000))
    actual = fit.as_draws_df()
    expected = {"b_x": stats.norm(), "b_z": stats.norm(5, 2), "sd_g": stats.expon(scale=0.5)}
    for name, distribution in expected.items():
        assert stats.kstest(actual[f"prior_{name}"], distribution.cdf).pvalue > 0.001
    pd.testing.assert_frame_equal(actual, fit.as_draws_df())


def test_summaries_and_counts():
    fit = fit_case("mtcars_slope")
    x = fit.as_draws_df()["b_wt"]
    table = draws.posterior_summary(fit)
    assert list(table.index) == fit.variables()
    assert list(table.loc["b_wt"]) == pytest.approx([x.mean(), x.std(), *x.quantile([0.025, 0.975])])
    interval = draws.posterior_interval(fit, "b_wt", prob=0.9)
    assert interval.loc["b_wt"].to_dict() == pytest.approx({"5%": x.quantile(0.05), "95%": x.quantile(0.95)})
    pd.testing.assert_frame_equal(draws.posterior_summary(x), table.loc[["b_wt"]])
    assert (draws.nobs(fit), draws.ngrps(fit)) == (32, {"cyl": 3})


def test_sensitivity_matches_arviz_on_the_pointwise_log_likelihood():
    from arviz_stats import psense

    fit = fit_case("mtcars_slope")
    tree = fit.to_arviz(log_likelihood=True)
    lprior = fit.as_draws_df()["lprior"].to_numpy().reshape(4, -1)
    tree["log_prior"] = tree["posterior"].to_dataset()[["sigma"]].copy(data={"sigma": lprior})
    table = powerscale_sensitivity(fit, ["b_wt", "sigma"])
    for component in ("prior", "likelihood"):
        expected = psense(tree, var_names=list(table.index), group=component)
        assert list(table[component]) == pytest.approx(
            [expected[name].item() for name in table.index], rel=1e-3
        )


@pytest.mark.parametrize(
    ("prior", "diagnosis"),
    [
        ("normal(0, 100)", "-"),
        ("normal(0, 1)", "potential prior-data conflict"),
        ("normal(-5.3, 0.05)", "potential strong prior / weak likelihood"),
    ],
)
def test_sensitivity_diagnoses(prior, diagnosis):
    fit = brmx.brm("mpg ~ wt", load_dataset("mtcars"), prior=f"prior({prior}, class = b)", seed=1)
    assert powerscale_sensitivity(fit).loc["b_wt", "diagnosis"] == diagnosis
