"""Forecasts and missing observations against the conditional distributions of dense covariance matrices."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from panel import sample_panel_prior
from scipy import stats
from scipy.linalg import toeplitz

import brmx
from brmx.analysis.sensitivity import _compute_total_log_likelihood
from brmx.model.centring import centre_latent_series, restore_innovations
from brmx.model.lowering import build_problem
from brmx.terms.series.latent_residuals import LatentResiduals

LENGTH = 7
TRAINING = pd.DataFrame({"g": np.repeat(["a", "b"], LENGTH), "t": np.tile(np.arange(1, LENGTH + 1), 2)})
TRAINING["y"] = [3, 5, 4, 7, 2, 6, 9, 1, 0, 2, 4, 3, 5, 2]
INCOMPLETE_SERIES = pd.DataFrame(
    {"g": "new", "t": TRAINING.t[:LENGTH], "y": [4, None, None, 9, 7, None, None]}
)
REPEATED_DRAW_OPTIONS = {"draw_ids": [1] * 4000, "seed": 1}


def compute_covariance(term, draw, length, is_recursive=True):
    """Return the covariance of the first `length` residuals of a series."""
    scale = draw.get("sigma", draw.get("sderr"))
    if term.startswith("unstr"):
        times = range(1, length + 1)
        pairs = [[draw.get(f"cortime__{min(a, b)}__{max(a, b)}", 1.0) for a in times] for b in times]
        return scale**2 * np.array(pairs)
    if term.startswith("cosy"):
        return scale**2 * np.where(np.eye(length), 1, draw.cosy)
    size = length + (100 if "cov" in term else 0)  # a stationary series started long ago

    def build_lag_matrix(name):
        column = np.zeros(size)
        coefficients = draw.filter(regex=rf"^{name}\[")
        column[1 : len(coefficients) + 1] = coefficients
        return np.tril(toeplitz(column))

    ar, ma, identity = build_lag_matrix("ar"), build_lag_matrix("ma"), np.eye(size)
    weights = (identity + ma) @ np.linalg.inv(identity - ar) if is_recursive else identity + ar
    return scale**2 * (weights @ weights.T)[-length:, -length:]


def condition_dense(covariance, residuals):
    """Return the mean and covariance of the NaN residuals, and the others' squared Mahalanobis norm."""
    known = ~np.isnan(residuals)
    precision = np.linalg.inv(covariance[np.ix_(known, known)])
    weights = covariance[np.ix_(~known, known)] @ precision
    remainder = covariance[np.ix_(~known, ~known)] - weights @ covariance[np.ix_(known, ~known)]
    return weights @ residuals[known], remainder, residuals[known] @ precision @ residuals[known]


def assert_moments(draws, mean, covariance):
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    np.testing.assert_allclose(whitened.mean(1), 0, atol=0.07)
    np.testing.assert_allclose(np.atleast_2d(np.cov(whitened)), np.eye(len(mean)), atol=0.12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("term", "family"),
    [
        ("arma(t, g, p = 2, q = 2)", "gaussian"),
        ("arma(t, g, cov = TRUE)", "gaussian"),
        ("cosy(t, g)", "gaussian(log)"),
        ("unstr(t, g)", "student"),
    ],
)
def test_missing_responses_are_conditioned_on_both_sides(term, family):
    fit = sample_panel_prior(f"y ~ {term}", family, TRAINING)
    draw, is_missing = fit.as_draws_df().iloc[0], INCOMPLETE_SERIES.y.isna().to_numpy()
    mu = np.exp(draw.b_Intercept) if "log" in family else draw.b_Intercept
    mean, covariance, squares = condition_dense(
        compute_covariance(term, draw, LENGTH), INCOMPLETE_SERIES.y.values - mu
    )
    if family == "student":
        covariance *= (draw.nu + squares) / (draw.nu + 3 - 2)
    # A second series with other gaps, and the order of the rows, change nothing.
    batch = pd.concat(
        [INCOMPLETE_SERIES.assign(g="other", y=[None, 1, 2, None, 3, 4, 5])[:6], INCOMPLETE_SERIES]
    )[::-1]
    batch["y"] = batch.y.astype(float)
    columns = np.arange(LENGTH)[::-1][is_missing]
    np.testing.assert_allclose(fit.posterior_epred(batch, **REPEATED_DRAW_OPTIONS)[0, columns], mu + mean)
    assert_moments(fit.posterior_predict(batch, **REPEATED_DRAW_OPTIONS)[:, columns], mu + mean, covariance)


@pytest.mark.slow
@pytest.mark.parametrize("term", ["arma(t, g, p = 2, q = 2)", "arma(t, g, cov = TRUE)"])
def test_log_likelihood_integrates_out_missing_responses(term):
    fit = sample_panel_prior(f"y ~ {term}", data=TRAINING)
    draw, known = fit.as_draws_df().iloc[0], [0, 3, 4]
    covariance = compute_covariance(term, draw, LENGTH)[np.ix_(known, known)]
    residuals = INCOMPLETE_SERIES.y.values[known] - draw.b_Intercept
    mean, variance, _ = condition_dense(covariance, np.append(residuals[:2], np.nan))
    expected = stats.norm.logpdf(residuals[2], mean[0], variance[0, 0] ** 0.5)
    assert fit.log_lik(INCOMPLETE_SERIES)[0, 4] == pytest.approx(expected)


