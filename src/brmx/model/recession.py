"""Find a direction of the coefficients that satisfies a set of homogeneous linear inequalities.

The inequalities say that no row's likelihood falls, so a solution is a direction of recession of the
likelihood. A subset of them usually proves that there is none, so the cost barely grows with the rows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from brmx.terms.base import compute_column_rms

RANK_TOLERANCE = 1e-13  # relative to the largest singular value
MARGIN_TOLERANCE = 1e-11  # for columns and a direction of unit scale
MIN_SUBSET_SIZE = 2000
MAX_ROUNDS = 50
MAX_NEWTON_STEPS = 100
MAX_MARGIN_DECREASE = 5.0  # damps a Newton step


class LinearMap(NamedTuple):
    """A direction `d` changes this predictor by `matrix @ selection @ d`."""

    matrix: np.ndarray
    selection: np.ndarray


@dataclass(frozen=True)
class Inequalities:
    """Inequality i says that predictor `greater[i]` is at least predictor `lesser[i]` in row `rows[i]`.

    Predictor -1 is zero. The direction must also have a product of at least 0 with each row of `bounds`.
    """

    predictors: tuple[LinearMap, ...]
    rows: np.ndarray
    greater: np.ndarray
    lesser: np.ndarray
    bounds: np.ndarray

    def select_coefficients(self, is_included: np.ndarray) -> Inequalities:
        """Fix the coefficients that are not included at zero."""
        predictors = tuple(
            LinearMap(matrix, selection[:, is_included]) for matrix, selection in self.predictors
        )
        return replace(self, predictors=predictors, bounds=self.bounds[:, is_included])

    def compute_scales(self) -> np.ndarray:
        scales = np.max(
            [compute_column_rms(matrix) @ np.abs(selection) for matrix, selection in self.predictors], axis=0
        )
        return np.where(scales > 0, scales, 1.0)

    def compute_margins(self, direction: np.ndarray) -> np.ndarray:
        changes = [matrix @ (selection @ direction) for matrix, selection in self.predictors]
        stacked = np.array([*changes, np.zeros_like(changes[0])])
        return stacked[self.greater, self.rows] - stacked[self.lesser, self.rows]

    def build_matrix(self, indices: np.ndarray) -> np.ndarray:
        """Return the coefficients of these inequalities, and below them the bounds."""
        result = np.zeros((len(indices), self.bounds.shape[1]))
        rows, greater, lesser = self.rows[indices], self.greater[indices], self.lesser[indices]
        for index, (matrix, selection) in enumerate(self.predictors):
            for sign, is_used in ((1, greater == index), (-1, lesser == index)):
                result[is_used] += sign * matrix[rows[is_used]] @ selection
        return np.vstack([result, self.bounds])


class Direction(NamedTuple):
    components: np.ndarray  # for columns of unit scale, with a largest magnitude of 1
    is_null: bool  # whether every inequality holds with equality


def find_direction(inequalities: Inequalities) -> Direction | None:
    """Solve a subset, and add to it the inequalities that its solution violates until there are none."""
    scales = inequalities.compute_scales()
    subset = _sample_indices(np.arange(len(inequalities.rows)), MIN_SUBSET_SIZE + 5 * len(scales))
    for _ in range(MAX_ROUNDS):
        direction = _solve_subset(inequalities.build_matrix(subset) / scales)
        if direction is None:
            return None
        margins = inequalities.compute_margins(direction.components / scales)
        violated = np.flatnonzero((np.abs(margins) if direction.is_null else -margins) > MARGIN_TOLERANCE)
        if not len(violated):
            return direction
        violated = np.setdiff1d(violated, subset)
        if not len(violated):
            return None
        subset = np.append(subset, _sample_indices(violated, len(subset)))
    return None


def decompose_matrix(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a singular value for each column, and the right singular vectors as columns."""
    column_count = matrix.shape[1]
    triangle = np.linalg.qr(np.pad(matrix, ((0, max(0, column_count - len(matrix))), (0, 0))), mode="r")
    _, values, vectors = np.linalg.svd(triangle)
    return values, vectors.T


def _sample_indices(indices: np.ndarray, size: int) -> np.ndarray:
    """Select indices at random, because evenly spaced rows of sorted data can all share a level."""
    return indices if len(indices) <= size else np.random.default_rng(0).choice(indices, size, replace=False)


def _solve_subset(matrix: np.ndarray) -> Direction | None:
    values, vectors = decompose_matrix(matrix)
    is_null = values <= RANK_TOLERANCE * values[0]
    if is_null.any():
        # A random combination involves every coefficient that any null vector does.
        solution = vectors[:, is_null] @ np.random.default_rng(0).uniform(1, 2, is_null.sum())
    elif (whitened := _maximize_margins(matrix @ (vectors / values))) is not None:
        solution = vectors @ (whitened / values)
    else:
        return None
    return Direction(solution / np.abs(solution).max(), bool(is_null.any()))


def _maximize_margins(matrix: np.ndarray) -> np.ndarray | None:
    """Return a nonzero d with `matrix @ d >= 0`, if there is one, for a matrix of orthonormal columns.

    Newton's steps on the logistic loss of the margins converge to such a direction. If there is none, they
    soon give positive weights under which the rows sum to zero, which proves it (Stiemke's lemma).
    """
    margins = np.zeros(len(matrix))
    for _ in range(MAX_NEWTON_STEPS):
        above, below = expit(margins), expit(-margins)
        hessian = matrix.T @ (matrix * (above * below)[:, None])
        step = np.linalg.lstsq(hessian, matrix.T @ below, rcond=1e-15)[0]
        change = matrix @ step
        if (above * change).max() < 0.5:  # the weights are below * (1 - above * change)
            return None
        if change.min() > -1e-3 * change.max() and (direction := _project_step(matrix, step)) is not None:
            return direction
        margins += change / max(1.0, -change.min() / MAX_MARGIN_DECREASE)
    return None


def _project_step(matrix: np.ndarray, step: np.ndarray) -> np.ndarray | None:
    """Make the margins that are nearly zero exactly so, and return the result if none is then negative."""
    change = matrix @ step
    is_active = change <= -10 * change.min()
    if is_active.any():
        values, vectors = decompose_matrix(matrix[is_active])
        basis = vectors[:, values < MARGIN_TOLERANCE]
        step = basis @ (basis.T @ step)
        change = matrix @ step
    return step if change.max() > 0 and change.min() >= -MARGIN_TOLERANCE * change.max() else None
