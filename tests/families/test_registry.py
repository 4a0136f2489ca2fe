"""Family lookup, validation of the response, and formulas for distributional parameters."""

import numpy as np
import pytest
from scipy import stats
from support import create_small_data, sample_from_prior

import brmx
from brmx.families.registry import FAMILIES, UNSUPPORTED, as_family


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("Gamma", "log"),
        ("gamma", "log"),
        ("Gamma()", "inverse"),
        ("brmsfamily('Gamma')", "log"),
        ("binomial(link = probit)", "probit"),
        ("inverse.gaussian(1/mu^2)", "1/mu^2"),
        (brmx.bernoulli("cloglog"), "cloglog"),
    ],
)
def test_links_match_r(family, link):
    assert as_family(family).get_dpar("mu").link == link


def test_every_family_is_exported_and_rebuilt_from_its_text():
    for name, family in FAMILIES.items():
        assert getattr(brmx, name.replace(".", "_")) is family
        assert repr(as_family(repr(family))) == repr(family)


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_unsupported_brms_family_raises(name):
    with pytest.raises(brmx.BrmxError, match=f"{name} family is unsupported.*custom_family"):
        brmx.Model("y ~ x", create_small_data(), f"{name}()")


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("x ~ 1", "lognormal", "above 0, but 'x'.*row 0.*hurdle_lognormal"),
        ("I(x / 5.75) ~ 1", "Beta", "rows 0.*23.*zero_one_inflated_beta"),
        ("y ~ 1", "negbinomial", "integers.*'y'.*rows 1, 2.*lognormal"),
        ("I(y - 3) ~ 1", "weibull", "rows 0.*1.*gaussian"),
        ("y ~ 1", "von_mises", "-pi to pi"),
        ("k | trials(t) ~ 1", "beta_binomial", "to the number of trials.*'k'.*poisson"),
        ("y ~ 1", "weibul", "Did you mean 'weibull'"),
        ("y ~ 1", "weibull(logit)", "link for mu in weibull"),
        ("bf(y ~ 1, shape ~ x)", "gaussian", "parameter of the gaussian family 'shape'"),
        ("bf(y ~ 1, quantile = 2)", "asym_laplace", "outside its range"),
        ("bf(y | se(t) ~ 1, sigma ~ x)", "gaussian", "sigma = TRUE"),
    ],
)
def test_invalid_input_raises(formula, family, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.Model(formula, create_small_data(), family)


def test_parameters_use_separate_formulas_and_links():
    prior = " + ".join(f"prior(normal(0, 0.2), class = b, dpar = {name})" for name in ("mu", "sigma"))
    formula, data = brmx.bf("y ~ x", "sigma ~ z", nu=4), create_small_data()
    fit = sample_from_prior(formula, data, "student(link_sigma = softplus)", prior)
    draw = fit.as_draws_df().iloc[0]
    sigma = np.logaddexp(0, draw.b_sigma_Intercept + draw.b_sigma_z * data.z)
    np.testing.assert_allclose(fit.posterior_epred(dpar="sigma")[0], sigma)
    expected = stats.t.logpdf(data.y, 4, draw.b_Intercept + draw.b_x * data.x, sigma)
    np.testing.assert_allclose(fit.log_lik()[0], expected)
