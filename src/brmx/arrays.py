"""Names for the arrays that every stage passes on."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

type Array = np.ndarray | jax.Array  # NumPy on the host, JAX inside a compiled program
type Scalar = Array | float
type PyTree = Any  # nested containers of arrays
type Values = dict[str, Array]


def iterate_cholesky_columns(covariance: Array) -> Iterator[Array]:
    """The columns of each row's Cholesky factor, for (rows, n, n) with n small. Singular ones are fine."""
    for k in range(covariance.shape[1]):
        pivot = covariance[:, k, k, None]
        yield (
            column := jnp.where(pivot > 0, covariance[:, k] / jnp.sqrt(jnp.where(pivot > 0, pivot, 1.0)), 0.0)
        )
        covariance = covariance - column[:, :, None] * column[:, None]
