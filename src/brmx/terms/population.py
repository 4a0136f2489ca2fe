"""The intercept and the population-level coefficients of one formula."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brmx.arrays import Array, Scalar, Values
from brmx.design import Matrix
from brmx.formula import TermList
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Design, LinearPredictor, PredictorTerm, compute_column_rms
from brmx.terms.variables import SummaryVariable


@dataclass(frozen=True)
class Population(PredictorTerm):
    """With `means`, the columns of `matrix` are centred, and the intercept's prior is for that design."""

    matrix: Matrix
    means: np.ndarray | None
    column_scales: np.ndarray
    has_external_intercept: bool = False  # whether another term, such as thresholds, replaces the intercept

    @classmethod
    def from_data(
        cls,
        predictor: LinearPredictor,
        terms: TermList,
        frame: pd.DataFrame,
        has_external_intercept: bool = False,
        is_used: np.ndarray | None = None,
    ) -> Population:
        """Build the term. The mask `is_used` selects the rows that determine the means and scales."""
        matrix = Matrix.from_data(terms, frame)
        columns = matrix.build(frame)
        if is_used is not None and not is_used.all():
            columns = columns[is_used]
        means = None
        if terms.center:
            means = np.append(0.0, columns[:, 1:].mean(0))
            columns -= means
            means[1:] += columns[:, 1:].mean(0)  # the first sum's rounding error would hide collinearity
        return cls(predictor, matrix, means, compute_column_rms(columns), has_external_intercept)

    @property
    def name(self) -> str:
        return self.predictor.add_suffix("b")

    @property
    def slopes(self) -> tuple[str, ...]:
        """The names of the coefficients of class b, which include an uncentred intercept."""
        if self.means is None and not self.has_external_intercept:
            return self.matrix.names
        return self.matrix.names[1:]

    @property
    def _has_centred_intercept(self) -> bool:
        return self.means is not None and not self.has_external_intercept

    @property
    def _first_column(self) -> int:
        """The index of the first column of `matrix` whose coefficient belongs to this term."""
        return 1 if self.has_external_intercept else 0

    def rename_coefficients(self, names: tuple[str, ...]) -> Population:
        return replace(self, matrix=replace(self.matrix, names=names))

    def get_default_priors(self) -> list[Prior]:
        rows = []
        if self.slopes:
            rows += [Prior("", self.predictor.get_prior_key("b", coef)) for coef in ("", *self.slopes)]
        if self._has_centred_intercept:
            rows.append(Prior(self.predictor.intercept_prior, self.predictor.get_prior_key("Intercept")))
        return rows

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        predictor = self.predictor
        keys = {f"b_{predictor.add_prefix(coef)}": predictor.get_prior_key("b", coef) for coef in self.slopes}
        if self._has_centred_intercept:
            keys = {predictor.add_suffix("Intercept"): predictor.get_prior_key("Intercept")} | keys
        if not keys:
            return []
        coefficient_priors = tuple(map(priors.resolve_scalar, keys.values()))
        initial_values = np.zeros(len(keys))
        if self.matrix.intercept and not self.has_external_intercept:
            initial_values[0] = predictor.initial_location
        if predictor.is_nlpar:  # the response says nothing of its location, so its priors decide
            if not self.matrix.intercept:
                initial_values[:] = predictor.initial_location
            for index, prior in enumerate(coefficient_priors):
                if prior.is_proper:
                    initial_values[index] = prior.quantile(np.array(0.5))
        scales = 0.1 * predictor.scale / self.column_scales[self._first_column :]
        return [Scalars(self.name, tuple(keys), coefficient_priors, initial_values, scales, is_linear=True)]

    def build_design(self, frame: pd.DataFrame) -> Design:
        columns = self.matrix.build(frame)
        if self.means is not None:
            columns -= self.means
        columns = columns[:, self._first_column :]
        return Design(columns={self.name: (self.predictor.name, columns)} if columns.size else {})

    def compute_centring_shift(self, values: Values) -> Scalar:
        """Return the centred intercept minus the intercept of the original design."""
        if self.means is None or not self.slopes:
            return 0.0
        return self.means[1:] @ values[self.name][-len(self.slopes) :]

    def get_intercept_variables(self, centred: Array, values: Values) -> list[SummaryVariable]:
        label, name = self.predictor.add_prefix("Intercept"), self.predictor.add_suffix("Intercept")
        uncentred = centred - self.compute_centring_shift(values)
        return [
            SummaryVariable(f"b_{label}", "b_Intercept", label, uncentred),
            SummaryVariable(name, "Intercept", name, centred),
        ]

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        coefficients, variables = list(values.get(self.name, ())), []
        if self._has_centred_intercept:
            variables = self.get_intercept_variables(coefficients.pop(0), values)
        for label, value in zip(map(self.predictor.add_prefix, self.slopes), coefficients, strict=True):
            variables.append(SummaryVariable(f"b_{label}", "b", label, value))
        return variables
