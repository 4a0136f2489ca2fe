"""Merging identical rows."""

import numpy as np

from brmx.latent.compression import compress_rows, find_unique_rows
from brmx.latent.problem import ModelArrays


def test_compression_keeps_every_row_once():
    rng = np.random.default_rng(2)
    for size in (1, 7, 500):
        matrix, y = rng.integers(3, size=(size, 2)).astype(float), rng.integers(2, size=size)
        rows = ModelArrays((matrix,), (None,), (), {"y": y})
        unique_indices, inverse_indices = find_unique_rows(rows)
        assert len(unique_indices) == len(np.unique(np.column_stack([matrix, y]), axis=0))
        np.testing.assert_array_equal(matrix[unique_indices][inverse_indices], matrix)
        np.testing.assert_array_equal(y[unique_indices][inverse_indices], y)
        merged, counts = compress_rows(rows)
        assert counts.sum() == size
        assert counts @ merged.data["y"] == y.sum()


def test_excluded_rows_never_reach_the_density():
    y = np.array([1.0, np.inf, 2.0, 2.0])
    rows = ModelArrays((np.ones((4, 1)),), (None,), (), {"y": y})
    compressed, counts = compress_rows(rows, np.array([True, False, True, False]))
    assert counts @ compressed.data["y"] == 3
