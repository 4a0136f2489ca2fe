"""The log-likelihood of blocks of rows, with the effects on which no other row depends integrated out.

Importance sampling fails if the left-out rows are the main information about an effect, because no draw
then resembles the new posterior. The marginal posterior of the other parameters hardly changes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from brmx.comparison.batches import Batch, evaluate_at_predictors
from brmx.comparison.blocks import Blocks
from brmx.comparison.integrable_effects import IntegrableEffect
from brmx.comparison.marginalization import INTEGRAL_EVALUATIONS, Integrand
from brmx.model.specification import ModelSpecification
from brmx.parallel import map_in_threads
from brmx.prediction.evaluators import build_log_likelihood_evaluator
from brmx.prediction.pointwise import Evaluator, build_evaluator, get_chunk_size
from brmx.prediction.selection import PredictionInputs

MAX_DIMENSION = 32  # further effects stay at their draws, which is as valid but helps less
EVALUATION_BUDGET = 3e7  # evaluations of the density that take about a second
MAX_BLOCK_ELEMENTS = 2**24
MIN_DRAW_COUNT = 500


def thin_draws(inputs: PredictionInputs, stride: int) -> PredictionInputs:
    """Return the inputs with every `stride`-th draw."""
    values, coefficients, effects, drawn = jax.tree.map(
        lambda array: array[..., ::stride],
        (inputs.values, inputs.coefficients, inputs.effects, inputs.rows.drawn),
    )
    rows = replace(inputs.rows, drawn=drawn)
    return replace(inputs, rows=rows, values=values, coefficients=coefficients, effects=effects)


class BlockIntegrator:
    """Assigns integrable effects to the blocks that contain all their rows, and builds batches of blocks."""

    def __init__(
        self,
        specification: ModelSpecification,
        inputs: PredictionInputs,
        integrable_effects: list[IntegrableEffect],
        blocks: Blocks,
    ) -> None:
        self.specification, self.inputs, self.blocks = specification, inputs, blocks
        self.sizes = blocks.sizes
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.dimensions = np.zeros(len(self.sizes), int)
        self.effect_axes: list[tuple[IntegrableEffect, np.ndarray]] = []
        for effect in integrable_effects:
            axes = self._allocate_axes(effect)
            if axes.max() >= 0:
                self.effect_axes.append((effect, axes))

    def _allocate_axes(self, effect: IntegrableEffect) -> np.ndarray:
        """Allocate integration axes to levels within one block, and return each entry's first axis or -1."""
        blocks, count = self.blocks, len(effect.predictors)
        cells, cell = np.unique(
            blocks.block_indices * len(effect.level_sizes) + effect.level_indices[blocks.row_indices],
            return_inverse=True,
        )
        block, level = np.divmod(cells, len(effect.level_sizes))
        fitted_counts = blocks.train_counts
        if blocks.are_test_rows_fitted:
            fitted_counts = fitted_counts + blocks.test_counts
        is_within = np.bincount(cell, fitted_counts) == effect.level_sizes[level]
        preceding_counts = np.cumsum(is_within) - is_within
        axes = self.dimensions[block] + count * (
            preceding_counts - preceding_counts[np.searchsorted(block, block)]
        )
        is_within &= axes + count <= MAX_DIMENSION
        if not effect.conditionals.are_independent:  # each level's prior holds given all the other levels
            is_within &= axes == self.dimensions[block]
        self.dimensions += count * np.bincount(block[is_within], minlength=len(self.sizes))
        return np.where(is_within, axes, -1)[cell]

    @property
    def evaluation_counts(self) -> np.ndarray:
        """The approximate number of density evaluations of each block, with all draws."""
        integral_count = 2 if self.blocks.train_counts.any() else 1
        per_row = np.where(self.dimensions > 0, INTEGRAL_EVALUATIONS * integral_count, 1)
        return per_row * self.sizes * self.inputs.ndraws

    @property
    def stride(self) -> int:
        """The thinning interval of the draws, which is above 1 only for a large computation."""
        draw_count = self.inputs.ndraws
        is_large = (
            self.evaluation_counts[self.dimensions > 0].sum() > EVALUATION_BUDGET
            or self.sizes.max() * draw_count > MAX_BLOCK_ELEMENTS
        )
        return max(1, draw_count // MIN_DRAW_COUNT) if is_large else 1

    def map_batches(
        self, summarize: Callable[[Batch], np.ndarray], stride: int, block_indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the rows of `summarize`, one for each of `block_indices`, which defaults to all blocks."""
        block_indices = np.arange(len(self.sizes)) if block_indices is None else block_indices
        inputs = thin_draws(self.inputs, stride)
        evaluate = evaluate_observed = build_log_likelihood_evaluator(self.specification, inputs)
        if self.specification.latents and not self.specification.resp:
            # The density of an imputed value is its prior, so the integrand includes it.
            evaluate = build_evaluator(self.specification, inputs, self.specification.compute_log_density)

        def summarize_blocks(batch_blocks: np.ndarray) -> np.ndarray:
            return summarize(self._build_batch(batch_blocks, inputs, stride, evaluate, evaluate_observed))

        order = np.lexsort((self.sizes[block_indices], self.dimensions[block_indices]))
        batches = self._split_batches(block_indices[order], get_chunk_size(inputs))
        table = np.concatenate(list(map_in_threads(summarize_blocks, batches, inputs.cores)))
        return table[np.argsort(order)]

    def _split_batches(self, ordered: np.ndarray, max_row_count: int) -> Iterator[np.ndarray]:
        """Yield consecutive blocks of equal dimension with at most `max_row_count` rows after padding."""
        while len(ordered):
            candidates = ordered[:max_row_count]
            is_within_limit = self.sizes[candidates] * np.arange(1, len(candidates) + 1) <= max_row_count
            has_same_dimension = self.dimensions[candidates] == self.dimensions[ordered[0]]
            count = max(1, (is_within_limit & has_same_dimension).sum())
            yield ordered[:count]
            ordered = ordered[count:]

    def _build_batch(
        self,
        batch_blocks: np.ndarray,
        inputs: PredictionInputs,
        stride: int,
        evaluate: Evaluator,
        evaluate_observed: Evaluator,
    ) -> Batch:
        sizes = self.sizes[batch_blocks, None]
        dimension, draw_count = self.dimensions[batch_blocks[0]], inputs.ndraws
        offsets = np.arange(sizes.max())
        entries = self.starts[batch_blocks, None] + np.minimum(offsets, sizes - 1)
        row_indices = self.blocks.row_indices[entries]
        rows = inputs.rows.take(row_indices.ravel())
        posterior_predictors = np.reshape(
            rows.predictors(inputs.coefficients, inputs.effects), (-1, *entries.shape, draw_count)
        )

        design = np.zeros((*posterior_predictors.shape[:3], dimension))
        scale = np.zeros((dimension, dimension, len(batch_blocks), draw_count))
        effects = np.zeros((len(batch_blocks), dimension, draw_count))
        for effect, axes in self.effect_axes:
            block, offset = np.nonzero(axes[entries] >= 0)
            row, axis = row_indices[block, offset], axes[entries[block, offset]]
            for k, (predictor, column) in enumerate(zip(effect.predictors, effect.columns, strict=True)):
                design[predictor, block, offset, axis + k] = 1.0 if column is None else column[row]
            _, first_indices = np.unique(block * dimension + axis, return_index=True)
            block, levels = block[first_indices], effect.level_indices[row[first_indices]]
            level_axes = axis[first_indices] + np.arange(len(effect.predictors))[:, None]
            effects[block, level_axes] = effect.conditionals.residuals[:, levels, ::stride]
            scale[level_axes[:, None], level_axes, block] = effect.conditionals.get_scales(levels, stride)

        integrand = Integrand(
            partial(evaluate_at_predictors, evaluate, rows, chunk_size=get_chunk_size(inputs)),
            posterior_predictors - design @ effects,
            design,
            scale,
            np.array([predictor.scale for predictor in self.specification.linear_predictors]),
        )
        is_unpadded = offsets < sizes
        return Batch(
            integrand,
            partial(evaluate_at_predictors, evaluate_observed, rows, chunk_size=get_chunk_size(inputs)),
            posterior_predictors,
            rows,
            np.where(is_unpadded, self.blocks.test_counts[entries], 0.0),
            np.where(is_unpadded, self.blocks.train_counts[entries], 0.0),
            effects.swapaxes(0, 1) if self.blocks.are_test_rows_fitted else None,
            # Errors are independent between blocks, and do not depend on the order of the threads.
            np.random.Generator(np.random.SFC64([batch_blocks[0], stride])),
        )
