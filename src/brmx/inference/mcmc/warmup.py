"""Warm-up: short windows in which the chains together adapt a preconditioner and a step size."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from brmx.inference.mcmc.chains import Chains
from brmx.inference.mcmc.program import MAX_STEP_SIZE, KernelConfig, Statistics
from brmx.inference.potential import PotentialInputs
from brmx.inference.smoothing import GradientSmoothing, select_smoothing_width
from brmx.inference.transforms.preconditioner import adapt_preconditioner

WINDOW_LENGTHS = (20, 30, 50, 100, 200, 400)
MIN_WINDOW_COUNT = 3  # later windows run only while trajectories are long
FINAL_WINDOW_LENGTH = 50
USUAL_LENGTH = sum(WINDOW_LENGTHS[:MIN_WINDOW_COUNT]) + FINAL_WINDOW_LENGTH
SHORT_TRAJECTORY_STEPS = 12
MIN_IMPROVEMENT_RATIO = 0.8  # of successive windows' trajectory lengths
AUTOCORRELATION_LAGS = 4
SMOOTHING_WINDOW_COUNT = 2
SMOOTHING_DRAW_COUNT = 40
MAX_EARLY_ACCEPTANCE = 0.8
FIRST_MAX_DEPTH = 6  # the first preconditioner may be poor, and short trajectories suffice to improve it


class WarmupResult(NamedTuple):
    iteration_count: int
    autocorrelations: np.ndarray  # of the hyperparameters and coefficients, between successive transitions


def warm_up(
    chains: Chains,
    positions: np.ndarray,
    length: int | None,
    max_depth: int,
    acceptance_rate: float,
    transitions_per_iteration: int,
) -> WarmupResult:
    """Adapt from `positions` on the chains' current potential, and leave the chains ready to sample.

    With `length` None, windows run until trajectories are short. `transitions_per_iteration` applies to the
    final window, which adapts only the step size.
    """
    inputs, preconditioner = chains.inputs, jax.tree.map(np.asarray, chains.preconditioner)
    step_size, iteration_count, trajectory_lengths = MAX_STEP_SIZE / 2, 0, []
    final_length = FINAL_WINDOW_LENGTH if length is None else min(length, max(length // 4, 10))
    for index, size in enumerate(
        WINDOW_LENGTHS if length is None else iterate_window_lengths(length - final_length)
    ):
        chains.set_positions(inputs, preconditioner, positions, step_size)
        depth = min(max_depth, FIRST_MAX_DEPTH) if index == 0 else max_depth
        buffer = chains.record(KernelConfig(size, depth, 1.0, min(acceptance_rate, MAX_EARLY_ACCEPTANCE)))
        used = slice(size // 2 if index == 0 else 0, None)
        if inputs.density.smoothing and index < SMOOTHING_WINDOW_COUNT:
            inputs = _adapt_smoothing(chains, buffer.position[:, used], acceptance_rate)
        adapted = adapt_preconditioner(preconditioner, buffer.position[:, used], buffer.gradient[:, used])
        positions = adapted.invert(preconditioner.apply(buffer.position[:, -1]))
        statistics = Statistics(*(array[:, size // 2 :] for array in buffer.split_statistics()))
        preconditioner, step_size = adapted, min(1.5 * np.median(statistics.step_size), MAX_STEP_SIZE)
        iteration_count += size
        trajectory_lengths.append(float(statistics.n_steps.mean()))
        if length is None and has_converged(trajectory_lengths, is_cheap=transitions_per_iteration > 1):
            break

    chains.set_positions(inputs, preconditioner, positions, step_size / 1.5)
    if not final_length:
        return WarmupResult(iteration_count, np.zeros(0))
    config = KernelConfig(final_length * transitions_per_iteration, max_depth, 0.5, acceptance_rate)
    buffer = chains.record(config, transitions_per_iteration)
    statistics = Statistics(*(array[:, final_length // 4 :] for array in buffer.split_statistics()))
    # The rejection rate grows with the square of the step size.
    rejections = max((1 - statistics.acceptance_rate).sum(), 1e-9)
    step_size = np.sqrt((1 - acceptance_rate) * np.square(statistics.step_size).sum() / rejections)
    chains.set_positions(inputs, preconditioner, buffer.position[:, -1], min(step_size, MAX_STEP_SIZE))
    leading = preconditioner.linear.apply(buffer.position)[..., : chains.partition.leading_size]
    return WarmupResult(iteration_count + final_length, estimate_autocorrelations(leading))


def _adapt_smoothing(chains: Chains, positions: np.ndarray, acceptance_rate: float) -> PotentialInputs:
    """Return inputs with the widest smoothing that the (chains, draws, coordinates) `positions` allow."""
    inputs, preconditioner = chains.inputs, chains.preconditioner
    stride = -(-positions[..., 0].size // SMOOTHING_DRAW_COUNT)

    def apply_smoothing(smoothing: GradientSmoothing) -> PotentialInputs:
        return inputs._replace(density=inputs.density._replace(smoothing=jax.device_put(smoothing)))

    def compute_potentials(smoothing: GradientSmoothing) -> np.ndarray:
        smoothed = apply_smoothing(smoothing)
        return np.array(
            [
                chains.set_positions(smoothed, preconditioner, row, 0.0)
                for row in positions.swapaxes(0, 1)[::stride]
            ]
        )

    return apply_smoothing(select_smoothing_width(compute_potentials, acceptance_rate))


def has_converged(trajectory_lengths: list[float], is_cheap: bool) -> bool:
    """Tell whether trajectories are short or, where windows are costly, have stopped getting shorter."""
    if len(trajectory_lengths) < MIN_WINDOW_COUNT:
        return False
    *_, previous, latest = trajectory_lengths
    has_stalled = len(trajectory_lengths) > MIN_WINDOW_COUNT and latest > MIN_IMPROVEMENT_RATIO * previous
    return latest <= SHORT_TRAJECTORY_STEPS or (has_stalled and not is_cheap)


def estimate_autocorrelations(draws: np.ndarray) -> np.ndarray:
    """Return the coefficient of the AR(1) series that mixes as fast as each of (chains, draws, coordinates).

    It uses several lags, because a chain that alternates in sign can hide a slow drift at lag one.
    """
    centred = draws - draws.mean((0, 1))
    products = sum(
        (centred[:, lag:] * centred[:, :-lag]).sum((0, 1)) for lag in range(1, AUTOCORRELATION_LAGS + 1)
    )
    total = np.maximum(products / (np.square(centred).sum((0, 1)) + 1e-300), -0.5)
    return total / (1 + total)


def iterate_window_lengths(total: int) -> Iterator[int]:
    """Yield growing lengths that add up to `total`."""
    size = WINDOW_LENGTHS[0]
    while total > 0:
        size = total if total < 2 * size else size
        yield size
        total, size = total - size, size * 3 // 2
