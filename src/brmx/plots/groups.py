"""Plots of the levels of a grouping factor."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brmx.analysis.hypotheses import LEVEL_EXTRACTORS
from brmx.analysis.pooling import get_group_term, shrinkage
from brmx.calls import public_api, validate_names
from brmx.plots.canvas import (
    ALERT,
    DARK,
    GREY,
    LIGHT,
    MAIN,
    MAX_TICK_LABELS,
    Axes,
    Figure,
    add_figure_legend,
    create_panels,
    disable_math_text,
    set_log_x_scale,
    set_tick_labels,
)
from brmx.posterior.coefficients import fixef
from brmx.posterior.container import Posterior
from brmx.posterior.draws import compute_interval_probs
from brmx.posterior.responses import select_single_response
from brmx.prediction.reductions import get_response_label

MAX_LABELLED_LEVELS = 30
MIN_DISTINCT_SIZES = 5  # with fewer, the levels would overlap on an axis of size
MIN_LOG_SCALE_RATIO = 30  # of the largest size to the smallest


@public_api
def plot_forest(
    fit: Posterior,
    group: str | None = None,
    scope: str = "ranef",
    pars: str | Sequence[str] | None = None,
    prob: float = 0.95,
    sort: bool = True,
) -> Figure:
    """Plot each level's posterior mean and intervals, with one panel per varying coefficient.

    Args:
        fit: The fitted model.
        group: The grouping factor. It is required if the model has several.
        scope: "ranef" for deviations from the population-level coefficients, or "coef" for their sums.
        pars: The names of the varying coefficients to plot. The default is all of them.
        prob: The probability of the outer interval. The inner interval has 50%.
        sort: Whether to sort the levels by the first coefficient's mean.
    """
    validate_names("scope", [scope], LEVEL_EXTRACTORS)
    term = get_group_term(fit, group)
    varying_names = [effect.label for effect in term.effects]
    names = varying_names
    if pars is not None:
        names = np.ravel(pars).tolist() or varying_names
    validate_names(f"coefficient that varies by '{term.name}'", names, varying_names)
    tables = LEVEL_EXTRACTORS[scope](
        fit, probs=(*compute_interval_probs(prob), 0.25, 0.75), groups=term.name
    )[term.name]
    population_means = fixef(fit)["Estimate"] if scope == "coef" else pd.Series()
    level_count = len(term.grouping.levels)
    order = np.argsort(tables[names[0]]["Estimate"].to_numpy()) if sort else np.arange(level_count)[::-1]
    is_labelled = level_count <= MAX_TICK_LABELS

    width = 6.0 if len(names) == 1 else 4.0
    height = 2.0 + 0.2 * level_count if is_labelled else 6.0
    figure, panels = create_panels(len(names), min(len(names), 4), (width, height), sharey=True)
    line_width, y = min(1.0, 150 / level_count), np.arange(level_count)
    outer_colour, inner_width, marker_area = (MAIN, 3.0, 24) if is_labelled else (LIGHT, line_width, 3)
    for axes, name in zip(panels, names, strict=True):
        mean, _, outer_low, outer_high, inner_low, inner_high = tables[name].to_numpy()[order].T
        axes.axvline(population_means.get(name, 0.0), color=GREY, linestyle="--", linewidth=0.8)
        axes.hlines(y, outer_low, outer_high, color=outer_colour, lw=line_width, label=f"{100 * prob:g}%")
        axes.hlines(y, inner_low, inner_high, color=MAIN, linewidth=inner_width, label="50%")
        axes.scatter(mean, y, s=marker_area, color=DARK, linewidths=0, zorder=3, label="Mean")
        axes.set_xlabel(name if scope == "coef" else f"{name}, deviation from the population")
    if is_labelled:
        set_tick_labels(panels[0].yaxis, tables[names[0]].index[order].tolist())
        panels[0].set(ylabel=term.name, ylim=(-0.7, level_count - 0.3))
    else:
        panels[0].set(ylabel=f"{level_count:,} levels of {term.name}", yticks=[], ymargin=0.01)
    add_figure_legend(figure, panels[0])
    return disable_math_text(figure)


@public_api
def plot_shrinkage(
    fit: Posterior, group: str | None = None, prob: float = 0.95, *, resp: str | None = None
) -> Figure:
    """Plot each level's raw mean and the model's estimate of it against the level's size.

    The values are those that `shrinkage` returns.

    Args:
        fit: The fitted model.
        group: The grouping factor. It is required if the model has several.
        prob: The probability of the intervals, which are drawn if there are at most 30 levels.
        resp: The response to plot. It is required if the model has several.
    """
    fit = select_single_response(fit, resp, "plot_shrinkage")
    table = shrinkage(fit, group, probs=compute_interval_probs(prob)).dropna().sort_values(["size", "raw"])
    size, raw, pooled, _, low, high = table.to_numpy().T
    is_labelled, has_trials = len(table) <= MAX_LABELLED_LEVELS, fit.specification.family.has_trials
    trials = fit.specification.response.additions.variables.get("trials")
    unit = str(trials.expression) if trials and trials.state.kinds else "Rows"

    figure, (axes,) = create_panels(1, panel_size=(7.2, 4.6))
    x = _configure_size_axis(axes, table, unit, is_labelled)
    if is_labelled:
        axes.vlines(x, low, high, color=LIGHT, linewidth=5, alpha=0.7, label=f"{100 * prob:g}% interval")
    area = 36 if is_labelled else np.clip(4000 / len(table), 2, 18)
    axes.vlines(x, raw, pooled, color=GREY, linewidth=1 if is_labelled else 0.4, alpha=0.6)
    axes.scatter(x, raw, area, facecolors="white", edgecolors=ALERT, linewidths=0.8, zorder=3, label="Raw")
    axes.scatter(x, pooled, area, color=MAIN, linewidths=0, zorder=4, label="Partially pooled")
    axes.axhline(np.average(raw, weights=size), color=DARK, linestyle="--", linewidth=0.8, label="All rows")
    label = get_response_label(fit)
    axes.set_ylabel(f"{label} / {unit}" if has_trials and unit != "Rows" else f"Mean {label}")
    add_figure_legend(figure, axes)
    return disable_math_text(figure)


def _configure_size_axis(axes: Axes, table: pd.DataFrame, unit: str, is_labelled: bool) -> np.ndarray:
    """Label the x axis, and return each level's x coordinate."""
    group, size = table.index.name, table["size"]
    if is_labelled:
        set_tick_labels(axes.xaxis, [f"{level} ({count:,.0f})" for level, count in size.items()])
        axes.set(xlabel=f"{group} ({unit})", xlim=(-0.5, len(table) - 0.5))
        return np.arange(len(table))
    if size.nunique() < MIN_DISTINCT_SIZES:
        axes.set(xlabel=f"Levels of {group}, by size and then by raw mean", xticks=[])
        return np.arange(len(table))
    if size.min() >= 1 and size.max() > MIN_LOG_SCALE_RATIO * size.min():
        set_log_x_scale(axes)
    axes.set_xlabel(f"{unit} for each {group}")
    return size.to_numpy()
