"""The rules that select each block's solver, from the problem's sizes and structure alone."""

from brmx.compilation.padding import compute_padded_size
from brmx.inference.partition import MAX_DENSE_SIZE, BlockPartition, has_eigenbasis, has_separable_levels
from brmx.inference.solvers.base import DenseBlockSolver, SparseBlockSolver
from brmx.inference.solvers.block_diagonal import BlockDiagonalSolver
from brmx.inference.solvers.dense import DenseSolver
from brmx.inference.solvers.eigenbasis import EigenbasisSolver
from brmx.inference.solvers.fixed import FixedSolver
from brmx.inference.solvers.sandwich import SandwichSolver
from brmx.inference.solvers.schur import SchurSolver
from brmx.latent.priors import IidPrior
from brmx.latent.problem import LatentGaussianProblem

MAX_UNCERTAIN_LEVELS = 128  # more levels determine a factor's covariance closely
MAX_SCHUR_COST = 300_000  # multiplications
MAX_DENSE_SIZE_WITH_JACOBIAN = 160  # refactorising pays for longer if the coefficients' scale is unknown


def select_dense_solver(problem: LatentGaussianProblem, partition: BlockPartition) -> type[DenseBlockSolver]:
    if _needs_schur_complement(problem, partition):
        return SchurSolver
    if _needs_sandwich(problem, partition):
        return SandwichSolver
    return DenseSolver if _needs_refactorizing(problem, partition) else FixedSolver


def select_sparse_solver(problem: LatentGaussianProblem, factor: int) -> type[SparseBlockSolver]:
    return EigenbasisSolver if has_eigenbasis(problem.factors[factor].prior) else BlockDiagonalSolver


def _needs_schur_complement(problem: LatentGaussianProblem, partition: BlockPartition) -> bool:
    size = partition.dense_size
    if len(partition.sparse_factors) != 1 or size == 0:
        return False
    (factor,) = partition.sparse_factors
    effect_count, level_count = partition.shapes[factor]
    is_cheap = effect_count * level_count * size**2 <= MAX_SCHUR_COST and size <= MAX_DENSE_SIZE
    is_worthwhile = (
        is_cheap and _has_uncertain_scale(problem, factor)
    ) or level_count == compute_padded_size(1)
    return is_worthwhile and has_separable_levels(problem, factor)


def _needs_sandwich(problem: LatentGaussianProblem, partition: BlockPartition) -> bool:
    return 0 < partition.dense_size <= MAX_DENSE_SIZE and any(
        _has_uncertain_scale(problem, factor)
        for factor in partition.sparse_factors
        if not isinstance(problem.factors[factor].prior, IidPrior) or problem.rows.factors[factor].has_members
    )


def _needs_refactorizing(problem: LatentGaussianProblem, partition: BlockPartition) -> bool:
    parameters, size = problem.parameters, partition.dense_size
    scales_with_noise = (
        problem.likelihood.has_precision and not partition.sparse_factors and 0 < size <= MAX_DENSE_SIZE
    )
    # A fixed map cannot follow coefficients that mix several free ones, so the limit leaves those out.
    scales_with_jacobian = (
        parameters.has_coefficient_jacobian
        and size - parameters.mixed_coefficient_count <= MAX_DENSE_SIZE_WITH_JACOBIAN
    )
    return bool(partition.dense_factors) or scales_with_noise or scales_with_jacobian


def _has_uncertain_scale(problem: LatentGaussianProblem, factor: int) -> bool:
    """Tell whether a factor's covariance may lie far from its mode. Many related levels can count as few."""
    level_count, prior = problem.factors[factor]
    return level_count <= MAX_UNCERTAIN_LEVELS or prior.covariance is not None
