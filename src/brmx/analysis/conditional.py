"""Conditional effects: predictions as one or two predictors vary while the others are constant."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from brmx.analysis.grids import Effect, GridValues, PredictorColumns, format_value, get_grouping_columns
from brmx.analysis.marginal import prepare_marginal_prediction
from brmx.calls import public_api, validate_integer, validate_names
from brmx.design import Variable
from brmx.design.labels import make_labels_unique
from brmx.errors import BrmxError
from brmx.formula import Literal
from brmx.posterior.container import Posterior
from brmx.posterior.draws import compute_interval_probs
from brmx.posterior.estimates import Estimates
from brmx.posterior.responses import select_parameter, select_response
from brmx.prediction.evaluators import (
    build_expectation_evaluator,
    build_predictor_evaluator,
    build_simulation_evaluator,
)
from brmx.prediction.pointwise import Evaluator
from brmx.prediction.reductions import build_mean_category_evaluator, get_category_labels, summarise_rows
from brmx.prediction.selection import PredictionInputs, PredictionOptions, build_prediction_inputs

METHODS = ("posterior_epred", "posterior_linpred", "posterior_predict", "marginal_epred")
METHOD_ALIASES = {"fitted": "posterior_epred", "predict": "posterior_predict"}
SUMMARY_COLUMNS = ["estimate__", "se__", "lower__", "upper__"]


@public_api
def conditional_effects(
    fit: Posterior,
    effects: str | Sequence[str] | None = None,
    conditions: Any = None,
    int_conditions: GridValues | None = None,
    *,
    method: str = "posterior_epred",
    dpar: str | None = None,
    categorical: bool | None = None,
    resolution: int = 100,
    prob: float = 0.95,
    robust: bool = True,
    resp: str | None = None,
    nlpar: str | None = None,
    **options: Unpack[PredictionOptions],
) -> dict[str, pd.DataFrame]:
    """Summarise predictions as one or two predictors vary while the others are constant.

    By default, other numeric columns are at their means, factors at their first levels and trials at 1.

    Args:
        fit: The fitted model.
        effects: The effects, such as "x" or "x:z". The default is all main effects and two-way interactions.
        conditions: A table or dict of values for the other columns, with one row per condition.
        int_conditions: For a column of an effect, its values or a function from the data's column to them.
        method: "posterior_epred", "posterior_linpred", "posterior_predict" or "marginal_epred".
        dpar: The distributional parameter to predict instead of the response.
        categorical: False gives an ordinal model's expected category number instead of the probabilities.
        resolution: The number of grid points for a continuous predictor.
        prob: The probability of the central intervals.
        robust: Whether to use the median and MAD instead of the mean and standard deviation.
        resp: The response to predict. The default is all responses.
        nlpar: The non-linear parameter to predict instead of the response.
        **options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `posterior_predict`. Here `re_formula` defaults to "NA", which excludes
            group effects, and `incl_autocor` to False.

    Returns:
        One table per effect, with the grid and the columns `estimate__`, `se__`, `lower__` and `upper__`.
        With several responses, the keys start with the response, as in "y.y_x".
    """
    fit, dpar = select_parameter(fit, resp, dpar, nlpar, "conditional_effects")
    method = METHOD_ALIASES.get(method, method)
    validate_names("method", [method], METHODS)
    estimates = Estimates(robust, compute_interval_probs(prob))
    resolution = validate_integer("resolution", resolution, 2)
    predictors, grid_values = PredictorColumns.from_fit(fit), int_conditions or {}
    validate_names("column in int_conditions", grid_values, predictors.names)

    tables = {}
    for prefix, response_fit, columns, response_effects in _split_by_response(fit, predictors, effects):
        response_fit, condition_frame = _apply_default_additions(response_fit, columns, conditions)
        grids = {
            effect: columns.build_grid(effect, condition_frame, grid_values, resolution)
            for effect in response_effects
        }
        # Concatenating the grids lets all effects share one compiled program.
        frame = pd.concat(grids.values(), ignore_index=True)
        summaries = _summarise_grid(response_fit, frame, method, dpar, categorical, estimates, options)
        chunks = np.split(summaries, np.cumsum([len(grid) for grid in grids.values()])[:-1])
        categories = get_category_labels(response_fit)
        for (effect, grid), chunk in zip(grids.items(), chunks, strict=True):
            tables[prefix + ":".join(effect)] = build_effect_table(columns, effect, grid, chunk, categories)
    return tables


def _split_by_response(
    fit: Posterior, predictors: PredictorColumns, texts: str | Sequence[str] | None
) -> Iterator[tuple[str, Posterior, PredictorColumns, list[Effect]]]:
    """Yield the key prefix, fit, columns and effects of each response that depends on a requested effect."""
    requested_effects = predictors.parse_effects(texts)
    if not fit.specification.is_multivariate:
        yield "", fit, predictors, requested_effects
        return
    for resp in fit.specification.response_labels:
        response_fit = select_response(fit, resp)
        columns = PredictorColumns.from_fit(response_fit)
        candidates = columns.default_effects if texts is None else requested_effects
        if effects := [effect for effect in candidates if set(effect) <= set(columns.names)]:
            yield f"{resp}.{resp}_", response_fit, columns, effects


def has_categories(fit: Posterior) -> bool:
    return fit.specification.family.support.kind in ("ordinal", "nominal", "matrix")


def get_default_trial_columns(fit: Posterior, condition_names: Iterable[str]) -> list[str]:
    """Return the columns that determine the number of trials, or none if `condition_names` includes one."""
    trials = fit.specification.response.additions.variables.get("trials")
    columns = list(trials.state.kinds) if trials else []
    return [] if set(columns) & set(condition_names) else columns


def _apply_default_additions(
    fit: Posterior, predictors: PredictorColumns, conditions: Any
) -> tuple[Posterior, pd.DataFrame]:
    """Return the fit without `subset()`, and the conditions as a frame. Trials default to 1 in both."""
    frame = predictors.build_conditions(conditions)
    response = replace(fit.specification.response, subset=None)
    if trial_columns := get_default_trial_columns(fit, frame.columns):
        # Setting the columns to 1 is insufficient: they can be predictors too, or summed as in cbind(a, b).
        one = Variable.from_data(Literal(1.0), pd.DataFrame(index=[0]))
        additions = replace(response.additions, variables=response.additions.variables | {"trials": one})
        response = replace(response, additions=additions)
        frame = frame.assign(**{name: 1 for name in trial_columns if name not in predictors.names})
    return replace(fit, specification=replace(fit.specification, responses=(response,))), frame


def _summarise_grid(
    fit: Posterior,
    grid: pd.DataFrame,
    method: str,
    dpar: str | None,
    categorical: bool | None,
    estimates: Estimates,
    options: PredictionOptions,
) -> np.ndarray:
    """Return summaries of shape (rows, statistics), or (rows, categories, statistics)."""
    inputs, evaluate = _prepare_prediction(fit, grid, method, dpar, options)
    if method.endswith("epred") and dpar is None and categorical is False and has_categories(fit):
        if fit.specification.family.support.kind != "ordinal":
            raise BrmxError("Unordered categories have no mean. Omit categorical=False.")
        evaluate = build_mean_category_evaluator(fit, evaluate)
    summaries = summarise_rows(inputs, evaluate, estimates)
    if categorical and summaries.ndim == 2:
        raise BrmxError("categorical=True needs the expectation of a response with categories. Omit it.")
    return summaries


def _prepare_prediction(
    fit: Posterior, grid: pd.DataFrame, method: str, dpar: str | None, options: PredictionOptions
) -> tuple[PredictionInputs, Evaluator]:
    options = PredictionOptions(incl_autocor=False) | options  # the rows of a grid are not a time series
    if method == "marginal_epred":
        return prepare_marginal_prediction(fit, grid, None, dpar, options)
    has_new_levels = bool(grid[get_grouping_columns(fit)].isna().any(axis=None))
    defaults = PredictionOptions(re_formula="NA", allow_new_levels=has_new_levels)
    inputs = build_prediction_inputs(fit, grid, defaults | options)
    if method == "posterior_epred":
        return inputs, build_expectation_evaluator(fit.specification, inputs, dpar)
    if method == "posterior_linpred":
        return inputs, build_predictor_evaluator(fit.specification, inputs, dpar or "mu")
    if dpar is not None or fit.specification.family.support.kind == "nominal":
        raise BrmxError(
            "method='posterior_predict' supports neither dpar= nor unordered categories. Omit method=."
        )
    return inputs, build_simulation_evaluator(fit.specification, inputs)


def build_effect_table(
    predictors: PredictorColumns,
    effect: Effect,
    grid: pd.DataFrame,
    summaries: np.ndarray,
    categories: list[str],
) -> pd.DataFrame:
    """Join `grid` with `summaries`, of shape (rows, statistics) or (rows, categories, statistics).

    The added columns `effect1__` and `effect2__` are for plotting. They are categorical, except for a
    continuous first predictor.
    """
    for number, name in enumerate(effect, 1):
        is_categorical = number > 1 or name in predictors.discrete_names
        column = _convert_to_labels(grid[name]) if is_categorical else grid[name]
        grid = grid.assign(**{f"effect{number}__": column})
    if summaries.ndim > 2:
        grid = grid.merge(pd.Series(pd.Categorical(categories, categories), name="cats__"), how="cross")
    return grid.assign(**dict(zip(SUMMARY_COLUMNS, summaries.reshape(len(grid), -1).T, strict=True)))


def _convert_to_labels(column: pd.Series) -> pd.Categorical:
    codes, values = pd.factorize(column)
    labels = make_labels_unique([format_value(value) for value in values.tolist()])
    return pd.Categorical.from_codes(codes, labels)
