"""Predictive checks, which compare the observed response with simulations from the model."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
import pandas as pd

from brmx.approximation_labels import add_source_note
from brmx.calls import public_api, validate_names
from brmx.comparison.pit import loo_pit
from brmx.design import as_frame
from brmx.design.frames import get_column
from brmx.design.values import NUMBER, get_value_kind, read_labels
from brmx.errors import BrmxError
from brmx.plots import replicates
from brmx.plots.canvas import (
    Axes,
    Figure,
    add_figure_legend,
    create_panels,
    disable_math_text,
    validate_panel_count,
)
from brmx.posterior.container import Posterior
from brmx.posterior.responses import select_single_response
from brmx.prediction.evaluators import build_simulation_evaluator
from brmx.prediction.pointwise import map_rows
from brmx.prediction.reductions import (
    get_category_labels,
    get_response_label,
    is_observed,
    is_uncensored,
    warn_of_censored,
)
from brmx.prediction.selection import PredictionOptions, build_prediction_inputs

type Statistic = Callable[[np.ndarray], float]

PANEL_RENDERERS = {
    "dens_overlay": replicates.draw_densities,
    "ecdf_overlay": replicates.draw_ecdfs,
    "stat": replicates.draw_statistic,
    "intervals": replicates.draw_intervals,
    "bars": replicates.draw_bars,
    "rootogram": replicates.draw_rootogram,
}
PIT_TYPES = ("loo_pit", "loo_pit_ecdf", "loo_pit_overlay", "loo_pit_qq")
STATISTICS: dict[str, Statistic] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda y: pd.Series(y).std(),
    "var": lambda y: pd.Series(y).var(),
    "min": np.min,
    "max": np.max,
    "prop_zero": lambda y: np.mean(y == 0),
}
OVERLAY_DRAW_COUNT = 10
MIN_DRAWS = 100
MAX_SIMULATED_VALUES = 10_000_000  # large data get fewer draws, but at least MIN_DRAWS


@public_api
def pp_check(
    fit: Posterior,
    type: str | None = None,
    *,
    group: str | None = None,
    x: str | None = None,
    stat: str | Statistic = "mean",
    newdata: Any = None,
    resp: str | None = None,
    **options: Unpack[PredictionOptions],
) -> Figure:
    """Plot the observed response against simulations of it. Censored rows are excluded.

    The simulations come from the prior if the model was fitted with `sample_prior="only"`.

    Args:
        fit: The fitted model.
        type: "dens_overlay", "ecdf_overlay", "stat", "intervals", "bars", "rootogram" or "loo_pit".
            The default is "bars" for categories and "dens_overlay" otherwise.
        group: The name of a column. Each of its values gets a panel.
        x: The name of a numeric column for the x axis of "intervals".
        stat: The statistic for "stat": "mean", "median", "sd", "var", "min", "max", "prop_zero", or a
            function of a vector.
        newdata: The data to check, including the response. The default is the training data.
        resp: The response to check. It is required if the model has several.
        **options: `re_formula`, `allow_new_levels`, `sample_new_levels`, `ndraws`, `draw_ids`, `seed` and
            `incl_autocor`, as in `posterior_predict`. "loo_pit" accepts only `seed`.
    """
    fit = select_single_response(fit, resp, "pp_check")
    check_type = _resolve_check_type(fit, type, group, x)
    frame = fit.get_training_data() if newdata is None else as_frame(newdata)
    if check_type in PIT_TYPES:
        if newdata is not None or set(options) - {"seed"}:
            raise BrmxError("LOO-PIT uses the fitted rows and all draws. Pass only group= and seed=.")
        return _plot_loo_pit(fit, frame, group, options.get("seed"))

    if options.get("ndraws") is None:
        options["ndraws"] = min(_get_default_draw_count(check_type, len(frame)), fit.ndraws)
    if not callable(stat):
        validate_names("stat", [stat], STATISTICS)
    if x is not None and get_value_kind(get_column(frame, x)) != NUMBER:
        raise BrmxError(f"x must name a column of numbers, but '{x}' is not one. Pass it as group= instead.")
    inputs = build_prediction_inputs(fit, newdata, options, observed=True)
    simulated = map_rows(inputs, build_simulation_evaluator(fit.specification, inputs), merge_identical=False)
    support = fit.specification.family.support
    data = replicates.Replicates(
        response_label=get_response_label(fit),
        observed=inputs.rows.data["y"],
        simulated=simulated.T,
        x=None if x is None else frame[x],
        categories=dict(enumerate(get_category_labels(fit), support.first_code)),
        statistic=stat if callable(stat) else STATISTICS[stat],
        statistic_name=getattr(stat, "__name__", str(stat)).replace("<lambda>", "statistic"),
        bounds=(support.lower, support.upper),
    )
    is_complete = ~np.isnan(data.observed) & ~np.isnan(simulated).all(1) & is_observed(inputs.rows)
    warn_of_censored(inputs.rows, "They are left out, so the rest may look shifted.")
    is_included = is_complete & is_uncensored(inputs.rows)
    render = PANEL_RENDERERS[check_type]
    figure = _plot_by_group(
        frame, group, is_included, lambda axes, rows: render(axes, data.select_rows(rows))
    )
    if fit.algorithm == "prior":
        add_source_note(figure, "From the prior")
    return figure


def _get_default_draw_count(check_type: str, row_count: int) -> int:
    if check_type.endswith("overlay"):
        return OVERLAY_DRAW_COUNT
    return max(MIN_DRAWS, MAX_SIMULATED_VALUES // row_count)


def _resolve_check_type(fit: Posterior, requested_type: str | None, group: str | None, x: str | None) -> str:
    """Return the validated type of check, without the suffix "_grouped"."""
    family = fit.specification.family
    if family.support.kind == "matrix":
        raise BrmxError(
            f"pp_check() needs a response of one column, not {family.name}'s. Use posterior_predict()."
        )
    if requested_type is None:
        requested_type = "dens_overlay" if family.support.kind == "number" else "bars"
    check_type = str(requested_type).removesuffix("_grouped")
    validate_names("type of check", [check_type], [*PANEL_RENDERERS, *PIT_TYPES])
    if check_type != requested_type and group is None:
        raise BrmxError(f"The type '{requested_type}' needs group=, the name of a column.")
    if check_type in ("bars", "rootogram") and not family.support.discrete:
        raise BrmxError(
            f"'{check_type}' is for counts and categories. Use 'dens_overlay' for the {family.name} family."
        )
    if x is not None and check_type != "intervals":
        raise BrmxError("x= is for the type 'intervals'. Omit it, or pass it as group=.")
    return check_type


def _plot_loo_pit(fit: Posterior, frame: pd.DataFrame, group: str | None, seed: int | None) -> Figure:
    pit, label = loo_pit(fit, seed).to_numpy(), get_response_label(fit)
    return _plot_by_group(
        frame, group, ~np.isnan(pit), lambda axes, rows: replicates.draw_pit_ecdf(axes, pit[rows], label)
    )


def _plot_by_group(
    frame: pd.DataFrame,
    group: str | None,
    is_included: np.ndarray,
    draw_panel: Callable[[Axes, np.ndarray], None],
) -> Figure:
    """Call `draw_panel` with a panel and its row indices, for each value of the column `group`."""
    masks = {"": is_included}
    if group is not None:
        if group not in frame:
            raise BrmxError(
                f"There is no column '{group}'. A fit stores only the columns in its formula; "
                "pass newdata= for others."
            )
        labels = read_labels(get_column(frame, group))
        validate_panel_count(len(labels.levels), f"Pass newdata= with fewer values of '{group}'.")
        masks = {
            f"{group} = {level}": is_included & (labels.data == code)
            for code, level in enumerate(labels.levels)
        }
    masks = {title: mask for title, mask in masks.items() if mask.any()}
    if not masks:
        raise BrmxError("No row is left to check: every row is censored or has a missing value.")
    figure, panels = create_panels(len(masks))
    for axes, (title, mask) in zip(panels, masks.items(), strict=True):
        draw_panel(axes, np.flatnonzero(mask))
        axes.set_title(title, fontsize="medium")
    if len(panels) > 1:
        figure.supxlabel(panels[0].get_xlabel(), fontsize="medium")
        figure.supylabel(panels[0].get_ylabel(), fontsize="medium")
        for axes in panels:
            axes.set(xlabel="", ylabel="")
    add_figure_legend(figure, panels[0])
    return disable_math_text(figure)
