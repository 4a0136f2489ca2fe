"""Select the rows and columns of the data that a model uses."""

import numpy as np
import pandas as pd

from brmx.design import find_complete_rows
from brmx.design.frames import get_column
from brmx.design.totals import check_total_row
from brmx.formula import Call, Expression, Formula, Formulas, find_variables
from brmx.model.additions import find_optional_columns
from brmx.model.response import parse_subset


def select_model_rows(frame: pd.DataFrame, formulas: Formulas) -> pd.DataFrame:
    """Return a copy of the model's columns, without the rows that lack a required value.

    A missing value in a row that `subset()` excludes is replaced by a placeholder, which has no effect.
    """
    required = {name: np.zeros(len(frame), bool) for name in formulas.columns}
    used = {name: mask.copy() for name, mask in required.items()}
    for formula in formulas.by_response.values():
        subset, optional = parse_subset(formula, frame), _find_optional_rows(formula, frame)
        rows = subset.evaluate(frame) == 1 if subset else np.ones(len(frame), bool)
        for name in formula.columns:
            defines_subset = subset is not None and name in subset.state.kinds
            used[name] |= rows | defines_subset
            required[name] |= (rows & ~optional.get(name, np.False_)) | defines_subset
    filled = {}
    for name, is_used in used.items():
        is_missing = get_column(frame, name).isna().to_numpy()
        is_replaceable = is_missing & ~is_used
        if is_replaceable.any() and not is_missing.all():
            filled[name] = (
                frame[name].iloc[np.where(is_replaceable, is_missing.argmin(), np.arange(len(frame)))].array
            )
    # The index may have duplicates, so rows are tracked by their position.
    selected = find_complete_rows(frame.assign(**filled).reset_index(drop=True), required).copy()
    check_total_row(frame, list(selected.columns), selected.index[-1])
    return selected.set_axis(frame.index if len(selected) == len(frame) else frame.index[selected.index])


def _find_optional_rows(formula: Formula, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the columns that may have missing values, each with a mask of the rows where it may."""
    imputed: list[Expression] = [
        expression
        for expression in formula.iterate_inputs()
        if isinstance(expression, Call) and expression.function == "mi"
    ]
    others = [expression for expression in formula.iterate_inputs() if expression not in imputed]
    others += [call for name, call in formula.additions.items() if name != "mi"]
    if "mi" in formula.additions:
        imputed.append(formula.response)
    else:
        others.append(formula.response)
    required_columns = find_variables(Call("c", tuple(others)))
    optional = dict.fromkeys(
        (
            *find_optional_columns(formula),
            *(name for name in find_variables(Call("c", tuple(imputed))) if name not in required_columns),
        ),
        np.True_,
    )
    if "mi" in formula.additions:  # a missing response needs no measurement error
        is_missing = np.any(
            [get_column(frame, name).isna() for name in find_variables(formula.response)], axis=0
        )
        optional |= {
            name: is_missing
            for name in find_variables(formula.additions["mi"])
            if name not in required_columns
        }
    return optional
