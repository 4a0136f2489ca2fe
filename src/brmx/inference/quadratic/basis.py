"""A basis in which related levels are independent, both under the prior and given the data.

With the covariance C C' between levels and the information T, let C' T C = U D U'. Then B = C U has
B B' = C C' and B' T B = D. One basis serves all of a factor's effects, so it is exact only for a single one.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from brmx.latent.priors import LevelCovariance

INFORMATION_TOLERANCE = 1e-10  # a smaller change keeps the basis, which saves an eigendecomposition


@dataclass(frozen=True)
class LevelBasis:
    """The first axis of the methods' arrays is a factor's effects times its padded levels."""

    covariance: LevelCovariance
    matrix: np.ndarray  # B, (padded levels, padded levels)
    inverse_cholesky: np.ndarray  # C^-1, likewise
    information: sparse.csr_array | None = None  # T, or None while B is C

    @classmethod
    def from_covariance(cls, covariance: LevelCovariance, padded_count: int) -> Self:
        factor = covariance.cholesky_factor
        return cls(covariance, _pad(factor, padded_count), _pad(np.linalg.inv(factor), padded_count))

    def diagonalize(self, products: sparse.csr_array) -> Self:
        """Return the basis for the factor's cross-products, with each effect counting alike."""
        factor, is_related = self.covariance
        unpadded = slice(len(factor))
        parts = [
            self._get_part(products, effect, effect)[unpadded, unpadded]
            for effect in np.flatnonzero(is_related)
        ]
        information = sum(part / max(part.trace(), 1e-300) for part in parts)
        if (
            self.information is not None
            and abs(information - self.information).sum() <= INFORMATION_TOLERANCE
        ):
            return self
        eigenvectors = np.linalg.eigh(factor.T @ (information @ factor))[1]
        return replace(self, matrix=_pad(factor @ eigenvectors, len(self.matrix)), information=information)

    def compute_diagonal_blocks(self, products: sparse.csr_array) -> np.ndarray:
        """Return the (effects, effects, levels) diagonal blocks of B' products B."""
        identity = np.eye(len(self.matrix))
        bases = [self.matrix if is_related else identity for is_related in self.covariance.is_related]
        return np.array(
            [
                [
                    np.einsum("jk,jk->k", left, self._get_part(products, a, b) @ right)
                    for b, right in enumerate(bases)
                ]
                for a, left in enumerate(bases)
            ]
        )

    def convert_to_effects(self, coordinates: np.ndarray) -> np.ndarray:
        return self._apply(self.matrix, coordinates)

    def convert_to_coordinates(self, effects: np.ndarray) -> np.ndarray:
        return self.project_scores(self.apply_prior_precision(effects))

    def project_scores(self, scores: np.ndarray) -> np.ndarray:
        """Convert derivatives in the effects to derivatives in the coordinates."""
        return self._apply(self.matrix.T, scores)

    def apply_prior_precision(self, effects: np.ndarray) -> np.ndarray:
        return self._apply(self.inverse_cholesky.T, self._apply(self.inverse_cholesky, effects))

    def _get_part(self, products: sparse.csr_array, a: int, b: int) -> sparse.csr_array:
        size = len(self.matrix)
        return products[a * size : (a + 1) * size, b * size : (b + 1) * size]

    def _apply(self, matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
        is_related = self.covariance.is_related
        by_effect = array.reshape(len(is_related), len(matrix), -1).copy()
        by_effect[is_related] = matrix @ by_effect[is_related]
        return by_effect.reshape(array.shape)


def _pad(matrix: np.ndarray, size: int) -> np.ndarray:
    padded = np.eye(size)
    padded[: len(matrix), : len(matrix)] = matrix
    return padded
