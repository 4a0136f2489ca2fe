"""Expectations under each row's leave-one-out posterior."""

from collections.abc import Callable, Sequence

import numpy as np

from brmx.comparison import psis
from brmx.comparison.batches import Batch, evaluate_at_predictors
from brmx.comparison.blocks import Blocks, UniqueRows
from brmx.comparison.elpd import require_efficiency
from brmx.comparison.fold_scores import refit_without_row
from brmx.comparison.integrable_effects import find_integrable_effects, find_smallest_levels
from brmx.comparison.integration import BlockIntegrator, thin_draws
from brmx.comparison.refits import compute_refit_budget
from brmx.errors import warn
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.prediction.pointwise import Evaluator, get_chunk_size
from brmx.prediction.selection import PredictionInputs

# The error of a mean grows with the size of an outlier, so rows whose Pareto k is within this margin of the
# threshold are integrated too.
K_MARGIN = 0.2

type Quantity = Callable[[ModelSpecification, PredictionInputs], Evaluator]
type Statistic = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the quantity's draws and the response


def compute_loo_expectations(
    fit: Posterior, caller: str, quantity: Quantity, statistics: Sequence[Statistic]
) -> tuple[UniqueRows, np.ndarray]:
    """Return the unique rows, and the leave-one-out mean of each statistic, shape (statistics, rows).

    Effects that `loo` would integrate out are drawn again, given the other rows of their level. Rows
    that stay unreliable get a refit each, within the budget of `loo`.
    """
    efficiency, unique_rows = require_efficiency(fit, caller), UniqueRows.from_fit(fit)
    integrable_effects = find_integrable_effects(fit.specification, unique_rows)

    def build_integrator(blocks: Blocks) -> BlockIntegrator:
        return BlockIntegrator(fit.specification, unique_rows.inputs, integrable_effects, blocks)

    def compute_means(integrator: BlockIntegrator) -> np.ndarray:
        """Return (blocks, statistics + 1). The last column is the Pareto k minus its threshold."""
        inputs = thin_draws(integrator.inputs, integrator.stride)
        evaluate = quantity(fit.specification, inputs)

        def summarize(batch: Batch) -> np.ndarray:
            nodes = batch.draw_effects()
            train_log_lik = np.logaddexp.reduce([log_ratio for _, log_ratio in nodes])
            if integrator.blocks.are_test_rows_fitted:
                log_lik = batch.estimate_joint().conditional - train_log_lik
            else:  # all draws have the same weight
                log_lik = np.zeros_like(train_log_lik)
            weights, pareto_k = psis.compute_weights(log_lik, efficiency)
            block, offset = np.nonzero(batch.test_counts)
            rows = batch.rows.take(np.flatnonzero(batch.test_counts))
            totals = 0.0
            for z, log_ratio in nodes:
                predictors = batch.integrand.compute_predictors(z)[:, block, offset, None]
                values = evaluate_at_predictors(evaluate, rows, predictors, get_chunk_size(inputs))[:, 0]
                statistic_values = np.array(
                    [statistic(values, rows.data["y"][:, None]) for statistic in statistics]
                )
                node_weights = weights * np.exp(log_ratio - train_log_lik)
                totals = totals + (node_weights * np.where(node_weights > 0, statistic_values, 0.0)).sum(-1)
            return np.column_stack([np.transpose(totals), pareto_k - psis.compute_k_threshold(inputs.ndraws)])

        return integrator.map_batches(summarize, integrator.stride)

    table = compute_means(build_integrator(Blocks.from_rows(np.arange(len(unique_rows.counts)))))
    rows, level_rows = find_smallest_levels(integrable_effects, np.flatnonzero(~(table[:, -1] <= -K_MARGIN)))
    if len(rows):
        integrated = compute_means(build_integrator(Blocks.from_levels(unique_rows, rows, level_rows)))
        table[rows] = np.where(integrated[:, -1:] < table[rows, -1:], integrated, table[rows])
    unreliable_rows = np.flatnonzero(~(table[:, -1] <= 0))
    if len(unreliable_rows) <= compute_refit_budget(unique_rows):
        for index in unreliable_rows:
            if integrator := refit_without_row(fit, int(unique_rows.unique_indices[index])):
                table[index] = compute_means(integrator)[0]
    table = table[unique_rows.inverse_indices]
    if count := int((~(table[:, -1] <= 0)).sum()):
        warn(f"{count} of {len(table)} rows have a high Pareto k, so {caller} may be too optimistic.")
    return unique_rows, table[:, :-1].T
