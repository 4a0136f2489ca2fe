"""Splines and Gaussian processes against the matrices and priors that brms builds for them."""

import json

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, load_dataset

import brmx

CASES = json.loads((FIXTURES / "bases.json").read_text())
DATA = load_dataset("curves").assign(
    o=lambda data: pd.Categorical(data.f, ordered=True), l=lambda data: data.w > 1, two=2
)
# The first rows, and two that lie beyond the data.
NEW = DATA.iloc[[0, 1, 2, 3, 5, 3]].assign(x=[*DATA.x[:4], -3, 14], t=[*DATA.t[:4], 30, -5])


def parse_prior_arguments(prior):
    return [float(text) for text in prior.partition("(")[2].rstrip(")").split(",") if text]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['term']} {case.get('knots', '')}")
def test_basis_matches_brms(case):
    model = brmx.Model(f"y ~ {case['term']}", DATA, knots=case.get("knots"))
    table = brmx.default_prior(model.formula, DATA, knots=case.get("knots"))
    actual_priors = {(row["class"], row["coef"]): row["prior"] for _, row in table.iterrows()}
    assert {(row["class"], row["coef"]) for row in case["priors"]} == {
        key for key in actual_priors if key[0] not in ("Intercept", "sigma")
    }
    for row in case["priors"]:
        if row["prior"]:
            assert parse_prior_arguments(actual_priors[row["class"], row["coef"]]) == pytest.approx(
                parse_prior_arguments(row["prior"]), 1e-3
            )

    if "columns" in case:
        np.testing.assert_allclose(model.rows.columns[0][:6, 1:], case["columns"], atol=1e-6)
    if "blocks" in case:
        widths = [len(case["unpenalised"][0]), *(block["width"] for block in case["blocks"])]
        columns = model.specification.build_arrays(NEW, (), {}).columns[0][:, 1:]
        assert columns.shape[1] == sum(widths)
        unpenalised, *blocks = np.split(columns, np.cumsum(widths)[:-1], axis=1)
        expected = np.reshape(case["unpenalised"], unpenalised.shape)
        if case["term"].startswith("s(x, z"):  # rounding decides which planes mgcv picks to span them all
            unpenalised, expected = (
                matrix @ np.linalg.pinv(matrix, rtol=1e-6) for matrix in (unpenalised, expected)
            )
        # A basis is fixed only up to signs and rotations, which leave these products as they are.
        np.testing.assert_allclose(unpenalised @ unpenalised.T, expected @ expected.T, rtol=1e-4, atol=1e-6)
        for block, recorded in zip(blocks, case["blocks"], strict=True):
            np.testing.assert_allclose(block @ block.T, recorded["covariance"], rtol=1e-4, atol=1e-6)
