"""Plots of conditional effects."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from brmx.analysis.conditional import conditional_effects, get_default_trial_columns, has_categories
from brmx.analysis.grids import GridValues, PredictorColumns
from brmx.arrays import Scalar
from brmx.calls import public_api, validate_integer
from brmx.design.labels import format_label
from brmx.errors import BrmxError
from brmx.plots.canvas import (
    GREY,
    MAX_PANELS,
    Axes,
    Figure,
    create_panels,
    disable_math_text,
    get_colours,
    set_tick_labels,
    validate_panel_count,
)
from brmx.posterior.container import Posterior
from brmx.posterior.responses import select_single_response
from brmx.prediction.reductions import get_response_label, is_exact, warn_of_censored
from brmx.prediction.selection import PredictionOptions, build_prediction_inputs

MAX_LEGEND_ENTRIES = 12


@public_api
def plot_conditional_effects(
    fit: Posterior,
    effects: str | Sequence[str] | None = None,
    conditions: Any = None,
    *,
    int_conditions: GridValues | None = None,
    points: bool = False,
    ncol: int | None = None,
    method: str = "posterior_epred",
    dpar: str | None = None,
    categorical: bool | None = None,
    resolution: int = 100,
    prob: float = 0.95,
    robust: bool = True,
    resp: str | None = None,
    nlpar: str | None = None,
    **options: Unpack[PredictionOptions],
) -> Figure:
    """Plot the tables of `conditional_effects`, with one panel per effect and condition.

    Args:
        fit: The fitted model.
        effects: The effects, such as "x" or "x:z". The default is all main effects and two-way interactions.
        conditions: A table or dict of values for the other columns, with one row per condition.
        int_conditions: For a column of an effect, its values or a function from the data's column to them.
        points: Whether to add the uncensored observations that match a panel's conditions on factors.
        ncol: The number of panels per row.
        method: "posterior_epred", "posterior_linpred", "posterior_predict" or "marginal_epred".
        dpar: The distributional parameter to plot instead of the response.
        categorical: False plots an ordinal model's expected category number instead of the probabilities.
        resolution: The number of grid points for a continuous predictor.
        prob: The probability of the central intervals.
        robust: Whether the estimate is the median instead of the mean.
        resp: The response to plot. It is required if the model has several.
        nlpar: The non-linear parameter to plot instead of the response.
        **options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `conditional_effects`.
    """
    fit = select_single_response(fit, resp, "plot_conditional_effects")
    column_count = None if ncol is None else validate_integer("ncol", ncol, 1, MAX_PANELS)
    tables = conditional_effects(
        fit,
        effects,
        conditions,
        int_conditions,
        method=method,
        dpar=dpar,
        categorical=categorical,
        resolution=resolution,
        prob=prob,
        robust=robust,
        nlpar=nlpar,
        **options,
    )
    panel_tables = [
        panel for table in tables.values() for panel in _split_table(table, conditions is not None)
    ]
    validate_panel_count(len(panel_tables), "Select fewer with effects= or conditions=.")
    predictors = PredictorColumns.from_fit(fit)
    condition_names = list(predictors.build_conditions(conditions).columns)
    is_per_trial = bool(get_default_trial_columns(fit, condition_names))
    parameter, is_linear_predictor = dpar or nlpar, method == "posterior_linpred"
    if points and (has_categories(fit) or parameter or is_linear_predictor):
        raise BrmxError("points=True needs a plot on the scale of a numeric response. Omit it.")
    observed = _get_observed_response(fit, is_per_trial) if points else None
    if is_linear_predictor:
        y_label = f"Linear predictor of {parameter or get_response_label(fit)}"
    else:
        y_label = parameter or _format_response_axis_label(fit, "cats__" in panel_tables[0][1], is_per_trial)

    is_single_effect = len(tables) == 1
    figure, panels = create_panels(len(panel_tables), column_count, sharey=is_single_effect)
    for axes, (title, table) in zip(panels, panel_tables, strict=True):
        draw_effect(axes, fit, table)
        if observed is not None:
            _draw_points(axes, predictors, observed, table, condition_names)
        axes.set_title(title, fontsize="medium")
        axes.set_xlabel(table.columns[0])
        if not is_single_effect or axes.get_subplotspec().is_first_col():
            axes.set_ylabel(y_label)
        if is_single_effect and axes is not panels[-1] and axes.get_legend():
            axes.get_legend().remove()
    return disable_math_text(figure)


def _split_table(table: pd.DataFrame, has_conditions: bool) -> list[tuple[str, pd.DataFrame]]:
    """Return the title and the rows of each panel of one effect."""
    keys = ["cond__"]
    if "cats__" in table and "effect2__" in table:  # colour encodes the category, not the second predictor
        keys.append("effect2__")
    panel_tables = []
    for (condition, *second_values), rows in table.groupby(keys, sort=False):
        titles = [condition] if has_conditions else []
        titles += [f"{table.columns[1]} = {value}" for value in second_values]
        panel_tables.append((" & ".join(titles), rows))
    return panel_tables


def _format_response_axis_label(fit: Posterior, is_by_category: bool, is_per_trial: bool) -> str:
    response, label = fit.specification.response, get_response_label(fit)
    if is_by_category and fit.specification.family.support.kind != "matrix":
        return "Probability"
    if response.categories and not has_categories(fit):
        return f"P({label} = {response.categories.labels[-1]})"
    return f"{label} per trial" if is_per_trial else label


def draw_effect(axes: Axes, fit: Posterior, table: pd.DataFrame) -> None:
    """Draw one condition's rows of a table from `conditional_effects` or `conditional_smooths`."""
    colour_column = next((name for name in ("cats__", "effect2__") if name in table), None)
    series = dict(list(table.groupby(colour_column))) if colour_column else {"": table}
    is_discrete = isinstance(table["effect1__"].dtype, pd.CategoricalDtype)
    handles = []
    for index, (rows, colour) in enumerate(zip(series.values(), get_colours(len(series)), strict=True)):
        rows = rows.sort_values("effect1__")
        x, estimate, low, high = (rows[name] for name in ("effect1__", "estimate__", "lower__", "upper__"))
        if is_discrete:
            x = x.cat.codes + _compute_dodge_offset(index, len(series))
            axes.vlines(x, low, high, color=colour)
        else:
            axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        handles += axes.plot(x, estimate, "o" if is_discrete else "-", color=colour, linewidth=2)
    if is_discrete:
        levels = table["effect1__"].cat.categories
        set_tick_labels(axes.xaxis, levels)
        axes.set_xlim(-0.5, len(levels) - 0.5)
    if colour_column and len(series) <= MAX_LEGEND_ENTRIES:
        title = get_response_label(fit) if colour_column == "cats__" else table.columns[1]
        axes.legend(
            handles, list(series), title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )


