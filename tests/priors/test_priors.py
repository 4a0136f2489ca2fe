"""The prior table, the resolution of user priors, and the prior distributions."""

import re

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import (
    CORE_CASES,
    create_small_data,
    get_case_arguments,
    load_brms_results,
    load_dataset,
    sample_from_prior,
)

import brmx
from brmx import BrmxError, BrmxWarning
from brmx.priors.distributions import DISTRIBUTIONS

KEY_COLUMNS = ["class", "coef", "group", "resp", "dpar", "nlpar"]
MANY_DRAWS = {"iter": 4000}


def get_effective_priors(formula, prior=None, family=None, data=None):
    """Return the effective priors, by class, group, coef and dpar, without sampling."""
    model = brmx.Model(formula, create_small_data() if data is None else data, family, prior)
    frame = model.specification.priors.to_frame(("class",))
    return {
        " ".join(filter(None, row[["class", "group", "coef", "dpar"]])): row for _, row in frame.iterrows()
    }


def assert_distributed_as(draws, cdf):
    assert stats.kstest(draws, cdf).pvalue > 1e-3


# Defaults


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("name", CORE_CASES)
def test_prior_table_matches_brms(name):
    formula, data, family, prior = get_case_arguments(name)
    frame = brmx.Model(formula, data, family, prior).specification.priors.to_frame(("class",))
    actual = {tuple(row[KEY_COLUMNS]): row for _, row in frame.iterrows()}
    expected = {
        tuple("cor" if row[k] == "L" else row[k] for k in KEY_COLUMNS): row
        for row in load_brms_results(name)["priors"]
    }
    assert actual.keys() == expected.keys()
    for key, row in expected.items():
        if row["prior"]:
            assert actual[key]["prior"] == row["prior"].replace("_corr_cholesky", "")
            assert actual[key]["source"] == row["source"]
            if not row["coef"]:  # brms stores bounds only on the rows that set them
                assert list(actual[key][["lb", "ub"]]) == [row["lb"], row["ub"]]
        else:
            assert actual[key]["source"] == "(vectorized)" or actual[key]["prior"] == "(flat)"


def test_prior_summary_matches_brms_order_and_names():
    formula, data, *_ = get_case_arguments("mtcars_slope")
    summary, brms = (
        sample_from_prior(formula, data).prior_summary(),
        pd.DataFrame(load_brms_results("mtcars_slope")["priors"]),
    )
    assert list(summary.columns) == list(brms.columns)
    assert summary[KEY_COLUMNS].to_numpy().tolist() == brms[KEY_COLUMNS].to_numpy().tolist()
    assert set(summary["prior"][summary["class"] == "L"]) == {"lkj_corr_cholesky(1)"}


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("y ~ (1 | g)", "gaussian", {"Intercept": "50, 14.8", "sd": "0, 14.8", "sigma": "0, 14.8"}),
        ("y ~ (1 | g)", "gaussian(log)", {"Intercept": "3.9, 2.5", "sd": "0, 2.5", "sigma": "0, 14.8"}),
        ("y ~ 1", "gaussian(softplus)", {"Intercept": "0, 2.5"}),
        ("log(y) ~ 1", "gaussian", {"Intercept": "3.9, 2.5"}),
        ("y ~ offset(o)", "poisson", {"Intercept": "3.65, 2.5"}),
        ("zeros ~ 1", "poisson", {"Intercept": "-2.3, 2.5"}),
        ("bf(y ~ 1, sigma ~ (1 | g))", "gaussian", {"Intercept sigma": "0, 2.5", "sd sigma": "0, 14.8"}),
        ("bf(y ~ 1, sigma ~ 1)", "gaussian(link_sigma = identity)", {"Intercept sigma": "0, 14.8"}),
    ],
)
def test_defaults_follow_the_response(formula, family, expected):
    data = {"y": [20, 40, 50, 60, 90], "zeros": [0, 0, 0, 1, 2], "o": 0.25, "g": list("aabbc")}
    actual = get_effective_priors(formula, family=family, data=data)
    assert {key: actual[key]["prior"] for key in expected} == {
        key: f"student_t(3, {numbers})" for key, numbers in expected.items()
    }


def test_an_edited_default_table_is_a_prior():
    formula = "y ~ x + z + (x | g)"
    priors = brmx.get_prior(formula, create_small_data())
    priors.loc[(priors["class"] == "b") & (priors["coef"] == ""), "prior"] = "normal(3, 1)"
    priors.loc[(priors["class"] == "b") & (priors["coef"] == "z"), "prior"] = "normal(-3, 1)"
    actual = get_effective_priors(formula, priors)
    assert (actual["b x"]["prior"], actual["b z"]["prior"]) == ("normal(3, 1)", "normal(-3, 1)")


