"""`me(x, sdx)`: predictors that are measured with a known, normal error."""

from collections.abc import Iterable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Scalar, Values, iterate_cholesky_columns
from brmx.compilation import cache
from brmx.design import Grouping, Variable, format_rows, get_column_names
from brmx.design.matrix import BRMS_SPELLING
from brmx.design.variable import read_numeric_column
from brmx.errors import BrmxError
from brmx.formula import Call, Expression, Literal, bind_arguments
from brmx.parameters.base import Parameter
from brmx.parameters.correlation import LKJ_NAMES, Correlation, extract_correlations
from brmx.parameters.scalars import Scalars
from brmx.priors.rows import Key, Prior
from brmx.priors.table import PriorTable
from brmx.terms.base import Design, LinearPredictor
from brmx.terms.cholesky import BlockCholesky
from brmx.terms.context import TermContext, TermOutputs
from brmx.terms.latent import LatentTerm, create_latent_predictor, format_covariate_key
from brmx.terms.variables import SummaryVariable

PARAMETER_CLASSES = ("meanme", "sdme")


def read_me_arguments(call: Call) -> tuple[Expression, Expression, Expression]:
    """Return the arguments `x`, `sdx` and `gr` of a call of `me()`."""
    arguments = bind_arguments(call, "x", "sdx", "gr", required=2)
    return arguments["x"], arguments["sdx"], arguments.get("gr", Literal(None))


