"""Ordinal categories that no row has, and numbers of thresholds that a column gives."""

import numpy as np
import pandas as pd
import pytest
from support import sample_from_prior

import brmx

LABELS = ["never", "rarely", "often", "always"]


def make_factor(codes, labels=LABELS):
    return pd.DataFrame({"y": pd.Categorical.from_codes(codes, labels, ordered=True)})


@pytest.mark.parametrize("unobserved", range(4))
@pytest.mark.parametrize("family", ["cumulative", "sratio", "cratio", "acat", "hurdle_cumulative"])
def test_thres_keeps_each_category_at_its_declared_index(family, unobserved):
    codes, first_code = np.delete(np.arange(4), unobserved), int(family != "hurdle_cumulative")
    numbers = {"y": codes + first_code}
    for response, data in (
        ("y", make_factor(codes)),
        ("ordered(y)", make_factor(codes)),
        ("y", numbers),
        ("ordered(y)", numbers),
    ):
        model = brmx.Model(f"{response} | thres({2 + first_code}) ~ 1", data, family)
        np.testing.assert_array_equal(model.rows.data["y"], codes + first_code)
        expected = [str(first_code + code) for code in range(4)] if data is numbers else LABELS
        assert list(model.specification.response.categories.labels) == expected


@pytest.mark.slow
def test_posterior_probabilities_match_the_frequencies():
    data = make_factor(np.repeat([0, 1, 3], [100, 150, 250]))
    fit = brmx.brm("y | thres(3) ~ 1", data, "cumulative(probit)", chains=2, seed=1)
    probabilities = fit.posterior_epred()[:, 0]
    np.testing.assert_allclose(probabilities.mean(0), [0.2, 0.3, 0, 0.5], atol=0.015)
    np.testing.assert_allclose(np.exp(fit.log_lik({"y": ["often"]})[:, 0]), probabilities[:, 2])


@pytest.mark.parametrize(
    ("formula", "family", "codes", "expected"),
    [
        ("y ~ 1", "cumulative", [0, 1, 3], [0, 1, 3]),
        ("y | thres(2) ~ 1", "cumulative", [0, 1, 3], [0, 1, 3]),
        ("y | thres(2) ~ 1", "cumulative", [0, 2], [0, 1, 2]),
        ("y ~ 1", "hurdle_cumulative", [1, 2, 3], [0, 1, 2, 3]),
        ("y ~ 1", "cumulative(threshold = 'equidistant')", [1, 3], [1, 2, 3]),
    ],
)
def test_unobserved_level_is_dropped_only_if_the_others_keep_their_meaning(formula, family, codes, expected):
    labels = brmx.Model(formula, make_factor(codes), family).specification.response.categories.labels
    assert list(labels) == [LABELS[code] for code in expected]


def test_count_column_gives_each_group_its_thresholds():
    data = {"y": [1, 2, 1, 4], "k": [2, 2, 4, 4], "form": list("aabb")}
    fit = sample_from_prior("y | thres(k, form) ~ 1", data, "cumulative", prior=None)
    probabilities = fit.posterior_epred({"form": ["a", "b"]})
    np.testing.assert_allclose(probabilities.sum(-1), 1)
    np.testing.assert_array_equal(probabilities.mean(0) > 0, [[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([2, 3, 4, 4], "both 2 and 3 .* level 'a'"),
        ([4, 4, 2, 2], "from 3 for the level 'b'"),
        ([2.5] * 4, "whole"),
    ],
)
def test_invalid_counts_raise(counts, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.Model("y | thres(k, g) ~ 1", {"y": [1, 2, 1, 4], "k": counts, "g": list("aabb")}, "cumulative")
