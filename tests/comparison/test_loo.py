"""`loo` against exact leave-one-out values."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp
from support import fit_case, load_brms_results, load_dataset

import brmx
from brmx.comparison import integration
from brmx.comparison.criteria import add_criterion
from brmx.comparison.kfold import kfold
from brmx.comparison.loo import loo, reloo
from brmx.comparison.r_squared import loo_R2
from brmx.comparison.ranking import loo_compare

BASEBALL_EXACT = -1084.77  # by quadrature over the hyperparameters
UNCOMMITTED_DATA = Path(__file__).parents[3] / "shared" / "data"
POOLING_PRIOR = "prior(normal(0, 1.5), class = Intercept) + prior(exponential(1), class = sd)"
SD, SIGMA, INTERCEPT_SD = 2.0, 0.5, 5.0


@cache
def fit_known_variances():
    """Fit a model with jointly normal rows. It has singleton groups, pairs, repeats and outliers."""
    rng = np.random.default_rng(1)
    g = np.repeat(np.arange(12), [1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4])
    y = rng.normal(0, SD, 12)[g] + rng.normal(0, SIGMA, len(g))
    y[4] += 3
    y[-1] = y[-2]
    prior = f"prior(constant({SD}), class = sd) + prior(normal(0, {INTERCEPT_SD}), class = Intercept)"
    fit = brmx.brm(f"bf(y ~ (1 | g), sigma = {SIGMA})", {"y": y, "g": g}, prior=prior, seed=1)
    return fit, y, g, INTERCEPT_SD**2 + SD**2 * (g[:, None] == g) + SIGMA**2 * np.eye(len(g))


def compute_exact_score(y, covariance, is_test):
    train_log_density = stats.multivariate_normal(cov=covariance[~is_test][:, ~is_test]).logpdf(y[~is_test])
    return stats.multivariate_normal(cov=covariance).logpdf(y) - train_log_density


@cache
def fit_with_outlier():
    cars = load_dataset("mtcars")
    cars.loc[15, "wt"] = 9.0  # far beyond the other cars
    return brmx.brm("mpg ~ wt", cars, seed=1)


@pytest.mark.slow
def test_singleton_groups_match_the_exact_value():
    result = loo(fit_case("baseball300"))
    assert result.elpd == pytest.approx(BASEBALL_EXACT, abs=0.5)
    assert not result.warning


@pytest.mark.slow
@pytest.mark.skipif(not UNCOMMITTED_DATA.is_dir(), reason="these data may not be distributed")
@pytest.mark.parametrize(
    ("data", "formula", "prior", "exact"),
    [
        ("hospital", "Deaths | trials(Cases) ~ (1 | Hospital)", None, -36.13),
        ("bmj_counts", "W_count | trials(N) ~ (1 | L)", POOLING_PRIOR, -175.90),
        ("bmj_counts", "W_count | trials(N) ~ 0 + factor(L)", "prior(normal(0, 1), class = b)", -257.34),
    ],
)
def test_published_examples_match_their_exact_values(data, formula, prior, exact):
    fit = brmx.brm(formula, pd.read_csv(UNCOMMITTED_DATA / f"{data}.csv"), "binomial", prior, seed=1)
    result = fit.loo()
    assert result.elpd == pytest.approx(exact, abs=0.5)
    assert not result.warning


@pytest.mark.slow
def test_fewer_draws_give_the_same_value(monkeypatch):
    monkeypatch.setattr(integration, "EVALUATION_BUDGET", 1e6)
    assert loo(fit_case("baseball300"), reloo=False).elpd == pytest.approx(BASEBALL_EXACT, abs=0.5)


def test_rows_match_the_closed_form_without_refits():
    fit, y, _, covariance = fit_known_variances()
    result = loo(fit, reloo=False, k_threshold=0.5)
    exact = [compute_exact_score(y, covariance, row) for row in np.eye(len(y), dtype=bool)]
    np.testing.assert_allclose(result.elpd_i, exact, atol=0.1)
    assert min(exact) < -8


@pytest.mark.slow
@pytest.mark.parametrize("method", [loo, lambda fit, group: kfold(fit, group=group, joint=True)])
def test_groups_match_the_closed_form(method):
    fit, y, g, covariance = fit_known_variances()
    exact = [compute_exact_score(y, covariance, g == level) for level in range(12)]
    result = method(fit, group="g")
    np.testing.assert_allclose(result.elpd_i.sel(level=list(map(str, range(12)))), exact, atol=0.06)


def test_sets_of_groups_match_the_closed_form():
    fit, y, g, covariance = fit_known_variances()
    exact = [compute_exact_score(y, covariance, g % 4 == level) for level in range(4)]
    np.testing.assert_allclose(loo(fit, group=g % 4).elpd_i, exact, atol=0.1)


def test_loo_pit_matches_the_closed_form():
    fit, y, _, covariance = fit_known_variances()
    precision = np.linalg.inv(covariance)
    exact = stats.norm.cdf(precision @ y / np.sqrt(np.diag(precision)))
    np.testing.assert_allclose(fit.loo_pit(seed=1), exact, atol=0.04)


@pytest.mark.filterwarnings("error::brmx.BrmxWarning")
def test_loo_r2_matches_the_closed_form():
    fit, y, _, covariance = fit_known_variances()
    precision = np.linalg.inv(covariance)
    errors = precision @ y / np.diag(precision)
    weights = np.random.default_rng(0).dirichlet(np.ones(len(y)), 4000)
    exact = np.median([1 - np.cov(errors, aweights=w) / np.cov(y, aweights=w) for w in weights])
    assert loo_R2(fit, robust=True).loc["R2", "Estimate"] == pytest.approx(exact, abs=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::brmx.BrmxWarning")
@pytest.mark.parametrize(("name", "group"), [("sleepstudy", "Subject"), ("cbpp", "herd")])
def test_groups_agree_with_refits(name, group):
    fit = fit_case(name)
    assert loo(fit, group=group).elpd == pytest.approx(kfold(fit, group=group, joint=True).elpd, abs=1)


@pytest.mark.slow
def test_a_coefficient_of_one_row_is_integrated_against_its_prior():
    data = pd.DataFrame(
        {"n": [900, 40, 3000, 200, 15, 700], "y": [90, 1, 400, 11, 0, 30], "f": list("abcdef")}
    )
    fit = brmx.brm("y | trials(n) ~ 0 + f", data, "binomial", "prior(normal(-1, 2), class = b)", seed=1)
    grid, step = np.linspace(-15, 15, 30_001, retstep=True)
    log_integrand = stats.binom.logpmf(data[["y"]], data[["n"]], expit(grid)) + stats.norm.logpdf(grid, -1, 2)
    np.testing.assert_allclose(
        loo(fit, reloo=False).elpd_i, logsumexp(log_integrand, 1) + np.log(step), atol=0.01
    )


@pytest.mark.parametrize("name", ["sleepstudy", "mtcars_pooled"])
def test_agrees_with_brms_where_brms_is_reliable(name):
    result, expected = loo(fit_case(name)), load_brms_results(name)["loo"]
    assert [result.elpd, result.se, result.p] == pytest.approx(
        [expected["elpd"], expected["se"], expected["p_loo"]], abs=1
    )


@pytest.mark.slow
def test_an_outlier_is_refitted_by_default():
    fit = fit_with_outlier()
    with pytest.warns(brmx.BrmxWarning, match="1 of 32 rows have a Pareto k above 0.70.*reloo=True"):
        assert loo(fit, reloo=False).warning
    result = loo(fit)
    assert not result.warning
    assert result.pareto_k[15] == 0
    assert result.elpd == reloo(fit).elpd == loo(fit, moment_match=True).elpd

    # The priors are nearly flat, so the other cars predict this one by a t distribution.
    car, others = fit.data.loc[15], fit.data.drop(15)
    line = stats.linregress(others.wt, others.mpg)
    variance = np.square(others.mpg - line.intercept - line.slope * others.wt).sum() / 29
    scale = np.sqrt(variance * (1 + 1 / 31) + (line.stderr * (car.wt - others.wt.mean())) ** 2)
    exact = stats.t(29, line.intercept + line.slope * car.wt, scale).logpdf(car.mpg)
    assert result.elpd_i[15].item() == pytest.approx(exact, abs=0.5)


@pytest.mark.slow
def test_compare_marks_unreliable_differences():
    fit = replace(fit_with_outlier(), criteria={})
    other = brmx.brm("mpg ~ wt", fit.data, prior="prior(normal(-2, 0.5))", seed=1)
    with pytest.warns(brmx.BrmxWarning, match="Pareto k"):
        add_criterion(fit, "loo", reloo=False)
    with pytest.warns(brmx.BrmxWarning, match=r"scores of 'line' are unreliable.*reloo=True"):
        assert loo_compare(line=fit, tight=other)["unreliable"].iloc[1]
    with pytest.warns(brmx.BrmxWarning, match="so are the weights"):
        brmx.model_weights(line=fit, tight=other)
    add_criterion(fit, "loo", reloo=True)
    assert not loo_compare(line=fit, tight=other)["unreliable"].any()


@pytest.mark.slow
def test_a_row_that_cannot_be_left_out_stays_unreliable():
    cars = fit_with_outlier().data.assign(indicator=(np.arange(32) == 3).astype(float))
    fit = brmx.brm("mpg ~ 0 + Intercept + wt + indicator", cars, seed=1)
    with pytest.warns(brmx.BrmxWarning, match="1 of 32 rows have a Pareto k"):
        result = loo(fit, k_threshold=0.5)
    assert result.pareto_k[3] > 0.5
    assert result.pareto_k[15] == 0
    with pytest.raises(brmx.BrmxError, match=r"cannot be fitted without row 3.*proper prior"):
        reloo(fit, k_threshold=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group": "cyl"}, r"Unknown column 'cyl'.*group=data\['cyl'\]"),
        ({"group": [1, 2]}, "each of the fit's 32 rows"),
        ({"group": np.ones(32)}, "one level"),
        ({"k_threshold": "high"}, "k_threshold must be a number"),
        ({"file": "fit"}, "leave out file="),
        ({"grop": "cyl"}, "Unknown argument 'grop'"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(brmx.BrmxError, match=message):
        loo(fit_case("mtcars_pooled"), **arguments)