def test_prior_summary_round_trips():
    fit = sample_from_prior(
        "y ~ x + (x | g)", prior="prior(normal(0, 1), lb = 0) + prior(lkj(3), class = cor)"
    )
    refit = sample_from_prior(fit.formula, prior=fit.prior_summary())
    pd.testing.assert_frame_equal(refit.as_draws_df(), fit.as_draws_df())


# Resolution


@pytest.mark.parametrize(
    "prior",
    [
        "prior(normal(1, 2), coef = x) + prior(exponential(3), class = sd, group = g)",
        """c(set_prior("normal(1,2)", class = "b", coef = "x"),
          prior_string('exponential(3)', 'sd', group = 'g'))""",
        brmx.prior("normal(1, 2)", coef="x", dpar="mu") + brmx.set_prior("exponential(3)", "sd", group="g"),
        [brmx.prior("normal(1, 2)", **{"class": "b", "coef": "x"}), "prior(exponential(3), sd, group = g)"],
        brmx.prior(["normal(1, 2)", "exponential(3)"], ["b", "sd"], ["x", ""], ["", "g"]),
    ],
)
def test_prior_notations_are_equivalent(prior):
    actual = get_effective_priors("y ~ x + (1 | g)", prior)
    user_priors = {key: row["prior"] for key, row in actual.items() if row["source"] == "user"}
    assert user_priors == {"b x": "normal(1, 2)", "sd g": "exponential(3)"}


def test_most_specific_prior_applies_within_its_dpar():
    prior = """prior(constant(1), class = sd) + prior(constant(2), class = sd, group = g)
        + prior(constant(3), class = sd, group = g, coef = x) + prior(constant(4), class = b)
        + prior(constant(5), coef = z) + prior(constant(6), dpar = sigma)"""
    draws = sample_from_prior(
        "bf(y ~ x + z + (x | g) + (1 | f), sigma ~ x + (1 | g))", prior=prior
    ).as_draws_df()
    fixed = ["sd_f__Intercept", "sd_g__Intercept", "sd_g__x", "b_x", "b_z", "b_sigma_x"]
    assert (draws[fixed] == [1, 2, 3, 4, 5, 6]).all(axis=None)
    assert (draws[["sd_g__sigma_Intercept", "Intercept", "Intercept_sigma"]].std() > 1).all()


def test_intercept_prior_applies_to_centred_predictors():
    prior = "prior(constant(10), class = Intercept) + prior(normal(0, 1), class = b)"
    draws = sample_from_prior("y ~ x + f", prior=prior).as_draws_df()
    shift = create_small_data()["x"].mean() * draws["b_x"] + (draws["b_fv"] + draws["b_fw"]) / 3
    np.testing.assert_allclose(draws["b_Intercept"], 10 - shift)


@pytest.mark.parametrize("formula", ["y ~ 0 + Intercept + x", "bf(y ~ x, center = FALSE)"])
def test_without_centring_the_intercept_is_of_class_b(formula):
    assert "Intercept" not in get_effective_priors(formula)
    assert (sample_from_prior(formula, prior="prior(constant(2))").as_draws_df()["b_Intercept"] == 2).all()


def test_the_empty_prior_is_flat():
    assert get_effective_priors("y ~ 1", 'prior("", class = sigma)')["sigma"][["prior", "lb"]].tolist() == [
        "(flat)",
        "0",
    ]


def test_fully_overridden_prior_warns():
    with pytest.warns(BrmxWarning, match=r"normal\(0, 1\).*no effect"):
        get_effective_priors("y ~ x", "prior(normal(0, 1)) + prior(normal(0, 2), coef = x)")


# Distributions

# Each of Stan's distributions with its density, written from its definition, up to a constant.
DENSITIES = {
    "normal(1, 2)": lambda x: np.exp(-((x - 1) ** 2) / 8),
    "std_normal()": lambda x: np.exp(-(x**2) / 2),
    "student_t(5, 1, 2)": lambda x: (1 + (x - 1) ** 2 / 20) ** -3,
    "cauchy(1, 2)": lambda x: 1 / (4 + (x - 1) ** 2),
    "logistic(1, 2)": lambda x: np.cosh((x - 1) / 4) ** -2,
    "double_exponential(1, 2)": lambda x: np.exp(-abs(x - 1) / 2),
    "gumbel(1, 2)": lambda x: np.exp(-(x - 1) / 2 - np.exp(-(x - 1) / 2)),
    "skew_normal(1, 2, -3)": lambda x: np.exp(-((x - 1) ** 2) / 8) * stats.norm.cdf(-1.5 * (x - 1)),
    "von_mises(1, 2)": lambda x: np.exp(2 * np.cos(x - 1)),
    "uniform(1, 4)": np.ones_like,
    "exponential(3)": lambda x: np.exp(-3 * x),
    "gamma(2, 3)": lambda x: x * np.exp(-3 * x),
    "chi_square(6)": lambda x: x**2 * np.exp(-x / 2),
    "inv_gamma(2, 3)": lambda x: x**-3 * np.exp(-3 / x),
    "inv_chi_square(6)": lambda x: x**-4 * np.exp(-0.5 / x),
    "scaled_inv_chi_square(6, 2)": lambda x: x**-4 * np.exp(-12 / x),
    "lognormal(1, 2)": lambda x: np.exp(-((np.log(x) - 1) ** 2) / 8) / x,
    "weibull(2, 3)": lambda x: x * np.exp(-((x / 3) ** 2)),
    "frechet(2, 3)": lambda x: x**-3 * np.exp(-((3 / x) ** 2)),
    "rayleigh(2)": lambda x: x * np.exp(-(x**2) / 8),
    "pareto(2, 3)": lambda x: x**-4,
    "beta(2, 3)": lambda x: x * (1 - x) ** 2,
    "beta_proportion(0.25, 8)": lambda x: x * (1 - x) ** 5,
}


