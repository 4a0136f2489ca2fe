"""Factorise the dense block anew at each gradient, with the sparse blocks integrated out at the mode."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag

from brmx.arrays import Array
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.solvers.base import Conditioning, DenseBlockSolver, DenseDraw
from brmx.inference.solvers.factor_products import LevelMatrix
from brmx.inference.solvers.linalg import batched_matmul, batched_matvec, compute_inverse_cholesky


class DensePrior(NamedTuple):
    """The quadratic approximation of the dense block's prior."""

    precision: Array  # (dense size,)
    score: Array  # (dense size,)
    level_factors: tuple[LevelMatrix | None, ...]  # of each factor's covariance between levels

    @classmethod
    def from_approximation(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        bases = [approximation.design.prior_bases.get(f) for f in factors]
        level_factors = tuple(
            None if basis is None else LevelMatrix(basis.matrix, basis.covariance.is_related[:, None])
            for basis in bases
        )
        return cls(
            approximation.equations.prior_precision, approximation.equations.prior_score, level_factors
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseSolver(DenseBlockSolver):
    prior: DensePrior
    products: Array  # (dense size + 1, dense size + 1), per unit of precision

    @classmethod
    def setup(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        return cls(
            DensePrior.from_approximation(approximation, factors), approximation.equations.marginal_products
        )

    def transform(self, conditioning: Conditioning, z: Array) -> DenseDraw:
        return whiten_dense_block(conditioning, self.prior, conditioning.hyper.precision * self.products, z)


def whiten_dense_block(conditioning: Conditioning, prior: DensePrior, products: Array, z: Array) -> DenseDraw:
    """Draw the block, given its marginal `products` of (dense size + 1, dense size + 1)."""
    partition, origin = conditioning.partition, conditioning.origin
    vector = conditioning.build_dense_vector(origin.free)
    factor_scales = (
        _expand_scale(conditioning.scales[f], level_factor, partition.shapes[f][1])
        for f, level_factor in zip(partition.dense_factors, prior.level_factors, strict=True)
    )
    scale = block_diag(conditioning.hyper.build_jacobian_matrix(origin.is_free), *factor_scales)
    scaled = batched_matmul(scale.T, products[:-1])
    inverse, log_determinant = compute_inverse_cholesky(
        batched_matmul(scaled[:, :-1], scale) + jnp.diag(prior.precision)
    )
    v = batched_matvec(inverse.T, batched_matvec(inverse, prior.score - batched_matvec(scaled, vector)) + z)
    log_density = -0.5 * (v[partition.coefficient_count :] ** 2).sum()
    free = origin.free + origin.is_free * v[: partition.coefficient_count]
    return DenseDraw(vector + jnp.pad(batched_matvec(scale, v), (0, 1)), free, log_density, log_determinant)


def _expand_scale(scale: Array, level_factor: LevelMatrix | None, level_count: int) -> Array:
    """Return the matrix from a factor's independent standardised effects, as one vector, to its effects."""
    between_levels: Array = np.eye(level_count)
    if level_factor is not None:
        between_levels = jnp.where(level_factor.is_related[..., None], level_factor.matrix, between_levels)
    elif scale.ndim == 2:
        return jnp.kron(scale, between_levels)
    blocks = jnp.atleast_3d(scale)[..., None] * between_levels
    return blocks.swapaxes(1, 2).reshape(len(scale) * level_count, -1)
