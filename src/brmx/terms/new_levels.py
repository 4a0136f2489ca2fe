"""Levels that are not in the training data, each with a separate random stream."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from brmx.arrays import Values
from brmx.design.grouping import Cell


class NewLevels(NamedTuple):
    """The new levels of one grouping factor in one prediction.

    A level's random numbers depend only on `entropy`, `group`, its cell and the index of the draw.
    """

    group: str
    cells: tuple[Cell, ...]
    labels: tuple[str, ...]
    strata: np.ndarray
    entropy: int
    total_draws: int  # in the fit
    draws: slice | np.ndarray  # those that the prediction uses

    def select_draws(self, values: Values) -> Values:
        """Restrict `values`, which hold all the fit's draws, to those that the prediction uses."""
        return {name: array[..., self.draws] for name, array in values.items()}

    def generate(
        self, stream: str, cells: Sequence[Cell], sample: Callable[[np.random.Generator, int], np.ndarray]
    ) -> np.ndarray:
        """Return (cells, ..., draws), where `sample(rng, index)` gives one cell's (..., total_draws)."""
        samples = []
        for index, cell in enumerate(cells):
            key = hashlib.sha256(json.dumps([self.entropy, stream, self.group, cell]).encode()).digest()
            samples.append(sample(np.random.default_rng(int.from_bytes(key)), index)[..., self.draws])
        return np.array(samples)

    def generate_normals(self, cells: Sequence[Cell], effect_count: int) -> np.ndarray:
        """Return standard normal variables of shape (effects, cells, draws)."""
        shape = (effect_count, self.total_draws)
        return self.generate("normal", cells, lambda rng, _: rng.standard_normal(shape)).swapaxes(0, 1)
