"""Whiten a factor level by level. This is exact where the levels are independent given all else."""

from dataclasses import dataclass
from typing import Self

import jax

from brmx.arrays import Array
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.solvers.base import Factorization, SparseBlockSolver, SparseDraw
from brmx.inference.solvers.factor_products import FactorProducts, LevelMatrix, get_mode_coupling
from brmx.inference.solvers.linalg import (
    batched_matmul,
    batched_matvec,
    build_identity,
    compute_inverse_cholesky,
    transpose,
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BlockDiagonalSolver(SparseBlockSolver):
    products: FactorProducts
    decorrelation: LevelMatrix | None = None  # the inverse Cholesky factor of a covariance between levels

    @classmethod
    def setup(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        (f,), design = factors, approximation.design
        cross_products = approximation.factor_products[f]
        products = FactorProducts.from_products(design, cross_products, f)
        if design.rows.factors[f].has_members:
            coupling = get_mode_coupling(design, cross_products, approximation.equations.sparse_response, f)
            products = products.decouple_levels(products.diagonal_blocks, *coupling)
        if (basis := design.prior_bases.get(f)) is None:
            return cls(products)
        return cls(products, LevelMatrix(basis.inverse_cholesky, basis.covariance.is_related[:, None]))

    def factorize(self, scale: Array, precision: Array) -> Factorization:
        return factorize_levels(self.products, scale, precision)

    def transform(
        self, factorization: Factorization, precision: Array, dense: Array, earlier: list[Array], z: Array
    ) -> SparseDraw:
        score = precision * self.products.compute_score(dense, earlier)
        return whiten_levels(factorization, score, z, self.decorrelation)


def factorize_levels(products: FactorProducts, scale: Array, precision: Array) -> Factorization:
    # L is never inverted: it becomes singular as a standard deviation nears zero.
    scale = scale[..., None] if scale.ndim == 2 else scale
    information = precision * batched_matmul(
        transpose(scale), batched_matmul(products.diagonal_blocks, scale)
    )
    inverse, log_determinant = compute_inverse_cholesky(build_identity(information) + information)
    return Factorization(inverse, batched_matmul(inverse, transpose(scale)), log_determinant)


def whiten_levels(
    factorization: Factorization, score: Array, z: Array, decorrelation: LevelMatrix | None = None
) -> SparseDraw:
    """Draw each level's effects, given `score` and `z` of (effects, levels)."""
    mean = batched_matvec(factorization.whitened_scale, score)
    effects = batched_matvec(transpose(factorization.whitened_scale), mean + z)
    standardized = batched_matvec(transpose(factorization.inverse_cholesky), mean + z)
    if decorrelation is not None:
        standardized = decorrelation.apply(standardized)
    return SparseDraw(effects, -0.5 * (standardized**2).sum(), 0.5 * (mean**2).sum())
