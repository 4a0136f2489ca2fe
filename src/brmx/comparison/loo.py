"""Leave-one-out cross-validation: importance sampling, then integration and refits where it fails."""

from concurrent.futures import Executor
from typing import TYPE_CHECKING, Unpack

import numpy as np

from brmx.calls import public_api
from brmx.comparison import psis
from brmx.comparison.blocks import Blocks, UniqueRows
from brmx.comparison.elpd import compute_elpd_fields, create_pointwise_array, require_efficiency
from brmx.comparison.fold_scores import Fold, refit_and_score
from brmx.comparison.groupings import GroupLike, encode_levels
from brmx.comparison.importance import score_groups, score_rows
from brmx.comparison.integrable_effects import find_integrable_effects
from brmx.comparison.psis import MAX_ERROR
from brmx.comparison.refits import (
    can_refit,
    compute_refit_budget,
    resolve_refit_settings,
    validate_likelihood_factorizes,
)
from brmx.errors import BrmxError, warn
from brmx.fitting.options import SamplerOptions
from brmx.posterior.container import Posterior
from brmx.posterior.responses import select_response

if TYPE_CHECKING:
    from brmx.posterior.from_arviz import LooResult


@public_api
def loo(
    fit: Posterior,
    *,
    group: GroupLike | None = None,
    reloo: bool | None = None,
    moment_match: bool = False,
    k_threshold: float | None = None,
    executor: Executor | None = None,
    resp: str | None = None,
    **options: Unpack[SamplerOptions],
) -> LooResult:
    """Estimate the predictive accuracy by leave-one-out cross-validation.

    The result is ArviZ's, with `elpd`, `se`, `p`, `elpd_i` and `pareto_k`. Its `mcse` and `mcse_i` are the
    Monte Carlo standard errors of `elpd` and `elpd_i`.

    Args:
        fit: The fit to score. Without other arguments, its stored result is reused.
        group: A grouping factor, a column, or a label for each row. Its levels are left out instead of rows.
        reloo: Whether to refit for each row that stays unreliable. The default refits if there are few.
        moment_match: Accepted for compatibility with brms. True is equivalent to `reloo=True`.
        k_threshold: The Pareto k above which a row is unreliable. The default is 0.7, or less with few draws.
        executor: A `concurrent.futures` executor that runs the refits. The default runs them in this process.
        resp: The response to score, in a model with several. The default scores all jointly.
        **options: The options of `brm` for the refits: `chains`, `iter`, `warmup`, `thin`, `min_ess`,
            `control`, `seed`, `cores`, `algorithm`, `refresh` and `silent`.
    """
    fit = select_response(fit, resp)
    fit.validate_has_likelihood("loo()")
    resolve_refit_settings(fit, options)  # an invalid option is rejected even if no refit is needed
    if k_threshold is not None and not (isinstance(k_threshold, float | int) and k_threshold >= 0):
        raise BrmxError(f"k_threshold must be a number from 0, such as 0.7, not {k_threshold!r}.")
    reloo = True if moment_match else reloo
    is_default = group is None and reloo is None and k_threshold is None and not options
    result = fit.criteria.get("loo") if is_default else None
    if result is None or result.n_data_points != fit.observations:
        threshold = psis.compute_k_threshold(fit.ndraws) if k_threshold is None else k_threshold
        result = _compute_loo(fit, group, reloo, threshold, executor, options)
    if is_default:
        fit.criteria.setdefault("loo", result)
    if result.warning:
        count = _count_unreliable(result)
        units = "rows" if group is None else "groups"
        remedy = (
            "Pass reloo=True to refit for each of them, with a larger iter= if that is not enough, or use "
            "kfold()."
            if can_refit(fit.specification)
            else "This model cannot be refitted without single rows, so check them for outliers."
        )
        warn(
            f"{count} of {result.n_data_points} {units} have a Pareto k above {result.good_k:.2f} or a Monte "
            f"Carlo error above {MAX_ERROR}, so loo() is unreliable. {remedy}"
        )
    return result


