"""The panels of `pp_check`, which draw the observed response against replicates of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from brmx.analysis.densities import compute_bandwidth, estimate_density_curve
from brmx.plots.canvas import DARK, GREY, LIGHT, MAIN, Axes, compute_trimmed_range, set_tick_labels

type Curve = tuple[np.ndarray, np.ndarray]  # x and y coordinates

OBSERVED, REPLICATED = "Observed", "Replicated"
MAX_BARS = 200
MAX_ECDF_POINTS = 2000
STATISTIC_BIN_COUNT = 30
PIT_BIN_COUNT = 100
PIT_SIMULATION_COUNT = 2000


@dataclass(frozen=True)
class Replicates:
    """The observed and simulated responses, with the settings that panels need to draw them."""

    response_label: str
    observed: np.ndarray  # (rows,)
    simulated: np.ndarray  # (draws, rows)
    x: pd.Series | None
    categories: dict[int, str]  # from code to label
    statistic: Callable[[np.ndarray], float]
    statistic_name: str
    bounds: tuple[float, float]  # of the family's support

    def select_rows(self, indices: np.ndarray) -> Replicates:
        x = None if self.x is None else self.x.iloc[indices]
        return replace(self, observed=self.observed[indices], simulated=self.simulated[:, indices], x=x)

    def compute_limits(self) -> tuple[float, float]:
        """Return a range that covers all observed values, and the simulated values except outliers."""
        low, high = compute_trimmed_range(self.simulated)
        return min(low, self.observed.min()), max(high, self.observed.max())


class Histogram(NamedTuple):
    centres: np.ndarray  # (bins,)
    observed: np.ndarray  # (bins,)
    simulated: np.ndarray  # (draws, bins)
    label: str

    @property
    def bar_width(self) -> float:
        return 0.85 * np.diff(self.centres).max(initial=1)


def _draw_overlay(
    axes: Axes, data: Replicates, compute_curve: Callable[[np.ndarray], Curve], drawstyle: str = "default"
) -> None:
    for index, simulated in enumerate(data.simulated):
        label = REPLICATED if index == 0 else None
        axes.plot(*compute_curve(simulated), color=MAIN, alpha=0.45, lw=0.7, label=label, drawstyle=drawstyle)
    axes.plot(*compute_curve(data.observed), color=DARK, linewidth=2, label=OBSERVED, drawstyle=drawstyle)


def draw_densities(axes: Axes, data: Replicates) -> None:
    margin = 2 * compute_bandwidth(data.observed) * np.array([-1, 1])
    low, high = np.clip(data.compute_limits() + margin, *data.bounds)
    _draw_overlay(axes, data, lambda y: estimate_density_curve(y, low, high))
    axes.set(xlabel=data.response_label, ylabel="Density", yticks=[], ylim=(0, None))


def draw_ecdfs(axes: Axes, data: Replicates) -> None:
    low, high = data.compute_limits()

    def compute_ecdf(y: np.ndarray) -> Curve:
        y = np.sort(y)
        points = np.clip([low, *y[:: 1 + len(y) // MAX_ECDF_POINTS], high], low, high)
        proportions = np.searchsorted(y, points, "right") / len(y)
        return np.append(low, points), np.append(np.mean(y < low), proportions)

    _draw_overlay(axes, data, compute_ecdf, drawstyle="steps-post")
    axes.set(xlabel=data.response_label, ylabel="Share at or below")


def draw_statistic(axes: Axes, data: Replicates) -> None:
    observed = float(data.statistic(data.observed))
    simulated = np.array([data.statistic(y) for y in data.simulated], float)
    low, high = compute_trimmed_range(np.append(simulated, observed))
    edges = _compute_bin_edges(np.unique(simulated[(low <= simulated) & (simulated <= high)]))
    axes.hist(simulated, edges.tolist(), color=LIGHT, edgecolor="white", linewidth=0.5, label=REPLICATED)
    axes.axvline(observed, color=DARK, linewidth=2, label=OBSERVED)
    annotation = f"{np.mean(simulated >= observed):.0%} at or above"
    axes.text(1, 1, annotation, transform=axes.transAxes, ha="right", va="top", size="small")
    axes.set(xlabel=f"{data.statistic_name}({data.response_label})", yticks=[], ymargin=0.12)


def _compute_bin_edges(sorted_values: np.ndarray) -> np.ndarray:
    """Return bins whose width is a multiple of the values' spacing, which avoids aliasing."""
    if len(sorted_values) < 2:
        return sorted_values.sum() + np.array([-0.5, 0.5])
    gaps, value_range = np.diff(sorted_values), np.ptp(sorted_values)
    spacing = gaps[gaps > 1e-9 * value_range].min()
    width = spacing * np.ceil(value_range / STATISTIC_BIN_COUNT / spacing)
    return np.arange(sorted_values[0] - spacing / 2, sorted_values[-1] + width, width)


