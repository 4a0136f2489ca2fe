"""Evaluation of expressions on a frame, either estimating the state of transforms or reusing it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from brmx.design.frames import format_rows, get_column
from brmx.design.labels import format_label
from brmx.design.values import (
    DATE,
    FACTOR,
    LOGICAL,
    LOGICAL_LEVELS,
    NUMBER,
    TEXT,
    Value,
    get_value_kind,
    read_labels,
    read_numbers,
)
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import Call, Expression, Literal, Name, bind_arguments
from brmx.formula.inspection import NAMED_CONSTANTS


@dataclass(frozen=True)
class TransformState:
    """The state that the training data determine.

    Attributes:
        kinds: The value kind of every column that was read, by name.
        estimates: The result of every stateful call, such as a mean or knots, by the text of the call.
    """

    kinds: dict[str, str] = field(default_factory=dict)
    estimates: dict[str, Any] = field(default_factory=dict)


Function = Callable[["Scope", Call], Value]


class Scope:
    """Resolves names to columns of `frame` and calls to `functions`. Without a `state`, it estimates one."""

    def __init__(
        self,
        functions: Mapping[str, Function],
        frame: pd.DataFrame,
        state: TransformState | None = None,
        allow_infinite: bool = False,
    ) -> None:
        self.functions = functions
        self.frame = frame
        self.is_training = state is None
        self.state = state or TransformState()
        self.allow_infinite = allow_infinite
        self.is_missing = np.zeros(len(frame), dtype=bool)  # rows that lack a column read so far

    def get_or_compute(self, key: object, compute: Callable[[], Any]) -> Any:
        """Return the estimate stored under `key`, calling `compute` if there is none yet."""
        if str(key) not in self.state.estimates:
            self.state.estimates[str(key)] = compute()
        return self.state.estimates[str(key)]

    def evaluate(self, expression: Expression) -> Value:
        match expression:
            case Name(name) if self._is_column(name):
                return self._read_column(name)
            case Name(name):
                return self.evaluate(Literal(NAMED_CONSTANTS[name]))
            case Literal(str(text)):
                return Value(self.create_constant(0.0), TEXT, (format_label(text),))
            case Literal(float(number) | int(number)):
                return Value(self.create_constant(number), LOGICAL if isinstance(number, bool) else NUMBER)
            case Call(function):
                if function not in self.functions:
                    function_names = sorted(name for name in self.functions if name[0].isalpha())
                    error = make_unknown_name_error("function", function, function_names)
                    raise BrmxError(f"{error} Or compute '{expression}' as a column of the data.")
                return self.functions[function](self, expression)
        raise BrmxError(f"{expression} has no value. Write a column or a number instead.")

    def create_constant(self, number: float) -> np.ndarray:
        """Return `number` for every row, of shape (rows,)."""
        return np.full(len(self.frame), number, dtype=float)

    def evaluate_vector(self, expression: Expression) -> Value:
        value = self.evaluate(expression)
        if value.data.ndim > 1:
            raise BrmxError(f"'{expression}' gives a matrix, where one column is needed.")
        return value

    def evaluate_numbers(self, expression: Expression) -> np.ndarray:
        return self.require_numbers(expression, self.evaluate_vector(expression))

    def require_numbers(self, expression: Expression, value: Value) -> np.ndarray:
        if value.is_labelled:
            raise BrmxError(
                f"'{expression}' holds labels, where numbers are needed. Convert the column, "
                f"or write as.numeric({expression})."
            )
        return value.data

    def evaluate_finite(self, expression: Expression) -> np.ndarray:
        """Evaluate to numbers of shape (rows,) that are finite, except for NaN where an input is missing."""
        return self.validate_finite(expression, self.evaluate_numbers(expression))

    def evaluate_observed(self, expression: Expression) -> np.ndarray:
        """Evaluate to finite numbers, without the rows in which an input is missing."""
        return self.drop_missing(expression, self.evaluate_finite(expression))

    def drop_missing(self, expression: Expression, data: np.ndarray) -> np.ndarray:
        numbers = data[~self.is_missing]
        if not len(numbers):
            raise BrmxError(f"'{expression}' is missing in every row. Leave it out of the formula.")
        return numbers

    def evaluate_factor(self, expression: Expression) -> Value:
        """Evaluate any vector as a factor. A column is read as labels, so it may have any type."""
        if isinstance(expression, Call) and expression.function in ("(", "I"):
            return self.evaluate_factor(bind_arguments(expression, "x", required=1)["x"])
        if isinstance(expression, Name) and self._is_column(expression.name):
            return self._record_missing(read_labels(self._get_series(expression.name)))
        value = self.evaluate_vector(expression)
        value = replace(value, data=self.validate_finite(expression, value.data))
        if value.kind == LOGICAL:
            return Value(value.data, FACTOR, LOGICAL_LEVELS)
        return value if value.is_labelled else read_labels(pd.Series(value.data, name=str(expression)))

    def apply_training_levels(self, expression: Expression, value: Value) -> Value:
        """Recode `value` to the training levels, so that indices do not depend on the levels in new data."""
        return value.with_levels(
            self.get_or_compute(f"levels of {expression}", value.find_used_levels), expression
        )

    def validate_finite(self, expression: Expression, data: np.ndarray) -> np.ndarray:
        """Return `data`, (rows,) or (rows, k), with NaN in the missing rows. Other rows must be finite."""
        is_invalid = np.isnan(data) if self.allow_infinite else ~np.isfinite(data)
        if data.ndim > 1:
            is_invalid = is_invalid.any(axis=1)
        is_invalid &= ~self.is_missing
        if is_invalid.any():
            raise BrmxError(
                f"'{expression}' is infinite or not a number in {format_rows(self.frame, is_invalid)}. "
                "Correct or drop those rows, or change the expression."
            )
        return np.where(self.is_missing, np.nan, data.T).T if self.is_missing.any() else data

    def _is_column(self, name: str) -> bool:
        training_columns = self.frame if self.is_training else self.state.kinds
        return name not in NAMED_CONSTANTS or name in training_columns

    def _get_series(self, name: str) -> pd.Series:
        series = get_column(self.frame, name)
        if self.is_training:
            self.state.kinds[name] = get_value_kind(series)
        return series

    def _read_column(self, name: str) -> Value:
        """Read a column as the value kind that it had in training, whatever its current type."""
        series = self._get_series(name)
        kind = self.state.kinds[name]
        if kind == DATE:
            raise BrmxError(
                f"The column '{name}' holds dates or times. Convert it to numbers, such as days since "
                f"the start, or write factor({Name(name)}) for one level per value."
            )
        if kind not in (NUMBER, LOGICAL):
            return self._record_missing(replace(read_labels(series), kind=kind))
        value = self._record_missing(Value(read_numbers(series), kind))
        self.validate_finite(Name(name), value.data)
        if kind == LOGICAL and (is_invalid := ~np.isin(value.data, (0, 1)) & ~self.is_missing).any():
            raise BrmxError(
                f"'{name}' must be True or False, but is not in {format_rows(self.frame, is_invalid)}."
            )
        return value

    def _record_missing(self, value: Value) -> Value:
        self.is_missing |= np.isnan(value.data)
        return value
