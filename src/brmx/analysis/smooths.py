"""The individual splines of a fit, on the scale of their linear predictors."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from brmx.analysis.conditional import build_effect_table
from brmx.analysis.grids import Effect, GridValues, PredictorColumns, validate_grid_size
from brmx.arrays import Values
from brmx.calls import public_api, validate_integer, validate_names
from brmx.design import as_frame, get_column_names
from brmx.errors import BrmxError, make_unknown_name_error
from brmx.formula import parse
from brmx.posterior.container import Posterior
from brmx.posterior.draws import compute_interval_probs
from brmx.posterior.estimates import MAX_CHUNK_ELEMENTS, Estimates
from brmx.posterior.responses import select_parameter, select_single_response
from brmx.prediction.selection import PredictionOptions, select_draw_indices
from brmx.terms.queries import HasCurve


@public_api
def posterior_smooths(
    fit: Posterior,
    smooth: str,
    newdata: Any = None,
    *,
    dpar: str = "mu",
    ndraws: int | None = None,
    draw_ids: Sequence[int] | None = None,
    seed: int | None = None,
    resp: str | None = None,
    nlpar: str | None = None,
) -> np.ndarray:
    """Return draws of one spline, with shape (draws, rows).

    Args:
        fit: The fitted model.
        smooth: The spline as the formula writes it, such as "s(x)".
        newdata: The rows to evaluate, which need only the spline's columns. The default is the training data.
        dpar: The distributional parameter whose formula contains the spline.
        ndraws: The size of a random subset of the draws. The default is all draws.
        draw_ids: The numbers of the draws to use, counting from 1.
        seed: The seed for the subset that `ndraws` selects.
        resp: The response whose formula contains the spline. It is required if the model has several.
        nlpar: The non-linear parameter whose formula contains the spline. It overrides `dpar`.
    """
    fit = select_single_response(fit, resp, "posterior_smooths")
    fit, parameter = select_parameter(fit, None, dpar, nlpar, "posterior_smooths")
    terms = _select_smooths(fit, [smooth]).values()
    terms_by_parameter = {term.predictor.parameter: term for term in terms}
    if parameter not in terms_by_parameter:
        raise make_unknown_name_error(
            f"parameter with '{smooth}'", parameter, [term.predictor.dpar for term in terms]
        )
    frame = fit.get_training_data() if newdata is None else as_frame(newdata)
    return terms_by_parameter[parameter].compute_curve(frame, _select_values(fit, ndraws, draw_ids, seed)).T


@public_api
def conditional_smooths(
    fit: Posterior,
    smooths: str | Sequence[str] | None = None,
    int_conditions: GridValues | None = None,
    *,
    surface: bool = True,
    resolution: int = 100,
    prob: float = 0.95,
    robust: bool = True,
    ndraws: int | None = None,
    draw_ids: Sequence[int] | None = None,
    seed: int | None = None,
) -> dict[str, pd.DataFrame]:
    """Summarise each spline on a grid of its first two inputs.

    Further inputs and `by` variables define the conditions: each level of a factor, or a numeric column's
    mean and one standard deviation to either side.

    Args:
        fit: The fitted model.
        smooths: The splines as the formula writes them, such as "s(x)". The default is all of them.
        int_conditions: For a column of a spline, its values or a function from the data's column to them.
        surface: Whether a continuous second input gets `resolution` values instead of three.
        resolution: The number of grid points for a continuous input.
        prob: The probability of the central intervals.
        robust: Whether to use the median and MAD instead of the mean and standard deviation.
        ndraws: The size of a random subset of the draws. The default is all draws.
        draw_ids: The numbers of the draws to use, counting from 1.
        seed: The seed for the subset that `ndraws` selects.

    Returns:
        One table per spline, under a key such as "mu: s(x)", with the columns of `conditional_effects`.
    """
    terms, predictors = _select_smooths(fit, smooths), PredictorColumns.from_fit(fit)
    grid_values = dict(int_conditions or {})
    validate_names("column in int_conditions", grid_values, predictors.names)
    estimates = Estimates(robust, compute_interval_probs(prob))
    values = _select_values(fit, ndraws, draw_ids, seed)
    resolution = validate_integer("resolution", resolution, 2)
    chunk_size = max(1, MAX_CHUNK_ELEMENTS // fit.ndraws)

    tables = {}
    for key, term in terms.items():
        effect = get_column_names(term.inputs.variables)[:2]
        defaults = {name: predictors.get_grid_values(name, resolution) for name in effect} if surface else {}
        grid = _build_smooth_grid(predictors, term, effect, defaults | grid_values, resolution)
        summaries = [
            estimates(term.compute_curve(grid[start : start + chunk_size], values))
            for start in range(0, len(grid), chunk_size)
        ]
        tables[key] = build_effect_table(predictors, effect, grid, np.concatenate(summaries), [])
        is_continuous = all(
            name not in predictors.discrete_names and grid[name].nunique() > 1 for name in effect
        )
        if surface and len(effect) == 2 and is_continuous:
            tables[key]["effect2__"] = grid[effect[1]]
    return tables


def _select_smooths(fit: Posterior, texts: str | Sequence[str] | None) -> dict[str, HasCurve]:
    """Return the splines that `texts` names, or all if it is None, under keys such as "mu: s(x)"."""
    terms = [term for term in fit.specification.terms if isinstance(term, HasCurve)]
    if not terms:
        raise BrmxError("The model has no s() or t2() term. conditional_effects() shows all others.")
    if texts is not None:
        requested = [str(parse(str(text))) for text in np.ravel(texts).tolist() or [""]]
        validate_names("smooth", requested, dict.fromkeys(str(term.inputs.call) for term in terms))
        terms = [term for term in terms if str(term.inputs.call) in requested]
    return {f"{_get_predictor_name(term)}: {str(term.inputs.call).replace(' ', '')}": term for term in terms}


def _get_predictor_name(term: HasCurve) -> str:
    predictor = term.predictor
    return (
        predictor.add_prefix("").removesuffix("_")
        if predictor.is_nlpar
        else predictor.qualify_name(predictor.dpar)
    )


def _select_values(
    fit: Posterior, ndraws: int | None, draw_ids: Sequence[int] | None, seed: int | None
) -> Values:
    """Return the parameter values of the selected draws, which are on the last axis."""
    rng = np.random.default_rng(None if seed is None else validate_integer("seed", seed, 0))
    indices = select_draw_indices(fit.ndraws, PredictionOptions(ndraws=ndraws, draw_ids=draw_ids), rng)
    return {name: array[..., indices] for name, array in fit.samples.values.items()}


def _build_smooth_grid(
    predictors: PredictorColumns, term: HasCurve, effect: Effect, grid_values: GridValues, resolution: int
) -> pd.DataFrame:
    """Return the grid of `effect`, with one condition per combination of the spline's other columns."""
    columns, conditions = term.inputs.columns, predictors.build_conditions(None)
    if other_names := [name for name in columns if name not in effect]:
        values = {name: predictors.get_grid_values(name, None) for name in other_names} | dict(grid_values)
        axes = [predictors.build_grid((name,), conditions, values, resolution)[name] for name in other_names]
        validate_grid_size(other_names, prod(map(len, axes)))
        conditions = predictors.build_conditions(pd.DataFrame(product(*axes), columns=other_names))
    return predictors.build_grid(effect, conditions, grid_values, resolution)[[*columns, "cond__"]]
