"""`fitted`, `predict` and `residuals`: predictions that are summarised for each row by default."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack, overload

import numpy as np
import pandas as pd

from brmx.calls import public_api, validate_names
from brmx.errors import BrmxError
from brmx.latent.problem import ModelArrays
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.posterior.estimates import PROBS, Estimates
from brmx.posterior.responses import select_parameter, select_response
from brmx.prediction.evaluators import (
    build_expectation_evaluator,
    build_predictor_evaluator,
    build_simulation_evaluator,
    get_observed_response,
)
from brmx.prediction.pointwise import Evaluator, PredictionInputs, map_rows
from brmx.prediction.predictions import compute_draws
from brmx.prediction.reductions import get_category_labels, summarise_rows, warn_of_censored
from brmx.prediction.selection import PredictionOptions, build_prediction_inputs

RESIDUAL_EVALUATOR_BUILDERS: dict[str, Callable[[ModelSpecification, PredictionInputs], Evaluator]] = {
    "posterior_predict": build_simulation_evaluator,
    "posterior_epred": build_expectation_evaluator,
}


@overload
def fitted(
    fit: Posterior,
    newdata: Any = None,
    *,
    scale: str = "response",
    dpar: str | None = None,
    nlpar: str | None = None,
    resp: str | None = None,
    summary: Literal[True] = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame: ...
@overload
def fitted(
    fit: Posterior,
    newdata: Any = None,
    *,
    scale: str = "response",
    dpar: str | None = None,
    nlpar: str | None = None,
    resp: str | None = None,
    summary: Literal[False],
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> np.ndarray: ...
@overload
def fitted(
    fit: Posterior,
    newdata: Any = None,
    *,
    scale: str = "response",
    dpar: str | None = None,
    nlpar: str | None = None,
    resp: str | None = None,
    summary: bool,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray: ...
@public_api
def fitted(
    fit: Posterior,
    newdata: Any = None,
    *,
    scale: str = "response",
    dpar: str | None = None,
    nlpar: str | None = None,
    resp: str | None = None,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray:
    """Summarise the response's expected value, or the linear predictor, for each row.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        scale: "response" for `posterior_epred`, or "linear" for `posterior_linpred`.
        dpar: The distributional parameter to return, such as "sigma".
        nlpar: The non-linear parameter to return.
        resp: The response of a multivariate model. The default is all responses.
        summary: Whether to return a table with a row for each data row, instead of a (draws, rows) array.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        probs: The probabilities of the quantiles in the summary.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit, dpar = select_parameter(fit, resp, dpar, nlpar, "fitted")
    validate_names("scale", [scale], ("response", "linear"))
    inputs = build_prediction_inputs(fit, newdata, options)
    if scale == "linear":
        evaluate = build_predictor_evaluator(fit.specification, inputs, dpar or "mu")
    else:
        evaluate = build_expectation_evaluator(fit.specification, inputs, dpar)
    if not summary:
        return compute_draws(inputs, evaluate)
    return _build_table(fit, inputs, evaluate, Estimates(robust, probs))


