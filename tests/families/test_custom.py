"""User-defined families."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from support import create_small_data, sample_from_prior

import brmx
from brmx.families.arguments import FamilyArguments
from brmx.testing import check_family

if TYPE_CHECKING:
    from jax.typing import ArrayLike

VALUES = {"mu": 1, "sigma": 2}


def make_logistic_family(**functions):
    return brmx.custom_family(
        "logistic", ["mu", "sigma"], lambda mu, sigma: dist.Logistic(mu, sigma), **functions
    )


@pytest.mark.slow
def test_distribution_supplies_mean_draws_and_cdf():
    data = create_small_data()
    fit = sample_from_prior(
        "y | cens(b) ~ x",
        data,
        make_logistic_family(),
        "prior(normal(0, 1)) + prior(normal(4, 0.5), class = sigma)",
    )
    draw = fit.as_draws_df().iloc[0]
    reference = stats.logistic(draw.b_Intercept + draw.b_x * data.x, draw.sigma)
    expected = np.where(data.b, reference.logsf(data.y), reference.logpdf(data.y))
    np.testing.assert_allclose(fit.log_lik()[0], expected)
    np.testing.assert_allclose(fit.posterior_epred()[0], reference.mean())
    standard = (fit.posterior_predict(seed=1) - fit.posterior_epred()) / fit.posterior_epred(dpar="sigma")
    assert stats.kstest(standard.ravel(), "logistic").pvalue > 0.001


def test_density_only_family_fits_and_reports_missing_functions():
    family = brmx.custom_family(
        "rayleigh",
        log_density=lambda y, mu: jnp.log(y / mu**2) - (y / mu) ** 2 / 2,
        links="log",
        type="positive",
    )
    fit = sample_from_prior("y ~ x", family=family)
    scale = np.exp(fit.posterior_linpred()[0])
    np.testing.assert_allclose(fit.log_lik()[0], stats.rayleigh.logpdf(create_small_data().y, scale=scale))
    for call, message in {
        fit.posterior_predict: "cannot be drawn from",
        fit.posterior_epred: "no mean",
        lambda: brmx.Model("y | cens(b) ~ x", create_small_data(), family): "need a distribution function",
        lambda: brmx.Model("x ~ 1", create_small_data(), family): "above 0",
    }.items():
        with pytest.raises(brmx.BrmxError, match=message):
            call()


def test_annotations_may_use_names_that_are_undefined_at_run_time():
    def compute_log_density(y: ArrayLike, mu: ArrayLike) -> ArrayLike:
        return -abs(y - mu)

    family = brmx.custom_family("laplace", log_density=compute_log_density)
    assert FamilyArguments({"y": 1.0, "mu": 3.0}).call(family.log_density) == -2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "check"),
    [
        ({"mean": lambda mu: mu + 0.3}, "mean matches the draws"),
        (
            {"log_density": lambda y, mu, sigma: dist.Logistic(mu, sigma).log_prob(y) + 0.3},
            "follow the density",
        ),
        ({"cdf": lambda y, mu, sigma: dist.Normal(mu, sigma).cdf(y)}, "log_cdf matches the density"),
    ],
)
def test_check_family_detects_an_inconsistent_function(overrides, check):
    with pytest.raises(AssertionError, match=check):
        check_family(make_logistic_family(**overrides), VALUES, with_brm=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"distribution": None}, "distribution or a log_density"),
        ({"distribution": dist.Logistic}, "function of its parameters"),
        ({"dpars": ["loc", "sigma"]}, "must be 'mu'"),
        ({"dpars": ["mu", "y"]}, "cannot name a parameter"),
        ({"links": ["identity"]}, "one for each"),
        ({"links": {"sigma": "lg"}}, "Did you mean 'log'"),
        ({"lb": 1, "ub": 0}, "must be below"),
        ({"type": "float"}, "type of response"),
        ({"logcdf": abs}, "Did you mean 'log_cdf'"),
    ],
)
def test_invalid_input_raises(arguments, message):
    defaults = {"dpars": ["mu", "sigma"], "distribution": lambda mu, sigma: dist.Logistic(mu, sigma)}
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.custom_family("logistic", **defaults | arguments)
