"""Combine the designs of terms into those of linear predictors."""

from collections.abc import Sequence

import numpy as np

from brmx.terms.base import Design


def stack_designs(
    designs: Sequence[Design], predictor_names: Sequence[str], row_count: int
) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray | None, ...]]:
    """Return each predictor's (rows, coefficients) matrix, and its (rows,) offset or None."""
    matrices, offsets = [], []
    for name in predictor_names:
        blocks = [
            block for design in designs for predictor, block in design.columns.values() if predictor == name
        ]
        # A single block is not copied, because it can be very large.
        matrices.append(blocks[0] if len(blocks) == 1 else np.hstack([np.empty((row_count, 0)), *blocks]))
        term_offsets = [design.offsets[name] for design in designs if name in design.offsets]
        offsets.append(sum(term_offsets, np.zeros(row_count)) if term_offsets else None)
    return tuple(matrices), tuple(offsets)