def test_student_gap_matches_a_grid():
    priors = ["constant(0)", "constant(0.8)", "normal(1, 1e-6)", "constant(3)"]
    prior = brmx.prior(priors, ["Intercept", "ar", "sigma", "nu"])
    fit = sample_panel_prior("y ~ ar(t, g)", "student", TRAINING, prior=prior)
    draws = fit.posterior_predict(INCOMPLETE_SERIES[:3].assign(y=[1, np.nan, 6]), **REPEATED_DRAW_OPTIONS)[
        :, 1
    ]
    grid = np.linspace(-40, 40, 8001)
    cdf = np.cumsum(stats.t.pdf(grid - 0.8, 3) * stats.t.pdf(6 - 0.8 * grid, 3))
    assert stats.kstest(draws, lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 0.001


def test_future_rows_alone_continue_the_fitted_series():
    fit = sample_panel_prior("y ~ arma(t, g, p = 2)", data=TRAINING)
    future = pd.DataFrame({"g": ["b", "a", "b"], "t": [9, 8, 8]})
    expected = fit.posterior_epred(pd.concat([TRAINING, future], ignore_index=True))[:, -3:]
    np.testing.assert_allclose(fit.posterior_epred(future), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("term", "is_recursive"),
    [("ar(t, g, p = 2)", True), ("ar(t, g)", False), ("unstr(t, g)", True)],
)
def test_latent_residuals_are_conditioned_on_the_fitted_ones(term, is_recursive):
    is_fitted = (TRAINING.g == "a") | (TRAINING.t <= 4)
    fit = sample_panel_prior(f"y ~ {term}", "poisson", TRAINING[is_fitted])
    if not is_recursive:  # as earlier versions fitted and saved it
        terms = [
            replace(stored, is_recursive=False) if isinstance(stored, LatentResiduals) else stored
            for stored in fit.specification.terms
        ]
        fit = replace(fit, specification=replace(fit.specification, terms=tuple(terms)))
    draw, fitted = fit.as_draws_df().iloc[0], fit.posterior_linpred()
    residuals = np.append(fitted[0, LENGTH:] - draw.b_Intercept, [np.nan] * 3)
    mean, covariance, _ = condition_dense(compute_covariance(term, draw, LENGTH, is_recursive), residuals)
    for first_time in (4, 5):
        rows = TRAINING.query(f"g == 'b' and t >= {first_time}").drop(columns="y")
        actual = fit.posterior_linpred(rows, **REPEATED_DRAW_OPTIONS)
        assert_moments(actual[:, -3:], draw.b_Intercept + mean, covariance)
    np.testing.assert_allclose(fit.posterior_linpred(TRAINING[:3]), fitted[:, :3])


def test_latent_ar_is_autoregressive():
    prior = brmx.prior(["constant(0)", "constant(0.8)", "normal(1, 1e-6)"], ["Intercept", "ar", "sderr"])
    fit = sample_panel_prior("y ~ ar(t, g)", "poisson", TRAINING, draws=4000, prior=prior)
    covariance = compute_covariance("ar", fit.as_draws_df().iloc[0], LENGTH)
    assert_moments(fit.posterior_linpred()[:, :LENGTH], np.zeros(LENGTH), covariance)


def test_without_a_time_the_responses_identify_the_fitted_rows():
    fit = sample_panel_prior("y ~ ar(gr = g)", "poisson", TRAINING)
    extended = pd.concat([TRAINING, pd.DataFrame({"g": ["a"]})], ignore_index=True)
    np.testing.assert_allclose(fit.posterior_linpred(extended)[:, :-1], fit.posterior_linpred())
    with pytest.warns(brmx.BrmxWarning, match="do not inform"):
        fit.posterior_linpred(INCOMPLETE_SERIES)


@pytest.mark.slow
@pytest.mark.parametrize("term", ["ar(t, g, p = 2)", "arma(t, g, cov = TRUE)"])
def test_centred_form_has_the_series_prior_when_rows_are_held_out(term):
    fit = sample_panel_prior(f"y ~ {term}", "poisson", TRAINING)
    draw, included = fit.as_draws_df().iloc[0], np.arange(len(TRAINING)) % 3 > 0
    residuals = fit.posterior_linpred() - fit.fixef(summary=False).to_numpy()
    rows = centre_latent_series(
        fit.specification, fit.specification.build_training_arrays(fit.data), included
    )
    with jax.enable_x64(True):
        values = {name: array[..., 0] for name, array in fit.samples.values.items()}
        predictors = rows.predictors(np.array([draw.b_Intercept]), [residuals[:1]])
        by_row = jax.jit(build_problem(fit.specification, rows).likelihood.log_density)(
            values, predictors, rows.data
        )
        restored = restore_innovations(
            fit.specification, rows, replace(fit.samples, latents=(residuals.T[None],))
        )
    actual = np.asarray(by_row)[included].sum() + stats.norm.logpdf(residuals[0], 0, draw.sderr).sum()
    prior = stats.multivariate_normal(cov=compute_covariance(term, draw, LENGTH))
    likelihood = stats.poisson.logpmf(TRAINING.y, np.exp(draw.b_Intercept + residuals[0]))
    assert actual == pytest.approx(
        prior.logpdf(residuals[0].reshape(2, -1)).sum() + likelihood[included].sum()
    )
    np.testing.assert_allclose(restored.latents[0], fit.samples.latents[0])


def test_sensitivity_scales_the_joint_likelihood_of_a_series():
    fit = sample_panel_prior("y ~ cosy(t, g)", data=TRAINING)
    draw = fit.as_draws_df().iloc[0]
    joint = stats.multivariate_normal(
        np.full(LENGTH, draw.b_Intercept), compute_covariance("cosy", draw, LENGTH)
    )
    with jax.enable_x64(True):
        actual = _compute_total_log_likelihood(fit)[0]
    assert actual == pytest.approx(joint.logpdf(TRAINING.y.to_numpy().reshape(2, -1)).sum())
