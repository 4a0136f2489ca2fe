"""`coef` against the linear predictor that each level's coefficients must reproduce."""

import numpy as np
import pandas as pd
import pytest
from support import create_small_data, sample_from_prior

DATA = create_small_data()


@pytest.mark.parametrize(("family", "sign"), [("cumulative", 1), ("sratio", 1), ("acat", -1), ("cratio", -1)])
def test_threshold_sign_follows_the_family(family, sign):
    fit = sample_from_prior("t ~ x + (1 | g)", family=family)
    draws = fit.as_draws_df()
    expected = sign * (draws["b_Intercept[2]"] - draws["r_g[b,Intercept]"])
    np.testing.assert_allclose(fit.coef(summary=False)["g"]["Intercept[2]"]["b"], expected)
    by_level = fit.hypothesis("Intercept[2] > 0", scope="coef", group="g", summary=False)
    np.testing.assert_allclose(by_level.iloc[:, 1], expected)


def test_threshold_sign_is_per_response():
    fit = sample_from_prior(
        "bf(t ~ (1 | g), family = acat()) + bf(u ~ (1 | g), family = cumulative())",
        DATA.assign(u=DATA.t),
        prior=None,
    )
    draws, actual = fit.as_draws_df(), fit.coef(summary=False)["g"]
    for response, sign in (("t", -1), ("u", 1)):
        expected = sign * (draws[f"b_{response}_Intercept[1]"] - draws[f"r_g__{response}[a,Intercept]"])
        np.testing.assert_allclose(actual[f"{response}_Intercept[1]"]["a"], expected)


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize(
    ("population", "varying"),
    [
        ("x * z", "z * x"),
        ("f * x", "x * f"),
        ("f", "0 + f"),
        ("0 + f", "f"),
        ("0 + f", "1"),
        ("f * x", "0 + x:f"),
        ("f * factor(b)", "factor(b) * f"),
        ("0 + Intercept + f", "0 + f"),
    ],
)
def test_coefficients_use_the_population_coding(population, varying, is_ordered):
    data = DATA.assign(f=pd.Categorical(DATA.f, ordered=is_ordered))
    fit = sample_from_prior(f"y ~ {population} + ({varying} | g)", data, iter=10)
    tables = fit.coef(summary=False)["g"]
    assert list(tables) == list(fit.fixef().index)
    # The population-level design, from draws of the coefficients and of their linear predictor.
    design = np.linalg.lstsq(fit.fixef(summary=False), fit.posterior_linpred(re_formula="NA"))[0]
    coefficients = np.column_stack([table["c"] for table in tables.values()])
    np.testing.assert_allclose(coefficients @ design, fit.posterior_linpred(data.assign(g="c")), atol=1e-8)


def test_an_effect_outside_the_population_part_keeps_its_name():
    fit = sample_from_prior("y ~ x + (0 + z | g)")
    pd.testing.assert_frame_equal(fit.coef()["g"]["z"], fit.ranef()["g"]["z"])


def test_special_slopes_match_in_either_order():
    fit = sample_from_prior("y ~ mo(t):x + (0 + x:mo(t) | g)")
    assert list(fit.coef()["g"]) == list(fit.fixef().index)
