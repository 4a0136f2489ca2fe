"""Summaries, effects, draws and predictions."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from scipy.special import expit
from support import create_small_data, fit_case, load_brms_results, load_dataset, sample_from_prior

import brmx
from brmx import BrmxError
from brmx.posterior.convergence import compute_convergence

ESTIMATE_COLUMNS = ["Estimate", "Est.Error", "Q2.5", "Q97.5"]
DRAWS = ("posterior_linpred", "posterior_epred", "posterior_predict", "log_lik")
TABLES = ("fitted", "predict", "residuals")


@pytest.fixture
def fit():
    return fit_case("mtcars_slope")


@cache
def get_mixed_fit():
    return sample_from_prior(
        "y ~ z + (1 + x | g) + (1 | f)", create_small_data().set_axis(range(124, 100, -1))
    )


def compute_estimates(draws):
    draws = np.asarray(draws)
    return np.transpose([draws.mean(0), draws.std(0, ddof=1), *np.quantile(draws, [0.025, 0.975], axis=0)])


def compute_expected_predictor(fit, data, effects=("g Intercept", "g x", "f Intercept")):
    """Return the linear predictor of `get_mixed_fit()`, from the named draws."""
    draws, data = fit.as_draws_df(), data.assign(Intercept=1)
    eta = draws[["b_Intercept", "b_z"]].to_numpy() @ data[["Intercept", "z"]].to_numpy().T
    for group, coef in map(str.split, effects):
        eta += (
            draws[[f"r_{group}[{level},{coef}]" for level in data[group]]].to_numpy() * data[coef].to_numpy()
        )
    return eta


# The summary


@pytest.mark.slow
def test_summary_layout_matches_brms(fit):
    def mask_numbers(lines):
        return [re.sub(r" *-?\d[\d.]*", " #", line.rstrip()) for line in lines]

    brms = load_brms_results("mtcars_slope")["summary"][:-3]  # without the footer
    # brms has no line for the number of transitions in a draw.
    actual = [line for line in str(fit).splitlines() if not line.endswith(" transitions")][: len(brms)]
    assert mask_numbers(actual) == mask_numbers(brms)
    assert actual[3] == brms[3].rstrip()
    assert re.fullmatch(r"wt( +-?\d+\.\d\d){5}( +\d+){2}", actual[17])
    assert len({len(line) for line in actual[9:13]}) == 1


def test_summary_values_match_the_draws(fit):
    draws = fit.as_draws_df()
    summary, robust = fit.summary(), brmx.summary(fit, prob=0.8, robust=True)
    np.testing.assert_allclose(summary.fixed.iloc[:, :4], compute_estimates(draws[["b_Intercept", "b_wt"]]))
    np.testing.assert_allclose(
        summary.random["cyl"].iloc[2, :4], compute_estimates(draws["cor_cyl__Intercept__wt"])
    )
    sigma = draws["sigma"]
    assert list(robust.spec_pars.columns[2:4]) == ["l-80% CI", "u-80% CI"]
    expected = [
        sigma.median(),
        stats.median_abs_deviation(sigma, scale="normal"),
        *sigma.quantile([0.1, 0.9]),
    ]
    np.testing.assert_allclose(robust.spec_pars.loc["sigma"][:4], expected, rtol=1e-5)
    assert "student_t(3, 19.2, 5.4)" in str(fit.summary(priors=True))
    with pytest.raises(BrmxError, match="prob must be a number between 0 and 1"):
        fit.summary(prob=95)


def test_user_text_is_escaped_in_html():
    data = (
        create_small_data()
        .rename(columns={"g": "<b>g", "y": "<u>y"})
        .assign(f=lambda frame: "<i>" + frame["f"])
    )
    html = sample_from_prior("`<u>y` ~ f + (f | `<b>g`)", data).summary(priors=True)._repr_html_()
    assert all(text not in html for text in ("<b>g", "<i>", "<u>"))
    assert all(text in html for text in ("&lt;b&gt;g", "&lt;i&gt;v", "&lt;u&gt;y", "<table"))


@pytest.mark.parametrize(("chains", "length"), [(4, 500), (2, 31), (3, 8)])
def test_rhat_and_ess_match_arviz(chains, length):
    from arviz_stats.base import array_stats

    noise = np.random.default_rng(1).standard_normal((chains, length))
    sticky, antithetic = (signal.lfilter([1], [1, -rho], noise) for rho in (0.9, -0.6))
    series = np.array([noise, sticky, antithetic, noise**3 + np.arange(chains)[:, None], noise.round()])
    actual = compute_convergence(series.reshape(len(series), -1), chains)
    np.testing.assert_allclose(actual.rhat, array_stats.rhat(series), rtol=1e-6)
    np.testing.assert_allclose(actual.bulk_ess, array_stats.ess(series, method="bulk"), rtol=1e-6)
    tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(actual.tail_ess[:-1], tail[:-1], rtol=1e-6)  # a tied tail is undefined


# Effects and draws


def test_fixef_ranef_and_coef(fit):
    draws = fit.as_draws_df()
    assert (list(fit.fixef().index), list(fit.fixef().columns)) == (["Intercept", "wt"], ESTIMATE_COLUMNS)
    np.testing.assert_allclose(brmx.fixef(fit), compute_estimates(draws[["b_Intercept", "b_wt"]]))
    for name in ("Intercept", "wt"):
        level_draws = draws[[f"r_cyl[{level},{name}]" for level in (4, 6, 8)]].to_numpy()
        assert list(fit.ranef()["cyl"][name].index) == ["4", "6", "8"]
        np.testing.assert_allclose(brmx.ranef(fit)["cyl"][name], compute_estimates(level_draws))
        np.testing.assert_array_equal(fit.ranef(summary=False)["cyl"][name], level_draws)
        np.testing.assert_allclose(
            fit.coef()["cyl"][name], compute_estimates(level_draws + draws[[f"b_{name}"]].to_numpy())
        )
    table = fit.fixef(pars="wt", robust=True, probs=[0.5])
    assert table.loc["wt", "Estimate"] == table.loc["wt", "Q50"] == pytest.approx(draws["b_wt"].median())


def test_coef_covers_coefficients_that_are_only_fixed_or_only_varying():
    fit = get_mixed_fit()
    coef = fit.coef(groups="g")
    assert {group: list(tables) for group, tables in coef.items()} == {"g": ["Intercept", "z", "x"]}
    np.testing.assert_allclose(coef["g"]["z"].loc["c"], fit.fixef().loc["z"])
    pd.testing.assert_frame_equal(coef["g"]["x"], fit.ranef()["g"]["x"])


def test_varcorr(fit):
    draws, actual = fit.as_draws_df(), fit.VarCorr()
    first, second, rho = (
        draws[name] for name in ("sd_cyl__Intercept", "sd_cyl__wt", "cor_cyl__Intercept__wt")
    )
    np.testing.assert_allclose(actual["cyl"]["sd"].loc["wt"], compute_estimates(second))
    np.testing.assert_allclose(actual["cyl"]["cor"]["wt"], [compute_estimates(rho), [1, 0, 1, 1]])
    np.testing.assert_allclose(
        actual["cyl"]["cov"]["wt"].loc["Intercept"], compute_estimates(first * second * rho)
    )
    np.testing.assert_allclose(actual["residual__"]["sd"], [compute_estimates(draws["sigma"])])
    assert list(get_mixed_fit().VarCorr()["f"]) == ["sd"]


def test_draws_are_ordered_by_chain_and_can_be_selected(fit):
    draws = fit.as_draws_df()
    assert draws[[".chain", ".iteration", ".draw"]].iloc[[0, 1000, -1]].to_numpy().tolist() == [
        [1, 1, 1],
        [2, 1, 1001],
        [4, 1000, 4000],
    ]
    np.testing.assert_array_equal(fit.as_matrix(), draws[fit.variables()])
    assert fit.posterior_samples("r_cyl").shape == (4000, 6)
    assert list(fit.posterior_samples(["^sd_", "ma$"], regex=True)) == [
        "sd_cyl__Intercept",
        "sd_cyl__wt",
        "sigma",
    ]
    with pytest.raises(BrmxError, match="Did you mean 'b_wt'"):
        fit.as_draws_df("b_Wt")


def test_idata_has_named_dimensions(fit):
    idata, draws = fit.idata, fit.as_draws_df()
    effect = idata.posterior["r_cyl"].sel(cyl__level="6", cyl__coef="wt", chain=1)
    np.testing.assert_array_equal(effect, draws["r_cyl[6,wt]"][1000:2000])
    assert idata.sample_stats["diverging"].sizes == {"chain": 4, "draw": 1000}
    assert idata.sample_stats["diverging"].dtype == bool
    np.testing.assert_array_equal(idata.observed_data["mpg"], load_dataset("mtcars")["mpg"])


def test_arviz_loo_runs_on_the_fit(fit):
    import arviz_stats

    assert arviz_stats.loo(fit.to_arviz(log_likelihood=True)).elpd == pytest.approx(fit.loo().elpd, abs=0.1)


def test_editing_a_result_does_not_change_the_fit():
    fit = sample_from_prior("y ~ x + (1 | g)")
    before = fit.as_matrix()
    tables = [fit.as_draws_df(), fit.fixef(summary=False), fit.ranef(summary=False)["g"]["Intercept"]]
    for table in [*tables, *(tables_by_kind["sd"] for tables_by_kind in fit.VarCorr(summary=False).values())]:
        table.iloc[:] = 0
    fit.as_matrix()[:] = 0
    fit.posterior_epred(dpar="sigma")[:] = 0
    np.testing.assert_array_equal(fit.as_matrix(), before)


# Predictions


@pytest.mark.parametrize(
    ("re_formula", "effects"),
    [
        (None, ["g Intercept", "g x", "f Intercept"]),
        ("NULL", ["g Intercept", "g x", "f Intercept"]),
        *((none, []) for none in ("NA", np.nan, "~ 0", "~ 1")),
        ("~ (1 | g)", ["g Intercept"]),
        ("~ (x | g)", ["g Intercept", "g x"]),
        ("~ (0 + x | g) + (1 | f)", ["g x", "f Intercept"]),
    ],
)
def test_re_formula_keeps_the_listed_effects_and_reads_only_their_columns(re_formula, effects):
    data = create_small_data()
    needed = data[list({"z", *" ".join(effects).split()} - {"Intercept"})]
    for newdata in (None, needed):
        actual = get_mixed_fit().posterior_linpred(newdata, re_formula=re_formula)
        np.testing.assert_allclose(
            actual, compute_expected_predictor(get_mixed_fit(), data, effects), atol=1e-9
        )


def test_links_trials_and_dpars():
    fit, data = sample_from_prior("b | trials(t) ~ x", family="binomial"), create_small_data()
    draws = fit.as_draws_df()
    eta = draws[["b_Intercept"]].to_numpy() + np.outer(draws["b_x"], data["x"])
    np.testing.assert_allclose(fit.posterior_linpred(), eta, atol=1e-12)
    np.testing.assert_allclose(fit.posterior_linpred(transform=True), expit(eta))
    np.testing.assert_allclose(fit.posterior_epred(dpar="mu"), expit(eta))
    np.testing.assert_allclose(fit.posterior_epred({"x": data["x"], "t": 50}), 50 * expit(eta))
    np.testing.assert_allclose(fit.fitted(scale="linear"), compute_estimates(eta), atol=1e-12)
    with pytest.raises(BrmxError, match="column 't'"):
        fit.posterior_predict({"x": [1]})


def test_a_parameter_is_on_its_link_scale_only_if_it_has_a_formula():
    fit = sample_from_prior("bf(y ~ x, sigma ~ 1)", family="student")
    draws = fit.as_draws_df()
    np.testing.assert_allclose(fit.posterior_linpred(dpar="sigma")[:, 3], draws["b_sigma_Intercept"])
    np.testing.assert_allclose(fit.posterior_epred(dpar="sigma")[:, 3], np.exp(draws["b_sigma_Intercept"]))
    np.testing.assert_allclose(fit.posterior_linpred(dpar="nu")[:, 3], draws["nu"])


def test_tables_summarise_the_draws_and_keep_the_data_index():
    fit, y = get_mixed_fit(), create_small_data()["y"].to_numpy()
    simulated, expected = fit.posterior_predict(seed=3), fit.posterior_epred()
    pairs = [
        (fit.fitted, {}, expected),
        (fit.predict, {"seed": 3}, simulated),
        (fit.residuals, {"seed": 3}, y - simulated),
        (fit.residuals, {"method": "posterior_epred"}, y - expected),
    ]
    for method, options, draws in pairs:
        table = pd.DataFrame(compute_estimates(draws), range(124, 100, -1), ESTIMATE_COLUMNS)
        pd.testing.assert_frame_equal(method(**options), table)
        np.testing.assert_allclose(method(summary=False, **options), draws)
    robust = fit.fitted(create_small_data().set_axis(["same"] * 24), robust=True, probs=(0.1, 0.5, 0.9))
    assert (set(robust.index), list(robust.columns[2:])) == ({"same"}, ["Q10", "Q50", "Q90"])
    np.testing.assert_allclose(robust["Estimate"], np.median(expected, 0))


def test_identical_rows_get_independent_noise():
    fit, rows = get_mixed_fit(), create_small_data().iloc[[0] * 700]  # more rows than are computed at once
    noise = (fit.posterior_predict(rows, seed=1) - fit.posterior_epred(rows)) / fit.as_matrix("sigma")
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(noise.T) - np.eye(700)).max() < 0.3
    assert not np.isin(fit.posterior_predict(), fit.posterior_predict()).any()


def test_ndraws_and_draw_ids_select_draws():
    fit = get_mixed_fit()
    everything = fit.posterior_linpred()
    np.testing.assert_allclose(fit.posterior_linpred(draw_ids=[400, 1, 1], ndraws=7), everything[[399, 0, 0]])
    some = fit.posterior_linpred(ndraws=50, seed=1)
    positions = np.abs(some[:, :1] - everything[:, 0]).argmin(1)
    np.testing.assert_allclose(some, everything[positions])
    assert len(set(positions)) == 50 and positions.max() > 300
    np.testing.assert_array_equal(some, fit.posterior_linpred(ndraws=50, seed=1))


def draw_new_effect(mode):
    options = {"re_formula": "~ (1 | f)", "allow_new_levels": True, "sample_new_levels": mode, "seed": 1}
    rows = pd.DataFrame({"z": 0, "f": ["v", "new"]})
    old, new = (
        get_mixed_fit().posterior_linpred(rows, **options) - get_mixed_fit().as_matrix("b_Intercept")
    ).T
    np.testing.assert_allclose(old, get_mixed_fit().as_draws_df()["r_f[v,Intercept]"], atol=1e-9)
    return new


def test_a_new_level_is_drawn_from_the_group_distribution():
    assert (
        stats.kstest(
            draw_new_effect("gaussian") / get_mixed_fit().as_draws_df()["sd_f__Intercept"], "norm"
        ).pvalue
        > 1e-3
    )


@pytest.mark.parametrize(("mode", "levels_used"), [("uncertainty", 3), ("old_levels", 1)])
def test_a_new_level_can_resample_fitted_levels(mode, levels_used):
    is_borrowed = np.isclose(
        draw_new_effect(mode)[:, None], get_mixed_fit().as_matrix("r_f"), rtol=0, atol=1e-9
    )
    assert (is_borrowed.sum(1) == 1).all() and is_borrowed.any(0).sum() == levels_used


def test_missing_group_labels_form_one_new_level():
    rows = pd.DataFrame({"z": 0, "x": 1, "f": "u", "g": [None, np.nan]})
    for newdata in (rows, rows.drop(columns="g")):
        first, second = get_mixed_fit().posterior_linpred(newdata, allow_new_levels=True).T
        assert np.isfinite(first).all() and (first == second).all()
        with pytest.raises(BrmxError, match=r"'g'.*allow_new_levels=True"):
            get_mixed_fit().posterior_linpred(newdata)


@pytest.mark.parametrize("method", [*DRAWS, *TABLES])
def test_a_row_with_a_missing_predictor_is_nan_and_the_others_are_not(method):
    fit, rows = (
        sample_from_prior(
            "k ~ scale(x) + f",
            family="poisson",
            prior="prior(constant(0.1)) + prior(normal(0, 1), Intercept)",
        ),
        create_small_data()[:4],
    )
    rows = rows.assign(x=[1, np.nan, 1, 1], f=["u", "u", None, "w"])
    for newdata, expected in ((rows, [False, True, True, False]), (rows[1:3], [True, True])):
        result = getattr(fit, method)(newdata)
        by_row = result.T if method in DRAWS else result.to_numpy()
        assert list(np.isnan(by_row).all(1)) == list(np.isnan(by_row).any(1)) == expected


def test_only_log_lik_and_residuals_need_the_response():
    rows = create_small_data()[:2].assign(y=[1, np.nan])
    assert np.isfinite(get_mixed_fit().predict(rows)).all(axis=None)
    assert list(np.isnan(get_mixed_fit().log_lik(rows)).any(0)) == [False, True]
    for method in (get_mixed_fit().log_lik, get_mixed_fit().residuals):
        with pytest.raises(BrmxError, match="column 'y'"):
            method(rows.drop(columns="y"))


@pytest.mark.parametrize("kind", ["dict", "polars", "arrow"])
def test_other_tables_give_the_same_fit_and_predictions(kind):
    import polars as pl
    import pyarrow as pa

    table = {"dict": dict, "polars": pl.DataFrame, "arrow": pa.table}[kind](
        create_small_data().to_dict("list")
    )
    fit = sample_from_prior(get_mixed_fit().formula, table)
    pd.testing.assert_frame_equal(fit.as_draws_df(), get_mixed_fit().as_draws_df())
    pd.testing.assert_frame_equal(get_mixed_fit().fitted(table), get_mixed_fit().fitted(create_small_data()))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("predict", {"re_formula": "~ (1 | h)"}, "group in re_formula 'h'"),
        ("predict", {"re_formula": "~ (z | g)"}, "effect of 'g' 'z'"),
        ("predict", {"re_formula": "~ z"}, "re_formula must be"),
        ("predict", {"re_formula": False}, "re_formula must be"),
        ("predict", {"ndraws": 401}, "ndraws must be a whole number from 1 to 400"),
        ("predict", {"draw_ids": [0]}, "draw_ids must be a whole number from 1"),
        ("predict", {"draw_ids": []}, "draw_ids"),
        ("predict", {"sample_new_levels": "normal"}, "sample_new_levels 'normal'"),
        ("predict", {"allow_new_level": True}, "Did you mean 'allow_new_levels'"),
        ("predict", {"seed": "a"}, "seed"),
        ("predict", {"probs": (5, 95)}, "probs must be"),
        ("predict", {"newdata": create_small_data()[:0]}, "no rows"),
        ("predict", {"newdata": create_small_data().assign(z="many")}, "'z' must be numeric"),
        ("predict", {"newdata": create_small_data().assign(z=np.inf)}, "'z' is infinite"),
        ("predict", {"newdata": "cars.csv"}, "must be a pandas"),
        ("fitted", {"scale": "link"}, "scale 'link'"),
        ("fitted", {"dpar": "nu"}, "family 'nu'"),
        ("residuals", {"method": "pearson"}, "method 'pearson'"),
        ("ranef", {"groups": "h"}, "group 'h'"),
        ("fixef", {"pars": "x"}, "coefficient 'x'"),
        ("fixef", {"prob": 0.9}, "Did you mean 'probs'"),
        ("loo", {}, "sample_prior='only'"),
    ],
)
def test_invalid_option_raises(method, options, message):
    with pytest.raises(BrmxError, match=message):
        getattr(get_mixed_fit(), method)(**options)


@pytest.mark.parametrize("call", [brmx.fixef, brmx.summary, brmx.predict])
def test_argument_that_is_not_a_fit_raises(call):
    with pytest.raises(BrmxError, match="fit"):
        call(create_small_data())
