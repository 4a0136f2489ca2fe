"""Condition each row of a prediction on the other rows of its series, including fitted rows."""

from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd

from brmx.arrays import Array, Values
from brmx.errors import warn
from brmx.families.arguments import FamilyArguments
from brmx.model.specification import ModelSpecification
from brmx.posterior.container import Posterior
from brmx.prediction.pointwise import PredictionInputs, build_evaluator, map_rows
from brmx.terms.base import add_response_suffix
from brmx.terms.capabilities import CouplesRows
from brmx.terms.queries import HasLatentResiduals


def remove_series_indices(specification: ModelSpecification, inputs: PredictionInputs) -> PredictionInputs:
    """Return the inputs without series indices, so that their rows can be evaluated in chunks."""
    keys = {term.positions_key for term in specification.terms if isinstance(term, CouplesRows)}
    data = {name: column for name, column in inputs.rows.data.items() if name not in keys}
    return replace(inputs, rows=replace(inputs.rows, data=data))


def add_autocorrelation(
    fit: Posterior, inputs: PredictionInputs, select_fitted_rows: Callable[[], PredictionInputs]
) -> PredictionInputs:
    """Add each row's conditional values given its series. `select_fitted_rows` must use the same draws."""
    for term in fit.specification.terms:
        if not (isinstance(term, CouplesRows) and len(inputs.rows)):
            continue
        specification = (
            fit.specification.select_response(term.response) if term.response else fit.specification
        )
        rng = np.random.default_rng(inputs.seed.spawn(1)[0])
        if isinstance(term, HasLatentResiduals):
            drawn = _condition_latent_residuals(fit, specification, term, inputs, rng)
        else:
            drawn = _condition_residuals(fit, specification, term, inputs, select_fitted_rows, rng)
        row_count = len(inputs.rows)  # fitted rows that were only conditioned on come last
        drawn = {term.predictor.qualify_name(name): array[:row_count] for name, array in drawn.items()}
        inputs = replace(inputs, rows=replace(inputs.rows, drawn=inputs.rows.drawn | drawn))
    return inputs


def _condition_residuals(
    fit: Posterior,
    specification: ModelSpecification,
    term: CouplesRows,
    inputs: PredictionInputs,
    select_fitted_rows: Callable[[], PredictionInputs],
    rng: np.random.Generator,
) -> Values:
    """Condition on observed residuals, and on a series' fitted rows if the new data repeat none of them."""
    time_index = term.time_index
    keys, parameters = time_index.read_keys(inputs.frame), _evaluate_parameters(specification, inputs)
    if time_index.time and fit.data is None:
        has_response = np.isin(keys.series, keys.series[~np.isnan(parameters["y"][:, 0])])
        _warn_of_missing_history(term, keys.series[~has_response])
    elif time_index.time and fit.data is not None and inputs.frame is not fit.data:
        fitted_keys = time_index.read_keys(fit.data)
        continued = np.setdiff1d(keys.series, keys.series[_match_keys(keys, fitted_keys) >= 0])
        if len(history := np.flatnonzero(fitted_keys.series.isin(continued))):
            fitted = select_fitted_rows()
            earlier = _evaluate_parameters(specification, fitted, history)
            parameters = {name: np.concatenate([parameters[name], earlier[name]]) for name in parameters}
            keys = pd.concat([keys, fitted_keys.iloc[history]], ignore_index=True)
    parameters["residual"] = parameters["y"] - parameters["mu"]
    return term.condition_rows(inputs.values, parameters, time_index.compute_positions(keys), rng)


