"""What goes into the sampler besides a model, and what comes out."""

from dataclasses import dataclass

import numpy as np

from brmx.arrays import Values


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    draws: int = 1000  # iterations after warm-up, of which every `thin`-th is kept
    warmup: int | None = None  # None: as much as the model needs
    thin: int = 1
    adapt_delta: float | None = None  # None: as high as the model needs
    max_treedepth: int = 10
    seed: int | None = None
    min_ess: int | None = None
    algorithm: str = "sampling"
    sample_prior: str = "no"
    imputations: int = 1  # how many data sets' chains are pooled
    cores: int | None = None  # the most threads for sampling and for all later work; None is all available

    @property
    def kept(self) -> int:
        return -(-self.draws // self.thin)


@dataclass(frozen=True)
class Samples:
    """Every array has a last axis of draws, chain after chain."""

    values: Values
    effects: tuple[np.ndarray, ...]  # (effects, levels, draws) for each factor
    statistics: dict[str, np.ndarray]
    warmup: int
    latents: tuple[np.ndarray, ...] = ()  # like `effects`, for unknowns that belong to single rows
    # The joint log-density without the parameters' priors, whose constants are slow to import.
    partial_log_density: np.ndarray | None = None
    transitions_per_draw: int = 1
    # Where a draw spans several transitions: the energy in successive transitions, (chains, transitions).
    successive_energies: np.ndarray | None = None
    discarded_divergences: int = 0  # of the first run, if sampling was repeated with a smaller step size