def test_every_distribution_is_checked():
    assert {text.partition("(")[0] for text in DENSITIES} == DISTRIBUTIONS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("text", DENSITIES)
def test_density_kernel_and_draws_match_stan(text):
    fit = sample_from_prior("bf(y ~ 0 + x, sigma = 1)", prior=brmx.prior(text), iter=1000)
    draws = fit.as_draws_df().sort_values("b_x")
    x, lprior = draws["b_x"].to_numpy(), draws["lprior"].to_numpy()
    assert np.ptp(lprior - np.log(DENSITIES[text](x))) < 1e-8

    name, *numbers = re.findall(r"[a-z_]+|-?[\d.]+", text)
    with jax.enable_x64(True):
        kernel = DISTRIBUTIONS[name].log_kernel(x, *map(float, numbers))
    assert np.ptp(lprior - np.asarray(kernel)) < 1e-8

    # The density's integral between draws is the fraction of draws between them, only if both are right.
    middle = slice(len(x) // 20, -len(x) // 20)
    mass = np.cumsum(np.diff(x[middle]) * np.exp(lprior[middle][1:]))
    assert np.abs(mass - np.arange(1, len(mass) + 1) / len(x)).max() < 0.04


@pytest.mark.parametrize(
    ("prior", "variable", "expected"),
    [
        ("prior(normal(2, 3), class = sigma)", "sigma", stats.truncnorm(-2 / 3, np.inf, 2, 3)),
        ("prior(normal(0, 1), class = sigma, ub = 1)", "sigma", stats.truncnorm(0, 1)),
        ("prior(normal(0, 1), class = sigma, lb = -5)", "sigma", stats.halfnorm()),
        ("prior(uniform(-1, 5), class = sigma)", "sigma", stats.uniform(0, 5)),
        ("prior(normal(0, 1), class = Intercept, lb = 12)", "Intercept", stats.truncnorm(12, np.inf)),
        ("prior(normal(0, 1), class = Intercept, ub = -12)", "Intercept", stats.truncnorm(-np.inf, -12)),
    ],
)
def test_bounds_truncate_and_renormalise(prior, variable, expected):
    other = brmx.prior("constant(1)", "sigma" if variable == "Intercept" else "Intercept")
    draws = sample_from_prior("y ~ 1", prior=[prior, other], **MANY_DRAWS).as_draws_df()
    assert_distributed_as(draws[variable], expected.cdf)
    np.testing.assert_allclose(draws["lprior"], expected.logpdf(draws[variable]), atol=1e-9)


def test_a_flat_prior_with_two_bounds_can_be_drawn_from():
    fit = sample_from_prior("y ~ x", prior='prior("", class = b, lb = -1, ub = 3)')
    assert_distributed_as(fit.as_draws_df()["b_x"], stats.uniform(-1, 4).cdf)


def test_class_bounds_are_inherited_and_intersected_with_the_support():
    actual = get_effective_priors("y ~ x + z", "prior(normal(0, 1), ub = 4) + prior(gamma(2, 1), coef = z)")
    assert [actual[key][["lb", "ub"]].tolist() for key in ("b x", "b z")] == [["", "4"], ["0", "4"]]


@pytest.mark.parametrize(("spelling", "eta"), [("lkj", 1), ("lkj_corr", 0.5), ("lkj_corr_cholesky", 4)])
def test_correlations_have_the_lkj_marginal(spelling, eta):
    fit = sample_from_prior(
        "y ~ (x + z + t | g)", prior=f"prior({spelling}({eta}), class = cor)", **MANY_DRAWS
    )
    correlations = fit.posterior_samples("^cor_", regex=True)
    assert correlations.shape[1] == 6
    for _, draws in correlations.items():
        assert_distributed_as(draws, stats.beta(eta + 1, eta + 1, -1, 2).cdf)


def test_prior_draws_of_group_effects_have_the_drawn_covariance():
    draws = sample_from_prior("y ~ (x | g)", prior=None, **MANY_DRAWS).as_draws_df()
    first, second = (draws[f"r_g[b,{name}]"] / draws[f"sd_g__{name}"] for name in ("Intercept", "x"))
    rho = draws["cor_g__Intercept__x"]
    assert_distributed_as(first, stats.norm.cdf)
    assert_distributed_as((second - rho * first) / np.sqrt(1 - rho**2), stats.norm.cdf)


def test_prior_draws_ignore_the_response_and_follow_the_seed():
    prior = [brmx.prior("normal(0, 1)", class_) for class_ in ("b", "Intercept", "sigma")]
    first = sample_from_prior("y ~ x", prior=prior).as_matrix()
    np.testing.assert_array_equal(first, sample_from_prior("k ~ x", prior=prior).as_matrix())
    assert not np.isin(first, sample_from_prior("y ~ x", prior=prior, seed=2).as_matrix()).any()


@pytest.mark.slow
def test_sampler_uses_bounded_and_constant_priors():
    """With sigma known and one coefficient left, the posterior is a truncated normal."""
    data = load_dataset("mtcars")
    prior = "prior(normal(0, 1), lb = -4) + prior(constant(3), sigma) + prior(constant(20), Intercept)"
    draws = brmx.brm("mpg ~ wt", data, prior=prior, seed=1).as_draws_df()
    x = data["wt"] - data["wt"].mean()
    precision = 1 + x @ x / 9
    mean, sd = x @ data["mpg"] / 9 / precision, precision**-0.5
    assert_distributed_as(draws["b_wt"][::8], stats.truncnorm((-4 - mean) / sd, np.inf, mean, sd).cdf)
    assert (draws[["Intercept", "sigma"]] == [20, 3]).all(axis=None)


# Invalid priors


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("prior(normal(0, 1), class = sd, coef = x)", "matches no parameter.*group = g"),
        ("prior(normal(0, 1), class = nu)", "matches no parameter.*class = sigma"),
        ("prior(normal(0, 1), dpar = sigma)", "matches no parameter"),
        ("prior(normal(0, 1)) + prior(normal(0, 2))", "Two priors.*class = b"),
        ("prior(normal(0, 1), coef = x, lb = 0)", "lb and ub cannot be combined with coef"),
        ("prior(normal(0, 1), lb = 2, ub = 1)", "give an empty range"),
        ("prior(normal(0, 1), lb = 'low')", "must be a number"),
        ("prior(normal(0, 1), class = cor)", "must be lkj"),
        ("prior(lkj(0), class = cor)", "positive"),
        ("prior(lkj(c(1, 2)), class = cor)", "lkj"),
        ("prior(lkj(2), class = sd)", "class = cor"),
        ("prior(normal(0, -1))", "scale must be positive"),
        ("prior(normal(0))", "scale"),
        ("prior(normal(0, 1, 2))", "normal"),
        ("prior(normal(0, Inf))", "finite"),
        ("prior(normal(0, tau))", "tau"),
        ("prior(norml(0, 1))", "Did you mean 'normal'"),
        ("prior(uniform(2, 1))", "allows no value"),
        ("prior(uniform(-2, -1), class = sd)", "allows no value"),
        ("prior(constant(-1), class = sigma)", "outside the range"),
        ("prior(constant(0), class = sigma)", "sigma"),
        ("prior(normal(0, 1), klass = b)", "klass"),
        ("normal(0, 1)", r"Write prior\("),
        ("prior(normal(0, 1)", r"prior\(normal\(0, 1\)"),
        ({"b": "normal(0, 1)"}, "Give priors as text"),
        (3, "Give priors as text"),
        (pd.DataFrame({"class": ["b"]}), "prior"),
    ],
)
def test_invalid_prior_raises_before_sampling(prior, message):
    with pytest.raises(BrmxError, match=message):
        brmx.Model("y ~ x + (x | g)", create_small_data(), prior=prior)


def test_a_flat_prior_cannot_be_drawn_from():
    with pytest.raises(BrmxError, match="'b_z' are flat"):
        sample_from_prior("y ~ x + z", prior="prior(normal(0, 1), coef = x)")


def test_bounds_far_in_a_tail_give_finite_draws_or_an_error():
    try:
        draws = sample_from_prior("y ~ x", prior="prior(normal(0, 1), lb = 50)").as_draws_df()
    except BrmxError as error:
        assert "normal(0, 1)" in str(error)
    else:
        assert draws["b_x"].between(50, 51).all() and np.isfinite(draws["lprior"]).all()
