"""Integrate the only sparse block out of the dense block at each gradient, by a Schur complement."""

from dataclasses import dataclass
from typing import Self

import jax

from brmx.arrays import Array
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.solvers.base import Conditioning, DenseBlockSolver, DenseDraw
from brmx.inference.solvers.block_diagonal import BlockDiagonalSolver
from brmx.inference.solvers.dense import DensePrior, whiten_dense_block
from brmx.inference.solvers.eigenbasis import EigenbasisSolver
from brmx.inference.solvers.linalg import batched_matmul


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SchurSolver(DenseBlockSolver):
    prior: DensePrior
    products: Array  # (dense size + 1, dense size + 1), per unit of precision, given the sparse block

    @classmethod
    def setup(cls, approximation: QuadraticApproximation, factors: tuple[int, ...]) -> Self:
        return cls(
            DensePrior.from_approximation(approximation, factors), approximation.equations.products.dense
        )

    def transform(self, conditioning: Conditioning, z: Array) -> DenseDraw:
        (solver,), (factorization,) = conditioning.sparse_solvers, conditioning.factorizations
        assert isinstance(solver, BlockDiagonalSolver | EigenbasisSolver)
        precision = conditioning.hyper.precision
        whitened = (factorization.whitened_scale[None] * solver.products.with_dense[:, None]).sum(2)
        whitened = precision * whitened.reshape(len(self.products), -1)
        complement = precision * self.products - batched_matmul(whitened, whitened.T)
        return whiten_dense_block(conditioning, self.prior, complement, z)
