"""The exported NumPyro model, the absence of side effects, and models that are rejected."""

import random
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats
from scipy.special import expit
from support import (
    CORE_CASES,
    create_small_data,
    get_case_arguments,
    load_brms_results,
    load_dataset,
    sample_from_prior,
)

import brmx
from brmx import BrmxError


def compute_log_densities(model, values):
    """Return each sample site's log-density at `values`, from one compiled program."""

    def evaluate(values):
        trace = handlers.trace(handlers.substitute(model.numpyro_model, values)).get_trace()
        return {
            name: site["fn"].log_prob(site["value"])
            for name, site in trace.items()
            if site["type"] == "sample"
        }

    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jax.jit(evaluate)(values))


def convert_to_site_values(model, draw):
    """Convert a brms draw to values of the sample sites, with non-centred group effects."""
    values = dict(draw)
    for groups in model.specification.groups:
        name, labels = groups.name, [effect.label for effect in groups.effects]
        factor = np.eye(len(labels))
        if (cor := draw.get(f"cor_{name}__{'__'.join(labels)}")) is not None:
            values[f"L_{name}_1"] = factor = np.linalg.cholesky([[1, cor], [cor, 1]])
        sd = np.array([draw[f"sd_{name}__{label}"] for label in labels])
        effects = np.reshape([draw[variable] for variable in groups.get_effect_names()], (len(labels), -1))
        values[f"z_{name}"] = np.linalg.solve(sd[:, None] * factor, effects)
    return {name: np.asarray(value, float) for name, value in values.items() if not name.startswith("r_")}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("name", CORE_CASES)
def test_density_matches_brms(name):
    model, brms = brmx.Model(*get_case_arguments(name)), load_brms_results(name)["one_draw"]
    densities = compute_log_densities(model, convert_to_site_values(model, brms["values"]))
    np.testing.assert_allclose(densities.pop("y")[: len(brms["log_lik"])], brms["log_lik"], atol=2e-5)
    lprior = sum(density for site, density in densities.items() if not site.startswith("z_"))
    assert lprior == pytest.approx(brms["values"]["lprior"], abs=1e-5)


@pytest.mark.parametrize(
    ("response", "family", "log_density"),
    [
        ("y", "gaussian", lambda d, eta: stats.norm.logpdf(d.y, eta, 2)),
        ("y", "student(log)", lambda d, eta: stats.t.logpdf(d.y, 4, np.exp(eta), 2)),
        ("b", "bernoulli(cloglog)", lambda d, eta: stats.bernoulli.logpmf(d.b, -np.expm1(-np.exp(eta)))),
        ("cbind(t, k)", "binomial", lambda d, eta: stats.binom.logpmf(d.t, d.t + d.k, expit(eta))),
        ("k", "poisson(sqrt)", lambda d, eta: stats.poisson.logpmf(d.k, eta**2)),
        ("k", "negbinomial", lambda d, eta: stats.nbinom.logpmf(d.k, 3, 3 / (3 + np.exp(eta)))),
    ],
)
def test_density_matches_closed_form(response, family, log_density):
    data, z = create_small_data(), np.array([[0.3, -1.0, 0.5, 0.1]])
    model = brmx.Model(f"{response} ~ x + offset(t / 10) + (1 | g)", data, family, "prior(gamma(2, 3))")
    values = {"Intercept": 0.7, "b_x": 0.1, "sd_g__Intercept": 0.2, "sigma": 2.0, "nu": 4.0, "shape": 3.0}
    densities = compute_log_densities(model, values | {"z_g": z})
    eta = 0.7 + 0.1 * (data.x - data.x.mean()) + data.t / 10 + 0.2 * np.repeat(z, 6)
    np.testing.assert_allclose(densities["y"], log_density(data, eta), rtol=1e-9)
    assert densities["b_x"] == pytest.approx(stats.gamma.logpdf(0.1, 2, scale=1 / 3))
    assert densities["z_g"] == pytest.approx(stats.norm.logpdf(z).sum())


@pytest.mark.slow
def test_numpyro_nuts_matches_brms_posterior():
    """It runs in single precision, which is JAX's default."""
    mcmc = MCMC(
        NUTS(brmx.Model(*get_case_arguments("mtcars_pooled")).numpyro_model),
        num_warmup=300,
        num_samples=2000,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(1))
    draws = mcmc.get_samples()
    for row in load_brms_results("mtcars_pooled")["variables"][:4]:
        assert np.mean(np.asarray(draws[row["variable"]])) == pytest.approx(row["mean"], abs=0.15 * row["sd"])


