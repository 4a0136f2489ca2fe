"""Univariate and multivariate specifications have one layout and one interface."""

import numpy as np
import pytest
from support import create_small_data

import brmx
from brmx import BrmxError

MULTIVARIATE = "bf(y ~ x) + bf(k ~ z, family = poisson) + set_rescor(FALSE)"


def test_univariate_model_has_one_unlabelled_response():
    specification = brmx.Model("y ~ x", create_small_data()).specification
    assert specification.responses == (specification.response,)
    assert (specification.response_labels, specification.response_name) == ([""], "y")
    (selected,) = specification.split_by_response()
    assert selected is specification.select_response("y") is specification.full_model is specification


def test_selected_response_matches_its_univariate_model():
    data = create_small_data()
    full_model = brmx.Model(MULTIVARIATE, data).specification
    assert (full_model.response_labels, full_model.response_name) == (["y", "k"], "mvbind(y, k)")
    np.testing.assert_array_equal(full_model.read_response_values(data), data[["y", "k"]])

    actual, expected = full_model.select_response("k"), brmx.Model("k ~ z", data, "poisson").specification
    assert actual.full_model is full_model
    assert (actual.resp, actual.is_multivariate) == ("k", False)
    assert (actual.family.name, actual.predicted_dpars) == (expected.family.name, expected.predicted_dpars)
    np.testing.assert_equal(actual.build_response_data(data, True), expected.build_response_data(data, True))


@pytest.mark.parametrize("formula", ["y ~ x", MULTIVARIATE])
def test_unknown_response_raises(formula):
    with pytest.raises(BrmxError, match="'absent'"):
        brmx.Model(formula, create_small_data()).specification.select_response("absent")
