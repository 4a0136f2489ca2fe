"""Algebra on small matrices, alone or stacked along a last axis.

Only a single large matrix goes to LAPACK, which would take one call for each level of a factor.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from brmx.arrays import Array

MAX_BROADCAST_COST = 1024
MAX_SIZE_WITHOUT_LAPACK = 40


def transpose(matrix: Array) -> Array:
    return jnp.swapaxes(matrix, 0, 1)


def batched_matmul(left: Array, right: Array) -> Array:
    """Multiply (m, n, ...) by (n, k, ...)."""
    if left.ndim == 2 and left.size * right.shape[1] > MAX_BROADCAST_COST:
        return left @ right
    return (left[:, :, None] * right[None]).sum(1)


def batched_matvec(matrix: Array, vector: Array) -> Array:
    """Multiply (m, n, ...) by (n, ...)."""
    return (matrix * vector[None]).sum(1)


def build_identity(matrix: Array) -> np.ndarray:
    """Return an identity matrix that broadcasts against the (n, n, ...) `matrix`."""
    return np.eye(len(matrix)).reshape(matrix.shape[:2] + (1,) * (matrix.ndim - 2))


def sum_logs(by_level: Array) -> Array:
    """Sum the logs of (..., padded levels). Logs are slow, so each takes a product of four levels."""
    return jnp.log(math.prod(jnp.split(by_level, 4, axis=-1))).sum()


@jax.custom_jvp
def compute_inverse_cholesky(precision: Array) -> tuple[Array, Array]:
    """Return R^-1 and the summed log determinant of R, where the (n, n, ...) `precision` is R R'."""
    inverse = lax.rsqrt(precision) if len(precision) == 1 else _factorize_and_invert(precision)
    diagonal = (inverse * build_identity(inverse)).sum(0)
    return inverse, -(sum_logs(diagonal) if inverse.ndim == 3 else jnp.log(diagonal).sum())


@compute_inverse_cholesky.defjvp
def _differentiate_inverse_cholesky(
    primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Return the derivative in closed form (Murray, arXiv 1602.07527), whatever the size."""
    inverse, log_determinant = compute_inverse_cholesky(primals[0])
    identity = build_identity(inverse)
    whitened = batched_matmul(batched_matmul(inverse, tangents[0]), transpose(inverse))
    lower_half = np.tri(len(inverse)).reshape(identity.shape) - identity / 2
    return (inverse, log_determinant), (
        -batched_matmul(lower_half * whitened, inverse),
        (whitened * identity).sum() / 2,
    )


def _factorize_and_invert(matrix: Array) -> Array:
    size = len(matrix)
    if matrix.ndim == 2 and size > MAX_SIZE_WITHOUT_LAPACK:
        return lax.linalg.triangular_solve(
            lax.linalg.cholesky(matrix), jnp.eye(size), left_side=True, lower=True
        )
    row_number = np.arange(size).reshape((size,) + (1,) * (matrix.ndim - 1))

    def eliminate(j: Array, augmented: Array) -> Array:
        row = augmented[j] * lax.rsqrt(augmented[j, j])
        below = jnp.where(row_number > j, row[:size, None], 0.0)
        return jnp.where(row_number == j, row[None], augmented - below * row[None])

    augmented = jnp.concatenate([matrix, jnp.broadcast_to(build_identity(matrix), matrix.shape)], axis=1)
    return lax.fori_loop(0, size, eliminate, augmented)[:, size:]
