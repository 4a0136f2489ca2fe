"""Each term's density and predictions against SciPy or plain loops, at draws from the prior."""

import numpy as np
import pandas as pd
import pytest
from panel import PANEL, compute_fitted_log_density, sample_panel_prior
from scipy import stats
from scipy.linalg import toeplitz

import brmx


def get_first_draw(fit):
    return fit.as_draws_df().iloc[0]


def test_non_linear_formula_matches_its_expression():
    fit = sample_panel_prior(
        "bf(a ~ top * inv_logit(slope * x) + pow(dose, 2), nl = TRUE) + nlf(slope ~ exp(c0)) + lf(top ~ w, "
        "c0 ~ 1)"
    )
    draw = get_first_draw(fit)
    top = draw.b_top_Intercept + draw.b_top_w * PANEL.w
    expected = top / (1 + np.exp(-np.exp(draw.b_c0_Intercept) * PANEL.x)) + PANEL.dose**2
    np.testing.assert_allclose(fit.posterior_epred()[0], expected)
    np.testing.assert_allclose(fit.posterior_epred(nlpar="top")[0], top)


@pytest.mark.slow
def test_a_power_of_zero_has_a_finite_gradient():
    data = pd.DataFrame({"dose": np.repeat([0.0, 1, 2, 4, 8], 8)})
    data["y"] = (data.dose / 2) ** 0.5 + np.random.default_rng(1).normal(0, 0.05, 40)
    prior = "prior(lognormal(0, 1), nlpar = half) + prior(lognormal(0, 1), nlpar = power)"
    fit = brmx.brm("bf(y ~ (dose / half)^power, half + power ~ 1, nl = TRUE)", data, prior=prior, seed=1)
    np.testing.assert_allclose(fit.fixef().Estimate, [2, 0.5], rtol=0.05)


def test_monotonic_terms_have_separate_simplexes_unless_they_share_an_id():
    fit = sample_panel_prior("a ~ mo(dose) + mo(t) + mo(dose):mo(t)")
    draw = get_first_draw(fit)

    def compute_curve(name, x):
        simplex = draw.filter(like=f"simo_{name}[").to_numpy()
        return len(simplex) * np.append(0, simplex.cumsum())[x]

    dose, t = PANEL.dose, PANEL.t - 1
    expected = (
        draw.b_Intercept
        + draw.bsp_modose * compute_curve("modose1", dose)
        + draw.bsp_mot * compute_curve("mot1", t)
    )
    expected += draw["bsp_modose:mot"] * compute_curve("modose:mot1", dose) * compute_curve("modose:mot2", t)
    np.testing.assert_allclose(fit.posterior_epred()[0], expected)
    assert len(sample_panel_prior("a ~ mo(dose, id = 'd') * x").summary().mo) == 3


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "student"])
def test_correlated_responses_are_multivariate(family):
    fit = sample_panel_prior("bf(mvbind(p, q, a) ~ 1) + set_rescor(TRUE)", family)
    draw, names = get_first_draw(fit), ["p", "q", "a"]
    correlation = np.array(
        [[draw.get(f"rescor__{a}__{b}", draw.get(f"rescor__{b}__{a}", 1.0)) for a in names] for b in names]
    )
    sigma, mean = (
        draw[[pattern.format(name) for name in names]].to_numpy()
        for pattern in ("sigma_{}", "b_{}_Intercept")
    )
    exact = stats.multivariate_t(mean, correlation * np.outer(sigma, sigma), draw.get("nu", np.inf))
    np.testing.assert_allclose(fit.log_lik()[0], exact.logpdf(PANEL[names]))
    np.testing.assert_allclose(
        fit.log_lik(resp="q")[0], stats.t(draw.get("nu", np.inf), mean[1], sigma[1]).logpdf(PANEL.q)
    )
    simulated = fit.posterior_predict(draw_ids=[1] * 100, seed=1).reshape(-1, 3)
    np.testing.assert_allclose(np.corrcoef(simulated.T), correlation, atol=0.05)


