"""Non-linear, multivariate and special terms at default settings, against brms's recorded fits."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, assert_agrees, load_brms_results, load_dataset

import brmx

CASES = {case["name"]: case for case in json.loads((FIXTURES / "term_cases.json").read_text())}
KEY = ("class", "coef", "group", "resp", "dpar", "nlpar")
# brms's second copies of some matrices, and coefficients whose sign a basis does not determine.
EXCLUDED_PREFIXES = ("Cor_", "Xme1", "bs_", "s_", "zgp_")
PHYLOGENY = pd.read_csv(FIXTURES / "data" / "phylogeny.csv", index_col=0)


def round_prior(prior):
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.3g}", prior)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_model_agrees_with_brms(name):
    case, brms = CASES[name], load_brms_results(name)
    fit = brmx.brm(
        case["formula"],
        load_dataset(case["data"]),
        case["family"],
        case.get("prior"),
        {"A": PHYLOGENY},
        seed=1,
    )
    assert fit.samples.statistics["diverging"].sum() <= 10
    variables = [row for row in brms["variables"] if not row["variable"].startswith(EXCLUDED_PREFIXES)]
    if name == "latent_series":  # for m, brms adds lagged innovations, which is not an autoregression
        variables = [row for row in variables if not re.search(r"_m($|_|\[)", row["variable"])]
    assert_agrees(fit, variables)
    actual_priors = {
        tuple(row[k] for k in KEY): row["prior"] for row in fit.prior_summary().to_dict("records")
    }
    for row in brms["priors"]:
        assert round_prior(row["prior"]) in ("", round_prior(actual_priors[tuple(row[k] for k in KEY)]))

    if brms["epred_mean"]:
        count = len(brms["epred_mean"])
        epred, simulated = fit.posterior_epred()[:, :count], fit.posterior_predict(seed=1)[:, :count]
        if name == "latent_series":  # the second response is m
            epred, simulated = epred[..., :1], simulated[..., :1]
            brms |= {key: np.array(brms[key])[..., :1] for key in ("epred_mean", "predict_quartiles")}
        assert np.all(np.abs(epred.mean(0) - brms["epred_mean"]) < 0.15 * epred.std(0))
        for level, quartile in zip((0.25, 0.5, 0.75), np.array(brms["predict_quartiles"]), strict=True):
            assert np.all((simulated < quartile).mean(0) < level + 0.05)
            assert np.all((simulated <= quartile).mean(0) > level - 0.05)
    if (loo := brms["loo"]) and loo["high_k"] <= 5:  # with more, brms's estimate is biased
        assert fit.loo().elpd == pytest.approx(loo["elpd"], abs=1 + 0.02 * loo["p_loo"] + 0.5 * loo["high_k"])
