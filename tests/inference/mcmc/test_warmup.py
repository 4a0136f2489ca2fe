"""The schedule and the estimates of warm-up, and its result on a badly scaled posterior."""

from functools import partial

import jax
import numpy as np
import pytest
from scipy import signal
from support import load_dataset

import brmx
from brmx.inference.approximation.initialization import initialize_sampler
from brmx.inference.mcmc.chains import Chains
from brmx.inference.mcmc.nuts import NutsKernel
from brmx.inference.mcmc.program import CompiledKernel, KernelConfig
from brmx.inference.mcmc.warmup import (
    estimate_autocorrelations,
    has_converged,
    iterate_window_lengths,
    warm_up,
)
from brmx.inference.transforms.preconditioner import Preconditioner
from brmx.model.lowering import build_problem


@pytest.mark.parametrize("total", [0, 1, 39, 40, 100, 750, 12_345])
def test_windows_grow_and_add_up(total):
    lengths = list(iterate_window_lengths(total))
    assert sum(lengths) == total
    assert lengths == sorted(lengths)


@pytest.mark.parametrize(
    ("lengths", "is_cheap", "expected"),
    [
        ([3, 3], False, False),
        ([60, 20, 7], False, True),
        ([60, 40, 39], False, False),
        ([60, 40, 39, 38], False, True),
        ([60, 40, 39, 38], True, False),
        ([200, 100, 50, 25], False, False),
    ],
)
def test_warmup_ends_when_trajectories_are_short_or_stop_shrinking(lengths, is_cheap, expected):
    assert has_converged(lengths, is_cheap) == expected


@pytest.mark.parametrize("coefficient", [-0.3, 0.0, 0.5])
def test_autocorrelation_of_an_ar1_series(coefficient):
    draws = signal.lfilter(
        [1], [1, -coefficient], np.random.default_rng(0).normal(size=(4, 20_000, 1)), axis=1
    )
    assert estimate_autocorrelations(draws).item() == pytest.approx(coefficient, abs=0.03)


def test_warmup_corrects_a_poor_preconditioner():
    model, seeds = brmx.Model("mpg ~ wt", load_dataset("mtcars")), np.random.SeedSequence(1).spawn(5)
    with jax.enable_x64(True):
        problem = build_problem(model.specification, model.rows)
        start = initialize_sampler(problem, seeds[0], partial(CompiledKernel, NutsKernel(10), 1))
        poor = Preconditioner.from_diagonal(np.array([3.0, 0.05, 10.0]), start.potential.partition)
        with Chains(start.evaluator, seeds[1:], 1, lambda _: None) as chains:
            chains.set_positions(start.inputs, poor, np.zeros((4, 3)), 0.0)
            result = warm_up(chains, np.zeros((4, 3)), None, 10, 0.8, 1)
            buffer = chains.record(KernelConfig(500, 10))
    assert result.iteration_count == 150
    np.testing.assert_allclose(buffer.position.std((0, 1)), 1, atol=0.2)
    assert buffer.split_statistics().acceptance_rate.mean() > 0.75
    assert buffer.split_statistics().n_steps.mean() < 5
