"""Solve the sparse blocks' equations iteratively, because a direct factorisation would fill in."""

import numpy as np
from scipy import sparse

from brmx.inference.quadratic.basis import LevelBasis
from brmx.inference.quadratic.design import StackedDesign

MAX_STEPS = 200
RELATIVE_TOLERANCE = 1e-7


def solve_sparse_blocks(
    design: StackedDesign, bases: dict[int, LevelBasis], products: sparse.csr_array, right: np.ndarray
) -> np.ndarray:
    """Return (prior precision + products)^-1 right, for `right` of (sparse size, columns).

    The preconditioner is block diagonal, in `bases` for the factors that have one.
    """
    inverses = {}
    for f in design.partition.sparse_factors:
        indices = design.get_sparse_slice(f)
        if f in bases:
            blocks = bases[f].compute_diagonal_blocks(products[indices, indices])
        else:
            blocks = design.extract_diagonal_blocks(products, f)
        inverses[f] = np.linalg.inv(np.moveaxis(blocks, -1, 0) + np.eye(len(blocks)))

    def precondition(residual: np.ndarray) -> np.ndarray:
        result = np.empty_like(residual)
        for f, inverse in inverses.items():
            indices = design.get_sparse_slice(f)
            part = bases[f].project_scores(residual[indices]) if f in bases else residual[indices]
            part = np.einsum("jab,bjh->ajh", inverse, part.reshape(*design.partition.shapes[f], -1))
            part = part.reshape(-1, residual.shape[1])
            result[indices] = bases[f].convert_to_effects(part) if f in bases else part
        return result

    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    error = (residual * direction).sum(0)
    tolerance = RELATIVE_TOLERANCE**2 * error
    for _ in range(MAX_STEPS):
        if np.all(error <= tolerance):
            break
        mapped = design.apply_prior_precision(direction, is_sparse_only=True) + products @ direction
        step = _divide_or_zero(error, (direction * mapped).sum(0))
        solution += step * direction
        residual -= step * mapped
        preconditioned = precondition(residual)
        previous, error = error, (residual * preconditioned).sum(0)
        direction = preconditioned + _divide_or_zero(error, previous) * direction
    return solution


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)
