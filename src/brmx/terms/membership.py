"""`mm()` and `mmc()`: each row takes a weighted sum of several levels' effects."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brmx.design import Matrix
from brmx.design.frames import format_rows
from brmx.design.variable import Variable, read_numeric_column
from brmx.errors import BrmxError, format_names
from brmx.formula import Expression, GroupTerm
from brmx.formula.predictor import find_member_covariates


@dataclass(frozen=True)
class Membership:
    """The weights and member-specific covariates of one `mm()` term."""

    member_count: int
    weights: tuple[Variable, ...]  # empty if the weights are equal
    is_scaled: bool  # whether each row's weights are normalised to sum to 1
    covariates: tuple[tuple[Expression, tuple[Variable, ...]], ...]  # each mmc() call, and its columns

    @classmethod
    def from_data(cls, term: GroupTerm, frame: pd.DataFrame) -> Membership:
        options = term.options
        weights = tuple(
            read_numeric_column(weight, "in the weights of mm()", frame) for weight in options.weights
        )
        covariates = tuple(
            (call, tuple(read_numeric_column(argument, "in mmc()", frame) for argument in call.args))
            for call in dict.fromkeys(find_member_covariates(term.terms.terms))
        )
        return cls(len(options.members), weights, options.scale, covariates)

    def get_placeholders(self) -> dict[Expression, Variable]:
        """Return, for each `mmc()` call, a variable that represents it in a model matrix."""
        return {call: replace(columns[0], expression=call) for call, columns in self.covariates}

    def build_columns(self, matrix: Matrix, frame: pd.DataFrame) -> np.ndarray:
        """Return the weighted columns of `matrix`, as (rows, members, columns)."""
        covariates, by_member = dict(self.covariates), []
        for member in range(self.member_count):
            variables = tuple(
                covariates[variable.expression][member] if variable.expression in covariates else variable
                for variable in matrix.variables
            )
            by_member.append(replace(matrix, variables=variables).build(frame))
        return np.stack(by_member, axis=1) * self._compute_weights(frame)[..., None]

    def _compute_weights(self, frame: pd.DataFrame) -> np.ndarray:
        """Return (rows, members), or (members,) if the weights are equal."""
        if not self.weights:
            return np.full(self.member_count, 1 / self.member_count)
        weights = np.column_stack([variable.evaluate(frame) for variable in self.weights])
        if not self.is_scaled:
            return weights
        is_invalid = (weights < 0).any(1) | (weights == 0).all(1)
        if is_invalid.any():
            names = format_names(str(variable.expression) for variable in self.weights)
            raise BrmxError(
                f"The weights {names} of mm() are negative or all zero in {format_rows(frame, is_invalid)}, "
                "so they cannot be scaled to sum to 1. Correct them, or write scale = FALSE."
            )
        return weights / weights.sum(1, keepdims=True)
