"""The density, draws, mean and gradients of every family, and parameter recovery from simulated data."""

import jax
import numpy as np
import pandas as pd
import pytest
from families.references import SCALAR_REFERENCES, STRUCTURED_REFERENCES
from scipy import stats

import brmx
from brmx.families.registry import FAMILIES
from brmx.testing import check_family

# The others recover their values by maximum likelihood here, and test_recorded.py compares most with brms.
FAMILIES_FITTED_WITH_BRM = ("shifted_lognormal", "frechet", "inverse.gaussian", "zero_inflated_binomial")
ROW_COUNT = 400


def test_every_family_has_a_reference():
    assert set(FAMILIES) <= {*SCALAR_REFERENCES, *STRUCTURED_REFERENCES}


@pytest.mark.slow
@pytest.mark.parametrize("name", SCALAR_REFERENCES)
def test_scalar_family_passes_check_family(name):
    checks = check_family(name, *SCALAR_REFERENCES[name], with_brm=name in FAMILIES_FITTED_WITH_BRM)
    assert checks.error["density matches the reference"] < 1e-8


def simulate_data(reference):
    rng = np.random.default_rng(1)
    is_mixture = isinstance(reference, stats.Mixture)
    y = (
        reference.sample(ROW_COUNT, rng=rng)
        if is_mixture
        else reference.rvs(size=ROW_COUNT, random_state=rng)
    )
    if y.ndim == 1:
        return "y ~ 1", pd.DataFrame({"y": y}), y
    trials = " | trials(12)" if hasattr(reference, "pmf") else ""
    return f"cbind(a, b, c){trials} ~ 1", pd.DataFrame(y, columns=list("abc")), y


def assert_mean_matches(draws, expected):
    assert np.all(np.abs(draws.mean(0) - expected) < 4.5 * draws.std(0) / np.sqrt(len(draws)))


@pytest.mark.slow
@pytest.mark.parametrize("name", STRUCTURED_REFERENCES)
def test_structured_family_matches_its_reference(name):
    priors, reference = STRUCTURED_REFERENCES[name]
    formula, data, y = simulate_data(reference)
    fixed_fit = brmx.brm(formula, data, name, priors, sample_prior="only", iter=50, seed=1)

    log_density = reference.logpmf(y) if y.dtype == int else reference.logpdf(y.T)
    np.testing.assert_allclose(fixed_fit.log_lik()[0], log_density, atol=1e-5)

    draws, mean = (
        fixed_fit.posterior_predict(seed=1).reshape(-1, *y.shape[1:]),
        fixed_fit.posterior_epred()[0, 0],
    )
    if hasattr(reference, "pk"):
        np.testing.assert_allclose(mean, reference.pk, atol=1e-6)
        assert_mean_matches(draws[:, None] == reference.xk, reference.pk)
    else:
        np.testing.assert_allclose(mean, reference.mean(), atol=1e-5)
        assert_mean_matches(draws, mean)
        variance = np.diag(reference.cov()) if y.ndim == 2 else reference.variance()
        assert_mean_matches((draws - mean) ** 2, variance)

    specification, rows = fixed_fit.specification, fixed_fit.specification.build_training_arrays(data)
    values = {parameter: value[..., 0] for parameter, value in fixed_fit.samples.values.items()}
    extremes = np.random.default_rng(1).choice([-30.0, 0.0, 30.0], (len(rows.columns), ROW_COUNT))
    with jax.enable_x64(True):
        compute_value_and_grad = jax.value_and_grad(
            lambda point: specification.compute_log_density(
                specification.compute_family_arguments(*point, rows.data)
            ).sum()
        )
        results = jax.jit(compute_value_and_grad)((values, list(extremes)))
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))

    true_values = fixed_fit.posterior_samples().drop(columns=["lprior", "lp__"], errors="ignore").mean()
    posterior = brmx.brm(formula, data, name, chains=2, seed=1).as_draws_df()[true_values.index]
    assert np.all(np.abs(posterior.mean() - true_values) <= 4 * posterior.std())
