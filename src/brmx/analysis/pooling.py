"""Partial pooling: each level's raw mean and the model's estimate of it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brmx.calls import public_api, validate_names
from brmx.errors import BrmxError, format_names
from brmx.posterior.container import Posterior
from brmx.posterior.estimates import PROBS, Estimates
from brmx.posterior.responses import select_single_response
from brmx.prediction.evaluators import build_expectation_evaluator
from brmx.prediction.reductions import build_mean_category_evaluator, is_observed, is_uncensored, sum_rows
from brmx.prediction.selection import build_prediction_inputs
from brmx.terms.groups import GroupLevelTerm


def get_group_term(fit: Posterior, name: str | None) -> GroupLevelTerm:
    """Return the term of the grouping factor `name`, which may be omitted if the model has only one."""
    terms_by_name = {term.name: term for term in fit.specification.groups}
    if not terms_by_name:
        raise BrmxError("The model has no grouping factor. Add a term such as (1 | g).")
    if not name and len(terms_by_name) > 1:
        raise BrmxError(
            f"The model has several grouping factors. Pass one of {format_names(terms_by_name)} as group=."
        )
    name = name or next(iter(terms_by_name))
    validate_names("group", [name], terms_by_name)
    return terms_by_name[name]


@public_api
def shrinkage(
    fit: Posterior,
    group: str | None = None,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    *,
    resp: str | None = None,
) -> pd.DataFrame:
    """Compare each level's raw mean response with the model's estimate of it.

    The estimate is the mean of `posterior_epred` over the same rows as the raw mean.

    Args:
        fit: The fitted model.
        group: The grouping factor. It is required if the model has several.
        robust: Whether to use the median and MAD instead of the mean and standard deviation.
        probs: The probabilities of the quantiles to report.
        resp: The response to summarise. It is required if the model has several.

    Returns:
        A table with one row per level: its `size` in rows or trials, its `raw` mean, and the estimate.
    """
    fit = select_single_response(fit, resp, "shrinkage")
    term, family = get_group_term(fit, group), fit.specification.family
    inputs = build_prediction_inputs(fit, None, {}, observed=True)
    data = inputs.rows.data
    if family.support.kind in ("nominal", "matrix") or not is_uncensored(inputs.rows).all():
        raise BrmxError(
            "Unordered categories and censored responses have no raw mean. Use coef() or plot_forest()."
        )
    evaluate = build_expectation_evaluator(fit.specification, inputs)
    if family.support.kind == "ordinal":
        evaluate = build_mean_category_evaluator(fit, evaluate)
    level_indices, _ = term.grouping.encode_rows(inputs.frame)
    if level_indices.ndim > 1:
        raise BrmxError(f"The levels of '{term.name}' share rows, so have no raw mean. Use plot_forest().")
    weights = data.get("weights", 1.0) * np.where(is_observed(inputs.rows), 1.0, 0.0)
    sizes = np.bincount(level_indices, weights * data.get("trials", 1.0))
    divisors = np.where(sizes > 0, sizes, np.nan)
    estimates = Estimates(robust, probs)
    means = sum_rows(inputs, evaluate, level_indices, weights) / divisors[:, None]
    table = estimates.build_table(means, term.grouping.levels)
    table.insert(0, "raw", np.bincount(level_indices, weights * data["y"]) / divisors)
    table.insert(0, "size", sizes)
    return table.rename_axis(term.name)
