"""`gr(cov = )`: a known covariance between levels, such as that of a phylogeny or a pedigree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from brmx.design import Grouping
from brmx.design.labels import format_label
from brmx.errors import BrmxError, format_names

SYMMETRY_TOLERANCE = 1e-8  # relative to the largest entry


@dataclass(frozen=True)
class KnownCovariance:
    """The covariance `scale**2 * matrix`. The training levels come first, with a mean variance of 1."""

    labels: tuple[str, ...]
    matrix: np.ndarray
    scale: float
    fitted_count: int  # the number of training levels

    @classmethod
    def from_data(cls, name: str, grouping: Grouping, data2: Mapping[str, pd.DataFrame]) -> KnownCovariance:
        if name not in data2:
            raise BrmxError(
                f"cov = {name} names no matrix in data2. Pass data2={{{name!r}: matrix}}, a DataFrame with "
                f"the levels of '{grouping.name}' as its index."
            )
        labels, matrix = _read_symmetric_matrix(name, data2[name])
        indices = {label: index for index, label in enumerate(labels)}
        if missing_levels := [level for level in grouping.levels if level not in indices]:
            raise BrmxError(
                f"The index of the matrix '{name}' lacks the levels {format_names(missing_levels)} of "
                f"'{grouping.name}'. Label its rows, as in pandas.DataFrame(matrix, index=levels, "
                "columns=levels)."
            )
        order = [indices.pop(level) for level in grouping.levels]
        order += indices.values()
        matrix, fitted_count = matrix[np.ix_(order, order)], len(grouping.levels)
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise BrmxError(
                f"The matrix '{name}' is not positive definite. It must hold covariances, not distances; "
                "if two levels are identical, merge them or add a little to the diagonal."
            ) from None
        variance = float(np.diag(matrix)[:fitted_count].mean())
        return cls(tuple(labels[index] for index in order), matrix / variance, variance**0.5, fitted_count)

    @cached_property
    def cholesky_factor(self) -> np.ndarray:
        """The Cholesky factor of the training levels' block of `matrix`."""
        return np.linalg.cholesky(self.matrix[: self.fitted_count, : self.fitted_count])

    def condition_on_fitted(self, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Return the distribution of the matrix's new levels `labels`, given the training levels.

        The result is the weights of the training levels, the weights of independent standard normal
        variables, and the new level that each of those variables belongs to. These are rows of the whole
        matrix's Cholesky factor, so a level's row does not depend on which others are requested.
        """
        indices = pd.Index(self.labels).get_indexer(pd.Index(labels))
        rows = np.linalg.cholesky(self.matrix)[indices]
        fitted_columns, new_columns = np.split(rows, [self.fitted_count], 1)
        sources = np.flatnonzero(new_columns.any(0))
        weights = np.linalg.solve(self.cholesky_factor.T, fitted_columns.T).T
        return weights, new_columns[:, sources], [self.labels[self.fitted_count + index] for index in sources]


def _read_symmetric_matrix(name: str, frame: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """Return the labels and the matrix. Columns are matched to rows by label if possible, else by order."""
    labels, columns = list(map(format_label, frame.index)), list(map(format_label, frame.columns))
    if len(labels) != len(columns) or len(set(labels)) < len(labels):
        raise BrmxError(
            f"The matrix '{name}' must be square, with each level once in its index. To read one from a "
            "file, use pandas.read_csv(path, index_col=0)."
        )
    matrix = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(matrix).all():
        raise BrmxError(f"The matrix '{name}' must hold a finite number in every cell. Correct it.")
    if set(columns) == set(labels):
        matrix = matrix[:, pd.Index(columns).get_indexer(pd.Index(labels))]
    if np.abs(matrix - matrix.T).max(initial=0) > SYMMETRY_TOLERANCE * np.abs(matrix).max(initial=0):
        raise BrmxError(f"The matrix '{name}' is not symmetric. Give its rows and columns the same order.")
    return labels, (matrix + matrix.T) / 2