@pytest.mark.slow
def test_numpyro_predictive_draws_from_prior():
    prior = [
        brmx.prior("normal(5, 1)", "Intercept"),
        brmx.prior("constant(2)", "sd"),
        brmx.prior("constant(2)", "sigma"),
    ]
    model = partial(brmx.Model("y ~ (1 | g)", create_small_data(), prior=prior).numpyro_model, observed=False)
    with jax.enable_x64(True):
        y = np.asarray(Predictive(model, num_samples=2000)(jax.random.key(1))["y"])
    assert y.shape == (2000, 24)
    assert stats.kstest(y[:, 0], stats.norm(5, 3).cdf).pvalue > 1e-3
    assert np.corrcoef(y.T)[0, [1, 6]] == pytest.approx([5 / 9, 1 / 9], abs=0.06)


@pytest.mark.slow
def test_fit_does_not_modify_global_state_or_data():
    def get_global_state():
        legacy = np.random.get_state()  # noqa: NPY002
        return dict(jax.config.values), legacy[1].tolist(), legacy[2], random.getstate(), np.geterr()

    data, before = load_dataset("mtcars"), get_global_state()
    fit = brmx.brm("mpg ~ wt + (1 | cyl)", data)
    fit.predict(data.assign(cyl=5), allow_new_levels=True, ndraws=10)
    fit.loo()
    assert get_global_state() == before
    assert jax.numpy.ones(1).dtype == np.float32
    assert fit.as_matrix().dtype == fit.log_lik().dtype == np.float64
    pd.testing.assert_frame_equal(data, load_dataset("mtcars"))


def test_changing_the_data_later_does_not_change_the_fit():
    x = np.arange(5.0)
    data = pd.DataFrame({"x": x, "y": x}, copy=False)
    fit = sample_from_prior("y ~ x", data)
    before = fit.posterior_linpred()
    x[:] = 0
    np.testing.assert_array_equal(fit.posterior_linpred(), before)


IMPROPER = [
    ("y ~ x + z + I(x - 2 * z)", "gaussian", "'x', 'z', 'IxM2MUz' are constant or collinear"),
    ("y ~ x + I(0 * x + 3)", "gaussian", "columns 'I0MUxP3' are constant"),
    ("y ~ x + g:f + I(g == 'a')", "gaussian", "collinear"),
    ("bf(y ~ x, sigma ~ z + I(2 * z))", "gaussian", "'sigma_z', 'sigma_I2MUz'"),
    ("I(x > 3) ~ x", "bernoulli", r"'x' predict .* \(separation\).*proper prior"),
    ("I(b * (f != 'w')) ~ x + f", "bernoulli(probit)", "columns 'fw' predict"),
    ("I(t * (f == 'v' | b)) | trials(t) ~ f", "binomial", "columns 'fv' predict"),
    ("I(k * (g != 'c')) ~ x + g", "poisson", "columns 'gc' predict"),
    ("I(k * (g != 'c')) ~ x + g", "negbinomial", "columns 'gc' predict"),
]


@pytest.mark.parametrize(("formula", "family", "message"), IMPROPER)
def test_unidentified_flat_priors_are_rejected(formula, family, message):
    with pytest.raises(BrmxError, match=message):
        brmx.brm(formula, create_small_data(), family)


def test_proper_prior_resolves_separation():
    """The expected posterior mean is computed by quadrature."""
    data, slopes = create_small_data().eval("centred = x - 2.9\ns = x > 2.9"), np.linspace(-10, 25, 2000)
    weights = stats.norm.pdf(slopes, 0, 2.5) * expit(np.outer(slopes, data["centred"].abs())).prod(1)
    fit = brmx.brm("s ~ 0 + centred", data, "bernoulli", "prior(normal(0, 2.5))", seed=1)
    assert fit.fixef().loc["centred", "Estimate"] == pytest.approx(
        np.average(slopes, weights=weights), abs=0.15
    )


@pytest.mark.slow
def test_proper_prior_resolves_collinearity():
    """With sigma known, the posterior is that of ridge regression."""
    data = create_small_data()
    fit = brmx.brm("bf(y ~ 0 + x + I(2 * x), sigma = 1)", data, prior="prior(normal(0, 1))", seed=1)
    design = np.outer(data["x"], [1, 2])
    covariance = np.linalg.inv(design.T @ design + np.eye(2))
    np.testing.assert_allclose(fit.fixef()["Estimate"], covariance @ design.T @ data["y"], atol=0.07)
    np.testing.assert_allclose(fit.fixef()["Est.Error"], np.sqrt(np.diag(covariance)), rtol=0.08)


def test_model_without_parameters_is_rejected():
    with pytest.raises(BrmxError, match="nothing to estimate"):
        brmx.Model("k ~ 0 + offset(x)", create_small_data(), "poisson")
