"""The left side of a formula: the response, coded for its family and validated against it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brmx.arrays import Array
from brmx.design import Variable, format_rows
from brmx.errors import BrmxError, format_names
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family
from brmx.families.modifiers import CENSORING_INDICATORS
from brmx.families.registry import find_suitable_families
from brmx.families.unobserved import add_imputation, restrict_to_subset
from brmx.formula import Call, Formula, Literal, bind_arguments
from brmx.model.additions import Additions, Columns, get_response_range, has_labels
from brmx.model.categories import Categories, select_ordinal_levels
from brmx.terms.thresholds import read_threshold_counts


@dataclass(frozen=True)
class ResponseModel:
    """One response of a model, with its family and addition terms."""

    label: str  # the suffix of its variables' names, or "" in a univariate model
    declared_family: Family  # as the user gave it; see `build_family`
    variable: Variable
    categories: Categories | None
    additions: Additions
    subset: Variable | None = None
    is_imputed: bool = False

    @classmethod
    def from_data(cls, label: str, formula: Formula, family: Family, frame: pd.DataFrame) -> ResponseModel:
        if subset := parse_subset(formula, frame):
            frame = frame[_read_subset_flags(subset, frame)]
        variable = Variable.from_data(formula.response, frame, allow_infinite="cens" in formula.additions)
        values, calls, kind = variable.evaluate(frame), dict(formula.additions), family.support.kind
        if family.has_trials and "trials" not in calls:
            if kind == "matrix" or (len(variable.levels or ()) != 2 and not np.isin(values, (0, 1)).all()):
                raise BrmxError(
                    f"The {family.name} family needs the number of trials. Write "
                    f"{formula.response} | trials(n) ~ ..., or cbind(successes, failures) ~ ..."
                )
            calls["trials"], kind = Call("trials", (Literal(1.0),)), "binary"
        _validate_response_type(variable, family, kind)
        thresholds = calls.pop("thres", None) if kind == "ordinal" else None
        counts = read_threshold_counts(thresholds, frame)
        if kind == "ordinal" and variable.ordered:
            variable = replace(variable, levels=select_ordinal_levels(variable, frame, family, counts))
        categories = Categories.from_data(kind, variable, values, family.support.first_code, counts)
        additions = Additions.from_data(
            {name: call for name, call in calls.items() if name not in ("subset", "mi")}, family, frame
        )
        additions.validate_sigma(formula)
        if subset and "mi" in calls:
            raise BrmxError(f"brmx does not support mi() together with subset(), as on '{formula.response}'.")
        return cls(label, family, variable, categories, additions, subset, "mi" in calls)

    @property
    def name(self) -> str:
        return str(self.variable.expression)

    def build_family(self) -> Family:
        """Return the declared family, adapted to the response's categories and addition terms."""
        family = self.declared_family
        if family.bind_categories and self.categories:
            family = family.bind_categories(family, self.categories.labels)
        family = self.additions.transform_family(family)
        if self.is_imputed:
            return add_imputation(family)
        return restrict_to_subset(family) if self.subset else family

    def compute_subset_mask(self, frame: pd.DataFrame) -> np.ndarray:
        """Return which rows are in `subset()`. All are if `frame` lacks the columns that define it."""
        if self.subset and all(name in frame for name in self.subset.state.kinds):
            return self.subset.evaluate(frame) == 1
        return np.ones(len(frame), bool)

    def compute_observed_mask(self, frame: pd.DataFrame) -> np.ndarray:
        """Return which rows are in `subset()` and have a response that is not imputed."""
        is_missing = np.isnan(self.read_values(frame)) if self.is_imputed else np.False_
        return self.compute_subset_mask(frame) & ~is_missing

    def find_ignored_rows(self, data: FamilyArguments) -> Array:
        """Return which rows of this response's `data` have a weight of 0 or are outside `subset()`."""
        is_ignored = data.get("weights", 1) == 0
        if self.subset:
            return is_ignored | (data.get("is_unobserved", 0) == 1)
        return is_ignored

    def replace_rows_outside_subset(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with each row outside `subset()` replaced by the first row inside it."""
        is_within = self.compute_subset_mask(frame)
        if is_within.all():
            return frame
        return frame.iloc[np.where(is_within, np.arange(len(frame)), is_within.argmax())]

    def read_values(self, frame: pd.DataFrame) -> np.ndarray:
        """Return the coded response, as (rows,) or for a matrix response as (rows, categories)."""
        y = self.variable.evaluate(self.replace_rows_outside_subset(frame))
        if len(self.variable.column_labels) > 1:
            return y
        return self.categories.encode_values(y.ravel()) if self.categories else y.ravel()

    def build_data(self, frame: pd.DataFrame, family: Family, observed: bool) -> dict[str, np.ndarray]:
        """Return the columns of the addition terms and, if `observed`, the response as "y"."""
        original, frame = frame, self.replace_rows_outside_subset(frame)
        if not observed:
            data = self.additions.build_data(frame, None)
            if self.subset:  # NaN makes the row's prediction missing
                data["subset"] = np.where(self.compute_subset_mask(original), 1.0, np.nan)
            return data
        y = self.read_values(frame)
        data = self.additions.build_data(frame, y) | {"y": y}
        if self.is_imputed:
            # A missing response is not censored, and at a weight of 0 it would have no distribution.
            is_missing = np.isnan(y)
            data |= {
                indicator: np.where(is_missing, 0.0, data[indicator])
                for indicator in CENSORING_INDICATORS
                if indicator in data
            }
            if "weights" in data:
                data["weights"] = np.where(is_missing & (data["weights"] == 0), 1.0, data["weights"])
        self._validate_support(data, frame, family)
        if self.subset or self.is_imputed:
            data["is_unobserved"] = 1.0 * ~self.compute_observed_mask(original)
        return data

    def _validate_support(self, data: Columns, frame: pd.DataFrame, family: Family) -> None:
        support, y = family.support, data["y"]
        is_checked = ~np.isnan(np.column_stack(list(data.values()))).any(1) & (data.get("weights", 1) != 0)
        is_valid = _is_in_support(data, family)
        if _has_censoring(data):
            is_censored = sum(data.get(indicator, 0) for indicator in CENSORING_INDICATORS) > 0
            # A bound may also lie on an end of the support. For counts, Y > -1 includes the count 0.
            lower_end = support.lower - 1 if support.discrete else support.lower
            is_valid |= is_censored & np.isin(y, (-np.inf, lower_end, support.upper))
            low, high = _compute_possible_range(data, family)
            has_point_mass = (
                support.includes_lower & (get_response_range(data)[0] < low) & (low == support.lower)
            )
            is_possible = (low < high) | (has_point_mass & (low == high) & (not support.discrete))
            is_empty = is_checked & is_censored & is_valid & ~is_possible
            if is_empty.any():
                raise BrmxError(
                    f"The censoring of '{self.name}' in {format_rows(frame, is_empty)} leaves no value that "
                    f"the {family.name} family and any trunc() allow. Correct those rows: 'left' means "
                    "Y <= y, 'right' means Y > y, and 'interval' means y < Y <= y2."
                )
        is_outside = is_checked & ~is_valid
        if is_outside.any():
            with np.errstate(invalid="ignore"):
                others = find_suitable_families(self.variable.evaluate(frame)[is_checked])
            raise BrmxError(
                f"The {family.name} family needs {support.description}, but '{self.name}' has other "
                f"values in {format_rows(frame, is_outside)}. Correct them, or use a family such as "
                f"{format_names(others[:3])}."
            )

    def compute_reference_data(self, frame: pd.DataFrame, family: Family) -> Columns:
        """Return the rows from which default priors and starting values are computed.

        Those are the observed rows with a weight above 0. A censoring bound outside the support is replaced
        by a value within its range. The column "y_max" holds the largest value that each response can have.
        """
        data = self.build_data(frame, family, observed=True)
        is_used = (
            np.ones(len(frame), bool) & (data.get("is_unobserved", 0) == 0) & (data.get("weights", 1) != 0)
        )
        if _has_censoring(data):
            low, high = _compute_possible_range(data, family)
            with np.errstate(invalid="ignore"):
                inside = np.where(
                    np.isfinite(high), np.where(np.isfinite(low), (low + high) / 2, high), np.nan
                )
            y = np.where(
                _is_in_support(data, family),
                data["y"],
                np.ceil(inside) if family.support.discrete else inside,
            )
            is_informative = is_used & ~np.isnan(y)
            is_used = is_informative if is_informative.any() else is_used
            data |= {"y": np.nan_to_num(y, nan=family.support.interior_point), "y_max": high}
        if not is_used.any():
            raise BrmxError(f"'{self.name}' is missing in every row whose weight is above 0.")
        return data if is_used.all() else {name: column[is_used] for name, column in data.items()}


def _validate_response_type(variable: Variable, family: Family, kind: str) -> None:
    if (len(variable.column_labels) > 1) != (kind == "matrix"):
        form = "several columns, as in cbind(a, b, c)," if kind == "matrix" else "one column"
        raise BrmxError(f"The response '{variable.expression}' must be {form} for the {family.name} family.")
    if has_labels(variable) and kind == "number":
        raise BrmxError(
            f"The response '{variable.expression}' holds labels ({format_names(variable.levels or (), 3)}), "
            f"but the {family.name} family needs {family.support.description}. Convert it, or use "
            "bernoulli, categorical or cumulative."
        )


def _has_censoring(data: Columns) -> bool:
    return any(indicator in data for indicator in CENSORING_INDICATORS)


def _is_in_support(data: Columns, family: Family) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        is_inside = FamilyArguments(data).call(family.support.contains)
    return is_inside & np.isfinite(data["y"]) if data["y"].ndim == 1 else is_inside


def _compute_possible_range(data: Columns, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """Return the censored rows' ranges as low < y <= high, clipped to the support and the truncation."""
    support, (low, high) = family.support, get_response_range(data)
    lb = data.get("lb", -np.inf)
    if support.discrete:
        low = np.maximum(low, np.maximum(np.ceil(lb), support.lower) - 1)
    else:
        low = np.maximum(low, np.maximum(lb, support.lower))
    high = np.minimum(high, np.minimum(data.get("ub", np.inf), data.get("trials", support.upper)))
    return low, np.floor(high) if support.discrete else high


def parse_subset(formula: Formula, frame: pd.DataFrame) -> Variable | None:
    """Return the argument of the formula's `subset()`, if it has one."""
    call = formula.additions.get("subset")
    return Variable.from_data(bind_arguments(call, "x", required=1)["x"], frame) if call else None


def _read_subset_flags(subset: Variable, frame: pd.DataFrame) -> np.ndarray:
    flags = subset.evaluate(frame)
    if has_labels(subset) or flags.ndim > 1 or set(np.unique(flags)) - {0} != {1}:
        raise BrmxError(f"subset({subset.expression}) must be true or false in each row, and true in some.")
    return flags == 1
