"""`file=` in every call that fits."""

import os
import warnings
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from support import create_small_data, fit_case, load_dataset, sample_from_prior

import brmx

CARS = load_dataset("mtcars")


def update(formula, data, **options):
    return brmx.update(fit_case("mtcars_pooled"), formula, data, **options)


def multiple(formula, data, **options):
    return brmx.brm_multiple(formula, [CARS, data], **options)


def is_same(first, second):
    return type(first) is type(second) and first.as_draws_df().equals(second.as_draws_df())


@pytest.mark.slow
@pytest.mark.parametrize("call", [brmx.brm, brmx.stan_glmer, update, multiple])
def test_a_fit_is_reused_until_something_changes(call, tmp_path):
    fit = partial(call, "mpg ~ wt + (1 | cyl)", file=tmp_path / "m", iter=1000)
    first = fit(CARS, seed=1)
    assert first.file == tmp_path / "m.nc"
    assert is_same(fit(CARS, seed=2), first)
    again = fit(CARS, seed=2, file_refit="always")
    assert not is_same(again, first)
    assert is_same(brmx.load(first.file), again)
    again.add_criterion("bayes_R2")
    assert list(fit(CARS, seed=3).criteria) == ["bayes_R2"]
    changed = fit(CARS.assign(wt=CARS["wt"] * 2), seed=2)
    assert not is_same(changed, again)
    assert is_same(brmx.load(first.file), changed)


@pytest.mark.slow
def test_another_kind_of_call_does_not_reuse_the_file(tmp_path):
    options = {"file": tmp_path / "m", "seed": 1}
    assert multiple("mpg ~ wt", CARS, **options).ndraws == 8000
    assert brmx.brm("mpg ~ wt", CARS, **options).ndraws == 4000
    assert multiple("mpg ~ wt", CARS, **options).ndraws == 8000


def test_a_changed_covariance_prior_refits(tmp_path):
    fit = partial(brmx.stan_lmer, "mpg ~ (1 | cyl)", CARS, prior_PD=True, file=tmp_path / "m", seed=1)
    assert not is_same(fit(), fit(prior_covariance="decov(scale = 3)"))


def test_knots_are_kept_by_update_and_compared_by_file(tmp_path):
    formula, prior = 'mpg ~ s(wt, bs = "cc", k = 4)', "prior(normal(0, 1), class = sds)"
    fit = partial(brmx.brm, formula, CARS, prior=prior, sample_prior="only", file=tmp_path / "m", seed=1)
    short, long = fit(knots={"wt": [1, 6]}), fit(knots={"wt": [0, 9]})
    assert not short.fitted().equals(long.fitted())
    assert long.update().fitted().equals(long.fitted())
    assert long.update(knots={"wt": [1, 6]}).fitted().equals(short.fitted())
    several = brmx.brm_multiple(formula, [CARS], prior=prior, knots={"wt": [0, 9]}, sample_prior="only")
    assert several.specification.knots == long.specification.knots


