"""What a fit reports about its transitions, and its joint log-density."""

import numpy as np
import pytest
from scipy import stats
from support import fit_case, load_dataset

import brmx


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::brmx.BrmxWarning")
def test_thinning_keeps_the_last_transition_and_counts_all():
    # Large enough that an iteration is one transition.
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=20_000), "y": rng.poisson(2, 20_000)}
    every, thinned = (
        brmx.brm("y ~ x", data, "poisson", iter=130, warmup=100, thin=thin, seed=1) for thin in (1, 3)
    )
    np.testing.assert_array_equal(thinned.idata.posterior["b_x"], every.idata.posterior["b_x"][:, 2::3])
    expected_steps = every.idata.sample_stats["n_steps"].values.reshape(4, -1, 3).sum(-1)
    np.testing.assert_array_equal(thinned.idata.sample_stats["n_steps"], expected_steps)
    assert "energy" not in thinned.idata.sample_stats
    np.testing.assert_array_equal(
        thinned.samples.successive_energies, every.idata.sample_stats["energy"][:, :10]
    )
    assert "transitions" not in repr(thinned)


def test_the_summary_reports_several_transitions_for_each_draw():
    fit = fit_case("mtcars_slope")
    assert (count := fit.samples.transitions_per_draw) > 1
    assert f"each draw is the last of {count} transitions" in repr(fit)
    assert fit.idata.sample_stats["n_steps"].min() >= count
    assert "energy" not in fit.idata.sample_stats


def test_a_repeated_run_stores_and_prints_the_first_count(monkeypatch, tmp_path):
    from brmx.inference import sampler

    def mark_divergences(chains, settings, repeats, keep_draws=sampler.keep_draws):
        kept = keep_draws(chains, settings, repeats)
        kept.statistics["diverging"][0, :7] = not calls
        calls.append(kept)
        return kept

    calls = []
    monkeypatch.setattr(sampler, "keep_draws", mark_divergences)
    fit = brmx.load(brmx.brm("mpg ~ wt", load_dataset("mtcars"), seed=1).save(tmp_path / "fit"))
    assert len(calls) == 2
    assert not fit.idata.sample_stats["diverging"].any()
    assert "after 7 draws of the first run diverged" in repr(fit)


@pytest.mark.parametrize(
    ("name", "groups"),
    [("mtcars_pooled", []), ("penicillin_crossed", ["plate", "sample"]), ("cbpp", ["herd"])],
)
def test_lp_is_the_joint_log_density(name, groups):
    fit = fit_case(name)
    draws = fit.as_draws_df()
    expected = draws["lprior"] + fit.log_lik().sum(1)
    for group in groups:
        standardised = draws.filter(like=f"r_{group}[").div(draws[f"sd_{group}__Intercept"], axis=0)
        expected += stats.norm.logpdf(standardised).sum(1)
    np.testing.assert_allclose(draws["lp__"], expected, atol=1e-6)
    np.testing.assert_array_equal(fit.idata.sample_stats["lp"].values.ravel(), draws["lp__"])


@pytest.mark.slow
def test_lp_of_a_weighted_lognormal_spline():
    fit = brmx.brm("mpg | weights(gear) ~ s(wt, k = 4)", load_dataset("mtcars"), "lognormal", seed=1)
    draws = fit.as_draws_df()
    standardised = draws.filter(regex="^s_").div(draws.filter(like="sds_").iloc[:, 0], axis=0)
    expected = draws["lprior"] + fit.log_lik().sum(1) + stats.norm.logpdf(standardised).sum(1)
    np.testing.assert_allclose(draws["lp__"], expected, atol=1e-6)
