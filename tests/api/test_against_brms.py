"""Fits at default settings against brms's recorded answers."""

import numpy as np
import pytest
from support import CORE_CASES, assert_agrees, fit_case, load_brms_results

pytestmark = pytest.mark.filterwarnings("ignore:Dropped 42 of 153 rows")


@pytest.mark.slow
@pytest.mark.parametrize("name", CORE_CASES)
def test_a_core_model_agrees_with_brms(name):
    """One test for each fit, so that parallel workers do not each sample it."""
    fit, brms = fit_case(name), load_brms_results(name)
    assert fit.variables() == [row["variable"] for row in brms["variables"]]
    assert_agrees(fit, brms["variables"])

    count = len(brms["epred_mean"])
    first_rows = fit.data[:count]
    epred = fit.posterior_epred(first_rows)
    assert np.all(np.abs(epred.mean(0) - brms["epred_mean"]) < 0.15 * epred.std(0))
    simulated = fit.posterior_predict(first_rows, seed=1)
    for level, quartile in zip((0.25, 0.5, 0.75), brms["predict_quartiles"], strict=True):
        assert np.all((simulated < quartile).mean(0) < level + 0.05)
        assert np.all((simulated <= quartile).mean(0) > level - 0.05)

    loo = brms["loo"]
    if loo["high_k"] <= 5:  # with more, brms's estimate is biased
        assert fit.loo().elpd == pytest.approx(loo["elpd"], abs=1 + 0.02 * loo["p_loo"] + 0.5 * loo["high_k"])
