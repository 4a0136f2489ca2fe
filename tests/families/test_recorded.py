"""Fits at default settings against brms's recorded answers."""

import numpy as np
import pytest
from support import CASES, assert_agrees, fit_case, load_brms_results, load_dataset

import brmx

# test_categorical.py and test_ordinal.py cover these cases.
TESTED_ELSEWHERE = ("categorical", "inhaler_cumulative", "inhaler_sratio")
NAMES = [name for name, case in CASES.items() if case["part"] == "families" and name not in TESTED_ELSEWHERE]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_model_agrees_with_brms(name):
    fit, brms = fit_case(name), load_brms_results(name)
    assert_agrees(fit, brms["variables"])
    epred = fit.posterior_epred(fit.data[: len(brms["epred_mean"])])
    assert np.all(np.abs(epred.mean(0) - brms["epred_mean"]) < 0.2 * epred.std(0))


@pytest.mark.slow
def test_censored_frailty_model_converges_from_default_initial_values():
    formula = "time | cens(censored) ~ age + sex + (1 | patient)"
    fit = brmx.brm(formula, load_dataset("kidney"), "weibull", seed=2)
    assert not fit.summary().problems
    assert not fit.idata.sample_stats["diverging"].any()
