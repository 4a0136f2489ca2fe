"""Design matrices and grouping indices, with state that is estimated once and reused on new data."""

from brmx.design.containers import as_frame
from brmx.design.frames import find_complete_rows, format_rows
from brmx.design.grouping import Grouping
from brmx.design.matrix import Matrix
from brmx.design.variable import Variable, get_column_names

__all__ = [
    "Grouping",
    "Matrix",
    "Variable",
    "as_frame",
    "find_complete_rows",
    "format_rows",
    "get_column_names",
]
