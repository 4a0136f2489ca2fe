"""Which transitions become draws. Where they are cheap, several of them make one iteration."""

from typing import NamedTuple

import jax
import numpy as np

from brmx.inference.mcmc.chains import Chains
from brmx.inference.mcmc.program import KernelConfig, Statistics, TransitionBuffer
from brmx.latent.samples import Settings

AUTOCORRELATION_MARGIN = 0.15  # warm-up is too short to visit every region where a chain mixes slowly


def select_transition_count(autocorrelations: np.ndarray, relative_cost: float, max_count: int) -> int:
    """Return the transitions for each iteration that maximise a whole fit's effective draws a second."""
    bound = np.clip(autocorrelations.max(initial=-1.0) + AUTOCORRELATION_MARGIN, 0.0, 0.9)

    def estimate_efficiency(count: int) -> float:
        worst = (autocorrelations**count).max(initial=bound**count)
        return (1 - worst) / (1 + worst) / (2 + count * relative_cost)

    return max(range(1, max_count + 1), key=estimate_efficiency)


class KeptDraws(NamedTuple):
    """The last transition of each draw, and statistics that cover all its transitions."""

    draws: np.ndarray  # (draw size, chains, draws)
    statistics: dict[str, np.ndarray]  # (chains, draws), under ArviZ's names
    energies: np.ndarray  # (chains, draws), of each chain's first successive transitions

    def extend(self, later: KeptDraws) -> KeptDraws:
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), self, later)


def keep_draws(chains: Chains, settings: Settings, transitions_per_iteration: int) -> KeptDraws:
    """Advance the chains, and keep the last transition of every `settings.thin`-th iteration."""
    draw_count, stride = settings.kept, settings.thin * transitions_per_iteration
    draws = np.empty((chains.kernel.draw_size, chains.count, draw_count))
    statistics = np.empty((chains.count, draw_count * stride, len(Statistics._fields)))

    def store(indices: slice, first: int, buffer: TransitionBuffer) -> None:
        last = first + buffer.statistics.shape[1]
        statistics[indices, first:last] = buffer.statistics
        kept = buffer.draw[:, (-first - 1) % stride :: stride]
        draws[:, indices, first // stride : last // stride] = np.moveaxis(kept, -1, 0)

    chains.advance(
        KernelConfig(draw_count * stride, settings.max_treedepth), store, transitions_per_iteration
    )
    by_draw = Statistics(*np.moveaxis(statistics.reshape(chains.count, draw_count, stride, -1), -1, 0))
    named = {
        "acceptance_rate": by_draw.acceptance_rate.mean(-1),
        "n_steps": by_draw.n_steps.sum(-1).astype(int),
        "diverging": by_draw.diverging.any(-1),
        "step_size": by_draw.step_size[..., -1],
    }
    return KeptDraws(draws, named, by_draw.energy.reshape(chains.count, -1)[:, :draw_count].copy())
