"""Column look-up, missing rows and size limits for a pandas frame."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from brmx.design.labels import format_label
from brmx.errors import BrmxError, format_names, make_unknown_name_error, warn

MAX_ROWS_SHOWN = 3
MAX_COLUMNS = 10_000
MAX_GIB = 4
SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars", ",": "commas"}


def split_unparsed_header(frame: pd.DataFrame) -> tuple[str, list[str]]:
    """Return the separator and the names within the frame's only column name, if it holds a separator."""
    header = str(frame.columns[0]) if len(frame.columns) == 1 else ""
    for separator in SEPARATORS:
        if separator in header:
            return separator, [name.strip(' "') for name in header.split(separator)]
    return "", []


def make_unknown_column_error(frame: pd.DataFrame, name: str) -> BrmxError:
    separator, _ = split_unparsed_header(frame)
    if not separator:
        return make_unknown_name_error("column", name, map(str, frame.columns))
    return BrmxError(
        f"Unknown column '{name}'. The data's only column is {str(frame.columns[0])!r}, so the file was read "
        f"with the wrong separator: it uses {SEPARATORS[separator]}. Read it again with "
        f"pandas.read_csv(path, sep={separator!r})."
    )


def get_column(frame: pd.DataFrame, name: str) -> pd.Series:
    if name not in frame.columns:
        raise make_unknown_column_error(frame, name)
    if format_label(name) != name:
        raise BrmxError(
            f"The column name {name!a} is not valid Unicode. Rename it, or read the data with the correct "
            "encoding."
        )
    series = frame[name]
    if isinstance(series, pd.DataFrame):
        raise BrmxError(f"The data have several columns named '{name}'. Rename or drop all but one.")
    return series


def find_complete_rows(frame: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Return `columns` of `frame`, without the rows in which any is missing.

    `columns` may be a mapping from each name to a mask, (rows,), of the rows that require the column.
    """
    required_rows = columns if isinstance(columns, Mapping) else dict.fromkeys(columns, True)
    missing = {name: get_column(frame, name).isna().to_numpy() & mask for name, mask in required_rows.items()}
    incomplete = {name: mask for name, mask in missing.items() if mask.any()}
    selected = frame[list(missing)]
    if not incomplete:
        return selected
    is_dropped = np.logical_or.reduce(list(incomplete.values()))
    if is_dropped.all():
        raise BrmxError(
            f"No rows are left: each has a missing value in {format_names(incomplete)}. "
            "Fill them in, or remove the most incomplete columns from the formula."
        )
    warn(
        f"Dropped {is_dropped.sum()} of {len(frame)} rows with missing values in {format_names(incomplete)}."
    )
    return selected[~is_dropped]


def format_rows(frame: pd.DataFrame, mask: np.ndarray) -> str:
    """Format the rows in `mask` by their index labels, as in "rows 3, 7, 9 and 12 more"."""
    labels = frame.index[np.asarray(mask)]
    shown = ", ".join(map(str, labels[:MAX_ROWS_SHOWN]))
    suffix = f" and {len(labels) - MAX_ROWS_SHOWN} more" if len(labels) > MAX_ROWS_SHOWN else ""
    return f"{'row' if len(labels) == 1 else 'rows'} {shown}{suffix}"


def check_size(row_count: int, column_count: int, widest_term: object) -> None:
    """Reject a matrix that is too large, before it is allocated. The error names `widest_term`."""
    if column_count > MAX_COLUMNS or 8 * row_count * column_count > MAX_GIB * 2**30:
        raise BrmxError(
            f"The design would have {row_count:,} rows and {column_count:,} columns, past the limit of "
            f"{MAX_COLUMNS:,} columns or {MAX_GIB} GiB. Its widest term is '{widest_term}'. Simplify it, "
            "or make a factor with many levels a group term, as in (1 | g)."
        )
