"""The Cholesky factor of the covariance of one level's group effects."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array


@dataclass(frozen=True)
class BlockCholesky:
    """L = diag(sd) C, where the block-diagonal C is the Cholesky factor of the effects' correlations.

    Either all arrays have a last axis of draws, or none has.
    """

    sd: Array  # (effects, ...)
    correlation_factors: dict[range, Array]  # (size, size, ...), by effects; other effects are uncorrelated

    def to_dense(self) -> Array:
        """Return L as (effects, effects, ...)."""
        arrays = (self.sd, *self.correlation_factors.values())
        xp = jnp if any(isinstance(array, jax.Array) for array in arrays) else np
        size, draw_axis_count = len(self.sd), self.sd.ndim - 1
        is_uncorrelated = np.ones(size)
        padded_blocks = []
        for block, factor in self.correlation_factors.items():
            is_uncorrelated[block] = 0.0
            padding = (block.start, size - block.stop)
            padded_blocks.append(xp.pad(factor, [padding, padding] + [(0, 0)] * draw_axis_count))
        diagonal = np.diag(is_uncorrelated).reshape((size, size) + (1,) * draw_axis_count)
        return self.sd[:, None] * sum(padded_blocks, diagonal)

    def transform_normals(self, normals: np.ndarray) -> np.ndarray:
        """Return L z for each level and draw of (effects, levels, draws), without forming L."""
        correlated = normals.copy(order="K")
        for block, factor in self.correlation_factors.items():
            correlated[block] = np.einsum("abs,bjs->ajs", factor, normals[block])
        return self.sd[:, None] * correlated

    def select_effects(self, indices: np.ndarray) -> BlockCholesky:
        """Return the factor of some effects. The increasing `indices` must cover whole blocks."""
        new_indices = {index: new_index for new_index, index in enumerate(indices.tolist())}
        factors = {
            range(new_indices[block.start], new_indices[block.start] + len(block)): factor
            for block, factor in self.correlation_factors.items()
            if block.start in new_indices
        }
        return BlockCholesky(self.sd[indices], factors)

    def scale_effects(self, multipliers: np.ndarray) -> BlockCholesky:
        """Return the factor of the effects times `multipliers`, which broadcast against `sd`."""
        return replace(self, sd=multipliers * self.sd)
