"""Plots of a fit's splines."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brmx.analysis.grids import GridValues
from brmx.analysis.smooths import conditional_smooths
from brmx.calls import public_api
from brmx.plots.canvas import Axes, Figure, create_panels, disable_math_text, validate_panel_count
from brmx.plots.effects import draw_effect
from brmx.posterior.container import Posterior

CONTOUR_COUNT = 16


@public_api
def plot_conditional_smooths(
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
) -> Figure:
    """Plot the tables of `conditional_smooths`, with one panel per spline and condition.

    Args:
        fit: The fitted model.
        smooths: The splines as the formula writes them, such as "s(x)". The default is all of them.
        int_conditions: For a column of a spline, its values or a function from the data's column to them.
        surface: Whether two continuous inputs give a contour plot, instead of curves at three values.
        resolution: The number of grid points for a continuous input.
        prob: The probability of the central intervals.
        robust: Whether the estimate is the median instead of the mean.
        ndraws: The size of a random subset of the draws. The default is all draws.
        draw_ids: The numbers of the draws to use, counting from 1.
        seed: The seed for the subset that `ndraws` selects.
    """
    tables = conditional_smooths(
        fit,
        smooths,
        int_conditions,
        surface=surface,
        resolution=resolution,
        prob=prob,
        robust=robust,
        ndraws=ndraws,
        draw_ids=draw_ids,
        seed=seed,
    )
    panel_tables = [
        (name, str(condition), rows)
        for name, table in tables.items()
        for condition, rows in table.groupby("cond__", sort=False)
    ]
    validate_panel_count(len(panel_tables), "Select fewer with smooths= or int_conditions=.")
    figure, panels = create_panels(len(panel_tables))
    # All panels of one spline share their colour scale or y limits.
    for axes, (name, condition, rows) in zip(panels, panel_tables, strict=True):
        if _is_surface(rows):
            _draw_surface(axes, rows, tables[name]["estimate__"].abs().max(), name)
        else:
            draw_effect(axes, fit, rows)
            axes.set_ylim(*_compute_y_limits(tables[name]))
            axes.set_ylabel(name)
        axes.set_xlabel(rows.columns[0])
        axes.set_title(condition if condition != "1" else "", fontsize="medium")
    return disable_math_text(figure)


def _compute_y_limits(table: pd.DataFrame) -> tuple[float, float]:
    low, high = table["lower__"].min(), table["upper__"].max()
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin


def _is_surface(table: pd.DataFrame) -> bool:
    return "effect2__" in table and not isinstance(table["effect2__"].dtype, pd.CategoricalDtype)


def _draw_surface(axes: Axes, table: pd.DataFrame, max_magnitude: float, label: str) -> None:
    """Draw filled contours on a colour scale from `-max_magnitude` to `max_magnitude`."""
    estimates = table.pivot(index="effect2__", columns="effect1__", values="estimate__")
    levels = np.linspace(-1, 1, CONTOUR_COUNT + 1) * (max_magnitude or 1.0)
    contours = axes.contourf(estimates.columns, estimates.index, estimates, levels, cmap="RdBu_r")
    axes.figure.colorbar(contours, ax=axes, label=label, format="%.2g")
    axes.set_ylabel(table.columns[1])