@pytest.mark.slow
def test_a_loaded_fit_updates_without_touching_its_file(tmp_path):
    path = fit_case("mtcars_intercept").save(tmp_path / "m")
    before = path.read_bytes()
    smaller = brmx.load(path).update(". ~ . - (1 | cyl)")
    assert is_same(smaller, fit_case("mtcars_pooled"))
    assert (smaller.file, path.read_bytes()) == (None, before)


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (multiple, {"file": "m", "combine": False}, "A file holds one fit"),
        (brmx.brm, {"file": 3}, "must name a file"),
        (brmx.brm, {"file": "m", "file_refit": "on_chnage"}, "Did you mean 'on_change'"),
    ],
)
def test_invalid_file_arguments_raise(call, options, message):
    with pytest.raises(brmx.BrmxError, match=message):
        call("mpg ~ wt", CARS, **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


@pytest.fixture
def forbid_sampling(monkeypatch):
    def forbid():
        for module in ("brmx.fitting.runner", "brmx.api.multiple"):
            monkeypatch.setattr(f"{module}.run_inference", lambda *_: pytest.fail("The sampler ran."))

    return forbid


def test_an_equivalent_call_reuses_the_file(path, forbid_sampling):
    fit = sample_from_prior("y ~ x + f", file=path)
    forbid_sampling()
    for has_data in (True, False):
        fit.save(path, data=has_data)
        data, prior = create_small_data().assign(unused=1), brmx.prior("normal(0,1)")
        reused = sample_from_prior(
            "y~x+f", data, None, prior, file=path.with_suffix(""), seed=9, chains=2, cores=1
        )
        assert is_same(reused, fit)
        assert reused.data.equals(fit.data)
        assert reused.settings.cores == 1


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"formula": "y ~ x + f + z"}, "formula"),
        ({"family": "gaussian(softplus)"}, "family"),
        ({"prior": "prior(normal(0, 1), class = b, lb = 0)"}, "priors"),
        ({"data": create_small_data().assign(x=lambda frame: frame["x"] + 1e-12)}, "data"),
        ({"data": create_small_data().astype({"f": pd.CategoricalDtype(["u", "w", "v"])})}, "data"),
        ({"algorithm": "laplace"}, "algorithm"),
        ({"chains": 5}, "chains"),
        ({"iter": 202}, "iter"),
        ({"iter": None}, "iter"),
        ({"thin": 1}, "thin"),
        ({"min_ess": 1000}, "min_ess"),
    ],
)
def test_a_change_refits_unless_file_refit_is_never(changes, difference, path):
    fit_model = partial(sample_from_prior, formula="y ~ x + f", file=path, thin=2)
    fit_model()
    before = path.read_bytes()
    with pytest.raises(brmx.BrmxError, match=f"does not match this call in: [a-z, ]*{difference}"):
        fit_model(**changes, file_refit="never")
    assert path.read_bytes() == before
    refit = fit_model(**changes)
    assert path.read_bytes() != before
    assert refit.ndraws >= changes.get("min_ess", 0)
    assert is_same(fit_model(**changes, file_refit="never", seed=2), refit)


@pytest.mark.parametrize(
    ("stored", "requested", "difference"),
    [
        ({}, {"control": {"adapt_delta": 0.99}}, "adapt_delta"),
        ({"adapt_delta": 0.9}, {"control": {"adapt_delta": 0.95}}, "adapt_delta"),
        ({"adapt_delta": 0.5}, {}, "adapt_delta"),
        ({}, {"control": {"max_treedepth": 12}}, "max_treedepth"),
        ({}, {"warmup": 1000}, "warmup"),
        ({"warmup": 10}, {}, "warmup"),
        ({}, {"min_ess": 50_000}, "min_ess"),
        ({}, {"min_ess": 500}, None),
        ({"adapt_delta": 0.99, "max_treedepth": 12, "warmup": 1000}, {}, None),
    ],
)
def test_stricter_sampler_settings_are_not_satisfied(stored, requested, difference, path):
    fit = fit_case("mtcars_pooled")
    replace(fit, settings=replace(fit.settings, **stored)).save(path)
    reuse = partial(fit.update, file=path, file_refit="never", **requested)
    if difference is None:
        assert is_same(reuse(), fit)
    else:
        with pytest.raises(brmx.BrmxError, match=f"in: {difference}\\."):
            reuse()


@pytest.mark.parametrize("call", [brmx.brm, multiple])
def test_a_reused_fit_repeats_its_warnings(call, path):
    messages = []
    for seed in (1, 2):
        with pytest.warns(brmx.BrmxWarning) as caught:
            call("mpg ~ wt", CARS, file=path, iter=40, seed=seed)
        messages.append([str(warning.message) for warning in caught])
    assert messages[0] == messages[1]


def test_a_fit_is_saved_before_a_warning_can_raise(path):
    with warnings.catch_warnings(action="error"), pytest.raises(brmx.BrmxWarning):
        brmx.brm("mpg ~ wt", CARS, file=path, iter=40, seed=1)
    assert brmx.load(path).ndraws == 80