def test_subset_excludes_other_rows_and_allows_missing_values_in_them():
    data = PANEL.assign(k=PANEL.k.where(PANEL.early == 1), w=PANEL.w.where(PANEL.early == 1))
    fit = sample_panel_prior(
        "bf(a ~ x) + bf(k | subset(early) ~ w + (w | g)) + set_rescor(FALSE)", ["gaussian", "poisson"], data
    )
    mean = fit.posterior_epred(resp="k")[0]
    assert fit.nobs() == len(data)
    np.testing.assert_array_equal(np.isnan(mean), data.early == 0)
    subset_log_likelihood = np.nan_to_num(stats.poisson(mean).logpmf(data.k))
    np.testing.assert_allclose(fit.log_lik()[0], fit.log_lik(resp="a")[0] + subset_log_likelihood)


@pytest.mark.slow
def test_measurements_and_true_values_have_their_joint_density():
    fit = sample_panel_prior("yme ~ me(u, se) + me(v, se)", data=PANEL[:40])
    draw, data = get_first_draw(fit), fit.data
    sd, mean = draw[["sdme_meu", "sdme_mev"]].to_numpy(), draw[["meanme_meu", "meanme_mev"]].to_numpy()
    covariance = np.outer(sd, sd) * np.where(np.eye(2), 1, draw.corme__meu__mev)
    true_values = np.column_stack([draw.filter(like=f"Xme_me{name}") for name in "uv"])
    np.testing.assert_allclose(
        fit.posterior_epred()[0], draw.b_Intercept + true_values @ draw[["bsp_meuse", "bsp_mevse"]]
    )
    joint = (
        stats.multivariate_normal(mean, covariance).logpdf(true_values).sum()
        + stats.norm(true_values, data[["se"]]).logpdf(data[["u", "v"]]).sum()
    )
    jacobian = -sum(np.linalg.slogdet(np.linalg.inv(covariance) + np.eye(2) / se**2)[1] for se in data.se) / 2
    actual = (
        compute_fitted_log_density(fit)
        - fit.log_lik()[0].sum()
        + stats.norm.logpdf(fit.samples.latents[0][..., 0]).sum()
    )
    assert actual - 40 * np.log(2 * np.pi) == pytest.approx(joint + jacobian)


def test_imputed_rows_do_not_depend_on_the_column_name():
    for name in ("mass", "body_mass", "body mass"):
        data = PANEL.rename(columns={"mass": name})
        fit = sample_panel_prior(f"bf(ymi ~ mi(`{name}`)) + bf(`{name}` | mi() ~ x)", data=data)
        assert fit.nobs() == len(data)
        imputed, label = data[name].copy(), name.replace("_", "").replace(" ", "")
        imputed[imputed.isna()] = get_first_draw(fit).filter(like=f"Ymi_{label}").to_numpy()
        intercept, slope = fit.fixef(summary=False).filter(like="ymi_").iloc[0]
        np.testing.assert_allclose(fit.posterior_epred(resp="ymi")[0], intercept + slope * imputed)
        np.testing.assert_array_equal(fit.log_lik(resp=label)[0] == 0, data[name].isna())


@pytest.mark.slow
def test_arma_follows_its_recursion():
    fit = sample_panel_prior("a ~ x + arma(t, g, p = 2, q = 2)")
    draw = get_first_draw(fit)
    expected = draw.b_Intercept + draw.b_x * PANEL.x
    for _, series in PANEL.sort_values("t").groupby("g"):
        errors = [0.0, 0.0]
        for row in series.index:
            expected[row] += draw["ma[1]"] * errors[-1] + draw["ma[2]"] * errors[-2]
            error = PANEL.a[row] - expected[row]
            expected[row] += draw["ar[1]"] * errors[-1] + draw["ar[2]"] * errors[-2]
            errors.append(error)
    np.testing.assert_allclose(fit.posterior_epred()[0], expected)
    np.testing.assert_allclose(
        fit.posterior_epred(incl_autocor=False)[0], draw.b_Intercept + draw.b_x * PANEL.x
    )
    assert compute_fitted_log_density(fit) == pytest.approx(
        stats.norm(expected, draw.sigma).logpdf(PANEL.a).sum()
    )


