"""Autocorrelation for the gaussian and student families, whose residuals are observed."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np

from brmx.arrays import Array, Values
from brmx.families.arguments import FamilyArguments
from brmx.families.family import Family
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.series.base import POSITIONS, PREDICTOR_SHIFT, AutocorrelationTerm
from brmx.terms.series.gaussian import condition_gaussian, solve_by_series
from brmx.terms.series.kalman import condition_arma
from brmx.terms.series.structures import Arma
from brmx.terms.series.time_index import SERIES, Grid, map_draws

# Keys of family inputs.
NOISE, COVARIANCE, MEAN_SHIFT = "series_noise", "series_covariance", "series_mean_shift"
MU, SIGMA, NU = "series_mu", "series_sigma", "series_nu"  # the parameters given other rows
CONDITIONAL_KEYS = {"mu": MU, "sigma": SIGMA, "nu": NU}


@dataclass(frozen=True)
class LaggedResiduals(AutocorrelationTerm):
    """Each row's mean includes a linear combination of the earlier rows' residuals."""

    structure: Arma

    def _compute_shift(self, values: Values, residuals: Array, grid: Grid) -> Array:
        return grid.gather_rows(self.structure.compute_lagged_terms(values, grid.scatter_rows(residuals)))

    def compute_predictor_terms(self, context: TermContext) -> Values:
        if self.positions_key not in context.data:
            return self._get_conditional_shift(context)
        residuals = context.data[self.predictor.qualify_name("y")] - context.get_predictor(self.predictor)
        grid = self._build_grid(context.data[self.positions_key])
        return {self.predictor.name: self._compute_shift(context.values, residuals, grid)}

    def transform_family(self, family: Family) -> Family:
        def compute_log_density(given: FamilyArguments) -> Array:
            return _compute_conditional_log_density(family, given, given)

        return replace(_share_noise(family), log_density=compute_log_density)

    def condition_rows(
        self, values: Values, inputs: Values, positions: np.ndarray, rng: np.random.Generator
    ) -> Values:
        """Draw unknown responses jointly, so that each draw of a forecast is a whole path."""
        residuals, sigma = inputs["residual"], _fill_missing_rows(inputs["sigma"])
        nu = _fill_missing_rows(inputs["nu"]) if "nu" in inputs else None
        is_known = ~np.isnan(residuals).any(1)
        shift = map_draws(self._compute_shift, values, np.nan_to_num(residuals), positions)
        noise = rng.standard_normal(shift.shape) if nu is None else rng.standard_t(nu)
        if is_known.all():
            return {PREDICTOR_SHIFT: shift, NOISE: noise}

        ar, ma = self.structure.get_coefficients(values)
        mean, draw, state_sd = condition_arma(ar, ma, positions, is_known, residuals, sigma, nu, rng)
        is_incomplete = np.isin(positions[:, SERIES], positions[~is_known, SERIES])
        shift = np.where(is_incomplete[:, None], mean, shift)
        state_noise = state_sd * rng.standard_normal(shift.shape)
        noise = np.where(is_known[:, None], noise + state_noise / sigma, (draw - mean) / sigma)
        if nu is None:
            return {PREDICTOR_SHIFT: shift, NOISE: noise, SIGMA: np.hypot(sigma, state_sd)}
        # A sum of Student-t variables has no closed form, so a density after a gap is that of one draw.
        return {PREDICTOR_SHIFT: shift, NOISE: noise, MU: inputs["mu"] + shift + state_noise}


@dataclass(frozen=True)
class CorrelatedResiduals(AutocorrelationTerm):
    """Each series is multivariate normal or Student-t.

    A row's density is then that of the family, with parameters that are conditional on other rows: the
    earlier ones during sampling, and all others afterwards.
    """

    def compute_outputs(self, context: TermContext) -> TermOutputs:
        if self.positions_key not in context.data:
            return TermOutputs()
        covariance = self.structure.compute_covariance(context.values, self.shape[1])
        return TermOutputs(family_inputs={self.predictor.qualify_name(COVARIANCE): covariance})

    def compute_predictor_terms(self, context: TermContext) -> Values:
        return self._get_conditional_shift(context)

    def transform_family(self, family: Family) -> Family:
        def compute_log_density(given: FamilyArguments) -> Array:
            conditional = self.condition_on_earlier_rows(given) if POSITIONS in given else given
            return _compute_conditional_log_density(family, given, conditional)

        def compute_mean(given: FamilyArguments) -> Array:
            assert family.mean
            return given.call(family.mean) + given.get(MEAN_SHIFT, 0.0)

        return replace(
            _share_noise(family), log_density=compute_log_density, mean=compute_mean, precision=None
        )

    def condition_on_earlier_rows(self, arguments: Values) -> Values:
        grid = self._build_grid(arguments[POSITIONS])
        factors = self._factorize_covariance(arguments[COVARIANCE], grid)
        standardised = grid.scatter_rows((arguments["y"] - arguments["mu"]) / arguments["sigma"])
        whitened = solve_by_series(factors, standardised, grid)
        squares, has_row = whitened**2, grid.scatter_rows(1.0)
        scales = grid.expand_to_series(jnp.diagonal(factors, 0, 1, 2))
        by_cell = (whitened, scales, squares.cumsum(1) - squares, has_row.cumsum(1) - 1)
        return _compute_conditional_parameters(arguments, *map(grid.gather_rows, by_cell))

    def condition_rows(
        self, values: Values, inputs: Values, positions: np.ndarray, rng: np.random.Generator
    ) -> Values:
        """Draw unknown responses given the known ones of their series, and known ones unconditionally."""
        is_known = ~np.isnan(inputs["residual"]).any(1)
        standardised = inputs["residual"] / inputs["sigma"]
        result = condition_gaussian(self.structure, values, standardised, positions, rng)
        series = positions[:, SERIES]
        known_counts = np.bincount(series, is_known)[:, None]
        noise = np.where(is_known[:, None], result.marginal_noise, result.noise)
        if "nu" in inputs:  # a series shares one mixing variable
            nu = _fill_missing_rows(inputs["nu"])[0]
            marginal = nu / rng.chisquare(nu, (len(known_counts), len(nu)))[series]
            conditional = (nu + result.squared_norm) / rng.chisquare(nu + known_counts)[series]
            noise *= np.sqrt(np.where(is_known[:, None], marginal, conditional))
        row_data = {NOISE: noise} | _compute_conditional_parameters(
            inputs,
            result.left_out_z,
            result.left_out_sd,
            result.squared_norm - result.left_out_z**2,
            np.maximum(known_counts[series] - 1, 0),
        )
        if is_known.all():
            return row_data
        # Residuals are on the response's scale, so they enter the predictor only under the identity link.
        is_identity = np.array_equal(inputs["mu"], inputs["eta"], equal_nan=True)
        shift = np.where(is_known[:, None], 0.0, inputs["sigma"] * result.mean)
        return row_data | {PREDICTOR_SHIFT if is_identity else MEAN_SHIFT: shift}


def _compute_conditional_parameters(
    arguments: Values, whitened: Array, scale: Array, squared_norm: Array, count: Array
) -> Values:
    """Return the family's parameters given `count` other rows with this whitened `squared_norm`."""
    sigma = arguments["sigma"] * scale
    parameters = {MU: arguments["y"] - sigma * whitened, SIGMA: sigma}
    if "nu" in arguments:
        nu = arguments["nu"]
        parameters |= {SIGMA: sigma * ((nu + squared_norm) / (nu + count)) ** 0.5, NU: nu + count}
    return parameters


def _compute_conditional_log_density(
    family: Family, arguments: FamilyArguments, conditional: Values
) -> Array:
    """Return the family's log-density, with those of its parameters that `conditional` replaces."""
    parameters = {dpar: conditional[key] for dpar, key in CONDITIONAL_KEYS.items() if key in conditional}
    return arguments.call(family.log_density, **parameters)


def _share_noise(family: Family) -> Family:
    """Return the family whose simulation uses the noise that `condition_rows` drew for whole series."""

    def draw_responses(rng: np.random.Generator, given: FamilyArguments) -> Array:
        assert family.random
        if NOISE not in given:
            return given.call(family.random, rng=rng)
        return given["mu"] + given.get(MEAN_SHIFT, 0.0) + given["sigma"] * given[NOISE]

    return replace(family, random=draw_responses)


def _fill_missing_rows(parameter: np.ndarray) -> np.ndarray:
    """Give rows that lack a predictor the other rows' mean, so that NaN does not propagate along a series."""
    is_missing = np.isnan(parameter).any(1, keepdims=True)
    fill_value = 1.0 if is_missing.all() else parameter.mean(0, where=~is_missing)
    return np.where(is_missing, fill_value, parameter)
