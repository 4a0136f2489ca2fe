"""The exact log-likelihood of a Gaussian response from cross-products, so that a gradient reads no rows."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.solvers.factor_products import FactorProducts
from brmx.inference.solvers.linalg import batched_matvec


class SufficientStatistics(NamedTuple):
    """The cross-products of all blocks but the last, whose solver already holds exact ones."""

    dense: Array  # (dense size + 1, dense size + 1); the corner is the residual sum of squares at the mode
    factors: tuple[FactorProducts, ...]
    observation_count: Array

    @classmethod
    def from_approximation(cls, approximation: QuadraticApproximation) -> Self:
        design, equations, mode = approximation.design, approximation.equations, approximation.mode
        convert_to_gaussian = approximation.problem.likelihood.convert_to_gaussian
        assert convert_to_gaussian is not None
        rows, coefficients = (
            convert_to_gaussian(design.rows.data),
            approximation.hyper.compute_coefficients(mode.free),
        )
        (predictor,) = design.rows.predictors(coefficients, design.split_effects(np.zeros_like(mode.effects)))
        dense = equations.products.dense.copy()
        dense[-1, -1] = equations.derivatives.weights.diagonal() @ (rows.response - predictor) ** 2
        factors = [
            FactorProducts.from_products(design, equations.products, f)
            for f in design.partition.sparse_factors[:-1]
        ]
        return cls(dense, tuple(factors), (approximation.counts * rows.power).sum())

    def compute_log_likelihood(self, precision: Array, dense: Array, effects: list[Array]) -> Array:
        """Return it with the last block's effects at zero, given `DenseDraw.vector` and the other effects."""
        squares = dense @ self.dense @ dense
        for index, (products, effect) in enumerate(zip(self.factors, effects, strict=True)):
            gradient = batched_matvec(products.diagonal_blocks, effect) - 2 * products.compute_score(
                dense, effects[:index]
            )
            squares += (effect * gradient).sum()
        return 0.5 * (self.observation_count * jnp.log(precision) - precision * squares)
