"""`y | mi()`: a response whose missing values are estimated, or with `mi(sdy)` all of whose values are."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Scalar, Values
from brmx.design import Variable, format_rows
from brmx.design.variable import read_numeric_column
from brmx.errors import BrmxError
from brmx.families.family import Family
from brmx.families.unobserved import IMPUTATION_LOG_WEIGHT_KEY
from brmx.formula import Formula, bind_arguments
from brmx.terms.arguments import remove_null_arguments
from brmx.terms.base import Design, LinearPredictor, add_response_suffix
from brmx.terms.bounds import constrain_to_bounds, unconstrain_from_bounds
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.latent import LatentTerm, create_latent_predictor, format_covariate_key

MIN_START_FRACTION = 1e-9


class ImputationColumns(NamedTuple):
    """The columns of an imputation's design data, each with a first axis of rows."""

    observed: Array  # the response, or the mean of the observed ones where it is missing
    error_sd: Array
    is_missing: Array
    location: Array
    scale: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class Imputation(LatentTerm):
    """An unknown response is `location + scale * u` on an unbounded scale, for a latent variable `u`.

    The normal prior of `u` only preconditions the sampler. It is divided out again, which leaves the
    family's density as the whole prior of the unknown response.
    """

    resp: str
    variable: Variable
    error: Variable | None  # `sdy`
    bounds: tuple[float, float]
    level_count: int
    truncation: tuple[Variable | None, Variable | None] = (None, None)  # `lb` and `ub` of trunc()
    shift_dpar: str = ""  # a parameter that bounds missing values from below, such as ndt

    @classmethod
    def from_data(
        cls,
        resp: str,
        variable: Variable,
        additions: Mapping[str, Variable],
        formula: Formula,
        family: Family,
        frame: pd.DataFrame,
    ) -> Imputation:
        support = family.support
        arguments = remove_null_arguments(bind_arguments(formula.additions["mi"], "sdy"))
        if support.kind != "number" or support.discrete or support.includes_lower:
            raise BrmxError(
                f"mi() needs a continuous response, but the {family.name} family takes "
                f"{support.description}. Impute the data first, and use brm_multiple()."
            )
        error = read_numeric_column(arguments["sdy"], "in mi()", frame) if "sdy" in arguments else None
        is_missing = np.isnan(variable.evaluate(frame))
        if is_missing.all():
            raise BrmxError(
                f"'{variable.expression}' is missing in every row, so there is nothing to impute it from."
            )
        level_count = len(frame) if error else int(is_missing.sum()) + 1
        shift_dpars = (
            dpar.name
            for dpar in family.dpars
            if dpar.is_below_response and not family.components
            if dpar.name not in (*formula.predictors, *formula.nonlinear)
        )
        bounds, truncation = (support.lower, support.upper), (additions.get("lb"), additions.get("ub"))
        return cls(resp, variable, error, bounds, level_count, truncation, next(shift_dpars, ""))

    def _qualify_name(self, name: str) -> str:
        return add_response_suffix(name, self.resp)

    @property
    def latent_predictors(self) -> tuple[LinearPredictor, ...]:
        return (create_latent_predictor(self._qualify_name("imputed")),)

    @property
    def _data_key(self) -> str:
        """The key of the (rows, columns) array that stacks the `ImputationColumns`."""
        return self._qualify_name("imputation")

    @property
    def data_names(self) -> tuple[str, ...]:
        return (self._data_key,)

    @property
    def _is_bounded(self) -> bool:
        return any(map(isfinite, self.bounds)) or any(self.truncation)

    def get_level_indices(self, frame: pd.DataFrame) -> np.ndarray:
        is_unknown = np.isnan(self.variable.evaluate(frame).ravel()) | (self.error is not None)
        return np.where(is_unknown, is_unknown.cumsum() - 1, -1)

    def get_new_level_indices(self, frame: pd.DataFrame) -> np.ndarray:
        return np.zeros(len(frame), int)  # new rows are not imputed

    def find_unknown_rows(self, data: Values) -> np.ndarray:
        return (ImputationColumns(*data[self._data_key].T).is_missing == 1) | (self.error is not None)

    def mask_rows(self, data: Values, index: np.ndarray, is_ignored: np.ndarray) -> Values:
        """Replace known values, which other formulas may read. Unknown ones keep their distributions."""
        stacked = data[self._data_key].copy()
        observed = ImputationColumns(*stacked.T).observed  # a view of `stacked`
        observed[is_ignored & ~self.find_unknown_rows(data)] = observed[is_ignored.argmin()]
        return {self._data_key: stacked}

    def _read_bounds(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (np.full(len(frame), bound) for bound in self.bounds)
        lower_variable, upper_variable = self.truncation
        if lower_variable:
            lower = np.fmax(lower, lower_variable.evaluate(frame).ravel())
        if upper_variable:
            upper = np.fmin(upper, upper_variable.evaluate(frame).ravel())
        return lower, upper

    def _read_error_sd(self, frame: pd.DataFrame, is_missing: np.ndarray) -> np.ndarray:
        if not self.error:
            return np.ones(len(frame))
        error_sd = np.where(is_missing, 1.0, self.error.evaluate(frame).ravel())
        if (is_invalid := ~(error_sd > 0)).any():
            raise BrmxError(
                f"The error '{self.error.expression}' in mi() must be above 0, "
                f"but is not in {format_rows(frame, is_invalid)}."
            )
        return error_sd

    def _select_location_and_scale(
        self, y: np.ndarray, error_sd: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the affine map that makes each row's `u` roughly standard normal. All arrays are (rows,)."""
        is_missing, finite = np.isnan(y), y[np.isfinite(y)]

        def compute_derivative(x: np.ndarray) -> np.ndarray:
            return np.exp(constrain_to_bounds(x, lower, upper)[1])

        if any(self.truncation) or ((y <= lower) | (y >= upper)).any():
            # Rows may have different bounds and lie on them, so each gets a separate interior initial value.
            sd = np.where(is_missing | (self.error is None), finite.std() or 1.0, error_sd)
            margin = np.minimum(sd, upper - lower) / 2
            initial = np.clip(np.where(np.isfinite(y), y, np.median(finite)), lower + margin, upper - margin)
            location = unconstrain_from_bounds(initial, lower, upper)
            max_scale = np.where(np.isfinite(lower) | np.isfinite(upper), 1.0, sd)
            return location, np.minimum(max_scale, sd / compute_derivative(location))
        x = unconstrain_from_bounds(y, lower, upper, MIN_START_FRACTION)
        location, scale = np.where(is_missing, np.nanmean(x), x), np.full(len(y), np.nanstd(x) or 1.0)
        if self.error:
            scale = np.where(is_missing, scale, np.minimum(scale, error_sd / compute_derivative(location)))
        return location, scale

    def build_training_design(self, frame: pd.DataFrame) -> Design:
        y = self.variable.evaluate(frame).ravel()
        is_missing = np.isnan(y)
        lower, upper = self._read_bounds(frame)
        error_sd = self._read_error_sd(frame, is_missing)
        location, scale = self._select_location_and_scale(y, error_sd, lower, upper)
        observed = np.where(is_missing, y[np.isfinite(y)].mean(), y)  # a censored row's bound may be infinite
        columns = ImputationColumns(observed, error_sd, is_missing, location, scale, lower, upper)
        return Design(data={self._qualify_name("y"): observed, self._data_key: np.column_stack(columns)})

    def _compute_lower_bound(self, values: Values, columns: ImputationColumns) -> Array:
        if not self.shift_dpar:
            return columns.lower
        shift = values[self._qualify_name(self.shift_dpar)][0]
        return jnp.where(columns.is_missing, jnp.maximum(columns.lower, shift), columns.lower)

    def _compute_responses(self, values: Values, columns: ImputationColumns, u: Array) -> tuple[Array, Array]:
        """Return the unknown responses, and the log of their derivative in `u`."""
        lower = self._compute_lower_bound(values, columns)
        y = columns.location + columns.scale * u
        log_derivative: Scalar = 0.0
        if self._is_bounded:
            y, log_derivative = constrain_to_bounds(y, lower, columns.upper)
        return y, log_derivative + jnp.log(columns.scale)

    def compute_latents(self, values: Values, data: Values, y: np.ndarray) -> np.ndarray:
        """Return the `u` that gives the response `y`. Both are (rows, draws)."""
        columns = ImputationColumns(*np.asarray(data[self._data_key]).T[..., None])
        lower = np.asarray(self._compute_lower_bound(values, columns))
        return (unconstrain_from_bounds(y, lower, columns.upper) - columns.location) / columns.scale

    def compute_outputs(self, context: TermContext) -> TermOutputs:
        if self._data_key not in context.data:
            return TermOutputs()
        columns = ImputationColumns(*context.data[self._data_key].T)
        u = context.get_predictor(self.latent_predictors[0])
        y, log_derivative = self._compute_responses(context.values, columns, u)
        log_weight = log_derivative - jax.scipy.stats.norm.logpdf(u)
        if self.error:
            is_observed = 1 - columns.is_missing
            log_weight += is_observed * jax.scipy.stats.norm.logpdf(columns.observed, y, columns.error_sd)
        else:
            y = jnp.where(columns.is_missing, y, columns.observed)
            log_weight = columns.is_missing * log_weight
        return TermOutputs(
            family_inputs={
                self._qualify_name("y"): y,
                self._qualify_name(IMPUTATION_LOG_WEIGHT_KEY): log_weight,
            },
            latent_covariates={format_covariate_key("mi", self.variable.expression): y},
        )

    def compute_latent_draws(self, values: Values, latents: np.ndarray, frame: pd.DataFrame) -> Values:
        rows = np.flatnonzero(self.get_level_indices(frame) >= 0)
        with jax.enable_x64(True):
            stacked = self.build_training_design(frame).data[self._data_key]
            columns = ImputationColumns(*stacked[rows].T[..., None])
            imputed = np.asarray(self._compute_responses(values, columns, latents[0, : len(rows)])[0])
        name = self._qualify_name("Yl" if self.error else "Ymi")
        return {f"{name}[{row + 1}]": draws for row, draws in zip(rows, imputed, strict=True)}
