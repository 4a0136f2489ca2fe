"""Results from a fit that holds brms's draws must match brms's results to the recorded digits."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, load_dataset, sample_from_prior

from brmx.analysis.conditional import conditional_effects
from brmx.analysis.hypotheses import hypothesis
from brmx.posterior.draws import variables

BRMS = json.loads((FIXTURES / "questions.json").read_text())
DRAWS = pd.DataFrame(BRMS["draws"])


@cache
def build_fit_with_brms_draws():
    data = load_dataset("mtcars").assign(gearbox=lambda cars: np.where(cars["am"] == 1, "manual", "auto"))
    template = sample_from_prior(
        BRMS["formula"], data, prior="prior(normal(0, 3), class = b)", chains=2, iter=len(DRAWS)
    )
    values = {
        parameter.name: DRAWS[list(parameter.labels)].to_numpy().T
        for parameter in template.specification.parameters
    }
    effects = (DRAWS.filter(like="r_cyl[").to_numpy().T[None],)
    samples = replace(template.samples, values=values, effects=effects)
    return replace(template, samples=samples, settings=replace(template.settings, sample_prior="yes"))


def test_variable_names_match_brms():
    assert sorted(variables(build_fit_with_brms_draws())) == sorted(DRAWS)


@pytest.mark.parametrize("case", BRMS["hypothesis"], ids=lambda case: str(case["arguments"]["hypothesis"]))
def test_hypothesis_matches_brms(case):
    arguments = {"class_" if name == "class" else name: value for name, value in case["arguments"].items()}
    actual, expected = hypothesis(build_fit_with_brms_draws(), **arguments), pd.DataFrame(case["answer"])
    assert list(actual) == list(expected)
    is_point, evidence = expected["Hypothesis"].str.endswith("= 0"), ["Evid.Ratio", "Post.Prob"]
    pd.testing.assert_frame_equal(actual.drop(columns=evidence), expected.drop(columns=evidence), atol=1e-5)
    np.testing.assert_allclose(actual.loc[~is_point, evidence], expected.loc[~is_point, evidence], rtol=1e-6)
    # brms estimates the prior density from 600 draws, with an error of about 15%.
    has_ratio = is_point & expected["Evid.Ratio"].notna()
    np.testing.assert_allclose(actual.loc[has_ratio, evidence], expected.loc[has_ratio, evidence], rtol=0.3)


@pytest.mark.parametrize("case", BRMS["conditional_effects"], ids=lambda case: str(case["arguments"]))
def test_conditional_effects_match_brms(case):
    tables = conditional_effects(build_fit_with_brms_draws(), **case["arguments"])
    assert list(tables) == list(case["answer"])
    for actual, expected_columns in zip(tables.values(), case["answer"].values(), strict=True):
        expected = pd.DataFrame(expected_columns)
        assert set(actual) == set(expected)
        assert list(actual["gearbox"]) == list(expected["gearbox"])
        numbers = ["wt", "qsec", "estimate__", "se__", "lower__", "upper__"]
        np.testing.assert_allclose(actual[numbers], expected[numbers], rtol=1e-5)
