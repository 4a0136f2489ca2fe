"""Merge identical rows into one row with a count."""

import jax
import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array
from brmx.compilation.padding import compute_padded_size
from brmx.latent.problem import ModelArrays


def find_unique_rows(rows: ModelArrays) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of one occurrence of each distinct row, and each row's index among those."""
    size = len(rows)
    inverse_indices, count = np.zeros(size, np.int64), 1
    for array in jax.tree.leaves(rows):
        for column in array.reshape(size, array[:1].size).T:
            values, codes = np.unique(column, return_inverse=True)
            if len(values) == size:
                return np.arange(size), np.arange(size)
            if count * len(values) > 2**62:
                inverse_indices, count = np.unique(inverse_indices, return_inverse=True)[1], size
                if inverse_indices.max() == size - 1:
                    return np.arange(size), np.arange(size)
            inverse_indices, count = inverse_indices * len(values) + codes, count * len(values)
    _, unique_indices, inverse_indices = np.unique(inverse_indices, return_index=True, return_inverse=True)
    return unique_indices, inverse_indices


def compress_rows(
    rows: ModelArrays, included: np.ndarray | None = None, couples_rows: bool = False
) -> tuple[ModelArrays, np.ndarray]:
    """Return the distinct rows, padded, and how often each occurs.

    Padding and rows that are not `included` have the count 0, so that all subsets have the same shapes.
    They are copies of an included row, because a count of 0 cancels neither an infinite log-density nor
    its gradient. With `couples_rows`, an excluded row keeps its values, which other rows read.
    """
    unique_indices, inverse_indices = find_unique_rows(rows)
    size = compute_padded_size(len(unique_indices), smallest=32)
    counts, indices = (
        np.bincount(inverse_indices, included, minlength=size).astype(float),
        np.resize(unique_indices, size),
    )
    if included is not None and not couples_rows:
        indices[counts == 0] = indices[counts.argmax()]
    return rows.take(indices), counts


def sum_by_count(counts: Array, log_densities: Array) -> Array:
    """Sum the rows' log-densities. A row with the count 0 adds nothing, even if it is impossible."""
    return (counts * jnp.where(counts > 0, log_densities, 0.0)).sum()
