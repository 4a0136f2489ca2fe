"""The change of coordinates that warm-up adapts, which corrects what whitening leaves."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, Scalar
from brmx.inference.partition import BlockPartition
from brmx.inference.solvers.linalg import batched_matvec
from brmx.inference.transforms.skew import SkewTransform

MAX_FULL_RANK = 48
LOW_RANK = 12
PRIOR_DRAWS = 2.0  # how many draws' worth of weight the previous preconditioner keeps


class LowRankAffineTransform(NamedTuple):
    """x = scale * (w + directions' (eigenvalue_offsets * (directions w))) for the sampler's w.

    The directions are orthonormal, and involve only the leading coordinates.
    """

    scale: Array  # (coordinates,)
    directions: Array  # (rank, coupled coordinates)
    eigenvalue_offsets: Array  # (rank,)

    @classmethod
    def from_diagonal(cls, scale: np.ndarray, coupled_size: int) -> LowRankAffineTransform:
        rank = coupled_size if coupled_size <= MAX_FULL_RANK else LOW_RANK
        return cls(scale, np.zeros((rank, coupled_size)), np.zeros(rank))

    def __call__(self, w: Array) -> Array:
        coupled_size = self.directions.shape[1]
        extra = batched_matvec(
            self.directions.T, self.eigenvalue_offsets * batched_matvec(self.directions, w[:coupled_size])
        )
        return self.scale * (w + jnp.pad(extra, (0, len(w) - coupled_size)))

    def apply_low_rank_power(self, w: np.ndarray, power: float) -> np.ndarray:
        """Apply a power of the low-rank factor along the last axis."""
        coupled_size = self.directions.shape[1]
        result = w.copy()
        along = w[..., :coupled_size] @ self.directions.T
        result[..., :coupled_size] += (along * ((1 + self.eigenvalue_offsets) ** power - 1)) @ self.directions
        return result

    def apply(self, w: np.ndarray) -> np.ndarray:
        return self.scale * self.apply_low_rank_power(w, 1)

    def invert(self, x: np.ndarray) -> np.ndarray:
        return self.apply_low_rank_power(x / self.scale, -1)


class Preconditioner(NamedTuple):
    """A linear map and then, in a model that needs one, a `SkewTransform`."""

    linear: LowRankAffineTransform
    skew: SkewTransform | None

    @classmethod
    def from_diagonal(cls, scale: np.ndarray, partition: BlockPartition) -> Preconditioner:
        skew = SkewTransform.create_identity(
            partition.hyperparameter_count + partition.dense_size, partition.skewed_size
        )
        return cls(
            LowRankAffineTransform.from_diagonal(scale, partition.coupled_size),
            skew if partition.skewed_size else None,
        )

    def __call__(self, w: Array) -> tuple[Array, Scalar]:
        """Return the whitened coordinates of one position, and the log of the Jacobian up to a constant."""
        return self.skew(self.linear(w)) if self.skew else (self.linear(w), 0.0)

    def apply(self, w: np.ndarray) -> np.ndarray:
        return self.skew.apply(self.linear.apply(w)) if self.skew else self.linear.apply(w)

    def invert(self, x: np.ndarray) -> np.ndarray:
        return self.linear.invert(self.skew.invert(x) if self.skew else x)


def adapt_preconditioner(
    previous: Preconditioner, positions: np.ndarray, gradients: np.ndarray
) -> Preconditioner:
    """Return the next preconditioner, from (chains, draws, coordinates) arrays in the current one."""
    scale, skew = previous.linear.scale, previous.skew
    u, g = previous.linear.apply(positions), previous.linear.apply_low_rank_power(gradients, -1) / scale
    if skew:
        x, g = skew.apply(u), skew.push_gradients(u, g)
        skew = skew.refit(x.reshape(-1, len(scale)), g.reshape(-1, len(scale)), scale)
        u = skew.invert(x)
        g = skew.pull_gradients(u, g)
    return Preconditioner(_refit_linear(previous.linear, u / scale, g * scale), skew)


def _refit_linear(previous: LowRankAffineTransform, x: np.ndarray, g: np.ndarray) -> LowRankAffineTransform:
    """Fit the map to (chains, draws, coordinates) draws and gradients, in units of the previous scale.

    The covariance is the geometric mean of the draws' and the inverse of the gradients', which
    minimises the Fisher divergence, as in nutpie. For a normal posterior it is exact from a handful
    of draws. Only the variance within chains counts, in case they sit in different modes.
    """
    for array in (x, g):
        array -= array.mean(1, keepdims=True)
    x, g = x.reshape(-1, x.shape[-1]), g.reshape(-1, x.shape[-1])
    squares_x, squares_g = (np.einsum("ij,ij->j", array, array) + PRIOR_DRAWS for array in (x, g))
    ratio = (squares_x / squares_g) ** 0.25
    rank, coupled_size = previous.directions.shape
    directions, standard_deviations = _fit_low_rank(
        x[:, :coupled_size] / ratio[:coupled_size], g[:, :coupled_size] * ratio[:coupled_size], rank
    )
    return LowRankAffineTransform(previous.scale * ratio, directions, standard_deviations - 1)


def _fit_low_rank(x: np.ndarray, g: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions furthest from standard normal, and the standard deviation along each."""
    # Where the posterior is standard normal the gradient equals the position, so their difference
    # lies in the subspace that needs correcting.
    residuals = x - g
    if residuals.shape[1] == rank:
        basis = np.eye(rank)
    else:
        leading = np.linalg.eigh(residuals @ residuals.T)[1][:, -rank:]
        basis = np.linalg.qr(np.pad(residuals.T @ leading, ((0, 0), (0, rank - leading.shape[1]))))[0]
    x, g = x @ basis, g @ basis
    ridge = PRIOR_DRAWS * np.eye(rank)
    root_g, inverse_root_g = (_compute_matrix_power(g.T @ g + ridge, p) for p in (0.5, -0.5))
    covariance = (
        inverse_root_g @ _compute_matrix_power(root_g @ (x.T @ x + ridge) @ root_g, 0.5) @ inverse_root_g
    )
    variances, rotation = np.linalg.eigh(covariance)
    return (basis @ rotation).T, np.sqrt(np.maximum(variances, 1e-12))


def _compute_matrix_power(matrix: np.ndarray, power: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-12) ** power) @ vectors.T
