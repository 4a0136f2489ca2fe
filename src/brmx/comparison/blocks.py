"""Group a fit's unique rows into blocks that are scored jointly."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from brmx.latent.compression import find_unique_rows
from brmx.posterior.container import Posterior
from brmx.prediction.selection import PredictionInputs, build_prediction_inputs


class UniqueRows(NamedTuple):
    """The training rows of a fit, with identical rows merged."""

    inputs: PredictionInputs
    counts: np.ndarray  # (unique rows,): the number of fitted copies
    unique_indices: np.ndarray  # (unique rows,): the index of the first copy in the data
    inverse_indices: np.ndarray  # (data rows,): the index of each row among the unique rows

    @classmethod
    def from_fit(
        cls, fit: Posterior, labels: np.ndarray | None = None, included: np.ndarray | None = None
    ) -> UniqueRows:
        """Merge identical rows, unless their `labels` differ. `included` is a mask of the fitted rows."""
        inputs = build_prediction_inputs(fit, None, {"seed": 0}, observed=True)
        rows = inputs.rows
        unique_indices, inverse_indices = find_unique_rows(
            rows if labels is None else replace(rows, data=rows.data | {"": labels})
        )
        return cls(
            replace(inputs, rows=rows.take(unique_indices)),
            np.bincount(inverse_indices, included),
            unique_indices,
            inverse_indices,
        )


@dataclass(frozen=True)
class Blocks:
    """Sets of rows. In each block, the test rows are scored jointly, conditional on the training rows.

    The arrays have one entry for each unique row of each block, in the order of the blocks.
    """

    block_indices: np.ndarray
    row_indices: np.ndarray  # into the unique rows
    test_counts: np.ndarray
    train_counts: np.ndarray
    are_test_rows_fitted: bool  # whether the posterior is conditioned on the test rows

    @classmethod
    def from_rows(cls, rows: np.ndarray, were_fitted: bool = True) -> Blocks:
        """Return one block for each of the unique rows with the indices `rows`."""
        return cls(np.arange(len(rows)), rows, np.ones(len(rows)), np.zeros(len(rows)), were_fitted)

    @classmethod
    def from_labels(cls, unique_rows: UniqueRows, labels: np.ndarray, were_fitted: bool = True) -> Blocks:
        """Return one block for each value of `labels`, shape (data rows,). Negative labels are excluded."""
        row_labels = labels[unique_rows.unique_indices]
        rows = np.argsort(row_labels, kind="stable")[(row_labels < 0).sum() :]
        return cls(
            row_labels[rows],
            rows,
            np.bincount(unique_rows.inverse_indices)[rows].astype(float),
            np.zeros(len(rows)),
            were_fitted,
        )

    @classmethod
    def from_levels(cls, unique_rows: UniqueRows, rows: np.ndarray, level_rows: list[np.ndarray]) -> Blocks:
        """Return one block for each of `rows`, whose training rows are the rest of its `level_rows`."""
        block = np.repeat(np.arange(len(rows)), list(map(len, level_rows)))
        members = np.concatenate(level_rows)
        test_counts = (members == rows[block]).astype(float)
        return cls(block, members, test_counts, unique_rows.counts[members] - test_counts, True)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.block_indices)
