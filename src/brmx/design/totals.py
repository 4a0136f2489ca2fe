"""Detect the row of column sums that a spreadsheet or a pivot table puts below its data."""

import re

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from brmx.design.values import NUMBER, get_value_kind, read_numbers
from brmx.errors import BrmxError, format_names

TOTAL_LABEL = re.compile(
    r"\b((sub)?totals?|totale|totaal|totalt|sums?|summe|summa|suma|somme|soma|gesamt\w*|insgesamt|razem"
    r"|all|overall|итого|всего)\b|合计|合計|总计|総計|합계",
    re.IGNORECASE,
)
RELATIVE_TOLERANCE = 1e-3  # spreadsheets save numbers as they display them


def check_total_row(frame: pd.DataFrame, columns: list[str], row_index: int) -> None:
    """Reject the row if its index or a text cell calls it a total, and it sums one of `columns`."""
    row = frame.iloc[row_index : row_index + 1]
    rows = frame.iloc[: row_index + 1]
    index_levels = map(rows.index.get_level_values, range(rows.index.nlevels))
    arrays = [*(level.array for level in index_levels), *(series.array for _, series in rows.items())]
    labels = [cells[-1] for cells in arrays if _ends_with_total_label(cells)]
    if not labels:
        return
    if summed := [name for name in columns if _ends_with_sum(frame[name].iloc[: row_index + 1])]:
        raise BrmxError(
            f"The last row ({row.index[0]}) is a total: it is labelled '{labels[0]}' and holds the sum of "
            f"the other rows in {format_names(summed)}. Drop it or, if it is an observation, move it up."
        )


def _ends_with_total_label(cells: ExtensionArray) -> bool:
    """Test the last cell. A label that also occurs earlier, such as "total knee", is a category."""
    label = cells[-1]
    if not (isinstance(label, str) and TOTAL_LABEL.search(label)):
        return False
    return not any(isinstance(cell, str) and cell == label for cell in cells[:-1])


def _ends_with_sum(series: pd.Series) -> bool:
    if get_value_kind(series) != NUMBER:
        return False
    values = np.nan_to_num(read_numbers(series), posinf=0.0, neginf=0.0)
    terms, total = values[:-1], values[-1]
    return np.count_nonzero(terms) > 1 and abs(terms.sum() - total) < RELATIVE_TOLERANCE * abs(total)
