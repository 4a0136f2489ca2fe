"""The compiled log-density of the rows and the coefficients' prior, as a function of the predictors."""

from typing import NamedTuple

import jax
import numpy as np

from brmx.arrays import Array, PyTree, Values
from brmx.compilation import cache
from brmx.inference.cost import count_operations
from brmx.latent.compression import sum_by_count
from brmx.latent.problem import Hyperparameters, LatentGaussianProblem, ModelArrays

PREDICTOR_OFFSET = 1e-9  # several log-densities have a wrong derivative where a predictor is exactly zero


class DensityEvaluation(NamedTuple):
    """The log-density without the effects' prior, and its derivatives."""

    log_density: Array
    prior_score: Array  # (coefficients,)
    row_scores: Array  # (predictors, rows), for one occurrence of each row
    hyper: Hyperparameters


class RowDensity:
    """Gaussian rows are evaluated in NumPy, so that their program does not depend on the data's size."""

    def __init__(self, problem: LatentGaussianProblem, rows: ModelArrays, counts: np.ndarray) -> None:
        self._problem, self._counts = problem, counts
        parameters, convert_to_gaussian = problem.parameters, problem.likelihood.convert_to_gaussian
        self.gaussian_rows = convert_to_gaussian(rows.data) if convert_to_gaussian else None
        self._zero_predictors = np.zeros((len(rows.columns), len(rows)))
        self._constants = jax.device_put(
            (parameters.prior_parameters, None if self.gaussian_rows else (rows.data, counts))
        )
        predictors = None if self.gaussian_rows else self._zero_predictors
        traced = jax.jit(self._trace_density).trace(
            parameters.initial_hyperparameters, parameters.initial_coefficients, predictors, *self._constants
        )
        self.operation_count = count_operations(traced.jaxpr)
        self._program = cache.get_or_compile(traced)

    def _trace_density(
        self,
        unconstrained: Array,
        free: Array,
        predictors: Array,
        prior_parameters: PyTree,
        rows: tuple[Values, Array] | None,
    ) -> tuple[Array, Array, Array | None, Hyperparameters]:
        parameters = self._problem.parameters
        hyper = parameters.constrain(unconstrained, prior_parameters)
        log_prior, prior_score = jax.value_and_grad(
            lambda free: parameters.log_prior(
                parameters.insert_coefficients(hyper.values, free), prior_parameters
            )
        )(free)
        if rows is None:
            return log_prior, prior_score, None, hyper
        (data, counts), values = rows, parameters.insert_coefficients(hyper.values, free)
        by_row, pull_back = jax.vjp(
            lambda eta: self._problem.likelihood.log_density(values, list(eta), data), predictors
        )
        (row_scores,) = pull_back(1.0 * (counts > 0))
        return log_prior + sum_by_count(counts, by_row), prior_score, row_scores, hyper

    def evaluate(
        self, unconstrained: np.ndarray, free: np.ndarray, predictors: np.ndarray
    ) -> DensityEvaluation:
        """Evaluate at (hyperparameters,), (coefficients,) and (predictors, rows)."""
        traced_predictors = None if self.gaussian_rows else predictors + PREDICTOR_OFFSET
        results = self._program(unconstrained, free, traced_predictors, *self._constants)
        evaluation = DensityEvaluation(*jax.tree.map(np.asarray, results))
        if not self.gaussian_rows:
            return evaluation
        response, weight, power, _ = self.gaussian_rows
        residuals = response - predictors
        scores = evaluation.hyper.precision * weight * power * residuals
        log_density = evaluation.log_density - 0.5 * (self._counts * scores * residuals).sum()
        return evaluation._replace(log_density=log_density, row_scores=scores)

    def constrain(self, unconstrained: np.ndarray) -> Hyperparameters:
        return self.evaluate(
            unconstrained, self._problem.parameters.initial_coefficients, self._zero_predictors
        ).hyper
