"""Newton's equations for the coefficients and effects, and the approximation at their solution."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from brmx.inference.quadratic.basis import LevelBasis
from brmx.inference.quadratic.conjugate_gradients import solve_sparse_blocks
from brmx.inference.quadratic.design import CrossProducts, StackedDesign
from brmx.latent.problem import Hyperparameters, LatentGaussianProblem

RIDGE = 1e-12


class ModeEstimate(NamedTuple):
    """The state of the search for the mode of the coefficients and effects."""

    free: np.ndarray  # (coefficients,)
    effects: np.ndarray  # (effects of all factors,)
    standard_errors: np.ndarray  # of `free`, which set the width of finite differences
    jacobian_norms: np.ndarray | None  # those of the hyperparameters at which it was found
    bases: dict[int, LevelBasis]  # of the sparse blocks with related levels


class Derivatives(NamedTuple):
    """The derivatives at an estimate. Those of the stacked rows are per unit of precision."""

    weights: sparse.csr_array  # (rows, rows)
    scores: np.ndarray  # (rows,)
    prior_precision: np.ndarray  # (coefficients,)
    prior_score: np.ndarray  # (coefficients,)


class NormalEquations(NamedTuple):
    """Newton's equations at one estimate, and their solution. Products are per unit of precision."""

    derivatives: Derivatives
    products: CrossProducts
    marginal_products: np.ndarray  # like `products.dense`, with the sparse blocks integrated out
    prior_precision: np.ndarray  # (dense size,)
    prior_score: np.ndarray  # (dense size,)
    covariance_factor: np.ndarray  # (coefficients, dense size), of the free coefficients' marginal
    free_step: np.ndarray
    effects: np.ndarray  # the solution
    sparse_response: np.ndarray  # (sparse size, dense size + 1): to minus the dense block, and to D' r
    expected_improvement: float  # of the log-density, from a full step
    bases: dict[int, LevelBasis]


class QuadraticApproximation(NamedTuple):
    """The log-likelihood as a quadratic about the conditional mode, from which solvers are set up."""

    problem: LatentGaussianProblem
    design: StackedDesign
    counts: np.ndarray  # of the design's rows
    hyper: Hyperparameters
    mode: ModeEstimate
    equations: NormalEquations
    factor_products: dict[int, CrossProducts]  # for each sparse block, with later ones integrated out


def solve_normal_equations(
    design: StackedDesign,
    hyper: Hyperparameters,
    is_free: np.ndarray,
    estimate: ModeEstimate,
    standardized: np.ndarray,
    derivatives: Derivatives,
) -> NormalEquations:
    """Take one Newton step from `estimate`, whose effects divided by their scales are `standardized`."""
    p, q = design.partition.coefficient_count, design.partition.dense_effect_count
    weights, scores = derivatives.weights, derivatives.scores
    products = design.compute_products(weights, scores + weights @ (design.z @ estimate.effects))

    # Eliminate the sparse blocks.
    scale = design.expand_scales(hyper.scales)
    sparse_scale = scale[q:, q:]
    coupling = sparse_scale.T @ (hyper.precision * products.coupling)
    information = hyper.precision * (sparse_scale.T @ products.sparse @ sparse_scale)
    bases = dict(estimate.bases)
    for f in (design.prior_bases.keys() & design.partition.sparse_factors) - bases.keys():
        indices = design.get_sparse_slice(f)
        bases[f] = design.prior_bases[f].diagonalize(information[indices, indices])
    eliminated = solve_sparse_blocks(design, bases, information, coupling)
    marginal = hyper.precision * products.dense - coupling.T @ eliminated
    marginal = (marginal + marginal.T) / 2

    # Solve for the dense block.
    jacobian = hyper.build_jacobian_matrix(is_free.astype(float))
    ridge = (
        RIDGE * hyper.precision * np.diag(products.dense)[:p] @ jacobian**2
        + RIDGE / estimate.standard_errors**2
    )
    prior_precision = np.concatenate(
        [np.where(is_free, derivatives.prior_precision + ridge, 1.0), np.ones(q)]
    )
    prior_score = np.concatenate([np.where(is_free, derivatives.prior_score, 0.0), np.zeros(q)])
    dense_scale = np.pad(jacobian, (0, q))
    dense_scale[p:, p:] = scale[:q, :q] @ design.dense_basis
    factor = _compute_inverse_sqrt(
        dense_scale.T @ marginal[:-1, :-1] @ dense_scale + np.diag(prior_precision)
    )
    dense_v = factor @ (factor.T @ (dense_scale.T @ marginal[:-1, -1] + prior_score))
    solution = dense_scale @ dense_v
    sparse_v = -eliminated @ np.append(solution, -1.0)
    effects = np.concatenate([solution[p:], sparse_scale @ sparse_v])

    predictor_step = design.x @ solution[:p] + design.z @ (effects - estimate.effects)
    slope = hyper.precision * (scores @ predictor_step) + prior_score[:p] @ dense_v[:p]
    standardized_step = np.concatenate([design.dense_basis @ dense_v[p:], sparse_v]) - standardized
    slope -= design.apply_prior_precision(standardized) @ standardized_step
    return NormalEquations(
        derivatives=derivatives,
        products=products,
        marginal_products=marginal / hyper.precision,
        prior_precision=prior_precision,
        prior_score=prior_score,
        covariance_factor=is_free[:, None] * factor[:p],
        free_step=is_free * dense_v[:p],
        effects=effects,
        sparse_response=sparse_scale @ eliminated,
        expected_improvement=slope / 2,
        bases=bases,
    )


def _compute_inverse_sqrt(precision: np.ndarray) -> np.ndarray:
    """Return R with R R' = precision^-1, also for badly scaled columns and a barely indefinite matrix."""
    scale = np.abs(np.diag(precision)) ** -0.5
    eigenvalues, vectors = np.linalg.eigh(precision * np.outer(scale, scale))
    return scale[:, None] * (vectors / np.sqrt(np.maximum(np.abs(eigenvalues), 1e-14))) @ vectors.T
