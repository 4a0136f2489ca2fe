import pickle

import numpy as np
import pandas as pd
import pytest
from families.references import make_point_priors
from scipy import stats
from scipy.special import expit

import brmx
from brmx.families.registry import as_family

RNG = np.random.default_rng(1)
X = RNG.normal(size=400)


def assert_recovers(fit, true_values):
    draws = fit.as_draws_df()[list(true_values)]
    assert np.all(np.abs(draws.mean() - pd.Series(true_values)) < 3.5 * draws.std())
    assert not fit.summary().problems


@pytest.mark.slow
def test_normal_components_are_ordered_and_recovered():
    rng = np.random.default_rng(2)
    y = 100 * np.where(rng.random(400) < 0.3, rng.normal(X, 1), rng.normal(5, 0.5, 400))
    fit = brmx.brm("y ~ x", {"y": y, "x": X}, "mixture(gaussian, nmix = 2)", seed=1)
    assert_recovers(
        fit,
        {
            "b_mu1_Intercept": 0,
            "b_mu2_Intercept": 500,
            "b_mu1_x": 100,
            "b_mu2_x": 0,
            "sigma2": 50,
            "theta1": 0.3,
        },
    )
    draw = fit.as_draws_df().iloc[0]
    means = [draw[f"b_mu{k}_Intercept"] + draw[f"b_mu{k}_x"] * X for k in (1, 2)]
    density = draw.theta1 * stats.norm.pdf(y, means[0], draw.sigma1) + draw.theta2 * stats.norm.pdf(
        y, means[1], draw.sigma2
    )
    np.testing.assert_allclose(fit.log_lik()[0], np.log(density))
    np.testing.assert_allclose(fit.posterior_epred()[0], draw.theta1 * means[0] + draw.theta2 * means[1])
    assert stats.ks_2samp(fit.posterior_predict(ndraws=20, seed=1).ravel(), y).pvalue > 0.01


@pytest.mark.slow
def test_mixture_weight_accepts_a_formula():
    rng = np.random.default_rng(3)
    y = rng.poisson(np.where(rng.random(400) < expit(X), 20, 2))
    family = brmx.mixture(brmx.poisson, "poisson")
    fit = brmx.brm("bf(y ~ 1, theta2 ~ x)", {"y": y, "x": X}, family, seed=1)
    assert_recovers(fit, {"b_mu1_Intercept": np.log(2), "b_mu2_Intercept": np.log(20), "b_theta2_x": 1})
    np.testing.assert_allclose(
        fit.posterior_epred(dpar="theta2"), expit(fit.posterior_linpred(dpar="theta2"))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "first", "second"),
    [
        ("mixture(lognormal, gaussian)", stats.lognorm(1), stats.norm(1)),
        ("mixture(poisson, geometric)", stats.poisson(1), stats.nbinom(1, 1 / (1 + np.e))),
    ],
)
def test_truncation_counts_the_mass_of_every_component(family, first, second):
    is_discrete = hasattr(first, "pmf")
    fixed = "theta1 = 0.5, theta2 = 0.5"
    if not is_discrete:
        fixed += ", sigma1 = 1, sigma2 = 1"
    formula, prior = f"bf(y | trunc(0, 3) ~ 1, {fixed})", make_point_priors("Intercept", "dpar", mu1=0, mu2=1)
    fit = brmx.brm(formula, {"y": [1, 2]}, family, prior, sample_prior="only", iter=20, seed=1)
    mass = sum(component.cdf(3) - component.cdf(-1 if is_discrete else 0) for component in (first, second))
    density = sum((component.pmf if is_discrete else component.pdf)([1, 2]) for component in (first, second))
    np.testing.assert_allclose(fit.log_lik()[0], np.log(density / mass), rtol=1e-6)
    mean = (first.expect(lb=0, ub=3) + second.expect(lb=0, ub=3)) / mass
    np.testing.assert_allclose(fit.posterior_epred(), mean, rtol=1e-5)


def test_mixture_is_rebuilt_from_its_text():
    family = as_family("mixture(gaussian('log'), student, order = 'mu')")
    assert repr(pickle.loads(pickle.dumps(family))) == repr(family)
    assert family.get_dpar("mu1").link == "log"


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ 1", "mixture(gaussian)", "2 to 20"),
        ("y ~ 1", "mixture(gaussian, poisson)", "all discrete"),
        ("y ~ 1", "mixture(cumulative, nmix = 2)", "cannot be part"),
        ("bf(y ~ 1, theta1 ~ 1, theta2 ~ 1)", "mixture(gaussian, gaussian)", "all but one"),
    ],
)
def test_invalid_input_raises(formula, family, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.Model(formula, {"y": X}, family)