def test_a_forecast_is_a_path_that_starts_from_the_last_observation():
    prior = brmx.prior(["constant(0)", "constant(0.8)", "normal(1, 1e-6)"], ["Intercept", "ar", "sigma"])
    fit = sample_panel_prior("a ~ ar(t, g)", draws=4000, prior=prior)
    paths = fit.posterior_predict({"g": ["new"] * 4, "t": [1, 2, 3, 4], "a": [5, None, None, None]}, seed=1)[
        :, 1:
    ]
    np.testing.assert_allclose(paths.mean(0), 5 * 0.8 ** np.arange(1, 4), atol=0.08)
    weights = np.tril(toeplitz(0.8 ** np.arange(3)))
    np.testing.assert_allclose(np.cov(paths.T), weights @ weights.T, atol=0.15)


def compute_covariance(term, draw, times):
    if term.startswith("unstr"):
        return np.array([[draw.get(f"cortime__{min(a, b)}__{max(a, b)}", 1.0) for a in times] for b in times])
    if term.startswith("cosy"):
        return np.where(np.eye(len(times)), 1, draw.cosy)
    ar, ma = draw["ar[1]"], draw["ma[1]"]
    weights = np.append(1, (ar + ma) * ar ** np.arange(400))  # of past innovations
    return toeplitz([weights[lag:] @ weights[: len(weights) - lag] for lag in range(len(times))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("term", "family"),
    [("arma(t, g, cov = TRUE)", "student"), ("cosy(t, g)", "gaussian"), ("unstr(t, g)", "student")],
)
def test_a_series_with_a_covariance_is_multivariate_in_any_row_order(term, family):
    fit = sample_panel_prior(f"a ~ {term}", family)
    draw, total, conditional = get_first_draw(fit), 0.0, pd.Series(np.nan, PANEL.index)

    def compute_log_density(rows, covariance):
        shape = draw.sigma**2 * covariance
        return stats.multivariate_t(
            np.full(len(rows), draw.b_Intercept), shape, draw.get("nu", np.inf)
        ).logpdf(rows.a)

    for _, series in PANEL.sort_values("t").groupby("g"):
        covariance = compute_covariance(term, draw, series.t)
        total += (series_log_density := compute_log_density(series, covariance))
        for k, row in enumerate(series.index):
            conditional[row] = series_log_density - compute_log_density(
                series.drop(row), np.delete(np.delete(covariance, k, 0), k, 1)
            )
    assert compute_fitted_log_density(fit) == pytest.approx(total)
    np.testing.assert_allclose(fit.log_lik()[0], conditional, rtol=1e-6)

    series = PANEL[PANEL.g == PANEL.g.value_counts().idxmax()].sort_values("t")
    simulated, covariance = (
        fit.posterior_predict(series, draw_ids=[1] * 4000, seed=1),
        compute_covariance(term, draw, series.t),
    )
    np.testing.assert_allclose(np.corrcoef(simulated.T), covariance / covariance[0, 0], atol=0.08)


@pytest.mark.slow
def test_the_horseshoe_and_r2d2_have_their_stated_priors():
    fixed = " + prior(constant(2), class = sigma)"
    draws = sample_panel_prior(
        "a ~ x + w", draws=20_000, prior="prior(horseshoe(3, scale_global = 0.1))" + fixed
    ).as_draws_df()
    rng = np.random.default_rng(2)
    local = 2 * 0.1 * rng.standard_cauchy(20_000) * rng.standard_t(3, 20_000)
    slab = 4 * stats.invgamma(2, scale=2).rvs(20_000, rng)
    assert (
        stats.ks_2samp(
            draws.b_x, rng.normal(size=20_000) * np.sqrt(slab * local**2 / (slab + local**2))
        ).pvalue
        > 0.01
    )

    draws = sample_panel_prior(
        "a ~ x + w", draws=20_000, prior="prior(R2D2(0.3, 5, 2))" + fixed
    ).as_draws_df()
    variance = draws.sdb_x**2 + draws.sdb_w**2
    assert stats.kstest(variance / (variance + 4), stats.beta(1.5, 3.5).cdf).pvalue > 0.01
    assert stats.kstest(draws.sdb_x**2 / variance, stats.beta(2, 2).cdf).pvalue > 0.01


@pytest.mark.slow
def test_shrinkage_prior_recovers_sparse_coefficients():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(250, 170))).add_prefix("x")
    data["y"] = 2 * data.x0 - data.x1 + rng.normal(0, 0.5, 250)
    estimates = (
        brmx.brm("y ~ .", data, prior="prior(horseshoe(3))", seed=1, chains=2, iter=500).fixef().Estimate
    )
    np.testing.assert_allclose(estimates[1:], [2, -1, *[0] * 168], atol=0.12)


