"""Grouping factors, encoded as integer indices and never as indicator matrices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.design.functions import FUNCTIONS
from brmx.design.labels import compute_collation_key, make_labels_unique, warn_about_similar_labels
from brmx.design.scope import Scope, TransformState
from brmx.design.values import Value
from brmx.formula import Call, Expression, find_variables
from brmx.formula.predictor import format_group_name

# A combination of one label from every factor. Rows in which any label is missing have the empty cell.
Cell = tuple[str, ...]


@dataclass(frozen=True)
class Grouping:
    """The observed combinations of `factors`. `cells[i]` is the combination with the label `levels[i]`."""

    factors: tuple[Expression, ...]
    levels: tuple[str, ...]
    cells: tuple[Cell, ...]
    state: TransformState

    @classmethod
    def from_data(cls, factors: tuple[Expression, ...], frame: pd.DataFrame) -> Grouping:
        scope = Scope(FUNCTIONS, frame)
        values = [scope.evaluate_factor(factor) for factor in factors]
        for factor, value in zip(factors, values, strict=True):
            warn_about_similar_labels(factor, value.levels)
        if len(values) == 1:
            cells: list[Cell] = [(level,) for level in values[0].find_used_levels()]
        else:
            observed = filter(None, _factorize_cells(values, scope.is_missing)[1])
            cells = sorted(observed, key=lambda cell: (compute_collation_key(_format_cell(cell)), cell))
        return cls(
            factors, make_labels_unique([_format_cell(cell) for cell in cells]), tuple(cells), scope.state
        )

    @property
    def name(self) -> str:
        return format_group_name(self.factors)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.state.kinds)

    def encode_rows(self, frame: pd.DataFrame) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return each row's index, (rows,), into `levels` followed by the new labels, and the new labels."""
        index, new_cells = self.locate_rows(frame)
        return index, self.label_new_cells(new_cells)

    def locate_rows(self, frame: pd.DataFrame) -> tuple[np.ndarray, tuple[Cell, ...]]:
        """Return each row's index among `cells` followed by the new cells, and those new cells."""
        (index,), new_cells = self._compute_indices(frame, [self.factors])
        return index, new_cells

    def label_new_cells(self, cells: tuple[Cell, ...]) -> tuple[str, ...]:
        """Return labels that differ from one another and from `levels`."""
        return make_labels_unique([_format_cell(cell) for cell in cells], taken=self.levels)

    def _compute_indices(
        self, frame: pd.DataFrame, factor_sets: list[tuple[Expression, ...]]
    ) -> tuple[list[np.ndarray], tuple[Cell, ...]]:
        """Return indices of shape (rows,) for each of `factor_sets`, and the new cells, which they share."""
        index_by_cell = {cell: index for index, cell in enumerate(self.cells)}
        indices = []
        for factors in factor_sets:
            if all(name in frame for name in find_variables(Call("c", factors), self.columns)):
                scope = Scope(FUNCTIONS, frame, self.state)
                codes, cells = _factorize_cells(
                    [scope.evaluate_factor(factor) for factor in factors], scope.is_missing
                )
            else:
                codes, cells = np.zeros(len(frame), dtype=np.intp), [()]
            index_by_code = [index_by_cell.setdefault(cell, len(index_by_cell)) for cell in cells]
            indices.append(np.array(index_by_code, dtype=np.int32)[codes])
        return indices, tuple(index_by_cell)[len(self.cells) :]


@dataclass(frozen=True)
class PooledGrouping(Grouping):
    """One set of levels shared by several `factors`. A row belongs to one level for each factor."""

    @classmethod
    def from_data(cls, factors: tuple[Expression, ...], frame: pd.DataFrame) -> PooledGrouping:
        scope = Scope(FUNCTIONS, frame)
        values = [scope.evaluate_factor(factor) for factor in factors]
        levels = tuple(dict.fromkeys(level for value in values for level in value.find_used_levels()))
        warn_about_similar_labels(Call("mm", factors), levels)
        return cls(factors, levels, tuple((level,) for level in levels), scope.state)

    @property
    def name(self) -> str:
        return format_group_name((Call("mm", self.factors),))

    def locate_rows(self, frame: pd.DataFrame) -> tuple[np.ndarray, tuple[Cell, ...]]:
        """Return indices of shape (rows, members), and the new cells."""
        indices, new_cells = self._compute_indices(frame, [(factor,) for factor in self.factors])
        return np.column_stack(indices), new_cells


def _format_cell(cell: Cell) -> str:
    return "_".join(cell) if cell else "NA"


def _factorize_cells(values: list[Value], is_missing: np.ndarray) -> tuple[np.ndarray, list[Cell]]:
    """Return each row's code, (rows,), and the cell of each code, in order of first appearance."""
    codes = np.zeros(len(is_missing), dtype=np.int64)
    cells: list[Cell] = [()]
    for value in values:
        level_count = len(value.levels)
        # Renumbering after each factor keeps the combined codes from overflowing.
        combined = codes * level_count + np.nan_to_num(value.data).astype(np.int64)
        codes, unique_codes = pd.factorize(np.where(is_missing, -1, combined))
        cells = [
            (*cells[code // level_count], value.levels[code % level_count]) if code >= 0 else ()
            for code in unique_codes.tolist()
        ]
    return codes, cells
