"""Calls that occur when a brms analysis is ported line by line."""

import warnings
from functools import cache

import numpy as np
import pytest
from matplotlib import pyplot
from support import load_dataset

import brmx
from brmx import BrmxError, BrmxWarning
from brmx.analysis.densities import compute_bandwidth

KIDNEY = load_dataset("kidney")


@cache
def fit_survival_model(family="lognormal", formula="time | cens(censored) ~ age"):
    return brmx.brm(formula, KIDNEY, family, seed=1, iter=800)


@pytest.mark.slow
def test_fits_of_one_formula_are_labelled_by_family():
    table = brmx.loo_compare(
        fit_survival_model(), fit_survival_model("exponential", "time|cens(censored)~age")
    )
    assert set(table.index) == {
        "lognormal: time | cens(censored) ~ age",
        "exponential: time|cens(censored)~age",
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: brmx.loo(fit, fit), "one fit.*loo_compare"),
        (lambda fit: fit.bayes_R2(None, True), "only 'fit', 'newdata' by position"),
        (lambda fit: brmx.loo_compare(fit, fit, model_names=["a", "b"]), "Keywords name them"),
        (lambda fit: fit.posterior_interval(pars="age"), "Choose from '(?!fit)"),
    ],
)
def test_unsupported_brms_calls_raise_with_a_remedy(call, message):
    with pytest.raises(BrmxError, match=message):
        call(fit_survival_model())


def test_new_data_with_a_column_named_specification_are_not_taken_for_a_fit():
    assert len(fit_survival_model().fitted(KIDNEY.assign(specification="A"))) == len(KIDNEY)


@pytest.mark.parametrize("name", ["bayes_R2", "loo_R2", "residuals", "loo_pit", "pp_check"])
def test_calls_that_cannot_use_censored_rows_warn(name):
    with pytest.warns(BrmxWarning, match="Some responses are censored"):
        getattr(fit_survival_model(), name)()
    pyplot.close("all")


def test_censored_rows_get_no_points_and_panels_follow_ncol():
    with pytest.warns(BrmxWarning, match="no points"):
        figure = fit_survival_model().plot_conditional_effects(
            "age", {"cond__": ["a", "b"]}, points=True, ncol=1
        )
    heights = np.ma.compressed(figure.axes[0].collections[-1].get_offsets()[:, 1])
    assert sorted(heights) == sorted(KIDNEY.time[KIDNEY.censored == 0])
    assert figure.axes[0].get_subplotspec().get_geometry()[:2] == (2, 1)
    pyplot.close(figure)


def test_a_hypothesis_takes_any_name_that_fixef_shows():
    prior = "prior(normal(0, 1), class = b)"
    fit = brmx.brm(
        "gear ~ cs(wt) + mo(cyl)", load_dataset("mtcars"), "sratio", prior, sample_prior="only", seed=1
    )
    estimates = fit.fixef().Estimate
    expected = estimates["wt[1]"] - estimates["mocyl"]
    assert fit.hypothesis("wt[1] > mocyl").Estimate.item() == pytest.approx(expected)


def test_huge_simulations_have_a_bandwidth_without_overflow():
    with warnings.catch_warnings(action="error"):
        assert compute_bandwidth(np.array([1.0, 2, 3, 4, 1e200])) == pytest.approx(0.9 * 2 / 1.34 * 5**-0.2)
