"""The posterior's normalising constant, by bridge sampling in the sampler's nearly normal coordinates.

The result omits only constants of the prior, which are the same for every subset of a model's rows.
"""

import numpy as np

from brmx.inference.bridge import Estimate, estimate_log_ratio
from brmx.inference.density import compute_omitted_constant
from brmx.inference.mcmc.chains import Chains
from brmx.inference.mcmc.program import KernelConfig

BRIDGE_DRAWS = 1000  # as many again fit the proposal
MAX_FITTED_DIMENSION = 40  # later coordinates are nearer to standard normal than 1,000 draws can tell


def estimate_log_normalizer(chains: Chains, max_depth: int, seed: np.random.SeedSequence) -> Estimate:
    """Continue the warmed-up `chains`, and bridge from their draws to a normal distribution."""
    is_sampled = chains.unpadded_mask[: chains.partition.sampled_size]
    with chains:
        buffers = [chains.record(KernelConfig(-(-BRIDGE_DRAWS // chains.count), max_depth)) for _ in range(2)]
    training, positions = (np.concatenate(buffer.position)[:BRIDGE_DRAWS, is_sampled] for buffer in buffers)
    log_densities = buffers[1].split_statistics().lp.ravel()[:BRIDGE_DRAWS]

    dimension = min(positions.shape[1], MAX_FITTED_DIMENSION)
    mean = training[:, :dimension].mean(0)
    centred = training[:, :dimension] - mean
    factor = np.linalg.cholesky((centred.T @ centred + np.eye(dimension)) / BRIDGE_DRAWS)
    log_constant = np.log(np.diag(factor)).sum() + positions.shape[1] * np.log(2 * np.pi) / 2

    positions[:, :dimension] = np.linalg.solve(factor, (positions[:, :dimension] - mean).T).T
    at_posterior_draws = log_densities + np.square(positions).sum(1) / 2
    normals = np.random.default_rng(seed).standard_normal(positions.shape)
    proposals = np.zeros((BRIDGE_DRAWS, len(is_sampled)))
    proposals[:, is_sampled] = np.hstack([mean + normals[:, :dimension] @ factor.T, normals[:, dimension:]])
    potentials = [
        chains.kernel.evaluate(chains.inputs, chains.preconditioner, proposal).potential
        for proposal in proposals
    ]
    at_proposals = np.square(normals).sum(1) / 2 - potentials

    value, error = estimate_log_ratio(at_posterior_draws, at_proposals)
    return Estimate(value + log_constant + _sum_omitted_constants(chains, is_sampled), error)


def _sum_omitted_constants(chains: Chains, is_sampled: np.ndarray) -> float:
    """Return the constant terms of the log-density that the potential omits and that depend on the rows."""
    problem, density = chains.kernel.potential.problem, chains.inputs.density
    scale, _, eigenvalue_offsets = map(np.asarray, chains.preconditioner.linear)
    total = np.log(scale[is_sampled]).sum() + np.log1p(eigenvalue_offsets).sum()
    for solver in (density.dense_solver, *density.sparse_solvers):
        total += solver.compute_constant_log_jacobian(problem.parameters.is_free)
    return float(total + compute_omitted_constant(problem, chains.partition))
