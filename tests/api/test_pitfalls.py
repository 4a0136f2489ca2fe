"""Classes of defect that other mixed-model tools have shipped."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import create_small_data, sample_from_prior

import brmx
from brmx import BrmxError, BrmxWarning, load, save

D = create_small_data().eval("yes = b\nhits = t")
NARROW_PRIORS = [brmx.prior("normal(0, 0.2)", class_name) for class_name in ("b", "Intercept", "sd")]
RIGHT_SIDE = (
    "poly(x, 2) + C(f, sum) * scale(z) + bs(x, 3):b + offset(log(t)) + (1 + I(x - mean(x)) | g) + (1 | g:f)"
)
RESPONSES = {
    "gaussian": "y",
    "student": "y",
    "bernoulli": "yes",
    "binomial": "hits | trials(k)",
    "poisson": "k",
    "negbinomial": "k",
}


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


@cache
def get_many_term_fit(family):
    tame = {"student": "prior(gamma(200, 10), nu)", "negbinomial": "prior(gamma(20, 4), shape)"}.get(family)
    return sample_from_prior(f"{RESPONSES[family]} ~ {RIGHT_SIDE}", D, family, [*NARROW_PRIORS, tame])


@cache
def get_grouped_fit():
    return sample_from_prior("y ~ x + f + (1 | g)")


# Three properties


@pytest.mark.slow
@pytest.mark.parametrize("family", RESPONSES)
def test_any_subset_or_shuffle_gives_the_training_columns(family):
    fit, rng = get_many_term_fit(family), np.random.default_rng(1)
    for method in (fit.posterior_epred, fit.log_lik):
        training = method()
        for rows in (rng.permutation(24), rng.integers(24, size=5), [17]):
            assert_same(method(D.iloc[rows]), training[:, rows])


@pytest.mark.slow
@pytest.mark.parametrize("family", RESPONSES)
def test_density_expectation_and_draws_agree(family):
    """For one row and one draw, by summing the density over a grid of responses."""
    fit, name = get_many_term_fit(family), RESPONSES[family].split()[0]
    whole = {"bernoulli": 2, "binomial": D["k"][5] + 1, "poisson": 200, "negbinomial": 200}.get(family)
    grid = np.arange(whole) if whole else np.linspace(-150, 150, 30_001)
    rows, draw = D.iloc[[5] * len(grid)].assign(**{name: grid}), {"draw_ids": [7]}
    mass = np.exp(fit.log_lik(rows, **draw)[0]) * (grid[1] - grid[0])
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    assert mass @ grid == pytest.approx(fit.posterior_epred(D[5:6], **draw).item(), abs=1e-3)
    simulated = np.sort(fit.posterior_predict(D.iloc[[5] * 10_000], seed=1, **draw)[0])
    assert np.abs(np.searchsorted(simulated, grid, "right") / 10_000 - mass.cumsum()).max() < 0.02


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_names_dtypes_row_order_and_saving_change_nothing(family, tmp_path):
    fit, order = get_many_term_fit(family), np.random.default_rng(1).permutation(24)
    dtypes = {"x": "float32", "z": "uint8", "t": "Int64", "k": float, "g": "category", "f": object}
    changed = D.assign(g="site " + D["g"]).astype(dtypes).rename(columns={"z": "z.2 é"}).iloc[order]
    other = sample_from_prior(fit.formula.replace("(z)", "(`z.2 é`)"), changed, family, NARROW_PRIORS)
    assert_same(load(save(other, tmp_path / "fit")).log_lik(), fit.log_lik()[:, order])


@pytest.mark.slow
def test_row_order_does_not_change_the_posterior():
    first, second = (brmx.brm("y ~ x + (1 | g)", data, seed=1) for data in (D, D.sort_values("f")))
    ours, theirs = first.fitted(), second.fitted()
    assert list(theirs.index) == list(D.sort_values("f").index)
    assert ((ours["Estimate"] - theirs["Estimate"]).abs() < 0.15 * ours["Est.Error"]).all()


# State that is recorded from the training data


@pytest.mark.parametrize(
    "terms", ["poly(x, 2)", "C(f, sum) * C(g, sum)", "ns(x, 3)", "scale(x)", "ordered(t)"]
)
def test_transforms_and_contrasts_are_not_recomputed_for_new_data(terms):
    fit = sample_from_prior(f"y ~ {terms}")
    assert_same(fit.posterior_linpred(D[:3]), fit.posterior_linpred()[:, :3])


def test_a_hand_written_transform_uses_the_training_mean():
    fit = sample_from_prior("y ~ 0 + I(x - mean(x))", prior="prior(constant(1))")
    assert_same(fit.posterior_linpred({"x": [10, 20]})[0], np.array([10, 20]) - D["x"].mean())


@pytest.mark.parametrize("new", [pd.Categorical(["w", "u"], ["w", "u"]), ["w", "u"]])
def test_level_order_is_not_taken_from_new_data(new):
    fit = sample_from_prior("y ~ f")
    draws = fit.as_draws_df()
    assert_same(
        fit.posterior_epred({"f": new}).T, [draws["b_Intercept"] + draws["b_fw"], draws["b_Intercept"]]
    )


@pytest.mark.parametrize("ordered", [False, True])
def test_a_declared_category_order_is_kept(ordered):
    levels = ["none", "low", "high"]
    fit = sample_from_prior(
        "y ~ C(dose, treatment)", D.assign(dose=pd.Categorical(levels * 8, levels, ordered))
    )
    assert list(fit.fixef().index) == ["Intercept", "Cdosetreatmentlow", "Cdosetreatmenthigh"]


def test_interactions_of_polars_enums():
    import polars as pl

    data = pl.DataFrame(D.to_dict("list")).cast({"f": pl.Enum(list("wuv")), "g": pl.Enum(list("dcba"))})
    fit = sample_from_prior("b ~ x + f * g", data, "bernoulli")
    assert "fu:gc" in fit.fixef().index
    assert_same(fit.posterior_epred(data), inside := fit.posterior_epred())
    assert ((inside >= 0) & (inside <= 1)).all()


def test_an_unseen_population_level_is_not_a_new_group():
    with pytest.raises(BrmxError, match="'f' has the unknown level 'q'"):
        get_grouped_fit().predict(D.assign(f="q"), allow_new_levels=True)


def test_new_data_may_hold_one_level_of_each_factor():
    actual = get_grouped_fit().posterior_epred({"x": [13 / 4], "f": ["v"], "g": ["c"]})
    assert_same(actual, get_grouped_fit().posterior_epred()[:, [13]])


def test_rows_dropped_in_training_do_not_shorten_predictions():
    with pytest.warns(BrmxWarning, match="Dropped 2 of 24 rows.*'x'"):
        fit = sample_from_prior("y ~ x + (1 | g)", D.assign(x=D["x"].mask(D.index.isin([1, 4]))))
    assert "Number of observations: 22" in str(fit)
    pd.testing.assert_frame_equal(fit.fitted(D[10:4:-1]), fit.fitted().loc[[10, 9, 8, 7, 6, 5]])


def test_rows_are_dropped_once_for_all_formulas():
    data = D.assign(x=D["x"].mask(D.index == 0), z=D["z"].mask(D.index == 23))
    prior = "prior(normal(0, 1)) + prior(normal(0, 1), dpar = sigma)"
    with pytest.warns(BrmxWarning, match="Dropped 2 of 24"):
        fit = sample_from_prior("bf(y ~ x, sigma ~ z)", data, prior=prior)
    assert_same(fit.log_lik(), sample_from_prior(fit.formula, D[1:23], prior=prior).log_lik())


# Responses and offsets


@pytest.mark.slow
def test_a_response_of_all_ones_stays_ones():
    fit = brmx.brm("s ~ 1", {"s": [1] * 15}, "bernoulli", seed=1)
    assert fit.fitted()["Estimate"].min() > 0.9


@pytest.mark.slow
def test_an_offset_is_in_the_fit_and_comes_from_new_data():
    fit = brmx.brm("k ~ 1 + offset(log(t)) + (1 | g)", D, "negbinomial", seed=1)
    assert fit.fixef(robust=True)["Estimate"].to_dict() == {"Intercept": pytest.approx(np.log(2), abs=0.1)}
    once, fifty = fit.posterior_epred({"g": ["a", "a"], "t": [1, 50]}).T
    assert_same(fifty, 50 * once)
    with pytest.raises(BrmxError, match="column 't'"):
        fit.posterior_epred({"g": ["a"]})


@pytest.mark.slow
def test_two_offsets_are_each_added_once():
    flat = 'prior("", class = Intercept)'
    fit = brmx.brm("y ~ offset(z) + offset(t) + x", D, prior=flat, seed=1)
    line = stats.linregress(D["x"], D["y"] - D["z"] - D["t"])
    assert list(fit.fixef()["Estimate"]) == pytest.approx([line.intercept, line.slope], abs=0.1)
    assert_same(fit.posterior_epred({"x": [0], "z": [10], "t": [100]}), fit.as_matrix("b_Intercept") + 110)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ log(x - 0.6)", "gaussian", r"log\(x - 0.6\).*rows 0, 1, 2"),
        ("I(k - 2) ~ x", "poisson", r"I\(k - 2\).*rows 0, 12"),
        ("x ~ z", "poisson", "'x'.*rows 1, 2, 3"),
        ("k | trials(t) ~ x", "binomial", "'k'.*rows 1, 2, 4"),
        ("cbind(k, t - k) ~ x", "binomial", "rows 1, 2, 4"),
        ("b | trials(x) ~ 1", "binomial", "'x'.*rows 1, 2, 3"),
    ],
)
def test_invalid_values_raise_with_column_and_row(formula, family, message):
    with pytest.raises(BrmxError, match=message):
        brmx.brm(formula, D, family)


# Priors


def test_every_prior_that_is_shown_is_the_one_in_the_density():
    fit = sample_from_prior("y ~ x", prior="prior(normal(7, 0.01), class = b)")
    draws, shown = fit.as_draws_df(), fit.prior_summary().groupby("class")["prior"].last()
    assert draws["b_x"].between(6.95, 7.05).all()
    centre, spread = round(D["y"].median(), 1), round(stats.median_abs_deviation(D["y"], scale="normal"), 1)
    assert shown.to_dict() == {
        "Intercept": f"student_t(3, {centre}, {spread})",
        "b": "normal(7, 0.01)",
        "sigma": f"student_t(3, 0, {spread})",
    }
    expected = stats.norm.logpdf(draws["b_x"], 7, 0.01) + stats.t.logpdf(
        draws["Intercept"], 3, centre, spread
    )
    assert_same(draws["lprior"], expected + stats.t.logpdf(draws["sigma"], 3, 0, spread) + np.log(2))


def test_a_prior_that_matches_nothing_lists_the_valid_names():
    with pytest.raises(BrmxError, match=r"coef = X.*Choose from .*'class = b, coef = x'"):
        brmx.brm("y ~ x", D, prior="prior(normal(0, 1), coef = X)")


# Groups


def test_new_groups_have_distinct_effects_that_follow_the_seed():
    fit, rows = get_grouped_fit(), {"x": 0, "f": "u", "g": ["p", "p", "q"]}
    actual = fit.posterior_epred(rows, allow_new_levels=True, seed=5)
    np.testing.assert_array_equal(actual, fit.posterior_epred(rows, allow_new_levels=True, seed=5))
    first, second, third = ((actual - fit.as_matrix("b_Intercept")) / fit.as_matrix("sd_g__Intercept")).T
    assert_same(first, second)
    assert abs(np.corrcoef(first, third)[0, 1]) < 0.15


def test_a_new_group_keeps_the_correlation_between_formulas():
    fit = sample_from_prior("bf(y ~ (1 | id | g), sigma ~ (1 | id | g))", prior=None)
    fit.samples.values["L_g_1"][:] = np.linalg.cholesky([[1, 0.9], [0.9, 1]])[..., None]
    standardised = [
        (
            fit.posterior_linpred({"g": ["p"]}, dpar=dpar, allow_new_levels=True, seed=1)
            - fit.as_matrix(f"b_{name}")
        )
        / fit.as_matrix(f"sd_g__{name}")
        for dpar, name in (("mu", "Intercept"), ("sigma", "sigma_Intercept"))
    ]
    assert np.corrcoef(np.hstack(standardised).T)[0, 1] == pytest.approx(0.9, abs=0.03)


def test_group_ids_are_labels_and_never_positions():
    fit = sample_from_prior("y ~ (1 | id)", D.assign(id=np.repeat([3, 20, 100, 100_000], 6)), prior=None)
    assert list(fit.ranef()["id"]["Intercept"].index) == ["3", "20", "100", "100000"]
    for ids in ([20], [20.0], pd.Categorical([20]), ["20"]):
        assert_same(fit.posterior_linpred({"id": ids}), fit.posterior_linpred()[:, [6]])
    for unseen in (7, 1):
        with pytest.raises(BrmxError, match=f"new levels of 'id': '{unseen}'"):
            fit.posterior_linpred({"id": [unseen]})


def test_a_column_name_with_a_space(tmp_path):
    data = D.assign(**{"Field site": [f"north {1 + i // 6}" for i in range(24)]})
    fit = load(save(brmx.brm("y ~ x + (1 | `Field site`)", data, seed=1), tmp_path / "fit"))
    assert "~Field site (Number of levels: 4)" in str(fit)
    assert list(fit.ranef()["Field site"]["Intercept"].index) == ["north 1", "north 2", "north 3", "north 4"]
    assert "r_Field site[north.1,Intercept]" in fit.variables()
    assert (fit.predict(data)["Estimate"] - data["y"]).abs().max() < 2


def test_generated_names_do_not_collide():
    with pytest.warns(BrmxWarning, match="q2"):
        fit = sample_from_prior("y ~ q + q2", D.assign(q=pd.Categorical([1, 2, 3] * 8), q2=D["x"]))
    assert fit.fixef().index.nunique() == 4
    assert fit.fixef()["Estimate"].nunique() == 4


def test_a_coefficient_of_mu_does_not_collide_with_one_of_sigma():
    prior = "prior(constant(1)) + prior(constant(2), dpar = sigma)"
    with pytest.warns(BrmxWarning, match="sigma_x"):
        fit = sample_from_prior("bf(y ~ sigma_x, sigma ~ x)", D.assign(sigma_x=D["z"]), prior=prior)
    assert list(fit.fixef()["Estimate"][2:]) == [1, 2]


def test_two_groups_do_not_get_one_name():
    data = D.assign(a=["p_q", "p"] * 12, c=["r", "q_r"] * 12)
    fit = sample_from_prior("y ~ (1 | a:c)", data, prior=None)
    assert fit.ranef()["a:c"]["Intercept"].index.nunique() == fit.posterior_samples("r_a:c").shape[1] == 2
    first, second = fit.posterior_linpred(data[:2]).T
    assert (first != second).all()
