"""Cross-validation of models whose rows have latent variables or autocorrelation, against closed forms."""

import numpy as np
import pytest
from panel import PANEL
from scipy import stats

import brmx

DATA = PANEL[:60]
INTERCEPT_SD = 3.0  # the sd of an intercept's prior; all else is fixed, so the rows are jointly normal


def compute_exact_scores(y, covariance):
    """Return each row's log-density given the others."""
    precision = np.linalg.inv(covariance)
    variance = 1 / np.diag(precision)
    return stats.norm.logpdf(variance * (precision @ y), scale=np.sqrt(variance))


@pytest.mark.slow
def test_a_true_value_is_integrated_out_of_its_row():
    prior = (
        f"prior(normal(0, {INTERCEPT_SD}), class = Intercept) + prior(constant(2), class = b)"
        "+ prior(constant(0), class = meanme) + prior(constant(1), class = sdme)"
    )
    fit = brmx.brm("bf(yme ~ me(u, se), sigma = 0.3)", DATA, prior=prior, seed=1)
    reliability = (1 / (1 + DATA.se**2)).to_numpy()
    exact = compute_exact_scores(
        DATA.yme - 2 * reliability * DATA.u, INTERCEPT_SD**2 + np.diag(4 * (1 - reliability) + 0.3**2)
    )
    np.testing.assert_allclose(fit.loo(reloo=False).elpd_i, exact, atol=0.03)


@pytest.mark.slow
def test_a_missing_predictor_is_integrated_against_its_imputation_model():
    prior = (
        f"prior(normal(0, {INTERCEPT_SD}), class = Intercept, resp = ymi)"
        "+ prior(constant(2), class = b, resp = ymi)"
        "+ prior(constant(1), class = Intercept, resp = mass)"
    )
    formula = "bf(ymi ~ mi(mass), sigma = 0.7) + bf(mass | mi() ~ 1, sigma = 0.6) + set_rescor(FALSE)"
    fit, is_missing = brmx.brm(formula, DATA, prior=prior, seed=1), DATA.mass.isna().to_numpy()
    exact = compute_exact_scores(
        DATA.ymi - 2 * DATA.mass.fillna(1), INTERCEPT_SD**2 + np.diag(0.7**2 + 4 * 0.6**2 * is_missing)
    )
    exact += np.nan_to_num(stats.norm.logpdf(DATA.mass, 1, 0.6))
    assert is_missing.sum() > 2
    np.testing.assert_allclose(fit.loo(reloo=False).elpd_i, exact, atol=0.06)
    np.testing.assert_allclose(fit.kfold(folds="loo", iter=1200, warmup=100).elpd_i, exact, atol=0.06)
    with pytest.raises(brmx.BrmxError, match="Leave out resp="):
        fit.kfold(resp="ymi")


@pytest.mark.slow
def test_a_row_of_a_series_is_scored_given_all_others():
    prior = f"prior(normal(0, {INTERCEPT_SD}), class = Intercept) + prior(constant(0.6), class = cosy)"
    fit, g = brmx.brm("bf(c ~ cosy(t, g), sigma = 1.5)", DATA, prior=prior, seed=1), DATA.g.to_numpy(str)
    covariance = INTERCEPT_SD**2 + 1.5**2 * (0.6 * (g == g[:, None]) + 0.4 * np.eye(len(g)))
    np.testing.assert_allclose(fit.loo().elpd_i, compute_exact_scores(DATA.c, covariance), atol=0.06)
    for call in (fit.kfold, lambda: fit.loo(group="g")):
        with pytest.raises(brmx.BrmxError, match="given all others of its series"):
            call()


@pytest.mark.slow
def test_independent_responses_add_up():
    fit = brmx.brm("bf(mvbind(a, c) ~ x + (1 | g)) + set_rescor(FALSE)", PANEL, seed=1)
    parts = [fit.loo(resp=resp).elpd for resp in "ac"]
    assert parts[0] == pytest.approx(brmx.brm("a ~ x + (1 | g)", PANEL, seed=1).loo().elpd, abs=0.7)
    assert fit.loo().elpd == pytest.approx(sum(parts), abs=1)
    assert fit.kfold(resp="a").elpd == pytest.approx(parts[0], abs=5)
    assert list(fit.loo_R2().index) == ["R2a", "R2c"]
