"""Rounding sizes up."""

import numpy as np

from brmx.compilation.padding import compute_padded_size


def test_padding_is_at_most_a_quarter_for_large_sizes():
    sizes = np.arange(513, 100_000, 37)
    padded = np.array([compute_padded_size(int(size)) for size in sizes])
    assert np.all((sizes <= padded) & (padded <= 1.25 * sizes))
    assert len(set(padded)) <= 32
