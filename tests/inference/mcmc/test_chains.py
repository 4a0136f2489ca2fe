import _thread
import io
import signal
import sys
import threading

import jax
import numpy as np
import pytest
from scipy import stats
from support import assert_agrees, fit_case, get_case_arguments, load_brms_results, load_dataset

import brmx
from brmx.inference.mcmc.chains import ChainBatch
from brmx.posterior.convergence import compute_fit_convergence

POOLED = ("mpg ~ wt", load_dataset("mtcars"))


@pytest.mark.parametrize("seed", range(5))
def test_three_groups_with_slopes_mix_without_divergences(seed):
    fit = brmx.brm(*get_case_arguments("mtcars_slope"), seed=seed)
    assert not fit.samples.statistics["diverging"].any()
    assert compute_fit_convergence(fit).bulk_ess.min() > 1500


@pytest.mark.slow
def test_flat_regression_has_its_closed_form():
    data = load_dataset("mtcars")
    prior = 'set_prior("", class = "Intercept") + prior(pareto(0.001, 0.000001), class = sigma)'
    draws = brmx.brm("mpg ~ wt", data, prior=prior, seed=1, thin=2, iter=9000, warmup=200).as_draws_df()
    line = stats.linregress(data.wt, data.mpg)
    assert stats.kstest(draws.b_wt, stats.t(30, line.slope, line.stderr).cdf).pvalue > 0.001
    squares = np.square(data.mpg - line.intercept - line.slope * data.wt).sum()
    assert stats.kstest(squares / draws.sigma**2, stats.chi2(30).cdf).pvalue > 0.001


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    expected = fit_case("cbpp").as_matrix()
    for cores in (1, 3):
        np.testing.assert_array_equal(
            brmx.brm(*get_case_arguments("cbpp"), seed=1, cores=cores).as_matrix(), expected
        )
    assert not np.array_equal(brmx.brm(*get_case_arguments("cbpp"), seed=2).as_matrix(), expected)


@pytest.mark.slow
def test_chains_batched_as_on_an_accelerator_agree_with_brms(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert_agrees(brmx.brm(*get_case_arguments("cbpp"), seed=1), load_brms_results("cbpp")["variables"])


@pytest.mark.filterwarnings("ignore::brmx.BrmxWarning")
@pytest.mark.parametrize(
    ("options", "chains", "kept", "warmup"),
    [
        ({}, 4, 1000, 150),
        ({"iter": 500}, 4, 250, 250),
        ({"warmup": 1500, "chains": 1}, 1, 500, 1500),
        ({"iter": 110, "warmup": 10, "thin": 3}, 4, 34, 10),
        ({"iter": 3, "warmup": 0, "chains": 2}, 2, 3, 0),
        ({"iter": 2, "chains": 1}, 1, 1, 1),
        (
            {"iter": 400.0, "init": 0, "backend": "cmdstanr", "save_pars": "save_pars(all = TRUE)"},
            4,
            200,
            200,
        ),
    ],
)
def test_iterations_mean_what_they_do_in_brms(options, chains, kept, warmup):
    fit = brmx.brm(*POOLED, seed=1, **options)
    assert fit.idata.sample_stats["diverging"].shape == (chains, kept)
    assert f"warmup = {warmup};" in str(fit)


def test_min_ess_extends_the_chains():
    fit = brmx.brm(*POOLED, seed=1, min_ess=6000)
    diagnostics = compute_fit_convergence(fit)
    assert min(diagnostics.bulk_ess.min(), diagnostics.tail_ess.min()) >= 6000
    assert 4000 < len(fit.as_draws_df()) < 40_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chain": 2}, "Did you mean 'chains'"),
        ({"iter": 100, "warmup": 100}, "warmup"),
        ({"control": {"adapt_detla": 0.9}}, "Did you mean 'adapt_delta'"),
        ({"control": {"adapt_delta": 2}}, "between 0 and 1"),
        ({"seed": -1}, "seed"),
        ({"algorithm": "pathfinder"}, "Unknown algorithm"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(brmx.BrmxError, match=message):
        brmx.brm(*POOLED, **options)


@pytest.mark.slow
def test_convergence_warnings_name_a_variable_and_a_remedy():
    with pytest.warns(brmx.BrmxWarning, match=r"(b_|sigma|Intercept).* effective sample size.*iter="):
        brmx.brm(*POOLED, seed=1, iter=60)
    with pytest.warns(brmx.BrmxWarning) as records:
        # The posterior is densest where the mean is about to turn negative.
        fit = brmx.brm("y ~ 1", {"y": [0] * 20}, "poisson(identity)", seed=1)
    assert "diverged" in str(records[0].message)
    assert "They lie mostly where" in str(fit)
    assert "adapt_delta" in str(fit)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "options", "is_shown"),
    [
        (Terminal, {}, True),
        (Terminal, {"refresh": 0}, False),
        (Terminal, {"silent": 2}, False),
        (io.StringIO, {}, False),
    ],
)
def test_progress_shows_only_in_terminals(monkeypatch, stream, options, is_shown):
    monkeypatch.setattr(sys, "stderr", stream())
    brmx.brm(*POOLED, seed=1, **options)
    assert ("/4600" in sys.stderr.getvalue()) == is_shown


def test_an_interrupt_stops_every_chain(monkeypatch):
    calls, noise = [], ChainBatch.draw_noise
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

    def draw_and_interrupt(batch, iterations):
        calls.append(threading.current_thread())
        if len(calls) == 200:
            _thread.interrupt_main()
        return noise(batch, iterations)

    monkeypatch.setattr(ChainBatch, "draw_noise", draw_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        brmx.brm(*POOLED, seed=1, iter=5_000_000, warmup=100, thin=1000)
    for thread in set(calls) - {threading.current_thread()}:
        thread.join()
    assert len(calls) < 20_000  # a whole run makes 160,000