@public_api
def reloo(
    fit: Posterior,
    *,
    group: GroupLike | None = None,
    k_threshold: float | None = None,
    executor: Executor | None = None,
    resp: str | None = None,
    **options: Unpack[SamplerOptions],
) -> LooResult:
    """Run `loo` with one refit for each row that stays unreliable, however many there are.

    Args:
        fit: The fit to score.
        group: A grouping factor, a column, or a label for each row. Its levels are left out instead of rows.
        k_threshold: The Pareto k above which a row is unreliable. The default is 0.7, or less with few draws.
        executor: A `concurrent.futures` executor that runs the refits. The default runs them in this process.
        resp: The response to score, in a model with several. The default scores all jointly.
        **options: The options of `brm` for the refits: `chains`, `iter`, `warmup`, `thin`, `min_ess`,
            `control`, `seed`, `cores`, `algorithm`, `refresh` and `silent`.
    """
    return loo(fit, group=group, reloo=True, k_threshold=k_threshold, executor=executor, resp=resp, **options)


def _count_unreliable(result: LooResult) -> int:
    errors = 0.0 if result.mcse_i is None else result.mcse_i.values
    return int(np.sum(~(result.pareto_k.values <= result.good_k) | (errors > MAX_ERROR)))


def _compute_loo(
    fit: Posterior,
    group: GroupLike | None,
    reloo: bool | None,
    threshold: float,
    executor: Executor | None,
    options: SamplerOptions,
) -> LooResult:
    from brmx.posterior.from_arviz import LooResult

    efficiency = require_efficiency(fit, "loo()")
    units, levels = (None, None) if group is None else encode_levels(fit, group)
    unique_rows = UniqueRows.from_fit(fit, units)
    integrable_effects = find_integrable_effects(fit.specification, unique_rows)
    if units is None:
        scores = score_rows(fit.specification, unique_rows, integrable_effects, efficiency, threshold)
        indices = unique_rows.inverse_indices
    elif units.max() == 0:
        raise BrmxError("group has one level, so leaving it out would leave no rows. Choose another.")
    else:
        validate_likelihood_factorizes(fit.specification, "scoring groups of them")
        blocks = Blocks.from_labels(unique_rows, units)
        scores = score_groups(fit.specification, unique_rows, integrable_effects, blocks, efficiency)
        indices = np.arange(units.max() + 1)

    unreliable = np.flatnonzero(scores.exceeds_limits(threshold, MAX_ERROR))
    should_refit = len(unreliable) <= compute_refit_budget(unique_rows) if reloo is None else reloo
    if len(unreliable) and should_refit:
        folds = [
            Fold(unique_rows.unique_indices[[k]])
            if units is None
            else Fold(np.flatnonzero(units == k), units[units == k])
            for k in unreliable
        ]
        # Without a row, a flat prior can give an improper posterior. That is an error only with reloo=True.
        fold_scores = refit_and_score(fit, folds, executor, options, skip_failures=not reloo)
        elpd, error = np.concatenate(fold_scores).T
        is_refitted = ~np.isnan(elpd)
        refitted = unreliable[is_refitted]
        scores.elpd[refitted] = elpd[is_refitted]
        scores.error[refitted] = error[is_refitted]
        scores.batch_deviations[refitted] = 0.0
        scores.pareto_k[unreliable[error <= MAX_ERROR]] = 0.0

    elpd, in_sample = scores.elpd[indices], scores.in_sample[indices]
    return LooResult(
        **compute_elpd_fields(fit, elpd, in_sample, units, levels),
        warning=bool(scores.exceeds_limits(threshold, MAX_ERROR).any()),
        good_k=threshold,
        pareto_k=create_pointwise_array(scores.pareto_k[indices], levels),
        p_loo_i=create_pointwise_array(in_sample - elpd, levels),
        mcse=scores.compute_total_error(np.bincount(indices)),
        mcse_i=create_pointwise_array(scores.error[indices], levels),
    )
