import numpy as np
import pandas as pd
import pytest
from families.references import compute_ordinal_probabilities
from scipy import stats
from support import assert_agrees, create_small_data, fit_case, load_brms_results, load_dataset

import brmx

CDFS = {"logit": stats.logistic.cdf, "probit": stats.norm.cdf, "cloglog": stats.gumbel_l.cdf}
PRIOR = "prior(normal(0, 0.3), class = b) + prior(normal(0, 0.7), class = Intercept)"
DATA = create_small_data().assign(r=[1, 2, 3, 4, 4, 2] * 4)


def sample_prior(formula, family, data=DATA, prior=PRIOR):
    return brmx.brm(formula, data, family, prior, sample_prior="only", seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["inhaler_cumulative", "inhaler_sratio"])
def test_agrees_with_brms(case):
    fit = fit_case(case)
    assert_agrees(fit, load_brms_results(case)["variables"])
    assert fit.loo().elpd == pytest.approx(load_brms_results(case)["loo"]["elpd"], abs=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("cumulative", "probit"),
        ("cumulative", "cloglog"),
        ("sratio", "cloglog"),
        ("cratio", "cloglog"),
        ("acat", "probit"),
    ],
)
def test_density_mean_and_draws_follow_the_definition(family, link):
    prior = PRIOR + " + prior(normal(0, 0.05), dpar = disc)"
    fit = sample_prior("bf(r ~ b, disc ~ 0 + z)", f"{family}({link})", prior=prior)
    draws = fit.as_draws_df()
    latent = np.outer(draws.b_b, DATA.b)
    thresholds = draws.filter(like="b_Intercept").to_numpy()[:, None]
    cutpoints = np.exp(np.outer(draws.b_disc_z, DATA.z))[..., None] * (thresholds - latent[..., None])
    expected = compute_ordinal_probabilities(family, CDFS[link], cutpoints)
    np.testing.assert_allclose(fit.posterior_linpred(), latent, atol=1e-12)
    np.testing.assert_allclose(fit.posterior_epred(), expected, atol=1e-9)
    np.testing.assert_allclose(np.exp(fit.log_lik()), expected[:, np.arange(24), DATA.r - 1], atol=1e-9)
    np.testing.assert_allclose(fit.predict(seed=1), expected.mean(0), atol=0.035)


def test_hurdle_comes_before_the_first_category():
    fit = sample_prior("I(r - 1) ~ x", "hurdle_cumulative")
    probabilities = fit.posterior_epred()
    np.testing.assert_allclose(probabilities[:, 0, 0], fit.as_draws_df().hu)
    np.testing.assert_allclose(probabilities.sum(-1), 1)
    assert set(fit.posterior_predict(seed=1).ravel()) == {0, 1, 2, 3}


def test_numbers_keep_their_order_and_labels():
    fit = sample_prior("ordered(v) ~ x", "cumulative", DATA.assign(v=[-2, -1, 0, 1, 2, 10] * 4))
    assert len(fit.fixef().filter(like="Intercept", axis=0)) == 5
    assert list(fit.predict().columns) == [f"P(Y = {v})" for v in (-2, -1, 0, 1, 2, 10)]
    assert list(fit.fitted()["P(Y = 10)"].columns) == ["Estimate", "Est.Error", "Q2.5", "Q97.5"]


@pytest.mark.slow
def test_thres_adds_categories_and_separates_thresholds_by_group():
    assert sample_prior("r | thres(5) ~ x", "sratio").posterior_epred().shape == (4000, 24, 6)
    data = DATA.assign(r=np.where(DATA.b == 0, np.minimum(DATA.r, 3), DATA.r))
    fit = sample_prior("r | thres(gr = b) ~ x", "cumulative", data)
    assert list(fit.fixef().index) == [
        *(f"Intercept[{index}]" for index in ("0,1", "0,2", "1,1", "1,2", "1,3")),
        "x",
    ]
    probabilities = fit.posterior_epred()
    np.testing.assert_allclose(probabilities.sum(-1), 1)
    assert not probabilities[:, data.b == 0, 3].any()
    np.testing.assert_allclose(np.exp(fit.log_lik()), probabilities[:, np.arange(24), data.r - 1], atol=1e-12)


@pytest.mark.slow
def test_equidistant_thresholds_are_recovered():
    rng = np.random.default_rng(1)
    x = rng.normal(3, 1, 3000)
    y = 1 + np.digitize(0.8 * x + rng.logistic(size=3000), [1.0, 2.2, 3.4, 4.6])
    fit = brmx.brm("y ~ x", {"y": y, "x": x}, "cumulative(threshold = 'equidistant')", seed=1)
    table = pd.concat([fit.summary().fixed, fit.summary().spec_pars[:1]])
    assert np.all(np.abs(table.Estimate - [1.0, 2.2, 3.4, 4.6, 0.8, 1.2]) < 3.5 * table["Est.Error"])


@pytest.mark.slow
def test_group_intercepts_lower_the_thresholds():
    fit = fit_case("inhaler_cumulative")
    expected = fit.fixef().Estimate["Intercept[2]"] - fit.ranef()["subject"]["Intercept"].Estimate
    np.testing.assert_allclose(fit.coef()["subject"]["Intercept[2]"].Estimate, expected)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("f ~ x", "cumulative", "ordered Categorical"),
        ("b ~ x", "cumulative", "categories"),
        ("I(r - 1) ~ x", "cumulative", "positive integers.*rows 0, 6"),
        ("r ~ 0 + x", "acat", "thresholds are its intercept"),
        ("r | thres(2) ~ x", "acat", "thresholds, from 3"),
        ("y ~ cs(x)", "gaussian", "ordinal family"),
        ("r ~ x", "cumulative(threshold = 'even')", "kind of threshold"),
    ],
)
def test_invalid_input_raises(formula, family, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.Model(formula, DATA, family)


def test_category_specific_effects_shift_each_threshold():
    fit, data = fit_case("inhaler_sratio"), load_dataset("inhaler")[:5]
    draws = fit.as_draws_df()
    cutpoints = draws.filter(like="b_Intercept").to_numpy()[:, None] - fit.posterior_linpred(data)[..., None]
    cutpoints -= draws.filter(like="bcs_").to_numpy()[:, None] * data.treat.to_numpy()[:, None]
    np.testing.assert_allclose(
        fit.posterior_epred(data), compute_ordinal_probabilities("sratio", CDFS["logit"], cutpoints)
    )
