"""A new level's seeded effect depends on its label and on nothing else in the batch."""

import numpy as np
import pandas as pd
import pytest
from support import create_small_data, sample_from_prior

DATA = create_small_data().assign(h=lambda data: np.roll(data.g, 3), half=lambda data: data.g > "b")
LABELS = list("abcdpqr")
COVARIANCE = pd.DataFrame(0.7 ** abs(np.subtract.outer(range(7), range(7))), LABELS, LABELS)
NEW = pd.DataFrame(
    {
        "g": ["r", "p", "p_u", "a", "q", "s", None, "NA"],
        "h": ["p", "a", "s", "q", "r", "b", "a", "a"],
        "f": ["u", "u_v", "v", "new", "u", "w", "u", "u"],
        "half": [True, False, True, False, False, True, True, True],
        "x": 1.0,
    }
)
TERMS = [
    "(x | g) + (1 | h)",
    "(1 | g/f)",
    "(1 | mm(g, h))",
    "(x | gr(g, by = half))",
    "(x | gr(g, cov = A))",
    "(1 | gr(g, dist = 'student'))",
]


@pytest.mark.parametrize("term", TERMS)
def test_effect_is_independent_of_the_batch(term):
    fit = sample_from_prior(f"y ~ x + {term}", DATA, data2={"A": COVARIANCE}, iter=20)
    for mode in ("gaussian", "uncertainty", "old_levels"):
        options = {"allow_new_levels": True, "sample_new_levels": mode, "seed": 3}
        expected = fit.posterior_epred(NEW, **options)
        for rows in ([0], [2], [7], [6, 4, 2, 1]):
            np.testing.assert_allclose(fit.posterior_epred(NEW.iloc[rows], **options), expected[:, rows])
    options["sample_new_levels"] = "gaussian"
    expected = fit.posterior_epred(NEW, **options)
    np.testing.assert_allclose(fit.posterior_epred(NEW, draw_ids=[9, 2], **options), expected[[8, 1]])
    assert len(np.unique(expected[0])) == len(NEW)
    assert not np.allclose(fit.posterior_epred(NEW, **options | {"seed": 4}), expected)


def test_effects_of_one_label_in_two_factors_are_independent():
    fit = sample_from_prior("y ~ (1 | g) + (1 | h)", DATA, prior="prior(constant(1), class = sd)", iter=2000)
    options = {"newdata": {"g": ["p"], "h": ["p"]}, "allow_new_levels": True, "seed": 1}
    effects = fit.posterior_epred(**options) - fit.posterior_epred(re_formula="NA", **options)
    assert effects.var() == pytest.approx(2, rel=0.1)


def test_related_levels_keep_their_joint_covariance():
    prior = "prior(constant(1), class = sd) + prior(constant(0), class = Intercept)"
    fit = sample_from_prior("y ~ (1 | gr(g, cov = A))", DATA, prior=prior, data2={"A": COVARIANCE}, iter=4000)
    labels = ["r", "d", "p"]
    effects = fit.posterior_epred({"g": labels}, allow_new_levels=True, seed=1)
    np.testing.assert_allclose(np.cov(effects.T), COVARIANCE.loc[labels, labels], atol=0.06)


def test_re_formula_matches_a_grouping_in_either_order():
    fit = sample_from_prior("y ~ x + (1 | g:f) + (1 | h)", DATA)
    np.testing.assert_array_equal(
        fit.posterior_epred(re_formula="~ (1 | f:g)"), fit.posterior_epred(re_formula="~ (1 | g:f)")
    )
