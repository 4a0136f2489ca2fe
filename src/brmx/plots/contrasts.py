"""Plots of hypotheses."""

import numpy as np

from brmx.analysis.densities import estimate_density_curve
from brmx.analysis.hypotheses import Contrast, HypothesisTexts, build_contrasts
from brmx.calls import public_api, validate_probability
from brmx.plots.canvas import (
    ALERT,
    DARK,
    GREY,
    MAIN,
    Axes,
    Figure,
    create_panels,
    disable_math_text,
    draw_density,
    validate_panel_count,
)
from brmx.posterior.container import Posterior


@public_api
def plot_hypothesis(
    fit: Posterior,
    hypothesis: HypothesisTexts,
    class_: str | None = "b",
    group: str = "",
    scope: str = "standard",
    alpha: float = 0.05,
) -> Figure:
    """Plot the posterior of each hypothesis's left side minus its right side.

    The region where an inequality holds is shaded. An equality also shows the prior density if the model
    was fitted with `sample_prior="yes"`.

    Args:
        fit: The fitted model.
        hypothesis: A statement such as "x > 0", a list of statements, or a dict from labels to statements.
        class_: The class of the variables, such as "sd", which is the prefix of their names.
        group: The grouping factor for `scope`, or the one that follows `class_` in the prefix.
        scope: "standard", or "coef" or "ranef" for one panel per level of `group`.
        alpha: The probability outside the interval: in total for an equality, per tail for an inequality.
    """
    validate_probability("alpha", alpha)
    contrasts = build_contrasts(fit, hypothesis, class_, group, scope)
    validate_panel_count(len(contrasts), "Use hypothesis() for a table, or plot_forest().")
    figure, panels = create_panels(len(contrasts))
    for axes, contrast in zip(panels, contrasts, strict=True):
        _draw_contrast(axes, contrast, alpha)
    return disable_math_text(figure)


def _draw_contrast(axes: Axes, contrast: Contrast, alpha: float) -> None:
    x, density = draw_density(axes, contrast.draws)
    axes.axvline(0, color=ALERT, linewidth=1.2)
    mean, _, low, high = contrast.summarise(alpha)
    axes.plot([low, high], [0, 0], color=DARK, linewidth=4, clip_on=False, zorder=4, solid_capstyle="butt")
    axes.plot(mean, 0, "o", color=DARK, markerfacecolor="white", clip_on=False, zorder=5)

    expression, evidence = contrast.expression, contrast.evidence
    if expression.relation != "=":
        is_satisfied = x < 0 if expression.relation == "<" else x > 0
        axes.fill_between(x, density, where=is_satisfied, color=MAIN, alpha=0.55, linewidth=0)
        subtitle = f"Probability {evidence.probability:.3f}"
    elif contrast.prior_draws is None:
        subtitle = f"{100 * (1 - alpha):g}% interval {low:.3g} to {high:.3g}"
    else:
        _draw_prior_density(axes, contrast.prior_draws, density.max(initial=0))
        subtitle = f"Evidence ratio {evidence.bound or format(evidence.ratio, '.3g')}"

    prefix = "" if contrast.level is None else f"{contrast.level}: "
    left, right = (str(side).replace("`", "") for side in (expression.left, expression.right))
    title = f"{left} {expression.relation} {right}" if contrast.label == str(expression) else contrast.label
    axes.set_title(f"{prefix}{title}\n{subtitle}", fontsize="medium")
    axes.set_xlabel(left if right == "0" else f"{left} - ({right})")


def _draw_prior_density(axes: Axes, prior_draws: np.ndarray, max_posterior_density: float) -> None:
    """Add the prior density without changing the x limits that the posterior has set."""
    limits = axes.get_xlim()
    x, density = estimate_density_curve(prior_draws, *np.clip(limits, prior_draws.min(), prior_draws.max()))
    axes.plot(x, density, color=GREY, linestyle="--", label="Prior")
    axes.set_xlim(limits)
    axes.set_ylim(0, 1.05 * density.max(initial=max_posterior_density))
    axes.legend(frameon=False, fontsize="small")
