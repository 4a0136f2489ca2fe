"""Panel layout, colours and label handling that all plots share."""

from collections.abc import Sequence
from math import ceil, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from brmx.analysis.densities import estimate_density_curve
from brmx.errors import BrmxError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
else:
    Axes = Axis = Figure = Any  # so that evaluating annotations does not import matplotlib

DARK, MAIN, LIGHT, GREY, ALERT = "#0b2540", "#1f6fb2", "#a3c6e6", "#8a8a8a", "#d1452b"
# Okabe and Ito's palette, which remains distinguishable under colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
MAX_PANELS = 64
MAX_TICK_LABELS = 60
MAX_LABEL_LENGTH = 40
MAX_HORIZONTAL_CHARACTERS = 40  # x tick labels with a greater total length are rotated
DEFAULT_MARGIN_CHARACTERS = 8  # longer tick labels enlarge the figure
INCHES_PER_CHARACTER = 0.075


def create_panels(
    panel_count: int,
    column_count: int | None = None,
    panel_size: tuple[float, float] | None = None,
    sharey: bool = False,
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels in row-major order. `panel_size` is (width, height) in inches.

    The figure is registered with pyplot, so `pyplot.show()` displays it.
    """
    from matplotlib import pyplot

    from brmx.plots.figure import NotebookFigure

    if column_count is None:
        column_count = panel_count if panel_count <= 3 else ceil(sqrt(panel_count))
    width, height = panel_size or _get_default_panel_size(panel_count)
    row_count = ceil(panel_count / column_count)
    figure = pyplot.figure(
        FigureClass=NotebookFigure, figsize=(width * column_count, height * row_count), layout="constrained"
    )
    figure.get_layout_engine().set(h_pad=0.08, w_pad=0.08)
    grid = list(figure.subplots(row_count, column_count, squeeze=False, sharey=sharey).flat)
    panels = grid[:panel_count]
    for axes in grid[panel_count:]:
        axes.remove()
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[-column_count:]:  # the lowest panel of every column
        axes.tick_params(labelbottom=True)
    return figure, panels


def _get_default_panel_size(panel_count: int) -> tuple[float, float]:
    if panel_count == 1:
        return 6.4, 4.2
    return (4.2, 3.3) if panel_count <= 6 else (2.8, 2.2)


def validate_panel_count(panel_count: int, remedy: str, max_panels: int = MAX_PANELS) -> None:
    if panel_count > max_panels:
        raise BrmxError(
            f"The plot would need {panel_count:,} panels, which exceeds the limit of {max_panels}. {remedy}"
        )


def disable_math_text(figure: Figure) -> Figure:
    """Render `$` and `_` in labels literally, and return `figure`.

    Numeric tick labels have no text until the figure is drawn, so they are not affected.
    """
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        if text.get_text():
            text.set(parse_math=False, usetex=False)
    return figure


def get_colours(count: int) -> list[str | np.ndarray]:
    """Return `count` distinct colours, as hexadecimal strings or RGBA arrays."""
    from matplotlib import colormaps

    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def add_figure_legend(figure: Figure, axes: Axes) -> None:
    """Add one legend above all panels, with the entries of `axes`."""
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)


def set_tick_labels(axis: Axis, labels: Sequence[str], start: int = 0) -> None:
    """Label consecutive integer positions from `start`, thinned to at most `MAX_TICK_LABELS`."""
    step = ceil(len(labels) / MAX_TICK_LABELS)
    texts = [_truncate_label(label) for label in list(labels)[::step]]
    is_rotated = axis.axis_name == "x" and sum(len(text) + 1 for text in texts) > MAX_HORIZONTAL_CHARACTERS
    axis.set_ticks(np.arange(len(labels))[::step] + start, texts, rotation=90 if is_rotated else 0)

    # Without the extra margin, the constrained layout would shrink the panel to fit long labels.
    margin = INCHES_PER_CHARACTER * max(0, max(map(len, texts)) - DEFAULT_MARGIN_CHARACTERS)
    width, height = axis.figure.get_size_inches()
    if axis.axis_name == "y":
        width += margin
    elif is_rotated:
        height += margin
    axis.figure.set_size_inches(width, height)


def _truncate_label(label: str) -> str:
    """Elide the middle of a long label, since labels often differ only in a prefix or suffix."""
    half = MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"


def set_log_x_scale(axes: Axes) -> None:
    """Make the x axis logarithmic, with tick labels such as 10 and 1,000."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")


def draw_density(axes: Axes, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw the filled density of the vector `draws`, and return the curve's x and y coordinates.

    Constant draws give a vertical line and empty coordinates.
    """
    x, density = estimate_density_curve(draws, *compute_trimmed_range(draws))
    axes.fill_between(x, density, color=LIGHT, alpha=0.6, linewidth=0)
    axes.plot(x, density, color=DARK, linewidth=1.2, label="Posterior")
    if not len(x):
        axes.axvline(np.median(draws), color=DARK)
    axes.set_ylim(bottom=0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return x, density


def compute_trimmed_range(values: np.ndarray) -> tuple[float, float]:
    """Return the range of the finite `values`, limited to three times their central 95% interval."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return np.inf, -np.inf
    low, high = np.quantile(finite, (0.025, 0.975))
    return max(finite.min(), low - (high - low)), min(finite.max(), high + (high - low))
