"""`ConditionalSolver`: the map from standard normal numbers to one block of coefficients and effects.

Approximate the log-likelihood by g' u - u' A u / 2. Given the hyperparameters and all earlier blocks, a
block's effects u = L v then have

    P = I + L' A L = R R',   b = L' (g - A_earlier u_earlier),   v = R^-T (R^-1 b + z),

with z standard normal. The map from z is a bijection whatever A and g are, and its Jacobian is counted,
so a poor approximation costs speed and never correctness.

A solver is a pytree. Its `setup` runs on the host, and its other methods are traced.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, Scalar
from brmx.inference.partition import BlockPartition
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.latent.problem import Hyperparameters


class ExpansionPoint(NamedTuple):
    """The coefficients at which the likelihood was approximated. Each field is (coefficients,)."""

    coefficients: Array
    free: Array
    is_free: Array  # as floats


class Factorization(NamedTuple):
    """A sparse block's Cholesky factor at given hyperparameters."""

    inverse_cholesky: Array  # R^-1, (effects, effects, levels)
    whitened_scale: Array  # R^-1 L', likewise
    log_determinant: Array  # of R, summed over the levels


class Conditioning(NamedTuple):
    """What every block is conditioned on."""

    partition: BlockPartition
    origin: ExpansionPoint
    hyper: Hyperparameters
    scales: list[Array]  # each factor's L, with a last axis of levels if they differ
    sparse_solvers: tuple[SparseBlockSolver, ...]
    factorizations: list[Factorization]  # of the sparse blocks

    def build_dense_vector(self, free: Array) -> Array:
        """Return `DenseDraw.vector` for these free coefficients, with all effects at zero."""
        offsets = self.hyper.compute_coefficients(free) - self.origin.coefficients
        return jnp.concatenate([offsets, np.zeros(self.partition.dense_effect_count), -np.ones(1)])


class DenseDraw(NamedTuple):
    vector: Array  # (dense size + 1,): the coefficients less the expansion point's, the effects, and -1
    free: Array  # (coefficients,)
    log_density: Scalar  # of the standardised effects
    log_determinant: Scalar  # of R


class SparseDraw(NamedTuple):
    effects: Array  # (effects, levels)
    log_density: Array  # of the standardised effects
    log_marginal_ratio: Array  # the likelihood with the block integrated out, over that at zero, times |R|


class ConditionalSolver(ABC):
    """What the solvers of the dense block and of the sparse blocks have in common."""

    @classmethod
    @abstractmethod
    def setup(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        """Compute all that does not depend on the hyperparameters, for the block that holds `factors`."""

    def compute_constant_log_jacobian(self, is_free: np.ndarray) -> float:
        """Return the term that `transform` omits, because it does not vary within a fit."""
        return 0.0


class DenseBlockSolver(ConditionalSolver):
    """Whitens the coefficients and the smallest factors, with the sparse blocks integrated out."""

    is_refactorized: ClassVar[bool] = True  # whether each gradient needs a Cholesky factorisation

    @abstractmethod
    def transform(self, conditioning: Conditioning, z: Array) -> DenseDraw:
        """Map `z` of (dense size,) to the block."""


class SparseBlockSolver(ConditionalSolver):
    """Whitens one factor, given the dense block and the earlier sparse blocks."""

    @abstractmethod
    def factorize(self, scale: Array, precision: Array) -> Factorization:
        """Factorise P for `scale` of (effects, effects) or (effects, effects, levels)."""

    @abstractmethod
    def transform(
        self, factorization: Factorization, precision: Array, dense: Array, earlier: list[Array], z: Array
    ) -> SparseDraw:
        """Map `z` of (effects, levels) to the block, given `DenseDraw.vector` and the earlier effects."""
