"""Score the rows of each fold under a refit that leaves them out."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np
import pandas as pd

from brmx.comparison import psis
from brmx.comparison.batches import Batch
from brmx.comparison.blocks import Blocks, UniqueRows
from brmx.comparison.elpd import estimate_efficiency
from brmx.comparison.integrable_effects import find_integrable_effects
from brmx.comparison.integration import BlockIntegrator
from brmx.comparison.normalizer_ratio import compute_normalizer_ratio
from brmx.comparison.psis import TARGET_ERROR
from brmx.comparison.refits import (
    can_refit,
    fit_included_rows,
    has_high_rhat,
    resolve_refit_settings,
    validate_can_refit,
)
from brmx.design import format_rows
from brmx.errors import BrmxError, warn
from brmx.fitting.executors import derive_seeded_settings, run_tasks
from brmx.fitting.options import SamplerOptions
from brmx.latent.samples import Settings
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.posterior.convergence import MAX_RHAT, compute_fit_convergence

MAX_BRIDGES = 8  # in one fold; each takes a further refit


@dataclass(frozen=True)
class Fold:
    """The rows that one refit leaves out. A unit is a set of them that is scored jointly."""

    rows: np.ndarray  # indices into the data
    units: np.ndarray | None = None  # the unit label of each row; None makes each row a unit

    def get_unit_rows(self, index: int) -> np.ndarray:
        """Return the rows of the unit at `index`, in ascending order of the unit labels."""
        if self.units is None:
            return self.rows[[index]]
        return self.rows[self.units == np.unique(self.units)[index]]


def refit_and_score(
    fit: Posterior,
    folds: Sequence[Fold],
    executor: Executor | None,
    options: SamplerOptions,
    skip_failures: bool = False,
) -> list[np.ndarray]:
    """For each fold, return its units' log predictive densities and their errors, as (units, 2).

    With `skip_failures`, a fold is NaN if the other rows cannot be fitted.
    """
    settings = resolve_refit_settings(fit, options)
    if skip_failures and not can_refit(fit.specification):
        return [np.full((1, 2), np.nan)] * len(folds)
    validate_can_refit(fit.specification)
    task = partial(
        _score_fold, fit.formula, fit.specification, fit.get_training_data(), settings, skip_failures
    )
    results = run_tasks(task, list(enumerate(folds)), executor, options, settings)
    if unconverged_count := sum(is_unconverged for _, is_unconverged in results):
        warn(
            f"R-hat is above {MAX_RHAT} in {unconverged_count} of {len(folds)} refits, so their "
            f"scores are unreliable. Try a longer run (iter={4 * max(settings.draws, 1000)})."
        )
    for scores, is_unconverged in results:
        if is_unconverged:  # an error estimate assumes convergence
            scores[:, 1] = np.inf
    return [scores for scores, _ in results]


def refit_without_row(fit: Posterior, row: int) -> BlockIntegrator | None:
    """Return `row` as one block under a refit without it, or None if that refit fails."""
    data, settings = fit.get_training_data(), derive_seeded_settings(resolve_refit_settings(fit, {}), row)
    included = np.arange(len(data)) != row
    try:
        validate_can_refit(fit.specification)
        refit = fit_included_rows(fit.formula, fit.specification, data, included, settings).fit
    except BrmxError:
        return None
    if has_high_rhat(refit, compute_fit_convergence(refit)):
        return None
    return _build_integrator(refit, Fold(np.array([row])), included)[0]


def score_in_sample(fit: Posterior, units: np.ndarray | None) -> np.ndarray:
    """Return the log predictive density of each fitted row, or of each unit as if its effects were new."""
    integrator, indices = _build_integrator(fit, Fold(np.arange(fit.observations), units), None)

    def summarize(batch: Batch) -> np.ndarray:
        return psis.log_mean_exp(
            batch.estimate_joint().unbiased if batch.has_effects else batch.compute_conditional()
        )

    return integrator.map_batches(summarize, integrator.stride)[indices]


def _score_fold(
    formula: str,
    specification: ModelSpecification,
    data: pd.DataFrame,
    settings: Settings,
    skip_failures: bool,
    job: tuple[int, Fold],
    cores: int,
) -> tuple[np.ndarray, bool]:
    """Return a fold's scores, and whether a refit has a high R-hat.

    The arguments and the result contain no draws, so that little data is transferred to a remote worker.
    """
    fold_index, fold = job
    included = np.ones(len(data), bool)
    included[fold.rows] = False
    settings = replace(derive_seeded_settings(settings, fold_index), cores=cores)
    fit_subset = partial(fit_included_rows, formula, specification, data)

    with jax.enable_x64(True):
        try:
            refit = fit_subset(included, settings)
        except BrmxError as error:
            if skip_failures:
                return np.full((1, 2), np.nan), False
            raise BrmxError(
                f"The model cannot be fitted without {format_rows(data, ~included)}. {error}"
            ) from None
        convergence = compute_fit_convergence(refit.fit)
        is_unconverged = has_high_rhat(refit.fit, convergence)
        table = _average_over_draws(refit.fit, fold, included, estimate_efficiency(refit.fit, convergence))
        # Few draws predict an outlier well. Its density is also the ratio of two normalising constants.
        bridge_count = min(MAX_BRIDGES, (table[:, 1] > TARGET_ERROR).sum())
        imprecise_units = np.argsort(-table[:, 1], kind="stable")[:bridge_count]
        if len(imprecise_units) and refit.estimate_log_normalizer:
            without_unit = refit.estimate_log_normalizer()
            for index in imprecise_units:
                rows = fold.get_unit_rows(index)
                extended = fit_subset(
                    included | np.isin(np.arange(len(data)), rows), derive_seeded_settings(settings, index)
                )
                bridged = compute_normalizer_ratio(extended, without_unit, rows)
                if bridged.error < table[index, 1]:
                    table[index] = bridged
                    is_unconverged |= has_high_rhat(extended.fit, compute_fit_convergence(extended.fit))
        return table, is_unconverged


def _average_over_draws(refit: Posterior, fold: Fold, included: np.ndarray, efficiency: float) -> np.ndarray:
    """Return the log predictive density and its error for each of the fold's units, in ascending order.

    Effects that no `included` row informs are integrated out, which is far more precise than their draws.
    """
    integrator, indices = _build_integrator(refit, fold, included)

    def average_blocks(stride: int, block_indices: np.ndarray | None = None) -> np.ndarray:
        adjusted = psis.adjust_efficiency(efficiency, stride)
        return integrator.map_batches(
            lambda batch: psis.average_likelihood(batch.estimate_joint().unbiased, adjusted),
            stride,
            block_indices,
        )

    table = average_blocks(integrator.stride)
    imprecise_units = np.flatnonzero(table[:, 1] > TARGET_ERROR)
    if integrator.stride > 1 and len(imprecise_units):
        table[imprecise_units] = average_blocks(1, imprecise_units)
    return table[indices]


def _build_integrator(
    fit: Posterior, fold: Fold, included: np.ndarray | None
) -> tuple[BlockIntegrator, np.ndarray]:
    """Return an integrator with a block for each of the fold's units, and each unit's block index."""
    labels = np.full(fit.observations, -1)
    labels[fold.rows] = 0 if fold.units is None else np.unique(fold.units, return_inverse=True)[1]
    unique_rows = UniqueRows.from_fit(fit, labels, included)
    were_fitted = included is None
    if fold.units is None:
        row_indices, indices = np.unique(unique_rows.inverse_indices[fold.rows], return_inverse=True)
        blocks = Blocks.from_rows(row_indices, were_fitted)
    else:
        blocks, indices = Blocks.from_labels(unique_rows, labels, were_fitted), np.arange(labels.max() + 1)
    integrable_effects = (
        [] if were_fitted and fold.units is None else find_integrable_effects(fit.specification, unique_rows)
    )
    return BlockIntegrator(fit.specification, unique_rows.inputs, integrable_effects, blocks), indices
