"""Whiten the coefficients by one linear map that is fixed at the mode, so a gradient factorises nothing."""

from dataclasses import dataclass
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from brmx.arrays import Array
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.solvers.base import Conditioning, DenseBlockSolver, DenseDraw


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FixedSolver(DenseBlockSolver):
    """Only each coefficient's own scale follows the hyperparameters, through the coefficient Jacobian."""

    is_refactorized: ClassVar[bool] = False

    response: Array  # (coefficients, coefficients + 1): to a change of the bounded coefficients, and to -1
    covariance_factor: Array  # (coefficients, coefficients)
    bounded_coefficients: Array  # `Hyperparameters.coefficients` at the mode
    jacobian_norms: Array | None = None  # at the mode
    information: Array | None = None  # of the rows about each coefficient, with the others integrated out

    @classmethod
    def setup(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        assert not factors
        hyper, equations = approximation.hyper, approximation.equations
        jacobian = hyper.build_jacobian_matrix(approximation.problem.parameters.is_free.astype(float))
        products = jacobian.T @ (hyper.precision * equations.marginal_products[:-1])
        max_information = np.abs(np.diag(products[:, :-1] @ jacobian))
        products[:, -1] += equations.prior_score
        factor = equations.covariance_factor
        response = -factor @ (factor.T @ products)
        if hyper.coefficient_jacobian is None:
            return cls(response, factor, hyper.coefficients)
        # A coefficient with a Jacobian has a standard normal prior.
        norms = np.maximum(hyper.jacobian_norms, 1e-100)
        information = np.clip(1 / (np.square(factor).sum(1) + 1e-300) - 1, 0, max_information) / norms**2
        return cls(response, factor, hyper.coefficients, norms, information)

    def transform(self, conditioning: Conditioning, z: Array) -> DenseDraw:
        hyper, mode = conditioning.hyper, conditioning.origin.free
        step = (
            self.response @ jnp.append(hyper.coefficients - self.bounded_coefficients, -1.0)
            + self.covariance_factor @ z
        )
        if self.jacobian_norms is None or self.information is None:
            return DenseDraw(conditioning.build_dense_vector(mode + step), mode + step, 0.0, 0.0)
        norms = hyper.jacobian_norms
        precision_ratio = (1 + norms**2 * self.information) / (1 + self.jacobian_norms**2 * self.information)
        free = mode / self.jacobian_norms * norms / precision_ratio + step * lax.rsqrt(precision_ratio)
        return DenseDraw(
            conditioning.build_dense_vector(free), free, 0.0, 0.5 * jnp.log(precision_ratio).sum()
        )

    def compute_constant_log_jacobian(self, is_free: np.ndarray) -> float:
        return np.linalg.slogdet(np.asarray(self.covariance_factor)[np.ix_(is_free, is_free)])[1]
