"""Invariants of every kind of term, at draws from the prior."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from panel import PANEL, compute_fitted_log_density, sample_panel_prior
from scipy import stats
from support import load_dataset

import brmx

DATA = PANEL.assign(
    h=np.roll(PANEL.g, 1), half=np.where(PANEL.g < "s15", "early", "late"), near=PANEL.w.round(1)
)
LEVELS = sorted(set(DATA.g))
DATA2 = {"A": pd.DataFrame(0.7 ** abs(np.arange(30) - np.arange(30)[:, None]), LEVELS, LEVELS)}
# The response `a` is gaussian in each.
ROW_WISE_FORMULAS = {
    "splines": "bf(a ~ s(x, k = 5, by = half) + t2(x, w, k = 3), sigma ~ s(w, bs = 'cc', k = 4))",
    "two approximate processes": "a ~ gp(x, k = 6) + gp(w, k = 5, by = half, cov = 'matern32')",
    "exact process": "a ~ gp(near)",
    "monotonic": "a ~ mo(dose) * x + mo(t) + (mo(dose) | g)",
    "non-linear": "bf(a ~ top * inv_logit(slope * x), top ~ w + (1 | g), slope ~ 1, nl = TRUE)",
    "responses": "bf(a ~ x + (1 | p | g)) + bf(k ~ w + (1 | p | g), family = poisson()) + set_rescor(FALSE)",
    "multiple membership": "a ~ x + (mmc(x, w) | mm(g, h))",
    "stratified student": "a ~ x + (x | gr(g, by = half, dist = 'student'))",
    "known covariance": "a ~ x + (1 | gr(g, cov = A))",
}
COUPLED_OR_LATENT_FORMULAS = {
    "measurement": "a ~ me(x, se) * w",
    "imputation": "bf(a ~ mi(mass) + x) + bf(mass | mi() ~ w) + set_rescor(FALSE)",
    "arma": "a ~ x + arma(t, g)",
    "compound symmetry": "a ~ x + cosy(t, g)",
    "unstructured": "a ~ x + unstr(t, g)",
    "subset": "bf(a | subset(early) ~ x) + bf(c ~ w) + set_rescor(FALSE)",
}
FORMULAS = ROW_WISE_FORMULAS | COUPLED_OR_LATENT_FORMULAS


@cache
def get_cached_fit(name):
    return sample_panel_prior(FORMULAS[name], data=DATA, draws=50, data2=DATA2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ROW_WISE_FORMULAS)
def test_any_subset_or_shuffle_gives_the_training_columns(name):
    fit, indices = get_cached_fit(name), np.random.default_rng(1).permutation(len(DATA))[:7]
    for call in (fit.posterior_epred, fit.log_lik):
        np.testing.assert_allclose(call(DATA.iloc[indices]), call()[:, indices], rtol=1e-7, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ROW_WISE_FORMULAS, "measurement", "arma"])
def test_density_expectation_and_draws_agree(name):
    fit = get_cached_fit(name)
    mean, sigma = fit.posterior_epred(resp="a"), fit.posterior_epred(resp="a", dpar="sigma")
    np.testing.assert_allclose(fit.log_lik(resp="a"), stats.norm.logpdf(DATA.a, mean, sigma), rtol=1e-7)
    standardised = (fit.posterior_predict(resp="a", seed=1) - mean) / sigma
    assert stats.kstest(standardised[sigma > 1e-6], "norm").pvalue > 0.001
    if name != "measurement":  # whose density also counts the measurements
        assert compute_fitted_log_density(fit) == pytest.approx(fit.log_lik()[0].sum())


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMULAS)
def test_names_dtypes_and_saving_change_nothing(name, tmp_path):
    fit = get_cached_fit(name)
    renamed = DATA.rename(columns={"x": "x 1"}).astype({"g": "category", "w": "Float64", "dose": "Int8"})
    other = sample_panel_prior(re.sub(r"\bx\b", "`x 1`", FORMULAS[name]), data=renamed, draws=50, data2=DATA2)
    loaded, expected = brmx.load(fit.save(tmp_path / "fit")), fit.posterior_predict(resp="a", seed=1)
    np.testing.assert_allclose(other.posterior_predict(resp="a", seed=1), expected)
    np.testing.assert_array_equal(loaded.posterior_predict(resp="a", seed=1), expected)
    pd.testing.assert_frame_equal(loaded.as_draws_df(), fit.as_draws_df())
    pd.testing.assert_frame_equal(loaded.update().as_draws_df(), fit.as_draws_df())

    new = DATA.dropna()[:9].eval("x = x / 2\nnear = near + 0.01")
    without_data = brmx.load(fit.save(tmp_path / "without_data", data=False))
    np.testing.assert_array_equal(
        *(source.posterior_predict(new, resp="a", seed=1) for source in (without_data, fit))
    )


@pytest.mark.parametrize("name", ["splines", "monotonic", "arma", "compound symmetry", "unstructured"])
def test_row_order_changes_no_density(name):
    order = np.argsort(DATA.a.to_numpy())
    np.testing.assert_allclose(
        get_cached_fit(name).log_lik(DATA.iloc[order]), get_cached_fit(name).log_lik()[:, order]
    )


@pytest.mark.parametrize(
    ("name", "effects"),
    [
        ("splines", {"x", "w", "half", "x:w", "x:half"}),
        ("two approximate processes", {"x", "w", "half", "w:half"}),
        ("exact process", {"near"}),
        ("monotonic", {"dose", "x", "t", "x:dose"}),
        ("non-linear", {"x", "w"}),
        ("responses", {"a.a_x", "k.k_w"}),
        ("multiple membership", {"x"}),
        ("stratified student", {"x"}),
        ("known covariance", {"x"}),
        ("measurement", {"x", "w", "x:w"}),
        ("imputation", {"a.a_mass", "a.a_x", "mass.mass_w"}),
        ("arma", {"x"}),
        ("unstructured", {"x"}),
        ("subset", {"a.a_x", "c.c_w"}),
    ],
)
def test_conditional_effects_show_every_predictor(name, effects):
    tables = get_cached_fit(name).conditional_effects(resolution=5)
    assert set(tables) == effects
    assert all(np.isfinite(table.estimate__).all() for table in tables.values())


def test_conditional_effects_of_several_responses_show_the_requested_parameter():
    data = load_dataset("mtcars").assign(few=lambda cars: cars.carb * (cars.gear > 3))
    fit = brmx.brm("bf(few ~ wt, family = hurdle_poisson()) + bf(mpg ~ wt)", data, seed=1, iter=600)
    all_responses, one_response = (fit.conditional_effects(dpar="mu", resp=resp) for resp in (None, "few"))
    np.testing.assert_allclose(all_responses["few.few_wt"].estimate__, one_response["wt"].estimate__)


def test_conditional_effects_hold_a_measurement_exact_and_a_monotonic_predictor_at_a_level():
    fit = get_cached_fit("measurement")
    table, draws = fit.conditional_effects("x", {"w": 0}, robust=False)["x"], fit.as_draws_df().mean()
    np.testing.assert_allclose(table.estimate__, draws.b_Intercept + draws.bsp_mexse * table.x)
    tables = get_cached_fit("monotonic").conditional_effects(["dose", "x"])
    assert list(tables["dose"].dose) == [0, 1, 2, 3]
    assert set(tables["x"].dose) == {DATA.dose.median()}


def test_a_conditional_smooth_is_its_part_of_the_predictor():
    fit = sample_panel_prior("a ~ w + s(x, k = 5)")
    (table,) = fit.conditional_smooths(resolution=7, robust=False).values()
    rest = fit.as_draws_df().b_Intercept.mean()
    np.testing.assert_allclose(table.estimate__ + rest, fit.posterior_epred(table.assign(w=0)).mean(0))
    figure = get_cached_fit("splines").plot_conditional_smooths(resolution=10)
    pyplot.close(figure)
    assert 'sigma: s(w,bs="cc",k=4)' in [axes.get_ylabel() for axes in figure.axes]


def test_new_correlated_level_is_drawn_given_the_fitted_levels():
    fit = sample_panel_prior(
        FORMULAS["known covariance"], data=DATA[DATA.g != "s29"], draws=4000, data2=DATA2
    )
    both = fit.posterior_epred({"x": [0, 0], "g": ["s28", "s29"]}, allow_new_levels=True, seed=1)
    draws = fit.as_draws_df()
    standardised = (both.T - draws.b_Intercept.to_numpy()) / draws.sd_g__Intercept.to_numpy()
    np.testing.assert_allclose(np.cov(standardised), [[1, 0.7], [0.7, 1]], atol=0.08)


def test_marginal_epred_averages_only_the_effects_of_its_response():
    fit, new = get_cached_fit("responses"), {"w": [0.0]}
    draws = fit.as_draws_df()
    is_moderate = draws.sd_g__k_Intercept < 3
    expected = np.exp(draws.b_k_Intercept + draws.sd_g__k_Intercept**2 / 2)
    np.testing.assert_allclose(fit.marginal_epred(new, resp="k")[is_moderate, 0], expected[is_moderate])


def test_r2_excludes_rows_without_a_response():
    fit, within = get_cached_fit("subset"), DATA[DATA.early == 1]
    expected = fit.posterior_epred(within, resp="a")
    explained, rest = expected.var(1), (within.a.to_numpy() - expected).var(1)
    np.testing.assert_allclose(fit.bayes_R2(summary=False)[:, 0], explained / (explained + rest))
    assert list(fit.bayes_R2().index) == ["R2a", "R2c"]


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("responses", brmx.pp_check, "Pass resp= with one of 'a', 'k'"),
        ("responses", lambda fit: fit.update(". ~ . + w"), "Use brm"),
        ("responses", lambda fit: fit.fitted(resp="kk"), "Did you mean 'k'"),
        ("multiple membership", brmx.shrinkage, "share rows"),
        ("known covariance", brmx.marginal_epred, "exchangeable normal levels"),
    ],
)
def test_unsupported_calls_raise(name, call, message):
    with pytest.raises(brmx.BrmxError, match=message):
        call(get_cached_fit(name))
