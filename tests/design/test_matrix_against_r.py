"""Model matrices against those that R 4 and brms 2.23 gave for the same data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import parse_formula

from brmx.design import Matrix

pytestmark = pytest.mark.filterwarnings("ignore:Two coefficients")

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = json.loads((FIXTURES / "design.json").read_text())
# brms rewrites these before it calls model.matrix, which changes the order within terms.
REORDERED_BY_BRMS = {"y ~ a*b - a", "y ~ (a+b):x"}
DATA = pd.read_csv(FIXTURES / "design.csv").astype(
    {
        "o": pd.CategoricalDtype(["lo", "mid", "hi"], ordered=True),
        "u": pd.CategoricalDtype(["lo", "mid", "hi"]),
        "e": pd.CategoricalDtype(["p", "q", "r"]),
    }
)


def create_matrix(text):
    return Matrix.from_data(parse_formula(text, ["y", "x", "z", "a"]).predictors["mu"].population, DATA)


@pytest.mark.parametrize("text", CASES)
def test_values_and_names(text):
    matrix, expected = create_matrix(text), CASES[text]
    assert list(matrix.r_names) == expected["r_names"]
    np.testing.assert_allclose(matrix.build(DATA)[:8], expected["first_rows"], atol=1e-9)
    if expected["brms_names"] and text not in REORDERED_BY_BRMS:
        assert list(matrix.names) == expected["brms_names"]


@pytest.mark.parametrize("text", CASES)
def test_any_rows_in_any_order_give_their_training_rows(text):
    matrix = create_matrix(text)
    training_matrix = matrix.build(DATA)
    generator = np.random.default_rng(1)
    for size in (1, 5):
        rows = generator.choice(len(DATA), size)
        plain = DATA.iloc[rows].astype({"o": str, "u": str, "e": str})
        np.testing.assert_allclose(matrix.build(plain), training_matrix[rows], atol=1e-12)
