"""Leave-one-out scores without refits: importance sampling, with effects integrated out where it fails."""

import numpy as np

from brmx.comparison import psis
from brmx.comparison.batches import Batch
from brmx.comparison.blocks import Blocks, UniqueRows
from brmx.comparison.integrable_effects import IntegrableEffect, find_smallest_levels
from brmx.comparison.integration import EVALUATION_BUDGET, BlockIntegrator
from brmx.comparison.psis import TARGET_ERROR, Scores
from brmx.comparison.variable_support import find_binding_rows
from brmx.model.specification import ModelSpecification
from brmx.prediction.evaluators import build_log_likelihood_evaluator
from brmx.prediction.pointwise import map_rows

# Integration is cheap and an estimate of Pareto k is noisy, so it starts well below the threshold.
INTEGRATION_K = 0.5
RETRY_ROUNDS = 4


def score_rows(
    specification: ModelSpecification,
    unique_rows: UniqueRows,
    integrable_effects: list[IntegrableEffect],
    efficiency: float,
    threshold: float,
) -> Scores:
    """Score each unique row given all other rows."""
    inputs = unique_rows.inputs
    table = map_rows(
        inputs,
        build_log_likelihood_evaluator(specification, inputs),
        lambda log_lik: psis.compute_loo_scores(log_lik, efficiency),
        merge_identical=False,
    )
    scores = Scores.from_table(table)
    scores.pareto_k[find_binding_rows(specification, inputs) & (unique_rows.counts == 1)] = np.inf

    def rescore_rows(rows: np.ndarray, blocks: Blocks) -> None:
        integrated = _score_blocks(
            BlockIntegrator(specification, inputs, integrable_effects, blocks), efficiency
        )
        scores.elpd[rows], scores.error[rows] = integrated.elpd, integrated.error
        scores.pareto_k[rows] = integrated.pareto_k
        scores.batch_deviations[rows] = integrated.batch_deviations

    # The score of the only row of a level is too optimistic even if its Pareto k is low.
    is_singleton = np.zeros(len(table), bool)
    for effect in integrable_effects:
        is_singleton |= effect.level_sizes[effect.level_indices] == 1
    rows = np.flatnonzero(is_singleton)
    if len(rows):
        rescore_rows(rows, Blocks.from_rows(rows))
    rows = np.flatnonzero(scores.exceeds_limits(min(threshold, INTEGRATION_K), TARGET_ERROR))
    rows, level_rows = find_smallest_levels(
        integrable_effects, rows[np.argsort(-scores.pareto_k[rows], kind="stable")]
    )
    if len(rows):
        rescore_rows(rows, Blocks.from_levels(unique_rows, rows, level_rows))
    return scores


def score_groups(
    specification: ModelSpecification,
    unique_rows: UniqueRows,
    integrable_effects: list[IntegrableEffect],
    blocks: Blocks,
    efficiency: float,
) -> Scores:
    """Score the rows of each block jointly. Its effects are integrated out of the in-sample score too."""
    integrator = BlockIntegrator(specification, unique_rows.inputs, integrable_effects, blocks)
    scores = _score_blocks(integrator, efficiency)
    is_binding_row = find_binding_rows(specification, unique_rows.inputs)
    is_binding = np.bincount(blocks.block_indices, is_binding_row[blocks.row_indices]) > 0
    scores.pareto_k[is_binding & (integrator.dimensions == 0)] = np.inf
    return scores


def _score_blocks(integrator: BlockIntegrator, efficiency: float) -> Scores:
    def compute_scores(stride: int, rounds: int, block_indices: np.ndarray | None = None) -> np.ndarray:
        def summarize(batch: Batch) -> np.ndarray:
            marginal = batch.estimate_marginal(rounds)
            table = psis.compute_loo_scores(marginal.conditional, psis.adjust_efficiency(efficiency, stride))
            Scores.from_table(table).in_sample[:] = psis.log_mean_exp(marginal.unbiased)
            return table

        return integrator.map_batches(summarize, stride, block_indices)

    stride, evaluation_counts = integrator.stride, integrator.evaluation_counts
    table = compute_scores(stride, 1)
    scores = Scores.from_table(table)
    # Unreliable blocks are retried with all draws, and then with more nodes, by decreasing Pareto k.
    retries = [(stride, 1), (1, RETRY_ROUNDS)] if stride > 1 else [(1, RETRY_ROUNDS)]
    for previous_stride, rounds in retries:
        order = np.argsort(-scores.pareto_k, kind="stable")
        threshold = psis.compute_k_threshold(integrator.inputs.ndraws // previous_stride)
        is_unreliable = scores.exceeds_limits(threshold, TARGET_ERROR)
        order = order[is_unreliable[order] & ((integrator.dimensions[order] > 0) | (rounds == 1))]
        budget = max(3 * EVALUATION_BUDGET, 2 * evaluation_counts.sum() / stride)
        retried = order[np.cumsum(rounds * evaluation_counts[order]) <= budget]
        if len(retried):
            table[retried] = compute_scores(1, rounds, retried)
    return scores
