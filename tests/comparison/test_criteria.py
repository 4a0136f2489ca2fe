"""WAIC, K-fold and R2 against values recorded from brms by record.R, and comparing fits."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from support import FIXTURES, fit_case, load_dataset

import brmx
from brmx import load, save
from brmx.comparison.criteria import add_criterion
from brmx.comparison.kfold import _assign_folds, kfold
from brmx.comparison.loo import loo
from brmx.comparison.r_squared import bayes_R2, loo_R2
from brmx.comparison.ranking import loo_compare, model_weights
from brmx.comparison.waic import waic
from brmx.compilation import cache

BRMS = json.loads((FIXTURES / "criteria.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:.*p_waic:brmx.BrmxWarning")


@pytest.fixture
def fit():
    return replace(fit_case("mtcars_intercept"), criteria={})


@pytest.fixture
def pooled():
    return replace(fit_case("mtcars_pooled"), criteria={})


@pytest.mark.parametrize(
    ("name", "compute"),
    [("loo", loo), ("waic", waic), ("kfold", lambda fit: kfold(fit, folds=BRMS["folds"]))],
)
def test_predictive_criteria_agree_with_brms(fit, name, compute):
    result, expected = compute(fit), BRMS[name]
    assert [result.elpd, result.se, result.p] == pytest.approx(
        [expected[k] for k in ("elpd", "se", "p")], abs=0.4
    )
    np.testing.assert_allclose(result.elpd_i, expected["pointwise"], atol=0.2)
    assert f"elpd_{name}" in repr(result)


@pytest.mark.parametrize("function", [bayes_R2, loo_R2])
def test_r2_agrees_with_brms(fit, function):
    table = function(fit)
    assert list(table.columns) == ["Estimate", "Est.Error", "Q2.5", "Q97.5"]
    np.testing.assert_allclose(table.loc["R2"], BRMS[function.__name__], atol=0.012)


def test_bayes_r2_is_the_ratio_in_each_draw():
    fit, rows = fit_case("cbpp"), load_dataset("cbpp").iloc[[*range(40), 3, 3, 7]]
    expected = fit.posterior_epred(rows, re_formula="NA")
    explained, unexplained = expected.var(1), (rows["incidence"].to_numpy() - expected).var(1)
    draws = bayes_R2(fit, rows, re_formula="NA", summary=False)
    np.testing.assert_allclose(draws, explained / (explained + unexplained))


def test_waic_warns_of_influential_rows():
    with pytest.warns(brmx.BrmxWarning, match=r"p_waic above 0.4.*Use loo"):
        assert waic(fit_case("cbpp")).warning


@pytest.mark.slow
def test_kfold_compiles_nothing_new(fit, monkeypatch):
    loo(fit)
    monkeypatch.setattr(cache, "_read_entry", lambda key: pytest.fail("A program was not in memory."))
    result = kfold(fit, 5)
    assert result.n_folds == 5
    assert result.elpd == pytest.approx(loo(fit).elpd, abs=3)


@pytest.mark.slow
def test_options_are_passed_to_refits(pooled):
    options = [
        {},
        {"iter": 600},
        {"chains": 2},
        {"thin": 2},
        {"min_ess": 6000},
        {"control": {"adapt_delta": 0.6}},
    ]
    scores = [kfold(pooled, 2, **refit_options).elpd for refit_options in options]
    assert len(set(scores)) == len(options)
    assert scores == pytest.approx([scores[0]] * len(options), abs=1)


@pytest.mark.slow
def test_refits_with_high_rhat_warn(pooled):
    with pytest.warns(brmx.BrmxWarning) as records:
        assert kfold(pooled, 4, warmup=100, iter=106, seed=1).warning
    assert re.search(r"R-hat is above .* of 4 refits.*iter=", str(records[0].message))


def test_fold_assignment(fit):
    rng, codes = np.random.default_rng(0), np.unique(load_dataset("mtcars")["carb"], return_inverse=True)[1]
    assert set(np.bincount(_assign_folds(fit, 10, None, None, rng))) == {3, 4}
    stratified = _assign_folds(fit, 3, "stratified", codes, rng)
    assert all(np.ptp(np.bincount(stratified[codes == code], minlength=3)) <= 1 for code in range(6))
    grouped = _assign_folds(fit, 3, "grouped", codes, rng)
    assert set(grouped) == {0, 1, 2}
    assert all(len(set(grouped[codes == code])) == 1 for code in range(6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"K": 1}, "K must be a whole number from 2 to 32"),
        ({"folds": "stratified"}, "Pass group="),
        ({"folds": "grouped", "group": "cyl"}, "from 2 to 3"),
        ({"folds": "stratifed"}, "Did you mean 'stratified'"),
        ({"folds": [1] * 32}, "only one fold"),
        ({"joint": "group"}, "each group within one fold"),
        ({"prior": "prior(normal(0, 1))"}, "Unknown argument 'prior'"),
        ({"file": "fit"}, "leave out file="),
        ({"sample_prior": "yes"}, "leave out sample_prior="),
        ({"folds": "random", "group": "cyl"}, "no use of group="),
        ({"executor": "dask"}, "get_executor"),
    ],
)
def test_invalid_kfold_arguments_raise(fit, arguments, message):
    with pytest.raises(brmx.BrmxError, match=message):
        kfold(fit, **arguments)


def test_compare_ranks_with_paired_errors(fit, pooled):
    table = loo_compare(pooled, fit)
    assert list(table.index) == [fit.formula, pooled.formula]
    differences = loo(pooled).elpd_i.values - loo(fit).elpd_i.values
    assert table.iloc[0, :2].tolist() == [0, 0]
    assert table.iloc[1, :2].tolist() == pytest.approx(
        [differences.sum(), np.sqrt(32) * differences.std(ddof=1)]
    )
    assert loo_compare(a=loo(pooled), b=loo(fit)).values.tolist() == table.values.tolist()
    assert loo_compare(a=pooled, b=fit, criterion="waic").loc["b", "elpd_waic"] == waic(fit).elpd


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Pareto k:brmx.BrmxWarning")
def test_compare_pairs_groups_by_name(fit, pooled):
    cylinders = load_dataset("mtcars")["cyl"]
    by_name, by_values = kfold(fit, group="cyl", joint=True), kfold(pooled, group=cylinders, joint=True)
    assert list(by_name.elpd_i.level) != list(by_values.elpd_i.level)
    expected = np.sqrt(3) * (by_name.elpd_i - by_values.elpd_i).std(ddof=1).item()
    assert loo_compare(by_name, by_values)["se_diff"].iloc[1] == pytest.approx(expected)


def test_incomparable_results_raise(fit, pooled):
    logged = brmx.brm("log(mpg) ~ wt", load_dataset("mtcars"), seed=1)
    for pair in [(fit, logged), (loo(fit), loo(logged)), (fit, fit_case("cbpp"))]:
        with pytest.raises(brmx.BrmxError, match="differ in their response"):
            loo_compare(*pair)
    with pytest.raises(brmx.BrmxError, match="different criteria"):
        loo_compare(loo(fit), waic(pooled))
    with pytest.raises(brmx.BrmxError, match="two or more"):
        loo_compare(fit)


def test_model_weights_match_their_definitions(fit, pooled):
    pointwise = np.column_stack([loo(fit).elpd_i, loo(pooled).elpd_i])
    candidate_weights = np.linspace(0, 1, 2001)
    best = candidate_weights[
        np.log(np.exp(pointwise) @ [candidate_weights, 1 - candidate_weights]).sum(0).argmax()
    ]
    assert model_weights(a=fit, b=pooled).to_dict() == pytest.approx({"a": best, "b": 1 - best}, abs=1e-3)
    loo_weights = model_weights(fit, pooled, weights="loo")
    np.testing.assert_allclose(loo_weights, softmax(pointwise.sum(0)))
    bootstrap = np.random.default_rng(1).dirichlet(np.ones(32), 20_000)
    expected = softmax(32 * bootstrap @ pointwise, axis=1).mean(0)
    np.testing.assert_allclose(model_weights(fit, pooled, weights="pseudobma"), expected, atol=0.03)


def test_criteria_are_stored_with_the_fit(fit, pooled, tmp_path):
    fit = replace(fit, file=save(fit, tmp_path / "fit.nc"))
    assert add_criterion(fit, ["loo", "waic", "bayes_R2"]) is fit
    assert loo(fit) is fit.criteria["loo"]
    loaded = load(fit.file)
    assert repr(loaded.criteria["waic"]) == repr(fit.criteria["waic"])
    assert bayes_R2(loaded).equals(bayes_R2(fit))
    assert loo_compare(replace(loaded, data=None), pooled).equals(loo_compare(fit, pooled))
    with pytest.raises(brmx.BrmxError, match="Unknown criterion 'aic'"):
        add_criterion(fit, "aic")
