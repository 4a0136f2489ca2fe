"""Fits of every family, saved and then loaded in a new process."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import create_small_data

import brmx
from brmx import save
from brmx.families.registry import FAMILIES

# Each family takes the first of these that it accepts.
RESPONSES = ("fraction", "t", "b | trials(t)", "b", "cbind(fraction, half, half2)", "cbind(b, c) | trials(t)")
LOAD_SCRIPT = """
import sys, numpy as np
from pathlib import Path
from brmx import load

for path in Path(sys.argv[1]).glob("*.nc"):
    fit = load(path)
    np.savez(path.with_suffix(".npz"), summary=repr(fit), predicted=fit.posterior_predict(seed=1))
"""


def fit_prior(family):
    data = create_small_data().eval("fraction = y / 30\nhalf = (1 - fraction) / 2\nhalf2 = half\nc = t - b")
    for response in RESPONSES:
        formula = f"{response} ~ scale(x) + (1 | g)"
        try:
            priors = brmx.default_prior(formula, data, family)
        except brmx.BrmxError:
            continue
        default_rows = priors[priors["class"].isin(["b", "sd"]) & (priors["source"] == "default")]
        priors = pd.DataFrame(default_rows).assign(prior="normal(0, 0.1)")
        return brmx.brm(formula, data, family, priors, sample_prior="only", chains=1, iter=40, seed=1)
    raise AssertionError(f"No response is valid for {family}.")


@pytest.mark.slow
def test_every_family_predicts_identically_in_a_fresh_process(tmp_path):
    fits = [fit_prior(family) for family in FAMILIES.values()]
    fits.append(fit_prior(brmx.mixture("gaussian", "student")))
    paths = [save(fit, tmp_path / str(index)) for index, fit in enumerate(fits)]
    expected = [fit.posterior_predict(seed=1) for fit in fits]
    subprocess.run([sys.executable, "-c", LOAD_SCRIPT, tmp_path], check=True)
    for fit, path, predicted in zip(fits, paths, expected, strict=True):
        with np.load(path.with_suffix(".npz")) as loaded:
            assert loaded["summary"] == repr(fit)
            np.testing.assert_array_equal(loaded["predicted"], predicted, fit.specification.family.name)
