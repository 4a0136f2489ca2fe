"""Centre the sampler's coordinates at the mode, found for the effects and the hyperparameters in turn."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from brmx.inference.approximation.mode_search import find_minimum
from brmx.inference.approximation.pirls import PirlsSolver
from brmx.inference.cost import estimate_transition_cost
from brmx.inference.density import DensityInputs, Draw, compute_omitted_constant
from brmx.inference.likelihood import RowChunks, partition_by_censoring
from brmx.inference.partition import BlockPartition
from brmx.inference.potential import Potential, PotentialEvaluator, PotentialInputs
from brmx.inference.quadratic.equations import QuadraticApproximation
from brmx.inference.transforms.hyperparameters import SLOPE_AT_ORIGIN, HyperparameterTransform
from brmx.inference.transforms.preconditioner import Preconditioner
from brmx.latent.compression import compress_rows
from brmx.latent.problem import LatentGaussianProblem
from brmx.latent.samples import Samples

MAX_ROUNDS = 15  # most models converge in three; effects on a scale parameter can take ten
MAX_UNSPLIT_OPERATIONS = 1_000_000  # with fewer, a second density takes longer to compile than it saves
OBJECTIVE_TOLERANCE = 1.0  # a round that gains less log-density than this is the last


@dataclass(frozen=True)
class Initialization[E: PotentialEvaluator]:
    """With `inputs` and `preconditioner`, the potential is roughly that of a standard normal."""

    potential: Potential
    evaluator: E
    inputs: PotentialInputs
    preconditioner: Preconditioner
    draw_template: Draw
    transition_cost: int

    def build_samples(self, draws: np.ndarray, statistics: dict[str, np.ndarray], warmup: int) -> Samples:
        """Unpack `draws`, whose first axis is that of `HMCState.draw` and whose others count draws."""
        problem, (leaves, tree) = self.potential.problem, jax.tree.flatten(self.draw_template)
        parts = np.split(draws, np.cumsum([leaf.size for leaf in leaves])[:-1])
        draw = jax.tree.unflatten(
            tree, [part.reshape(*leaf.shape, -1) for part, leaf in zip(parts, leaves, strict=True)]
        )
        effects = tuple(
            padded[:, : factor.level_count]
            for padded, factor in zip(draw.effects, problem.factors, strict=True)
        )
        return Samples(
            values=draw.values,
            effects=effects[: problem.group_factor_count],
            statistics={name: array.ravel() for name, array in statistics.items()},
            warmup=warmup,
            latents=effects[problem.group_factor_count :],
            partial_log_density=draw.log_density
            + compute_omitted_constant(problem, self.potential.partition),
        )


def initialize_sampler[E: PotentialEvaluator](
    problem: LatentGaussianProblem,
    seed: np.random.SeedSequence,
    compile_evaluator: Callable[[Potential, PotentialInputs, Draw], E],
) -> Initialization[E]:
    """Find the mode. `compile_evaluator` gets the potential, and examples of its inputs and of a draw."""
    partition, parameters = BlockPartition.from_problem(problem), problem.parameters
    rows, counts = compress_rows(problem.rows, problem.included, partition.couples_rows)
    solver = PirlsSolver(problem, partition, rows, counts)
    row_sets = _build_row_sets(solver)

    def build_inputs(approximation: QuadraticApproximation, origin: np.ndarray) -> PotentialInputs:
        shift = HyperparameterTransform.from_parameters(parameters, origin).create_shift()
        return jax.device_put(
            PotentialInputs(DensityInputs.from_approximation(approximation, row_sets), shift)
        )

    origin = parameters.initial_hyperparameters
    approximation = solver.find_conditional_mode(origin, solver.create_initial_estimate())
    potential, inputs = Potential(problem, partition), build_inputs(approximation, origin)
    template = Draw(approximation.hyper.values, tuple(map(np.empty, partition.shapes)), np.zeros(()))
    evaluator = compile_evaluator(potential, inputs, template)

    count, size = partition.hyperparameter_count, partition.sampled_size
    identity = jax.device_put(Preconditioner.from_diagonal(np.ones(size), partition))
    # At z = 0 every row would look better fitted than in a typical draw, and the noise too small.
    z = (np.random.default_rng(seed).standard_normal(size) * partition.build_unpadded_mask(problem)[:size])[
        count:
    ]

    def evaluate_objective(offset: np.ndarray) -> tuple[float, np.ndarray]:
        state = evaluator.evaluate(inputs, identity, np.concatenate([offset, z]))
        # A zero gradient keeps the Hessian finite beside a boundary of the support.
        return float(state.potential), state.gradient[:count] if np.isfinite(state.potential) else np.zeros(
            count
        )

    for _ in range(MAX_ROUNDS):
        offset, hessian, improvement = find_minimum(evaluate_objective, np.zeros(count))
        if offset.any():
            origin = origin + offset
            approximation = solver.find_conditional_mode(origin, approximation.mode)
            inputs = build_inputs(approximation, origin)
        if not improvement > OBJECTIVE_TOLERANCE:
            break

    scale = np.ones(size)
    scale[:count] = np.minimum(np.diag(hessian) ** -0.5, 1.0)
    scale[:count][parameters.is_log_sd] /= SLOPE_AT_ORIGIN
    transform = HyperparameterTransform.from_parameters(parameters, origin)
    inputs = inputs._replace(hyperparameter_transform=jax.device_put(transform))
    cost = estimate_transition_cost(inputs, solver.density.operation_count, partition)
    return Initialization(
        potential, evaluator, inputs, Preconditioner.from_diagonal(scale, partition), template, cost
    )


def _build_row_sets(solver: PirlsSolver) -> tuple[RowChunks, ...]:
    problem, partition = solver.problem, solver.design.partition
    if partition.is_conjugate:
        return ()
    parts = [(solver.design.rows, solver.counts)]
    is_costly = solver.density.operation_count > MAX_UNSPLIT_OPERATIONS
    if problem.likelihood.censoring_indicators and is_costly and not partition.couples_rows:
        parts = partition_by_censoring(problem)
    return jax.device_put(
        tuple(RowChunks.from_rows(rows, counts, partition.count_chunks(len(rows))) for rows, counts in parts)
    )