def _condition_latent_residuals(
    fit: Posterior,
    specification: ModelSpecification,
    term: HasLatentResiduals,
    inputs: PredictionInputs,
    rng: np.random.Generator,
) -> Values:
    """Use the fitted residual at each fitted time of a series, and condition the other rows on those."""
    time_index, frame = term.time_index, inputs.frame
    keys = time_index.read_keys(frame)
    residuals = np.full((len(frame), inputs.ndraws), np.nan)
    if fit.data is None:
        _warn_of_missing_history(term, keys.series)
    else:
        innovations = fit.get_latent_draws(term)[0]
        fitted = term.compute_fitted_residuals(inputs.values, innovations[:, inputs.draws], fit.data)
        fitted_keys = time_index.read_keys(fit.data)
        is_history = fitted_keys.series.isin(keys.series).to_numpy()
        if not time_index.time and frame is not fit.data:  # only the responses can identify the fitted rows
            sources = _match_keys(fitted_keys, keys)
            is_equal = (
                _read_response(specification, frame)[sources] == _read_response(specification, fit.data)
            ).all(1)
            is_history = ~np.isin(fitted_keys.series, fitted_keys.series[(sources < 0) | ~is_equal])
        fitted, fitted_keys = fitted[is_history], fitted_keys[is_history]
        sources = _match_keys(keys, fitted_keys)
        residuals[sources >= 0] = fitted[sources[sources >= 0]]
        others = np.setdiff1d(np.arange(len(fitted)), sources)
        residuals = np.concatenate([residuals, fitted[others]])
        _warn_of_unused_responses(keys.series[sources < 0], _read_response(specification, frame)[sources < 0])
        keys = pd.concat([keys, fitted_keys.iloc[others]], ignore_index=True)
    return term.condition_rows(
        inputs.values, {"residual": residuals}, time_index.compute_positions(keys), rng
    )


def _match_keys(keys: pd.DataFrame, other_keys: pd.DataFrame) -> np.ndarray:
    """Return the index in `other_keys` of each row with the same series and time, or -1."""
    return pd.MultiIndex.from_frame(other_keys).get_indexer(pd.MultiIndex.from_frame(keys))


def _evaluate_parameters(
    specification: ModelSpecification, inputs: PredictionInputs, indices: np.ndarray | None = None
) -> Values:
    """Return the response "y", the predictor "eta" and the family's parameters, each as (rows, draws)."""
    names = [dpar.name for dpar in specification.family.dpars]

    def read_parameters(arguments: FamilyArguments) -> Array:
        return jnp.stack(
            [arguments.linear["mu"][1], *(arguments.broadcast_rows(arguments[name]) for name in names)],
            axis=-1,
        )

    # A row whose response is missing still has parameters.
    data = inputs.rows.data | {
        name: np.nan_to_num(inputs.rows.data[name])
        for name in ("y", add_response_suffix("y", specification.resp))
        if name in inputs.rows.data
    }
    rows, y = replace(inputs.rows, data=data), _read_response(specification, inputs.frame)
    if indices is not None:
        rows, y = rows.take(indices), y[indices]
    inputs = replace(inputs, rows=rows)
    stacked = map_rows(inputs, build_evaluator(specification, inputs, read_parameters))
    parameters = dict(zip(["eta", *names], np.moveaxis(stacked, -1, 0), strict=True))
    return parameters | {"y": np.broadcast_to(y, parameters["eta"].shape)}


def _read_response(specification: ModelSpecification, frame: pd.DataFrame) -> np.ndarray:
    """Return (rows, columns), with NaN where the frame gives no response."""
    response = specification.response
    if all(name in frame for name in response.variable.state.kinds):
        return response.variable.evaluate(frame).reshape(len(frame), -1)
    return np.full((len(frame), 1), np.nan)


def _warn_of_missing_history(term: CouplesRows, series: pd.Series) -> None:
    grouping = term.time_index.grouping
    if (series < (len(grouping.levels) if grouping else 1)).any():
        warn(
            "This fit was saved with data=False, so predictions for its series cannot be conditioned on "
            "their fitted rows. Save it with data=True."
        )


def _warn_of_unused_responses(series: pd.Series, y: np.ndarray) -> None:
    is_missing = np.isnan(y).any(1)
    if len(np.intersect1d(series[is_missing], series[~is_missing])):
        warn(
            "Latent residuals are parameters, so responses at times that were not fitted do not inform the "
            "rows whose response is missing. Refit with update(newdata=) to condition on them."
        )
