"""One expression of a formula, such as `log(x)` or `factor(g)`, with its state from the training data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brmx.design.functions import FUNCTIONS
from brmx.design.labels import warn_about_similar_labels
from brmx.design.numeric_text import check_numeric_text
from brmx.design.scope import Scope, TransformState
from brmx.design.values import LOGICAL, LOGICAL_LEVELS, ORDERED, TEXT, Value
from brmx.errors import BrmxError
from brmx.formula import Expression, Name


@dataclass(frozen=True)
class Variable:
    """An expression that can be evaluated on new data.

    Attributes:
        levels: The levels of a factor, or None for numbers.
        column_labels: The labels of the columns of a matrix; empty for a vector.
        base: The index of the reference level.
    """

    expression: Expression
    levels: tuple[str, ...] | None
    ordered: bool
    column_labels: tuple[str, ...]
    contrast: str
    base: int
    allow_infinite: bool
    state: TransformState

    @classmethod
    def from_data(cls, expression: Expression, frame: pd.DataFrame, allow_infinite: bool = False) -> Variable:
        scope = Scope(FUNCTIONS, frame, allow_infinite=allow_infinite)
        value = _evaluate_finite(scope, expression)
        levels: tuple[str, ...] | None = LOGICAL_LEVELS if value.kind == LOGICAL else None
        if value.is_labelled:
            levels = value.find_used_levels()
            if value.kind == TEXT and isinstance(expression, Name):
                check_numeric_text(str(expression), levels, len(frame))
            warn_about_similar_labels(expression, levels)
        ordered = value.kind == ORDERED
        contrast = value.contrast or ("contr.poly" if ordered else "contr.treatment")
        return cls(
            expression,
            levels,
            ordered,
            value.column_labels,
            contrast,
            value.base,
            allow_infinite,
            scope.state,
        )

    def evaluate(self, frame: pd.DataFrame) -> np.ndarray:
        """Return values or level indices as floats, (rows,) or (rows, k), with NaN for missing input."""
        value = _evaluate_finite(Scope(FUNCTIONS, frame, self.state, self.allow_infinite), self.expression)
        if self.levels is not None and value.is_labelled:
            value = value.with_levels(self.levels, self.expression)
        return value.data.copy()  # never a view of the user's data


def get_column_names(variables: Iterable[Variable]) -> tuple[str, ...]:
    """Return the distinct names of the data columns that `variables` read."""
    return tuple(dict.fromkeys(name for variable in variables for name in variable.state.kinds))


def read_numeric_column(expression: Expression, context: str, frame: pd.DataFrame) -> Variable:
    """Create a variable that must be one numeric column. `context`, such as "in thres()", is for errors."""
    variable = Variable.from_data(expression, frame)
    if variable.levels is not None or len(variable.column_labels) > 1:
        raise BrmxError(f"'{expression}' {context} must be one column of numbers.")
    return variable


def _evaluate_finite(scope: Scope, expression: Expression) -> Value:
    with np.errstate(all="ignore"):  # the check below names the rows that overflow
        value = scope.evaluate(expression)
    return replace(value, data=scope.validate_finite(expression, value.data))
