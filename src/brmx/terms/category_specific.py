"""`cs(x)`: predictors of an ordinal model with a coefficient at each threshold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from brmx.arrays import Values
from brmx.design import Matrix
from brmx.errors import BrmxError
from brmx.formula import Call, bind_arguments, parse_predictor
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Design, LinearPredictor, PredictorTerm, compute_column_rms
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.variables import SummaryVariable


@dataclass(frozen=True)
class CategorySpecific(PredictorTerm):
    """The coefficients of all `cs()` calls in one formula, with thresholds varying fastest."""

    matrix: Matrix  # with an intercept, which only decides how factors are coded
    coefficients_per_column: int
    column_scales: np.ndarray

    @classmethod
    def from_data(
        cls, predictor: LinearPredictor, calls: list[Call], threshold_count: int, frame: pd.DataFrame
    ) -> CategorySpecific:
        expression, *others = (bind_arguments(call, "expr", required=1)["expr"] for call in calls)
        for other in others:
            expression = Call("+", (expression, other))
        parsed = parse_predictor(expression)
        has_other_terms = parsed.groups or parsed.offsets or parsed.specials
        if has_other_terms or not parsed.population.intercept or not parsed.population.terms:
            raise BrmxError(f"cs({expression}) must hold plain predictors, as in cs(x + f).")
        matrix = Matrix.from_data(parsed.population, frame)
        return cls(predictor, matrix, threshold_count, compute_column_rms(matrix.build(frame)[:, 1:]))

    @property
    def _name(self) -> str:
        return self.predictor.qualify_name("bcs")

    @property
    def _columns_key(self) -> str:
        return self.predictor.qualify_name("cs_columns")

    @property
    def _labels(self) -> list[str]:
        return [
            self.predictor.add_prefix(f"{coef}[{threshold + 1}]")
            for coef in self.matrix.names[1:]
            for threshold in range(self.coefficients_per_column)
        ]

    def get_default_priors(self) -> list[Prior]:
        return [Prior("", self.predictor.get_prior_key("b", coef)) for coef in ("", *self.matrix.names[1:])]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        coefficient_priors = tuple(
            priors.resolve_scalar(self.predictor.get_prior_key("b", coef))
            for coef in self.matrix.names[1:]
            for _ in range(self.coefficients_per_column)
        )
        labels = tuple(f"bcs_{label}" for label in self._labels)
        initial_scales = np.repeat(1 / self.column_scales, self.coefficients_per_column)
        return [Scalars(self._name, labels, coefficient_priors, np.zeros(len(labels)), initial_scales)]

    def build_design(self, frame: pd.DataFrame) -> Design:
        return Design(data={self._columns_key: self.matrix.build(frame)[:, 1:]})

    def compute_outputs(self, context: TermContext) -> TermOutputs:
        coefficients = context.values[self._name].reshape(-1, self.coefficients_per_column)
        effects = context.data[self._columns_key] @ coefficients
        return TermOutputs(family_inputs={self.predictor.qualify_name("category_specific"): effects})

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        return [
            SummaryVariable(f"bcs_{label}", "b", label, value)
            for label, value in zip(self._labels, values[self._name], strict=True)
        ]