def _get_observed_response(fit: Posterior, is_per_trial: bool) -> np.ndarray:
    """Return the response of each training row, with NaN where it is not observed exactly."""
    rows = build_prediction_inputs(fit, None, {"ndraws": 1, "incl_autocor": False}, observed=True).rows
    warn_of_censored(rows, "They get no points.")
    y, trials = np.where(is_exact(rows), rows.data["y"], np.nan), rows.data.get("trials", 1)
    return y / np.where(trials > 0, trials, np.nan) if is_per_trial else y


def _draw_points(
    axes: Axes, predictors: PredictorColumns, y: np.ndarray, table: pd.DataFrame, condition_names: list[str]
) -> None:
    """Draw the training rows whose discrete predictors have values that occur in `table`."""
    data, (x_name, colour_name) = predictors.data, table.columns[:2]

    def find_value_indices(name: str) -> np.ndarray:
        """Return the index of each training row's value among the panel's values, or -1 if it is absent."""
        return pd.Index(table[name].map(format_label).unique()).get_indexer(data[name].map(format_label))

    is_included = np.ones(len(data), bool)
    for name in predictors.discrete_names & {*condition_names, x_name}:
        is_included &= find_value_indices(name) >= 0
    if "effect2__" in table and colour_name in predictors.discrete_names:
        series_indices, colours = find_value_indices(colour_name), get_colours(table["effect2__"].nunique())
    else:
        series_indices, colours = np.zeros(len(data), int), [GREY]
    if x_name in predictors.discrete_names:
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(data))
        x = find_value_indices(x_name) + _compute_dodge_offset(series_indices + jitter, len(colours))
    else:
        x = data[x_name].to_numpy(float)
    for index, colour in enumerate(colours):
        mask = is_included & (series_indices == index)
        axes.scatter(x[mask], y[mask], s=14, color=colour, alpha=0.55, linewidths=0, zorder=1)


def _compute_dodge_offset(series_index: Scalar, series_count: int) -> Scalar:
    """Return the horizontal offset of a series from its tick."""
    return 0.6 * ((series_index + 0.5) / series_count - 0.5)
