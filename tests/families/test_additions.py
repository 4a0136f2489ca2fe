"""`weights`, `se`, `rate`, `cens` and `trunc`, alone and together."""

import numpy as np
import pandas as pd
import pytest
from families.helpers import fit_constant_model
from scipy import stats
from support import create_small_data

import brmx


def compute_expected_log_lik(reference, data):
    """Return each row's log-likelihood, from the definitions of censoring and truncation."""
    is_discrete = hasattr(reference, "pmf")
    start, stop = reference.cdf(data.lb - is_discrete), reference.cdf(data.ub)
    kinds = {
        "none": (reference.pmf if is_discrete else reference.pdf)(data.y),
        "left": reference.cdf(data.y) - start,
        "right": stop - reference.cdf(data.y),
        "interval": reference.cdf(data.y2) - reference.cdf(data.y),
    }
    return data.w * np.log(np.select([data.c == kind for kind in kinds], kinds.values()) / (stop - start))


ROWS = pd.DataFrame(
    {
        "y": [2, 3, 2, 1, 4],
        "c": ["none", "left", "right", "interval", "none"],
        "y2": [np.nan, np.nan, np.nan, 3, np.nan],
        "lb": [1, 1, -np.inf, 0, 2],
        "ub": [5, np.inf, 6, 4, 4],
        "w": [1, 2, 0.5, 3, 1.5],
        "s": [0.5, 1, 2, 1.5, 1],
    }
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("addition", "family", "fixed", "reference"),
    [
        ("se(s)", "gaussian", {}, stats.norm(1, ROWS.s)),
        ("se(s, sigma = TRUE)", "student", {"sigma": 2, "nu": 4}, stats.t(4, 1, np.hypot(2, ROWS.s))),
        ("rate(s)", "negbinomial", {"shape": 2}, stats.nbinom(2 * ROWS.s, 2 / (2 + np.e))),
        ("rate(s)", "geometric", {}, stats.nbinom(ROWS.s, 1 / (1 + np.e))),
    ],
)
def test_all_additions_combine(addition, family, fixed, reference):
    fit = fit_constant_model(
        1, f"y | cens(c, y2) + weights(w) + {addition} + trunc(lb, ub)", ROWS, family, **fixed
    )
    np.testing.assert_allclose(fit.log_lik()[0], compute_expected_log_lik(reference, ROWS))
    draws = fit.posterior_predict(seed=1)
    assert np.all((draws >= ROWS.lb.to_numpy()) & (draws <= ROWS.ub.to_numpy()))
    assert np.all(np.abs(draws.mean(0) - fit.posterior_epred()[0]) < 4.5 * draws.std(0) / np.sqrt(4000))


@pytest.mark.slow
def test_weights_act_as_counts():
    data, prior = {"y": [0, 1, 10], "n": [60, 30, 10]}, "prior(normal(0, 100), class = Intercept)"
    prior += " + prior(normal(0, 100), class = sigma)"
    weighted = brmx.brm("y | weights(n) ~ 1", data, prior=prior, seed=1)
    expanded = brmx.brm("y ~ 1", {"y": np.repeat(data["y"], data["n"])}, prior=prior, seed=1)
    np.testing.assert_allclose(weighted.fixef().iloc[0, :2], expanded.fixef().iloc[0, :2], atol=0.025)
    assert weighted.fixef().Estimate["Intercept"] == pytest.approx(1.3, abs=0.025)


def test_new_rows_use_new_weights_and_scaled_weights_have_mean_one():
    density = stats.norm.logpdf(ROWS.y)
    new = ROWS[:2].assign(w=[7, 0])
    np.testing.assert_allclose(
        fit_constant_model(0, "y | weights(w)", ROWS, sigma=1).log_lik(new)[0], [7 * density[0], 0]
    )
    scaled = fit_constant_model(0, "y | weights(w, scale = TRUE)", ROWS, sigma=1)
    np.testing.assert_allclose(scaled.log_lik()[0], ROWS.w / ROWS.w.mean() * density)


@pytest.mark.slow
def test_weight_also_multiplies_the_truncation_and_a_far_bound_does_not_underflow():
    fit = fit_constant_model(
        0, "y | weights(w) + trunc(lb = a)", {"y": [1, 40.01], "w": [3, 1], "a": [0, 40]}, sigma=1
    )
    np.testing.assert_allclose(fit.log_lik()[0], [-2.1774, 3.2895], atol=1e-4)
    reference = stats.truncnorm(40, np.inf)
    assert fit.posterior_epred()[0, 1] == pytest.approx(reference.mean())
    assert stats.kstest(fit.posterior_predict(seed=2)[:, 1], reference.cdf).pvalue > 0.001


@pytest.mark.slow
def test_truncated_counts_include_both_bounds():
    fit = fit_constant_model(np.log(2), "y | trunc(1, 3)", {"y": [1, 2, 3]}, "poisson")
    expected = [0.375, 0.375, 0.25]
    np.testing.assert_allclose(np.exp(fit.log_lik()[0]), expected)
    np.testing.assert_allclose(fit.posterior_epred(), 1.875)
    counts = np.bincount(fit.posterior_predict(seed=1).astype(int).ravel())
    np.testing.assert_allclose(counts / counts.sum(), [0, *expected], atol=0.015)


@pytest.mark.parametrize("codes", [[0, 1, 1], [False, True, True], ["n", "r", "right"]])
def test_right_censoring_accepts_numbers_booleans_and_labels(codes):
    fit = fit_constant_model(0, "y | cens(c)", {"y": [1, 2, 30], "c": codes}, sigma=1)
    np.testing.assert_allclose(fit.log_lik()[0], [stats.norm.logpdf(1), *stats.norm.logsf([2, 30])])


@pytest.mark.slow
def test_shape_is_recovered_through_censoring_and_truncation():
    """Both need the distribution function's gradient in the shape."""
    y = np.random.default_rng(1).gamma(3, 2, 500)
    y = y[y > 2]
    data = {"y": np.minimum(y, 9), "c": y > 9}
    fit = brmx.brm("y | cens(c) + trunc(lb = 2) ~ 1", data, "gamma", chains=2, seed=1)
    draws = fit.as_draws_df()[["b_Intercept", "shape"]]
    assert np.all(np.abs(draws.mean() - [np.log(6), 3]) < 3 * draws.std())


@pytest.mark.parametrize(
    ("response", "family", "message"),
    [
        ("y | weights(x - 1)", "gaussian", "'x - 1', given as weights, must hold numbers from 0.*rows 0, 1"),
        ("y | se(x)", "gaussian", "above 0.*row 0"),
        ("k | se(t)", "poisson", "addition to a poisson response 'se'"),
        ("y | rate(t)", "gaussian", "addition to a gaussian response 'rate'"),
        ("y | trunc(lb = 2)", "gaussian", "at most the response.*row 0"),
        ("y | trunc(lb = 50, ub = 40)", "gaussian", "below ub"),
        ("y | trunc()", "gaussian", "nothing to use"),
        ("y | cens(z)", "gaussian", "codes -1, 0, 1 and 2"),
        ("y | cens(f)", "gaussian", "'left', 'none', 'right', 'interval'"),
        ("y | cens(2 * b)", "gaussian", "needs upper ends"),
        ("y | cens(2 * b, x)", "gaussian", "above the response"),
        ("t | cens(b)", "cumulative", "addition to a cumulative response 'cens'"),
    ],
)
def test_invalid_input_raises(response, family, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.Model(f"{response} ~ x", create_small_data(), family)
