"""The cross-products of one sparse block, in the form that compiled programs read."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.compilation.padding import compute_padded_size, pad_last_axis
from brmx.inference.quadratic.design import CrossProducts, StackedDesign
from brmx.inference.solvers.linalg import batched_matvec


class SparseCrossProducts(NamedTuple):
    """The cross-products of two factors, for the pairs of levels that share rows."""

    levels: Array  # (pairs,)
    earlier_levels: Array  # (pairs,)
    values: Array  # (effects, earlier effects, pairs)


class FactorProducts(NamedTuple):
    """A factor's rows of A, and of g."""

    diagonal_blocks: Array  # (effects, effects, levels)
    with_dense: Array  # (dense size + 1, effects, levels); the last entry is g
    with_earlier: tuple[SparseCrossProducts, ...]  # one for each earlier sparse block

    @classmethod
    def from_products(cls, design: StackedDesign, products: CrossProducts, f: int) -> Self:
        with_earlier, sparse_factors = [], design.partition.sparse_factors
        for earlier in sparse_factors[: sparse_factors.index(f)]:
            _, earlier_levels, levels = design.level_pairs[earlier, f]
            values = design.extract_blocks(products.sparse, (f, levels), (earlier, earlier_levels))
            # Successive additions to one level stall the processor, so the pairs are shuffled.
            order, size = np.random.default_rng(0).permutation(len(levels)), compute_padded_size(len(levels))
            parts = (levels.astype(np.int32), earlier_levels.astype(np.int32), values)
            with_earlier.append(
                SparseCrossProducts(*(pad_last_axis(part[..., order], size) for part in parts))
            )
        with_dense = products.coupling[design.get_sparse_slice(f)].T.reshape(-1, *design.partition.shapes[f])
        return cls(design.extract_diagonal_blocks(products.sparse, f), with_dense, tuple(with_earlier))

    def decouple_levels(
        self, diagonal_blocks: np.ndarray, residual: np.ndarray, response: np.ndarray
    ) -> Self:
        """Return products for one level at a time, assuming that the others respond as they do at the mode.

        `response` is the effects' response to the dense block, and `residual` is the coupling that it leaves
        unexplained. Both are (effects times levels, dense size + 1).
        """
        shape = (*diagonal_blocks.shape[1:], -1)
        with_dense = residual.reshape(shape) + np.einsum(
            "abj,bjh->ajh", diagonal_blocks, response.reshape(shape)
        )
        return self._replace(diagonal_blocks=diagonal_blocks, with_dense=np.moveaxis(with_dense, -1, 0))

    def compute_score(self, dense: Array, earlier: list[Array]) -> Array:
        """Return g - A_earlier u_earlier, as (effects, levels)."""
        return self.subtract_earlier(self.compute_dense_score(dense), earlier)

    def compute_dense_score(self, dense: Array) -> Array:
        return -jnp.tensordot(dense, self.with_dense, 1)

    def subtract_earlier(self, score: Array, earlier: list[Array]) -> Array:
        for pairs, effects in zip(self.with_earlier, earlier, strict=True):
            gathered = jnp.asarray(effects).at[:, pairs.earlier_levels].get(mode="promise_in_bounds")
            shared = batched_matvec(pairs.values, gathered)
            score = jnp.asarray(score).at[:, pairs.levels].subtract(shared, mode="promise_in_bounds")
        return score


class LevelMatrix(NamedTuple):
    """A matrix over the levels, which acts only on the effects that are related between levels."""

    matrix: Array  # (levels, levels)
    is_related: Array  # (effects, 1)

    def apply(self, effects: Array) -> Array:
        """Multiply each related row of (effects, levels), as a vector, by the matrix."""
        return jnp.where(self.is_related, effects @ self.matrix.T, effects)

    def apply_transpose(self, effects: Array) -> Array:
        return jnp.where(self.is_related, effects @ self.matrix, effects)


def get_mode_coupling(
    design: StackedDesign, products: CrossProducts, response: np.ndarray, f: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `residual` and the `response` of factor `f` for `FactorProducts.decouple_levels`."""
    indices = design.get_sparse_slice(f)
    residual = products.coupling[indices] - products.sparse[indices, indices] @ response[indices]
    return residual, response[indices]
