"""`gr(by = )`: the strata of a grouping factor's levels, each with a separate covariance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brmx.design import Grouping
from brmx.design.labels import make_labels_unique
from brmx.design.variable import Variable
from brmx.errors import BrmxError, format_names
from brmx.formula import Call, Expression
from brmx.formula.predictor import format_group_name


@dataclass(frozen=True)
class Strata:
    """The `by` factor of a group term."""

    name: str
    variables: tuple[Variable, ...]  # one for each member of mm(), all with the same levels
    level_strata: np.ndarray  # (levels,): the stratum of each training level

    @classmethod
    def from_data(cls, by: tuple[Expression, ...], grouping: Grouping, frame: pd.DataFrame) -> Strata:
        factors = [Variable.from_data(Call("factor", (expression,)), frame) for expression in by]
        levels = tuple(dict.fromkeys(level for factor in factors for level in factor.levels or ()))
        variables = tuple(replace(factor, levels=levels) for factor in factors)
        name = format_group_name((Call("cbind", by),) if len(by) > 1 else by)
        unassigned = cls(name, variables, np.zeros(0, np.int32))
        index, _ = grouping.encode_rows(frame)
        level_strata = unassigned.assign_levels(frame, index, grouping.levels, grouping.name)
        return replace(unassigned, level_strata=level_strata)

    @property
    def labels(self) -> tuple[str, ...]:
        """The suffix of brms's variable names for each stratum."""
        return make_labels_unique(
            [self.name + re.sub(r"\s", "", level) for level in self.variables[0].levels or ()]
        )

    def assign_levels(
        self, frame: pd.DataFrame, index: np.ndarray, labels: Sequence[str], group: str
    ) -> np.ndarray:
        """Return the stratum of each level in `labels`. Rows with a negative `index` are ignored."""
        codes = np.column_stack([variable.evaluate(frame) for variable in self.variables])
        codes = codes.reshape(index.shape)
        is_used = (index >= 0) & ~np.isnan(codes)
        min_codes, max_codes = np.full(len(labels), np.inf), np.full(len(labels), -np.inf)
        np.minimum.at(min_codes, index[is_used], codes[is_used])
        np.maximum.at(max_codes, index[is_used], codes[is_used])
        ambiguous = [labels[level] for level in np.flatnonzero(min_codes != max_codes)]
        if ambiguous:
            raise BrmxError(
                f"Each level of '{group}' must lie in exactly one level of '{self.name}', but "
                f"{format_names(ambiguous)} do not. Correct '{self.name}', or give levels "
                "that only share a label different ones."
            )
        return min_codes.astype(np.int32)
