"""`update` must give an rstanarm fit the priors that a fresh call would have."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import load_dataset

import brmx
from brmx.priors.table import PriorTable

CARS = load_dataset("mtcars")
RESCALED = CARS.assign(mpg=100 * CARS.mpg, wt=CARS.wt / 7)
OPTIONS = {"prior_PD": True, "iter": 20, "seed": 1}
USER_PRIORS = {
    "default": {},
    "autoscaled": {
        "prior": "student_t(3, 0, 0.7, autoscale = TRUE)",
        "prior_aux": "exponential(2, autoscale = TRUE)",
    },
    "fixed": {
        "prior": "normal(0, 0.7)",
        "prior_intercept": "normal(20, 5)",
        "prior_covariance": "decov(2, 3)",
    },
}


def fit_prior(formula="mpg ~ wt + (wt | cyl)", data=CARS, family="gaussian", **priors):
    return brmx.stan_glmer(formula, data, family, **OPTIONS, **priors)


def drop_recorded_arguments(fit):
    """Return the fit as earlier versions stored it."""
    table = PriorTable(fit.specification.priors.defaults, fit.specification.priors.user_rows)
    return replace(fit, specification=replace(fit.specification, priors=table))


def assert_same_priors(actual, expected):
    pd.testing.assert_frame_equal(actual.prior_summary(), expected.prior_summary())


@pytest.mark.parametrize("priors", USER_PRIORS.values(), ids=USER_PRIORS)
@pytest.mark.parametrize("is_recorded", [True, False])
def test_update_matches_a_fresh_call(priors, is_recorded, tmp_path):
    fit = fit_prior(**priors)
    fit = brmx.load((fit if is_recorded else drop_recorded_arguments(fit)).save(tmp_path / "fit"))
    assert_same_priors(brmx.update(fit, newdata=RESCALED), fit_prior(data=RESCALED, **priors))
    assert_same_priors(
        fit.update(iter=30).update("log(.) ~ . + hp + (1 | am/gear)", CARS),
        fit_prior("log(mpg) ~ wt + (wt | cyl) + hp + (1 | am/gear)", **priors),
    )
    assert_same_priors(fit.update(family="Gamma"), fit_prior(family="Gamma", **priors))


def test_default_scale_follows_the_new_data():
    table = fit_prior().update(newdata=RESCALED).prior_summary()
    (text,) = table.query("`class` == 'b' and coef == 'wt'").prior
    assert float(text[len("normal(0, ") : -1]) == pytest.approx(2.5 * RESCALED.mpg.std() / RESCALED.wt.std())


def test_update_takes_priors_in_either_syntax():
    fit = fit_prior()
    assert_same_priors(fit.update(**USER_PRIORS["fixed"]), fit_prior(**USER_PRIORS["fixed"]))
    overridden = fit.update(prior="prior(normal(0, 3), class = b)").update(newdata=RESCALED)
    assert set(overridden.prior_summary().query("`class` == 'b'").prior) == {"normal(0, 3)"}
    assert_same_priors(overridden.update(prior="default"), fit_prior(data=RESCALED))


def test_ambiguous_stored_priors_must_be_restated():
    data = pd.DataFrame({"y": [0, 1, 1], "x": [-1.0, 0.0, 1.0]})  # sd(x) = 1 hides whether it was autoscaled
    fit = drop_recorded_arguments(fit_prior("y ~ x", data, "poisson", prior="normal(0, 2)"))
    wider = data.assign(x=np.array([-5.0, 0.0, 5.0]))
    with pytest.raises(brmx.BrmxError, match="Pass prior= to update"):
        fit.update(newdata=wider)
    assert_same_priors(
        fit.update(newdata=wider, prior="normal(0, 2)"),
        fit_prior("y ~ x", wider, "poisson", prior="normal(0, 2)"),
    )
