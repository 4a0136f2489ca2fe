import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from support import assert_agrees, create_small_data, fit_case, load_brms_results, load_dataset

import brmx

TRUE_VALUES = {"mub_Intercept": 0.5, "muc_Intercept": -0.5, "mub_x": 1.0, "muc_x": -0.7}


def simulate_data(family):
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    probabilities = softmax(np.column_stack([0 * x, 0.5 + x, -0.5 - 0.7 * x]), axis=1)
    y = (
        rng.multinomial(12, probabilities)
        if family == "multinomial"
        else [rng.dirichlet(30 * row) for row in probabilities]
    )
    return pd.DataFrame(y, columns=list("abc")).assign(x=x)


@pytest.mark.slow
def test_agrees_with_brms():
    fit, reference = fit_case("categorical"), load_brms_results("categorical")
    assert_agrees(fit, reference["variables"])
    np.testing.assert_allclose(fit.posterior_epred()[:, :10].mean(0), reference["epred_mean"], atol=0.01)
    np.testing.assert_allclose(fit.predict(seed=1)[:10], reference["epred_mean"], atol=0.035)
    assert list(fit.predict().columns) == ["P(Y = bus)", "P(Y = car)", "P(Y = walk)"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "response"), [("multinomial", "cbind(a, b, c) | trials(12)"), ("dirichlet", "cbind(a, b, c)")]
)
def test_matrix_response_matches_scipy(family, response):
    data = simulate_data(family)
    fit = brmx.brm(f"{response} ~ x", data, family, seed=1)
    table = fit.fixef()
    assert np.all(np.abs(table.Estimate - pd.Series(TRUE_VALUES)) < 3.5 * table["Est.Error"])
    draw, (*y, x) = fit.as_draws_df().iloc[0], data.iloc[0]
    probabilities = softmax(
        [0, draw.b_mub_Intercept + draw.b_mub_x * x, draw.b_muc_Intercept + draw.b_muc_x * x]
    )
    expected = (
        stats.dirichlet.logpdf(y, draw.phi * probabilities)
        if "phi" in draw
        else stats.multinomial.logpmf(y, 12, probabilities)
    )
    assert fit.log_lik()[0, 0] == pytest.approx(expected)
    np.testing.assert_allclose(fit.posterior_epred()[0, 0], sum(y) * probabilities)
    fitted, predicted = (
        table.xs("Estimate", axis=1, level=1) for table in (fit.fitted(), fit.predict(seed=1))
    )
    np.testing.assert_allclose(predicted, fitted, atol=0.015 * sum(y))
    assert fit.residuals()["b"].shape == (200, 4)


@pytest.mark.parametrize(("refcat", "dpars"), [("NULL", "vw"), ("'w'", "uv"), ("NA", "uvw")])
def test_refcat_selects_the_reference_category(refcat, dpars):
    table = brmx.default_prior("f ~ x", create_small_data(), f"categorical(refcat = {refcat})")
    assert set(table.dpar) == {f"mu{label}" for label in dpars}


def test_category_accepts_a_separate_formula():
    table = brmx.default_prior("bf(f ~ x, muw ~ z)", create_small_data(), "categorical")
    assert set(zip(table.dpar, table.coef, strict=True)) == {
        ("muv", ""),
        ("muv", "x"),
        ("muw", ""),
        ("muw", "z"),
    }


@pytest.mark.slow
def test_invalid_input_raises():
    with pytest.raises(brmx.BrmxError, match="separation"):
        brmx.brm("Species ~ Petal.Length", load_dataset("iris").replace({"setosa": "z"}), "categorical")
    with pytest.raises(brmx.BrmxError, match="sum to the number of trials"):
        brmx.Model("cbind(a, b, c) | trials(13) ~ x", simulate_data("multinomial"), "multinomial")
    with pytest.raises(brmx.BrmxError, match="several columns"):
        brmx.Model("a ~ x", simulate_data("dirichlet"), "dirichlet")
    with pytest.raises(brmx.BrmxError, match="no residuals"):
        fit_case("categorical").residuals()
