"""The base class of the three ways in which a correlation structure enters a model.

The sampler evaluates all training rows together. Predictions evaluate a few rows at a time, so
`condition_rows` first computes what each row takes from the others, and the term reads that from its data.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.errors import BrmxError
from brmx.parameters.base import Parameter
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Design, PredictorTerm
from brmx.terms.context import TermContext
from brmx.terms.series.gaussian import factorize_submatrices
from brmx.terms.series.structures import CorrelationStructure
from brmx.terms.series.time_index import Grid, TimeIndex, compute_grid_extent
from brmx.terms.variables import SummaryVariable

# Keys of row data. Each gets the label of the response as a suffix.
POSITIONS = "series_positions"
PREDICTOR_SHIFT = "series_predictor_shift"  # from `condition_rows`


@dataclass(frozen=True)
class AutocorrelationTerm(PredictorTerm, ABC):
    """Residuals with the correlation `structure` within each series of `time_index`."""

    structure: CorrelationStructure
    time_index: TimeIndex
    shape: tuple[int, int]  # of the training rows' grid
    mask_count: int | None = field(default=None, kw_only=True)  # None allows one mask for each series

    @property
    def positions_key(self) -> str:
        return self.predictor.qualify_name(POSITIONS)

    def get_default_priors(self) -> list[Prior]:
        return self.structure.get_default_priors()

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        return self.structure.build_parameters(priors)

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        return self.structure.get_summary_variables(values)

    def build_training_design(self, frame: pd.DataFrame) -> Design:
        positions = self.time_index.read_positions(frame)
        shape, mask_count = compute_grid_extent(positions)
        if np.greater(shape, self.shape).any() or mask_count > self._build_grid(positions).mask_count:
            raise BrmxError(
                "These data have more series, longer ones or more patterns of gaps than the training data."
            )
        return Design(data={self.positions_key: positions})

    @abstractmethod
    def condition_rows(
        self, values: Values, inputs: Values, positions: np.ndarray, rng: np.random.Generator
    ) -> Values:
        """Return what each row takes from its series. Arrays of rows are (rows, draws).

        `inputs` has each row's "residual", which is NaN if unknown. Unless residuals are latent, it also has
        "y", the predictor "eta" and the family's parameters.
        """

    def _get_conditional_shift(self, context: TermContext) -> Values:
        """Return the addition to the predictor that `condition_rows` computed, if there is one."""
        key = self.predictor.qualify_name(PREDICTOR_SHIFT)
        return {self.predictor.name: context.data[key]} if key in context.data else {}

    def _build_grid(self, positions: Array) -> Grid:
        return Grid(positions, self.shape, self.mask_count or self.shape[0])

    def _factorize_covariance(self, covariance: Array, grid: Grid) -> Array:
        """Return the (masks, times, times) Cholesky factors, each of which skips its mask's gaps."""
        if self.time_index.times is None:
            return jnp.linalg.cholesky(covariance)[None]
        return factorize_submatrices(covariance, grid.build_masks())
