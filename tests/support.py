"""Data and recorded brms output that tests fraction."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import brmx
from brmx.formula import parse_formulas

FIXTURES = Path(__file__).parent / "fixtures"
CASES = {case["name"]: case for case in json.loads((FIXTURES / "cases.json").read_text())}
CORE_CASES = [name for name, case in CASES.items() if case["part"] == "core"]


def load_dataset(name):
    return pd.read_csv(FIXTURES / "data" / f"{name}.csv")


def load_brms_results(name):
    return json.loads((FIXTURES / "brms" / f"{name}.json").read_text())


def get_case_arguments(name):
    case = CASES[name]
    return case["formula"], load_dataset(case["data"]), case["family"], case.get("prior")


@cache
def fit_case(name):
    return brmx.brm(*get_case_arguments(name), seed=1)


def assert_agrees(fit, variables, max_z=4.5):
    """Assert that the fraction of draws below each recorded quantile matches the quantile's level."""
    from arviz_stats.base import array_stats

    draws = fit.as_draws_df()
    for row in variables:
        if row["variable"] in ("lp__", "lprior") or row["sd"] == 0:
            continue
        x = draws[row["variable"]].to_numpy()
        ess = array_stats.ess(x.reshape(fit.settings.chains, -1))
        assert ess > 200, row["variable"]
        relative_variance = 2 / min(ess, len(x)) + 2 / min(row["ess_bulk"], 10_000)
        for level in (0.05, 0.25, 0.5, 0.75, 0.95):
            fraction = np.mean(x <= row[f"q{round(100 * level)}"])
            assert abs(fraction - level) < max_z * np.sqrt(level * (1 - level) * relative_variance), (
                row["variable"],
                level,
            )


def parse_formula(text, columns):
    return parse_formulas(text, columns).by_response[""]


def create_small_data():
    i = np.arange(24)
    t = 1 + i % 4
    return pd.DataFrame(
        {
            "x": i / 4,
            "z": (7 * i) % 5,
            "g": np.array(list("abcd"))[i // 6],
            "f": np.array(list("uvw"))[i % 3],
            "t": t,
            "y": 1 + i / 2 + 3 * (i // 6) + np.sin(i),
            "k": (1 + i % 3) * t,
            "b": i % 2,
        }
    )


def sample_from_prior(formula, data=None, family=None, prior="prior(normal(0, 1), class = b)", **options):
    """Return prior draws, which need no compilation, for tests that do not depend on the posterior."""
    data = create_small_data() if data is None else data
    return brmx.brm(
        formula, data, family, prior, **{"sample_prior": "only", "iter": 200, "seed": 1} | options
    )
