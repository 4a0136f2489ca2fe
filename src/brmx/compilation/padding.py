"""Round sizes up, so that similar data share one compiled program."""

import numpy as np

from brmx.arrays import Array


def compute_padded_size(size: int, smallest: int = 8) -> int:
    """Round up to a power of two while padding is cheap, and then to one of four sizes in each doubling."""
    ceiling = max(smallest, 1 << (size - 1).bit_length())
    granularity = ceiling if ceiling <= 512 else ceiling // 8
    return -(-max(size, 1) // granularity) * granularity


def pad_last_axis(array: Array, size: int) -> np.ndarray:
    """Append zeros along the last axis."""
    padded = np.zeros((*array.shape[:-1], size), array.dtype)
    padded[..., : array.shape[-1]] = array
    return padded
