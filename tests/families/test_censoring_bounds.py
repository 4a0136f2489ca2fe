"""Censoring bounds on a boundary of the support."""

import jax
import numpy as np
import pandas as pd
import pytest
from families.helpers import evaluate_float64, fit_constant_model
from families.references import BASIC_REFERENCES
from scipy import stats

import brmx
from brmx.families.arguments import FamilyArguments


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["gaussian", "shifted_lognormal", "Gamma", "frechet", "inverse.gaussian", "Beta", "binomial", "poisson"],
)
def test_bins_that_cover_the_support_have_their_probabilities_and_a_finite_gradient(name):
    values, reference = BASIC_REFERENCES[name]
    lower, upper = reference.support()
    if hasattr(reference, "pmf"):
        lower -= 1
    elif name == "shifted_lognormal":
        lower = 0
    first, second = reference.ppf([0.3, 0.8])
    data = {
        "y": [lower, first, second, lower, second],
        "y2": [first, second, upper, np.nan, np.nan],
        "kind": ["interval"] * 3 + ["right"] * 2,
    }
    model = brmx.Model(f"y | cens(kind, y2){' + trials(12)' if 'trials' in values else ''} ~ 1", data, name)

    def compute_total(values):
        log_lik = FamilyArguments(values | model.rows.data).call(model.specification.family.log_density)
        return log_lik.sum(), log_lik

    gradient, log_lik = evaluate_float64(jax.grad(compute_total, has_aux=True), values)
    expected = [*np.diff([0, *reference.cdf([first, second]), 1]), 1, reference.sf(second)]
    np.testing.assert_allclose(np.exp(log_lik), expected, rtol=1e-8)
    assert np.isfinite(list(gradient.values())).all()


def test_bin_may_start_below_the_truncation_point():
    fit = fit_constant_model(
        0, "y | cens(c, y2) + trunc(lb = 1)", {"y": [0, 2], "y2": [2, 3], "c": [2, 2]}, "exponential"
    )
    np.testing.assert_allclose(np.exp(fit.log_lik()[0]), np.diff(stats.expon(1).cdf([1, 2, 3])))


def test_only_upper_bounds_of_responses_limit_ndt():
    data = {"y": [0, 0.1, 0.9], "y2": [0.5, np.nan, np.nan], "c": ["interval", "right", "none"]}
    table = brmx.default_prior("y | cens(c, y2) ~ 1", data, "shifted_lognormal")
    assert table.loc[table["class"] == "ndt", "prior"].item() == "uniform(0, 0.5)"


@pytest.mark.parametrize(
    ("y", "kind", "family", "message"),
    [
        (0, "none", "Gamma", "needs numbers above 0"),
        (-1, "right", "weibull", "needs numbers above 0"),
        (np.inf, "none", "gaussian", "needs numbers"),
        (0, "left", "lognormal", "row 0 leaves no value"),
        (1, "right", "Beta", "row 0 leaves no value"),
        (-1, "left", "poisson", "row 0 leaves no value"),
    ],
)
def test_impossible_rows_raise(y, kind, family, message):
    data = pd.DataFrame({"y": [y, 1 if family == "poisson" else 0.5], "kind": [kind, "none"]})
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.Model("y | cens(kind) ~ 1", data, family)


def test_left_censoring_at_a_point_mass_has_its_probability():
    fit = fit_constant_model(
        0, "y | cens(c)", {"y": [0, 0, 1], "c": [-1, 1, 0]}, "hurdle_gamma", shape=1, hu=0.3
    )
    np.testing.assert_allclose(np.exp(fit.log_lik()[0, :2]), [0.3, 0.7])
