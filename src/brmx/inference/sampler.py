"""From a latent Gaussian problem to draws from its posterior, by MCMC."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from brmx.arrays import Values
from brmx.errors import BrmxError
from brmx.inference.approximation.initialization import Initialization, initialize_sampler
from brmx.inference.cost import count_input_numbers
from brmx.inference.mcmc.chains import Chains
from brmx.inference.mcmc.nuts import NutsKernel
from brmx.inference.mcmc.program import CompiledKernel
from brmx.inference.mcmc.thinning import KeptDraws, keep_draws, select_transition_count
from brmx.inference.mcmc.warmup import warm_up
from brmx.inference.normalizer import estimate_log_normalizer
from brmx.inference.result import InferenceResult
from brmx.latent.problem import LatentGaussianProblem
from brmx.latent.samples import Settings

OVERDISPERSION = 2.0
MAX_START_ATTEMPTS = 100
START_CONTRACTION = 0.85  # of the initial positions, after each failed attempt
ACCEPTANCE_RATE = 0.8
SMALL_MODEL_SIZE = 30_000  # numbers that the potential reads
SMALL_MODEL_ACCEPTANCE_RATE = 0.9  # their posteriors are less regular, and shorter steps cost little
SMOOTHED_ACCEPTANCE_RATE = 0.65  # errors at non-differentiable points fall slowly with the step size
MAX_DIVERGENCE_RATE = 0.05  # of transitions; above it, a smaller step size does not help
RERUN_STEP_FACTOR = 0.4
MAX_RERUN_COST = 1_000_000  # about a minute
MAX_TRANSITIONS_PER_ITERATION = 4
COST_BUDGET = 30_000  # for each iteration; sampling then takes half as long as importing and compiling
MAX_EXTENSION = 100  # min_ess stops at this multiple of the requested draws


def sample_posterior(
    problem: LatentGaussianProblem,
    settings: Settings,
    cores: int,
    on_progress: Callable[[int], object],
    compute_min_ess: Callable[[Values], float],
    is_batched: bool,
) -> InferenceResult:
    """Sample in JAX's 64-bit mode. With `is_batched`, one vectorised call advances all chains."""
    mode_seed, position_seed, *chain_seeds = np.random.SeedSequence(settings.seed).spawn(settings.chains + 2)
    batch_size = settings.chains if is_batched else 1
    start = initialize_sampler(
        problem, mode_seed, partial(CompiledKernel, NutsKernel(settings.max_treedepth), batch_size)
    )
    relative_cost = start.transition_cost / COST_BUDGET
    max_count = int(np.clip(1 / relative_cost, 1, MAX_TRANSITIONS_PER_ITERATION))
    acceptance_rate = settings.adapt_delta or _get_default_acceptance_rate(start)

    with Chains(start.evaluator, chain_seeds, cores, on_progress) as chains:
        positions = _draw_initial_positions(chains, start, np.random.default_rng(position_seed))
        warmup, autocorrelations = warm_up(
            chains, positions, settings.warmup, settings.max_treedepth, acceptance_rate, max_count
        )
        transition_count = select_transition_count(autocorrelations, relative_cost, max_count)
        kept, discarded_divergences = keep_draws(chains, settings, transition_count), 0
        is_divergent = kept.statistics["diverging"]
        can_rerun = start.transition_cost < MAX_RERUN_COST and not settings.adapt_delta
        if can_rerun and 0 < is_divergent.mean() < MAX_DIVERGENCE_RATE * transition_count:
            # Warm-up is too short to visit a rare region of high curvature. The second run is always kept.
            chains.scale_step_sizes(RERUN_STEP_FACTOR)
            transition_count, discarded_divergences = -(-transition_count // 2), int(is_divergent.sum())
            kept = keep_draws(chains, settings, transition_count)
        while extra := _count_missing_draws(start, kept, settings, compute_min_ess):
            kept = kept.extend(
                keep_draws(chains, replace(settings, draws=extra * settings.thin), transition_count)
            )

    # BFMI needs the energies of successive transitions, so the draws have them only without thinning.
    stride = transition_count * settings.thin
    statistics = kept.statistics | {"energy": kept.energies} if stride == 1 else kept.statistics
    samples = replace(
        start.build_samples(kept.draws, statistics, warmup),
        transitions_per_draw=stride,
        successive_energies=None if stride == 1 else kept.energies[:, : settings.kept],
        discarded_divergences=discarded_divergences,
    )
    normalizer_seed = position_seed.spawn(1)[0]
    return InferenceResult(
        samples, partial(estimate_log_normalizer, chains, settings.max_treedepth, normalizer_seed)
    )


def _get_default_acceptance_rate(start: Initialization) -> float:
    if count_input_numbers(start.inputs) < SMALL_MODEL_SIZE:
        return SMALL_MODEL_ACCEPTANCE_RATE
    return SMOOTHED_ACCEPTANCE_RATE if start.inputs.density.smoothing else ACCEPTANCE_RATE


def _draw_initial_positions(
    chains: Chains, start: Initialization, generator: np.random.Generator
) -> np.ndarray:
    """Set and return overdispersed positions at which the density is positive."""
    size = chains.partition.sampled_size
    scales = np.where(
        np.arange(size) < chains.partition.hyperparameter_count, OVERDISPERSION, chains.unpadded_mask[:size]
    )
    positions, is_valid = np.empty((chains.count, size)), np.zeros(chains.count, bool)
    # Each attempt takes a new direction, since the mode may lie on the boundary of what the link allows.
    for contraction in START_CONTRACTION ** np.arange(MAX_START_ATTEMPTS):
        positions[~is_valid] = contraction * scales * generator.standard_normal(positions[~is_valid].shape)
        is_valid = np.isfinite(chains.set_positions(start.inputs, start.preconditioner, positions, 0.0))
        if is_valid.all():
            return positions
    raise BrmxError(
        "The model gives the data zero probability at every starting point tried. Check that the link "
        "keeps each parameter in its range, and that bounds and constant() priors allow the data."
    )


def _count_missing_draws(
    start: Initialization, kept: KeptDraws, settings: Settings, compute_min_ess: Callable[[Values], float]
) -> int:
    """Estimate how many more draws each chain needs to reach `settings.min_ess`."""
    if not settings.min_ess:
        return 0
    shortfall = settings.min_ess / compute_min_ess(start.build_samples(kept.draws, kept.statistics, 0).values)
    if shortfall <= 1:
        return 0
    draw_count = kept.draws.shape[-1]
    return min(int(draw_count * min(1.1 * shortfall - 1, 3)) + 1, MAX_EXTENSION * settings.kept - draw_count)
