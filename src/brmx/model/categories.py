"""The categories of a binary, ordinal, nominal or matrix response."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.design import Variable
from brmx.design.functions import FUNCTIONS
from brmx.design.labels import format_label, make_labels_unique
from brmx.design.scope import Scope
from brmx.errors import BrmxError, format_names
from brmx.families.family import Family
from brmx.formula import Literal
from brmx.terms.thresholds import MAX_CATEGORIES


@dataclass(frozen=True)
class Categories:
    labels: tuple[str, ...]
    values: tuple[float, ...]  # the value of the response variable for each label
    first_code: int

    @classmethod
    def from_data(
        cls, kind: str, variable: Variable, observed: np.ndarray, first_code: int, counts: np.ndarray | None
    ) -> Categories | None:
        """Return None for a numeric response. `counts` holds the threshold counts from `thres()`."""
        name = variable.expression
        if kind == "number":
            return None
        if kind == "matrix":
            return cls(variable.column_labels, (), first_code)
        if variable.levels is not None:
            labels, values = variable.levels, np.arange(len(variable.levels), dtype=float)
            if kind == "ordinal" and not variable.ordered:
                raise BrmxError(
                    f"The labels of '{name}' ({format_names(labels, 5)}) have no order. Make it an ordered "
                    "Categorical, as in pd.Categorical(x, categories=[...], ordered=True), "
                    "or number it from 1."
                )
        else:
            values = np.unique(observed)
            if kind == "ordinal":
                values = np.arange(first_code, min(values[-1], MAX_CATEGORIES + 1) + 1.0)
            elif kind == "binary" and len(values) != 2:
                values = np.arange(2.0)  # zeros and ones keep their meaning if only one of them occurs
            labels = tuple(str(Literal(float(value))) for value in values)
        if counts is not None:
            extra = np.arange(len(labels), counts.max() + 2 - first_code)  # unobserved top categories
            labels += make_labels_unique([str(index + first_code) for index in extra], taken=labels)
            first_value = first_code if variable.levels is None else 0
            values = np.append(values, np.arange(len(extra)) + len(values) + first_value)
        max_count = 2 if kind == "binary" else MAX_CATEGORIES
        if not 2 <= len(labels) <= max_count:
            expected = (
                "two categories. Recode it as 0 and 1" if kind == "binary" else f"2 to {max_count} categories"
            )
            raise BrmxError(
                f"The response '{name}' has the categories {format_names(labels, 5)}, "
                f"but must have {expected}."
            )
        return cls(labels, tuple(values.tolist()), first_code)

    def encode_values(self, observed: np.ndarray) -> np.ndarray:
        """Return the code of each value, or -1 for a value that is not a category."""
        indices = pd.Index(self.values).get_indexer(observed)
        return np.where(np.isnan(observed), np.nan, np.where(indices < 0, -1, indices + self.first_code))


def select_ordinal_levels(
    variable: Variable, frame: pd.DataFrame, family: Family, counts: np.ndarray | None
) -> tuple[str, ...]:
    """Return the levels of an ordered factor that are categories of the model, in order.

    Unobserved levels are dropped, as in brms, unless that would change the meaning of the others.
    """
    observed, first_code = variable.levels or (), family.support.first_code
    declared = _get_declared_levels(variable, frame)
    hurdle_levels = declared[:1] if first_code == 0 else ()  # a hurdle model's first level is its zero
    if counts is None:
        if family.options.get("threshold") == "equidistant":
            observed = declared[declared.index(observed[0]) : declared.index(observed[-1]) + 1]
        return tuple(dict.fromkeys((*hurdle_levels, *observed)))
    category_count = counts.max() + 2 - first_code
    numbered = tuple(str(index + first_code) for index in range(category_count))
    if len(declared) < category_count and declared == tuple(level for level in numbered if level in declared):
        return numbered
    if declared.index(observed[-1]) < category_count:
        return declared[:category_count]
    if len(observed) >= category_count:
        return tuple(dict.fromkeys((*hurdle_levels, *observed)))
    raise BrmxError(
        f"thres() asks for {category_count} categories, but '{variable.expression}' declares {len(declared)} "
        f"levels, of which {len(observed)} occur. Give thres({len(declared) - 2 + first_code}), or declare "
        "only the levels that are categories."
    )


def _get_declared_levels(variable: Variable, frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the levels that `levels =` or a Categorical column declares, observed or not."""
    levels = Scope(FUNCTIONS, frame, variable.state).evaluate(variable.expression).levels
    for name in variable.state.kinds:
        if isinstance(frame[name].dtype, pd.CategoricalDtype):
            categories = tuple(dict.fromkeys(map(format_label, np.asarray(frame[name].cat.categories))))
            if levels == variable.levels == tuple(level for level in categories if level in levels):
                return categories
    return levels
