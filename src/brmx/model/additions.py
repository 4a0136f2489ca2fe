"""Addition terms, which follow the bar on the left side of a formula, such as `trials(n)`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.design import Variable, format_rows
from brmx.errors import BrmxError, format_names, make_unknown_name_error
from brmx.families import modifiers
from brmx.families.custom import make_missing_cdf_error
from brmx.families.family import Family
from brmx.families.truncation import add_truncation
from brmx.formula import Call, Expression, Formula, Literal, bind_arguments, find_variables
from brmx.formula.arithmetic import evaluate_flag

# For each addition term, a mapping from brms's argument names to the keys of `Additions.variables`.
ARGUMENT_NAMES = {
    "trials": {"x": "trials"},
    "weights": {"x": "weights", "scale": "scale"},
    "se": {"x": "se", "sigma": "sigma"},
    "rate": {"denom": "rate"},
    "cens": {"x": "cens", "y2": "y2"},
    "trunc": {"lb": "lb", "ub": "ub"},
}
MAY_BE_INFINITE = ("lb", "ub", "y2")
CENSORING_CODES = {"left": -1, "none": 0, "right": 1, "interval": 2}

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Additions:
    """The addition terms of one response, except `subset()`, `mi()` and `thres()`."""

    variables: dict[str, Variable]
    weight_scale: float = 1.0
    se_adds_sigma: bool = False

    @classmethod
    def from_data(cls, calls: dict[str, Call], family: Family, frame: pd.DataFrame) -> Additions:
        for name in calls:
            _validate_supported(name, family)
        arguments = _bind_addition_arguments(calls)
        is_scaled, adds_sigma = (
            evaluate_flag(arguments.pop(name, Literal(False))) for name in ("scale", "sigma")
        )
        variables = {
            name: Variable.from_data(expression, frame, name in MAY_BE_INFINITE)
            for name, expression in arguments.items()
        }
        for name, variable in variables.items():
            if variable.column_labels or (has_labels(variable) and name != "cens"):
                raise BrmxError(f"'{variable.expression}' must be one column of numbers to serve as {name}.")
        mean_weight = float(variables["weights"].evaluate(frame).mean()) if "weights" in variables else 1.0
        if mean_weight == 0:
            raise BrmxError(f"The weights '{arguments['weights']}' must be from 0, and above 0 in some row.")
        return cls(variables, 1 / abs(mean_weight) if is_scaled else 1.0, adds_sigma)

    def transform_family(self, family: Family) -> Family:
        """Return the family with the likelihood that these addition terms imply."""
        if "rate" in self.variables:
            family = modifiers.add_rate(family)
        if "se" in self.variables:
            family = modifiers.add_standard_error(family, self.se_adds_sigma)
        if "lb" in self.variables or "ub" in self.variables:
            family = add_truncation(family)
        if "cens" in self.variables:
            family = modifiers.add_censoring(family)
        if "weights" in self.variables:
            family = modifiers.add_weights(family)
        return family

    def validate_sigma(self, formula: Formula) -> None:
        """Reject a formula or fixed value for a sigma that `se()` has replaced."""
        if (
            "se" in self.variables
            and not self.se_adds_sigma
            and "sigma" in (*formula.predictors, *formula.fixed)
        ):
            se = self.variables["se"].expression
            raise BrmxError(f"se({se}) leaves no sigma to predict or fix. Write se({se}, sigma = TRUE).")

    def build_data(self, frame: pd.DataFrame, y: np.ndarray | None) -> Columns:
        """Return the validated columns. If `y` is None, return only those that predictions need."""
        needed = (name for name in ("trials", "se", "rate", "lb", "ub") if name in self.variables)
        data: Columns = {name: self._read_column(name, frame) for name in needed}
        if y is not None and "weights" in self.variables:
            is_given = self._is_in_frame("weights", frame)
            data["weights"] = (
                self._read_column("weights", frame) * self.weight_scale if is_given else np.ones(len(y))
            )
        if y is not None and "cens" in self.variables and self._is_in_frame("cens", frame):
            data |= self._build_censoring_data(frame, y)
        self._validate_ranges(data, frame, y)
        return data

    def find_zero_weights(self, frame: pd.DataFrame) -> np.ndarray:
        is_given = "weights" in self.variables and self._is_in_frame("weights", frame)
        return self._read_column("weights", frame) == 0 if is_given else np.zeros(len(frame), bool)

    def _read_column(self, name: str, frame: pd.DataFrame) -> np.ndarray:
        return self.variables[name].evaluate(frame).reshape(len(frame))

    def _is_in_frame(self, name: str, frame: pd.DataFrame) -> bool:
        columns = list(self.variables[name].state.kinds)
        return not columns or any(column in frame for column in columns)

    def _validate_rows(self, name: str, rule: str, frame: pd.DataFrame, is_invalid: np.ndarray) -> None:
        if is_invalid.any():
            raise BrmxError(
                f"'{self.variables[name].expression}', given as {name}, must {rule}, but does not in "
                f"{format_rows(frame, is_invalid)}. Correct or drop those rows."
            )

    def _validate_ranges(self, data: Columns, frame: pd.DataFrame, y: np.ndarray | None) -> None:
        """Missing values are accepted, and make the results of their rows missing."""
        for name, x in data.items():
            if name == "trials":
                self._validate_rows(name, "hold whole numbers from 0", frame, (x < 0) | (x % 1 > 0))
            elif name == "weights" or (name == "se" and self.se_adds_sigma):
                self._validate_rows(name, "hold numbers from 0", frame, x < 0)
            elif name in ("se", "rate"):
                self._validate_rows(name, "hold numbers above 0", frame, x <= 0)
            elif name == "lb":
                self._validate_rows(name, "lie below ub", frame, x >= data.get("ub", np.inf))
            if y is not None and name in ("lb", "ub"):
                rule = f"be at {'most' if name == 'lb' else 'least'} the response"
                lowest, highest = get_response_range(data | {"y": y})
                is_outside = x > highest if name == "lb" else x < lowest
                self._validate_rows(name, rule, frame, is_outside & (data.get("weights", 1) != 0))

    def _build_censoring_data(self, frame: pd.DataFrame, y: np.ndarray) -> Columns:
        """Return an indicator column for each kind of censoring that occurs in these rows."""
        codes = _read_censoring_codes(self.variables["cens"], frame)
        is_missing = np.isnan(codes)
        rule = f"hold {format_names(CENSORING_CODES)} or their codes -1, 0, 1 and 2"
        self._validate_rows(
            "cens", rule, frame, ~np.isin(codes, list(CENSORING_CODES.values())) & ~is_missing
        )
        data = {
            f"cens_{kind}": np.where(is_missing, np.nan, codes == code)
            for kind, code in CENSORING_CODES.items()
            if code and ((codes == code).any() or (kind == "right" and is_missing.any()))
        }
        is_interval = codes == CENSORING_CODES["interval"]
        if is_interval.any():
            if "y2" not in self.variables:
                raise BrmxError(
                    f"Interval censoring, in {format_rows(frame, is_interval)}, needs upper ends. "
                    f"Write cens({self.variables['cens'].expression}, y2), where y2 is their column."
                )
            data["y2"] = np.where(is_interval, self._read_column("y2", frame), np.inf)
            is_checked = is_interval & ~np.isnan(y) & ~self.find_zero_weights(frame)
            self._validate_rows(
                "y2", "be known and above the response", frame, is_checked & ~(data["y2"] > y)
            )
        return data


def get_response_range(data: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the range that censoring allows each response. Both are `y` in uncensored rows."""
    is_left, is_right, is_interval = (
        data.get(indicator, 0) == 1 for indicator in modifiers.CENSORING_INDICATORS
    )
    y = data["y"]
    lower = np.where(is_left, -np.inf, y)
    upper = np.where(is_right, np.inf, np.where(is_interval, data.get("y2", y), y))
    return lower, upper