@pytest.mark.parametrize(
    ("formula", "family", "prior", "message"),
    [
        ("bf(a ~ top * x, nl = TRUE)", None, None, "'top'"),
        ("bf(a ~ top * x, top ~ 1, tpo ~ 1, nl = TRUE)", None, None, "'tpo'"),
        ("bf(a ~ top * g, top ~ 1, nl = TRUE)", None, None, "'g' must be one column of numbers"),
        ("bf(a ~ exq(top), top ~ 1, nl = TRUE)", None, None, "Did you mean 'exp'"),
        ("bf(a ~ exp(top, x), top ~ 1, nl = TRUE)", None, None, "wrong number of arguments"),
        ("bf(a ~ sigma * x, sigma ~ 1, nl = TRUE)", None, None, "Rename it"),
        ("bf(a ~ one, nl = TRUE) + nlf(one ~ two) + nlf(two ~ one)", None, None, "depend on themselves"),
        ("bf(a ~ x) + bf(a ~ w)", None, None, "both be called 'a'"),
        ("bf(a ~ x) + set_rescor(TRUE)", None, None, "several responses"),
        ("bf(mvbind(k, m) ~ x) + set_rescor(TRUE)", "poisson", None, "all gaussian or all student"),
        ("mvbind(k, m) ~ x", ["poisson"] * 3, None, "a list of 2"),
        ("mvbind(k, m) ~ x", "poisson", "prior(normal(0, 1), class = b)", "resp = k"),
        ("a ~ mo(x)", None, None, "whole numbers"),
        ("a ~ mo(g)", None, None, "ordered Categorical"),
        ("a ~ (mo(dose) | g)", None, None, "add it to the rest"),
        ("a ~ log(mo(dose))", None, None, "inside a function"),
        ("a ~ mo(dose)", None, "prior(dirichlet(c(1, 2)), class = simo, coef = modose1)", "3 of them"),
        ("a ~ me(u, x)", None, None, "must be above 0"),
        ("a ~ me(u, se, g)", None, None, "same throughout a group"),
        ("a ~ mi(mass)", None, None, "needs a separate model"),
        ("k | mi() ~ x", "poisson", None, "continuous response"),
        ("a ~ ar(t)", None, None, "repeats within a series"),
        ("a ~ ar(t, g) + ma(t, g)", None, None, "use arma"),
        ("a ~ ar(t, g, p = 2, cov = TRUE)", None, None, "from 0 to 1"),
        ("k ~ ma(t, g)", "poisson", None, "cov = TRUE"),
        ("bf(a ~ x, sigma ~ ar(t, g))", None, None, "formula of mu"),
        ("a ~ x + w", None, "prior(horseshoe(1)) + prior(normal(0, 1), coef = x)", "one whole class"),
        ("a ~ x + (1 | g)", None, "prior(horseshoe(1)) + prior(R2D2(), class = sd)", "one kind"),
        ("a ~ x", None, "prior(R2D2(2))", "below 1"),
        ("a ~ x", None, "prior(lasso())", "horseshoe"),
        ("a ~ x", None, "stanvar(1, name = 'q')", "stanvar"),
        *((f"a ~ {term}(w)", None, None, "does not support") for term in ("car", "sar", "fcor", "te")),
    ],
)
def test_invalid_input_raises(formula, family, prior, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.Model(formula, PANEL.dropna(), family, prior)


def test_python_formula_addition_matches_r():
    text = (
        brmx.bf("a ~ top * x", nl=True)
        + brmx.lf("top ~ 1")
        + (brmx.bf("k ~ x") + brmx.poisson())
        + brmx.set_rescor(False)
    )
    assert text.startswith("bf(a ~ top * x, nl = TRUE) + lf(top ~ 1) + (bf(k ~ x) + poisson(")
    families = brmx.Model(text, PANEL).specification.declared_families
    assert [family.name for family in families] == ["gaussian", "poisson"]
