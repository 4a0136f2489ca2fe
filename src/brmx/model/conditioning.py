"""Give the sampler a well-conditioned basis for columns that are nearly collinear.

The sampler works with cross-products, which square the condition number. The columns of `time * g`, for
times near 1.7e9, would lose all their digits in them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from brmx.latent.problem import LatentGaussianProblem
from brmx.model.specification import ModelSpecification
from brmx.parameters.scalars import Scalars
from brmx.priors.scalar import ScalarPrior
from brmx.terms.base import compute_column_rms
from brmx.terms.queries import HasPopulationCoefficients

CONDITION_TOLERANCE = 1e-4  # the fraction of a column's norm that other columns leave unexplained
COLLINEARITY_TOLERANCE = 1e-13


def precondition_design(
    specification: ModelSpecification, problem: LatentGaussianProblem
) -> LatentGaussianProblem:
    """Change the basis of the coefficients linearly, which leaves the posterior as it is.

    Only coefficients with flat or very wide priors become combinations of others, because the sampler's
    approximation takes the priors to be independent.
    """
    columns, changes = list(problem.rows.columns), []
    offsets = np.cumsum([0, *(matrix.shape[1] for matrix in columns)])
    for indices, priors, predictor_scale in _find_free_coefficients(specification):
        predictor_index = np.searchsorted(offsets, indices[0], side="right") - 1
        column_indices = indices - offsets[predictor_index]
        matrix = columns[predictor_index].take(column_indices, axis=1)
        if (basis := _compute_basis(matrix, priors, predictor_scale)) is not None:
            columns[predictor_index] = columns[predictor_index].copy()
            columns[predictor_index][:, column_indices] = matrix @ basis
            changes.append((indices, basis))
    if not changes:
        return problem
    transform, start = np.eye(offsets[-1]), problem.parameters.initial_coefficients.copy()
    for indices, basis in changes:
        transform[np.ix_(indices, indices)] = basis
        start[indices] = np.linalg.solve(basis, start[indices])
    parameters = replace(
        problem.parameters,
        initial_coefficients=start,
        insert_coefficients=lambda values, free: problem.parameters.insert_coefficients(
            values, transform @ free
        ),
    )
    return replace(problem, rows=replace(problem.rows, columns=tuple(columns)), parameters=parameters)


def _find_free_coefficients(
    specification: ModelSpecification,
) -> Iterator[tuple[np.ndarray, list[ScalarPrior], float]]:
    """Yield the indices and priors of each formula's unbounded coefficients, and its predictor's scale."""
    predictor_scales = {
        term.name: term.predictor.scale
        for term in specification.terms
        if isinstance(term, HasPopulationCoefficients)
    }
    start = 0
    for parameter in specification.parameters:
        is_free = parameter.is_free
        is_plain = parameter.name in predictor_scales and not parameter.derived_name
        if is_plain and isinstance(parameter, Scalars) and is_free.sum() > 1:
            priors = list(compress(parameter.priors, is_free))
            yield start + np.flatnonzero(is_free), priors, predictor_scales[parameter.name]
        start += len(is_free)


def _compute_basis(
    matrix: np.ndarray, priors: list[ScalarPrior], predictor_scale: float
) -> np.ndarray | None:
    """Orthonormalize the flat columns, and remove them from others that they nearly explain, if needed."""
    scales = compute_column_rms(matrix)
    products = matrix.T @ matrix / np.outer(scales, scales) / len(matrix)
    if np.linalg.eigvalsh(products)[0] > CONDITION_TOLERANCE**2:
        return None
    quartiles = np.array([0.25, 0.75])
    widths = [np.ptp(prior.quantile(quartiles)) if prior.is_proper else np.inf for prior in priors]
    is_flat = widths * scales > predictor_scale / CONDITION_TOLERANCE
    if not 0 < is_flat.sum() <= len(matrix):
        return None
    scaled = matrix / scales / np.sqrt(len(matrix))
    orthonormal, triangle = np.linalg.qr(scaled[:, is_flat])
    projections = orthonormal.T @ scaled
    residuals = np.linalg.norm(scaled - orthonormal @ projections, axis=0)
    is_explained = ~is_flat & (residuals > COLLINEARITY_TOLERANCE) & (residuals < CONDITION_TOLERANCE)
    condition = np.linalg.cond(triangle)
    if condition > 1 / COLLINEARITY_TOLERANCE or (
        condition < 1 / CONDITION_TOLERANCE and not is_explained.any()
    ):
        return None
    inverse = np.linalg.inv(triangle) / scales[is_flat, None]
    basis = np.eye(len(scales))
    basis[np.ix_(is_flat, is_flat)] = inverse
    basis[np.ix_(is_flat, is_explained)] = -inverse @ (projections * scales)[:, is_explained]
    return basis
