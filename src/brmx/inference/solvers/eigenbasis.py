"""Whiten related levels in the basis that makes them independent under both the prior and the data."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp

from brmx.arrays import Array
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.solvers.base import Factorization, SparseBlockSolver, SparseDraw
from brmx.inference.solvers.block_diagonal import factorize_levels, whiten_levels
from brmx.inference.solvers.factor_products import FactorProducts, LevelMatrix, get_mode_coupling


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EigenbasisSolver(SparseBlockSolver):
    products: FactorProducts  # in the basis, except for those with earlier sparse blocks
    basis: LevelMatrix

    @classmethod
    def setup(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        (f,), design = factors, approximation.design
        cross_products, basis, indices = (
            approximation.factor_products[f],
            approximation.mode.bases[f],
            design.get_sparse_slice(f),
        )
        residual, response = get_mode_coupling(
            design, cross_products, approximation.equations.sparse_response, f
        )
        products = FactorProducts.from_products(design, cross_products, f).decouple_levels(
            basis.compute_diagonal_blocks(cross_products.sparse[indices, indices]),
            basis.project_scores(residual),
            basis.convert_to_coordinates(response),
        )
        return cls(products, LevelMatrix(basis.matrix, basis.covariance.is_related[:, None]))

    def factorize(self, scale: Array, precision: Array) -> Factorization:
        return factorize_levels(self.products, scale, precision)

    def transform(
        self, factorization: Factorization, precision: Array, dense: Array, earlier: list[Array], z: Array
    ) -> SparseDraw:
        score = self.products.compute_dense_score(dense)
        if earlier:
            score += self.basis.apply_transpose(
                self.products.subtract_earlier(jnp.zeros_like(score), earlier)
            )
        draw = whiten_levels(factorization, precision * score, z)
        return draw._replace(effects=self.basis.apply(draw.effects))
