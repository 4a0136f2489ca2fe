"""Label tables and figures that are computed from an approximate posterior."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

APPROXIMATIONS = ("meanfield", "fullrank", "laplace")


def label_approximate[R](result: R, arguments: Iterable[Any]) -> R:
    """Return `result`, labelled in place if an approximate fit is among the call's `arguments`."""
    algorithms = {argument.algorithm for argument in arguments if hasattr(type(argument), "algorithm")}
    if names := [name for name in APPROXIMATIONS if name in algorithms]:
        _apply_label(result, f"APPROXIMATE ({', '.join(names)})")
    return result


def add_source_note(figure: Any, text: str) -> None:
    """Write `text` in the figure's corner, to state that its draws are not from the posterior."""
    figure.suptitle(text, x=0.995, ha="right", fontsize="small", color="firebrick")


def _apply_label(result: Any, label: str) -> None:
    """A table's label is the name of its column index, which is printed but does not affect indexing."""
    match result:
        case dict():
            for part in result.values():
                _apply_label(part, label)
        case pd.DataFrame() if any(dtype.kind == "f" for dtype in result.dtypes):
            result.columns = result.columns.set_names([label, *result.columns.names[1:]])
        case pd.Series():
            result.name = f"{result.name}, {label}"
        case _ if hasattr(result, "savefig"):  # a figure, detected without importing matplotlib
            add_source_note(result, label)
        case _ if hasattr(result, "subtree"):  # ArviZ's tree
            result.attrs["algorithm"] = label