@overload
def predict(
    fit: Posterior,
    newdata: Any = None,
    *,
    resp: str | None = None,
    summary: Literal[True] = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame: ...
@overload
def predict(
    fit: Posterior,
    newdata: Any = None,
    *,
    resp: str | None = None,
    summary: Literal[False],
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> np.ndarray: ...
@overload
def predict(
    fit: Posterior,
    newdata: Any = None,
    *,
    resp: str | None = None,
    summary: bool,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray: ...
@public_api
def predict(
    fit: Posterior,
    newdata: Any = None,
    *,
    resp: str | None = None,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray:
    """Summarise simulated responses for each row; for categories, return each one's relative frequency.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        resp: The response of a multivariate model. The default is all responses.
        summary: Whether to return a table with a row for each data row, instead of a (draws, rows) array.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        probs: The probabilities of the quantiles in the summary.
        options: The options of every prediction.

            - `re_formula`: None keeps all group terms, "NA" none, and "~ (1 | g)" those listed.
            - `allow_new_levels`: Whether to predict for levels that were not fitted.
            - `sample_new_levels`: How to draw their effects: "gaussian", "uncertainty" or "old_levels".
            - `ndraws`: The size of a random subset of the draws.
            - `draw_ids`: The draws to use, counting from 1.
            - `seed`: The seed of simulated responses, of new levels' effects and of `ndraws`.
            - `incl_autocor`: False omits the conditioning on other rows of a series.
    """
    fit = select_response(fit, resp)
    inputs = build_prediction_inputs(fit, newdata, options)
    evaluate = build_simulation_evaluator(fit.specification, inputs)
    if not summary:
        return compute_draws(inputs, evaluate, is_random=True)
    if not _is_categorical(fit):
        return _build_table(fit, inputs, evaluate, Estimates(robust, probs))
    columns = _get_category_columns(fit)
    codes = np.arange(len(columns))[:, None] + fit.specification.family.support.first_code
    frequencies = map_rows(inputs, evaluate, lambda draws: (draws[:, None] == codes).mean(-1))
    return pd.DataFrame(frequencies, inputs.frame.index, columns)


@overload
def residuals(
    fit: Posterior,
    newdata: Any = None,
    *,
    method: str = "posterior_predict",
    resp: str | None = None,
    summary: Literal[True] = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame: ...
@overload
def residuals(
    fit: Posterior,
    newdata: Any = None,
    *,
    method: str = "posterior_predict",
    resp: str | None = None,
    summary: Literal[False],
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> np.ndarray: ...
@overload
def residuals(
    fit: Posterior,
    newdata: Any = None,
    *,
    method: str = "posterior_predict",
    resp: str | None = None,
    summary: bool,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray: ...
@public_api
def residuals(
    fit: Posterior,
    newdata: Any = None,
    *,
    method: str = "posterior_predict",
    resp: str | None = None,
    summary: bool = True,
    robust: bool = False,
    probs: Sequence[float] = PROBS,
    **options: Unpack[PredictionOptions],
) -> pd.DataFrame | np.ndarray:
    """Summarise the observed response minus its prediction for each row.

    Args:
        fit: A fitted model.
        newdata: A pandas, polars or Arrow table, or a dict of columns. The default is the training data.
        method: "posterior_predict" subtracts simulated responses, and "posterior_epred" their expectation.
        resp: The response of a multivariate model. The default is all responses.
        summary: Whether to return a table with a row for each data row, instead of a (draws, rows) array.
        robust: Whether to use the median and the MAD instead of the mean and the standard deviation.
        probs: The probabilities of the quantiles in the summary.
        options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `predict`.
    """
    fit = select_response(fit, resp)
    validate_names("method", [method], RESIDUAL_EVALUATOR_BUILDERS)
    if any(_is_categorical(select_response(fit, name or None)) for name in fit.specification.response_labels):
        raise BrmxError("Categories have no residuals. Use fitted() or predict() for their probabilities.")
    inputs = build_prediction_inputs(fit, newdata, options, observed=True)
    warn_of_censored(inputs.rows, "Their residuals take their bounds as exact, so they may mislead.")
    evaluate_prediction = RESIDUAL_EVALUATOR_BUILDERS[method](fit.specification, inputs)

    def evaluate(rows: ModelArrays, rng: np.random.Generator) -> np.ndarray:
        return get_observed_response(fit.specification, rows)[:, None] - evaluate_prediction(rows, rng)

    if not summary:
        return compute_draws(inputs, evaluate, is_random=True)
    return _build_table(fit, inputs, evaluate, Estimates(robust, probs))


def _build_table(
    fit: Posterior, inputs: PredictionInputs, evaluate: Evaluator, estimates: Estimates
) -> pd.DataFrame:
    """Return the summaries. With a value for each category, `table["P(Y = label)"]` selects one."""
    summaries = summarise_rows(inputs, evaluate, estimates)
    if summaries.ndim == 2:
        return pd.DataFrame(summaries, inputs.frame.index, estimates.columns)
    columns = pd.MultiIndex.from_product([_get_category_columns(fit), estimates.columns])
    return pd.DataFrame(summaries.reshape(len(summaries), -1), inputs.frame.index, columns)


def _get_category_columns(fit: Posterior) -> list[str]:
    labels = get_category_labels(fit)
    return [f"P(Y = {label})" for label in labels] if _is_categorical(fit) else labels


def _is_categorical(fit: Posterior) -> bool:
    return fit.specification.family.support.kind in ("ordinal", "nominal")
