"""Each row's weights in the quadratic approximation, from the curvature of its log-density."""

import numpy as np
from scipy import sparse

MAX_CORRELATION = 0.9999


def build_weight_matrix(secants: np.ndarray, scores: np.ndarray, multipliers: np.ndarray) -> sparse.csr_array:
    """Return a positive definite matrix over the stacked rows of all predictors.

    Args:
        secants: Minus the second derivatives, as (predictors, predictors, rows), or only their diagonal,
            as (predictors, 1, rows).
        scores: The first derivatives, as (predictors, rows).
        multipliers: A factor for each row, as (rows,).
    """
    predictor_count, column_count, row_count = secants.shape
    diagonal = secants[:, 0] if column_count == 1 else np.diagonal(secants).T
    is_concave = np.isfinite(diagonal) & (diagonal > 0)
    # Outliers and inflated zeros have a convex log-density; their squared score still sets a scale.
    weights = np.nan_to_num(multipliers * np.where(is_concave, diagonal, 0.1 * scores**2), posinf=0)
    if column_count == 1:
        return sparse.diags_array(weights.ravel(), format="csr")
    roots = np.sqrt(weights)
    blocks = roots * roots[:, None] * _compute_correlations(secants, np.where(is_concave, diagonal, np.inf))
    first, second, row = np.indices(blocks.shape).reshape(3, -1)
    indices = (first * row_count + row, second * row_count + row)
    return sparse.csr_array((blocks.ravel(), indices), shape=(predictor_count * row_count,) * 2)


def _compute_correlations(secants: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """Return (predictors, predictors, rows) correlations, shrunk until they are positive definite."""
    identity, roots = np.eye(len(diagonal))[..., None], np.sqrt(diagonal)
    with np.errstate(all="ignore"):
        off_diagonal = (secants + secants.swapaxes(0, 1)) / (2 * roots * roots[:, None])
    off_diagonal = np.clip(np.nan_to_num(off_diagonal), -1, 1) * (1 - identity)
    min_eigenvalue = np.linalg.eigvalsh(off_diagonal.T)[:, 0]
    return identity + off_diagonal * MAX_CORRELATION / np.maximum(-min_eigenvalue, MAX_CORRELATION)
