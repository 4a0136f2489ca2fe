"""The posterior's log-density in whitened coordinates, where it is close to standard normal."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, PyTree, Scalar, Values
from brmx.inference.gaussian import SufficientStatistics
from brmx.inference.likelihood import ParameterValues, RowChunks, build_log_likelihood
from brmx.inference.partition import BlockPartition
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.smoothing import GradientSmoothing
from brmx.inference.solvers.base import Conditioning, DenseBlockSolver, ExpansionPoint, SparseBlockSolver
from brmx.inference.solvers.selection import select_dense_solver, select_sparse_solver
from brmx.latent.priors import LatentPrior
from brmx.latent.problem import LatentGaussianProblem


class DensityInputs(NamedTuple):
    """Every array that the density reads."""

    prior_parameters: PyTree
    latent_priors: tuple[LatentPrior, ...]
    origin: ExpansionPoint
    dense_solver: DenseBlockSolver
    sparse_solvers: tuple[SparseBlockSolver, ...]
    statistics: SufficientStatistics | None  # a conjugate model has these in place of `row_sets`
    row_sets: tuple[RowChunks, ...]
    smoothing: GradientSmoothing | None

    @classmethod
    def from_approximation(
        cls, approximation: QuadraticApproximation, row_sets: tuple[RowChunks, ...]
    ) -> Self:
        problem, partition, free = (
            approximation.problem,
            approximation.design.partition,
            approximation.mode.free,
        )
        return cls(
            problem.parameters.prior_parameters,
            approximation.design.priors,
            ExpansionPoint(
                approximation.hyper.compute_coefficients(free), free, problem.parameters.is_free.astype(float)
            ),
            select_dense_solver(problem, partition).setup(approximation, partition.dense_factors),
            tuple(
                select_sparse_solver(problem, f).setup(approximation, (f,)) for f in partition.sparse_factors
            ),
            SufficientStatistics.from_approximation(approximation) if partition.is_conjugate else None,
            row_sets,
            GradientSmoothing() if problem.likelihood.supports_smoothing else None,
        )


class Draw(NamedTuple):
    """The parameters that a point in the whitened coordinates stands for."""

    values: Values
    effects: tuple[Array, ...]  # each factor's (effects, padded levels)
    log_density: Scalar  # of the rows and the standardised effects, without `compute_omitted_constant`


def build_whitened_density(
    problem: LatentGaussianProblem, partition: BlockPartition, inputs: DensityInputs
) -> Callable[[Array, Array, Array], tuple[Array, Draw]]:
    """Return the function from (unconstrained hyperparameters, z, noise) to the log-density and the draw.

    `z` holds the other sampled coordinates. The effects that are integrated out are drawn from `noise`.
    """
    parameters, sparse_factors = problem.parameters, partition.sparse_factors
    likelihoods = [build_log_likelihood(problem, chunks, inputs.smoothing) for chunks in inputs.row_sets]

    def compute_density(unconstrained: Array, z: Array, noise: Array) -> tuple[Array, Draw]:
        hyper = parameters.constrain(unconstrained, inputs.prior_parameters)
        z, auxiliary = _separate_auxiliary_variables(z, partition)
        levels = [
            prior.compute_scales(hyper.scales[f], hyper.degrees_of_freedom[f], auxiliary.get(f))
            for f, prior in enumerate(inputs.latent_priors)
        ]
        scales = [level_scales.scale for level_scales in levels]
        factorizations = [
            solver.factorize(scales[f], hyper.precision)
            for f, solver in zip(sparse_factors, inputs.sparse_solvers, strict=True)
        ]
        conditioning = Conditioning(
            partition, inputs.origin, hyper, scales, inputs.sparse_solvers, factorizations
        )
        dense = inputs.dense_solver.transform(conditioning, z[: partition.dense_size])
        values = parameters.insert_coefficients(hyper.values, dense.free)
        log_density = sum(level_scales.log_density for level_scales in levels) + dense.log_density
        log_jacobian = sum(level_scales.log_jacobian for level_scales in levels) + (
            hyper.log_jacobian - dense.log_determinant
        )

        effects = _split_by_factor(
            dense.vector[partition.coefficient_count : -1], partition, partition.dense_factors
        )
        sparse_z = _split_by_factor(
            jnp.concatenate([z[partition.dense_size :], noise]), partition, sparse_factors
        )
        earlier: list[Array] = []
        for f, solver, factorization in zip(
            sparse_factors, inputs.sparse_solvers, factorizations, strict=True
        ):
            block = solver.transform(factorization, hyper.precision, dense.vector, earlier, sparse_z[f])
            effects[f] = block.effects
            earlier.append(block.effects)
            is_integrated = partition.is_conjugate and f == sparse_factors[-1]
            log_density += block.log_marginal_ratio if is_integrated else block.log_density
            log_jacobian -= factorization.log_determinant

        ordered = tuple(effects[f] for f in sorted(effects))
        if inputs.statistics is not None:
            log_density += inputs.statistics.compute_log_likelihood(
                hyper.precision, dense.vector, earlier[:-1]
            )
        point = ParameterValues(values, hyper.compute_coefficients(dense.free), ordered)
        log_density = sum((likelihood(point) for likelihood in likelihoods), log_density)
        # Integrated effects have the density of their noise, given all else.
        draw = Draw(values, ordered, log_density - 0.5 * (noise**2).sum())
        return log_density + log_jacobian + parameters.log_prior(values, inputs.prior_parameters), draw

    return compute_density


def compute_omitted_constant(problem: LatentGaussianProblem, partition: BlockPartition) -> float:
    """Return the constant that `Draw.log_density` lacks: the effects' and a conjugate likelihood's."""
    effect_count = sum(
        shape[0] * factor.level_count for shape, factor in zip(partition.shapes, problem.factors, strict=True)
    )
    constant = -effect_count * np.log(2 * np.pi) / 2
    if partition.is_conjugate and problem.likelihood.convert_to_gaussian:
        by_row = problem.likelihood.convert_to_gaussian(problem.rows.data).log_constant
        constant += (by_row if problem.included is None else by_row[problem.included]).sum()
    return constant


def _separate_auxiliary_variables(z: Array, partition: BlockPartition) -> tuple[Array, dict[int, Array]]:
    factors = partition.auxiliary_factors
    if not factors:
        return z, {}
    sizes = [
        partition.coupled_size - partition.hyperparameter_count,
        *(partition.shapes[f][1] for f in factors),
    ]
    before, *auxiliary, after = jnp.split(z, np.cumsum(sizes))
    return jnp.concatenate([before, after]), dict(zip(factors, auxiliary, strict=True))


def _split_by_factor(vector: Array, partition: BlockPartition, factors: tuple[int, ...]) -> dict[int, Array]:
    ends = [partition.count_effects(factors[:index]) for index in range(len(factors) + 1)]
    return {
        f: vector[ends[index] : ends[index + 1]].reshape(partition.shapes[f])
        for index, f in enumerate(factors)
    }
