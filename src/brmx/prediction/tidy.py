"""Predictions in long form, as tidybayes gives them: a row for each row of the data and each draw."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from brmx.calls import public_api
from brmx.errors import BrmxError
from brmx.posterior.container import Posterior
from brmx.posterior.draws import build_draw_counters
from brmx.posterior.responses import select_parameter, select_response
from brmx.prediction.evaluators import (
    build_expectation_evaluator,
    build_parameter_evaluator,
    build_predictor_evaluator,
    build_simulation_evaluator,
)
from brmx.prediction.pointwise import Evaluator, map_rows
from brmx.prediction.reductions import get_category_labels
from brmx.prediction.selection import PredictionInputs, PredictionOptions, build_prediction_inputs

MAX_ROWS = 50_000_000


@public_api
def epred_draws(
    fit: Posterior,
    newdata: Any = None,
    *,
    dpar: str | None = None,
    nlpar: str | None = None,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame:
    """Return `posterior_epred` in long form, as `.epred`, with a `.category` for categories or responses.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        dpar: The distributional parameter to return, such as "sigma".
        nlpar: The non-linear parameter to return.
        resp: The response of a multivariate model. The default is all responses.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit, dpar = select_parameter(fit, resp, dpar, nlpar, "epred_draws")
    inputs = build_prediction_inputs(fit, newdata, options)
    return _build_long_table(
        fit, inputs, build_expectation_evaluator(fit.specification, inputs, dpar), ".epred"
    )


@public_api
def linpred_draws(
    fit: Posterior,
    newdata: Any = None,
    *,
    transform: bool = False,
    dpar: str = "mu",
    nlpar: str | None = None,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame:
    """Return `posterior_linpred` in long form, as the column `.linpred`.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        transform: Whether to apply the inverse link.
        dpar: The distributional parameter to return, such as "sigma".
        nlpar: The non-linear parameter to return.
        resp: The response of a multivariate model. The default is all responses.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit, dpar = select_parameter(fit, resp, dpar, nlpar, "linpred_draws")
    inputs = build_prediction_inputs(fit, newdata, options)
    build = build_parameter_evaluator if transform else build_predictor_evaluator
    return _build_long_table(fit, inputs, build(fit.specification, inputs, dpar), ".linpred")


@public_api
def predicted_draws(
    fit: Posterior, newdata: Any = None, *, resp: str | None = None, **options: Unpack[PredictionOptions]
) -> pd.DataFrame:
    """Return `posterior_predict` in long form, as the column `.prediction`, with categories as labels.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        resp: The response of a multivariate model. The default is all responses.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit = select_response(fit, resp)
    inputs = build_prediction_inputs(fit, newdata, options)
    evaluate = build_simulation_evaluator(fit.specification, inputs)
    table = _build_long_table(fit, inputs, evaluate, ".prediction", is_random=True)
    support = fit.specification.family.support
    if support.kind in ("ordinal", "nominal"):
        codes = (table[".prediction"] - support.first_code).fillna(-1).astype(int)
        table[".prediction"] = pd.Categorical.from_codes(
            codes, get_category_labels(fit), support.kind == "ordinal"
        )
    return table


def _build_long_table(
    fit: Posterior, inputs: PredictionInputs, evaluate: Evaluator, name: str, is_random: bool = False
) -> pd.DataFrame:
    frame = inputs.frame

    def validate_length(chunk: np.ndarray) -> np.ndarray:
        """The first chunk shows the number of categories before the result is allocated."""
        if len(frame) * chunk[0].size > MAX_ROWS:
            raise BrmxError(
                f"{len(frame):,} rows by {chunk[0].size:,} values would exceed the limit of "
                f"{MAX_ROWS:,} rows. Pass ndraws= or fewer rows."
            )
        return chunk

    draws = map_rows(inputs, evaluate, validate_length, merge_identical=not is_random)
    row, draw, *category = np.indices(draws.shape).reshape(draws.ndim, -1)
    added_columns: dict[str, Any] = {".row": row + 1, **build_draw_counters(fit, inputs.draws[draw])}
    if category:
        added_columns[".category"] = pd.Categorical.from_codes(category[0], get_category_labels(fit))
    return frame.take(row).reset_index(drop=True).assign(**added_columns, **{name: draws.ravel()})
