"""The value of an expression, and the conversion of data columns to values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brmx.design.labels import compute_collation_key, format_label
from brmx.errors import BrmxError, format_names, warn

NUMBER, LOGICAL, TEXT, FACTOR, ORDERED, DATE = "number", "logical", "text", "factor", "ordered", "date"
LOGICAL_LEVELS = ("FALSE", "TRUE")
KIND_BY_CONTENT = {
    "boolean": LOGICAL,
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), NUMBER),
    **dict.fromkeys(("date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64"), DATE),
}


@dataclass(frozen=True)
class Value:
    """The result of evaluating an expression on a frame.

    Attributes:
        data: Floats, (rows,) or (rows, k), with NaN where missing. For labels, indices into `levels`.
        column_labels: The labels of the k columns of a matrix.
        contrast: The contrast that `C()` set, if any.
        base: The index of the reference level.
    """

    data: np.ndarray
    kind: str = NUMBER
    levels: tuple[str, ...] = ()
    column_labels: tuple[str, ...] = ()
    contrast: str | None = None
    base: int = 0

    @property
    def is_labelled(self) -> bool:
        return self.kind not in (NUMBER, LOGICAL)

    def map_levels(self, by_level: Sequence[float]) -> np.ndarray:
        """Return, for each row, the entry of `by_level` at the row's level."""
        indices = np.where(np.isnan(self.data), -1, self.data).astype(np.intp)
        return np.array([*by_level, np.nan], dtype=float)[indices]

    def find_used_levels(self) -> tuple[str, ...]:
        counts = np.bincount(self.data[~np.isnan(self.data)].astype(np.intp), minlength=len(self.levels))
        return tuple(level for level, count in zip(self.levels, counts.tolist(), strict=True) if count)

    def with_levels(self, levels: tuple[str, ...], source: object) -> Value:
        """Recode to `levels`, which must include every level in use. Error messages name `source`."""
        if levels == self.levels:
            return self
        indices = {level: index for index, level in enumerate(levels)}
        if unseen := [level for level in self.find_used_levels() if level not in indices]:
            raise BrmxError(
                f"'{source}' has the unknown level {format_names(unseen)}. Its levels are "
                f"{format_names(levels)}; correct or drop the rows with any other."
            )
        data = self.map_levels([indices.get(level, np.nan) for level in self.levels])
        return replace(self, data=data, levels=levels)

    def parse_numbers(self, source: object) -> np.ndarray:
        """Parse the labels as numbers, of shape (rows,). Error messages name `source`."""
        numbers = {}
        for level in self.find_used_levels():
            try:
                numbers[level] = float(LOGICAL_LEVELS.index(level) if level in LOGICAL_LEVELS else level)
            except ValueError:
                raise BrmxError(f"'{source}' must be numeric, but holds '{level}'. Correct it.") from None
        return self.map_levels([numbers.get(level, np.nan) for level in self.levels])


def get_value_kind(series: pd.Series) -> str:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return ORDERED if series.dtype.ordered else FACTOR
    return KIND_BY_CONTENT.get(pd.api.types.infer_dtype(series), TEXT)


def read_numbers(series: pd.Series) -> np.ndarray:
    if get_value_kind(series) in (NUMBER, LOGICAL):
        return series.to_numpy(dtype=float, na_value=np.nan)
    return read_labels(series).parse_numbers(series.name)


def read_labels(series: pd.Series) -> Value:
    """Read any column as a factor. Levels are in declared order, numeric order or collation order."""
    kind = get_value_kind(series)
    try:
        codes, uniques = pd.factorize(series, sort=kind != TEXT)
    except TypeError, NotImplementedError:
        raise BrmxError(f"The column '{series.name}' must hold one number or label in each row.") from None
    if pd.api.types.is_float_dtype(series.dtype):
        _warn_about_rounded_identifiers(series.name, np.asarray(uniques))
    # Going through NumPy keeps 32-bit floats, whose labels would otherwise gain digits.
    labels = [format_label(value) for value in (uniques if kind == DATE else np.asarray(uniques))]
    levels = sorted(set(labels), key=compute_collation_key) if kind == TEXT else dict.fromkeys(labels)
    factor = Value(np.where(codes < 0, np.nan, codes), ORDERED if kind == ORDERED else FACTOR, tuple(labels))
    return factor.with_levels(tuple(levels), series.name)


def _warn_about_rounded_identifiers(source: object, values: np.ndarray) -> None:
    if (np.spacing(np.abs(values[np.isfinite(values)])) > 1).any():
        warn(
            f"'{source}' is used as labels, but holds {values.dtype} values too large to tell consecutive "
            "integers apart, so different identifiers may have merged. Read the column as text or as "
            "integers, for example with dtype='Int64'."
        )
