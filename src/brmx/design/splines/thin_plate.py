"""Thin plate regression splines (Wood, 2003): the leading eigenfunctions of a full thin plate spline."""

from dataclasses import dataclass, replace
from itertools import product
from math import ceil, comb

import numpy as np

from brmx.design.splines.basis import (
    PenalisedBasis,
    compute_orthogonal_complement,
    find_unique_points,
    normalize_signs,
)

MAX_KNOTS = 2000
MAX_FULL_EIGEN = 600  # above this size an iterative solver is faster, even with its import
CHUNK_ELEMENT_COUNT = 2**16


@dataclass(frozen=True)
class ThinPlate:
    """Weighted sums of radial functions about the knots, and then the polynomials that are not penalised."""

    centre: np.ndarray  # (inputs,)
    knots: np.ndarray  # (knots, inputs), sorted and relative to the centre
    order: int  # of the derivatives that are penalised
    weights: np.ndarray  # (knots, sums)
    sizes: np.ndarray  # (functions,): the root mean squares by which the functions are divided

    @property
    def inputs(self) -> int:
        return len(self.centre)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        points = points - self.centre
        sums = (
            self._compute_univariate_sums(points[:, 0])
            if self.inputs == 1
            else self._compute_multivariate_sums(points)
        )
        return np.hstack([sums, _evaluate_monomials(points, self.order)]) / self.sizes

    def _compute_univariate_sums(self, x: np.ndarray) -> np.ndarray:
        """Map `x`, (rows,), to (rows, sums). The sums are piecewise polynomials, so a row costs O(1)."""
        knots, degree = self.knots[:, 0], 2 * self.order - 1
        interval_indices, sums = np.searchsorted(knots, x), np.zeros((len(x), self.weights.shape[1]))
        for power in range(degree + 1):
            parts = comb(degree, power) * (-knots[:, None]) ** power * self.weights
            cumulative = np.cumsum(parts, axis=0)
            sums *= x[:, None]
            sums += (2 * np.pad(cumulative, ((1, 0), (0, 0))) - cumulative[-1])[interval_indices]
        return (-1) ** self.order * sums

    def _compute_multivariate_sums(self, points: np.ndarray) -> np.ndarray:
        """Map `points`, (rows, inputs), to (rows, sums), in chunks of the unique rows."""
        points, inverse_indices = find_unique_points(points)
        parts = np.array_split(points, ceil(len(points) * len(self.knots) / CHUNK_ELEMENT_COUNT))
        return np.vstack(
            [_evaluate_radial_basis(part, self.knots, self.order) @ self.weights for part in parts]
        )[inverse_indices]


def count_unpenalised_functions(inputs: int, order: int) -> int:
    return comb(order + inputs - 1, inputs)


def build_thin_plate_basis(points: np.ndarray, size: int, order: int) -> PenalisedBasis:
    """Build a basis of `size` functions for `points`, of shape (rows, inputs)."""
    centre, null_dimension = points.mean(0), count_unpenalised_functions(points.shape[1], order)
    knots = _subsample_knots(find_unique_points(points)[0]) - centre
    values, vectors = _compute_leading_eigenpairs(_evaluate_radial_basis(knots, knots, order), size)
    # The weights must be orthogonal to the polynomials. The scale of sds depends on how that is arranged:
    # mgcv's results are those of reflections that start from the last eigenvector.
    constraint_basis = compute_orthogonal_complement((vectors.T @ _evaluate_monomials(knots, order))[::-1])[
        ::-1, ::-1
    ]
    unscaled = ThinPlate(centre, knots, order, vectors @ constraint_basis, np.ones(size))
    columns = unscaled(points)
    sizes = np.sqrt(np.square(columns).mean(0))
    sizes[sizes == 0] = 1.0
    penalty = np.pad(constraint_basis.T * values @ constraint_basis, (0, null_dimension)) / np.outer(
        sizes, sizes
    )
    return PenalisedBasis(
        replace(unscaled, sizes=sizes), columns / sizes, penalty, np.eye(size)[:, -null_dimension:]
    )


def _subsample_knots(knots: np.ndarray) -> np.ndarray:
    """Select at most MAX_KNOTS rows, with jitter: a fixed stride would skip whole lines of a grid."""
    if len(knots) <= MAX_KNOTS:
        return knots
    edges = np.arange(MAX_KNOTS + 1) * len(knots) // MAX_KNOTS
    return knots[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def _compute_leading_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` eigenpairs of greatest magnitude, in decreasing order of eigenvalue."""
    if len(matrix) > max(MAX_FULL_EIGEN, 10 * count):
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(matrix, count, v0=np.random.default_rng(0).random(len(matrix)))
    else:
        values, vectors = np.linalg.eigh(matrix)
    indices = np.argsort(-np.abs(values))[:count]
    indices = indices[np.argsort(-values[indices])]
    return values[indices], normalize_signs(vectors[:, indices])


def _evaluate_radial_basis(points: np.ndarray, knots: np.ndarray, order: int) -> np.ndarray:
    """Return Duchon's radial function, (points, knots), up to a positive constant that scaling removes."""
    inputs = knots.shape[1]
    squares = np.square(points[:, :1] - knots[:, 0])
    for axis in range(1, inputs):
        squares += np.square(points[:, axis, None] - knots[:, axis])
    powers = squares ** (order - inputs / 2)
    if inputs % 2 == 0:
        powers *= np.log(squares + np.finfo(float).tiny)
    return -powers if (order - (inputs - 1) // 2) % 2 else powers


def _evaluate_monomials(points: np.ndarray, order: int) -> np.ndarray:
    """Return the monomials of degree below `order`, (rows, monomials), with the first input fastest."""
    exponents = (row[::-1] for row in product(range(order), repeat=points.shape[1]) if sum(row) < order)
    return np.column_stack([np.prod(points ** np.array(row), axis=1) for row in exponents])
