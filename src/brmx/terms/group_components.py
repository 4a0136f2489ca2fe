"""The design of one `(x | g)` term, and the names of its effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.design import Matrix
from brmx.formula import GroupTerm
from brmx.terms.base import LinearPredictor, compute_column_rms
from brmx.terms.limits import check_correlated_effects
from brmx.terms.membership import Membership


@dataclass(frozen=True)
class GroupLevelComponent:
    """The effects of one `(x | g)` in one linear predictor."""

    predictor: LinearPredictor
    matrix: Matrix
    column_scales: np.ndarray
    membership: Membership | None = None  # set for mm()

    @classmethod
    def from_data(
        cls, predictor: LinearPredictor, term: GroupTerm, frame: pd.DataFrame
    ) -> GroupLevelComponent:
        membership = Membership.from_data(term, frame) if term.options.members else None
        if predictor.latent_name:  # the slope of a special term is the intercept of a separate predictor
            r_name = ":".join(map(str, term.terms.terms[0]))
            matrix = Matrix(True, (), (), (r_name,), (predictor.latent_name,))
        else:
            matrix = Matrix.from_data(term.terms, frame, membership.get_placeholders() if membership else {})
        if term.correlated:
            check_correlated_effects(len(matrix.names), term.group)
        columns = membership.build_columns(matrix, frame).sum(1) if membership else matrix.build(frame)
        return cls(predictor, matrix, compute_column_rms(columns), membership)

    @property
    def effect_count(self) -> int:
        return len(self.column_scales)

    def build_columns(self, submatrix: Matrix, frame: pd.DataFrame) -> list[np.ndarray | None]:
        """Return the columns of one term of `matrix`: (rows,), (rows, members), or None for ones."""
        if self.membership:
            return list(np.moveaxis(self.membership.build_columns(submatrix, frame), -1, 0).copy())
        return [None] if submatrix.intercept else list(submatrix.build(frame).T.copy())


@dataclass(frozen=True)
class Effect:
    """One coefficient that varies over a grouping factor."""

    predictor: LinearPredictor
    coef: str
    stratum: str = ""  # set if the effect covers only the levels in one level of `by`

    @property
    def label(self) -> str:
        label = self.predictor.add_prefix(self.coef)
        return f"{label}:{self.stratum}" if self.stratum else label
