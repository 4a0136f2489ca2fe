"""The interface of penalised bases, and linear algebra that they share."""

from typing import NamedTuple, Protocol

import numpy as np


class Basis(Protocol):
    @property
    def inputs(self) -> int: ...

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Evaluate the basis functions: (rows, inputs) to (rows, functions)."""


class PenalisedBasis(NamedTuple):
    """A basis with its values at the training data and its penalty."""

    basis: Basis
    columns: np.ndarray  # (rows, functions)
    penalty: np.ndarray  # (functions, functions): S, such that coefficients b have the roughness b' S b
    null_space: np.ndarray  # (functions, unpenalised functions); the constant function is first


def find_unique_points(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted unique rows of `points`, (rows, inputs), and each row's index among them."""
    order = np.lexsort(points.T[::-1])
    ordered = points[order]
    is_first = np.append(True, (ordered[1:] != ordered[:-1]).any(1))[: len(points)]
    inverse_indices = np.empty(len(points), np.intp)
    inverse_indices[order] = np.cumsum(is_first) - 1
    return ordered[is_first], inverse_indices


def compute_orthogonal_complement(vectors: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis, (n, n - k), of the complement of `vectors`, (n, k), by Householder QR."""
    return np.linalg.qr(vectors, mode="complete").Q[:, vectors.shape[1] :]


def normalize_signs(vectors: np.ndarray) -> np.ndarray:
    """Flip the eigenvectors in `vectors`, (n, k), to signs that do not depend on rounding.

    The sign is that of a weighted sum. Unequal weights keep it from being zero by symmetry.
    """
    return vectors * np.where(np.sqrt(np.arange(1, len(vectors) + 1)) @ vectors < 0, -1, 1)
