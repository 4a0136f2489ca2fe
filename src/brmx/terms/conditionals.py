"""The normal prior of each level's effects, given the hyperparameters and all other levels."""

from typing import NamedTuple

import numpy as np


class LevelConditionals(NamedTuple):
    """Level j's residuals are `multipliers[:, j] * (scales[:, :, strata[j]] @ z)` with z standard normal."""

    residuals: np.ndarray  # (effects, levels, draws): the effects less their conditional mean
    scales: np.ndarray  # (effects, effects, strata, draws), lower triangular
    strata: np.ndarray  # (levels,)
    multipliers: np.ndarray  # (effects, levels, draws)
    are_independent: bool  # whether the conditionals of several levels multiply to their joint one

    @classmethod
    def from_scale(cls, effects: np.ndarray, scale: np.ndarray) -> LevelConditionals:
        """Describe independent levels that share a `scale` of (effects, effects, draws or 1)."""
        effect_count, level_count, draw_count = effects.shape
        scales = np.broadcast_to(scale[:, :, None], (effect_count, effect_count, 1, draw_count))
        return cls(effects, scales, np.zeros(level_count, int), np.broadcast_to(1.0, effects.shape), True)

    def get_scales(self, levels: np.ndarray, stride: int) -> np.ndarray:
        """Return the (effects, effects, levels, draws) Cholesky factors in every `stride`-th draw."""
        return self.multipliers[:, None, levels, ::stride] * self.scales[:, :, self.strata[levels], ::stride]