def draw_intervals(axes: Axes, data: Replicates) -> None:
    outer_low, inner_low, median, inner_high, outer_high = np.quantile(
        data.simulated, (0.05, 0.25, 0.5, 0.75, 0.95), axis=0
    )
    if data.x is None:
        x = np.argsort(np.argsort(data.simulated.mean(0))) + 1
        axes.set_xlabel("Rows, in order of their prediction")
    else:
        x = data.x.to_numpy(float)
        axes.set_xlabel(str(data.x.name))
    line_width = np.clip(150 / len(x), 0.5, 2.5)
    axes.vlines(x, outer_low, outer_high, color=LIGHT, linewidth=line_width, label="Replicated, 90%")
    axes.vlines(x, inner_low, inner_high, color=MAIN, linewidth=line_width, alpha=0.7, label="50%")
    axes.scatter(x, median, s=4 * line_width, color=MAIN, linewidths=0)
    axes.scatter(x, data.observed, s=7 * line_width, color=DARK, linewidths=0, zorder=3, label=OBSERVED)
    axes.set_ylabel(data.response_label)


def _compute_histogram(data: Replicates) -> Histogram:
    """Count the values of a discrete response, in bins wider than 1 if there would be over `MAX_BARS`."""
    if data.categories:
        edges, width = np.arange(min(data.categories) - 0.5, max(data.categories) + 1), 1.0
    else:
        low, high = data.compute_limits()
        low, high = np.floor(low), min(high, data.observed.max() + 2 * np.ptp(data.observed) + MAX_BARS / 10)
        width = 1 + (high - low) // MAX_BARS
        edges = np.arange(low - 0.5, np.floor(high) + width, width)
    observed, *simulated = (np.histogram(y, edges)[0] for y in (data.observed, *data.simulated))
    label = data.response_label if width == 1 else f"{data.response_label}, in bins of {width:.0f}"
    return Histogram(edges[:-1] + width / 2, observed, np.array(simulated), label)


def _configure_discrete_axis(axes: Axes, data: Replicates, label: str) -> None:
    axes.set_xlabel(label)
    if data.categories:
        set_tick_labels(axes.xaxis, list(data.categories.values()), min(data.categories))
    else:
        axes.locator_params(axis="x", integer=True)


def draw_bars(axes: Axes, data: Replicates) -> None:
    histogram = _compute_histogram(data)
    x = histogram.centres
    low, median, high = np.quantile(histogram.simulated, (0.05, 0.5, 0.95), axis=0)
    axes.bar(x, histogram.observed, histogram.bar_width, color=LIGHT, label=OBSERVED)
    size = np.clip(100 / len(x), 1.5, 5)
    errors = [median - low, high - median]
    axes.errorbar(x, median, errors, fmt="o", color=DARK, ms=size, lw=size / 3, label="Replicated, 90%")
    axes.set_ylabel("Rows")
    _configure_discrete_axis(axes, data, histogram.label)


def draw_rootogram(axes: Axes, data: Replicates) -> None:
    """Draw a hanging rootogram, whose bars end at zero where observed and expected counts are equal."""
    histogram = _compute_histogram(data)
    x, expected = histogram.centres, np.sqrt(histogram.simulated.mean(0))
    low, high = np.sqrt(np.quantile(histogram.simulated, (0.05, 0.95), axis=0))
    axes.bar(x, -np.sqrt(histogram.observed), histogram.bar_width, expected, color=LIGHT, label=OBSERVED)
    axes.fill_between(x, low, high, color=DARK, alpha=0.15, linewidth=0, label="Replicated, 90%")
    axes.plot(x, expected, color=DARK, label="Expected")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.set_ylabel("Square root of the number of rows")
    _configure_discrete_axis(axes, data, histogram.label)


def draw_pit_ecdf(axes: Axes, pit: np.ndarray, response_label: str) -> None:
    """Draw the ECDF of the vector `pit` minus the uniform CDF, with a simultaneous 95% band."""
    points = np.linspace(0, 1, PIT_BIN_COUNT + 1)[1:-1]
    standard_errors = np.sqrt(points * (1 - points) / len(pit))
    bin_probabilities = np.full(PIT_BIN_COUNT, 1 / PIT_BIN_COUNT)
    counts = np.random.default_rng(0).multinomial(len(pit), bin_probabilities, PIT_SIMULATION_COUNT)
    z_scores = (counts.cumsum(1)[:, :-1] / len(pit) - points) / standard_errors
    critical_value = np.quantile(np.abs(z_scores).max(1), 0.95)
    difference = np.searchsorted(np.sort(pit), points, "right") / len(pit) - points
    x, band = np.r_[0, points, 1], np.pad(critical_value * standard_errors, 1)
    axes.fill_between(x, -band, band, color=LIGHT, alpha=0.6, linewidth=0, label="Calibrated, 95%")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(x, np.pad(difference, 1), color=DARK, label=OBSERVED)
    axes.set(xlabel=f"LOO-PIT of {response_label}", ylabel="ECDF minus uniform")
