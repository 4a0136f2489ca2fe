"""Contrasts, names and limits of model matrices."""

import numpy as np
import pandas as pd
import pytest

from brmx.design import Matrix
from brmx.errors import BrmxError, BrmxWarning
from brmx.formula import parse, parse_predictor

DATA = pd.DataFrame({"f": list("abc"), "x": [1, 2, 3], "q": list("123"), "q2": [0.5, 1, 0], "one": "a"})


def create_matrix(text, frame=DATA):
    return Matrix.from_data(parse_predictor(parse(text)).population, frame)


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("C(f, contr.sum)", ["1", "2"], [[1, 0], [0, 1], [-1, -1]]),
        ("C(f, helmert)", ["1", "2"], [[-1, -1], [1, -1], [0, 2]]),
        ("C(f, contr.treatment, base = 2)", ["a", "c"], [[1, 0], [0, 0], [0, 1]]),
        ("cbind(x + 1, x)", ["", "x"], [[2, 1], [3, 2], [4, 3]]),
        ("poly(x, 1)", [""], [[-(0.5**0.5)], [0], [0.5**0.5]]),
    ],
)
def test_codings(text, labels, expected):
    matrix = create_matrix(text)
    assert matrix.r_names[1:] == tuple(text + label for label in labels)
    np.testing.assert_allclose(matrix.build(DATA)[:, 1:], expected, atol=1e-12)
    np.testing.assert_allclose(matrix.build(DATA[2:])[:, 1:], expected[2:])


def test_polynomial_contrasts_stay_orthonormal_up_to_their_limit():
    frame = pd.DataFrame({"k": range(50)})
    columns = create_matrix("ordered(k)", frame).build(frame)[:, 1:]
    np.testing.assert_allclose(columns.T @ columns, np.eye(49), atol=1e-3)


def test_an_explicit_intercept_keeps_treatment_coding():
    assert create_matrix("0 + Intercept + f").names == ("Intercept", "fb", "fc")


def test_no_columns():
    assert create_matrix("0").build(DATA).shape == (3, 0)


def test_colliding_names_get_a_suffix():
    with pytest.warns(BrmxWarning, match="q2_2"):
        assert create_matrix("q + q2").names == ("Intercept", "q2", "q3", "q2_2")


def test_missing_value_gives_a_nan_row():
    actual = create_matrix("f * x").build(pd.DataFrame({"f": [None, "b", "b"], "x": [1, None, 2]}))
    assert np.isnan(actual[:2]).all()
    assert actual[2].tolist() == [1, 1, 0, 2, 2, 0]


def test_a_factor_needs_two_levels():
    with pytest.raises(BrmxError, match="'one' has only one level"):
        create_matrix("x + one")


def test_oversized_design_raises():
    frame = pd.DataFrame({"a": range(2000), "b": range(2000)})
    with pytest.raises(BrmxError, match=r"4,000,001 columns.*factor\(a\):factor\(b\)"):
        create_matrix("factor(a):factor(b)", frame)
