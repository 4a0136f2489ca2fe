"""`update`, `brm_multiple`, and fits that cross process boundaries."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import methodcaller

import numpy as np
import pytest
from support import fit_case, load_dataset, sample_from_prior

import brmx
from brmx.api.multiple import brm_multiple
from brmx.api.updating import update
from brmx.comparison.kfold import kfold
from brmx.formula.updating import update_formula


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("y ~ x + (1 | g)", ". ~ . + z", "y ~ x + (1 | g) + z"),
        ("y ~ x + (1 | g)", "~ . - (1 | g)", "y ~ x"),
        ("y ~ x + z", "~ . - x - z", "y ~ 1"),
        ("y ~ x * z", "~ . - x:z", "y ~ x * z - x:z"),
        ("y ~ x + x * z", "~ . - x", "y ~ x + x * z - x"),
        ("y ~ 1 + x", "~ . - 1", "y ~ 1 + x - 1"),
        ("y ~ x + z", "log(.) ~ . * w", "log(y) ~ (x + z) * w"),
        ("y | trials(n) ~ x", ". | weights(w) ~ z", "y | trials(n) + weights(w) ~ z"),
        ("y | trials(n) ~ x", "k ~ .", "k ~ x"),
        ("bf(y ~ x, sigma ~ z, nu = 4)", "~ . + w", "bf(y ~ x + w, sigma ~ z, nu = 4)"),
        (
            "bf(y ~ x, sigma ~ z, nu = 4)",
            "bf(. ~ ., sigma ~ . + w, nu ~ 1)",
            "bf(y ~ x, sigma ~ z + w, nu ~ 1)",
        ),
        ("bf(y ~ x, sigma ~ z)", "bf(. ~ ., sigma = 2)", "bf(y ~ x, sigma = 2)"),
        ("bf(y ~ x, center = FALSE) + student()", ". ~ .", "bf(y ~ x, center = FALSE)"),
        (
            "bf(y ~ a * x^b, a + b ~ 1, nl = TRUE)",
            "bf(. ~ ., a ~ . + z)",
            "bf(y ~ a * x^b, a ~ 1 + z, b ~ 1, nl = TRUE)",
        ),
        (
            "bf(y ~ a * x, a ~ 1, nl = TRUE)",
            "bf(. ~ . - b, b ~ 1)",
            "bf(y ~ (a * x) - b, a ~ 1, b ~ 1, nl = TRUE)",
        ),
        ("bf(y ~ x) + lf(sigma ~ z, center = FALSE)", "~ w", "bf(y ~ w) + lf(sigma ~ z, center = FALSE)"),
    ],
)
def test_dots_stand_for_the_old_formula(old, new, expected):
    assert update_formula(old, new) == expected


def test_update_equals_a_fresh_fit():
    smaller = update(fit_case("mtcars_intercept"), ". ~ . - (1 | cyl)")
    assert isinstance(smaller, brmx.Fit)
    assert smaller.as_draws_df().equals(fit_case("mtcars_pooled").as_draws_df())


@pytest.mark.slow
def test_default_priors_are_recomputed_for_new_data():
    cars = load_dataset("mtcars").assign(mpg=lambda cars: 10 * cars["mpg"])
    fit = update(fit_case("mtcars_pooled"), newdata=cars, iter=1000)
    assert fit.ndraws == 2000
    assert fit.prior_summary().equals(brmx.brm("mpg ~ wt", cars, seed=1).prior_summary())


def test_update_accepts_the_fit_by_keyword():
    fit = sample_from_prior("y ~ x")
    assert brmx.update(fit=fit, newdata=fit.data.head(12)).nobs() == 12


@pytest.mark.parametrize(
    ("first", "second", "expected_draws"),
    [
        ({"iter": 300, "warmup": 100}, {"warmup": 50}, 250),
        ({"iter": 300, "warmup": 100}, {"iter": 400}, 200),
        ({"iter": 300, "warmup": 100}, {"thin": 2}, 100),
        ({"iter": 300, "warmup": 280}, {"warmup": 200}, 100),
        ({"iter": 301, "thin": 2}, {"warmup": 1}, 150),
        ({"iter": None}, {"warmup": 500}, 1500),
    ],
)
def test_update_keeps_iter_and_thin(first, second, expected_draws):
    assert sample_from_prior("y ~ x", chains=1, **first).update(**second).ndraws == expected_draws


@pytest.mark.slow
def test_priors_merge_and_unmatched_ones_are_dropped():
    def users(fit):
        return sorted(row.prior for row in fit.specification.priors.user_rows)

    first = update(
        fit_case("mtcars_pooled"),
        prior="prior(normal(0, 9), coef = wt) + prior(exponential(1), class = sigma)",
    )
    second = update(first, prior="prior(normal(0, 0.01), coef = wt)")
    assert users(second) == ["exponential(1)", "normal(0, 0.01)"]
    assert abs(second.fixef().loc["wt", "Estimate"]) < 0.01
    assert users(update(second, "~ . - wt + hp", load_dataset("mtcars"), prior="prior(normal(0, 1))")) == [
        "exponential(1)",
        "normal(0, 1)",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"formula": "~ . + hp"}, "'hp' is new. Pass newdata="), ({"data": {}}, "newdata=, not data=")],
)
def test_invalid_update_raises(arguments, message):
    with pytest.raises(brmx.BrmxError, match=message):
        update(fit_case("mtcars_pooled"), **arguments)


def make_tilted_cars():
    cars = load_dataset("mtcars")
    return [cars.assign(mpg=cars["mpg"] + tilt * (cars["wt"] - cars["wt"].mean())) for tilt in (0, 4, 8)]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::brmx.BrmxWarning")
def test_brm_multiple_pools_as_rubin_does():
    fit = brm_multiple("mpg ~ wt", make_tilted_cars(), seed=1)
    slope, sd = fit_case("mtcars_pooled").fixef().loc["wt"].iloc[:2]
    assert fit.as_draws_df()[".chain"].nunique() == 12
    assert fit.fixef().loc["wt"].iloc[:2].tolist() == pytest.approx(
        [slope + 4, np.hypot(sd, np.std([0, 4, 8]))], abs=0.05
    )
    assert "not converged" not in repr(fit)
    separate_fits = brm_multiple("mpg ~ wt", make_tilted_cars(), combine=False, seed=1)
    np.testing.assert_array_equal(
        np.concatenate([part.as_draws_df()["b_wt"] for part in separate_fits]), fit.as_draws_df()["b_wt"]
    )


@pytest.mark.slow
def test_min_ess_lengthens_each_fit():
    for fit in brm_multiple("mpg ~ wt", make_tilted_cars(), combine=False, min_ess=6000, seed=1):
        assert len(fit.as_draws_df()) == fit.ndraws > 4000
        assert fit.summary().fixed[["Bulk_ESS", "Tail_ESS"]].min(axis=None) >= 6000


def test_invalid_brm_multiple_raises():
    cars = load_dataset("mtcars")
    for data, message in [
        (cars, "list of tables"),
        ([], "list of tables"),
        ([cars, cars.drop(columns="wt")], "In data set 2: Unknown column 'wt'"),
        ([cars, cars.assign(cyl=5)], "In data set 2: 'cyl' has levels that the first data set lacks: '5'"),
    ]:
        with pytest.raises(brmx.BrmxError, match=message):
            brm_multiple("mpg ~ wt + (1 | cyl)", data)


def assert_same_as_serial(executor):
    fit = fit_case("mtcars_intercept")
    assert kfold(fit, group="cyl", executor=executor).elpd_i.equals(kfold(fit, group="cyl").elpd_i)
    spread, serial = (
        brm_multiple("mpg ~ wt", make_tilted_cars(), seed=1, executor=choice) for choice in (executor, None)
    )
    assert spread.as_draws_df().equals(serial.as_draws_df())


@pytest.mark.slow
def test_thread_executor_matches_serial():
    with ThreadPoolExecutor(2) as executor:
        assert_same_as_serial(executor)


@pytest.mark.slow
def test_process_executor_matches_serial():
    fit = fit_case("mtcars_intercept")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert_same_as_serial(executor)
        assert executor.submit(update, fit).result().as_draws_df().equals(fit.as_draws_df())


@pytest.mark.slow
def test_dask_cluster_matches_serial():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        assert_same_as_serial(client.get_executor())


@pytest.mark.slow
def test_joblib_matches_serial():
    joblib = pytest.importorskip("joblib")
    fit = fit_case("cbpp")
    (predictions,) = joblib.Parallel(2)([joblib.delayed(methodcaller("posterior_predict", seed=1))(fit)])
    np.testing.assert_array_equal(predictions, fit.posterior_predict(seed=1))
