"""Conditional, marginal and long-format predictions, against their definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr
from support import create_small_data, fit_case, sample_from_prior

import brmx
from brmx.analysis.conditional import conditional_effects
from brmx.analysis.marginal import marginal_epred, marginal_fitted
from brmx.analysis.pooling import shrinkage
from brmx.comparison.pit import loo_pit
from brmx.prediction.tidy import epred_draws, linpred_draws, predicted_draws

NARROW_PRIOR = "prior(normal(0, 0.3), class = b) + prior(normal(0, 0.3), class = sd)"
NEW_DATA = pd.DataFrame({"x": [0.0, 1.5], "f": "u"}, index=["p", "q"])


def test_default_effects_and_reference_values():
    tables = conditional_effects(
        sample_from_prior("y ~ factor(t) * poly(x, 2) + I(z > 2) + (1 | g)"), resolution=7
    )
    assert {name: len(table) for name, table in tables.items()} == {"t": 4, "x": 7, "z": 7, "x:t": 28}
    assert list(tables["x"].loc[0, ["t", "z", "g"]]) == [1, create_small_data()["z"].mean(), None]


@pytest.mark.parametrize("response", ["t | trials(k)", "cbind(t, k)"])
def test_trials_default_to_one(response):
    fit = sample_from_prior(f"{response} ~ log(k)", family="binomial")
    table = conditional_effects(fit, robust=False)["k"]
    b = fit.fixef(summary=False)
    np.testing.assert_allclose(
        table["estimate__"],
        expit(np.outer(np.log(table["k"]), b["logk"]) + b["Intercept"].to_numpy()).mean(1),
    )


def test_trials_in_conditions_scale_the_estimate():
    fit = sample_from_prior("t | trials(k) ~ x", family="binomial")
    one_trial, ten_trials = (
        conditional_effects(fit, "x", conditions)["x"]["estimate__"] for conditions in (None, {"k": 10})
    )
    np.testing.assert_allclose(10 * one_trial, ten_trials)


def test_table_has_one_row_per_category():
    fit = sample_from_prior("t ~ x", family="cumulative")
    table = conditional_effects(fit, resolution=3, robust=False)["x"]
    probabilities = table["estimate__"].to_numpy().reshape(3, 4)
    assert list(table["cats__"][:4]) == ["1", "2", "3", "4"]
    np.testing.assert_allclose(probabilities, fit.posterior_epred(table[::4]).mean(0))
    mean = conditional_effects(fit, resolution=3, robust=False, categorical=False)["x"]["estimate__"]
    np.testing.assert_allclose(mean, probabilities @ [1, 2, 3, 4])


def test_standard_error_increases_for_new_groups_and_new_responses():
    fit = fit_case("mtcars_slope")
    argument_sets = [{}, {"re_formula": None}, {"re_formula": None, "method": "posterior_predict"}]
    errors = [
        conditional_effects(fit, seed=1, **arguments)["wt"]["se__"].mean() for arguments in argument_sets
    ]
    assert errors[0] < errors[1] < errors[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"effects": "y"}, "Unknown predictor column 'y'"),
        ({"effects": "x:x"}, "one column, or two"),
        ({"conditions": {"ff": "u"}}, "Did you mean 'f'"),
        ({"conditions": {"f": "zzz"}}, "unknown level"),
        ({"conditions": {"g": "zzz"}, "re_formula": None}, "new levels"),
        ({"int_conditions": {"x": []}}, "one or more values"),
        ({"resolution": 1e7}, "limit"),
        ({"categorical": True}, "with categories"),
        ({"method": "epred"}, "Unknown method"),
        ({"resolutoin": 3}, "Unknown"),
    ],
)
def test_invalid_conditional_effects_arguments_raise(arguments, message):
    with pytest.raises(brmx.BrmxError, match=message):
        conditional_effects(sample_from_prior("y ~ x + f + (1 | g)"), **arguments)


def test_fit_without_data_raises():
    with pytest.raises(brmx.BrmxError, match="without its data"):
        conditional_effects(replace(sample_from_prior("y ~ x"), data=None))


@pytest.mark.slow
def test_marginal_mean_of_a_log_link_with_slopes_and_two_factors():
    fit = sample_from_prior("k ~ x + (1 + x | g) + (1 | f)", family="poisson", prior=NARROW_PRIOR)
    draws, x = fit.as_draws_df(), NEW_DATA["x"].to_numpy()[:, None]
    a, b, r = (draws[name].to_numpy() for name in ("sd_g__Intercept", "sd_g__x", "cor_g__Intercept__x"))
    variance_g = (a**2 + 2 * r * a * b * x + (b * x) ** 2).T
    variance_f = draws[["sd_f__Intercept"]].to_numpy() ** 2
    typical = fit.posterior_epred(NEW_DATA, re_formula="NA")
    np.testing.assert_allclose(
        marginal_epred(fit, NEW_DATA[["x"]]), typical * np.exp((variance_g + variance_f) / 2)
    )
    conditional_on_f = fit.posterior_epred(NEW_DATA, re_formula="~ (1 | f)")
    np.testing.assert_allclose(
        marginal_epred(fit, NEW_DATA, over="g"), conditional_on_f * np.exp(variance_g / 2)
    )

    table = marginal_fitted(fit, NEW_DATA)
    pd.testing.assert_frame_equal(table["typical"], fit.fitted(NEW_DATA, re_formula="NA"))
    np.testing.assert_allclose(table["average", "Estimate"], marginal_epred(fit, NEW_DATA).mean(0))
    curve = conditional_effects(fit, "x", None, {"x": [0, 1.5]}, method="marginal_epred", robust=False)["x"]
    np.testing.assert_allclose(curve["estimate__"], table["average", "Estimate"])


@pytest.mark.slow
def test_marginal_probabilities_of_an_ordered_probit():
    prior = "prior(normal(0, 1), class = b) + prior(normal(0, 1), class = sd)"
    fit = sample_from_prior("t ~ x + (1 | g)", family='cumulative("probit")', prior=prior)
    draws = fit.as_draws_df()
    expected = ndtr((draws["b_Intercept[1]"] - 1.5 * draws["b_x"]) / np.hypot(1, draws["sd_g__Intercept"]))
    np.testing.assert_allclose(marginal_epred(fit, NEW_DATA)[:, 1, 0], expected, atol=1e-4)
    assert marginal_fitted(fit, NEW_DATA)["average", "1", "Estimate"]["q"] == pytest.approx(
        expected.mean(), abs=1e-5
    )


def test_correlated_effects_on_two_parameters():
    """The mean is exp(mu) * P(not zero). Tilting by exp(mu) shifts the other effect by their covariance."""
    prior = "prior(normal(0, 0.5), class = sd) + prior(normal(0, 0.5), class = sd, dpar = hu)"
    formula = "bf(y ~ (1 | p | g), hu ~ (1 | p | g), sigma = 1)"
    fit = sample_from_prior(formula, family="hurdle_lognormal", prior=prior)
    draws = fit.as_draws_df()
    a, b, r = draws["sd_g__Intercept"], draws["sd_g__hu_Intercept"], draws["cor_g__Intercept__hu_Intercept"]
    z = stats.norm.ppf(np.arange(0.5, 4000) / 4000)
    nonzero = expit(-(draws["b_hu_Intercept"] + r * a * b).to_numpy()[:, None] - np.outer(b, z)).mean(1)
    expected = np.exp(draws["b_Intercept"] + (1 + a**2) / 2) * nonzero
    np.testing.assert_allclose(marginal_epred(fit, NEW_DATA)[:, 0], expected, rtol=2e-3)


@pytest.mark.parametrize("sd", [0.1, 10, 60])
def test_marginal_probabilities_are_exact_for_any_group_sd(sd):
    prior = f"prior(normal(0, 5), class = b) + prior(constant({sd}), class = sd)"
    fit = sample_from_prior("b ~ x + (1 | g)", family='bernoulli("probit")', prior=prior, iter=10)
    expected = ndtr(fit.posterior_linpred(NEW_DATA, re_formula="NA") / np.hypot(1, sd))
    np.testing.assert_allclose(marginal_epred(fit, NEW_DATA), expected, atol=1e-6)


def test_marginal_mean_with_large_sds_on_two_parameters():
    prior = "prior(constant(9), class = sd) + prior(constant(10), class = sd, dpar = zi)"
    fit = sample_from_prior(
        "bf(k ~ (1 | g), zi ~ (1 | g))", family="zero_inflated_poisson", prior=prior, iter=10
    )
    draws = fit.as_draws_df()
    logistic = stats.logistic.ppf(np.arange(0.5, 20_000) / 20_000)
    nonzero = ndtr((logistic - draws[["b_zi_Intercept"]].to_numpy()) / 10).mean(1)
    expected = np.exp(draws["b_Intercept"] + 9**2 / 2) * nonzero
    np.testing.assert_allclose(marginal_epred(fit, NEW_DATA)[:, 0], expected, rtol=1e-3)


def test_undefined_marginal_mean_warns():
    fit = sample_from_prior(
        "y ~ (1 | g)", family='gaussian("inverse")', prior="prior(constant(5), class = sd)", iter=4
    )
    with pytest.warns(UserWarning, match="did not converge"):
        marginal_epred(fit, NEW_DATA)


@pytest.mark.slow
def test_marginal_category_probabilities_match_simulated_groups():
    data = create_small_data()
    fit = sample_from_prior("z ~ (1 | g)", data, "categorical", prior=None, iter=4, chains=1)
    groups = pd.DataFrame({"g": np.arange(40_000)})
    simulated = fit.posterior_epred(groups, allow_new_levels=True, seed=1).mean(1)
    np.testing.assert_allclose(marginal_epred(fit, NEW_DATA)[:, 0], simulated, atol=0.015)


def test_long_draws_match_the_matrices():
    fit = sample_from_prior("y ~ x")
    table = epred_draws(fit, NEW_DATA, ndraws=5, seed=1)
    assert list(table) == ["x", "f", ".row", ".chain", ".iteration", ".draw", ".epred"]
    joined = table.merge(fit.as_draws_df(), on=[".chain", ".iteration", ".draw"])
    assert len(joined) == 10
    np.testing.assert_allclose(joined[".epred"], joined["b_Intercept"] + joined["b_x"] * joined["x"])
    np.testing.assert_array_equal(
        linpred_draws(fit, NEW_DATA)[".linpred"], fit.posterior_linpred(NEW_DATA).T.ravel()
    )
    simulated = predicted_draws(fit, NEW_DATA, seed=2)[".prediction"]
    np.testing.assert_array_equal(simulated, fit.posterior_predict(NEW_DATA, seed=2).T.ravel())


def test_long_draws_have_category_labels():
    data = create_small_data().assign(
        t=lambda data: pd.Categorical.from_codes(data["t"] - 1, list("wxyz"), ordered=True)
    )
    fit = sample_from_prior("t ~ x", data, "cumulative")
    means = epred_draws(fit, NEW_DATA).groupby([".row", ".category"])[".epred"].mean()
    np.testing.assert_allclose(means.unstack()[list("wxyz")], fit.posterior_epred(NEW_DATA).mean(0))
    labels = predicted_draws(fit, NEW_DATA, seed=1)[".prediction"]
    assert list(labels) == [
        "wxyz"[int(code) - 1] for code in fit.posterior_predict(NEW_DATA, seed=1).T.ravel()
    ]


def test_shrinkage_matches_group_totals():
    fit = fit_case("cbpp")
    totals = fit.data.assign(expected=fit.posterior_epred().mean(0)).groupby("herd").sum()
    table = shrinkage(fit)
    np.testing.assert_allclose(table["size"], totals["size"])
    np.testing.assert_allclose(table["raw"], totals["incidence"] / totals["size"])
    np.testing.assert_allclose(table["Estimate"], totals["expected"] / totals["size"])


def test_loo_pit_matches_least_squares():
    """Under vague priors, a held-out row's prediction is Student's t at its studentised residual."""
    fit = fit_case("mtcars_pooled")
    design, y = np.column_stack([np.ones(32), fit.data["wt"]]), fit.data["mpg"].to_numpy()
    hat = design @ np.linalg.pinv(design)
    residual, leverage_complement = y - hat @ y, 1 - np.diag(hat)
    variance = (
        residual @ residual - residual**2 / leverage_complement
    ) / 28  # a flat prior on sigma removes one more degree of freedom
    np.testing.assert_allclose(
        loo_pit(fit, seed=1), stats.t.cdf(residual / np.sqrt(variance * leverage_complement), 28), atol=0.03
    )
