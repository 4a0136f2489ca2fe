"""A part of a linear predictor whose coefficient is fixed at 1."""

from dataclasses import dataclass

import pandas as pd

from brmx.design import Variable
from brmx.terms.base import Design, PredictorTerm


@dataclass(frozen=True)
class Offset(PredictorTerm):
    """One `offset()` of a formula."""

    variable: Variable

    def build_design(self, frame: pd.DataFrame) -> Design:
        return Design(offsets={self.predictor.name: self.variable.evaluate(frame).reshape(len(frame))})