@pytest.mark.slow
def test_a_changed_custom_family_is_detected(path):
    def create_family(power):
        return brmx.custom_family("power", log_density=lambda y, mu: -(abs(y - mu) ** power) / 20)

    fit_model = partial(brmx.brm, "mpg ~ wt", CARS, file=path, chains=1, seed=1)
    fit = fit_model(create_family(2))
    assert is_same(fit_model(create_family(2), file_refit="never"), fit)
    with pytest.raises(brmx.BrmxError, match="custom family's likelihood"):
        fit_model(create_family(1.9), file_refit="never")
    with pytest.warns(brmx.BrmxWarning, match="'power' gives another log-likelihood"):
        brmx.load(path, create_family(1.9))


@pytest.mark.parametrize("call", [brmx.brm, brmx.stan_glmer, update, multiple])
def test_an_unwritable_file_raises_before_sampling(call, path, forbid_sampling, monkeypatch):
    fit_case("mtcars_pooled").save(path)
    forbid_sampling()
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to any file
    for file in (path, path / "fit", path.with_name("x" * 300)):
        with pytest.raises(brmx.BrmxError, match="Choose another path"):
            call("mpg ~ hp", CARS, file=file)
    assert fit_case("mtcars_pooled").update(file=path).file == path  # reuse writes nothing


def test_an_older_fit_does_not_overwrite_a_newer_one(path):
    for changes in ({"formula": "y ~ z"}, {"seed": 2}, {"data": create_small_data().set_axis(range(1, 25))}):
        fit_model = partial(sample_from_prior, formula="y ~ x", file=path, file_refit="always")
        old = fit_model()
        fit_model(**changes)
        before = path.read_bytes()
        with pytest.warns(brmx.BrmxWarning, match="now holds another fit"):
            assert "bayes_R2" in old.add_criterion("bayes_R2").criteria
        with pytest.raises(brmx.BrmxError, match="now holds another fit"):
            old.save(path)
        assert path.read_bytes() == before
    assert is_same(brmx.load(old.save(path, overwrite=True)), old)


def test_a_fit_saved_during_sampling_is_kept(path, monkeypatch):
    newer, run_inference = sample_from_prior("y ~ z"), brmx.fitting.runner.run_inference
    monkeypatch.setattr(
        "brmx.fitting.runner.run_inference", lambda *arguments: newer.save(path) and run_inference(*arguments)
    )
    with pytest.warns(brmx.BrmxWarning, match="during sampling"):
        assert sample_from_prior("y ~ x", file=path).file is None
    assert is_same(brmx.load(path), newer)


def test_criteria_from_two_copies_of_a_fit_accumulate(path):
    replace(fit_case("mtcars_pooled"), criteria={}).save(path)
    first, second = brmx.load(path), brmx.load(path)
    first.add_criterion("bayes_R2")
    second.add_criterion("loo_R2")
    assert set(brmx.load(path).criteria) == {"bayes_R2", "loo_R2"}


def test_rows_do_not_return_to_a_file_without_data(path):
    fit = sample_from_prior("y ~ x", file=path)
    fit.save(path, data=False)
    brmx.load(path).save(path)
    sample_from_prior("y ~ x", file=path, file_refit="never").add_criterion("bayes_R2")
    assert (brmx.load(path).data, list(brmx.load(path).criteria)) == (None, ["bayes_R2"])
    with pytest.warns(brmx.BrmxWarning, match="left out again"):
        assert brmx.load(fit.save(path)).data is None
    refit = sample_from_prior("y ~ z", file=path)
    assert refit.data is not None
    assert brmx.load(path).data is None
    assert brmx.load(refit.save(path, data=True)).data is not None
    path.unlink()
    with pytest.warns(brmx.BrmxWarning, match="were not saved"):
        refit.add_criterion("bayes_R2")
    assert not path.exists()


def test_a_fit_with_the_earlier_latent_ar_term_is_not_reused(tmp_path):
    fit = partial(sample_from_prior, "k ~ x + ar(x, g)", family="poisson")
    current = fit()
    terms = tuple(
        replace(term, is_recursive=False) if hasattr(term, "is_recursive") else term
        for term in current.specification.terms
    )
    path = replace(current, specification=replace(current.specification, terms=terms)).save(tmp_path / "m")
    with pytest.raises(brmx.BrmxError, match=r"definition of ar\(\)"):
        fit(file=path, file_refit="never")
    refitted = fit(file=path, seed=2)
    assert not is_same(refitted, current)
    assert is_same(fit(file=path, seed=3), refitted)
