"""Autocorrelation for a family without residuals: normal ones of sd `sderr` are added to the predictor."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.parameters.base import Parameter
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import LinearPredictor
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.latent import LatentTerm, create_latent_predictor
from brmx.terms.series.base import PREDICTOR_SHIFT, AutocorrelationTerm
from brmx.terms.series.gaussian import condition_gaussian, multiply_by_series, solve_by_series
from brmx.terms.series.kalman import condition_arma
from brmx.terms.series.structures import Arma
from brmx.terms.series.time_index import SERIES, TIME, Grid, map_draws
from brmx.terms.variables import SummaryVariable


@dataclass(frozen=True)
class LatentResiduals(AutocorrelationTerm, LatentTerm):
    """The latent variables are the innovations of the residuals, or in centred form the residuals."""

    level_count: int
    is_lagged: bool
    # Fits from earlier versions added multiples of earlier innovations, not of earlier residuals.
    is_recursive: bool = False

    @property
    def latent_predictors(self) -> tuple[LinearPredictor, ...]:
        return (create_latent_predictor(f"residuals of {self.predictor.name}"),)

    @property
    def name(self) -> str:
        return self.predictor.add_suffix("sderr")

    @property
    def prior_share_key(self) -> str:
        return self.predictor.qualify_name("series_prior_share")

    @property
    def is_obsolete(self) -> bool:
        return self.is_lagged and not self.is_recursive

    @property
    def is_sampled_centred(self) -> bool:
        return isinstance(self.structure, Arma) and not self.is_obsolete

    @property
    def _lagged_structure(self) -> Arma | None:
        """The structure, if it acts through lags and not through a covariance matrix."""
        return self.structure if self.is_lagged and isinstance(self.structure, Arma) else None

    def get_level_indices(self, frame: pd.DataFrame) -> np.ndarray:
        return np.arange(len(frame))

    def get_default_priors(self) -> list[Prior]:
        sd_prior = Prior(self.predictor.sd_prior, self.predictor.get_prior_key("sderr"), lb=0.0)
        return [*super().get_default_priors(), sd_prior]

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        initial_sd = np.array([0.3 * self.predictor.scale])
        prior = priors.resolve_scalar(self.predictor.get_prior_key("sderr"))
        sd = Scalars(self.name, (self.name,), (prior,), initial_sd, initial_sd, is_sd=True)
        return [*super().build_parameters(priors), sd]

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        sd = SummaryVariable(self.name, "autocor", self.name, values[self.name][0])
        return [*super().get_summary_variables(values), sd]

    def compute_cholesky_factor(self, values: Values) -> Array:
        return values[self.name][None]

    def _compute_series_factors(self, values: Values, grid: Grid) -> Array:
        return self._factorize_covariance(self.structure.compute_covariance(values, grid.shape[1]), grid)

    def _compute_residuals(self, values: Values, innovations: Array, grid: Grid) -> Array:
        """Return the residuals of `innovations` in one draw. Both are (rows,)."""
        by_cell, arma = grid.scatter_rows(innovations), self._lagged_structure
        if arma is None:
            residuals = multiply_by_series(self._compute_series_factors(values, grid), by_cell, grid)
        elif self.is_recursive:
            residuals = arma.accumulate_innovations(values, by_cell)
        else:
            residuals = by_cell + arma.compute_lagged_terms(values, by_cell)
        return grid.gather_rows(residuals)

    def _invert_residuals(self, values: Values, residuals: Array, grid: Grid) -> tuple[Array, Array]:
        """Return the (rows,) innovations, and the log of each one's weight in its row's residual."""
        by_cell = grid.scatter_rows(residuals)
        if arma := self._lagged_structure:
            return grid.gather_rows(by_cell - arma.compute_lagged_terms(values, by_cell)), 0.0 * residuals
        factors = self._compute_series_factors(values, grid)
        innovations = grid.gather_rows(solve_by_series(factors, by_cell, grid))
        return innovations, grid.gather_rows(jnp.log(jnp.diagonal(factors[0])))

    def compute_predictor_terms(self, context: TermContext) -> Values:
        if self.positions_key not in context.data:
            return self._get_conditional_shift(context)
        latent = context.get_predictor(self.latent_predictors[0])
        if self.prior_share_key in context.data:
            return {self.predictor.name: latent}
        grid = self._build_grid(context.data[self.positions_key])
        return {self.predictor.name: self._compute_residuals(context.values, latent, grid)}

    def compute_outputs(self, context: TermContext) -> TermOutputs:
        """In centred form, replace the sampler's independent normal prior by that of the series."""
        if self.prior_share_key not in context.data:
            return TermOutputs()
        grid = self._build_grid(context.data[self.positions_key])
        residuals = context.get_predictor(self.latent_predictors[0])
        innovations, log_weights = self._invert_residuals(context.values, residuals, grid)
        log_ratios = (residuals**2 - innovations**2) / (2 * context.values[self.name][0] ** 2) - log_weights
        by_row = context.data[self.prior_share_key] * grid.scatter_rows(log_ratios).sum()
        return TermOutputs(log_densities={self.predictor.qualify_name("latent residuals"): by_row})

    def compute_innovations(self, values: Values, residuals: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return map_draws(self._invert_residuals, values, residuals, positions)[0]

    def compute_fitted_residuals(
        self, values: Values, innovations: np.ndarray, frame: pd.DataFrame
    ) -> np.ndarray:
        positions = self.time_index.read_positions(frame)
        return map_draws(self._compute_residuals, values, innovations[: len(frame)], positions)

    def condition_rows(
        self, values: Values, inputs: Values, positions: np.ndarray, rng: np.random.Generator
    ) -> Values:
        residuals = inputs["residual"]
        is_known, sd = ~np.isnan(residuals).any(1), np.broadcast_to(values[self.name], residuals.shape)
        if is_known.all():
            return {PREDICTOR_SHIFT: residuals}
        if arma := self._lagged_structure:
            lags, no_lags = arma.get_coefficients(values)
            ar, ma = (lags, no_lags) if self.is_recursive else (no_lags, lags)
            drawn = condition_arma(ar, ma, positions, is_known, residuals, sd, None, rng).draw
        else:
            result = condition_gaussian(self.structure, values, residuals / sd, positions, rng)
            drawn = sd * (result.mean + result.noise)
        return {PREDICTOR_SHIFT: np.where(is_known[:, None], residuals, drawn)}

    def compute_latent_draws(self, values: Values, latents: np.ndarray, frame: pd.DataFrame) -> Values:
        """Return brms's `err`, which is in the order of series and time and excludes lagged terms."""
        positions, errors = self.time_index.read_positions(frame), latents[0]
        if not self.is_lagged:
            errors = self.compute_fitted_residuals(values, errors, frame)
        grouping = self.time_index.grouping
        series = grouping.encode_rows(frame)[0] if grouping else positions[:, SERIES]
        order = np.lexsort((positions[:, TIME], series))
        return {f"{self.predictor.add_suffix('err')}[{k}]": errors[row] for k, row in enumerate(order, 1)}