def find_optional_columns(formula: Formula) -> set[str]:
    """Return the columns that only give upper ends of intervals, and so may be missing in other rows."""
    arguments = _bind_addition_arguments(
        {name: call for name, call in formula.additions.items() if name in ARGUMENT_NAMES}
    )
    upper_ends = arguments.pop("y2", Literal(None))
    others = [formula.response, *arguments.values()]
    others += [
        expression
        for predictor in formula.predictors.values()
        for expression in predictor.iterate_expressions()
    ]
    return set(find_variables(upper_ends)) - set(find_variables(Call("c", tuple(others))))


def _bind_addition_arguments(calls: Mapping[str, Call]) -> dict[str, Expression]:
    arguments: dict[str, Expression] = {}
    for name, call in calls.items():
        bound = bind_arguments(call, *ARGUMENT_NAMES[name], required=0 if name == "trunc" else 1)
        bound = {ARGUMENT_NAMES[name][key]: value for key, value in bound.items() if value != Literal(None)}
        if not bound.keys() - {"scale", "sigma", "y2"}:
            raise BrmxError(
                f"'{call}' has nothing to use. Its form is {name}({', '.join(ARGUMENT_NAMES[name])})."
            )
        arguments |= bound
    return arguments


def _validate_supported(name: str, family: Family) -> None:
    has_cdf = family.support.kind == "number" and family.log_cdf is not None
    if name in ("cens", "trunc") and family.support.kind == "number" and not has_cdf:
        raise make_missing_cdf_error(family.name)
    is_supported = {
        "trials": family.has_trials,
        "weights": True,
        "se": family.supports_se,
        "rate": bool(family.scales_with_rate),
        "cens": has_cdf,
        "trunc": has_cdf,
    }
    if not is_supported.get(name):
        supported = [addition for addition in is_supported if is_supported[addition]]
        raise make_unknown_name_error(f"addition to a {family.name} response", name, supported)


def has_labels(variable: Variable) -> bool:
    """Return whether the variable is a factor other than a logical one."""
    return variable.levels not in (None, ("FALSE", "TRUE"))


def _read_censoring_codes(variable: Variable, frame: pd.DataFrame) -> np.ndarray:
    """Return each row's code. It is infinite for a label that is no kind of censoring."""
    if has_labels(variable):
        variable = Variable.from_data(variable.expression, frame)  # new data may hold other kinds
    values = variable.evaluate(frame).reshape(len(frame))
    if not has_labels(variable):
        return values
    codes = [_parse_censoring_label(label) for label in variable.levels or ()]
    return np.array([*codes, np.nan])[np.nan_to_num(values, nan=-1).astype(int)]


def _parse_censoring_label(label: str) -> float:
    """Accept a code, or any prefix of the name of a kind of censoring."""
    for kind, code in CENSORING_CODES.items():
        if label == str(code) or (label and kind.startswith(label)):
            return code
    return np.inf
