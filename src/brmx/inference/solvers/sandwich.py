"""Let the dense block's covariance follow the sparse blocks' scales, where no Schur complement is cheap.

The mode estimates the dense block by a fixed linear function of the data. That estimator's sandwich
covariance is linear in the noise's variance and in each factor's covariance, and is always positive
definite. Without it, related levels leave a funnel between their standard deviation and the coefficients.
"""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.solvers.base import Conditioning, DenseBlockSolver, DenseDraw
from brmx.inference.solvers.dense import DensePrior, whiten_dense_block
from brmx.inference.solvers.linalg import batched_matmul, compute_inverse_cholesky

MIN_EIGENVALUE = 1e-8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SandwichSolver(DenseBlockSolver):
    """Its covariances are in coordinates where the estimator has unit covariance at the mode."""

    prior: DensePrior
    coordinates: Array  # (dense size, dense size + 1); the last column is the estimate
    noise_covariance: Array  # (dense size, dense size), at unit precision
    factor_covariances: tuple[
        Array, ...
    ]  # (effects, effects, dense size, dense size), per unit of covariance

    @classmethod
    def setup(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        design, precision, bases = (
            approximation.design,
            approximation.hyper.precision,
            approximation.mode.bases,
        )
        products, response = approximation.equations.products, approximation.equations.sparse_response
        scores = precision * (products.coupling - products.sparse @ response)
        marginal = precision * (products.dense - products.coupling.T @ response)
        noise = marginal - response.T @ scores
        marginal, noise = (marginal + marginal.T) / 2, (noise + noise.T) / 2

        unit = np.maximum(np.diag(marginal)[:-1], 1e-200) ** -0.5
        eigenvalues, vectors = np.linalg.eigh(marginal[:-1, :-1] * np.outer(unit, unit))
        is_identified = eigenvalues > MIN_EIGENVALUE
        estimator = (
            (is_identified / np.sqrt(np.maximum(eigenvalues, MIN_EIGENVALUE)))[:, None] * vectors.T * unit
        )
        fractions, axes = np.linalg.eigh(estimator @ noise[:-1, :-1] @ estimator.T + np.diag(~is_identified))

        factor_covariances = []
        for f in design.partition.sparse_factors:
            factor_scores = scores[design.get_sparse_slice(f)]
            factor_scores = bases[f].project_scores(factor_scores) if f in bases else factor_scores
            loadings = factor_scores.reshape(*design.partition.shapes[f], -1)[..., :-1] @ estimator.T
            factor_covariances.append(loadings.swapaxes(1, 2)[:, None] @ loadings)
        return cls(
            DensePrior.from_approximation(approximation, factors),
            estimator @ marginal[:-1],
            precision * (axes * np.clip(fractions, MIN_EIGENVALUE, 1)) @ axes.T,
            tuple(factor_covariances),
        )

    def transform(self, conditioning: Conditioning, z: Array) -> DenseDraw:
        hyper = conditioning.hyper
        covariance = self.noise_covariance / hyper.precision
        for f, per_unit in zip(conditioning.partition.sparse_factors, self.factor_covariances, strict=True):
            scale = jnp.atleast_3d(hyper.scales[f])
            mean_covariance = (scale[:, None] * scale).sum(2).mean(-1)  # over any strata
            covariance += (mean_covariance[..., None, None] * per_unit).sum((0, 1))
        whitened = batched_matmul(compute_inverse_cholesky(covariance)[0], self.coordinates)
        return whiten_dense_block(conditioning, self.prior, batched_matmul(whitened.T, whitened), z)