@dataclass(frozen=True)
class MeasurementError(LatentTerm):
    """Normal true values, parameterised by their distribution given the measurements.

    The marginal density of the measurements is added to the posterior separately. A new row's true value is
    drawn from the same conditional distribution.
    """

    measured: tuple[Variable, ...]
    errors: tuple[Variable, ...]
    grouping: Grouping | None  # set if each of its levels has one true value
    is_correlated: bool
    initial_values: np.ndarray  # (2, variables): the measurements' means and standard deviations
    level_count: int

    @property
    def labels(self) -> list[str]:
        return [f"me{variable.expression}".translate(BRMS_SPELLING) for variable in self.measured]

    @property
    def latent_predictors(self) -> tuple[LinearPredictor, ...]:
        return tuple(map(create_latent_predictor, self.labels))

    def _qualify_name(self, name: str) -> str:
        return f"{name}_{self.grouping.name}" if self.grouping else name

    @property
    def _correlation_key(self) -> Key:
        return Key("corme", group=self.grouping.name if self.grouping else "")

    @property
    def data_names(self) -> tuple[str, ...]:
        """The keys of the measurements, their errors, and each row's share of its level's log-density."""
        return tuple(map(self._qualify_name, ("measured", "measurement_sd", "measurement_share")))

    def mask_rows(self, data: Values, index: np.ndarray, is_ignored: np.ndarray) -> Values:
        measured_key, error_key, share_key = self.data_names
        sources = np.where(is_ignored, is_ignored.argmin(), np.arange(len(index)))
        used_counts = np.maximum(np.bincount(index, ~is_ignored), 1)
        return {
            measured_key: data[measured_key][sources],
            error_key: data[error_key][sources],
            share_key: ~is_ignored / used_counts[index],
        }

    def get_level_indices(self, frame: pd.DataFrame) -> np.ndarray:
        return self.grouping.encode_rows(frame)[0] if self.grouping else np.arange(len(frame))

    def get_default_priors(self) -> list[Prior]:
        rows = [Prior("", Key("meanme")), Prior("", Key("sdme"), lb=0.0)]
        rows += [Prior("", Key(class_, label)) for class_ in PARAMETER_CLASSES for label in self.labels]
        if self.is_correlated:
            rows += [Prior("", self._correlation_key), Prior("lkj(1)", Key("corme"))]
        return rows

    def build_parameters(self, priors: PriorTable) -> list[Parameter]:
        parameters: list[Parameter] = [
            Scalars(
                self._qualify_name(class_),
                tuple(f"{class_}_{label}" for label in self.labels),
                tuple(priors.resolve_scalar(Key(class_, label)) for label in self.labels),
                initial_values,
                self.initial_values[1],
            )
            for class_, initial_values in zip(PARAMETER_CLASSES, self.initial_values, strict=True)
        ]
        if self.is_correlated:
            concentration = priors.resolve_number(self._correlation_key, LKJ_NAMES)
            parameters.append(Correlation(self._qualify_name("Lme"), len(self.labels), concentration))
        return parameters

    def _read_measurements(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the measurements and their errors, each as (rows, variables)."""
        return _stack_columns(self.measured, frame), _stack_columns(self.errors, frame)

    def build_design(self, frame: pd.DataFrame) -> Design:
        measured_key, error_key, _ = self.data_names
        measured, errors = self._read_measurements(frame)
        return Design(data={measured_key: measured, error_key: errors})

    def build_training_design(self, frame: pd.DataFrame) -> Design:
        index = self.get_level_indices(frame)
        measured, errors = self._read_measurements(frame)
        first_rows = np.unique(index, return_index=True)[1][index]
        differs = (measured != measured[first_rows]) | (errors != errors[first_rows])
        for k, (variable, error) in enumerate(zip(self.measured, self.errors, strict=True)):
            if (is_invalid := errors[:, k] <= 0).any():
                raise BrmxError(
                    f"The error '{error.expression}' in me() must be above 0, "
                    f"but is not in {format_rows(frame, is_invalid)}."
                )
            if differs[:, k].any():
                raise BrmxError(
                    f"With gr=, '{variable.expression}' and its error must be the same throughout a group, "
                    f"but differ in {format_rows(frame, differs[:, k])}. Correct them, or leave out gr=."
                )
        shares = 1 / np.bincount(index)[index]
        return Design(data=dict(zip(self.data_names, (measured, errors, shares), strict=True)))

    def _compute_covariance_factor(self, values: Values) -> Array:
        """Return the (variables, variables) Cholesky factor of the true values' covariance."""
        factors = {range(len(self.labels)): values[self._qualify_name("Lme")]} if self.is_correlated else {}
        return BlockCholesky(values[self._qualify_name("sdme")], factors).to_dense()

    def _compute_true_values(
        self, values: Values, measured: Array, errors: Array, normals: Array
    ) -> tuple[Array, Scalar]:
        """Return the true values and, up to a constant, the (rows,) log-density of the measurements.

        `measured`, `errors`, the standard `normals` and the true values are (rows, variables).
        """
        size, means = len(self.labels), values[self._qualify_name("meanme")]
        factor = self._compute_covariance_factor(values)
        noise = errors[:, None] ** 2 * np.eye(size)
        covariance = jnp.block([[factor @ factor.T + noise, noise], [noise, noise]])  # measurements, errors
        explained = jnp.zeros(covariance.shape[:2])
        log_density: Scalar = 0.0
        for k, column in enumerate(iterate_cholesky_columns(covariance)):
            if k < size:
                whitened = (measured[:, k] - means[k] - explained[:, k]) / column[:, k]
                log_density -= whitened**2 / 2 + jnp.log(column[:, k])
            else:
                whitened = -normals[:, k - size]
            explained += column * whitened[:, None]
        return measured - explained[:, size:], log_density

    def draw_prior(
        self, values: Values, data: Values, index: np.ndarray, draw_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw true values without their measurements, and solve `_compute_true_values` for `normals`."""

        def solve_draw(values: Values, noise: Array, measured: Array, errors: Array) -> Array:
            deviations = (self._compute_covariance_factor(values) @ noise).T
            true_values = values[self._qualify_name("meanme")] + deviations
            mean, apply_factor = jax.linearize(
                lambda normals: self._compute_true_values(values, measured, errors, normals)[0],
                jnp.zeros_like(true_values),
            )
            residuals, normals = true_values - mean, []
            for k, unit_vector in enumerate(np.eye(len(self.labels))):  # forward substitution
                column = apply_factor(jnp.broadcast_to(unit_vector, true_values.shape))
                normals.append(residuals[:, k] / column[:, k])
                residuals -= column * normals[k][:, None]
            return jnp.stack(normals)

        measured_key, error_key, _ = self.data_names
        first_rows = np.unique(index, return_index=True)[1]
        return cache.run_compiled(
            jax.vmap(solve_draw, (-1, -1, None, None), -1),
            values,
            self.draw_levels(values, self.level_count, draw_count, rng),
            data[measured_key][first_rows],
            data[error_key][first_rows],
        )

    def compute_outputs(self, context: TermContext) -> TermOutputs:
        measured_key, error_key, share_key = self.data_names
        normals = jnp.stack(list(map(context.get_predictor, self.latent_predictors)), axis=1)
        true_values, log_density = self._compute_true_values(
            context.values, context.data[measured_key], context.data[error_key], normals
        )
        log_densities = {}
        if share_key in context.data:  # only training rows have it
            log_densities[self._qualify_name("measurements")] = context.data[share_key] * log_density
        covariates = {
            format_covariate_key("me", variable.expression): true_values[:, k]
            for k, variable in enumerate(self.measured)
        }
        return TermOutputs(latent_covariates=covariates, log_densities=log_densities)

    def get_reference_values(self, frame: pd.DataFrame) -> dict[str, object]:
        """Return an error of 0, so that conditional effects show the effect of the true value."""
        measured_columns = get_column_names(self.measured)
        return {name: 0.0 for name in get_column_names(self.errors) if name not in measured_columns}

    def get_summary_variables(self, values: Values) -> list[SummaryVariable]:
        labels = self.labels
        by_name = {
            f"{class_}_{label}": values[self._qualify_name(class_)][k]
            for class_ in PARAMETER_CLASSES
            for k, label in enumerate(labels)
        }
        if self.is_correlated:
            for (first, second), value in extract_correlations(values[self._qualify_name("Lme")]).items():
                by_name[f"{self._qualify_name('corme')}__{labels[first]}__{labels[second]}"] = value
        return [SummaryVariable(name, "me", name, value) for name, value in by_name.items()]

    def compute_latent_draws(self, values: Values, latents: np.ndarray, frame: pd.DataFrame) -> Values:
        first_rows = np.unique(self.get_level_indices(frame), return_index=True)[1]
        measured, errors = self._read_measurements(frame.iloc[first_rows])

        def compute_draw(values: Values, normals: Array, measured: Array, errors: Array) -> Array:
            return self._compute_true_values(values, measured, errors, normals.T)[0].T

        true_values = cache.run_compiled(
            jax.vmap(compute_draw, (-1, -1, None, None), -1), values, latents, measured, errors
        )
        levels = self.grouping.levels if self.grouping else range(1, len(frame) + 1)
        return {
            f"Xme_{label}[{level}]": true_values[k, j]
            for k, label in enumerate(self.labels)
            for j, level in enumerate(levels)
        }


def build_measurement_terms(
    calls: Iterable[Call], is_correlated: bool, frame: pd.DataFrame
) -> list[MeasurementError]:
    """Build one term for each grouping, from all the `me()` calls of a model."""
    arguments: dict[Expression, tuple[Expression, Expression]] = {}
    for x, error, group in map(read_me_arguments, calls):
        if arguments.setdefault(x, (error, group)) != (error, group):
            raise BrmxError(f"'{x}' stands in two different me() calls. Give both the same arguments.")
    errors_by_group: dict[Expression, dict[Expression, Expression]] = {}
    for x, (error, group) in arguments.items():
        errors_by_group.setdefault(group, {})[x] = error
    terms = []
    for group, error_by_x in errors_by_group.items():
        measured = tuple(read_numeric_column(x, "in me()", frame) for x in error_by_x)
        errors = tuple(read_numeric_column(error, "in me()", frame) for error in error_by_x.values())
        grouping = None if group == Literal(None) else Grouping.from_data((group,), frame)
        columns = _stack_columns(measured, frame)
        initial_sd = np.where(np.ptp(columns, axis=0) > 0, columns.std(0), 1.0)
        terms.append(
            MeasurementError(
                measured,
                errors,
                grouping,
                is_correlated=is_correlated and len(measured) > 1,
                initial_values=np.array([columns.mean(0), initial_sd]),
                level_count=len(grouping.levels) if grouping else len(frame),
            )
        )
    return terms


def _stack_columns(variables: Iterable[Variable], frame: pd.DataFrame) -> np.ndarray:
    return np.column_stack([variable.evaluate(frame) for variable in variables])
