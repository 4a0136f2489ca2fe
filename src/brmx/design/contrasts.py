"""The coding of one variable as columns of a model matrix."""

from dataclasses import dataclass

import numpy as np

from brmx.design import bases
from brmx.errors import BrmxError

CONTRASTS = ("contr.treatment", "contr.sum", "contr.poly", "contr.helmert")
MAX_POLYNOMIAL_LEVELS = 50  # beyond this the recurrence loses orthogonality
TREND_LABELS = {1: ".L", 2: ".Q", 3: ".C"}


@dataclass(frozen=True)
class Coding:
    """Maps a variable to one column for each of `labels`. Without either array, values are used as they are.

    Attributes:
        indicated: The indices of the levels that have an indicator column, of shape (labels,).
        contrasts: A contrast matrix of shape (levels, labels).
    """

    labels: tuple[str, ...]
    indicated: np.ndarray | None = None
    contrasts: np.ndarray | None = None

    def build_columns(self, values: np.ndarray) -> np.ndarray:
        """Map `values`, (rows,) or (rows, labels), to (rows, labels). A factor's values are level indices."""
        if self.indicated is not None:
            return values[:, None] == self.indicated
        if self.contrasts is not None:
            return self.contrasts[np.nan_to_num(values).astype(np.intp)]
        return values.reshape(len(values), len(self.labels))


def create_indicator_coding(levels: tuple[str, ...], omitted: int | None = None) -> Coding:
    """Return an indicator column for every level except the one with the index `omitted`."""
    indices = [index for index in range(len(levels)) if index != omitted]
    return Coding(tuple(levels[index] for index in indices), indicated=np.array(indices))


def create_contrast_coding(source: object, levels: tuple[str, ...], contrast: str, base: int) -> Coding:
    """Return the coding of R's `contrast`. `base` is the index of the treatment reference level."""
    count = len(levels)
    orders = range(1, count)
    match contrast:
        case "contr.treatment":
            return create_indicator_coding(levels, omitted=base)
        case "contr.sum":
            return Coding(tuple(map(str, orders)), contrasts=bases.build_sum_contrasts(count))
        case "contr.helmert":  # each level against the mean of those before it
            matrix = np.diag(np.arange(float(count))) - np.triu(np.ones((count, count)), k=1)
            return Coding(tuple(map(str, orders)), contrasts=matrix[:, 1:])
    if count > MAX_POLYNOMIAL_LEVELS:
        raise BrmxError(
            f"'{source}' has {count} ordered levels; polynomial contrasts allow {MAX_POLYNOMIAL_LEVELS}. "
            "Use it as a number, or as an unordered factor."
        )
    matrix = bases.compute_orthonormal_polynomials(np.arange(float(count)), count - 1)
    return Coding(tuple(TREND_LABELS.get(order, f"^{order}") for order in orders), contrasts=matrix)
