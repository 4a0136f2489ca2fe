"""The rows' log-likelihood and its gradient, taken in chunks that stay in the processor's cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from brmx.arrays import Array, PyTree, Values
from brmx.compilation.partial_evaluation import split_by_dependence
from brmx.inference.smoothing import GradientSmoothing
from brmx.latent.compression import compress_rows, sum_by_count
from brmx.latent.problem import SMOOTHING_WIDTH_KEY, LatentGaussianProblem, ModelArrays


class RowChunks(NamedTuple):
    """Compressed rows. Every array has a first axis of chunks, before that of rows."""

    rows: ModelArrays
    counts: Array

    @classmethod
    def from_rows(cls, rows: ModelArrays, counts: np.ndarray, chunk_count: int) -> Self:
        def split(array: Array) -> Array:
            return array.reshape(chunk_count, len(array) // chunk_count, *array.shape[1:])

        return jax.tree.map(split, cls(rows, counts))


class ParameterValues(NamedTuple):
    values: Values
    coefficients: Array  # (coefficients,)
    effects: tuple[Array, ...]  # each factor's (effects, levels)


def partition_by_censoring(problem: LatentGaussianProblem) -> list[tuple[ModelArrays, np.ndarray]]:
    """Compress the censored rows and the others apart, so that the others skip the distribution function."""
    rows, included, indicators = problem.rows, problem.included, problem.likelihood.censoring_indicators
    is_censored = np.any([rows.data[name] for name in indicators], axis=0)
    uncensored = replace(rows, data={name: rows.data[name] for name in rows.data if name not in indicators})
    return [
        compress_rows(source.take(mask), None if included is None else included[mask])
        for source, mask in ((rows, is_censored), (uncensored, ~is_censored))
        if (mask if included is None else mask & included).any()
    ]


def build_log_likelihood(
    problem: LatentGaussianProblem, chunks: RowChunks, smoothing: GradientSmoothing | None = None
) -> Callable[[ParameterValues], Array]:
    """Return the traceable log-likelihood of `chunks`. What depends only on the data is computed here."""

    def sum_rows(chunk: RowChunks, values: Values, predictors: list[Array]) -> Array:
        def compute_log_densities(width: Array | None = None) -> Array:
            widths = {} if width is None else {SMOOTHING_WIDTH_KEY: width}
            return problem.likelihood.log_density(values, predictors, chunk.rows.data | widths)

        return sum_by_count(
            chunk.counts, smoothing(compute_log_densities) if smoothing else compute_log_densities()
        )

    parameters, (chunk_count, row_count) = problem.parameters, chunks.counts.shape
    first = jax.tree.map(lambda array: array[0], chunks)
    precompute, finish = split_by_dependence(
        sum_rows,
        first,
        jax.eval_shape(
            parameters.constrain, parameters.initial_hyperparameters, parameters.prior_parameters
        ).values,
        [jax.ShapeDtypeStruct((row_count,), float)] * len(chunks.rows.columns),
    )

    def evaluate_chunk(point: ParameterValues, rows: ModelArrays, precomputed: list[Array]) -> Array:
        predictors = rows.predictors(point.coefficients, point.effects)
        # Without the barrier XLA recomputes the predictors and their scores in every consumer.
        return finish(precomputed, point.values, lax.optimization_barrier(predictors))

    if chunk_count == 1:
        precomputed = precompute(first)
        return lambda point: evaluate_chunk(point, first.rows, precomputed)
    return _sum_over_chunks(evaluate_chunk, chunks.rows, lax.map(precompute, chunks))


def _sum_over_chunks(
    evaluate_chunk: Callable[..., Array], *by_chunk: PyTree
) -> Callable[[ParameterValues], Array]:
    """Each chunk's gradient is taken with its value, since a differentiated loop stores every step."""

    def compute_value_and_gradient(point: ParameterValues) -> tuple[Array, ParameterValues]:
        def add_chunk(totals: PyTree, chunk: PyTree) -> tuple[PyTree, None]:
            return jax.tree.map(jnp.add, totals, jax.value_and_grad(evaluate_chunk)(point, *chunk)), None

        return lax.scan(add_chunk, jax.tree.map(jnp.zeros_like, (0.0, point)), by_chunk)[0]

    @jax.custom_jvp
    def compute_total(point: ParameterValues) -> Array:
        return compute_value_and_gradient(point)[0]

    @compute_total.defjvp
    def _(primals: tuple[ParameterValues], tangents: tuple[ParameterValues]) -> tuple[Array, Array]:
        value, gradient = compute_value_and_gradient(*primals)
        return value, sum(jax.tree.leaves(jax.tree.map(jnp.vdot, gradient, *tangents)))

    return compute_total
